"""TFRecord files of tf.Examples written by other tools."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from shardwright.plugins.convert.columns.rules import ColumnRules
from shardwright.plugins.convert.inputs.files import Fetched, InputFile
from shardwright.plugins.convert.rows.block import BLOCK_SIZE, BadRow, Cells, RowBlock, RowLocation
from shardwright.plugins.convert.table import Table
from shardwright.registry import DataError, parse_example
from shardwright.registry.plugin_api import (
    BadRecord,
    DamagedRecord,
    is_tfrecord,
    np,
    pa,
    parse_batch,
    record_compression,
    scan_records,
)

_HEADER_SIZE, _FOOTER_SIZE = 12, 4  # The bytes that frame each record.


class TFRecords(Table):
    """Examples from existing TFRecord files."""

    format = "tfrecord"

    def read(self, unit: list[InputFile], start: Any, fetched: Fetched, rules: ColumnRules) -> Iterator[RowBlock]:
        """Yield the file's Examples in blocks, with damaged records as bad rows."""
        (file,) = unit
        offset, done = start or (0, 0)
        with file.open(fetched) as stream:
            # Files.open has undone gzip already. A zlib stream cannot be resumed in the middle.
            head = stream.read(_HEADER_SIZE)
            is_plain = record_compression(head) is None and is_tfrecord(head)
            stream.seek(offset)
            # Blocks end at the same offsets wherever reading begins.
            chunks = iter(lambda: stream.read(BLOCK_SIZE - stream.tell() % BLOCK_SIZE), b"")
            for found in scan_records(chunks, file.origin, decompress=not is_plain, block_size=BLOCK_SIZE):
                if isinstance(found, DamagedRecord):
                    reject = BadRow(RowLocation(file.origin, "offset", offset + found.offset), found.reason)
                    yield RowBlock({}, 0, lambda row: RowLocation(file.origin), 0, rejects=[reject])
                    continue
                rows = _make_block(found.records, file.origin, done)
                done += len(found.records)
                if is_plain:
                    rows.end = [offset + found.offsets[-1] + _HEADER_SIZE + len(found.records[-1]) + _FOOTER_SIZE, done]
                yield rows


def _make_block(records: list[bytes], origin: str, first_record: int) -> RowBlock:
    def locate(number: int) -> RowLocation:
        return RowLocation(origin, "record", first_record + number + 1)

    numbers, rejects = list(range(len(records))), []
    for number, record in enumerate(records):
        if _has_feature_lists(record):
            raise DataError(f"{locate(number)} is not a tf.Example. A SequenceExample cannot be converted.")
    try:
        columns = parse_batch(records)
    except BadRecord:
        errors = {number: reason for number in numbers if (reason := _check_record(records[number]))}
        rejects = [BadRow(locate(number), reason) for number, reason in errors.items()]
        numbers = [number for number in numbers if number not in errors]
        try:
            columns = parse_batch([records[number] for number in numbers])
        except BadRecord as error:
            raise DataError(f"{locate(numbers[error.row])}: {error}.") from None
    cells = {key: _to_cells(values) for key, values in columns.items()}
    size = sum(map(len, records))
    return RowBlock(cells, len(numbers), lambda row: locate(numbers[row]), size, rejects=rejects)


def _check_record(record: bytes) -> str | None:
    try:
        parse_example(record)
    except DataError as error:
        return str(error).rstrip(".")
    return None


def _has_feature_lists(record: bytes) -> bool:
    """Detect a SequenceExample, which would otherwise parse as an Example and lose its feature lists."""
    size = index = 0
    if record.startswith(b"\x0a"):
        for index, byte in enumerate(record[1:6], 1):
            size |= (byte & 127) << 7 * (index - 1)
            if byte < 128:
                break
        index += 1
    return record[index + size : index + size + 1] == b"\x12"


def _to_cells(values: pa.Array) -> Cells:
    """Convert an Example's lists to Cells, as scalars if no list has more than one item."""
    cells = Cells.from_lists(values)
    return Cells(cells.items, cells.counts) if np.all(cells.counts <= 1) else cells
