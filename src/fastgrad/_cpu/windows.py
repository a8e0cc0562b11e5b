"""Any windows and their gradient, on the plain loops of `quantile_filter`."""

import math

import numpy as np

from fastgrad._core.backend import Selected, Selection, Windows
from fastgrad._core.dtypes import BOOL, FLOAT64, INT64, is_time, native
from fastgrad._core.interrupts import rounds
from fastgrad._core.sections import window_axes
from fastgrad._cpu import limits
from fastgrad._cpu.elementwise import copy, numbers
from fastgrad._cpu.lookups import as_int64
from fastgrad._cpu.loops import as_array, run, threads_for_loop
from fastgrad._cpu.quantile_filter import quantile_filter, quantile_filter_grad
from fastgrad._cpu.slices import blank_for, kept_entries, values_for, without_nat

_WORK = 32  # bytes that a copy moves while one cell is found and passed over


def select_windows(
    out: Selected, x: np.ndarray, where: np.ndarray | None, windows: Windows, selection: Selection
) -> bool:
    flat, kept = numbers(x).reshape(-1), kept_entries(x, where, selection).reshape(-1)
    if is_time(x.dtype):
        kept, _ = without_nat(flat, kept, skip_nan=True)
    cval = numbers(np.array([windows.cval], f"u{x.itemsize}").view(native(x.dtype)))
    footprint, work = windows.cells.reshape(-1), _WORK * x.size * math.prod(windows.size)
    shape = threads_for_loop(work), len(footprint)
    scratch = [np.empty(shape, dtype) for dtype in (INT64, flat.dtype, BOOL, flat.dtype)]
    values, is_final = values_for(out.values, selection, (x.size,))
    index = np.empty((0, 2), INT64) if out.pairs is None else out.pairs.reshape(-1, 2)
    weights = np.empty(0, FLOAT64) if out.weight is None else out.weight.reshape(-1)
    empty = np.empty(0, BOOL) if out.empty is None else out.empty.reshape(-1)
    layout = as_array(window_axes(x.shape, windows.size, windows.before)), footprint
    request = windows.mode, selection.q[0], selection.method, windows.min_count, blank_for(out)
    arrays = values, flat, kept, cval, *layout, *scratch, index, weights, empty
    each = rounds(x.size, x.size * limits.ROUND_WORK // work, shape[0])
    blanks = sum(run(quantile_filter, work, *arrays, *request, *span) for span in each)
    if not is_final:
        copy(out.values, values.reshape(x.shape))
    return blanks > 0


def select_windows_grad(
    x_grad: np.ndarray, out_grad: np.ndarray, index: np.ndarray, weight: np.ndarray
) -> bool:
    terms = numbers(out_grad).reshape(-1), as_int64(index).reshape(-1, 2), weight.reshape(-1)
    parts = min(threads_for_loop(x_grad.nbytes), 4)  # more would only read the index more often
    return not run(quantile_filter_grad, x_grad.nbytes, x_grad.reshape(-1), *terms, parts)
