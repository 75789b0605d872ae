"""Measures Snapshot beside its peers, and holds the figures against its targets.

The status is 1 if a run crashed or gave a wrong result. A missed target does not change it.
"""

import argparse
import datetime
import math
import os
import platform
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from . import docs, plots, tables, verdicts
from .jobs import ROOT, Failure, Folder, Job, Places, Unavailable, build_folder, run
from .plan import GROUPS, SIZES, Size
from .results import GroupResult, Results, load, save


def writable_folder(text: str) -> Path:
    if not os.path.isdir(text) or not os.access(text, os.W_OK):
        raise argparse.ArgumentTypeError(f"{text} is not a folder that you may write")
    return Path(text)


def group_name(text: str) -> str:
    if text.lower() not in GROUPS:
        raise argparse.ArgumentTypeError(f"{text} is not one of: {', '.join(GROUPS)}")
    return text.lower()


def parse_arguments(build: Path) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description=__doc__,
        epilog="groups:\n" + "\n".join(f"  {name:22}{g.title}" for name, g in GROUPS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("groups", nargs="*", type=group_name, metavar="GROUP", help="these only, in this order")
    add("--without", action="append", default=[], type=group_name, metavar="GROUP", help="skip it")
    add("--size", type=str.lower, choices=SIZES, help="default: quick, or full with --publish")
    add("--repeats", type=int, choices=range(1, 100), metavar="N", help="default: 3")
    add(
        "--minutes",
        type=float,
        default=math.inf,
        metavar="N",
        help="leave out rounds to keep to it",
    )
    add("--pmem", type=writable_folder, default="/dev/shm", metavar="DIR", help="DAX or tmpfs")
    add("--disk", type=writable_folder, metavar="DIR", help="default: the build folder")
    add("--output", type=Path, default=build / "results", metavar="DIR", help="for JSON and plots")
    add("--merge", action="store_true", help="keep the other groups of the JSON that is there")
    add("--no-build", action="store_true", help="use the programs as they are")
    add("--publish", action="store_true", help="merge into the manual's results, and rewrite it")
    add("--docs", type=Path, metavar="JSON", help="run nothing; put JSON's figures into the manual")
    add(
        "--manual", type=writable_folder, default=ROOT / "docs", metavar="DIR", help="default: docs"
    )
    arguments = parser.parse_args()
    arguments.size = arguments.size or ("full" if arguments.publish else "quick")
    if arguments.publish:
        arguments.merge, arguments.output = True, arguments.manual / docs.RESULTS.parent
    return arguments


def describe(places: Places, size_name: str) -> dict[str, str]:
    processor = dict(re.findall(r"^(.+?)\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M))
    flags = processor["flags"].split()
    flush = next(name for name in ("clwb", "clflushopt", "clflush") if name in flags)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    is_emulated = places.pmem.file_system == "tmpfs"
    return {
        "Size": size_name,
        "Date": str(datetime.date.today()),
        "Processor": f"{processor['model name']}, {len(os.sched_getaffinity(0))} cores"
        + (", virtual" if "hypervisor" in flags else ""),
        "Cache flush": flush,
        "Memory": f"{memory / 2**30:.0f} GiB",
        "Kernel": "Linux " + platform.release().partition("-")[0],
        "Compiler": run([places.clang(), "--version"]).stdout.splitlines()[0],
        "Persistent memory": ("emulated on " if is_emulated else "") + str(places.pmem),
        "Disk": str(places.disk),
    }


def schedule(names: Sequence[str], size: Size) -> Iterator[tuple[str, list[Job]]]:
    """The first round of every group, then the second, so that a short run has some of each.

    Peers take turns, and every other round runs backwards, so that drift favours none.
    """
    rounds = {name: GROUPS[name].rounds(size.repeats) for name in names}
    for number in range(max(rounds.values(), default=0)):
        for name in (name for name, count in rounds.items() if number < count):
            jobs = list(GROUPS[name].jobs(size))
            yield name, jobs[::-1] if number % 2 else jobs


class Progress:
    """One line that is rewritten on a terminal; elsewhere, a line for each round."""

    def __init__(self, total: int) -> None:
        self.total = total
        self.done = 0
        self.start = time.monotonic()
        self.group = ""

    def step(self, group: str, job: Job) -> None:
        self.done += 1
        line = f"[{self.done}/{self.total}, {time.monotonic() - self.start:.0f} s] {group}"
        if sys.stderr.isatty():
            line += f": {job.case.format('…')}, {job.system}"
            self.clear()
            print(
                line[: shutil.get_terminal_size().columns - 1], end="", file=sys.stderr, flush=True
            )
        elif group != self.group:
            print(line, file=sys.stderr)
        self.group = group

    def clear(self) -> None:
        if sys.stderr.isatty():
            print("\r\033[K", end="", file=sys.stderr, flush=True)


def run_round(
    name: str, jobs: Sequence[Job], places: Places, progress: Progress, result: GroupResult
) -> None:
    start = time.monotonic()
    for job in jobs:
        progress.step(name, job)
        title = f"{job.case.format('…')}, {job.system}: "
        if any(note.startswith(title) for note in result.failures + result.skips):
            continue
        try:
            for case, figures in job.measure(places).items():
                result.runs.setdefault(case, {}).setdefault(job.system, []).append(figures)
        except (Failure, Unavailable) as error:
            notes = result.failures if isinstance(error, Failure) else result.skips
            notes.append(f"{title}{error}")
    result.seconds = round(result.seconds + time.monotonic() - start, 1)
    progress.clear()


def run_rounds(
    rounds: Sequence[tuple[str, list[Job]]], places: Places, setting: dict[str, str], minutes: float
) -> Iterator[Results]:
    """Gives all that is measured so far after each round.

    A round is left out if the time is up, or would be were it as long as the group's last one.
    """
    results: Results = {}
    seconds_a_round: dict[str, float] = {}
    progress = Progress(sum(len(jobs) for _name, jobs in rounds))
    deadline = time.monotonic() + 60 * minutes
    for name, jobs in rounds:
        start = time.monotonic()
        if start + seconds_a_round.get(name, 0) < deadline:
            run_round(name, jobs, places, progress, results.setdefault(name, GroupResult(setting)))
            seconds_a_round[name] = time.monotonic() - start
            yield results


def build_programs(jobs: Sequence[Job]) -> None:
    names = {f"bench-{job.program}" for job in jobs}
    kyoto = {name for name in names if "kyoto" in name}
    if subprocess.run([ROOT / "scripts/build", "snapshot-c++", *(names - kyoto)]).returncode != 0:
        sys.exit("bench: the build failed")
    if kyoto and subprocess.run([ROOT / "scripts/build", *kyoto]).returncode != 0:
        sys.exit("bench: Kyoto Cabinet did not build; to go on, add --without kyoto")


def main() -> int:
    build = build_folder()
    arguments = parse_arguments(build)
    if arguments.docs:
        docs.update(arguments.manual, load(arguments.docs))
        return 0

    path = arguments.output / "results.json"
    earlier = load(path) if arguments.merge else {}
    size = SIZES[arguments.size]
    size = replace(size, repeats=arguments.repeats or size.repeats)
    names = [name for name in arguments.groups or GROUPS if name not in arguments.without]
    rounds = list(schedule(names, size))
    if not arguments.no_build:
        build_programs([job for _name, jobs in rounds for job in jobs])

    places = Places(build, Folder.at(arguments.pmem), Folder.at(arguments.disk or build))
    if places.pmem.file_system != "tmpfs" and not places.pmem.is_dax:
        print(f"bench: {places.pmem.path} is neither tmpfs nor mounted with DAX", file=sys.stderr)
    if places.disk.file_system == "tmpfs":
        print(f"bench: {places.disk.path} is on tmpfs, not a disk; see --disk", file=sys.stderr)
    setting = describe(places, arguments.size)
    arguments.output.mkdir(parents=True, exist_ok=True)

    results: Results = {}
    try:
        for results in run_rounds(rounds, places, setting, arguments.minutes):
            save({**earlier, **results}, path)
    finally:
        if results and arguments.publish:
            docs.update(arguments.manual, load(path))
        elif results:
            plots.draw_all(load(path), arguments.output)

    for name in names:
        figures = ["ns", "skipped_share", "space_share"]
        shown = tables.figures(results[name], figures) if name in results else None
        print(f"\n{GROUPS[name].title}\n{shown or 'There was no time left for it.'}")
    print(f"\n{verdicts.summary(results)}\n")
    print(f"Persistent memory: {setting['Persistent memory']}. JSON and plots: {arguments.output}")
    return 1 if any(result.failures for result in results.values()) else 0


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Scratch files are then removed.
    try:
        sys.exit(main())
    except (Failure, OSError) as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit("\nbench: interrupted; the JSON holds the rounds that were finished")
