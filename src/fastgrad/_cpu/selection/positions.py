"""The positions of many selected keys, from one scan of their slice.

A hash table gives each selected key the rank that a stable sort would give its next entry.
"""

import secrets
from typing import NamedTuple

import numpy as np

from fastgrad._cpu.compiler import inline, kernel
from fastgrad._cpu.ir.pointers import Integers, Pointer, integers
from fastgrad._cpu.ir.structs import call
from fastgrad._cpu.selection.runs import SCAN, SCAN_BYTES, Runs

_KEY, _RANK = range(2)  # the words of an entry
_ENTRY_BYTES = 16
_VACANT = -1


class HashTable(NamedTuple):
    bytes: int = 0  # of scratch: room for a run of keys, then the entries
    bits: int = 0
    multiplier: int = 0  # random, so that no input makes its keys collide


def hash_table(keys: int) -> HashTable:
    bits = (4 * keys).bit_length()
    return HashTable(SCAN_BYTES + (_ENTRY_BYTES << bits), bits, secrets.randbits(63) | 1)


@inline
def _entry(table: HashTable, entries: Integers, key: int) -> Integers:
    """The one that holds `key`, or else the vacant one where it would go."""
    mixed = np.int64(key) * table.multiplier
    mixed = (mixed ^ mixed >> 32) * table.multiplier  # once would leave even steps in clusters
    slot, last = mixed >> (64 - table.bits), (1 << table.bits) - 1
    while True:
        entry = entries + (slot & last) * _ENTRY_BYTES
        if entry[_RANK] == _VACANT or entry[_KEY] == key:
            return entry
        slot += 1


@kernel
def find_all(
    runs: Runs,
    table: HashTable,
    values: Pointer,
    mask: Pointer,
    n: int,
    search: Integers,
    positions: Integers,
    keys: Pointer,
) -> int:
    """After `quickselect` has filled in `search`, set `positions` at each of its ranks."""
    entries, ends = integers(keys + SCAN_BYTES), 2 * runs.request.quantiles
    for slot in range(1 << table.bits):
        (entries + slot * _ENTRY_BYTES)[_RANK] = _VACANT
    found, smaller = search + 8 * ends, search + 16 * ends
    for end in range(ends):
        entry = _entry(table, entries, found[end])
        entry[_KEY], entry[_RANK] = found[end], smaller[end]
    filler = 0  # for the entries that are skipped: any key that was not selected
    while _entry(table, entries, filler)[_RANK] != _VACANT:
        filler += 1

    for first in range(0, n, SCAN):
        length = min(SCAN, n - first)
        source = values + first * runs.slices.itemsize, mask + first
        call(runs.encode, (keys,) + source + (length, filler, runs.code))
        for i in range(length):
            entry = _entry(table, entries, keys[i])
            if _VACANT < entry[_RANK] < n:  # unless another thread has changed the slice
                positions[entry[_RANK]] = first + i
                entry[_RANK] += 1
    return 0
