"""Arrays whose axes have names or labels, which reading by position must not contradict."""

import math
import re
from collections import Counter
from typing import Any

from fastgrad._core.records import Shape
from fastgrad._core.shapes import broadcasts_to
from fastgrad._inputs.arguments import listed_axes, warn
from fastgrad._inputs.origins import is_instance, is_labelled


def is_pandas(value: Any) -> bool:
    return is_instance(value, "pandas", "Series") or is_instance(value, "pandas", "DataFrame")


def _has_names(dims: tuple[Any, ...]) -> bool:
    """xarray calls axes that were given no name dim_0, dim_1 and so on."""
    return not all(re.fullmatch(r"dim_\d+", str(dim)) for dim in dims)


def _is_reordered(index: Any, own: Any) -> bool:
    if len(index) != len(own) or index.equals(own) or index.nlevels != own.nlevels:
        return False
    return index.isin(own).all() and own.isin(index).all()


def _check_indexes(pairs: Any, name: str, of: str) -> None:
    if any(_is_reordered(index, own) for index, own in pairs):
        raise ValueError(
            f"{name} has the index of {of} in another order, but is read by position; "
            f"reindex it like {of}, or pass its .values if the positions are meant"
        )


def _shares_dims(other: Any, name: str, x: Any, of: str) -> bool:
    """Say whether it can be matched by name. If both have names, it must be."""
    if not set(other.dims) <= set(x.dims):
        if _has_names(x.dims) and _has_names(other.dims):
            raise ValueError(
                f"{name} has dimensions {other.dims}; expected only those of {of}, {x.dims}"
            )
        return False
    if hasattr(other, "xindexes") and hasattr(x, "xindexes"):
        shared = [dim for dim in other.dims if dim in other.xindexes and dim in x.xindexes]
        _check_indexes([(other.get_index(dim), x.get_index(dim)) for dim in shared], name, of)
    return True


def _over(other: Any, name: str, sizes: dict[Any, int]) -> Any:
    """View its data with these dimensions, in their order."""
    if any(sizes.get(dim) != n for dim, n in other.sizes.items()):
        raise ValueError(f"{name} has the dimensions {dict(other.sizes)}; expected some of {sizes}")
    return getattr(other, "variable", other).set_dims(sizes).data


def _by_name(other: Any, name: str, x: Any, axis: Any) -> Any:
    if name == "where":
        ordered = other.transpose(*[dim for dim in x.dims if dim in other.dims]).data
        return ordered[(*[slice(None) if dim in other.dims else None for dim in x.dims], ...)]
    if name in ("gain", "offset") and not other.ndim:
        return other.data
    axes = listed_axes(axis, x.ndim)
    dims = [x.dims[a] for a in (sorted(axes) if name == "labels" else axes)]
    if not (_has_names(other.dims) or set(other.dims) <= set(dims)) and other.ndim == len(dims):
        return other.data  # its dim_0 is the first reduced axis, and not that of x
    if name == "weights" and (len(dims) == x.ndim or not set(other.dims) <= set(dims)):
        dims = x.dims
    return _over(other, name, {dim: x.sizes[dim] for dim in dims})


def matched(other: Any, name: str, x: Any, axis: Any) -> Any:
    """Lay out an array that goes with `x` so that reading it by position is right."""
    if is_labelled(other) and is_labelled(x) and _shares_dims(other, name, x, "x"):
        return _by_name(other, name, x, axis)
    if is_pandas(other) and is_pandas(x):
        if other.ndim == x.ndim:
            pairs = list(zip(other.axes, x.axes, strict=True))
        else:
            axes = listed_axes(None if name == "where" else axis, x.ndim)
            pairs = [(other.index, x.axes[a]) for a in axes]
        _check_indexes(pairs, name, "x")
    return other


def matched_to_frames(other: Any, name: str, first: Any, count: int, axis: Any) -> Any:
    """Match it to a sequence of arrays that starts with `first`, and whose axis 0 has no name."""
    if is_labelled(other) and is_labelled(first) and set(other.dims) <= set(first.dims):
        _shares_dims(other, name, first, "x")
        stack = getattr(first, "variable", first).set_dims({(): count, **first.sizes})
        return _by_name(other, name, stack, axis)
    return other


def like_the_first(item: Any, first: Any, name: str) -> Any:
    """Put the axes of an item of a sequence in the order of the first one's."""
    label = f"an item of {name}"
    if is_pandas(item) and is_pandas(first):
        _check_indexes(zip(item.axes, first.axes, strict=False), label, "the first")
    is_named = is_labelled(item) and is_labelled(first)
    if is_named and _shares_dims(item, label, first, "the first") and item.dims != first.dims:
        return item.transpose(*[dim for dim in first.dims if dim in item.dims])
    return item


def _is_ambiguous(shape: Shape, x_shape: Shape) -> bool:
    """Say whether these lengths could be matched to the axes of `x` in more than one way."""
    wanted, offered = Counter(n for n in shape if n != 1), Counter(x_shape)
    return math.prod(math.perm(offered[n], count) for n, count in wanted.items()) > 1


def by_position(where: Any, x_shape: Shape) -> Any:
    """Return the data of an xarray `where`, for an `x` that has no names."""
    if broadcasts_to(where.shape, x_shape) and _is_ambiguous(where.shape, x_shape):
        warn(
            f"where has dimensions {where.dims}, but x has no names. They go with the last axes of "
            f"its shape {x_shape} by position, although they would fit in another way too. "
            "Check their order, and then pass where.data"
        )
    return where.data
