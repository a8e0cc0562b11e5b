"""The processor's floating-point mode, which each thread has for itself and hands to new ones.

XLA's threads read subnormal numbers as zero. Kernels must not, and nor must Numba's pool, which
keeps the mode of the thread that starts it for as long as the process lives.
"""

import contextlib
import ctypes
import sys
from collections.abc import Iterator

_LIBC = ctypes.PyDLL("ucrtbase" if sys.platform == "win32" else None)
_Environment = ctypes.c_int64 * 8  # more than any platform's fenv_t

_at_import = _Environment()
_LIBC.fegetenv(_at_import)


@contextlib.contextmanager
def usual_float_mode() -> Iterator[None]:
    """The mode that fastgrad was imported in."""
    before = _Environment()
    _LIBC.fegetenv(before)
    try:
        _LIBC.fesetenv(_at_import)
        yield
    finally:
        _LIBC.fesetenv(before)
