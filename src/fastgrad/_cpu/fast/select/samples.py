"""A first step for long slices: the keys of one random entry in each of so many equal parts."""

from typing import Annotated, Any, NamedTuple

import numpy as np

from fastgrad._core.backend import SPOILED
from fastgrad._cpu.fast.arrays import Inputs
from fastgrad._cpu.fast.compiler import kernel
from fastgrad._cpu.fast.launch import Launch, lay_out
from fastgrad._cpu.fast.select.quickselect import SLACK
from fastgrad._cpu.fast.select.refine import keep_within
from fastgrad._cpu.fast.select.runs import Runs, key_size, read_keys
from fastgrad._cpu.fast.select.scale import Scaling, scale, scaler, scaling
from fastgrad._cpu.fast.select.slicing import Slicing
from fastgrad._cpu.fast.vector import Floats, Integers, Pointer
from fastgrad._cpu.fast.vector.pointers import as_bytes, fetch_add, integers, opaque, retype, shift
from fastgrad._cpu.fast.vector.structs import Compiled, call
from fastgrad._cpu.fast.walk import offsets, split
from fastgrad._cpu.memory import LINE

AT_ONCE = 128  # entries that are read together
SPOILS = -(2**40)  # added to a count, which then stays negative


class Areas(NamedTuple):
    places: int
    values: int
    mask: int
    raw: int  # the values before they are scaled
    gains: int
    offsets: int


class Job(NamedTuple):
    runs: Runs
    refine: Annotated[Any, keep_within]
    size: int
    pitch: int
    areas: Areas
    masked: bool  # `x` itself has a mask
    scaling: Scaling
    scale: Annotated[Any, scale]
    gain_step: bool
    offset_step: bool


@kernel
def take_samples(
    start: int,
    stop: int,
    scratch: Pointer,
    job: Job,
    data: Inputs,
    first: int,
    samples: Pointer,
    counts: Integers,
    seed: int,
    terms: Floats,
    like: Pointer,
) -> int:
    """Each read misses the cache. With their places known first, many wait at once.

    `like` is never read: its format is the size of an element of `x`.
    """
    slices, places = job.runs.slices, shift(integers(scratch), job.areas.places)
    values, mask = shift(scratch, job.areas.values), as_bytes(scratch) + job.areas.mask
    raw = retype(shift(scratch, job.areas.raw) if job.scale.given else values, like)
    gains, shifts = shift(scratch, job.areas.gains), shift(scratch, job.areas.offsets)
    gap, rest = split(slices.within.size, job.size)
    for unit in range(start, stop):
        nth, block = split(unit, -(-job.size // AT_ONCE))
        (in_x, in_where, _), done = offsets(slices.kept, first + nth), block * AT_ONCE
        n, origin = min(AT_ONCE, job.size - done), done * gap + done * rest // job.size
        random = (seed + unit) * 0x2545F4914F6CDD1D
        for i in range(n):
            random = random * 6364136223846793005 + 1442695040888963407
            at = origin + i * gap + ((random >> 33 & 2**30 - 1) * gap >> 30)
            places[2 * i], places[2 * i + 1], _ = offsets(slices.within, at)
            if job.scale.given:
                gains[i] = retype(data.gain, gains)[at * job.gain_step]
                shifts[i] = retype(data.offset, shifts)[at * job.offset_step]
        for i in range(n):
            raw[i] = retype(data.x + (in_x + places[2 * opaque(i)]), raw)[0]
        for i in range(n if job.masked else 0):
            mask[i] = data.where[in_where + places[2 * opaque(i) + 1]]
        if job.scale.given:
            call(job.scale, job.scaling, gains, shifts, 1, 0, n, values, mask, raw)
        keys = samples + (nth * job.pitch + done)
        count = read_keys(job.runs, keys, as_bytes(values), mask, n, keys.largest)
        if job.refine.given:
            count = call(job.refine, keys, keys, n, slices, terms, first + nth)
        fetch_add(counts + nth, SPOILS if count == SPOILED else count)
    return 0


class Sampler:
    """It draws from a batch of so many `slices`."""

    def __init__(
        self, slicing: Slicing, runs: Runs, slices: int, size: int, refine: Compiled | None = None
    ) -> None:
        self.key = np.dtype(f"i{key_size(slicing)}")
        self.shape = slices, size + SLACK // self.key.itemsize
        areas, scratch = lay_out(
            Areas(16 * AT_ONCE, 8 * AT_ONCE, AT_ONCE, 8 * AT_ONCE, 8 * AT_ONCE, 8 * AT_ONCE)
        )
        raw = slicing.raw or slicing
        words = {"scratch": f"u{slicing.dtype.itemsize}", "like": f"u{raw.dtype.itemsize}"}
        body = take_samples.compile(**words, samples=self.key.str[1:])
        steps = scaling(raw, 0, 0, 1), slicing.raw and scaler(slicing, raw)
        gain, offset = raw.selection.scaled or (False, False)
        job = Job(runs, refine, size, self.shape[1], areas, raw.slices.masked, *steps, gain, offset)
        units = slices * -(-size // AT_ONCE)
        self.launch = Launch(body, job, units, slices * size * LINE, scratch)

    def __call__(self, data: Any, first: int, seed: int, terms: Any) -> tuple[np.ndarray, ...]:
        """Return a row of keys for each slice, and how many are kept: under 0 if it is spoiled."""
        samples, counts = np.empty(self.shape, self.key), np.zeros(self.shape[0], np.int64)
        self.launch(data, first, samples, counts, seed, terms, None)
        return samples, counts
