"""Markdown tables, padded so that they read well in a terminal too."""

import statistics
from collections.abc import Callable, Sequence

from .results import GroupResult, Results


def duration(nanoseconds: float) -> str:
    for unit, scale in (("ns", 1), ("µs", 1e3), ("ms", 1e6)):
        if nanoseconds < 999.5 * scale:
            return f"{nanoseconds / scale:.3g} {unit}"
    return f"{nanoseconds / 1e9:.3g} s"


def percent(share: float) -> str:
    return f"{share:.1%}"


def mebibytes(count: float) -> str:
    return f"{count / 2**20:.0f} MiB"


FORMATS: dict[str, Callable[[float], str]] = {
    "ns": duration,
    "ns_before_close": duration,
    "p50_ns": duration,
    "p99_ns": duration,
    "max_ns": duration,
    "misses": lambda share: f"{share:.2f} misses",
    "peak_bytes": mebibytes,
    "limit_share": lambda share: f"{share:.0%} of the limit",
    "skipped_share": percent,
    "space_share": lambda share: f"{share:.2f}× the live bytes",
    "stores": lambda count: f"{count:.0f} stores",
    "tracking_share": percent,
}


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * width for width in widths]
    return "\n".join(
        "| " + " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) + " |"
        for row in (header, rule, *rows)
    )


def cell(result: GroupResult, case: str, system: str, figure: str) -> str:
    values = result.values(case, system, figure)
    if not values:
        return ""
    median = statistics.median(values)
    has_spread = figure in ("ns", "ns_before_close") and len(values) > 1
    spread = f" ±{(max(values) - min(values)) / 2 / median:.0%}" if has_spread else ""
    return FORMATS[figure](median) + spread


def figures(result: GroupResult, names: Sequence[str]) -> str:
    """A row for each case and a column for each system, with the named figures in each cell."""
    systems = result.systems()
    rows = []
    for case in result.runs:
        cells = ((cell(result, case, system, name) for name in names) for system in systems)
        rows.append([case, *(", ".join(filter(None, parts)) for parts in cells)])
    notes = [f"\n\nFailed: {failure}" for failure in result.failures]
    notes += [f"\n\nNot measured: {skip}" for skip in result.skips]
    return table(["", *systems], rows) + "".join(notes)


def settings(results: Results) -> str:
    """A table for each run that the results were merged from, with each group's rounds."""
    runs: dict[tuple[tuple[str, str], ...], list[str]] = {}
    for name, result in results.items():
        runs.setdefault(tuple(result.setting.items()), []).append(f"`{name}` ({result.rounds()})")
    return "\n\n".join(
        f"{table(['', 'This run'], setting)}\n\nIts groups, with their rounds: {', '.join(groups)}."
        for setting, groups in runs.items()
    )
