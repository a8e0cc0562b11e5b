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
from fastgrad._cpu.fast.vector.simd import count_true, load
from fastgrad._cpu.fast.walk import Walk, offsets, walk

# The words of a search. MATCHING is how many entries have the digits that are settled.
KEY, POSITION, RANK, COUNT, MATCHING, WORDS = range(6)
# The words of a slice's counts. The bins of each search follow them.
PRESENT, IS_SPOILED, BINS = range(3)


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
    return WORDS * 2 * quantiles


def count_words(quantiles: int, digit: Digit) -> int:
    return BINS + (2 * quantiles << digit.bits)


@inline
def _tally(bins: Integers, value: int, low: int, digit: Digit) -> None:
    slot = np.uint64(value - low) >> np.uint64(digit.shift)
    if slot < np.uint64(1 << digit.bits):
        bins[slot] += 1


@inline
def _tally_keys(bins: Integers, keys: Pointer, n: int, low: int, digit: Digit) -> None:
    """After the first digit, few vectors have any key that counts."""
    high = low + (((1 << digit.bits) - 1 << digit.shift) | (1 << digit.shift) - 1)
    for first in range(0, n, 2 * keys.lanes):
        a, b = load(keys + first), load(keys + first + keys.lanes)
        if count_true((a >= low) & (a <= high) | (b >= low) & (b <= high)):
            for i in range(first, min(first + 2 * keys.lanes, n)):
                _tally(bins, keys[i], low, digit)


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
        row = counts + place * (BINS + (job.ends << digit.bits))
        for unit in range(job.chunks.number):
            _, _, first, n = chunk = load_chunk(job.chunks, scratch, data, unit, (which, 1))
            source, mask = run_of(job.chunks, scratch, data, chunk, which)
            count = read_keys(runs, keys, source, mask, n, job.filler)
            row[IS_SPOILED if count == SPOILED else PRESENT] += abs(count)
            for end in range(job.ends):
                search = searches + WORDS * (place * job.ends + end)
                bins, key = row + (BINS + (end << digit.bits)), search[KEY]
                if digit.word == KEY:
                    if not end or key != search[KEY - WORDS]:  # or else it gets a copy
                        _tally_keys(bins, keys, n, key, digit)
                    continue
                read_keys(runs, keys, source, mask, n, ~key)
                for i in range(n):
                    if keys[i] == key:
                        position, _, _ = offsets(job.positions, first + i)
                        _tally(bins, origin + position, search[POSITION], digit)
        for end in range(1, job.ends if digit.word == KEY else 0):
            search, size = searches + WORDS * (place * job.ends + end), 1 << digit.bits
            for i in range(size if search[KEY] == search[KEY - WORDS] else 0):
                row[BINS + end * size + i] = row[BINS + (end - 1) * size + i]
    return 0


def compile_digits() -> None:
    """Compile part of what `count_digits` needs, to learn whether this Numba can do so."""
    selection = Selection((0,))
    count_digits(np.zeros(1, np.float32), None, selection, None, Digit(KEY, 28, 4), 0, (1,))


def begin(kept: Shape, quantiles: int, first: Digit) -> np.ndarray:
    searches = np.zeros((*kept, 2 * quantiles, WORDS), np.int64)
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
    searches = begin(kept, quantiles, digit) if searches is None else searches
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


def conclude(out: Selected, searches: np.ndarray, dtype: np.dtype, selection: Selection) -> bool:
    """Write the results of finished searches, and return what `select` would."""
    if not out.values.size:
        return False
    searches = searches.reshape(-1, len(selection.q), 2, WORDS)
    counts, ends = searches[:, 0, 0, COUNT].copy(), searches[..., :2].copy()
    if out.index is not None:
        positions = np.where(searches[..., COUNT] > 0, searches[..., POSITION], -1)
        out.index[...] = positions.swapaxes(0, 1).reshape(out.index.shape)
    of_rows = selection._replace(axes=(1,))
    slicing = slicing_of((len(counts), 1), (1, 1), dtype, None, of_rows, False)
    conclusion = Conclusion(slicing, runs_of(slicing), len(counts))
    return conclusion(counts, ends, 0, 0, outputs_of(out))
