"""Ctrl-C. Python acts on it only between kernels, so long ones run in rounds."""

import _signal as signal  # the wrappers in `signal` take longer than a small call
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

_ROUND_SECONDS = 0.2
_GROWTH = 8  # the most from one round to the next, since the first units may be the cheap ones


def rounds(units: int, first: int, grain: int) -> Iterator[tuple[int, int]]:
    """Ranges of units that each take a moment. They start at `first`, in multiples of `grain`."""
    start, count = 0, first
    while start < units:
        stop = min(start + max(count // grain, 1) * grain, units)
        began = time.perf_counter()
        yield start, stop
        seconds = max(time.perf_counter() - began, _ROUND_SECONDS / _GROWTH)
        start, count = stop, int((stop - start) * _ROUND_SECONDS / seconds)


def without_interrupts(write: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Hold Ctrl-C back until `write` has returned, so that no array is left half written."""
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        return write(*args, **kwargs)
    held: list[tuple[int, Any]] = []
    try:
        signal.signal(signal.SIGINT, lambda *received: held.append(received))
        return write(*args, **kwargs)
    finally:
        signal.signal(signal.SIGINT, handler)
        if held:
            handler(*held[0])
