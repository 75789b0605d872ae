"""The Python package, as pip installs it from a git URL. package_checks.py uses it from inside."""

import re
import sys
import zipfile
from pathlib import Path

import pytest

from support.build import SNAPSHOT, SOURCE, new_repository
from support.files import recovered
from support.kills import TornFile, survive_kills
from support.process import run

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """It comes with the environment that has built it."""
    folder = tmp_path_factory.mktemp("package")
    run(sys.executable, "-m", "venv", "--system-site-packages", folder)
    url = f"git+{new_repository(folder / 'repository')}"
    settings = {"SKBUILD_CMAKE_DEFINE": "SNAPSHOT_WERROR=ON"}
    build = folder / "bin/pip", "wheel", "--no-deps", "--wheel-dir", folder, url
    run(*build, env=settings, timeout=1500)
    [wheel] = folder.glob("snapshot_mmap-*.whl")
    return wheel


@pytest.fixture(scope="module")
def python(wheel):
    run(wheel.parent / "bin/pip", "install", "--no-index", wheel, timeout=300)
    return wheel.parent / "bin/python"


def test_the_wheel_has_types_and_needs_only_the_systems_libraries(wheel, tmp_path):
    zipfile.ZipFile(wheel).extractall(tmp_path)
    assert {"py.typed", "_native.pyi"} <= {path.name for path in tmp_path.glob("snapshot/*")}
    needed = run("readelf", "--dynamic", *tmp_path.glob("snapshot/*.so*")).stdout
    names = set(re.findall(r"Shared library: \[(.+?)[-.]", needed))
    assert names <= {"libsnapshot", "libc", "libm", "libstdc++", "libgcc_s", "ld"}


@pytest.mark.parametrize("preloaded", [False, True], ids=["alone", "under snapshot run"])
def test_the_package(python, folder, preloaded):
    under = [SNAPSHOT, "run", "-p", folder / "**/listed", "--"] if preloaded else []
    checks = HERE / "package_checks.py"
    options = ["-q", "--noconftest", "-p", "no:cacheprovider", "--basetemp", folder / "checks"]
    result = run(*under, python, "-m", "pytest", *options, checks, status=None, quiet=False)
    assert result.returncode == 0, result.stdout + result.stderr


WRITER = """
import numpy, snapshot, sys
words = {}.memmap(sys.argv[1], "uint64")
while True:
    step = int(words[0]) + 1
    for page in words.reshape(-1, 512):
        page[:] = step
    words.flush()
    print(step, flush=True)
"""


def kill_writer(python, module, path, kills):
    def step():
        steps = set(memoryview(recovered(path)).cast("Q"))
        return steps.pop() if len(steps) == 1 else None

    path.write_bytes(bytes(1 << 20))
    survive_kills([python, "-c", WRITER.format(module), path], step, kills=kills)


def test_a_memmap_survives_kills(python, folder):
    kill_writer(python, "snapshot", folder / "words", 6)


def test_kills_tear_numpys_own(python, pmem_folder):
    with pytest.raises(TornFile):
        kill_writer(python, "numpy", pmem_folder / "words", 200)


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_examples_in_the_manual_run(python, disk_folder, page):
    examples = re.findall(r"```python\n(.*?)```", (SOURCE / page).read_text(), re.S)
    run(python, "-c", "\n".join(examples), cwd=disk_folder)
    assert (disk_folder / "weights.bin").stat().st_size > 0
