"""A few numbered commits and then a kill, for tests of what recovery makes of their log."""

import os

from support.files import contents_of, holding
from support.process import recover
from support.puppet import fails_with

COMMITS = 5


def text(commit):
    return f"commit {commit}".encode() * 4


def state(commit):
    return holding(b"".join(text(number) for number in range(1, commit + 1)))


def crash_after_commits(puppet, file):
    mapping = puppet.map(file)
    for commit in range(1, COMMITS + 1):
        mapping.commit(text(commit), len(text(commit)) * (commit - 1))
    puppet.kill()
    return file


def assert_refused(puppet, file, *words):
    before = contents_of(file.parent)
    with fails_with():
        puppet.open(file, os.O_RDWR)
    puppet.said(file.name, *words)
    recover(file, status=1)
    assert contents_of(file.parent) == before
