"""The Debian package, installed by dpkg into a throwaway overlay of this system."""

import subprocess
from pathlib import Path

import pytest
from counter import AS_NOBODY, PROJECT, crash_test

from support.build import BUILD, llvm_major
from support.process import run

# Mounts the overlay at $1/root with the folder $2 shared, and keeps it until its input ends.
OVERLAY = """
set -e
mount -t tmpfs layers "$1"
cd "$1"
mkdir upper work root
mount -t overlay overlay -o lowerdir=/,upperdir=upper,workdir=work root
mount -t proc proc root/proc
mount -t tmpfs dev root/dev
mknod -m 666 root/dev/null c 1 3
mkdir -p "root$2"
mount --bind "$2" "root$2"
echo ready
read -r never
"""


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder)
    [package] = folder.glob("snapshot_*_amd64.deb")
    return package


@pytest.fixture
def in_overlay(mount_namespace, tmp_path, disk_folder):
    """The words that run a command in the overlay, where only `disk_folder` is the real one."""
    command = [*mount_namespace, "sh", "-c", OVERLAY, "sh", tmp_path, disk_folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"ready\n"
        yield ["nsenter", f"--target={holder.pid}", "--mount", "chroot", tmp_path / "root"]


def test_package_depends_on_its_clang_and_libraries_alone(package):
    depends = run("dpkg-deb", "--field", package, "Depends").stdout
    names = {dependency.split()[0] for dependency in depends.split(",")}
    needed = {f"clang-{llvm_major()}", "libc6", "libnats3.4", "libstdc++6", "libzstd1"}
    assert needed <= names <= needed | {"libgcc-s1", "libxxhash0"}


def test_installed_package_protects_a_users_program(package, in_overlay, disk_folder):
    run("cp", "-r", package, PROJECT, disk_folder)
    run(*in_overlay, "dpkg", "--no-triggers", "--install", disk_folder / package.name)
    crash_test(Path("/usr"), disk_folder, [*in_overlay, *AS_NOBODY])

    # In /usr, naming the header's folder would break the C++ library's #include_next.
    source, build = disk_folder / "project", disk_folder / "build"
    run(*in_overlay, "snapshot-c++", "-fsyntax-only", source / "fill.cpp")
    compilers = {"CC": f"clang-{llvm_major()}", "CXX": f"clang++-{llvm_major()}"}
    run(*in_overlay, "cmake", "-S", source, "-B", build, "-DSNAPSHOT_FROM=package", env=compilers)
    run(*in_overlay, "cmake", "--build", build)
    assert run(*in_overlay, build / "counter", "read", disk_folder / "new").stdout == "0\n"
