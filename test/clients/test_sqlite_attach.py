"""Debian's sqlite3 keeps two databases in step, with no journal and one sync for each transaction.

It writes the main database first and does not sync it. Then it writes and syncs the attached one.
"""

import pytest

from support.build import SNAPSHOT
from support.kills import TornFile, survive_kills
from support.process import recover, run

SETUP = """
pragma main.journal_mode = off; pragma main.synchronous = off;
pragma ledger.journal_mode = off; pragma ledger.synchronous = full;
"""
ORDER = """
begin;
insert into orders values (randomblob(900)); insert into ledger.entries values (randomblob(2000));
commit;
select max(rowid) from orders;
"""
CHECK = """
pragma integrity_check;
select count(*) from orders; select count(*) from ledger.entries;
"""


def sqlite(folder, *commands):
    return [
        "sqlite3",
        "-bail",
        folder / "orders.db",
        f"attach '{folder}/ledger.db' as ledger",
        *commands,
    ]


def survive(folder, script, *protection):
    run(*sqlite(folder, "create table orders (item); create table ledger.entries (item)"))
    script.write_text(f".output /dev/null\n{SETUP}.output\n{ORDER * 20_000}")

    def find_commit():
        recover(folder / "orders.db")
        lines = run(*sqlite(folder, CHECK), status=None).stdout.split()
        return (
            int(lines[1]) if len(lines) == 3 and lines[0] == "ok" and lines[1] == lines[2] else None
        )

    writer = [*protection, "stdbuf", "-oL", *sqlite(folder, f".read {script}")]
    survive_kills(writer, find_commit, kills=60 if protection else 500)


def test_two_databases_stay_in_step_through_kills(folder, tmp_path):
    survive(folder, tmp_path / "script", SNAPSHOT, "run", "--group", f"{folder}/*.db", "--")


def test_without_snapshot_they_do_not(pmem_folder, tmp_path):
    """On a disk nearly every kill comes during the sync, when both files have been written."""
    with pytest.raises(TornFile):
        survive(pmem_folder, tmp_path / "script")
