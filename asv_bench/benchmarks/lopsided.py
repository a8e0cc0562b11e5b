"""Lopsided jobs: a few elements of a large array, or very many `q`."""

import functools
from typing import NamedTuple

import numpy as np

import fastgrad

from .contest import Call, noise


class Job(NamedTuple):
    call: Call
    yardstick: Call  # which the call should come near
    yardstick_name: str


def _add_one(dtype: str) -> Job:
    def adding(x: np.ndarray) -> Call:
        index, value = np.array([[7, 9]]), np.ones(1, x.dtype)
        return lambda: fastgrad.scatter_nd(x, index, value, reduce="add", out=x)

    calls = [adding(np.ones((5000, 5000), each)) for each in (dtype, "f4")]
    return Job(*calls, "the same in float32")


def _pick_one() -> Job:
    x, index = noise(2000, 2000).T, np.array([5])
    ours = functools.partial(fastgrad.take_along_axis, x, index, None)
    return Job(ours, lambda: x.flat[index], "NumPy's `x.flat[index]`")


def _many_quantiles() -> Job:
    x, q = noise(10**6), np.linspace(0, 1, 10_000)
    ours = functools.partial(fastgrad.quantile, x, q, return_index=True)
    return Job(ours, lambda: x.argsort(kind="stable"), "a stable `argsort`")


JOBS = {
    "add one element in place, (5000, 5000) f2": lambda: _add_one("f2"),
    "add one element in place, (5000, 5000) >f4": lambda: _add_one(">f4"),
    "one flat pick from a transposed (2000, 2000)": _pick_one,
    "10,000 quantiles of a million values, with positions": _many_quantiles,
}


class Lopsided:
    params, param_names, timeout = (list(JOBS),), ("job",), 300

    def setup(self, job: str) -> None:
        self.call = JOBS[job]().call
        self.call()

    def time_call(self, job: str) -> None:
        self.call()
