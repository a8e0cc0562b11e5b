"""One row for each function: its dtypes, sample calls and bad calls. It drives shared tests."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.exceptions import AxisError

from tests import reference
from tests.arrays import FLOATS, MOVABLE, ORDERED, RANKED, SUMMABLE, Maker

s_ = np.s_


def call(*args, **kwargs):
    return args, kwargs


@dataclass
class Row:
    name: str
    dtypes: list
    samples: Callable  # of a Maker. The first few stand for all in the test of every dtype.
    errors: list  # the exception, words of its message, and the call
    computed: bool = False


REDUCED = [
    ((3, 10), 1),
    ((7, 5), 0),
    ((2, 3, 4), (0, 2)),
    ((2, 3, 4), [-1, 1]),
    ((3, 4, 2), 1),
    ((2, 37), -1),
    ((4, 6), None),
    ((2, 3), ()),
    ((1,), 0),
    ((), None),
    ((0, 3), 1),
    ((2, 0), 1),
    ((0,), None),
]


def median_samples(make):
    for shape, axis in REDUCED:
        yield call(make.ordered(*shape, nans=0.1), axis, return_index=True)
        if 0 not in shape:
            yield call(make.ordered(*shape), axis, keepdims=True, mode="min")
    x = make.ordered(4, 9)
    yield call(x, 1, where=make.mask(4, 9), return_index=True)
    yield call(x, 0, where=make.mask(9), nodata=0, return_index=True)
    yield call(x, 1, nodata=1)
    yield call(x, 1, nodata=(0, 1), where=make.mask(9))
    yield call(x, 0, where=np.arange(9) > 2, mode="min", fill_value=1, return_index=True)
    yield call(x, 1, dtype="f8")
    yield call(make.ordered(2, 0), 1, fill_value=-2.5, dtype="f2")
    holed, some = make.ordered(6, 9, nans=0.1), {"where": make.mask(6, 9), "min_count": 6}
    yield call(holed, 1, **some, return_index=True, return_count=True)
    yield call(holed, 1, **some, mode="min", fill_value=1, keepdims=True)
    yield call(make.ordered(3, 200), 1, where=np.arange(200) < [[127], [128], [190]], min_count=128)
    for shape, axis in REDUCED:
        yield call(make.ordered(*shape, nans=0.1), axis, min_count=3, return_count=True)
    for x, axis, options in scalings(make):
        yield call(x, axis, **options, return_index=True)


def scalings(make):
    if make.ordered(1).dtype.kind in "mM":
        return
    terms, x = Maker("f8").inexact, make.ordered(5, 4, 9, nans=0.1)
    yield x, 0, {"gain": terms(5), "offset": terms(5).astype("f4"), "nodata": 0}
    yield x, -1, {"gain": -1.5, "offset": np.arange(9), "where": make.mask(4, 9), "nodata": 1}
    yield x, (2, 0), {"gain": terms(9, 5), "dtype": "f8"}
    yield x[:0], 0, {"offset": terms(0)}


def weighted_samples(make):
    def weights(*shape, dtype="f8"):
        return np.array(make.rng.integers(0, 4, shape), dtype)

    how = {"method": "inverted_cdf", "return_index": True}
    x, masses = make.ordered(3, 9, nans=0.05), weights(3, 9) + np.eye(3, 9)
    yield call(x, [0, 0.5, 0.3, 1], 1, weights=masses, **how)
    yield call(x, 0.6, 0, weights=weights(3, dtype="u1"), where=make.mask(9), fill_value=1, **how)
    yield call(x, 0.6, 1, weights=weights(3, 9, dtype="?"), nodata=0, dtype="f2", **how)
    yield call(make.ordered(2, 3, 4), 0.4, (2, 0), weights=weights(4, 2, dtype="f4") / 4, **how)
    holed, short = make.ordered(12, 5, nans=0.1), {"min_count": 3, "fill_value": 1}
    yield call(holed, [0.2, 1], 1, weights=weights(12, 5), **short, return_count=True, **how)
    yield call(holed, 0.5, 1, weights=weights(5) + 0.5, where=make.mask(12, 5), **short, **how)
    yield call(holed, [], 0, weights=weights(12), nodata=(0, 1), return_count=True, **how)
    for shape, axis in REDUCED:
        yield call(
            make.ordered(*shape, nans=0.05),
            0.7,
            axis,
            keepdims=True,
            weights=weights(*shape),
            **how,
        )


def group_samples(make):
    def labels(*shape):
        return np.array(make.rng.integers(-1, 3, shape))

    yield call(make.ordered(2, 14), labels(14), 1, num_groups=4, return_index=True)
    x, missing = make.ordered(12, 5), {"where": make.mask(12, 5), "nodata": 0}
    yield call(x, labels(12).astype("i1"), 0, **missing, return_index=True)
    yield call(x, labels(12, 5), mode="min", fill_value=1, num_groups=4)
    yield call(x, abs(labels(5)).astype("u8"), -1, where=make.mask(5))
    for axis, own in (0, {}), (1, missing), (0, {"where": make.mask(5)}), (1, {"min_count": 9}):
        source = make.index(30, x.shape[axis])
        yield call(x, labels(30), axis, source=source, **own, return_index=True)
    yield call(x[:, 0], labels(9), source=abs(labels(9)).astype("u1"), return_index=True)
    yield call(x, labels(0), 0, source=labels(0), num_groups=2, return_count=True)
    yield call(x, labels(12), 0, dtype="f8")
    yield call(x, np.full(5, -2), 1, return_index=True)
    for _ in range(3):  # for each kind of q
        yield call(x, labels(12), 0, **missing, min_count=2, return_index=True, return_count=True)
    for shape, axis in REDUCED:
        if axes := reference.reduced_axes(axis, len(shape)):
            own = labels(*[shape[a] for a in axes])
            yield call(make.ordered(*shape), own, axis, num_groups=3, return_index=True)


def group_quantile_samples(make):
    for i, ((x, *others), options) in enumerate(group_samples(make)):
        options.pop("mode", None)
        q, method = ([0.9, 0, 0.33], 0.4, [])[i % 3], ("linear", "weibull", "midpoint")[i // 2 % 3]
        yield call(x, q, *others, method=method, **options)


def group_grad_samples(make):
    for (x, q, labels, *axis), options in group_quantile_samples(Maker("f4")):
        found = reference.group_nanquantile(x, q, labels, *axis, **options | {"return_index": True})
        yield call(make.inexact(*found[0].shape), *found[1:3], x.shape, *axis)


def quantile_samples(make):
    yield call(make.ordered(3, 10, nans=0.05), [0.9, 0, 0.33, 1, 0.5], 1, return_index=True)
    weighted = weighted_samples(make)
    yield next(weighted)
    for method in ("nearest", "hazen", *reference.METHODS):
        yield call(make.ordered(7, 2), [0.25, 0.75], 0, method=method, return_index=True)
    yield from weighted
    for shape, axis in REDUCED:
        yield call(make.ordered(*shape, nans=0.05), 0.3, axis, keepdims=True)
    yield call(make.ordered(3, 4), [], 1, return_index=True)
    for q in [0.1, 0.8], []:
        yield call(
            make.ordered(6, 9, nans=0.1), q, 1, keepdims=True, min_count=9, return_count=True
        )
    yield call(make.ordered(3, 8), [0.2], 1, where=make.mask(3, 1), nodata=0, return_index=True)
    rows = np.array([[True], [False], [True]])
    yield call(make.ordered(3, 8), [0.2, 1], 1, where=rows, fill_value=7, dtype="f2")


def median_grad_samples(make):
    for shape, axis in REDUCED:
        x = Maker("f4").ordered(*shape, nans=0.4)
        for keepdims in (False, True):
            median, index = reference.nanmedian(x, axis, keepdims=keepdims, return_index=True)
            yield call(make.inexact(*median.shape), index, shape, axis)
    yield call(make.whole(2), np.array([[0, 2], [1, 1]], "u1"), (2, 3), 1)


def quantile_grad_samples(make):
    for shape, axis in REDUCED:
        for q in ([0.1, 0.12, 1], 0.4, []):
            x = Maker("f4").ordered(*shape, nans=0.4)
            result, index, weight = reference.nanquantile(x, q, axis, return_index=True)
            yield call(make.inexact(*result.shape), index, weight, shape, axis)


def noisy(make, *shape):
    """Plain numbers with some outliers, on which clipping takes several rounds."""
    x = make.rng.standard_t(1.5, shape) * 4 + 40
    return np.array(x.clip(0, 127) if make.dtype.kind in "biu" else x).astype(make.dtype)


def robust_samples(first, second, third, *more):
    """With three sets of options, and more for slices of 9."""

    def samples(make):
        x = make.ordered(4, 9)
        yield call(noisy(make, 19, 5), axis=0, **first)
        yield call(x, axis=1, where=make.mask(4, 9), nodata=0, **second)
        yield call(make.ordered(3, 14, nans=0.05), axis=-1, **first)
        yield call(noisy(make, 2, 3, 8), axis=(0, 2), nodata=40, **third)
        yield call(x, axis=0, where=np.arange(9) > 2, **third)
        yield call(make.ordered(8, 9, nans=0.2), axis=1, min_count=7, **first)
        yield call(make.ordered(4, 3, 2, nans=0.2), axis=1, min_count=3, **third)
        for shape, axis in REDUCED:
            yield call(make.ordered(*shape), axis=axis, keepdims=len(shape) == 2, **first)
        for x, axis, options in scalings(make):
            yield call(x, axis=axis, **options, **second)
        for options in more:
            yield call(noisy(make, 9, 4), axis=0, where=make.mask(9, 4), **options)

    return samples


mad_samples = robust_samples({}, {"scale": "normal"}, {"scale": 4})
trimmed_samples = robust_samples(
    {"trim": 0.3},
    {"trim": 2},
    {"trim": 0.0},
    *[{"trim": pair} for pair in [(0, 0.7), (2, 0), (0.2, 3), (8, 1)]],
)
clipped_samples = robust_samples(
    {"sigma": 1.5, "return_bounds": True},
    {"sigma_lower": 0.5, "sigma_upper": np.inf, "maxiters": 2},
    {"sigma": 1, "maxiters": None, "cenfunc": "mean", "stdfunc": "mad_std", "return_bounds": True},
    {"sigma": 1.5, "weights": np.arange(9) % 4 / 4, "return_bounds": True},
    {"weights": np.arange(36).reshape(9, 4) % 5, "min_count": 5},
)


def unscaled(samples):
    return [each for each in samples if not {"gain", "offset"} & set(each[1])]


def grad_samples(name, forward_samples):
    def samples(make):
        for (x,), options in unscaled(forward_samples(make)):
            out_grad = make.whole(*getattr(reference, name)(x, **options).shape)
            options.pop("keepdims", None)
            yield call(out_grad, x, **options)

    return samples


def clipped_grad_samples(make):
    for i, ((x,), options) in enumerate(unscaled(clipped_samples(make))):
        *_, lower, upper = reference.sigma_clipped_stats(x, **{**options, "return_bounds": True})
        grads = [None if nth == i % 4 else make.whole(*lower.shape) for nth in (1, 2, 3)]
        shared = {
            name: options[name]
            for name in ("axis", "where", "nodata", "weights")
            if name in options
        }
        yield call(grads, x, lower, upper, **shared)


CROSS = [[0, 1, 0], [1, 1, 1], [0, 1, 1], [1, 0, 0]]


def median_filter_samples(make):
    yield call(make.ordered(4, 6, nans=0.05), 3)
    yield call(
        make.ordered(3, 5), (2, 4), mode="constant", cval=1, origin=(-1, 1), return_index=True
    )
    for mode in ("reflect", "mirror", "nearest", "wrap", "shrink"):
        yield call(make.ordered(2, 3), (7, 2), mode=mode, return_index=mode != "wrap")
    yield call(make.ordered(4, 2, 3), None, CROSS, axes=(2, 0), origin=(1, 0), return_index=True)
    yield call(make.ordered(2, 3, 4), 2, mode="shrink")
    yield call(make.ordered(2, 2, 2, 2), 2)
    for shape in [(), (0, 3), (1,), (1, 1)]:
        yield call(make.ordered(*shape), 3, return_index=True)


def quantile_filter_samples(make):
    x, where = make.ordered(3, 7), make.mask(7)
    yield call(x, 0.3, (1, 4), where=where, nodata=0, mode="constant", min_count=3)
    yield call(x, 0.8, 3, where=where, min_count=5, fill_value=1, return_index=True)
    yield call(x, 0.5, 2, axes=0, method="nearest", dtype="f8")
    yield call(x, 1, 2, min_count=5)
    yield call(x, [0.7, 0, 0.2], 3, where=where, return_index=True)
    yield call(x, [], 2)


def series_samples(make):
    """An `x`, a window, and options."""
    x, steps = make.ordered(2, 14, nans=0.1), make.rng.integers(0, 4, 14).cumsum()
    labels, kept = make.rng.integers(-1, 3, 14), make.mask(14)
    yield x, 5, {"by": steps, "where": kept, "nodata": 0}
    yield x.T, 3, {"labels": labels, "axis": 0, "min_count": 2, "center": True}
    for i, closed in enumerate(["right", "left", "both", "neither"] * 2):
        how = {"closed": closed, "center": i > 3}
        yield x[0], (4, 2.5, 3)[i % 3], {"by": steps.astype("u8" if i % 2 else "i1"), **how}
        yield x[1], 2, {"by": steps.astype("f4") / 2, "labels": labels * 2**60, **how}
    yield x, np.timedelta64(3500, "ms"), {"by": list(steps.astype("M8[s]")), "min_count": 3}
    yield x, 2**64 - 1, {"by": np.r_[-(2**63), steps[2:], 2**63 - 2], "center": True}
    yield x, 99, {"labels": np.full(14, -1), "min_count": 1}
    yield x[:, :0], 2, {"by": steps[:0], "labels": labels[:0]}
    yield x[:0], 2, {"labels": labels}


def move_mad_samples(make):
    yield call(make.ordered(30, nans=0.1), 6, 1)
    yield call(make.ordered(7, 3), 3, axis=0, center=True, scale=4, where=make.mask(3))
    for x, window, options in series_samples(make):
        yield call(x, window, **options)
    yield call(make.ordered(2, 40), 35, 2, scale=0.5)


def move_mad_grad_samples(make):
    for (x, *window), options in move_mad_samples(make):
        yield call(make.whole(*x.shape), x, *window, **options)


def move_median_samples(make):
    yield call(make.ordered(20), 4, 2, return_index=True)
    yield call(make.ordered(5, 3), 3, axis=0, center=True)
    for x, window, options in series_samples(make):
        yield call(x, window, **options, return_index=True)
    yield call(make.ordered(4), 9, 1)


def move_quantile_samples(make):
    yield call(make.ordered(2, 9), 0.7, 4, 1, center=True, return_index=True)
    yield call(make.ordered(9), 0, 3, fill_value=0)
    x, how = make.ordered(9, 2), {"method": "lower", "fill_value": 1, "return_index": True}
    yield call(x, [0.9, 0.2], 3, axis=0, labels=np.arange(9) % 2, **how)


def filter_grad_samples(make):
    for shape in [(3, 5), (7,), (), (0, 2)]:
        x = Maker("f4").ordered(*shape, nans=0.5)
        _, index, weight = reference.quantile_filter(x, 0.4, 2, mode="constant", return_index=True)
        yield call(make.inexact(*shape), index, weight)
        _, index, weight = reference.quantile_filter(x, [0.4, 1], 2, return_index=True)
        yield call(make.inexact(2, *shape), index, weight, x_shape=shape)


GRIDS = [(3, 4), (2, 3, 5), (4,), (1, 3), (2, 0), (1, 1), (40, 2, 3), (2, 35), ()]


def meshgrid_samples(make):
    for shape in GRIDS:
        for indexing in ("ij", "xy"):
            yield call(*map(make.bits, shape), indexing=indexing)
    yield call(make.bits(), np.arange(3, dtype="i2"))


def meshgrid_grad_samples(make):
    for shape in GRIDS:
        for indexing in ("ij", "xy"):
            yield call([make.whole(*shape) for _ in shape], indexing)
    yield call([None, make.whole(2, 3)])
    yield call([None, None])


WINDOWS = [
    ((4, 6), s_[1:, ::-2], (3,)),
    ((3, 4, 5), s_[:, 1:3], (3, 2, 5)),
    ((3, 4, 5), s_[::2, None, -1, 1::3], (2, 1, 1)),
    ((3, 4, 5), s_[..., 2], ()),
    ((3, 4, 5), s_[::-1, ..., 4:0:-3], (1, 1, 1, 4, 2)),
    ((3, 40), s_[:], (1, 40)),
    ((3, 4), s_[1, np.int8(-2)], (1, 1)),
    ((3, 4), s_[2:2], (4,)),
    ((3, 4), s_[-99:99, None], (3, 1, 1)),
    ((5,), s_[None], (1, 5)),
    ((0, 2), s_[:, 1], (1,)),
    ((), (), ()),
]


def set_value_samples(make):
    for shape, key, value_shape in WINDOWS:
        yield call(make.bits(*shape), key, make.bits(*value_shape))
    yield call(make.bits(3, 2), 1, 1)
    yield call(make.bits(3, 2), s_[1:], [1, 0])


def set_value_grad_samples(make):
    for shape, key, value_shape in WINDOWS:
        yield call(make.whole(*shape), key, value_shape)


ALONG = [
    ((4, 5), (4, 7), 1),
    ((3, 4, 9), (3, 6, 1), 1),
    ((4, 5), (6, 5), 0),
    ((2, 3, 4), (2, 5, 4), -2),
    ((1, 3), (4, 2), 1),
    ((3, 1, 4), (1, 2, 5), 2),
    ((3, 1), (4, 5), 0),
    ((4, 3), (4, 1), 1),
    ((2, 3), (9,), None),
    ((), (2,), None),
    ((1,), (1,), 0),
    ((3, 2), (3, 0), 1),
    ((0, 2), (1, 3), 1),
    ((2, 0), (2, 0), 1),
]
BY_ROWS = [
    ((4, 9), (6, 1), 0),
    ((3, 4), (7, 2), 0),
    ((2, 3, 4, 2), (2, 5, 2), 1),
    ((2, 3, 4), (2, 3, 1), 2),
    ((3, 2, 2), (2, 3, 1), 0),
    ((3, 4, 2), (2,), 0),
    ((3, 4), (2,), 0),
    ((2, 3), (3, 0), 0),
    ((2, 3), (0, 2), 0),
    ((2, 0), (3, 1), 0),
    ((), (2, 0), 0),
]


def along(make):
    for shape, index_shape, axis in ALONG:
        bound = np.prod(shape, dtype=int) if axis is None else shape[axis]
        index = make.index(index_shape, max(bound, 1))
        yield shape, index, axis, reference.along_axis(shape, index, axis).shape


def by_rows(make):
    for shape, index_shape, batch in BY_ROWS:
        index = make.index(index_shape, np.array(shape[batch : batch + index_shape[-1]], int))
        yield shape, index, batch, reference.by_rows(shape, index, batch).shape


def gather_samples(lookups):
    def samples(make):
        for shape, index, option, _ in lookups(make):
            yield call(make.bits(*shape), index, option)
        if lookups is along:
            yield call(make.bits(4, 5, 3), make.index((2, 7, 1), 5), 1, broadcast=False)

    return samples


def gather_grad_samples(lookups):
    def samples(make):
        for shape, index, option, result in lookups(make):
            yield call(make.inexact(*result), index, shape, option, deterministic=True)
            yield call(make.whole(*result), index, shape, option)
        if lookups is along:
            yield call(make.whole(2, 7, 1), make.index((2, 7, 1), 5), (4, 5, 3), 1, broadcast=False)

    return samples


def reductions(make):
    """Each `reduce` that the dtype takes, with the values that test it."""
    yield None, make.bits
    if make.dtype in SUMMABLE:
        yield "add", make.inexact
    if make.dtype in FLOATS:
        yield "mean", make.inexact
    if make.dtype in ORDERED:
        yield from (("min", make.ordered), ("max", make.ordered))


def scatter_samples(lookups):
    def samples(make):
        for i, (shape, index, option, result) in enumerate(lookups(make)):
            for reduce, values in reductions(make):
                value = values(*result[i % 3 == 2 :])
                how = {"reduce": reduce, "include_self": i % 4 != 1, "deterministic": True}
                yield call(values(*shape), index, value, option, **how)
        shape, index, option, _ = next(lookups(make))
        yield call(make.bits(*shape), index, 1, option)

    return samples


def scatter_grad_samples(lookups):
    def samples(make):
        for i, (shape, index, option, result) in enumerate(lookups(make)):
            for reduce in (None, "add", "mean", "min", "max")[: 5 if make.dtype in FLOATS else 2]:
                x, value = make.whole(*shape), make.whole(*result[i % 3 == 2 :])
                if reduce in ("min", "max"):
                    x, value = make.ordered(*shape), make.ordered(*value.shape)
                how = {"reduce": reduce, "include_self": i % 4 != 1}
                yield call(make.whole(*shape), x, index, value, option, **how)

    return samples


def ones(*shape, dtype="f4"):
    return np.ones(shape, dtype)


def ints(*values, dtype="i8"):
    return np.array(values, dtype)


def selection_errors(*q):
    option = "method" if q else "mode"
    picks = {option: "lower" if q else "min"}
    return [
        (TypeError, "x has dtype complex64", call(ones(3, dtype="c8"), *q)),
        (AxisError, "axis 2", call(ones(2, 2), *q, 2)),
        (AxisError, "axis -1", call(ones(), *q, -1)),
        (ValueError, "repeated", call(ones(2, 2), *q, (0, -2))),
        (TypeError, "axis is 1.0", call(ones(2, 2), *q, 1.0)),
        (TypeError, "axis is True", call(ones(2, 2), *q, True)),
        (ValueError, f"{option} is 'mean'", call(ones(2), *q, **{option: "mean"})),
        (ValueError, "no values", call(ones(0, dtype="i4"), *q, **picks)),
        (ValueError, "no values", call(ones(2, dtype="i4"), *q, nodata=1, **picks)),
        (ValueError, "under min_count", call(ones(2, dtype="i4"), *q, min_count=3, **picks)),
        (ValueError, "min_count is 0", call(ones(2), *q, min_count=0)),
        (TypeError, "where has dtype", call(ones(2), *q, where=ones(2))),
        (ValueError, "where has shape", call(ones(2), *q, where=ones(2, 2, dtype="?"))),
        (TypeError, "nodata is 'a'", call(ones(2), *q, nodata="a")),
    ]


QUANTILE_ERRORS = [
    *selection_errors(0.5),
    (ValueError, "q holds 1.5", call(ones(2), [0.5, 1.5])),
    (ValueError, "q holds nan", call(ones(2), np.nan)),
    (ValueError, "q has shape", call(ones(2), [[0.5]])),
    (TypeError, "q has dtype", call(ones(2), "half")),
    (ValueError, "only one with weights", call(ones(2), 0.5, weights=ones(2))),
    *[
        (error, words, call(x, 0.5, -1, method="inverted_cdf", weights=weights))
        for error, words, x, weights in [
            (ValueError, "weights has shape", ones(2, 3), ones(2)),
            (TypeError, "weights has dtype", ones(2), ones(2, dtype="c8")),
            (ValueError, "no values", ints(1, 2), ints(0, 0)),
            (ValueError, "overflows", ones(2), np.full(2, 1e308)),
            *[(ValueError, "a negative", ones(2), np.array([1, w])) for w in (-1, np.nan, np.inf)],
        ]
    ],
]


def along_errors(arguments):
    """`arguments` makes a call from the shape of x, an index and an axis."""
    return [
        (IndexError, "index 3 ", arguments((3,), ints(3), 0)),
        (IndexError, "index -4 ", arguments((3,), ints(0, -4), 0)),
        (IndexError, str(2**64 - 1), arguments((3,), ints(2**64 - 1, dtype="u8"), 0)),
        (IndexError, str(-(2**63)), arguments((3,), ints(-(2**63)), 0)),
        (IndexError, "size 0", arguments((0,), ints(0), 0)),
        (TypeError, "index has dtype float32", arguments((3,), ones(1), 0)),
        (TypeError, "index has dtype bool", arguments((3,), ones(1, dtype="?"), 0)),
        (AxisError, "axis 1", arguments((3,), ints(0), 1)),
        (ValueError, "as many axes", arguments((3, 2), ints(0), 0)),
        (ValueError, "broadcasts with", arguments((3, 2), ints([0], [0]), 1)),
    ]


def row_errors(arguments):
    return [
        (IndexError, "index 2 .* axis 1", arguments((3, 2), ints([2, 2]), 0)),
        (IndexError, "index -4 .* axis 0", arguments((3, 2), ints([0, 0], [-4, 0]), 0)),
        (TypeError, "index has dtype", arguments((3,), ones(1, 1), 0)),
        (ValueError, "rows of 2 coordinates", arguments((3,), ints([0, 0]), 0)),
        (ValueError, "at least one axis", arguments((3,), np.array(0), 0)),
        (ValueError, "batch_dims is -1", arguments((3,), ints([0]), -1)),
        (ValueError, "to agree", arguments((3, 2), ints([0]), 1)),
        (TypeError, "batch_dims is 0.0", arguments((3,), ints([0]), 0.0)),
    ]


def reading(shape, index, option):
    return call(ones(*shape), index, option)


def adding(shape, index, option):
    return call(ones(*index.shape[:1]), index, shape, option)


def writing(shape, index, option):
    return call(ones(*shape), index, 0, option)


def splitting(shape, index, option):
    return call(ones(*shape), ones(*shape), index, 0, option)


KEY_ERRORS = [
    (TypeError, "key holds", [0]),
    (TypeError, "key holds True", True),
    (TypeError, "key holds 1.0", (0, 1.0)),
    (TypeError, "slice in key is 0.5", s_[0.5:]),
    (IndexError, "too many", (0, 0, 0)),
    (IndexError, "out of bounds", 2),
    (IndexError, "out of bounds", 2**70),
    (IndexError, "single ellipsis", (..., ...)),
    (ValueError, "zero", s_[::0]),
]

ROWS = [
    Row("nanmedian", RANKED, median_samples, selection_errors()),
    Row("median", RANKED, median_samples, selection_errors()),
    Row("nanquantile", RANKED, quantile_samples, QUANTILE_ERRORS, computed=True),
    Row("quantile", RANKED, quantile_samples, QUANTILE_ERRORS, computed=True),
    Row(
        "nanmedian_grad",
        SUMMABLE,
        median_grad_samples,
        [
            (IndexError, r"\(0, -1\)", call(ones(), ints(0, -1), (3,))),
            (IndexError, r"\(3, 0\)", call(ones(), ints(3, 0), (3,))),
            (IndexError, "slice of 0", call(ones(), ints(0, 0), (0,))),
            (IndexError, "pair", call(ones(), ints(2**64 - 1, 0, dtype="u8"), (3,))),
            (ValueError, "out_grad has shape", call(ones(3), ints([0, 0], [0, 0]), (2, 3), 1)),
            (ValueError, "median_index has shape", call(ones(2), ints(0, 0), (2, 3), 1)),
            (ValueError, "x_shape", call(ones(), ints(0, 0), (-1,))),
            (TypeError, "out_grad has dtype bool", call(ones(dtype="?"), ints(0, 0), (3,))),
            (TypeError, "median_index has dtype", call(ones(), ones(2), (3,))),
        ],
    ),
    Row(
        "nanquantile_grad",
        FLOATS,
        quantile_grad_samples,
        [
            (TypeError, "float dtype", call(ones(dtype="i4"), ints(0, 1), ones(dtype="f8"), (3,))),
            (IndexError, r"\(0, 3\)", call(ones(), ints(0, 3), ones(dtype="f8"), (3,))),
            (ValueError, "lengths", call(ones(2), ints(0, 1), ones(dtype="f8"), (3,))),
        ],
        computed=True,
    ),
    Row(
        "meshgrid",
        MOVABLE,
        meshgrid_samples,
        [
            (ValueError, r"xs\[1\] has shape", call(ones(2), ones(2, 2))),
            (ValueError, "indexing is 'yx'", call(ones(2), indexing="yx")),
        ],
    ),
    Row(
        "meshgrid_grad",
        SUMMABLE,
        meshgrid_grad_samples,
        [
            (ValueError, "expected 1 axes", call([ones(2, 2)])),
            (ValueError, r"out_grads\[1\] has shape", call([ones(2, 2), ones(2, 3)])),
            (TypeError, "dtype bool", call([ones(2, dtype="?")])),
        ],
        computed=True,
    ),
    Row(
        "set_value",
        MOVABLE,
        set_value_samples,
        [
            *[(error, words, call(ones(2, 3), key, 0)) for error, words, key in KEY_ERRORS],
            (ValueError, "value has shape", call(ones(2, 3), 0, ones(2))),
            (ValueError, "could not convert", call(ones(2), 0, "a")),
            (ValueError, "NaN", call(ones(2, dtype="i4"), 0, float("nan"))),
            (TypeError, "out has dtype", call(ones(2), 0, 0, out=ones(2, dtype="f8"))),
            (ValueError, "out has shape", call(ones(2), 0, 0, out=ones(3))),
            (TypeError, "out is a list", call(ones(2, dtype="f8"), 0, 0, out=[1.0, 1.0])),
        ],
    ),
    Row(
        "set_value_grad",
        SUMMABLE,
        set_value_grad_samples,
        [
            *[(error, words, call(ones(2, 3), key, ())) for error, words, key in KEY_ERRORS],
            (ValueError, "value_shape has shape", call(ones(2, 3), 0, (2,))),
        ],
        computed=True,
    ),
    Row(
        "take_along_axis",
        MOVABLE,
        gather_samples(along),
        [
            *along_errors(reading),
            (IndexError, "index 5", call(ones(0, 2), ints([5]), 1)),
            (ValueError, "no larger", call(ones(1, 2), ints([0], [0]), 1, broadcast=False)),
        ],
    ),
    Row(
        "take_along_axis_grad",
        SUMMABLE,
        gather_grad_samples(along),
        [*along_errors(adding), (ValueError, "out_grad has shape", call(ones(2), ints(0), (3,)))],
        computed=True,
    ),
    Row(
        "gather_nd",
        MOVABLE,
        gather_samples(by_rows),
        [*row_errors(reading), (IndexError, "index 5", call(ones(2, 0), ints([5])))],
    ),
    Row("gather_nd_grad", SUMMABLE, gather_grad_samples(by_rows), row_errors(adding), True),
    Row(
        "put_along_axis",
        MOVABLE,
        scatter_samples(along),
        [
            *along_errors(writing),
            (ValueError, "reduce is 'mul'", call(ones(2), ints(0), 0, reduce="mul")),
            (TypeError, "dtype bool", call(ones(2, dtype="?"), ints(0), 0, reduce="add")),
            (TypeError, "dtype complex64", call(ones(2, dtype="c8"), ints(0), 0, reduce="min")),
            (TypeError, "dtype int64", call(ints(1), ints(0), 0, reduce="mean")),
            (TypeError, "include_self is", call(ones(2), ints(0), 0, include_self="no")),
            (IndexError, "index 2", call(ones(2), ints(2), 0, reduce="mean", include_self=False)),
            (ValueError, "value has shape", call(ones(2), ints(0), ones(2))),
        ],
    ),
    Row("scatter_nd", MOVABLE, scatter_samples(by_rows), row_errors(writing)),
    Row(
        "put_along_axis_grad",
        SUMMABLE,
        scatter_grad_samples(along),
        [
            *along_errors(splitting),
            (TypeError, "float dtype", call(ints(1), ints(1), ints(0), 0, reduce="max")),
        ],
        computed=True,
    ),
    Row("scatter_nd_grad", SUMMABLE, scatter_grad_samples(by_rows), row_errors(splitting), True),
]
WINDOW_ROWS = [
    Row(
        "median_filter",
        RANKED,
        median_filter_samples,
        [
            (ValueError, "exactly one of size", call(ones(3))),
            (ValueError, "exactly one of size", call(ones(3), 3, [1])),
            (ValueError, "size is 0", call(ones(3), 0)),
            (ValueError, "one for each axis", call(ones(3), (3, 3))),
            (ValueError, "origin is 2", call(ones(3), 3, origin=2)),
            (ValueError, "footprint is empty", call(ones(3), None, [0, 0])),
            (ValueError, "footprint has shape", call(ones(3), None, CROSS)),
            (ValueError, "repeated axis", call(ones(3), 3, axes=(0, -1))),
            (ValueError, "mode is 'edge'", call(ones(3), 3, mode="edge")),
            (ValueError, "cval is 256", call(ones(3, dtype="u1"), 3, cval=256)),
            (ValueError, "fill_value is 0.5", call(ones(3, dtype="u1"), 3, fill_value=0.5)),
            (ValueError, "window with no values", call(ones(3, dtype="u1"), 3, nodata=1)),
            (ValueError, "at most 4194304 cells", call(ones(3), 2**40)),
            (TypeError, "dtype is 'i4'", call(ones(3), 3, dtype="i4")),
            (TypeError, "dtype complex64", call(ones(3, dtype="c8"), 3)),
        ],
    ),
    Row(
        "quantile_filter",
        RANKED,
        quantile_filter_samples,
        [
            (ValueError, "q", call(ones(3), [0.5, 2], 3)),
            (ValueError, "min_count is 0", call(ones(3), 0.5, 3, min_count=0)),
        ],
        computed=True,
    ),
    Row(
        "move_median",
        RANKED,
        move_median_samples,
        [
            (ValueError, "window is 0", call(ones(3), 0)),
            (ValueError, "min_count is 3", call(ones(3), 2, 3)),
            (AxisError, "axis 1", call(ones(3), 2, axis=1)),
            (ValueError, "by falls at position 2", call(ones(3), 2, by=ints(0, 2, 1))),
            (ValueError, "by holds a NaN", call(ones(2), 2, by=np.array([0, np.nan]))),
            (ValueError, "by has shape", call(ones(3), 2, by=ints(0, 2))),
            (ValueError, "labels has shape", call(ones(3), 2, labels=ints(0, 2))),
            (TypeError, "labels has dtype", call(ones(3), 2, labels=ones(3))),
            (ValueError, "closed is 'left'", call(ones(3), 2, closed="left")),
            (ValueError, "positive length", call(ones(3), 0.0, by=ones(3))),
            (TypeError, "expected a number", call(ones(3), "2s", by=ones(3))),
            (TypeError, "expected a number", call(ones(3), np.timedelta64(1, "s"), by=ones(3))),
            (TypeError, "by is not given", call(ones(3), np.timedelta64(1, "s"))),
        ],
        computed=True,
    ),
    Row(
        "move_mad",
        ORDERED,
        move_mad_samples,
        [(ValueError, "scale is 0", call(ones(3), 2, scale=0))],
        computed=True,
    ),
    Row(
        "move_mad_grad",
        FLOATS,
        move_mad_grad_samples,
        [(ValueError, "out_grad has shape", call(ones(2), ones(3), 2))],
        computed=True,
    ),
    Row("move_quantile", RANKED, move_quantile_samples, [], computed=True),
    Row(
        "quantile_filter_grad",
        FLOATS,
        filter_grad_samples,
        [
            (IndexError, "index holds 1", call(ones(1), ints([0, 1]), np.ones(1))),
            (ValueError, "index has shape", call(ones(1), ints(0, 0), np.ones(1))),
            (TypeError, "float dtype", call(ints(1), ints([0, 0]), ones(1))),
        ],
        computed=True,
    ),
]


def robust_errors(*trim):
    return [
        (ValueError, "gain has shape", call(ones(2, 3), *trim, 0, gain=ones(3))),
        (TypeError, "offset has dtype", call(ones(2), *trim, offset=ones(2, dtype="c8"))),
        (TypeError, "x has dtype complex64", call(ones(3, dtype="c8"), *trim)),
        (TypeError, "timedelta64", call(ones(3, dtype="m8[s]"), *trim)),
        (AxisError, "axis 2", call(ones(2, 2), *trim, 2)),
        (ValueError, "min_count is -1", call(ones(2), *trim, min_count=-1)),
        (ValueError, "where has shape", call(ones(2), *trim, where=ones(2, 2, dtype="?"))),
        (TypeError, "nodata is 'a'", call(ones(2), *trim, nodata="a")),
    ]


ROBUST_ROWS = [
    Row(
        "nanmad",
        ORDERED,
        mad_samples,
        [
            *robust_errors(),
            *[(ValueError, "scale is", call(ones(2), scale=s)) for s in (0, -1, np.nan, "t")],
            (TypeError, "scale is None", call(ones(2), scale=None)),
        ],
        computed=True,
    ),
    Row(
        "trimmed_mean",
        ORDERED,
        trimmed_samples,
        [
            *robust_errors(0.1),
            *[(ValueError, "trim is", call(ones(2), t)) for t in (0.5, 1.0, -0.1, -1, np.nan)],
            *[(TypeError, "trim is", call(ones(2), t)) for t in (True, None, [0.1, 0.2, 0.3])],
            (ValueError, "trim is", call(ones(2), (0.4, 0.6))),
        ],
        computed=True,
    ),
    Row(
        "sigma_clipped_stats",
        ORDERED,
        clipped_samples,
        [
            *robust_errors(),
            (ValueError, "sigma is -1", call(ones(2), sigma=-1)),
            (ValueError, "weights has a negative", call(ones(2), weights=-ones(2))),
            (ValueError, "sigma_upper is nan", call(ones(2), sigma_upper=np.nan)),
            (ValueError, "maxiters is 0", call(ones(2), maxiters=0)),
            (TypeError, "maxiters is 1.5", call(ones(2), maxiters=1.5)),
            (ValueError, "cenfunc is", call(ones(2), cenfunc=np.median)),
            (ValueError, "stdfunc is 'mad'", call(ones(2), stdfunc="mad")),
        ],
        computed=True,
    ),
    Row(
        "nanmad_grad",
        FLOATS,
        grad_samples("nanmad", mad_samples),
        [
            (TypeError, "x has dtype int64", call(ones(), ints(1, 2))),
            (TypeError, "out_grad has dtype int64", call(ones(dtype="i8"), ones(2))),
            (ValueError, "out_grad has shape", call(ones(3), ones(2, 3), 1)),
        ],
        computed=True,
    ),
    Row(
        "trimmed_mean_grad",
        FLOATS,
        grad_samples("trimmed_mean", trimmed_samples),
        [(ValueError, "trim is 0.5", call(ones(), ones(2), 0.5))],
        computed=True,
    ),
    Row(
        "sigma_clipped_stats_grad",
        FLOATS,
        clipped_grad_samples,
        [
            (ValueError, "holds 2 gradients", call([None, None], ones(2), 0.0, 1.0)),
            (TypeError, "expected a tuple", call(ones(3), ones(2), 0.0, 1.0)),
            (ValueError, "lower has shape", call([None] * 3, ones(2), ones(2), 1.0)),
            (ValueError, r"out_grads\[2\] has", call([None, None, ones(2)], ones(2), 0.0, 1.0)),
        ],
        computed=True,
    ),
]
GROUP_ROWS = [
    Row(
        "group_nanmedian",
        RANKED,
        group_samples,
        [
            (IndexError, "labels holds 2", call(ones(2), ints(0, 2), num_groups=2)),
            (IndexError, "labels holds 0", call(ones(1), ints(0), num_groups=0)),
            (IndexError, "labels holds 5", call(ones(0, 1), ints(5), 1, num_groups=2)),
            (IndexError, "labels holds 255", call(ones(1), ints(255, dtype="u1"), num_groups=2)),
            (IndexError, str(2**63), call(ones(1), ints(2**63, dtype="u8"), num_groups=2)),
            (TypeError, "labels has dtype float32", call(ones(2), ones(2))),
            (TypeError, "labels has dtype bool", call(ones(2), ones(2, dtype="?"), num_groups=2)),
            (ValueError, "labels has shape", call(ones(2, 3), ints(0, 0), 1)),
            (ValueError, "an axis to group", call(ones(2), np.array(0), ())),
            (ValueError, "num_groups is -1", call(ones(1), ints(0), num_groups=-1)),
            (TypeError, "num_groups is 1.0", call(ones(1), ints(0), num_groups=1.0)),
            (ValueError, "group with no values", call(ints(4), ints(1), mode="min")),
            (TypeError, "x has dtype complex64", call(ones(1, dtype="c8"), ints(0))),
            (IndexError, "source holds 2", call(ones(2), ints(-1), source=ints(2))),
            (ValueError, "source have shapes", call(ones(2), ints(0, 0), source=ints(1))),
            (ValueError, "a single one", call(ones(2, 2), ints(0), source=ints(1))),
        ],
    ),
    Row(
        "group_nanquantile",
        RANKED,
        group_quantile_samples,
        [
            (ValueError, "q holds 2", call(ones(1), 2, ints(0))),
            (ValueError, "method is 'mean'", call(ones(1), 1, ints(0), method="mean")),
        ],
        computed=True,
    ),
    Row(
        "group_nanquantile_grad",
        FLOATS,
        group_grad_samples,
        [
            (IndexError, r"\(0, 3\)", call(ones(1), ints([0, 3]), np.ones(1), (3,))),
            (ValueError, r"expected \(groups\)", call(ones(), ints(0, 0), np.ones(()), (3,))),
            (ValueError, "index has shape", call(ones(2), ints([0, 0]), np.ones(2), (3,))),
            (TypeError, "float dtype", call(ints(1), ints([0, 0]), np.ones(1), (3,))),
        ],
        computed=True,
    ),
]


def segment_samples(make):
    def numbers(*shape):
        """Their sums show the order of additions, and their minima tie."""
        return np.where(make.mask(*shape), make.inexact(*shape), make.whole(*shape[-1:]))

    def edges(n, rows):
        return make.rng.integers(-1, 5, n), {"source": make.index(n, rows), "num_groups": 6}

    floats, x = reference.is_float(make.dtype), numbers(7, 2, 5)
    reductions = ["max", "add", "mean", "min"] if floats else ["add", "max", "min"]
    reductions = {"c": ["add"], "b": ["max", "min"]}.get(make.dtype.kind, reductions)
    labels, given = edges(20, 7)
    for reduce, lead in zip(reductions, (2, 1, 1, 3), strict=False):
        weights = {"weights": numbers(*(20, 2, 5)[:lead])} if floats else {}
        yield call(x, labels, reduce, **given, **weights, fill_value=1)
    for reduce in reductions:
        awkward = numbers if make.dtype.kind == "c" else make.ordered
        yield call(awkward(20, 3), labels, reduce)
        yield call(numbers(20), np.sort(abs(labels)).astype("u1"), reduce, deterministic=True)
        yield call(awkward(7, 41), np.sort(abs(labels)), reduce, **given)
        if floats:
            yield call(numbers(7, 2, 2), labels, reduce, **given, weights=awkward(20, 2))
            yield call(numbers(20, 9), labels.astype("i2"), reduce, weights=make.rng.random(20))
    yield call(x, labels, reductions[0], source=abs(given["source"] + 1).astype("u1"))
    yield call(x, np.full(7, -3), reductions[0], num_groups=2)
    yield call(x, np.full(7, -3), reductions[0])
    yield call(x, labels[:0], reductions[0], source=labels[:0], num_groups=2, fill_value=1)
    yield call(x[:0], labels[:0], reductions[0])
    yield call(x[:, :0], labels, reductions[0], **given)


def segment_grad_samples(make):
    for (x, labels, reduce), options in segment_samples(make):
        shape = reference.segment_reduce(x, labels, reduce, **options).shape
        given = {name: options[name] for name in ("source", "weights") if name in options}
        is_own = reduce == "add" or reference.is_float(x.dtype)
        grad = (make if is_own else Maker("f4")).inexact(*shape)
        yield call(grad, x, labels, reduce, **given)
        if x.dtype == "f4" and x.ndim == 3:
            yield call(grad.astype("f8"), x, labels, reduce, **given)


def segment_errors(*grad):
    x, labels = ones(2, 3), ints(0, 0)
    return [
        (ValueError, "reduce is None", call(*grad, x, labels, None)),
        (ValueError, r"x has shape \(\)", call(*grad, ones(), labels)),
        (ValueError, "labels has shape", call(*grad, x, ints(0))),
        (ValueError, "labels has shape", call(*grad, x, ints([0], [0]))),
        (ValueError, "source has shape", call(*grad, x, labels, source=ints(0))),
        (ValueError, "weights has shape", call(*grad, x, labels, weights=ones(2, 1))),
        (ValueError, "weights has shape", call(*grad, x, labels, weights=ones())),
        (IndexError, "source holds 2", call(*grad, x, ints(0, -1), source=ints(0, 2))),
        (IndexError, "source holds -3", call(*grad, x, labels, source=ints(0, -3))),
        (IndexError, "source holds 255", call(*grad, x, labels, source=ints(0, 255, dtype="u1"))),
        (IndexError, "source holds 0", call(*grad, x[:0], labels, source=labels)),
        (TypeError, "source has dtype float32", call(*grad, x, labels, source=ones(2))),
        (TypeError, "labels has dtype float32", call(*grad, x, ones(2))),
        (
            TypeError,
            "weights, has dtype int32",
            call(*grad, x.astype("i4"), labels, weights=labels),
        ),
        (TypeError, "x has dtype int32", call(*grad, x.astype("i4"), labels, "mean")),
    ]


def topk_samples(make):
    yield call(make.ordered(3, 21), 4)
    yield call(make.ordered(13, 3), 13, 0, largest=False)
    yield call(make.ordered(2, 9, 3), 1, -2)
    yield call(make.ordered(130), 101)
    yield call(make.ordered(2, 70), 9, 1, largest=False)
    for shape, k in [((2, 3), 0), ((0, 3), 2), ((2, 0), 0), ((1,), 1)]:
        yield call(make.ordered(*shape), k)


SEGMENT_ROWS = [
    Row(
        "segment_reduce",
        [*SUMMABLE, np.dtype(bool)],
        segment_samples,
        [
            *segment_errors(),
            *[
                (IndexError, "labels holds 2", call(ones(3, n), ints(0, 2, 0), num_groups=2))
                for n in (0, 1, 9)
            ],
            (IndexError, str(2**63), call(ones(1), ints(2**63, dtype="u8"), num_groups=1)),
            (ValueError, "num_groups is -1", call(ones(1), ints(0), num_groups=-1)),
            (ValueError, "fill_value is 0.5", call(ints(1), ints(0), fill_value=0.5)),
            (TypeError, "fill_value is None", call(ints(1), ints(0), fill_value=None)),
        ],
        computed=True,
    ),
    Row(
        "segment_reduce_grad",
        SUMMABLE,
        segment_grad_samples,
        [
            *segment_errors(ones(1, 3)),
            (IndexError, "labels holds 1", call(ones(1), ones(2), ints(0, 1))),
            (ValueError, "out_grad has shape", call(ones(1, 2), ones(2, 3), ints(0, 0))),
            (TypeError, "out_grad has dtype int64", call(ints(1), ones(1), ints(0), "max")),
        ],
        computed=True,
    ),
]
TOP_ROW = Row(
    "topk",
    ORDERED,
    topk_samples,
    [
        (ValueError, "k is 3", call(ones(2), 3)),
        (ValueError, "k is -1", call(ones(2), -1)),
        (TypeError, "k is 1.0", call(ones(2), 1.0)),
        (AxisError, "axis -1", call(ones(), 0)),
        (TypeError, "x has dtype complex64", call(ones(2, dtype="c8"), 1)),
    ],
)
ROWS += [*WINDOW_ROWS, *ROBUST_ROWS, *GROUP_ROWS, *SEGMENT_ROWS, TOP_ROW]
BY_NAME = {row.name: row for row in ROWS}


def rows_named(*names):
    return [BY_NAME[name] for name in names]


SELECTION_ROWS = rows_named("nanmedian", "median", "nanquantile", "quantile")
FILTER_ROWS = rows_named("median_filter", "quantile_filter", "move_median", "move_quantile")
MOVER_ROWS = rows_named(
    *("nanmedian_grad", "nanquantile_grad", "meshgrid", "meshgrid_grad"),
    *("set_value", "set_value_grad", "take_along_axis", "take_along_axis_grad"),
    *("gather_nd", "gather_nd_grad", "put_along_axis", "put_along_axis_grad"),
    *("scatter_nd", "scatter_nd_grad"),
)
