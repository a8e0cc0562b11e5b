"""`group_nanmedian`, `group_nanquantile` and the gradient that they share."""

from collections.abc import Sequence
from typing import Any

from fastgrad import _inputs
from fastgrad._inputs.arguments import as_flag, as_int, as_shape, check_option
from fastgrad._inputs.options import as_number
from fastgrad._inputs.origins import HOST, origin, unwrap
from fastgrad._math.order import METHODS
from fastgrad._ops.groups import select_groups, select_groups_grad
from fastgrad._ops.libraries import library_for
from fastgrad._ops.median import MODES
from fastgrad._ops.primitive import Quantiles
from fastgrad._ops.public import public
from fastgrad._ops.quantile import as_q, check_weight
from fastgrad._ops.results import as_float_name
from fastgrad._ops.statistic import opened, with_units


@public("x", "labels", "where")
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
) -> Any:
    """Take the exact median of each group of each slice, skipping NaNs.

    Parameters
    ----------
    x, mode, where, nodata, fill_value, dtype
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

    Returns
    -------
    median : array
        With an axis of groups in place of the first reduced axis. An absent group has no values.
    index : array of int64
        Only with `return_index`. The pair of positions, flat over the reduced axes.
    weight : array of float64
        Only with `return_index`. The share of the upper position.

    Examples
    --------
    >>> fastgrad.group_nanmedian([2.0, 4.0, 9.0], [1, 1, 2], num_groups=4)
    array([nan,  3.,  9., nan])
    """
    check_option(mode, "mode", MODES)
    options = num_groups, MODES[mode], where, nodata, fill_value, dtype, return_index
    return _grouped(x, 0.5, labels, axis, *options)


@public("x", "labels", "where")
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
) -> Any:
    """Take quantiles of each group of each slice, skipping NaNs.

    Parameters
    ----------
    q, method
        As for `nanquantile`. The axis of a sequence of `q` comes first in the result.
    x, labels, axis, num_groups
        As for `group_nanmedian`, and so are the other keywords.

    Returns
    -------
    quantile, index, weight
        As for `group_nanmedian`.

    Examples
    --------
    >>> fastgrad.group_nanquantile([0.0, 7.0, 10.0], [0.1, 1], [0, 1, 0])
    array([[ 1.,  7.],
           [10.,  7.]])
    """
    check_option(method, "method", METHODS)
    options = num_groups, METHODS[method], where, nodata, fill_value, dtype, return_index
    return _grouped(x, as_q(q), labels, axis, *options)


@public("out_grad", "index", "weight")
def group_nanquantile_grad(
    out_grad: Any, index: Any, weight: Any, x_shape: Any, axis: int | Sequence[int] | None = None
) -> Any:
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


def _count_groups(labels: Any, num_groups: Any) -> int:
    if num_groups is None:
        largest = library_for([labels]).largest(labels, "labels")
        if largest is None:
            raise ValueError("labels is lazy or traced, so its largest is unknown; pass num_groups")
        return max(largest + 1, 0)
    if (count := as_int(num_groups, "num_groups")) < 0:
        raise ValueError(f"num_groups is {count}; expected 0 or more")
    return count


def _grouped(
    x: Any,
    q: Quantiles,
    labels: Any,
    axis: Any,
    num_groups: Any,
    method: int,
    where: Any,
    nodata: Any,
    fill_value: Any,
    dtype: Any,
    return_index: Any,
) -> Any:
    if origin(unwrap(labels)) == HOST:
        labels = _inputs.as_labels(labels)
    locates, count = as_flag(return_index, "return_index"), _count_groups(labels, num_groups)
    x, where, nodata, unit = opened(x, where, nodata, method, dtype, axis)
    results = as_number(fill_value, "fill_value"), as_float_name(dtype), locates
    found = select_groups(x, labels, where, q, axis, count, method, nodata, *results)
    found = with_units("group_nanquantile", found, unit)
    return tuple(found) if locates else found[0]
