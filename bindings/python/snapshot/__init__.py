"""Mapped files and numpy arrays that a crash cannot tear.

    with snapshot.open("weights.bin", size=1 << 30) as f:
        w = f.array("float32", shape=(1024, 1024))
        with f.transaction():
            w[3] += 1

After a kill or a power cut, the file is as it was at one commit.
"""

from snapshot._files import File, View, open, view
from snapshot._native import Transaction
from snapshot._numpy import load, memmap

__all__ = ["File", "Transaction", "View", "load", "memmap", "open", "view"]
