"""The ways to get between a library's function and its callers.

A seam has a function that can `take` a call. That has the parameters which the library's is
expected to have, and raises to leave the call. So every error is the library's own. Before it,
`work` looks at the same arguments, and spares a small call all else.
"""

import functools
import inspect
import pkgutil
import sys
from collections.abc import Callable
from operator import attrgetter
from types import CodeType, FunctionType
from typing import Any

from fastgrad._accelerate import gains
from fastgrad._accelerate.report import Report
from fastgrad.numpy._answers import Left

Undo = Callable[[], None]
CHANGED = "its insides are not as expected"
DETOURED: dict[str, "Code"] = {}  # by name, for the code that `_detour` writes


def _is_compiled() -> bool:
    """Under `torch.compile`, Dynamo would trace the wrappers of fastgrad's kernels."""
    frame: Any = sys._getframe() if "torch._dynamo" in sys.modules else None
    while frame and frame.f_globals.get("__name__") != "torch._dynamo.eval_frame":
        frame = frame.f_back
    return frame is not None


class Seam:
    """`name` is its key in a report. The function is found at `path` in `module`."""

    def __init__(
        self,
        name: str,
        module: str,
        path: str,
        take: Callable[..., Any],
        work: Callable[..., float],
    ) -> None:
        self.name, self.module, self.path, self.take, self.work = name, module, path, take, work
        self.reports: tuple[Report, ...] = ()  # of the open blocks that name its library
        self.undo: Undo | None = None

    def patch(self, module: Any) -> Undo:
        """Raise, having changed nothing, if the library is not as expected."""
        raise NotImplementedError

    def open(self) -> None:
        try:
            self.undo = self.undo or self.patch(sys.modules[self.module])
        except Exception:
            for report in self.reports:
                report.reasons[self.name, CHANGED] += 0

    def close(self) -> None:
        undo, self.undo = self.undo, None
        if undo:
            undo()

    def attempt(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Return NotImplemented for a call that is left."""
        reports = self.reports
        try:
            if not reports or self.work(*args, **kwargs) < gains.LEAST_WORK:
                reason = gains.TOO_SMALL
            elif _is_compiled():
                reason = "compiled code"
            else:
                found = self.take(*args, **kwargs)
                for report in reports:
                    report.count_taken(self.name)
                return found
        except Left as left:
            reason = left.args[0]
        except Exception as error:
            reason = f"fastgrad raises {type(error).__name__}"
        for report in reports:
            report.reasons[self.name, reason] += 1
        return NotImplemented

    def check_parameters(self, function: Any) -> None:
        """Each of its arguments must reach the parameter of `take` that has the same name."""
        kinds = {name: each.kind for name, each in inspect.signature(function).parameters.items()}
        in_order = [n for n in kinds if kinds[n] <= inspect.Parameter.POSITIONAL_OR_KEYWORD]
        by_name = {n: n for n in kinds if kinds[n] == inspect.Parameter.KEYWORD_ONLY}
        reached = inspect.signature(self.take).bind(*in_order, **by_name).arguments
        if list(reached)[: len(in_order)] != in_order:
            raise TypeError(CHANGED)


def _detour(code: CodeType, name: str) -> CodeType:
    """Write code that tries this seam first, with the parameters and the cells of `code`."""
    named, star, double_star = inspect.getargs(code)
    names, keywords = named[: code.co_argcount], named[code.co_argcount :]
    starred, rest = [f"*{star}"] if star else [], [f"**{double_star}"] if double_star else []
    parameters = [*names, *(starred or ["*"] * bool(keywords)), *keywords, *rest]
    args = "".join(f"{each}, " for each in (*names, *starred))
    kwargs = ", ".join([*(f"{each!r}: {each}" for each in keywords), *rest])
    # It runs among the library's globals, and Dynamo cannot trace an object that is a constant.
    seam = f"__import__('fastgrad')._accelerate.seams.DETOURED[{name!r}]"
    attempt = f"(_seam := {seam}).attempt(_args := ({args}), _kwargs := {{{kwargs}}})"
    cells = ", ".join(code.co_freevars)
    original = "_seam.original(*_args, **_kwargs)"
    body = f"{original} if (_found := {attempt}) is NotImplemented else _found"
    enclosing = eval(f"lambda {cells}: lambda {', '.join(parameters)}: [{cells}] if 0 else {body}")
    # All is on one line, so a traceback shows the line that defines the library's function.
    return enclosing(*code.co_freevars).__code__.replace(
        co_name=code.co_name, co_filename=code.co_filename, co_firstlineno=code.co_firstlineno
    )


class Code(Seam):
    """A Python function keeps its identity and gets other code, so names bound earlier reach it.

    Numba and astropy look NumPy's functions up by identity, and would not know a replacement.
    """

    def patch(self, module: Any) -> Undo:
        function = attrgetter(self.path)(module)
        self.check_parameters(function)
        code = function.__code__
        self.original = FunctionType(
            code, function.__globals__, None, function.__defaults__, function.__closure__
        )
        self.original.__kwdefaults__ = function.__kwdefaults__
        DETOURED[self.name] = self
        function.__code__ = _detour(code, self.name)
        return functools.partial(setattr, function, "__code__", code)


class StandIn:
    """What an `Attribute` puts in a function's place. It still works after the block."""

    def __init__(self, seam: Seam, function: Any) -> None:
        self.seam, self.function = seam, function
        functools.update_wrapper(self, function)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        found = self.seam.attempt(args, kwargs)
        return self.function(*args, **kwargs) if found is NotImplemented else found

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (f"{self.seam.module}:{self.seam.path}",)

    def __repr__(self) -> str:
        return repr(self.function)


class Attribute(Seam):
    """A compiled function has no code to change, so its name is given to a `StandIn`."""

    def patch(self, module: Any) -> Undo:
        path, _, name = self.path.rpartition(".")
        owner = attrgetter(path)(module) if path else module
        function = getattr(owner, name)
        if not inspect.isbuiltin(function):  # which does not tell its parameters
            self.check_parameters(function)
        setattr(owner, name, stand_in := StandIn(self, function))

        def undo() -> None:
            if getattr(owner, name, None) is stand_in:  # or the program has put its own there
                setattr(owner, name, function)

        return undo
