"""Random shapes, keys and layouts: the reference's bits, and each gradient's adjoint identity."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import fastgrad
from tests import reference
from tests.arrays import LAYOUTS, Maker
from tests.devices import Host

host = Host()
shapes = hnp.array_shapes(min_dims=1, max_dims=4, max_side=7)
makers = st.integers(0, 2**32).map(lambda seed: Maker("f4", seed))
layouts = st.sampled_from([np.asarray, *LAYOUTS.values()])


@pytest.fixture(autouse=True, params=["plain", "default", "tuned"])
def paths(request, tune, monkeypatch):
    Host(plain=request.param == "plain").force_path(monkeypatch)
    if request.param == "tuned":
        tune(PARALLEL_WORK=0, PIECE_WORK=1, OVERLAY_BYTES=0, LEAST_TILE_BYTES=0, TILE_BYTES=40)
        tune(CACHED_BYTES=0, FAR_BYTES=0, SHARED_WORK=0)
        tune(STRIP_BYTES=8, PREFETCHED_RUN=3, SUM_PART=8, BRACKET_LENGTH=8)
        tune(NETWORK_ALONG_ROWS={4: 3}, NETWORK_ACROSS_ROWS={4: 3}, CHUNK=11)


def dot(a, b):
    """Exact, on small whole numbers and their quarters."""
    return np.sum(np.multiply(a, b, dtype="f8"))


def broadcastable(data, shape):
    shape = shape[data.draw(st.integers(0, len(shape))) :]
    return tuple(data.draw(st.sampled_from([n, 1])) for n in shape)


@given(shapes, makers, layouts, st.data())
def test_order_statistics(shape, make, layout, data):
    axis = data.draw(st.none() | hnp.valid_tuple_axes(len(shape)))
    where = data.draw(st.sampled_from([None, layout(make.mask(*broadcastable(data, shape)))]))
    x, q = layout(make.ordered(*shape)), data.draw(st.lists(st.floats(0, 1), max_size=3))
    host.check("nanmedian", x, axis, where=where)
    host.check("nanquantile", x, q, axis, where=where, return_index=True, computed=True)

    x = make.whole(*shape)
    median, index = fastgrad.nanmedian(x, axis, return_index=True)
    grad = make.whole(*median.shape)
    assert dot(median, grad) == dot(x, fastgrad.nanmedian_grad(grad, index, shape, axis))
    result, *pairs = fastgrad.quantile(x, [0.25, 1], axis, return_index=True)
    grad = make.whole(*result.shape)
    assert dot(result, grad) == dot(x, fastgrad.nanquantile_grad(grad, *pairs, shape, axis))


@given(shapes, makers, layouts, st.sampled_from(["ij", "xy"]))
def test_meshgrid(shape, make, layout, indexing):
    xs = [layout(make.whole(n)) for n in shape]
    host.check("meshgrid", *xs, indexing=indexing)
    grids = fastgrad.meshgrid(*xs, indexing=indexing)
    grads = [layout(make.whole(*grid.shape)) for grid in grids]
    x_grads = fastgrad.meshgrid_grad(grads, indexing)
    assert list(map(dot, grids, grads)) == list(map(dot, xs, x_grads))


@given(shapes, makers, layouts, st.data())
def test_set_value(shape, make, layout, data):
    key = data.draw(hnp.basic_indices(shape, allow_newaxis=True))
    x, grad = make.whole(*shape), layout(make.whole(*shape))
    value = layout(make.whole(*broadcastable(data, x[key].shape)))
    host.check("set_value", x, key, value)
    x_grad, value_grad = fastgrad.set_value_grad(grad, key, value.shape)
    assert dot(fastgrad.set_value(x, key, value), grad) == dot(x, x_grad) + dot(value, value_grad)


def check_family(names, make, layout, data, shape, index, option):
    gather, scatter = names
    x, index = layout(make.whole(*shape)), layout(index)
    host.check(gather, x, index, option)
    picked = getattr(reference, gather)(x, index, option)
    host.check(f"{gather}_grad", make.inexact(*picked.shape), index, shape, option, computed=True)
    grad = layout(make.whole(*picked.shape))
    assert dot(picked, grad) == dot(x, host.call(f"{gather}_grad", grad, index, shape, option))

    value, grad = layout(make.whole(*broadcastable(data, picked.shape))), make.whole(*shape)
    for reduce in (None, "add", "max"):
        arguments = x, index, value, option
        host.check(scatter, *arguments, reduce=reduce)
        x_grad, value_grad = host.call(f"{scatter}_grad", grad, *arguments, reduce=reduce)
        want = dot(host.call(scatter, *arguments, reduce=reduce), grad)
        assert dot(x, x_grad) + dot(value, value_grad) == pytest.approx(want, abs=0.01)


@given(shapes, makers, layouts, st.data())
def test_along_axis(shape, make, layout, data):
    axis = data.draw(st.integers(0, len(shape) - 1))
    lengths = [
        st.integers(1, 9) if a == axis or n == 1 else st.sampled_from([n, 1])
        for a, n in enumerate(shape)
    ]
    index = make.index(data.draw(st.tuples(*lengths)), shape[axis])
    check_family(("take_along_axis", "put_along_axis"), make, layout, data, shape, index, axis)


@given(shapes, makers, layouts, st.data())
def test_by_rows(shape, make, layout, data):
    batch = data.draw(st.integers(0, len(shape)))
    k = data.draw(st.integers(0, len(shape) - batch))
    rows = data.draw(hnp.array_shapes(min_dims=0, max_dims=2, max_side=5))
    index = make.index((*shape[:batch], *rows, k), np.array(shape[batch : batch + k], int))
    check_family(("gather_nd", "scatter_nd"), make, layout, data, shape, index, batch)
