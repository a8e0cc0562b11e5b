"""A step after selecting from a long slice: finding where the selected keys lie in it.

A few keys get a scan each. Many share one: a hash table gives each selected key the rank that a
stable sort would give its next entry.
"""

import secrets
from typing import Annotated, Any, NamedTuple

import numpy as np

from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.compiler import inline, kernel
from fastgrad._cpu.fast.select.encode import SLACK
from fastgrad._cpu.fast.select.quickselect import found_keys, smaller_counts
from fastgrad._cpu.fast.select.runs import Runs, key_size, read_keys
from fastgrad._cpu.fast.select.slicing import Slicing
from fastgrad._cpu.fast.vector import Bytes, Integers, Pointer
from fastgrad._cpu.fast.vector.simd import count_true, load, splat, total
from fastgrad._cpu.fast.vector.structs import call
from fastgrad._cpu.fast.walk import offsets

SCAN = 512  # entries at a time
SCAN_BYTES = 8 * SCAN + SLACK
_KEY, _RANK = range(2)  # the words of an entry of the table
_VACANT = -1


@inline
def position_slot(runs: Runs, index: Integers, which: int, end: int) -> Integers:
    """Point to the position of one end of a pair. `end` counts two for each quantile."""
    _, _, place = offsets(runs.slices.kept, which)
    return index + (2 * ((end >> 1) * runs.slices.kept.size + place) + (end & 1))


@kernel
def find(runs: Runs, values: Bytes, mask: Bytes, n: int, key: int, skip: int, keys: Pointer) -> int:
    """Find the entry with `key` after `skip` others, or else return `~count` of them all."""
    seen = 0
    for first in range(0, n, SCAN):
        length = min(SCAN, n - first)
        read_keys(runs, keys, values + first * runs.slices.itemsize, mask + first, length, ~key)
        equal = splat(keys, 0)
        for i in range(0, length, keys.lanes):
            equal -= load(keys + i) == key
        count = total(equal)
        if seen + count <= skip:
            seen += count
            continue
        i = 0
        for i in range(0, length, keys.lanes):
            count = count_true(load(keys + i) == key)
            if seen + count > skip:
                break
            seen += count
        while keys[i] != key or seen < skip:
            seen += keys[i] == key
            i += 1
        return first + i
    return ~seen


class Search(NamedTuple):
    runs: Runs
    find: Annotated[Any, find]  # for a few keys
    bits: int = 0  # for many: the size of the table,
    multiplier: int = 0  # and its hash, which is random so that no input makes its keys collide


@kernel
def locate_each(
    job: Search,
    values: Bytes,
    mask: Bytes,
    n: int,
    search: Integers,
    index: Integers,
    which: int,
    keys: Pointer,
    table: Integers,
) -> int:
    """After `quickselect` has filled in `search`, write the positions of slice `which`."""
    runs, position = job.runs, -1
    ends = 2 * runs.finishing.job.quantiles
    for end in range(ends):
        if end == 0 or search[end] != search[end - 1]:
            key = found_keys(search, ends)[end]
            skip = search[end] - smaller_counts(search, ends)[end]
            position = call(job.find, runs, values, mask, n, key, skip, keys)
        position_slot(runs, index, which, end)[0] = position
    return 0


@inline
def _entry(job: Search, table: Integers, key: int) -> Integers:
    """Find the entry that holds `key`, or else the vacant one where it would go."""
    mixed = np.int64(key) * job.multiplier
    mixed = (mixed ^ mixed >> 32) * job.multiplier  # once would leave even steps in clusters
    slot, last = mixed >> (64 - job.bits), (1 << job.bits) - 1
    while True:
        entry = table + 2 * (slot & last)
        if entry[_RANK] == _VACANT or entry[_KEY] == key:
            return entry
        slot += 1


@kernel
def locate_all(
    job: Search,
    values: Bytes,
    mask: Bytes,
    n: int,
    search: Integers,
    index: Integers,
    which: int,
    keys: Pointer,
    table: Integers,
) -> int:
    """Do what `locate_each` does in one scan. Ranks' positions follow the entries of `table`."""
    runs, positions = job.runs, table + (2 << job.bits)
    ends = 2 * runs.finishing.job.quantiles
    for slot in range(1 << job.bits):
        table[2 * slot + _RANK] = _VACANT
    for end in range(ends):
        key = found_keys(search, ends)[end]
        entry = _entry(job, table, key)
        entry[_KEY], entry[_RANK] = key, smaller_counts(search, ends)[end]
    filler = 0  # for the entries that are skipped: any key that was not selected
    while _entry(job, table, filler)[_RANK] != _VACANT:
        filler += 1

    for first in range(0, n, SCAN):
        length = min(SCAN, n - first)
        read_keys(runs, keys, values + first * runs.slices.itemsize, mask + first, length, filler)
        for i in range(length):
            entry = _entry(job, table, keys[i])
            if _VACANT < entry[_RANK] < n:  # unless another thread has changed the slice
                positions[entry[_RANK]] = first + i
                entry[_RANK] += 1
    for end in range(ends):
        position_slot(runs, index, which, end)[0] = positions[search[end]]
    return 0


class Locating(NamedTuple):
    job: Search = None  # type: ignore[assignment]
    locate: Annotated[Any, locate_each] = None
    table_bytes: int = 0


def locating(slicing: Slicing, runs: Runs) -> Locating:
    key = f"i{key_size(slicing)}"
    if not slicing.return_index:
        return Locating()
    if slicing.quantiles <= tuning.FEW_QUANTILES:
        return Locating(Search(runs, find.compile(keys=key)), locate_each.compile(keys=key))
    bits = (4 * min(2 * slicing.quantiles, slicing.length)).bit_length()
    job = Search(runs, None, bits, secrets.randbits(63) | 1)
    return Locating(job, locate_all.compile(keys=key), 8 * ((2 << bits) + slicing.length))
