"""Which dtypes each kind of function takes."""

import functools
import math
from typing import NamedTuple

import numpy as np

BOOL, INT8, INT32, INT64, FLOAT32, FLOAT64 = map(np.dtype, ("?", "i1", "i4", "i8", "f4", "f8"))
NOT_A_TIME = -(2**63)  # NaT, as the int64 that it is stored as


class Family(NamedTuple):
    kinds: str
    description: str


MOVABLE = Family("biufcmM", "a bool, integer, float, complex, datetime or timedelta")
SUMMABLE = Family("iufc", "an integer, float or complex")
ORDERED = Family("biuf", "a bool, integer or float")
RANKED = Family("biufmM", "a bool, integer, float, datetime or timedelta")
FLOATS = Family("f", "a float")
INTEGERS = Family("iu", "an integer")
BOOLS = Family("b", "the bool")


@functools.cache
def kind(dtype: np.dtype) -> str:
    """NumPy's letter for the kind, with "f" for bfloat16 and "V" for any unsupported dtype."""
    if dtype.name == "bfloat16":
        return "f"
    # On Windows a long double is a float64. The two compare equal, and so share this cache.
    is_double = (dtype.char, dtype.itemsize) in (("g", 8), ("G", 16))
    return dtype.kind if dtype.char in "?bBhHiIlLqQefdFDmM" or is_double else "V"


def is_half(dtype: np.dtype) -> bool:
    return dtype.itemsize == 2 and kind(dtype) == "f"


def is_time(dtype: np.dtype) -> bool:
    return dtype.kind in "mM"


def blank_of(dtype: np.dtype) -> float:
    """Return the result for a slice with no values: NaN, NaT, or 0 in a dtype with neither."""
    return NOT_A_TIME if is_time(dtype) else math.nan if kind(dtype) == "f" else 0


def has_nan(dtype: np.dtype) -> bool:
    return kind(dtype) in "fmM"


def part_dtype(dtype: np.dtype) -> np.dtype:
    """Return the dtype of a complex number's two parts. Any other dtype is its own part."""
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


def real_dtype(dtype: np.dtype) -> np.dtype:
    """Return the float to take deviations in. float32 holds those of small integers exactly."""
    return FLOAT32 if dtype.itemsize <= (4 if kind(dtype) == "f" else 2) else FLOAT64


def is_wide_integer(dtype: np.dtype) -> bool:
    return dtype.itemsize == 8 and kind(dtype) != "f"


def sum_dtype(dtype: np.dtype) -> np.dtype:
    return FLOAT32 if is_half(dtype) else dtype


def native(dtype: np.dtype) -> np.dtype:
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def check_dtype(dtype: np.dtype, name: str, family: Family) -> np.dtype:
    """Return `dtype` in native byte order, if it is of the family."""
    if kind(dtype) not in family.kinds:
        raise TypeError(f"{name} has dtype {dtype}; expected {family.description} dtype")
    return dtype if dtype.isnative else dtype.newbyteorder("=")


@functools.cache
def number_format(dtype: np.dtype) -> str:
    """Name the dtype as kernels do: "f4", "u1" (bool too), "i8" (times too), "bf2" (bfloat16)."""
    if is_time(dtype):
        return "i8"
    letter = "bf" if dtype.name == "bfloat16" else dtype.kind.replace("b", "u")
    return f"{letter}{dtype.itemsize}"


def word_format(size: int) -> str:
    """Return the format that moves `size` bytes, whatever they mean."""
    return "c16" if size == 16 else f"u{size}"


def sum_format(dtype: np.dtype) -> str:
    """Return the format to add in: signed integers wrap just as unsigned ones do."""
    return word_format(dtype.itemsize) if dtype.kind == "i" else number_format(dtype)


@functools.cache
def dtype_named(name: str) -> np.dtype:
    if name == "bfloat16":
        import ml_dtypes

        return np.dtype(ml_dtypes.bfloat16)
    return np.dtype(name)
