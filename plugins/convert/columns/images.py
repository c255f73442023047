"""Image columns, given as paths, file contents or pixels. Images are loaded a few at a time to bound memory."""

from __future__ import annotations

import io
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from shardwright.plugins.convert.inputs.files import Fetched, InputFile
from shardwright.plugins.convert.rows.block import Cells
from shardwright.registry import DataError, Image, UsageError
from shardwright.registry.plugin_api import (
    check_image_file,
    encode_image,
    encode_pngs,
    make_upright,
    np,
    open_image,
    pa,
    storage,
)

_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}  # Pillow's modes, by number of channels.

ImageLoader = Callable[[str], bytes] | None
_CHECK_BATCH = 1024


class ImageShape(NamedTuple):
    """The dimensions of an image as it will be stored."""

    height: int
    width: int
    channels: int


class Resize(NamedTuple):
    """The value of the `resize` option."""

    width: int
    height: int | None  # If None, `width` is the limit for the longer side.

    @classmethod
    def parse(cls, text: str | int | None) -> Resize | None:
        """Parse "WIDTHxHEIGHT" or "N". None stays None."""
        if text is None:
            return None
        if not (match := re.fullmatch(r"([1-9]\d{0,3})(?:x([1-9]\d{0,3}))?", str(text))):
            raise UsageError(
                f"--resize must be WIDTHxHEIGHT or the length of the longer side, each below 10000, not {text!r}."
            )
        return cls(int(match[1]), int(match[2]) if match[2] else None)

    def size(self, height: int, width: int) -> tuple[int, int]:
        """Return the (height, width) of an image after resizing."""
        if self.height:
            return self.height, self.width
        scale = min(1, self.width / max(height, width))
        return max(1, round(height * scale)), max(1, round(width * scale))


class ImageResolver:
    """Finds the image files that a table's cells refer to.

    Paths are relative to `folder` if it is given, and otherwise to the table, inside its archive if it is in one.
    """

    def __init__(self, table: InputFile, fetched: Fetched, folder: str | None) -> None:
        self._table, self._files = table, fetched[table.source]
        self._in_archive = folder is None and table.origin.startswith(self._files.paths[0] + "/")
        table_folder = table.origin.removesuffix(storage.basename(table.origin))
        self._folder = storage.normalize(folder) if folder else table_folder

    def read(self, path: str) -> bytes:
        """Read the file at a cell's path."""
        if storage.is_remote(path):
            raise DataError(f"{path} is a URL, and URLs in cells are not downloaded")
        if self._in_archive:
            member = posixpath.join(posixpath.dirname(self._table.name), _normalize_slashes(path))
            return self._files.read(posixpath.normpath(member))
        try:
            return storage.read(self._location(path))
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or "no such file"
            raise DataError(
                f"{self._location(path)}: {reason}; pass --image-dir if the images are in another folder"
            ) from None

    def find_existing(self, paths: Iterable[str]) -> set[str]:
        """Return the locations of the files that exist, except those inside the table's own archive."""
        locations = {self._location(path) for path in paths if not (self._in_archive or storage.is_remote(path))}
        return set(filter(storage.exists if storage.is_remote(self._folder) else os.path.isfile, locations))

    def _location(self, path: str) -> str:
        return storage.normalize(storage.join(storage.normalize(self._folder), _normalize_slashes(path)))


def check_images(
    cells: Cells, load: ImageLoader, resize: Resize | None, map_rows: Callable[..., Any] = map
) -> tuple[Cells, list[ImageShape | None]]:
    """Decode every image. Return the cells with errors for the broken ones, and each row's stored shape."""

    def check_row(row: int) -> ImageShape | str:
        if row in cells.errors:
            return cells.errors[row]
        try:
            data = load_row(row)
            file = check_image_file(data, None, upright=True)
        except DataError as error:
            return f"cannot be used: {str(error).rstrip('.')}"
        size = resize.size(file.height, file.width) if resize else (file.height, file.width)
        return ImageShape(*size, _count_channels(data))

    load_row = _make_row_loader(cells, load)
    found: list[ImageShape | str] = []
    rows = range(len(cells.counts))
    for start in rows[::_CHECK_BATCH]:
        found += map_rows(check_row, rows[start : start + _CHECK_BATCH])
    errors = {row: reason for row, reason in enumerate(found) if isinstance(reason, str)}
    return cells.with_errors(errors), [None if isinstance(shape, str) else shape for shape in found]


def infer_image_feature(shapes: set[ImageShape]) -> Image:
    """Make the feature for images of these shapes.

    A dimension that all images share is fixed. If their channels differ, they are read back as RGB.
    """
    height, width, channels = (side[0] if len(set(side)) == 1 else None for side in zip(*shapes, strict=True))
    return Image((height, width, channels or 3))


def load_images(cells: Cells, load: ImageLoader, resize: Resize | None) -> Iterator[bytes]:
    """Yield each row's image file, resized if requested."""
    for data in map(_make_row_loader(cells, load), range(len(cells.counts))):
        yield _resize(data, resize) if resize else data


def _make_row_loader(cells: Cells, load: ImageLoader) -> Callable[[int], bytes]:
    """Return a function that gives a row's image file, from a path, bytes or pixels."""
    starts = np.cumsum(cells.counts) - cells.counts

    def load_row(row: int) -> bytes:
        items: Any = cells.items[starts[row] : starts[row] + cells.counts[row]]
        if cells.shapes is not None:
            shape = tuple(cells.shapes[row].tolist())
            is_image = len(shape) == 2 or (len(shape) == 3 and shape[2] in _MODES)
            if items.type != pa.uint8() or not is_image or 0 in shape:
                raise DataError(f"pixels must be uint8 with shape (height, width, channels), not {items.type} {shape}")
            return encode_pngs(items.to_numpy().reshape(1, *shape[:2], -1))[0]
        item = items[0].as_py()
        if isinstance(item, str) and load:
            return load(item)
        if not isinstance(item, bytes):
            raise DataError(f"{item!r} is not a path")
        return item

    return load_row


def _count_channels(data: bytes) -> int:
    from PIL import Image as Pillow

    with Pillow.open(io.BytesIO(data)) as image:  # Already validated; this reads only the header.
        return (1 if image.mode in ("1", "L", "LA") else 3) + image.has_transparency_data


def _resize(data: bytes, resize: Resize) -> bytes:
    from PIL.Image import Resampling

    original = open_image(data)
    image = make_upright(original)
    height, width = resize.size(image.height, image.width)
    if (width, height) == image.size:
        return data
    mode = _MODES[_count_channels(data)]  # Pillow resizes palette images by nearest neighbor only.
    image = image.convert(mode).resize((width, height), Resampling.LANCZOS)
    return encode_image(image, None, lossy=original.format in ("JPEG", "MPO")).data


def _normalize_slashes(path: str) -> str:
    """Replace the backslashes of paths written on Windows."""
    return path.strip().replace("\\", "/")
