"""Preconditions of tests. CI must run every test, so there an unmet one is a failure."""

import os

import pytest


def need(condition, reason):
    if condition:
        return
    if os.environ.get("CI") == "true":
        pytest.fail(f"CI must run this test, which needs {reason}", pytrace=False)
    pytest.skip(f"needs {reason}")


def need_root():
    need(os.geteuid() == 0, "root")
