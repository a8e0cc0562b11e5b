"""What `nanmedian` allocates beyond its result. `peakmem_` would count the input too."""

import tracemalloc

import numpy as np

import fastgrad

from .selection import readings

DTYPES = ("f4", ">f4", "u2")


def stack(dtype: str, side: int = 4096) -> np.ndarray:
    frame = readings((side + 25, side), dtype)
    return np.stack([frame[i : i + side] for i in range(25)], dtype=dtype)


def scratch_percent(x: np.ndarray, axis: int | None) -> float:
    fastgrad.nanmedian(x, axis)
    tracemalloc.start()
    result = fastgrad.nanmedian(x, axis)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return 100 * (peak - result.nbytes) / x.nbytes


class Scratch:
    params, param_names, timeout = (DTYPES, (0, None)), ("dtype", "axis"), 300

    def track_stack(self, dtype: str, axis: int | None) -> float:
        return scratch_percent(stack(dtype), axis)

    track_stack.unit = "% of the input"
