"""Writing TFRecord files."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from shardwright.registry import storage
from shardwright.registry._util.lazy import pa
from shardwright.registry._util.units import MB
from shardwright.registry.errors import DataError, short_repr
from shardwright.registry.records.columns import Binaries, contents
from shardwright.registry.records.compression import Compression, Compressor, compression_by_name
from shardwright.registry.records.framing import frame
from shardwright.registry.records.serialize import check_size


class Written(NamedTuple):
    """The record count, size and hash of a file that was written."""

    examples: int
    size: int
    sha256: str


def write_records(records: Iterable[bytes], path: storage.Location) -> int:
    """Write a TFRecord file atomically and return the record count. A .gz name means GZIP, and .zz means ZLIB."""
    location = storage.normalize(path)
    return write_framed(map(frame, _batches(records)), location, compression_by_name(location)).examples


def write_framed(batches: Iterable[Binaries], location: str, compression: Compression | None) -> Written:
    """Write batches of framed records to a file, atomically."""
    count = 0
    with storage.writing(location) as file:
        output = Compressor(file.write, compression)
        for batch in batches:
            output.write(contents(batch)[0])
            count += len(batch)
        output.finish()
    return Written(count, output.size, output.digest.hexdigest())


def _batches(records: Iterable[bytes]) -> Iterator[Binaries]:
    batch: list[bytes] = []
    held = 0
    for number, record in enumerate(records):
        if not isinstance(record, bytes | bytearray | memoryview):
            raise DataError(
                f"Record {number} is {short_repr(record)}, not bytes. For a dict, call serialize_example first."
            )
        check_size(len(record))
        batch.append(bytes(record))
        held += len(record) + 64
        if held > 4 * MB:
            yield pa.array(batch, pa.large_binary())
            batch, held = [], 0
    yield pa.array(batch, pa.large_binary())
