"""Minima, maxima, and sums of narrow integers: terms meet in a table, which then updates `out`.

For a minimum or a maximum, each term bids a number that sorts as the CPU's loop would choose. Equal
values have equal bits, but for zeros and NaNs, of which the CPU keeps the first. Those take their
places among the 64-bit keys by the order of their terms.
"""

from typing import Any, NamedTuple

import numpy as np

from fastgrad._core.backend import Lookup
from fastgrad._core.shapes import broadcast_strides, lookup_dims
from fastgrad._cuda.driver import cuda
from fastgrad._cuda.general.gather import Picked, picked_in, picked_offset, readable
from fastgrad._cuda.general.scatter.claims import Table, bid, numbering, slot_of, table_for
from fastgrad._cuda.intrinsics import device, load, store
from fastgrad._cuda.queue import Queue
from fastgrad._cuda.views import Layout, View
from fastgrad._cuda.walk import Walk, first_item, grid_step, offsets, walk
from fastgrad._math.keys import code_for
from fastgrad._math.reducers import ADD, MIN, REDUCERS
from fastgrad._runtime.plans import planner

_TERMS = 2**50  # float64 leaves room for twice as many keys beyond its infinity
_SIGN = -(2**63)


class _Rules(NamedTuple):
    reducer: int
    size: int
    largest: int  # signed integer of that size
    infinity: int
    flip: int
    hash_bits: int


@device
def _offer(rules: _Rules, bits: int, term: int) -> Any:
    """What `out` holds is term -1."""
    magnitude, earliness = bits & rules.largest, _TERMS - 2 - term
    if not rules.infinity:
        key = ~(bits ^ rules.flip) if rules.reducer == MIN else bits ^ rules.flip
    elif magnitude > rules.infinity:
        key = rules.infinity + _TERMS + 1 + earliness
    elif magnitude == 0:
        key = earliness
    else:
        key = magnitude + _TERMS if (bits < 0) == (rules.reducer == MIN) else -magnitude
    return np.uint64(np.int64(key) ^ _SIGN)


@cuda.jit
def fold_terms(
    count: int,
    terms: Walk,
    numbers: Picked,
    rules: _Rules,
    table: Any,
    index: Any,
    values: Any,
    bad: Any,
) -> None:
    for i in range(first_item(), count, grid_step()):
        first, b, c = offsets(terms, i)
        number, good = picked_offset(numbers, index, b)
        if not good:
            bad[0] = 1
            continue
        slot = slot_of(table, rules.hash_bits, first + number, True)
        bits = load(values, c, rules.size)
        if rules.reducer == ADD:
            cuda.atomic.add(table, slot, np.uint64(bits))
        else:
            bid(table, slot, _offer(rules, bits, i))


@cuda.jit
def settle_folds(
    count: int,
    terms: Walk,
    numbers: Picked,
    places: Walk,
    axes: Picked,
    rules: _Rules,
    table: Any,
    index: Any,
    values: Any,
    out: Any,
) -> None:
    """One term takes each sum. Terms that tie for an extreme all write the same bits."""
    for i in range(first_item(), count, grid_step()):
        first, b, c = offsets(terms, i)
        number, good = picked_offset(numbers, index, b)
        if not good:
            continue
        slot = slot_of(table, rules.hash_bits, first + number, False)
        at = offsets(places, i)[0] + picked_offset(axes, index, b)[0]
        if rules.reducer == ADD:
            total = np.int64(cuda.atomic.exch(table, slot, np.uint64(0)))
            if total:
                store(out, at, rules.size, load(out, at, rules.size) + total)
        else:
            bits = load(values, c, rules.size)
            offer = _offer(rules, bits, i)
            if offer == table[slot] and offer > _offer(rules, load(out, at, rules.size), -1):
                store(out, at, rules.size, bits)


@planner
def _plan(
    out: Layout, index: Layout, values: Layout, lookup: Lookup, reduce: str
) -> tuple[Walk, Picked, Walk, Picked, _Rules, Table]:
    size = out.itemsize
    steps = broadcast_strides(values.shape, values.strides, len(lookup.shape))
    numbered, numbers, destinations = numbering(lookup, index, lookup.x_shape)
    dims = [(*dim, step) for dim, step in zip(numbered, steps, strict=True)]
    terms = walk(dims, (1, index.itemsize, size), (0, index.origin, values.origin))
    in_out = [dim[:2] for dim in lookup_dims(lookup, out.strides, index.strides, steps)]
    places, axes = walk(in_out, [size], [out.origin]), picked_in(out, size, index, lookup)
    table, (infinity, flip, _) = table_for(destinations, terms[0][0]), code_for(out.dtype, None)
    largest = 2 ** (8 * size - 1) - 1
    rules = _Rules(REDUCERS[reduce].code, size, largest, infinity, flip, table.hash_bits)
    return terms, numbers, places, axes, rules, table


def scatter(
    queue: Queue, out: View, index: View, values: View, lookup: Lookup, reduce: Any, bad: View
) -> None:
    plan = _plan(out.layout, index.layout, values.layout, lookup, reduce)
    terms, numbers, places, axes, rules, table = plan
    arrays = table.cleared(queue), readable(queue, index), values.flat("u1")
    queue.run(fold_terms, terms[0][0], terms, numbers, rules, *arrays, bad)
    how = terms, numbers, places, axes, rules
    queue.run(settle_folds, terms[0][0], *how, *arrays, out.flat("u1"))
