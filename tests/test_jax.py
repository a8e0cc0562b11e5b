"""`fastgrad.jax`, eager and under JAX's transforms."""

import functools
from itertools import islice

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from jax.test_util import check_grads

import fastgrad
import fastgrad.jax
from fastgrad._check import map_arrays
from tests.arrays import BFLOAT16, Maker, assert_same
from tests.framework_calls import CALLS, INDEX, LABELS, X
from tests.processes import run
from tests.table import ROWS

FORWARD = [row for row in ROWS if not row.name.endswith("_grad")]
every_call = pytest.mark.parametrize(
    "call", [functools.partial(call, fastgrad.jax) for call in CALLS.values()], ids=CALLS
)


@pytest.fixture
def x64():
    with jax.enable_x64():
        yield


def test_it_has_every_forward_function():
    assert set(fastgrad.jax.__all__) == {"slice_key", *(row.name for row in FORWARD)}


@pytest.mark.parametrize("row", FORWARD, ids=lambda row: row.name)
def test_the_table(x64, row):
    function = getattr(fastgrad.jax, row.name)
    for sample in [*row.samples(Maker("f4")), *islice(row.samples(Maker(BFLOAT16)), 1)]:
        args, kwargs = map_arrays(jnp.asarray, sample)
        got = function(*args, **kwargs)
        assert all(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(got))
        assert_same(got, getattr(fastgrad, row.name)(*sample[0], **sample[1]))
    for error, words, (args, kwargs) in row.errors:
        if "out" not in kwargs:
            with pytest.raises(error, match=words):
                function(*args, **kwargs)


@every_call
def test_check_grads_under_jit_and_vmap(x64, call):
    batch = jnp.stack([X, X[::-1] + 0.003])
    transformed = jax.jit(jax.vmap(call))
    assert_same(transformed(batch), np.stack([call(x) for x in batch]), computed=True)
    check_grads(transformed, (batch,), order=2, eps=1e-6)


@every_call
def test_gradients_in_32_bits(call):
    def loss(x):
        return (call(x) ** 2).sum()

    with jax.enable_x64():
        want = jax.jit(jax.grad(loss))(X)
    got = jax.jit(jax.vmap(jax.grad(loss)))(X.astype("f4")[None])
    assert got.dtype == "f4"
    np.testing.assert_allclose(got[0], want, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("dtype", ["f4", BFLOAT16], ids=str)
def test_the_gradient_is_fastgrads_own(dtype):
    x = Maker(dtype).whole(6, 9)
    x[0], x[1, 2] = np.nan, np.nan
    _, index = fastgrad.nanmedian(x, 1, return_index=True)
    want = fastgrad.nanmedian_grad(np.ones(6, dtype), index, x.shape, 1)
    grad = jax.grad(lambda x: fastgrad.jax.nanmedian(x, 1).sum())
    for function in (grad, jax.jit(grad)):
        assert_same(function(x), want, computed=True)


def test_traced_indices_labels_and_masks():
    def function(x, index, labels):
        groups = fastgrad.jax.group_nanmedian(x, labels, 1, num_groups=3, where=x > 0.1)
        return fastgrad.jax.take_along_axis(x, index, 1) + jnp.nan_to_num(groups)

    indices, labels = jnp.stack([INDEX, INDEX // 2]), jnp.stack([LABELS, LABELS[::-1]])
    got = jax.jit(jax.vmap(function, (None, 0, 0)))(X, indices, labels)
    want = [function(jnp.asarray(X), *each) for each in zip(indices, labels, strict=True)]
    assert_same(got, np.stack(want))
    with pytest.raises(ValueError, match="pass num_groups"):
        jax.jit(fastgrad.jax.group_nanmedian)(X[0], LABELS)


def test_rounded_bounds_keep_the_same_entries():
    x, sigma = np.array([-1, 0, 1], "f4"), 1.5**0.5 * (1 - 1e-12)
    grad = jax.grad(lambda x: fastgrad.jax.sigma_clipped_stats(x, sigma=sigma, maxiters=1).mean)
    assert grad(x).tolist() == [0, 1, 0]


def test_empty_arrays_and_integers_under_jit():
    median = jax.jit(lambda x: fastgrad.jax.nanmedian(x, 0, return_index=True))
    assert_same(median(jnp.ones((0, 2))), (np.full(2, np.nan, "f4"), np.full((2, 2), -1, "i4")))
    assert median(jnp.ones((2, 0)))[0].shape == (0,)
    assert_same(median(jnp.arange(4))[0], np.float32(1.5))


def test_errors():
    x = jnp.arange(3.0)
    with pytest.raises(Exception, match="index 3 is out of bounds"):
        jax.jit(fastgrad.jax.take_along_axis)(x, jnp.array([3])).block_until_ready()
    with pytest.raises(ValueError, match="index holds an integer that int32 cannot"):
        fastgrad.jax.take_along_axis(x, np.array([2**32]))
    with pytest.raises(TypeError, match="cannot be written to"):
        fastgrad.jax.set_value(x, 0, 1, out=x)


def test_top_level_functions_still_give_numpy_and_name_this_module():
    x = jnp.arange(3.0)
    assert type(fastgrad.nanmedian(x)) is np.float32
    for function in (
        fastgrad.nanmedian,
        lambda x: fastgrad.median([x, x], 0),
        lambda x: fastgrad.gather_nd(x, [0]),
        lambda x: fastgrad.set_value(np.ones(3), 0, x[0]),
        lambda x: fastgrad.meshgrid(x, x),
        lambda x: fastgrad.median(np.ones(3), where=x > 0),
    ):
        with pytest.raises(TypeError, match=r"fastgrad\.jax"):
            jax.jit(function)(x)
    with pytest.raises(TypeError, match=r"fastgrad\.jax"):
        jax.grad(fastgrad.nanmedian)(x)


SHARDED = """
import functools, jax, jax.numpy as jnp, numpy as np, pytest, fastgrad.jax
from jax.sharding import AxisType, NamedSharding, PartitionSpec as P
from tests.framework_calls import CALLS, X
mesh, x = jax.make_mesh((2,), ("i",), (AxisType.Auto,)), jnp.arange(8.0) ** 2
with pytest.raises(ValueError, match="out_specs"):
    jax.shard_map(fastgrad.jax.median, mesh=mesh, in_specs=P("i"), out_specs=P())(x)

def over_shards(call, x, *shared):
    specs = P("i"), *[P()] * len(shared)
    each = lambda x, *shared: call(x[0], *shared)[None]
    return jax.shard_map(each, mesh=mesh, in_specs=specs, out_specs=P("i"))(x, *shared)
def in_turn(call, x, *shared):
    return jnp.stack([call(shard, *shared) for shard in x])
def check(call, *arrays, wrap=jax.jit):
    losses = [lambda *a, how=how: (how(call, *a) ** 2).sum() for how in (over_shards, in_turn)]
    got, want = [wrap(jax.value_and_grad(f, range(len(arrays))))(*arrays) for f in losses]
    jax.tree.map(functools.partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-5), got, want)

batch = jnp.stack([X, X[::-1] + 0.003])
for call in CALLS.values():
    check(functools.partial(call, fastgrad.jax), batch)
check(lambda x, value: fastgrad.jax.set_value(x, 0, value), batch, jnp.arange(5.0))
check(fastgrad.jax.median, batch, wrap=lambda function: function)

second = jax.devices()[1]
assert fastgrad.jax.median(jax.device_put(x, second)).devices() == {second}
for kind in (AxisType.Auto, AxisType.Explicit):
    mesh = jax.make_mesh((2,), ("i",), (kind,))
    spread = jax.device_put(x, NamedSharding(mesh, P("i")))
    for median in (fastgrad.jax.median, jax.jit(fastgrad.jax.median)):
        assert (median(spread), median(spread).devices()) == (12.5, spread.devices())
"""


def test_on_several_devices():
    run(SHARDED, timeout=600, JAX_NUM_CPU_DEVICES="2")


def test_threads_that_start_under_jit_keep_subnormals():
    code = """
import jax, numba, numpy as np, fastgrad, fastgrad.jax
x = np.full((2000, 1001), 1e-40, "f4")
got = jax.jit(lambda x: fastgrad.jax.trimmed_mean(x, 1, 1))(x)
assert np.asarray(got).tobytes() == fastgrad.trimmed_mean(x, 1, 1).tobytes() == x[:, 0].tobytes()
assert numba.njit(parallel=True)(lambda x: x + x)(x).view("i4").min() > 0
"""
    run(code, timeout=600, NUMBA_THREADING_LAYER="workqueue")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("container", [np.array, list, pd.Series])
def test_nodata_is_compared_before_it_loses_bits(container):
    for nodata, other in [(-1e300, 3), (0.0, 1e-60), (0.1, 0.1 + 1e-12), (-(2**63), 3)]:
        x = container([nodata, nodata, nodata, other, other, 9])
        assert fastgrad.jax.nanmedian(x, nodata=nodata) == np.float32(other)


def test_options_cannot_be_traced():
    x = jnp.arange(3.0)
    for name, call in {
        "q": lambda number: fastgrad.jax.quantile(x, [number, 1]),
        "nodata": lambda number: fastgrad.jax.median(x, nodata=number),
        "scale": lambda number: fastgrad.jax.nanmad(x, scale=number),
    }.items():
        with pytest.raises(TypeError, match=f"{name} is traced.*pass Python numbers"):
            jax.jit(call)(0.5)


def test_a_coordinate_is_never_rounded():
    with jax.enable_x64(False), pytest.raises(ValueError, match="by holds a number"):
        fastgrad.jax.move_median(jnp.ones(3), 0.1, by=2459000.5 + np.arange(3) / 24)
