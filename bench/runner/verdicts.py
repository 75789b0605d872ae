"""Holds results against the targets, and says in tables which are met."""

from collections.abc import Sequence
from dataclasses import dataclass

from . import tables
from .results import GroupResult, Results
from .targets import TOPICS, Target, ratio, times

NOT_MEASURED = "not measured"


@dataclass(frozen=True)
class Outcome:
    target: Target
    result: GroupResult
    value: float | None

    @classmethod
    def of(cls, target: Target, results: Results) -> "Outcome":
        result = results.get(target.group, GroupResult({}))
        return cls(target, result, target.measure(result))

    @property
    def verdict(self) -> str:
        bound = self.target.bound
        if self.value is None:
            return "failed" if self.result.failures else NOT_MEASURED
        if bound is None:
            return ""
        is_met = self.value <= bound if self.target.is_ceiling else self.value >= bound
        return "met" if is_met else "missed"

    @property
    def goal(self) -> str:
        if self.target.bound is None:
            return ""
        return f"{'≤' if self.target.is_ceiling else '≥'} {self.target.show(self.target.bound)}"

    @property
    def measured(self) -> str:
        return "" if self.value is None else self.target.show(self.value)

    def in_brief(self) -> str:
        if self.value is None or self.target.bound is None:
            return self.measured or self.verdict
        return f"{self.measured} ({self.target.bound:g}: {self.verdict})"


def listed(outcomes: Sequence[Outcome]) -> str:
    rows = [[each.target.label, each.goal, each.measured, each.verdict] for each in outcomes]
    return tables.table(["Target", "Goal", "Measured", "Verdict"], rows)


def by_peer(outcomes: Sequence[Outcome]) -> str:
    """A row for each case: Snapshot's time, the floor's, and the speed against each peer."""
    rows: dict[str, dict[str, str]] = {}
    for outcome in outcomes:
        cell, result = outcome.target.cell, outcome.result
        assert cell is not None
        floor = (cell.ours[0], "floor")
        row = rows.setdefault(cell.row, {"": cell.row})
        row["Time"] = tables.cell(result, *cell.ours, cell.figure) or NOT_MEASURED
        if above_floor := ratio(cell.ours, floor)(result):
            row["Floor"] = f"{tables.cell(result, *floor, 'ns')} ({times(above_floor)})"
        row[f"Against {cell.peer}"] = outcome.in_brief()
    header = list(dict.fromkeys(column for row in rows.values() for column in row))
    return tables.table(header, [[row.get(name, "") for name in header] for row in rows.values()])


def of_topic(topic: str, results: Results) -> str:
    outcomes = [Outcome.of(target, results) for target in TOPICS[topic]]
    return by_peer(outcomes) if all(each.target.cell for each in outcomes) else listed(outcomes)


def misses(topics: Sequence[str], results: Results) -> str:
    outcomes = (Outcome.of(target, results) for topic in topics for target in TOPICS[topic])
    missed = (each for each in outcomes if each.verdict in ("missed", "failed"))
    return "\n".join(f"- {each.target.label} (goal {each.goal})" for each in missed) or "None."


def summary(results: Results) -> str:
    """Every topic that the results bear on, with only the targets of their groups."""
    parts = []
    verdicts: list[str] = []
    for topic, targets in TOPICS.items():
        if outcomes := [Outcome.of(each, results) for each in targets if each.group in results]:
            parts.append(f"{topic}\n{listed(outcomes)}")
            verdicts += (each.verdict for each in outcomes if each.goal)
    return "\n\n".join([*parts, f"{verdicts.count('met')} of {len(verdicts)} targets are met."])
