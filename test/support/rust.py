"""Builds Rust programs, with Debian's crates and no network."""

import shutil

from support.build import BUILD
from support.process import run

DEBIAN_CRATES = """
source.crates-io.replace-with = "debian"
source.debian.directory = "/usr/share/cargo/registry"
"""


def cargo(arguments, crate, folder, *, plain=False, tree=BUILD, env=None, **options):
    """Runs snapshot-cargo, or the plain cargo, on a copy of `crate` in `folder`."""
    shutil.copytree(crate, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("Cargo.lock"))
    (folder / "config.toml").write_text(DEBIAN_CRATES)
    command = ["cargo" if plain else tree / "bin/snapshot-cargo", "--offline", *arguments.split()]
    settings = {"CARGO_HOME": folder, **(env or {})}
    return run(*command, cwd=folder, env=settings, timeout=900, **options)
