"""The gathers and their gradients, on the plain loops. Shapes are worked out as arrays."""

from typing import Any

import numpy as np
from numba import types
from numba.np.unsafe.ndarray import to_fixed_tuple
from numpy.exceptions import AxisError

from fastgrad._api.gathers import gather_nd, gather_nd_grad, take_along_axis, take_along_axis_grad
from fastgrad._cpu import gather_nd as by_rows
from fastgrad._cpu import take_along_axis as along_axis
from fastgrad._math.reducers import ADD
from fastgrad._njit.blocks import BlocksType, blocks_of
from fastgrad._njit.overloads import compiled, is_array_of, is_integer, supports


def _serial(loop: Any) -> Any:
    """Compiled without `parallel`, a `prange` is a `range`."""
    return compiled(getattr(loop, "py_func", loop))


_take, _take_grad = _serial(along_axis.take_along_axis), _serial(along_axis.take_along_axis_grad)
_gather, _gather_grad = _serial(by_rows.gather_nd), _serial(by_rows.gather_nd_grad)


@compiled
def _lengths(shape: Any) -> np.ndarray:
    lengths = np.array(shape + (0,), np.int64)[:-1].copy()  # an empty tuple would have no dtype
    for n in lengths:
        if n < 0:
            raise ValueError("x_shape has a negative length")
    return lengths


@compiled
def _check_shape(lengths: np.ndarray, expected: np.ndarray) -> None:
    agrees = len(lengths) == len(expected)
    for axis in range(len(lengths)):
        agrees = agrees and lengths[axis] == expected[axis]
    if not agrees:
        raise ValueError("out_grad has another shape than the result")


@compiled
def _around(shape: np.ndarray, first: int, stop: int) -> tuple[int, int, int]:
    return shape[:first].prod(), shape[first:stop].prod(), shape[stop:].prod()


@compiled
def _positions(index: Any, bounds: np.ndarray) -> np.ndarray:
    """Flatten the index, check it against each bound in turn, and count it from the start."""
    positions, nth = np.empty(index.size, np.int64), 0
    for i, entry in enumerate(index.flat):
        at, n = np.int64(entry), bounds[nth]
        positions[i] = at = at + n if entry < 0 else at
        if not 0 <= at < n:
            raise IndexError("an index is out of bounds")
        nth = 0 if nth + 1 == len(bounds) else nth + 1
    return positions


@compiled
def _along(x_shape: np.ndarray, index: Any, axis: int) -> tuple[Any, np.ndarray, np.ndarray]:
    """Return `x`'s shape and the index in the loops' three axes, and the shape of the result."""
    rank, index_shape = len(x_shape), _lengths(index.shape)
    if not -rank <= axis < rank:
        raise AxisError("axis is out of bounds for x")
    if index.ndim != rank:
        raise ValueError("index must have as many axes as x")
    axis, shape, broadcasts = axis % rank, index_shape.copy(), False
    for a in range(rank):
        if a != axis and x_shape[a] != shape[a]:
            if x_shape[a] != 1 and shape[a] != 1:
                raise ValueError("index does not broadcast with x off axis")
            shape[a], broadcasts = x_shape[a] * shape[a], True
    positions = _positions(index, x_shape[axis : axis + 1])
    if not broadcasts:
        picks = positions.reshape(_around(shape, axis, axis + 1))
        return _around(x_shape, axis, axis + 1), picks, shape

    flat = np.empty((1, shape.prod(), 1), np.int64)  # positions in all of x
    for i in range(flat.size):
        rest, in_x, in_index, x_step, index_step, axis_step = i, 0, 0, 1, 1, 1
        for a in range(rank - 1, -1, -1):
            rest, at = divmod(rest, shape[a])
            in_index += at % index_shape[a] * index_step
            in_x += 0 if a == axis else at % x_shape[a] * x_step
            axis_step = x_step if a == axis else axis_step
            x_step, index_step = x_step * x_shape[a], index_step * index_shape[a]
        flat[0, i, 0] = in_x + positions[in_index] * axis_step
    return _around(x_shape, 0, rank), flat, shape


@compiled
def _rows(
    x_shape: np.ndarray, index: Any, batch: int
) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray]:
    """Return what `_along` does, with the bounds of the coordinates before the shape."""
    index_shape = _lengths(index.shape)
    if not 0 <= batch < index.ndim:
        raise ValueError("batch_dims must leave the index an axis of coordinates")
    k = index_shape[-1]
    if batch + k > len(x_shape):
        raise ValueError("index has more coordinates than x has axes after batch_dims")
    for axis in range(batch):
        if x_shape[axis] != index_shape[axis]:
            raise ValueError("index does not agree with x in its batch_dims")
    bounds = x_shape[batch : batch + k]
    rows = _positions(index, bounds).reshape(_around(index_shape, batch, index.ndim - 1))
    shape = np.concatenate((index_shape[:-1], x_shape[batch + k :]))
    return _around(x_shape, batch, batch + k), rows, bounds, shape


def _is_shape(argument: Any) -> bool:
    return isinstance(argument, types.BaseTuple) and all(map(is_integer, argument))


def _is_blocks(argument: Any) -> bool:
    return isinstance(argument, BlocksType) or _CHECKS["out_grad"](argument)


_CHECKS = {
    "x": is_array_of(types.Number, types.Boolean, types.NPDatetime, types.NPTimedelta),
    "index": is_array_of(types.Integer),
    "out_grad": is_array_of(types.Number),
    "x_shape": _is_shape,
    "axis": is_integer,
    "batch_dims": is_integer,
}


def _supports(function: Any, names: str, **checks: Any) -> Any:
    usage = f"({names}) on arrays, with an integer for its last argument and no other option"
    return supports(function, usage, **{**_CHECKS, **checks})


@_supports(take_along_axis, "x, index, axis")
def _(x: Any, **_: Any) -> Any:
    rank = x.ndim

    def implementation(x: Any, index: Any, axis: int = -1) -> Any:
        sections, picks, shape = _along(_lengths(x.shape), index, np.int64(axis))
        out = np.empty(picks.shape, x.dtype)
        _take(out, np.ascontiguousarray(x).reshape(sections), picks)
        return out.reshape(to_fixed_tuple(shape, rank))

    return implementation


@_supports(take_along_axis_grad, "out_grad, index, x_shape, axis")
def _(**_: Any) -> Any:
    def implementation(out_grad: Any, index: Any, x_shape: Any, axis: int = -1) -> Any:
        sections, picks, shape = _along(_lengths(x_shape), index, np.int64(axis))
        _check_shape(_lengths(out_grad.shape), shape)
        x_grad = np.zeros(sections, out_grad.dtype)
        _take_grad(x_grad, np.ascontiguousarray(out_grad).reshape(picks.shape), picks, ADD)
        return x_grad.reshape(x_shape)

    return implementation


@_supports(gather_nd, "x, index, batch_dims")
def _(**_: Any) -> Any:
    def implementation(x: Any, index: Any, batch_dims: int = 0) -> Any:
        sections, rows, bounds, shape = _rows(_lengths(x.shape), index, np.int64(batch_dims))
        out = np.empty((rows.shape[0], rows.shape[1], sections[2]), x.dtype)
        _gather(out, np.ascontiguousarray(x).reshape(sections), rows, bounds)
        return blocks_of(out.reshape(out.size), shape)

    return implementation


@_supports(gather_nd_grad, "out_grad, index, x_shape, batch_dims", out_grad=_is_blocks)
def _(out_grad: Any, **_: Any) -> Any:
    dtype, lengths = out_grad.dtype, np.asarray if isinstance(out_grad, BlocksType) else _lengths

    def implementation(out_grad: Any, index: Any, x_shape: Any, batch_dims: int = 0) -> Any:
        sections, rows, bounds, shape = _rows(_lengths(x_shape), index, np.int64(batch_dims))
        _check_shape(lengths(out_grad.shape), shape)
        x_grad, terms = np.zeros(sections, dtype), out_grad.ravel()
        by_rows = terms.reshape((rows.shape[0], rows.shape[1], sections[2]))
        _gather_grad(x_grad, by_rows, rows, bounds, ADD)
        return x_grad.reshape(x_shape)

    return implementation
