"""The one import of Numba's CUDA target."""

from fastgrad._runtime.internals import restore_row_stack

try:
    import numba_cuda  # noqa: F401
except ModuleNotFoundError as error:
    if error.name != "numba_cuda":
        raise
    raise ImportError(
        "fastgrad needs the numba-cuda package for CUDA arrays: install fastgrad with its "
        "[cuda] extra for CUDA 13, or with [cuda12] for CUDA 12"
    ) from None

restore_row_stack()

from numba import cuda  # noqa: E402
from numba.cuda.core import config  # noqa: E402

__all__ = ["SIMULATED", "cuda"]

SIMULATED = bool(config.ENABLE_CUDASIM)
