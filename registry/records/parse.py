"""Parsing batches of tf.Examples into columns. Hand-written because it is 13 times as fast as protobuf's parser.

NumPy walks all the records in step, and knows only the layout that protobuf writes. A batch with anything else in it
(unknown fields, repeated keys, unpacked numbers, damage) is first rewritten, or refused, by protobuf's own parser.
A small batch, such as a training step's, is first tried in plain Python, on the guess that its records are alike.
"""

from __future__ import annotations

from collections.abc import Container, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import repeat
from operator import add
from typing import NamedTuple

from shardwright.registry._util.lazy import np, pa, pc
from shardwright.registry.errors import DataError
from shardwright.registry.records.columns import (
    Array,
    Binaries,
    Column,
    Kind,
    binaries,
    column,
    contents,
    offsets_of,
    to_bytes,
)
from shardwright.registry.records.example import _parse
from shardwright.registry.records.serialize import LIST_TAGS

_FIRST, _SECOND = 0x0A, 0x12  # The tags of a message's first two fields, where those have a length.
_KINDS = {tag[0]: kind for kind, tag in LIST_TAGS.items()}
_SMALL_BATCH = 512  # Up to this many records, NumPy's cost for each call outweighs Python's for each record.
_VARINTS_AT_ONCE = 2**14  # So that the arrays stay in the processor's cache.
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
    if isinstance(records, list) and 0 < len(records) <= _SMALL_BATCH:
        with suppress(_Unusual):
            return _columns_of_alike(records, keys)
    batch = records if isinstance(records, pa.Array) else pa.array(records, pa.large_binary())
    try:
        return _columns(batch, keys, is_rewritten=False)
    except _Unusual:
        rewritten = [_rewrite(row, record) for row, record in enumerate(to_bytes(batch))]
        return _columns(pa.array(rewritten, pa.large_binary()), keys, is_rewritten=True)


def join_payloads(records: Binaries, key: str) -> Array:
    """Return the bytes of one key's values in all records, end to end: varints that are not decoded, or strings.

    The records must come from `serialize_batch`, with at most one string at that key.
    """
    data, offsets = contents(records)
    entries = _repeated(data, _repeated(data, _Ranges(offsets[:-1], offsets[1:])))
    names = _field(data, entries, _FIRST)
    is_own = pc.equal(names.copy_from(data), key.encode()).to_numpy(zero_copy_only=False)
    features = _only_field(data, _Ranges(names.ends, entries.ends).pick(is_own), _SECOND)
    lists = _only_field(data, features, data[features.starts])
    filled = lists.pick(lists.ends > lists.starts)
    return contents(_only_field(data, filled, _FIRST).copy_from(data))[0] if len(filled.starts) else data[:0]


def _columns_of_alike(records: list[bytes], wanted: Container[str] | None) -> dict[str, Column]:
    """Parse records that have the same keys in the same order, each with one string or one run of packed numbers.

    All bytes before such a value follow from its key, type and size, so they are compared and not parsed.
    """
    sizes = list(map(len, records))
    prefixes = list(map(filling_prefix, sizes))
    _expect(set(map(type, records)) == {bytes} and all(map(bytes.startswith, records, prefixes)))
    ats, found = list(map(len, prefixes)), {}
    while ats[0] < sizes[0]:
        key, tag = _peek_entry(records[0], ats[0])
        heads = [record[at : at + 5] for record, at in zip(records, ats, strict=True)]
        expected, entry_sizes = zip(*map(_entry_prefix, repeat(key), repeat(tag), heads), strict=True)
        _expect(key not in found and all(map(bytes.startswith, records, expected, ats)))
        found[key] = tag, map(add, ats, map(len, expected)), (ats := list(map(add, ats, entry_sizes)))
    _expect(ats == sizes and bool(found))
    columns = {}
    for key, (tag, starts, ends) in sorted(found.items()):
        if wanted is None or key in wanted:
            values = [record[start:end] for record, start, end in zip(records, starts, ends, strict=True)]
            data, offsets = np.frombuffer(b"".join(values), np.uint8), offsets_of(list(map(len, values)))
            if _KINDS[tag] == "bytes":
                columns[key] = column(binaries(data, offsets))
            else:
                columns[key] = column(*_numbers(_KINDS[tag], data, offsets))
    return columns


@lru_cache(maxsize=2**14)
def filling_prefix(size: int, tag: int = _FIRST) -> bytes:
    """Return how `size` bytes start if one field fills them: with its tag and its length."""
    width = next(width for width in range(1, 7) if size - 1 - width < 128**width)
    length = size - 1 - width
    return bytes([tag, *((length >> 7 * place) & 127 | 128 * (place < width - 1) for place in range(width))])


@lru_cache(maxsize=2**14)
def only_string_prefix(key: str, size: int) -> bytes | None:
    """Return all that precedes the value in a record of `size` bytes that holds only one string, at `key`."""
    name = key.encode()
    if not len(name) < 128 or size < len(name) + 32:
        return None
    prefix = filling_prefix(size)
    prefix += filling_prefix(size - len(prefix)) + bytes([_FIRST, len(name)]) + name
    for tag in (_SECOND, LIST_TAGS["bytes"][0], _FIRST):
        prefix += filling_prefix(size - len(prefix), tag)
    return prefix


def _peek_entry(record: bytes, at: int) -> tuple[str, int]:
    """Return the key and the list's tag of the entry at `at`. They are only a guess, until its prefix is compared."""
    try:
        size, at = _read_length(record, _read_length(record, at)[1])
        key, tag = record[at : at + size].decode(), record[_read_length(record, at + size)[1]]
    except (IndexError, UnicodeDecodeError):
        raise _Unusual from None
    _expect(size < 128 and tag in _KINDS)
    return key, tag


@lru_cache(maxsize=2**15)
def _entry_prefix(key: str, tag: int, head: bytes) -> tuple[bytes, int]:
    """Return all that precedes the value of an entry which begins with `head`, and the entry's size."""
    length, start = _read_length(head, 0)
    name = key.encode()
    prefix = bytes([_FIRST, *head[1:start], _FIRST, len(name)]) + name
    for inner in (_SECOND, tag, _FIRST):
        prefix += filling_prefix(start + length - len(prefix), inner)
    _expect(len(prefix) <= start + length)
    return prefix, start + length


def _read_length(data: bytes, at: int) -> tuple[int, int]:
    """Return the length of the field whose tag is at `at`, and where its content starts."""
    length = 0
    for place, byte in enumerate(data[at + 1 : at + 5]):
        length |= (byte & 127) << 7 * place
        if byte < 128:
            return length, at + place + 2
    raise _Unusual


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
    items, offsets = _numbers(kind, *contents(_only_field(data, lists, _FIRST).copy_from(data)))
    return items, np.diff(offsets)


def _numbers(kind: Kind, packed: Array, offsets: Array) -> tuple[pa.Array, Array]:
    """Unpack runs of numbers, and convert their offsets from bytes to numbers."""
    _expect(offsets[1:] > offsets[:-1])
    if kind == "float":
        _expect(offsets % 4 == 0)
        return pa.array(packed.view("<f4")), offsets // 4
    _expect(packed[offsets[1:] - 1] < 128)
    lasts = np.flatnonzero(packed < 128)
    return pa.array(_varints(packed, lasts)), np.searchsorted(lasts, offsets)


def _varints(packed: Array, lasts: Array) -> Array:
    """The numbers whose last bytes are at `lasts`. Each of up to four bytes is decoded within one 32-bit word."""
    if len(lasts) == len(packed):
        return packed.astype(np.int64)
    numbers = np.empty(len(lasts), np.int64)
    padded = np.concatenate([packed, np.zeros(3, np.uint8)])
    for first in range(0, len(lasts), _VARINTS_AT_ONCE):
        ends = lasts[first : first + _VARINTS_AT_ONCE]
        start = int(lasts[first - 1]) + 1 if first else 0
        from_each_byte = np.ndarray(int(ends[-1]) + 1 - start, "<u4", padded, start, (1,)).copy()
        words: Array = np.empty(len(ends), np.uint32)
        words[0] = from_each_byte[0]
        from_each_byte.take(ends[:-1] - (start - 1), out=words[1:], mode="clip")
        stops = ~words & 0x80808080
        words &= (stops - 1) ^ stops  # Clears what follows the first byte that ends a number.
        words = (words & 0x007F007F) | ((words & 0x7F007F00) >> 1)
        numbers[first : first + len(ends)] = (words & 0x3FFF) | ((words >> 16) << 14)
        if not stops.all():
            longer = np.flatnonzero(stops == 0)
            numbers[first + longer] = _long_varints(packed, ends[longer])
    return numbers


def _long_varints(packed: Array, lasts: Array) -> Array:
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
