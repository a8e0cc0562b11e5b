"""The two ways to say which entries a statistic skips: `nodata` and `where`."""

from typing import Any, NamedTuple

from fastgrad._core.backend import Sentinels, Shape
from fastgrad._core.shapes import broadcasts_to
from fastgrad._inputs.options import as_number, on_host
from fastgrad._inputs.sentinels import nans_among
from fastgrad._ops.libraries import library_for


class Compared(NamedTuple):
    """In place of `nodata`, once it has been compared with `x` before `x` changed its dtype."""

    kept: Any  # bools in the shape of `x`
    sentinels: Sentinels


def as_sentinels(nodata: Any, name: str = "nodata") -> Sentinels:
    if nodata is None or type(nodata) in (int, float):
        return () if nodata is None else (nodata,)
    nodata = on_host(nodata, name)
    if not (isinstance(nodata, (list, tuple, range, set)) or getattr(nodata, "ndim", 0) == 1):
        return (as_number(nodata, name),)
    return tuple([as_number(each, name) for each in nodata if each is not None])


def as_nodata(sentinels: Sentinels) -> Any:
    """As a primitive takes them: None, one number, or a tuple of several."""
    return sentinels if len(sentinels) > 1 else sentinels[0] if sentinels else None


def check_where(shape: Shape, x_shape: Shape) -> None:
    if not broadcasts_to(shape, x_shape):
        raise ValueError(f"where has shape {shape}; expected one that broadcasts to {x_shape}")


def folded(where: Any, compared: Compared) -> tuple[Any, Any]:
    """A `where` that also skips what was compared, and the `nodata` that is left."""
    kept, nodata = compared.kept, as_nodata(nans_among(compared.sentinels))
    if where is None:
        return kept, nodata
    kept, where = library_for([kept]).asarrays({"x": kept, "where": where})
    if where.dtype != kept.dtype:
        raise TypeError(f"where has dtype {where.dtype}; expected the bool dtype")
    check_where(tuple(where.shape), tuple(kept.shape))
    return kept & where, nodata
