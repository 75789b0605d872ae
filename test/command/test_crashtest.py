"""snapshot crashtest."""

import os
import pty
import re
import shlex
import shutil
import signal
import sys
import time
from pathlib import Path

import pytest
from command import (
    BANK_SOURCE,
    ODD_NAMES,
    as_nobody,
    audit,
    bank,
    is_running,
    read_line,
    snapshot,
    started,
)

from support.build import SNAPSHOT
from support.process import HANG_SECONDS
from support.puppet import NOBODY


@pytest.fixture
def here(pmem_folder, monkeypatch):
    """The working directory. The copies go to its folder "copies"."""
    (pmem_folder / "copies").mkdir()
    monkeypatch.setenv("TMPDIR", str(pmem_folder / "copies"))
    monkeypatch.delenv("SNAPSHOT_TRACKING", raising=False)
    monkeypatch.chdir(pmem_folder)
    return pmem_folder


def auditing():
    """A check that is itself built with Snapshot, and maps its copy."""
    return f"{bank('-g')} audit {{}}"


def transfers(*arguments, file="data"):
    return bank("-g"), "transfer", file, *map(str, arguments)


def crashtest(program, *arguments, check=None, **options):
    return snapshot(
        "crashtest", "--check", check or auditing(), *arguments, "--", *program, **options
    )


def audited(program, *arguments, **options):
    """The number of transfers in each copy that was checked."""
    Path("audits").write_text("")
    result = crashtest(program, *arguments, check=auditing() + " >>audits", **options)
    assert result.stdout.endswith("all passed\n")
    return [int(line.split()[0]) for line in Path("audits").read_text().splitlines()]


def kept_file(result):
    return Path(re.search("is kept as (.*)", result.stderr)[1])


def source_line(comment):
    lines = BANK_SOURCE.read_text().splitlines()
    return f"bank.c:{next(n for n, line in enumerate(lines, 1) if line.endswith(comment))}"


@pytest.mark.parametrize("durability", ["full", "relaxed"])
def test_each_commit_is_checked_once_and_nothing_is_left(here, folder, durability):
    program = transfers(5, file=folder / "data")
    assert audited(program, env={"SNAPSHOT_DURABILITY": durability}) == [1, 2, 3, 4, 5]
    assert audit(folder / "data") == "5 transfers, 0 missing"
    assert list((here / "copies").iterdir()) == []


def test_the_first_bad_commit_is_reported_with_its_line_and_kept(here, folder):
    file = folder / "data"
    result = crashtest(transfers(9, "early", 4, file=file), status=1)
    assert f"snapshot: {file}: after commit 4 the check ended with status 1\n" in result.stderr
    assert "the check said: 3 transfers, 10 missing\n" in result.stderr
    places = f"{source_line('// Too early.')}, inlined at .*{source_line('// Inlined.')}\n"
    assert re.search(places, result.stderr)
    assert audit(kept_file(result)) == "3 transfers, 10 missing"
    snapshot("recover", file)
    assert file.read_bytes() == kept_file(result).read_bytes()


@pytest.mark.parametrize("flags", [("-g", "-O0"), ("-g", "-no-pie"), ("-g", "-fuse-ld=lld")])
def test_a_plain_program_is_tested_with_path(here, flags):
    program = shutil.copy(bank(*flags, plain=True), here / "my $bank\n'")
    assert audited([program, "transfer", "good", "2"], "--path", "g*") == [1, 2]
    result = crashtest([program, "transfer", "bad", "3", "early", "2"], "--path", "bad", status=1)
    assert source_line("// Too early.") in result.stderr


def test_a_program_that_uses_snapshot_run_is_still_heard(here):
    program = SNAPSHOT, "run", "-p", "data", "--", bank(plain=True), "transfer", "data", "2"
    assert audited(program) == [1, 2]


def test_without_debug_information_the_program_and_address_are_named(here):
    program = bank(plain=True), "transfer", "data", "1", "early", "1"
    assert f"{program[0]}+0x" in crashtest(program, "-p", "data", status=1).stderr


def test_the_commit_at_exit_is_checked(here):
    assert "as the program ended" in crashtest(transfers(3, "quit", 2), status=1).stderr


def test_the_files_of_several_processes_are_all_checked(here):
    both = shlex.join(map(str, transfers(3, file="a"))) + " & " + shlex.join(map(str, transfers(2)))
    assert sorted(audited(["sh", "-c", both + "; wait"])) == [1, 1, 2, 2, 3]


def test_a_write_that_tracking_misses_is_a_finding_unless_pages_are_tracked(here):
    result = crashtest(transfers(3, "unseen", 2), status=1)
    assert re.search(f"missed writes .*{source_line('// In time.')}", result.stderr)
    assert "snapshot_mark" in result.stderr.splitlines()[-1]
    crashtest(transfers(3, "unseen", 2, file="other"), env={"SNAPSHOT_TRACKING": "pages"})


def test_a_sample_depends_on_its_seed_alone(here):
    first, again, other = (
        audited(transfers(60, file=name), "--sample", "0.2", "--seed", seed)
        for name, seed in (("a", 1), ("b", 1), ("c", 2))
    )
    assert first == again != other
    assert 4 < len(first) < 24


def test_a_check_that_hangs_is_a_finding_and_is_killed_with_its_children(here):
    check = "(sleep 999 & echo $! >>pids); setsid sleep 999 & echo $! >>pids; yes {}"
    (here / "pids").touch()
    result = crashtest(transfers(2), "--timeout", "0.5", check=check, status=1)
    assert "after commit 1 the check hung" in result.stderr
    assert len(result.stderr) < 30_000
    assert audit(kept_file(result)) == "1 transfers, 0 missing"
    deadline = time.monotonic() + HANG_SECONDS
    while any(map(is_running, (here / "pids").read_text().split())):
        assert time.monotonic() < deadline
        os.sched_yield()


def test_a_check_is_over_when_its_shell_is(here):
    crashtest(transfers(2), check="cat; sleep 999 & test -s {}")


def test_a_check_that_crashes_and_spoils_its_copy_leaves_a_true_one(here):
    result = crashtest(transfers(2), check="echo >{}; touch {}.litter; kill -KILL $$", status=1)
    assert "killed by signal 9" in result.stderr
    assert audit(kept_file(result)) == "1 transfers, 0 missing"
    assert list(kept_file(result).parent.iterdir()) == [kept_file(result)]


@pytest.mark.parametrize("name", ODD_NAMES.values(), ids=ODD_NAMES)
def test_any_name_stays_text(here, name):
    program = transfers(2, file=name)
    assert audited(program, env={"TMPDIR": here / "copies"}) == [1, 2]
    crashtest(program, check="[ -s {} -a -s \"{}\" -a -s '{}' ]")
    (odd := here / "copies" / name).mkdir()
    assert audited(program, env={"TMPDIR": odd}) == [5, 6]


def test_a_sparse_file_gives_sparse_copies(here):
    script = """
import mmap
with open("data", "w+b") as file:
    file.truncate(1 << 36)
    with mmap.mmap(file.fileno(), 4096, offset=1 << 35) as page:
        page[0] = 1
        page.flush()
"""
    check = "test $(stat -c %s {}) = 68719476736 -a $(stat -c %b {}) -lt 10000"
    crashtest([sys.executable, "-c", script], "--path", "data", check=check)


@pytest.mark.parametrize(
    ("arguments", "options", "words"),
    [
        ((3, "fail", 3), (), "ended with status 3, with 2 commits checked"),
        ((3, "die", 2), (), "killed by signal 9"),
        ((0,), (), "made no commit"),
        ((3,), ("--path", "other"), "no managed file"),
        ((3,), ("--sample", "1e-9"), "none of the 3 commits"),
    ],
)
def test_a_run_that_proves_nothing_does_not_pass(here, arguments, options, words):
    result = crashtest(transfers(*arguments), *options, status=1)
    assert words in result.stderr.splitlines()[-1]
    assert result.stdout == ""


def test_a_signal_ends_the_program_and_leaves_no_copy(here):
    wrapped = "sh", "-c", '"$@"; exit', "sh", *transfers(5, "wait", 3)
    with started("crashtest", "--check", auditing(), "--", *wrapped) as command:
        pid = int(read_line(command.stdout))
        command.terminate()
        assert command.wait(HANG_SECONDS) == -signal.SIGTERM
        assert not is_running(pid)
        assert b"interrupted, with 2 commits checked" in command.stderr.read()
    assert list((here / "copies").iterdir()) == []


def test_progress_is_shown_in_lines_or_in_place(here):
    assert crashtest(transfers(2)).stderr.startswith("snapshot: 1 commit checked so far\n")
    screen, terminal = pty.openpty()
    with started("crashtest", "-c", auditing(), "--", *transfers(2), stderr=terminal) as command:
        assert command.wait(HANG_SECONDS) == 0
    shown = os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert b"1 commit checked so far\r" in shown
    assert b"\n" not in shown


def test_it_needs_no_privilege_and_hears_a_program_that_gives_up_its_own(here):
    nobody = as_nobody(here)
    for folder in here, here / "copies":
        os.chown(folder, NOBODY, NOBODY)
    assert "2 commits checked" in crashtest(transfers(2), **nobody).stdout
    demoted = "setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", *transfers(2)
    assert "2 commits checked" in crashtest(demoted, env=nobody["env"]).stdout


def test_another_users_program_is_not_heard(here, start):
    as_nobody(here)
    (here / "theirs").write_bytes(bytes(4096))
    for path in here, here / "theirs":
        os.chown(path, NOBODY, NOBODY)
    script = "echo $SNAPSHOT_OBSERVER; cat"
    with started("crashtest", "--check", "false {}", "--", "sh", "-c", script) as command:
        observer = read_line(command.stdout).decode().strip()
        demoted = "setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"
        stranger = start(under=demoted, SNAPSHOT_OBSERVER=observer, LD_LIBRARY_PATH=here / "lib")
        stranger.map(here / "theirs").commit(b"theirs")
        assert b"no managed file" in command.communicate(timeout=HANG_SECONDS)[1]
