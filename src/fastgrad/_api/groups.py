"""`group_nanmedian`, `group_nanquantile` and the gradient that they share."""

from collections.abc import Sequence
from typing import Any

from fastgrad import _inputs
from fastgrad._api import public
from fastgrad._api.hints import One, Several
from fastgrad._api.medians import check_weight, median_method, quantile_method
from fastgrad._api.statistic import done_by, run, take_source
from fastgrad._inputs.arguments import as_int, as_shape
from fastgrad._inputs.options import as_request
from fastgrad._inputs.origins import HOST, origin, unwrap
from fastgrad._math.statistics import QUANTILE
from fastgrad._ops.groups import select_groups, select_groups_grad
from fastgrad._ops.primitive import library_for


def plain_labels(labels: Any) -> Any:
    return _inputs.as_labels(labels) if origin(unwrap(labels)) == HOST else labels


def count_groups(labels: Any, num_groups: Any) -> int:
    if num_groups is None:
        largest = library_for([labels]).largest(labels, "labels")
        if largest is None:
            raise ValueError("labels is lazy or traced, so its largest is unknown; pass num_groups")
        return max(largest + 1, 0)
    if (count := as_int(num_groups, "num_groups")) < 0:
        raise ValueError(f"num_groups is {count}; expected 0 or more")
    return count


def _by_groups(**options: Any) -> Any:
    if "mode" in options:
        method = median_method(options.pop("mode"))
    else:
        method = quantile_method(options.pop("method"))
    options["labels"] = plain_labels(options["labels"])
    options["num_groups"] = count_groups(options["labels"], options["num_groups"])
    source = take_source(options)
    return run(select_groups, source, as_request(method=method, **options))


@public("x", "labels", "where", "source", statistic=QUANTILE)
@done_by(_by_groups)
def group_nanmedian(
    x: Any,
    labels: Any,
    axis: int | Sequence[int] | None = None,
    *,
    num_groups: int | None = None,
    mode: str = "avg",
    where: Any = None,
    nodata: float | Sequence[float] | None = None,
    fill_value: float | None = None,
    dtype: Any = None,
    return_index: bool = False,
    min_count: int = 1,
    return_count: bool = False,
    source: Any = None,
) -> One | Several:
    """Take the exact median of each group of each slice, skipping NaNs.

    Parameters
    ----------
    x, mode, where, nodata, fill_value, dtype, min_count, return_count
        As for `nanmedian`.
    labels : array_like of int
        Each entry's group, in the shape of the reduced axes. A negative label is skipped.
    axis : int, sequence of int or None
        The axes to reduce, at least one. None reduces all.
    num_groups : int, optional
        Every label is under this. It defaults to the largest label plus 1, and must be given for
        labels that are lazy or traced.
    return_index : bool
        Also return the positions and weights that `group_nanquantile_grad` needs.
    source : array_like of int, optional
        The position along the one reduced axis that each label is for. The result is that of
        ``np.take(x, source, axis)``, so one entry can be in many groups.

    Returns
    -------
    median : array
        With an axis of groups in place of the first reduced axis. An absent group has no values.
    index : array of int64
        Only with `return_index`. The pair of positions, flat over the reduced axes.
    weight : array of float64
        Only with `return_index`. The share of the upper position.
    count : array of int64
        Only with `return_count`. How many values each group has.

    Examples
    --------
    >>> fastgrad.group_nanmedian([2.0, 4.0, 9.0], [1, 1, 2], num_groups=4)
    array([nan,  3.,  9., nan])
    """


@public("x", "labels", "where", "source", statistic=QUANTILE)
@done_by(_by_groups)
def group_nanquantile(
    x: Any,
    q: Any,
    labels: Any,
    axis: int | Sequence[int] | None = None,
    *,
    num_groups: int | None = None,
    method: str = "linear",
    where: Any = None,
    nodata: float | Sequence[float] | None = None,
    fill_value: float | None = None,
    dtype: Any = None,
    return_index: bool = False,
    min_count: int = 1,
    return_count: bool = False,
    source: Any = None,
) -> One | Several:
    """Take quantiles of each group of each slice, skipping NaNs.

    `q` and `method` are as for `nanquantile`, and the axis of a sequence of `q` comes first in the
    result. The other parameters, and the results, are those of `group_nanmedian`.

    Examples
    --------
    >>> fastgrad.group_nanquantile([0.0, 7.0, 10.0], [0.1, 1], [0, 1, 0])
    array([[ 1.,  7.],
           [10.,  7.]])
    """


@public("out_grad", "index", "weight")
def group_nanquantile_grad(
    out_grad: Any, index: Any, weight: Any, x_shape: Any, axis: int | Sequence[int] | None = None
) -> One:
    """Share the gradient of each group's median or quantile between its two positions.

    Parameters
    ----------
    out_grad : array_like of float
        The gradient of the result, in its shape.
    index, weight, x_shape, axis
        As for `nanquantile_grad`.

    Returns
    -------
    array
        The gradient of `x`.

    Examples
    --------
    >>> _, index, weight = fastgrad.group_nanmedian([2.0, 9.0, 4.0], [0, 1, 0], return_index=True)
    >>> fastgrad.group_nanquantile_grad([1.0, 3.0], index, weight, (3,))
    array([0.5, 3. , 0.5])
    """
    check_weight(weight, "group_nanquantile")
    return select_groups_grad(out_grad, index, weight, as_shape(x_shape, "x_shape"), axis)
