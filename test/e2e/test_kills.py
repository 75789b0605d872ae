"""A program that knows only mmap and msync is killed at random, and reopens at its last commit."""

import random
from pathlib import Path

import pytest

from support.build import BUILD, compile_program, plugin
from support.kills import TornFile, survive_kills
from support.needs import need
from support.process import preloading, recover, run

LEDGER = Path(__file__).with_name("ledger.c")


def kill_ledger(program, path, kills, env=None, protected=True):
    rng = random.Random(1)
    plain = compile_program(LEDGER, plain=True)

    def find_commit():
        if protected and rng.random() < 0.2:
            recover(path)
            found = run(plain, "check", path).stdout
        else:
            found = run(program, "check", path, env=env).stdout
        return None if found == "torn\n" else int(found)

    run(plain, "check", path)  # Creates the file.
    survive_kills([program, "write", path], find_commit, kills=kills, within=0.001, env=env)


@pytest.mark.parametrize("flags", ["-O0", "-O2", "-O3 -mavx2"])
def test_a_thousand_kills_tear_nothing_and_lose_nothing(folder, flags):
    need("avx2" not in flags or "avx2" in Path("/proc/cpuinfo").read_text(), "AVX2")
    kill_ledger(compile_program(LEDGER, *flags.split()), folder / "ledger", 1000)


def test_kills_tear_the_plain_build(folder):
    program = compile_program(LEDGER, "-O0", plain=True)
    with pytest.raises(TornFile):
        kill_ledger(program, folder / "ledger", 1000, protected=False)


def test_the_plugin_and_the_runtime_are_enough(folder):
    library = [f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-lsnapshot"]
    program = compile_program(LEDGER, f"-fpass-plugin={plugin()}", *library, plain=True)
    assert "wrappers" not in run("ldd", program).stdout
    kill_ledger(program, folder / "ledger", 100)


def test_preloading_protects_the_plain_build(folder):
    path = folder / "ledger"
    kill_ledger(compile_program(LEDGER, "-O0", plain=True), path, 100, preloading(path))


@pytest.mark.parametrize(
    "setting",
    [
        "SNAPSHOT_TRACKING=compiler",
        "SNAPSHOT_TRACKING=pages",
        "SNAPSHOT_TRACKING=verify",
        "SNAPSHOT_DURABILITY=relaxed",
        "SNAPSHOT_MEDIA=pmem",
        "SNAPSHOT_MEDIA=file",
    ],
)
def test_every_setting_survives_kills(folder, setting):
    settings = dict([setting.split("=")])
    kill_ledger(compile_program(LEDGER, "-O2"), folder / "ledger", 50, settings)
