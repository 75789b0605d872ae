"""The power is cut before every system call of a few important operations."""

import mmap
import os

import pytest

from support.disk import write_back
from support.files import SIZE, holding, new_file, recovered
from support.process import log_of
from support.puppet import MS_SYNC, PAGE, READ_WRITE

OLD = holding(b"old")

pytestmark = pytest.mark.parametrize("media", ["file", "pmem"])


def survivor(disk, *names):
    """The recovered bytes of the first of these files that outlives a power cut, or None."""
    with disk.after_power_cut() as after:
        paths = [after.root / name for name in names if (after.root / name).exists()]
        return recovered(paths[0]) if paths else None


def survivors(disk, steps, eager):
    """What a cut leaves at each step, in order, with repeats left out.

    `eager` names what the kernel writes back at once: "data", "log" or "nothing".
    """
    states = []
    for _ in steps:
        for path in disk.root.iterdir():
            if path.is_file() and eager == ("log" if "snapshot-log" in path.name else "data"):
                write_back(path)
                disk.commit_journal()
        state = survivor(disk, "data", "renamed")
        states += [] if states[-1:] == [state] else [state]
    return states


def test_a_new_file_holds_its_first_commit(disk, start, media):
    file = disk.root / "data"
    start(SNAPSHOT_MEDIA=media).create(file, SIZE).commit(b"first")
    with disk.after_power_cut() as after:
        assert log_of(after.root / "data").exists()
        assert recovered(after.root / "data") == b"first".ljust(SIZE, b"\0")


def test_the_state_at_the_first_mmap_is_durable(disk, start, media):
    puppet = start(SNAPSHOT_MEDIA=media)
    fd = puppet.open(new_file(disk.root / "data"), os.O_RDWR)
    puppet.mmap(0, SIZE, READ_WRITE, mmap.MAP_SHARED, fd, 0)
    puppet.fsync(fd)
    assert survivor(disk, "data") == holding()


@pytest.fixture
def mapping(disk, start, media):
    """A mapping with room to grow, of a file whose last commit is OLD."""
    mapping = start(SNAPSHOT_MEDIA=media).map(new_file(disk.root / "data"), 2 * SIZE)
    mapping.commit(b"old")
    return mapping


EAGER = pytest.mark.parametrize("eager", ["nothing", "data", "log"])


@EAGER
@pytest.mark.parametrize("length", [SIZE + PAGE + 1, PAGE + 1], ids=["grow", "shrink"])
def test_length_and_bytes_are_of_one_commit(disk, mapping, eager, length):
    puppet = mapping.puppet
    assert survivors(disk, puppet.steps("ftruncate", mapping.fd, length), eager) == [OLD]
    puppet.memset(mapping.address, ord("n"), length)
    commit = puppet.steps("msync", mapping.address, 1, MS_SYNC)
    assert survivors(disk, commit, eager) == [OLD, b"n" * length]


@EAGER
def test_the_last_close_is_a_durable_commit(disk, mapping, eager):
    puppet = mapping.puppet
    puppet.memset(mapping.address, ord("n"), SIZE)
    mapping.unmap()
    assert survivors(disk, puppet.steps("close", mapping.fd), eager) == [OLD, b"n" * SIZE]


@EAGER
def test_a_renamed_file_keeps_its_commits(disk, mapping, eager):
    rename = mapping.puppet.steps("rename", disk.root / "data", disk.root / "renamed")
    assert survivors(disk, rename, eager) == [OLD]
    mapping.commit(b"new")
    assert survivor(disk, "renamed") == holding(b"new")


@EAGER
def test_recovery_itself_survives(disk, mapping, start, eager):
    mapping.puppet.ftruncate(mapping.fd, 2 * SIZE)
    mapping.puppet.kill()
    with disk.after_power_cut() as after:
        recovery = start().steps("open", after.root / "data", os.O_RDWR)
        assert survivors(after, recovery, eager) == [OLD]


def test_an_old_log_does_not_return_over_later_plain_writes(disk, mapping):
    mapping.close()
    with (disk.root / "data").open("r+b", buffering=0) as file:
        file.write(b"...")
        os.fdatasync(file.fileno())
    assert survivor(disk, "data") == holding()
