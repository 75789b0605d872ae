"""Kills a word indexer that was built with and without Snapshot, then measures commits."""

import argparse
import math
import os
import random
import re
import shlex
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from .jobs import ROOT, Failure, Folder, Medium, Places, build_folder, run
from .plan import SIZES, counted, updates
from .tables import table

SOURCE = ROOT / "examples/wordindex/wordindex.c"
DEFAULT_TEXTS = Path("/usr/share/common-licenses")
# These bound the demo's time whatever the input's size.
LONGEST_RUN_SECONDS = 0.1
SECONDS_A_SERIES = 6
MOST_KILLS = 100
# A torn index can have a cycle. Processor time tells that from a busy machine.
CHECK_SECONDS = 2
LONGEST_LISTING_BYTES = 64 << 20


def text_files(names: Sequence[Path]) -> list[Path]:
    """A folder stands for the files in it. The indexer counts a file once, whatever its names."""
    files: list[Path] = []
    for name in names:
        for path in sorted(filter(Path.is_file, name.iterdir())) if name.is_dir() else [name]:
            if path.exists() and not path.is_file():
                raise OSError(f"{path} is not a regular file, and the demo must read it many times")
            path.open("rb").close()
            files.append(path.resolve())
    return list(dict.fromkeys(files))


def words_of(files: Sequence[Path]) -> Iterator[bytes]:
    """Splits as wordindex.c does, and reads no further than it is asked to."""
    for file in files:
        with file.open("rb") as text:
            unfinished = b""
            while block := text.read(1 << 20):
                *words, last = re.split(rb"[^a-z0-9\x80-\xff]+", unfinished + block.lower())
                yield from (word[:255] for word in words if word)
                unfinished = last[:255]
            if unfinished:
                yield unfinished


def is_torn(program: Path, index: Path, files: Sequence[Path], was_killed: bool) -> bool:
    """Whether the index differs from a recount: after a kill, of as many words as it claims."""
    if not index.exists():
        return not was_killed
    try:
        limits = [f"--cpu={CHECK_SECONDS}", f"--fsize={LONGEST_LISTING_BYTES}", "--core=0"]
        with tempfile.TemporaryFile() as output:
            command = ["prlimit", *limits, str(program), str(index)]
            subprocess.run(command, stdout=output, stderr=subprocess.DEVNULL, check=True)
            output.seek(0)
            listing = output.read()
        *counts, (_, total) = ((w, int(n)) for n, w in map(bytes.split, listing.splitlines()))
    except (subprocess.SubprocessError, ValueError):
        return True
    recount = Counter(islice(words_of(files), total if was_killed else None))
    return sorted(counts) != sorted(recount.items())


def index_for(seconds: float, command: Sequence[Path]) -> bool:
    """Runs the indexer, and returns whether it was still at work when it was killed."""
    with subprocess.Popen(command) as process:
        time.sleep(seconds)
        process.kill()
    if process.returncode not in (0, -signal.SIGKILL):
        raise Failure(f"{command[0].name} ended with status {process.returncode}")
    return process.returncode != 0


def kill_series(
    program: Path, folder: Path, files: Sequence[Path], kills: int | None
) -> tuple[int, int]:
    """Returns how many kills hit the indexer, and how many of them left a torn file."""
    killed = torn = 0
    latest = LONGEST_RUN_SECONDS
    deadline = time.monotonic() + (math.inf if kills else SECONDS_A_SERIES)
    while killed < (kills or MOST_KILLS) and time.monotonic() < deadline:
        with tempfile.TemporaryDirectory(prefix="snapshot-demo-", dir=folder) as scratch:
            index = Path(scratch, "index")
            delay = random.uniform(0, latest)
            was_killed = index_for(delay, [program, index, *files])
            is_wrong = is_torn(program, index, files, was_killed)
        if was_killed:
            killed += 1
            torn += is_wrong
        elif is_wrong:
            raise Failure(f"{program.name} ran to its end, and its counts are wrong")
        # The kills settle on the length of a run, and so fall all over it.
        latest = min(latest * 1.05, LONGEST_RUN_SECONDS) if was_killed else delay
    return killed, torn


def show_kills(places: Places, files: Sequence[Path], kills: int | None) -> bool:
    """Returns whether Snapshot's files were all whole."""
    programs = places.build / "demo"
    programs.mkdir(exist_ok=True)
    compilers = {"plain": places.clang("snapshot-cc"), "snapshot": places.build / "bin/snapshot-cc"}
    print("One source, built twice:")
    for name, compiler in compilers.items():
        command = [str(compiler), "-O2", str(SOURCE), "-o", f"{programs}/wordindex-{name}"]
        print(" ", shlex.join(word.removeprefix(f"{Path.cwd()}/") for word in command))
        run(command)

    print(f"\nEach indexes {counted(len(files), 'file')} and is killed at random moments.")
    print("An index is torn if it differs from a recount of the words that it claims to hold.\n")
    is_sound = True
    for where, folder in (("in memory", places.pmem), ("on the disk", places.disk)):
        for name, label in (("plain", "plain clang"), ("snapshot", "Snapshot")):
            print(f"  {f'{label}, {where}:':26}", end="", flush=True)
            killed, torn = kill_series(programs / f"wordindex-{name}", folder.path, files, kills)
            print(f"{torn:4} torn in {counted(killed, 'kill')}")
            is_sound &= name == "plain" or torn == 0
    return is_sound


def show_speed(places: Places, milliseconds: int) -> None:
    print("\nCommits a second, of random 8-byte updates in a 16 MiB file:\n", flush=True)
    size = replace(SIZES["quick"], pmem_ms=milliseconds, disk_ms=2 * milliseconds)
    comparisons: list[tuple[Medium, str, str, str, tuple[int, int]]] = [
        ("pmem", "emulated persistent memory", "pmdk", "PMDK", (1, 16)),
        ("disk", "the disk", "plain", "msync, not atomic", (1, 100)),
    ]
    for folder, medium, peer, peer_name, counts in comparisons:
        rows = []
        for count in counts:
            rates: dict[str, list[float]] = {"snapshot": [], peer: []}
            for build in list(rates) * size.repeats:
                (figures,) = updates(size, folder, count, build=build).measure(places).values()
                rates[build].append(1e9 / figures["ns"])
            ours, theirs = map(statistics.median, rates.values())
            rows.append([counted(count), f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.1f}×"])
        print(table([f"On {medium}", "Snapshot", peer_name, "Ratio"], rows), end="\n\n", flush=True)
    print("scripts/bench measures much more; docs/performance.md has its figures.")


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__)
    add = parser.add_argument
    add("files", nargs="*", type=Path, metavar="FILE", help=f"or folder; default: {DEFAULT_TEXTS}")
    add("--kills", type=int, metavar="N", help="of each build in each place, with no time limit")
    add("--ms", type=int, default=250, metavar="N", help="how long to measure each commit rate")
    add("--no-build", action="store_true", help="use the build folder as it is")
    arguments = parser.parse_args()
    if arguments.ms < 1 or (arguments.kills is not None and arguments.kills < 1):
        parser.error("--kills and --ms must be at least 1")
    try:
        files = text_files(arguments.files or [DEFAULT_TEXTS])
    except OSError as error:
        parser.error(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    if not any(file.stat().st_size for file in files):
        parser.error("there is nothing to index: name a file that is not empty")

    if not arguments.no_build:
        targets = [f"bench-updates-{build}" for build in ("snapshot", "pmdk", "plain")]
        targets += ["snapshot-command"]  # For the user, who will want to try it next.
        if subprocess.run([ROOT / "scripts/build", *targets]).returncode != 0:
            raise Failure("the build failed")
        print()
    for name in [name for name in os.environ if name.startswith("SNAPSHOT_")]:
        del os.environ[name]
    places = Places(build_folder(), Folder.at(Path("/dev/shm")), Folder.at(build_folder()))
    is_sound = show_kills(places, files, arguments.kills)
    show_speed(places, arguments.ms)
    return 0 if is_sound else 1


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Scratch files are then removed.
    try:
        sys.exit(main())
    except (Failure, OSError) as error:
        sys.exit(f"demo: {error}")
    except KeyboardInterrupt:
        sys.exit("\ndemo: interrupted")
