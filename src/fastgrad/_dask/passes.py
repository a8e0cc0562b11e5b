"""Selecting from slices too long for a chunk: a few passes, each counting one more digit.

Only counts leave a chunk. Each pass computes the chunks anew, so none has to be kept in between.
"""

import math
from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np

from fastgrad._core.backend import Selection, Shape
from fastgrad._core.dtypes import native
from fastgrad._core.shapes import contiguous_strides, reduced_shape
from fastgrad._cpu.fast.select import digits
from fastgrad._cpu.fast.select.digits import KEY, POSITION, Digit
from fastgrad._dask.arrays import axis_names
from fastgrad._inputs.sentinels import matchable, nans_among
from fastgrad._ops import select
from fastgrad._ops.libraries import backend_for
from fastgrad._ops.missing import as_nodata, as_sentinels
from fastgrad._ops.results import allocate, deliver, fitted
from fastgrad._runtime.threads import serial

backend = backend_for(np.empty(0))


def _plan_digits(x: da.Array, axes: Shape, quantiles: int, locates: bool) -> list[Digit]:
    """Digits are as wide as keeps a chunk's counts smaller than the chunk."""
    share = math.prod(x.chunksize[axis] for axis in axes) * x.itemsize
    widest = min(max((share // (32 * max(quantiles, 1))).bit_length() - 1, 4), 16)
    words = {KEY: 8 * x.itemsize}
    if locates:
        words[POSITION] = (math.prod(x.shape[axis] for axis in axes) - 1).bit_length()
    plan = []
    for word, left in words.items():
        for passes in range(-(-left // widest), 0, -1):
            bits = -(-left // passes)
            left -= bits
            plan.append(Digit(word, left, bits))
    return plan


def as_declared(chunk: Any, dtype: np.dtype, nodata: Any) -> tuple[Any, Any]:
    """The passes were planned for the dtype that the array declares, which a chunk may not have."""
    if native(chunk.dtype) == native(dtype):
        return chunk, nodata
    with np.errstate(all="ignore"):
        cast = chunk.astype(dtype)
    if not np.array_equal(np.ma.filled(cast, 0), np.ma.filled(chunk, 0), equal_nan=True):
        raise TypeError(
            f"x declares the dtype {dtype}, which cannot hold the values of its chunks of "
            f'{chunk.dtype}; pass x.astype("{np.promote_types(chunk.dtype, dtype)}")'
        )
    sentinels = as_sentinels(nodata)
    held = as_sentinels(matchable(sentinels, chunk.dtype))
    return cast, as_nodata(held + nans_among(sentinels))


def _prepare(x: Any, where: Any, options: dict[str, Any]) -> tuple[Any, Any, Selection, bool]:
    asked = [options[name] for name in ("q", "axis", "method", "skip_nan", "nodata")]
    return select.prepare(backend, x, where, *asked)


def _count(
    x: Any,
    where: Any,
    origin: np.ndarray,
    searches: Any,
    digit: Digit,
    steps: Shape,
    declared: np.dtype,
    options: dict[str, Any],
) -> np.ndarray:
    x, nodata = as_declared(x, declared, options["nodata"])
    x, where, chosen, _ = _prepare(x, where, {**options, "nodata": nodata})
    with serial():
        counts = digits.count_digits(x, where, chosen, searches, digit, origin.item(), steps)
    return counts.reshape(*reduced_shape(x.shape, chosen.axes, True), counts.shape[-1])


def _conclude(searches: np.ndarray, like: np.ndarray, options: dict[str, Any]) -> Any:
    (x, _, chosen, masked), kept = _prepare(like, None, options), searches.shape[:-1]
    asked = select.q_shape(options["q"]), options["method"], options["weighted"], options["locates"]
    specs = select.result_specs(kept, x.dtype, (), False, *asked, options["dtype"])
    fill = fitted(options["fill_value"], specs[0].dtype, "fill_value")
    out = allocate(backend, specs, masked or fill is not None)
    if digits.conclude(out, searches, x.dtype, select.with_dtype(chosen, options["dtype"])):
        select.check_lacking(out, options["weighted"])
    return deliver(backend, out, masked, fill)


def select_in_passes(
    arrays_after: Callable[[Any], tuple[da.Array, da.Array | None]], options: dict[str, Any]
) -> da.Array:
    """`arrays_after` gives `x` and `where` for each pass, as `copies.anew` does.

    `options` holds the other arguments of the primitive `select_as`, with its axes spelt out.
    """
    axes, (x, where) = options["axis"], arrays_after(None)
    every, kept = axis_names(x.ndim, axes)
    lengths = tuple(n if a in axes else 1 for a, n in enumerate(x.shape))
    steps = tuple(s * (a in axes) for a, s in enumerate(contiguous_strides(lengths, 1)))
    starts = [
        np.cumsum((0, *chunks[:-1]), dtype=np.int64) * step
        for chunks, step in zip(x.chunks, steps, strict=True)
    ]
    origins = da.from_array(sum(np.ix_(*starts)), chunks=1)
    qs, searches = tuple(np.ravel(options["q"]).tolist()), None

    for digit in _plan_digits(x, axes, len(qs), options["locates"]):
        chunks, mask = (x, where) if searches is None else arrays_after(searches)
        counts = da.blockwise(
            _count,
            [*every, "bin"],
            *(chunks, every, mask, None if mask is None else every, origins, every),
            *(searches, None if searches is None else [*kept, "word"]),
            new_axes={"bin": digits.count_words(len(qs), digit)},
            adjust_chunks={every[axis]: 1 for axis in axes},
            align_arrays=False,
            concatenate=True,
            meta=np.empty((0,) * (x.ndim + 1), np.int64),
            digit=digit,
            steps=steps,
            declared=x.dtype,
            options=options,
        )
        searches = da.blockwise(
            digits.narrow,
            [*kept, "next"],
            *(counts.sum(axes), [*kept, "bin"]),
            *(searches, None if searches is None else [*kept, "word"]),
            new_axes={"next": digits.search_words(len(qs))},
            concatenate=True,
            meta=np.empty((0,) * (len(kept) + 1), np.int64),
            digit=digit,
            q=qs,
            method=options["method"],
        )
    meta = np.empty((0,) * len(kept), object)
    return da.blockwise(
        _conclude,
        kept,
        searches,
        [*kept, "word"],
        concatenate=True,
        meta=meta,
        like=x._meta,
        options=options,
    )
