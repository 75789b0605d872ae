"""A full disk or a failed flush is an error that names the file, and what was committed stays."""

import errno
import subprocess

import pytest

from support.disk import MIB, fill_up, free, new_disk
from support.files import SIZE, after_kill, holding, new_file, recovered
from support.needs import need_root
from support.puppet import SYS_FDATASYNC, SYS_FSYNC, fails_with


@pytest.fixture
def small_folder(engine, folder):
    """The top of a file system of 16 MiB."""
    need_root()
    if engine == "file":
        with new_disk(16 * MIB) as disk:
            yield disk.root
    else:
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", folder], check=True)
        yield folder
        subprocess.run(["umount", "--lazy", folder], check=True)


def test_a_commit_larger_than_the_disk_is_enospc(start):
    puppet = start()
    with new_disk(16 * MIB) as disk:
        file = disk.root / "data"
        mapping = puppet.create(file, 64 * MIB)
        mapping.commit(b"kept")
        puppet.memset(mapping.address, ord("x"), 64 * MIB)
        with fails_with(errno.ENOSPC):
            mapping.sync()
        puppet.said(file.name, "No space")
        assert puppet.count(mapping.address, ord("x"), 64 * MIB) == 64 * MIB

        mapping.rollback()
        mapping.commit(b" too", 4)
        assert after_kill(puppet, file) == b"kept too".ljust(64 * MIB, b"\0")


@pytest.mark.parametrize("then", ["retry", "crash"])
def test_changes_wait_for_space(small_folder, puppet, then):
    file = small_folder / "data"
    mapping = puppet.create(file, 2 * MIB)
    mapping.commit(b"kept")
    puppet.memset(mapping.address, ord("x"), 2 * MIB)
    ballast = fill_up(small_folder)
    for _ in range(2):
        with fails_with(errno.ENOSPC):
            mapping.sync()
    assert file.name in puppet.messages()[0]
    if then == "retry":
        free(ballast)
        mapping.sync()
    expected = b"x" * 2 * MIB if then == "retry" else b"kept".ljust(2 * MIB, b"\0")
    assert after_kill(puppet, file) == expected


def test_mmap_on_a_full_disk_fails_with_a_message(small_folder, puppet):
    file = new_file(small_folder / "data")
    ballast = fill_up(small_folder)
    with fails_with(errno.ENOSPC):
        puppet.map(file)
    puppet.said(file.name, "No space")
    free(ballast)
    puppet.map(file).commit(b"kept")
    assert after_kill(puppet, file) == holding(b"kept")


def test_a_full_disk_at_exit_changes_the_status(small_folder, puppet):
    file = new_file(small_folder / "data", 4 * MIB)
    puppet.memset(puppet.map(file).address, ord("x"), 4 * MIB)
    fill_up(small_folder)
    status = puppet.end("exit", 0)
    # A log that was made with room for all this needs no more space.
    assert bool(puppet.messages()) == (status != 0)
    assert recovered(file) == (holding(size=4 * MIB) if status else b"x" * 4 * MIB)


@pytest.mark.parametrize("media", ["file", "pmem"])
def test_a_failed_flush_refuses_later_commits(disk_folder, start, media):
    file = new_file(disk_folder / "data")
    puppet = start(SNAPSHOT_MEDIA=media)
    mapping = puppet.map(file)
    mapping.commit(b"old")
    puppet.memset(mapping.address, ord("n"), SIZE)
    puppet.forbid(SYS_FSYNC, errno.EIO, thread=1)
    puppet.forbid(SYS_FDATASYNC, errno.EIO, thread=1)
    with fails_with(errno.EIO):
        mapping.sync(thread=1)
    puppet.said(file.name, "Input/output error")
    # Flushes still work on the main thread, as they seem to after a real error.
    with fails_with(errno.EIO):
        mapping.sync()
    with fails_with(errno.EIO):
        puppet.fsync(mapping.fd)
    puppet.messages()
    assert after_kill(puppet, file) in (holding(b"old"), b"n" * SIZE)
