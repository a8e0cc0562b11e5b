"""Running a plain loop: compiled once for each dtype, on one thread or on all."""

import functools
import time
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba.extending import register_jitable

from fastgrad._math import heap, order, positions, quickselect, reducers, segments, weights
from fastgrad._runtime import limits
from fastgrad._runtime.machine_code import compile_loop
from fastgrad._runtime.pool import run_parallel, threads_for
from fastgrad._runtime.rebinding import rebound

# `fastmath` is given, or a user's own function would pass its setting down.
EXACT = {"fastmath": False, "error_model": "numpy", "no_cfunc_wrapper": True}
# A helper that becomes part of each loop that calls it. Neither allocates, but with `_nrt` Numba
# may still count references for each element.
helper = register_jitable(forceinline=True, _nrt=False, **EXACT)

for _step in (
    *(order.times, order.ranks, order.rank_for, order.interpolate),
    *(order.midpoint, order.wide_midpoint, order.time_between),
    *(positions.position, positions.block_number, positions.window_offsets),
    *(quickselect.pair_at, quickselect.stable_position, reducers.combine),
    *(positions.source, positions.cell_source),
    *(weights.survey, weights.eased, weights.finest_unit),
    *(weights.count_in_units, weights.first_reaching),
    *(segments.rounded, segments.weighed, segments.is_tied),
    *(segments.partial_product, segments.product),
    *(heap.comes_before, heap.sift_down, heap.top_positions),
):
    helper(_step)

# The commonest dtype of each size. Moving a float keeps its bits.
WORDS = {dtype.itemsize: dtype for dtype in map(np.dtype, ("u1", "u2", "f4", "f8", "c16"))}
_COMPILES = not numba.config.DISABLE_JIT
_variants: dict[tuple[Any, ...], Callable[..., int]] = {}
_quickest: dict[tuple[Any, ...], float] = {}  # seconds a byte, by the loop and the size of its job


def step(*arguments: Any) -> Any:
    """In a loop that serves many functions, this name stands for the one given to `with_step`."""
    raise NotImplementedError


@functools.cache
def with_step(loop: Any, function: Callable[..., Any]) -> Any:
    """Return a copy of the loop that calls `function` wherever its source calls `step`."""
    source = getattr(loop, "py_func", loop)
    names = {**source.__globals__, "step": rebound(function, helper)}
    copy = FunctionType(source.__code__, names, f"{source.__name__}_{function.__name__}")
    return numba.njit(parallel=True)(copy)


def words(array: np.ndarray) -> np.ndarray:
    """View the bytes in one dtype for each size, which is all that a loop needs to move them."""
    word = WORDS[array.itemsize]
    return array if array.dtype is word else array.view(word)


@functools.lru_cache(256)
def as_array(numbers: tuple[Any, ...]) -> np.ndarray:
    """The array is only to be read. A loop would be compiled again for each length of a tuple."""
    return np.array(numbers, np.int64)


def _numba_type(argument: Any, layout: str) -> Any:
    """An array's type takes any alignment."""
    if isinstance(argument, np.ndarray):
        element = numba.from_dtype(argument.dtype)
        return numba.types.Array(element, argument.ndim, layout, aligned=False)
    return numba.typeof(argument)


def _quietly(loop: Any, *arguments: Any) -> int:
    with np.errstate(all="ignore"):
        return loop(*arguments)


def _compile(
    loop: Any, arguments: tuple[Any, ...], parallel: bool, layout: str
) -> Callable[..., int]:
    if not _COMPILES:
        return functools.partial(_quietly, loop)
    signature = tuple(_numba_type(argument, layout) for argument in arguments)
    # A parallel reduction needs `_nrt`.
    options = {"parallel": parallel, "nogil": True, "_nrt": parallel, **EXACT}
    return compile_loop(loop.py_func, signature, **options)


def _timed(
    threads: int, compiled: Callable[..., int], work: int, arguments: Any
) -> tuple[int, float]:
    """A loop does not say how its threads fared, so its best run at this size is the yardstick."""
    start = time.perf_counter()
    result = compiled(*arguments)
    pace, job = (time.perf_counter() - start) / work, (compiled, work.bit_length())
    _quickest[job] = min(pace, _quickest.get(job, pace))
    return result, threads * _quickest[job] / pace


def threads_for_loop(work: int) -> int:
    return threads_for(work) if work >= limits.PARALLEL_LOOP_WORK and _COMPILES else 1


def run(loop: Any, work: int, *arguments: Any, layout: str = "A") -> int:
    """Call a loop that touches `work` bytes. Without `parallel`, its source serves one thread.

    The dtypes of the first two arguments must decide the types of the rest. Numba's own dispatch
    would take longer than a small call. A loop whose arrays are always contiguous says "C".
    """
    parallel = work >= limits.PARALLEL_LOOP_WORK and _COMPILES and threads_for(work) > 1
    key = loop, parallel, arguments[0].dtype, arguments[1].dtype
    if (compiled := _variants.get(key)) is None:
        compiled = _variants[key] = _compile(loop, arguments, parallel, layout)
    if not parallel:
        return compiled(*arguments)
    result = run_parallel(_timed, compiled, work, arguments)
    return run(loop, 0, *arguments, layout=layout) if result is None else result
