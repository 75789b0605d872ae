"""Fills in the generated parts of a Markdown page.

Each part lies between a comment that says what belongs there and `<!-- end -->`:

    <!-- figures GROUP FIGURE... -->    <!-- plot NAME -->
    <!-- targets -->    <!-- losses -->    <!-- setting -->
"""

import re
from pathlib import Path

from . import plots, tables, targets
from .plan import GROUPS
from .results import Results, save

PART = re.compile(r"^(<!-- (?!end )(.+?) -->\n)(?s:.*?)^<!-- end -->", re.MULTILINE)


def part(request: list[str], results: Results, folder: Path) -> str:
    match request:
        case ["figures", group, *names] if group in GROUPS:
            return tables.figures(results[group], names) if group in results else "Not measured."
        case ["plot", name] if name in plots.PLOTS:
            is_drawn = (folder / f"{name}.svg").exists()
            return f"![Plot: {name}]({folder.name}/{name}.svg)" if is_drawn else ""
        case ["targets"]:
            return targets.verdicts(results)
        case ["losses"]:
            return tables.losses(results, {name: group.title for name, group in GROUPS.items()})
        case ["setting"]:
            return tables.settings(results)
    raise SystemExit(f"bench: the page asks for an unknown part: {' '.join(request)}")


def update(page: Path, results: Results) -> None:
    """The results and the plots go into a folder that is named after the page."""
    text = page.read_text()
    folder = page.with_suffix("")
    save(results, folder / "results.json")
    plots.draw_all(results, folder)

    def fill(match: re.Match[str]) -> str:
        return f"{match[1]}\n{part(match[2].split(), results, folder)}\n\n<!-- end -->"

    page.write_text(PART.sub(fill, text))
