"""Memory, streams and launches: `card` has the real ones, and `simulator` the same names.

A device is its number, and a stream is its handle.
"""

from typing import Any

from fastgrad._cuda.driver import SIMULATED

runtime: Any
if SIMULATED:
    from fastgrad._cuda.runtime import simulator as runtime
else:
    from fastgrad._cuda.runtime import card as runtime

__all__ = ["runtime"]
