"""The robust statistics of slices too long for a chunk, in passes that compute the chunks anew.

A number for each slice is a Dask array of the kept axes, and each formula is a task on those.
"""

import functools
import math
import operator
from typing import Any, NamedTuple, get_args

import dask.array as da
import numpy as np

from fastgrad._core.backend import Selection
from fastgrad._core.dtypes import FLOAT64, INT64
from fastgrad._core.records import Recipe, Request, Source, Statistic
from fastgrad._core.sections import three_axes
from fastgrad._core.shapes import reduced_shape
from fastgrad._cpu.fast.robust.passes import LongSlices
from fastgrad._cpu.robust import write_summary
from fastgrad._dask.arrays import axis_names
from fastgrad._dask.copies import recomputed
from fastgrad._dask.passes import as_declared, backend, select_in_passes
from fastgrad._inputs.origins import is_masked
from fastgrad._math import robust
from fastgrad._math.passes import Bounds, Passes, on_arrays, tally_from
from fastgrad._math.slices import Slices
from fastgrad._math.statistics import ROBUST
from fastgrad._math.sums import WORDS
from fastgrad._ops.results import allocate, deliver
from fastgrad._ops.robust import read_sample
from fastgrad._runtime.threads import serial


class _Known(NamedTuple):
    """What every task knows of the call."""

    name: str  # of the statistic
    declared: np.dtype
    bare: Source
    request: Request
    recipe: Recipe

    def read(self, x: Any, where: Any) -> tuple[Any, Any, Selection]:
        source = as_declared(x, where, self.declared, self.bare)
        return read_sample(backend, source, self.request, self.recipe)[:3]


def _reals(known: _Known, x: Any, where: Any, lower: Any, upper: Any, centre: Any) -> np.ndarray:
    """Return what a pass selects from, in the shape of the chunk."""
    x, where, selection = known.read(x, where)
    if not x.size:
        return np.empty(x.shape, selection.dtype)
    slices = Slices(backend, backend.reals(x, where, selection))
    order, _ = three_axes(x.shape, selection.axes)
    with serial():
        if lower is not None:
            slices = slices.within(np.asarray(lower), np.asarray(upper))
        if centre is not None:
            slices = slices.deviations(np.asarray(centre, slices.x.dtype))
    return slices.x.reshape([x.shape[axis] for axis in order]).transpose(np.argsort(order))


def _words(known: _Known, x: Any, where: Any, *terms: Any, length: int) -> np.ndarray:
    x, where, selection = known.read(x, where)
    shape = (*reduced_shape(x.shape, selection.axes, True), WORDS)
    if not x.size:
        return np.zeros(shape, INT64)
    with serial():
        sample = LongSlices(x, where, selection, ROBUST[known.name])
        return sample.words(length, *terms).reshape(shape)


def _formula(*numbers: Any, formula: Any) -> Any:
    with np.errstate(all="ignore"):
        return on_arrays(formula)(*numbers)


def _selected(found: Any, nth: int | None) -> np.ndarray:
    """Return one of the quantiles, or for None the counts."""
    return np.asarray(found[-1] if nth is None else np.ma.filled(found[0], np.nan)[nth], FLOAT64)


def _conclude(known: _Known, like: np.ndarray, *found: Any) -> Any:
    asked = ROBUST[known.name], np.shape(found[0]), like.dtype, known.request
    out = allocate(backend, *asked, is_masked(like))
    write_summary((out.counts, None, *out.arrays), found)
    return deliver(backend, out, False, gaps=found[1] == 0)


class Chunks(Passes):
    def __init__(self, x: da.Array, where: da.Array | None, known: _Known) -> None:
        self.x, self.where, self.known, self.axes = x, where, known, known.request.axis
        self.every, self.kept = axis_names(x.ndim, self.axes)
        self.real = known.read(x._meta, None)[2].dtype

    def _beside(self, *numbers: Any) -> list[Any]:
        """Lay them out as arguments of `blockwise`."""
        return [part for n in numbers for part in (n, self.kept if type(n) is da.Array else None)]

    def on_numbers(self, function: Any, *numbers: Any, **options: Any) -> da.Array:
        """A block of the result may be a tuple of arrays."""
        meta = np.empty((0,) * len(self.kept), FLOAT64)
        arguments = self._beside(*numbers)
        return da.blockwise(
            function, self.kept, *arguments, align_arrays=False, meta=meta, **options
        )

    def formula(self, formula: Any, *numbers: Any) -> Any:
        found = self.on_numbers(_formula, *numbers, formula=formula)
        results = range(len(get_args(formula.__annotations__["return"])))
        return [self.on_numbers(operator.getitem, found, nth) for nth in results] or found

    def _on_chunks(
        self, function: Any, names: list[str], after: Any, *numbers: Any, **more: Any
    ) -> da.Array:
        """No chunk is read before all that it meets is ready: it would wait in memory."""
        waits = [n for n in (after, *numbers) if type(n) is da.Array]
        x, where = recomputed(self.x, self.where, waits or None)
        arrays = x, self.every, where, None if where is None else self.every
        arguments = *arrays, *self._beside(*numbers)
        task = functools.partial(function, self.known)
        return da.blockwise(task, names, *arguments, align_arrays=False, **more)

    def select(self, q: tuple[float, ...], method: int, bounds: Bounds, centre: Any = None) -> Any:
        numbers = (*(bounds or (None, None)), centre)
        meta = np.empty((0,) * self.x.ndim, self.real)

        def chunks(after: da.Array | None) -> tuple[da.Array, None]:
            return self._on_chunks(_reals, self.every, after, *numbers, meta=meta), None

        dtype = "float64" if centre is None else None
        request = Request(self.axes, q=q, method=method, dtype=dtype)
        found = select_in_passes(chunks, Source(None), request)
        return [self.on_numbers(_selected, found, nth) for nth in range(len(q))]

    def median_of_all(self) -> Any:
        """It reads `x` itself, so that the median of wide integers is rounded only once."""
        chunks = functools.partial(recomputed, self.x, self.where)
        request = Request(self.axes, q=(0.5,), dtype="float64")
        found = select_in_passes(chunks, self.known.bare, request)
        return self.on_numbers(_selected, found, None), self.on_numbers(_selected, found, 0)

    def tally(self, lower: Any, upper: Any, pivot: Any, scale: Any) -> Any:
        length = math.prod(self.x.shape[axis] for axis in self.axes)
        words = self._on_chunks(
            _words,
            [*self.every, "word"],
            None,
            *(lower, upper, pivot, scale),
            new_axes={"word": WORDS},
            adjust_chunks={self.every[axis]: 1 for axis in self.axes},
            meta=np.empty((0,) * (self.x.ndim + 1), INT64),
            length=length,
        )
        totals, meta = (words.sum(self.axes), [*self.kept, "word"]), scale._meta
        task = functools.partial(tally_from, length=length)
        return da.blockwise(task, self.kept, *totals, concatenate=True, meta=meta)


def summarise(statistic: Statistic, x: da.Array, where: Any, *records: Any) -> da.Array:
    """`records` are a bare `Source`, a `Request` with its axes listed, and a `Recipe`."""
    known = _Known(statistic.name, x.dtype, *records)
    sample = Chunks(x, where, known)
    tasks = {each.__name__: functools.partial(sample.formula, each) for each in robust.ARITHMETIC}
    found = sample.summarise(statistic, known.recipe, some=lambda flags: True, **tasks)
    return sample.on_numbers(functools.partial(_conclude, known, x._meta), *found)
