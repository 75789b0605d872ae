"""The Kyoto Cabinet port. ctest's fixture `kyotocabinet` builds it, and stock beside it."""

import contextlib
import dataclasses
import random
import shlex
import signal
import subprocess
import time
from pathlib import Path

import pytest
from client import PROGRAMS, page_scans
from programs.window import key_of, steps_in_window, value_of

from support.build import BUILD, SNAPSHOT, compile_program
from support.disk import write_back
from support.kills import LostCommit, TornFile, check_survivor, kill_after, survive_kills
from support.process import HANG_SECONDS, environment, log_of, recover, run

PORT = BUILD / "kyotocabinet/port"
STOCK = BUILD / "kyotocabinet/stock"
ACCOUNTS = 100

both_kinds = pytest.mark.parametrize("kind", ["hash", "tree"])


@dataclasses.dataclass
class Database:
    """A file, and the build that works on it. programs/kyotocabinet.cpp lists the words."""

    kind: str
    path: Path
    build: Path = PORT

    def command(self, *words):
        lib = self.build / "lib"
        flags = f"-I{self.build}/include", f"-L{lib}", f"-Wl,-rpath,{lib}", "-lkyotocabinet"
        source = PROGRAMS / "kyotocabinet.cpp"
        program = compile_program(source, "-O0", "-w", *flags, plain=self.build == STOCK)
        return [program, self.kind, self.path, *words]

    def run(self, *words, **options):
        return run(*self.command(*words), **options)

    def crash_after(self, *words):
        self.run(*words, "kill", status=-signal.SIGKILL)

    def records(self, *words, state="sound"):
        found_state, *lines = self.run(*words, "dump").stdout.splitlines()
        assert found_state == state
        return dict(line.split(" ") for line in lines)

    def in_stock(self):
        return dataclasses.replace(self, build=STOCK)


@pytest.fixture
def db(kind, folder):
    return Database(kind, folder / "casket")


def sets(records):
    return [f"set {key}={value}" for key, value in records.items()]


def some_records(count=300):
    return {f"key{i:04}": value_of(i) for i in range(count)}


# Kyoto Cabinet's own tests


@both_kinds
@pytest.mark.parametrize("test", ["tran", "wicked -oat", "order -tran -rnd -etc"])
def test_its_own_tests_pass(db, test):
    options = "-th 2 -bnum 5000 -msiz 50000 -dfunit 4"
    result = run(PORT / f"bin/kc{db.kind}test", *f"{test} {options}".split(), db.path, 1000)
    assert result.stdout.split()[-1] == "ok"


@pytest.mark.parametrize("map_size", ["0", "4096", "1m"])
def test_its_own_test_of_the_file_class_passes(folder, map_size):
    program = PORT / "bin/kcutiltest"
    result = run(program, "file", "-th", 2, "-msiz", map_size, folder / "casket", 1000)
    assert result.stdout.split()[-1] == "ok"


# Transactions


@both_kinds
@pytest.mark.parametrize("hardness", ["hard", "soft"])
def test_a_change_outside_a_transaction_survives_a_later_abort(db, hardness):
    begin = f"begin {hardness}"
    script = "set a=0", begin, "commit", "set a=1", begin, "set a=2", "set b=2", "abort"
    assert db.records(*script) == {"a": "1"}
    assert db.records("reader") == {"a": "1"}


@both_kinds
def test_an_abort_undoes_clear_and_growth_past_the_mapping(db):
    old, new = some_records(), {f"new{i}": "x" * 1000 for i in range(100)}
    assert db.records("msiz 16384", *sets(old), "begin", "clear", *sets(new), "abort") == old


@both_kinds
@pytest.mark.parametrize("mode", ["sync soft", "sync hard", "autosync"])
def test_a_sync_does_not_split_a_transaction(db, mode):
    db.crash_after("set a=0", "begin", "set a=1", mode, "set b=1")
    assert db.records() == {"a": "0"}


@both_kinds
@pytest.mark.parametrize("end", ["exit", "leak"])
def test_exit_in_a_transaction_drops_it(db, end):
    db.run("set a=0", "begin", *sets(some_records()), end)
    assert db.records() == {"a": "0"}


@both_kinds
def test_no_wal_is_made(db):
    db.crash_after("begin hard", "set a=0", "commit", "begin", "set a=1")
    assert set(db.path.parent.iterdir()) == {db.path, log_of(db.path)}


@both_kinds
def test_transactions_need_no_page_scan(kind, pmem_folder):
    writer = Database(kind, pmem_folder / "casket").command("msiz 16384", "transfers hard")
    assert page_scans(writer, 200) == []


@both_kinds
@pytest.mark.parametrize("mode", ["autotran", "autosync"])
@pytest.mark.parametrize(
    "update, expected",
    [
        ("set b=1", {"a": "0", "b": "1"}),
        ("remove a", {}),
        ("overwrite-first 1", {"a": "1"}),
        ("overwrite-all 1", {"a": "1"}),
        ("clear", {}),
    ],
)
def test_each_automatic_update_survives_a_kill(db, mode, update, expected):
    db.crash_after(mode, "set a=0", update)
    assert db.records("reader") == expected


@both_kinds
def test_a_new_database_is_readable_after_a_kill(db):
    db.crash_after()
    assert db.records("reader") == {}


def test_free_blocks_that_were_reused_after_a_sync_are_not_reused_again(folder):
    db = Database("hash", folder / "casket")
    db.crash_after("set a=0", "set b=0", "remove a", "sync hard", "begin", "set c=0", "commit")
    assert db.records("set d=0") == {"b": "0", "c": "0", "d": "0"}


def test_a_tree_that_loses_its_first_leaf_but_keeps_its_count_survives_a_kill(folder):
    db = Database("tree", folder / "casket")
    records = {f"key{i:02}": "x" * 100 for i in range(20)}
    dropped = list(records)[:4]
    added = {f"key{i}+": "" for i in (10, 12, 14, 16)}
    db.crash_after(
        *sets(records), "begin", *(f"remove {k}" for k in dropped), *sets(added), "commit"
    )
    assert db.records() == {k: v for k, v in records.items() if k not in dropped} | added


# Crashes


def bank_after(step):
    """The model of programs/kyotocabinet.cpp's transfers."""
    accounts = {}
    for i in range(1, step + 1):
        for account, amount in (key_of(i) % ACCOUNTS, -i), (i % ACCOUNTS, i):
            accounts[account] = accounts.get(account, (0,))[0] + amount, i
    assert sum(balance for balance, _ in accounts.values()) == 0
    return (
        {f"account{a}": f"{balance}:{value_of(i)}" for a, (balance, i) in accounts.items()}
        | {f"receipt{i}": value_of(i) for i in steps_in_window(step)}
        | ({"step": str(step)} if step else {})
    )


def last_transfer(db, *words):
    records = db.records(*words)
    step = int(records.get("step", 0))
    return step if records == bank_after(step) else None


@both_kinds
@pytest.mark.parametrize(
    "hardness, map_size", [("hard", -1), ("soft", -1), ("hard", 16384), ("soft", 0)]
)
def test_transfers_survive_kills(db, hardness, map_size):
    writer = db.command(f"msiz {map_size}", f"transfers {hardness}")
    rng = random.Random(1)
    kill_after(writer, 0, lines=100)
    survive_kills(
        writer, lambda: last_transfer(db, *rng.choice([[], ["reader"]])), kills=20, within=0.01
    )


@both_kinds
def test_a_kill_tears_transfers_that_commit_half_way(kind, pmem_folder):
    db = Database(kind, pmem_folder / "casket")
    with pytest.raises(TornFile):
        survive_kills(db.command("transfers careless"), lambda: last_transfer(db), kills=200)


@both_kinds
@pytest.mark.parametrize("mode", ["autotran", "autosync"])
def test_automatic_updates_from_two_threads_survive_kills(db, mode):
    rng = random.Random(1)
    for kill in range(10):
        db.path = db.path.with_name(f"casket-{kill}")
        output = kill_after(db.command(mode, "appends"), rng.uniform(0, 0.02), lines=2)
        receipts = {k: v for k, v in db.records().items() if k.startswith("receipt")}
        assert receipts == {f"receipt{i}": value_of(i) for i in range(1, len(receipts) + 1)}
        check_survivor(len(receipts), int(output[-1]))


def test_every_commit_of_a_tree_that_outgrows_its_cache_has_the_right_count(pmem_folder):
    db = Database("tree", pmem_folder / "casket")
    db.run()
    writer = db.command("autotran", *sets(some_records(150)))
    checker = f"{shlex.quote(str(writer[0]))} tree {{}} reader dump"
    run(SNAPSHOT, "crashtest", "--check", checker, "--", *writer, quiet=False)


def cut_the_power(kind, disk, *words, cuts):
    """Yields the last transfer that returned and the one that the disk holds, for each cut."""
    db = Database(kind, disk.root / "casket")
    rng = random.Random(1)
    db.run()
    for _ in range(cuts):
        output = kill_after(db.command(*words), rng.uniform(0, 0.005), lines=rng.randrange(2, 60))
        write_back(rng.choice([db.path, log_of(db.path)]), 4096 * rng.randrange(8), 8192)
        with disk.after_power_cut() as survivor:
            yield int(output[-1]), last_transfer(Database(kind, survivor.root / "casket"))


@both_kinds
@pytest.mark.parametrize("map_size", [-1, 16384])
def test_hard_transfers_survive_power_cuts(kind, disk, map_size):
    for returned, found in cut_the_power(kind, disk, f"msiz {map_size}", "transfers hard", cuts=6):
        check_survivor(found, returned)


@both_kinds
def test_a_power_cut_tears_no_soft_transfer(kind, disk):
    for returned, found in cut_the_power(kind, disk, "transfers soft", cuts=6):
        with contextlib.suppress(LostCommit):
            check_survivor(found, returned)


@both_kinds
def test_a_power_cut_loses_a_soft_transaction_that_a_kill_keeps(kind, disk):
    db = Database(kind, disk.root / "casket")
    db.crash_after("begin hard", "set a=0", "commit", "begin soft", "set a=1", "commit")
    with disk.after_power_cut() as survivor:
        assert Database(kind, survivor.root / "casket").records() == {"a": "0"}
    assert db.records() == {"a": "1"}


# Other programs


@both_kinds
def test_stock_and_the_port_take_turns_on_one_file(db):
    records = some_records()
    db.in_stock().run(*sets(records))
    assert db.records("begin", "set port=1", "commit") == records | {"port": "1"}
    assert list(db.path.parent.iterdir()) == [db.path]
    assert db.in_stock().records("set stock=1") == records | {"port": "1", "stock": "1"}
    assert db.records("reader") == records | {"port": "1", "stock": "1"}


@both_kinds
def test_stock_reads_the_last_transaction_after_snapshot_recover(db):
    returned = int(kill_after(db.command("transfers soft"), 0.005, lines=100)[-1])
    recover(db.path)
    check_survivor(last_transfer(db.in_stock(), "reader"), returned)


@both_kinds
@pytest.mark.parametrize(
    "script, repair", [(["sync"], "rebuilt"), (["begin", "set a=1", *sets(some_records())], "wal")]
)
@pytest.mark.parametrize("opener", [[], ["reader"]])
def test_the_port_repairs_a_crash_of_stock(db, script, repair, opener):
    db.in_stock().crash_after("set a=0", *script)
    state, *records = db.run(*opener, "dump").stdout.splitlines()
    assert records == ["a 0"]
    assert db.kind == "tree" or state == repair  # A tree reopens its file, and forgets.
    assert db.records() == {"a": "0"}


@both_kinds
def test_a_wal_of_stock_is_never_applied_to_later_commits(db):
    db.in_stock().crash_after("set a=0", "begin", *sets(some_records()))
    assert ".wal" in db.run("nolock", status=1).stderr
    db.run("truncate", "set b=1")
    assert db.records() == {"b": "1"}


@both_kinds
def test_a_copy_holds_the_latest_changes(db):
    copy = Database(db.kind, db.path.with_name("copy"), STOCK)
    records = some_records()
    db.crash_after("msiz 16384", "begin", "set a=0", "commit", *sets(records), f"copy {copy.path}")
    assert copy.records("reader") == records | {"a": "0"}


def wait_until_blocked_on_a_lock(process):
    deadline = time.monotonic() + HANG_SECONDS
    while not any(
        "->" in line and str(process.pid) in line.split()
        for line in Path("/proc/locks").read_text().splitlines()
    ):
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.005)


@both_kinds
@pytest.mark.parametrize("end", ["commit", "kill"])
@pytest.mark.parametrize("opener", [[], ["reader"]])
def test_a_process_that_waits_for_the_lock_sees_the_last_transaction(db, end, opener):
    records = some_records()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": environment()}
    script = "wait", "begin", *sets(records), "commit", "begin", end
    with subprocess.Popen(db.command(*script), **pipes) as holder:
        holder.stdout.readline()
        with subprocess.Popen(db.command(*opener, "dump"), text=True, **pipes) as waiter:
            try:
                wait_until_blocked_on_a_lock(waiter)
            finally:
                holder.stdin.close()
            output = waiter.communicate(timeout=HANG_SECONDS)[0]
    assert sorted(output.splitlines()) == [*(f"{k} {v}" for k, v in records.items()), "sound"]


@both_kinds
def test_a_file_that_snapshot_does_not_manage_is_refused_for_writing(db):
    db.run("set a=0")
    elsewhere = {"SNAPSHOT_PATHS": db.path.with_name("other")}
    assert "SNAPSHOT_PATHS" in db.run("set a=1", env=elsewhere, status=1).stderr
    assert db.run("reader", "dump", env=elsewhere).stdout == "sound\na 0\n"


def test_a_directory_database_keeps_its_own_recovery(disk_folder):
    db = Database("dir", disk_folder / "casket")
    db.crash_after("set a=0", "begin", "set a=1", "set b=1")
    assert db.run("dump").stdout.splitlines()[1:] == ["a 0"]


def test_a_text_database_is_written_as_before(disk_folder):
    db = Database("text", disk_folder / "casket")
    db.crash_after("set =one", "sync hard", "set =two")
    assert db.path.read_text() == "one\ntwo\n"
