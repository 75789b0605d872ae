"""The file that most tests start from, and what is left of it after a crash."""

from support.process import recover
from support.puppet import PAGE

SIZE = 4 * PAGE


def holding(data=b"", offset=0, size=SIZE):
    """The bytes of a file of dots that has `data` at `offset`."""
    return (b"." * offset + data).ljust(size, b".")


def new_file(path, size=SIZE):
    path.write_bytes(holding(size=size))
    return path


def recovered(path):
    recover(path)
    return path.read_bytes()


def after_kill(puppet, path):
    puppet.kill()
    return recovered(path)


def contents_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}
