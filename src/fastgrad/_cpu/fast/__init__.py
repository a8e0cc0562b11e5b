"""The tuned engine. Its kernels have the `Backend` protocol's names, and the plain loops' bits.

`move` has the copies, gathers, scatters and sums, and each other package a family of statistics.
All are written against `vector`, compiled by `compiler` and run by `launch`.
"""

from typing import Any

from fastgrad._runtime.setup import load

# Each module is imported when it is first needed, which shortens a process's first call.
_KERNELS = {
    "buckets": ["sort_labels"],
    "groups": ["select_groups"],
    "move.copy": ["copy", "meshgrid"],
    "move.gather": ["gather", "in_range"],
    "move.overlay": ["set_value", "set_value_grad"],
    "move.scatter": ["scatter"],
    "move.sum": ["sum_axes"],
    "move.ties": ["divide", "keep_ties", "mark_ties"],
    "replay": ["Plan"],
    "robust": ["summarise"],
    "segments": ["add_tied", "reduce_segments"],
    "segments.products": ["weights_grad"],
    "select": ["select"],
    "select.digits": ["compile_digits"],
    "select.grad": ["select_grad"],
    "top": ["topk"],
    "weighted": ["select_weighted"],
    "windows": ["select_windows"],
    "windows.spans": ["slide"],
}
_MODULE_OF = {name: module for module, names in _KERNELS.items() for name in names}


def kernel_named(name: str) -> Any:
    return getattr(load(f"{__name__}.{_MODULE_OF[name]}"), name)
