"""Fills in the generated parts of the manual's pages on performance.

Each part lies between a comment that says what belongs there and `<!-- end -->`:

    <!-- figures GROUP FIGURE... -->    <!-- plot NAME -->    <!-- setting -->
    <!-- targets TOPIC -->              <!-- misses TOPIC... -->
"""

import re
from pathlib import Path

from . import plots, tables, verdicts
from .plan import GROUPS
from .results import Results, save
from .targets import TOPICS

PART = re.compile(r"^(<!-- (?!end )(.+?) -->\n)(?s:.*?)^<!-- end -->", re.MULTILINE)
RESULTS = Path("performance/results.json")  # The plots lie beside it.
NOT_MEASURED = "This has not been measured."


def part(request: list[str], results: Results, manual: Path) -> str:
    match request:
        case ["figures", group, *names] if group in GROUPS:
            return tables.figures(results[group], names) if group in results else NOT_MEASURED
        case ["plot", name] if name in plots.PLOTS:
            plot = RESULTS.with_name(f"{name}.svg")
            return f"![Plot: {name}]({plot})" if (manual / plot).exists() else NOT_MEASURED
        case ["targets", topic] if topic in TOPICS:
            return verdicts.of_topic(topic, results)
        case ["misses", *topics] if TOPICS.keys() >= set(topics):
            return verdicts.misses(topics, results)
        case ["setting"]:
            return tables.settings(results)
    raise SystemExit(f"bench: a page asks for an unknown part: {' '.join(request)}")


def update(manual: Path, results: Results) -> None:
    def fill(match: re.Match[str]) -> str:
        return f"{match[1]}\n{part(match[2].split(), results, manual)}\n\n<!-- end -->"

    save(results, manual / RESULTS)
    plots.draw_all(results, manual / RESULTS.parent)
    for page in manual.glob("performance*.md"):
        page.write_text(PART.sub(fill, page.read_text()))
