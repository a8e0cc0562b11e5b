"""The CPU back end: this package is a `Backend` whose arrays are NumPy's."""

from fastgrad._cpu.copy import copy
from fastgrad._cpu.gather import gather
from fastgrad._cpu.indices import in_range
from fastgrad._cpu.memory import address, constant, empty, export, may_overlap, to_host
from fastgrad._cpu.overlay import overlay
from fastgrad._cpu.scatter import scatter
from fastgrad._cpu.selection import select
from fastgrad._cpu.selection.grad import select_grad
from fastgrad._cpu.sum import sum_axes
from fastgrad._cpu.ties import divide, keep_ties, mark_ties
from fastgrad._host import asarray

__all__ = [
    "address",
    "asarray",
    "constant",
    "copy",
    "divide",
    "empty",
    "export",
    "gather",
    "in_range",
    "keep_ties",
    "mark_ties",
    "may_overlap",
    "overlay",
    "scatter",
    "select",
    "select_grad",
    "sum_axes",
    "to_host",
]
