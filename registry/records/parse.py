"""Parsing batches of tf.Examples into columns. Hand-written because it is 13 times as fast as protobuf's parser.

NumPy walks all the records in step, and knows only the layout that protobuf writes. A batch with anything else in it
(unknown fields, repeated keys, unpacked numbers, damage) is first rewritten, or refused, by protobuf's own parser.
"""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import NamedTuple

from shardwright.registry._util.lazy import np, pa
from shardwright.registry.errors import DataError
from shardwright.registry.records.columns import Array, Binaries, Column, Kind, binaries, contents, offsets_of, to_bytes
from shardwright.registry.records.example import _parse
from shardwright.registry.records.serialize import LIST_TAGS

_FIRST, _SECOND = 0x0A, 0x12  # The tags of a message's first two fields, where those have a length.
_KINDS = {tag[0]: kind for kind, tag in LIST_TAGS.items()}
_FEW = 16  # For fewer ranges than this, a step in NumPy costs more than plain Python.


class BadRecord(DataError):
    """An unusable record, at index `row` of its batch. The caller adds the file and offset."""

    def __init__(self, row: int, reason: str) -> None:
        super().__init__(row, reason)
        self.row, self.reason = row, reason

    def __str__(self) -> str:
        return self.reason


class _Unusual(Exception):
    """The batch has a layout that the fast path does not handle."""


class _Ranges(NamedTuple):
    """Byte ranges of the batch, in order."""

    starts: Array
    ends: Array

    def pick(self, which: Array) -> _Ranges:
        return _Ranges(self.starts[which], self.ends[which])

    def copy_from(self, data: Array) -> Binaries:
        with_gaps = binaries(data, np.stack([self.starts, self.ends], axis=1).reshape(-1))
        return with_gaps.take(np.arange(0, 2 * len(self.starts), 2))


def parse_batch(records: Sequence[bytes] | Binaries, keys: Container[str] | None = None) -> dict[str, Column]:
    """Parse records into one column per key, in sorted key order. A row is null where its record lacks the key.

    The values are those of `parse_example`. A record that is not an Example, or whose values at a key have another type
    than earlier records', raises BadRecord. An empty list fits any type. With `keys`, other keys are not parsed.
    """
    batch = records if isinstance(records, pa.Array) else pa.array(records, pa.large_binary())
    try:
        return _columns(batch, keys, is_rewritten=False)
    except _Unusual:
        rewritten = [_rewrite(row, record) for row, record in enumerate(to_bytes(batch))]
        return _columns(pa.array(rewritten, pa.large_binary()), keys, is_rewritten=True)


def _rewrite(row: int, record: bytes) -> bytes:
    try:
        message = _parse("Example", record)
    except DataError as error:
        raise BadRecord(row, str(error)) from None
    message.DiscardUnknownFields()
    return bytes(message.SerializeToString())


def _columns(batch: Binaries, wanted: Container[str] | None, is_rewritten: bool) -> dict[str, Column]:
    data, offsets = contents(batch)
    entries = _repeated(data, _repeated(data, _Ranges(offsets[:-1], offsets[1:])))
    if not len(entries.starts):
        return {}
    rows = np.searchsorted(offsets, entries.starts) - 1
    names = _field(data, entries, _FIRST)
    features = _only_field(data, _Ranges(names.ends, entries.ends), _SECOND)
    keys = names.copy_from(data).dictionary_encode()
    numbers = keys.indices.to_numpy().astype(np.min_scalar_type(len(keys.dictionary)))  # Narrow ones sort faster.
    groups = np.split(np.argsort(numbers, kind="stable"), np.cumsum(np.bincount(numbers))[:-1])
    try:
        by_key = {key.decode(): group for key, group in zip(to_bytes(keys.dictionary), groups, strict=True)}
    except UnicodeDecodeError:
        raise _Unusual from None
    columns = {}
    for key, group in sorted(by_key.items()):
        if wanted is not None and key not in wanted:
            continue
        _expect(np.diff(rows[group]) > 0)
        typed = group[features.ends[group] > features.starts[group]]
        if len(typed):
            columns[key] = _column(key, data, features.pick(typed), rows[typed], len(batch), is_rewritten)
    return columns


def _column(key: str, data: Array, features: _Ranges, rows: Array, count: int, is_rewritten: bool) -> Column:
    tags = data[features.starts]
    _expect((tags == 0x0A) | (tags == 0x12) | (tags == 0x1A))
    lists = _only_field(data, features, tags)
    filled = np.flatnonzero(lists.ends > lists.starts)
    tag = tags[filled[0] if len(filled) else 0]
    if (others := filled[tags[filled] != tag]).size:
        _expect(is_rewritten)  # Until then, a list that looks filled may be empty, or an earlier record may be damaged.
        raise BadRecord(
            int(rows[others[0]]), f"the key {key!r} holds {_KINDS[tags[others[0]]]} values after {_KINDS[tag]} values"
        )
    lengths = np.zeros(count, np.int64)
    items, lengths[rows[filled]] = _items(_KINDS[tag], data, lists.pick(filled))
    missing = np.ones(count, bool)
    missing[rows] = False
    mask = pa.array(missing) if len(rows) < count else None
    return pa.LargeListArray.from_arrays(offsets_of(lengths), items, mask=mask)


def _items(kind: Kind, data: Array, lists: _Ranges) -> tuple[pa.Array, Array]:
    """The items of lists that are not empty, end to end, and how many each has."""
    if not len(lists.starts):
        return pa.array([], {"bytes": pa.large_binary(), "float": pa.float32(), "int64": pa.int64()}[kind]), lists.ends
    if kind == "bytes":
        items = _repeated(data, lists)
        return items.copy_from(data), np.diff(np.searchsorted(items.starts, lists.starts), append=len(items.starts))
    packed, offsets = contents(_only_field(data, lists, _FIRST).copy_from(data))
    _expect(np.diff(offsets) > 0)
    if kind == "float":
        _expect(offsets % 4 == 0)
        return pa.array(packed.view("<f4")), np.diff(offsets) // 4
    _expect(packed[offsets[1:] - 1] < 128)
    lasts = np.flatnonzero(packed < 128)
    return pa.array(_varints(packed, lasts)), np.diff(np.searchsorted(lasts, offsets))


def _varints(packed: Array, lasts: Array) -> Array:
    """The numbers whose last bytes are at `lasts`, read from there backwards."""
    numbers = packed[lasts].astype(np.int64)
    longer = np.flatnonzero(packed[lasts - 1] > 127)  # Before the first comes the very last byte, which is below 128.
    at = lasts[longer] - 1
    for _ in range(9):
        if not len(longer):
            break
        numbers[longer] = (numbers[longer] << 7) | (packed[at] & 127)
        more = packed[at - 1] > 127
        longer, at = longer[more], at[more] - 1
    _expect(not len(longer))
    return numbers


def _field(data: Array, within: _Ranges, tag: int | Array) -> _Ranges:
    """The content of the field that each range begins with."""
    _expect(data.take(within.starts, mode="clip") == tag)
    last = data.take(within.starts + 1, mode="clip")
    starts, sizes = within.starts + 2, (last & 127).astype(np.int64)
    longer = np.flatnonzero(last > 127)
    for shift in (7, 14, 21, 28):
        if not len(longer):
            break
        last = data.take(starts[longer], mode="clip")
        sizes[longer] |= (last & 127).astype(np.int64) << shift
        starts[longer] += 1
        longer = longer[last > 127]
    ends = starts + sizes
    _expect(not len(longer) and ends <= within.ends)
    return _Ranges(starts, ends)


def _only_field(data: Array, within: _Ranges, tag: int | Array) -> _Ranges:
    field = _field(data, within, tag)
    _expect(field.ends == within.ends)
    return field


def _repeated(data: Array, within: _Ranges) -> _Ranges:
    """The contents of all the fields that fill the ranges. Each must be its message's first."""
    found = []
    while len((within := within.pick(within.starts < within.ends)).starts) >= _FEW:
        found.append(_field(data, within, _FIRST))
        within = _Ranges(found[-1].ends, within.ends)
    found.append(_repeated_in_few(data.data, within))
    starts, ends = (np.concatenate(side) for side in zip(*found, strict=True))
    return _Ranges(np.sort(starts, kind="stable"), np.sort(ends, kind="stable"))


def _repeated_in_few(data: memoryview, within: _Ranges) -> _Ranges:
    starts, ends = [], []
    for at, end in zip(within.starts.tolist(), within.ends.tolist(), strict=True):
        while at < end:
            size, last, head = 0, 128, at
            while last > 127 and (at := at + 1) < min(end, head + 6):
                last = data[at]
                size |= (last & 127) << 7 * (at - head - 1)
            if data[head] != _FIRST or last > 127 or at + size >= end:
                raise _Unusual
            starts.append(at + 1)
            ends.append(at := at + 1 + size)
    return _Ranges(np.array(starts, np.int64), np.array(ends, np.int64))


def _expect(holds: Array | bool) -> None:
    if not (holds if isinstance(holds, bool) else holds.all()):
        raise _Unusual
