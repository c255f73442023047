"""IDX, the format of MNIST: a type, the sizes of the dimensions, and then the values."""

from __future__ import annotations

import math
import struct

from shardwright.registry import DataError
from shardwright.registry.plugin_api import Array, np, short_repr

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def parse_idx(data: bytes, origin: str) -> Array:
    """Parse an IDX file into a read-only array. `origin` names the file in errors."""
    if len(data) < 4 or data[:2] != b"\0\0" or data[2] not in _TYPES or len(data) < (start := 4 + 4 * data[3]):
        raise DataError(
            f"{origin} is not an IDX file: it begins with {short_repr(data, 30)}. Delete it and download it again."
        )
    shape, dtype = struct.unpack_from(f">{data[3]}I", data, 4), np.dtype(_TYPES[data[2]])
    if len(data) != (size := start + math.prod(shape) * dtype.itemsize):
        raise DataError(
            f"{origin} has {len(data):,} bytes, but its shape {shape} takes {size:,}. Delete it and download it again."
        )
    return np.frombuffer(data, dtype, offset=start).reshape(shape)
