"""`segment_reduce` and its gradient."""

from typing import Any

from fastgrad._api import public
from fastgrad._api.groups import count_groups, plain_labels
from fastgrad._api.hints import One, gives_several
from fastgrad._inputs.arguments import as_flag, check_option
from fastgrad._inputs.options import as_number
from fastgrad._math.reducers import REDUCERS
from fastgrad._ops.segments import reduce_segments, reduce_segments_grad

_REDUCTIONS = ("add", "mean", "min", "max")


@public("x", "labels", "source", "weights")
def segment_reduce(
    x: Any,
    labels: Any,
    reduce: str = "add",
    *,
    num_groups: int | None = None,
    source: Any = None,
    weights: Any = None,
    fill_value: float = 0,
    deterministic: bool = False,
) -> One:
    """Gather rows of `x`, weigh them, and reduce them by label, with no array of the terms.

    Term ``e`` is ``x[source[e]] * weights[e]``, rounded to the dtype of `x`.

    Parameters
    ----------
    x : array_like
        Its rows lie along axis 0.
    labels : array_like of int
        Each term's group, in any order. A negative label skips its term.
    reduce : {"add", "mean", "min", "max"}
        As for `scatter_nd`, whose bits the result has.
    num_groups : int, optional
        As for `group_nanmedian`.
    source : array_like of int, optional
        Each term's row of `x`. Negative ones count from the end. By default each row is a term.
    weights : array_like, optional
        One for each term, or one for each term and each place on the next axes of `x`. They are
        cast to the dtype of `x`, which must be a float.
    fill_value : number
        The result for a group with no terms.
    deterministic : bool
        Promise the CPU's order of additions on CUDA, which today's kernels keep in any case.

    Returns
    -------
    array
        Of shape ``(num_groups, *x.shape[1:])``.

    Examples
    --------
    >>> x = [[1.0, 2.0], [10.0, 20.0]]
    >>> fastgrad.segment_reduce(x, [2, 0, 2], source=[0, 1, 1], weights=[1, 1, 0.5])
    array([[10., 20.],
           [ 0.,  0.],
           [ 6., 12.]])
    """
    check_option(reduce, "reduce", _REDUCTIONS)
    as_flag(deterministic, "deterministic")
    if (fill := as_number(fill_value, "fill_value")) is None:
        raise TypeError("fill_value is None; expected one real number")
    labels = plain_labels(labels)
    groups = count_groups(labels, num_groups)
    return reduce_segments(x, weights, labels, source, None, None, reduce, groups, fill)


@gives_several
@public("out_grad", "x", "labels", "source", "weights")
def segment_reduce_grad(
    out_grad: Any,
    x: Any,
    labels: Any,
    reduce: str = "add",
    *,
    source: Any = None,
    weights: Any = None,
) -> tuple[One, One | None]:
    """Split the gradient of `segment_reduce` between `x` and the weights.

    Tied minima or maxima share evenly, and a term that is skipped gets nothing.

    Parameters
    ----------
    out_grad : array_like
        The gradient of the result of `segment_reduce`, with a row for each group.
    x, labels, reduce, source, weights
        As given to `segment_reduce`.

    Returns
    -------
    x_grad : array
        With the shape of `x`.
    weights_grad : array or None
        With the shape of `weights`, if those are given.

    Examples
    --------
    >>> fastgrad.segment_reduce_grad([1.0], [3.0, 5.0], [0, 0], source=[1, 1], weights=[1, 2])
    (array([0., 3.]), array([5., 5.]))
    """
    check_option(reduce, "reduce", _REDUCTIONS)
    tied = (x, weights) if REDUCERS[reduce].compares else (None, None)
    arguments = out_grad, x, weights, plain_labels(labels), source, *tied, reduce
    x_grad = reduce_segments_grad(*arguments, "x")
    return x_grad, None if weights is None else reduce_segments_grad(*arguments, "weights")
