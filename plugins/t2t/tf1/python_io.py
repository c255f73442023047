"""`tf.python_io`, implemented with the core's reader and writer."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any, Literal, NamedTuple

from shardwright.registry import read_records
from shardwright.registry.plugin_api import record_writer, storage

_COMPRESSIONS: dict[Any, Literal["gzip", "zlib"] | None]
_COMPRESSIONS = {None: None, "": None, 0: None, 1: "zlib", "ZLIB": "zlib", 2: "gzip", "GZIP": "gzip"}


class TFRecordCompressionType:
    """The compression types of a TFRecord file."""

    NONE, ZLIB, GZIP = range(3)


class TFRecordOptions(NamedTuple):
    """The options of a `TFRecordWriter`."""

    compression_type: int | str | None = None


def tf_record_iterator(path: storage.Location, options: object = None) -> Iterator[bytes]:
    """Yield the records of a file. Its compression is detected, so `options` is ignored."""
    return read_records(path)


class TFRecordWriter:
    """Writes a TFRecord file, which appears when the writer is closed or garbage-collected."""

    def __init__(self, path: storage.Location, options: Any = None) -> None:
        self._open: ExitStack | None = None
        compression = _COMPRESSIONS[getattr(options, "compression_type", options)]
        stack = ExitStack()
        self._write_batch = stack.enter_context(record_writer(path, compression))
        self._buffer: list[bytes] = []
        self._open, self._size = stack, 0

    def write(self, record: bytes | str) -> None:
        """Append a record."""
        if self._open is None:
            raise ValueError("This TFRecordWriter is closed.")
        self._buffer.append(record.encode() if isinstance(record, str) else record)
        self._size += len(record) + 64
        if self._size > 2**18:  # Kept small, because users open a writer for each of hundreds of shards.
            self.flush()

    def flush(self) -> None:
        """Write out the buffered records."""
        if self._buffer:
            self._write_batch(self._buffer)
        self._buffer, self._size = [], 0

    def close(self) -> None:
        """Finish the file and move it into place."""
        self.__exit__(None, None, None)

    __del__ = close

    def __enter__(self) -> TFRecordWriter:
        return self

    def __exit__(self, *exception: Any) -> None:
        stack, self._open = self._open, None
        if stack is not None and exception[0] is not None:
            stack.__exit__(*exception)
        elif stack is not None:
            with stack:
                self.flush()
