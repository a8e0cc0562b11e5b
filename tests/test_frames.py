"""A sequence of frames is reduced over axis 0 as its stack is, without being stacked."""

from collections import deque

import astropy.units as u
import numpy as np
import pytest
import torch
from astropy.io import fits
from astropy.nddata import CCDData

import fastgrad
import fastgrad.torch
from fastgrad._inputs import containers
from fastgrad._inputs import frames as strips
from tests.arrays import LAYOUTS, Maker, assert_same
from tests.costs import memory_of
from tests.devices import HOSTS
from tests.frame_calls import CALLS, by_frame
from tests.paths import SELECTIONS, THREADS

pytestmark = pytest.mark.filterwarnings("ignore:invalid value encountered in cast")


def some_masked(x, every):
    return [np.ma.masked_less(f, 0) if i % every == 0 else f for i, f in enumerate(x)]


KINDS = {
    "alike": list,
    "swapped": lambda x: deque(map(LAYOUTS["swapped"], x)),
    "reversed": lambda x: [LAYOUTS["reversed"](frame.T).T for frame in x],
    "masked": lambda x: some_masked(x, 1),
    "partly masked": lambda x: some_masked(x, 2),
    "laid out unlike": lambda x: [x[0].copy("F"), *x[1:]],
    "of mixed dtypes": lambda x: [np.ones(x.shape[1:], "i2"), *x[1:]],
}


@pytest.fixture
def any_size(monkeypatch):
    monkeypatch.setattr(containers, "LEAST_FRAME", 1)
    monkeypatch.setattr(strips, "LEAST_STRIP", 200)
    monkeypatch.setattr(strips, "LEAST_PIECE", 1)


def check(frames, **options):
    stack = (np.ma.stack if any(map(np.ma.isMA, frames)) else np.stack)(frames)
    for call in CALLS:
        got, want = call(fastgrad, frames, **options), call(fastgrad, stack, **options)
        assert_same(got, want)
        assert type(got[0]) is type(want[0])
        assert_same(np.ma.getmaskarray(got[0]), np.ma.getmaskarray(want[0]))


@pytest.mark.parametrize("device", HOSTS, ids=lambda device: device.name, indirect=True)
@pytest.mark.parametrize("kind", KINDS)
def test_as_their_stack(any_size, device, kind):
    make = Maker("f4")
    frames = KINDS[kind](make.ordered(6, 5, 37, nans=0.05))
    for where in (None, make.mask(6, 5, 37), make.mask(37), make.mask(6, 1, 1)):
        check(frames, where=where)


@pytest.mark.parametrize("path", ["lanes", "rows", "brackets"])
def test_on_each_path(any_size, tune, path):
    tune(**SELECTIONS[path], **THREADS, PLAIN_CALL=-1)
    for dtype in ("f4", "u8"):
        check(some_masked(Maker(dtype).ordered(70, 3, 45, nans=0.01), 2))


def test_other_axes_units_and_errors(any_size):
    x = np.arange(24.0).reshape(2, 3, 4)
    for axis in (1, (0, 1), None, ()):
        assert_same(fastgrad.nanmad(list(x), axis), fastgrad.nanmad(x, axis))
    assert (fastgrad.median([x[0] * u.m, (x[1] * u.km).to(u.m) / 1000], 0) == x.mean(0) * u.m).all()
    assert (fastgrad.median([x[0] * u.cm, x[1] * u.m], 0).value == (x[0] + 100 * x[1]) / 2).all()
    with pytest.raises(ValueError, match="cannot be read as an array"):
        fastgrad.median([x[0], x[1, :2]], 0)
    with pytest.raises(ValueError, match="would round its integer"):
        fastgrad.median([np.full(3, 2**60 + 1), np.ones(3)], 0, mode="min")
    with pytest.raises(ValueError, match="no values"):
        fastgrad.median(
            [np.arange(300)] * 2 + [np.arange(300, dtype="i2")], 0, mode="min", nodata=5
        )


def test_tensors(any_size):
    x, where = torch.rand(5, 3, 8, generator=torch.Generator().manual_seed(0)), torch.arange(8) > 1
    for call in CALLS:
        got, want = (call(fastgrad.torch, each, where=where) for each in (list(x), x))
        torch.testing.assert_close(got, want, rtol=0, atol=0, equal_nan=True)
    assert torch.is_tensor(fastgrad.torch.sigma_clipped_stats(x=tuple(x)).std)


def from_files(cube, folder):
    for i, frame in enumerate(cube):
        fits.writeto(folder / f"{i}.fits", frame)
    return [fits.getdata(folder / f"{i}.fits", memmap=True) for i in range(len(cube))]


@pytest.mark.parametrize(
    ("module", "make"),
    [
        (fastgrad, from_files),
        (fastgrad, lambda cube, _: some_masked(cube, 2)),
        (fastgrad, lambda cube, _: [CCDData(frame, unit="adu") for frame in cube]),
        (fastgrad, lambda cube, _: [cube[0] * u.m, *(cube[1:] * u.cm)]),
        (fastgrad, lambda cube, _: list(torch.from_numpy(cube))),
        (fastgrad.torch, lambda cube, _: list(torch.from_numpy(cube))),
    ],
    ids=["files", "masked", "CCDData", "units", "tensors", "torch"],
)
def test_no_stack_is_made(module, make, tmp_path, monkeypatch):
    cube = np.random.default_rng(0).standard_normal((20, 500, 512), "f4")
    frames = make(cube, tmp_path)
    monkeypatch.setattr(torch, "stack", None)
    numbers = by_frame(frames) if module is fastgrad.torch else np.arange(len(frames))
    for function in (
        module.nanmedian,
        module.nanmad,
        module.sigma_clipped_stats,
        lambda x, axis: module.group_nanmedian(x, numbers % 3, axis),
        lambda x, axis: module.quantile(x, 0.5, axis, weights=numbers, method="inverted_cdf"),
    ):
        peak, kept, _ = memory_of(lambda: function(frames, 0))  # noqa: B023
        assert peak - kept < cube.nbytes / 10
