"""One measurement: a process that is run once, and the figures that it gives."""

import contextlib
import json
import os
import re
import resource
import statistics
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

ROOT = Path(__file__).resolve().parents[2]
TIMEOUT_SECONDS = 600
UNAVAILABLE_STATUS = 77

Figures = dict[str, float]
Medium = Literal["pmem", "disk"]


class Failure(Exception):
    """The job ran, and crashed or gave a wrong result."""


class Unavailable(Exception):
    """The job cannot run on this machine."""


@dataclass(frozen=True)
class Folder:
    path: Path
    file_system: str
    is_dax: bool

    @classmethod
    def at(cls, path: Path) -> "Folder":
        output = run(["findmnt", "--json", "--target", path]).stdout
        mount = json.loads(output)["filesystems"][-1]
        is_dax = not {"dax", "dax=always"}.isdisjoint(mount["options"].split(","))
        return cls(path.resolve(), mount["fstype"], is_dax)

    def __str__(self) -> str:
        return self.file_system + (" with DAX" if self.is_dax else "")


@dataclass(frozen=True)
class Places:
    build: Path
    pmem: Folder
    disk: Folder

    def clang(self, driver: str = "snapshot-c++") -> str:
        """The plain compiler that `driver` runs."""
        name = "clang++" if driver.endswith("++") else "clang"
        return run([self.build / "bin" / driver, f"-print-prog-name={name}"]).stdout.strip()


def build_folder() -> Path:
    return Path(os.environ.get("BUILD_DIR") or ROOT / "build").resolve()


def run(
    command: Sequence[str | Path], settings: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    """Runs `command` without the caller's own settings for Snapshot and PMDK."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("SNAPSHOT_", "PMEM"))}
    try:
        process = subprocess.run(
            command,
            env={**inherited, **(settings or {})},
            capture_output=True,
            text=True,
            errors="replace",
            timeout=TIMEOUT_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Failure(str(error)) from error
    if process.returncode == UNAVAILABLE_STATUS:
        raise Unavailable(process.stderr.strip())
    if process.returncode != 0:
        name = Path(command[0]).name
        raise Failure(f"{name} ended with status {process.returncode}: {process.stderr.strip()}")
    return process


def stating_memory_limit(mebibytes: int) -> list[str]:
    """The words to put before a command, so that it reads this limit in /sys/fs/cgroup.

    The files are stand-ins in a private mount namespace, so the machine's cgroups are left alone.
    Nothing enforces the limit: the caller holds the command's peak memory against it.
    """
    script = (
        "mount -t tmpfs limit /sys/fs/cgroup && mkdir /sys/fs/cgroup/memory"
        ' && echo "$0" >/sys/fs/cgroup/memory.max'
        ' && echo "$0" >/sys/fs/cgroup/memory/memory.limit_in_bytes && exec "$@"'
    )
    user = [] if os.geteuid() == 0 else ["--map-root-user"]
    prefix = ["unshare", *user, "--mount", "sh", "-c", script, str(mebibytes << 20)]
    try:
        run([*prefix, "true"])
    except Failure as error:
        raise Unavailable(f"stating a memory limit needs a mount namespace: {error}") from error
    return prefix


@contextlib.contextmanager
def enforcing_memory_limit(mebibytes: int) -> Iterator[list[str]]:
    """The words to put before a command, so that it runs in a new cgroup below this process's."""
    groups = Path("/proc/self/cgroup").read_text()
    if found := re.search(r":memory:(.*)", groups):
        parent, limit = f"/sys/fs/cgroup/memory{found[1]}", "memory.limit_in_bytes"
    else:
        parent, limit = f"/sys/fs/cgroup{groups.rpartition('0::')[2].strip()}", "memory.max"
    with contextlib.ExitStack() as stack:
        try:
            group = Path(tempfile.mkdtemp(prefix="snapshot-bench-", dir=parent))
            stack.callback(group.rmdir)
            (group / limit).write_text(str(mebibytes << 20))
        except OSError as error:
            raise Unavailable(f"enforcing a memory limit needs a cgroup: {error}") from error
        yield ["sh", "-c", 'echo $$ >"$0" && exec "$@"', str(group / "cgroup.procs")]


@contextlib.contextmanager
def watching_length(path: Path) -> Iterator[list[int]]:
    """The lengths that a file has meanwhile, at each millisecond."""
    lengths = [0]
    done = threading.Event()

    def watch() -> None:
        while not done.wait(0.001):
            with contextlib.suppress(FileNotFoundError):
                lengths.append(path.stat().st_size)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield lengths
    finally:
        done.set()
        watcher.join()


@dataclass(frozen=True)
class Workload:
    """A program of bench/. The name of each phase that it prints replaces {} in `case`."""

    case: str
    system: str
    program: str
    folder: Medium
    options: Mapping[str, object]
    settings: Mapping[str, str] = field(default_factory=dict)
    memory_mib: int | None = None  # A limit that is only stated.
    cgroup_mib: int | None = None  # One that the kernel enforces.
    watches_log: bool = False
    launcher: Sequence[str] = ()
    needs: str = ""  # The package without which the program is not built.
    batch: int = 1  # How many of its peers' operations each of its own stands for.

    def measure(self, places: Places) -> dict[str, Figures]:
        program = places.build / "bench" / self.program
        if self.needs and not program.exists():
            raise Unavailable(f"it is built only where {self.needs} is installed")
        folder = places.pmem if self.folder == "pmem" else places.disk
        # Without this, PMDK would call msync on tmpfs in place of flushing caches.
        emulation = {"PMEM_IS_PMEM_FORCE": "1"} if folder.file_system == "tmpfs" else {}
        prefix = stating_memory_limit(self.memory_mib) if self.memory_mib else []
        with contextlib.ExitStack() as stack:
            if self.cgroup_mib:
                prefix = stack.enter_context(enforcing_memory_limit(self.cgroup_mib))
            scratch = stack.enter_context(
                tempfile.TemporaryDirectory(prefix="snapshot-bench-", dir=folder.path)
            )
            if self.watches_log:
                lengths = stack.enter_context(watching_length(Path(scratch, "data.snapshot-log")))
            command = [*prefix, *self.launcher, str(program), f"{scratch}/data"]
            command += [f"{name}={value}" for name, value in self.options.items()]
            process = run(command, {**emulation, **self.settings})
        if process.stderr:
            raise Failure(f"a healthy run prints no message: {process.stderr.strip()}")
        cases: dict[str, Figures] = {}
        for line in process.stdout.splitlines():
            phase, *pairs = line.split()
            figures = cases.setdefault(self.case.format(phase.replace("-", " ")), {})
            figures.update((name, float(value)) for name, value in (p.split("=") for p in pairs))
            if self.memory_mib:
                figures["limit_share"] = figures["peak_bytes"] / (self.memory_mib << 20)
            if self.watches_log:
                figures["log_bytes"] = max(lengths)
            if self.batch != 1:
                figures["ns"] /= self.batch
        return cases


@dataclass(frozen=True)
class Flushes(Workload):
    """The flushes that a workload makes for each of its `times`, as strace counts them."""

    def measure(self, places: Places) -> dict[str, Figures]:
        few, more = 5, 15  # The difference leaves out the set-up's.
        flushes = (self.count(places, more) - self.count(places, few)) / (more - few)
        return {self.case: {"flushes": flushes}}

    def count(self, places: Places, times: int) -> int:
        calls = "fsync,fdatasync,msync,sync_file_range,syncfs,sync"
        with tempfile.NamedTemporaryFile("r") as trace:
            strace = ["strace", "-fqq", "--signal=none", f"--trace={calls}", "-o", trace.name]
            options = {**self.options, "times": times}
            Workload.measure(replace(self, options=options, launcher=strace), places)
            return len(trace.readlines())


@dataclass(frozen=True)
class OnSsd(Workload):
    """A workload on the emulated CXL SSD, whose flash is a file on the disk."""

    def measure(self, places: Places) -> dict[str, Figures]:
        options = {**self.options, "ssd": places.disk.path}
        return Workload.measure(replace(self, options=options), places)


@dataclass(frozen=True)
class Placements(Workload):
    """The mean over several links of one program, whose code lies at different addresses.

    Where a loop happens to lie can change its time by more than Snapshot's checks do.
    """

    def measure(self, places: Places) -> dict[str, Figures]:
        runs = [
            Workload.measure(replace(self, program=link.name), places)
            for link in sorted(places.build.glob(f"bench/{self.program}-at-*"))
        ]
        if not runs:
            raise Failure(f"{self.program} has not been built")
        return {
            case: {name: statistics.fmean(one[case][name] for one in runs) for name in figures}
            for case, figures in runs[0].items()
        }


@dataclass(frozen=True)
class Compilation:
    """The processor time to compile a source of bench/, or what the pass does to its stores."""

    case: str
    system: Literal["Snapshot", "plain"]
    source: str
    counts_stores: bool = False
    program = "unmapped-snapshot"  # Building it builds the drivers and the plugin.

    def measure(self, places: Places) -> dict[str, Figures]:
        is_c = self.source.endswith(".c")
        driver = "snapshot-cc" if is_c else "snapshot-c++"
        compiler = places.clang(driver) if self.system == "plain" else places.build / "bin" / driver
        command: list[str | Path] = [compiler, "-std=c17" if is_c else "-std=c++20", "-O2"]
        command += ["-I", ROOT / "bench", "-c", ROOT / "bench" / self.source, "-o", os.devnull]
        if self.counts_stores:
            remarks = run([*command, "-Rpass=snapshot", "-fno-caret-diagnostics"]).stderr
            return {self.case: count_stores(remarks)}
        before = children_seconds()
        run(command)
        return {self.case: {"ns": (children_seconds() - before) * 1e9}}


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def count_stores(remarks: str) -> Figures:
    marked = len(re.findall(r"remark: marked", remarks))
    skipped = len(re.findall(r"remark: skipped", remarks))
    if marked == 0:
        raise Failure("the pass made no remark about a marked store")
    return {"stores": marked + skipped, "skipped_share": skipped / (marked + skipped)}


Job = Workload | Compilation
