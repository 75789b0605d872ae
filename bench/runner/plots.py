"""Plots of the results, as SVG files."""

import re
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from .plan import GROUPS, SWEEPS
from .results import GroupResult, Results
from .tables import duration

# Okabe and Ito's colours, which colour-blind readers can tell apart. The first is Snapshot's.
COLOURS = ("#0072b2", "#d55e00", "#e69f00", "#009e73", "#cc79a7", "#56b4e9")
GREY = "#888888"


def colour(result: GroupResult, system: str) -> str:
    return GREY if system in ("floor", "plain") else COLOURS[result.systems().index(system)]


def by_size(axes: Axes, result: GroupResult, prefix: str) -> None:
    """Time against the number in each case's name, with a band from the least to the most."""
    matches = (re.fullmatch(rf"{prefix}(?:, )?(\d+) (\w+?)s?", case) for case in result.runs)
    cases = [match for match in matches if match]
    for system in result.systems():
        points = {int(m[1]): m[0] for m in cases if result.values(m[0], system)}
        runs = [result.values(case, system) for case in points.values()]
        medians = [result.median(case, system) for case in points.values()]
        shade = colour(result, system)
        axes.loglog(list(points), medians, "o-", color=shade, label=system, markersize=4)
        axes.fill_between(
            list(points), [*map(min, runs)], [*map(max, runs)], color=shade, alpha=0.2, linewidth=0
        )
    axes.set_xticks([int(match[1]) for match in cases], [match[1] for match in cases])
    axes.set_xticks([], minor=True)
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
    axes.yaxis.set_major_formatter(lambda nanoseconds, _position: duration(nanoseconds))
    axes.set_yticks([], minor=True)
    axes.set(xlabel=f"{cases[0][2]}s" if cases else "", ylabel="time (lower is better)")


def against_libpmemobj(axes: Axes, result: GroupResult, _prefix: str) -> None:
    """Bars of speed, with whiskers from the slowest run to the fastest."""
    for offset, system in ((-0.2, "Snapshot"), (0.2, "libpmemobj")):
        label: str | None = system
        for place, case in enumerate(result.runs):
            base, median = result.median(case, "libpmemobj"), result.median(case, system)
            if base and median:
                speeds = [base / value for value in result.values(case, system)]
                x = place + offset
                axes.bar(x, base / median, 0.4, color=colour(result, system), label=label)
                axes.vlines(x, min(speeds), max(speeds), color="black", linewidth=1)
                label = None
    axes.set_xticks(range(len(result.runs)), [case.replace(" ", "\n") for case in result.runs])
    axes.set(ylabel="speed, libpmemobj = 1 (higher is better)")


def against_msync(axes: Axes, result: GroupResult, name: str) -> None:
    """The median of the rounds' ratios along a sweep, with a band from the least to the most."""
    ratios: dict[int, list[float]] = {}
    for point in SWEEPS[name].points:
        case = f"{name}, {point}"
        if pairs := result.pairs((case, "Snapshot"), (case, "msync"), SWEEPS[name].figure):
            ratios[point] = [ours / plain for ours, plain in pairs]
    points, rounds = list(ratios), list(ratios.values())
    medians = [*map(statistics.median, rounds)]
    axes.loglog(points, medians, "o-", color=COLOURS[0], label="Snapshot", markersize=4)
    axes.fill_between(
        points, [*map(min, rounds)], [*map(max, rounds)], color=COLOURS[0], alpha=0.2, linewidth=0
    )
    axes.axhline(1, color=GREY, label="plain mmap and msync")
    axes.set_xticks(points, [f"{point:,}" for point in points], fontsize="small", rotation=30)
    axes.set_xticks([], minor=True)
    axes.set_ylim(min([0.1, *medians]) / 1.5, max([10, *medians]) * 1.5)
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
    axes.yaxis.set_major_formatter("{x:g}×")
    axes.set_yticks([], minor=True)
    axes.set(xlabel=SWEEPS[name].axis, ylabel="time (lower is better)")


@dataclass(frozen=True)
class Panel:
    group: str
    draw: Callable[[Axes, GroupResult, str], None] = by_size
    prefix: str = ""


PLOTS = {
    "commits": [Panel("pmem-commits"), Panel("disk-commits")],
    "structures": [Panel("structures", against_libpmemobj), Panel("mixes", against_libpmemobj)],
    "kyoto": [
        Panel("kyoto", prefix=f"{kind} on {folder}")
        for folder in ("disk", "pmem")
        for kind in ("hard", "soft")
    ],
    "sweeps": [Panel("sweeps", against_msync, name) for name in SWEEPS],
    "ideas": [Panel("flushing"), Panel("dirty-list"), Panel("tracking")],
}


def draw(results: Results, panels: Sequence[Panel], path: Path) -> None:
    rows = 2 if len(panels) > 3 else 1
    figure = Figure(figsize=(10, 3.7 * rows), layout="constrained")
    for number, panel in enumerate(panels, 1):
        result = results[panel.group]
        axes = figure.add_subplot(rows, len(panels) // rows, number)
        panel.draw(axes, result, panel.prefix)
        title = panel.prefix or GROUPS[panel.group].title
        if "emulated" in result.setting["Persistent memory"]:
            title = re.sub("persistent memory|pmem", r"emulated \g<0>", title)
        axes.set_title(title, fontsize="medium")
        axes.grid(axis="y", alpha=0.3)
        axes.set_axisbelow(True)
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False, fontsize="small")
    # The same results give the same file.
    with matplotlib.rc_context({"svg.hashsalt": "snapshot", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})


def draw_all(results: Results, folder: Path) -> None:
    for name, panels in PLOTS.items():
        path = folder / f"{name}.svg"
        path.unlink(missing_ok=True)
        if measured := [p for p in panels if p.group in results and results[p.group].runs]:
            draw(results, measured, path)
