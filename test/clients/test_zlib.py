"""zlib writes into the mapping through a z_stream, which the compiler's tracking cannot see."""

import re

from client import PROGRAMS, Client

from support.build import compile_program
from support.process import messages, run


def zlib(tracking, *flags, plain=False):
    program = compile_program(PROGRAMS / "zlib_stream.cpp", "-lz", *flags, plain=plain)
    return Client([program], ["table"], {"SNAPSHOT_TRACKING": tracking})


def test_verify_names_the_offsets_and_commits_the_bytes(folder):
    client, path = zlib("verify"), folder / "data"
    result = run(*client.command, "once", path, env=client.env, quiet=False)
    offset, length = map(int, result.stdout.split())
    [report] = messages(result.stderr)
    numbers = [int(number) for number in re.findall(r"\d+", report.replace(str(path), ""))]
    assert offset in numbers, report
    assert max(numbers) <= offset + length, report
    assert client.find_commit(path) == 1


def test_the_audit_commits_and_reports_the_bytes_at_an_orderly_end(folder):
    client, path = zlib("auto"), folder / "data"
    result = run(*client.command, "once", path, env=client.env, quiet=False)
    assert "snapshot_mark" in "".join(messages(result.stderr))
    assert client.find_commit(path) == 1


def test_page_tracking_survives_kills(folder):
    zlib("pages").survives_kills(folder / "data")


def test_a_marked_stream_survives_kills(folder):
    zlib("auto", "-DMARK").survives_kills(folder / "data")


def test_verify_finds_no_miss_in_a_marked_stream(pmem_folder):
    zlib("verify", "-DMARK").survives_kills(pmem_folder / "data", kills=1)


def test_a_kill_tears_an_unmarked_stream(folder):
    zlib("auto").is_torn_by_a_kill(folder)


def test_a_kill_tears_the_plain_build(pmem_folder):
    zlib("auto", plain=True).is_torn_by_a_kill(pmem_folder)
