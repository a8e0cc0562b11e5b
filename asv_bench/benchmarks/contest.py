"""One job, as fastgrad and each peer would spell it, and how to time them fairly."""

import contextlib
import functools
import importlib
import importlib.util
import time
import tracemalloc
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

Call = Callable[[], Any]
Shape = tuple[int, ...]

PEERS = ("numpy", "bottleneck", "reducers", "numbagg", "torch", "jax", "paddle")
INSTALLED = [name for name in PEERS if importlib.util.find_spec(name)]
# How a peer says that it lacks a dtype or an option.
UNSUPPORTED = (NotImplementedError, RuntimeError, TypeError, ValueError, KeyError)


@dataclass
class Contest:
    """A spelling takes its library's module, then `arrays` in that library's own type."""

    arrays: tuple[np.ndarray, ...]
    spellings: dict[str, Callable[..., Any]]
    traffic: int = 0  # bytes that any implementation must read and write
    expected: Callable[..., Any] | None = None  # by default, NumPy's spelling
    rtol: float = 0
    recipes: dict[str, Callable[..., Any]] = field(default_factory=dict)  # rivals made of NumPy

    def bind(self, name: str) -> Call:
        """The call, once it has been seen to run. Raises one of `UNSUPPORTED` if it cannot."""
        spelling, module = self.spellings[name], importlib.import_module(name)
        if name == "jax":
            module.config.update("jax_enable_x64", True)
            jitted = module.jit(functools.partial(spelling, module.numpy))
            held = [module.numpy.asarray(array) for array in self.arrays]
            call = lambda: module.block_until_ready(jitted(*held))  # noqa: E731
        else:
            if name in ("torch", "paddle") and not all(a.dtype.isnative for a in self.arrays):
                raise TypeError("byte order")
            adopt = getattr(
                module, {"torch": "from_numpy", "paddle": "to_tensor"}.get(name, ""), None
            )
            call = functools.partial(spelling, module, *map(adopt or np.asarray, self.arrays))
        call()
        return call

    def bind_all(self) -> dict[str, Call]:
        """fastgrad's call, and that of each installed peer that can do the job."""
        calls = {"fastgrad": self.bind("fastgrad")}
        for name in INSTALLED:
            with contextlib.suppress(*UNSUPPORTED):
                calls[name] = self.bind(name)
        return calls

    def agrees(self, result: Any) -> bool:
        want = (self.expected or self.spellings["numpy"])(np, *self.arrays)
        pairs = zip(result, want, strict=True) if isinstance(result, tuple) else [(result, want)]
        return all(
            np.shape(a) == np.shape(b) and np.allclose(a, b, self.rtol, 0, equal_nan=True)
            for a, b in pairs
        )


class Workload(NamedTuple):
    function: str
    name: str
    build: Callable[[int], Contest]  # from a factor on its size


class Job(NamedTuple):
    name: str
    build: Callable[[], dict[str, Call]]


def with_peers(ours: Call, **spellings: Callable[[Any], Any]) -> dict[str, Call]:
    """Ours, and that of each installed peer that can do the job. Their results must agree."""
    calls, want = {"fastgrad": ours}, ours()
    for name, spelling in spellings.items():
        if importlib.util.find_spec(name):
            call = functools.partial(spelling, importlib.import_module(name))
            try:
                got = np.asarray(call()).reshape(want.shape)
            except UNSUPPORTED:
                continue
            # DIPlib has its own rule for the edges.
            inner = (slice(16, -16),) * want.ndim if name == "diplib" else ...
            assert np.allclose(got[inner], want[inner], 1e-6, 0, equal_nan=True), name
            calls[name] = call
    return calls


def peak_bytes(call: Call) -> int:
    """Of NumPy's allocations, which are all of fastgrad's."""
    call()
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def noise(*shape: int) -> np.ndarray:
    return np.asarray(np.random.default_rng(1).random(shape, np.float32) + np.float32(0.5))


def scaled(shape: Shape, axis: int, factor: int) -> Shape:
    return tuple(n * factor if a == axis else n for a, n in enumerate(shape))


def best_time(call: Call, seconds: float = 0.1) -> float:
    best, deadline = float("inf"), time.perf_counter() + seconds
    while (start := time.perf_counter()) < deadline or best == float("inf"):
        call()
        best = min(best, time.perf_counter() - start)
    return best


def best_times(calls: dict[str, Call], rounds: int = 4) -> dict[str, float]:
    """In turns, so that a busy moment hits all alike. One that is far behind sits out."""
    times: dict[str, float] = {}
    for _ in range(rounds):
        for name, call in calls.items():
            rivals = [t for other, t in times.items() if other != "fastgrad"]
            if name not in times or name == "fastgrad" or times[name] < 3 * min(rivals):
                time.sleep(0.03)  # for the last library's threads to stop spinning
                times[name] = min(times.get(name, float("inf")), best_time(call))
    return times


def job_suite(jobs: dict[str, Job], name: str) -> type:
    """The asv benchmark of fastgrad's call in each of these jobs."""

    class Suite:
        params, param_names, timeout = (list(jobs),), ("job",), 300

        def setup(self, job: str) -> None:
            self.call = jobs[job].build()["fastgrad"]

        def time_call(self, job: str) -> None:
            self.call()

    Suite.__name__, Suite.__module__ = name, next(iter(jobs.values())).build.__module__
    return Suite


def suite(workloads: Iterable[Workload], function: str) -> type:
    """The asv benchmarks of a function: its first workload, on each installed library."""
    workload = next(workload for workload in workloads if workload.function == function)

    bind = functools.cache(lambda library: workload.build(1).bind(library))

    class Suite:
        params, param_names = (["fastgrad", *INSTALLED],), ("library",)
        rounds, number, repeat, warmup_time, timeout = 1, 1, (1, 50, 0.3), 0, 300

        def setup(self, library: str) -> None:
            try:
                self.call = bind(library)
            except UNSUPPORTED as error:
                if library == "fastgrad":
                    raise
                raise NotImplementedError from error  # which asv shows as n/a

        def time_call(self, library: str) -> None:
            self.call()

        def peakmem_call(self, library: str) -> None:
            self.call()

    Suite.__name__, Suite.__module__ = function, workload.build.__module__
    return Suite
