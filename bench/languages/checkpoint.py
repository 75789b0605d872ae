"""Checkpoints a numpy array of which 1% of the rows have changed. A row has 1,024 floats.

usage: checkpoint.py FILE how=snapshot|save mib=N times=N

The time is that of changing the rows and of the checkpoint, with a share of the close.
"""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import snapshot

Weights = NDArray[np.float32]


def save(path: Path, weights: Weights) -> None:
    """numpy.save, made atomic and durable."""
    draft = path.with_suffix(".part")
    with draft.open("wb") as file:
        np.save(file, weights)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    os.fsync(folder)
    os.close(folder)


def train(weights: Weights, times: int, checkpoint: Callable[[], object]) -> None:
    random = np.random.default_rng(1)
    for _ in range(times):
        weights[random.choice(len(weights), len(weights) // 100, replace=False)] += 1
        checkpoint()


def main() -> None:
    path, options = Path(sys.argv[1]), dict(word.split("=") for word in sys.argv[2:])
    times = int(options["times"])
    weights = np.ones((256 * int(options["mib"]), 1024), np.float32)
    save(path, weights)
    if options["how"] == "save":
        start = time.perf_counter_ns()
        train(weights, times, lambda: save(path, weights))
        end = time.perf_counter_ns()
    else:
        mapped = snapshot.load(path)
        assert isinstance(mapped, np.memmap) and isinstance(mapped.base, snapshot.File)
        start = time.perf_counter_ns()
        with mapped.base:
            train(mapped, times, mapped.flush)
        end = time.perf_counter_ns()
        train(weights, times, lambda: None)
    if not np.array_equal(np.load(path, mmap_mode="r"), weights):
        sys.exit("the file differs from what was checkpointed")
    print(f"checkpoint ns={(end - start) / times}")


main()
