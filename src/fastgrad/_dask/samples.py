"""The robust statistics of slices too long for a chunk, in passes that compute the chunks anew.

A number for each slice is a Dask array of the kept axes, and each formula is a task on those.
"""

import functools
import math
import operator
from typing import Any, get_args

import dask.array as da
import numpy as np

from fastgrad._core.backend import Selection
from fastgrad._core.dtypes import FLOAT64, INT64
from fastgrad._core.sections import sandwich
from fastgrad._core.shapes import reduced_shape
from fastgrad._cpu.fast.robust.passes import LongSlices
from fastgrad._cpu.robust import write_summary
from fastgrad._dask.arrays import axis_names
from fastgrad._dask.copies import anew
from fastgrad._dask.passes import as_declared, backend, select_in_passes
from fastgrad._math import robust
from fastgrad._math.order import MIDPOINT
from fastgrad._math.passes import Bounds, Passes, on_arrays, tally_from
from fastgrad._math.sums import WORDS
from fastgrad._ops.samples import prepare_sample, real_for
from fastgrad._ops.summaries import (
    allocate_summary,
    deliver_summary,
    recipe_of,
    rounds_its_integers,
    summary_specs,
)
from fastgrad._runtime.threads import serial


def _prepare(
    x: Any, where: Any, declared: np.dtype, options: dict[str, Any]
) -> tuple[Any, Any, Selection]:
    x, nodata = as_declared(x, declared, options["nodata"])
    return prepare_sample(backend, x, where, options["axis"], nodata, recipe_of(options))[:3]


def _reals(x: Any, where: Any, lower: Any, upper: Any, centre: Any, **known: Any) -> np.ndarray:
    """What a pass selects from, in the shape of the chunk."""
    x, where, selection = _prepare(x, where, **known)
    if not x.size:
        return np.empty(x.shape, selection.dtype)
    reals, (order, _) = backend.reals(x, where, selection).copy(), sandwich(x.shape, selection.axes)
    if lower is not None:
        backend.keep_within(reals, reals, lower, upper)
    if centre is not None:
        backend.deviations(reals, reals, np.asarray(centre, reals.dtype))
    return reals.reshape([x.shape[axis] for axis in order]).transpose(np.argsort(order))


def _words(x: Any, where: Any, *terms: Any, statistic: str, length: int, **known: Any) -> Any:
    x, where, selection = _prepare(x, where, **known)
    shape = (*reduced_shape(x.shape, selection.axes, True), WORDS)
    if not x.size:
        return np.zeros(shape, INT64)
    with serial():
        return LongSlices(x, where, selection, statistic).words(length, *terms).reshape(shape)


def _formula(*numbers: Any, formula: Any) -> Any:
    with np.errstate(all="ignore"):
        return on_arrays(formula)(*numbers)


def _selected(found: Any, nth: int) -> np.ndarray:
    return np.asarray(np.ma.filled(found[0], np.nan)[nth], FLOAT64)


def _conclude(*found: Any, like: np.ndarray, statistic: str, bounded: bool) -> Any:
    specs = summary_specs(np.shape(found[0]), like.dtype, statistic, bounded)
    out = allocate_summary(backend, specs, isinstance(like, np.ma.MaskedArray))
    write_summary(out, found)
    return deliver_summary(backend, out)


class Chunks(Passes):
    def __init__(
        self, statistic: str, x: da.Array, where: da.Array | None, options: dict[str, Any]
    ) -> None:
        self.statistic, self.x, self.where, self.axes = statistic, x, where, options["axis"]
        self.known = {"declared": x.dtype, "options": options}
        self.every, self.kept = axis_names(x.ndim, self.axes)
        self.real = real_for(x.dtype, recipe_of(options))

    def _beside(self, *numbers: Any) -> list[Any]:
        """As arguments of `blockwise`."""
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
        x, where = anew(self.x, self.where, waits or None)
        arrays = x, self.every, where, None if where is None else self.every
        arguments = *arrays, *self._beside(*numbers)
        return da.blockwise(function, names, *arguments, align_arrays=False, **self.known, **more)

    def _select(self, chunks: Any, q: tuple[float, ...], method: int, **options: Any) -> Any:
        asked = {"q": q, "axis": self.axes, "method": method, "skip_nan": True, "fill_value": None}
        found = select_in_passes(chunks, {**asked, "weighted": False, "locates": False, **options})
        return [self.on_numbers(_selected, found, nth) for nth in range(len(q))]

    def for_each(self, number: float) -> np.float64:
        return np.float64(number)

    def select(self, q: tuple[float, ...], method: int, bounds: Bounds, centre: Any = None) -> Any:
        numbers = (*(bounds or (None, None)), centre)
        meta = np.empty((0,) * self.x.ndim, self.real)

        def chunks(after: da.Array | None) -> tuple[da.Array, None]:
            return self._on_chunks(_reals, self.every, after, *numbers, meta=meta), None

        return self._select(
            chunks, q, method, nodata=None, dtype="float64" if centre is None else None
        )

    def ends(self, lower: Any, upper: Any) -> Any:
        if not (self.statistic == "nanmad" and rounds_its_integers(self.x.dtype)):
            return super().ends(lower, upper)
        chunks = functools.partial(anew, self.x, self.where)
        nodata = self.known["options"]["nodata"]
        return self._select(chunks, (0.0, 0.5, 1.0), MIDPOINT, nodata=nodata, dtype=None)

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
            statistic=self.statistic,
            length=length,
        )
        totals, meta = (words.sum(self.axes), [*self.kept, "word"]), scale._meta
        return da.blockwise(
            tally_from, self.kept, *totals, concatenate=True, meta=meta, length=length
        )


def summarise_in_passes(
    statistic: str, x: da.Array, where: da.Array | None, options: dict[str, Any]
) -> da.Array:
    """`options` holds the other arguments of the statistic's primitive, with its axes spelt out."""
    sample = Chunks(statistic, x, where, options)
    tasks = {each.__name__: functools.partial(sample.formula, each) for each in robust.FORMULAS}
    found = sample.summarise(statistic, recipe_of(options), some=lambda flags: True, **tasks)
    asked = {"like": x._meta, "statistic": statistic, "bounded": options.get("bounded", False)}
    return sample.on_numbers(_conclude, *found, **asked)
