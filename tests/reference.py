"""Every function again, as plain loops and NumPy calls that share no code with fastgrad."""

import math
from fractions import Fraction

import numpy as np

LARGEST = float(np.finfo("f8").max)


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
        return math.nan if a == -b else a + b
    if method == "midpoint":
        return float((Fraction(a) + Fraction(b)) / 2)
    a, b = float(a), float(b)
    if math.isinf(b - a):
        return a * (1 - weight) + b * weight
    return a + (b - a) * weight if weight < 0.5 else b - (b - a) * (1 - weight)


def time_between(a, b, weight, method):
    return a + ((b - a) // 2 if method == "midpoint" else math.floor(float(b - a) * weight))


PICKS = ["lower", "higher", "nearest", "inverted_cdf", "closest_observation"]
METHODS = [*PICKS, "linear", "midpoint", "averaged_inverted_cdf", "interpolated_inverted_cdf"]
METHODS += ["hazen", "weibull", "median_unbiased", "normal_unbiased"]
ALPHAS = {"hazen": 1 / 2, "weibull": 0, "median_unbiased": 1 / 3, "normal_unbiased": 3 / 8}


def pair_of_ranks(count, q, method):
    position = count * q - 1
    if method in ALPHAS:
        position = count * q + (ALPHAS[method] + q * (1 - ALPHAS[method] - ALPHAS[method])) - 1
    elif method == "averaged_inverted_cdf":
        position = math.floor(position) + (1 if position % 1 else 0.5)
    elif method in ("linear", "midpoint", "lower", "higher", "nearest"):
        position = (count - 1) * q
    position = min(max(position, 0), count - 1)
    lower, upper = math.floor(position), math.ceil(position)
    if method not in PICKS:
        return lower, upper, (upper - lower) / 2 if method == "midpoint" else position - lower
    nearest = {"nearest": round(position), "closest_observation": round(position + 1) - 1}
    rank = nearest.get(method, lower if method == "lower" else upper)
    return rank, rank, 0.0


def weighted_ranks(weights, q):
    """In whole units, the finest power of two that leaves a total of under 2**53."""
    counts = [int(Fraction(weight) * 2**1074) for weight in weights.tolist()]
    shift = max(sum(counts).bit_length() - 54, 0)
    if sum(count >> shift for count in counts) >= 2**53:
        shift += 1
    sums = np.cumsum([count and max(count >> shift, 2.0**-200) for count in counts], dtype="f8")
    if (weights % 1).any() and len(set(weights[weights > 0])) > 1:
        q -= q * (1 - q) * 2.0**-43
    rank = np.argmax((weights > 0) & (sums / sums[-1] >= q))
    return rank, rank, 0.0


def beside(weights, shape, axis, may_be_whole=True):
    weights = np.asarray(weights)
    if weights.shape != shape or not may_be_whole:
        listed = range(len(shape)) if axis is None else np.ravel(axis)
        padded = weights.reshape(weights.shape + (1,) * (len(shape) - weights.ndim))
        weights = np.moveaxis(padded, range(weights.ndim), listed)
    return np.broadcast_to(weights, shape).astype("f8")


def as_numbers(x):
    """And where they are not NaN or NaT."""
    with np.errstate(invalid="ignore"):
        if is_float(x.dtype):
            return x.astype("f8") + 0.0, x == x
    return x.astype({"b": "u1", "m": "i8", "M": "i8"}.get(x.dtype.kind, x.dtype)), x == x


def scaled(x, axis, where, nodata, gain, offset):
    """Return the `x`, `where` and `nodata` of a call that has the same results without those."""
    x = native(x)
    if gain is None and offset is None:
        return x, where, nodata
    real = np.dtype("f4" if x.itemsize <= 2 or x.dtype == "f4" else "f8")
    keep = np.broadcast_to(True if where is None else where, x.shape)
    for each in () if nodata is None else np.ravel(nodata).tolist():
        keep = keep & (x != each)
    terms = 1 if gain is None else gain, 0 if offset is None else offset
    gain, offset = (beside(a, x.shape, axis, False) if np.ndim(a) else a for a in terms)
    with np.errstate(all="ignore"):
        return np.asarray(x.astype(real) * real.type(gain) + real.type(offset)), keep, None


def quantiles(
    x,
    q,
    axis,
    keepdims,
    method,
    skip_nan,
    where=None,
    nodata=None,
    fill_value=None,
    dtype=None,
    weights=None,
    min_count=1,
    gain=None,
    offset=None,
):
    x, where, nodata = scaled(x, axis, where, nodata, gain, offset)
    floats, times, picks = is_float(x.dtype), x.dtype.kind in "mM", method in PICKS
    axes, (numbers, is_number) = reduced_axes(axis, x.ndim), as_numbers(x)
    keep = np.broadcast_to(True if where is None else where, x.shape)
    for each in () if nodata is None else np.ravel(nodata).tolist():
        keep = keep & (numbers != (float(x.dtype.type(each)) if floats else each))
    if skip_nan:
        keep = keep & is_number
    masses = np.ones(x.shape) if weights is None else beside(weights, x.shape, axis)
    rows, qs = as_rows(numbers, axes), np.ravel(q).tolist()
    values = np.full((len(qs), len(rows)), -(2**63) if times else np.nan, object)
    index, weight = np.full((*values.shape, 2), -1, "i8"), np.zeros(values.shape)
    others = [as_rows(np.asarray(each), axes) for each in (keep, is_number, masses)]
    counts = (others[0] & others[1] & (others[2] != 0)).sum(1, dtype="i8")
    for i, (row, kept, are_numbers, mass) in enumerate(zip(rows, *others, strict=True)):
        if not are_numbers[kept].all():
            continue
        if counts[i] < min_count:
            values[:, i] = values[:, i] if fill_value is None else fill_value
            continue
        order = np.flatnonzero(kept)[np.argsort(row[kept], kind="stable")]
        for j, one in enumerate(qs):
            lower, upper, weight[j, i] = (
                pair_of_ranks(len(order), one, method)
                if weights is None
                else weighted_ranks(mass[order], one)
            )
            index[j, i] = order[lower], order[upper]
            a, b = row[index[j, i]].tolist()
            rule = time_between if times else between
            values[j, i] = a if picks else rule(a, b, float(weight[j, i]), method)
    if dtype is not None:
        values = rounded(values.astype("f8"), np.dtype(dtype))
    elif times:
        values = values.astype("i8").view(x.dtype)
    elif picks and not floats:
        values = values.astype(x.dtype)
    else:
        values = rounded(values.astype("f8"), x.dtype if floats else np.dtype("f8"))
    kept = [1 if a in axes else n for a, n in enumerate(x.shape) if keepdims or a not in axes]
    shape = (*np.shape(q), *kept)
    return (
        values.reshape(shape),
        index.reshape(*shape, 2),
        weight.reshape(shape),
        counts.reshape(kept),
    )


def wanted(values, positions, count, return_index=False, return_count=False):
    results = (values, *positions * return_index, *[count] * return_count)
    return results if len(results) > 1 else values


def split_flags(options):
    return {name: options.pop(name, False) for name in ("return_index", "return_count")}


def _median(skip_nan):
    def function(x, axis=None, *, keepdims=False, mode="avg", **options):
        flags = split_flags(options)
        method = {"avg": "midpoint", "min": "lower"}[mode]
        values, index, _, count = quantiles(x, 0.5, axis, keepdims, method, skip_nan, **options)
        return wanted(values, [index], count, **flags)

    return function


def _quantile(skip_nan):
    def function(x, q, axis=None, *, keepdims=False, method="linear", **options):
        flags = split_flags(options)
        values, *positions, count = quantiles(x, q, axis, keepdims, method, skip_nan, **options)
        return wanted(values, positions, count, **flags)

    return function


nanmedian, median = _median(True), _median(False)
nanquantile, quantile = _quantile(True), _quantile(False)


# Groups


def group_nanquantile(
    x,
    q,
    labels,
    axis=None,
    *,
    num_groups=None,
    method="linear",
    where=True,
    source=None,
    **options,
):
    if source is not None:
        n = np.shape(x)[axis or 0]
        x, where = (np.take(a, source, axis) for a in np.broadcast_arrays(x, where))
        how = {"num_groups": num_groups, "method": method, "where": where}
        found = group_nanquantile(x, q, labels, axis, **how, **options)
        if options.get("return_index"):
            found[1][...] = np.append(source.astype(int) % max(n, 1), -1)[found[1]]
        return found
    x, labels, flags = native(x), np.asarray(labels), split_flags(options)
    axes = reduced_axes(axis, x.ndim)
    count = max([-1, *labels.ravel().tolist()]) + 1 if num_groups is None else num_groups
    spread = labels.reshape([n if a in axes else 1 for a, n in enumerate(x.shape)])
    # There is always one group, which gives the shapes and the dtypes.
    members = [(spread == group) & where if count else True for group in range(max(count, 1))]
    each = [quantiles(x, q, axis, False, method, True, kept, **options) for kept in members]
    parts = zip(zip(*each, strict=True), [np.ndim(q) + axes[0]] * 3 + [axes[0]], strict=True)
    values, *positions, counts = [np.stack(p, at).take(np.arange(count), at) for p, at in parts]
    return wanted(values, positions, counts, **flags)


def group_nanmedian(x, labels, axis=None, *, mode="avg", **options):
    method = {"avg": "midpoint", "min": "lower"}[mode]
    return group_nanquantile(x, 0.5, labels, axis, method=method, **options)


def group_nanquantile_grad(out_grad, index, weight, x_shape, axis=None):
    axes = reduced_axes(axis, len(x_shape))
    at = np.ndim(out_grad) - len(x_shape) + len(axes) - 1 + axes[0]
    out_grad = native(out_grad)
    dtype, quantiles = out_grad.dtype, math.prod(out_grad.shape[: at - axes[0]])
    if is_half(dtype) and quantiles == 1:
        out_grad = out_grad.astype("f8")
    kept = [n for axis, n in enumerate(x_shape) if axis not in axes]
    shape = quantiles * out_grad.shape[at], *kept

    def as_quantiles(array, *tail):
        return np.moveaxis(array, at, at - axes[0]).reshape(*shape, *tail)

    terms = as_quantiles(out_grad), as_quantiles(index, 2), as_quantiles(weight)
    return rounded(nanquantile_grad(*terms, x_shape, axis).astype("f8"), dtype)


# Robust statistics


class Slices:
    """The entries of each slice that are not skipped, with their positions."""

    def __init__(
        self,
        x,
        axis,
        where=None,
        nodata=None,
        keepdims=False,
        min_count=1,
        dtype=None,
        gain=None,
        offset=None,
        weights=None,
    ):
        x, where, nodata = scaled(x, axis, where, nodata, gain, offset)
        self.x, masses = x, beside(np.ones(x.shape) if weights is None else weights, x.shape, axis)
        self.axes, floats = reduced_axes(axis, x.ndim), is_float(x.dtype)
        self.dtype = np.dtype(dtype or (x.dtype if floats else "f8"))
        self.weights = as_rows(masses, self.axes)
        self.real = np.dtype("f4" if floats and x.itemsize <= 4 else "f8")
        with np.errstate(invalid="ignore"):
            numbers = (
                x.astype("f8") + 0.0 if floats else x.astype("u1" if x.dtype == bool else x.dtype)
            )
        keep = np.broadcast_to(True if where is None else where, x.shape) & (numbers == numbers)
        keep = keep & (masses != 0)
        if nodata is not None:
            keep = keep & (numbers != (float(x.dtype.type(nodata)) if floats else nodata))
        rows = zip(as_rows(numbers, self.axes), as_rows(keep, self.axes), strict=True)
        self.rows = [(row[kept].tolist(), np.flatnonzero(kept)) for row, kept in rows]
        self.rows = [row if len(row[0]) >= min_count else ([], row[1][:0]) for row in self.rows]
        self.length = math.prod(x.shape[a] for a in self.axes)
        each = enumerate(x.shape)
        self.shape = [1 if a in self.axes else n for a, n in each if keepdims or a not in self.axes]

    def results(self, values, dtype=None):
        return rounded(np.array(values, "f8"), np.dtype(dtype or self.dtype)).reshape(self.shape)

    def grad(self, shares, *each):
        """`shares(values, *numbers)` gives those of one slice's values."""
        x_grad = np.zeros((len(self.rows), self.length), self.real)
        with np.errstate(all="ignore"):
            for i, (values, at) in enumerate(self.rows):
                x_grad[i, at] = shares(values, *[float(np.ravel(a)[i]) for a in each])
            last = range(self.x.ndim - len(self.axes), self.x.ndim)
            moved = np.moveaxis(self.x, self.axes, last)
            return np.moveaxis(x_grad.reshape(moved.shape), last, self.axes).astype(self.dtype)


def middle_of(values):
    """The median of all that is not a NaN, and where it lies."""
    order = sorted((j for j, v in enumerate(values) if v == v), key=values.__getitem__)
    if not order:
        return math.nan, []
    pair = [order[(len(order) - 1) // 2], order[len(order) // 2]]
    return between(values[pair[0]], values[pair[1]], 0.5, "midpoint"), pair


def mad_of(values, real):
    with np.errstate(all="ignore"):
        offsets = np.array(values, real) - real.type(middle_of(values)[0])
        mad, pair = middle_of(abs(offsets).tolist())
        return float(real.type(mad)), pair, offsets


def as_scale(scale):
    return 0.6744897501960817 if scale == "normal" else scale


def nanmad(x, axis=None, *, scale=1.0, **options):
    slices = Slices(x, axis, **options)
    return slices.results([mad_of(v, slices.real)[0] / as_scale(scale) for v, _ in slices.rows])


def nanmad_grad(out_grad, x, axis=None, *, scale=1.0, **options):
    slices = Slices(x, axis, **options)

    def shares(values, grad):
        (_, pair, offsets), found = mad_of(values, slices.real), np.zeros(len(values), slices.real)
        halves = [np.float64(np.sign(offsets[j])) * (grad / as_scale(scale)) / 2 for j in pair]
        for j, half in zip(pair, halves, strict=True):
            found[j] = np.float64(found[j]) + half
        for j in middle_of(values)[1] if pair else []:
            found[j] = np.float64(found[j]) - sum(halves) / 2
        return found

    return slices.grad(shares, out_grad)


def scale_of(least, most):
    return 0.5 ** (math.frexp(most / 2 - least / 2 + 2.0**-1022)[1] + 1) if least < most else 1.0


def sum_in_units(terms, length):
    """As docs/robust.md describes it. tests/test_robust.py holds that against exact fractions."""
    unit = 2.0 ** ((length + 2048).bit_length() - 63)
    coarse = [round(term / unit) for term in terms]
    fine = [round((term - n * unit) / unit**2) for term, n in zip(terms, coarse, strict=True)]
    return (float(sum(coarse)) + float(sum(fine)) * unit) * unit


def kept_by_trimming(values, trim):
    ends = trim if isinstance(trim, tuple) else (trim, trim)
    low, high = (end if isinstance(end, int) else int(end * len(values)) for end in ends)
    return sorted(range(len(values)), key=values.__getitem__)[low : max(len(values) - high, 0)]


def trimmed_mean(x, trim, axis=None, **options):
    slices = Slices(x, axis, **options)

    def mean(values):
        kept = [float(values[j]) for j in kept_by_trimming(values, trim)]
        if not kept or math.isinf(kept[0]) or math.isinf(kept[-1]):
            return kept[0] + kept[-1] if kept else math.nan
        low, high, n = kept[0], kept[-1], len(kept)
        pivot, scale = min(max(0.0, low), high), scale_of(low, high)
        total = sum_in_units(
            [v * scale - pivot * scale for v in kept if low < v < high], slices.length
        )
        for cut in low, high:
            total += kept.count(cut) * (cut * scale - pivot * scale)
        return min(max((pivot * scale * n + total) / n / scale, low), high)

    return slices.results([mean(values) for values, _ in slices.rows])


def trimmed_mean_grad(out_grad, x, trim, axis=None, **options):
    def shares(values, grad):
        kept = kept_by_trimming(values, trim)
        return [grad / len(kept) if j in kept else 0 for j in range(len(values))]

    return Slices(x, axis, **options).grad(shares, out_grad)


def stats_of(values, length):
    if not values:
        return math.nan, math.nan, math.nan
    least, median, most, n = min(values), middle_of(values)[0], max(values), len(values)
    scale = scale_of(least, most)
    pivot = min(max((median * scale + 1.5 * 2**42 - 1.5 * 2**42) / scale, least), most)
    terms = [value * scale - pivot * scale for value in values]
    total, squares = sum_in_units(terms, length), sum_in_units([t * t for t in terms], length)
    mean = min(max((pivot * scale * n + total) / n / scale, least), most)
    return mean, median, min(math.sqrt(abs(n * squares - total * total)) / n / scale, LARGEST)


def within(values, lower, upper):
    return [float(v) for v in values if lower <= float(v) <= upper and math.isfinite(v)]


def sigma_clipped_stats(
    x,
    axis=None,
    *,
    sigma=3.0,
    sigma_lower=None,
    sigma_upper=None,
    maxiters=5,
    cenfunc="median",
    stdfunc="std",
    return_bounds=False,
    min_count=1,
    **options,
):
    slices, found = Slices(x, axis, **options), []
    sigmas = [sigma if own is None else own for own in (sigma_lower, sigma_upper)]
    for (values, at), weights in zip(slices.rows, slices.weights, strict=True):
        left, lower, upper = within(values, -math.inf, math.inf), math.nan, math.nan
        for _ in range(maxiters or len(left)) if len(left) >= min_count else ():
            mean, median, spread = stats_of(left, slices.length)
            if stdfunc == "mad_std":
                spread = min(mad_of(left, np.dtype("f8"))[0] * 1.482602218505602, LARGEST)
            down, up = (math.inf if math.isinf(each) else each * spread for each in sigmas)
            centre = mean if cenfunc == "mean" else median
            lower, upper, before = centre - down, centre + up, len(left)
            if len(left := within(left, lower, upper)) in (0, before):
                break
        kept = within(values, lower, upper)
        mean, *others = stats_of(kept, slices.length)
        if kept and "weights" in options:
            each = [
                (Fraction(v), Fraction(w))
                for v, w in zip(values, weights[at], strict=True)
                if within([v], lower, upper)
            ]
            mean = float(sum(v * w for v, w in each) / sum(w for _, w in each))
        found.append((mean, *others, len(kept), lower, upper))
    columns = zip(np.reshape(found, (-1, 6)).T, [None] * 3 + ["i8", "f8", "f8"], strict=True)
    return tuple(slices.results(*column) for column in columns)[: 6 if return_bounds else 3]


def sigma_clipped_stats_grad(out_grads, x, lower, upper, axis=None, **options):
    slices = Slices(x, axis, **options)

    def shares(values, lower, upper, of_mean, of_median, of_std):
        at = [j for j, value in enumerate(values) if within([value], lower, upper)]
        kept, found = np.array(values, "f8")[at], np.zeros(len(values))
        mean, _, std = stats_of(kept.tolist(), slices.length)
        if at:
            scores = (kept / 2 - mean / 2) / std * 2 if std > 0 else 0
            found[at] = of_mean / len(at) + of_std / len(at) * scores
            pair = set(middle_of(kept.tolist())[1])
            found[[at[j] for j in pair]] += of_median / len(pair)
        return found

    grads = [np.zeros(slices.shape) if grad is None else grad for grad in out_grads]
    if "weights" not in options:
        return slices.grad(shares, lower, upper, *grads)

    def weighted(values, i, lower, upper, of_mean, *others):
        is_kept = np.array([bool(within([value], lower, upper)) for value in values])
        weights = slices.weights[int(i)][slices.rows[int(i)][1]] * is_kept
        found = shares(values, lower, upper, 0.0, *others).astype(slices.real)
        return np.where(is_kept, found + of_mean * (weights / weights.sum()), 0)

    return slices.grad(weighted, np.arange(len(slices.rows)), lower, upper, *grads)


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


def term_counts(shape, places, include_self):
    counts = np.bincount(places.ravel(), minlength=math.prod(shape)).reshape(shape)
    return counts + 1 if include_self else np.maximum(counts, 1)


def scattered(x, places, value, reduce, include_self=True):
    x = native(x)
    values = set_value(np.empty(places.shape, x.dtype), ..., value).ravel()
    out = x.ravel()
    if reduce is None:
        for i, place in enumerate(places.ravel()):
            out[place : place + 1] = values[i : i + 1]
        return out.reshape(x.shape)
    if not include_self:
        out[places.ravel()] = values if reduce in ("min", "max") else 0
    with np.errstate(all="ignore"):
        if reduce == "mean":
            out, values = out.astype("f8"), values.astype("f8")
        elif is_half(x.dtype):
            out, values = out.astype("f4"), values.astype("f4")
        {"min": np.minimum, "max": np.maximum}.get(reduce, np.add).at(out, places.ravel(), values)
        if reduce == "mean":
            return rounded(
                out.reshape(x.shape) / term_counts(x.shape, places, include_self), x.dtype
            )
        return out.astype(x.dtype).reshape(x.shape)


def scattered_grad(out_grad, x, places, value, reduce, include_self=True):
    x_grad = native(out_grad)
    if reduce == "mean":
        counts = term_counts(x_grad.shape, places, include_self)
        x_grad = rounded(x_grad.astype("f8") / counts, x_grad.dtype)
    value_grad = gathered(x_grad, places)
    if reduce is None:
        seen = set()
        for at in reversed(list(np.ndindex(places.shape))):
            if places[at] in seen:
                value_grad[at] = 0
            seen.add(places[at])
    elif reduce in ("min", "max"):
        result = scattered(x, places, value, reduce, include_self)

        def ties(a, b):
            return (a == b) | ((a != a) & (b != b))

        x_ties = ties(native(x), result)
        value_ties = ties(np.asarray(value, result.dtype), gathered(result, places))
        counts = scattered(x_ties.astype(int), places, value_ties, "add", include_self)
        shares = rounded(x_grad.astype("f8") / counts, x_grad.dtype)
        zero = x_grad.dtype.type(0)
        x_grad = np.where(x_ties, shares, zero)
        value_grad = np.where(value_ties, gathered(shares, places), zero)
    if reduce is None or not include_self:
        x_grad = scattered(x_grad, places, 0, None)
    return x_grad, summed(value_grad, np.shape(value))


def take_along_axis(x, index, axis=-1, *, broadcast=True):
    return gathered(x, along_axis(np.shape(x), index, axis, broadcast))


def take_along_axis_grad(out_grad, index, x_shape, axis=-1, *, broadcast=True, deterministic=False):
    zeros = np.zeros(x_shape, out_grad.dtype)
    return scattered(zeros, along_axis(x_shape, index, axis, broadcast), out_grad, "add")


def put_along_axis(x, index, value, axis=-1, *, reduce=None, deterministic=False, **options):
    return scattered(x, along_axis(np.shape(x), index, axis), value, reduce, **options)


def put_along_axis_grad(out_grad, x, index, value, axis=-1, *, reduce=None, **options):
    return scattered_grad(
        out_grad, x, along_axis(np.shape(x), index, axis), value, reduce, **options
    )


def gather_nd(x, index, batch_dims=0):
    return gathered(x, by_rows(np.shape(x), index, batch_dims))


def gather_nd_grad(out_grad, index, x_shape, batch_dims=0, *, deterministic=False):
    zeros = np.zeros(x_shape, out_grad.dtype)
    return scattered(zeros, by_rows(x_shape, index, batch_dims), out_grad, "add")


def scatter_nd(x, index, value, batch_dims=0, *, reduce=None, deterministic=False, **options):
    return scattered(x, by_rows(np.shape(x), index, batch_dims), value, reduce, **options)


def scatter_nd_grad(out_grad, x, index, value, batch_dims=0, *, reduce=None, **options):
    return scattered_grad(
        out_grad, x, by_rows(np.shape(x), index, batch_dims), value, reduce, **options
    )


# Segments and the top k


def _terms(x, labels, source, weights):
    """Return the rows, their weights, the terms, and where each term goes, less what is skipped."""
    x, kept = native(x), np.flatnonzero(np.asarray(labels) >= 0)
    source = (np.arange(len(x)) if source is None else np.asarray(source).astype(int))[kept]
    rows = terms = x[source]
    if weights is not None:
        weights = np.asarray(weights).astype(x.dtype)[kept]
        weights = weights.reshape(*weights.shape, *[1] * (x.ndim - weights.ndim))
        with np.errstate(all="ignore"):
            terms = rows * weights
    return kept, source[:, None], rows, weights, terms, np.asarray(labels).astype(int)[kept, None]


def segment_reduce(
    x, labels, reduce="add", *, num_groups=None, source=None, weights=None, fill_value=0, **_
):
    *_, terms, index = _terms(x, labels, source, weights)
    count = index.max(initial=-1) + 1 if num_groups is None else num_groups
    blank = np.full((count, *terms.shape[1:]), fill_value, terms.dtype)
    return scatter_nd(blank, index, terms, reduce=reduce, include_self=False)


def segment_reduce_grad(out_grad, x, labels, reduce="add", *, source=None, weights=None):
    kept, source, rows, factors, terms, index = _terms(x, labels, source, weights)
    blank = np.zeros(np.shape(out_grad), terms.dtype)
    _, shares = scatter_nd_grad(out_grad, blank, index, terms, reduce=reduce, include_self=False)
    if weights is None:
        return gather_nd_grad(shares, source, np.shape(x)), None
    with np.errstate(all="ignore"):
        x_grad = gather_nd_grad(shares * factors.astype(shares.dtype), source, np.shape(x))
        products = rounded(shares.astype("f8"), rows.dtype).astype("f8") * rows.astype("f8")
        lead = len(kept), *np.shape(weights)[1:]
        products = products.reshape(*lead, math.prod(rows.shape[len(lead) :]))
        parts = np.zeros((4, *lead))
        for k in range(products.shape[-1]):
            parts[k % 4] += products[..., k]
        weights_grad = np.zeros(np.shape(weights))
        weights_grad[kept] = (parts[0] + parts[2]) + (parts[1] + parts[3])
    return x_grad, rounded(weights_grad, rows.dtype)


def topk(x, k, axis=-1, *, largest=True):
    x = native(x)
    with np.errstate(invalid="ignore"):
        numbers = x.astype("f8") if is_float(x.dtype) else x
    ranks = np.unique(numbers, return_inverse=True)[1].reshape(x.shape)
    index = np.argsort(-ranks if largest else ranks, axis, kind="stable").take(np.arange(k), axis)
    return np.take_along_axis(x, index, axis), index.astype("i8")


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
    places=None,
    **options,
):
    x, lead = native(x), np.shape(q)
    places = (
        window_positions(x.shape, size, footprint, mode, origin, axes) if places is None else places
    )
    with np.errstate(invalid="ignore"):
        keep = np.broadcast_to(where, x.shape) & (x == x)
        keep = keep if nodata is None else keep & (x != np.array(nodata, x.dtype))
    keep = np.append(keep, mode == "constant" and cval == cval)[places]
    keep &= keep.sum(1, keepdims=True) >= min_count
    windows = np.append(x, np.array(cval, x.dtype))[places]
    values, index, weight, _ = quantiles(windows, q, 1, False, method, True, keep, **options)
    index = np.where(
        index < 0, -1, np.take_along_axis(places[(None,) * len(lead)], index, -1)
    ).astype("i8")
    shape = *lead, *x.shape
    result = values.reshape(shape), index.reshape(*shape, 2), weight.reshape(shape)
    return result if return_index else result[0]


def median_filter(x, *window, method="higher", **options):
    return quantile_filter(x, 0.5, *window, method=method, **options)


def series_windows(n, window, center, by, closed, labels):
    """List the entries of each window along a line."""
    labels, found = np.zeros(n, int) if labels is None else np.asarray(labels), []
    if by is not None:
        by = np.asarray(by)
        if by.dtype.kind in "mM":
            by, window = (
                by.astype(f"{by.dtype.kind}8[ns]").view("i8"),
                int(np.timedelta64(window, "ns").astype("i8")),
            )
        exact = float if by.dtype.kind == "f" else Fraction
        by, reach = np.array(by.tolist(), object), exact(window) / (1 + center)
    for i in range(n):
        own = np.flatnonzero((labels == labels[i]) & (labels >= 0))
        if by is None:
            first = int(np.searchsorted(own, i)) - (window // 2 if center else window - 1)
            found.append(own[max(first, 0) : first + window])
            continue
        low, high = by[i] - reach, by[i] + reach if center else by[i]
        after = by[own] >= low if closed in ("left", "both") else by[own] > low
        before = by[own] <= high if closed in ("right", "both") else by[own] < high
        found.append(own[after & before & (center | (own <= i))])
    return found


def moving(shape, window, min_count, axis, options):
    """Take out the options. Return the `places` of each window's cells, and the `min_count`."""
    defaults = {"center": False, "by": None, "closed": "right", "labels": None}
    series = {name: options.pop(name, default) for name, default in defaults.items()}
    windows = series_windows(shape[axis], window, **series)
    cells = np.full((len(windows), max([1, *map(len, windows)])), -1)
    for row, own in zip(cells, windows, strict=True):
        row[: len(own)] = own
    lines = np.moveaxis(np.arange(math.prod(shape)).reshape(shape), axis, -1)
    places = np.moveaxis(np.where(cells < 0, -1, lines[..., cells]), -2, axis % len(shape))
    return places.reshape(-1, cells.shape[1]), min_count or (window if series["by"] is None else 1)


def move_quantile(x, q, window, min_count=None, axis=-1, **options):
    places, least = moving(np.shape(x), window, min_count, axis, options)
    return quantile_filter(x, q, mode="shrink", places=places, min_count=least, **options)


def _as_slices(x, window, min_count=None, axis=-1, *, where=True, **options):
    places, least = moving(x.shape, window, min_count, axis, options)
    kept = np.append(np.broadcast_to(where, x.shape), False)[places]
    windows = np.append(native(x), np.zeros(1, native(x).dtype))[places]
    return places, windows, {**options, "where": kept, "min_count": least}


def move_mad(x, *window, **options):
    _, windows, options = _as_slices(x, *window, **options)
    return nanmad(windows, 1, **options).reshape(x.shape)


def move_mad_grad(out_grad, x, *window, **options):
    places, windows, options = _as_slices(x, *window, **options)
    sums = np.zeros(x.size + 1)
    np.add.at(sums, places, nanmad_grad(out_grad, windows, 1, **options).astype("f8"))
    return rounded(sums[:-1], native(out_grad).dtype).reshape(x.shape)


def move_median(x, *window, **options):
    return move_quantile(x, 0.5, *window, method="midpoint", **options)


def quantile_filter_grad(out_grad, index, weight, *, x_shape=None):
    grads = native(out_grad)
    shape = grads.shape if x_shape is None else x_shape
    sums = np.zeros(math.prod(shape), "f4" if is_half(grads.dtype) else grads.dtype)
    for grad, pair, share in zip(
        grads.ravel(), np.reshape(index, (-1, 2)), np.ravel(weight), strict=True
    ):
        for at, part in zip(pair, (1 - share, share), strict=True):
            if at >= 0 and part != 0:
                sums[at] = float(sums[at]) + float(grad) * float(part)
    return rounded(sums.astype("f8"), grads.dtype).reshape(shape)
