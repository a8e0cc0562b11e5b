"""`topk`, which makes the positions that `take_along_axis` follows."""

from typing import Any

from fastgrad._api import public
from fastgrad._api.hints import TopK, gives_top
from fastgrad._inputs.arguments import as_flag, as_int
from fastgrad._ops.topk import select_top


@gives_top
@public("x")
def topk(x: Any, k: int, axis: int = -1, *, largest: bool = True) -> TopK:
    """Take the `k` largest or least values along one axis, in order, with their positions.

    Equal values go by position, lowest first. A NaN is larger than any number. The gradient is
    `take_along_axis_grad`, given the positions.

    Parameters
    ----------
    x : array_like
        Bools, integers or floats.
    k : int
        From 0 to the length of `axis`.
    axis : int
        The axis to choose along.
    largest : bool
        If false, take the least values, the least one first.

    Returns
    -------
    values : array
        With `k` in place of the length of `axis`.
    index : array of int64
        Their positions along `axis`.

    Examples
    --------
    >>> fastgrad.topk([3, 9, 1, 9], 3)
    TopK(values=array([9, 9, 3]), index=array([1, 3, 0]))
    """
    options = as_int(k, "k"), as_int(axis, "axis"), as_flag(largest, "largest")
    return TopK(*select_top(x, *options))
