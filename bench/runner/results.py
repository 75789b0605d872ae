"""The figures of a run, as results.json holds them."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path

from .jobs import Figures

Side = tuple[str, str]  # A case and a system.


@dataclass
class GroupResult:
    setting: dict[str, str]
    seconds: float = 0
    # By case and then by system: the figures of each repetition.
    runs: dict[str, dict[str, list[Figures]]] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)
    skips: list[str] = field(default_factory=list)

    def systems(self) -> list[str]:
        return list(dict.fromkeys(system for case in self.runs.values() for system in case))

    def values(self, case: str, system: str, figure: str = "ns") -> list[float]:
        return [run[figure] for run in self.runs.get(case, {}).get(system, []) if figure in run]

    def median(self, case: str, system: str, figure: str = "ns") -> float | None:
        values = self.values(case, system, figure)
        return statistics.median(values) if values else None

    def pairs(self, first: Side, second: Side, figure: str = "ns") -> list[tuple[float, float]]:
        """Round by round, so that a machine's slow spells fall on both sides."""
        return list(zip(self.values(*first, figure), self.values(*second, figure), strict=False))

    def rounds(self) -> int:
        return min((len(runs) for case in self.runs.values() for runs in case.values()), default=0)


Results = dict[str, GroupResult]


def load(path: Path) -> Results:
    try:
        return {name: GroupResult(**group) for name, group in json.loads(path.read_text()).items()}
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise SystemExit(f"bench: cannot read results from {path}: {error}") from error


def save(results: Results, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    groups = (f"{json.dumps(name)}: {json.dumps(asdict(group))}" for name, group in results.items())
    draft = path.with_suffix(".part")  # A run that is killed must not tear the earlier results.
    draft.write_text("{\n" + ",\n".join(groups) + "\n}\n")
    draft.replace(path)
