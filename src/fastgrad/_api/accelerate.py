"""`accelerate`, whose work is done by a package that only a call of it loads."""

import importlib
from collections import Counter
from contextlib import AbstractContextManager
from typing import Protocol


class Report(Protocol):
    taken: Counter[str]
    left: Counter[str]


def accelerate(*names: str) -> AbstractContextManager[Report]:
    """Answer other libraries' medians, quantiles and rank filters with fastgrad, within a block.

    The block holds for every thread of the process. A call that is too small to gain, or that
    fastgrad would answer differently, is left to its library.

    Parameters
    ----------
    *names : {"numpy", "scipy", "bottleneck", "numbagg", "flox", "pandas", "torch"}
        The libraries to speed up. The default is all. None of them is imported.

    Returns
    -------
    context manager
        It gives a report, whose `taken` and `left` are counters of calls by function. Printing
        the report also shows why calls were left.

    Examples
    --------
    >>> with fastgrad.accelerate("numpy") as report:
    ...     middle = np.median(np.arange(1e6))
    >>> report.taken
    Counter({'numpy.median': 1})
    """
    return importlib.import_module("fastgrad._accelerate.blocks").Block(names)
