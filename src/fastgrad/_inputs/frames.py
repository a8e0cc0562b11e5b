"""Arrays of one shape that stand for their stack, which is never made whole."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastgrad._core.backend import Selected, Selection
from fastgrad._core.records import Key, Sentinels, Shape, tuple_like
from fastgrad._inputs.origins import is_masked
from fastgrad._inputs.scaling import Scaled
from fastgrad._inputs.sentinels import unequal
from fastgrad._inputs.units import Unit

LEAST_FRAME = 2**11  # elements. Smaller ones take less to stack than to keep track of.
LEAST_STRIP, MOST_STRIP = 2**19, 2**22  # bytes
LEAST_PIECE = 2**12  # bytes of each frame in a strip, which are worth a step of Python


class Frame(NamedTuple):
    data: np.ndarray
    mask: np.ndarray | None = None
    convert: Callable[[np.ndarray], np.ndarray] | None = None  # any part of it, to another unit


class Frames:
    """On the CPU, `select` and `summarise` take one as `x`, to reduce its axis 0 alone."""

    def __init__(
        self, frames: Sequence[Frame], dtype: np.dtype, masked: bool, nodata: Sentinels = ()
    ) -> None:
        """`nodata` is what a kernel cannot skip: several values, or any where the dtypes differ."""
        self.frames, self.dtype, self.masked, self.nodata = frames, dtype, masked, nodata
        self.shape: Shape = (len(frames), *frames[0].data.shape)
        self.ndim, self.size = len(self.shape), math.prod(self.shape)
        self.nbytes = self.size * dtype.itemsize

    def read(self, key: Key) -> tuple[np.ndarray, np.ndarray | None]:
        """Stack this part of each frame, and that of their masks if any has one."""
        shape = len(self.frames), *self.frames[0].data[key].shape
        has_masks = self.nodata or any(frame.mask is not None for frame in self.frames)
        stack, masks = np.empty(shape, self.dtype), np.zeros(shape, bool) if has_masks else None
        for nth, (data, mask, convert) in enumerate(self.frames):
            stack[nth] = part = convert(data[key]) if convert else data[key]
            if masks is not None and mask is not None:
                masks[nth] = mask[key]
            if masks is not None and self.nodata:
                masks[nth] |= ~unequal(part, self.nodata)
        return stack, masks


def _strips(x: Frames) -> Iterator[Key]:
    """Parts of a frame that follow each other in C order."""
    shape, size = x.shape[1:], min(max(x.nbytes // 64, LEAST_STRIP), MOST_STRIP)
    elements = max(max(size // len(x.frames), LEAST_PIECE) // x.dtype.itemsize, 1)
    axis = next(a for a in range(len(shape)) if math.prod(shape[a + 1 :]) <= elements)
    step = elements // math.prod(shape[axis + 1 :])
    for outer in np.ndindex(shape[:axis]):
        for start in range(0, shape[axis], step):
            yield *outer, slice(start, start + step)


def _beside(option: Any, x: Frames, key: Key) -> Any:
    is_array = isinstance(option, np.ndarray)
    return np.broadcast_to(option, x.shape)[(slice(None), *key)] if is_array else option


def in_parts(out: Any, parts: int, inner: int = 1) -> list[Any]:
    """View each array of results as (any, parts, any), with `inner` results in a run of a part."""
    tails = (1, 2, 1, 1) if type(out) is Selected else [1] * len(out)
    each = zip(out, tails, strict=True)
    return [array if array is None else array.reshape(-1, parts, inner * n) for array, n in each]


def as_stack_of_frames(x: Any, selection: Selection) -> Any:
    """See a large array whose axis 0 is reduced as `Frames`, so that it too is read by strips."""
    is_stack = type(x) is np.ndarray and selection.axes == (0,) and x.size >= LEAST_FRAME * len(x)
    return Frames([*map(Frame, x)], x.dtype, False) if is_stack else x


def by_strips(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """Let `kernel(out, x, where, selection, ...)` take `Frames`, by stacking a strip at a time.

    Any further array broadcasts to `x`, as `where` does. What is `Scaled` is scaled first.
    """

    def on_array(out: Any, x: Any, where: Any, selection: Selection, *options: Any) -> Any:
        arguments = x.whole(where, selection) if type(x) is Scaled else (x, where, selection)
        return kernel(out, *arguments, *options)

    def run(out: Any, x: Any, where: Any, selection: Selection, *options: Any) -> Any:
        if type(x) is Scaled and type(raw := as_stack_of_frames(x.raw, selection)) is Frames:
            return in_strips(out, raw, where, selection, x.over, *options)
        if type(x) is Frames:
            return in_strips(out, x, where, selection, lambda stack: stack, *options)
        return on_array(out, x, where, selection, *options)

    def in_strips(
        out: Any, x: Frames, where: Any, selection: Selection, wrap: Any, *options: Any
    ) -> Any:
        wholes, done, flagged = in_parts(out, x.size // len(x.frames)), 0, False
        for key in _strips(x):
            stack, masks = x.read(key)
            kept, *more = (_beside(option, x, key) for option in (where, *options))
            if masks is not None:
                kept = ~masks if kept is None else ~masks & kept
            places = [a if a is None else a[:, done : done + stack[0].size] for a in wholes]
            parts = [a if a is None else np.empty(a.shape, a.dtype) for a in places]
            flagged |= bool(on_array(tuple_like(out, parts), wrap(stack), kept, selection, *more))
            for place, part in zip(places, parts, strict=True):
                if place is not None:
                    place[...] = part
            done += stack[0].size
        return flagged

    return run


def _as_frame(array: Any, own: Any, unit: Any) -> Frame:
    if type(array) is np.ndarray and not own:  # a sequence may hold thousands
        return Frame(array)
    has_mask = is_masked(array) and array.mask is not np.ma.nomask
    convert = functools.partial(own.convert, to=unit) if own and own.unit != unit.unit else None
    return Frame(np.asarray(array), array.mask if has_mask else None, convert)


def as_frames(
    arrays: Sequence[Any], units: Sequence[Unit | None], nodata: Sentinels
) -> Frames | None:
    """Put them in the first one's unit. Give None for what only stacking can judge, as shapes."""
    if len({array.shape for array in arrays}) > 1:
        return None
    frames = [_as_frame(array, own, units[0]) for array, own in zip(arrays, units, strict=True)]
    dtypes = {(convert(data[:0]) if convert else data).dtype for data, _, convert in frames}
    if len(dtypes) > 1 and any(dtype.kind not in "biuf" for dtype in dtypes):
        return None
    own = nodata if len(dtypes) > 1 or len(nodata) > 1 else ()
    dtype = dtypes.pop() if len(dtypes) == 1 else np.result_type(*dtypes)
    one_of_each_type = {type(array): array for array in arrays}.values()
    return Frames(frames, dtype, any(map(is_masked, one_of_each_type)), own)
