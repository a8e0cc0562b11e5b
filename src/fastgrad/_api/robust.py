"""`nanmad`, `trimmed_mean`, `sigma_clipped_stats`, and their gradients."""

from collections.abc import Sequence
from typing import Any

from fastgrad._api import public
from fastgrad._api.hints import ClippedStats, ClippedStatsAndBounds, One, Several, gives_stats
from fastgrad._api.statistic import done_by, run, take_source
from fastgrad._core.records import Recipe, Request, Source, Statistic
from fastgrad._inputs.arguments import as_int, check_option
from fastgrad._inputs.options import as_number, as_request
from fastgrad._inputs.sources import unpack_source
from fastgrad._inputs.units import Unit, split_unit
from fastgrad._math.statistics import NANMAD, SIGMA_CLIPPED_STATS, TRIMMED_MEAN
from fastgrad._ops.robust import BACKWARD, FORWARD

Axis = int | Sequence[int] | None

_MAD_PER_STD = 0.6744897501960817  # of a normal distribution
_ENDLESS = 2**53  # more than any slice holds, and exact as a float
_NO_SHARE = 2.0**-100  # it drops nothing, and yet has the sign that a `CUT` needs


def _as_real(value: Any, name: str) -> Any:
    number = as_number(value, name)
    if number is None or isinstance(number, bool):
        raise TypeError(f"{name} is {value!r}; expected one real number")
    return number


def as_scale(scale: Any) -> float:
    if isinstance(scale, str):
        check_option(scale, "scale", ("normal",))
        return _MAD_PER_STD
    if not (number := _as_real(scale, "scale")) > 0:
        raise ValueError(f"scale is {scale!r}; expected a positive number, or 'normal'")
    return float(number)


def as_trims(trim: Any) -> dict[str, float]:
    is_pair = isinstance(trim, (tuple, list)) or getattr(trim, "shape", None) == (2,)
    if is_pair and len(trim) > 2:
        raise TypeError(f"trim is {trim!r}; expected one number, or a pair")
    ends = [_as_real(end, "trim") for end in (trim if is_pair and len(trim) == 2 else [trim] * 2)]
    if not (ends[0] >= 0 and ends[1] >= 0 and sum([e for e in ends if type(e) is float]) < 1):
        raise ValueError(
            f"trim is {trim!r}; expected for each end an int or a float of 0 or more, and floats "
            "that add to under 1"
        )
    low, high = [max(float(min(end, _ENDLESS)), _NO_SHARE) for end in ends]
    return {"trim": low, "trim_high": high}


def _as_sigma(sigma: Any, name: str) -> float:
    if not (number := _as_real(sigma, name)) >= 0:
        raise ValueError(f"{name} is {sigma!r}; expected a number of 0 or more")
    return float(number)


def _as_maxiters(maxiters: Any) -> int:
    rounds = _ENDLESS if maxiters is None else as_int(maxiters, "maxiters")
    if rounds < 1:
        raise ValueError(f"maxiters is {maxiters!r}; expected at least 1, or None")
    return min(rounds, _ENDLESS)


_RECIPE_CHECKS: dict[str, Any] = {
    "scale": lambda scale: {"scale": as_scale(scale)},
    "trim": as_trims,
}


def _as_records(**arguments: Any) -> tuple[Source, Request, Recipe]:
    source = take_source(arguments)
    fields: dict[str, Any] = {}
    for name, check in _RECIPE_CHECKS.items():
        fields.update(check(arguments.pop(name)) if name in arguments else {})
    return source, as_request(**arguments), Recipe(**fields)


def _summarise(statistic: Statistic, **arguments: Any) -> Any:
    return run(FORWARD[statistic.name], *_as_records(**arguments))


def _clip(sigma: Any, maxiters: Any, cenfunc: Any, stdfunc: Any, **arguments: Any) -> Any:
    check_option(cenfunc, "cenfunc", ("median", "mean"))
    check_option(stdfunc, "stdfunc", ("std", "mad_std"))
    sigma, sides = _as_sigma(sigma, "sigma"), {}
    for name in ("sigma_lower", "sigma_upper"):
        sides[name] = sigma if (given := arguments.pop(name)) is None else _as_sigma(given, name)
    rounds: Any = {"by_mean": cenfunc == "mean", "by_mad": stdfunc == "mad_std", **sides}
    recipe = Recipe(maxiters=_as_maxiters(maxiters), **rounds)
    source, request, _ = _as_records(**arguments)
    found = run(FORWARD["sigma_clipped_stats"], source, request, recipe)
    return ClippedStatsAndBounds(*found) if request.return_bounds else ClippedStats(*found)


def _gradient(statistic: Statistic, out_grad: Any, **arguments: Any) -> Any:
    source, request, recipe = _as_records(**arguments)
    source, _ = unpack_source(source, request, reduces=False)
    return BACKWARD[statistic.name](source, request, recipe, grad=out_grad)


def _in_unit(bound: Any, unit: Unit | None) -> Any:
    array, own = (bound, None) if unit is None else split_unit(bound)
    return array if own is None or unit is None else own.convert(array, unit)


def _gradient_of_clipping(out_grads: Any, lower: Any, upper: Any, **arguments: Any) -> Any:
    if not isinstance(out_grads, (tuple, list)):
        raise TypeError(f"out_grads is a {type(out_grads).__name__}; expected a tuple or a list")
    if len(out_grads) != 3:
        raise ValueError(
            f"out_grads holds {len(out_grads)} gradients; "
            "expected three: an array or None for each of the mean, the median and the std"
        )
    source, request, recipe = _as_records(**arguments)
    source, unit = unpack_source(source, request, reduces=False)
    grads = dict(zip(("mean_grad", "median_grad", "std_grad"), out_grads, strict=True))
    bounds = {"lower": _in_unit(lower, unit), "upper": _in_unit(upper, unit)}
    return BACKWARD["sigma_clipped_stats"](source, request, recipe, **grads, **bounds)


@public("x", "where", "gain", "offset", statistic=NANMAD)
@done_by(_summarise, statistic=NANMAD)
def nanmad(
    x: Any,
    axis: Axis = None,
    *,
    scale: float | str = 1.0,
    keepdims: bool = False,
    where: Any = None,
    nodata: float | Sequence[float] | None = None,
    min_count: int = 1,
    dtype: Any = None,
    gain: Any = None,
    offset: Any = None,
) -> One:
    """Take the median absolute deviation from the median of each slice, skipping NaNs.

    Parameters
    ----------
    x, axis, keepdims, where, nodata, min_count, dtype, gain, offset
        As for `nanmedian`. What is skipped is decided on `x`, not on the deviations.
    scale : float or "normal"
        A positive number to divide by. With "normal", the result estimates the standard deviation
        of normal data.

    Returns
    -------
    array or scalar
        NaN for a slice with no values. By default floats keep their dtype, and others give float64.

    Examples
    --------
    >>> fastgrad.nanmad([[1.0, 2.0, 4.0, 100.0], [5.0, np.nan, 5.0, 9.0]], axis=1)
    array([1.5, 0. ])
    """


@public("x", "where", "gain", "offset", statistic=TRIMMED_MEAN)
@done_by(_summarise, statistic=TRIMMED_MEAN)
def trimmed_mean(
    x: Any,
    trim: float | tuple[float, float],
    axis: Axis = None,
    *,
    keepdims: bool = False,
    where: Any = None,
    nodata: float | Sequence[float] | None = None,
    min_count: int = 1,
    dtype: Any = None,
    gain: Any = None,
    offset: Any = None,
) -> One:
    """Drop the least and the greatest values of each slice, and average the rest. NaNs are skipped.

    Parameters
    ----------
    x, axis, keepdims, where, nodata, min_count, dtype, gain, offset
        As for `nanmedian`.
    trim : float or int, or a pair of them
        A float in [0, 0.5) drops ``int(trim * n)`` of the `n` values from each end. An int drops
        that many. A pair is for the low end and the high end, and two floats add to under 1.

    Returns
    -------
    array or scalar
        NaN where no value is left. By default floats keep their dtype, and others give float64.

    Examples
    --------
    >>> fastgrad.trimmed_mean([[0, 2, 3, 7, 1000], [4, 4, 4, 4, 4]], 0.2, axis=1)
    array([4., 4.])
    """


@gives_stats
@public("x", "where", "gain", "offset", "weights", statistic=SIGMA_CLIPPED_STATS)
@done_by(_clip)
def sigma_clipped_stats(
    x: Any,
    axis: Axis = None,
    *,
    sigma: float = 3.0,
    sigma_lower: float | None = None,
    sigma_upper: float | None = None,
    maxiters: int | None = 5,
    cenfunc: str = "median",
    stdfunc: str = "std",
    keepdims: bool = False,
    where: Any = None,
    nodata: float | Sequence[float] | None = None,
    return_bounds: bool = False,
    min_count: int = 1,
    dtype: Any = None,
    gain: Any = None,
    offset: Any = None,
    weights: Any = None,
) -> Several:
    """Reject the outliers of each slice in rounds, and take the mean, median and std of the rest.

    A round keeps the values that lie within `sigma` spreads of the centre of those that are left.
    NaNs and infinities are skipped.

    Parameters
    ----------
    x, axis, keepdims, where, nodata, min_count, dtype, gain, offset
        As for `nanmedian`.
    sigma, sigma_lower, sigma_upper : float
        How many spreads to keep on both sides, or on one. An infinite one clips nothing.
    maxiters : int or None
        The most rounds. They also stop when one drops nothing, or everything.
    cenfunc : {"median", "mean"}
        The centre.
    stdfunc : {"std", "mad_std"}
        The spread: the standard deviation, or its estimate from the median absolute deviation.
    weights : array_like, optional
        Shaped as for `nanquantile`. A weight of 0 skips its entry, and others weigh the mean alone.
    return_bounds : bool
        Also return the count, and the bounds that `sigma_clipped_stats_grad` needs.

    Returns
    -------
    mean, median, std : array or scalar
        In a named tuple. They describe all entries within the last bounds, and are NaN where there
        are none. By default floats keep their dtype, and others give float64.
    count : array of int64
        Only with `return_bounds`. How many entries those are.
    lower, upper : array of float64
        Only with `return_bounds`. NaN for a slice with no values.

    Examples
    --------
    >>> fastgrad.sigma_clipped_stats([[1, 3] * 6 + [900]], axis=1)
    ClippedStats(mean=array([2.]), median=array([2.]), std=array([1.]))
    """


@public("out_grad", "x", "where")
@done_by(_gradient, statistic=NANMAD)
def nanmad_grad(
    out_grad: Any,
    x: Any,
    axis: Axis = None,
    *,
    scale: float | str = 1.0,
    where: Any = None,
    nodata: float | Sequence[float] | None = None,
    min_count: int = 1,
) -> One:
    """Send the gradient of each MAD to the values at its deviation, and to those at the median.

    Parameters
    ----------
    out_grad : array_like of float
        The gradient of the results, with or without the kept axes.
    x, axis, scale, where, nodata, min_count
        As they were given to `nanmad`. `x` holds floats.

    Returns
    -------
    array
        The gradient of `x`, in its dtype. A deviation of 0 passes nothing back.

    Examples
    --------
    >>> fastgrad.nanmad_grad(1.0, [0.0, 5.0, 7.0])
    array([ 0., -1.,  1.])
    """


@public("out_grad", "x", "where")
@done_by(_gradient, statistic=TRIMMED_MEAN)
def trimmed_mean_grad(
    out_grad: Any,
    x: Any,
    trim: float | tuple[float, float],
    axis: Axis = None,
    *,
    where: Any = None,
    nodata: float | Sequence[float] | None = None,
    min_count: int = 1,
) -> One:
    """Share the gradient of each trimmed mean evenly among the values that it kept.

    Parameters
    ----------
    out_grad : array_like of float
        The gradient of the results, with or without the kept axes.
    x, trim, axis, where, nodata, min_count
        As they were given to `trimmed_mean`. `x` holds floats.

    Returns
    -------
    array
        The gradient of `x`, in its dtype. Ties at a cut are broken as by a stable sort.

    Examples
    --------
    >>> fastgrad.trimmed_mean_grad(1.0, [9.0, 2.0, 0.0, 3.0], 1)
    array([0. , 0.5, 0. , 0.5])
    """


@public("x", "lower", "upper", "where", "weights")
@done_by(_gradient_of_clipping)
def sigma_clipped_stats_grad(
    out_grads: Sequence[Any],
    x: Any,
    lower: Any,
    upper: Any,
    axis: Axis = None,
    *,
    where: Any = None,
    nodata: float | Sequence[float] | None = None,
    weights: Any = None,
) -> One:
    """Send the gradients of the mean, the median and the std to the entries within the bounds.

    Parameters
    ----------
    out_grads : sequence of three array_like or None
        The gradient of each of those results, with or without the kept axes.
    x, axis, where, nodata, weights
        As they were given to `sigma_clipped_stats`. `x` holds floats.
    lower, upper : array_like
        From ``return_bounds=True``. They are held fixed.

    Returns
    -------
    array
        The gradient of `x`, in its dtype. A std of 0 passes nothing back.

    Examples
    --------
    >>> fastgrad.sigma_clipped_stats_grad((1.0, None, None), [1.0, 3.0, 900.0], 0.0, 5.0)
    array([0.5, 0.5, 0. ])
    """
