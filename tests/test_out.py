"""`out=`: in place, overlapping, and untouched by a call that fails."""

import numpy as np
import pytest

import fastgrad
from tests import reference
from tests.arrays import LAYOUTS, Maker, assert_same


def writes(make):
    index = make.index((3, 6), 4)
    yield "set_value", (np.s_[1:, ::-2], make.whole(2)), {}
    yield "put_along_axis", (index, make.whole(3, 6), 1), {}
    yield "put_along_axis", (index.ravel(), make.whole(18), None), {"reduce": "add"}
    yield "scatter_nd", (make.index((5, 1), 3), make.whole(4)), {"reduce": "max"}
    yield "scatter_nd", (make.index((5, 2), 3), 1), {"reduce": "add"}
    yield "scatter_nd", (make.index((2, 1), 3), make.whole(4)), {"reduce": "mean"}
    for reduce in ("mean", "min"):
        how = {"reduce": reduce, "include_self": False}
        yield "put_along_axis", (index[:, :3], make.whole(3, 3), 1), how


@pytest.mark.parametrize("layout", [name for name in LAYOUTS if name != "read-only"])
@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_any_out_gets_the_result(device, layout, dtype):
    if (device.name, layout) == ("cuda", "swapped"):
        pytest.skip("only host arrays have a byte order")
    make = Maker(dtype)
    for name, args, kwargs in writes(make):
        x = make.whole(3, 4)
        want = getattr(reference, name)(x, *args, **kwargs)
        args = [device.put(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
        for in_place in (True, False):
            out = device.put(LAYOUTS[layout](x if in_place else x + 1))
            source = out if in_place else device.put(x)
            assert getattr(fastgrad, name)(source, *args, **kwargs, out=out) is out
            assert_same(reference.native(device.get(out)), want, computed=True)


def test_value_is_read_before_it_is_overwritten(device):
    x = device.put(np.arange(4.0))
    fastgrad.set_value(x, np.s_[1:], x[:-1], out=x)
    assert device.get(x).tolist() == [0, 0, 1, 2]


def test_x_and_index_may_overlap_out(device):
    x = device.put(np.array([1, 2, 3, 0, 7]))
    fastgrad.put_along_axis(x[:4], x[:4], x[:4], out=x[1:])
    assert device.get(x).tolist() == [1, 0, 1, 2, 3]


def test_a_call_that_fails_writes_nothing(device):
    x, out = device.put(np.arange(4.0)), device.put(np.zeros(4))
    with pytest.raises(IndexError):
        fastgrad.put_along_axis(x, [0, 1, 4], 9, out=out)
    with pytest.raises(IndexError):
        fastgrad.scatter_nd(out, [[0], [-5]], 9, out=out)
    with pytest.raises(ValueError, match="could not convert"):
        fastgrad.set_value(x, np.s_[:2], [1, "a"], out=out)
    assert not device.get(out).any()


def test_an_out_that_cannot_hold_the_result():
    x = np.zeros(3)
    with pytest.raises(ValueError, match="read-only"):
        fastgrad.set_value(x, 0, 1, out=np.broadcast_to(x, 3))


@pytest.mark.parametrize(
    ("shape", "strides", "overlaps"),
    [
        ((3,), (0,), True),
        ((3, 4), (8, 8), True),  # a sliding window
        ((3, 4), (-8, 8), True),
        ((3,), (4,), True),  # by half an element
        ((3, 2), (24, 48), True),
        ((10**6, 10**6), (8, 8), True),
        ((3, 2), (16, 24), False),  # interleaved
        ((3, 2), (-8, 24), False),
        ((1, 3), (0, 16), False),
    ],
)
def test_an_out_that_repeats_elements(shape, strides, overlaps):
    out = np.lib.stride_tricks.as_strided(np.zeros(32)[8:], shape, strides)
    if overlaps:
        with pytest.raises(ValueError, match="expected elements that do not overlap"):
            fastgrad.set_value(out, 0, 1, out=out)
        with pytest.raises(ValueError, match="expected elements that do not overlap"):
            fastgrad.scatter_nd(out, [0], 1, out=out)
    else:
        x = Maker("f8").whole(*shape)
        assert_same(fastgrad.set_value(x, 0, 1, out=out), reference.set_value(x, 0, 1))
