"""From the arrays that a user passes to a `Source`, and from that to a back end's arguments."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from fastgrad._core.backend import Backend, Selection
from fastgrad._core.dtypes import BOOLS, ORDERED, RANKED, check_dtype, dtype_named
from fastgrad._core.records import Array, Request, Shape, Source, replaced
from fastgrad._core.shapes import broadcasts_to
from fastgrad._inputs import as_where, asarray, split_mask
from fastgrad._inputs.arguments import as_axes
from fastgrad._inputs.containers import Reader
from fastgrad._inputs.frames import Frames
from fastgrad._inputs.names import by_position
from fastgrad._inputs.options import as_nodata, as_sentinels
from fastgrad._inputs.origins import FRAMEWORKS, HOST, is_labelled, is_masked, origin
from fastgrad._inputs.scaling import Scaled, along_reduced, scaled_dtype
from fastgrad._inputs.sentinels import bits_of, matchable, nans_among
from fastgrad._inputs.units import Unit
from fastgrad._math.order import interpolates


def check_where(shape: Shape, x_shape: Shape) -> None:
    if not broadcasts_to(shape, x_shape):
        raise ValueError(f"where has shape {shape}; expected one that broadcasts to {x_shape}")


def _plain_where(where: Any, x: Any) -> Any:
    if is_labelled(where):
        where = by_position(where, tuple(x.shape))
    return as_where(where) if origin(where) == HOST else where


def keeping(source: Source, kept: Any, convert: Callable[..., Any] = asarray) -> Source:
    """Move `nodata` into `where`, given the bools that say which entries are none of it.

    That is needed where `x` has changed its dtype, or where an operator takes only one sentinel.
    """
    if source.where is not None:
        where = convert(_plain_where(source.where, kept), "where")
        if where.dtype != kept.dtype:
            raise TypeError(f"where has dtype {where.dtype}; expected the bool dtype")
        check_where(tuple(where.shape), tuple(kept.shape))
        kept = kept & where
    return replaced(source, where=kept, nodata=as_nodata(nans_among(as_sentinels(source.nodata))))


def unpack_source(source: Source, request: Request, reduces: bool) -> tuple[Source, Unit | None]:
    """Take its arrays out of their containers. If the call `reduces`, `x` may stay `Frames`."""
    x, where, nodata, *others = source
    sentinels, unit, kept = as_sentinels(nodata), None, None
    is_scaled = source.gain is not None or source.offset is not None
    if type(x) is not np.ndarray and origin(x) not in FRAMEWORKS:
        # An integer that is to become a float is rounded in any case.
        exact = not (interpolates(request.method) or request.dtype or is_scaled)
        reader = Reader("x", exact=exact, nodata=sentinels)
        is_along = reduces and request.axis is not None
        x, unit, kept = reader.unpack_to_reduce(x, request.axis) if is_along else reader.unpack(x)
        if type(x) is Frames and x.nodata:
            sentinels = nans_among(sentinels)
    if where is not None and type(where) is not np.ndarray:
        where = _plain_where(where, x)
    source = Source(x, where, as_nodata(sentinels), *others)
    if unit is not None and is_scaled:
        raise TypeError("x has a unit; expected plain numbers, since gain or offset is given")
    return source if kept is None else keeping(source, kept), unit


def read_source(
    backend: Backend, source: Source, request: Request
) -> tuple[Array, Array | None, Selection, bool]:
    """Return a kernel's `x`, `where` and selection, and whether its results are to be masked.

    A kernel is left at most one mask and one sentinel to skip.
    """
    x, where, nodata, skip_nan = source[:4]
    masked, mask, bits = type(x) is not np.ndarray and is_masked(x), None, None
    if type(x) is Frames:
        masked = x.masked
    else:
        if masked:
            x, mask = split_mask(x)
        x = backend.asarray(x, "x")
    dtype, keep = check_dtype(x.dtype, "x", RANKED), mask is None
    if where is not None:
        on_host = isinstance(x, (np.ndarray, Frames))
        where = as_where(where) if on_host else backend.asarray(where, "where")
        check_dtype(where.dtype, "where", BOOLS)
        check_where(where.shape, x.shape)
    if mask is not None:
        where = np.asarray(mask if where is None else mask | ~where)
    if nodata is not None:
        sentinels = nodata if type(nodata) is tuple else (nodata,)
        held = matchable(sentinels, dtype)
        if len(held) > 1 and x.size:
            where, keep = backend.mark_kept(x, where, keep, sentinels), True
        elif held:
            bits = bits_of(held[0])
        skip_nan = skip_nan or bool(nans_among(sentinels))
    axes, q = as_axes(request.axis, x.ndim), request.q
    asked = None if request.dtype is None else dtype_named(request.dtype)
    qs = q if isinstance(q, tuple) else (q,)
    selection = Selection(axes, qs, request.method, skip_nan, bits, keep, asked)
    if source.gain is None and source.offset is None:
        return x, where, selection, masked
    x, where, selection = _scaled(backend, source._replace(x=x, where=where), request, selection)
    return x, where, selection, masked


def _as_reals(backend: Backend, array: Array, dtype: np.dtype) -> Array:
    if not array.size:
        return backend.empty(array.shape, dtype)
    return backend.reals(array, None, Selection((), dtype=dtype)).reshape(array.shape)


def as_floats(backend: Backend, value: Any, name: str, dtype: np.dtype, layout: Any) -> Array:
    """`layout` says for its shape how to transpose it and to reshape it. It ends contiguous."""
    array = backend.asarray(value, name)
    check_dtype(array.dtype, name, ORDERED)
    order, lengths = layout(array.shape)
    return _as_reals(backend, array.transpose(order), dtype).reshape(lengths)


def _scaled(backend: Backend, source: Source, request: Request, selection: Selection) -> Any:
    x, where, dtype = source.x, source.where, scaled_dtype(source.x.dtype)

    def term(name: str, default: int) -> Array:
        value = getattr(source, name)
        layout = functools.partial(along_reduced, name=name, x_shape=x.shape, axis=request.axis)
        return as_floats(backend, default if value is None else value, name, dtype, layout)

    gain, offset = term("gain", 1), term("offset", 0)
    if isinstance(x, (np.ndarray, Frames)):
        varies = gain.size > 1, offset.size > 1
        return Scaled(x, gain, offset), where, selection._replace(scaled=varies)
    if selection.nodata is not None and x.size:
        where = backend.mark_kept(x, where, selection.keep, as_sentinels(source.nodata))
    x = backend.scale(_as_reals(backend, x, dtype), gain, offset)
    return x, where, selection._replace(nodata=None)
