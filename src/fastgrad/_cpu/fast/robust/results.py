"""Writing what was found for neighbouring slices into the arrays of a `Summary`."""

from typing import Annotated, Any, NamedTuple

import numpy as np

from fastgrad._core.backend import Summary
from fastgrad._core.dtypes import number_format
from fastgrad._cpu.fast.compiler import kernel
from fastgrad._cpu.fast.select.slicing import Slicing
from fastgrad._cpu.fast.vector.pointers import (
    Floats,
    Pointer,
    Table,
    integers,
    opaque,
    pointer_to,
    retype,
)
from fastgrad._cpu.fast.walk import Walk, last_axis, offsets, run_length, walk

_COUNT, _VALUE, _, _, _LOWER, _, _EMPTY = range(len(Summary._fields))
LINES = _EMPTY  # of float64, one for each field that a statistic may return


class Places(NamedTuple):
    results: Walk
    step: int
    width: int  # of a line


@kernel
def write(job: Places, lines: Floats, first: int, last: int, out: Table, like: Pointer) -> int:
    """`out` holds the address of each array. `like` is never read: its format is the value's."""
    at, step = first, job.step
    while at < last:
        run, (place, _, _) = run_length(job.results, at, last), offsets(job.results, at)
        counts = lines + (at - first)
        for i in range(run if out[_COUNT] else 0):
            integers(pointer_to(out[_COUNT]))[place + opaque(i) * step] = counts[i]
        for i in range(run if out[_EMPTY] else 0):
            pointer_to(out[_EMPTY])[place + opaque(i) * step] = 1 if counts[i] == 0 else 0
        for field in range(_VALUE, _LOWER):
            values, line = retype(pointer_to(out[field]), like) + place, counts + field * job.width
            for i in range(run if out[opaque(field)] else 0):
                values[opaque(i) * step] = line[i]
        for field in range(_LOWER, _EMPTY):
            bounds, line = retype(pointer_to(out[field]), lines) + place, counts + field * job.width
            for i in range(run if out[opaque(field)] else 0):
                bounds[opaque(i) * step] = line[i]
        at += run
    return 0


class Writing(NamedTuple):
    job: Places
    write: Annotated[Any, write]


def writing(slicing: Slicing, width: int, dtype: np.dtype) -> Writing:
    places = Places(walk(slicing.results), (*last_axis(slicing.results), 0)[1], width)
    return Writing(places, write.compile(like=number_format(dtype)))
