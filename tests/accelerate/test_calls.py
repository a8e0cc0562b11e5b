"""Random calls give the same inside a block as outside: results, errors and warnings."""

import copy
import functools
import os
import warnings

import numpy as np
import pytest

import fastgrad
from fastgrad._accelerate import gains

ROUNDS = int(os.environ.get("FASTGRAD_ROUNDS", 250))
MODES = ["reflect", "mirror", "nearest", "wrap", "constant"]
METHODS = ["linear", "linear", "lower", "higher", "nearest", "midpoint", "mean"]


class Subclass(np.ndarray):
    pass


class Draw:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def one(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def mostly(self, usual, *others):
        return usual if self.rng.random() < 0.85 else self.one(*others)

    def some(self, **options):
        return {name: value for name, value in options.items() if self.one(True, False)}

    def values(self, shape=None, dtypes=("f4", "f8", "f8", "i8"), gaps=0.5, infinities=0.15):
        """Few enough for the plain loops, which compile least."""
        rng = self.rng
        shape = shape or tuple(rng.integers(1, 8, self.one(1, 2, 2, 3)))
        x = self.one(10 * rng.standard_normal(shape), 1.0 + rng.integers(0, 4, shape))
        x = x.astype(self.one(*dtypes))
        if x.dtype.kind == "f" and rng.random() < gaps:
            x[rng.random(shape) < self.one(0.1, 0.7)] = np.nan
        for infinity in (np.inf, -np.inf) if x.dtype.kind == "f" else ():
            if rng.random() < infinities:
                x[rng.random(shape) < 0.3] = infinity
        return self.mostly(x, np.asfortranarray(x), x[::-1])

    def held(self, x):
        """As users have it."""
        masked = np.ma.masked_array(x, self.rng.random(x.shape) < 0.3)
        others = x.view(Subclass), masked, x.tolist(), list(x), x[:0], x + 1j
        return self.mostly(x, *others, x.astype(x.dtype.newbyteorder()))

    def axis(self, x):
        axis = int(self.rng.integers(-x.ndim, x.ndim))
        return self.mostly(axis, None, None, (0, -1), (axis,), 5, 0.5)

    def q(self):
        q = self.rng.random(2).tolist()
        return self.mostly(self.one(q[0], 0.5, 0.1, 1 / 3, q), 0, 1.0, 1.5, [0, 1], [[0.5]], [])


def described(value):
    """Equal for results that a program cannot tell apart, but for zeros' signs and NaNs' bits."""
    if isinstance(value, tuple | list):
        return type(value), [*map(described, value)]
    if isinstance(value, np.ma.MaskedArray) and value is not np.ma.masked:
        return [*map(described, (value.data, value.mask, value.fill_value, value.hardmask))]
    if hasattr(value, "requires_grad"):
        return type(value), value.requires_grad, value.dtype, described(value.double().tolist())
    if hasattr(value, "to_numpy"):
        axes = [(axis.names, repr(axis.tolist())) for axis in value.axes]
        return (
            type(value),
            axes,
            repr(value.dtypes),
            described(value.to_numpy(float, na_value=np.nan)),
        )
    array = np.asarray(value)
    plain = array + 0 if array.dtype.kind in "fc" else array
    return type(value), array.dtype.name, array.shape, repr(plain.tolist())


def outcome(call):
    """On copies of its arguments, which are then compared too."""
    arguments = copy.deepcopy(call.args), copy.deepcopy(call.keywords)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = call.func(*arguments[0], **arguments[1])
        except Exception as error:
            return type(error), str(error)
    out = arguments[1].get("out", arguments[1].get("output"))
    return described(result), result is out, [(w.category, str(w.message)) for w in caught]


def as_numpy(name, draw):
    """docs/numpy.md lists how the quantiles of float32 and of infinities differ."""
    is_median = "median" in name
    x = draw.values() if is_median else draw.values(dtypes=("f8", "i8"), infinities=0)
    x = np.where(x == -np.inf, 0, x).astype(x.dtype) if is_median else x
    options = {"axis": draw.axis(x), **draw.some(keepdims=True)}
    if not is_median:
        q = draw.q()
        options["q"] = (100 * np.array(q)).tolist() if "percentile" in name else q
        options["method"] = draw.one("linear", "lower", "nearest", "hazen", "mean")
    if options["axis"] == 0 and draw.one(True, False):
        options["out"] = np.empty(x.shape[1:], x.dtype)
    return functools.partial(getattr(np, name), draw.held(x), **options)


def as_masked(name, draw):
    x = draw.values(gaps=0.1)
    mask = draw.mostly(draw.rng.random(x.shape) < draw.one(0, 0.3, 0.8), np.ma.nomask)
    a = np.ma.masked_array(
        draw.mostly(x, x.view(Subclass)), mask, **draw.some(fill_value=7, hard_mask=True)
    )
    out = draw.mostly(None, np.ma.zeros(x.shape[1:]))
    return functools.partial(
        np.ma.median, draw.mostly(a, x), draw.axis(x), out=out, **draw.some(keepdims=True)
    )


def as_ndimage(name, draw):
    ndimage = pytest.importorskip("scipy.ndimage")
    shape = tuple(draw.rng.integers(3, 7, draw.one(1, 2, 2, 3)))
    x = draw.values(shape, ("f4", "f8", "i8"), gaps=0.1)
    x = draw.mostly(x, x.astype("i8") + 2**60 if x.dtype.kind != "f" else x, x.astype("f2"))
    axes = draw.mostly(None, 0, (-1,), (1, 0), (0, 0))
    count = x.ndim if axes is None else np.size(axes)
    # On a line, SciPy overruns its buffers if the window is longer, or the output of another dtype.
    sides = draw.rng.integers(1, 4 if x.ndim == 1 else draw.mostly(5, 9), count)
    odd_outputs = [np.empty(2)] if x.ndim == 1 else [np.empty(2), float, "f4"]
    footprint = draw.rng.random(sides) < 0.8
    window = draw.one({"size": 3}, {"size": sides}, {"footprint": footprint})
    options = draw.mostly(window, {"size": 3, "footprint": footprint}, {}, {"size": 3.0}) | {
        "axes": axes,
        "mode": draw.mostly(draw.one(*MODES), "grid-wrap", "grid-constant", "shrink"),
        "cval": draw.mostly(draw.one(0.0, 2), 0.1, np.nan, np.inf, "none"),
        "origin": draw.mostly(0, -1, 1, [-1] * count, 0.5),
        "output": draw.mostly(draw.one(None, None, np.empty_like(x)), *odd_outputs),
    }
    rank = {
        "rank": [draw.mostly(draw.one(1, 2, -2), 0, 99)],
        "percentile": [draw.mostly(draw.one(40, -45.5, 50), 0, 100, 120)],
    }
    return functools.partial(
        getattr(ndimage, name), draw.held(x), *rank.get(name.split("_")[0], []), **options
    )


def as_signal(name, draw):
    x = draw.values(draw.mostly((5, 6), (9,)), gaps=0.1)
    size = draw.mostly(draw.one(3, (3, 5), None, [1, 3]), 4, 7, 3.0, [3])
    return functools.partial(getattr(pytest.importorskip("scipy.signal"), name), draw.held(x), size)


def as_stats(name, draw):
    x = draw.values(gaps=0.3)
    options = draw.some(
        axis=draw.axis(x),
        center=draw.mostly(np.median, np.mean),
        scale=draw.mostly(draw.one("normal", 3), 0, "odd", np.float64(2)),
        nan_policy=draw.mostly("omit", "raise"),
    ) | draw.mostly({}, {"keepdims": True})
    return functools.partial(
        pytest.importorskip("scipy.stats").median_abs_deviation, draw.held(x), **options
    )


def as_bottleneck(name, draw):
    bottleneck, x = pytest.importorskip("bottleneck"), draw.values()
    options = draw.some(axis=draw.axis(x))
    if name == "move_median":
        options |= {"window": draw.mostly(draw.one(2, 3), 0, 1, 9, 2.0)}
        options |= draw.some(min_count=draw.mostly(1, 0, 2, 9))
    return functools.partial(
        lambda a, **given: getattr(bottleneck, name)(a, **given), draw.held(x), **options
    )


def as_numbagg(name, draw):
    numbagg, x = pytest.importorskip("numbagg"), draw.values(dtypes=["f8"])
    q = [draw.q()] if name == "nanquantile" else []
    x = draw.one(x, x.astype("f4"))
    return functools.partial(getattr(numbagg, name), draw.held(x), *q, axis=draw.axis(x))


def as_flox(name, draw):
    flox, n = pytest.importorskip("flox"), draw.one(5, 40)
    x, labels = draw.values(draw.one((n,), (3, n))), draw.rng.integers(0, 5, n)
    options = {"finalize_kwargs": {"q": draw.q()}} if "quantile" in name else {}
    options |= draw.mostly({}, {"expected_groups": np.arange(1, 8), "fill_value": -1})
    return functools.partial(
        flox.groupby_reduce, x, draw.one(labels, np.sort(labels)), func=name, **options
    )


def table(draw):
    pd, n = pytest.importorskip("pandas"), draw.one(4, 20)
    columns = {name: draw.values((n,)) for name in "ab"}
    times = draw.rng.integers(0, 4, n).cumsum().astype("M8[s]")
    frame = pd.DataFrame(columns, index=draw.mostly(times, times[::-1]))
    frame = draw.mostly(frame, frame.astype("Float64"), frame > 0)
    keys = draw.rng.integers(0, 3, n)
    return frame, draw.mostly(keys, np.where(keys, keys, np.nan), pd.Categorical(keys, range(5)))


def statistic_of(name, draw, q):
    options = {"q": q, "interpolation": draw.one(*METHODS)} if "quantile" in name else {}
    return lambda held: getattr(held, name.split(".")[-1])(**options)


def as_windows(name, draw):
    frame, keys = table(draw)
    statistic, window = statistic_of(name, draw, draw.q()), draw.one(1, 4, 5, "4s", 0, None)
    options = draw.some(min_periods=draw.one(0, 1, 2))
    if window is not None:
        options |= draw.some(center=True, closed=draw.one("left", "both", "neither"))
        options |= draw.mostly({}, {"step": 2})
    held = draw.one(frame, frame.a, frame.groupby(keys, observed=True))
    return functools.partial(
        lambda: statistic(
            held.expanding(**options) if window is None else held.rolling(window, **options)
        )
    )


def as_groups(name, draw):
    frame, keys = table(draw)
    options = draw.some(sort=False, dropna=False, as_index=False) | {
        "observed": draw.one(True, False)
    }
    statistic, column = statistic_of(name, draw, draw.q()), draw.one("a", ["a", "b"])
    by = draw.mostly("key", ["key", "other"])
    frame = frame.assign(key=keys, other=np.arange(len(frame)) % 2)
    return functools.partial(lambda: statistic(frame.groupby(by, **options)[column]))


def as_torch(name, draw):
    torch = pytest.importorskip("torch")
    x, has_ties = draw.values(), name not in ("median", "nanmedian")
    tensor = torch.from_numpy(x.copy())
    tensor = draw.mostly(
        tensor, tensor.bfloat16(), tensor.bool(), tensor.transpose(0, -1), tensor[:0]
    )
    dim, options = draw.mostly(int(draw.rng.integers(-x.ndim, x.ndim)), 5), draw.some(keepdim=True)
    if "quantile" in name:
        q = draw.q()
        q = draw.one(q, torch.tensor(q).to(draw.mostly(tensor.dtype, torch.float64)))
        arguments, options["interpolation"] = (q, draw.one(dim, None)), draw.one(*METHODS)
    elif has_ties:
        arguments = draw.mostly(draw.one(1, 2), 0, 9), dim
        options = draw.some(largest=False) if name == "topk" else options
    else:
        arguments, options = draw.one(((dim,), options), ((), {}))
    function = getattr(draw.one(torch, torch.Tensor), name)
    needs_grad = tensor.is_floating_point() and draw.one(True, False)
    is_distinct = len(np.unique(tensor.double().numpy())) == x.size

    def call():
        given = tensor.clone().requires_grad_(needs_grad)
        found = function(given, *arguments, **options)
        values, *index = found if isinstance(found, tuple) else [found]
        if needs_grad:
            values.backward(torch.arange(1, values.numel() + 1).reshape(values.shape).to(values))
        # Which of several equal values some functions name is left open.
        named = [*index, given.grad] if is_distinct or not has_ties else []
        return type(found).__name__, values, *[each for each in named if each is not None]

    return functools.partial(call)


QUANTILES = "median nanmedian quantile nanquantile"
CASES = [
    ("numpy", as_numpy, f"{QUANTILES} percentile nanpercentile"),
    ("numpy", as_masked, "ma.median"),
    ("scipy", as_ndimage, "median_filter rank_filter percentile_filter"),
    ("scipy", as_signal, "medfilt medfilt2d"),
    ("scipy", as_stats, "median_abs_deviation"),
    ("bottleneck", as_bottleneck, "median nanmedian move_median"),
    ("numbagg", as_numbagg, "nanmedian nanquantile"),
    ("flox", as_flox, QUANTILES),
    ("pandas", as_windows, "rolling.median rolling.quantile"),
    ("pandas", as_groups, "groupby.median groupby.quantile"),
    ("torch", as_torch, f"{QUANTILES} kthvalue topk"),
]
FUNCTIONS = {f"{each}.{n}": (each, make, n) for each, make, names in CASES for n in names.split()}


@pytest.mark.parametrize(("library", "make", "name"), FUNCTIONS.values(), ids=FUNCTIONS)
def test_inside_is_as_outside(monkeypatch, library, make, name):
    monkeypatch.setattr(gains, "LEAST_WORK", 0)
    drawn = [make(name, Draw(seed)) for seed in range(ROUNDS)]
    outside = [outcome(call) for call in drawn]
    with fastgrad.accelerate(library) as report:
        for seed, (call, expected) in enumerate(zip(drawn, outside, strict=True)):
            assert outcome(call) == expected, (seed, call)
    assert report.taken.total() > ROUNDS / 8, report
