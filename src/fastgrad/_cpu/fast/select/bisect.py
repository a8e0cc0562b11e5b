"""Selecting from a column of vectors with no sort: each lane halves its range of keys, by counting.

A count takes half a cycle for each row. About a dozen leave a rank at one end of every range,
whatever the length. Where a count moves no key out of any range, the ranges shrink to their keys,
so ties and outliers cost little more.
"""

from fastgrad._cpu.fast.compiler import inline, kernel
from fastgrad._cpu.fast.vector import Pointer, Table, Vector
from fastgrad._cpu.fast.vector.pointers import opaque
from fastgrad._cpu.fast.vector.simd import blend, count_true, larger, load, smaller, splat, store

ROWS_AT_ONCE = 8  # a column is filled up to a multiple of this


@inline
def _count_under(column: Pointer, n: int, bound: Vector) -> Vector:
    a = b = splat(column, 0)
    for first in range(0, n * column.lanes, ROWS_AT_ONCE * column.lanes):
        rows = column + opaque(first)
        for at in range(0, ROWS_AT_ONCE * column.lanes, 2 * column.lanes):
            a, b = a - (load(rows + at) < bound), b - (load(rows + at + column.lanes) < bound)
    return a + b


@inline
def _ends_within(column: Pointer, n: int, low: Vector, high: Vector) -> tuple[Vector, Vector]:
    """Return the least key from `low` up, and the largest from `high` down.

    Keys are turned round a circle, so that those on the wrong side come last.
    """
    from_low, from_high = low + ~column.largest, high - column.largest
    least, most = splat(column, column.largest), splat(column, ~column.largest)
    for first in range(0, n * column.lanes, ROWS_AT_ONCE * column.lanes):
        rows = column + opaque(first)
        for at in range(0, ROWS_AT_ONCE * column.lanes, 2 * column.lanes):
            a, b = load(rows + at), load(rows + at + column.lanes)
            least = smaller(least, smaller(a - from_low, b - from_low))
            most = larger(most, larger(a - from_high, b - from_high))
    return least + from_low, most + from_high


@kernel
def bisect_column(column: Pointer, n: int, ranks: Table, picked: Pointer, width: int) -> int:
    """Fill in four lines of `picked`: each lane's lower and upper key, and their ranks.

    `ranks` has a pair for each count, and the counts are in the row before the column.
    """
    for lane in range(column.lanes):
        pair = ranks + 2 * max(column[lane - column.lanes], 0)
        picked[2 * width + lane], picked[3 * width + lane] = pair[0], pair[1]
    filler = splat(column, column.largest)
    low, high = _ends_within(column, n, ~filler, filler - 1)
    rank, under, through = load(picked + 2 * width), splat(column, 0), splat(column, n)
    while True:  # so many keys lie `under` the range, and no more than so many `through` its end
        is_open = (under < rank) & (through > rank + 1) & (low < high)
        if not count_true(is_open):
            break
        middle = high - (high - low >> 1)
        count = _count_under(column, n, middle)
        rises, falls = is_open & (count <= rank), is_open & (count > rank)
        moved = is_open & (count > under) & (count < through)
        low, under = blend(rises, middle, low), blend(rises, count, under)
        high, through = blend(falls, middle - 1, high), blend(falls, count, through)
        if not count_true(moved):
            low, high = _ends_within(column, n, low, high)
    low, high = _ends_within(column, n, low, high)
    key = blend(under == rank, low, high)
    count, (following, _) = _count_under(column, n, key + 1), _ends_within(column, n, key + 1, key)
    store(picked, blend(count > rank, key, following))
    store(picked + width, blend(count > load(picked + 3 * width), key, following))
    return 0
