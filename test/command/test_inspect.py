"""snapshot inspect."""

import json
import os
import pwd
from pathlib import Path

import pytest
from command import (
    COMMITTED,
    ODD_NAMES,
    SPOILERS,
    as_nobody,
    assert_said,
    crash,
    damage_log,
    lose_power,
    snapshot,
)

from support.build import SNAPSHOT
from support.files import contents_of, new_file
from support.process import log_of, run


def inspect(path, **options):
    """The facts as JSON, and the lines for people by their first word."""
    facts = json.loads(snapshot("inspect", "--json", path, **options).stdout)
    lines = snapshot("inspect", path, **options).stdout.splitlines()
    return facts, dict(line.split(maxsplit=1) for line in lines)


def test_a_file_with_no_log_is_clean(file, engine):
    facts, words = inspect(file)
    assert facts["file"] == words["file"] == str(file)
    assert facts["state"] == words["state"] == "clean"
    assert facts["log"] is facts["recovery"] is facts["writer"] is facts["problem"] is None
    assert facts["engine"]["name"] == engine
    assert words["engine"] == f"{engine}: {facts['engine']['reason']}"
    assert "tmpfs" in words["engine"]


def test_a_file_in_use_has_its_writer_named(file, puppet):
    mapping = puppet.map(file)
    facts, words = inspect(file)
    pid, user = puppet.process.pid, pwd.getpwuid(os.geteuid()).pw_name
    program = Path(puppet.process.args[0]).name
    assert facts["state"] == "in_use"
    assert facts["writer"] == {"pid": pid, "program": program, "user": user}
    assert words["state"] == f"in use by process {pid} ({program}, user {user})"
    mapping.commit(b"it goes on")


def test_what_recovery_would_do_is_told_and_not_done(disk_folder, puppet):
    file = lose_power(puppet, disk_folder / "data")
    before = contents_of(disk_folder), file.stat().st_ctime_ns, log_of(file).stat().st_ctime_ns
    facts, words = inspect(file, status=1)
    assert (facts["state"], words["state"]) == ("needs_recovery", "needs recovery")
    assert facts["log"] == {"path": str(log_of(file)), "engine": "file"}
    assert (facts["recovery"]["commits"], facts["recovery"]["length"]) == (2, len(COMMITTED))
    assert facts["recovery"]["permitted"]
    assert words["recovery"].startswith("would redo 2 commits")
    after = contents_of(disk_folder), file.stat().st_ctime_ns, log_of(file).stat().st_ctime_ns
    assert after == before


def test_growth_that_was_not_committed_would_be_cut_off(file, puppet):
    puppet.ftruncate(puppet.map(file).fd, 100_000)
    puppet.kill()
    assert f"length from 100000 to {len(COMMITTED)}" in inspect(file, status=1)[1]["recovery"]


def test_a_file_that_was_only_sized_would_be_removed(folder, puppet):
    puppet.create(folder / "data", 4096)
    puppet.kill()
    assert "remove the file" in inspect(folder / "data", status=1)[1]["recovery"]


@pytest.mark.parametrize("spoil", SPOILERS)
def test_an_unusable_log_is_a_finding(disk_folder, puppet, spoil):
    spoil(file := lose_power(puppet, disk_folder / "data"))
    before = contents_of(disk_folder)
    facts, words = inspect(file, status=1)
    assert facts["state"] == ("damaged" if spoil is damage_log else "foreign_log")
    assert str(log_of(file)) in facts["problem"]
    assert facts["problem"] in words["state"]
    assert "--set-log-aside" in words["recovery"]
    assert contents_of(disk_folder) == before


def test_the_name_of_the_log_leads_to_the_file(folder, puppet):
    file = crash(puppet, folder / "data")
    assert inspect(log_of(file), status=None) == inspect(file, status=None)


@pytest.mark.parametrize("name", ODD_NAMES.values(), ids=ODD_NAMES)
def test_any_name_gives_valid_json_and_no_more_lines(name, pmem_folder):
    file = new_file(pmem_folder / name)
    facts, words = inspect(name, cwd=pmem_folder)
    assert facts["file"] == os.fsencode(file).decode(errors="replace")
    assert list(words) == ["file", "state", "log", "recovery", "engine", "tracking", "pages"]


@pytest.mark.parametrize("media", ["auto", " PMem ", "file"])
def test_the_engine_is_the_one_that_the_runtime_picks(folder, start, media):
    file = crash(start(SNAPSHOT_MEDIA=media), folder / "data")
    facts, _ = inspect(file, status=None, env={"SNAPSHOT_MEDIA": media})
    assert facts["engine"]["name"] == facts["log"]["engine"]


def test_the_tracking_follows_the_setting(file):
    for value, mode in ("auto", "auto"), ("Pages ", "pages"), ("nonsense", "auto"):
        assert inspect(file, env={"SNAPSHOT_TRACKING": value})[0]["tracking"]["name"] == mode


def test_a_reader_may_inspect(disk_folder, pmem_folder, puppet):
    file = lose_power(puppet, disk_folder / "data")
    facts, words = inspect(file, status=1, **as_nobody(pmem_folder))
    assert not facts["recovery"]["permitted"]
    assert "copy" in words["recovery"]


def test_a_log_that_may_not_be_read_is_not_called_clean(disk_folder, pmem_folder, puppet):
    log_of(file := lose_power(puppet, disk_folder / "data")).chmod(0o600)
    result = snapshot("inspect", file, status=1, **as_nobody(pmem_folder))
    assert_said(result, log_of(file), "Permission denied")


def test_an_answer_that_cannot_be_written_is_a_failure(file):
    result = run("sh", "-c", '"$0" inspect "$1" >/dev/full', SNAPSHOT, file, status=1, quiet=False)
    assert_said(result, "standard output")
