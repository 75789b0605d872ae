"""Killing a writer at random.

A writer acknowledges commits on its standard output, one flushed line each: first the number of the
commit that it found in the file, then the number of each commit that has returned. It never ends.
"""

import fcntl
import random
import select
import signal
import subprocess
import tempfile
import time

from support.process import HANG_SECONDS, environment, messages


class TornFile(AssertionError):
    """The file holds a state that the writer never committed."""


class LostCommit(AssertionError):
    """The file holds a commit older than one that had returned."""


def kill_after(command, seconds, *, env=None, lines=1, quiet=True):
    """Kills `command` `seconds` after it has printed `lines` lines, and returns all its lines."""
    with (
        tempfile.TemporaryFile("w+") as stderr,
        subprocess.Popen(
            [str(word) for word in command],
            env=environment(env),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=stderr,
            bufsize=0,
        ) as writer,
    ):
        output = b""
        try:
            # A writer that waits on a full pipe would always be killed between commits.
            fcntl.fcntl(writer.stdout, fcntl.F_SETPIPE_SZ, 1 << 20)
            while output.count(b"\n") < lines:
                assert select.select([writer.stdout], [], [], HANG_SECONDS)[0], f"{command} hangs"
                if not (more := writer.stdout.read(1 << 16)):
                    break
                output += more
            time.sleep(seconds)
        finally:
            writer.kill()
        output += writer.stdout.read()
        writer.wait()
        stderr.seek(0)
        errors = stderr.read()
    assert writer.returncode == -signal.SIGKILL, f"{command} ended: {writer.returncode}\n{errors}"
    assert not (quiet and messages(errors)), errors
    return output.decode().split("\n")[:-1]


def check_survivor(found, acknowledged, when=""):
    """`found` must be the last commit acknowledged, or the one in progress. None means torn."""
    if found is None or found > acknowledged + 1:
        raise TornFile(f"{when}: found {found} after commit {acknowledged}")
    if found < acknowledged:
        raise LostCommit(f"{when}: found commit {found} after commit {acknowledged} had returned")


def survive_kills(writer, find_commit, *, kills, within=0.003, seed=1, env=None, quiet=True):
    """Starts and kills `writer` `kills` times, each up to `within` seconds after its first line.

    After each kill, `find_commit()` gives the number of the commit in the file, or None if the file
    is torn. Raises TornFile or LostCommit at the first bad survivor.
    """
    rng = random.Random(seed)
    for kill in range(kills):
        # Waiting for a second line at times ensures progress on a machine of any speed.
        lines = 2 if kill % 4 == 0 else 1
        output = kill_after(writer, rng.uniform(0, within), env=env, lines=lines, quiet=quiet)
        check_survivor(find_commit(), int(output[-1]), f"kill {kill}")
