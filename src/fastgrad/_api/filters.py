"""`median_filter`, `quantile_filter`, and their gradient."""

from collections.abc import Sequence
from typing import Any

from fastgrad._api import public
from fastgrad._api.hints import One, Several
from fastgrad._api.medians import check_weight
from fastgrad._api.statistic import done_by, run
from fastgrad._core.records import Source, Windows
from fastgrad._inputs.arguments import as_shape, check_option
from fastgrad._inputs.footprints import as_window
from fastgrad._inputs.options import as_number, as_request
from fastgrad._math.order import WINDOW_METHODS
from fastgrad._math.positions import MODES
from fastgrad._math.statistics import QUANTILE
from fastgrad._ops.windows import select_windows, select_windows_grad

Ints = int | Sequence[int]


def _rank(array: Any) -> int:
    return len(array.shape if hasattr(array, "shape") else array.__cuda_array_interface__["shape"])


def filter_by(
    x: Any, mode: Any, cval: Any, method: Any, where: Any, nodata: Any, **options: Any
) -> Any:
    check_option(method, "method", WINDOW_METHODS)
    check_option(mode, "mode", MODES)
    window = [options.pop(name) for name in ("size", "footprint", "origin", "axes")]
    request = as_request(method=WINDOW_METHODS[method], **options)
    if cval is None:
        raise TypeError("cval is None; expected one real number")

    def windows_of(array: Any) -> Windows:
        return Windows(*as_window(_rank(array), *window), MODES[mode], as_number(cval, "cval"))

    return run(select_windows, Source(x, where, nodata), request, from_x=windows_of)


@public("x", "where", statistic=QUANTILE)
@done_by(filter_by)
def median_filter(
    x: Any,
    size: Ints | None = None,
    footprint: Any = None,
    *,
    mode: str = "reflect",
    cval: float = 0,
    origin: Ints = 0,
    axes: Ints | None = None,
    method: str = "higher",
    min_count: int = 1,
    where: Any = None,
    nodata: float | Sequence[float] | None = None,
    fill_value: float | None = None,
    dtype: Any = None,
    return_index: bool = False,
) -> One | Several:
    """Replace each element by the exact median of the window around it, skipping NaNs.

    On data with no NaN, the defaults give the result of `scipy.ndimage.median_filter`.

    Parameters
    ----------
    x, where, nodata, fill_value, dtype
        As for `nanmedian`.
    size : int or sequence of int
        The window's length along each of `axes`. Give either this or `footprint`.
    footprint : array_like of bool
        The cells that belong to the window, with an axis for each of `axes`.
    mode : {"reflect", "mirror", "nearest", "wrap", "constant", "shrink"}
        What lies beyond the edges, with SciPy's meaning. "shrink" skips it.
    cval : number
        What lies there under "constant".
    origin : int or sequence of int
        The window of element ``i`` starts at ``i - (size // 2 + origin)``.
    axes : int, sequence of int or None
        The axes that the window spans. None is all of them.
    method : {"higher", "lower", "midpoint", "linear", "nearest"}
        What to give for an even count of values.
    min_count : int
        A window with fewer values counts as having none.
    return_index : bool
        Also return the positions and weights that `quantile_filter_grad` needs.

    Returns
    -------
    median : array
        In the shape of `x`, with the dtype that `nanquantile` gives.
    index : array of int64
        Only with `return_index`. The lower and the upper value's position along a last axis of 2,
        flat in all of `x`. It is -1 for `cval`, and where there is no value.
    weight : array of float64
        Only with `return_index`. The share of the upper position.

    Examples
    --------
    >>> fastgrad.median_filter([1.0, 9.0, 2.0, np.nan, 3.0], 3)
    array([1., 2., 9., 3., 3.])
    """


@public("x", "where", statistic=QUANTILE)
@done_by(filter_by)
def quantile_filter(
    x: Any,
    q: float | Sequence[float],
    size: Ints | None = None,
    footprint: Any = None,
    *,
    mode: str = "reflect",
    cval: float = 0,
    origin: Ints = 0,
    axes: Ints | None = None,
    method: str = "linear",
    min_count: int = 1,
    where: Any = None,
    nodata: float | Sequence[float] | None = None,
    fill_value: float | None = None,
    dtype: Any = None,
    return_index: bool = False,
) -> One | Several:
    """Replace each element by a quantile of the window around it, skipping NaNs.

    `q` is in [0, 1], and the axis of several comes first in the results. All else is as for
    `median_filter`, but the default `method` is "linear".

    Examples
    --------
    >>> fastgrad.quantile_filter([0.0, 4.0, 8.0, 20.0], 0.25, 3, mode="shrink")
    array([ 1.,  2.,  6., 11.])
    """


@public("out_grad", "index", "weight")
def quantile_filter_grad(
    out_grad: Any, index: Any, weight: Any, *, x_shape: Sequence[int] | None = None
) -> One:
    """Share the gradient of each window's result between its two positions.

    Parameters
    ----------
    out_grad : array_like of float
        The gradient of the result of a filter or of a moving statistic.
    index, weight : array_like
        From ``return_index=True``. Each negative position is skipped.
    x_shape : sequence of int, optional
        The shape of `x`. It is needed where `q` had an axis.

    Returns
    -------
    array
        The gradient of `x`. Its terms are added in C order, on every device.

    Examples
    --------
    >>> _, index, weight = fastgrad.median_filter([1.0, 9.0, 2.0, 3.0], 3, return_index=True)
    >>> fastgrad.quantile_filter_grad(np.ones(4), index, weight)
    array([1., 0., 1., 2.])
    """
    check_weight(weight, "median_filter")
    shape = None if x_shape is None else as_shape(x_shape, "x_shape")
    return select_windows_grad(out_grad, index, weight, shape, False)
