"""What a file and a view have in common: the manners of mmap.mmap, and arrays."""

import math
import operator
import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, NoReturn, SupportsIndex, TypeAlias, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

Path: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Shape: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
Order: TypeAlias = Literal["C", "F"]


def plain_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    result = np.dtype(dtype)
    if result.hasobject:
        raise ValueError(f"{result} has pointers to Python objects, which a file cannot keep")
    return result


def dimensions(shape: Shape) -> tuple[int, ...]:
    sizes: Any = shape if np.ndim(shape) else [shape]  # type: ignore[arg-type]
    result = tuple(map(operator.index, sizes))
    if min(result, default=0) < 0:
        raise ValueError(f"the shape {result} has a negative dimension")
    return result


def count_of_bytes(value: SupportsIndex, name: str) -> int:
    count = operator.index(value)
    if not 0 <= count < 1 << 63:
        raise ValueError(f"the {name} must be from 0 to 2**63 - 1, and not {count}")
    return count


class Buffer:
    """The methods of mmap.mmap that read, for a class that has the buffer protocol."""

    _position = 0

    if TYPE_CHECKING:

        def __len__(self) -> int: ...
        def __buffer__(self, flags: int, /) -> memoryview: ...
        @property
        def name(self) -> str | bytes: ...
        @property
        def closed(self) -> bool: ...

    def __repr__(self) -> str:
        state = "closed" if self.closed else f"{len(self)} bytes"
        return f"<snapshot.{type(self).__name__} {self.name!r}, {state}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"{self!r} cannot be pickled; let the other process open it by its name")

    def array(
        self,
        dtype: DTypeLike = np.uint8,
        shape: Shape | None = None,
        offset: SupportsIndex = 0,
        order: Order = "C",
    ) -> NDArray[Any]:
        """The bytes from `offset` on as an array, with no copy. With no shape it has them all."""
        return self._make(np.ndarray, dtype, shape, offset, order)

    def _make(
        self, kind: Any, dtype: DTypeLike, shape: Shape | None, offset: SupportsIndex, order: Order
    ) -> NDArray[Any]:
        item, start = plain_dtype(dtype), count_of_bytes(offset, "offset")
        with memoryview(self) as memory:
            room = len(memory) - start
            if shape is None and room >= 0 and (item.itemsize == 0 or room % item.itemsize):
                raise ValueError(
                    f"{self.name!r} has {room} bytes from offset {start} on, which is not a "
                    f"multiple of the size of {item}; give a shape"
                )
            sizes = (max(room, 0) // (item.itemsize or 1),) if shape is None else dimensions(shape)
            if (needed := math.prod(sizes) * item.itemsize) > room:
                raise ValueError(
                    f"{self.name!r} has {len(memory)} bytes, but the array needs {start + needed}"
                )
            owner: Any = memory.obj  # For a view, that is its present commit.
            array: NDArray[Any] = np.ndarray.__new__(kind, sizes, item, owner, start, None, order)
            return array

    @overload
    def __getitem__(self, index: SupportsIndex, /) -> int: ...
    @overload
    def __getitem__(self, index: slice, /) -> bytes: ...
    def __getitem__(self, index: SupportsIndex | slice, /) -> int | bytes:
        with memoryview(self) as memory:
            return memory[index].tobytes() if isinstance(index, slice) else memory[index]

    def size(self) -> int:
        return len(self)

    def tell(self) -> int:
        return self._position

    def seek(self, position: int, whence: int = os.SEEK_SET, /) -> int:
        starts = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: len(self)}
        if whence not in starts:
            raise ValueError("unknown seek type")
        position = starts[whence] + operator.index(position)
        if not 0 <= position <= len(self):
            raise ValueError("seek out of range")
        self._position = position
        return position

    def read(self, count: int | None = None, /) -> bytes:
        end = len(self) if count is None or count < 0 else self._position + count
        data = self[self._position : end]
        self._position += len(data)
        return data

    def readline(self) -> bytes:
        newline = self.find(b"\n")
        return self.read(None if newline < 0 else newline + 1 - self._position)

    def find(
        self, part: "ReadableBuffer", start: int | None = None, end: int | None = None, /
    ) -> int:
        """The lowest offset of `part`, or -1. The search starts at the current position."""
        start, end, _ = slice(self._position if start is None else start, end).indices(len(self))
        found = re.compile(re.escape(memoryview(part).tobytes())).search(self, start, end)
        return found.start() if found else -1
