"""Killing a program that follows programs/window.h, and checking its file against the model."""

import dataclasses
import subprocess
from pathlib import Path

import pytest
from programs.window import key_of, steps_in_window, value_of

from support.kills import TornFile, check_survivor, kill_after, survive_kills
from support.process import messages, run

PROGRAMS = Path(__file__).with_name("programs")


@dataclasses.dataclass
class Client:
    command: list
    containers: list
    env: dict | None = None

    def writer(self, path):
        return [*self.command, "write", path]

    def find_commit(self, path, **options):
        """The step whose records the file holds, or None if there is no such step."""
        dump = run(*self.command, "dump", path, env=self.env, status=None, **options)
        if dump.returncode != 0:
            print(dump.stderr)
            return None
        step, *records = dump.stdout.splitlines()
        model = [
            f"{container} {key_of(i)} {value_of(i)}"
            for container in self.containers
            for i in steps_in_window(int(step))
        ]
        return int(step) if sorted(records) == sorted(model) else None

    def survives_kills(self, path, kills=60, within=0.01):
        # Random kills alone might end, on a slow machine, before the first record is removed.
        kill_after(self.writer(path), 0, env=self.env, lines=100)
        survive_kills(
            self.writer(path),
            lambda: self.find_commit(path),
            kills=kills,
            within=within,
            env=self.env,
        )

    def is_torn_by_a_kill(self, folder):
        """Each try has a new file, since a writer may hang on damage that a dump does not see."""
        with pytest.raises(TornFile):
            for kill in range(500):
                path = folder / f"torn-{kill}"
                acknowledged = kill_after(self.writer(path), 0.002, env=self.env, lines=3)
                try:
                    found = self.find_commit(path, timeout=20)
                except subprocess.TimeoutExpired:
                    found = None  # The kill left a mutex held, or a cycle.
                check_survivor(found, int(acknowledged[-1]))

    def page_scans(self, path):
        """What Snapshot says of page scans during 200 steps."""
        return page_scans(self.writer(path), 200)


def page_scans(writer, steps):
    """What Snapshot says of page scans while `writer` takes `steps` steps."""
    # The writer dies of SIGPIPE.
    script = f'"$@" | head -n {steps}'
    verbose = {"SNAPSHOT_VERBOSE": 1, "SNAPSHOT_TRACKING": "auto"}
    result = run("sh", "-c", script, "sh", *writer, env=verbose, quiet=False)
    assert len(result.stdout.splitlines()) == steps
    assert messages(result.stderr), "no file was managed"
    return [message for message in messages(result.stderr) if "scan" in message]
