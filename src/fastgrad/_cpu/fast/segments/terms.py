"""What the kernels of segments share: their arrays, and how a term is read and taken in."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastgrad._core.backend import Edges, Ties
from fastgrad._cpu.fast.compiler import inline
from fastgrad._cpu.fast.vector import Bytes, Pointer, Table, Vector
from fastgrad._cpu.fast.vector.pointers import retype
from fastgrad._cpu.fast.vector.simd import extreme, splat
from fastgrad._cpu.fast.vector.terms import load_some, rounded_to, where_tied


class Arrays(NamedTuple):
    """What is not given has the address 0. All rows and weights have one dtype."""

    source: Table
    weights: Bytes
    tied_x: Bytes
    tied_weights: Bytes
    results: Bytes


def arrays_of(edges: Edges, ties: Ties | None) -> tuple[Any, ...]:
    return edges.source, edges.weights, *(ties[:3] if ties else [None] * 3)


class Shape(NamedTuple):
    terms: int
    groups: int
    rows: int  # that the source picks from
    heads: int
    width: int


class Mode(NamedTuple):
    """All that is compiled in."""

    step: Callable[..., Any]  # (like, total, term), for vectors
    weighted: bool
    by_element: bool  # each element of a row has a weight, and so the row is taken as one head
    reads_rows: bool = True  # or else all are ones
    tied: bool = False
    tied_weighted: bool = False
    turned: bool = False


def mode_of(step: Any, row: tuple[int, ...], edges: Edges, ties: Ties | None) -> Mode:
    mode = Mode(step, edges.weights is not None, row[0] > 1 and row[1] == 1)
    if ties is None:
        return mode
    return mode._replace(tied=True, tied_weighted=ties.weights is not None, turned=ties.turned)


@inline
def add(like: Pointer, total: Vector, term: Vector) -> Vector:
    return total + term


@inline
def lower(like: Pointer, total: Vector, term: Vector) -> Vector:
    return extreme(like, term, total, False)


@inline
def higher(like: Pointer, total: Vector, term: Vector) -> Vector:
    return extreme(like, term, total, True)


@inline
def weighed(
    like: Pointer, value: Vector, weights: Pointer, k: int, n: int, by_element: int
) -> Vector:
    """`weights` points to that of a head, or to those of a row, whose `k`th element comes first."""
    factor = load_some(weights + k, like, n) if by_element else splat(like, weights[0])
    return rounded_to(weights, value * factor)


@inline
def if_tied(like: Pointer, value: Vector, x: Pointer, data: Arrays, at: Any, mode: Mode) -> Vector:
    """`at` has the places of the head in `tied_x`, the results and the weights; and `k` and `n`."""
    in_x, in_results, in_weights, k, n = at
    term = load_some(retype(data.tied_x, x) + (in_x + k), like, n)
    if mode.tied_weighted:
        term = weighed(like, term, retype(data.tied_weights, x) + in_weights, k, n, mode.by_element)
    return where_tied(term, load_some(retype(data.results, x) + (in_results + k), like, n), value)


def start_of(reduce: str, dtype: np.dtype) -> np.ndarray:
    """Return what leaves the first term as it is."""
    if reduce in ("add", "mean"):
        return np.zeros((), dtype)
    ends = (np.inf, -np.inf) if dtype.kind == "f" else (np.iinfo(dtype).max, np.iinfo(dtype).min)
    return np.array(ends[reduce == "max"], dtype)
