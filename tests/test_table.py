"""Every function on every device, against the reference."""

from itertools import islice

import numpy as np
import pytest

import fastgrad
from fastgrad._check import map_arrays
from tests.arrays import INTEGERS, LAYOUTS, Maker
from tests.devices import SIMULATED
from tests.table import BY_NAME, ROWS

every_row = pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
# These differ from their twins only in the checks, or in how they treat NaNs.
TWINS = {"median", "quantile", "gather_nd_grad", "scatter_nd", "scatter_nd_grad"}
TWINS |= {"quantile_filter", "move_median", "move_quantile", "group_nanquantile"}


def test_the_table_has_every_function():
    assert set(BY_NAME) == set(fastgrad.__all__) - {"accelerate", "slice_key", "warmup"}


@every_row
def test_shapes_and_options(device, row):
    for args, kwargs in row.samples(Maker("f4")):
        device.check(row.name, *args, **kwargs, computed=row.computed)


@pytest.mark.parametrize(
    ("row", "dtype"),
    [
        pytest.param(row, dtype, id=f"{row.name}-{dtype}")
        for row in ROWS
        for dtype in (row.dtypes if row.name not in TWINS else [np.dtype("f2"), np.dtype("i8")])
    ],
)
def test_dtypes(device, row, dtype):
    for args, kwargs in islice(row.samples(Maker(dtype)), 4):
        device.check(row.name, *args, **kwargs, computed=row.computed)


@every_row
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(device, row, layout):
    if layout not in device.layouts:
        pytest.skip("only host arrays have this layout")
    for sample in islice(row.samples(Maker("f4")), 8 if SIMULATED else None):
        args, kwargs = map_arrays(LAYOUTS[layout], sample)
        device.check(row.name, *args, **kwargs, computed=row.computed)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_index_dtypes(device, dtype):
    x = Maker("f4").whole(300)
    index = np.array([0, 127, 5, 5, -1 if dtype.kind == "i" else 255], dtype)
    device.check("take_along_axis", x, index)
    device.check("take_along_axis_grad", x[:5], index, x.shape, computed=True)


@every_row
def test_errors(device, row):
    for error, words, (args, kwargs) in row.errors:
        with pytest.raises(error, match=words):
            device.call(row.name, *args, **kwargs)
