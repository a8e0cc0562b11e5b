"""Selection works on keys: signed integers, as wide as the values, that sort as the values do.

A float's key is its magnitude's bits, negated if it is negative, so both zeros have the key 0. A
signed integer or a time is its own key. An unsigned integer has its top bit flipped.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from fastgrad._core.dtypes import kind, native


class Code(NamedTuple):
    """How the values of one dtype become keys."""

    infinity: int  # the largest magnitude that is not a NaN; 0 for integers
    flip: int
    nodata: int  # its key


@functools.lru_cache(256)
def code_for(dtype: np.dtype, nodata_bits: int | None) -> Code:
    sign = 1 << (8 * dtype.itemsize - 1)
    magnitude, negative = (nodata_bits or 0) % sign, (nodata_bits or 0) >= sign
    if kind(dtype) == "f":
        infinity = int(np.array(np.inf, native(dtype)).view(f"u{dtype.itemsize}"))
        return Code(infinity, 0, -magnitude if negative else magnitude)
    flip = -sign if kind(dtype) in "bu" else 0
    return Code(0, flip, (magnitude - sign * negative) ^ flip)


def bits_for(key: Any, negative: Any, sign: int, flip: int) -> Any:
    """Turn keys back into the bits of their values, whether they are one, a vector or an array.

    `negative` is -1 for the key of a negative float, and else 0. `sign` is the least key.
    """
    return ((key ^ negative) - negative | negative & sign) ^ flip


def values_of(keys: Any, dtype: np.dtype) -> np.ndarray:
    """Return the values of keys, in their native `dtype`."""
    keys, sign = np.asarray(keys, f"i{dtype.itemsize}"), -(2 ** (8 * dtype.itemsize - 1))
    negative = keys >> 8 * dtype.itemsize - 1 if kind(dtype) == "f" else 0
    bits = bits_for(keys, negative, sign, code_for(dtype, None).flip)
    return np.asarray(bits, keys.dtype).view(dtype)
