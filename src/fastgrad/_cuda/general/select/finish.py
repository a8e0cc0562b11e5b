"""Turning the selected pairs of keys into results."""

import functools
import math
from typing import Any

import numpy as np

from fastgrad._core import order
from fastgrad._core.backend import Selected
from fastgrad._core.dtypes import kind, number_format
from fastgrad._core.order import LINEAR, interpolates
from fastgrad._cuda.driver import cuda
from fastgrad._cuda.general.formats import format_of
from fastgrad._cuda.general.select.slicing import Slicing, ranks
from fastgrad._cuda.intrinsics import device, device_copy
from fastgrad._cuda.queue import Queue
from fastgrad._cuda.walk import first_item, grid_step, split

_midpoint, _interpolate = device_copy(order.midpoint), device_copy(order.interpolate)
_wide_midpoint = device_copy(order.wide_midpoint)


def _decoder(name: str) -> Any:
    """From a key to the number."""
    stored, read, _ = format_of(name)
    sign = -(2 ** (8 * stored.itemsize - 1))
    floating, flip = "f" in name, sign * (name[0] == "u")
    word, held = np.dtype(f"i{stored.itemsize}").type, stored.type

    @device
    def decode(key: int) -> Any:
        return read(word(-key | sign if floating and key < 0 else key ^ flip).view(held))

    return decode


@functools.cache
def _finisher(name: str, out_name: str) -> Any:
    decode, write = _decoder(name), format_of(out_name).write
    picks_integers, wide = "f" not in out_name, name in ("i8", "u8")
    unsigned = name[0] == "u"

    @cuda.jit
    def finish_pairs(
        results: int,
        method: int,
        q: Any,
        pairs: Any,
        counts: Any,
        values: Any,
        weights: Any,
        weighs: int,
        lacking: Any,
    ) -> None:
        for i in range(first_item(), results, grid_step()):
            nth, which = split(i, len(counts))
            count, low, high = counts[which], np.int64(pairs[2 * i]), np.int64(pairs[2 * i + 1])
            weight = ranks(max(count, 1), q[nth], method)[2]
            a, b = np.float64(decode(low)), np.float64(decode(high))
            if picks_integers:
                values[i] = write(decode(low))
                if count == 0:
                    lacking[0] = 1
            elif count <= 0 or (a == -math.inf and b == math.inf):
                values[i] = write(math.nan)
            elif weight == 0:
                values[i] = write(a)
            elif method == LINEAR:
                values[i] = write(_interpolate(a, b, weight))
            else:
                values[i] = write(_wide_midpoint(low, high, unsigned) if wide else _midpoint(a, b))
            if weighs:
                weights[i] = weight

    return finish_pairs


def finish(queue: Queue, out: Selected, slicing: Slicing) -> bool:
    """Only a dtype with no NaN needs to know of empty slices, and so to wait for the stream."""
    method = slicing.selection.method
    names = [number_format(d) for d in (slicing.dtype, out.values.dtype)]
    watches = kind(slicing.dtype) != "f" and not interpolates(method)
    lacking = queue.flag() if watches else slicing.counts
    arrays = slicing.q, slicing.keys, slicing.counts, (out.values, format_of(names[1]).stored)
    weights = out.weight or slicing.q, int(out.weight is not None)
    queue.run(_finisher(*names), out.values.size, method, *arrays, *weights, lacking)
    return watches and queue.raised(lacking)
