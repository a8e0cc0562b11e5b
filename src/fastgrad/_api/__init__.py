"""The public functions, a file for each family: their signatures, docstrings and checks.

This file has what they all do before their arrays lose their containers.
"""

import functools
import inspect
import sys
from collections import UserList, deque
from collections.abc import Callable
from typing import Any, NamedTuple, cast

from fastgrad._api.hints import Publisher
from fastgrad._core.records import Statistic
from fastgrad._inputs import tables
from fastgrad._inputs.names import is_pandas, matched, matched_to_frames
from fastgrad._inputs.origins import TORCH, is_instance, is_labelled, origin
from fastgrad._runtime.internals import untraced
from fastgrad._runtime.plans import remembered
from fastgrad._runtime.setup import load


class Entry(NamedTuple):
    """What the libraries' modules need to know of a public function."""

    arrays: tuple[str, ...]  # its parameters that hold arrays, the main one first
    statistic: Statistic | None
    fixed: dict[str, Any]  # the options that it sets, and its caller cannot


FUNCTIONS: dict[Callable[..., Any], Entry] = {}
SEQUENCES = (list, tuple, deque, UserList)
_BESIDE = ("where", "labels", "weights", "gain", "offset", "by")


def holds_tensors(value: Any) -> bool:
    """It looks at each level's first sequence alone: lists of numbers can be long."""
    tensor = getattr(sys.modules.get("torch"), "Tensor", None)
    for _ in range(64 if tensor else 0):  # a list may hold itself
        if not isinstance(value, SEQUENCES) or not value:
            break
        if any(issubclass(kind, cast(type, tensor)) for kind in set(map(type, value))):
            return True
        value = value[0]
    return False


def is_eager_tensor(value: Any) -> bool:
    is_tensor = is_instance(value, "torch", "Tensor")
    return is_tensor and not sys.modules["torch"].compiler.is_compiling()


@untraced
def _import_torch_module() -> None:
    load("fastgrad.torch")


def _match(named: dict[str, Any], x: Any, is_moving: bool) -> None:
    if is_moving and "axis" not in named and tables.has_columns(x):
        raise TypeError(
            f"x is a {type(x).__name__}, and no axis is given; pass axis=0 to move down each "
            "column, or axis=1 to move across each row"
        )
    axis = named.get("axis", -1 if is_moving else None)
    for name in _BESIDE:
        if name == "labels" and named.get("source") is not None:  # they go with that, and not x
            continue
        if is_labelled(named.get(name)) or is_pandas(named.get(name)):
            if isinstance(x, SEQUENCES) and x:
                named[name] = matched_to_frames(named[name], name, x[0], len(x), axis)
            else:
                named[name] = matched(named[name], name, x, axis)


def matching(function: Callable[..., Any]) -> Callable[..., Any]:
    """Give a statistic its other arrays as the names and the indexes of `x` would have them."""
    parameters = list(inspect.signature(function).parameters)
    if "where" not in parameters:
        return function
    is_moving, has_labels = "window" in parameters, "labels" in parameters
    place = parameters.index("x")

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        has_others = is_moving or has_labels or bool([name for name in kwargs if name in _BESIDE])
        if not has_others or (len(args) > place and origin(args[place]) == TORCH):
            return function(*args, **kwargs)
        named = {**dict(zip(parameters, args, strict=False)), **kwargs}
        if len(named) < len(args) + len(kwargs):
            return function(*args, **kwargs)
        _match(named, named.get("x"), is_moving)
        values = list(named.values())
        return function(*values[: len(args)], **{name: named[name] for name in kwargs})

    return call


def public(*arrays: str, statistic: Statistic | None = None) -> Publisher:
    """List a function for the libraries' modules, with its parameters that hold arrays.

    `"*name"` stands for any number of positional arrays, and `"[name]"` for one sequence of them.
    """

    def enlist(function: Callable[..., Any]) -> Any:
        FUNCTIONS[function] = Entry(arrays, statistic, getattr(function, "fixed", {}))
        main, name = arrays[0].strip("*[]"), function.__name__
        place = list(inspect.signature(function).parameters).index(main)
        on_containers, is_nested = matching(function), arrays[0][0] == "["

        def on_others(*args: Any, **kwargs: Any) -> Any:
            x = args[place] if len(args) > place else kwargs.get(main)
            if is_eager_tensor(x):
                return load("fastgrad.torch._habits").call_on_tensors(on_containers, args, kwargs)
            if isinstance(x, SEQUENCES) and not is_nested and holds_tensors(x):
                _import_torch_module()
                return getattr(sys.modules["fastgrad.torch"], name)(*args, **kwargs)
            return on_containers(*args, **kwargs)

        call = remembered(function, on_others, place, main, is_nested)
        # For tracebacks, and for torch.compile, which keeps its graphs by code object.
        renamed: Any = functools.wraps(function)(call)
        renamed.__code__ = renamed.__code__.replace(co_name=name)
        return renamed

    return cast(Publisher, enlist)
