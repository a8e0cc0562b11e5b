"""The charts of speed-ups."""

from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from .benchmarks.contest import INSTALLED
from .race import Result


def _save(figure: Figure, path: Path) -> None:
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "fastgrad"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def draw_jobs(speedups: dict[str, float], path: Path) -> None:
    figure = Figure(figsize=(7.5, 3.2), layout="constrained")
    axes = figure.subplots()
    axes.bar_label(axes.barh(list(speedups), list(speedups.values())), fmt="{:.1f}x", padding=4)
    axes.set(xlabel="times faster with fastgrad, for the whole job, on two cores", xmargin=0.1)
    axes.spines[["top", "right"]].set_visible(False)
    axes.invert_yaxis()
    _save(figure, path)


def draw_peers(results: list[Result], path: Path) -> None:
    """A row for each workload, and a mark for each peer."""
    figure = Figure(figsize=(10, 1.2 + 0.17 * len(results)), layout="constrained")
    axes = figure.subplots()
    for peer, marker in zip(INSTALLED, "osXD^vP", strict=False):
        rows = [row for row, result in enumerate(results) if peer in result.peers]
        axes.scatter(
            [results[row].peers[peer] for row in rows], rows, 18, marker=marker, label=peer
        )
    labels = [f"{result.workload.function} {result.workload.name}" for result in results]
    axes.set(
        xscale="log",
        ylim=(len(results), -1),
        xlabel="times faster; left of the line, fastgrad loses",
    )
    axes.set_yticks(range(len(results)), labels, fontsize=7)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.tick_params(top=True, labeltop=True)
    axes.axvline(1, color="black", linewidth=1)
    axes.grid(alpha=0.25)
    figure.legend(loc="outside upper right", ncols=len(INSTALLED))
    _save(figure, path)
