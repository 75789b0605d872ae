"""A torn tail is dropped. Other damage is an error, and then both files stay as they are."""

import os
import random
import struct

import pytest

from support.commits import COMMITS, assert_refused, crash_after_commits, state, text
from support.files import new_file, recovered
from support.process import log_of, recover
from support.puppet import PAGE

VERSION_OFFSET = 8


@pytest.fixture
def crashed(file, start):
    return crash_after_commits(start(), file)


@pytest.fixture
def only_logged(disk_folder, start):
    """A file whose commits are in its redo log alone, as after a power cut."""
    file = crash_after_commits(start(), new_file(disk_folder / "data"))
    overwrite(file, 0, state(0))
    return file


def overwrite(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def offset_in_log(file, commit):
    return log_of(file).read_bytes().index(text(commit)[:8])


def test_an_unknown_version_is_refused_until_it_is_known(crashed, puppet):
    known = log_of(crashed).read_bytes()[VERSION_OFFSET : VERSION_OFFSET + 4]
    overwrite(log_of(crashed), VERSION_OFFSET, struct.pack("<I", 77))
    assert_refused(puppet, crashed, "version", 77)
    overwrite(log_of(crashed), VERSION_OFFSET, known)
    assert puppet.read_file(crashed) == state(COMMITS)


def test_a_log_of_noise_is_refused(crashed, puppet):
    overwrite(log_of(crashed), 0, random.Random(1).randbytes(log_of(crashed).stat().st_size))
    assert_refused(puppet, crashed, log_of(crashed).name)


def test_a_log_that_is_a_symbolic_link_is_refused(crashed, puppet):
    log_of(crashed).symlink_to(log_of(crashed).rename(crashed.with_name("elsewhere")))
    assert_refused(puppet, crashed, log_of(crashed).name)


def test_a_sound_log_is_replayed(only_logged):
    assert recovered(only_logged) == state(COMMITS)


def test_damage_to_a_record_known_to_be_synced_is_refused(only_logged, puppet):
    overwrite(log_of(only_logged), offset_in_log(only_logged, 2), b"C")
    assert_refused(puppet, only_logged, log_of(only_logged).name)


def test_a_torn_last_record_is_dropped(only_logged, puppet):
    # The seal behind the record goes too: it is only written once the record is on the device.
    overwrite(log_of(only_logged), offset_in_log(only_logged, COMMITS), bytes(PAGE))
    assert puppet.read_file(only_logged) == state(COMMITS - 1)


def test_a_log_cut_inside_its_last_record_loses_only_that(only_logged, puppet):
    os.truncate(log_of(only_logged), offset_in_log(only_logged, COMMITS) + 4)
    assert puppet.read_file(only_logged) == state(COMMITS - 1)


def flip_bits(file, allowed):
    """Whichever bit of the log is flipped, recovery gives an allowed state or refuses."""
    data, log = file.read_bytes(), log_of(file).read_bytes()
    used = [offset for offset, byte in enumerate(log.rstrip(b"\0")) if byte]
    rng = random.Random(1)
    for offset in rng.sample(used, min(len(used), 100)):
        damaged = bytearray(log)
        damaged[offset] ^= 1 << rng.randrange(8)
        overwrite(file, 0, data)
        log_of(file).write_bytes(damaged)
        status = recover(file, status=None).returncode
        if status == 0:
            assert file.read_bytes() in allowed, offset
        else:
            assert (status, file.read_bytes(), log_of(file).read_bytes()) == (1, data, damaged)


def test_a_flipped_bit_in_a_redo_log_loses_at_most_the_last_commit(only_logged):
    flip_bits(only_logged, [state(COMMITS - 1), state(COMMITS)])


def test_a_flipped_bit_in_a_pmem_log_harms_no_finished_commit(pmem_folder, puppet):
    flip_bits(crash_after_commits(puppet, new_file(pmem_folder / "data")), [state(COMMITS)])
