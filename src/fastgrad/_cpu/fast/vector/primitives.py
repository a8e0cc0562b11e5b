"""Teaching Numba a function or an attribute, at no cost in compile time."""

from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_global
from numba.extending import infer_getattr, lower_builtin, lower_getattr_generic

Value: TypeAlias = Any  # an LLVM value
Definition: TypeAlias = tuple[Any, Callable[..., Value]] | None

I8, I16, I32, I64 = map(ir.IntType, (8, 16, 32, 64))


class Builder:
    """An `ir.IRBuilder` that also casts between Numba types and calls LLVM's own functions."""

    def __init__(self, context: Any, builder: ir.IRBuilder) -> None:
        self.context, self.builder = context, builder

    def __getattr__(self, name: str) -> Any:
        return getattr(self.builder, name)

    def cast(self, value: Value, source: Any, target: Any) -> Value:
        return self.context.cast(self.builder, value, source, target)

    def llvm(self, name: str, result: ir.Type, *args: Value) -> Value:
        prototype = ir.FunctionType(result, [arg.type for arg in args])
        return self.call(cgutils.get_or_insert_function(self.module, prototype, name), args)


def _register(
    function: Any, define: Callable[..., Definition], convert: Callable[..., Any], *classes: Any
) -> None:
    """`convert` gives the types in which arguments are taken, or None if they are not."""

    class Template(AbstractTemplate):
        def generic(self, args: tuple[Any, ...], kws: Any) -> Any:
            args = convert(tuple(map(types.unliteral, args)))
            definition = None if args is None or kws else define(*args)
            return definition and definition[0](*args)

    @lower_builtin(function, *classes)
    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Value:
        definition = define(*signature.args)
        assert definition
        result = definition[1](Builder(context, builder), *values)
        return context.get_dummy_value() if signature.return_type == types.none else result

    infer_global(function, types.Function(type("Typing", (Template,), {"key": function})))


def primitive(*classes: Any, of: Any = None) -> Callable[[Callable[..., Definition]], Any]:
    """Define a function for kernels to call, or `of`, an operator, on arguments of these classes.

    The decorated function takes their Numba types. It returns the type of the result and an
    `emit(builder, *values)`. Integer arguments reach `emit` as 64 bits.
    """

    def convert(args: tuple[Any, ...]) -> tuple[Any, ...] | None:
        if len(args) != len(classes) or not all(map(isinstance, args, classes)):
            return None
        return tuple(types.int64 if isinstance(a, types.Integer) else a for a in args)

    def register(define: Callable[..., Definition]) -> Any:
        _register(of or define, define, convert, *classes)
        return define

    return register


def variadic(define: Callable[..., Definition], of: Any = None) -> Any:
    """Register a `primitive` that takes any number of arguments."""
    _register(of or define, define, lambda args: args, types.VarArg(types.Any))
    return define


def attributes(owner: Any) -> Callable[[Callable[[Any, str], Definition]], Any]:
    """Define the attributes of a class of Numba types, as `primitive` does functions."""

    def register(define: Callable[[Any, str], Definition]) -> Any:
        @infer_getattr
        class Template(AttributeTemplate):
            key = owner

            def generic_resolve(self, instance: Any, name: str) -> Any:
                definition = define(instance, name)
                return definition and definition[0]

        @lower_getattr_generic(owner)
        def lower(context: Any, builder: ir.IRBuilder, instance: Any, value: Any, name: str) -> Any:
            definition = define(instance, name)
            assert definition
            return definition[1](Builder(context, builder), value)

        return define

    return register


def alike(element: ir.Type, value: Value) -> ir.Type:
    """Return `element`, or a vector of it if `value` is one."""
    vector = isinstance(value.type, ir.VectorType)
    return ir.VectorType(element, value.type.count) if vector else element
