"""The migration for programs that an earlier release exported.

An operator that has been renamed, or merged into another, is still registered under its old schema.
It passes its arguments on by name.
"""

from typing import Any

import torch

from fastgrad._core.records import INVERTED
from fastgrad.torch._tensors import INTERNALS

# A schema keeps the released name of a parameter, since a program holds its arguments by name.
STORED_NAMES = {
    "return_index": "locates",
    "return_weight": "weighted",
    "return_bounds": "bounded",
}

_SCATTER = "Tensor x, Tensor value, Tensor index, str form, SymInt? option, str? reduce"
_KEY, _Q = "str key, SymInt[] numbers", "float[] q, bool q_axis, SymInt[]? axis, bool keepdims"
_ONE, _TWO, _THREE = "-> Tensor", "-> (Tensor, Tensor)", "-> (Tensor, Tensor, Tensor)"
_OLD_NAMES: dict[str, tuple[str, dict[str, Any]]] = {
    f"assign(Tensor x, Tensor value, {_KEY}) {_ONE}": ("set_value", {}),
    f"assign_grad(Tensor grad, SymInt[] shape, {_KEY}) {_TWO}": ("set_value_grad", {}),
    f"expand(Tensor x, SymInt[] shape) {_ONE}": ("meshgrid", {}),
    f"contract(Tensor grad, SymInt[] shape) {_ONE}": ("meshgrid_grad", {}),
    f"scatter_without_self({_SCATTER}, bool deterministic) {_ONE}": (
        "scatter",
        {"include_self": False},
    ),
    f"scatter_without_self_grad(Tensor grad, {_SCATTER}) {_TWO}": (
        "scatter_grad",
        {"include_self": False},
    ),
    f"select_as(Tensor x, Tensor? where, {_Q}, SymInt method, bool skip_nan, Scalar? nodata, "
    f"bool weighted, bool locates, Scalar? fill_value, str? dtype) {_THREE}": ("select", {}),
    f"select_weighted(Tensor x, Tensor weights, Tensor? where, {_Q}, bool skip_nan, "
    f"Scalar? nodata, Scalar? fill_value, str? dtype, bool locates) {_THREE}": (
        "select",
        {"method": INVERTED, "weighted": True},
    ),
}


def _register(library: Any, text: str, name: str, fixed: dict[str, Any]) -> None:
    old_name, schema = library.define(text), INTERNALS.parse_schema(text)
    new, names = getattr(torch.ops.fastgrad, name).default, [each.name for each in schema.arguments]

    def forward(*inputs: Any) -> Any:
        found = new(**dict(zip(names, inputs, strict=True)), **fixed)
        return found[: len(schema.returns)] if isinstance(found, tuple) else found

    for key in ("CompositeImplicitAutograd", "FuncTorchBatchedDecomposition"):
        library.impl(old_name, forward, key)


def register_old_names(library: Any) -> None:
    for text, (name, fixed) in _OLD_NAMES.items():
        _register(library, text, name, fixed)
