"""Arguments as Dask arrays, and chunks that hold whole slices."""

import math
from collections.abc import Iterable
from typing import Any

import dask.array as da

from fastgrad import _inputs
from fastgrad._core.dtypes import BOOLS, check_dtype
from fastgrad._core.records import Shape
from fastgrad._inputs.origins import DASK, HOST, PYTHON, mixed, origin, unwrap
from fastgrad._inputs.sources import check_where
from fastgrad._inputs.units import split_unit

MERGED_BYTES = 2**24
WORTH_A_TASK = 2**22  # bytes. Rechunking into smaller chunks costs more than their selection.


def as_dask(value: Any, name: str) -> da.Array:
    value = unwrap(value)
    if origin(value) in (PYTHON, HOST):
        return da.from_array(_inputs.asarray(value, name), chunks=-1, name=False)
    if origin(value) != DASK:
        raise mixed(name, value, DASK)
    if origin(value._meta) != HOST or split_unit(value._meta)[1]:
        raise TypeError(f"{name} has chunks of {type(value._meta).__name__}; expected NumPy's")
    # Dask broadcasts an axis of length 1 to each of its chunks, the empty ones included.
    padded = {a: chunks for a, chunks in enumerate(value.chunks) if 0 in chunks and len(chunks) > 1}
    filled = {axis: tuple(filter(None, chunks)) or (0,) for axis, chunks in padded.items()}
    return value.rechunk(filled) if filled else value


def unsized_axes(x: da.Array) -> list[int]:
    """List the axes whose chunks have unknown sizes, as a boolean index leaves them."""
    return [axis for axis, n in enumerate(x.shape) if math.isnan(n)]


def nominal_shape(x: da.Array) -> Shape:
    """The shape rules take an unknown length to be one that does not broadcast."""
    return tuple(2 if math.isnan(n) else n for n in x.shape)


def _unknown_sizes(name: str, axis: int) -> ValueError:
    return ValueError(
        f"{name} has chunks of unknown size along axis {axis}; call its compute_chunk_sizes() first"
    )


def check_sized(x: da.Array, name: str, axes: Iterable[int]) -> None:
    for axis in set(axes).intersection(unsized_axes(x)):
        raise _unknown_sizes(name, axis)


def _checked_chunk(chunk: Any, x: Any, argument: str, axes: list[int]) -> Any:
    if any(chunk.shape[axis] != x.shape[axis] for axis in axes):
        raise ValueError(
            f"{argument} has a chunk of shape {chunk.shape} beside one of x of shape {x.shape}; "
            "call compute_chunk_sizes() on both first"
        )
    return chunk


def paired(other: da.Array, name: str, x: da.Array, axes: Iterable[int]) -> da.Array:
    """Where lengths are unknown, `other` must broadcast, or go with `x` chunk for chunk."""
    shared = [axis for axis in axes if 1 not in (x.shape[axis], other.shape[axis])]
    unsized = [axis for axis in shared if math.isnan(x.shape[axis] + other.shape[axis])]
    for axis in unsized:
        if not math.isnan(x.shape[axis]):
            raise _unknown_sizes(name, axis)
        if not math.isnan(other.shape[axis]) or x.numblocks[axis] != other.numblocks[axis]:
            raise _unknown_sizes("x", axis)
    if not unsized:
        return other
    edge = x.blocks[tuple(slice(None) if axis in unsized else 0 for axis in range(x.ndim))]
    chunks = [x.chunks[a] if a in unsized else own for a, own in enumerate(other.chunks)]
    options = {"argument": name, "axes": unsized, "chunks": tuple(chunks), "meta": other._meta}
    return da.map_blocks(_checked_chunk, other, edge, **options)


def axis_names(ndim: int, reduced: Shape) -> tuple[list[str], list[str]]:
    """Name all axes for `blockwise`, and then those that are kept."""
    every = [f"axis{axis}" for axis in range(ndim)]
    return every, [name for axis, name in enumerate(every) if axis not in reduced]


def chunk_bytes(x: da.Array) -> int:
    return math.prod(n for n in x.chunksize if not math.isnan(n)) * x.itemsize


def _even_cuts(n: int, longest: int) -> list[int]:
    count = -(-n // longest)
    return [n * (nth + 1) // count - n * nth // count for nth in range(count)]


def joined(x: da.Array, wanted: dict[int, Shape], allowed: int = 0) -> da.Array:
    """Lengthen the chunks on some axes, and shorten them on the others to keep about their size.

    They may grow to so many `allowed` bytes.
    """
    if all(x.chunks[axis] == lengths for axis, lengths in wanted.items()):
        return x
    chunks: list[Any] = [wanted.get(axis, own) for axis, own in enumerate(x.chunks)]
    growth = math.prod(max(wanted[axis]) / max(x.chunksize[axis], 1) for axis in wanted)
    growth /= max(allowed / max(chunk_bytes(x), 1), 1)
    for axis in range(x.ndim):
        if axis not in wanted and axis not in unsized_axes(x) and growth > 1.001:
            longest = max(1, int(x.chunksize[axis] / growth))  # so that no other axis gets slivers
            growth *= longest / max(x.chunksize[axis], 1)
            cuts = [cut for n in chunks[axis] for cut in _even_cuts(n, longest)]
            chunks[axis] = tuple(cuts) or (0,)
    # On the way, Dask would merge chunks up to its own large size, and hold several such at once.
    return x.rechunk(tuple(chunks), block_size_limit=max(chunk_bytes(x), MERGED_BYTES))


def with_whole_slices(x: da.Array, axes: Shape, allowed: int = WORTH_A_TASK) -> da.Array:
    return joined(x, {axis: (x.shape[axis],) for axis in axes}, allowed)


def chunked_like(where: Any, x: da.Array) -> da.Array:
    where = as_dask(where, "where")
    check_dtype(where.dtype, "where", BOOLS)
    if where.ndim <= x.ndim:
        where = paired(where[(None,) * (x.ndim - where.ndim)], "where", x, range(x.ndim))
    check_where(nominal_shape(where), nominal_shape(x))
    return where.rechunk({axis: x.chunks[axis] for axis, n in enumerate(where.shape) if n > 1})
