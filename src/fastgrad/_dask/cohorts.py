"""Groups along one axis that share no chunk with the others, as the months of a series do.

Each such cohort is joined on its own, so that no task waits for the whole axis.
"""

from typing import Any, NamedTuple

import dask.array as da
import numpy as np

from fastgrad._dask.arrays import MERGED_BYTES, axis_names, chunk_bytes, joined, unsized_axes
from fastgrad._dask.selection import chunked_like, on_block


class Cohort(NamedTuple):
    groups: range
    chunks: list[int]  # those along the axis that hold its entries


def _split(labels: np.ndarray, x: da.Array, axis: int) -> list[np.ndarray]:
    return np.split(labels, np.cumsum(x.chunks[axis][:-1], dtype=np.int64))


def find_cohorts(x: da.Array, axis: int, labels: np.ndarray, num_groups: int) -> list[Cohort]:
    """Small ones are put together. There are none if that is not known, or a label is bad."""
    if unsized_axes(x) or not x.size or labels.max() >= num_groups:
        return []
    present = {nth: part[part >= 0] for nth, part in enumerate(_split(labels, x, axis))}
    spans = sorted((int(p.min()), int(p.max()), nth) for nth, p in present.items() if p.size)
    enough, cohorts = MERGED_BYTES / 2 / chunk_bytes(x), []
    first, highest, chunks = 0, -1, list[int]()
    for low, high, nth in spans:
        if low > highest and len(chunks) >= enough:
            cohorts.append(Cohort(range(first, low), sorted(chunks)))
            first, chunks = low, []
        highest = max(highest, high)
        chunks.append(nth)
    return [*cohorts, Cohort(range(first, num_groups), sorted(chunks))]


def _on_cohort(x: Any, where: Any, labels: Any, count: Any, options: dict[str, Any]) -> Any:
    own = {**options, "num_groups": count.item()}
    return on_block(x, where, labels, primitive="select_groups", options=own)


def on_cohorts(
    x: da.Array, where: Any, labels: np.ndarray, cohorts: list[Cohort], options: dict[str, Any]
) -> da.Array:
    """Each block holds the results of one cohort, whose groups take the place of the axis."""
    (axis,), (every, _) = options["axis"], axis_names(x.ndim, ())
    parts = _split(np.maximum(labels.astype(np.int64), -1), x, axis)  # which then cannot wrap
    own = [
        np.concatenate([parts[nth] for nth in chunks]) - groups.start for groups, chunks in cohorts
    ]
    lengths, counts = tuple(map(len, own)), tuple(len(groups) for groups, _ in cohorts)
    in_order = (*[slice(None)] * axis, [nth for _, chunks in cohorts for nth in chunks])
    if where is not None:
        where = chunked_like(where, x)
        where = where.blocks[in_order] if where.shape[axis] > 1 else where
    x = joined(x.blocks[in_order], {axis: lengths}, MERGED_BYTES)
    return da.blockwise(
        _on_cohort,
        every,
        *(x, every),
        *((None, None) if where is None else (chunked_like(where, x), every)),
        *(da.from_array(np.concatenate(own), (lengths,)), [every[axis]]),
        *(da.from_array(np.array(counts), 1), [every[axis]]),
        options=options,
        adjust_chunks={every[axis]: counts},
        align_arrays=False,
        meta=np.empty((0,) * x.ndim, object),
    )
