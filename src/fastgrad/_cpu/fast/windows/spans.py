"""A quantile of each window along a row, from its set of ranks. `deviations` takes the MAD."""

from typing import Annotated, Any, NamedTuple

import numpy as np

from fastgrad._core.backend import Selected, Selection, Spans
from fastgrad._cpu.fast.arrays import Inputs, Outputs, inputs_of, outputs_of
from fastgrad._cpu.fast.compiler import kernel, ranks
from fastgrad._cpu.fast.launch import Launch
from fastgrad._cpu.fast.select.finish import Finishing, finishing, write_line
from fastgrad._cpu.fast.vector import Counters, Integers
from fastgrad._cpu.fast.vector.pointers import integers, opaque, shift
from fastgrad._cpu.fast.vector.structs import call
from fastgrad._cpu.fast.windows import deviations
from fastgrad._cpu.fast.windows.sets import (
    LINE,
    Tiles,
    change,
    find,
    passed,
    rank_spans,
    results_of,
    tiles_of,
)
from fastgrad._runtime.plans import planner


class Job(NamedTuple):
    tiles: Tiles
    rank: Annotated[Any, rank_spans]
    finishing: Finishing


@kernel
def slide_spans(
    start: int,
    stop: int,
    scratch: Counters,
    job: Job,
    data: Inputs,
    out: Outputs,
    starts: Integers,
    stops: Integers,
) -> int:
    tiles, words, results, any_empty = job.tiles, integers(scratch), job.finishing.job, 0
    lower, upper = shift(words, tiles.areas.lower), shift(words, tiles.areas.upper)
    keys, counts = shift(words, tiles.areas.keys), shift(words, tiles.areas.counts)
    ranked = low = high = 0
    for unit in range(start, stop):
        origin, i, last = results_of(tiles, unit)
        while i < last:
            end = i + call(job.rank, tiles, scratch, data, origin, starts + i, stops + i, last - i)
            first, back, front, count, cursor = starts[i], 0, 0, 0, (0, 0)
            while i < end:
                n, place = min(end - i, LINE), origin + i
                for j in range(n):
                    old, back, front = (back, front), starts[i + j] - first, stops[i + j] - first
                    for sign, since, until in (1, old[1], front), (-1, old[0], back):
                        for cell in range(since, until):
                            rank = change(tiles, scratch, cell, sign)
                            count += sign if rank < tiles.nowhere else 0
                            cursor = passed(cursor, rank, sign)
                    lower[j], upper[j], counts[j] = 0, 0, count
                    if count:
                        if count != ranked:
                            ranked = count
                            low, high, _ = ranks(count, results.q[0], results.method)
                        cursor, lower[j] = find(tiles, scratch, cursor, low)
                        cursor, upper[j] = find(tiles, scratch, cursor, high)
                for j in range(n if out.index.address else 0):
                    is_empty, pair = -np.int64(counts[opaque(j)] == 0), out.index + 2 * (place + j)
                    pair[0] = origin + first + lower[j] | is_empty
                    pair[1] = origin + first + upper[j] | is_empty
                for j in range(n):
                    lower[j], upper[j] = keys[lower[opaque(j)]], keys[upper[j]]
                any_empty |= write_line(job.finishing, 0, place, 1, n, (lower, upper, counts), out)
                i += n
    return any_empty


@planner
def _plan(shape: Any, dtype: np.dtype, masked: bool, selection: Selection, longest: int) -> Launch:
    rows, n = shape
    tiles, scratch = tiles_of(n, dtype, masked, selection, longest, None)
    job = Job(tiles, rank_spans.compile(), finishing(selection, dtype, rows * n, "i8"))
    return Launch(slide_spans.compile(), job, rows * tiles.stretches, 256 * rows * n, scratch)


def slide(
    out: Selected, x: np.ndarray, where: Any, spans: Spans, selection: Selection, scale: Any
) -> bool | None:
    layout = x.shape, x.dtype, where is not None, selection
    if scale is None:
        run = _plan(*layout, 1 << spans.longest.bit_length())
    elif out.index is None:
        run = deviations.plan(*layout, max(spans.longest, 1), scale)
    else:  # ties among deviations go by position, which the sets do not know
        return None
    return run(inputs_of(x, where), outputs_of(out), spans.starts, spans.stops)
