"""SciPy's rank filters and its MAD. `signal.medfilt` calls `ndimage.rank_filter`."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

import fastgrad
from fastgrad._accelerate.arrays import exceeds_floats, is_widened, require_plain
from fastgrad._accelerate.gains import per_entry, size_of
from fastgrad._accelerate.seams import Code
from fastgrad.numpy._answers import Left

_MODES = {mode: mode for mode in ("reflect", "mirror", "nearest", "wrap", "constant")}
_MODES |= {"grid-mirror": "reflect", "grid-wrap": "wrap", "grid-constant": "constant"}
_MEDIANS = {"propagate": fastgrad.median, "raise": fastgrad.median, "omit": fastgrad.nanmedian}
_NORMAL = 0.6744897501960817  # the MAD of the standard normal distribution


def _require_ordered(x: np.ndarray) -> None:
    if x.dtype.char not in "?bBhHiIlLqQfd" or (x.ndim == 1 and not x.dtype.isnative):
        raise Left("another dtype")
    if x.dtype.kind == "f" and np.isnan(x.min()):  # SciPy's result depends on where they lie
        raise Left("NaNs")
    if exceeds_floats(x):
        raise Left("integers that SciPy rounds")


def _window(x: np.ndarray, size: Any, footprint: Any, axes: Any) -> tuple[dict[str, Any], int]:
    """Return it as options of fastgrad's, and count its cells."""
    listed = range(x.ndim) if axes is None else np.atleast_1d(axes).tolist()
    lengths, spanned = [x.shape[a] for a in listed], [a % x.ndim for a in listed]
    if (size is None) == (footprint is None) or spanned != sorted(spanned):
        raise Left("an unusual window")
    if footprint is None:
        sides = size = np.asarray(size).tolist() if np.ndim(size) else [size] * len(spanned)
        cells = math.prod(sides)
    else:
        footprint = np.asarray(footprint, bool)
        sides, cells = footprint.shape, np.count_nonzero(footprint)
    # SciPy has ways of its own to fold a long window, and overlooks the holes in a line's.
    if any(map(operator.gt, sides, lengths)) or (x.ndim == 1 and cells < sides[0]):
        raise Left("an unusual window")
    return {"size": size, "footprint": footprint, "axes": spanned}, int(cells)


def _filter(
    rank_among: Callable[[int], int],
    input: Any,
    size: Any,
    footprint: Any,
    output: Any,
    mode: Any,
    cval: Any,
    origin: Any,
    axes: Any,
) -> Any:
    x = np.asarray(input)  # as SciPy does, so it too ignores a mask
    window, cells = _window(x, size, footprint, axes)
    rank, dtype = rank_among(cells), np.dtype(x.dtype.name)
    rank += cells if rank < 0 else 0
    if not 0 < rank < cells - 1:
        raise Left("a minimum or a maximum")
    is_array = isinstance(output, np.ndarray)
    if output is not None and (output.dtype if is_array else np.dtype(output)) != dtype:
        raise Left("another kind of output")
    if is_array and (type(output) is not np.ndarray or output.shape != x.shape):
        raise Left("another kind of output")
    with np.errstate(all="ignore"):
        if not abs(cval) <= 2**53 or (held := np.array(cval).astype(dtype).item()) != cval:
            raise Left("a cval that the dtype cannot hold")
    _require_ordered(x)
    options = {"mode": _MODES[mode], "cval": held, "origin": origin, "method": "nearest"}
    found = fastgrad.quantile_filter(x, rank / (cells - 1), **window, **options)
    if is_array:
        output[...] = found
    return output if is_array else found


def _median_filter(
    input: Any, size: Any, footprint: Any, output: Any, mode: Any, cval: Any, origin: Any, axes: Any
) -> Any:
    return _filter(lambda n: n // 2, input, size, footprint, output, mode, cval, origin, axes)


def _rank_filter(
    input: Any,
    rank: Any,
    size: Any,
    footprint: Any,
    output: Any,
    mode: Any,
    cval: Any,
    origin: Any,
    axes: Any,
) -> Any:
    options = size, footprint, output, mode, cval, origin, axes
    return _filter(lambda _: operator.index(rank), input, *options)


def _percentile_filter(
    input: Any,
    percentile: Any,
    size: Any,
    footprint: Any,
    output: Any,
    mode: Any,
    cval: Any,
    origin: Any,
    axes: Any,
) -> Any:
    def rank_among(cells: int) -> int:
        if not -100 < percentile < 100:
            raise Left("a minimum or a maximum")
        return int(float(cells) * (percentile + 100.0 if percentile < 0 else percentile) / 100.0)

    return _filter(rank_among, input, size, footprint, output, mode, cval, origin, axes)


def _medfilt2d(input: Any, kernel_size: Any) -> Any:
    x, sides = require_plain(input), np.asarray(3 if kernel_size is None else kernel_size)
    if x.ndim != 2 or x.dtype.char not in "Bfd":  # SciPy hands other dtypes to `medfilt`
        raise Left("another dtype")
    if (sides % 2 != 1).any():
        raise Left("an unusual window")
    return _median_filter(x, sides.tolist(), None, None, "constant", 0, 0, None)


def _median_abs_deviation(
    x: Any,
    axis: Any = 0,
    center: Any = None,
    scale: Any = 1.0,
    nan_policy: str = "propagate",
    *,
    keepdims: Any = False,
    _no_deco: bool = False,
) -> Any:
    """`nanmad` works in float64, and SciPy in the dtype of `x`."""
    x, median = require_plain(x), _MEDIANS[nan_policy]
    if x.dtype.char not in "bBhHiIlLqQfd" or is_widened(x):
        raise Left("another dtype")
    scale = _NORMAL if isinstance(scale, str) and scale.lower() == "normal" else scale
    is_usual = (center is None or center is np.median) and type(scale) in (int, float)
    if _no_deco or not is_usual or not (axis is None or np.size(axis)):
        raise Left("other options")
    middle = median(x, axis, keepdims=True)
    if not np.isfinite(middle).all():  # SciPy warns of some, and its dtype depends on others
        raise Left("NaNs or infinities")
    with np.errstate(all="raise"):
        deviations = x - middle
        return median(np.abs(deviations, deviations), axis, keepdims=keepdims) / scale


def _work_of_filter(input: Any, *options: Any, axes: Any) -> float:
    """SciPy selects anew in each window, unless it slides along a line."""
    size, footprint, entries = options[-6], options[-5], size_of(input)
    if (rank := getattr(input, "ndim", 1)) == 1:
        return 1.5 * entries
    if isinstance(size, int | np.integer):
        return entries * int(size) ** (rank if axes is None else size_of(axes)) / 2
    return entries * (size_of(footprint) if size is None else math.prod(map(int, size))) / 2


def _of_ndimage(name: str, take: Callable[..., Any]) -> Code:
    return Code(f"scipy.ndimage.{name}", "scipy.ndimage", f"_filters.{name}", take, _work_of_filter)


SEAMS = [
    _of_ndimage("median_filter", _median_filter),
    _of_ndimage("rank_filter", _rank_filter),
    _of_ndimage("percentile_filter", _percentile_filter),
    Code(
        "scipy.signal.medfilt2d",
        "scipy.signal",
        "_signaltools.medfilt2d",
        _medfilt2d,
        per_entry(4, "input"),
    ),
    Code(
        "scipy.stats.median_abs_deviation",
        "scipy.stats",
        "median_abs_deviation",
        _median_abs_deviation,
        per_entry(1.9, "x"),
    ),
]
