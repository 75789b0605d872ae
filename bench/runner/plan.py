"""What the benchmark runs: groups of jobs, at one of three sizes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from .jobs import Compilation, Flushes, Job, Medium, OnSsd, Placements, Workload

FOLDERS: tuple[Medium, ...] = ("disk", "pmem")
RELAXED = {"SNAPSHOT_DURABILITY": "relaxed"}
PAGES = {"SNAPSHOT_TRACKING": "pages"}
SHARED = {"SNAPSHOT_SHARE": "always"}
UNMANAGED = {"SNAPSHOT_PATHS": "/dev/null"}
ENFORCED = "two threads, in a real cgroup"
NARROW_LMDB = "LMDB, 8-byte rows"
NO_ARCHIVER = "Snapshot, no archiver"
READERS = {"none": "no reader", "view": "a view", "refreshed": "a refreshed view", "hold": "a hold"}


@dataclass(frozen=True)
class Size:
    repeats: int
    pmem_ms: int
    disk_ms: int  # Long enough that the closing checkpoint is a small part of a run.
    file_mib: int
    large_mib: int
    keys: int
    table_keys: int
    table_operations: int
    kyoto_updates: tuple[int, ...]
    compiles_cxx: bool = True


SIZES = {
    "tiny": Size(1, 5, 5, 1, 16, 3_000, 3_000, 1_000, (1, 128), compiles_cxx=False),
    "quick": Size(3, 80, 300, 16, 128, 100_000, 500_000, 100_000, (1, 128)),
    "full": Size(
        3, 400, 1500, 16, 1024, 1_000_000, 5_000_000, 1_000_000, (1, 2, 4, 8, 16, 32, 64, 128)
    ),
}


def counted(number: int, noun: str = "update") -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def updates(
    size: Size,
    folder: Medium,
    count: int,
    system: str = "Snapshot",
    build: str = "snapshot",
    **options: object,
) -> Workload:
    pace = {"ms": size.pmem_ms} if folder == "pmem" else {"ms": size.disk_ms, "sample_every": 1}
    options = {"updates": count, "mib": size.file_mib, **pace, **options}
    return Workload(counted(count), system, f"updates-{build}", folder, options)


def pmem_commits(size: Size) -> Iterator[Job]:
    for count in (1, 4, 16, 64):
        yield updates(size, "pmem", count)
        yield updates(size, "pmem", count, "libpmemobj", "pmdk")
        yield updates(size, "pmem", count, "libpmemobj actions", "pmdk", variant="publish")
        yield updates(size, "pmem", count, "floor", "models", variant="pmem-floor")


def disk_commits(size: Size) -> Iterator[Job]:
    for count in (1, 10, 100):
        yield updates(size, "disk", count)
        yield updates(size, "disk", count, "msync", "plain")
        yield updates(size, "disk", count, "LMDB", "lmdb")
        yield updates(size, "disk", count, NARROW_LMDB, "lmdb", variant="words")
        yield updates(size, "disk", count, "SQLite", "sqlite")
        yield updates(size, "disk", count, "floor", "models", variant="disk-floor")


def many_threads(size: Size) -> Iterator[Job]:
    """The floor is what perfect grouping would give: one flush for an update of each thread."""
    case, count = "16 threads", 16
    for job in (
        updates(size, "disk", 1, threads=count),
        replace(updates(size, "disk", 1, "RocksDB", "rocksdb", threads=count), needs="RocksDB"),
        replace(updates(size, "disk", count, "floor", "models", variant="disk-floor"), batch=count),
    ):
        yield replace(job, case=case)


def relaxed(size: Size) -> Iterator[Job]:
    for count in (1, 10, 100):
        job = updates(size, "disk", count, ms=size.disk_ms * 2 // 3, sample_every=7)
        yield replace(job, settings=RELAXED)
    job = updates(size, "disk", 1, ms=size.disk_ms * 2 // 3, sample_every=7, mib=1, hot_percent=1)
    yield replace(job, case="1 update, always in the same 10 KiB", settings=RELAXED)


def on_each_heap(case: str, **options: object) -> Iterator[Job]:
    yield Workload(case, "Snapshot", "structures-snapshot", "pmem", options)
    yield Workload(case, "libpmemobj", "structures-pmdk", "pmem", options)
    yield Workload(case, "plain", "structures-plain", "pmem", {**options, "sync": 0})


def structures(size: Size) -> Iterator[Job]:
    yield from on_each_heap("list {}", structure="list", keys=size.keys, passes=60)
    yield from on_each_heap("B-tree {}", structure="btree", keys=size.keys, passes=15)


def mixes(size: Size) -> Iterator[Job]:
    count = size.table_operations
    return on_each_heap(
        "{}", structure="table", keys=size.table_keys, operations=count, warm_up=count // 10
    )


def in_pools(size: Size) -> Iterator[Job]:
    table = {"keys": size.table_keys, "operations": size.table_operations, "mixes": "ACDEFG"}
    for case, options in (
        ("{} and commit", {"structure": "blocks", "keys": size.keys}),
        ("list {}", {"structure": "list", "keys": size.keys, "passes": 60}),
        ("B-tree {}", {"structure": "btree", "keys": size.keys, "passes": 15}),
        ("mix {}", {"structure": "table", **table}),
    ):
        for system, build in (("Snapshot", "pool"), ("libpmemobj", "pmdk"), ("malloc", "malloc")):
            yield Workload(case, system, f"structures-{build}", "pmem", options)


CHURNS = {"up to 1 KiB": 1 << 10, "up to 64 KiB": 1 << 16}


def pools(size: Size) -> Iterator[Job]:
    yield Workload("{}", "Snapshot", "pools", "disk", {"mib": 10 * size.large_mib})
    yield Workload("{}", "Snapshot", "pools", "disk", {"what": "relocate", "nodes": 10 * size.keys})
    for name, largest in CHURNS.items():
        options = {
            "what": "churn",
            "blocks": size.keys * 400 // (largest + 3000),
            "largest": largest,
        }
        yield Workload(f"{{}}, {name}", "Snapshot", "pools", "pmem", options)


def group_commits(size: Size) -> Iterator[Job]:
    for count in (1, 2, 4):
        options = {"files": count, "ms": size.disk_ms}
        job = Workload(counted(count, "file"), "Snapshot", "groups", "disk", options)
        yield from (job, replace(job, system="SQLite", options={**options, "sqlite": 1}))


def disk_structures(size: Size) -> Iterator[Job]:
    for case, structure in (("list {}", "list"), ("B-tree {}", "btree")):
        options = {"structure": structure, "keys": size.disk_ms, "passes": 2 * size.disk_ms}
        yield Workload(case, "Snapshot", "structures-snapshot", "disk", options)
        yield Workload(case, "msync", "structures-plain", "disk", options)


def kyoto(size: Size) -> Iterator[Job]:
    for folder in FOLDERS:
        for kind in ("hard", "soft"):
            milliseconds = size.disk_ms // 3 if folder == "disk" else size.pmem_ms // 2
            for count in size.kyoto_updates:
                case = f"{kind} on {folder}, {counted(count)}"
                options = {"updates": count, "hard": int(kind == "hard"), "ms": milliseconds}
                yield Workload(case, "Snapshot", "kyoto-snapshot", folder, options)
                yield Workload(case, "stock", "kyoto-plain", folder, options)


def threads(size: Size) -> Iterator[Job]:
    folder: Medium
    for folder, count in (("pmem", 1), ("pmem", 16), ("disk", 1)):
        for number in (1, 2):
            system = counted(number, "thread")
            job = updates(size, folder, count, system, variant="thread", threads=number)
            yield replace(job, case=f"{folder}, {job.case}")
    yield replace(updates(size, "pmem", 1, "whole file"), case="pmem, 1 update")


def instrumentation(size: Size) -> Iterator[Job]:
    options = {"structure": "btree", "keys": size.keys // 4, "passes": 5, "sync": 0}
    job = Workload("B-tree {}", "tracking", "structures-snapshot", "pmem", options)
    yield replace(job, system="no instrumentation", program="structures-plain")
    yield replace(job, system="the check alone", settings=UNMANAGED)
    yield job
    yield replace(job, system="tracking and commits", options={**options, "sync": 1})


def unmapped_sources(size: Size) -> Iterator[tuple[str, str]]:
    yield "C", "workloads/unmapped_kernels.c"
    if size.compiles_cxx:
        yield "C++", "workloads/unmapped.cpp"


def skipped_stores(size: Size) -> Iterator[Job]:
    for language, source in unmapped_sources(size):
        yield Compilation(f"{language} with no mapping", "Snapshot", source, counts_stores=True)
    if size.compiles_cxx:
        yield Compilation("data structures", "Snapshot", "structures/main.cpp", counts_stores=True)


def flushing(size: Size) -> Iterator[Job]:
    for count in (64, 256, 1024, 4096, 65536):
        for system, how in (("non-temporal", "stream"), ("store and flush", "flush")):
            options = {"how": how, "bytes": count, "ms": size.pmem_ms // 4}
            yield Workload(counted(count, "byte"), system, "persist", "pmem", options)


def dirty_list(size: Size) -> Iterator[Job]:
    for count in (1, 4, 16, 64):
        for system, variant in (("dirty list", "dirty-list"), ("reading the log", "read-log")):
            yield updates(
                size, "pmem", count, system, "models", variant=variant, ms=size.pmem_ms // 3
            )


def tracking(size: Size) -> Iterator[Job]:
    for count in (1, 4, 16, 64):
        yield updates(size, "pmem", count, "compiler", ms=size.pmem_ms // 2)
        job = updates(size, "pmem", count, "pages", ms=size.pmem_ms // 2, sample_every=1)
        yield replace(job, settings=PAGES)


def unmapped(size: Size) -> Iterator[Job]:
    options = {"ms": size.pmem_ms // 20 + 1}
    yield Placements("{}", "Snapshot", "unmapped-snapshot", "pmem", options)
    yield Placements("{}", "plain", "unmapped-plain", "pmem", options)


def compile_time(size: Size) -> Iterator[Job]:
    for language, source in unmapped_sources(size):
        yield Compilation(language, "Snapshot", source)
        yield Compilation(language, "plain", source)


def dense(size: Size) -> Iterator[Job]:
    for how in ("loop", "memcpy", "stores"):
        options = {"how": how, "mib": size.large_mib // (8 if how == "stores" else 1)}
        yield Workload(how + ", {}", "Snapshot", "dense-snapshot", "pmem", options)
        yield Workload(how + ", {}", "plain", "dense-plain", "pmem", options)


def scale(size: Size) -> Iterator[Job]:
    for count in (10, 100, 1000):
        yield updates(size, "pmem", count)
    for case, percent in (("a tenth", 10), ("all", 100)):
        job = updates(size, "pmem", 10, mib=10 * size.file_mib, hot_percent=percent)
        yield replace(job, case=f"10 updates in {case} of ten times the file")


def rewrite(size: Size) -> Iterator[Job]:
    limit = max(size.large_mib // 8, 32)
    options = {"mib": limit * 3}
    case = "three times the memory limit"
    yield Workload(case, "Snapshot", "rewrite-snapshot", "disk", options, memory_mib=limit)
    yield Workload(case, "msync", "rewrite-plain", "disk", options)
    options = {**options, "threads": 2}
    for system, build in (("Snapshot", "snapshot"), ("msync", "plain")):
        yield Workload(ENFORCED, system, f"rewrite-{build}", "disk", options, cgroup_mib=limit)


def large_pages(size: Size) -> Iterator[Job]:
    job = updates(size, "pmem", 4, mib=size.large_mib, sample_every=1)
    yield replace(job, case="4 pages", settings=PAGES)


def recovery(size: Size) -> Iterator[Job]:
    for folder in FOLDERS:
        for case, factor in (("large file", 1), ("ten times that", 10)):
            options = {"mib": size.large_mib * factor, "commits": size.disk_ms * 2 // 3}
            yield Workload(f"{folder}, {case}", "Snapshot", "recovery", folder, options)


def archiver(size: Size) -> Iterator[Job]:
    for folder in FOLDERS:
        pace = (
            {"ms": size.pmem_ms, "sample_every": 61} if folder == "pmem" else {"ms": size.disk_ms}
        )
        for system, what in (("Snapshot", "archived"), (NO_ARCHIVER, "alone")):
            options = {"what": what, "mib": size.file_mib, **pace}
            yield Workload(folder, system, "history", folder, options)


def archived(size: Size) -> Iterator[Job]:
    for count in (1, 3):
        options = {"servers": count, "mib": size.file_mib, "ms": size.disk_ms}
        job = Workload(counted(count, "replica"), "Snapshot", "history", "disk", options)
        yield replace(job, settings={"SNAPSHOT_DURABILITY": "archived"})
        yield replace(job, system="floor", options={**options, "what": "alone"})


def standby(size: Size) -> Iterator[Job]:
    for case, count in (("folder", 0), ("NATS", 1)):
        options = {"what": "lag", "servers": count, "mib": size.file_mib, "ms": 3 * size.disk_ms}
        yield Workload(case, "Snapshot", "history", "disk", options)


def restore(size: Size) -> Iterator[Job]:
    for case, count in (("folder", 0), ("NATS", 1)):
        options = {"what": "restore", "servers": count, "mib": size.large_mib, "commits": size.keys}
        yield Workload(case, "Snapshot", "history", "disk", options, RELAXED)


def readers(size: Size) -> Iterator[Job]:
    for folder in FOLDERS:
        milliseconds = size.pmem_ms if folder == "pmem" else size.disk_ms
        for what, system in READERS.items():
            options = {"what": what, "ms": milliseconds}
            yield Workload(f"{folder}, 1 update", system, "readers", folder, options)


def reading(size: Size) -> Iterator[Job]:
    for folder in FOLDERS:
        options = {"what": "views", "mib": 10 * size.large_mib}
        yield Workload(folder + ", {}", "Snapshot", "readers", folder, options)
    for what, system in (("backup", "Snapshot"), ("cp", "cp and sync")):
        yield Workload("backup", system, "readers", "disk", {"what": what, "mib": size.large_mib})


def shared_commits(size: Size) -> Iterator[Job]:
    for folder in FOLDERS:
        for kind, variant in (("msync", ""), ("transaction", "transaction")):
            job = updates(size, folder, 1, "private", variant=variant)
            job = replace(job, case=f"{folder}, {kind}")
            yield job
            yield replace(job, system="shared", settings=SHARED)


def deaths(size: Size) -> Iterator[Job]:
    options = {"mib": min(size.large_mib, 256)}
    for folder in FOLDERS:
        yield Workload(folder + ", {}", "Snapshot", "deaths", folder, options, SHARED)


def objects(size: Size) -> Iterator[Job]:
    options = {"objects": size.table_operations // 10}
    yield Workload("{}", "Snapshot", "objects-snapshot", "pmem", options)
    yield Workload("{}", "Redis", "objects-redis", "pmem", options)


# The middle one has the most data that a fork copies, at the full size.
FORKED_FILES = {"small file": 1024, "middle file": 16, "large file": 1}


def forks(size: Size) -> Iterator[Job]:
    for folder in FOLDERS:
        for name, divisor in FORKED_FILES.items():
            options = {"mib": max(size.large_mib // divisor, 1), "forks": size.pmem_ms // 4}
            job = Workload(f"{folder}, {name}, {{}}", "Snapshot", "forks-snapshot", folder, options)
            yield job
            yield replace(job, system="page tracking", settings=PAGES)
            yield replace(job, system="plain", program="forks-plain")


def beside_msync(
    case: str, program: str, settings: dict[str, str] | None = None, **options: object
) -> tuple[Workload, Workload]:
    return (
        Workload(case, "Snapshot", f"{program}-snapshot", "disk", options, settings or {}),
        Workload(case, "msync", f"{program}-plain", "disk", options),
    )


def dense_commits(size: Size) -> Iterator[Job]:
    gib = size.large_mib << 10  # In KiB, and a gibibyte at the full size.
    kib = gib // 16
    ours, plain = beside_msync(
        "every second byte", "stores", kib=kib, width=1, stride=2, stores=kib << 9
    )
    yield from (replace(ours, watches_log=True), plain)
    yield from beside_msync("random words", "stores", kib=gib // 8, stores=4 * size.keys)
    for verb, zeros in (("fill", 0), ("rewrite", "all")):
        for how, kib, commits in (("in parts", gib // 4, 64), ("at once", gib, 1)):
            shape = {"kib": kib, "commits": commits, "stores": (kib << 7) // commits, "stride": 8}
            yield from beside_msync(f"{verb} {how}", "stores", None, zeros_kib=zeros, **shape)


def small_commits(size: Size) -> Iterator[Job]:
    kib = size.file_mib << 10
    yield from beside_msync("64 threads", "stores", kib=256, threads=64, commits=size.disk_ms // 5)
    ours, plain = beside_msync("a long run", "stores", kib=kib, commits=size.keys // 10)
    yield from (ours, replace(ours, case="a long relaxed run", settings=RELAXED), plain)
    yield from beside_msync("MS_ASYNC", "stores", RELAXED, kib=kib, commits=size.keys, wait=0)
    large = {"kib": size.large_mib << 12, "zeros_kib": 1024, "hot_kib": 1024, "read": 1}
    yield from beside_msync("one page of many", "stores", PAGES, commits=size.disk_ms, **large)


def files(size: Size) -> Iterator[Job]:
    for case, count in (("open and read", 0), ("open and read among many", size.keys // 100)):
        options = {"what": "read", "descriptors": count}
        ours, plain = beside_msync(case, "opens", None, times=size.disk_ms, **options)
        yield from (ours, plain, Flushes(case, ours.system, ours.program, "disk", options))
    yield from beside_msync("open and update", "opens", what="update", times=size.disk_ms // 3)
    count = size.keys // 1000
    yield from beside_msync("many files", "stores", files=count, kib=4, commits=count)
    yield from beside_msync(
        "sparse file", "stores", kib=size.large_mib << 12, zeros_kib=0, stores=size.keys // 100
    )
    for case, mapped in (("unmanaged", 0), ("unmanaged beside managed", 1)):
        yield from beside_msync(
            case, "opens", what="unmanaged", mapped=mapped, times=size.keys // 5
        )
    yield from beside_msync("start", "opens", what="start", times=size.disk_ms // 5)


@dataclass(frozen=True)
class Sweep:
    """One option of the `stores` workload is varied, and the others stay as they are."""

    axis: str
    points: tuple[int, ...]
    options: Callable[[Size, int], dict[str, int]]
    figure: str = "ns"


def for_a_while(size: Size, **options: int) -> dict[str, int]:
    return {"kib": size.file_mib << 10, "commits": 1 << 40, "ms": size.disk_ms // 6 + 1, **options}


SWEEPS = {
    "density": Sweep(
        "bytes from one changed word to the next",
        (8, 16, 64, 512, 4096, 65536),
        lambda size, n: for_a_while(size, stride=n, stores=(size.file_mib << 20) // n),
    ),
    "commit size": Sweep(
        "random words in a commit",
        (1, 10, 100, 1000, 10_000, 100_000),
        lambda size, n: for_a_while(size, stores=n),
    ),
    "file size": Sweep(
        "MiB in the file",
        (1, 16, 128, 1024),
        lambda size, n: for_a_while(size, kib=min(n, size.large_mib) << 10, stores=10),
    ),
    "threads": Sweep("threads", (1, 2, 4, 16, 64), lambda size, n: for_a_while(size, threads=n)),
    "files": Sweep(
        "files of 64 KiB",
        (1, 10, 100, 1000),
        lambda size, n: {"kib": 64, "files": min(n, size.disk_ms), "commits": size.disk_ms},
    ),
    # So few commits cannot repay the open and the close, so this one compares the medians.
    "time between commits": Sweep(
        "µs between commits",
        (100, 1000, 10_000, 50_000),
        lambda size, n: for_a_while(size, pause_us=n, ms=size.disk_ms // 3 + 1),
        "p50_ns",
    ),
}


def sweeps(size: Size) -> Iterator[Job]:
    for name, sweep in SWEEPS.items():
        for point in sweep.points:
            yield from beside_msync(
                f"{name}, {point}", "stores", None, **sweep.options(size, point)
            )


def ssd(size: Size) -> Iterator[Job]:
    """At the full size the cache is 128 MiB, and the table's data about twice that."""
    operations = size.table_operations // 25
    options = {"structure": "table", "mixes": "CBG", "keys": 2 * size.table_keys}
    options |= {"operations": operations, "warm_up": 2 * operations}
    options["cache_kib"] = (128 << 10) * size.table_keys // SIZES["full"].table_keys
    yield OnSsd("{}", "Snapshot", "structures-snapshot", "pmem", options)
    yield OnSsd("{}", "libpmemobj", "structures-pmdk", "pmem", options)


def rust(size: Size) -> Iterator[Job]:
    for folder in FOLDERS:
        for kind, variant in (("commit", ""), ("transaction", "transaction")):
            for system, build in (("Snapshot", "rust"), ("C", "snapshot")):
                job = updates(size, folder, 1, system, build, variant=variant)
                yield replace(job, case=f"{folder}, {kind}")
    for count in (1, 100):
        yield updates(size, "disk", count, "Snapshot", "rust", variant="transaction")
        yield updates(size, "disk", count, "redb", "redb")


def python(size: Size) -> Iterator[Job]:
    for system, how, times in (("Snapshot", "snapshot", 10), ("numpy.save", "save", 3)):
        options = {"how": how, "mib": size.large_mib, "times": times}
        yield Workload("{}", system, "checkpoint", "disk", options)


@dataclass(frozen=True)
class Group:
    title: str
    jobs: Callable[[Size], Iterator[Job]]
    # The noisier and the cheaper a run, the more rounds it has. A count does not vary at all.
    weight: int = 1

    def rounds(self, repeats: int) -> int:
        return 1 + self.weight * (repeats - 1)


GROUPS = {
    "pmem-commits": Group("Commits on persistent memory", pmem_commits, weight=7),
    "disk-commits": Group("Commits on the disk", disk_commits, weight=2),
    "many-threads": Group("Many threads on the disk", many_threads, weight=2),
    "dense-commits": Group("Dense commits beside msync", dense_commits),
    "small-commits": Group("Small commits beside msync", small_commits),
    "files": Group("Opens and files beside plain mmap", files),
    "sweeps": Group("Sweeps beside msync", sweeps),
    "relaxed": Group("Relaxed commits on the disk", relaxed),
    "structures": Group("List and B-tree on persistent memory", structures, weight=4),
    "mixes": Group("Hash table mixes on persistent memory", mixes, weight=4),
    "in-pools": Group("Structures in a pool on persistent memory", in_pools, weight=2),
    "pools": Group("Opening, relocating and filling a pool", pools),
    "group-commits": Group("Commits of several files on the disk", group_commits, weight=2),
    "ssd": Group("Hash table mixes on the emulated CXL SSD", ssd),
    "disk-structures": Group("List and B-tree on the disk", disk_structures),
    "kyoto": Group("Kyoto Cabinet's transactions", kyoto, weight=2),
    "rust": Group("Commits from Rust", rust, weight=2),
    "python": Group("Checkpoints of a numpy array", python),
    "threads": Group("Per-thread commits", threads, weight=3),
    "shared-commits": Group("Commits to a shared working copy", shared_commits, weight=4),
    "deaths": Group("From a member's death to the next transaction", deaths, weight=2),
    "objects": Group("The object store", objects, weight=2),
    "forks": Group("Fork and exec", forks, weight=2),
    "instrumentation": Group("What instrumentation costs", instrumentation),
    "skipped-stores": Group("Stores that the pass skips", skipped_stores, weight=0),
    "flushing": Group("Ways to persist a block", flushing),
    "dirty-list": Group("Ways to find the changes", dirty_list),
    "tracking": Group("Compiler and page tracking", tracking, weight=2),
    "unmapped": Group("Code that touches no mapping", unmapped, weight=7),
    "compile-time": Group("Compile time", compile_time, weight=7),
    "dense": Group("Dense writes before their commit", dense, weight=2),
    "scale": Group("Larger files and commits", scale, weight=7),
    "rewrite": Group("Rewriting a file larger than memory", rewrite),
    "large-pages": Group("Page tracking in a large file", large_pages),
    "recovery": Group("Recovery", recovery, weight=2),
    "archiver": Group("A writer beside an archiver", archiver, weight=2),
    "archived": Group("Commits that wait for NATS", archived),
    "standby": Group("A standby's lag", standby),
    "restore": Group("Restoring", restore),
    "readers": Group("A writer under readers", readers, weight=2),
    "reading": Group("Views and backups", reading),
}
