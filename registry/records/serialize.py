"""Serializing columns as tf.Examples, a batch at a time. Keys are sorted, so equal values give equal bytes."""

from __future__ import annotations

from collections.abc import Container, Mapping
from functools import lru_cache, partial

from shardwright.registry._util.lazy import np, pa, pc
from shardwright.registry.errors import DataError
from shardwright.registry.records.columns import (
    Array,
    Binaries,
    Column,
    Kind,
    binaries,
    contents,
    for_each_size,
    kind_of,
    sizes,
    unpack,
)

MAX_RECORD_SIZE = 2**31 - 1  # Protocol buffers, and so TensorFlow, cannot parse more.
LIST_TAGS: dict[Kind, bytes] = {"bytes": b"\x0a", "float": b"\x12", "int64": b"\x1a"}


def serialize_batch(columns: Mapping[str, Column], count: int, varints: Container[str] = ()) -> Binaries:
    """Serialize `count` Examples, given one column per key.

    The keys in `varints` hold integers that are encoded already, as one string for each row.
    """
    pieces = []
    for key in sorted(columns):
        values = columns[key]
        if len(values) != count:
            raise DataError(f"the key {key!r} has {len(values)} rows for {count} examples")
        kind: Kind = "int64" if key in varints else kind_of(values)
        payloads = unpack(values)[0] if key in varints else _payloads(values)
        lengths = sizes(payloads)
        if values.null_count:
            lengths = np.where(values.is_null().to_numpy(zero_copy_only=False), -1, lengths)
        pieces += [for_each_size(lengths, partial(_entry_header, key.encode(), kind)), payloads]
    totals = sum(map(sizes, pieces), np.zeros(count, np.int64))
    check_size(int(totals.max(initial=0)) + 6)
    return concatenate(for_each_size(totals, _field_header), *pieces)


def check_size(size: int, what: str = "a record") -> None:
    """Raise DataError if `size` bytes is too large for one record."""
    if size > MAX_RECORD_SIZE:
        raise DataError(f"{what} has {size:,} bytes, past TensorFlow's limit of 2 GB; make the examples smaller")


def concatenate(*pieces: Binaries) -> Binaries:
    """Concatenate binary arrays row by row."""
    return pc.binary_join_element_wise(*pieces, pa.scalar(b"", pa.large_binary()))


def _payloads(values: Column) -> Binaries:
    """For each row: packed varints, packed floats, or its bytes as repeated fields."""
    items, offsets = unpack(values)
    kind = kind_of(values)
    if kind == "float":
        return binaries(np.ascontiguousarray(items.to_numpy(), "<f4"), offsets * 4)
    if kind == "int64":
        return _varints(items.to_numpy(), offsets)
    items = items.cast(pa.large_binary())
    check_size(int(sizes(items).max(initial=0)))  # Before the copy below.
    data, item_offsets = contents(concatenate(for_each_size(sizes(items), _field_header), items))
    return binaries(data, item_offsets[offsets])


def _varints(numbers: Array, offsets: Array) -> Binaries:
    """The varints of each row's numbers, end to end."""
    rest: Array
    if numbers.min(initial=0) < 0:
        rest = numbers.astype(np.int64).view(np.uint64)
    else:
        rest = numbers.astype(np.min_scalar_type(numbers.max(initial=0)))
    width = len(_varint(int(rest.max(initial=0))))
    groups = np.empty((len(rest), width), np.uint8)
    used = np.ones((len(rest), width), bool)
    for place in range(width - 1):
        low, rest = rest.astype(np.uint8) & 127, rest >> 7
        used[:, place + 1] = more = rest != 0
        groups[:, place] = low | (more.view(np.uint8) * 128)
    groups[:, -1] = rest
    kept = np.flatnonzero(used)
    return binaries(groups.take(kept, mode="clip"), kept.searchsorted(offsets * width))


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


@lru_cache(maxsize=2**14)
def _field_header(size: int, tag: bytes = b"\x0a") -> bytes:
    return tag + _varint(size)


@lru_cache(maxsize=2**15)
def _entry_header(key: bytes, kind: Kind, size: int) -> bytes:
    """All of a map entry that comes before its payload of `size` bytes; a size of -1 is no entry."""
    if size < 0:
        return b""
    header = _field_header(size) if size and kind != "bytes" else b""
    for tag in (LIST_TAGS[kind], b"\x12"):
        header = _field_header(len(header) + size, tag) + header
    header = _field_header(len(key)) + key + header
    return _field_header(len(header) + size) + header
