"""Keeping a sequence of arrays as `Frames`."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastgrad._core.frames import Frame, Frames
from fastgrad._core.origins import is_masked
from fastgrad._core.sentinels import Sentinels
from fastgrad._host.units import Unit


def _as_frame(array: Any, own: Any, unit: Any) -> Frame:
    has_mask = is_masked(array) and array.mask is not np.ma.nomask
    convert = functools.partial(own.convert, to=unit) if own and own.unit != unit.unit else None
    return Frame(np.asarray(array), array.mask if has_mask else None, convert)


def as_frames(
    arrays: Sequence[Any], units: Sequence[Unit | None], nodata: Sentinels
) -> Frames | None:
    """In the first one's unit. None for what only stacking can judge, as shapes that differ."""
    if len({array.shape for array in arrays}) > 1:
        return None
    frames = [_as_frame(array, own, units[0]) for array, own in zip(arrays, units, strict=True)]
    dtypes = {(convert(data[:0]) if convert else data).dtype for data, _, convert in frames}
    if len(dtypes) > 1 and any(dtype.kind not in "biuf" for dtype in dtypes):
        return None
    own = nodata if len(dtypes) > 1 or len(nodata) > 1 else ()
    dtype = dtypes.pop() if len(dtypes) == 1 else np.result_type(*dtypes)
    return Frames(frames, dtype, any(map(is_masked, arrays)), own)
