"""Other tools' TFRecord files of tf.Examples."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from shardwright.plugins.convert.cells import Cells
from shardwright.plugins.convert.inputs import Fetched, Input
from shardwright.plugins.convert.rows import Place, Reject, Rows
from shardwright.plugins.convert.rules import Rules
from shardwright.plugins.convert.table import Table
from shardwright.plugins.convert.text_files import BLOCK
from shardwright.registry import DataError, parse_example
from shardwright.registry._util.lazy import np, pa
from shardwright.registry.records.compression import decompressed
from shardwright.registry.records.framing import FOOTER, HEADER, length_in
from shardwright.registry.records.parse import BadRecord, parse_batch
from shardwright.registry.records.reader import DamagedRecord, scan_blocks


class TFRecords(Table):
    """Examples of TFRecord files."""

    format = "tfrecord"

    def read(self, unit: list[Input], start: Any, fetched: Fetched, rules: Rules) -> Iterator[Rows]:
        (one,) = unit
        offset, done = start or (0, 0)
        with one.open(fetched) as file:
            is_plain = length_in(file.read(HEADER)) >= 0  # Else it is zlib, which has no places to start from.
            file.seek(offset)
            # Blocks end at the same offsets wherever reading begins.
            blocks = iter(lambda: file.read(BLOCK - file.tell() % BLOCK), b"")
            for found in scan_blocks(one.origin, blocks if is_plain else decompressed(blocks, BLOCK)):
                if isinstance(found, DamagedRecord):
                    reject = Reject(Place(one.origin, "offset", offset + found.offset), found.reason)
                    yield Rows({}, 0, lambda row: Place(one.origin), 0, rejects=[reject])
                    continue
                rows = _rows(found.records, one.origin, done)
                done += len(found.records)
                if is_plain:
                    rows.end = [offset + found.offsets[-1] + HEADER + len(found.records[-1]) + FOOTER, done]
                yield rows


def _rows(records: list[bytes], origin: str, before: int) -> Rows:
    def place(number: int) -> Place:
        return Place(origin, "record", before + number + 1)

    numbers, rejects = list(range(len(records))), []
    for number, record in enumerate(records):
        if _has_more_than_features(record):
            raise DataError(f"{place(number)} is no tf.Example. A SequenceExample cannot be converted.")
    try:
        columns = parse_batch(records)
    except BadRecord:
        faults = {number: fault for number in numbers if (fault := _fault(records[number]))}
        rejects = [Reject(place(number), fault) for number, fault in faults.items()]
        numbers = [number for number in numbers if number not in faults]
        try:
            columns = parse_batch([records[number] for number in numbers])
        except BadRecord as error:
            raise DataError(f"{place(numbers[error.row])}: {error}.") from None
    cells = {key: _cells(values) for key, values in columns.items()}
    size = sum(map(len, records))
    return Rows(cells, len(numbers), lambda row: place(numbers[row]), size, rejects=rejects)


def _fault(record: bytes) -> str | None:
    try:
        parse_example(record)
    except DataError as error:
        return str(error).rstrip(".")
    return None


def _has_more_than_features(record: bytes) -> bool:
    """A SequenceExample parses as an Example too, without its feature lists."""
    size = at = 0
    if record.startswith(b"\x0a"):
        for at, byte in enumerate(record[1:6], 1):
            size |= (byte & 127) << 7 * (at - 1)
            if byte < 128:
                break
        at += 1
    return record[at + size : at + size + 1] == b"\x12"


def _cells(values: pa.Array) -> Cells:
    """An Example has only lists. One of a single value is taken as that value."""
    cells = Cells.of_lists(values)
    return Cells(cells.items, cells.counts) if np.all(cells.counts <= 1) else cells
