"""The demo, and the examples' own CMake project. Nothing here asserts a speed."""

import re

from support.build import BUILD, SOURCE, llvm_major
from support.process import run


def demo(*arguments, status=0):
    command = (SOURCE / "scripts/demo", "--no-build", *arguments)
    return run(*command, env={"BUILD_DIR": BUILD}, status=status, timeout=900)


def test_kills_tear_only_the_plain_build(tmp_path):
    # It takes long enough to index that kills find the indexer at work, even on a busy machine.
    text = tmp_path / "it's a $text ü.txt"
    text.write_text(" ".join(f"Word{n} größe" for n in range(5000)) * 100)
    output = demo(text, "--kills", 10, "--ms", 1).stdout
    torn = re.findall(r"(plain clang|Snapshot), .*: +(\d+) torn in [1-9]", output)
    assert [count for build, count in torn if build == "Snapshot"] == ["0", "0"]
    assert any(count != "0" for build, count in torn if build == "plain clang")
    assert output.count("×") == 4


def test_a_missing_file_is_named(tmp_path):
    assert "absent: No such file" in demo(tmp_path / "absent", status=2).stderr


def test_the_examples_build_as_a_project_of_their_own(tmp_path):
    compilers = {"CC": f"clang-{llvm_major()}", "CXX": f"clang++-{llvm_major()}"}
    prefix = f"-DCMAKE_PREFIX_PATH={BUILD}"
    run("cmake", "-S", SOURCE / "examples", "-B", tmp_path, prefix, env=compilers)
    run("cmake", "--build", tmp_path, timeout=900)

    wordindex, index, text = tmp_path / "wordindex", tmp_path / "index", tmp_path / "text"
    text.write_text("To be, or not to be")
    assert (
        "snapshot:" in run(wordindex, index, text, env={"SNAPSHOT_VERBOSE": 1}, quiet=False).stderr
    )
    run(wordindex, index, text)  # A file is counted once.
    counts = sorted(run(wordindex, index).stdout.splitlines())
    assert counts == ["1 not", "1 or", "2 be", "2 to", "6 (total)"]
    assert "555-0100" in run(tmp_path / "phone_book", tmp_path / "book", "Ada", "555-0100").stdout
