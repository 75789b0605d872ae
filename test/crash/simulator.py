"""Runs the crash simulator in each way that the runtime can be set up."""

import functools
import json
from dataclasses import dataclass, field

from support.build import BUILD
from support.process import run

SIMULATOR = BUILD / "test/crash/crash-simulator"


@dataclass
class Setup:
    hardware: str
    settings: dict = field(default_factory=dict)
    share: int = 1  # Of the states in a run.

    def environment(self):
        # The simulator marks its own stores, and one scenario leaves a mark out.
        return self.settings | {"SNAPSHOT_TRACKING": "auto"}

    def command(self, *arguments):
        return [SIMULATOR, "--hardware", self.hardware, *map(str, arguments)]

    def simulate(self, *arguments, status=0):
        return run(*self.command(*arguments), env=self.environment(), status=status, timeout=600)

    def tally(self, *arguments):
        return json.loads(self.simulate(*arguments).stdout)


SETUPS = {
    "pmem": Setup("pmem", share=4),
    "file": Setup("disk", share=4),
    "pmem_on_disk": Setup("disk", {"SNAPSHOT_MEDIA": "pmem"}),
}


@functools.cache
def first_round(name):
    return SETUPS[name].tally("--seed", 1)
