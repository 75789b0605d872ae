#!/usr/bin/env python3
"""Runs clang-tidy in parallel, for scripts/lint: tidy.py BUILD_DIR FILE...

Unlike run-clang-tidy, it checks a source once however many targets compile it, and it also checks
the programs that tests compile by themselves. Headers are checked with the sources that use them.
"""

import json
import os
import re
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def parts_of(unit: str) -> list[str]:
    """The sources that CMake has joined into one unit. Each is checked by itself."""
    if Path(unit).parent.name != "Unity":
        return [unit]
    return re.findall(r'#include "(.+)"', Path(unit).read_text())


def first_commands(database: Path) -> dict[Path, object]:
    return {
        Path(source).resolve(): {
            **entry,
            "file": source,
            "command": entry["command"].replace(entry["file"], source),
        }
        for entry in reversed(json.loads(database.read_text()))
        for source in parts_of(entry["file"])
    }


def standalone_command(source: Path, build: str) -> object:
    language = ["clang", "-D_GNU_SOURCE"] if source.suffix == ".c" else ["clang++", "-std=c++20"]
    if source.parent.name == "aarch64":
        language += ["--target=aarch64-linux-gnu", "-march=armv8-a+sve"]
    if source.is_relative_to(ROOT / "bindings/python"):
        folders = Path(build).glob("lint-venv/lib/*/site-packages/nanobind/include")
        language += [f"-isystem{folder}" for folder in (*folders, sysconfig.get_path("include"))]
    return {
        "directory": str(ROOT),
        "file": str(source),
        "arguments": [*language, "-Iruntime/include", "-Ipool/include", "-c", str(source)],
    }


def is_clean(source: Path, database_folder: str) -> bool:
    result = subprocess.run(
        ["clang-tidy-19", "--quiet", "-p", database_folder, source],
        capture_output=True,
        text=True,
        check=False,
    )
    if result.returncode != 0:
        print(result.stdout or result.stderr, end="", flush=True)
    return result.returncode == 0


def main(build: str, *files: str) -> int:
    database = Path(build, "compile_commands.json")
    if not database.exists():
        sys.exit(f"{database} is missing, and clang-tidy needs it; run scripts/test first")
    known = first_commands(database)
    sources = [Path(file).resolve() for file in files if not file.endswith((".h", ".hpp"))]
    commands = [known.get(source) or standalone_command(source, build) for source in sources]

    cores = len(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(cores) as pool:
        Path(folder, database.name).write_text(json.dumps(commands))
        results = list(pool.map(lambda source: is_clean(source, folder), sources))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
