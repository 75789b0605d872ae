"""The build under test, and programs compiled with it."""

import atexit
import functools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TEST_BUILD_DIR", SOURCE / "build")).resolve()
SNAPSHOT = BUILD / "bin/snapshot"
WRAPPERS = BUILD / "lib/libsnapshot-wrappers.so"


def llvm_major():
    """The oldest LLVM that has a plugin in this build."""
    plugins = (BUILD / "lib/snapshot").glob("SnapshotPass-*.so")
    return min((int(plugin.stem.split("-")[1]) for plugin in plugins), default=19)


def plugin():
    return BUILD / f"lib/snapshot/SnapshotPass-{llvm_major()}.so"


@functools.cache
def _programs_folder():
    folder = Path(tempfile.mkdtemp(prefix="snapshot-programs-"))
    folder.chmod(0o755)
    atexit.register(shutil.rmtree, folder)
    return folder


@functools.cache
def compile_program(source, *flags, plain=False):
    """Compiles a C or C++ file, once a run, and returns the program's path.

    The compiler is Snapshot's driver, or clang itself if `plain`. `flags` come last, so they can
    override -O2 and name libraries and further sources.
    """
    source = Path(source)
    is_c = source.suffix == ".c"
    if plain:
        compiler = f"{'clang' if is_c else 'clang++'}-{llvm_major()}"
    else:
        compiler = BUILD / "bin" / ("snapshot-cc" if is_c else "snapshot-c++")
    language = "-D_GNU_SOURCE" if is_c else "-std=c++20"
    program = _programs_folder() / f"{source.stem}-{len(os.listdir(_programs_folder()))}"
    subprocess.run(
        [compiler, language, "-O2", "-pthread", "-o", program, source, *flags], check=True
    )
    return program


def new_repository(path):
    """Makes a repository with the source as it is now, committed or not, and returns its URL."""

    def git(*arguments, cwd=path):
        author = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
        return subprocess.check_output(["git", *author, *arguments], cwd=cwd, text=True)

    listed = git("ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=SOURCE)
    for name in listed.split("\0"):
        if (SOURCE / name).is_file():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(SOURCE / name, path / name)
    git("init", "--initial-branch=main")
    git("add", ".")
    git("commit", "--no-gpg-sign", "--no-verify", "--message=Copy the source")
    return path.as_uri()
