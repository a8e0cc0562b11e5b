"""The door of every statistic: containers are opened here, and their unit is put back."""

from typing import Any

import numpy as np

from fastgrad import _host
from fastgrad._arguments import as_flag
from fastgrad._dispatch import HOST, TORCH, is_labelled, origin
from fastgrad._host.containers import Reader
from fastgrad._ops.missing import match_dimensions
from fastgrad._ops.selection import Question, order_statistics
from fastgrad._order import interpolates


def statistic(x: Any, question: Question, axis: Any, keepdims: Any, where: Any, nodata: Any) -> Any:
    array, unit = x, None
    if type(x) is not np.ndarray and origin(x) != TORCH:
        # A result between two integers is rounded to a float in any case.
        array, unit = Reader("x", exact=not interpolates(question.method)).unpack(x)
    if where is not None and type(where) is not np.ndarray:
        if is_labelled(where):
            where = match_dimensions(where, x, tuple(array.shape))
        if origin(where) == HOST:
            where = _host.as_where(where)
    found = order_statistics(array, question, axis, as_flag(keepdims, "keepdims"), where, nodata)
    if unit is None or not unit.on_results:
        return found
    return unit.attach(found) if question.outputs == 1 else (unit.attach(found[0]), *found[1:])
