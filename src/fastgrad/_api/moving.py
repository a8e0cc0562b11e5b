"""`move_median`, `move_quantile`, `move_mad`, and the gradient of the last."""

from collections.abc import Sequence
from typing import Any

from fastgrad._api import public
from fastgrad._api.filters import filter_by
from fastgrad._api.groups import plain_labels
from fastgrad._api.hints import One, Several
from fastgrad._api.robust import as_scale
from fastgrad._api.statistic import done_by, run, take_source
from fastgrad._core.records import Recipe, Series
from fastgrad._inputs.arguments import as_flag, as_int, check_option
from fastgrad._inputs.coordinates import CLOSED, in_ticks
from fastgrad._inputs.options import as_request
from fastgrad._math.order import WINDOW_METHODS
from fastgrad._math.statistics import MOVING_MAD, QUANTILE
from fastgrad._ops import series
from fastgrad._ops.primitive import library_for
from fastgrad._ops.windows import select_windows_grad


def _take_series(arguments: dict[str, Any]) -> Series:
    """Take its options out of the arguments, and settle `by` and `min_count`."""
    window, closed, least = arguments.pop("window"), arguments.pop("closed"), arguments["min_count"]
    check_option(closed, "closed", CLOSED)
    arguments["labels"] = plain_labels(arguments["labels"])
    arguments["by"], window, timed = in_ticks(arguments["by"], window)
    if arguments["by"] is not None:
        least = 1 if least is None else least
    elif closed != "right":
        raise ValueError(f"closed is {closed!r}, but by is not given; expected 'right'")
    elif not 1 <= (least := window if least is None else as_int(least, "min_count")) <= window:
        raise ValueError(f"min_count is {least}; expected 1 to {window}, the window")
    arguments["min_count"], center = least, as_flag(arguments.pop("center"), "center")
    return Series(as_int(arguments.pop("axis"), "axis"), window, center, closed, timed)


def _move(method: Any, **arguments: Any) -> Any:
    line, source = _take_series(arguments), take_source(arguments)
    if source.by is None and source.labels is None:
        origin = 0 if line.center else (line.window - 1) // 2
        window = {"size": line.window, "footprint": None, "origin": origin, "axes": line.along}
        return filter_by(
            source.x, "shrink", 0, method, source.where, source.nodata, **window, **arguments
        )
    check_option(method, "method", WINDOW_METHODS)
    return run(
        series.select_series,
        source,
        as_request(method=WINDOW_METHODS[method], **arguments),
        _held(line),
    )


def _held(line: Series) -> Series:
    """An operator holds no larger count."""
    return line._replace(window=min(line.window, 2**63 - 1)) if type(line.window) is int else line


def _mad(scale: Any, **arguments: Any) -> Any:
    line, source = _take_series(arguments), take_source(arguments)
    return run(
        series.move_mad, source, as_request(**arguments), _held(line), Recipe(as_scale(scale))
    )


def _gradient_of_mad(out_grad: Any, **arguments: Any) -> Any:
    _, index, weight = _mad(return_index=True, **arguments)
    return library_for([index]).apply(select_windows_grad, [out_grad, index, weight, None, True])


@public("x", "where", "by", "labels", statistic=QUANTILE)
@done_by(_move, method="midpoint")
def move_median(
    x: Any,
    window: Any,
    min_count: int | None = None,
    axis: int = -1,
    *,
    center: bool = False,
    by: Any = None,
    closed: str = "right",
    labels: Any = None,
    where: Any = None,
    nodata: float | Sequence[float] | None = None,
    fill_value: float | None = None,
    dtype: Any = None,
    return_index: bool = False,
) -> One | Several:
    """Take the exact median of a window that moves along one axis, as bottleneck does.

    Parameters
    ----------
    x, where, nodata, fill_value, dtype
        As for `nanmedian`.
    window : int, or a length in the terms of `by`
        Its length. It ends at each element, and shrinks at the edges.
    min_count : int, optional
        A window with fewer values counts as having none. It defaults to `window`, or to 1
        with `by`.
    axis : int
        The axis that the window moves along.
    center : bool
        Start the window of element ``i`` at ``i - window // 2`` instead, as pandas does.
    by : array_like of numbers or times, optional
        The coordinate of each entry along the axis, which must not fall. The window of entry ``i``
        then has the entries ``j <= i`` with ``by[i] - window < by[j]``.
    closed : {"right", "left", "both", "neither"}
        Which ends belong to a window that goes `by` a coordinate, as in pandas.
    labels : array_like of int, optional
        One for each entry along the axis, in any order. The entries of each label are a series of
        their own, and each result stays at its entry's place. A negative label has no values.
    return_index : bool
        As for `median_filter`.

    Returns
    -------
    median, index, weight
        As for `median_filter`. The middle pair is averaged, so integers give float64.

    Examples
    --------
    >>> fastgrad.move_median([1.0, 9.0, 2.0, np.nan, 3.0], 3, min_count=2)
    array([nan, 5. , 2. , 5.5, 2.5])
    """


@public("x", "where", "by", "labels", statistic=QUANTILE)
@done_by(_move)
def move_quantile(
    x: Any,
    q: float | Sequence[float],
    window: Any,
    min_count: int | None = None,
    axis: int = -1,
    *,
    method: str = "linear",
    center: bool = False,
    by: Any = None,
    closed: str = "right",
    labels: Any = None,
    where: Any = None,
    nodata: float | Sequence[float] | None = None,
    fill_value: float | None = None,
    dtype: Any = None,
    return_index: bool = False,
) -> One | Several:
    """Take a quantile of a window that moves along one axis.

    `q` and `method` are as for `quantile_filter`. The other parameters, and the results, are those
    of `move_median`.

    Examples
    --------
    >>> fastgrad.move_quantile([0.0, 4.0, 8.0, 20.0], 1, 2)
    array([nan,  4.,  8., 20.])
    """


@public("x", "where", "by", "labels", statistic=MOVING_MAD)
@done_by(_mad)
def move_mad(
    x: Any,
    window: Any,
    min_count: int | None = None,
    axis: int = -1,
    *,
    scale: float | str = 1.0,
    center: bool = False,
    by: Any = None,
    closed: str = "right",
    labels: Any = None,
    where: Any = None,
    nodata: float | Sequence[float] | None = None,
) -> One:
    """Take the median absolute deviation of a window that moves, about the window's own median.

    `scale` is as for `nanmad`, and each result has the bits of `nanmad` of its window. The other
    parameters, and so the windows, are those of `move_median`.

    Examples
    --------
    >>> fastgrad.move_mad([1.0, 9.0, 2.0, 4.0, 3.0], 3)
    array([nan, nan,  1.,  2.,  1.])
    """


@public("x", "out_grad", "where", "by", "labels")
@done_by(_gradient_of_mad)
def move_mad_grad(
    out_grad: Any,
    x: Any,
    window: Any,
    min_count: int | None = None,
    axis: int = -1,
    *,
    scale: float | str = 1.0,
    center: bool = False,
    by: Any = None,
    closed: str = "right",
    labels: Any = None,
    where: Any = None,
    nodata: float | Sequence[float] | None = None,
) -> One:
    """Add up the gradients that `nanmad_grad` gives for each window of `move_mad`.

    `out_grad` has the shape of `x`. The other parameters are those of the forward call.

    Examples
    --------
    >>> fastgrad.move_mad_grad(np.ones(4), [1.0, 9.0, 2.0, 4.0], 3)
    array([-1.,  0.,  0.,  1.])
    """
