"""Which writes each tracking mode sees."""

import errno
import platform

import pytest

from support.files import SIZE, after_kill, holding
from support.puppet import PAGE, SYS_USERFAULTFD

OFFSET = PAGE + 904
WRITTEN = holding(b"xxx", OFFSET)
SEEN_BY = {
    "store": ["auto", "compiler", "pages", "verify"],
    "memset": ["auto", "compiler", "pages", "verify"],
    "outsider_fill": ["auto", "pages"],
    "outsider_fill_span": ["pages"],
}


def write(mapping, how):
    data = b"xxx" if how == "store" else ord("x")
    getattr(mapping.puppet, how)(mapping.address + OFFSET, data, 3)


@pytest.mark.parametrize(("how", "mode"), [(how, mode) for how in SEEN_BY for mode in SEEN_BY[how]])
def test_a_mode_sees_a_write(file, start, how, mode):
    puppet = start(SNAPSHOT_TRACKING=mode)
    mapping = puppet.map(file)
    write(mapping, how)
    mapping.sync()
    assert after_kill(puppet, file) == WRITTEN


def test_compiler_tracking_does_not_see_uninstrumented_code(file, start):
    puppet = start(SNAPSHOT_TRACKING="compiler")
    mapping = puppet.map(file)
    write(mapping, "outsider_fill_span")
    mapping.sync()
    assert after_kill(puppet, file) == holding()


def test_verbose_names_the_callee_that_costs_a_page_scan(file, start):
    puppet = start(SNAPSHOT_TRACKING="auto", SNAPSHOT_VERBOSE=1)
    mapping = puppet.map(file)
    puppet.said(file)
    mapping.commit(b"no scan")
    assert puppet.messages() == []
    for _ in range(2):
        write(mapping, "outsider_fill")
        mapping.sync()
    puppet.said("outsider_fill")


@pytest.mark.parametrize("how", ["outsider_fill", "outsider_fill_span"])
def test_verify_makes_a_commit_whole_and_reports_the_offset(file, start, how):
    puppet = start(SNAPSHOT_TRACKING="verify")
    mapping = puppet.map(file)
    write(mapping, how)
    mapping.sync()
    puppet.said(file.name, OFFSET)
    mapping.sync()
    assert after_kill(puppet, file) == WRITTEN


@pytest.mark.parametrize("mode", ["auto", "compiler", "verify"])
def test_snapshot_mark_adds_an_unseen_write(file, start, mode):
    puppet = start(SNAPSHOT_TRACKING=mode)
    mapping = puppet.map(file)
    write(mapping, "outsider_fill_span")
    puppet.snapshot_mark(mapping.address + OFFSET, 3)
    mapping.sync()
    assert after_kill(puppet, file) == WRITTEN


@pytest.mark.parametrize("end", ["close", "exit"])
def test_the_audit_commits_and_reports_an_unseen_write(file, start, end):
    puppet = start(SNAPSHOT_TRACKING="auto")
    mapping = puppet.map(file)
    write(mapping, "outsider_fill_span")
    mapping.sync()
    mapping.close() if end == "close" else puppet.end("exit", 0)
    puppet.said(file.name, OFFSET, "snapshot_mark")
    assert file.read_bytes() == WRITTEN


@pytest.mark.parametrize("userfaultfd", ["allowed", "forbidden"])
def test_page_tracking_sees_a_page_written_again_and_again(file, start, userfaultfd):
    puppet = start(SNAPSHOT_TRACKING="pages")
    if userfaultfd == "forbidden":
        puppet.forbid(SYS_USERFAULTFD, errno.EPERM)
    mapping = puppet.map(file)
    for byte in b"abc":
        puppet.outsider_fill_span(mapping.address + 1, byte, SIZE - 1)
        mapping.sync()
    puppet.outsider_fill_span(mapping.address, ord("x"), SIZE)
    assert after_kill(puppet, file) == holding(b"c" * (SIZE - 1), 1)


MUTEX = 64
MUTEX_SIZE = 48 if platform.machine() == "aarch64" else 40


@pytest.mark.parametrize("mode", ["auto", "compiler", "pages", "verify"])
@pytest.mark.parametrize("end", ["kill", "exit"])
def test_a_mutex_in_the_file_is_never_committed_as_held(file, start, mode, end):
    puppet = start(SNAPSHOT_TRACKING=mode)
    mapping = puppet.map(file)
    puppet.mutex_init(mapping.address + MUTEX)
    puppet.mutex_lock(mapping.address + MUTEX, thread=1)
    mapping.commit(b"kept", MUTEX + MUTEX_SIZE)
    puppet.kill() if end == "kill" else puppet.end("exit", 0)

    reopened = start().map(file)
    assert reopened.load(4, MUTEX + MUTEX_SIZE) == b"kept"
    reopened.puppet.mutex_trylock(reopened.address + MUTEX)


@pytest.mark.parametrize("mode", ["auto", "pages"])
def test_the_bytes_of_a_mutex_can_be_reused_for_data(file, start, mode):
    puppet = start(SNAPSHOT_TRACKING=mode)
    mapping = puppet.map(file)
    for call in (puppet.mutex_init, puppet.mutex_lock, puppet.mutex_unlock):
        call(mapping.address + MUTEX)
    mapping.commit(b"x" * MUTEX_SIZE, MUTEX)
    assert after_kill(puppet, file) == holding(b"x" * MUTEX_SIZE, MUTEX)


@pytest.mark.parametrize("mode", ["auto", "pages"])
def test_rollback_leaves_a_mutex_held(file, start, mode):
    puppet = start(SNAPSHOT_TRACKING=mode)
    mapping = puppet.map(file)
    puppet.mutex_init(mapping.address + MUTEX)
    mapping.sync()
    puppet.mutex_lock(mapping.address + MUTEX)
    mapping.store(b"dropped", MUTEX + MUTEX_SIZE)
    mapping.rollback()
    with pytest.raises(OSError, match="busy"):
        puppet.mutex_trylock(mapping.address + MUTEX, thread=1)
