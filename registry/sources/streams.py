"""Read-only binary files backed by a byte range or by a generator."""

import io
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, cast

from shardwright.registry._util.units import KB
from shardwright.registry.errors import DataError

BLOCK = 256 * KB


def damaged(origin: str, reason: object) -> DataError:
    """Return the error for a truncated or corrupt file."""
    return DataError(f"{origin} is truncated or corrupt: {reason}. Replace it, or delete it if it was downloaded.")


class _Stream(io.RawIOBase):
    """A raw stream that seeks lazily: `seek` records the position, and the next read goes there."""

    position = 0

    def __init__(self, name: str, on_close: Callable[[], object] | None) -> None:
        self.name = name
        self._on_close = on_close

    def length(self) -> int:
        raise io.UnsupportedOperation(f"The length of {self.name} is unknown until it is read.")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_CUR:
            offset += self.position
        elif whence == io.SEEK_END:
            offset += self.length()
        self.position = max(offset, 0)
        return self.position

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self.read(BLOCK), b""))

    def close(self) -> None:
        if not self.closed and self._on_close:
            self._on_close()
        super().close()

    def buffered(self, size: int = BLOCK) -> BinaryIO:
        return cast(BinaryIO, io.BufferedReader(self, size))


class Window(_Stream):
    """A view of `size` bytes of another file, from `start`."""

    def __init__(
        self, file: BinaryIO, start: int, size: int, name: str, on_close: Callable[[], object] | None = None
    ) -> None:
        super().__init__(name, on_close)
        self._file, self._start, self._size = file, start, size

    def length(self) -> int:
        return self._size

    def readinto(self, buffer: Any) -> int:
        count = min(len(buffer), self._size - self.position)
        if count <= 0:
            return 0
        self._file.seek(self._start + self.position)
        data = self._file.read(count)
        if not data:
            raise damaged(self.name, "it ends early")
        buffer[: len(data)] = data
        self.position += len(data)
        return len(data)


class Chunks(_Stream):
    """A stream of the bytes that `produce()` yields. Seeking backwards restarts the generator."""

    def __init__(
        self,
        produce: Callable[[], Iterator[bytes]],
        name: str,
        on_close: Callable[[], object] | None = None,
        size: int | None = None,
    ) -> None:
        super().__init__(name, on_close)
        self._produce, self._size = produce, size
        self._restart()

    def _restart(self) -> None:
        self._chunks, self._chunk, self._start = self._produce(), b"", 0

    def length(self) -> int:
        if self._size is None:
            self._size = sum(map(len, self._produce()))
            self._restart()
        return self._size

    def readinto(self, buffer: Any) -> int:
        if self.position < self._start:
            self._restart()
        while self.position >= self._start + len(self._chunk):
            try:
                chunk = next(self._chunks, None)
            except BaseException:
                self._restart()  # An exhausted generator would look like the end of the file.
                raise
            if chunk is None:
                return 0
            self._start += len(self._chunk)
            self._chunk = chunk
        offset = self.position - self._start
        piece = memoryview(self._chunk)[offset : offset + len(buffer)]
        buffer[: len(piece)] = piece
        self.position += len(piece)
        return len(piece)


def is_sequential(file: BinaryIO) -> bool:
    """Return whether seeking in an open file means decoding it again from the start, as it does if it is compressed."""
    return isinstance(getattr(file, "raw", None), Chunks)


def open_range(file: BinaryIO, start: int, size: int, origin: str) -> BinaryIO:
    """Open `size` bytes of a seekable file, from `start`, as a file of their own. Closing it leaves `file` open."""
    return Window(file, start, size, origin).buffered()
