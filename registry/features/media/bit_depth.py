"""The samples of image files that do not have 8 bits. Pillow rescales some of them, and cuts colour to 8 bits."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from shardwright.registry._util.lazy import np
from shardwright.registry.errors import DataError
from shardwright.registry.records.columns import Array

if TYPE_CHECKING:
    from PIL.Image import Image as Picture

_BITS_PER_SAMPLE, _PLANAR_CONFIGURATION = 258, 284  # TIFF tags.


def is_deep(picture: Picture) -> bool:
    """Return whether Pillow holds this picture in more than 8 bits a sample, which it does only for grey."""
    return picture.mode in ("I", "F") or picture.mode.startswith("I;")


def largest_sample(header: Any, data: bytes) -> int:
    """Return the largest value that a file's samples can have. `header` is the file, opened but not yet loaded."""
    bits = 16 if is_deep(header) else 8
    if header.format == "PNG":
        bits = data[24]
    elif header.format == "TIFF":
        bits = max(header.tag_v2.get(_BITS_PER_SAMPLE, (1,)))
    elif header.format == "PPM" and header.tile[0][0] != "raw" and header.mode != "1":
        return int(header.tile[0][3][-1])
    elif header.format == "JPEG2000":
        bits = (data[data.index(b"\xff\x4f\xff\x51") + 42] & 0x7F) + 1  # Ssiz, in the SIZ segment.
    elif header.format == "AVIF" and data[data.find(b"av1C") + 6] & 0x40:  # high_bitdepth
        bits = 10
    return int(2**bits - 1)


def grey_samples(picture: Picture, file_format: str | None = None, largest: int = 255) -> Array:
    """Return a one-channel picture's samples as (height, width), in the range of the file that it came from."""
    samples: Array = np.asarray(picture)
    if picture.mode == "1":
        samples = samples != 0
    elif picture.mode == "L" and largest < 255:
        samples = np.rint(samples * (largest / 255)).astype(np.uint8)
    elif picture.mode == "I" and file_format == "PPM":
        samples = np.rint(samples * (largest / 65535)).astype(np.uint16)
    elif is_deep(picture) and file_format == "JPEG2000":
        samples = samples >> max(0, 16 - largest.bit_length())
    return samples


def colour_samples(open_header: Callable[[], Any], finish: Callable[[Picture], Picture]) -> Array:
    """Return the uint16 samples of a PNG or TIFF with several channels. `finish` is applied to what is decoded.

    Pillow keeps the high byte of each sample. Told that the file has the other byte order, it keeps the low byte.
    """
    high, low = open_header(), open_header()
    is_planar = high.format == "TIFF" and high.tag_v2.get(_PLANAR_CONFIGURATION) == 2
    arguments = high.tile[0][3]
    raw_mode = arguments if high.format == "PNG" else arguments[0] if high.format == "TIFF" else ""
    if is_planar or not (match := re.fullmatch(r"(LA|RGB[AX]?);16([BLN])", raw_mode)):
        raise DataError(f"this {high.format} file's colour can only be read in 8 bits; save it as a 16-bit PNG")
    if match[1] == "LA":  # Its four bytes fit one RGBA pixel.
        low.tile = [_with_raw_mode(tile, "RGBA") for tile in low.tile]
        return np.array(finish(low)).view(">u2").astype(np.uint16)
    is_big_endian = match[2] == "B" or (match[2] == "N" and sys.byteorder == "big")
    low.tile = [_with_raw_mode(tile, f"{match[1]};16{'L' if is_big_endian else 'B'}") for tile in low.tile]
    samples: Array = np.array(finish(high), np.uint16) << 8 | np.array(finish(low))
    return samples


def _with_raw_mode(tile: Any, raw_mode: str) -> Any:
    arguments = raw_mode if isinstance(tile[3], str) else (raw_mode, *tile[3][1:])
    return tile._replace(args=arguments) if hasattr(tile, "_replace") else (*tile[:3], arguments)


def as_uint16(samples: Array) -> Array:
    """Return whole numbers from 0 to 65535 as uint16, or raise DataError."""
    if samples.dtype.kind == "f" or samples.min() < 0 or samples.max() >= 2**16:
        raise DataError(f"the image's {samples.dtype} samples do not fit uint16; store its array in a raw Tensor")
    return samples.astype(np.uint16)
