"""Any groups, on the plain loop of `group_nanmedian`."""

import numpy as np

from fastgrad._core.backend import Groups, Selected, Selection
from fastgrad._core.dtypes import is_time
from fastgrad._core.frames import by_strips
from fastgrad._core.sections import sandwich
from fastgrad._cpu.elementwise import copy
from fastgrad._cpu.group_nanmedian import group_nanmedian
from fastgrad._cpu.lookups import as_int64
from fastgrad._cpu.loops import run
from fastgrad._cpu.slices import as_floats, blank_for, entries, outputs, values_for, without_nat

_WORK = 16  # bytes that a copy moves while selection passes over one


@by_strips
def select_groups(
    out: Selected, x: np.ndarray, where: np.ndarray | None, selection: Selection, groups: Groups
) -> bool:
    labels = as_int64(groups.labels)
    order = np.argsort(labels, kind="stable")
    starts = np.searchsorted(labels[order], np.arange(groups.number + 1))
    if starts[-1] < len(labels):
        raise groups.too_large(int(groups.labels.max()))
    slices, kept = (array[:, order] for array in entries(x, where, selection))
    if is_time(x.dtype):
        kept, _ = without_nat(slices, kept, skip_nan=True)
    shape, work = (len(selection.q), len(slices) * groups.number), np.empty_like(slices, order="C")
    values, is_final = values_for(out.values, selection, shape)
    layout = order, starts, sandwich(x.shape, selection.axes)[1][2]
    request = as_floats(selection.q), selection.method, blank_for(out), id(work)
    arguments = values, slices, kept, work, *layout, *outputs(out, shape), *request
    blanks = run(group_nanmedian, _WORK * x.nbytes, *arguments)
    if not is_final:
        copy(out.values, values.reshape(out.values.shape))
    return blanks > 0
