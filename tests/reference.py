"""Every function again, as plain loops and NumPy calls that share no code with fastgrad."""

import math
from fractions import Fraction

import numpy as np


def is_float(dtype):
    return dtype.kind == "f" or dtype.name == "bfloat16"


def is_half(dtype):
    return is_float(dtype) and dtype.itemsize == 2


def native(x):
    x = np.asarray(x)
    return x.astype(x.dtype.newbyteorder("=")) if not x.dtype.isnative else x.copy()


def rounded(values, dtype):
    """From float64, once. ml_dtypes alone would round twice, through float32."""
    values = np.asarray(values)
    with np.errstate(all="ignore"):
        if dtype.name == "bfloat16":
            fraction, exponent = np.frexp(values)
            kept = np.minimum(8, exponent + 133)
            values = np.ldexp(np.rint(np.ldexp(fraction, kept)), exponent - kept)
        return values.astype(dtype)


def summed(grad, shape):
    grad = native(grad)
    padded = ((1,) * grad.ndim + tuple(shape))[len(shape) :]
    axes = tuple(a for a, n in enumerate(padded) if n != grad.shape[a])
    if not axes:
        return grad.reshape(shape)
    if grad.dtype.kind in "iu":
        return grad.sum(axes, dtype=grad.dtype).reshape(shape)
    wide = grad.astype("c16" if grad.dtype.kind == "c" else "f8")
    return rounded(wide.sum(axes), grad.dtype).reshape(shape)


# Medians and quantiles


def reduced_axes(axis, ndim):
    return list(range(ndim)) if axis is None else sorted(int(a) % ndim for a in np.ravel(axis))


def as_rows(x, axes):
    moved = np.moveaxis(x, axes, range(x.ndim - len(axes), x.ndim))
    length = math.prod(x.shape[a] for a in axes)
    return moved.reshape(math.prod(moved.shape[: x.ndim - len(axes)]), length)


def between(a, b, weight, method):
    if weight == 0 or a == b:
        return float(a)
    if math.isinf(a) or math.isinf(b):
        return a + b
    if method == "midpoint":
        return float((Fraction(a) + Fraction(b)) / 2)
    a, b = float(a), float(b)
    if math.isinf(b - a):
        return a * (1 - weight) + b * weight
    return a + (b - a) * weight if weight < 0.5 else b - (b - a) * (1 - weight)


def pair_of_ranks(count, q, method):
    position = (count - 1) * q
    lower, upper = math.floor(position), math.ceil(position)
    if method in ("linear", "midpoint"):
        return lower, upper, position - lower if method == "linear" else (upper - lower) / 2
    rank = {"lower": lower, "higher": upper, "nearest": round(position)}[method]
    return rank, rank, 0.0


def quantiles(
    x, q, axis, keepdims, method, skip_nan, where=None, nodata=None, fill_value=None, dtype=None
):
    x = native(x)
    floats, picks = is_float(x.dtype), method not in ("linear", "midpoint")
    axes = reduced_axes(axis, x.ndim)
    keep = np.broadcast_to(True if where is None else where, x.shape)
    with np.errstate(invalid="ignore"):
        numbers = x.astype("f8") + 0.0 if floats else x.astype("u1" if x.dtype == bool else x.dtype)
    if nodata is not None:
        keep = keep & (numbers != (float(x.dtype.type(nodata)) if floats else nodata))
    if skip_nan:
        keep = keep & (numbers == numbers)
    rows, qs = as_rows(numbers, axes), np.ravel(q).tolist()
    values = np.full((len(qs), len(rows)), np.nan, object)
    index, weight = np.full((*values.shape, 2), -1), np.zeros(values.shape)
    for i, (row, kept) in enumerate(zip(rows, as_rows(keep, axes), strict=True)):
        if fill_value is not None and not kept.any():
            values[:, i] = fill_value
        if not kept.any() or np.isnan(row[kept]).any():
            continue
        order = np.flatnonzero(kept)[np.argsort(row[kept], kind="stable")]
        for j, one in enumerate(qs):
            lower, upper, weight[j, i] = pair_of_ranks(len(order), one, method)
            index[j, i] = order[lower], order[upper]
            a, b = row[index[j, i]].tolist()
            values[j, i] = a if picks else between(a, b, float(weight[j, i]), method)
    if dtype is not None:
        values = rounded(values.astype("f8"), np.dtype(dtype))
    elif picks and not floats:
        values = values.astype(x.dtype)
    else:
        values = rounded(values.astype("f8"), x.dtype if floats else np.dtype("f8"))
    kept = [1 if a in axes else n for a, n in enumerate(x.shape) if keepdims or a not in axes]
    shape = (*np.shape(q), *kept)
    return values.reshape(shape), index.reshape(*shape, 2), weight.reshape(shape)


def _median(skip_nan):
    def function(x, axis=None, *, keepdims=False, mode="avg", return_index=False, **options):
        method = {"avg": "midpoint", "min": "lower"}[mode]
        result = quantiles(x, 0.5, axis, keepdims, method, skip_nan, **options)
        return result[:2] if return_index else result[0]

    return function


def _quantile(skip_nan):
    def function(
        x, q, axis=None, *, keepdims=False, method="linear", return_index=False, **options
    ):
        result = quantiles(x, q, axis, keepdims, method, skip_nan, **options)
        return result if return_index else result[0]

    return function


nanmedian, median = _median(True), _median(False)
nanquantile, quantile = _quantile(True), _quantile(False)


def _places(x_shape, axis):
    numbers = np.arange(math.prod(x_shape)).reshape(x_shape)
    return as_rows(numbers, reduced_axes(axis, len(x_shape)))


def half_of(g):
    if g.dtype.kind in "iu":
        return math.trunc(Fraction(int(g), 2))
    return complex(g.real / 2, g.imag / 2) if g.dtype.kind == "c" else float(g) / 2


def nanmedian_grad(out_grad, median_index, x_shape, axis=None):
    grads, pairs = native(out_grad).ravel(), np.reshape(median_index, (-1, 2))
    x_grad = np.zeros(math.prod(x_shape), grads.dtype)
    for places, g, (lower, upper) in zip(_places(x_shape, axis), grads, pairs, strict=True):
        if lower >= 0:
            x_grad[places[lower]] = x_grad[places[upper]] = g if lower == upper else half_of(g)
    return x_grad.reshape(x_shape)


def nanquantile_grad(out_grad, index, weight, x_shape, axis=None):
    grads, rows = native(out_grad).ravel(), _places(x_shape, axis)
    several = len(grads) > len(rows) and is_half(grads.dtype)
    x_grad = np.zeros(math.prod(x_shape), "f4" if several else grads.dtype)
    for i, (pair, w) in enumerate(zip(np.reshape(index, (-1, 2)), np.ravel(weight), strict=True)):
        if pair[0] >= 0:
            for place, share in zip(rows[i % len(rows)][pair], (1 - w, w), strict=True):
                if share:
                    total = float(x_grad[place]) + float(grads[i]) * float(share)
                    x_grad[place] = rounded(total, x_grad.dtype)
    return x_grad.astype(grads.dtype).reshape(x_shape)


# Copies and sums


def meshgrid(*xs, indexing="ij"):
    return tuple(np.meshgrid(*map(native, xs), indexing=indexing))


def meshgrid_grad(out_grads, indexing="ij"):
    def one(i, grad):
        axis = 1 - i if indexing == "xy" and i < 2 and len(out_grads) > 1 else i
        return summed(grad, [n if a == axis else 1 for a, n in enumerate(grad.shape)]).ravel()

    return tuple(None if grad is None else one(i, grad) for i, grad in enumerate(out_grads))


def set_value(x, key, value):
    out = native(x)
    if np.ndim(value) and np.size(value) == 1:
        value = np.reshape(value, ())
    out[key] = value
    return out


def set_value_grad(out_grad, key, value_shape):
    return set_value(out_grad, key, 0), summed(np.asarray(out_grad)[key], value_shape)


# Gathers and scatters, through the flat position in x of every value


def along_axis(x_shape, index, axis, broadcast=True):
    numbers = np.arange(math.prod(x_shape)).reshape(x_shape)
    index = np.asarray(index).astype(np.int64)
    if not broadcast:
        numbers = numbers[
            tuple(slice(None if a == axis % index.ndim else n) for a, n in enumerate(index.shape))
        ]
    return np.take_along_axis(numbers, index, axis)


def by_rows(x_shape, index, batch_dims):
    numbers = np.arange(math.prod(x_shape)).reshape(x_shape)
    index = np.asarray(index).astype(np.int64)
    places = np.empty(index.shape[:-1] + numbers.shape[batch_dims + index.shape[-1] :], np.int64)
    for row in np.ndindex(index.shape[:-1]):
        places[row] = numbers[(*row[:batch_dims], *index[row])]
    return places


def gathered(x, places):
    return native(x).ravel()[places.ravel()].reshape(places.shape)


def scattered(x, places, value, reduce):
    x = native(x)
    values = set_value(np.empty(places.shape, x.dtype), ..., value).ravel()
    out = x.ravel()
    if reduce is None:
        for i, place in enumerate(places.ravel()):
            out[place : place + 1] = values[i : i + 1]
        return out.reshape(x.shape)
    with np.errstate(all="ignore"):
        if is_half(x.dtype):
            out, values = out.astype("f4"), values.astype("f4")
        {"add": np.add, "min": np.minimum, "max": np.maximum}[reduce].at(
            out, places.ravel(), values
        )
        return out.astype(x.dtype).reshape(x.shape)


def scattered_grad(out_grad, x, places, value, reduce):
    x_grad, value_grad = native(out_grad), gathered(out_grad, places)
    if reduce is None:
        seen = set()
        for at in reversed(list(np.ndindex(places.shape))):
            if places[at] in seen:
                value_grad[at] = 0
            seen.add(places[at])
        x_grad = scattered(x_grad, places, 0, None)
    elif reduce != "add":
        result = scattered(x, places, value, reduce)

        def ties(a, b):
            return (a == b) | ((a != a) & (b != b))

        x_ties = ties(native(x), result)
        value_ties = ties(np.asarray(value, result.dtype), gathered(result, places))
        counts = scattered(x_ties.astype(int), places, value_ties, "add")
        shares = rounded(x_grad.astype("f8") / counts, x_grad.dtype)
        zero = x_grad.dtype.type(0)
        x_grad = np.where(x_ties, shares, zero)
        value_grad = np.where(value_ties, gathered(shares, places), zero)
    return x_grad, summed(value_grad, np.shape(value))


def take_along_axis(x, index, axis=-1, *, broadcast=True):
    return gathered(x, along_axis(np.shape(x), index, axis, broadcast))


def take_along_axis_grad(out_grad, index, x_shape, axis=-1, *, broadcast=True, deterministic=False):
    zeros = np.zeros(x_shape, out_grad.dtype)
    return scattered(zeros, along_axis(x_shape, index, axis, broadcast), out_grad, "add")


def put_along_axis(x, index, value, axis=-1, *, reduce=None, deterministic=False):
    return scattered(x, along_axis(np.shape(x), index, axis), value, reduce)


def put_along_axis_grad(out_grad, x, index, value, axis=-1, *, reduce=None):
    return scattered_grad(out_grad, x, along_axis(np.shape(x), index, axis), value, reduce)


def gather_nd(x, index, batch_dims=0):
    return gathered(x, by_rows(np.shape(x), index, batch_dims))


def gather_nd_grad(out_grad, index, x_shape, batch_dims=0, *, deterministic=False):
    zeros = np.zeros(x_shape, out_grad.dtype)
    return scattered(zeros, by_rows(x_shape, index, batch_dims), out_grad, "add")


def scatter_nd(x, index, value, batch_dims=0, *, reduce=None, deterministic=False):
    return scattered(x, by_rows(np.shape(x), index, batch_dims), value, reduce)


def scatter_nd_grad(out_grad, x, index, value, batch_dims=0, *, reduce=None):
    return scattered_grad(out_grad, x, by_rows(np.shape(x), index, batch_dims), value, reduce)


# Windows

PADDING = {"reflect": "symmetric", "mirror": "reflect", "nearest": "edge", "wrap": "wrap"}


def window_positions(shape, size, footprint, mode, origin, axes):
    """For each element, where the cells of its window lie, or -1."""
    axes = list(range(len(shape))) if axes is None else [a % len(shape) for a in np.ravel(axes)]
    cells = np.ones(np.broadcast_to(size, len(axes))) if footprint is None else footprint
    cells = np.asarray(cells, bool)
    margins = [(0, 0)] * len(shape)
    for axis, n, shift in zip(axes, cells.shape, np.broadcast_to(origin, len(axes)), strict=True):
        margins[axis] = n // 2 + shift, n - 1 - n // 2 - shift
    numbers = np.arange(math.prod(shape)).reshape(shape)
    if not numbers.size or not shape:
        return numbers.reshape(-1, 1)
    how = {"mode": PADDING[mode]} if mode in PADDING else {"constant_values": -1}
    lengths = [1 + sum(margin) for margin in margins]
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(numbers, margins, **how), lengths)
    return windows.reshape(numbers.size, -1)[:, cells.transpose(np.argsort(axes)).ravel()]


def quantile_filter(
    x,
    q,
    size=None,
    footprint=None,
    *,
    mode="reflect",
    cval=0,
    origin=0,
    axes=None,
    method="linear",
    min_count=1,
    where=True,
    nodata=None,
    return_index=False,
    **options,
):
    x = native(x)
    places = window_positions(x.shape, size, footprint, mode, origin, axes)
    with np.errstate(invalid="ignore"):
        keep = np.broadcast_to(where, x.shape) & (x == x)
        keep = keep if nodata is None else keep & (x != x.dtype.type(nodata))
    keep = np.append(keep, mode == "constant" and cval == cval)[places]
    keep &= keep.sum(1, keepdims=True) >= min_count
    windows = np.append(x, np.array(cval, x.dtype))[places]
    values, index, weight = quantiles(windows, q, 1, False, method, True, keep, **options)
    index = np.where(index < 0, -1, np.take_along_axis(places, index, 1))
    result = values.reshape(x.shape), index.reshape(*x.shape, 2), weight.reshape(x.shape)
    return result if return_index else result[0]


def median_filter(x, *window, method="higher", **options):
    return quantile_filter(x, 0.5, *window, method=method, **options)


def move_quantile(x, q, window, min_count=None, axis=-1, *, center=False, **options):
    origin = 0 if center else window - 1 - window // 2
    how = {"mode": "shrink", "origin": origin, "axes": axis, "min_count": min_count or window}
    return quantile_filter(x, q, window, **how, **options)


def move_median(x, *window, **options):
    return move_quantile(x, 0.5, *window, method="midpoint", **options)


def quantile_filter_grad(out_grad, index, weight):
    grads = native(out_grad)
    sums = np.zeros(grads.size, "f4" if is_half(grads.dtype) else grads.dtype)
    for grad, pair, share in zip(
        grads.ravel(), np.reshape(index, (-1, 2)), np.ravel(weight), strict=True
    ):
        for at, part in zip(pair, (1 - share, share), strict=True):
            if at >= 0 and part != 0:
                sums[at] = float(sums[at]) + float(grad) * float(part)
    return rounded(sums.astype("f8"), grads.dtype).reshape(grads.shape)
