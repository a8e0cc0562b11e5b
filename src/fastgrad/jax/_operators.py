"""The `Library` of JAX's arrays: each primitive as one of JAX's, with its rules."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.dtypes import canonicalize_dtype
from jax.experimental.buffer_callback import buffer_callback
from jax.extend import core
from jax.interpreters import ad, batching, mlir

from fastgrad._core.records import Axes
from fastgrad._frameworks.rules import as_tuple, batched_results, specs_of_call
from fastgrad._inputs.arguments import as_ints
from fastgrad._ops.primitive import PRIMITIVES, Call, Primitive, library_for
from fastgrad._runtime.setup import load, usual_float_mode
from fastgrad.jax._arrays import ARRAYS, adopted, narrowed, place_of, typed_like, varying_alike


@dataclasses.dataclass(frozen=True)
class Options:
    """All of a call but its arrays. JAX hashes it, which a slice or a NaN would not allow."""

    given: tuple[str, ...]  # the names of the arrays that are not None
    text: str
    values: dict[str, Any] = dataclasses.field(compare=False, repr=False)

    def with_arrays(self, arrays: Sequence[Any]) -> dict[str, Any]:
        return {**self.values, **dict(zip(self.given, arrays, strict=True))}


def _rounded_inward(bound: np.ndarray, dtype: np.dtype, inside: float) -> np.ndarray:
    """Round a bound so that the same float32 entries lie within it."""
    with np.errstate(over="ignore"):
        near = bound.astype(dtype)
    is_outside = near < bound if inside > 0 else near > bound
    return np.where(is_outside, np.nextafter(near, dtype.type(inside)), near)


def _present(results: Sequence[Any]) -> list[Any]:
    return [result for result in results if result is not None]


def _filled(change: Any) -> Any:
    return None if change is None else jnp.asarray(ad.instantiate_zeros(change))


class Operator:
    """JAX sees only the arrays and results that are not None."""

    def __init__(self, primitive: Primitive) -> None:
        self.primitive, self.own = primitive, core.Primitive(f"fastgrad_{primitive.name}")
        self.own.multiple_results = True
        self.own.def_abstract_eval(self._shapes)
        self.own.def_impl(self._run)
        mlir.register_lowering(self.own, mlir.lower_fun(self._call_back), platform="cpu")
        batching.primitive_batchers[self.own] = adopted(self._batched)
        ad.primitive_jvps[self.own] = adopted(self._forward_mode)
        ad.primitive_transposes[self.own] = adopted(self._transposed)

    def __call__(self, arguments: dict[str, Any]) -> Any:
        given = tuple(name for name in self.primitive.arrays if arguments[name] is not None)
        values = {name: value for name, value in arguments.items() if name not in given}
        options = Options(given, repr(values), values)
        found = iter(self.own.bind(*varying_alike([*map(arguments.get, given)]), options=options))
        results = tuple(spec and next(found) for spec in self._specs(arguments))
        return results if len(results) > 1 else results[0]

    def _specs(self, arguments: dict[str, Any]) -> tuple[Any, ...]:
        return specs_of_call(self.primitive, arguments, np.dtype)

    def _shapes(self, *arrays: Any, options: Options) -> list[Any]:
        specs = _present(self._specs(options.with_arrays(arrays)))
        return [typed_like(arrays, shape, canonicalize_dtype(dtype)) for shape, dtype in specs]

    def _compute(self, arrays: Any, options: Options, shapes: list[Any]) -> list[np.ndarray]:
        """Use NumPy alone, since calling JAX from a callback can deadlock."""
        primitive, arguments = self.primitive, options.with_arrays([*map(np.asarray, arrays)])
        found = as_tuple(primitive.compute(load("fastgrad._cpu.backend"), **arguments))
        given = [pair for pair in zip(found, primitive.returns, strict=True) if pair[0] is not None]
        return [
            _rounded_inward(np.asarray(result), shape.dtype, role.inward)
            if role.inward
            else narrowed(np.asarray(result), shape.dtype, "a result")
            for (result, role), shape in zip(given, shapes, strict=True)
        ]

    def _run(self, *arrays: Any, options: Options) -> list[jax.Array]:
        shapes = self._shapes(*arrays, options=options)
        return jax.device_put(self._compute(arrays, options, shapes), place_of(arrays))

    def _call_back(self, *arrays: Any, options: Options) -> Any:
        shapes = self._shapes(*arrays, options=options)

        @usual_float_mode()
        def write(context: Any, outs: Any, *inputs: Any) -> None:
            for out, result in zip(outs, self._compute(inputs, options, shapes), strict=True):
                if result.size:
                    load("fastgrad._cpu.backend").copy(np.asarray(out), result)

        return buffer_callback(write, shapes)(*arrays)

    def _batched(self, arrays: Any, axes: Any, *, options: Options) -> tuple[Any, Any]:
        each = list(zip(arrays, axes, strict=True))
        size = next(array.shape[axis] for array, axis in each if axis is not None)
        moved = [batching.bdim_at_front(jnp.asarray(array), axis, size) for array, axis in each]
        arguments = options.with_arrays(moved)
        results = _present(batched_results(self.primitive, ARRAYS, arguments, np.dtype))
        return results, [0] * len(results)

    def _forward_mode(self, arrays: Any, tangents: Any, *, options: Options) -> tuple[Any, Any]:
        """Reverse mode is its transpose, which JAX finds from those of the linear primitives."""
        primitive, arguments = self.primitive, options.with_arrays([*map(jnp.asarray, arrays)])
        changes = [*map(dict(zip(options.given, tangents, strict=True)).get, primitive.operands)]
        each = zip(primitive.operands, changes, strict=True)
        needs = [name for name, change in each if not isinstance(change, (ad.Zero, type(None)))]
        if not needs:
            found, moved = as_tuple(self(arguments)), as_tuple(())
        else:
            asked = {**arguments, **primitive.for_gradient(Call(**arguments))}
            found = as_tuple(self(asked))
            call = Call(**asked, needs=needs, found=found)
            moved = as_tuple(primitive.tangent(ARRAYS, call, *map(_filled, changes)))
        results = [r for r, spec in zip(found, self._specs(arguments), strict=True) if spec]
        of_floats = [change.astype(r.dtype) for change, r in zip(moved, results, strict=False)]
        zeros = [ad.Zero(jax.typeof(r).to_tangent_aval()) for r in results[len(moved) :]]
        return results, of_floats + zeros

    def _transposed(self, grads: Any, *arrays: Any, options: Options) -> list[Any]:
        each = list(zip(options.given, arrays, strict=True))
        needs = [name for name, array in each if ad.is_undefined_primal(array)]
        known = [ad.zeros_like_aval(array.aval) if name in needs else array for name, array in each]
        call = Call(**options.with_arrays([*map(jnp.asarray, known)]), needs=needs)
        found = as_tuple(self.primitive.gradient(ARRAYS, call, *map(_filled, grads)))
        by_name = dict(zip(self.primitive.operands, found, strict=True))
        return [by_name[name] if name in needs else None for name in options.given]


_OPERATORS = {name: Operator(primitive) for name, primitive in PRIMITIVES.items()}

asarrays, stack, with_scaling = ARRAYS.asarrays, ARRAYS.stack, ARRAYS.with_scaling


def largest(integers: Any, name: str) -> int | None:
    if isinstance(integers, jax.core.Tracer):
        return None
    array = np.asarray(integers)
    return library_for([array]).largest(array, name)


def apply(primitive: Primitive, arguments: Sequence[Any], out: Any = None) -> Any:
    if out is not None:
        raise TypeError("out is given, but a JAX array cannot be written to; expected None")
    named = ARRAYS.with_arrays(primitive, arguments)
    for name, annotation in primitive.parameters.items():
        if annotation is Axes and named[name] is not None:
            named[name] = as_ints(named[name], name)
    return _OPERATORS[primitive.name](named)
