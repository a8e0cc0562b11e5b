"""The medians and the quantiles of slices, and their gradients."""

from collections.abc import Sequence
from typing import Any

from fastgrad._api import public
from fastgrad._api.hints import One, Several
from fastgrad._api.statistic import done_by, run, take_source
from fastgrad._core.records import LOWER, MIDPOINT
from fastgrad._inputs.arguments import as_shape, check_option
from fastgrad._inputs.options import as_request
from fastgrad._math.order import METHODS
from fastgrad._math.statistics import QUANTILE
from fastgrad._ops.medians import select, select_grad

MODES = {"avg": MIDPOINT, "min": LOWER}


def median_method(mode: Any) -> int:
    check_option(mode, "mode", MODES)
    return MODES[mode]


def quantile_method(method: Any, weights: Any = None) -> int:
    check_option(method, "method", METHODS)
    if weights is not None and method != "inverted_cdf":
        raise ValueError(
            f"method is {method!r}; expected 'inverted_cdf', the only one with weights"
        )
    return METHODS[method]


def _median(mode: Any, **arguments: Any) -> Any:
    source = take_source(arguments)
    return run(select, source, as_request(method=median_method(mode), **arguments))


def _quantile(method: Any, **arguments: Any) -> Any:
    source = take_source(arguments)
    request = as_request(method=quantile_method(method, source.weights), **arguments)
    return run(select, source, request)


@public("x", "where", "gain", "offset", statistic=QUANTILE)
@done_by(_median, return_weight=False, skip_nan=True)
def nanmedian(
    x: Any,
    axis: int | Sequence[int] | None = None,
    *,
    keepdims: bool = False,
    mode: str = "avg",
    return_index: bool = False,
    where: Any = None,
    nodata: float | Sequence[float] | None = None,
    fill_value: float | None = None,
    dtype: Any = None,
    min_count: int = 1,
    return_count: bool = False,
    gain: Any = None,
    offset: Any = None,
) -> One | Several:
    """Take the exact median of each slice, skipping NaNs.

    Parameters
    ----------
    x : array_like
        Bools, integers, floats or times, or a sequence of arrays of them. Masked entries are
        skipped, a table's nulls are NaNs, and a quantity gives a result in its unit.
    axis : int, sequence of int or None
        The axes to reduce. None reduces all.
    keepdims : bool
        Keep the reduced axes, with length 1.
    mode : {"avg", "min"}
        For an even count, the midpoint of the two middle values, or the lower one.
    return_index : bool
        Also return the positions that `nanmedian_grad` needs.
    where : array_like of bool, optional
        Entries where this is false or masked are skipped. It broadcasts to `x`, by name if both
        are xarray's.
    nodata : number or sequence of numbers, optional
        Entries equal to any of these are skipped.
    fill_value : number, optional
        The result of a slice with no values, in place of the NaN or the error.
    dtype : float dtype, optional
        That of the result, which is rounded to it once, from float64.
    min_count : int
        A slice with fewer values than this has none.
    return_count : bool
        Also return how many values each slice has.
    gain, offset : number or array_like, optional
        Take the median of ``x * gain + offset``, without making that array. Each is a number, or
        has the shape of the reduced axes as `axis` lists them. The result is a float.

    Returns
    -------
    median : array or scalar
        NaN for a slice with no values. Floats keep their dtype; other dtypes give float64 under
        "avg".
    median_index : array of int64
        Only with `return_index`. The positions of the lower and upper middle value along a last
        axis of 2, flat over the reduced axes, or -1 where there is none. Ties are broken as by a
        stable sort.
    count : array of int64
        Only with `return_count`. NaNs and what is skipped are not counted.

    Examples
    --------
    >>> fastgrad.nanmedian([[4.0, np.nan, 1.0], [7.0, 9.0, 8.0]], axis=1)
    array([2.5, 8. ])
    """


@public("x", "where", "gain", "offset", statistic=QUANTILE)
@done_by(_median, return_weight=False, skip_nan=False)
def median(
    x: Any,
    axis: int | Sequence[int] | None = None,
    *,
    keepdims: bool = False,
    mode: str = "avg",
    return_index: bool = False,
    where: Any = None,
    nodata: float | Sequence[float] | None = None,
    fill_value: float | None = None,
    dtype: Any = None,
    min_count: int = 1,
    return_count: bool = False,
    gain: Any = None,
    offset: Any = None,
) -> One | Several:
    """Take the exact median of each slice, or NaN if it holds a NaN that nothing skips.

    The parameters and the results are those of `nanmedian`, and so is the gradient.

    Examples
    --------
    >>> fastgrad.median([[4.0, np.nan, 1.0], [7.0, 9.0, 8.0]], axis=1)
    array([nan,  8.])
    """


@public("out_grad", "median_index")
def nanmedian_grad(
    out_grad: Any, median_index: Any, x_shape: Any, axis: int | Sequence[int] | None = None
) -> One:
    """Send the gradient of each median to its middle value, or half to each of two.

    Parameters
    ----------
    out_grad : array_like
        The gradient of the medians, with or without the kept axes.
    median_index : array_like of int
        From ``return_index=True``. A pair that starts with a negative is skipped.
    x_shape : tuple of int
        The shape of the `x` that was reduced.
    axis : int, sequence of int or None
        The axes that were reduced.

    Returns
    -------
    array
        The gradient of `x`. An integer gradient is halved toward zero.

    Examples
    --------
    >>> _, index = fastgrad.nanmedian([4.0, np.nan, 1.0], return_index=True)
    >>> fastgrad.nanmedian_grad(1.0, index, (3,))
    array([0.5, 0. , 0.5])
    """
    return select_grad(out_grad, median_index, None, as_shape(x_shape, "x_shape"), axis)


@public("x", "where", "weights", "gain", "offset", statistic=QUANTILE)
@done_by(_quantile, skip_nan=True)
def nanquantile(
    x: Any,
    q: Any,
    axis: int | Sequence[int] | None = None,
    *,
    keepdims: bool = False,
    method: str = "linear",
    return_index: bool = False,
    where: Any = None,
    nodata: float | Sequence[float] | None = None,
    fill_value: float | None = None,
    dtype: Any = None,
    weights: Any = None,
    min_count: int = 1,
    return_count: bool = False,
    gain: Any = None,
    offset: Any = None,
) -> One | Several:
    """Take quantiles of each slice, skipping NaNs. Several share one read of `x`.

    Parameters
    ----------
    x, axis, keepdims, where, nodata, fill_value, dtype, min_count, return_count, gain, offset
        As for `nanmedian`.
    q : float or 1-D sequence of float
        In [0, 1]. The axis of a sequence comes first in the result.
    method : str
        Any of NumPy's thirteen, such as "linear", "lower", "nearest", "hazen" or "inverted_cdf".
    weights : array_like, optional
        How much each entry counts, in the shape of `x` or of its reduced axes as `axis` lists
        them. Only for "inverted_cdf".
    return_index : bool
        Also return the positions and weights that `nanquantile_grad` needs.

    Returns
    -------
    quantile : array or scalar
        NaN for a slice with no values. Floats keep their dtype; other dtypes give float64 where
        the method interpolates.
    index : array of int64
        Only with `return_index`. The pair of positions, as for `nanmedian`.
    weight : array of float64
        Only with `return_index`. The share of the upper position.
    count : array of int64
        Only with `return_count`. It has no axis for `q`, and leaves out weights of 0.

    Examples
    --------
    >>> fastgrad.nanquantile([0.0, np.nan, 10.0, 20.0], [0.1, 0.9])
    array([ 2., 18.])
    """


@public("x", "where", "weights", "gain", "offset", statistic=QUANTILE)
@done_by(_quantile, skip_nan=False)
def quantile(
    x: Any,
    q: Any,
    axis: int | Sequence[int] | None = None,
    *,
    keepdims: bool = False,
    method: str = "linear",
    return_index: bool = False,
    where: Any = None,
    nodata: float | Sequence[float] | None = None,
    fill_value: float | None = None,
    dtype: Any = None,
    weights: Any = None,
    min_count: int = 1,
    return_count: bool = False,
    gain: Any = None,
    offset: Any = None,
) -> One | Several:
    """Take quantiles of each slice, or NaN if it holds a NaN that nothing skips.

    The parameters and the results are those of `nanquantile`, and so is the gradient.

    Examples
    --------
    >>> fastgrad.quantile([[0.0, 10.0], [0.0, np.nan]], 0.25, axis=1)
    array([2.5, nan])
    """


@public("out_grad", "index", "weight")
def nanquantile_grad(
    out_grad: Any, index: Any, weight: Any, x_shape: Any, axis: int | Sequence[int] | None = None
) -> One:
    """Share the gradient of each quantile between its two positions, and sum over `q`.

    Parameters
    ----------
    out_grad : array_like of float
        The gradient of the quantiles, with or without the kept axes.
    index, weight : array_like
        From ``return_index=True``. A pair that starts with a negative is skipped.
    x_shape : tuple of int
        The shape of the `x` that was reduced.
    axis : int, sequence of int or None
        The axes that were reduced.

    Returns
    -------
    array
        The gradient of `x`.

    Examples
    --------
    >>> _, index, weight = fastgrad.nanquantile([10.0, 0.0], 0.25, return_index=True)
    >>> fastgrad.nanquantile_grad(1.0, index, weight, (2,))
    array([0.25, 0.75])
    """
    check_weight(weight, "nanquantile")
    return select_grad(out_grad, index, weight, as_shape(x_shape, "x_shape"), axis)


def check_weight(weight: Any, source: str) -> None:
    if weight is None or getattr(weight, "requires_grad", False):
        fault = "is None" if weight is None else "requires grad"
        raise TypeError(f"weight {fault}; expected a constant array, as {source} returns it")
