"""`nanquantile`, `quantile` and the gradient that they share."""

from collections.abc import Sequence
from typing import Any

from fastgrad import _inputs
from fastgrad._core.dtypes import FLOAT64, ORDERED, check_dtype
from fastgrad._inputs.arguments import as_shape, check_option
from fastgrad._inputs.options import on_host
from fastgrad._math.order import METHODS
from fastgrad._ops.public import public
from fastgrad._ops.select_grad import select_grad
from fastgrad._ops.statistic import statistic


@public("x", "where", "weights")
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
) -> Any:
    """Take quantiles of each slice, skipping NaNs. Several share one read of `x`.

    Parameters
    ----------
    x, axis, keepdims, where, nodata, fill_value, dtype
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

    Examples
    --------
    >>> fastgrad.nanquantile([0.0, np.nan, 10.0, 20.0], [0.1, 0.9])
    array([ 2., 18.])
    """
    code = _method_code(method, weights)
    options = axis, keepdims, code, return_index, where, nodata, fill_value, dtype
    return statistic(x, as_q(q), *options, skip_nan=True, weighted=True, weights=weights)


@public("x", "where", "weights")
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
) -> Any:
    """Take quantiles of each slice, or NaN if it holds a NaN that nothing skips.

    Parameters
    ----------
    x, q, axis, keepdims, method, return_index, where, nodata, fill_value, dtype, weights
        As for `nanquantile`.

    Returns
    -------
    quantile, index, weight
        As for `nanquantile`. `nanquantile_grad` is the gradient of both.

    Examples
    --------
    >>> fastgrad.quantile([[0.0, 10.0], [0.0, np.nan]], 0.25, axis=1)
    array([2.5, nan])
    """
    code = _method_code(method, weights)
    options = axis, keepdims, code, return_index, where, nodata, fill_value, dtype
    return statistic(x, as_q(q), *options, skip_nan=False, weighted=True, weights=weights)


@public("out_grad", "index", "weight")
def nanquantile_grad(
    out_grad: Any, index: Any, weight: Any, x_shape: Any, axis: int | Sequence[int] | None = None
) -> Any:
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


def _method_code(method: Any, weights: Any) -> int:
    check_option(method, "method", METHODS)
    if weights is not None and method != "inverted_cdf":
        raise ValueError(
            f"method is {method!r}; expected 'inverted_cdf', the only one with weights"
        )
    return METHODS[method]


def check_weight(weight: Any, source: str) -> None:
    if weight is None or getattr(weight, "requires_grad", False):
        fault = "is None" if weight is None else "requires grad"
        raise TypeError(f"weight {fault}; expected a constant array, as {source} returns it")


def as_q(q: Any) -> float | tuple[float, ...]:
    """Python floats pass without NumPy, which `torch.compile` could not trace."""
    q = q if type(q) is float else on_host(q, "q")
    several = isinstance(q, (list, tuple))
    if not all(type(value) in (int, float) for value in (q if several else [q])):
        array = _inputs.asarray(q, "q")
        check_dtype(array.dtype, "q", ORDERED)
        if array.ndim > 1:
            raise ValueError(f"q has shape {array.shape}; expected a number or a 1-D sequence")
        q, several = array.astype(FLOAT64).tolist(), array.ndim == 1
    for value in q if several else [q]:
        if not 0 <= value <= 1:
            raise ValueError(f"q holds {value}; expected a number in [0, 1]")
    return tuple([float(value) for value in q]) if several else float(q)
