"""The limits that a process, a library or a scheduler puts on the threads of a call."""

import contextlib
import contextvars
import functools
import os
import sys
from collections.abc import Iterator
from typing import Any

import threadpoolctl

_serial = contextvars.ContextVar("serial", default=False)
_library_limit: contextvars.ContextVar[int | None] = contextvars.ContextVar("limit", default=None)


def _imported_in_forked_worker() -> bool:
    multiprocessing = sys.modules.get("multiprocessing")
    return (
        multiprocessing is not None
        and multiprocessing.parent_process() is not None
        and multiprocessing.get_start_method(allow_none=True) == "fork"
    )


def _note_fork() -> None:
    global _forked
    _forked = True


# GNU OpenMP hangs or aborts in the child of a process that has used it.
_forked = _imported_in_forked_worker()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_note_fork)


def _limit_in_environment() -> int:
    """Read once, as OpenMP does: importing Paddle sets the variable to 1."""
    outermost = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return (outermost.isdecimal() and int(outermost)) or os.cpu_count() or 1


class _ProcessLimit(threadpoolctl.LibController):
    """What threadpoolctl sets.

    It finds its controllers by the libraries that are loaded. Numba's pool is not loaded before
    the first large call, so this one goes by NumPy's core.
    """

    user_api, internal_api = "openmp", "fastgrad"
    filename_prefixes = ("_multiarray_umath",)
    threads = _limit_in_environment()

    def get_num_threads(self) -> int:
        return _ProcessLimit.threads

    def set_num_threads(self, num_threads: int) -> None:
        _ProcessLimit.threads = max(1, num_threads)

    def get_version(self) -> None:
        return None


threadpoolctl.register(_ProcessLimit)


def may_use_threads() -> bool:
    return not (_forked or _serial.get())


def thread_limit() -> int:
    """Return the most threads that the user allows, where Numba's own settings do not say."""
    return _library_limit.get() or _ProcessLimit.threads


@contextlib.contextmanager
def setting(variable: contextvars.ContextVar[Any], value: Any) -> Iterator[None]:
    """Give a context variable a value for a block, or as a decorator for each call."""
    before = variable.get()
    try:  # first, or Ctrl-C could leave it set
        variable.set(value)
        yield
    finally:
        variable.set(before)


# Keeps kernels on the calling thread, where a scheduler already fills the cores.
serial = functools.partial(setting, _serial, True)
# Goes by the threads of the library whose arrays a call takes, in place of the process's.
limited_to = functools.partial(setting, _library_limit)
