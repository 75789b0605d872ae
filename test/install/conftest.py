import pytest

from support.build import BUILD
from support.needs import need, need_root
from support.process import run


@pytest.fixture(scope="session")
def install(tmp_path_factory):
    """A function that installs the build, moves the tree to a folder `name`, and returns that."""

    def install_as(name):
        folder = tmp_path_factory.mktemp("install")
        run("cmake", "--install", BUILD, "--prefix", folder / "first")
        return (folder / "first").rename(folder / name)

    return install_as


@pytest.fixture
def mount_namespace():
    """The words that run a command where its mounts affect no other process."""
    need_root()
    words = ["unshare", "--mount", "--propagation=private"]
    need(run(*words, "true", status=None).returncode == 0, "mount namespaces")
    return words


@pytest.fixture
def hiding(mount_namespace):
    """A function that gives the words to run a command to which some folders look empty."""
    script = 'until [ "$1" = -- ]; do mount -t tmpfs empty "$1" || exit; shift; done; shift; "$@"'
    return lambda *folders: [*mount_namespace, "sh", "-c", script, "sh", *folders, "--"]


@pytest.fixture
def both_plugins():
    plugins = {plugin.name for plugin in (BUILD / "lib/snapshot").glob("*.so")}
    need({"SnapshotPass-19.so", "SnapshotPass-22.so"} <= plugins, '-DSNAPSHOT_LLVM="19;22"')
