"""The plain steps that need no loop of their own: NumPy's serve."""

import numpy as np

from fastgrad._core.dtypes import FLOAT32, FLOAT64, INT64, is_half, is_time
from fastgrad._core.records import Sentinels
from fastgrad._cpu.memory import in_native_order
from fastgrad._inputs.sentinels import unequal


def _rounded_to_odd(doubles: np.ndarray) -> np.ndarray:
    """Round to float32 in the one way that lets a second rounding act as if it were the first."""
    singles = doubles.astype(FLOAT32)
    bits = singles.view(np.uint32)
    bits -= abs(singles) > abs(doubles)
    bits |= (singles != doubles) & (doubles == doubles)
    return singles


def copy(out: np.ndarray, source: np.ndarray) -> None:
    """A half float is rounded once. One that was widened gets its bits back, even if a NaN."""
    if out.dtype == source.dtype:
        out[...] = source
        return
    with np.errstate(all="ignore"):
        narrows = out.dtype.name == "bfloat16" and source.dtype in (FLOAT32, FLOAT64)
        if narrows and source.dtype == FLOAT64:
            source = _rounded_to_odd(source)
        np.copyto(out, source, casting="unsafe")
        if narrows:
            top_bits = source.view(np.uint32) >> np.uint32(16)
            np.copyto(out.view(np.uint16), top_bits, casting="unsafe", where=np.isnan(source))


def as_numbers(out: np.ndarray) -> np.ndarray:
    """View the same memory in a dtype that a loop can write numbers to."""
    if is_time(out.dtype):
        return out.view(INT64)
    return out.view(np.uint8) if out.dtype.kind == "b" else out


def numbers(array: np.ndarray) -> np.ndarray:
    """Convert to a dtype that Numba has: native, with bools as 0 or 1 and halves as float32.

    Times become their ticks.
    """
    dtype = array.dtype
    if dtype.itemsize <= 2:
        if is_half(dtype):
            return array.astype(FLOAT32)
        if dtype.kind == "b":
            return np.asarray(array.view(np.uint8) != 0).view(np.uint8)
    elif dtype.kind in "mM":
        return in_native_order(array).view(INT64)
    return in_native_order(array)


def mark_ties(out: np.ndarray, a: np.ndarray, b: np.ndarray) -> None:
    with np.errstate(all="ignore"):
        a, b = numbers(a).reshape(out.shape), numbers(b).reshape(out.shape)
        out[...] = (a == b) | ((a != a) & (b != b))


def divide(out: np.ndarray, source: np.ndarray, counts: np.ndarray) -> None:
    with np.errstate(all="ignore"):
        runs = source.astype(FLOAT64).reshape(counts.size, -1)
        copy(out, (runs / counts.reshape(-1, 1)).reshape(out.shape))


def keep_unreached(out: np.ndarray, x: np.ndarray, counts: np.ndarray) -> None:
    runs = np.flatnonzero(counts == 0)
    out.reshape(counts.size, -1)[runs] = x.reshape(counts.size, -1)[runs]


def keep_ties(grad: np.ndarray, ties: np.ndarray) -> None:
    np.copyto(grad, np.zeros((), grad.dtype), where=ties == 0)


def fill_short(array: np.ndarray, counts: np.ndarray, least: int, fill: np.ndarray) -> None:
    unsigned = counts.view(f"u{counts.itemsize}")  # so that `SPOILED` is not under `least`
    np.copyto(array, fill, where=(unsigned < least).reshape(-1, 1))


def mark_kept(x: np.ndarray, where: np.ndarray | None, keep: bool, nodata: Sentinels) -> np.ndarray:
    kept = unequal(x, nodata)
    if where is not None:
        kept &= where if keep else ~where
    return kept
