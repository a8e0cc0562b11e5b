"""The migration for programs that an earlier release exported.

An operator that has been renamed, or merged into another, is still registered under its old schema.
It passes its arguments on by name.
"""

import re
from typing import Any

import torch

from fastgrad._core.records import INVERTED

# A schema keeps the released name of a parameter, since a program holds its arguments by name.
STORED_NAMES = {"return_index": "locates", "return_weight": "weighted", "return_bounds": "bounded"}

_SCATTER = "Tensor x, Tensor value, Tensor index, str form, SymInt? option, str? reduce"
_KEY, _Q = "str key, SymInt[] numbers", "float[] q, bool q_axis, SymInt[]? axis, bool keepdims"
_WITHOUT_SELF, _WEIGHTS = {"include_self": False}, {"method": INVERTED, "weighted": True}

# Each old name, with its parameters and how many results it has; then what it is now.
_OLD_NAMES: list[tuple[str, int, str, dict[str, Any]]] = [
    (f"assign(Tensor x, Tensor value, {_KEY})", 1, "set_value", {}),
    (f"assign_grad(Tensor grad, SymInt[] shape, {_KEY})", 2, "set_value_grad", {}),
    ("expand(Tensor x, SymInt[] shape)", 1, "meshgrid", {}),
    ("contract(Tensor grad, SymInt[] shape)", 1, "meshgrid_grad", {}),
    (f"scatter_without_self({_SCATTER}, bool deterministic)", 1, "scatter", _WITHOUT_SELF),
    (f"scatter_without_self_grad(Tensor grad, {_SCATTER})", 2, "scatter_grad", _WITHOUT_SELF),
    (f"select_as(Tensor x, Tensor? where, {_Q}, SymInt method, bool skip_nan, Scalar? nodata, "
     "bool weighted, bool locates, Scalar? fill_value, str? dtype)", 3, "select", {}),
    (f"select_weighted(Tensor x, Tensor weights, Tensor? where, {_Q}, bool skip_nan, "
     "Scalar? nodata, Scalar? fill_value, str? dtype, bool locates)", 3, "select", _WEIGHTS),
]  # fmt: skip


def _register(library: Any, head: str, results: int, name: str, fixed: dict[str, Any]) -> None:
    old_name = library.define(f"{head} -> ({', '.join(['Tensor'] * results)})")
    new, names = getattr(torch.ops.fastgrad, name).default, re.findall(r"(\w+)[,)]", head)

    def forward(*inputs: Any) -> Any:
        found = new(**dict(zip(names, inputs, strict=True)), **fixed)
        return found[:results] if results > 1 else found

    for key in ("CompositeImplicitAutograd", "FuncTorchBatchedDecomposition"):
        library.impl(old_name, forward, key)


def register_old_names(library: Any) -> None:
    for row in _OLD_NAMES:
        _register(library, *row)
