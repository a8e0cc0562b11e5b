"""How an operator's schema spells the parameters of a primitive. Exported programs hold these."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from fastgrad._core import records
from fastgrad._inputs.arguments import as_ints
from fastgrad._inputs.options import as_q
from fastgrad._ops.primitive import Primitive, role_of
from fastgrad.torch._released import STORED_NAMES


class Spelling(NamedTuple):
    """One parameter, as one or two of the schema's."""

    declarations: tuple[str, ...]  # with {} for the parameter's name
    write: Callable[[Any], tuple[Any, ...]] = lambda value: (value,)
    read: Callable[..., Any] = lambda value: value


def _write_key(key: records.Key) -> tuple[str, list[int]]:
    """An operator takes no slices. A key is written as in Python, with a "#" for each number."""
    words, numbers = [], []
    for entry in key:
        if entry is None or entry is ...:
            words.append("None" if entry is None else "...")
        else:
            fields = [entry.start, entry.stop, entry.step] if isinstance(entry, slice) else [entry]
            words.append(":".join(["" if field is None else "#" for field in fields]))
            numbers += [field for field in fields if field is not None]
    return ",".join(words), numbers


def _read_key(spelling: str, numbers: Sequence[int]) -> records.Key:
    remaining = iter(numbers)

    def entry(word: str) -> Any:
        if word in ("None", "..."):
            return None if word == "None" else ...
        fields = [next(remaining) if field else None for field in word.split(":")]
        return slice(*fields) if ":" in word else fields[0]

    return tuple(map(entry, spelling.split(",")))


# Lengths may stay symbolic. An option that decides the rank of a result is read as a plain int.
_OPTIONS: dict[Any, Spelling] = {
    bool: Spelling(("bool {}",)),
    float: Spelling(("float {}",)),
    int: Spelling(("SymInt {}",), read=int),
    int | None: Spelling(("SymInt? {}",), read=lambda n: None if n is None else int(n)),
    str: Spelling(("str {}",)),
    str | None: Spelling(("str? {}",)),
    records.Axes: Spelling(
        ("SymInt[]? {}",),
        lambda axis: (None if axis is None else list(as_ints(axis, "axis")),),
        lambda axis: None if axis is None else tuple([int(a) for a in axis]),
    ),
    records.BasicIndex: Spelling(("str {}", "SymInt[] numbers"), _write_key, _read_key),
    records.Deterministic: Spelling(
        ("bool {}",), read=lambda asked: asked or torch.are_deterministic_algorithms_enabled()
    ),
    records.Length: Spelling(("SymInt {}",)),
    records.Nodata: Spelling(("Scalar? {}",)),
    records.Scalar: Spelling(("Scalar? {}",)),
    records.Count: Spelling(("SymInt {}",), read=int),
    records.FloatName: Spelling(("str? {}",)),
    records.Quantiles: Spelling(
        ("float[] {}", "bool q_axis"),
        lambda q: (list(q), True) if isinstance(q, tuple) else ([q], False),
        lambda q, q_axis: as_q(q if q_axis else q[0]),
    ),
    records.Shape: Spelling(("SymInt[] {}",), lambda shape: (list(shape),), tuple),
    records.ShapeOrNone: Spelling(
        ("SymInt[]? {}",),
        lambda shape: (None if shape is None else list(shape),),
        lambda shape: None if shape is None else tuple(shape),
    ),
}


def _spelling(annotation: Any) -> Spelling:
    if role := role_of(annotation):
        return Spelling(("Tensor? {}" if role.optional else "Tensor {}",))
    return _OPTIONS[annotation]


class Schema:
    def __init__(self, primitive: Primitive) -> None:
        self.spellings = {name: _spelling(a) for name, a in primitive.parameters.items()}
        parameters = [
            declaration.format(STORED_NAMES.get(name, name))
            + (f"={primitive.defaults[name]}" if name in primitive.defaults else "")
            for name, spelling in self.spellings.items()
            for declaration in spelling.declarations
        ]
        self.length, self.defaults = len(parameters), list(primitive.defaults.values())
        returns = ", ".join(["Tensor"] * len(primitive.returns))
        self.text = f"({', '.join(parameters)}) -> ({returns})"

    def write(self, arguments: dict[str, Any]) -> list[Any]:
        """Return the inputs of the operator, from the arguments of the primitive."""
        inputs: list[Any] = []
        for name, spelling in self.spellings.items():
            inputs += spelling.write(arguments[name])
        return inputs

    def completed(self, inputs: Sequence[Any]) -> list[Any]:
        """Put back the last inputs, which PyTorch leaves out where they equal their defaults."""
        return [*inputs, *self.defaults[len(self.defaults) + len(inputs) - self.length :]]

    def read(self, inputs: Sequence[Any]) -> dict[str, Any]:
        arguments, at, inputs = {}, 0, self.completed(inputs)
        for name, spelling in self.spellings.items():
            count = len(spelling.declarations)
            arguments[name], at = spelling.read(*inputs[at : at + count]), at + count
        return arguments
