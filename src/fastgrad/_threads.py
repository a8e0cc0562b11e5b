"""When a call may use more than its own thread."""

import contextlib
import contextvars
import os
import sys
from collections.abc import Iterator

_serial = contextvars.ContextVar("serial", default=False)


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


def may_use_threads() -> bool:
    return not (_forked or _serial.get())


@contextlib.contextmanager
def serial() -> Iterator[None]:
    """Keep kernels on the calling thread, where a scheduler already fills the cores."""
    token = _serial.set(True)
    try:
        yield
    finally:
        _serial.reset(token)
