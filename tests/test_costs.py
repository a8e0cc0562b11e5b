"""Memory grows with the job, and not with the arrays that it leaves alone."""

import numpy as np
import pytest
from astropy.io import fits
from numpy.lib.stride_tricks import sliding_window_view

import fastgrad
from tests import reference
from tests.arrays import BFLOAT16, LAYOUTS, Maker, assert_same
from tests.costs import memory_of, scratch_bytes


@pytest.mark.parametrize("axis", [0, None])
def test_files_are_read_where_they_lie(tmp_path, axis):
    cube = np.random.default_rng(0).integers(0, 30000, (25, 512, 512)).astype("f4")
    np.save(tmp_path / "cube.npy", cube.astype("u2"))
    fits.writeto(tmp_path / "cube.fits", cube)
    with fits.open(tmp_path / "cube.fits", memmap=True) as file:
        for x in (np.load(tmp_path / "cube.npy", mmap_mode="r"), file[0].data):
            assert np.array_equal(fastgrad.nanmedian(x, axis), np.median(cube, axis))
            assert scratch_bytes(lambda x=x: fastgrad.nanmedian(x, axis, nodata=0)) < x.nbytes / 4


def test_windows_are_not_copied():
    windows = sliding_window_view(np.ones((600, 600), "f4"), (5, 5))
    assert scratch_bytes(lambda: fastgrad.nanmedian(windows, (2, 3))) < windows.nbytes / 10


def few_writes(make):
    """Into (4, 3000, 1, 50). Each index repeats itself."""
    yield "put_along_axis", make.index((4, 9, 1, 1), 3), make.inexact(4, 9, 1, 50), 1
    yield "put_along_axis", make.index((1, 9, 1, 50), 3), make.inexact(50), 1
    yield "put_along_axis", make.index((1, 9, 2, 1), 3), make.inexact(2, 1), 1
    yield "put_along_axis", np.array([5, -1, 5, 77777]), make.inexact(4), None
    yield "scatter_nd", make.index((3, 9, 2), (4, 2)), make.inexact(3, 9, 1, 50), 0
    yield "scatter_nd", make.index((4, 9, 3), (2, 1, 2)), make.inexact(4, 9), 1
    yield "scatter_nd", np.array([1, 2, 0, 3], ">i2"), make.inexact(), 0


@pytest.mark.parametrize(
    ("dtype", "layout", "reduce"),
    [
        ("f2", "padded", "add"),
        (BFLOAT16, "reversed", "add"),
        ("f4", "swapped", "add"),
        ("f4", "swapped", None),
        ("f4", "fortran", "max"),
        ("f4", "padded", "mean"),
    ],
    ids=str,
)
def test_a_few_writes_in_place_convert_nothing_else(dtype, layout, reduce):
    make = Maker(dtype)
    x = make.whole(4, 3000, 1, 50)
    for name, *arguments in few_writes(make):
        out = LAYOUTS[layout](x)

        def write(name=name, arguments=arguments, out=out):
            return getattr(fastgrad, name)(out, *arguments, reduce=reduce, out=out)

        want = getattr(reference, name)(x, *arguments, reduce=reduce)
        assert_same(reference.native(write()), want, computed=True)
        assert memory_of(write)[0] < x.nbytes / 10


@pytest.mark.parametrize("layout", ["fortran", "strided", "swapped"])
def test_a_few_flat_picks_copy_nothing_else(layout):
    plain, index = Maker("f4").bits(700, 500), np.array([5, -1, 600])
    x = LAYOUTS[layout](plain)
    peak, _, got = memory_of(lambda: fastgrad.take_along_axis(x, index, None))
    assert_same(got, plain.ravel()[index])
    assert peak < x.nbytes / 10
    with pytest.raises(IndexError, match="index 350000 is out of bounds"):
        fastgrad.take_along_axis(x, [x.size], None)


def test_plans_do_not_keep_every_q():
    rng, x = np.random.default_rng(0), np.arange(5, dtype="f4")

    def calls():
        for _ in range(30):
            fastgrad.quantile(x, rng.random(2000))

    assert memory_of(calls)[1] < 30 * 2000 * 8
