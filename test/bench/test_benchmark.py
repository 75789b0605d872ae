"""The benchmark runs, checks its results and reports them. Nothing here asserts a speed."""

import json
import os
import re
import shutil

import pytest

from support.build import BUILD, SOURCE
from support.process import run


def bench(*arguments, build=BUILD, status=0):
    command = (SOURCE / "scripts/bench", "--no-build", "--size", "tiny", *arguments)
    return run(*command, env={"BUILD_DIR": build}, status=status, quiet=False, timeout=900)


def rewrite_page(folder, results):
    page = folder / "performance.md"
    if not page.exists():
        shutil.copy(SOURCE / "docs/performance.md", page)
    bench("--docs", results, "--page", page)
    return page.read_text()


def test_every_workload_runs_and_fills_the_page(tmp_path, disk_folder):
    # Kyoto Cabinet takes minutes to build.
    output = bench("--without", "kyoto", "--disk", disk_folder, "--output", tmp_path).stdout
    results = json.loads((tmp_path / "results.json").read_text())
    assert all(group["runs"] or group["skips"] for group in results.values())
    if os.environ.get("CI") == "true":
        unmeasured = re.findall(r"^\| (.*?):.*not measured", output, re.MULTILINE)
        assert unmeasured == ["compiling C++"]  # The tiny size leaves it out.
    assert list(disk_folder.iterdir()) == []

    page = rewrite_page(tmp_path, tmp_path / "results.json")
    assert set(re.findall(r"<!-- figures (\S+)", page)) == {*results, "kyoto"}
    plots = re.findall(r"!\[.*\]\((.*)\)", page)
    assert len(plots) == 3
    assert all((tmp_path / plot).stat().st_size > 0 for plot in plots)
    assert rewrite_page(tmp_path, tmp_path / "results.json") == page


def test_verdicts_and_losses_follow_the_rounds(tmp_path):
    def runs(*nanoseconds):
        return [{"ns": each} for each in nanoseconds]

    cases = {
        "1 update": {"Snapshot": runs(100, 200, 900), "libpmemobj": runs(500, 500, 500)},
        "4 updates": {"Snapshot": runs(800, 800, 800), "libpmemobj": runs(400, 400, 400)},
        "64 updates": {"Snapshot": runs(100, 200, 200), "libpmemobj": runs(1300, 1300, 2600)},
    }
    group = {"setting": {"Persistent memory": "emulated on tmpfs"}, "runs": cases}
    (tmp_path / "in.json").write_text(json.dumps({"pmem-commits": group}))
    page = re.sub(" +", " ", rewrite_page(tmp_path, tmp_path / "in.json"))
    assert "1 update: speed against libpmemobj | ≥ 2.00× | 2.50× | met |" in page
    assert "4 updates: speed against libpmemobj | ≥ 4.00× | 0.50× | missed |" in page
    assert "64 updates: speed against libpmemobj | ≥ 12.00× | 13.00× | met |" in page
    assert "16 updates: speed against libpmemobj | ≥ 8.00× | | not measured |" in page
    assert ": 4 updates | libpmemobj | 2.00× |" in page
    assert ": 1 update | libpmemobj" not in page


def test_a_workload_that_fails_fails_the_run(tmp_path):
    (tmp_path / "bin").symlink_to(BUILD / "bin")
    (tmp_path / "bench").mkdir()
    (tmp_path / "bench/recovery").symlink_to("/bin/false")
    output = bench("recovery", build=tmp_path, status=1).stdout
    assert "recovery ended with status 1" in output
    assert "| failed" in output


@pytest.mark.parametrize("arguments", [["nonsense"], ["--disk", "/no/such/folder"]])
def test_wrong_use_is_named(arguments):
    assert f"{arguments[-1]} is not" in bench(*arguments, status=2).stderr
