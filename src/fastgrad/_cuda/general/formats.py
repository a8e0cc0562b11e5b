"""Reading and writing numbers of each format. Half floats are held as bits, and read as float32.

A kernel that reads many is compiled for its `Format`. One that reads few is given a `Number` and an
array of bytes, and is compiled once for every dtype.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from fastgrad._core.dtypes import kind, part_dtype
from fastgrad._cuda.intrinsics import device, load, store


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
        small = np.float32(magnitude * 2.0**-24)
        return -small if negative else small
    exponent = 255 - 31 if magnitude >= 0x7C00 else 127 - 15
    return np.uint32(negative << 31 | (magnitude << 13) + (exponent << 23)).view(np.float32)


@device
def _half_bits(value: float, fraction_bits: int) -> int:
    infinity = 0x7FFF >> fraction_bits << fraction_bits
    least_normal = 1023 - (infinity >> fraction_bits + 1) + 1  # as a float64 exponent
    dropped = 52 - fraction_bits
    bits = np.float64(value).view(np.int64)
    sign, exponent, fraction = (bits >> 63 & 1) << 15, bits >> 52 & 0x7FF, bits & 2**52 - 1
    if exponent == 0x7FF and fraction:
        return sign | infinity | 1 << fraction_bits - 1 | fraction >> dropped
    shift = min(dropped + max(least_normal - exponent, 0), 55)
    significand = fraction | 2**52
    rounded = significand + (1 << shift - 1) - 1 + (significand >> shift & 1) >> shift
    magnitude = rounded + (max(exponent - least_normal, 0) << fraction_bits)
    return sign | min(magnitude, infinity)


@device
def _write_float16(value: float) -> Any:
    return np.uint16(_half_bits(np.float64(value), np.int64(10)))


@device
def _write_bfloat16(value: float) -> Any:
    return np.uint16(_half_bits(np.float64(value), np.int64(7)))


@functools.cache
def format_of(name: str) -> Format:
    if name == "f2":
        return Format(np.dtype("u2"), _read_float16, _write_float16)
    if name == "bf2":
        return Format(np.dtype("u2"), _read_bfloat16, _write_bfloat16)
    cast = np.dtype(name).type

    @device
    def convert(value: Any) -> Any:
        return cast(value)

    return Format(np.dtype(name), convert, convert)


class Number(NamedTuple):
    size: int
    fraction_bits: int  # 0 for an integer
    signed: int


@functools.cache
def number_of(dtype: np.dtype) -> Number:
    """A complex dtype is described by its parts."""
    part = part_dtype(dtype)
    if kind(part) != "f":
        return Number(part.itemsize, 0, int(part.kind == "i"))
    return Number(part.itemsize, 7 if part.name == "bfloat16" else int(np.finfo(part).nmant), 1)


@device
def float_from(number: Number, bits: int) -> float:
    if number.size == 8:
        return np.int64(bits).view(np.float64)
    if number.size == 4:
        return np.float64(np.uint32(bits & 2**32 - 1).view(np.float32))
    half = bits & 0xFFFF
    return np.float64(_read_bfloat16(half) if number.fraction_bits == 7 else _read_float16(half))


@device
def load_float(memory: Any, i: int, number: Number) -> float:
    return float_from(number, load(memory, i, number.size))


@device
def store_float(memory: Any, i: int, number: Number, value: float) -> None:
    """Rounds once."""
    if number.size == 8:
        bits = np.float64(value).view(np.int64)
    elif number.size == 4:
        bits = np.int64(np.float32(value).view(np.int32))
    else:
        bits = _half_bits(value, number.fraction_bits)
    store(memory, i, number.size, bits)
