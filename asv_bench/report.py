"""Measure, and rewrite the figures in docs/performance.md and the README. Needs no asv."""

import argparse
import ctypes
import functools
import importlib.metadata
import math
import re
import statistics
import sys
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import fastgrad
from fastgrad._check import describe_cpu

from . import chart, race
from .benchmarks import (
    busy,
    compiled,
    cores,
    groups,
    jobs,
    loops,
    lopsided,
    memory,
    modules,
    pipelines,
    robust,
    segments,
    selection,
    series,
    small,
    start,
    steps,
    sweeps,
    unedited,
    windows,
)
from .benchmarks.contest import INSTALLED, Call, Job, best_time, best_times, peak_bytes

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "performance.md"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def figure(value: float) -> str:
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f}"


def write(page: Path, name: str, text: str) -> None:
    """Replace what stands between the section's two comments."""
    pattern = rf"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)"
    content, count = re.subn(pattern, lambda _: f"{text}\n", page.read_text(), count=1, flags=re.S)
    assert count == 1, f"{page} has no section {name}"
    page.write_text(content)


def keep_freed_memory() -> None:
    """Or glibc unmaps each large result, and page faults outweigh every library's kernels."""
    if sys.platform == "linux":
        trim_threshold, mmap_max, arena_max = -1, -4, -8
        for setting in ((trim_threshold, 2**31 - 1), (mmap_max, 0), (arena_max, 1)):
            ctypes.CDLL(None).mallopt(*setting)


def peers() -> str:
    keep_freed_memory()
    results, rows = list(race.race()), []
    for result in results:
        workload, over = result.workload, result.peers | result.recipes
        ratios = [figure(over[name]) if name in over else "" for name in (*INSTALLED, "np.sort")]
        label = f"`{workload.function}` {workload.name}"
        rows.append([label, figure(result.seconds * 1e3), *ratios, f"{result.copies:.1f}"])
    chart.draw_peers(results, PAGE.with_suffix(".svg"))

    speedups: dict[str, list[float]] = {}
    for result in results:
        speedups.setdefault(result.workload.function, []).append(result.speedup)
    summary = [
        [
            f"`{name}`",
            len(ratios),
            *map(figure, (min(ratios), statistics.geometric_mean(ratios), max(ratios))),
        ]
        for name, ratios in speedups.items()
        if len(ratios) > 1
    ]
    spread = table(["function", "workloads", "least", "geometric mean", "most"], summary)
    write(PAGE, "summary", spread)
    return table(["workload", "ms", *INSTALLED, "`np.sort` recipe", "copies"], rows)


def in_turns(*calls: Call) -> list[float]:
    """Each call's best time. The first turn also compiles."""
    turns = [[best_time(call, 0.03) for call in calls] for _ in range(8)]
    return np.min(turns, axis=0).tolist()


def options() -> str:
    rows = []
    for name, shape, axis, dtype, _ in selection.SHAPES:
        x = selection.readings(shape, dtype)
        plain, nodata, one, five = in_turns(
            functools.partial(fastgrad.nanmedian, x, axis),
            functools.partial(fastgrad.nanmedian, x, axis, nodata=0),
            functools.partial(fastgrad.nanquantile, x, 0.5, axis),
            functools.partial(fastgrad.nanquantile, x, [0.1, 0.25, 0.5, 0.75, 0.9], axis),
        )
        rows.append([f"{name} {shape}, {dtype}", figure(nodata / plain), figure(five / one)])
    return table(["workload", "`nodata=0` over none", "five `q` over one"], rows)


def small_calls() -> str:
    rows = []
    for name, build in small.RACES.items():
        race = build()
        ours, theirs = race.seconds()
        rows.append([name, figure(ours * 1e6), race.rival, figure(ours / theirs)])
    return table(["call", "µs", "rival", "times its time"], rows)


def planning() -> str:
    by_time: dict[int, list[str]] = {}
    for name, seconds in small.planning_seconds().items():
        by_time.setdefault(50 * math.ceil(seconds * 1e6 / 50 or 1), []).append(f"`{name}`")
    rows = [[most, ", ".join(by_time[most])] for most in sorted(by_time)]
    return table(["at most, µs", "functions"], rows)


def small_arrays() -> str:
    def lead(shape: tuple[int, ...], axis: int | None) -> str:
        import bottleneck
        import reducers

        def mean_times(module: Any) -> list[float]:
            calls = (functools.partial(m.nanmedian, axis=axis) for m in (fastgrad, module))
            count = min(max(10**6 // math.prod(shape), 3), 500)
            return small.Race(
                next(calls), "", next(calls), lambda: small.floats(*shape), count
            ).seconds()

        times = {module.__name__: mean_times(module) for module in (bottleneck, reducers, np)}
        fastest = min(times, key=lambda name: times[name][1])
        return f"{figure(times[fastest][1] / times[fastest][0])} ({fastest})"

    rows = [
        [f"{n:,}", lead((n,), None), lead((25, n // 25), 0), lead((n // 100, 100), 1)]
        for n in (100, 200, 300, 1000, 10_000, 100_000, 1_000_000)
    ]
    return table(["elements", "whole array", "stack of 25", "rows of 100"], rows)


def lopsided_jobs() -> str:
    rows = []
    for name, build in lopsided.JOBS.items():
        job = build()
        ours, theirs = in_turns(job.call, job.yardstick)
        rows.append([name, figure(ours * 1e6), job.yardstick_name, figure(theirs * 1e6)])
    return table(["job", "µs", "yardstick", "µs"], rows)


def busy_machine() -> str:
    rows = [
        [name, *(figure(busy.slowdown(name, size)) for size in busy.SIZES)] for name in busy.CALLS
    ]
    return table(["call", *busy.SIZES], rows)


def sweep() -> str:
    def summary(size: int, points: Iterable[tuple[float, str]]) -> list[object]:
        points = sorted(points)
        return [
            size,
            len(points),
            figure(points[len(points) // 2][0]),
            figure(points[0][0]),
            points[0][1],
        ]

    header = ["points", "median", "least", "where"]
    medians = [
        summary(n, (p for d in sweeps.DTYPES for p in sweeps.median_points(n, d)))
        for n in sweeps.LENGTHS
    ]
    movers = [
        summary(n, (p for o in sweeps.LAYOUTS for p in sweeps.mover_points(n, o)))
        for n in sweeps.WIDTHS
    ]
    return f"{table(['slice length', *header], medians)}\n\n{table(['row width', *header], movers)}"


def scratch() -> str:
    rows = []
    for dtype in memory.DTYPES:
        large, small = memory.stack(dtype), memory.stack(dtype, 1295)
        for axis in (0, None):
            percent = memory.scratch_percent(large, axis)
            slow, fast = in_turns(
                *(functools.partial(fastgrad.nanmedian, x, axis) for x in (large, small))
            )
            rows.append([dtype, axis, f"{percent:.2f}", figure(slow * 1e3), figure(slow / fast)])
    return table(["dtype", "axis", "scratch, % of input", "ms", "times a tenth of the data"], rows)


def plain_loops() -> str:
    times = [loops.seconds(way) for way in loops.WAYS]
    rows = [
        [f"`{name}` {workload.name}", *(figure(each[name] * 1e3) for each in times)]
        for name, workload in loops.LOOPS.items()
    ]
    return table(["ms", *loops.WAYS], rows)


def first_call() -> str:
    rows = []
    for call in start.CALLS:
        cold, yardstick, warm = np.median([start.first_calls(call) for _ in range(3)], axis=0)
        rows.append([f"`{call}`", figure(cold), figure(cold / yardstick), figure(warm)])
    return table(["call", "cold cache, s", "times Numba's own", "warm cache, s"], rows)


def in_njit() -> str:
    rows = []
    for length in compiled.LENGTHS:
        for dtype in compiled.DTYPES:
            ours, theirs = in_turns(*compiled.row_medians(length, dtype))
            rows.append([f"{length:,}", dtype, figure(ours * 1e3), figure(theirs / ours)])
    return table(["row length", "dtype", "ms", "times `np.nanmedian`"], rows)


def leads(races: Iterable[Job]) -> str:
    keep_freed_memory()
    rows = []
    for job in races:
        times = best_times(job.build())
        ours, fastest = times.pop("fastgrad"), min(times, key=times.__getitem__)
        lead = times[fastest] / ours
        rows.append([job.name, figure(ours * 1e3), fastest, figure(lead)])
    return table(["workload", "ms", "fastest peer", "speed-up"], rows)


def robust_statistics() -> str:
    return leads(robust.JOBS.values())


def groups_and_weights() -> str:
    return leads(groups.JOBS.values())


def segments_and_top() -> str:
    return leads(segments.JOBS.values())


def series_and_scaling() -> str:
    return leads(series.JOBS.values())


def many_quantiles() -> str:
    return leads(selection.LADDERS.values())


def thresholds() -> str:
    keep_freed_memory()
    found = {name: steps.measure(name) for name in steps.SWEEPS}
    rows = [
        [name, "{:,} to {:,}".format(*each.between), figure(each.worst), figure(each.lead)]
        for name, each in found.items()
        if each.worst > 2 or each.lead < 1
    ]
    return (
        f"Of {len(found)} sweeps, {len(found) - len(rows)} have no step over 2 and no loss. "
        f"These are the others.\n\n{table(['sweep', 'step', 'cost', 'least speed-up'], rows)}"
    )


def many_cores() -> str:
    keep_freed_memory()
    rows = []
    for name, build in cores.CALLS.items():
        alone = cores.seconds_alone(call := build())
        rows.append([name, figure(alone * 1e3), f"{alone / cores.modelled_seconds(call):.1f}"])
    return table(["call", "ms on one thread", f"modelled speed-up on {cores.CORES} cores"], rows)


def whole_jobs() -> str:
    rows, speedups = [], {}
    for name, job in jobs.JOBS.items():
        calls = job.checked()
        times = best_times(calls)
        ours, rival = times.pop("fastgrad"), min(times, key=times.__getitem__)
        speedups[f"{name}\nagainst {rival}"] = lead = times[rival] / ours
        share = f"{job.share_in_kernels(calls['fastgrad']):.0%}"
        best = times.pop(rival)
        others = ", ".join(f"{other} {figure(t / ours)}" for other, t in times.items())
        rows.append(
            [name, figure(ours * 1e3), rival, figure(best * 1e3), figure(lead), others, share]
        )
    chart.draw_jobs(speedups, PAGE.with_name("jobs.svg"))
    header = ["job", "ms", "best without fastgrad", "ms", "speed-up"]
    write(ROOT / "README.md", "headline", table(header, [row[:-2] for row in rows]))
    return table([*header, "speed-ups over the others", "time in kernels"], rows)


def unedited_jobs() -> str:
    jobs, left = [], []
    for name, build in unedited.JOBS.items():
        inside, outside = unedited.inside_and_outside(build())
        jobs.append([name, figure(inside * 1e3), figure(outside * 1e3), figure(outside / inside)])
    for name, call in unedited.small_calls().items():
        left.append([name, *(figure(seconds * 1e6) for seconds in unedited.cost_of_leaving(call))])
    return (
        f"{table(['job', 'ms', 'outside the block, ms', 'speed-up'], jobs)}\n\n"
        f"{table(['a call that is left, on 9 values', 'µs outside', 'µs more inside'], left)}"
    )


def like_numpy() -> str:
    def ratio(name: str, shape: tuple[int, ...], dtype: str) -> str:
        ours, theirs = in_turns(*modules.numpy_calls(name, shape, dtype))
        return figure(theirs / ours)

    rows = [
        [f"{shape}, {dtype}", *(ratio(name, shape, dtype) for name in modules.NUMPY_CALLS)]
        for shape, dtype in modules.NUMPY_ARRAYS
    ]
    return table(["array", *(f"`{name}`" for name in modules.NUMPY_CALLS)], rows)


def machine() -> str:
    packages = [name.replace("paddle", "paddlepaddle") for name in INSTALLED[1:]]
    packages += [
        "astropy",
        "ccdproc",
        "dask",
        "fastpercentile",
        "flox",
        "librosa",
        "numpy_groupies",
        "pandas",
        "polars",
        "scikit-image",
        "scikit-learn",
        "scipy",
        "torch_geometric",
        "xarray",
    ]
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in packages)
    return f"{describe_cpu()}.\nPeers: {versions}."


def robust_scratch() -> str:
    rows = []
    for dtype in memory.DTYPES:
        x = memory.stack(dtype, 2048)
        for axis in (0, None):
            percents = [robust.scratch_percent(s, x, axis, x.nbytes) for s in robust.STATISTICS]
            rows.append([dtype, axis, *(f"{percent:.2f}" for percent in percents)])
    return table(["dtype", "axis", *(f"`{name}`" for name in robust.STATISTICS)], rows)


def sequences() -> str:
    rows = []
    for kind in robust.SEQUENCES:
        for shape in (25, 1024, 1024), (600, 256, 256):
            with robust.frames_and_stack(kind, shape) as (frames, stack):
                cells = []
                for name, statistic in robust.STATISTICS.items():
                    calls = (functools.partial(statistic, x, 0) for x in (frames, stack))
                    apart, stacked = in_turns(*calls)
                    percent = robust.scratch_percent(name, frames, 0, stack.nbytes)
                    cells.append(f"{figure(apart / stacked)}, {percent:.1f}%")
            rows.append([f"{shape[0]} {kind} of {shape[1:]}", *cells])
    return table(["frames", *(f"`{name}`" for name in robust.STATISTICS)], rows)


def filters() -> str:
    race_table = leads(windows.JOBS.values())
    ratios: dict[str, list[str]] = {}
    for data in windows.DATA:
        for name, calls in windows.growth(data).items():
            less, more = in_turns(*calls)
            ratios.setdefault(name, []).append(figure(more / less))
    growth = table(["float32", *windows.DATA], [[name, *each] for name, each in ratios.items()])

    training = windows.training_steps()
    ours, theirs = best_times(training).values()
    memory = peak_bytes(training["fastgrad"]) / (4 * 512 * 512)
    return (
        f"{race_table}\n\n{growth}\n\n"
        f"Forward and backward at 7 x 7, on a (512, 512) tensor, take {figure(ours * 1e3)} ms and "
        f"{memory:.1f} times its memory.\nThat is {figure(theirs / ours)} times as fast as "
        "`kornia.filters.median_blur`."
    )


def frameworks() -> str:
    def row(label: str, calls: dict, rounds: int) -> list[str]:
        calls["fastgrad"]()
        ours, theirs = best_times(calls, rounds).values()
        return [label, figure(ours * 1e3), figure(theirs * 1e3), figure(theirs / ours)]

    rows = [
        row(
            f"PyTorch, forward and backward, {shape}, axis {axis}",
            pipelines.autograd_calls(shape, axis),
            4,
        )
        for shape, axis in selection.TRAINING
    ]
    rows += [
        row(
            f"JAX, jitted with its gradient, {shape}, axis {axis}",
            modules.jax_calls(shape, axis),
            2,
        )
        for shape, axis in selection.TRAINING
    ]
    rows += [
        row(f"Dask, chunks of {name}", pipelines.dask_calls(name), 1) for name in pipelines.CHUNKS
    ]
    whole, stack = pipelines.beyond_memory(), pipelines.stack_beyond_memory()
    return (
        f"{table(['`nanmedian`', 'ms', 'their own, ms', 'speed-up'], rows)}\n\n"
        f"On two worker processes limited to {pipelines.WORKER_BYTES >> 20} MiB each, the exact "
        f"median of {pipelines.BEYOND_BYTES >> 30} GiB of float64 takes {whole:.0f} s.\nThat of a "
        f"float32 stack of the same size, with one frame in each chunk, takes {stack:.0f} s."
    )


# The order matters: importing Paddle limits the threads of later subprocesses, and `peers` changes
# how memory is allocated for the rest of the process.
SECTIONS = {
    section.__name__: section
    for section in (
        machine,
        first_call,
        plain_loops,
        small_calls,
        busy_machine,
        whole_jobs,
        unedited_jobs,
        like_numpy,
        frameworks,
        scratch,
        robust_scratch,
        sweep,
        options,
        planning,
        small_arrays,
        in_njit,
        lopsided_jobs,
        peers,
        filters,
        robust_statistics,
        groups_and_weights,
        segments_and_top,
        series_and_scaling,
        sequences,
        many_quantiles,
        thresholds,
        many_cores,
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m asv_bench.report", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS)
    chosen = parser.parse_args().only
    warnings.simplefilter("ignore")
    for name, section in SECTIONS.items():
        if name in chosen:
            print(f"Measuring {name}", flush=True)
            write(PAGE, name, section())
