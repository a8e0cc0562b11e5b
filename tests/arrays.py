"""Awkward values, awkward layouts, and comparing results bit for bit."""

import ml_dtypes
import numpy as np
import pytest

from tests.reference import is_float

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
FLOATS = [np.dtype("f2"), BFLOAT16, np.dtype("f4"), np.dtype("f8")]
ORDERED = [np.dtype(bool), *INTEGERS, *FLOATS]
SUMMABLE = [*INTEGERS, *FLOATS, np.dtype("c8"), np.dtype("c16")]
TIMES = [np.dtype("M8[s]"), np.dtype("m8[ns]")]
RANKED = [*ORDERED, *TIMES]
MOVABLE = [np.dtype(bool), *SUMMABLE, *TIMES]


class Maker:
    """Seeded arrays of one dtype."""

    def __init__(self, dtype, seed=0):
        self.dtype, self.rng = np.dtype(dtype), np.random.default_rng(seed)

    def bits(self, *shape):
        """Any pattern at all, NaN payloads included."""
        size = int(np.prod(shape)) * self.dtype.itemsize
        raw = self.rng.integers(0, 2 if self.dtype == bool else 256, size, np.uint8)
        return raw.view(self.dtype).reshape(shape)

    def whole(self, *shape):
        """Numbers that add exactly in any order. Integers fill their range, and so wrap."""
        if self.dtype.kind in "biu":
            return self.bits(*shape)
        real, imaginary = self.rng.integers(-9, 10, (2, *shape))
        return np.array(real + 1j * imaginary if self.dtype.kind == "c" else real, self.dtype)

    def inexact(self, *shape):
        """Numbers whose sum shows the order of additions."""
        if self.dtype.kind in "biu":
            return self.bits(*shape)
        return np.array(self.whole(*shape) * self.rng.lognormal(0, 2, shape), self.dtype)

    def ordered(self, *shape, nans=0.15):
        """Ties, both zeros, both NaNs and the extremes, among any patterns."""
        if self.dtype.kind in "mM":  # the least integer is NaT
            return Maker("i8", self.rng.integers(99)).ordered(*shape).view(self.dtype)
        x = self.bits(*shape)
        special = x.ravel()[:3]
        if is_float(self.dtype):
            info = ml_dtypes.finfo(self.dtype)
            special = [0.0, -0.0, np.inf, -np.inf, info.max, -info.max, info.smallest_subnormal]
            with np.errstate(invalid="ignore"):
                x[np.isnan(x)] = 1
        elif self.dtype != bool:
            special = [0, 1, np.iinfo(self.dtype).min, np.iinfo(self.dtype).max]
        chosen = self.rng.random(shape) < 0.4
        x[chosen] = self.rng.choice(np.array(special, self.dtype), chosen.sum())
        if is_float(self.dtype):
            chosen = self.rng.random(shape) < nans
            x[chosen] = self.rng.choice(np.array([np.nan, -np.nan], self.dtype), chosen.sum())
        return x

    def index(self, shape, bounds):
        return self.rng.integers(np.negative(bounds), bounds, shape)

    def mask(self, *shape):
        return np.array(self.rng.random(shape) < 0.7)


def _strided(x):
    wide = np.zeros([2 * n + 1 for n in x.shape], x.dtype)
    return _filled(wide[(*[slice(1, None, 2)] * x.ndim, ...)], x)


def _padded(x):
    wide = np.zeros([n + 1 for n in x.shape], x.dtype)
    return _filled(wide[(*[slice(1, None)] * x.ndim, ...)], x)


def _reversed(x):
    return _filled(np.empty_like(x)[(*[slice(None, None, -1)] * x.ndim, ...)], x)


def _unaligned(x):
    record = np.zeros(x.shape, [("pad", "u1"), ("value", x.dtype)])
    return _filled(record["value"], x)


def _swapped(x):
    return x if x.dtype == BFLOAT16 else x.byteswap().view(x.dtype.newbyteorder())


def _read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


def _filled(out, x):
    out[...] = x
    return out


DEVICE_LAYOUTS = {
    "fortran": lambda x: x.copy("F"),
    "strided": _strided,
    "padded": _padded,
    "reversed": _reversed,
}
LAYOUTS = {**DEVICE_LAYOUTS, "unaligned": _unaligned, "swapped": _swapped, "read-only": _read_only}


def assert_same(got, want, computed=False):
    """Same dtype, shape and bits. `computed` frees the payload of a NaN and the sign of a zero."""
    if want is None or isinstance(want, tuple):
        assert isinstance(got, type(want))
        for pair in zip(got or (), want or (), strict=True):
            assert_same(*pair, computed)
        return
    got, want = np.asarray(got), np.asarray(want)
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if computed and (is_float(got.dtype) or got.dtype.kind == "c"):
        with np.errstate(invalid="ignore"):
            np.testing.assert_array_equal(got.astype("c16"), want.astype("c16"))
    else:
        assert got.tobytes() == want.tobytes(), f"{got!r} is not {want!r}"


def skip_if_numpy_differs(method):
    if method == "closest_observation" and np.lib.NumpyVersion(np.__version__) < "2.1.0":
        pytest.skip("older versions of NumPy break its ties the other way")
