"""Building the programs with the bare plugin, and comparing what they commit with plain mmap.

The wrappers are not linked, since they would mark a memcpy that the pass had missed.
"""

from pathlib import Path

from support.build import BUILD, llvm_major
from support.process import messages, recover, run

PROGRAMS = Path(__file__).with_name("programs")
MAJORS = sorted(int(path.stem.split("-")[1]) for path in BUILD.glob("lib/snapshot/*Pass-*.so"))


def plugin_flag(major):
    return f"-fpass-plugin={BUILD}/lib/snapshot/SnapshotPass-{major}.so"


def build(output, *arguments, plain=False, major=None):
    """Runs clang. An argument that names a file of programs/ stands for it."""
    major = major or llvm_major()
    is_cxx = any(".cpp" in str(argument) for argument in arguments)
    command = [f"clang++-{major}" if is_cxx else f"clang-{major}", "-O2", "-D_GNU_SOURCE"]
    command += ["-Qunused-arguments", "-fverify-intermediate-code", f"-I{PROGRAMS}", "-o", output]
    command += [PROGRAMS / each if (PROGRAMS / each).exists() else each for each in arguments]
    if not plain:
        command += [plugin_flag(major), f"-I{BUILD}/include"]
        command += [f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-lsnapshot"]
    run(*command)
    return output


def new_file(program):
    """A name beside `program` that no run has used."""
    return program.with_name(f"data-{len(list(program.parent.iterdir()))}")


def committed_by(program, *arguments, tracking="compiler"):
    """What the file holds after `program` has committed and crashed."""
    path = new_file(program)
    run(program, path, *arguments, env={"SNAPSHOT_TRACKING": tracking})
    recover(path)
    return path.read_bytes()


def differences(one, other):
    """The first few offsets at which two files differ."""
    assert len(one) == len(other)
    if one == other:
        return []
    return [offset for offset in range(len(one)) if one[offset] != other[offset]][:20]


def page_scans(program, *arguments):
    """What Snapshot says of page scans while `program` runs."""
    settings = {"SNAPSHOT_TRACKING": "auto", "SNAPSHOT_VERBOSE": 1}
    said = messages(run(program, new_file(program), *arguments, env=settings, quiet=False).stderr)
    assert said, "no file was managed"
    return [message for message in said[1:] if "scan" in message]


def assert_commits_all(program, plain):
    """Marks alone give the file that the plain build leaves, and no commit scans pages."""
    expected = committed_by(plain)
    assert any(expected)
    missed = differences(committed_by(program), expected)
    assert not missed, missed
    scans = page_scans(program)
    assert not scans, scans
