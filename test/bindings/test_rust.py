"""snapshot-cargo, and the crate. Both are used from an installed tree."""

import array
import random
import re
import shutil
import signal

import pytest

from support.build import BUILD, SOURCE
from support.files import recovered
from support.kills import survive_kills
from support.process import messages, run
from support.rust import cargo

STRIPES = SOURCE / "test/clients/programs/stripes"
WRITERS = SOURCE / "test/bindings/writers"
PROFILES = {"debug": "build", "release": "build --release"}


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("a tree")
    run("cmake", "--install", BUILD, "--prefix", prefix)
    return prefix


@pytest.fixture(scope="module", params=PROFILES)
def programs(request, tree, tmp_path_factory):
    """The folder that has both programs."""
    target = tmp_path_factory.mktemp("target")
    for crate in (STRIPES, WRITERS):
        folder = tmp_path_factory.mktemp("crate")
        cargo(PROFILES[request.param], crate, folder, tree=tree, env={"CARGO_TARGET_DIR": target})
    return target / request.param


@pytest.fixture(scope="module")
def plain_writers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    cargo("build", WRITERS, folder, plain=True)
    return folder / "target/debug/writers"


def test_an_unmodified_memmap2_program_survives_kills(programs, folder):
    """test/clients shows that kills tear the file of the plain build."""
    path = folder / "stripes"
    path.write_bytes(bytes(1 << 18))

    def step():
        steps = set(array.array("Q", recovered(path)))
        return steps.pop() if len(steps) == 1 else None

    marks_alone = {"SNAPSHOT_TRACKING": "compiler"}
    survive_kills([programs / "stripes", "write", path], step, kills=8, env=marks_alone)


@pytest.mark.parametrize("tracking", ["auto", "verify"])
@pytest.mark.parametrize("how", ["slices", "formatting", "reading", "threads"])
def test_what_the_standard_library_writes_is_committed(
    programs, plain_writers, pmem_folder, how, tracking
):
    def written_by(program, name):
        path, source = pmem_folder / name, pmem_folder / "source"
        path.write_bytes(random.Random(1).randbytes(1 << 16))
        source.write_bytes(random.Random(2).randbytes(1 << 16))
        settings = {"SNAPSHOT_TRACKING": tracking}
        run(program, path, how, source, env=settings, input="typed", status=-signal.SIGABRT)
        return recovered(path)

    assert written_by(programs / "writers", "ours") == written_by(plain_writers, "plain")


def test_the_crate_passes_its_tests_and_doc_tests(tree, tmp_path):
    crate = tmp_path / "crate"
    shutil.copytree(tree / "share/snapshot/rust", crate)
    shutil.copytree(SOURCE / "bindings/rust/tests", crate / "tests")
    output = cargo("test", crate, tmp_path / "build", tree=tree, quiet=False).stdout
    assert "src/transaction.rs" in output
    assert "the_transaction_of_a_killed_process_is_rolled_back ... ok" in output


def test_the_readmes_example_runs(tree, tmp_path):
    [example] = re.findall(r"```rust\n(.*?)```", (SOURCE / "README.md").read_text(), re.S)
    (tmp_path / "crate/src").mkdir(parents=True)
    (tmp_path / "crate/src/main.rs").write_text(
        f"fn main() -> std::io::Result<()> {{ {example} Ok(()) }}"
    )
    (tmp_path / "crate/Cargo.toml").write_text(
        'package = { name = "example", edition = "2021" }\n'
        f'dependencies.snapshot-mmap.path = "{tree}/share/snapshot/rust"\n'
    )
    cargo("run", tmp_path / "crate", tmp_path / "build", tree=tree)
    assert (tmp_path / "build/counter.dat").read_bytes().replace(b"\0", b"") == b"\1\2"


def test_the_crate_works_under_plain_cargo(tree, tmp_path):
    libraries = dict.fromkeys(("LIBRARY_PATH", "LD_LIBRARY_PATH"), tree / "lib")
    crate = SOURCE / "bindings/rust"
    result = cargo("test --test files", crate, tmp_path, plain=True, env=libraries, quiet=False)
    assert "it_knows_whether_the_pass_has_compiled_it ... ok" in result.stdout


@pytest.mark.parametrize(
    ("llvm", "cure"), [(14, "run rustup toolchain install 1.86"), (22, "-DSNAPSHOT_LLVM=22")]
)
def test_it_says_what_to_install_for_another_llvm(tree, tmp_path, llvm, cure):
    lesser = shutil.copytree(tree, tmp_path / "tree", symlinks=True)
    (lesser / "lib/snapshot/SnapshotPass-22.so").unlink()
    rustc = tmp_path / "rustc"
    rustc.write_text(f"#!/bin/sh\necho release: 1.0.0; echo LLVM version: {llvm}.0.0\n")
    rustc.chmod(0o755)
    options = {"tree": lesser, "env": {"RUSTC": rustc}, "status": 101, "quiet": False}
    [message] = messages(cargo("build", STRIPES, tmp_path / "build", **options).stderr)
    assert f"uses LLVM {llvm}" in message
    assert cure in message
