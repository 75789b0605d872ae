"""A user's project, built against an installed and moved tree in each of the documented ways."""

import shlex
import shutil

import pytest
from counter import C_SOURCES, PROJECT, after_a_crash, dynamic_entries

from support.build import llvm_major
from support.process import run


@pytest.fixture(scope="module")
def prefix(install):
    return install("moved tree")


@pytest.fixture
def drivers(prefix, monkeypatch):
    monkeypatch.setenv("PATH", str(prefix / "bin"), prepend=":")
    return {"CC": "snapshot-cc", "CXX": "snapshot-c++"}


def configure_with_package(prefix, build, cc, cxx, **options):
    settings = ["-DSNAPSHOT_FROM=package", f"-DCMAKE_PREFIX_PATH={prefix}"]
    env = {"CC": cc, "CXX": cxx, "LDFLAGS": "-Wl,--as-needed"}
    return run("cmake", "-S", PROJECT, "-B", build, *settings, env=env, **options)


def test_autotools_takes_the_drivers(install, tmp_path):
    # libtool splits the linker's command at blanks, whatever the compiler.
    drivers = install("moved") / "bin"
    source = shutil.copytree(PROJECT, tmp_path / "source")
    run("autoreconf", "--install", cwd=source)
    compilers = [f"CC={drivers}/snapshot-cc", f"CXX={drivers}/snapshot-c++"]
    run("./configure", *compilers, cwd=source, timeout=900)
    run("make", "install", f"prefix={tmp_path}", cwd=source)
    assert after_a_crash(tmp_path / "bin/counter") == "1"


def test_cmake_takes_the_drivers(drivers, tmp_path):
    run("cmake", "-S", PROJECT, "-B", tmp_path, env=drivers)
    run("cmake", "--build", tmp_path)
    assert after_a_crash(tmp_path / "counter") == "1"


def test_meson_takes_the_drivers_and_its_install_keeps_the_run_path(drivers, tmp_path):
    build = tmp_path / "build"
    run("meson", "setup", f"--prefix={tmp_path}", "--libdir=lib", build, PROJECT, env=drivers)
    run("meson", "install", "-C", build)
    assert after_a_crash(tmp_path / "bin/counter") == "1"


@pytest.mark.parametrize("major", [19, 22])
def test_find_package_adds_the_plugin_for_the_projects_clang(prefix, tmp_path, major, both_plugins):
    configure_with_package(prefix, tmp_path, f"clang-{major}", f"clang++-{major}")
    run("cmake", "--build", tmp_path)
    assert after_a_crash(tmp_path / "counter") == "1"
    assert dynamic_entries(tmp_path / "counter", "NEEDED")[0].startswith("libsnapshot-wrappers")


@pytest.mark.parametrize(("cc", "cxx"), [("gcc", "g++"), ("clang-19", "clang++-22")])
def test_find_package_explains_a_wrong_compiler(prefix, tmp_path, cc, cxx, both_plugins):
    errors = configure_with_package(prefix, tmp_path, cc, cxx, status=1).stderr
    assert "Snapshot's plugin needs clang 19 or 22" in errors
    assert f"CMAKE_CXX_COMPILER is {shutil.which(cxx)}" in errors
    assert "-DCMAKE_CXX_COMPILER=clang++-19" in errors


@pytest.mark.parametrize(("major", "options"), [(19, []), (22, ["--define-variable=llvm=22"])])
def test_pkg_config_gives_all_the_flags(prefix, tmp_path, major, options, both_plugins):
    env = {"PKG_CONFIG_PATH": prefix / "lib/pkgconfig"}
    flags = run("pkg-config", *options, "--cflags", "--libs", "snapshot", env=env).stdout
    run(f"clang-{major}", *C_SOURCES, *shlex.split(flags), "-o", tmp_path / "counter")
    assert after_a_crash(tmp_path / "counter") == "1"


def test_plugin_and_runtime_are_enough(prefix, tmp_path):
    lib, major = prefix / "lib", llvm_major()
    flags = [f"-fpass-plugin={lib}/snapshot/SnapshotPass-{major}.so", f"-I{prefix}/include"]
    flags += [f"-L{lib}", f"-Wl,-rpath,{lib}", "-lsnapshot"]
    run(f"clang-{major}", *C_SOURCES, *flags, "-o", tmp_path / "counter")
    assert after_a_crash(tmp_path / "counter") == "1"
