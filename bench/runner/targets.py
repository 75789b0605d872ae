"""The goals that the figures are held against."""

import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from .plan import (
    CHURNS,
    ENFORCED,
    FOLDERS,
    FORKED_FILES,
    NARROW_LMDB,
    NO_ARCHIVER,
    READERS,
    counted,
)
from .results import GroupResult, Side
from .tables import duration, mebibytes, percent

Measure = Callable[[GroupResult], float | None]


def times(ratio: float) -> str:
    return f"{ratio:.2f}×" if ratio < 100 else f"{ratio:.0f}×"


@dataclass(frozen=True)
class Cell:
    """A target's place in a table of speeds, which has a row for a case and a column for a peer."""

    row: str
    ours: Side
    peer: str
    figure: str


@dataclass(frozen=True)
class Target:
    group: str
    label: str
    measure: Measure
    bound: float | None  # Without one, it is only a figure.
    is_ceiling: bool = False
    show: Callable[[float], str] = times
    cell: Cell | None = None


def ratio(top: Side, bottom: Side, figure: str = "ns") -> Measure:
    """The median of the rounds' ratios."""

    def measure(result: GroupResult) -> float | None:
        ratios = [dividend / divisor for dividend, divisor in result.pairs(top, bottom, figure)]
        return statistics.median(ratios) if ratios else None

    return measure


def excess(case: str) -> Measure:
    """How much longer Snapshot takes than the plain build, as the median of the rounds."""

    def measure(result: GroupResult) -> float | None:
        rounds = result.pairs((case, "Snapshot"), (case, "msync"))
        return statistics.median(ours - plain for ours, plain in rounds) if rounds else None

    return measure


def value(case: str, figure: str) -> Measure:
    return lambda result: result.median(case, "Snapshot", figure)


def speeds(
    group: str,
    peers: Sequence[str],
    bounds: Mapping[str, Sequence[float | None]],
    row: str = "{}",
    ours: str = "Snapshot",
    figure: str = "ns",
) -> Iterator[Target]:
    """`bounds` gives each case the least speed against each peer. The case replaces {} in `row`."""
    for case, least in bounds.items():
        for peer, bound in zip(peers, least, strict=True):
            cell = Cell(row.format(case), (case, ours), peer, figure)
            speed = ratio((case, peer), cell.ours, figure)
            yield Target(group, f"{cell.row}: speed against {peer}", speed, bound, cell=cell)


def slower(group: str, where: str, case: str, bound: float) -> Target:
    label = f"{where}{case}: time against plain"
    return Target(group, label, ratio((case, "Snapshot"), (case, "plain")), bound, True)


def pmem_commits() -> Iterator[Target]:
    bounds = {1: (5, 2.2), 4: (7, 3.5), 16: (12, 3.5), 64: (16, 6.5)}
    peers = ("libpmemobj", "libpmemobj actions")
    return speeds("pmem-commits", peers, {counted(n): least for n, least in bounds.items()})


def disk_commits() -> Iterator[Target]:
    bounds = {1: (1, 3.7, None, 1.1), 10: (None,) * 4, 100: (12, 14, 8, 6)}
    peers = ("msync", "LMDB", NARROW_LMDB, "SQLite")
    return speeds("disk-commits", peers, {counted(n): least for n, least in bounds.items()})


def many_threads() -> Iterator[Target]:
    return speeds("many-threads", ["RocksDB"], {"16 threads": [1.5]})


def other_commits() -> Iterator[Target]:
    case = "pmem, 1 update"
    label = "`SNAPSHOT_THREAD`, 1 update on pmem: time against a whole-file commit"
    yield Target("threads", label, ratio((case, "1 thread"), (case, "whole file")), 1.6, True)
    for count in (1, 16):
        case = f"pmem, {counted(count)}"
        label = f"`SNAPSHOT_THREAD`, {counted(count)} on pmem: speed of two threads against one"
        yield Target("threads", label, ratio((case, "1 thread"), (case, "2 threads")), 1.7)
    label = "Page tracking, 1 page on pmem"  # The goal is half of the first release's 12.7 µs.
    yield Target("tracking", label, lambda r: r.median("1 update", "pages"), 6350, True, duration)
    label = "Page tracking, 4 pages of 1 GiB on pmem: median"
    yield Target("large-pages", label, value("4 pages", "p50_ns"), 1e6, True, duration)
    label = "A relaxed commit of 1 update on the disk: median"
    yield Target("relaxed", label, value("1 update", "p50_ns"), 5e3, True, duration)


def boost_heap() -> Iterator[Target]:
    peers = ("libpmemobj", "plain")
    changed, read = (2, None), (1, 0.95)
    lists = {"list insert": changed, "list delete": changed, "list traverse": (None, 0.95)}
    trees = {"B-tree insert": changed, "B-tree delete": changed, "B-tree traverse": read}
    yield from speeds("structures", peers, {**lists, **trees})
    mixes = {mix: read if mix in "CF" else changed for mix in "ABCDEFG"}
    yield from speeds("mixes", peers, {**mixes, "B": (0.9, None)}, "mix {}")


def ssd() -> Iterator[Target]:
    bounds = dict.fromkeys("CBG", (None,))
    return speeds("ssd", ["libpmemobj"], bounds, "mix {}", figure="ns_before_close")


def least_gain_over_stock(kind: str, result: GroupResult) -> float | None:
    cases = (case for case in result.runs if case.startswith(kind))
    gains = [ratio((case, "stock"), (case, "Snapshot"))(result) for case in cases]
    return None if None in gains else min(filter(None, gains), default=None)


def kyoto() -> Iterator[Target]:
    for count, bound in ((1, 3), (128, 20)):
        case = f"hard on disk, {counted(count)}"
        speed = ratio((case, "stock"), (case, "Snapshot"))
        yield Target("kyoto", f"{case}: speed against stock", speed, bound)
    for kind in ("soft on disk", "hard on pmem", "soft on pmem"):
        label = f"{kind}, worst size: speed against stock"
        yield Target("kyoto", label, partial(least_gain_over_stock, kind), 1.5)


def languages() -> Iterator[Target]:
    for case in (f"{folder}, {kind}" for folder in FOLDERS for kind in ("commit", "transaction")):
        label = f"Rust, {case} of 1 update: time against C"
        yield Target("rust", label, ratio((case, "Snapshot"), (case, "C")), 1.5, True)
    for case in (counted(1), counted(100)):
        label = f"Rust, disk, transaction of {case}: speed against redb"
        yield Target("rust", label, ratio((case, "redb"), (case, "Snapshot")), None)
    speed = ratio(("checkpoint", "numpy.save"), ("checkpoint", "Snapshot"))
    yield Target("python", "Python, disk, a checkpoint: speed against `numpy.save`", speed, 20)


def overheads() -> Iterator[Target]:
    for case in ("C sorting", "C hashing", "C++ sorting", "C++ hashing", "C++ parsing"):
        yield slower("unmapped", "no mapping, ", case, 1.05)
    yield slower("unmapped", "no mapping, ", "C++ strings", 1.15)
    for case in ("C", "C++"):
        yield slower("compile-time", "compiling ", case, 1.15)
    for case in ("loop, first", "loop, again", "memcpy, first", "memcpy, again"):
        yield slower("dense", "dense ", case, 1.2)


def tracking_growth(result: GroupResult) -> float | None:
    first = result.median("stores, first", "Snapshot", "tracking_share")
    again = result.median("stores, again", "Snapshot", "tracking_share")
    return None if first is None or again is None else again - first


def scaling() -> Iterator[Target]:
    """Where the goal is "the same", the bound leaves room for noise."""
    ten, hundred, thousand = ((counted(count), "Snapshot") for count in (10, 100, 1000))
    in_large_file = ("10 updates in a tenth of ten times the file", "Snapshot")
    yield Target("scale", "time with ten times the file", ratio(in_large_file, ten), 1.1, True)
    yield Target("scale", "time of 100 updates against 10", ratio(hundred, ten), 10, True)
    yield Target("scale", "time of 1000 updates against 100", ratio(thousand, hundred), 10, True)
    for how in ("loop", "stores"):
        share = value(f"{how}, first", "tracking_share")
        yield Target("dense", f"dense {how}: memory for tracking", share, 0.05, True, percent)
    label = "dense stores: its growth when they are written again"
    yield Target("dense", label, tracking_growth, 0.001, True, percent)
    label = "rewriting three times the memory limit: peak memory against it"
    peak = value("three times the memory limit", "limit_share")
    yield Target("rewrite", label, peak, 1, True, percent)
    label = "rewriting three times the memory limit with two threads: time against msync"
    yield Target("rewrite", label, ratio((ENFORCED, "Snapshot"), (ENFORCED, "msync")), 2.5, True)
    for folder in FOLDERS:
        cases = (f"{folder}, ten times that", "Snapshot"), (f"{folder}, large file", "Snapshot")
        label = f"{folder}, recovery time with ten times the file"
        yield Target("recovery", label, ratio(*cases), 1.25, True)


def history() -> Iterator[Target]:
    for folder, bound in (("disk", 0.8), ("pmem", 0.5)):
        speed = ratio((folder, NO_ARCHIVER), (folder, "Snapshot"))
        yield Target("archiver", f"{folder}: speed beside an archiver", speed, bound)
    for case in ("1 replica", "3 replicas"):
        label = f"archived, {case}: time against a commit and a bare publish"
        yield Target("archived", label, ratio((case, "Snapshot"), (case, "floor")), 1.3, True)
    for case in ("folder", "NATS"):
        label = f"{case}: a standby's lag, 99th percentile"
        yield Target("standby", label, value(case, "p99_ns"), 20e6, True, duration)
        yield Target(
            "restore", f"{case}: time of a restore", value(case, "ns"), 10e9, True, duration
        )
        peak = value(case, "peak_bytes")
        yield Target("restore", f"{case}: memory of a restore", peak, 200 << 20, True, mebibytes)


def with_readers() -> Iterator[Target]:
    alone, *others = READERS.values()
    for folder, share in (("disk", 0.8), ("pmem", 0.5)):
        case = f"{folder}, 1 update"
        for reader in others:
            label = f"{folder}, the writer under {reader}: speed against none"
            yield Target("readers", label, ratio((case, alone), (case, reader)), share)
        for step, bound in (("open", 2e6), ("refresh", 5e4)):
            label = f"{folder}, median time to {step} a view of a large file"
            yield Target("reading", label, value(f"{folder}, {step}", "ns"), bound, True, duration)
        reads = ratio((f"{folder}, read", "Snapshot"), (f"{folder}, read memory", "Snapshot"))
        yield Target("reading", f"{folder}, reading a view: time against memory", reads, 1.1, True)
    copies = ratio(("backup", "Snapshot"), ("backup", "cp and sync"))
    yield Target("reading", "backup: time against cp and sync", copies, 1.3, True)


def worst_fork(system: str, phase: str, result: GroupResult) -> float | None:
    """What the first fork takes more than a plain one, or how many times as long later ones do."""
    costs = []
    for case in (f"{folder}, {name}, {phase}" for folder in FOLDERS for name in FORKED_FILES):
        ours, plain = result.median(case, system), result.median(case, "plain")
        if ours is None or plain is None:
            return None
        costs.append(ours - plain if phase == "first" else ours / plain)
    return max(costs)


def sharing() -> Iterator[Target]:
    for folder, bound in (("pmem", 0.6), ("disk", 0.9)):
        label = f"{folder}, 1 update: speed of a shared working copy against a private one"
        case = f"{folder}, msync"
        yield Target("shared-commits", label, ratio((case, "private"), (case, "shared")), bound)
    for folder in FOLDERS:
        label = f"{folder}, from a member's death to the next transaction"
        yield Target("deaths", label, value(f"{folder}, first death", "ns"), 100e6, True, duration)
    for case in ("put", "get", "delete"):
        speed = ratio((case, "Redis"), (case, "Snapshot"))
        yield Target("objects", f"object store, {case}: speed against Redis", speed, 15)
    for tracking, system in (("compiler", "Snapshot"), ("page", "page tracking")):
        label = f"first fork and exec, {tracking} tracking, worst file: time more than plain"
        yield Target("forks", label, partial(worst_fork, system, "first"), 30e6, True, duration)
        label = f"later forks and execs, {tracking} tracking, worst file: time against plain"
        yield Target("forks", label, partial(worst_fork, system, "later"), 1.5, True)


def in_pools() -> Iterator[Target]:
    small = ("allocate and commit", "free and commit", "list insert", "list delete")
    searched = ("B-tree insert", "B-tree delete", "mix A", "mix D", "mix E", "mix G")
    read = ("list traverse", "B-tree traverse", "mix C", "mix F")
    bounds: dict[str, tuple[float, float | None]] = dict.fromkeys(small, (4, None))
    bounds |= dict.fromkeys(searched, (2.5, None))
    bounds |= dict.fromkeys(read, (0.97, 0.97))
    return speeds("in-pools", ("libpmemobj", "malloc"), bounds)


def groups_and_pools() -> Iterator[Target]:
    two = ("2 files", "Snapshot")
    label = "disk, a commit of two files: time against one file"
    yield Target("group-commits", label, ratio(two, ("1 file", "Snapshot")), 1.8, True)
    label = "disk, a commit of two files: speed against SQLite"
    yield Target("group-commits", label, ratio(("2 files", "SQLite"), two), 3)
    for case, label, bound in (
        ("open", "disk, time to open a pool of 10 GiB", 2e6),
        ("relocate", "disk, time to relocate a pool of 10 million nodes", 2e9),
    ):
        yield Target("pools", label, value(case, "ns"), bound, True, duration)
    for name in CHURNS:
        label = f"pool, space after a churn of blocks of {name}, against the live bytes"
        yield Target("pools", label, value(f"churn, {name}", "space_share"), 1.4, True)


def log_against_file(result: GroupResult) -> float | None:
    log = result.median("every second byte", "Snapshot", "log_bytes")
    file = result.median("every second byte", "Snapshot", "file_bytes")
    return None if log is None or file is None else log / file


def cliffs() -> Iterator[Target]:
    """Ordinary things that a log could make far dearer than they are with plain mmap."""

    def limit(group: str, case: str, label: str, bound: float, figure: str = "ns") -> Target:
        return Target(group, label, ratio((case, "Snapshot"), (case, "msync"), figure), bound, True)

    group = "dense-commits"
    yield limit(group, "every second byte", "Change every second byte of 64 MiB, and commit", 5)
    # The log's own headers get the last hundredth.
    yield Target(group, "The log of that commit, against its pages", log_against_file, 1.01, True)
    yield limit(group, "random words", "Change 4 million random words in 128 MiB, and commit", 3)
    for verb, what, bound in (("fill", "Fill a new file", 1.3), ("rewrite", "Rewrite a file", 2.2)):
        yield limit(group, f"{verb} in parts", f"{what} of 256 MiB in commits of 4 MiB", bound)
        yield limit(group, f"{verb} at once", f"{what} of 1 GiB in one commit", bound)

    group = "small-commits"
    yield limit(group, "64 threads", "64 threads that each store and `msync`", 0.7)
    for kind, case in (("durable", "a long run"), ("relaxed", "a long relaxed run")):
        label = f"The slowest of 100,000 {kind} commits, against the slowest `msync`"
        yield Target(
            group, label, ratio((case, "Snapshot"), ("a long run", "msync"), "max_ns"), 2, True
        )
    label = "A store and `MS_ASYNC`, with `SNAPSHOT_DURABILITY=relaxed`"
    yield Target(group, label, value("MS_ASYNC", "ns"), 2e3, True, duration)
    label = "Page tracking, one page changed in 4 GiB that was read: time more than `msync`"
    yield Target(group, label, excess("one page of many"), 200e3, True, duration)

    group = "files"
    for case, label in (
        ("open and read", "Open, map for writing, read and close"),
        ("open and read among many", "The same with 10,000 descriptors open"),
    ):
        yield limit(group, case, label, 5)
        yield Target(group, f"{label}: flushes", value(case, "flushes"), 0, True, "{:g}".format)
    yield limit(group, "open and update", "Open, map, change two distant words, `msync`, close", 6)
    for what, figure in (("memory", "peak_bytes"), ("disk space", "open_disk_bytes")):
        label = f"1,000 open files of 4 KiB, each committed once: {what}"
        yield Target(group, label, value("many files", figure), 16 << 20, True, mebibytes)
    label = "10,000 words scattered over a sparse file of 4 GiB: disk space"
    yield limit(group, "sparse file", label, 1.2, "closed_disk_bytes")
    yield limit(group, "unmanaged", "Open and close a file that is not managed", 1.7)
    yield limit(group, "unmanaged beside managed", "The same while another file is managed", 1.7)
    yield Target(
        group, "Start a program: time more than plain", excess("start"), 1e6, True, duration
    )


# The manual has a table for each topic.
TOPICS = {
    topic.__name__.replace("_", "-"): list(topic())
    for topic in (
        pmem_commits,
        disk_commits,
        many_threads,
        other_commits,
        boost_heap,
        in_pools,
        ssd,
        kyoto,
        languages,
        cliffs,
        overheads,
        scaling,
        sharing,
        groups_and_pools,
        with_readers,
        history,
    )
}
