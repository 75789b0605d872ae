"""What large, dense and scattered commits take of the log, the disk and memory."""

import mmap
import os

import pytest

from support.files import recovered
from support.process import log_of
from support.puppet import MS_ASYNC, MS_SYNC, PAGE
from support.readers import View
from support.states import CHANGES, commit_number, kill_at_step, state_of

MIB = 1 << 20
LARGE = 5 * MIB
FILLED = b"new" + b"x" * (LARGE - 3)


def sparse_file(path, size, start=b""):
    with open(path, "wb") as file:
        file.write(start)
        file.truncate(size)
    return path


def filling(puppet, file, length):
    """Grows a file that has one page of data, if it must, and stores to all of it."""
    mapping = puppet.map(sparse_file(file, length, b"old"), LARGE)
    puppet.ftruncate(mapping.fd, LARGE)
    puppet.memset(mapping.address, ord("x"), LARGE)
    mapping.store(b"new")
    return mapping


def longest_log_in_sync(mapping, file):
    steps = mapping.puppet.steps("msync", mapping.address, mapping.length, MS_SYNC)
    return max(log_of(file).stat().st_size for _ in steps)


@pytest.mark.parametrize("length", [LARGE, 100], ids=["hole", "past the end"])
def test_new_bytes_are_written_once(disk_folder, puppet, length):
    file = disk_folder / "data"
    mapping = filling(puppet, file, length)
    assert longest_log_in_sync(mapping, file) < MIB
    assert (file.read_bytes(), commit_number(mapping)) == (FILLED, 1)


def test_under_a_view_they_go_through_the_log(disk_folder, start):
    file = disk_folder / "data"
    mapping = filling(start(), file, LARGE)
    view = View(start(), file)
    assert longest_log_in_sync(mapping, file) > LARGE
    assert view.bytes() == b"old".ljust(LARGE, b"\0")
    assert view.refresh().bytes() == FILLED
    view.close()


@pytest.mark.parametrize("length", [LARGE, 100], ids=["hole", "past the end"])
def test_a_kill_at_any_step_of_that_leaves_all_or_nothing(disk_folder, start, length):
    old = b"old".ljust(length, b"\0")
    found = set()
    for step in range(1000):
        file = disk_folder / str(step)
        puppet = start()
        mapping = filling(puppet, file, length)
        if not kill_at_step(puppet, step, "msync", mapping.address, LARGE, MS_SYNC, among=CHANGES):
            break
        is_mixed = file.read_bytes() not in (old, old.ljust(LARGE, b"\0"), FILLED)
        found.add((is_mixed, {old: "old", FILLED: "new"}.get(recovered(file), "torn")))
        file.unlink()
    assert found == {(False, "old"), (True, "old"), (False, "new")}


def kill_under_cover(mapping, file):
    before = file.read_bytes()
    for _ in mapping.puppet.steps("msync", mapping.address, mapping.length, MS_SYNC):
        if b"x" in file.read_bytes():
            break
    mapping.puppet.kill()
    assert (file.read_bytes() != before, state_of(file)) == (True, "needs_recovery")


@pytest.mark.parametrize("length", [LARGE, 100], ids=["hole", "past the end"])
def test_a_backup_that_is_put_back_after_that_is_left_alone(disk_folder, puppet, length):
    file = disk_folder / "data"
    kill_under_cover(filling(puppet, file, length), file)
    backup = b"old".ljust(PAGE, b"\0").ljust(LARGE, b"b")
    file.write_bytes(backup)
    assert (state_of(file), file.read_bytes()) == ("foreign_log", backup)


def test_recovery_makes_holes_only_of_what_that_commit_wrote(disk_folder, puppet):
    file = disk_folder / "data"
    mapping = puppet.map(sparse_file(file, 3 * LARGE))
    mapping.commit(b"old")
    puppet.memset(mapping.address + PAGE, ord("x"), LARGE)
    mapping.store(b"x", 3 * LARGE - 1)
    kill_under_cover(mapping, file)
    with file.open("r+b") as outside:
        os.pwrite(outside.fileno(), b"kept", 2 * LARGE + 100)
    assert recovered(file).replace(b"\0", b"") == b"oldkept"


def test_a_dense_block_is_logged_whole(disk_folder, puppet):
    file = sparse_file(disk_folder / "data", PAGE, b"." * PAGE)
    mapping = puppet.map(file)
    before = log_of(file).stat().st_size
    for offset in range(0, 3000, 2):
        mapping.store(b"x", offset)
    mapping.sync()
    assert file.read_bytes() == (b"x." * 1500).ljust(PAGE, b".")
    assert log_of(file).stat().st_size == before == 8192


def test_scattered_words_take_only_their_own_blocks(disk_folder, puppet):
    file = sparse_file(disk_folder / "data", 200 * MIB)
    mapping = puppet.map(file)
    for offset in range(0, 200 * MIB, MIB):
        mapping.store(b"a word..", offset)
    mapping.close()
    assert file.stat().st_blocks * 512 <= 1.2 * 200 * PAGE


@pytest.mark.parametrize("populates", [False, True])
def test_map_populate_copies_persistent_memory_into_dram(pmem_folder, start, populates):
    file = sparse_file(pmem_folder / "data", LARGE, FILLED)
    puppet = start(SNAPSHOT_TRACKING="auto")
    before = puppet.memory("RssAnon")
    mapping = puppet.map(file, flags=mmap.MAP_POPULATE if populates else 0)
    assert (puppet.memory("RssAnon") - before >= LARGE) == populates
    mapping.commit(b"NEW")
    mapping.close()
    assert file.read_bytes() == b"NEW" + FILLED[3:]


@pytest.mark.parametrize("durability", ["full", "relaxed"])
def test_relaxed_commits_are_suggested_once_for_ms_async(disk_folder, start, durability):
    puppet = start(SNAPSHOT_VERBOSE=1, SNAPSHOT_DURABILITY=durability)
    mapping = puppet.map(sparse_file(disk_folder / "data", PAGE))
    puppet.said("managed")
    for _ in range(2):
        puppet.msync(mapping.address, PAGE, MS_ASYNC)
    advice = [os.path.basename(line).split(":")[0] for line in puppet.messages()]
    assert advice == (["data"] if durability == "full" else [])
