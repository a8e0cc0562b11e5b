"""All that a formula may do to a number, beside arithmetic and comparisons.

A formula that never branches on its numbers serves vectors and arrays of them too, once it is
`rebound` to their versions of these steps. Here they take single numbers.
"""

import math
import sys
from typing import Any, TypeAlias

import numpy as np

Number: TypeAlias = Any  # a float64, or one for each of several slices
Word: TypeAlias = Any  # likewise, an int64
Flag: TypeAlias = Any  # and a bool

LARGEST = sys.float_info.max


def choose(flag: Flag, chosen: Number, other: Number) -> Number:
    return np.float64(chosen if flag else other)


def root(number: Number) -> Number:
    return np.float64(math.sqrt(number))


def whole_part(number: Number) -> Number:
    """The number must be from 0 to 2**62."""
    return np.float64(np.int64(number))


def bits_of(number: Number) -> Word:
    return np.float64(number).view(np.int64)


def with_bits(word: Word) -> Number:
    return np.int64(word).view(np.float64)


def as_float(word: Word) -> Number:
    return np.float64(word)


def one_if(flag: Flag) -> Word:
    return 1 if flag else 0


def some(flag: Flag) -> bool:
    """Say whether it holds for any slice."""
    return flag
