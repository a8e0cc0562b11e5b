"""Radix selection over pieces of slices that never meet: count each, add the counts, narrow.

There is a search for each end of each pair. It settles the key a digit at a time, and then, among
equal keys, the position. Arrays have the kept axes, and then one of int64 words.
"""

from typing import NamedTuple

import numpy as np

from fastgrad._core.backend import SPOILED, Selected, Selection
from fastgrad._core.records import Shape
from fastgrad._core.shapes import reduced_shape
from fastgrad._cpu.fast.arrays import Inputs, inputs_of, outputs_of
from fastgrad._cpu.fast.compiler import inline, kernel
from fastgrad._cpu.fast.launch import Launch, lay_out
from fastgrad._cpu.fast.select.conclude import Conclusion
from fastgrad._cpu.fast.select.encode import SLACK
from fastgrad._cpu.fast.select.load import Chunks, chunks_of, load_chunk, run_of
from fastgrad._cpu.fast.select.runs import Runs, key_size, read_keys, runs_of
from fastgrad._cpu.fast.select.slicing import layout_of, slicing_of
from fastgrad._cpu.fast.vector import Integers, Pointer
from fastgrad._cpu.fast.vector.pointers import shift
from fastgrad._cpu.fast.walk import Walk, offsets, walk
from fastgrad._math.order import ranks

# The words of a search. MATCHING is how many entries have the digits that are settled.
KEY, POSITION, RANK, COUNT, MATCHING, _WORDS = range(6)
# The words of a slice's counts. The bins of each search follow them.
_PRESENT, _IS_SPOILED, _BINS = range(3)


class Digit(NamedTuple):
    word: int
    shift: int
    bits: int


class Counting(NamedTuple):
    runs: Runs
    chunks: Chunks
    keys_at: int
    positions: Walk  # in the whole slice
    digit: Digit
    ends: int
    filler: int


def search_words(quantiles: int) -> int:
    return _WORDS * 2 * quantiles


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
    scratch: Pointer,
    job: Counting,
    data: Inputs,
    searches: Integers,
    counts: Integers,
    origin: int,
) -> int:
    """Skipped entries count as the largest key, which is past every rank."""
    runs, slices, digit = job.runs, job.runs.slices, job.digit
    keys = shift(scratch, job.keys_at)
    for which in range(start, stop):
        _, _, place = offsets(slices.kept, which)
        row = counts + place * (_BINS + (job.ends << digit.bits))
        for unit in range(job.chunks.number):
            _, _, first, n = chunk = load_chunk(job.chunks, scratch, data, unit, (which, 1))
            source, mask = run_of(job.chunks, scratch, data, chunk, which)
            count = read_keys(runs, keys, source, mask, n, job.filler)
            row[_IS_SPOILED if count == SPOILED else _PRESENT] += abs(count)
            for end in range(job.ends):
                search = searches + _WORDS * (place * job.ends + end)
                bins, key = row + (_BINS + (end << digit.bits)), search[KEY]
                if digit.word == KEY:
                    for i in range(n):
                        _tally(bins, keys[i], key, digit)
                    continue
                read_keys(runs, keys, source, mask, n, ~key)
                for i in range(n):
                    if keys[i] == key:
                        position, _, _ = offsets(job.positions, first + i)
                        _tally(bins, origin + position, search[POSITION], digit)
    return 0


def compile_digits() -> None:
    """Compile part of what `count_digits` needs, to learn whether this Numba can do so."""
    selection = Selection((0,))
    count_digits(np.zeros(1, np.float32), None, selection, None, Digit(KEY, 28, 4), 0, (1,))


def _begin(kept: Shape, quantiles: int, first: Digit) -> np.ndarray:
    searches = np.zeros((*kept, 2 * quantiles, _WORDS), np.int64)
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
    searches = _begin(kept, quantiles, digit) if searches is None else searches
    searches = np.ascontiguousarray(searches)
    slicing = slicing_of(*layout_of(x, where), selection, digit.word == POSITION)
    positions = walk([(x.shape[axis], steps[axis]) for axis in selection.axes])
    chunks, size, filler = chunks_of(slicing), key_size(slicing), 2 ** (8 * x.itemsize - 1) - 1
    (_, keys_at), scratch = lay_out((chunks.bytes, chunks.length * size + SLACK))
    job = Counting(runs_of(slicing), chunks, keys_at, positions, digit, 2 * quantiles, filler)
    body = count_slices.compile(scratch=f"i{size}")
    launch = Launch(body, job, slicing.count, slicing.work, scratch)
    launch(inputs_of(x, where), searches, counts, origin)
    return counts


def _check_same(searches: np.ndarray, found: np.ndarray, digit: Digit) -> None:
    """A pass over positions leaves out the skipped entries that an earlier one counted."""
    is_same = found == searches[..., MATCHING] if digit.word == KEY else found > searches[..., RANK]
    if not is_same.all(where=searches[..., COUNT] > 0):
        raise ValueError(
            "x came out differently when its chunks were computed again, as a long slice needs; "
            "call its persist() first"
        )


def narrow(
    counts: np.ndarray, searches: np.ndarray | None, digit: Digit, q: tuple[float, ...], method: int
) -> np.ndarray:
    """Take, in each search, the digit under which its rank falls."""
    kept = counts.shape[:-1]
    bins = counts[..., _BINS:].reshape(*kept, 2 * len(q), 1 << digit.bits)
    if searches is not None:
        searches = searches.reshape(*kept, 2 * len(q), _WORDS).copy()
        _check_same(searches, bins.sum(-1), digit)
    else:
        searches = _begin(kept, len(q), digit)
        present = np.where(counts[..., _IS_SPOILED], SPOILED, counts[..., _PRESENT])
        searches[..., COUNT] = present[..., None]
        for at in np.ndindex(kept):
            count = max(int(counts[at][_PRESENT]), 1)
            searches[at][:, RANK] = [rank for one in q for rank in ranks(count, one, method)[:2]]
    passed = bins.cumsum(-1) <= searches[..., RANK, None]
    searches[..., MATCHING] = np.take_along_axis(bins, passed.argmin(-1)[..., None], -1)[..., 0]
    searches[..., RANK] -= bins.sum(-1, where=passed)
    searches[..., digit.word] += passed.sum(-1, np.int64) << digit.shift
    return searches.reshape(*kept, search_words(len(q)))


def conclude(out: Selected, searches: np.ndarray, dtype: np.dtype, selection: Selection) -> bool:
    """Write the results of finished searches, and return what `select` would."""
    if not out.values.size:
        return False
    searches = searches.reshape(-1, len(selection.q), 2, _WORDS)
    counts, ends = searches[:, 0, 0, COUNT].copy(), searches[..., :2].copy()
    if out.index is not None:
        positions = np.where(searches[..., COUNT] > 0, searches[..., POSITION], -1)
        out.index[...] = positions.swapaxes(0, 1).reshape(out.index.shape)
    of_rows = selection._replace(axes=(1,))
    slicing = slicing_of((len(counts), 1), (1, 1), dtype, None, of_rows, False)
    conclusion = Conclusion(slicing, runs_of(slicing), len(counts))
    return conclusion(counts, ends, 0, 0, outputs_of(out))


def counts_of(searches: np.ndarray) -> np.ndarray:
    return searches[..., COUNT]
