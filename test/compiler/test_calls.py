"""Writes by libraries are marked where they are known, and found by a page scan where not."""

import pytest
from builds import (
    MAJORS,
    assert_commits_all,
    build,
    committed_by,
    differences,
    new_file,
    page_scans,
)

from support.process import run


@pytest.mark.parametrize("flags", ["-O0 -fno-builtin", "-O2", "-O2 -D_FORTIFY_SOURCE=2"])
def test_known_writers_of_libc_need_no_scan(pmem_folder, flags):
    assert_commits_all(
        build(pmem_folder / "program", "libc.c", "-lm", *flags.split()),
        build(pmem_folder / "plain", "libc.c", "-lm", *flags.split(), plain=True),
    )


@pytest.mark.parametrize(
    ("flags", "major"),
    [
        ("-std=c++17 -O0", MAJORS[0]),
        ("-std=c++17 -O2", MAJORS[0]),
        ("-std=c++20 -O0", MAJORS[-1]),
        ("-std=c++20 -O2", MAJORS[-1]),
        ("-std=c++17 -O0 -stdlib=libc++", MAJORS[0]),
        ("-std=c++20 -O2 -stdlib=libc++", MAJORS[0]),
    ],
)
def test_the_standard_library_needs_no_scan(pmem_folder, flags, major):
    program = build(pmem_folder / "program", "containers.cpp", *flags.split(), major=major)
    run(program, new_file(program), env={"SNAPSHOT_TRACKING": "verify"})
    assert page_scans(program) == []


@pytest.mark.parametrize(
    "how", ["direct", "pointer", "commit-inside", "opted-out", "va-list", "sum", "syscall"]
)
def test_an_unknown_writer_is_safe_by_default(pmem_folder, how):
    library = build(pmem_folder / "libplain.so", "elsewhere.c", "-shared", "-fPIC", plain=True)
    program = build(pmem_folder / "program", "escapes.c", library)
    expected = committed_by(build(pmem_folder / "plain", "escapes.c", library, plain=True), how)
    assert differences(committed_by(program, how, tracking="auto"), expected) == []
    assert differences(committed_by(program, how, tracking="compiler"), expected) != []


def test_the_callee_that_costs_a_scan_is_named(pmem_folder):
    library = build(pmem_folder / "libplain.so", "elsewhere.c", "-shared", "-fPIC", plain=True)
    [message] = page_scans(build(pmem_folder / "program", "escapes.c", library), "direct")
    assert "store_elsewhere" in message


@pytest.mark.parametrize("flags", ["-fPIE", "-fno-pic -no-pie", "-fsanitize=function"])
def test_an_instrumented_library_needs_no_scan(pmem_folder, flags):
    library = build(pmem_folder / "lib.so", "elsewhere.c", "-shared", flags.split()[0], "-fPIC")
    program = build(pmem_folder / "program", "escapes.c", library, *flags.split())
    assert page_scans(program, "direct") == []
    assert any(committed_by(program, "direct"))


@pytest.mark.parametrize(
    "flags", ["-O0", "-flto", "-flto=thin", "-flto -fuse-ld=lld", "-flto=thin -fuse-ld=lld"]
)
def test_a_plain_copy_of_an_inline_function_is_not_what_runs(pmem_folder, flags):
    arguments = ["inline.cpp", *flags.split()]
    first = build(pmem_folder / "first.o", *arguments, "-c", "-DOTHER_FILE", plain=True)
    assert_commits_all(
        build(pmem_folder / "program", first, *arguments),
        build(pmem_folder / "plain", first, *arguments, plain=True),
    )
