"""Recording the launches of a call, and running them again. A small call needs no Python then.

Its plan is a table of words, each a source and an offset. The source is `_NUMBER`, or the place of
an array among the call's inputs and results, whose address is then added. The words make up a
`Task` for each launch, and then the structs that those point to.
"""

import ctypes
import functools
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import numpy as np

from fastgrad import _inputs
from fastgrad._core.records import Shape
from fastgrad._cpu import memory
from fastgrad._cpu.fast import kernel_named
from fastgrad._cpu.fast.compiler import kernel
from fastgrad._cpu.fast.launch import Task, recorded, run_alone
from fastgrad._cpu.fast.vector import Integers
from fastgrad._cpu.fast.vector.pointers import fetch_add, integers, opaque, pointer_to
from fastgrad._cpu.fast.vector.structs import Compiled, FunctionType, Packed, call
from fastgrad._cpu.memory import LINE
from fastgrad._runtime import limits
from fastgrad._runtime.internals import DATA_OFFSET, address
from fastgrad._runtime.plans import StandIn
from fastgrad._runtime.pool import threads_for
from fastgrad._runtime.threads import setting

_NUMBER, _MOST_ARRAYS, _TASK_WORDS = 0, 8, len(Task._fields)
_MOST_WORDS = 512

# All plans share this space. It starts with a lock, the address for each source, and their words.
_LOCK, _SOURCES, _WORDS = 0, 1, 2 + _MOST_ARRAYS
_SPACE = memory.empty((2**19,), np.dtype(np.uint8))
_SPACE[: 8 * _WORDS] = 0
_RunAlone = FunctionType(("pointer",))


class Program(NamedTuple):
    words: Integers
    length: int
    tasks: int
    objects: int  # how many arguments are arrays. With 0, all are addresses.
    space: Integers
    run: Annotated[Any, _RunAlone]


@kernel
def replay(program: Program, a: int, b: int, c: int, d: int, e: int, f: int, g: int, h: int) -> int:
    """Return any flag. As C allows, only as many arguments are passed as the plan has arrays."""
    space, flags = program.space, 1
    if fetch_add(space + _LOCK, 1) == 0:  # or else another thread has it, and this call goes round
        at, flags = space + _SOURCES + 1, 0
        at[0], at[1], at[2], at[3], at[4], at[5], at[6], at[7] = a, b, c, d, e, f, g, h
        for i in range(program.objects):
            at[opaque(i)] = integers(pointer_to(at[i] + DATA_OFFSET))[0]
        for i in range(program.length):
            source, offset = program.words[2 * i], program.words[2 * i + 1]
            space[_WORDS + opaque(i)] = space[_SOURCES + source] + offset
        for task in range(program.tasks):
            flags = flags or call(program.run, space + _WORDS + opaque(task) * _TASK_WORDS)
    fetch_add(space + _LOCK, -1)
    return flags


class Recorder:
    """The `Backend` of stand-ins. It has the engine's kernels, and nothing that reads an array."""

    def __init__(self) -> None:
        self.inputs: list[np.ndarray] = []
        self.allocated: list[np.ndarray] = []

    def __getattr__(self, name: str) -> Any:
        return kernel_named(name)

    def standing_in(self, value: Any) -> Any:
        """Arrays are met in the order in which `remembered` lists them."""
        if type(value) in (tuple, list):
            return type(value)(map(self.standing_in, value))
        if type(value) is not np.ndarray:
            return value
        self.inputs.append(whole := value.view())  # a later call may pass two arrays for this one
        return StandIn(whole, whole, self)

    def asarray(self, value: Any, name: str, dtype: np.dtype | None = None) -> Any:
        if type(value) is StandIn and (dtype is None or value.dtype == dtype):
            return value
        constant = _inputs.asarray(value, name, dtype)
        return StandIn(constant, constant, self) if constant.ndim else constant

    def empty(self, shape: Shape, dtype: np.dtype) -> StandIn:
        self.allocated.append(whole := np.empty(shape, dtype))
        return StandIn(whole, whole, self)

    constant, export = staticmethod(memory.constant), staticmethod(memory.export)


class _Place(NamedTuple):
    source: int
    offset: int


class _Table:
    """Lays out the words of a plan. Raises ValueError if they would not do for every such call."""

    def __init__(self, steps: list[Any], passed: list[np.ndarray], allocated: list[Any]) -> None:
        self.sources = {id(array): 1 + nth for nth, array in enumerate(passed)}
        self.used, self.held = 8 * (_WORDS + _MOST_WORDS), list[Any]()
        between = [array for array in allocated if id(array) not in self.sources]
        self.moved = {id(array): self._reserve(array.nbytes) for array in between}
        self.steps = [(launch, self._placed(arguments)) for launch, arguments in steps]
        self.work = sum(launch.work for launch, _ in steps)
        self.words = [_Place(_NUMBER, 0)] * (len(steps) * _TASK_WORDS)
        scratch = self._reserve(max(launch.scratch for launch, _ in steps))
        for nth, (launch, places) in enumerate(self.steps):
            # These are the first fields of a `Task`, for one thread.
            body, job = launch.body.address, launch.packed.address
            head = body, job, launch.scratch, 0, launch.units, 1, 1, scratch
            task = [*[_Place(_NUMBER, word) for word in head], *map(self._word, places)]
            self.words[nth * _TASK_WORDS : nth * _TASK_WORDS + len(task)] = task
        fits = self.used <= len(_SPACE) and len(self.words) <= _MOST_WORDS
        self.is_small = fits and self.work < limits.PARALLEL_WORK and len(passed) <= _MOST_ARRAYS
        if not self.is_small and (between or self.work > limits.REPLAYED_WORK):
            raise ValueError("the call is too large")

    def _reserve(self, size: int) -> int:
        start = self.used + -self.used % LINE
        self.used = start + size + LINE  # a last vector may be read whole
        return address(_SPACE) + start

    def _placed(self, argument: Any) -> Any:
        if type(argument) is tuple:
            return tuple(map(self._placed, argument))
        if type(argument) is StandIn:
            whole, offset = id(argument.whole), address(argument.view_) - address(argument.whole)
            if whole in self.sources:
                return _Place(self.sources[whole], offset)
            if whole in self.moved:
                return _Place(_NUMBER, self.moved[whole] + offset)
            constant = argument.view_
        elif type(argument) is np.ndarray and not argument.ndim:
            constant = argument
        elif argument is None or (type(argument) is int and 0 <= argument <= 8):
            return _Place(_NUMBER, argument or 0)
        else:
            raise ValueError("a kernel has scratch, or an address, of its own")
        self.held.append(constant)
        return _Place(_NUMBER, address(constant))

    def _word(self, place: Any) -> _Place:
        if type(place) is _Place:
            return place
        self.words += place
        return _Place(_NUMBER, address(_SPACE) + 8 * (_WORDS + len(self.words) - len(place)))


def _at(places: Any, starts: list[int]) -> tuple[Any, ...]:
    return tuple([starts[p[0]] + p[1] if type(p) is _Place else _at(p, starts) for p in places])


def _launch_each(table: _Table, threads: int, *arrays: np.ndarray) -> bool:
    """Replay a larger call, which is planned for so many `threads`."""
    starts = [0, *map(address, arrays)]
    is_stale = threads_for(table.work) != threads
    return is_stale or any(launch(*_at(places, starts)) for launch, places in table.steps)


@functools.cache
def _runner(kind: Any, count: int) -> Callable[..., int]:
    prototype = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, *[kind] * count)
    return prototype(replay.compile().address)


class Plan:
    """Record a call. That raises if it depends on more than the layouts of its arrays.

    `run` takes those arrays, and returns the results, or None if a kernel raised a flag. `run_at`
    takes their addresses and then those of the results that `specs` lists, and returns that flag.
    """

    _program: Any
    _replay: Callable[..., int]
    _empty: Any = np.empty
    run_at: Any = None  # for a call that is not small

    def __init__(self, function: Callable[..., Any], args: Any, kwargs: Any) -> None:
        recorder, steps = Recorder(), list[Any]()
        args, *values = recorder.standing_in([args, *kwargs.values()])
        with setting(recorded, steps), np.errstate(all="raise"):  # a replay could not warn
            found = function(*args, **dict(zip(kwargs, values, strict=True)))
        listed = found if isinstance(found, tuple) else [found]
        results = [each for each in listed if each is not None]
        wholes = [each.whole for each in results]
        for each in results:
            is_new = [each.whole is array for array in recorder.allocated + wholes].count(True) == 2
            if not (is_new and each.size == each.whole.size and each.flags.c_contiguous):
                raise ValueError("a result is not all of a new array")
        self.specs = [(each.shape, each.dtype) for each in results]
        self.absent = [nth for nth, each in enumerate(listed) if each is None]
        self._scalars = [nth for nth, each in enumerate(results) if each.is_scalar]
        self._make = getattr(type(found), "_make", tuple)
        self.run = self._several if isinstance(found, tuple) else self._one

        passed = recorder.inputs + wholes
        table, count = _Table(steps, passed, recorder.allocated), len(passed)
        if not table.is_small:
            self._program, self._empty = threads_for(table.work), memory.empty
            self._replay = functools.partial(_launch_each, table)
            return
        head = np.array(table.words, np.int64), len(table.words), len(steps)
        tail = _SPACE.view(np.int64), Compiled("run_alone", run_alone.compile().address, _RunAlone)
        on_arrays, on_addresses = (Packed(Program(*head, n, *tail)) for n in (count, 0))
        self._held = on_arrays, on_addresses, table
        self._program = ctypes.c_int64(on_arrays.address)
        self._replay = _runner(ctypes.py_object, count)
        self.run_at = functools.partial(_runner(ctypes.c_int64, count), on_addresses.address)

    def _one(self, arrays: list[np.ndarray]) -> Any:
        if self._replay(self._program, *arrays, out := self._empty(*self.specs[0])):
            return None
        return out[()] if self._scalars else out

    def _several(self, arrays: list[np.ndarray]) -> Any:
        outs: list[Any] = [self._empty(*spec) for spec in self.specs]
        if self._replay(self._program, *arrays, *outs):
            return None
        for nth in self._scalars:
            outs[nth] = outs[nth][()]
        for nth in self.absent:
            outs.insert(nth, None)
        return self._make(outs)
