"""Simulates at least STATES crash states from SEED on, on every core, and shows its progress."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait

from simulator import SETUPS

from support.process import environment


def simulate(name, states, seed, done):
    setup = SETUPS[name]
    command = setup.command("--states", states, "--seed", seed, "--progress")
    with subprocess.Popen(
        command, env=environment(setup.environment()), stdout=subprocess.PIPE
    ) as run:
        for line in run.stdout:
            done[name] = json.loads(line)["states"]
    if run.returncode != 0:
        print(f"{name} failed, with the settings {setup.settings}", file=sys.stderr)
    return run.returncode == 0


def main(states, seed):
    shares = sum(setup.share for setup in SETUPS.values())
    done = dict.fromkeys(SETUPS, 0)
    start = time.monotonic()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        runs = [
            pool.submit(simulate, name, -(-states * setup.share // shares), seed, done)
            for name, setup in SETUPS.items()
        ]
        running = runs
        while running:
            running = wait(running, timeout=10).not_done
            each = ", ".join(f"{name} {count:,}" for name, count in done.items())
            seconds = time.monotonic() - start
            print(f"{seconds:4.0f} s: {sum(done.values()):,} states ({each})", flush=True)
    if not all(run.result() for run in runs):
        sys.exit(1)
    print("No state was torn or lost")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
