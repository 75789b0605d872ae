"""Running the snapshot command as a user would, and files in each state that it must handle."""

import contextlib
import os
import select
import shutil
import subprocess
from pathlib import Path

from support.build import BUILD, SNAPSHOT, compile_program
from support.files import holding, new_file
from support.needs import need_root
from support.process import HANG_SECONDS, environment, log_of, messages, run
from support.puppet import NOBODY

BANK_SOURCE = Path(__file__).with_name("bank.c")
COMMITTED = holding(b"one two!")

ODD_NAMES = {
    "blanks": " my  data ",
    "quotes": 'it\'s "mine" `id`',
    "dollar": "$HOME $(id);&",
    "newline": "two\nlines\x1b[2J",
    "scripts": "данные-数据-بيانات",
    "not_utf8": os.fsdecode(b"caf\xe9\xff"),
    "glob": "[a,b]",
    "separators": "a:b\\c*",
    "braces": "{}",
    "verb": "run",
}


def snapshot(*arguments, status=0, command=SNAPSHOT, **options):
    return run(command, *arguments, status=status, quiet=False, **options)


def assert_said(result, *words):
    """Standard error must be one message, with all these words in it."""
    assert result.stderr.splitlines() == messages(result.stderr)
    assert len(messages(result.stderr)) == 1, result.stderr
    for word in words:
        assert str(word) in result.stderr


@contextlib.contextmanager
def started(*arguments, **options):
    """Gives the running command, with pipes for its streams, and kills it afterwards."""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([SNAPSHOT, *arguments], env=environment(), **pipes | options) as process:
        try:
            yield process
        finally:
            process.kill()


def read_line(stream):
    assert select.select([stream], [], [], HANG_SECONDS)[0]
    return stream.readline()


def is_running(pid):
    try:
        return "State:\tZ" not in Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False


def copy_tree(prefix):
    """Puts the command and the libraries under `prefix`, and returns the command."""
    (prefix / "bin").mkdir(parents=True)
    (prefix / "lib").mkdir()
    for library in (BUILD / "lib").glob("libsnapshot*.so*"):
        shutil.copy(library, prefix / "lib", follow_symlinks=False)
    return Path(shutil.copy(SNAPSHOT, prefix / "bin"))


def as_nobody(prefix):
    """Options for `snapshot` that run a copy of it in `prefix` with no rights."""
    need_root()
    identity = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
    return {"command": copy_tree(prefix), "env": {"LD_LIBRARY_PATH": prefix / "lib"}, **identity}


def crash(puppet, path):
    """Leaves a file whose last commit is COMMITTED, and its log."""
    mapping = puppet.map(new_file(path))
    mapping.commit(b"one ")
    mapping.commit(b"two!", 4)
    mapping.store(b"lost", 8)
    puppet.kill()
    return path


def lose_power(puppet, path):
    """The same on a disk, where a power cut can leave the commits in the log alone."""
    with crash(puppet, path).open("r+b") as file:
        file.write(holding())
    return path


def damage_log(path):
    with log_of(path).open("r+b") as log:
        log.write(b"not a log")


def overwrite(path):
    with path.open("r+b") as file:
        file.write(b"a backup" * (len(COMMITTED) // 8))


def replace(path):
    other = path.with_name("other")
    other.write_bytes(b"another")
    other.rename(path)


SPOILERS = [damage_log, overwrite, replace, Path.unlink]


def bank(*flags, plain=False):
    return compile_program(BANK_SOURCE, *flags, plain=plain)


def audit(path):
    return run(bank(plain=True), "audit", path, status=None).stdout.strip()
