"""Telling a user at a terminal why a first call is slow."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator

_PATIENCE = 1.0  # seconds of compiling before a user is told
_seconds_compiling, _is_announced = 0.0, False


def _announce() -> None:
    global _is_announced
    if not _is_announced and sys.stderr is not None and sys.stderr.isatty():
        _is_announced = True
        print("fastgrad is compiling kernels, which it will keep for next time.", file=sys.stderr)


@contextlib.contextmanager
def announced() -> Iterator[None]:
    """Time a compile. A call may need many short ones, so their times add up."""
    global _seconds_compiling
    start, timer = time.monotonic(), threading.Timer(_PATIENCE - _seconds_compiling, _announce)
    with contextlib.suppress(RuntimeError):  # Python is shutting down
        timer.start()
    try:
        yield
    finally:
        timer.cancel()
        _seconds_compiling += time.monotonic() - start
