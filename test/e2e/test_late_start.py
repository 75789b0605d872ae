"""A file that is at rest under a name gets its log filled in only when something needs that."""

import errno
import fcntl
import os
import struct
from pathlib import Path

import pytest

from support.disk import fill_up, free
from support.files import SIZE, after_kill, holding, new_file, write_from_outside
from support.process import log_of
from support.puppet import MS_SYNC, SYS_FDATASYNC, SYS_FSYNC, fails_with
from support.readers import View, backed_up, held
from support.states import CHANGES, commit_number, kill_at_step, name_of, state_of

OLD = holding(b"old")
NEW = holding(b"new")


def name(file, puppet):
    mapping = puppet.map(file)
    mapping.commit(b"old")
    mapping.close()
    return file


@pytest.fixture
def file(disk_folder, start):
    return name(new_file(disk_folder / "data"), start())


@pytest.fixture
def dormant(file, puppet):
    mapping = puppet.map(file)
    assert log_of(file).stat().st_size == 0
    return mapping


def flushes_in(puppet, *call):
    system_call = Path(f"/proc/{puppet.process.pid}/syscall")
    numbers = [int(system_call.read_text().split()[0]) for _ in puppet.steps(*call)]
    return numbers.count(SYS_FSYNC) + numbers.count(SYS_FDATASYNC)


@pytest.mark.parametrize("stores", [False, True])
def test_only_a_use_that_writes_flushes(file, either_tracking, stores):
    puppet = either_tracking()
    before = name_of(file)
    fd = puppet.open(file, os.O_RDWR)
    at = 1 << 45
    assert flushes_in(puppet, "mmap", at, SIZE, 3, 0x11, fd, 0) == 0
    assert puppet.load(at, SIZE) == OLD
    if stores:
        puppet.store(at, b"new", 3)
    puppet.munmap(at, SIZE)
    assert (flushes_in(puppet, "close", fd) != 0) == stores
    assert (file.read_bytes(), log_of(file).exists()) == (NEW if stores else OLD, False)
    assert name_of(file) == (before[0], before[1] + stores)


def test_a_sync_with_no_changes_still_flushes(dormant, puppet):
    assert flushes_in(puppet, "msync", dormant.address, SIZE, MS_SYNC) != 0


def test_a_kill_before_the_first_commit_keeps_the_name(file, dormant, puppet):
    before = name_of(file)
    dormant.store(b"new")
    assert after_kill(puppet, file) == OLD
    assert (name_of(file), state_of(file)) == (before, "clean")


def test_a_kill_at_any_step_of_the_first_commit_leaves_one_commit(file, start):
    found = set()
    for step in range(1000):
        puppet = start()
        mapping = puppet.map(name(file, puppet))
        mapping.store(b"new")
        mapping.store(b"!", SIZE - 1)
        if not kill_at_step(puppet, step, "msync", mapping.address, SIZE, MS_SYNC, among=CHANGES):
            break
        contents = after_kill(puppet, file)
        found.add((contents[:3], contents[-1:]))
        write_from_outside(file, b".", SIZE - 1)
    assert found == {(b"old", b"."), (b"new", b"!")}


def test_the_number_goes_on(file, dormant):
    assert commit_number(dormant) == name_of(file)[1] == 1
    dormant.commit(b"new")
    assert commit_number(dormant) == 2


@pytest.mark.parametrize("rename", [None, os.link, os.rename])
def test_a_second_writer_is_refused_under_any_name(file, dormant, start, rename):
    other = file
    if rename:
        rename(file, other := file.with_name("other"))
    second = start()
    with fails_with(errno.EBUSY):
        second.map(other)
    second.said("is writing it")


def test_a_copy_with_the_attributes_is_its_own_file(file, dormant, start):
    copy = new_file(file.with_name("copy"))
    for attribute in os.listxattr(file):
        os.setxattr(copy, attribute, os.getxattr(file, attribute))
    start().map(copy).commit(b"new")
    assert (file.read_bytes(), copy.read_bytes()) == (OLD, NEW)


def test_a_view_stands_still_and_then_follows(file, dormant, start):
    view = View(start(), file)
    assert (view.refresh().bytes(), view.number()) == (OLD, 1)
    dormant.commit(b"new")
    assert view.bytes() == OLD
    assert (view.refresh().bytes(), view.number()) == (NEW, 2)
    view.close()


def test_a_hold_and_a_backup_need_no_commit(file, dormant):
    assert backed_up(file) == OLD
    with held(file):
        dormant.commit(b"new")
        assert file.read_bytes() == OLD
    assert backed_up(file) == NEW


def test_a_child_commits(file, dormant, puppet):
    dormant.inherited_by(puppet.child()).commit(b"new")
    assert file.read_bytes() == NEW


def test_a_first_commit_on_a_full_disk_can_be_tried_again(disk, puppet):
    file = name(new_file(disk.root / "data"), puppet)
    timeline, number = name_of(file)
    mapping = puppet.map(file)
    mapping.store(b"new")
    ballast = fill_up(disk.root)
    with fails_with(errno.ENOSPC):
        mapping.sync()
    puppet.said("No space")
    free(ballast)
    mapping.sync()
    assert (file.read_bytes(), name_of(file)) == (NEW, (timeline, number + 1))


def test_a_daemon_whose_parent_has_ended_gets_a_log(file, start):
    parent = start(SNAPSHOT_SHARE="always").map(file)
    daemon = parent.inherited_by(parent.puppet.child())
    parent.puppet.end("exit", 0)
    daemon.commit(b"new")
    assert log_of(file).stat().st_size != 0
    daemon.store(b"bad")
    assert after_kill(daemon.puppet, file) == NEW


@pytest.mark.parametrize("call", ["pwrite", "fallocate"])
def test_a_call_that_moves_the_files_time_keeps_the_timeline(file, dormant, puppet, call):
    timeline, number = name_of(file)
    if call == "pwrite":
        puppet.pwrite(dormant.fd, b"new", 3, 0)
    else:
        puppet.fallocate(dormant.fd, 0, 0, SIZE)
    dormant.commit(b"new")
    dormant.close()
    assert name_of(file) == (timeline, number + 1)


@pytest.mark.parametrize("is_mapped_first", [False, True])
@pytest.mark.parametrize("call", ["lockf", "fcntl"])
def test_a_lock_on_all_of_the_file_keeps_no_reader_out(file, puppet, call, is_mapped_first):
    fd = puppet.map(file).fd if is_mapped_first else puppet.open(file, os.O_RDWR)
    if call == "lockf":
        puppet.libc("lockf", fd, os.F_LOCK, 0)
    else:
        puppet.libc("fcntl", fd, fcntl.F_SETLK, struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, 0, 0, 0))
    if not is_mapped_first:
        puppet.map(file)
    assert backed_up(file) == OLD
