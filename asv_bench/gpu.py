"""On a machine with a card: run the tests there, then race CuPy and PyTorch. Needs no asv."""

import contextlib
import functools
import subprocess
import sys
from pathlib import Path
from typing import Any

import fastgrad
from fastgrad._check import NoCard, describe_gpu

from .benchmarks.contest import UNSUPPORTED, Contest, best_times
from .race import WORKLOADS

FACTOR = 16  # which takes nearly every workload to 256 MB or more
TESTS = ["tests/test_table.py", "tests/test_known_values.py", "tests/test_out.py", "tests/cuda"]


def time_on_card(contest: Contest, cupy: Any, torch: Any) -> dict[str, float]:
    """CuPy takes NumPy's spelling. Every call is waited for."""
    arrays = [cupy.asarray(array.astype(array.dtype.newbyteorder("="))) for array in contest.arrays]
    source = cupy.empty(contest.traffic // 2, "u1")
    rivals = {"fastgrad": (fastgrad, arrays), "numpy": (cupy, arrays)}
    if torch:
        rivals["torch"] = torch, [torch.from_dlpack(array) for array in arrays]
    calls = {"copy": source.copy}
    for name, (module, held) in rivals.items():
        with contextlib.suppress(
            *() if name == "fastgrad" else (*UNSUPPORTED, AttributeError, MemoryError)
        ):
            call = functools.partial(contest.spellings[name], module, *held)
            call()
            calls[name.replace("numpy", "cupy")] = call
    wait = cupy.cuda.Device().synchronize
    return best_times({name: lambda call=call: (call(), wait()) for name, call in calls.items()})


def main() -> int:
    try:
        card = describe_gpu()
    except NoCard as reason:
        print(f"Nothing was run. {reason}", file=sys.stderr)
        return 1
    arguments = ["-q", "-k", "cuda and not without_card", *TESTS]
    failed = subprocess.call(
        [sys.executable, "-m", "pytest", *arguments], cwd=Path(__file__).parents[1]
    )
    import cupy
    import torch

    print(f"\n{card}, CuPy {cupy.__version__}, PyTorch {torch.__version__}")
    print(f"Workloads are {FACTOR} times as large as their names say.\n")
    print("| workload | ms | over CuPy | over PyTorch | % of copy speed |\n" + "| --- " * 5 + "|")
    for workload in WORKLOADS:
        times = time_on_card(workload.build(FACTOR), cupy, torch.cuda.is_available() and torch)
        ours = times["fastgrad"]
        over = [f"{times[name] / ours:.2f}" if name in times else "" for name in ("cupy", "torch")]
        cells = (
            f"`{workload.function}` {workload.name}",
            f"{ours * 1e3:.2f}",
            *over,
            f"{100 * times['copy'] / ours:.0f}",
        )
        print("| " + " | ".join(cells) + " |", flush=True)
        cupy.get_default_memory_pool().free_all_blocks()
    return failed


if __name__ == "__main__":
    sys.exit(main())
