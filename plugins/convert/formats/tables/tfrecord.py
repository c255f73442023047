"""TFRecord files of tf.Examples or tf.SequenceExamples written by other tools."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain
from typing import Any

from shardwright.plugins.convert.columns.rules import ColumnRules
from shardwright.plugins.convert.formats.tables.nested import BlockBuilder, to_columns
from shardwright.plugins.convert.inputs.files import Fetched, InputFile
from shardwright.plugins.convert.rows.block import BLOCK_SIZE, BadRow, Cells, RowBlock, RowLocation
from shardwright.plugins.convert.table import Table
from shardwright.registry import DataError, parse_example, serialize_example
from shardwright.registry.plugin_api import (
    Array,
    BadRecord,
    DamagedRecord,
    is_tfrecord,
    join_truncated,
    np,
    pa,
    parse_batch,
    parse_sequence_example,
    record_compression,
    scan_records,
    short_repr,
)

_HEADER_SIZE, _FOOTER_SIZE = 12, 4  # The bytes that frame each record.
_STEPS = "steps"  # The Sequence that holds the feature lists, with the option `nested`.
FeatureLists = dict[str, list[Array]]


class TFRecords(Table):
    """Examples from existing TFRecord files."""

    format = "tfrecord"
    _can_nest = True

    nested: bool = False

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
                rows = _make_block(found.records, file.origin, done, rules)
                done += len(found.records)
                if is_plain:
                    rows.end = [offset + found.offsets[-1] + _HEADER_SIZE + len(found.records[-1]) + _FOOTER_SIZE, done]
                yield rows


def _make_block(records: list[bytes], origin: str, first_record: int, rules: ColumnRules) -> RowBlock:
    def locate(number: int) -> RowLocation:
        return RowLocation(origin, "record", first_record + number + 1)

    # An Example is a SequenceExample with only its first field, so the slower parser is needed only for the others.
    errors, feature_lists, examples = {}, {}, list(records)
    for number, record in enumerate(records):
        if (size := _first_field_size(record)) != len(record):
            try:
                examples[number], feature_lists[number] = _split_record(record, size, rules)
            except DataError as error:
                errors[number] = str(error)
    numbers = [number for number in range(len(records)) if number not in errors]
    try:
        columns = parse_batch([examples[number] for number in numbers])
    except BadRecord:
        errors |= {number: _describe_foreign(records[number]) for number in numbers if not _parses(examples[number])}
        numbers = [number for number in numbers if number not in errors]
        try:
            columns = parse_batch([examples[number] for number in numbers])
        except BadRecord as error:
            raise DataError(f"{locate(numbers[error.row])}: {error}.") from None
    rejects = [BadRow(locate(number), reason) for number, reason in sorted(errors.items())]
    cells = {key: _to_cells(values) for key, values in columns.items()}
    rows = RowBlock(cells, len(numbers), lambda row: locate(numbers[row]), sum(map(len, records)), rejects=rejects)
    if any(feature_lists.values()):
        _add_feature_lists(rows, [feature_lists.get(number, {}) for number in numbers], rules)
    return rows


def _first_field_size(record: bytes) -> int:
    """Return the number of bytes that an Example's only field takes at the start of a record, or 0."""
    size = 0
    if record.startswith(b"\x0a"):
        for index, byte in enumerate(record[1:6]):
            size |= (byte & 127) << 7 * index
            if byte < 128:
                return index + 2 + size
    return 0


def _split_record(record: bytes, context_size: int, rules: ColumnRules) -> tuple[bytes, FeatureLists]:
    """Return a record's context, as an Example, and those of its feature lists that are read."""
    try:
        context, lists = parse_sequence_example(record)
    except DataError:
        raise DataError(_describe_foreign(record)) from None
    if not context and not lists and record[context_size:] != b"\x12\x00":
        raise DataError(_describe_foreign(record))
    if not rules.nested and (both := context.keys() & lists.keys()):
        raise DataError(f"{min(both)!r} is both a context feature and a feature list; --nested keeps them apart")
    if rules.nested:
        is_prefixed = all(key.startswith(f"{_STEPS}/") for key in lists)
        lists = {key if is_prefixed else f"{_STEPS}/{key}": steps for key, steps in lists.items()}
    lengths = {key: len(steps) for key, steps in lists.items() if rules.is_read(key)}
    if rules.nested and len(set(lengths.values())) > 1:
        listed = join_truncated(f"{key} has {length}" for key, length in lengths.items())
        raise DataError(f"its steps are of unequal length: {listed}. Select some with --columns, or omit --nested")
    return serialize_example(context), lists


def _describe_foreign(record: bytes) -> str:
    return (
        f"it is neither a tf.Example nor a tf.SequenceExample, but begins {short_repr(record, 40)}. "
        "For another protobuf, write a Problem that parses the records of registry.read_records"
    )


def _parses(record: bytes) -> bool:
    try:
        parse_example(record)
    except DataError:
        return False
    return True


def _add_feature_lists(rows: RowBlock, records: list[FeatureLists], rules: ColumnRules) -> None:
    """Add each feature list as a field of the sequence `steps` or, if flat, as a list with an item per step."""
    builder = BlockBuilder(rows, rules)
    lengths = [max((len(steps) for key, steps in lists.items() if rules.is_read(key)), default=0) for lists in records]
    path = builder.add_sequence((_STEPS,), np.array(lengths, np.int64)) if rules.nested else ()
    for key, values in to_columns(records).items():
        if key in rows.columns:
            raise DataError(f"{rows.locate(0).file} has {key!r} both as a context feature and as a feature list.")
        if not rules.is_read(key):
            rows.columns[key] = Cells.all_missing(0)
        elif rules.nested:
            padded = (steps or [np.zeros(0)] * length for steps, length in zip(values, lengths, strict=True))
            cells = _join_steps(rows, key, list(chain.from_iterable(padded)))
            cells = Cells(cells.items, cells.counts) if np.all(cells.counts <= 1) else cells
            builder.add_cells((*path, key.removeprefix(f"{_STEPS}/")), cells)
        else:
            rows.columns[key] = _stack_steps(rows, key, [steps or [] for steps in values])


def _join_steps(rows: RowBlock, key: str, steps: list[Array]) -> Cells:
    """Return a column with an entry for each step."""
    counts, filled = np.array(list(map(len, steps)), np.int64), [step for step in steps if len(step)]
    if len({step.dtype for step in filled}) > 1:
        raise DataError(f"{rows.locate(0).file}: the feature list {key!r} holds values of several types.")
    if not filled:
        return Cells.all_missing(len(steps))
    items = pa.array(np.concatenate(filled), pa.large_binary() if filled[0].dtype == object else None)
    return Cells(items, counts, counts[:, None])


def _stack_steps(rows: RowBlock, key: str, records: list[list[Array]]) -> Cells:
    """Return a column with a matrix for each record, of the shape (steps, values in a step)."""
    sizes = [set(map(len, steps)) for steps in records]
    reason = "has steps of unequal length; --nested keeps them"
    errors = {row: reason for row, found in enumerate(sizes) if len(found) > 1}
    records = [[] if row in errors else steps for row, steps in enumerate(records)]
    shapes = np.array([(len(steps), len(steps[0]) if steps else 0) for steps in records], np.int64)
    items = _join_steps(rows, key, list(chain.from_iterable(records))).items
    return Cells(items, shapes.prod(axis=1), shapes, errors=errors)


def _to_cells(values: pa.Array) -> Cells:
    """Convert an Example's lists to Cells, as scalars if no list has more than one item."""
    cells = Cells.from_lists(values)
    return Cells(cells.items, cells.counts) if np.all(cells.counts <= 1) else cells
