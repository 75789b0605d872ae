"""Running programs under test.

A healthy run prints no message, so any message that a test does not ask for fails it. That is also
how a run of the suite with SNAPSHOT_TRACKING=verify fails on a missed write.
"""

import os
import subprocess
from pathlib import Path

from support.build import SNAPSHOT, WRAPPERS

# Only a hang takes this long, however busy the machine is.
HANG_SECONDS = 300


def environment(settings=None):
    """Ours with `settings` added. Of the caller's own settings, only the tracking mode is kept."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("SNAPSHOT_") or name == "SNAPSHOT_TRACKING"
    }
    return inherited | {name: str(value) for name, value in (settings or {}).items()}


def preloading(*paths):
    """The settings that protect `paths` in a program that was built without Snapshot."""
    return {"LD_PRELOAD": WRAPPERS, "SNAPSHOT_PATHS": ":".join(map(str, paths))}


def messages(stderr):
    """The lines that Snapshot wrote."""
    return [line for line in stderr.splitlines() if line.startswith("snapshot:")]


def run(*command, env=None, status=0, quiet=True, **options):
    """Runs a program to its end, and returns the CompletedProcess, with its output as text.

    It must end with `status` (any, if None) and, if `quiet`, print no message from Snapshot.
    """
    result = subprocess.run(
        [str(word) for word in command],
        env=environment(env),
        capture_output=True,
        text=True,
        errors="surrogateescape",
        check=False,
        **{"timeout": HANG_SECONDS, **options},
    )
    assert status in (None, result.returncode), (
        f"{command} ended with {result.returncode}:\n{result.stdout[-2000:]}{result.stderr}"
    )
    assert not (quiet and messages(result.stderr)), result.stderr
    return result


def recover(*arguments, status=0):
    """Runs `snapshot recover`."""
    return run(SNAPSHOT, "recover", *arguments, status=status, quiet=False)


def log_of(path):
    return Path(f"{path}.snapshot-log")
