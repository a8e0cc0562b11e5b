"""The medians and quantiles of pandas' windows and groups.

pandas has dealt with infinities, dtypes and keys by the time that it calls its compiled loops.
"""

import functools
from typing import Any

import numpy as np

import fastgrad
from fastgrad._accelerate import gains
from fastgrad._accelerate.arrays import exceeds_floats, require_plain
from fastgrad._accelerate.gains import per_entry
from fastgrad._accelerate.seams import Attribute, Code, Undo
from fastgrad._core.backend import Spans
from fastgrad._inputs.options import as_request
from fastgrad._math.order import WINDOW_METHODS
from fastgrad._ops.series import select_spans
from fastgrad.numpy._answers import Left, plain


def _between(values: np.ndarray, index: np.ndarray, share: np.ndarray) -> np.ndarray:
    """Interpolate as pandas does. The positions are along the last axis of `values`."""
    lines = values.reshape((1,) * (share.ndim - values.ndim) + values.shape)
    low, high = (np.take_along_axis(lines, index[..., end], -1).astype(float) for end in (0, 1))
    low[index[..., 0] < 0] = np.nan
    with np.errstate(all="ignore"):
        return np.where(share == 0, low, low + (high - low) * share)


def _spans(values: Any, start: np.ndarray, end: np.ndarray) -> Spans:
    if require_plain(values).dtype != float or not start.dtype == end.dtype == np.int64:
        raise Left("another dtype")
    if not (values.ndim == 1 and values.shape == start.shape == end.shape):
        raise Left("a step")
    lengths = end - start
    falls = (start[1:] < start[:-1]).any() or (end[1:] < end[:-1]).any()
    if falls or start[0] < 0 or end[-1] > len(values) or lengths.min() < 0:
        raise Left("windows that move back")
    return Spans(np.ascontiguousarray(start), np.ascontiguousarray(end), int(lengths.max()))


def _roll_quantile(
    values: Any, start: Any, end: Any, minp: int, quantile: Any, interpolation: str
) -> np.ndarray:
    spans, is_linear = _spans(values, start, end), interpolation == "linear"
    if not 0 < quantile < 1:
        raise Left("a minimum or a maximum")
    method = WINDOW_METHODS[interpolation]
    request = as_request(
        q=float(quantile), method=method, min_count=max(minp, 1), return_index=is_linear
    )
    if (found := select_spans(values, spans, request)) is None:
        raise Left("the tuned kernels are off")
    return _between(values, *found[1:3]) if is_linear else found[0]


def _roll_median(values: Any, start: Any, end: Any, minp: int) -> np.ndarray:
    return _roll_quantile(values, start, end, minp, 0.5, "midpoint")


def _group_median(
    out: np.ndarray,
    counts: np.ndarray,
    values: Any,
    labels: Any,
    min_count: int = -1,
    mask: Any = None,
    result_mask: Any = None,
    is_datetimelike: bool = False,
    skipna: bool = True,
) -> None:
    """pandas reads `counts` only for a result of integers, which a median never is."""
    if mask is not None or result_mask is not None or is_datetimelike:
        raise Left("nullable dtypes or times")
    if min_count != -1 or not skipna or not out.dtype == require_plain(values).dtype == float:
        raise Left("other options")
    out[...] = fastgrad.group_nanmedian(values.T, labels, 1, num_groups=len(counts)).T


def _quantiles_of_block(values: Any, q: np.ndarray, method: str, grouper: Any) -> np.ndarray:
    """Each column has a row of results, with the quantiles of each group side by side."""
    options = {"num_groups": grouper.ngroups, "method": method, "dtype": "f8"}
    labels = grouper.ids if hasattr(grouper, "ids") else grouper.group_info[0]  # pandas 2
    select: Any = functools.partial(fastgrad.group_nanquantile, values, q.tolist(), labels, -1)
    if method == "linear":
        found = _between(values, *select(return_index=True, **options)[1:])
    else:
        found = select(**options)
    found = np.moveaxis(found, 0, -1).reshape(*values.shape[:-1], -1)
    with np.errstate(invalid="raise"):  # for a group with no values
        keeps_integers = values.dtype.kind != "f" and method not in ("linear", "midpoint")
        return found.astype(np.int64) if keeps_integers else found


def _group_quantile(self: Any, q: Any, interpolation: str, numeric_only: bool) -> Any:
    """pandas' loop gets the rows sorted by group, which takes longer than the quantiles do."""
    if interpolation not in WINDOW_METHODS or isinstance(q, np.ndarray) > np.ndim(q):
        raise Left("other options")
    if not hasattr(self._grouper, "ids") and (self.axis or interpolation == "nearest"):
        raise Left("other options")  # pandas 2 can group columns, and breaks ties by `q`
    table = self._get_data_to_aggregate(numeric_only=numeric_only, name="quantile")
    for values in (block.values for block in table.blocks):
        if type(values) is not np.ndarray or values.dtype.char not in "bBhHiIlLqQfd":
            raise Left("another dtype")
        if exceeds_floats(values):
            raise Left("integers that pandas rounds")
    shares = np.atleast_1d(plain(q)).astype(float)
    of_block = functools.partial(
        _quantiles_of_block, q=shares, method=interpolation, grouper=self._grouper
    )
    found = self._wrap_agged_manager(table.grouped_reduce(of_block))
    return self._wrap_aggregated_output(found, qs=shares if np.ndim(q) else None)


def _work_of_windows(values: Any, start: Any, end: Any, *_: Any, **__: Any) -> int:
    """On the shortest windows, pandas is as quick as finding the positions to interpolate at."""
    work = 4 * len(start)
    return work if work < gains.LEAST_WORK or end.sum() - start.sum() > work else 0


def _work_of_groups(entries: int, rows: int, groups: int) -> int:
    """Each group costs fastgrad as much as some rows do."""
    return entries if rows >= 16 * groups else 0


def _work_of_medians(out: Any, counts: Any, values: Any, *_: Any, **__: Any) -> int:
    return _work_of_groups(values.size, len(values), len(counts))


def _work_of_quantiles(self: Any, *_: Any) -> int:
    rows = len(self.obj)
    return rows if rows < gains.LEAST_WORK else _work_of_groups(rows, rows, self.ngroups)


class _Cached(Attribute):
    """pandas remembers which loop it has looked up for each kind of group-by."""

    def patch(self, module: Any) -> Undo:
        forget = module.core.groupby.ops.WrappedCythonOp._get_cython_function.cache_clear
        restore = super().patch(module)
        forget()

        def undo() -> None:
            restore()
            forget()

        return undo


_WINDOWS = "_libs.window.aggregations"
SEAMS = [
    Attribute(
        "pandas.rolling.median",
        "pandas",
        f"{_WINDOWS}.roll_median_c",
        _roll_median,
        per_entry(4, "values"),
    ),
    Attribute(
        "pandas.rolling.quantile",
        "pandas",
        f"{_WINDOWS}.roll_quantile",
        _roll_quantile,
        _work_of_windows,
    ),
    _Cached(
        "pandas.groupby.median",
        "pandas",
        "_libs.groupby.group_median_float64",
        _group_median,
        _work_of_medians,
    ),
    Code(
        "pandas.groupby.quantile",
        "pandas",
        "core.groupby.groupby.GroupBy.quantile",
        _group_quantile,
        _work_of_quantiles,
    ),
]
