"""A small ext4 on a loop device. Its image holds what the kernel wrote, and not the page cache."""

import contextlib
import ctypes
import errno
import os
import subprocess
import tempfile
from pathlib import Path

from support.needs import need, need_root
from support.puppet import fails_with

MIB = 1 << 20


class Disk:
    """A mounted image. `root` is its top folder."""

    def __init__(self, image, root):
        self.image = image
        self.root = root

    @contextlib.contextmanager
    def after_power_cut(self):
        """Gives a second Disk, with what this one would hold if the power failed now.

        Its writers must be idle, stopped or killed. This disk stays as it is.
        """
        with _workspace() as workspace:
            image = workspace / "image"
            # A copy that overlaps the kernel's own write-back is of no one instant.
            while True:
                before = self._writes()
                subprocess.run(["cp", "--sparse=always", self.image, image], check=True)
                if self._writes() == (before[0], 0):
                    break
            with _mounted(image) as disk:
                yield disk

    def commit_journal(self):
        """Sends all changed lengths and names to the device, as the kernel may at any time."""
        with (self.root / "bystander").open("wb") as bystander:
            os.fsync(bystander.fileno())

    def _writes(self):
        """How many writes the device has finished, and how many requests are in flight."""
        device = self.root.stat().st_dev
        fields = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/stat").read_text()
        return int(fields.split()[4]), int(fields.split()[8])


@contextlib.contextmanager
def new_disk(size=32 * MIB):
    """Gives an empty Disk of `size` bytes, and removes it afterwards."""
    need_root()
    need(Path("/dev/loop-control").exists(), "loop devices")
    with _workspace() as workspace:
        image = workspace / "image"
        with image.open("wb") as file:
            file.truncate(size)
        eager = "lazy_itable_init=0,lazy_journal_init=0"
        subprocess.run(
            ["mkfs.ext4", "-q", "-b4096", "-I256", "-m0", "-E", eager, image], check=True
        )
        with _mounted(image) as disk:
            yield disk


@contextlib.contextmanager
def new_tmpfs(folder, size):
    """Mounts an empty tmpfs of `size` bytes on `folder`, and gives the folder."""
    need_root()
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", folder], check=True)
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def fill_up(folder):
    """Takes all the free space with a file, which it returns."""
    ballast = folder / "ballast"
    with ballast.open("wb", buffering=0) as file:
        for chunk in (MIB, 4096):
            with fails_with(errno.ENOSPC):
                while True:
                    file.write(bytes(chunk))
            os.fsync(file.fileno())
    return ballast


def free(ballast):
    with ballast.open("wb") as file:
        os.fsync(file.fileno())


def write_back(path, offset=0, length=0):
    """Sends a part of a file's page cache to the device, as the kernel may at any time.

    A length of 0 means all the rest. No metadata is written.
    """
    wait_write_wait = 7
    libc = ctypes.CDLL(None, use_errno=True)
    with open(path, "rb") as file:
        arguments = file.fileno(), ctypes.c_long(offset), ctypes.c_long(length), wait_write_wait
        assert libc.sync_file_range(*arguments) == 0, os.strerror(ctypes.get_errno())


@contextlib.contextmanager
def _workspace():
    with tempfile.TemporaryDirectory(prefix="snapshot-disk-", dir="/dev/shm") as workspace:
        os.chmod(workspace, 0o755)
        yield Path(workspace)


@contextlib.contextmanager
def _mounted(image):
    root = image.with_name("root")
    root.mkdir()
    # The journal's timer would hide a missing flush.
    subprocess.run(["mount", "-t", "ext4", "-o", "loop,commit=3600", image, root], check=True)
    try:
        yield Disk(image, root)
    finally:
        subprocess.run(["umount", "--lazy", root], check=True)
