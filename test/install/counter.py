"""The user's project in project/, and the crashes that its program must survive."""

import os
import re
import signal
import tempfile
from pathlib import Path

from support.kills import survive_kills
from support.process import run

PROJECT = Path(__file__).with_name("project")
C_SOURCES = [PROJECT / "counter.c", PROJECT / "fill.c"]

NOBODY = 65534
AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
AS_USER = AS_NOBODY if os.geteuid() == 0 else []


def after_a_crash(program):
    """What `counter read` says after `counter crash`: "1" if the program is protected."""
    # Page tracking would hide a file that the plugin did not compile.
    env = {"SNAPSHOT_TRACKING": "compiler"}
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "data")
        run(program, "crash", data, env=env, status=-signal.SIGKILL)
        return run(program, "read", data, env=env).stdout.strip()


def crash_test(prefix, folder, as_user):
    """Builds the program in `folder` with the tree at `prefix`, and kills it again and again."""
    folder.chmod(0o777)
    for source in [*C_SOURCES, PROJECT / "fill.h"]:
        (folder / source.name).write_bytes(source.read_bytes())
        (folder / source.name).chmod(0o644)
    program, data = folder / "counter", folder / "data"
    sources = [folder / source.name for source in C_SOURCES]
    run(*as_user, prefix / "bin/snapshot-cc", "-O2", *sources, "-o", program, cwd=folder)

    def find_commit():
        run(*as_user, prefix / "bin/snapshot", "recover", data, quiet=False)
        found = run(*as_user, program, "read", data).stdout.strip()
        return None if found == "torn" else int(found)

    run(*as_user, program, "crash", data, status=-signal.SIGKILL)
    assert find_commit() == 1
    survive_kills([*as_user, program, "count", data], find_commit, kills=20)
    assert data.stat().st_uid != 0


def dynamic_entries(binary, tag):
    """The values of one tag, such as NEEDED, in a binary's dynamic section."""
    return re.findall(rf"\({tag}\).*?\[(.*)\]", run("readelf", "--dynamic", binary).stdout)
