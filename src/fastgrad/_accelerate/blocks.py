"""Keeping open the seams of just those libraries that some open block names."""

import os
import sys
import threading
from collections.abc import Sequence

from fastgrad._accelerate import bottleneck, flox, numbagg, numpy, pandas, scipy, torch
from fastgrad._accelerate.imports import Watcher
from fastgrad._accelerate.report import Report
from fastgrad._accelerate.seams import Seam
from fastgrad._inputs.arguments import check_option

LIBRARIES: dict[str, Sequence[Seam]] = {
    "numpy": numpy.SEAMS,
    "scipy": scipy.SEAMS,
    "bottleneck": bottleneck.SEAMS,
    "numbagg": numbagg.SEAMS,
    "flox": flox.SEAMS,
    "pandas": pandas.SEAMS,
    "torch": torch.SEAMS,
}
_SEAMS = [seam for seams in LIBRARIES.values() for seam in seams]

_lock = threading.RLock()
if sys.platform != "win32":  # a child lacks the thread that may hold it
    os.register_at_fork(after_in_child=lambda: globals().update(_lock=threading.RLock()))


def _on_import(module: str) -> None:
    with _lock:
        for seam in _SEAMS:
            if seam.reports and seam.module == module:
                seam.open()


_watcher = Watcher({seam.module for seam in _SEAMS}, _on_import)


class Block:
    """Blocks may end in any order, as those of several threads do."""

    def __init__(self, names: Sequence[str]) -> None:
        for name in names:
            check_option(name, "a name", LIBRARIES)
        self.seams = [
            seam for name in dict.fromkeys(names or LIBRARIES) for seam in LIBRARIES[name]
        ]
        self.reports: list[Report] = []

    def __enter__(self) -> Report:
        self.reports.append(report := Report())
        try:
            with _lock:
                if _watcher not in sys.meta_path:
                    sys.meta_path.insert(0, _watcher)
                for seam in self.seams:
                    seam.reports += (report,)
                    if sys.modules.get(seam.module) is not None:
                        seam.open()
        except BaseException:
            self.__exit__()
            raise
        return report

    def __exit__(self, *_: object) -> None:
        report = self.reports.pop()
        with _lock:
            for seam in reversed(self.seams):
                seam.reports = tuple(each for each in seam.reports if each is not report)
                if not seam.reports:
                    seam.close()
            if _watcher in sys.meta_path and not any(seam.reports for seam in _SEAMS):
                sys.meta_path.remove(_watcher)
