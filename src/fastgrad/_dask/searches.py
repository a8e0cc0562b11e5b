"""Between two passes over the chunks: narrowing each search by the digit that was counted."""

import numpy as np

from fastgrad._core.backend import SPOILED
from fastgrad._cpu.fast.select import digits
from fastgrad._cpu.fast.select.digits import (
    BINS,
    COUNT,
    IS_SPOILED,
    KEY,
    MATCHING,
    PRESENT,
    RANK,
    Digit,
)
from fastgrad._math.order import ranks


def _check_same(searches: np.ndarray, found: np.ndarray, digit: Digit) -> None:
    """A pass over positions leaves out the skipped entries that an earlier one counted."""
    is_same = found == searches[..., MATCHING] if digit.word == KEY else found > searches[..., RANK]
    if not is_same.all(where=searches[..., COUNT] > 0):
        raise ValueError(
            "x came out differently when its chunks were computed again, as a long slice needs; "
            "call its persist() first"
        )


def narrow(
    counts: np.ndarray, searches: np.ndarray | None, digit: Digit, q: tuple[float, ...], method: int
) -> np.ndarray:
    """Take, in each search, the digit under which its rank falls."""
    kept = counts.shape[:-1]
    bins = counts[..., BINS:].reshape(*kept, 2 * len(q), 1 << digit.bits)
    if searches is not None:
        searches = searches.reshape(*kept, 2 * len(q), digits.WORDS).copy()
        _check_same(searches, bins.sum(-1), digit)
    else:
        searches = digits.begin(kept, len(q), digit)
        present = np.where(counts[..., IS_SPOILED], SPOILED, counts[..., PRESENT])
        searches[..., COUNT] = present[..., None]
        for at in np.ndindex(kept):
            count = max(int(counts[at][PRESENT]), 1)
            searches[at][:, RANK] = [rank for one in q for rank in ranks(count, one, method)[:2]]
    passed = bins.cumsum(-1) <= searches[..., RANK, None]
    searches[..., MATCHING] = np.take_along_axis(bins, passed.argmin(-1)[..., None], -1)[..., 0]
    searches[..., RANK] -= bins.sum(-1, where=passed)
    searches[..., digit.word] += passed.sum(-1, np.int64) << digit.shift
    return searches.reshape(*kept, digits.search_words(len(q)))
