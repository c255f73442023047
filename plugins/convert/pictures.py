"""Columns of images: paths, files' bytes or pixels. They are loaded a few at a time, so that memory stays small."""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from shardwright.plugins.convert.cells import Cells
from shardwright.registry import DataError, Image, UsageError
from shardwright.registry._util.lazy import np, pa
from shardwright.registry.features.image_files import (
    MODES,
    apply_orientation,
    check_image_file,
    encode_image,
    open_image,
    orientation,
)
from shardwright.registry.features.png import encode_pngs

Load = Callable[[str], bytes] | None
_AT_ONCE = 1024


class Shape(NamedTuple):
    height: int
    width: int
    channels: int


class Resize(NamedTuple):
    width: int
    height: int | None  # With none, `width` bounds the longer side.

    @classmethod
    def of(cls, text: str | int | None) -> Resize | None:
        if text is None:
            return None
        if not (match := re.fullmatch(r"([1-9]\d{0,3})(?:x([1-9]\d{0,3}))?", str(text))):
            raise UsageError(f"--resize takes WIDTHxHEIGHT, or the longest side, below 10000; not {text!r}.")
        return cls(int(match[1]), int(match[2]) if match[2] else None)

    def size(self, height: int, width: int) -> tuple[int, int]:
        if self.height:
            return self.height, self.width
        scale = min(1, self.width / max(height, width))
        return max(1, round(height * scale)), max(1, round(width * scale))


def inspect(
    cells: Cells, load: Load, resize: Resize | None, each: Callable[..., Any] = map
) -> tuple[Cells, list[Shape | None]]:
    """The cells with a fault for each image that cannot be decoded, and each row's shape as it will be stored."""

    def shape_of(row: int) -> Shape | str:
        if row in cells.faults:
            return cells.faults[row]
        try:
            data = file_of(row)
            file = check_image_file(data, None, upright=True)
        except DataError as error:
            return f"cannot be used: {str(error).rstrip('.')}"
        size = resize.size(file.height, file.width) if resize else (file.height, file.width)
        return Shape(*size, _channels(data))

    file_of = _files(cells, load)
    found: list[Shape | str] = []
    rows = range(len(cells.counts))
    for start in rows[::_AT_ONCE]:
        found += each(shape_of, rows[start : start + _AT_ONCE])
    faults = {row: reason for row, reason in enumerate(found) if isinstance(reason, str)}
    return cells.faulting(faults), [None if isinstance(shape, str) else shape for shape in found]


def image_feature(shapes: set[Shape]) -> Image:
    """A side that all images share is fixed. They read back as RGB, unless all are grey or all have alpha."""
    height, width, channels = (side[0] if len(set(side)) == 1 else None for side in zip(*shapes, strict=True))
    return Image((height, width, channels or 3))


def image_files(cells: Cells, load: Load, resize: Resize | None) -> Iterator[bytes]:
    for data in map(_files(cells, load), range(len(cells.counts))):
        yield _resized(data, resize) if resize else data


def _files(cells: Cells, load: Load) -> Callable[[int], bytes]:
    starts = np.cumsum(cells.counts) - cells.counts

    def file_of(row: int) -> bytes:
        items: Any = cells.items[starts[row] : starts[row] + cells.counts[row]]
        if cells.shapes is not None:
            shape = tuple(cells.shapes[row].tolist())
            is_picture = len(shape) == 2 or (len(shape) == 3 and shape[2] in MODES)
            if items.type != pa.uint8() or not is_picture or 0 in shape:
                raise DataError(f"pixels must be uint8 of (height, width, channels), not {items.type} of {shape}")
            return encode_pngs(items.to_numpy().reshape(1, *shape[:2], -1))[0]
        item = items[0].as_py()
        if isinstance(item, str) and load:
            return load(item)
        if not isinstance(item, bytes):
            raise DataError(f"{item!r} is no path")
        return item

    return file_of


def _channels(data: bytes) -> int:
    from PIL import Image as Pillow

    with Pillow.open(io.BytesIO(data)) as picture:  # It is known to be sound, and only its header is read.
        return (1 if picture.mode in ("1", "L", "LA") else 3) + picture.has_transparency_data


def _resized(data: bytes, resize: Resize) -> bytes:
    from PIL.Image import Resampling

    original = open_image(data)
    picture = apply_orientation(original, orientation(original))
    height, width = resize.size(picture.height, picture.width)
    if (width, height) == picture.size:
        return data
    mode = MODES[_channels(data)]  # A palette can only be resized to its nearest entries.
    picture = picture.convert(mode).resize((width, height), Resampling.LANCZOS)
    return encode_image(picture, None, lossy=original.format in ("JPEG", "MPO")).data
