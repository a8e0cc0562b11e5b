"""`nanmedian`, `median` and the gradient that they share."""

from collections.abc import Sequence
from typing import Any

from fastgrad._inputs.arguments import as_shape, check_option
from fastgrad._math.order import LOWER, MIDPOINT
from fastgrad._ops.public import public
from fastgrad._ops.select_grad import select_grad
from fastgrad._ops.statistic import statistic

MODES = {"avg": MIDPOINT, "min": LOWER}


@public("x", "where")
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
) -> Any:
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

    Returns
    -------
    median : array or scalar
        NaN for a slice with no values. Floats keep their dtype; other dtypes give float64 under
        "avg".
    median_index : array of int64
        Only with `return_index`. The positions of the lower and upper middle value along a last
        axis of 2, flat over the reduced axes, or -1 where there is none. Ties are broken as by a
        stable sort.

    Examples
    --------
    >>> fastgrad.nanmedian([[4.0, np.nan, 1.0], [7.0, 9.0, 8.0]], axis=1)
    array([2.5, 8. ])
    """
    check_option(mode, "mode", MODES)
    options = axis, keepdims, MODES[mode], return_index, where, nodata, fill_value, dtype
    return statistic(x, 0.5, *options, skip_nan=True, weighted=False)


@public("x", "where")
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
) -> Any:
    """Take the exact median of each slice, or NaN if it holds a NaN that nothing skips.

    Parameters
    ----------
    x, axis, keepdims, mode, return_index, where, nodata, fill_value, dtype
        As for `nanmedian`.

    Returns
    -------
    median, median_index
        As for `nanmedian`. `nanmedian_grad` is the gradient of both.

    Examples
    --------
    >>> fastgrad.median([[4.0, np.nan, 1.0], [7.0, 9.0, 8.0]], axis=1)
    array([nan,  8.])
    """
    check_option(mode, "mode", MODES)
    options = axis, keepdims, MODES[mode], return_index, where, nodata, fill_value, dtype
    return statistic(x, 0.5, *options, skip_nan=False, weighted=False)


@public("out_grad", "median_index")
def nanmedian_grad(
    out_grad: Any, median_index: Any, x_shape: Any, axis: int | Sequence[int] | None = None
) -> Any:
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
