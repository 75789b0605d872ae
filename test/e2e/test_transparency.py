"""The same random calls give the same results with Snapshot and without it."""

import dataclasses
import mmap
import os
import random

import pytest

from support.files import SIZE, after_kill, new_file
from support.process import preloading
from support.puppet import (
    FALLOC_KEEP_SIZE,
    FALLOC_PUNCH_HOLE,
    MREMAP_MAYMOVE,
    MS_SYNC,
    PAGE,
    READ_WRITE,
    Buffer,
)

PAGES = 12
LIMIT = PAGES * PAGE


@dataclasses.dataclass
class Pair:
    """An argument that differs between the twins."""

    plain: object
    protected: object

    def __add__(self, offset):
        return Pair(self.plain + offset, self.protected + offset)


@dataclasses.dataclass
class Window:
    """A mapping of `pages` of the file. No two overlap."""

    address: Pair
    pages: range

    @property
    def length(self):
        return len(self.pages) * PAGE


class Twins:
    """Two puppets, each with a file of its own. Each `do_` method is one random step for both."""

    def __init__(self, puppets, paths, seed):
        self.puppets = puppets
        self.paths = paths
        self.rng = random.Random(seed)
        self.history = []
        self.windows = []
        # This descriptor stays open, so that no close is the last.
        self.anchor = self.both("open", paths, os.O_RDWR)
        self.descriptors = [self.anchor]
        self.do_mmap()
        self.committed = paths.plain.read_bytes()

    def outcomes(self, name, arguments):
        self.history.append((name, [a if isinstance(a, int | Pair) else "…" for a in arguments]))
        for side in ("plain", "protected"):
            puppet = getattr(self.puppets, side)
            own = [getattr(a, side) if isinstance(a, Pair) else a for a in arguments]
            try:
                yield getattr(puppet, name)(*own), puppet.output
            except OSError as error:
                yield os.strerror(error.errno), None

    def same(self, name, *arguments):
        plain, protected = self.outcomes(name, arguments)
        assert protected == plain, self.history[-30:]

    def both(self, name, *arguments):
        """For a call that succeeds with an address or a descriptor."""
        results = [result for result, _ in self.outcomes(name, arguments)]
        assert all(isinstance(result, int) for result in results), (results, self.history[-30:])
        return Pair(*results)

    def descriptor(self):
        return self.rng.choice(self.descriptors)

    def offset(self):
        near_a_page = self.rng.randrange(PAGES) * PAGE + self.rng.choice([-1, 0, 0, 1])
        return self.rng.choice([near_a_page, self.rng.randrange(LIMIT)])

    def length(self):
        return self.rng.randrange(self.rng.choice([9, 200, 2 * PAGE]))

    def span(self):
        """The address and length of some mapped bytes inside the file. There may be none."""
        size = self.paths.plain.stat().st_size
        windows = [window for window in self.windows if window.pages.start * PAGE < size]
        if not windows:
            return Buffer(0), 0
        window = self.rng.choice(windows)
        usable = min(window.length, size - window.pages.start * PAGE)
        start = self.rng.randrange(usable)
        return window.address + start, min(self.length(), usable - start)

    def free_run(self, first):
        """How many pages from `first` on are in no window."""
        taken = {page for window in self.windows for page in window.pages} | {PAGES}
        return min(page for page in taken if page >= first) - first

    def do_store(self):
        address, length = self.span()
        self.same(self.rng.choice(["store", "memcpy"]), address, self.rng.randbytes(length), length)

    def do_load(self):
        address, length = self.span()
        self.same("memcpy", Buffer(length), address, length)

    def do_read(self):
        name, length = self.rng.choice(["read", "readv", "pread", "preadv"]), self.length()
        self.same(name, self.descriptor(), Buffer(length), length, self.offset())

    def do_write(self):
        name, length = self.rng.choice(["write", "writev", "pwrite", "pwritev"]), self.length()
        self.same(name, self.descriptor(), self.rng.randbytes(length), length, self.offset())

    def do_lseek(self):
        whence = self.rng.choice([os.SEEK_SET, os.SEEK_CUR, os.SEEK_END])
        self.same("lseek", self.descriptor(), self.offset() - whence * LIMIT // 2, whence)

    def do_stat(self):
        self.same("fstat", self.descriptor())
        self.same("stat", self.paths)

    def do_ftruncate(self):
        self.same("ftruncate", self.descriptor(), self.offset())

    def do_fallocate(self):
        mode = self.rng.choice([0, FALLOC_KEEP_SIZE, FALLOC_KEEP_SIZE | FALLOC_PUNCH_HOLE])
        self.same("fallocate", self.descriptor(), mode, self.offset(), self.length())

    def do_open_or_close(self):
        if len(self.descriptors) > 4:
            self.same("close", self.descriptors.pop(self.rng.randrange(1, 5)))
        elif self.rng.random() < 0.3:
            self.descriptors.append(self.both("dup", self.descriptor()))
        else:
            flags = self.rng.choice([os.O_RDWR, os.O_RDWR | os.O_APPEND, os.O_RDONLY, os.O_WRONLY])
            self.descriptors.append(self.both("open", self.paths, flags))

    def do_mmap(self):
        first = self.rng.randrange(PAGES)
        if room := self.free_run(first):
            count = self.rng.randint(1, room)
            arguments = count * PAGE, READ_WRITE, mmap.MAP_SHARED, self.anchor, first * PAGE
            self.windows.append(
                Window(self.both("mmap", 0, *arguments), range(first, first + count))
            )

    def do_munmap(self):
        if self.windows:
            window = self.windows.pop(self.rng.randrange(len(self.windows)))
            first, last = sorted(self.rng.sample(range(len(window.pages) + 1), 2))
            self.same("munmap", window.address + first * PAGE, (last - first) * PAGE)
            before = Window(window.address, window.pages[:first])
            after = Window(window.address + last * PAGE, window.pages[last:])
            self.windows += [rest for rest in (before, after) if rest.pages]

    def do_mremap(self):
        if self.windows:
            window = self.rng.choice(self.windows)
            count = self.rng.randint(1, len(window.pages) + self.free_run(window.pages.stop))
            arguments = window.address, window.length, count * PAGE, MREMAP_MAYMOVE
            window.address = self.both("mremap", *arguments)
            window.pages = range(window.pages.start, window.pages.start + count)

    def do_madvise(self):
        if self.windows:
            window = self.rng.choice(self.windows)
            self.same("madvise", window.address, window.length, mmap.MADV_DONTNEED)

    def do_a_step_while_protected(self):
        if self.windows:
            window = self.rng.choice(self.windows)
            self.same("mprotect", window.address, PAGE, self.rng.choice([0, mmap.PROT_READ]))
            self.rng.choice([self.do_read, self.do_write, self.do_ftruncate, self.do_commit])()
            self.same("mprotect", window.address, PAGE, READ_WRITE)

    def do_commit(self):
        if self.windows and self.rng.random() < 0.5:
            self.same("msync", self.rng.choice(self.windows).address, PAGE, MS_SYNC)
        else:
            self.same("fsync", self.descriptor())
        self.committed = self.paths.plain.read_bytes()

    def play(self, count):
        steps = [getattr(self, name) for name in dir(self) if name.startswith("do_")]
        steps += [self.do_store, self.do_load, self.do_read] * 2
        for _ in range(count):
            self.rng.choice(steps)()
        self.same("pread", self.anchor, Buffer(2 * LIMIT), 2 * LIMIT, 0)


@pytest.mark.parametrize("mode", ["default", "pages", "relaxed", "preloaded"])
@pytest.mark.parametrize("seed", range(6))
def test_random_calls_give_the_same_results_and_the_same_file(folder, start, mode, seed):
    paths = Pair(new_file(folder / "plain", 2 * SIZE), new_file(folder / "protected", 2 * SIZE))
    settings = {
        "default": {},
        "pages": {"SNAPSHOT_TRACKING": "pages"},
        "relaxed": {"SNAPSHOT_DURABILITY": "relaxed"},
        "preloaded": {"plain": True, "SNAPSHOT_TRACKING": "auto", **preloading(paths.protected)},
    }
    puppet = start(**settings[mode])
    twins = Twins(Pair(start(plain=True), puppet), paths, f"{mode} {seed}")
    twins.play(600)
    if seed % 2:
        assert after_kill(puppet, paths.protected) == twins.committed
    else:
        assert puppet.end("exit", 0) == 0
        assert paths.protected.read_bytes() == paths.plain.read_bytes()
