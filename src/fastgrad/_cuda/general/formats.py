"""Reading and writing numbers of each format. Half floats are held as bits, and read as float32."""

import functools
from typing import Any, NamedTuple

import numpy as np

from fastgrad._cuda.intrinsics import device


class Format(NamedTuple):
    stored: np.dtype
    read: Any  # from what is stored to a number
    write: Any  # and back, rounding once or wrapping


@device
def _read_bfloat16(bits: int) -> Any:
    return np.uint32(np.int64(bits) << 16).view(np.float32)


@device
def _read_float16(bits: int) -> Any:
    magnitude, negative = np.int64(bits) & 0x7FFF, np.int64(bits) >> 15
    if magnitude < 0x400:
        return np.float32(magnitude * (-(2.0**-24) if negative else 2.0**-24))
    exponent = 255 - 31 if magnitude >= 0x7C00 else 127 - 15
    return np.uint32(negative << 31 | (magnitude << 13) + (exponent << 23)).view(np.float32)


def _half_writer(fraction_bits: int) -> Any:
    infinity = 0x7FFF >> fraction_bits << fraction_bits
    least_normal = 1023 - (infinity >> fraction_bits + 1) + 1  # as a float64 exponent
    dropped = 52 - fraction_bits

    @device
    def write(value: float) -> Any:
        bits = np.float64(value).view(np.int64)
        sign, exponent, fraction = (bits >> 63 & 1) << 15, bits >> 52 & 0x7FF, bits & 2**52 - 1
        if exponent == 0x7FF and fraction:
            return np.uint16(sign | infinity | 1 << fraction_bits - 1 | fraction >> dropped)
        shift = min(dropped + max(least_normal - exponent, 0), 55)
        significand = fraction | 2**52
        rounded = significand + (1 << shift - 1) - 1 + (significand >> shift & 1) >> shift
        magnitude = rounded + (max(exponent - least_normal, 0) << fraction_bits)
        return np.uint16(sign | min(magnitude, infinity))

    return write


@functools.cache
def format_of(name: str) -> Format:
    if name == "f2":
        return Format(np.dtype("u2"), _read_float16, _half_writer(10))
    if name == "bf2":
        return Format(np.dtype("u2"), _read_bfloat16, _half_writer(7))
    cast = np.dtype(name).type

    @device
    def convert(value: Any) -> Any:
        return cast(value)

    return Format(np.dtype(name), convert, convert)
