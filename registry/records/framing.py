"""The TFRecord frame around a record: its length, a CRC of the length, the record, and a CRC of the record."""

from __future__ import annotations

import struct
from functools import lru_cache

from fastcrc.crc32 import iscsi as crc32c

from shardwright.registry._util.lazy import np, pc
from shardwright.registry.errors import DataError
from shardwright.registry.records.columns import Array, Binaries, binaries, for_each_size, sizes, to_bytes
from shardwright.registry.records.serialize import check_size, concatenate

HEADER, FOOTER = 12, 4
_MASK_DELTA = 0xA282EAD8
_CRCS_AT_ONCE = 1024  # So that the copies of the records reuse memory that is in the cache.


def frame(records: Binaries) -> Binaries:
    """Wrap each record in its TFRecord header and footer."""
    lengths = sizes(records)
    check_size(int(lengths.max(initial=0)))
    crcs = (checksums(to_bytes(records[at : at + _CRCS_AT_ONCE])) for at in range(0, len(records), _CRCS_AT_ONCE))
    footers = binaries(b"".join(some.tobytes() for some in crcs), np.arange(len(records) + 1) * FOOTER)
    return concatenate(for_each_size(lengths, header_for), records, footers)


def unframe(framed: Binaries) -> Binaries:
    """Strip the header and footer from each framed record, without checking them."""
    return pc.binary_slice(framed, HEADER, -FOOTER)


def checksums(records: list[bytes]) -> Array:
    """Compute each record's masked CRC, as little-endian uint32."""
    crcs = np.fromiter(map(crc32c, records), np.uint32, len(records))
    return (((crcs >> 15) | (crcs << 17)) + np.uint32(_MASK_DELTA)).astype("<u4")


@lru_cache(maxsize=2**14)
def header_for(length: int) -> bytes:
    """Return the header of a record of this length."""
    packed = struct.pack("<Q", length)
    return packed + _masked_crc(packed)


@lru_cache(maxsize=2**14)
def length_in(header: bytes) -> int:
    """Return the length in a header, or -1 if the header is incomplete or fails its CRC."""
    length = int.from_bytes(header[:8], "little")
    return length if header == header_for(length) else -1


def unframe_checked(framed: bytes) -> bytes:
    """Return the record in bytes that the index gives as one frame, or raise DataError."""
    length, record = length_in(framed[:HEADER]), framed[HEADER:-FOOTER]
    if length < 0:
        raise DataError("the record's length fails its CRC, or the index is damaged")
    if HEADER + length + FOOTER != len(framed):
        raise DataError("the record does not have the length that the index gives it")
    if _masked_crc(record) != framed[-FOOTER:]:
        raise DataError("the record fails its CRC")
    return record


def _masked_crc(data: bytes) -> bytes:
    crc = crc32c(data)
    return ((((crc >> 15) | (crc << 17)) + _MASK_DELTA) & 0xFFFFFFFF).to_bytes(4, "little")
