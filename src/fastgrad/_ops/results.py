"""What every statistic does with its results: allocating them, and delivering them.

A kernel only fills arrays, and counts the values of each slice. All that follows from too few
values, such as a mask, a `fill_value` or an error, is done here.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastgrad._core import dtypes
from fastgrad._core.backend import MOST_COUNTED, Backend, Selected
from fastgrad._core.records import LOWER, Array, Quantiles, Request, Result, Shape, Spec, Statistic
from fastgrad._core.shapes import reduced_shape
from fastgrad._inputs.arguments import as_axes
from fastgrad._inputs.options import cast_option
from fastgrad._inputs.sources import check_where
from fastgrad._math.order import interpolates
from fastgrad._ops.primitive import Call, OfStatistic, batch_shape
from fastgrad._runtime.plans import StandIn

_FLOATS = "a float dtype"


def q_shape(q: Quantiles) -> Shape:
    return (len(q),) if isinstance(q, tuple) else ()


def result_dtype(of_x: np.dtype, request: Request) -> np.dtype:
    if request.dtype is None:
        return dtypes.FLOAT64 if interpolates(request.method) and not dtypes.has_nan(of_x) else of_x
    if dtypes.is_time(of_x):
        raise TypeError(
            f"dtype is {request.dtype!r}; expected None, since x of {of_x} keeps its dtype"
        )
    return dtypes.dtype_named(request.dtype)


def result_specs(
    statistic: Statistic, shape: Shape, of_x: np.dtype, request: Request
) -> tuple[Spec | None, ...]:
    """Describe each result, or give None if it is not wanted. `shape` is that of the slices."""
    dtype = result_dtype(dtypes.check_dtype(of_x, "x", statistic.dtypes), request)

    def spec_of(each: Result) -> Spec:
        lead = () if each.is_count else q_shape(request.q)
        return Spec((*lead, *shape, *each.tail), dtype if each.dtype is None else each.dtype)

    return tuple(spec_of(each) if each.is_wanted(request) else None for each in statistic.results)


_remembered_specs = functools.lru_cache(256)(result_specs)


class Outputs(NamedTuple):
    """The arrays that a kernel is to fill, and what is then to be done with them."""

    statistic: Statistic
    arrays: list[Array]  # None for a result that is not wanted
    counts: Array  # None unless something depends on them
    masked: bool
    fill: np.ndarray | None
    min_count: int

    @property
    def selected(self) -> Selected:
        """Return the arrays of a quantile, as its kernels take them."""
        return Selected(self.arrays[0], self.arrays[1], self.arrays[2], self.counts)


def allocate(
    backend: Backend,
    statistic: Statistic,
    shape: Shape,
    of_x: np.dtype,
    request: Request,
    masked: bool,
) -> Outputs:
    is_large = type(request.q) is tuple and len(request.q) > 64  # and so not worth remembering
    specs: Any = (result_specs if is_large else _remembered_specs)(statistic, shape, of_x, request)
    arrays, least = [s and backend.empty(*s) for s in specs], min(request.min_count, 2**62)
    counts = arrays[-1] if request.return_count else None
    fill = cast_option(request.fill_value, specs[0].dtype, "fill_value")
    if counts is None and (masked or fill is not None or least > 1):
        # On CUDA, the count of a formula does not stop at the most that an int8 holds.
        is_narrow = least <= (1 if statistic.formula else MOST_COUNTED)
        counts = backend.empty(shape, dtypes.INT8 if is_narrow else dtypes.INT64)
    return Outputs(statistic, arrays, counts, masked, fill, least)


def _blank(result: Result, dtype: np.dtype) -> float:
    return dtypes.blank_of(dtype) if result.blank is None else result.blank


def fill_blank(backend: Backend, out: Outputs) -> bool:
    """Stand in for a kernel, where `x` or the results have no entries at all."""
    for result, array in zip(out.statistic.results, out.arrays, strict=True):
        if array is not None:
            backend.copy(array, backend.constant(_blank(result, array.dtype), array.dtype))
    if out.counts is not None:
        backend.copy(out.counts, backend.constant(0, out.counts.dtype))
    return out.arrays[0].size > 0


def no_values(part: str, dtype: np.dtype, option: str = _FLOATS, least: int = 1) -> ValueError:
    lack, need = ("no", "a value") if least == 1 else ("under min_count", f"{least} values")
    return ValueError(
        f"x has a {part} with {lack} values, and the result's dtype {dtype} has no NaN; "
        f"expected {need} in every {part}, an x of floats, a fill_value, or {option}"
    )


def _fill_short(backend: Backend, out: Outputs) -> None:
    """Give each slice with too few values the results of one that has none."""
    values, slices = out.arrays[0], out.counts.size
    for result, array in zip(out.statistic.results, out.arrays, strict=True):
        fill = out.fill if array is values else None
        if fill is None and array is not None and out.min_count > 1 and not result.is_count:
            fill = np.array(_blank(result, array.dtype), array.dtype)
        if fill is not None:
            tail = math.prod(result.tail)
            in_three = array.reshape((array.size // (slices * tail), slices, tail))
            backend.fill_short(in_three, out.counts, out.min_count, fill)


def deliver(
    backend: Backend,
    out: Outputs,
    any_empty: bool,
    part: str = "slice",
    option: str = _FLOATS,
    gaps: Any = False,
) -> tuple[Any, ...]:
    """Return the results as the caller's kind of array, or for NumPy as scalars if they are 0-d.

    `part` and `option` word an error. A mask covers the `gaps` too, although they have values.
    """
    statistic, arrays, counts, masked, fill, least = out
    values = arrays[0]
    if counts is not None and values.size:
        _fill_short(backend, out)
    if least > 1 and values.size and fill is None and not dtypes.has_nan(values.dtype):
        any_empty = backend.to_host(counts).min() < least
    if any_empty and fill is None and not (masked or dtypes.has_nan(values.dtype)):
        raise no_values(part, values.dtype, option, least)
    mask, delivered = masked and (counts >= 0) & (counts < least) | gaps, arrays.copy()
    for nth, array in enumerate(arrays):
        if array is not None:
            result, array = statistic.results[nth], backend.export(array)
            if masked and result.dtype is None:
                array = np.ma.MaskedArray(array, np.broadcast_to(mask, array.shape).copy())
            if isinstance(array, (np.ndarray, StandIn)) and not array.ndim and result.is_scalar:
                array = array[()]
            delivered[nth] = array
    return tuple(delivered)


def count_values(backend: Backend, kernel: Any, shape: Shape, x: Array, *others: Any) -> Array:
    """Count in a pass of its own. `others` are the kernel's `where`, selection and any groups."""
    where, selection, *groups = others
    least = selection._replace(q=(0.0,), method=LOWER, skip_nan=True, dtype=None)
    counts = backend.empty(shape, dtypes.INT64)
    values = backend.empty((1, *shape), dtypes.native(x.dtype))
    if counts.size:
        kernel(Selected(values, counts=counts), x, where, least, *groups)
    return counts


def declare_results(primitive: OfStatistic, shape_for: Callable[[Call], Shape]) -> None:
    """Give it the rule `results`, from the shape of its slices."""

    @primitive.rule("results")
    def _(call: Call) -> tuple[Spec | None, ...]:
        request = primitive.records_of(vars(call))[1]
        return result_specs(primitive.statistic, shape_for(call), call.x.dtype, request)


def kept_shape(call: Call) -> Shape:
    return reduced_shape(call.x.shape, as_axes(call.axis, len(call.x.shape)), call.keepdims)


def batched_where(call: Call) -> Any:
    """`x` and `where` have one more leading axis. Let the one still broadcast to the other."""
    if call.where is None:
        return None
    check_where(tuple(call.where.shape[1:]), tuple(call.x.shape[1:]))
    return call.where.reshape(batch_shape(call.where.shape, len(call.x.shape) - 1))


def batched_slices(call: Call) -> dict[str, Any]:
    axes = as_axes(call.axis, len(call.x.shape) - 1)
    return {"where": batched_where(call), "axis": [1 + axis for axis in axes]}
