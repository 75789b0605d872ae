"""SQLite and LMDB map files to talk to other processes. Snapshot must leave those alone."""

import contextlib
import subprocess

from client import PROGRAMS, Client

from support.build import compile_program
from support.kills import check_survivor, kill_after
from support.process import environment


def client(plain=False):
    program = compile_program(PROGRAMS / "sqlite_and_lmdb.cpp", "-lsqlite3", "-llmdb", plain=plain)
    return Client([program], ["table"])


@contextlib.contextmanager
def running(command, output):
    with (
        output.open("w") as file,
        subprocess.Popen(command, stdout=file, env=environment()) as process,
    ):
        try:
            yield
            assert process.poll() is None
        finally:
            process.kill()


def test_two_processes_share_both_databases_while_one_is_killed(folder):
    steady, acknowledged = folder / "steady", folder / "acknowledged"
    kill_after(client().writer(steady), 0)  # Two processes cannot both turn on WAL mode.
    with running(client().writer(steady), acknowledged):
        client().survives_kills(folder / "killed", kills=25)
        logs = {log.name for log in folder.glob("*.snapshot-log")}
    assert logs - {"killed.snapshot-log"} == {"steady.snapshot-log"}
    check_survivor(client().find_commit(steady), int(acknowledged.read_text().split()[-1]))


def test_a_kill_tears_the_plain_builds_own_file(pmem_folder):
    client(plain=True).is_torn_by_a_kill(pmem_folder)
