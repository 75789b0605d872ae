"""Rollback, relaxed commits and per-thread commits."""

import errno
import mmap

import pytest

from support.files import SIZE, after_kill, holding
from support.puppet import PAGE, READ_WRITE, RELAXED, THREAD, fails_with


@pytest.mark.parametrize("call", ["snapshot_commit", "snapshot_rollback", "snapshot_mark"])
def test_an_address_that_is_not_managed_is_an_error_in_words(puppet, call):
    address = puppet.mmap(0, PAGE, READ_WRITE, mmap.MAP_SHARED | mmap.MAP_ANONYMOUS, -1, 0)
    assert puppet.last_error() == ""
    with fails_with(errno.EINVAL):
        getattr(puppet, call)(address, 1)
    assert "managed" in puppet.last_error()
    assert puppet.last_error(thread=1) == ""
    assert len(puppet.messages()) <= 1


def test_an_unknown_flag_commits_nothing(file, puppet):
    mapping = puppet.map(file)
    mapping.store(b"lost")
    with fails_with(errno.EINVAL):
        puppet.snapshot_commit(mapping.address, 64)
    assert len(puppet.messages()) <= 1
    assert after_kill(puppet, file) == holding()


@pytest.mark.parametrize("tracking", ["auto", "compiler", "pages", "verify"])
@pytest.mark.parametrize("flags", [0, RELAXED])
def test_rollback_returns_every_threads_changes_to_the_last_commit(file, start, tracking, flags):
    puppet = start(SNAPSHOT_TRACKING=tracking)
    mapping = puppet.map(file)
    mapping.store(b"kept")
    puppet.snapshot_commit(mapping.address, flags)
    mapping.store(b"dropped", 2)
    mapping.store(b"dropped", PAGE, thread=1)
    puppet.pwrite(mapping.fd, b"dropped", 7, SIZE)
    mapping.rollback()
    assert mapping.load() == puppet.read_file(file) == holding(b"kept")
    mapping.commit(b" too", 4)
    assert after_kill(puppet, file) == holding(b"kept too")


def test_rollback_undoes_a_write_by_uninstrumented_code(file, puppet):
    mapping = puppet.map(file)
    puppet.outsider_fill(mapping.address, ord("x"), SIZE)
    mapping.rollback()
    assert mapping.load() == holding()


def test_rollback_reaches_stores_to_a_part_that_was_unmapped(file, puppet):
    low, high = puppet.map(file, PAGE), puppet.map(file, PAGE, offset=PAGE)
    high.store(b"dropped")
    high.unmap()
    low.rollback()
    assert puppet.map(file, PAGE, offset=PAGE).load() == holding(size=PAGE)


@pytest.mark.parametrize("tracking", ["auto", "pages"])
def test_relaxed_commits_survive_a_kill(file, start, tracking):
    puppet = start(SNAPSHOT_TRACKING=tracking)
    mapping = puppet.map(file)
    # The second commit puts back what the data file still holds.
    for data in (b"one two", b"...", b".1"):
        mapping.store(data)
        puppet.snapshot_commit(mapping.address, RELAXED)
    mapping.store(b"lost")
    assert after_kill(puppet, file) == holding(b".1. two")


def test_relaxed_commits_are_in_the_file_after_an_orderly_end(file, start):
    puppet = start(SNAPSHOT_DURABILITY="relaxed")
    puppet.map(file).commit(b"kept")
    assert puppet.end("exit", 0) == 0
    assert file.read_bytes() == holding(b"kept")


@pytest.mark.parametrize("flags", [THREAD, THREAD | RELAXED])
def test_a_thread_commits_its_own_bytes_of_a_shared_word(file, start, flags):
    puppet = start(SNAPSHOT_TRACKING="auto")
    mapping = puppet.map(file)
    for offset, thread in enumerate([1, 2, 3, 1, 2, 3]):
        mapping.store(b"%d" % thread, offset, thread)
    puppet.snapshot_commit(mapping.address, flags, thread=1)
    puppet.snapshot_commit(mapping.address, flags, thread=3)
    assert after_kill(puppet, file) == holding(b"1.31.3")


def test_thread_and_whole_file_commits_follow_each_other(file, start):
    puppet = start(SNAPSHOT_TRACKING="auto")
    mapping = puppet.map(file)
    mapping.commit(b"aaaa")
    mapping.store(b"2", 5, thread=2)
    mapping.store(b"11", thread=1)
    puppet.snapshot_commit(mapping.address, THREAD, thread=1)
    mapping.commit(b"b")
    mapping.store(b"1", 3, thread=1)
    puppet.snapshot_commit(mapping.address, THREAD, thread=1)
    assert after_kill(puppet, file) == holding(b"b1a1.2")


def test_page_tracking_refuses_a_thread_commit(file, start):
    puppet = start(SNAPSHOT_TRACKING="pages")
    mapping = puppet.map(file)
    mapping.store(b"lost")
    with fails_with(errno.ENOTSUP):
        puppet.snapshot_commit(mapping.address, THREAD)
    assert "SNAPSHOT_THREAD" in puppet.last_error()
    assert len(puppet.messages()) <= 1
    assert after_kill(puppet, file) == holding()


def test_a_thread_commit_is_refused_rather_than_miss_an_unseen_write(file, start):
    puppet = start(SNAPSHOT_TRACKING="auto")
    mapping = puppet.map(file)
    puppet.outsider_fill(mapping.address, ord("x"), 3)
    with fails_with(errno.ENOTSUP):
        puppet.snapshot_commit(mapping.address, THREAD)
    puppet.said(file.name, "SNAPSHOT_THREAD")
    mapping.sync()
    assert after_kill(puppet, file) == holding(b"xxx")
