"""Every kind of store reaches the file, however the program is built."""

import pytest
from builds import (
    MAJORS,
    assert_commits_all,
    build,
    committed_by,
    differences,
    new_file,
    plugin_flag,
)

from support.build import llvm_major
from support.needs import need
from support.process import run

STORES = ["stores.c", "elsewhere.c", "-latomic"]


def assert_tracked(folder, *arguments, major=None):
    assert_commits_all(
        build(folder / "program", *arguments, major=major),
        build(folder / "plain", *arguments, major=major, plain=True),
    )


def need_avx2():
    with open("/proc/cpuinfo") as processors:
        need("avx2" in processors.read().split(), "AVX2")


@pytest.mark.parametrize("major", MAJORS)
@pytest.mark.parametrize("flags", ["-O0", "-O3", "-O2 -flto", "-O2 -flto=thin"])
def test_every_store_is_tracked(pmem_folder, flags, major):
    assert_tracked(pmem_folder, *STORES, *flags.split(), major=major)


@pytest.mark.parametrize(
    "flags",
    [
        "-Oz -g",
        "-O0 -flto=thin -fuse-ld=lld",
        "-fno-pic -no-pie",
        "-fno-builtin",
        "-fsanitize=address",
        "-fsanitize=undefined",
        "-D_FORTIFY_SOURCE=2 -D_FILE_OFFSET_BITS=64",
        plugin_flag(llvm_major()),
    ],
    ids=lambda flags: flags.split("/")[0],
)
def test_other_options_change_nothing(pmem_folder, flags):
    assert_commits_all(
        build(pmem_folder / "program", *STORES, *flags.split()),
        build(pmem_folder / "plain", *STORES, plain=True),
    )


def test_instrumented_bitcode_can_be_compiled_again(pmem_folder):
    bitcode = build(pmem_folder / "stores.bc", "stores.c", "-c", "-emit-llvm")
    assert_commits_all(
        build(pmem_folder / "program", bitcode, *STORES[1:]),
        build(pmem_folder / "plain", *STORES, plain=True),
    )


def test_the_comparison_sees_a_store_that_has_no_mark(pmem_folder):
    unmarked = build(pmem_folder / "elsewhere.o", "elsewhere.c", "-c", plain=True)
    program = build(pmem_folder / "program", "stores.c", unmarked, "-latomic")
    plain = build(pmem_folder / "plain", *STORES, plain=True)
    assert len(differences(committed_by(program), committed_by(plain))) == 1


@pytest.mark.parametrize("major", MAJORS)
def test_only_enabled_lanes_are_tracked(pmem_folder, major):
    need_avx2()
    sources = ["lanes.c", "lanes.ll", "-O3", "-mavx2", "-Wno-override-module"]
    program = build(pmem_folder / "program", *sources, "-DBACKGROUND=0xee", major=major)
    plain = build(pmem_folder / "plain", *sources, plain=True, major=major)
    expected = committed_by(plain)
    assert any(expected)
    assert differences(committed_by(program), expected) == []


@pytest.mark.parametrize("flag", ["-O0", "-O2", "-flto=thin"])
def test_unusual_functions_run_as_before(pmem_folder, flag):
    assert_tracked(pmem_folder, "unusual.c", "elsewhere.c", flag)


def test_a_mapping_far_inside_a_reservation_is_tracked(pmem_folder):
    assert_tracked(pmem_folder, "reservation.c")


@pytest.mark.parametrize("flags", ["-O2", "-flto=thin", "-DWRAPPED -lsnapshot-wrappers"])
def test_a_range_that_runs_into_a_mapping_is_tracked(pmem_folder, flags):
    assert_commits_all(
        build(pmem_folder / "program", "straddle.c", *flags.split()),
        build(pmem_folder / "plain", "straddle.c", plain=True),
    )


@pytest.mark.parametrize("flags", ["-O2", "-lsnapshot-wrappers", "-ffreestanding", "-flto=thin"])
def test_copies_of_each_length_and_overlap_are_tracked(pmem_folder, flags):
    assert_commits_all(
        build(pmem_folder / "program", "copies.c", flags),
        build(pmem_folder / "plain", "copies.c", plain=True),
    )


@pytest.mark.parametrize(
    ("flag", "fault", "report"),
    [
        ("-fsanitize=address", "store", "heap-buffer-overflow"),
        ("-fsanitize=address", "copy", "stack-buffer-overflow"),
        ("-fsanitize=undefined", "sum", "signed integer overflow"),
        ("-D_FORTIFY_SOURCE=2", "copy", "buffer overflow detected"),
        ("-D_FORTIFY_SOURCE=2", "read", "buffer overflow detected"),
    ],
)
def test_other_checkers_still_find_their_faults(pmem_folder, flag, fault, report):
    program = build(pmem_folder / "program", "faults.c", flag)
    assert report in run(program, new_file(program), fault, status=None, quiet=False).stderr


@pytest.mark.parametrize("major", MAJORS)
def test_the_plugin_for_another_clang_names_both_versions(major):
    need(len(MAJORS) > 1, "plugins for two versions of LLVM")
    other = next(each for each in MAJORS if each != major)
    command = [f"clang-{other}", plugin_flag(major), "-xc", "-c", "/dev/null", "-o", "/dev/null"]
    said = run(*command, status=1, quiet=False).stderr
    assert f"is for LLVM {major}, but the compiler is LLVM {other}" in said
