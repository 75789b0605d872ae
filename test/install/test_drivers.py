"""snapshot-cc and snapshot-c++, in a tree that was moved to an awkward path."""

import shutil
from pathlib import Path

import pytest
from counter import C_SOURCES, PROJECT, after_a_crash, dynamic_entries

from support.build import llvm_major
from support.process import messages, run

CLANG = f"clang-{llvm_major()}"
COUNTER, FILL = C_SOURCES


@pytest.fixture(scope="module")
def prefix(install):
    return install('moved, with "blanks" and é')


@pytest.fixture
def cc(prefix):
    return prefix / "bin/snapshot-cc"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def refusal(*command, **options):
    result = run(*command, status=1, quiet=False, **options)
    [message] = messages(result.stderr)
    assert result.stderr == f"{message}\n"
    return message


def test_plain_clang_fails_the_crash_test(prefix):
    run(CLANG, "-I", prefix / "include", *C_SOURCES)
    assert after_a_crash("./a.out") == "torn"


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "-O2 -flto",
        "-O2 -flto=thin",
        "-O2 -flto=thin -fuse-ld=lld",
        "-fuse-ld=gold",
        "-no-pie",
        "-Xlinker -E",
        "-Wl,-static -lpthread -Wl,-Bdynamic",
        "-lsnapshot",
        "-x c",
        "--",
    ],
)
def test_program_is_protected(cc, flags):
    assert run(cc, "-Werror", *flags.split(), *C_SOURCES).stderr == ""
    assert after_a_crash("./a.out") == "1"


def test_program_runs_with_no_environment_on_the_moved_libraries(cc, prefix):
    run(cc, *C_SOURCES)
    assert run("env", "-i", "./a.out", "read", "data").stdout == "0\n"
    loaded = [line for line in run("ldd", "./a.out").stdout.splitlines() if "libsnapshot" in line]
    assert len(loaded) == 2
    assert all(str(prefix) in line for line in loaded)


def test_libraries_come_first_even_if_not_needed(cc):
    run(cc, "-Wl,--as-needed", "-lc", "-xc", "-", input="int main(void) { return 0; }")
    needed = [name.split(".")[0] for name in dynamic_entries("a.out", "NEEDED")]
    assert needed == ["libsnapshot-wrappers", "libsnapshot", "libc"]


def test_users_run_path_comes_first(cc, prefix):
    run(cc, *C_SOURCES, "-Wl,-rpath,/mine")
    assert dynamic_entries("a.out", "RUNPATH") == [f"/mine:{prefix}/lib"]


def test_shared_cxx_library_through_links_of_any_name(cc, prefix, tmp_path):
    Path("first").symlink_to(prefix / "bin/snapshot-c++")
    Path("second").symlink_to("first")
    library = tmp_path / "libfill.so"
    run("./second", "-shared", "-fPIC", "-Wl,-z,defs", PROJECT / "fill.cpp", "-o", library)
    run(cc, COUNTER, library)
    assert after_a_crash("./a.out") == "1"


def test_objects_can_be_linked_in_steps(cc):
    run(cc, "-Werror", "-c", *C_SOURCES)
    run(cc, "-Werror", "-r", "counter.o", "fill.o", "-o", "both.o")
    run(cc, "-Werror", "both.o")
    assert after_a_crash("./a.out") == "1"


def test_response_files_hold_any_argument(cc):
    Path("compile").write_text(f'-Werror -c "{COUNTER}" "{FILL}"')
    Path("objects").write_text("counter.o fill.o")
    Path("link").write_text("-Werror @objects -o 'the program'")
    run(cc, "@compile")
    run(cc, "@link")
    assert after_a_crash("./the program") == "1"


def test_response_file_may_be_a_pipe(cc):
    run(cc, "@/dev/stdin", input=f'"{COUNTER}" "{FILL}"')
    assert after_a_crash("./a.out") == "1"


@pytest.mark.parametrize(
    "arguments",
    [
        "-v",
        "--version",
        "-dumpmachine",
        "-print-prog-name=ld",
        "-v -I . -o out",
        "",
        "missing.c",
        "fill.c -o",
        "-Werror -E fill.c",
        "-Werror -M fill.c",
        "-Werror -MM fill.c",
        "-Werror -S fill.c",
        "-Werror -fsyntax-only fill.c",
        "-Werror fill.h",
        "-Werror -x c-header fill.c -o fill.pch",
        "-Werror -c empty.s",
    ],
)
def test_command_that_does_not_link_answers_as_clang_does(cc, arguments):
    shutil.copy(FILL, ".")
    shutil.copy(PROJECT / "fill.h", ".")
    Path("empty.s").touch()
    ours, theirs = (run(compiler, *arguments.split(), status=None) for compiler in (cc, CLANG))
    assert (ours.returncode, ours.stdout) == (theirs.returncode, theirs.stdout)
    assert ours.stderr == theirs.stderr


@pytest.mark.parametrize("flag", ["-static", "--static", "-static-pie", "@flags"])
def test_static_program_is_refused(cc, flag):
    Path("flags").write_text("-static")
    assert "cannot link a static program" in refusal(cc, flag, *C_SOURCES)


def test_option_chooses_another_clang(cc, both_plugins):
    run(cc, "--snapshot-clang=clang-22", "-O2", *C_SOURCES)
    assert "clang version 22." in run("readelf", "-p", ".comment", "a.out").stdout
    assert after_a_crash("./a.out") == "1"


def test_clang_without_a_plugin_is_refused_naming_both_versions(install, both_plugins):
    prefix = install("only 19")
    (prefix / "lib/snapshot/SnapshotPass-22.so").unlink()
    message = refusal(prefix / "bin/snapshot-cc", "--snapshot-clang=clang-22", "-c", FILL)
    assert "is clang 22" in message
    assert "only for clang 19" in message


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--snapshot-clang=no-such-clang", "cannot run no-such-clang: No such file"),
        ("--snapshot-clang=gcc", "gcc is not a working clang"),
        ("--snapshot-clang=", "--snapshot-clang=PROGRAM"),
        ("--snapshot-llvm=22", "--snapshot-clang=PROGRAM"),
    ],
)
def test_bad_choice_of_clang_is_refused(cc, option, cause):
    assert cause in refusal(cc, option, "-c", FILL)


def test_missing_clang_is_named(cc, hiding):
    llvm_bin = Path(shutil.which(CLANG)).resolve().parent
    message = refusal(*hiding(llvm_bin), cc, "-c", FILL)
    assert f"cannot run {CLANG}" in message
    assert "install it" in message


def test_driver_copied_out_of_its_tree_says_what_is_missing(cc):
    assert f"SnapshotPass-{llvm_major()}.so is missing" in refusal(shutil.copy(cc, "."), "-c", FILL)


def test_tree_that_no_run_path_can_name_is_refused(install):
    assert "colon" in refusal(install("a:b") / "bin/snapshot-cc", *C_SOURCES)
