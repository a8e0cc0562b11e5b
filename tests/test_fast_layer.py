"""A mistake in a tuned path fails when it is compiled or planned, and not when it runs."""

from typing import Annotated, Any, NamedTuple

import numpy as np
import pytest

import fastgrad
from fastgrad._cpu.fast.compiler import Constant, kernel
from fastgrad._cpu.fast.launch import Launch
from fastgrad._cpu.fast.move.scatter import strips
from fastgrad._cpu.fast.vector import Bytes, Integers, Pointer
from fastgrad._cpu.fast.vector.structs import Packed, call
from fastgrad._runtime.internals import address
from fastgrad._runtime.machine_code import CannotCompile


class Scale(NamedTuple):
    offset: int


@kernel
def scale(start: int, stop: int, scratch: Bytes, job: Scale, x: Pointer, factor: Constant) -> int:
    for i in range(start, stop):
        x[i] = x[i] * factor + job.offset
    return 0


@kernel
def first(x: Bytes) -> int:
    return x[0]


class Steps(NamedTuple):
    step: Annotated[Any, first]


@kernel
def too_many_arguments(job: Steps, x: Bytes) -> int:
    return call(job.step, x, 0)


@kernel
def a_number_for_a_pointer(job: Steps, x: Bytes) -> int:
    return call(job.step, x.address)


@kernel
def a_misspelt_field(job: Scale) -> int:
    return job.ofset


def test_a_kernel_runs_over_its_units():
    x = np.arange(5, dtype="f4")
    assert not Launch(scale.compile(x="f4", factor=3), Scale(1), x.size, x.nbytes)(address(x))
    assert x.tolist() == [1, 4, 7, 10, 13]


@pytest.mark.parametrize("choices", [{"x": "f4"}, {"x": "f4", "factor": 3, "faktor": 3}])
def test_a_missing_or_misspelt_choice(choices):
    with pytest.raises(TypeError, match=r"compiled for \['factor', 'x'\]"):
        scale.compile(**choices)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (too_many_arguments, r"cannot be called with \(pointer, integer\)"),
        (a_number_for_a_pointer, r"cannot be called with \(integer\)"),
        (a_misspelt_field, "ofset"),
    ],
)
def test_a_wrong_call_or_field(body, words):
    with pytest.raises(CannotCompile, match=words):
        body.compile()


def test_a_wrong_job():
    with pytest.raises(
        TypeError, match=r"Steps\.step is kernel\(integer.*expected kernel\(pointer\)"
    ):
        Packed(Steps(scale.compile(x="f4", factor=3)))
    with pytest.raises(TypeError, match="expected it to start with"):
        Launch(scale.compile(x="f4", factor=3), Steps(None), 1, 1)


@pytest.mark.parametrize(
    ("shape", "axis", "path"),
    [((40, 50), 1, "rows"), ((40, 50), 0, "columns"), ((900, 300), 0, "staged columns")],
)
def test_a_scatter_says_which_path_it_takes(tune, monkeypatch, shape, axis, path):
    tune()
    cuts, cut_for = [], strips.cut_for
    monkeypatch.setattr(strips, "cut_for", lambda *a: cuts.append(cut_for(*a)) or cuts[-1])
    index = np.random.default_rng(0).integers(0, 40, shape)
    fastgrad.take_along_axis_grad(np.ones(shape, "f4"), index, shape, axis)
    assert f"path={path!r}" in repr(cuts)


def test_a_table_of_another_dtype_is_refused():
    """NumPy's default integer has 4 bytes on Windows, before NumPy 2."""

    class Job(NamedTuple):
        table: Integers

    Packed(Job(np.arange(3, dtype="i8")))
    with pytest.raises(TypeError, match="array of i4"):
        Packed(Job(np.arange(3, dtype="i4")))
