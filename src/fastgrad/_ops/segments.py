"""The primitives behind `segment_reduce` and its gradient.

The sum of a result times its gradient is linear in each of three factors: that gradient, `x` and
the weights. A result, or a gradient of `x` or of the weights, is its derivative by one of them. So
the derivatives of each are made of the other two. Near a given `tied_x` and `tied_weights`, a
minimum or a maximum is linear too: it is the mean of the terms that tie there.
"""

import functools
import math
import operator
from typing import Any, NamedTuple

import numpy as np

from fastgrad._core import dtypes
from fastgrad._core.backend import ROWS, Backend, Edges, Groups, Ties
from fastgrad._core.records import (
    Array,
    Fixed,
    FixedOrNone,
    FixedValueOrNone,
    Grad,
    Length,
    Operand,
    Scalar,
    Shape,
    Spec,
    ValueOrNone,
)
from fastgrad._inputs.options import cast_option
from fastgrad._math.reducers import REDUCERS
from fastgrad._ops.arrays import as_grad, as_index, as_rows, cast, clone, contiguous
from fastgrad._ops.groups import joined, joined_rows
from fastgrad._ops.lookups import gathered, lookup_for
from fastgrad._ops.primitive import Call, Namespace, Primitive

_FACTORS = "grad", "x", "weights"


def _count_terms(x: Shape, labels: Shape, source: Shape | None, weights: Shape | None) -> int:
    """Check the shapes of the arguments."""
    if not x:
        raise ValueError("x has shape (); expected at least one axis, of rows")
    if len(labels) != 1:
        raise ValueError(
            f"labels has shape {labels}; expected one axis, with a label for each term"
        )
    if source is None and labels != x[:1]:
        raise ValueError(f"labels has shape {labels}; expected one for each row of x, {x[:1]}")
    if source is not None and source != labels:
        raise ValueError(f"source has shape {source}; expected that of labels, {labels}")
    if weights is not None and weights != (*labels, *x[1 : len(weights)]):
        raise ValueError(f"weights has shape {weights}; expected {(*labels, *x[1:])}, or its start")
    return labels[0]


def _check_grad(grad: Shape, x: Shape) -> None:
    if len(grad) != len(x) or grad[1:] != x[1:]:
        raise ValueError(f"out_grad has shape {grad}; expected a row like x's, {x[1:]}, per group")


def _shape(array: Any) -> Shape | None:
    return None if array is None else tuple(array.shape)


class Terms(NamedTuple):
    """The checked arguments of a call. It sees each row as (heads, width)."""

    backend: Backend
    x: Array
    edges: Edges
    row: Shape

    def rows_of(self, array: Array) -> Array:
        return contiguous(self.backend, array).reshape((array.shape[0], *self.row))

    def weighed_by(self, weights: Any, dtype: np.dtype) -> Edges:
        if weights is not None:
            weights = self.backend.asarray(weights, "weights", dtypes.native(self.x.dtype))
            weights = cast(self.backend, weights, dtype).reshape((weights.shape[0], self.row[0]))
        return self.edges._replace(weights=weights)

    def zeros(self, shape: Shape, dtype: np.dtype) -> Array:
        return clone(self.backend, self.backend.constant(0, dtype), shape)


def _read(
    backend: Backend, x: Any, weights: Any, labels: Any, source: Any, reduce: str, groups: int
) -> Terms:
    x, labels = backend.asarray(x, "x"), as_index(backend, labels, "labels")
    dtype = dtypes.check_dtype(x.dtype, "x", REDUCERS[reduce].dtypes)
    if weights is not None:
        dtypes.check_dtype(dtype, "x, which has weights,", dtypes.FLOATS)
        weights = backend.asarray(weights, "weights", dtype)
    source = None if source is None else as_index(backend, source, "source")
    _count_terms(x.shape, labels.shape, _shape(source), _shape(weights))
    if source is not None:
        source = as_rows(backend, source, x.shape[0])
    lead = 1 if weights is None else weights.ndim
    row = math.prod(x.shape[1:lead]), math.prod(x.shape[lead:])
    terms = Terms(backend, x, Edges(Groups(contiguous(backend, labels), groups), source), row)
    return terms._replace(edges=terms.weighed_by(weights, dtype))


def _is_idle(terms: Terms) -> bool:
    """Say whether there is nothing for a kernel to do, and then check the labels in its place."""
    groups = terms.edges.groups
    is_idle = not (groups.labels.size and groups.number and terms.x.size)
    if is_idle and groups.labels.size:
        terms.backend.checked_labels(groups)
    return is_idle


def _find_ties(terms: Terms, reduce: str, tied_x: Any, tied_weights: Any) -> tuple[Ties, Array]:
    """Also count them. A group with no terms has a count of 1."""
    backend, x = terms.backend, terms.rows_of(terms.backend.asarray(tied_x, "x"))
    edges = terms.weighed_by(tied_weights, x.dtype)
    results = backend.empty((edges.groups.number, *terms.row), x.dtype)
    backend.reduce_segments(results, x, edges, reduce, np.zeros((), x.dtype))
    is_exact = x.dtype != dtypes.FLOAT64 and edges.groups.labels.size <= 2**24
    counts = backend.empty(results.shape, dtypes.FLOAT32 if is_exact else dtypes.FLOAT64)
    ties = Ties(x, edges.weights, results)
    backend.add_tied(counts, None, edges._replace(weights=None), ties, 1)
    return ties, counts


@Primitive
def reduce_segments(
    backend: Backend,
    x: Operand,
    weights: ValueOrNone,
    labels: Fixed,
    source: FixedOrNone,
    tied_x: FixedOrNone,
    tied_weights: FixedValueOrNone,
    reduce: str,
    num_groups: Length,
    fill_value: Scalar,
) -> Operand:
    terms = _read(backend, x, weights, labels, source, reduce, num_groups)
    out = backend.empty((num_groups, *terms.x.shape[1:]), dtypes.native(terms.x.dtype))
    fill: Any = cast_option(fill_value, dtypes.part_dtype(out.dtype), "fill_value")
    fill = fill.astype(out.dtype)
    if _is_idle(terms):
        backend.copy(out, backend.constant(fill.item(), out.dtype))
    elif tied_x is None:
        backend.reduce_segments(
            terms.rows_of(out), terms.rows_of(terms.x), terms.edges, reduce, fill
        )
    else:
        ties, counts = _find_ties(terms, reduce, tied_x, tied_weights)
        backend.add_tied(terms.rows_of(out), terms.rows_of(terms.x), terms.edges, ties, 0)
        backend.divide(out, out, counts)
    return backend.export(out)


def _shares(terms: Terms, grad: Array, reduce: str, *tied: Any) -> tuple[Array, Ties | None]:
    """Return what each term of a group gets, if it ties."""
    backend, groups, ties = terms.backend, terms.edges.groups, None
    if reduce == "add":
        return terms.rows_of(grad), None
    if reduce == "mean":
        tally = dtypes.INT32 if groups.labels.size < 2**31 else dtypes.INT64
        ones = clone(backend, backend.constant(1, tally), (groups.labels.size, 1, 1))
        counts = backend.empty((groups.number, 1, 1), tally)
        backend.reduce_segments(counts, ones, Edges(groups), "add", np.ones((), tally))
    else:
        ties, counts = _find_ties(terms, reduce, *tied)
    shares = terms.rows_of(clone(backend, grad))
    backend.divide(shares, shares, counts)
    return shares, ties and ties._replace(turned=True)


def _row_for_each_term(terms: Terms, shares: Array, labels: Array) -> Array:
    """A label of -1 picks one more row, of zeros."""
    padded = terms.zeros((shares.shape[0] + 1, *terms.row), shares.dtype)
    terms.backend.copy(padded[(slice(-1), ...)], shares)
    index = labels.reshape((labels.size, 1))
    return gathered(terms.backend, padded, index, lookup_for(padded.shape, index.shape, ROWS, 0))


@Primitive
def reduce_segments_grad(
    backend: Backend,
    grad: Grad,
    x: Operand,
    weights: ValueOrNone,
    labels: Fixed,
    source: FixedOrNone,
    tied_x: FixedOrNone,
    tied_weights: FixedValueOrNone,
    reduce: str,
    of: str,
) -> Operand:
    """It is the gradient `of` "x" or "weights", which itself gives only its shape."""
    is_plain_sum = reduce == "add" and weights is None
    grad = as_grad(backend, grad, "out_grad", dtypes.SUMMABLE if is_plain_sum else dtypes.FLOATS)
    terms = _read(backend, x, weights, labels, source, reduce, grad.shape[0] if grad.ndim else 0)
    _check_grad(grad.shape, terms.x.shape)
    shape, dtype = terms.x.shape, grad.dtype
    if of == "weights":
        shape, dtype = backend.asarray(weights, "weights").shape, dtypes.native(terms.x.dtype)
    if _is_idle(terms):
        return backend.export(terms.zeros(shape, dtype))

    labels, rows = backend.checked_labels(terms.edges.groups), terms.x.shape[0]
    shares, ties = _shares(terms, grad, reduce, tied_x, tied_weights)
    if source is None and weights is None and ties is None:
        return backend.export(_row_for_each_term(terms, shares, labels).reshape(shape))
    owners = Groups(backend.checked_rows(terms.edges.source, rows, labels), rows)
    out, turned = backend.empty(shape, dtype), Edges(owners, labels)
    if of == "weights":
        each, x = out.reshape((labels.size, terms.row[0])), terms.rows_of(terms.x)
        backend.weights_grad(each, cast(backend, shares, dtype), x, turned, ties)
        return backend.export(out)
    turned = turned._replace(weights=terms.weighed_by(weights, dtype).weights)
    if ties is None:
        backend.reduce_segments(terms.rows_of(out), shares, turned, "add", np.zeros((), dtype))
    else:
        backend.add_tied(terms.rows_of(out), shares, turned, ties, 0)
    return backend.export(out)


@reduce_segments.rule("results")
def _(call: Call) -> Spec:
    _count_terms(call.x.shape, call.labels.shape, _shape(call.source), _shape(call.weights))
    return Spec((call.num_groups, *call.x.shape[1:]), call.x.dtype)


@reduce_segments_grad.rule("results")
def _(call: Call) -> Spec:
    _count_terms(call.x.shape, call.labels.shape, _shape(call.source), _shape(call.weights))
    _check_grad(call.grad.shape, call.x.shape)
    return call.weights if call.of == "weights" else Spec(call.x.shape, call.grad.dtype)


def _own_factor(call: Call) -> str:
    return getattr(call, "of", "grad")


def _other_factors(call: Call) -> list[str]:
    return [f for f in _FACTORS if f != _own_factor(call) and getattr(call, f) is not None]


def _derivative(call: Call, by: str, **factors: Any) -> Any:
    if REDUCERS[call.reduce].compares and call.tied_x is None:
        factors.update(tied_x=call.x, tied_weights=call.weights)
    if by != "grad":
        return reduce_segments_grad.again(call, **factors, of=by)
    groups = call.num_groups if _own_factor(call) == "grad" else call.grad.shape[0]
    return reduce_segments.again(call, **factors, num_groups=groups, fill_value=0)


@reduce_segments.rule("keeps")
@reduce_segments_grad.rule("keeps")
def _(call: Call) -> list[str]:
    finds_ties = REDUCERS[call.reduce].compares and call.tied_x is None
    factors = _other_factors(call) if finds_ties or call.weights is not None else []
    return [*factors, "labels", "source", "tied_x", "tied_weights"]


@reduce_segments.rule("gradient")
@reduce_segments_grad.rule("gradient")
def _(xp: Namespace, call: Call, grad: Any) -> tuple[Any, ...]:
    own, others = _own_factor(call), _other_factors(call)
    return tuple(
        _derivative(call, name, **{own: grad}) if name in call.needs and name in others else None
        for name in _FACTORS[own == "grad" :]
    )


@reduce_segments.rule("tangent")
@reduce_segments_grad.rule("tangent")
def _(xp: Namespace, call: Call, *tangents: Any) -> Any:
    own, others = _own_factor(call), _other_factors(call)
    changes = dict(zip(_FACTORS[own == "grad" :], tangents, strict=True))
    moving = [name for name in others if name in call.needs] or others[:1]
    parts = [_derivative(call, own, **{name: changes[name]}) for name in moving]
    return functools.reduce(operator.add, parts)


def _as_one_call(xp: Namespace, call: Call, groups: int) -> dict[str, Any]:
    """The arrays of a batch lie end to end, and each has groups of its own."""
    arrays = {name: getattr(call, name, None) for name in reduce_segments_grad.arrays}
    arrays["labels"], rows = joined(xp, call.labels, groups), call.x.shape[1]
    if call.source is not None:
        arrays["source"] = joined_rows(xp, call.source, rows)
    return {
        name: array.reshape((array.shape[0] * array.shape[1], *array.shape[2:]))
        for name, array in arrays.items()
        if array is not None
    }


@reduce_segments.rule("batched")
def _(xp: Namespace, call: Call) -> Any:
    arrays, groups = _as_one_call(xp, call, call.num_groups), call.x.shape[0] * call.num_groups
    return reduce_segments.again(call, **arrays, num_groups=groups)


@reduce_segments_grad.rule("batched")
def _(xp: Namespace, call: Call) -> Any:
    return reduce_segments_grad.again(call, **_as_one_call(xp, call, call.grad.shape[1]))


reduce_segments.curved = reduce_segments_grad.curved = True
