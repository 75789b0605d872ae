"""Stand-ins for numpy.memmap and numpy.load."""

import io
import math
import os
from typing import IO, Any, Literal, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from snapshot._buffer import Order, Path, Shape, count_of_bytes, dimensions, plain_dtype
from snapshot._files import File, View

Memmap: TypeAlias = "np.memmap[Any, np.dtype[Any]]"
Mode: TypeAlias = Literal["r", "c", "r+", "w+", "readonly", "copyonwrite", "readwrite", "write"]

_MODES = {"readonly": "r", "copyonwrite": "c", "readwrite": "r+", "write": "w+"}


def memmap(
    filename: Path | IO[bytes],
    dtype: DTypeLike = np.uint8,
    mode: Mode = "r+",
    offset: SupportsIndex = 0,
    shape: Shape | None = None,
    order: Order = "C",
) -> Memmap:
    """A numpy.memmap whose `flush` is a commit. Its `base` is the File, in the modes that write.

    With "w+" the old contents last until the first commit. "r" and "c" show the latest commit.
    """
    short_mode, path = _short_mode(mode), _path_of(filename)
    # All that can be wrong with the arguments is found before the file changes.
    item, start = plain_dtype(dtype), count_of_bytes(offset, "offset")
    np.empty(0, np.uint8, order)
    size = None if shape is None else start + math.prod(dimensions(shape)) * item.itemsize
    if short_mode == "w+" and size is None:
        raise ValueError("shape must be given if mode == 'w+'")
    if shape is not None:
        np.broadcast_to(0, dimensions(shape))
    return _array_of(_open(path, short_mode, size), short_mode, item, shape, start, order)


def load(file: Path | IO[bytes], mmap_mode: Mode | None = "r+") -> NDArray[Any]:
    """The array in a .npy file, as `memmap` gives one. With None, a copy of the latest commit."""
    mode = _short_mode(mmap_mode or "r")
    if mode == "w+":
        raise ValueError("mmap_mode 'w+' would erase the file that is to be loaded")
    source = _open(_path_of(file), mode, None)
    try:
        shape, is_fortran, dtype = _read_header(source)
    except ValueError as error:
        raise ValueError(
            f"{source.name!r} is not a .npy file that can be mapped: {error}"
        ) from None
    array = _array_of(source, mode, dtype, shape, source.tell(), "F" if is_fortran else "C")
    if mmap_mode is not None:
        return array
    with source:  # Its end confirms that the copy is of one commit.
        return np.array(array)


def _short_mode(mode: str) -> str:
    if mode not in _MODES.values() and mode not in _MODES:
        raise ValueError(f"mode must be one of {[*_MODES.values(), *_MODES]} (got {mode!r})")
    return _MODES.get(mode, mode)


def _path_of(file: Path | IO[bytes]) -> Path:
    if isinstance(file, str | bytes | os.PathLike):
        return file
    if not hasattr(file, "fileno"):
        raise TypeError(f"expected a path or an open file, and not {type(file).__name__}")
    file.flush()
    return os.readlink(f"/proc/self/fd/{file.fileno()}")


def _open(path: Path, mode: str, size: int | None) -> File | View:
    if mode in ("r", "c"):
        return View(path, _copy_on_write=mode == "c")
    if mode == "r+":
        os.stat(path)  # This mode grows a file, but makes none.
    return File(path, size, _replace=mode == "w+")


def _array_of(
    source: File | View, mode: str, dtype: DTypeLike, shape: Shape | None, offset: int, order: Order
) -> Memmap:
    array: Any = source._make(np.memmap, dtype, shape, offset, order)
    array._mmap, array.mode, array.offset = source, mode, offset
    array.filename = os.path.abspath(os.fsdecode(source.name))
    result: Memmap = array
    return result


def _read_header(source: File | View) -> Any:
    """The shape, whether the order is Fortran's, and the dtype."""
    npy: Any = np.lib.format
    match npy.read_magic(source):
        case 1, 0:
            return npy.read_array_header_1_0(source)
        case 2, 0:
            return npy.read_array_header_2_0(source)
        case 3, 0:  # It is version 2 in UTF-8, and numpy has no public reader for it.
            text = source.read(int.from_bytes(source.read(4), "little")).decode()
            escaped = text.encode("ascii", "backslashreplace")
            header = io.BytesIO(len(escaped).to_bytes(4, "little") + escaped)
            return npy.read_array_header_2_0(header)
        case version:
            raise ValueError(f"its version, {version}, is unknown")
