"""Building Snapshot as its users do. Only one test compiles it, since that takes a while."""

import json
import re
import shutil

from counter import AS_USER, PROJECT, after_a_crash, crash_test
from exports import LIBRARIES, exports, pinned_exports

from support.build import BUILD, SOURCE, new_repository
from support.process import run

FOR_TESTS_AND_BENCH = re.compile(
    r"gtest|rapidcheck|benchmark|boost|pmemobj|lmdb|sqlite|python", re.I
)


def headers_of(major):
    return run(f"llvm-config-{major}", "--includedir").stdout.strip()


def configure(build, *options, source=SOURCE, within=(), **run_options):
    return run(*within, "cmake", "-G", "Ninja", "-S", source, "-B", build, *options, **run_options)


def plugins_of(build):
    return set(re.findall(r"SnapshotPass-(\d+)\.so", (build / "build.ninja").read_text()))


def real_names(paths):
    return {path.resolve().name for path in paths if path.is_file()}


def test_default_build_has_the_oldest_llvm_and_nothing_for_developers(tmp_path, both_plugins):
    configure(tmp_path)
    assert plugins_of(tmp_path) == {"19"}
    commands = json.loads((tmp_path / "compile_commands.json").read_text())
    assert not [entry["file"] for entry in commands if "-Werror" in entry["command"].split()]
    sought = re.findall(r"^(\w+):(?:FILE)?PATH=", (tmp_path / "CMakeCache.txt").read_text(), re.M)
    assert not list(filter(FOR_TESTS_AND_BENCH.search, sought))


def test_llvm_without_headers_is_passed_over(tmp_path, hiding, both_plugins):
    configure(tmp_path, within=hiding(headers_of(19)))
    assert plugins_of(tmp_path) == {"22"}


def test_missing_llvm_is_explained(tmp_path, hiding, both_plugins):
    result = configure(tmp_path, within=hiding(headers_of(19), headers_of(22)), status=1)
    assert "apt-get install clang-19 llvm-19-dev" in result.stderr


def test_unsupported_llvm_is_refused(tmp_path):
    assert "SNAPSHOT_LLVM has '14'" in configure(tmp_path, "-DSNAPSHOT_LLVM=14", status=1).stderr


def test_snapshots_own_driver_is_refused(tmp_path):
    result = configure(tmp_path, env={"CXX": BUILD / "bin/snapshot-c++"}, status=1)
    assert "cannot be built with its own driver" in result.stderr


def test_subproject_explains_a_wrong_compiler(tmp_path):
    options = {"source": PROJECT, "env": {"CC": "gcc", "CXX": "g++"}, "status": 1}
    result = configure(tmp_path, f"-DSNAPSHOT_FROM={SOURCE}", **options)
    assert "Snapshot's plugin needs clang 19 or 22" in result.stderr


def test_subproject_explains_how_to_cross_compile(tmp_path):
    toolchain = ["-DCMAKE_SYSTEM_NAME=Linux", "-DCMAKE_SYSTEM_PROCESSOR=aarch64"]
    options = {"source": PROJECT, "env": {"CC": "clang-19", "CXX": "clang++-19"}, "status": 1}
    result = configure(tmp_path, f"-DSNAPSHOT_FROM={SOURCE}", *toolchain, **options)
    assert "cannot compile for another processor" in " ".join(result.stderr.split())


def test_subproject_builds_the_plugin_for_the_projects_clang(tmp_path, both_plugins):
    options = {"source": PROJECT, "env": {"CC": "clang-22", "CXX": "clang++-22"}}
    configure(tmp_path, f"-DSNAPSHOT_FROM={SOURCE}", **options)
    assert plugins_of(tmp_path) == {"22"}


def test_build_from_a_git_url_works_in_place_and_installed(tmp_path, disk_folder):
    git_url = new_repository(tmp_path / "repository")
    build = tmp_path / "the build"
    options = {"source": PROJECT, "env": {"CC": "clang-19", "CXX": "clang++-19"}}
    # The other tests have g++'s optimized build. This one is clang's, unoptimized, in a project
    # whose settings would each break it.
    settings = [
        "-DCMAKE_BUILD_TYPE=Debug",
        "-DCMAKE_CXX_FLAGS_DEBUG=-g0",
        "-DCMAKE_CXX_FLAGS=-Werror -Wpadded -fsanitize=undefined",
        "-DCMAKE_C_FLAGS=-fsanitize=undefined",
        "-DCMAKE_CXX_VISIBILITY_PRESET=hidden",
        "-DCMAKE_DEBUG_POSTFIX=d",
        "-DCMAKE_UNITY_BUILD=ON",
    ]
    configure(build, f"-DSNAPSHOT_FROM={git_url}", *settings, **options)
    run("cmake", "--build", build, "--parallel", 2, timeout=3000)
    assert after_a_crash(build / "counter") == "1"

    linked = {f"libsnapshot{part}.so.0.1.0" for part in ("", "-wrappers", "-pool")}
    built = [*build.glob("_deps/snapshot-build/bin/*"), *build.glob("_deps/*/lib/**/*.so*")]
    assert real_names(built) == {*linked, "SnapshotPass-19.so"}
    assert not re.search("zstd|cli11|nlohmann", (build / "CMakeCache.txt").read_text(), re.I)
    run("cmake", "--install", build, "--prefix", tmp_path / "small")
    assert real_names((tmp_path / "small").rglob("*")) == linked

    configure(build, "-DSNAPSHOT_TOOLS=ON", **options)
    run("cmake", "--build", build, "--parallel", 2, timeout=3000)

    included = run("ninja", "-C", build, "-t", "deps").stdout.split()
    system_headers = {path for path in included if path.startswith("/usr/include/")}
    assert "/usr/include/xxhash.h" in system_headers
    assert not list(filter(FOR_TESTS_AND_BENCH.search, system_headers))

    run("cmake", "--install", build, "--prefix", disk_folder / "prefix")
    shutil.rmtree(build)
    for library in LIBRARIES:
        assert exports(disk_folder / f"prefix/lib/{library}.so") == pinned_exports(library)
    crash_test(disk_folder / "prefix", disk_folder, AS_USER)
