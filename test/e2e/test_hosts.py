"""Snapshot lives inside other people's programs, from before main until after it."""

import ctypes.util
import signal
import sys
from pathlib import Path

import pytest

from support.build import WRAPPERS, compile_program
from support.files import after_kill, holding, recovered
from support.needs import need
from support.process import log_of, preloading, run

EARLY_AND_LATE = Path(__file__).with_name("early_and_late.c")
COMMITTED = b"constructor handler destructor "


def jemalloc():
    library = ctypes.util.find_library("jemalloc")
    need(library, "jemalloc")
    return library


@pytest.mark.parametrize("allocator", ["glibc", "jemalloc_first", "jemalloc_last"])
def test_preloading_changes_nothing_in_other_programs(disk_folder, allocator):
    run("git", "init", "-q", disk_folder)
    (disk_folder / "text").write_text("some text\n" * 10_000)
    run("git", "add", "text", cwd=disk_folder)
    libraries = [str(WRAPPERS)]
    if allocator != "glibc":
        libraries.insert(allocator == "jemalloc_last", jemalloc())
    settings = {"LD_PRELOAD": " ".join(libraries), "SNAPSHOT_PATHS": disk_folder / "*"}
    for command in (
        ["ls", "-l"],
        ["sh", "-c", "sort text | uniq -c; exec 3<text 4>&1; head -1 <&3 >&4"],
        [sys.executable, "-c", "import subprocess; print(subprocess.getoutput('wc text'))"],
        ["git", "diff", "--cached", "--stat"],
        ["git", "write-tree"],
    ):
        preloaded = run(*command, env=settings, cwd=disk_folder)
        assert (preloaded.stdout, preloaded.stderr) == (run(*command, cwd=disk_folder).stdout, "")


def test_a_file_is_protected_beside_jemalloc(file, start):
    puppet = start(plain=True, **preloading(file) | {"LD_PRELOAD": f"{WRAPPERS} {jemalloc()}"})
    mapping = puppet.map(file)
    mapping.store(b"kept", thread=1)
    mapping.sync()
    mapping.store(b"lost")
    assert after_kill(puppet, file) == holding(b"kept")


def test_constructors_and_destructors_commit(file):
    run(compile_program(EARLY_AND_LATE), env={"DATA": file, "CRASH": 1}, status=-signal.SIGKILL)
    assert recovered(file) == holding(COMMITTED)


def test_the_commit_at_exit_comes_after_the_last_destructor(file):
    run(compile_program(EARLY_AND_LATE), env={"DATA": file})
    assert file.read_bytes() == holding(COMMITTED + b"uncommitted")
    assert not log_of(file).exists()


@pytest.mark.parametrize("host", ["instrumented", "plain"])
@pytest.mark.parametrize("end", ["kill", "exit", "unload_and_exit"])
def test_a_library_loaded_with_dlopen_commits(file, start, host, end):
    puppet = start(plain=host == "plain", DATA=file)
    library = puppet.dlopen(compile_program(EARLY_AND_LATE, "-shared", "-fPIC"))
    if end == "kill":
        assert after_kill(puppet, file) == holding(b"constructor ")
        return
    if end == "unload_and_exit":
        puppet.dlclose(library)
    assert puppet.end("exit", 0) == 0
    # The order of a library's exit handlers and destructors is the C library's choice.
    contents = file.read_bytes()
    assert all(word in contents for word in (*COMMITTED.split(), b"uncommitted"))
