"""Files that are written, and views of them."""

import os
import weakref
from typing import TYPE_CHECKING, Any, SupportsIndex, overload

from numpy.typing import DTypeLike, NDArray

from snapshot import _native
from snapshot._buffer import Buffer, Order, Path, Shape, count_of_bytes

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


class File(_native.Mapping, Buffer):
    """A mapped file whose changes reach it only in commits. `snapshot.open` makes one."""

    def __init__(
        self,
        path: Path,
        size: SupportsIndex | None = None,
        *,
        share: bool = False,
        _replace: bool = False,
    ) -> None:
        self._arrays = weakref.WeakValueDictionary[int, NDArray[Any]]()
        least = -1 if size is None else count_of_bytes(size, "size")
        super().__init__(path, least, bool(share), _replace)
        _files.add(self)

    def transaction(
        self, *, timeout: float | None = None, relaxed: bool = False
    ) -> _native.Transaction:
        """A block that commits at its end, and rolls back at any exception.

        It first commits what is uncommitted. A file has one transaction at a time, among all
        threads and processes. A wait of more than `timeout` seconds raises TimeoutError.
        """
        return _native.Transaction(self, timeout, bool(relaxed))

    def flush(self, offset: int = 0, size: int = 0, /) -> None:
        """Commits the whole file, whatever the range."""
        self.commit()

    @overload
    def __setitem__(self, index: SupportsIndex, value: int, /) -> None: ...
    @overload
    def __setitem__(self, index: slice, value: "ReadableBuffer", /) -> None: ...
    def __setitem__(self, index: Any, value: Any, /) -> None:
        with memoryview(self) as memory:
            memory[index] = _bytes_of(value) if isinstance(index, slice) else value

    def write(self, data: "ReadableBuffer", /) -> int:
        data = _bytes_of(data)
        end = self._position + len(data)
        if end > len(self):
            raise ValueError("data out of range")
        self[self._position : end] = data
        self._position = end
        return len(data)

    def _make(
        self, kind: Any, dtype: DTypeLike, shape: Shape | None, offset: SupportsIndex, order: Order
    ) -> NDArray[Any]:
        array = super()._make(kind, dtype, shape, offset, order)
        self._arrays[id(array)] = array
        return array

    def _freeze(self) -> None:
        """A store after the close would reach no file, so it had better raise."""
        for array in list(self._arrays.values()):
            array.flags.writeable = False


class View(_native.Reader, Buffer):
    """A file at one commit, read-only and still. `snapshot.view` makes one."""

    def __init__(self, path: Path, *, _copy_on_write: bool = False) -> None:
        super().__init__(path, _copy_on_write)


def open(path: Path, size: SupportsIndex | None = None, *, share: bool = False) -> File:
    """Opens a file for reading and writing, and recovers it if it was left by a crash.

    With a `size`, a file that is missing is made, and a shorter one grows. With `share`, unrelated
    processes can write it too. The end of a `with` block commits, and an exception discards.
    """
    return File(path, size, share=share)


def view(path: Path) -> View:
    """Opens a file's latest commit for reading, while any process goes on writing it."""
    return View(path)


def _bytes_of(data: "ReadableBuffer") -> memoryview:
    memory = memoryview(data)
    return memory.cast("B") if memory.c_contiguous and memory.nbytes else memoryview(bytes(memory))


_files = weakref.WeakSet[File]()


def _before_fork() -> None:
    """The runtime shares only small files unasked, and a worker's store to another would fault."""
    if os.environ.get("SNAPSHOT_SHARE", "").strip().lower() != "never":
        for file in list(_files):
            file._share()


def _after_fork_in_child() -> None:
    """Workers end by os._exit. The runtime would not hear of that, and take them for killed."""
    if any(not file.closed for file in _files):
        os._exit = _native.exit_at_once


os.register_at_fork(before=_before_fork, after_in_child=_after_fork_in_child)
