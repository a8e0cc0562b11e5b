"""Selecting from slices too long for a chunk: a few passes, each counting one more digit.

Only counts leave a chunk. Each pass computes the chunks anew, so none has to be kept in between.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np

from fastgrad._core.dtypes import native
from fastgrad._core.records import Request, Shape, Source
from fastgrad._core.shapes import contiguous_strides, reduced_shape
from fastgrad._cpu.fast.select import digits
from fastgrad._cpu.fast.select.digits import KEY, POSITION, Digit
from fastgrad._dask.arrays import axis_names
from fastgrad._dask.searches import narrow
from fastgrad._inputs.options import as_nodata, as_sentinels
from fastgrad._inputs.sentinels import matchable, nans_among
from fastgrad._inputs.sources import read_source
from fastgrad._math.statistics import QUANTILE
from fastgrad._ops.medians import way_to_floats
from fastgrad._ops.primitive import backend_for
from fastgrad._ops.results import allocate, deliver
from fastgrad._runtime.threads import serial

backend = backend_for(np.empty(0))


def _plan_digits(x: da.Array, axes: Shape, quantiles: int, return_index: bool) -> list[Digit]:
    """Digits are as wide as keeps a chunk's counts smaller than the chunk."""
    share = math.prod(x.chunksize[axis] for axis in axes) * x.itemsize
    widest = min(max((share // (32 * max(quantiles, 1))).bit_length() - 1, 4), 16)
    words = {KEY: 8 * x.itemsize}
    if return_index:
        words[POSITION] = (math.prod(x.shape[axis] for axis in axes) - 1).bit_length()
    plan = []
    for word, left in words.items():
        for passes in range(-(-left // widest), 0, -1):
            bits = -(-left // passes)
            left -= bits
            plan.append(Digit(word, left, bits))
    return plan


def as_declared(chunk: Any, where: Any, dtype: np.dtype, bare: Source) -> Source:
    """The passes were planned for the dtype that the array declares, which a chunk may not have."""
    if native(chunk.dtype) == native(dtype):
        return bare._replace(x=chunk, where=where)
    with np.errstate(all="ignore"):
        cast = chunk.astype(dtype)
    if not np.array_equal(np.ma.filled(cast, 0), np.ma.filled(chunk, 0), equal_nan=True):
        raise TypeError(
            f"x declares the dtype {dtype}, which cannot hold the values of its chunks of "
            f'{chunk.dtype}; pass x.astype("{np.promote_types(chunk.dtype, dtype)}")'
        )
    sentinels = as_sentinels(bare.nodata)
    held = as_sentinels(matchable(sentinels, chunk.dtype))
    return bare._replace(x=cast, where=where, nodata=as_nodata(held + nans_among(sentinels)))


def _count(
    x: Any, where: Any, origin: Any, searches: Any, digit: Digit, steps: Shape, known: Any
) -> Any:
    declared, bare, request = known
    x, where, selection, _ = read_source(backend, as_declared(x, where, declared, bare), request)
    with serial():
        counts = digits.count_digits(x, where, selection, searches, digit, origin.item(), steps)
    return counts.reshape(*reduced_shape(x.shape, selection.axes, True), counts.shape[-1])


def _conclude(searches: np.ndarray, like: np.ndarray, bare: Source, request: Request) -> Any:
    x, _, selection, masked = read_source(backend, bare._replace(x=like), request)
    out = allocate(backend, QUANTILE, searches.shape[:-1], x.dtype, request, masked)
    any_empty = digits.conclude(out.selected, searches, x.dtype, selection)
    found = deliver(backend, out, any_empty, "slice", way_to_floats(bare, request))
    return *found, searches[..., digits.COUNT]


def select_in_passes(
    arrays_after: Callable[[Any], tuple[da.Array, da.Array | None]], bare: Source, request: Request
) -> da.Array:
    """Each block holds the results of `select`, and last the counts of the slices.

    `arrays_after` gives `x` and `where` for each pass, as `copies.recomputed` does. `bare` has no
    arrays, and the axes of the request are listed.
    """
    axes, (x, where) = request.axis, arrays_after(None)
    every, kept = axis_names(x.ndim, axes)
    lengths = tuple(n if a in axes else 1 for a, n in enumerate(x.shape))
    steps = tuple(s * (a in axes) for a, s in enumerate(contiguous_strides(lengths, 1)))
    each = zip(x.chunks, steps, strict=True)
    starts = [np.cumsum((0, *chunks[:-1]), dtype=np.int64) * step for chunks, step in each]
    origins = da.from_array(sum(np.ix_(*starts)), chunks=1)
    qs, searches = tuple(np.ravel(request.q).tolist()), None

    for digit in _plan_digits(x, axes, len(qs), request.return_index):
        chunks, mask = (x, where) if searches is None else arrays_after(searches)
        known = searches, None if searches is None else [*kept, "word"]
        counts = da.blockwise(
            functools.partial(_count, digit=digit, steps=steps, known=(x.dtype, bare, request)),
            [*every, "bin"],
            *(chunks, every, mask, None if mask is None else every, origins, every, *known),
            new_axes={"bin": digits.count_words(len(qs), digit)},
            adjust_chunks={every[axis]: 1 for axis in axes},
            align_arrays=False,
            concatenate=True,
            meta=np.empty((0,) * (x.ndim + 1), np.int64),
        )
        searches = da.blockwise(
            functools.partial(narrow, digit=digit, q=qs, method=request.method),
            [*kept, "next"],
            *(counts.sum(axes), [*kept, "bin"], *known),
            new_axes={"next": digits.search_words(len(qs))},
            concatenate=True,
            meta=np.empty((0,) * (len(kept) + 1), np.int64),
        )
    task = functools.partial(_conclude, like=x._meta, bare=bare, request=request)
    meta = np.empty((0,) * len(kept), object)
    return da.blockwise(task, kept, searches, [*kept, "word"], concatenate=True, meta=meta)
