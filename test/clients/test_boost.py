"""Boost.Interprocess as Debian ships it. Only the compiler changes."""

import signal
import subprocess

import pytest
from client import PROGRAMS, Client

from support.build import SOURCE, compile_program
from support.kills import kill_after
from support.process import run


def boost(plain=False):
    program = compile_program(PROGRAMS / "boost_interprocess.cpp", plain=plain)
    return Client([program], ["map", "vector"])


def test_containers_survive_kills_with_a_mutex_held_and_the_file_resizing(folder):
    boost().survives_kills(folder / "data", within=0.03)


def test_a_kill_tears_the_plain_build(pmem_folder):
    boost(plain=True).is_torn_by_a_kill(pmem_folder)


def test_commits_need_no_page_scan(pmem_folder):
    assert boost().page_scans(pmem_folder / "data") == []


def test_a_file_whose_creator_was_killed_is_made_anew(folder):
    path = folder / "data"
    run(*boost().command, "create", path, status=-signal.SIGKILL)
    assert kill_after(boost().writer(path), 0, lines=3, quiet=False)[0] == "0"
    assert boost().find_commit(path) >= 2


def test_the_plain_build_hangs_on_a_file_whose_creator_was_killed(pmem_folder):
    path = pmem_folder / "data"
    run(*boost(plain=True).command, "create", path, status=-signal.SIGKILL)
    with pytest.raises(subprocess.TimeoutExpired) as hang:
        run(*boost(plain=True).writer(path), timeout=1)
    assert not hang.value.stdout


def test_the_example_keeps_all_of_a_run_or_none(folder):
    program = compile_program(SOURCE / "examples/phone_book.cpp")
    path = folder / "book"
    run(program, path, "Grace", "1", "Ada", "2")
    too_much = [word for i in range(12) for word in (f"name {i}", "5" * 100_000)]
    run(program, path, "Ada", "3", *too_much, status=1, quiet=False)
    assert run(program, path, "Grace", "4").stdout == "Ada\t2\nGrace\t4\n"
