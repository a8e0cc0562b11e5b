"""Radix selection over pieces of slices that never meet: count each, add the counts, narrow.

There is a search for each end of each pair. It settles the key a digit at a time, and then, among
equal keys, the position. Arrays have the kept axes, and then one of int64 words.
"""

from typing import NamedTuple

import numpy as np

from fastgrad._backend import Selected, Selection, Shape
from fastgrad._cpu import tuning
from fastgrad._cpu.compiler import inline, kernel
from fastgrad._cpu.ir.pointers import Integers, Pointer, retype
from fastgrad._cpu.ir.structs import call
from fastgrad._cpu.memory import address, optional_address
from fastgrad._cpu.runtime import Launch
from fastgrad._cpu.selection.conclude import Conclusion
from fastgrad._cpu.selection.encode import SLACK, SPOILED
from fastgrad._cpu.selection.runs import Runs, key_size, runs_of
from fastgrad._cpu.selection.slices import describe, odd_lines, stage, stage_bytes, staged
from fastgrad._cpu.walk import Walk, offsets, walk
from fastgrad._order import ranks
from fastgrad._shapes import broadcast_strides, reduced_shape

KEY, POSITION, RANK, COUNT = range(4)  # the words of a search
_PRESENT, _SPOILT, _BINS = range(3)  # the words of a slice's counts; the bins of each search follow


class Digit(NamedTuple):
    word: int
    shift: int
    bits: int


class Counting(NamedTuple):
    runs: Runs
    positions: Walk  # in the whole slice
    digit: Digit
    ends: int
    chunk: int
    filler: int


def search_words(quantiles: int) -> int:
    return 4 * 2 * quantiles


def count_words(quantiles: int, digit: Digit) -> int:
    return _BINS + (2 * quantiles << digit.bits)


@inline
def _tally(bins: Integers, value: int, low: int, digit: Digit) -> None:
    slot = np.uint64(value - low) >> np.uint64(digit.shift)
    if slot < np.uint64(1 << digit.bits):
        bins[slot] += 1


@kernel
def count_slices(
    start: int,
    stop: int,
    keys: Pointer,
    job: Counting,
    x: Pointer,
    where: Pointer,
    searches: Integers,
    counts: Integers,
    origin: int,
) -> int:
    """Skipped entries count as the largest key, which is past every rank."""
    runs, slices, digit = job.runs, job.runs.slices, job.digit
    space = retype(keys + odd_lines(job.chunk * keys.itemsize + SLACK), x)
    for which in range(start, stop):
        place = offsets(slices.kept, which)[2]
        row = counts + 8 * place * (_BINS + (job.ends << digit.bits))
        for first in range(0, slices.within.size, job.chunk):
            chosen, n = (which, which + 1), min(job.chunk, slices.within.size - first)
            stage(slices, x, where, chosen, (first, first + n), space)
            source = staged(slices, x, where, chosen, (first, first + n), space, which)
            count = call(runs.encode, (keys,) + source + (n, job.filler, runs.code))
            row[_SPOILT if count == SPOILED else _PRESENT] += abs(count)
            for end in range(job.ends):
                search = searches + 8 * 4 * (place * job.ends + end)
                bins, key = row + 8 * (_BINS + (end << digit.bits)), search[KEY]
                if digit.word == KEY:
                    for i in range(n):
                        _tally(bins, keys[i], key, digit)
                    continue
                call(runs.encode, (keys,) + source + (n, ~key, runs.code))
                for i in range(n):
                    if keys[i] == key:
                        position = origin + offsets(job.positions, first + i)[0]
                        _tally(bins, position, search[POSITION], digit)
    return 0


def _begin(kept: Shape, quantiles: int, first: Digit) -> np.ndarray:
    searches = np.zeros((*kept, 2 * quantiles, 4), np.int64)
    searches[..., KEY] = -(2 ** (first.shift + first.bits - 1))
    return searches


def count_digits(
    x: np.ndarray,
    where: np.ndarray | None,
    selection: Selection,
    searches: np.ndarray | None,
    digit: Digit,
    origin: int,
    steps: Shape,
) -> np.ndarray:
    """Count a piece, whose positions in whole slices go by `steps` from `origin`."""
    kept, quantiles = reduced_shape(x.shape, selection.axes, False), len(selection.q)
    counts = np.zeros((*kept, count_words(quantiles, digit)), np.int64)
    if not x.size:
        return counts
    searches = np.ascontiguousarray(
        _begin(kept, quantiles, digit) if searches is None else searches
    )
    strides = None if where is None else broadcast_strides(where.shape, where.strides, x.ndim)
    problem = describe(x.shape, x.strides, x.dtype, strides, selection, digit.word == POSITION)
    positions = walk([(x.shape[axis], steps[axis]) for axis in selection.axes])
    chunk, size = min(tuning.CHUNK, problem.within.size), key_size(problem)
    job = Counting(
        runs_of(problem), positions, digit, 2 * quantiles, chunk, 2 ** (8 * x.itemsize - 1) - 1
    )
    scratch = odd_lines(chunk * size + SLACK) + stage_bytes(problem, 1, chunk)
    launch = Launch(
        count_slices.compile(keys=f"i{size}"), job, problem.kept.size, problem.work, scratch
    )
    launch(address(x), optional_address(where), address(searches), address(counts), origin)
    return counts


def narrow(
    counts: np.ndarray, searches: np.ndarray | None, digit: Digit, q: tuple[float, ...], method: int
) -> np.ndarray:
    """Take, in each search, the digit under which its rank falls."""
    kept = counts.shape[:-1]
    if searches is None:
        searches = _begin(kept, len(q), digit)
        searches[..., COUNT] = np.where(counts[..., _SPOILT], SPOILED, counts[..., _PRESENT])[
            ..., None
        ]
        for at in np.ndindex(kept):
            count = max(int(counts[at][_PRESENT]), 1)
            searches[at][:, RANK] = [rank for one in q for rank in ranks(count, one, method)[:2]]
    searches = searches.reshape(*kept, 2 * len(q), 4).copy()
    bins = counts[..., _BINS:].reshape(*kept, 2 * len(q), 1 << digit.bits)
    passed = bins.cumsum(-1) <= searches[..., RANK, None]
    searches[..., RANK] -= bins.sum(-1, where=passed)
    searches[..., digit.word] += passed.sum(-1) << digit.shift
    return searches.reshape(*kept, search_words(len(q)))


def conclude(out: Selected, searches: np.ndarray, dtype: np.dtype, selection: Selection) -> bool:
    """As `select` does, from finished searches."""
    if not out.values.size:
        return False
    searches = searches.reshape(-1, len(selection.q), 2, 4)
    counts, ends = searches[:, 0, 0, COUNT].copy(), searches[..., :2].copy()
    if out.pairs is not None:
        positions = np.where(searches[..., COUNT] > 0, searches[..., POSITION], -1)
        out.pairs[...] = positions.swapaxes(0, 1).reshape(out.pairs.shape)
    problem = describe((len(counts), 1), (1, 1), dtype, None, selection._replace(axes=(1,)), False)
    outputs = map(optional_address, out._replace(pairs=None))
    return Conclusion(problem, runs_of(problem), len(counts))(0, 0, 0, counts, ends, *outputs)
