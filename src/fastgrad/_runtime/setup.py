"""Imports and compiles that a first call needs, kept safe from Ctrl-C and from `fork`.

Numba cannot recover from an import or a compile that stops half way, and a child that is forked
during one inherits locks that nobody will release.

They also need the usual floating-point mode. XLA's threads read subnormal numbers as zero, and
Numba's pool keeps the mode of the thread that starts it for as long as the process lives.
"""

import contextlib
import ctypes
import functools
import importlib
import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any, TypeVar

_LIBC = ctypes.PyDLL("ucrtbase" if sys.platform == "win32" else None)
_Environment = ctypes.c_int64 * 8  # more than any platform's fenv_t

_at_import = _Environment()
_LIBC.fegetenv(_at_import)


@contextlib.contextmanager
def usual_float_mode() -> Iterator[None]:
    """Run a block in the floating-point mode that fastgrad was imported in."""
    before = _Environment()
    _LIBC.fegetenv(before)
    try:
        _LIBC.fesetenv(_at_import)
        yield
    finally:
        _LIBC.fesetenv(before)


Returns = TypeVar("Returns")

_under_way = threading.RLock()
_this_thread = threading.local()
# Hooks run last first. This one must wait before that of `logging`, which `Future` has imported,
# takes a lock that importing Numba needs.
if sys.platform != "win32":
    os.register_at_fork(
        before=_under_way.acquire,
        after_in_parent=_under_way.release,
        after_in_child=_under_way.release,
    )


def uninterrupted(step: Callable[[], Returns]) -> Returns:
    """Run `step` on a thread of its own. Ctrl-C ends only the wait for it, and `fork` waits too."""
    if getattr(_this_thread, "is_in_a_step", False):  # a second thread would wait for this one
        return step()
    outcome: Future[Returns] = Future()

    def run() -> None:
        with _under_way, usual_float_mode():
            _this_thread.is_in_a_step = True
            try:
                outcome.set_result(step())
            except BaseException as error:
                outcome.set_exception(error)
            finally:
                _this_thread.is_in_a_step = False

    try:
        threading.Thread(target=run, name="fastgrad set-up", daemon=False).start()
    except RuntimeError:  # Python is shutting down, or has no thread to spare
        run()
    return outcome.result()


@functools.cache
def load(module: str) -> Any:
    return uninterrupted(lambda: importlib.import_module(module))
