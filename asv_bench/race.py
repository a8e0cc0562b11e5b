"""Timing every workload beside every installed peer."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from .benchmarks import copies, indexing, selection
from .benchmarks.contest import Workload, best_time, best_times

WORKLOADS = selection.WORKLOADS + indexing.WORKLOADS + copies.WORKLOADS


class Result(NamedTuple):
    workload: Workload
    seconds: float
    peers: dict[str, float]  # the speed-up over each
    recipes: dict[str, float]
    copies: float  # the time, in plain copies of the bytes that must move

    @property
    def speedup(self) -> float:
        return min(self.peers.values())


def _copy_time(traffic: int) -> float:
    cores = os.cpu_count() or 1
    source = np.ones((cores, traffic // 2 // cores), np.uint8)
    target = np.ones_like(source)
    with ThreadPoolExecutor(cores) as pool:
        return best_time(lambda: list(pool.map(np.copyto, target, source)))


def race() -> Iterator[Result]:
    for workload in WORKLOADS:
        contest = workload.build(1)
        calls = contest.bind_all()
        assert contest.agrees(calls["fastgrad"]()), f"a wrong result for {workload}"
        for name, recipe in contest.recipes.items():
            calls[name] = lambda recipe=recipe, arrays=contest.arrays: recipe(np, *arrays)
        times = best_times(calls)
        ours = times.pop("fastgrad")
        recipes = {name: times.pop(name) / ours for name in contest.recipes}
        peers = {name: seconds / ours for name, seconds in times.items()}
        print(f"{workload.function} {workload.name}: {ours * 1e3:.2f} ms", flush=True)
        if peers:
            yield Result(workload, ours, peers, recipes, ours / _copy_time(contest.traffic))
