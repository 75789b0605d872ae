"""Locks, advice, protection and private mappings act on a managed file as on a plain one."""

import ctypes
import errno
import fcntl
import mmap
import os
import resource
import signal
import struct
from pathlib import Path

import pytest

from support.files import SIZE, after_kill, holding, new_file
from support.needs import need, need_root
from support.process import preloading
from support.puppet import (
    MAP_FIXED,
    MREMAP_FIXED,
    MREMAP_MAYMOVE,
    MS_INVALIDATE,
    MS_SYNC,
    NOBODY,
    PAGE,
    READ_WRITE,
    Buffer,
    Mapping,
    fails_with,
)

MIB = 1 << 20
ANONYMOUS = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
FREE_ADDRESS = 0x2000_0000_0000
MAP_SHARED_VALIDATE, MAP_LOCKED, MAP_SYNC = 3, 0x2000, 0x80000
MCL_CURRENT, MCL_FUTURE = 1, 2
DONTNEED_LOCKED, POPULATE_WRITE, GUARD_INSTALL, GUARD_REMOVE = 24, 23, 102, 103
SHM_REMAP = 0o40000


@pytest.fixture(params=["recompiled", "preloaded"])
def puppet(request, start, folder):
    return start() if request.param == "recompiled" else start(plain=True, **preloading(folder))


@pytest.fixture(params=["recompiled", "preloaded"])
def private_puppet(request, start, folder):
    """One whose working copies are never shared."""
    way = {} if request.param == "recompiled" else {"plain": True, **preloading(folder)}
    return start(SNAPSHOT_SHARE="never", **way)


def map_privately(puppet, fd, length=SIZE, protection=READ_WRITE):
    return Mapping(puppet, puppet.mmap(0, length, protection, mmap.MAP_PRIVATE, fd, 0), length, fd)


def kernel_says(puppet, address, field):
    """The words of a line of /proc/PID/smaps, for the mapping that has this address."""
    is_inside = False
    for line in Path(f"/proc/{puppet.process.pid}/smaps").read_text().splitlines():
        first, *rest = line.split()
        if not first.endswith(":"):
            start, end = (int(edge, 16) for edge in first.split("-"))
            is_inside = start <= address < end
        elif is_inside and first == f"{field}:":
            return rest
    raise AssertionError("nothing is mapped there")


def flags_at(puppet, address):
    return set(kernel_says(puppet, address, "VmFlags"))


def answer(call, *arguments):
    try:
        return call(*arguments)
    except OSError as error:
        return errno.errorcode[error.errno]


@pytest.mark.parametrize("protection", [READ_WRITE, mmap.PROT_READ, 0])
def test_a_private_mapping_shows_what_is_not_committed(file, puppet, protection):
    mapping = puppet.map(file, 2 * PAGE)
    mapping.commit(b"one")
    mapping.store(b"two", 3)
    puppet.pwrite(mapping.fd, b"written", 7, SIZE - 3)
    private = map_privately(puppet, mapping.fd, SIZE + PAGE, protection)
    assert ("wr" in flags_at(puppet, private.address)) == (protection == READ_WRITE)
    puppet.mprotect(private.address, private.length, READ_WRITE)
    assert private.load() == holding(b"onetwo")[:-3] + b"written".ljust(PAGE + 3, b"\0")
    assert after_kill(puppet, file) == holding(b"one")


def test_stores_to_a_private_mapping_go_nowhere(file, puppet):
    mapping = puppet.map(file)
    mapping.store(b"kept")
    private = map_privately(puppet, mapping.fd)
    private.commit(b"mine" * (SIZE // 4))
    assert mapping.load() == holding(b"kept")
    mapping.sync()
    assert private.load(4) == b"mine"
    assert after_kill(puppet, file) == holding(b"kept")


def test_a_private_mapping_shows_nothing_that_was_cut_off(file, puppet):
    mapping = puppet.map(file)
    puppet.ftruncate(mapping.fd, 5)
    private = map_privately(puppet, mapping.fd)
    assert private.load(PAGE) == b".....".ljust(PAGE, b"\0")
    puppet.ftruncate(mapping.fd, SIZE)
    assert private.load() == map_privately(puppet, mapping.fd).load() == b".....".ljust(SIZE, b"\0")


def test_a_relaxed_commit_does_not_take_a_private_mapping_back_in_time(file, start):
    puppet = start(SNAPSHOT_DURABILITY="relaxed")
    mapping = puppet.map(file)
    mapping.store(b"stays", PAGE)
    mapping.commit(b"older")
    mapping.store(b".....")
    private = map_privately(puppet, mapping.fd)
    puppet.rename(file, file.with_name("moved"))  # This writes the commit to the file.
    assert private.load() == holding(b"stays", PAGE)


@pytest.mark.parametrize("is_older", [False, True])
def test_a_private_mapping_gets_the_present_bytes_when_it_drops_pages_or_grows(
    file, puppet, is_older
):
    fd = puppet.open(file, os.O_RDONLY)
    private = map_privately(puppet, fd, PAGE) if is_older else None
    mapping = puppet.map(file)
    private = private or map_privately(puppet, fd, PAGE)
    private.store(b"mine")
    mapping.store(b"new" * PAGE)
    puppet.madvise(private.address, PAGE, mmap.MADV_DONTNEED)
    assert private.load() == mapping.load(PAGE)
    private.store(b"mine")
    address = puppet.mremap(private.address, PAGE, SIZE, MREMAP_MAYMOVE)
    assert puppet.load(address, SIZE) == b"mine" + mapping.load(offset=4)


def test_an_untouched_private_page_shows_later_commits(file, puppet):
    private = map_privately(puppet, puppet.open(file, os.O_RDONLY))
    puppet.map(file).commit(b"kept")
    assert private.load() == holding(b"kept")


def test_a_private_mapping_copies_only_the_pages_that_differ(folder, puppet):
    mapping = puppet.map(new_file(folder / "data", 64 * PAGE))
    mapping.commit(b"x" * 32 * PAGE)
    mapping.store(b"y")
    private = map_privately(puppet, mapping.fd, mapping.length, mmap.PROT_READ)
    assert int(kernel_says(puppet, private.address, "Anonymous")[0]) << 10 == PAGE


@pytest.mark.parametrize("kind", [mmap.MAP_SHARED, MAP_SHARED_VALIDATE])
def test_map_sync_is_answered_as_by_the_kernel_and_with_a_warning(file, start, puppet, kind):
    def ask(asker):
        fd = asker.open(file, os.O_RDWR)
        return answer(asker.mmap, FREE_ADDRESS, SIZE, READ_WRITE, kind | MAP_SYNC, fd, 0)

    assert ask(puppet) == ask(start(plain=True))
    mapping = puppet.map(file)
    puppet.said(file.name, "MAP_SYNC", "cache flushes alone commit nothing")
    mapping.commit(b"kept")
    mapping.store(b"lost")
    assert after_kill(puppet, file) == holding(b"kept")


@pytest.mark.parametrize(
    "way", ["mlock", "mlock2", "locked", "current", "future", "adopted", "populate", "advice"]
)
def test_locking_or_populating_a_mapping_copies_only_what_is_written(
    engine, folder, private_puppet, way
):
    if way == "populate" and engine == "pmem":
        pytest.skip("on persistent memory it copies the pages, as test_costs.py checks")
    puppet = private_puppet
    need_root()
    size = 64 * MIB
    file = new_file(folder / "data", size)
    if way == "future":
        puppet.libc("mlockall", MCL_FUTURE)
    if way == "adopted":
        puppet.map(file, flags=MAP_LOCKED, protection=mmap.PROT_READ)
    before = puppet.memory("RssAnon")
    mapping = puppet.map(
        file, flags={"locked": MAP_LOCKED, "populate": mmap.MAP_POPULATE}.get(way, 0)
    )
    if way in ("mlock", "mlock2"):
        puppet.libc(way, mapping.address + 1, size - 1, 0)
    if way == "current":
        puppet.libc("mlockall", MCL_CURRENT)
    if way == "advice":
        puppet.madvise(mapping.address, size, POPULATE_WRITE)
    assert int(kernel_says(puppet, mapping.address, "Rss")[0]) << 10 == size
    assert ("lo" in flags_at(puppet, mapping.address)) == (way not in ("populate", "advice"))
    for page in range(16):
        mapping.store(b"kept", page * PAGE)
    mapping.sync()
    assert puppet.memory("RssAnon") - before < size // 4
    assert after_kill(puppet, file) == holding(holding(b"kept", size=PAGE) * 16, size=size)


@pytest.mark.parametrize("share", ["never", "always"])
def test_a_store_to_a_locked_page_that_is_not_in_the_cache_is_found(disk_folder, start, share):
    file = new_file(disk_folder / "data")
    puppet = start(SNAPSHOT_TRACKING="pages", SNAPSHOT_SHARE=share)
    mapping = puppet.map(file)
    mapping.commit(b"one")
    puppet.libc("mlock2", mapping.address + 2 * PAGE, PAGE, 1)  # MLOCK_ONFAULT
    mapping.sync()
    with file.open() as cached:
        os.posix_fadvise(cached.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    mapping.commit(b"two", 2 * PAGE)
    assert after_kill(puppet, file) == holding(holding(b"one", size=2 * PAGE) + b"two")


def test_mlockall_locks_other_memory_outright(file, puppet):
    need_root()
    other = puppet.mmap(0, SIZE, READ_WRITE, mmap.MAP_SHARED | mmap.MAP_ANONYMOUS, -1, 0)
    mapping = puppet.map(file)
    puppet.libc("mlockall", MCL_CURRENT | MCL_FUTURE)
    later = puppet.mmap(0, SIZE, READ_WRITE, mmap.MAP_SHARED | mmap.MAP_ANONYMOUS, -1, 0)
    for address in (other, later):
        assert int(kernel_says(puppet, address, "Locked")[0]) << 10 == SIZE
    puppet.libc("munlockall")
    puppet.madvise(mapping.address, SIZE, mmap.MADV_DONTNEED)
    mapping.unmap()
    assert "lo" not in flags_at(puppet, puppet.map(file).address)


def test_the_limit_on_locked_memory_counts_only_what_the_program_maps(folder, puppet):
    need_root()
    folder.chmod(0o777)
    file = new_file(folder / "data", 16 * MIB)
    os.chown(file, NOBODY, NOBODY)
    resource.prlimit(puppet.process.pid, resource.RLIMIT_MEMLOCK, (4 * MIB, 4 * MIB))
    puppet.become(NOBODY)
    with fails_with(errno.EAGAIN):
        puppet.map(file, flags=MAP_LOCKED)
    puppet.libc("mlockall", MCL_FUTURE)
    with fails_with(errno.EAGAIN):
        puppet.map(file)
    mapping = puppet.map(file, PAGE)
    puppet.pwrite(mapping.fd, b"kept", 4, 8 * MIB)
    mapping.sync()
    assert after_kill(puppet, file) == holding(b"kept", 8 * MIB, 16 * MIB)


def test_locks_and_advice_follow_mremap_and_end_with_munmap(file, puppet):
    lasting = {"lo", "dc", "dd", "rr"}
    mapping = puppet.map(file, PAGE, flags=MAP_LOCKED)
    for advice in (mmap.MADV_DONTFORK, mmap.MADV_DONTDUMP, mmap.MADV_RANDOM):
        puppet.madvise(mapping.address, PAGE, advice)
    mapping.store(b"kept")
    puppet.mremap(mapping.address, PAGE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, FREE_ADDRESS)
    assert lasting <= flags_at(puppet, FREE_ADDRESS) & flags_at(puppet, FREE_ADDRESS + PAGE)
    puppet.munmap(FREE_ADDRESS, SIZE)
    assert puppet.memory("VmLck") == 0
    again = puppet.map(file)
    assert not lasting & flags_at(puppet, again.address)
    assert again.load() == holding(b"kept")


@pytest.mark.parametrize("route", ["madvise", "posix_madvise", "process_madvise"])
def test_any_advice_is_answered_as_by_the_kernel_and_loses_nothing(file, start, puppet, route):
    def advise(mapping, advice):
        caller, arguments = mapping.puppet, (mapping.address, SIZE)
        if route == "process_madvise":
            process = caller.libc("pidfd_open", caller.process.pid, 0)
            arguments = process, struct.pack("PN", *arguments), 1
        return answer(caller.libc, route, *arguments, advice, 0)

    plain = start(plain=True).map(new_file(file.with_name("plain")))
    mapping = puppet.map(file)
    mapping.commit(b"one")
    mapping.store(b"two", 3)
    # Whether MADV_COLLAPSE succeeds depends on the addresses, and 100 and 101 poison memory.
    for advice in [*range(9), *range(10, 25), *range(26, 40), GUARD_INSTALL, GUARD_REMOVE, 104]:
        assert advise(mapping, advice) == advise(plain, advice), advice
    advise(mapping, 25)
    assert mapping.load() == holding(b"onetwo")
    mapping.sync()
    assert after_kill(puppet, file) == holding(b"onetwo")


def test_a_guard_faults_and_keeps_the_stores_under_it(file, puppet):
    mapping = puppet.map(file)
    mapping.store(b"kept")
    need(answer(puppet.madvise, mapping.address, PAGE, GUARD_INSTALL) == 0, "Linux 6.15")
    puppet.mprotect(mapping.address, SIZE, READ_WRITE)
    mapping.sync()
    assert puppet.end("store", mapping.address, b"x", 1) == -signal.SIGSEGV
    assert after_kill(puppet, file) == holding(b"kept")


def test_advice_goes_on_past_a_gap(file, puppet):
    mapping = puppet.map(file)
    puppet.munmap(mapping.address + PAGE, PAGE)
    with fails_with(errno.ENOMEM):
        puppet.madvise(mapping.address, SIZE, mmap.MADV_REMOVE)
    assert puppet.read_file(file) == bytes(PAGE) + b"." * PAGE + bytes(2 * PAGE)


@pytest.mark.parametrize("is_older", [False, True])
def test_a_mapping_of_a_read_only_descriptor_cannot_change_the_file(file, puppet, is_older):
    def map_read_only():
        fd = puppet.open(file, os.O_RDONLY)
        return puppet.mmap(0, PAGE, mmap.PROT_READ, mmap.MAP_SHARED, fd, 0)

    address = map_read_only() if is_older else None
    writable = puppet.map(file, PAGE, offset=PAGE)
    address = address or map_read_only()
    with fails_with(errno.EACCES):
        puppet.mprotect(address, PAGE, READ_WRITE)
    with fails_with(errno.EACCES):
        puppet.madvise(address, PAGE, mmap.MADV_REMOVE)
    writable.sync()
    assert after_kill(puppet, file) == holding()


def test_a_locked_mapping_refuses_to_lose_pages(file, puppet):
    mapping = puppet.map(file, flags=MAP_LOCKED)
    mapping.store(b"kept")
    for advice in (mmap.MADV_REMOVE, mmap.MADV_DONTNEED):
        with fails_with(errno.EINVAL):
            puppet.madvise(mapping.address, SIZE, advice)
    puppet.madvise(mapping.address, SIZE, DONTNEED_LOCKED)
    with fails_with(errno.EBUSY):
        puppet.msync(mapping.address, SIZE, MS_SYNC | MS_INVALIDATE)
    assert mapping.load() == holding(b"kept")


def test_a_child_that_lacks_the_mapping_reads_the_file(file, puppet):
    mapping = puppet.map(file)
    mapping.commit(b"kept")
    puppet.madvise(mapping.address, PAGE, mmap.MADV_DONTFORK)
    assert puppet.fork() == 0
    assert puppet.read_file(file) == holding(b"kept")
    with fails_with(errno.ENOMEM):
        puppet.libc("mincore", mapping.address, PAGE, Buffer(1))
    assert puppet._exit(0) == 0


def test_a_protection_key_guards_a_mapping_that_still_commits(file, puppet):
    no_access = 1
    key = answer(puppet.libc, "pkey_alloc", 0, 0)
    if not isinstance(key, int):
        pytest.skip("the processor has no protection keys")
    mapping = puppet.map(file)
    puppet.libc("pkey_mprotect", mapping.address, SIZE, READ_WRITE, key)
    mapping.store(b"one")
    puppet.libc("pkey_set", key, no_access)
    puppet.pwrite(mapping.fd, b"two", 3, 3)
    mapping.sync()
    assert puppet.end("store", mapping.address, b"x", 1) == -signal.SIGSEGV
    assert after_kill(puppet, file) == holding(b"onetwo")


def test_protecting_one_of_two_mappings_with_one_address_is_warned_of(file, private_puppet):
    puppet = private_puppet
    puppet.map(file)
    puppet.mprotect(puppet.map(file).address, SIZE, mmap.PROT_READ)
    puppet.said(file.name, "every mapping of these pages")


@pytest.mark.parametrize("is_older", [False, True])
def test_a_lock_lasts_until_the_last_page_of_its_descriptor_is_unmapped(file, puppet, is_older):
    def is_locked():
        with file.open() as other:
            return answer(fcntl.flock, other, fcntl.LOCK_EX | fcntl.LOCK_NB) is not None

    if not is_older:
        puppet.map(file, PAGE, offset=3 * PAGE)
    mapping = puppet.map(file, PAGE, protection=mmap.PROT_READ)
    puppet.flock(mapping.fd, fcntl.LOCK_EX)
    puppet.close(mapping.fd)
    if is_older:
        puppet.map(file, PAGE, offset=3 * PAGE)
    address = puppet.mremap(mapping.address, PAGE, 3 * PAGE, MREMAP_MAYMOVE)
    for page in (1, 0, 2):
        assert is_locked()
        puppet.munmap(address + page * PAGE, PAGE)
    assert not is_locked()


def test_a_fixed_mapping_that_fails_replaces_nothing(file, puppet):
    mapping = puppet.map(file)
    mapping.store(b"kept")
    with fails_with(errno.EBADF):
        puppet.mmap(mapping.address, SIZE, READ_WRITE, mmap.MAP_PRIVATE | MAP_FIXED, 99, 0)
    other = puppet.mmap(0, PAGE, READ_WRITE, ANONYMOUS, -1, 0)
    with fails_with(errno.EINVAL):
        puppet.mremap(other, PAGE, PAGE, MREMAP_FIXED, mapping.address)
    assert mapping.load() == holding(b"kept")


def test_remap_file_pages_shows_another_part_of_the_file(file, private_puppet):
    puppet = private_puppet
    mapping = puppet.map(file, 2 * PAGE)
    mapping.store(b"one")
    with fails_with(errno.ENOTSUP):
        puppet.libc("remap_file_pages", mapping.address, PAGE, 0, 1, 0)
    puppet.said(file.name, "second address")
    puppet.libc("remap_file_pages", mapping.address, PAGE, 0, 3, 0)
    mapping.store(b"two")
    puppet.msync(mapping.address, PAGE, MS_SYNC)
    assert after_kill(puppet, file) == holding(b"one", size=3 * PAGE) + holding(b"two", size=PAGE)


def test_a_segment_attached_over_a_mapping_stays_out_of_the_file(file, puppet):
    mapping = puppet.map(file)
    mapping.store(b"kept")
    libc = ctypes.CDLL(None)
    segment = libc.shmget(0, PAGE, 0o600)
    try:
        puppet.libc_long("shmat", segment, mapping.address, SHM_REMAP)
    finally:
        libc.shmctl(segment, 0, None)  # It goes once it is detached.
    mapping.store(b"other")
    puppet.fsync(mapping.fd)
    assert after_kill(puppet, file) == holding(b"kept")


def test_a_mapping_that_the_kernel_holds_in_pieces_is_unmapped_with_its_stores(folder, start):
    file = new_file(folder / "data", 0)
    puppet = start(SNAPSHOT_TRACKING="pages")
    mapping = puppet.map(file, 64 * PAGE)
    puppet.ftruncate(mapping.fd, 64 * PAGE)
    mapping.commit(b"one", 60 * PAGE)
    mapping.store(b"two", 60 * PAGE + 3)
    mapping.unmap()
    puppet.fsync(mapping.fd)
    assert after_kill(puppet, file) == bytes(60 * PAGE) + b"onetwo".ljust(4 * PAGE, b"\0")
