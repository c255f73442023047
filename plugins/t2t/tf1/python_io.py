"""`tf.python_io`, on the core's reader and writer."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any, NamedTuple

from shardwright.registry import read_records, storage
from shardwright.registry._util.lazy import pa
from shardwright.registry._util.units import MB
from shardwright.registry.records.columns import contents
from shardwright.registry.records.compression import Compression, Compressor
from shardwright.registry.records.framing import frame

_COMPRESSIONS: dict[Any, Compression | None]
_COMPRESSIONS = {None: None, "": None, 0: None, 1: "zlib", "ZLIB": "zlib", 2: "gzip", "GZIP": "gzip"}


class TFRecordCompressionType:
    NONE, ZLIB, GZIP = range(3)


class TFRecordOptions(NamedTuple):
    compression_type: int | str | None = None


def tf_record_iterator(path: storage.Location, options: object = None) -> Iterator[bytes]:
    return read_records(path)


class TFRecordWriter:
    """The file appears when this is closed, or dropped."""

    def __init__(self, path: storage.Location, options: Any = None) -> None:
        self._open: ExitStack | None = None
        compression = _COMPRESSIONS[getattr(options, "compression_type", options)]
        stack = ExitStack()
        self._output = Compressor(stack.enter_context(storage.writing(storage.normalize(path))).write, compression)
        self._held: list[bytes] = []
        self._open, self._size = stack, 0

    def write(self, record: bytes | str) -> None:
        if self._open is None:
            raise ValueError("This TFRecordWriter is closed.")
        self._held.append(record.encode() if isinstance(record, str) else record)
        self._size += len(record) + 64
        if self._size > MB // 4:  # Users keep a writer open for each of hundreds of shards.
            self.flush()

    def flush(self) -> None:
        if self._held:
            self._output.write(contents(frame(pa.array(self._held, pa.large_binary())))[0])
        self._held, self._size = [], 0

    def close(self) -> None:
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
                self._output.finish()
