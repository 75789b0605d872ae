"""examples/kyotocabinet/build, given bad input. ctest's fixture `kyotocabinet` gives it good."""

import os

from support.build import BUILD, SOURCE
from support.process import run

SCRIPT = SOURCE / "examples/kyotocabinet/build"
WITH_SNAPSHOT = {"PATH": f"{BUILD}/bin:{os.environ['PATH']}"}


def test_an_archive_with_another_checksum_is_refused(tmp_path):
    archive = tmp_path / "an archive.tar.gz"
    archive.write_text("something else")
    result = run(SCRIPT, "--archive", archive, tmp_path / "kc", env=WITH_SNAPSHOT, status=1)
    assert str(archive) in result.stderr and "SHA-256" in result.stderr


def test_a_missing_folder_name_is_wrong_use():
    assert "usage" in run(SCRIPT, "--stock", env=WITH_SNAPSHOT, status=2).stderr


def test_the_patches_hold_none_of_kyoto_cabinets_lines():
    for name in "clang.patch", "snapshot.patch":
        text = SCRIPT.with_name(name).read_text()
        lines = text[text.index("--- a/") :].splitlines()
        assert all(line.startswith(("+", "@@ ", "--- a/")) for line in lines)
