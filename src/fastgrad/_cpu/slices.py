"""Any selection and its gradient, on the plain loops of `nanmedian`."""

import functools
import math

import numpy as np

from fastgrad._core.backend import Selected, Selection, Shape
from fastgrad._core.dtypes import BOOL, FLOAT64, INT64, is_half, native
from fastgrad._core.frames import by_strips
from fastgrad._cpu.elementwise import copy, numbers, without_bools
from fastgrad._cpu.lookups import as_int64
from fastgrad._cpu.loops import run
from fastgrad._cpu.nanmedian import nanmedian, nanmedian_grad, nanquantile_grad

_NO_PAIRS, _NO_WEIGHTS = np.empty((0, 0, 2), INT64), np.empty((0, 0), FLOAT64)
_NO_FLAGS = np.empty(0, BOOL)
_WORK = 16  # bytes that a copy moves while selection passes over one


@functools.lru_cache(256)
def _slicing(shape: Shape, axes: Shape) -> tuple[Shape, Shape, np.ndarray]:
    """The order that puts `axes` last, the shape (slices, n), and a mask that keeps all of it."""
    order = (*[axis for axis in range(len(shape)) if axis not in axes], *axes)
    length = math.prod(shape[axis] for axis in axes)
    rows = math.prod(shape) // length, length
    return order, rows, np.broadcast_to(True, rows)


@functools.lru_cache(4)
def _as_floats(q: tuple[float, ...]) -> np.ndarray:
    return np.array(q, FLOAT64)


def kept_entries(x: np.ndarray, where: np.ndarray | None, selection: Selection) -> np.ndarray:
    kept = np.ones(x.shape, BOOL)
    if where is not None:
        kept &= numbers(where) == selection.keep
    if selection.nodata is not None:
        nodata = np.array(selection.nodata, f"u{x.itemsize}").view(native(x.dtype))
        with np.errstate(invalid="ignore"):
            kept &= numbers(x) != numbers(nodata)
    return kept


def values_for(out: np.ndarray, selection: Selection, shape: Shape) -> tuple[np.ndarray, bool]:
    """Where a loop writes its results, and whether that is `out` or must be rounded into it."""
    if selection.dtype is None and not is_half(out.dtype):
        return without_bools(out).reshape(shape), True
    return np.empty(shape, FLOAT64), False


@by_strips
def select(out: Selected, x: np.ndarray, where: np.ndarray | None, selection: Selection) -> bool:
    order, rows, kept = _slicing(x.shape, selection.axes)
    if where is not None or selection.nodata is not None:
        kept = kept_entries(x, where, selection).transpose(order).reshape(rows)
    slices, shape = numbers(x), (len(selection.q), rows[0])
    if selection.axes != (1,) or x.ndim != 2:
        slices = slices.transpose(order).reshape(rows)
    work = np.empty(rows, slices.dtype)
    values, is_final = values_for(out.values, selection, shape)
    pairs, weights = _NO_PAIRS, _NO_WEIGHTS
    if out.pairs is not None:
        pairs = out.pairs.reshape((*shape, 2))
        weights = np.empty(shape, FLOAT64) if out.weight is None else out.weight.reshape(shape)
    empty = _NO_FLAGS if out.empty is None else out.empty.reshape(-1)
    blank, seed = math.nan if values.dtype.kind == "f" else 0.0, id(work)
    q, method, skip_nan = _as_floats(selection.q), selection.method, selection.skip_nan
    arguments = values, slices, kept, work, pairs, weights, empty, q, method, skip_nan, blank, seed
    blanks = run(nanmedian, _WORK * x.nbytes, *arguments)
    if not is_final:
        copy(out.values, values.reshape(out.values.shape))
    return blanks > 0


def select_grad(
    x_grad: np.ndarray,
    out_grad: np.ndarray,
    index: np.ndarray,
    weight: np.ndarray | None,
    axes: Shape,
) -> bool:
    order, rows, _ = _slicing(x_grad.shape, axes)
    target, grads, pairs = x_grad.transpose(order), numbers(out_grad), as_int64(index)
    in_place = target.flags.c_contiguous and not is_half(x_grad.dtype)
    dtype = FLOAT64 if is_half(x_grad.dtype) else x_grad.dtype
    work = target.reshape(rows) if in_place else np.empty(rows, dtype)
    if weight is None:
        bad = run(nanmedian_grad, work.nbytes, work, grads.reshape(-1), pairs.reshape(-1, 2))
    else:
        shape = -1, rows[0]
        terms = grads.reshape(shape), pairs.reshape((*shape, 2)), weight.reshape(shape)
        bad = run(nanquantile_grad, work.nbytes, work, *terms)
    if not in_place:
        copy(target, work.reshape(target.shape))
    return not bad
