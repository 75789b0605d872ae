"""Java's MappedByteBuffer and Rust's memmap2, unmodified, under `snapshot run`.

Every word of the file holds the number of the last step. `PROGRAM write FILE` takes steps for ever,
and syncs and acknowledges each. `PROGRAM copy FILE` takes one step, does not sync it, copies the
file to FILE.copy with the language's own library, and waits for the end of its input.
"""

import array

import pytest
from client import PROGRAMS, Dialogue, protected

from support.files import recovered
from support.kills import TornFile, survive_kills
from support.process import run
from support.rust import cargo

SIZE = 1 << 18


def build_java(folder):
    quickly = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
    run("javac", *(f"-J{option}" for option in quickly), "-d", folder, PROGRAMS / "Stripes.java")
    return ["java", *quickly, "-XX:-UsePerfData", "-cp", folder, "Stripes"]


def build_rust(folder):
    cargo("build", PROGRAMS / "stripes", folder, plain=True)
    return [folder / "target/debug/stripes"]


@pytest.fixture(scope="module", params=[build_java, build_rust], ids=["java", "rust"])
def program(request, tmp_path_factory):
    return request.param(tmp_path_factory.mktemp("stripes"))


def new_file(folder):
    path = folder / "stripes"
    path.write_bytes(bytes(SIZE))
    return path


def step_in(path):
    """None if the file is torn."""
    steps = set(array.array("Q", recovered(path)))
    return steps.pop() if len(steps) == 1 else None


def test_the_file_survives_kills(program, folder):
    path = new_file(folder)
    survive_kills(protected(path, *program, "write", path), lambda: step_in(path), kills=8)


def test_a_kill_tears_the_file_without_snapshot(program, pmem_folder):
    path = new_file(pmem_folder)
    with pytest.raises(TornFile):
        survive_kills([*program, "write", path], lambda: step_in(path), kills=200)


@pytest.mark.parametrize(("end", "step"), [("exit", 1), ("SIGTERM", 0), ("SIGKILL", 0)])
def test_a_copy_has_the_stores_that_only_an_orderly_end_commits(program, folder, end, step):
    path = new_file(folder)
    with Dialogue(*protected(path, *program, "copy", path)) as copier:
        assert copier.ask("") == "copied"
        if end == "exit":
            assert copier.end() == 0
        elif end == "SIGTERM":
            copier.process.terminate()
            assert copier.process.wait() != 0  # Java catches the signal, and exits with 143.
            assert all(path.name in message for message in copier.messages())
    assert (step_in(path), step_in(path.with_suffix(".copy"))) == (step, 1)
