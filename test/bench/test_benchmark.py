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


@pytest.fixture
def manual(tmp_path):
    """A copy of the pages on performance, with no results."""
    folder = tmp_path / "manual"
    (folder / "performance").mkdir(parents=True)
    (folder / "performance/results.json").write_text("{}")
    for page in SOURCE.glob("docs/performance*.md"):
        shutil.copy(page, folder)
    return folder


def text_of(manual):
    return "".join(page.read_text() for page in sorted(manual.glob("performance*.md")))


def stored(manual):
    return json.loads((manual / "performance/results.json").read_text())


def test_every_workload_runs_and_fills_the_manual(manual, disk_folder):
    # These need downloads, and take minutes to build.
    left_out = ["kyoto", "rust", "python"]
    without = [f"--without={group}" for group in left_out]
    output = bench(*without, "--disk", disk_folder, "--publish", "--manual", manual)
    results = stored(manual)
    assert all(group["runs"] or group["skips"] for group in results.values())
    if os.environ.get("CI") == "true":
        unmeasured = re.findall(r"^\| (.*?) +\|.*not measured", output.stdout, re.MULTILINE)
        # The tiny size leaves out the one, and the tests do not install the other.
        assert [label for label in unmeasured if "RocksDB" not in label] == [
            "compiling C++: time against plain"
        ]
    assert list(disk_folder.iterdir()) == []

    text = text_of(manual)
    assert sorted(re.findall(r"<!-- figures (\S+)", text)) == sorted([*results, *left_out])
    topics = re.findall(r"^(\S+)\n\| Target", output.stdout, re.MULTILINE)
    assert sorted(re.findall(r"<!-- targets (\S+)", text)) == sorted(
        [*topics, "kyoto", "languages"]
    )
    plots = re.findall(r"!\[.*\]\((.*)\)", text)
    assert len(plots) == 4
    assert all((manual / plot).stat().st_size > 0 for plot in plots)
    bench("--docs", manual / "performance/results.json", "--manual", manual)
    assert text_of(manual) == text


def test_verdicts_follow_the_rounds(manual, tmp_path):
    def runs(*nanoseconds):
        return [{"ns": each} for each in nanoseconds]

    commits = {
        "1 update": {
            "Snapshot": runs(100, 200, 900),
            "libpmemobj": runs(1200, 1200, 1200),
            "floor": runs(100, 100, 100),
        },
        "4 updates": {"Snapshot": runs(800, 800, 800), "libpmemobj": runs(400, 400, 400)},
        "64 updates": {"Snapshot": runs(100, 200, 200), "libpmemobj": runs(1700, 1700, 3400)},
    }
    restores = {"folder": {"Snapshot": runs(11e9)}, "NATS": {"Snapshot": runs(9e9)}}
    setting = {"Persistent memory": "emulated on tmpfs"}
    groups = {"pmem-commits": commits, "restore": restores}
    results = {name: {"setting": setting, "runs": cases} for name, cases in groups.items()}
    (tmp_path / "in.json").write_text(json.dumps(results))
    bench("--docs", tmp_path / "in.json", "--manual", manual)

    page = re.sub(" +", " ", (manual / "performance.md").read_text())
    assert "| 1 update | 200 ns ±200% | 100 ns ±0% (2.00×) | 6.00× (5: met) |" in page
    assert "| 4 updates | 800 ns ±0% | | 0.50× (7: missed) |" in page
    assert "| 64 updates | 200 ns ±25% | | 17.00× (16: met) |" in page
    assert "| 16 updates | not measured | | not measured |" in page
    assert "| Open and close a file that is not managed | ≤ 1.70× | | not measured |" in page
    assert "<!-- plot sweeps -->\n\nThis has not been measured." in page
    assert "- folder: time of a restore" in page
    assert "- NATS: time of a restore" not in page


def test_publishing_replaces_only_the_groups_that_had_time(manual):
    publish = ("--publish", "--manual", manual, "--repeats", 2)
    bench(*publish, "flushing", "dirty-list")
    before = stored(manual)
    assert len(before["flushing"]["runs"]["64 bytes"]["non-temporal"]) == 2
    assert "no time left" in bench(*publish, "--minutes", 0, "flushing").stdout
    assert stored(manual) == before
    bench(*publish, "flushing")
    assert stored(manual)["flushing"] != before["flushing"]
    assert stored(manual)["dirty-list"] == before["dirty-list"]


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
