"""`fastgrad.numpy` beside NumPy, and `fastgrad.jax` beside JAX."""

import functools

import numpy as np

import fastgrad.numpy

from .contest import Call, Shape
from .selection import TRAINING, readings

NUMPY_CALLS = {"median": (), "nanmedian": (), "quantile": (0.3,), "nanpercentile": ([5, 95],)}
NUMPY_ARRAYS = [((10,), "f8"), ((10,), "i8"), ((1000,), "f8"), ((10**6,), "f8"), ((25, 4000), "f4")]


def numpy_calls(name: str, shape: Shape, dtype: str) -> list[Call]:
    """Ours and NumPy's, along the first axis."""
    x, axis = readings(shape, dtype, missing=0), 0 if len(shape) > 1 else None
    functions = (getattr(module, name) for module in (fastgrad.numpy, np))
    return [functools.partial(function, x, *NUMPY_CALLS[name], axis) for function in functions]


def jax_calls(shape: Shape, axis: int) -> dict[str, Call]:
    """A jitted `nanmedian` with its gradient."""
    import jax

    import fastgrad.jax

    x = jax.numpy.asarray(readings(shape))

    def step(module: object) -> Call:
        jitted = jax.jit(jax.value_and_grad(lambda x: module.nanmedian(x, axis).sum()))
        return lambda: jax.block_until_ready(jitted(x))

    calls = {"fastgrad": step(fastgrad.jax), "jax": step(jax.numpy)}
    assert np.allclose(*(call()[0] for call in calls.values()), 1e-5, 0)
    return calls


class LikeNumPy:
    params, param_names = (list(NUMPY_CALLS), NUMPY_ARRAYS), ("function", "shape and dtype")

    def setup(self, function: str, array: tuple[Shape, str]) -> None:
        self.call, _ = numpy_calls(function, *array)
        self.call()

    def time_call(self, function: str, array: tuple[Shape, str]) -> None:
        self.call()


class Jax:
    params, param_names = (TRAINING, ["fastgrad", "jax"]), ("shape and axis", "library")
    rounds, repeat, timeout = 1, (3, 20, 0.5), 300

    def setup(self, problem: tuple[Shape, int], library: str) -> None:
        self.call = jax_calls(*problem)[library]

    def time_nanmedian(self, problem: tuple[Shape, int], library: str) -> None:
        self.call()
