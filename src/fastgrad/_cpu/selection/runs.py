"""What the algorithms for long slices share: reading keys, finding a position, writing results."""

from typing import NamedTuple

from fastgrad._cpu import tuning
from fastgrad._cpu.compiler import inline, kernel
from fastgrad._cpu.ir.pointers import VECTOR_BYTES, Floats, Integers, Pointer
from fastgrad._cpu.ir.simd import count_true, load, splat, total
from fastgrad._cpu.ir.structs import Function, call
from fastgrad._cpu.selection import encode
from fastgrad._cpu.selection.finish import Request, request_of
from fastgrad._cpu.selection.quickselect import quickselect
from fastgrad._cpu.selection.slices import Problem, Slices, slices_of
from fastgrad._cpu.walk import offsets
from fastgrad._keys import Code, code_for

SCAN = 512
SCAN_BYTES = 8 * SCAN + encode.SLACK


class Runs(NamedTuple):
    slices: Slices
    request: Request
    code: Code
    rounds: int
    encode: Function
    quickselect: Function
    find: Function


def key_size(problem: Problem) -> int:
    """Vectors are partitioned in lanes of at least 4 bytes."""
    return max(problem.dtype.itemsize, 4)


def runs_of(problem: Problem) -> Runs:
    key = f"i{key_size(problem)}"
    return Runs(
        slices_of(problem),
        request_of(problem, "i8"),
        code_for(problem.dtype, problem.selection.nodata),
        tuning.QUICKSELECT_ROUNDS,
        encode.encoder(encode.encode_run, problem, key),
        quickselect.compile(keys=key, spare=key),
        find.compile(keys=key) if problem.locates else 0,
    )


@inline
def read_keys(runs: Runs, keys: Pointer, values: Pointer, mask: Pointer, n: int) -> int:
    return call(runs.encode, (keys, values, mask, n, keys.largest, runs.code))


@kernel
def find(
    runs: Runs, values: Pointer, mask: Pointer, n: int, key: int, skip: int, keys: Pointer
) -> int:
    """The position of the entry with `key` after `skip` others, or else `~count` of them all."""
    seen = 0
    for first in range(0, n, SCAN):
        length = min(SCAN, n - first)
        source = values + first * runs.slices.itemsize, mask + first
        call(runs.encode, (keys,) + source + (length, ~key, runs.code))
        equal = splat(keys, 0)
        for at in range(0, length * keys.itemsize, VECTOR_BYTES):
            equal -= load(keys + at) == key
        count = total(equal)
        if seen + count <= skip:
            seen += count
            continue
        i = 0
        for i in range(0, length, keys.lanes):
            count = count_true(load(keys + i * keys.itemsize) == key)
            if seen + count > skip:
                break
            seen += count
        while keys[i] != key or seen < skip:
            seen += keys[i] == key
            i += 1
        return first + i
    return ~seen


@inline
def write_results(
    runs: Runs,
    which: int,
    count: Integers,
    found: Integers,
    values: Pointer,
    weight: Floats,
    empty: Pointer,
) -> int:
    """Finish slice `which` from its count and its pairs of keys."""
    request, place, flags = runs.request, offsets(runs.slices.kept, which)[2], 0
    for nth in range(request.quantiles):
        pair = found + 16 * nth
        flags |= call(
            request.finish,
            (request, nth, place, 1, 1, pair, pair + 8, count, values, weight, empty),
        )
    return flags


@inline
def position_slot(runs: Runs, index: Integers, which: int, end: int) -> Integers:
    """Where the position of one end of a pair goes. `end` counts two for each quantile."""
    place = offsets(runs.slices.kept, which)[2]
    return index + 8 * (2 * ((end >> 1) * runs.request.slices + place) + (end & 1))
