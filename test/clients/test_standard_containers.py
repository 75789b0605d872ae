"""std::map, std::list, std::unordered_map and std::string, with an allocator in the file."""

import pytest
from client import PROGRAMS, Client

from support.build import compile_program


def containers(*flags, plain=False):
    program = compile_program(PROGRAMS / "standard_containers.cpp", *flags, plain=plain)
    return Client([program], ["map", "list", "hash"])


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_containers_survive_kills(folder, level):
    containers(level).survives_kills(folder / "data")


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_commits_need_no_page_scan(pmem_folder, level):
    assert containers(level).page_scans(pmem_folder / "data") == []


def test_the_containers_of_libcxx_survive_kills_with_no_page_scan(pmem_folder):
    client = containers("-stdlib=libc++")
    client.survives_kills(pmem_folder / "killed")
    assert client.page_scans(pmem_folder / "data") == []


def test_a_kill_tears_the_plain_build(pmem_folder):
    containers(plain=True).is_torn_by_a_kill(pmem_folder)
