"""Looking for cliffs: speed-ups over NumPy on a grid of shapes, dtypes and data."""

import itertools
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

import fastgrad

from . import copies, indexing
from .contest import Call, best_time, noise

LENGTHS = (2, 3, 7, 16, 33, 100, 300, 1000, 4000, 30_000, 10**5, 10**6, 10**7)
DTYPES = ("f2", "f4", "f8", "u1", "i2", "i8")
WIDTHS = (1, 2, 3, 8, 17, 64, 256, 1024, 4096)
LAYOUTS = {
    "C": lambda x: x,
    "Fortran": np.asfortranarray,
    "sliced": lambda x: np.repeat(x, 2, axis=-1)[..., ::2],
}
_ELEMENTS = 2**17


def _patterns(n: int, slices: int, dtype: str) -> Iterator[tuple[str, np.ndarray]]:
    top = {"u1": 255, "f2": 2000}.get(dtype, 30000)
    ramp = np.linspace(1, top, n, dtype="f4")
    yield "random", (1 + (noise(slices, n) - 0.5) * (top - 1)).astype(dtype)
    shapes = {"sorted": ramp, "reversed": ramp[::-1], "constant": ramp * 0 + 1}
    for name, row in {**shapes, "organ pipe": np.minimum(ramp, ramp[::-1])}.items():
        yield name, np.tile(row.astype(dtype), (slices, 1))


def _speedup(theirs: Call, ours: Call) -> float:
    """A point that seems slow is timed again, for longer."""
    ours()
    ratio = best_time(theirs, 0) / best_time(ours, 0.002)
    return ratio if ratio > 3 else best_time(theirs, 0.03) / best_time(ours, 0.03)


def median_points(n: int, dtype: str) -> Iterator[tuple[float, str]]:
    """Integers miss values through `nodata`, which NumPy is spared."""
    warnings.simplefilter("ignore")
    pairs = max(1, _ELEMENTS // (2 * n))
    side = int(pairs**0.5) if n < 10**7 else 0
    shape = (2 * side, pairs // side) if side else (1, 1)
    chance = noise(shape[0] * shape[1], n)[:, ::-1] - 0.5
    for (pattern, rows), missing in itertools.product(
        _patterns(n, len(chance), dtype), (0, 10, 50, 99)
    ):
        rows = np.where(
            chance < missing / 100, np.array(np.nan if "f" in dtype else 0, dtype), rows
        )
        options: dict[str, Any] = {"nodata": 0} if missing and "f" not in dtype else {}
        for axis in range(3 if side else 1):
            x = np.moveaxis(rows.reshape(*shape[::-1], n), -1, axis).copy()
            ratio = _speedup(
                lambda x=x, axis=axis: np.nanmedian(x, axis),
                lambda x=x, axis=axis, options=options: fastgrad.nanmedian(x, axis, **options),
            )
            yield ratio, f"{dtype}, {pattern}, {missing}% missing, axis {axis}"


def mover_points(width: int, layout: str) -> Iterator[tuple[float, str]]:
    rows = 2**20 // width
    x, picks = LAYOUTS[layout](noise(rows, width)), indexing.picks
    families = {
        "along axis 0": indexing.AlongAxis(x, LAYOUTS[layout](picks(x.shape, rows)), 0),
        "along axis 1": indexing.AlongAxis(x, LAYOUTS[layout](picks(x.shape, width)), 1),
        "by rows": indexing.ByRows(x, picks((rows, 1), rows)),
    }
    contests = {
        "meshgrid": copies.meshgrid(x[:, 0], x[0]),
        "meshgrid_grad": copies.meshgrid_grad(x, x),
        "set_value": copies.set_value(x, np.s_[1::2], (width,)),
        "set_value_grad": copies.set_value_grad(x, np.s_[1::2], (width,)),
    }
    for name, family in families.items():
        contests[f"gather {name}"] = indexing.gather(family)
        contests[f"gather {name}, gradient"] = grad = indexing.gather_grad(family)
        grad.arrays = LAYOUTS[layout](grad.arrays[0]), family.index
        contests[f"scatter {name}"] = indexing.scatter(family, None)
    for name, contest in contests.items():
        yield _speedup(contest.bind("numpy"), contest.bind("fastgrad")), f"{name}, {layout}"


class Sweeps:
    """The least speed-up over NumPy among the points of each sweep."""

    timeout = 1200

    def track_nanmedian(self, length: int) -> float:
        return min(ratio for dtype in DTYPES for ratio, _ in median_points(length, dtype))

    def track_movers(self, width: int) -> float:
        return min(ratio for layout in LAYOUTS for ratio, _ in mover_points(width, layout))

    track_nanmedian.params, track_nanmedian.unit = LENGTHS, "times NumPy"
    track_movers.params, track_movers.unit = WIDTHS, "times NumPy"
