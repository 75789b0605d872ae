"""A timeline and a number name one content of a file."""

import mmap
import os
import shutil
import subprocess

import pytest

from support.build import SNAPSHOT
from support.files import SIZE, new_file, write_from_outside
from support.needs import need, need_root
from support.process import log_of, recover, run
from support.puppet import PAGE, READ_WRITE, THREAD, Puppet, puppet_program
from support.states import commit_number, has_attributes, kill_at_step, name_of


@pytest.fixture(autouse=True)
def attributes(folder):
    need(has_attributes(folder), "extended attributes, which tmpfs has since Linux 6.6")


def run_once(puppet, file, *commits):
    """Maps the file, commits, and closes it. Returns the name that it had when it was mapped."""
    mapping = puppet.map(file)
    name = name_of(file)
    assert name[1] == commit_number(mapping)
    for data in commits:
        mapping.commit(data)
    mapping.close()
    return name


@pytest.fixture
def timeline(file, puppet):
    """That of a file at rest, with two commits."""
    return run_once(puppet, file, b"one", b"two")[0]


def crash(puppet, file):
    puppet.map(file).commit(b"three")
    puppet.kill()


def test_a_file_that_was_never_managed_has_no_name(file):
    assert name_of(file) == (None, None)


def test_numbers_rise_by_one_and_go_on_in_the_next_run(file, timeline, puppet):
    assert name_of(file) == (timeline, 2)
    assert f"commit    2 of timeline {timeline}\n" in run(SNAPSHOT, "inspect", file).stdout
    mapping = puppet.map(file)
    steps = [
        lambda: mapping.commit(b"small"),
        lambda: mapping.commit(b"again"),
        lambda: (puppet.ftruncate(mapping.fd, 64 * PAGE), mapping.sync()),
        lambda: (puppet.pwrite(mapping.fd, b"x" * 20 * PAGE, 20 * PAGE, 0), mapping.sync()),
        lambda: (puppet.link(file, file.with_name("link")), mapping.commit(b"checkpointed")),
        lambda: (puppet.ftruncate(mapping.fd, SIZE), mapping.sync()),
    ]
    for number, step in enumerate(steps, 3):
        step()
        mapping.sync()  # A commit that changes nothing has no number.
        assert name_of(file) == (timeline, commit_number(mapping)) == (timeline, number)
    mapping.store(b"the close commits")
    mapping.close()
    assert name_of(file) == (timeline, number + 1)


def test_the_commits_of_threads_all_count(file, timeline, start):
    puppet = start(SNAPSHOT_TRACKING="auto")
    mapping = puppet.map(file)
    for thread in 1, 2, 1:
        mapping.store(os.urandom(8), 64 * thread, thread=thread)
        puppet.snapshot_commit(mapping.address, THREAD, thread=thread)
    assert name_of(file) == (timeline, commit_number(mapping)) == (timeline, 5)


@pytest.mark.parametrize("call", [os.rename, os.link])
def test_a_new_name_or_mode_changes_nothing(file, timeline, puppet, call):
    call(file, new := file.with_name("new"))
    new.chmod(0o600)
    assert name_of(new) == run_once(puppet, new) == (timeline, 2)


@pytest.mark.parametrize("by_command", [False, True])
def test_recovery_carries_the_timeline_over(file, timeline, start, by_command):
    crash(start(), file)
    assert name_of(file) == (timeline, 3)
    if by_command:
        recover(file)
    found, number = run_once(start(), file, b"four")
    assert found == timeline
    assert number >= 3
    assert name_of(file) == (timeline, number + 1)


def test_numbers_that_a_power_cut_took_are_not_used_again(disk, folder, start):
    puppet = start(SNAPSHOT_DURABILITY="relaxed")
    mapping = puppet.map(new_file(disk.root / "data"))
    for commit in range(50):
        mapping.commit(b"%d" % commit)
    timeline, last = name_of(disk.root / "data")
    assert last == 50
    with disk.after_power_cut() as after:
        assert name_of(after.root / "data") == (timeline, 0)
        found, number = run_once(start(), after.root / "data")
    assert found == timeline
    assert number > last


@pytest.mark.parametrize("call", ["mmap", "munmap", "open"])
def test_the_timeline_survives_kills_in_a_start_an_end_and_a_recovery(file, timeline, puppet, call):
    step, killed = 0, True
    while killed:
        if call == "open":
            with Puppet(puppet_program()) as first:
                first.map(file).commit(b"%d" % step)
        least = name_of(file)[1]
        with Puppet(puppet_program()) as victim:
            if call == "open":
                arguments = [file, os.O_RDWR]
            elif call == "mmap":
                arguments = [0, SIZE, READ_WRITE, mmap.MAP_SHARED, victim.open(file, os.O_RDWR), 0]
            else:
                mapping = victim.map(file)
                mapping.commit(b"%d" % step)
                least = commit_number(mapping)
                victim.close(mapping.fd)
                arguments = [mapping.address, SIZE]
            killed = kill_at_step(victim, step, call, *arguments)
        puppet.read_file(file)
        found, number = name_of(file)
        assert (found, number >= least) == (timeline, True), step
        step += 3  # Most steps only read.


@pytest.mark.parametrize("copy", [shutil.copy, shutil.copy2])
def test_a_copy_begins_a_timeline(file, timeline, puppet, copy):
    duplicate = copy(file, file.with_name("copy"))
    assert name_of(duplicate) == (None, None)
    assert run_once(puppet, duplicate)[0] not in (timeline, None)
    assert name_of(file) == (timeline, 2)


@pytest.mark.parametrize("copy", [shutil.copy, shutil.copy2])
def test_so_does_a_copied_pair(file, timeline, start, copy):
    crash(start(), file)
    duplicate = copy(file, file.with_name("copy"))
    copy(log_of(file), log_of(duplicate))
    assert name_of(duplicate) == (None, None)
    recover(duplicate)
    assert name_of(duplicate)[0] not in (timeline, None)


@pytest.mark.parametrize("crashes", [False, True])
def test_so_does_a_recovered_copy(file, timeline, start, crashes):
    if crashes:
        crash(start(), file)
    recover("--output", copy := file.with_name("copy"), file)
    assert name_of(copy)[0] not in (timeline, None)
    assert name_of(copy) == run_once(start(), copy)


@pytest.mark.parametrize("loss", ["damaged", "deleted"])
def test_so_does_a_file_whose_log_is_discarded(file, timeline, start, loss):
    crash(start(), file)
    if loss == "deleted":
        log_of(file).unlink()
    else:
        log_of(file).write_bytes(b"not a log")
    recover("--discard-log", file)
    assert name_of(file)[0] not in (timeline, None)


def test_so_does_a_backup_that_is_put_under_a_log_with_its_label(file, timeline, start):
    backup = shutil.copy2(file, file.with_name("backup"))
    run_once(start(), file, b"three")
    puppet = start()
    puppet.map(file).sync()
    puppet.kill()
    shutil.copy2(backup, file)
    puppet = start()
    assert run_once(puppet, file)[0] != timeline
    puppet.said("earlier file")


def test_so_does_a_writer_that_misses_the_log(file, timeline, start):
    crash(start(), file)
    log_of(file).unlink()
    puppet = start()
    assert run_once(puppet, file)[0] != timeline
    puppet.said("missing")


@pytest.mark.parametrize("mode", ["r+b", "ab"])
def test_so_does_a_write_from_outside(file, timeline, puppet, mode):
    before = file.stat().st_mtime_ns
    while file.stat().st_mtime_ns == before:  # The kernel's clock may tick only every 10 ms.
        with file.open(mode) as stream:
            stream.write(b"outside")
    assert name_of(file) == (None, None)
    assert run_once(puppet, file)[0] != timeline


def test_so_does_a_write_from_outside_during_a_run(file, timeline, puppet):
    mapping = puppet.map(file)
    write_from_outside(file, b"them", 0)
    mapping.close()
    puppet.said(file.name, "without Snapshot")
    assert run_once(puppet, file)[0] != timeline


def test_without_attributes_each_run_is_a_timeline(folder, puppet):
    need_root()
    subprocess.run(["mount", "-t", "ramfs", "ramfs", folder], check=True)
    try:
        file = new_file(folder / "data")
        names = {run_once(puppet, file, b"%d" % number) for number in range(3)}
        assert (len(names), name_of(file)) == (3, (None, None))
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)
