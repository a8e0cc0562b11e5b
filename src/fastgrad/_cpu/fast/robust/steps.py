"""What the drivers share: the formulas, and the sums of a vector of slices or of a run."""

import math
from typing import Any

from fastgrad._core import sums
from fastgrad._core.rebinding import rebound
from fastgrad._cpu.fast.compiler import Constant, inline, kernel
from fastgrad._cpu.fast.select.refine import CENTRE, LOWER, SCALE, UNIT, UPPER
from fastgrad._cpu.fast.vector.doubles import (
    STEPS,
    in_each_lane,
    one_if,
    sum_of_lanes,
    value_of,
)
from fastgrad._cpu.fast.vector.pointers import Floats, Integers, Pointer
from fastgrad._cpu.fast.vector.simd import (
    load,
)
from fastgrad._cpu.fast.vector.structs import Compiled


def for_engine(formula: Any, **steps: Any) -> Any:
    return rebound(formula, inline, **STEPS, **steps)


_with_entry, tally_of = for_engine(sums.with_entry), for_engine(sums.tally_of)


@inline
def sum_entries(
    keys: Pointer, n: int, lower: Any, upper: Any, pivot: Any, scale: Any, unit: float
) -> Any:
    """The `Words` of each lane."""
    zero = one_if(in_each_lane(keys, math.nan) < 0)
    words = zero, zero, zero, zero, zero, zero, zero
    for i in range(0, n, keys.lanes):
        words = _with_entry(words, value_of(keys, load(keys + i)), lower, upper, pivot, scale, unit)
    return words


@kernel
def tally_run(keys: Pointer, n: int, terms: Floats, words: Integers, squares: Constant) -> int:
    """Write the `Words` of a run. Their pivot is the centre."""
    present, under, within, coarse, fine, coarse_square, fine_square = sum_entries(
        keys, n, terms[LOWER], terms[UPPER], terms[CENTRE], terms[SCALE], terms[UNIT]
    )
    words[2], words[3], words[4] = sum_of_lanes(within), sum_of_lanes(coarse), sum_of_lanes(fine)
    # No statistic needs both these pairs, and what is not written is not computed.
    words[0] = 0 if squares else sum_of_lanes(present)
    words[1] = 0 if squares else sum_of_lanes(under)
    words[5] = sum_of_lanes(coarse_square) if squares else 0
    words[6] = sum_of_lanes(fine_square) if squares else 0
    return 0


def tallier(statistic: str, key: str) -> Compiled:
    return tally_run.compile(keys=key, squares=statistic == "sigma_clipped_stats")
