"""snapshot recover."""

import os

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
from support.files import contents_of, holding, new_file
from support.process import log_of, run
from support.puppet import NOBODY


@pytest.fixture
def stale(disk_folder, start):
    return lose_power(start(), disk_folder / "data")


def test_a_file_with_no_log_is_clean(file):
    result = snapshot("recover", file)
    assert (result.stdout, result.stderr) == (f"{file}: clean\n", "")
    assert contents_of(file.parent) == {"data": holding()}


def test_a_crashed_file_is_left_complete_by_itself(folder, puppet):
    assert snapshot("recover", crash(puppet, folder / "data")).stderr == ""
    assert contents_of(folder) == {"data": COMMITTED}


@pytest.mark.parametrize("name", ODD_NAMES.values(), ids=ODD_NAMES)
def test_any_name_works_and_takes_one_line(name, disk_folder, puppet):
    lose_power(puppet, disk_folder / name)
    snapshot("recover", "--output", name + name, name, cwd=disk_folder)
    output = snapshot("recover", name, cwd=disk_folder).stdout
    assert contents_of(disk_folder) == {name: COMMITTED, name + name: COMMITTED}
    assert output == name.replace("\n", "\\x0a").replace("\x1b", "\\x1b") + ": recovered\n"


def test_a_name_may_look_like_an_option_after_two_dashes(disk_folder, puppet):
    file = lose_power(puppet, disk_folder / "--help")
    snapshot("recover", new_file(disk_folder / "first"), "--", file.name, cwd=disk_folder)
    assert file.read_bytes() == COMMITTED


def test_a_link_leads_to_the_file_and_its_log(stale, tmp_path):
    (tmp_path / "link").symlink_to(stale)
    snapshot("recover", tmp_path / "link")
    assert contents_of(stale.parent) == {"data": COMMITTED}


def test_a_whole_folder_may_be_named_logs_and_all(stale):
    snapshot("recover", *stale.parent.iterdir())
    assert contents_of(stale.parent) == {"data": COMMITTED}


@pytest.mark.parametrize("name", ["renamed", "data", "data.snapshot-log"])
def test_a_file_that_was_renamed_without_its_log_keeps_it(stale, name):
    stale.rename(stale.with_name("renamed"))
    snapshot("recover", "--discard-log", name, cwd=stale.parent)
    assert contents_of(stale.parent) == {"renamed": COMMITTED}


def test_one_bad_file_does_not_stop_the_others(stale, start):
    damage_log(bad := crash(start(), stale.with_name("bad")))
    assert_said(snapshot("recover", bad, stale, status=1), bad)
    assert stale.read_bytes() == COMMITTED


def test_a_file_that_was_only_sized_is_removed(folder, puppet):
    puppet.create(folder / "data", 4096)
    puppet.kill()
    copying = snapshot("recover", "-o", folder / "copy", folder / "data", status=1)
    assert_said(copying, "nothing to copy")
    assert "removed" in snapshot("recover", folder / "data").stdout
    assert contents_of(folder) == {}


@pytest.mark.parametrize("option", ["--", "--output=copy", "--set-log-aside", "--discard-log"])
def test_a_file_in_use_is_refused(file, puppet, option):
    puppet.map(file).commit(b"one ")
    before = contents_of(file.parent)
    result = snapshot("recover", option, file, status=1, cwd=file.parent)
    assert_said(result, file, f"process {puppet.process.pid} ")
    assert contents_of(file.parent) == before


@pytest.mark.parametrize("spoil", SPOILERS)
def test_an_unusable_log_waits_for_the_users_choice(stale, spoil):
    spoil(stale)
    before = contents_of(stale.parent)
    for options in [], ["--output", stale.with_name("copy")]:
        result = snapshot("recover", *options, stale, status=1)
        assert_said(result, log_of(stale), "--set-log-aside", "--discard-log")
        assert contents_of(stale.parent) == before


@pytest.mark.parametrize("spoil", SPOILERS)
def test_a_log_that_is_set_aside_replaces_no_other(stale, spoil):
    spoil(stale)
    stale.with_name("data.snapshot-log.aside").write_text("an earlier one")
    expected = contents_of(stale.parent)
    expected["data.snapshot-log.aside2"] = expected.pop("data.snapshot-log")
    assert "data.snapshot-log.aside2" in snapshot("recover", "--set-log-aside", stale).stdout
    assert contents_of(stale.parent) == expected


@pytest.mark.parametrize("spoil", SPOILERS)
def test_discarding_a_log_leaves_the_file_alone(stale, spoil):
    spoil(stale)
    expected = contents_of(stale.parent)
    del expected["data.snapshot-log"]
    snapshot("recover", "--discard-log", stale)
    assert contents_of(stale.parent) == expected


@pytest.mark.parametrize("option", ["--set-log-aside", "--discard-log"])
def test_a_sound_log_is_applied_whatever_the_option(stale, option):
    snapshot("recover", option, stale)
    assert contents_of(stale.parent) == {"data": COMMITTED}


def test_a_copy_leaves_the_original_and_is_as_private(stale):
    stale.chmod(0o600)
    before = contents_of(stale.parent)
    snapshot("recover", "--output", copy := stale.with_name("copy"), stale)
    assert contents_of(stale.parent) == before | {"copy": COMMITTED}
    assert copy.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("name", ["data", "data.snapshot-log", "dangling", ".", "./", "gone"])
def test_a_copy_replaces_nothing_and_meets_no_old_log(stale, name):
    stale.with_name("dangling").symlink_to("nowhere")
    stale.with_name("gone.snapshot-log").write_text("a log")
    before = sorted(stale.parent.iterdir()), stale.read_bytes()
    assert_said(snapshot("recover", "-o", name, stale, status=2, cwd=stale.parent), name)
    assert (sorted(stale.parent.iterdir()), stale.read_bytes()) == before


def test_a_copy_of_a_sparse_file_is_sparse(folder):
    with (folder / "data").open("wb") as file:
        os.pwrite(file.fileno(), b"middle", 1 << 39)
        file.truncate(1 << 40)
    snapshot("recover", "-o", folder / "copy", folder / "data")
    with (folder / "copy").open("rb") as copy:
        assert os.pread(copy.fileno(), 8, (1 << 39) - 1) == b"\0middle\0"
        assert os.fstat(copy.fileno()).st_size == 1 << 40
        assert os.fstat(copy.fileno()).st_blocks < 10_000


def test_a_copy_that_does_not_fit_leaves_nothing(disk, pmem_folder):
    big = new_file(pmem_folder / "data", 40 << 20)
    assert_said(snapshot("recover", "-o", disk.root / "copy", big, status=1), "copy", "No space")
    assert [path.name for path in disk.root.iterdir()] == ["lost+found"]


def test_a_reader_is_sent_to_make_a_copy_and_can(stale, pmem_folder):
    nobody = as_nobody(pmem_folder)
    os.chown(pmem_folder, NOBODY, NOBODY)
    before = contents_of(stale.parent)
    assert_said(snapshot("recover", stale, status=1, **nobody), stale, "--output")
    snapshot("recover", "--output", pmem_folder / "copy", stale, **nobody)
    assert (pmem_folder / "copy").read_bytes() == COMMITTED
    assert contents_of(stale.parent) == before


def test_the_owner_recovers_in_a_folder_that_is_not_writable(stale, pmem_folder):
    nobody = as_nobody(pmem_folder)
    for path in stale, log_of(stale):
        os.chown(path, NOBODY, NOBODY)
    snapshot("recover", stale, **nobody)
    assert contents_of(stale.parent) == {"data": COMMITTED, "data.snapshot-log": b""}
    assert snapshot("recover", stale, **nobody).stdout == f"{stale}: clean\n"


def test_nothing_is_printed_into_the_file_when_the_streams_are_closed(stale):
    run("sh", "-c", '"$0" recover "$1" <&- >&- 2>&-', SNAPSHOT, stale)
    assert stale.read_bytes() == COMMITTED
