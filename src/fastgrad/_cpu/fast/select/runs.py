"""The steps that the algorithms for long slices share, each on one contiguous run of a slice."""

from typing import Annotated, Any, NamedTuple

from fastgrad._core.dtypes import kind
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.arrays import Outputs
from fastgrad._cpu.fast.compiler import inline
from fastgrad._cpu.fast.select.aim import Pivoting
from fastgrad._cpu.fast.select.encode import encode_run, encoder
from fastgrad._cpu.fast.select.finish import Finishing, finishing, write_line
from fastgrad._cpu.fast.select.quickselect import quickselect
from fastgrad._cpu.fast.select.slicing import Slices, Slicing
from fastgrad._cpu.fast.vector import Bytes, Integers, Pointer
from fastgrad._cpu.fast.vector.structs import call
from fastgrad._cpu.fast.walk import offsets
from fastgrad._math.keys import Code


class Runs(NamedTuple):
    slices: Slices
    code: Code
    encode: Annotated[Any, encode_run]
    pivoting: Pivoting
    quickselect: Annotated[Any, quickselect]
    finishing: Finishing


def key_size(slicing: Slicing) -> int:
    """Vectors are partitioned in lanes of at least 4 bytes."""
    return max(slicing.keyed.itemsize, 4)


def runs_of(slicing: Slicing) -> Runs:
    key = f"i{key_size(slicing)}"
    encode, select = encoder(encode_run, slicing, key), quickselect.compile(keys=key, spare=key)
    finish = finishing(slicing.selection, slicing.keyed, slicing.count, "i8")
    floating, is_narrow = kind(slicing.keyed) == "f", slicing.keyed.itemsize < key_size(slicing)
    aimed = 2**62 if floating and is_narrow else tuning.AIMED_BYTES // key_size(slicing)
    pivoting = Pivoting(tuning.QUICKSELECT_ROUNDS, max(aimed, 128), floating)
    return Runs(slicing.slices, slicing.code, encode, pivoting, select, finish)


@inline
def read_keys(runs: Runs, keys: Pointer, values: Bytes, mask: Bytes, n: int, filler: int) -> int:
    return call(runs.encode, keys, values, mask, n, filler, runs.code)


@inline
def write_results(runs: Runs, which: int, count: Integers, found: Integers, out: Outputs) -> int:
    """Finish slice `which` from its count and its pairs of keys."""
    (_, _, place), flags = offsets(runs.slices.kept, which), 0
    for nth in range(runs.finishing.job.quantiles):
        pair = found + 2 * nth
        flags |= write_line(runs.finishing, nth, place, 1, 1, (pair, pair + 1, count), out)
    return flags
