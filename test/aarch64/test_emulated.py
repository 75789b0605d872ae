"""Snapshot is cross-built for AArch64, and run under qemu-user beside the build for x86-64.

qemu-user has no ptrace, rseq or userfaultfd, and does not reorder memory. on-kernel has the rest.
"""

import shutil
import signal
import tarfile
from pathlib import Path

import pytest
from emulation import (
    CROSS,
    PAGE_SIZES,
    SYSROOT,
    build_snapshot,
    command,
    cross_compile,
    emulated,
    with_sve,
)

from support.build import BUILD, SOURCE, compile_program
from support.kills import TornFile, survive_kills
from support.process import log_of, messages, recover, run

LEDGER = SOURCE / "test/e2e/ledger.c"
STACK = SOURCE / "test/pool/stack.c"
STORES = Path(__file__).with_name("stores.c")
SAMPLES = SOURCE / "test/samples"
SVE = "-march=armv8-a+sve"


@pytest.fixture(scope="module", autouse=True)
def cross_build():
    build_snapshot()


def unpack(sample, folder):
    with tarfile.open(sample) as archive:
        archive.extractall(folder)


def kill_ledger(writer, checkers, path, kills, env=None):
    """The commands in `checkers` take turns to open what each kill has left."""
    turns = iter(checkers * kills)

    def find_commit():
        found = run(*next(turns), "check", path, env=env).stdout
        return None if found == "torn\n" else int(found)

    run(compile_program(LEDGER, plain=True), "check", path)  # Creates the file.
    survive_kills([*writer, "write", path], find_commit, kills=kills, within=0.01, env=env)


def test_the_unit_tests_pass():
    """Each case that starts a process or manages a file takes a second here, so there are few."""
    left_out = "Pause.*:FailingCalls.*:FailedRename.*:*files_begin_and_end*"
    tests = emulated(CROSS / "test/unit/unit-tests")
    options = {"env": {"RC_PARAMS": "seed=3 max_success=2"}, "quiet": False, "timeout": 1200}
    assert "[  PASSED  ]" in run(*tests, f"--gtest_filter=-{left_out}", **options).stdout


@pytest.mark.parametrize("page_size", [4096, 65536])
def test_a_pool_moves_between_the_processors(disk_folder, page_size):
    """Each run is killed in a transaction, so the other processor also recovers the pool."""
    programs = [compile_program(STACK)], emulated(cross_compile(STACK), page_size=page_size)
    pool = disk_folder / "pool"
    for number in range(4):
        run(*programs[number % 2], pool, number, status=-signal.SIGKILL)
    for program in programs:
        assert run(*program, pool, env={"MOVE": 1}).stdout == "4: 3 2 1 0"


@pytest.mark.parametrize("page_size", PAGE_SIZES)
def test_kills_leave_a_commit_that_both_processors_find(folder, page_size):
    ledger = emulated(cross_compile(LEDGER), page_size=page_size)
    kill_ledger(ledger, [ledger, [compile_program(LEDGER)]], folder / "ledger", 12)


def test_what_a_kill_leaves_on_x86_opens_on_aarch64(folder):
    checkers = [emulated(cross_compile(LEDGER), page_size=size) for size in PAGE_SIZES]
    kill_ledger([compile_program(LEDGER)], checkers, folder / "ledger", 9)


def test_a_program_that_was_vectorized_for_sve_survives_kills(disk_folder):
    ledger = emulated(cross_compile(LEDGER, "-O3", SVE), processor=with_sve(256))
    kill_ledger(ledger, [[compile_program(LEDGER)]], disk_folder / "ledger", 10)


def test_preloading_protects_the_plain_build(folder):
    path = folder / "ledger"
    ledger = emulated(cross_compile(LEDGER, "-O0", plain=True), preloaded=True)
    kill_ledger(ledger, [[compile_program(LEDGER)]], path, 8, {"SNAPSHOT_PATHS": path})


def test_kills_tear_the_plain_build(pmem_folder):
    ledger = emulated(cross_compile(LEDGER, "-O0", plain=True))
    with pytest.raises(TornFile):
        kill_ledger(ledger, [[compile_program(LEDGER, plain=True)]], pmem_folder / "ledger", 1000)


@pytest.mark.parametrize("bits", [128, 512, 2048])
@pytest.mark.parametrize("major", [19, 22])
def test_marks_cover_exactly_what_each_kind_of_store_writes(disk_folder, major, bits):
    """A byte with no mark stays 0, and a byte that is marked needlessly shows the background."""

    def committed_by(program, name):
        path = disk_folder / name
        settings = {"SNAPSHOT_TRACKING": "compiler"}
        run(*emulated(program, processor=with_sve(bits)), path, env=settings)
        recover(path)
        return path.read_bytes()

    clang = f"--snapshot-clang=clang-{major}"
    found = committed_by(cross_compile(STORES, SVE, clang, "-DBACKGROUND=0xee"), "marked")
    expected = committed_by(cross_compile(STORES, SVE, plain=True), "plain")
    assert any(expected)
    wrong = [
        at for at, (one, other) in enumerate(zip(found, expected, strict=True)) if one != other
    ]
    assert wrong[:20] == []


@pytest.mark.parametrize(
    "sample",
    [path for kind in ("redo", "undo", "file", "pmem") for path in SAMPLES.glob(f"{kind}-*.xz")],
    ids=lambda path: path.name.split(".")[0],
)
def test_a_sample_of_a_log_recovers(sample, tmp_path):
    unpack(sample, tmp_path)
    data, expected = tmp_path / "data", (tmp_path / "expected").read_bytes()
    assert data.read_bytes() != expected
    command("recover", data, page_size=65536, quiet=False)
    assert data.read_bytes() == expected
    assert not log_of(data).exists()


def test_the_sample_store_restores(tmp_path):
    unpack(SAMPLES / "store-1.tar.xz", tmp_path)
    commits = sorted((tmp_path / "expected").iterdir())
    assert commits
    for path in commits:
        restored = tmp_path / path.name
        name = path.name.replace("-", ":")
        command("restore", tmp_path / "store", restored, "--commit", name, quiet=False)
        assert restored.read_bytes() == path.read_bytes()


def test_the_driver_says_when_it_has_no_runtime_for_the_target(tmp_path):
    shutil.copytree(BUILD / "lib/snapshot", tmp_path / "lib/snapshot")
    (tmp_path / "bin").mkdir()
    driver = shutil.copy(BUILD / "bin/snapshot-cc", tmp_path / "bin")
    compile_it = [driver, "--target=aarch64-linux-gnu", f"--sysroot={SYSROOT}", LEDGER]
    [message] = messages(run(*compile_it, status=1, quiet=False, cwd=tmp_path).stderr)
    assert f"{tmp_path}/aarch64-linux-gnu has no runtime" in message
