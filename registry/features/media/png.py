"""Writing and checking PNG files. For small images, this writer measured up to 16 times as fast as Pillow."""

from __future__ import annotations

import struct
import zlib

from shardwright.registry._util.lazy import np
from shardwright.registry.errors import DataError
from shardwright.registry.records.columns import Array

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}  # By the number of channels.
_SMALL = 2**10  # Bytes of pixels. Below this, a filter costs about as much as it saves.


def encode_pngs(images: Array) -> list[bytes]:
    """Encode each image of a uint8 or uint16 array of shape (count, height, width, channels) as a PNG."""
    from isal.isal_zlib import compress, crc32

    count, height, width, channels = images.shape
    bits = 8 * images.itemsize
    header = _chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, bits, _COLOUR_TYPES[channels], 0, 0, 0))
    if bits == 16:  # From here on, each byte counts as a channel.
        images, channels = np.ascontiguousarray(images, ">u2").view(np.uint8), 2 * channels
    start, end = _SIGNATURE + header, _chunk(b"IEND", b"")
    pixels = images.reshape(count, height, width * channels)
    rows = np.zeros((count, height, 1 + width * channels), np.uint8)  # Each begins with the number of its filter.
    rows[:, :, 1:] = pixels
    if height * width * channels > _SMALL:
        rows[:, :, 0] = 1  # The Sub filter: each sample minus the one to its left.
        rows[:, :, 1 + channels :] -= pixels[:, :, :-channels]
    data, size = rows.reshape(-1).data, height * (1 + width * channels)
    bodies = [compress(data[at : at + size], 1) for at in range(0, len(data), size)]
    # The IDAT chunk is built inline, because calling `_chunk` for each image adds a tenth to the time.
    number, named, join = struct.Struct(">I").pack, crc32(b"IDAT"), b"".join
    return [join((start, number(len(body)), b"IDAT", body, number(crc32(body, named)), end)) for body in bodies]


def check_chunks(data: bytes) -> None:
    """Reject a PNG that is truncated or has a wrong checksum. Pillow may read such a file, but TensorFlow does not."""
    view, at, kind = memoryview(data), len(_SIGNATURE), b""
    while kind != b"IEND":
        kind, end = data[at + 4 : at + 8], at + 8 + int.from_bytes(view[at : at + 4], "big")
        if end + 4 > len(data):
            raise DataError("the PNG file is cut short")
        if zlib.crc32(view[at + 4 : end]) != int.from_bytes(view[end : end + 4], "big"):
            raise DataError(f"the PNG file is damaged: the chunk at byte {at} has a wrong checksum")
        at = end + 4


def depth_and_alpha(data: bytes) -> tuple[int, bool]:
    """Return a PNG's bits per sample, and whether it has an alpha channel."""
    return data[24], data[25] in (_COLOUR_TYPES[2], _COLOUR_TYPES[4])


def _chunk(kind: bytes, data: bytes) -> bytes:
    body = kind + data
    return len(data).to_bytes(4, "big") + body + zlib.crc32(body).to_bytes(4, "big")
