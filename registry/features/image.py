"""An image, stored as a PNG or JPEG file."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from itertools import groupby
from typing import Any

from shardwright.registry._util.lazy import np, tf
from shardwright.registry.errors import DataError, UsageError, short_repr
from shardwright.registry.features.base import Feature, Key, Stored
from shardwright.registry.features.image_files import (
    MODES,
    ImageFile,
    check_image_file,
    encode_image,
    open_image,
    pixels,
)
from shardwright.registry.features.png import encode_pngs
from shardwright.registry.records.columns import Array, Column
from shardwright.registry.records.values import Values, as_list, flatten

_KEYS = {"encoded": Key("bytes"), "format": Key("bytes"), "height": Key("int64"), "width": Key("int64")}


@dataclass(frozen=True)
class Image(Feature):
    """An image, given as a file's bytes, a `Path`, a Pillow image or a uint8 array; it reads back as such an array.

    `shape` is (height, width, channels), with None for what varies. Pixels become a PNG. A PNG or JPEG file is checked
    and stored as it is, unless it is CMYK, must become grey, or (with `upright`) is turned by its EXIF. The keys are
    NAME/encoded, NAME/format, NAME/height and NAME/width.
    """

    shape: tuple[int | None, int | None, int | None] = (None, None, None)
    _: KW_ONLY
    upright: bool = True

    def __post_init__(self) -> None:
        shape = self.shape if isinstance(self.shape, list | tuple) else ()
        are_sizes = all(size is None or (hasattr(size, "__index__") and size > 0) for size in shape)
        if len(shape) != 3 or not are_sizes or shape[2] not in (None, *MODES):
            raise UsageError(
                f"An Image's shape is (height, width, channels), with 1 to 4 channels; not {self.shape!r}."
            )
        self._set(shape=tuple(size and int(size) for size in shape))

    @property
    def is_slow(self) -> bool:
        return True

    def keys(self, name: str) -> dict[str, Key]:
        return {f"{name}/{part}": key for part, key in _KEYS.items()}

    def encode(self, name: str, values: Values) -> dict[str, Column]:
        if isinstance(values, np.ndarray) and values.dtype != object:
            files = self._from_pixels(values)
        else:
            files = []
            for layout, group in groupby(as_list(values), _layout):
                alike = list(group)
                files += self._from_pixels(np.stack(alike)) if layout else map(self._from_file, alike)
        parts = [[file[position] for file in files] for position in range(len(_KEYS))]
        for size in set(zip(parts[2], parts[3], strict=True)):
            if any(want not in (None, got) for want, got in zip(self.shape, size, strict=False)):
                raise DataError(f"expected a height and width of {self.shape[:2]}, got {size}")
        keys = self.keys(name).items()
        return {key: flatten(part).column(wire.kind) for (key, wire), part in zip(keys, parts, strict=True)}

    def _from_pixels(self, images: Array) -> list[ImageFile]:
        if images.ndim == 3:
            images = images[..., None]
        if images.dtype != np.uint8 or images.ndim != 4 or images.shape[3] not in MODES or 0 in images.shape[1:]:
            raise DataError(
                f"expected uint8 pixels as (height, width, channels), got {images.dtype} {images.shape[1:]}"
            )
        _, height, width, channels = images.shape
        if self.shape[2] not in (None, channels):
            raise DataError(f"expected {self.shape[2]} channels, got {channels}")
        return [ImageFile(png, "png", height, width) for png in encode_pngs(images)]

    def _from_file(self, value: Any) -> ImageFile:
        from PIL.Image import Image as Picture

        if isinstance(value, Picture):
            return encode_image(value, self.shape[2])
        if isinstance(value, bytes):
            return check_image_file(value, self.shape[2], self.upright)
        if not isinstance(value, os.PathLike):
            raise DataError(
                f"expected a file's bytes, a Path, a Pillow image or a uint8 array, got {short_repr(value)}"
            )
        try:
            with open(value, "rb") as file:
                return check_image_file(file.read(), self.shape[2], self.upright)
        except (OSError, DataError) as error:
            raise DataError(f"{value}: {error}") from None

    def read(self, name: str, stored: Stored) -> Array:
        return pixels(open_image(stored[f"{name}/encoded"][0]), self.shape[2])

    def read_tf(self, name: str, parsed: Mapping[str, Any]) -> Any:
        channels = self.shape[2]
        # This decoder takes PNG too, and it alone can be told to compute a JPEG's pixels as Pillow does.
        image = tf.io.decode_jpeg(
            parsed[f"{name}/encoded"], 4 if channels == 2 else channels or 0, dct_method="INTEGER_ACCURATE"
        )
        return tf.ensure_shape(image[..., ::3] if channels == 2 else image, self.shape)


def _layout(value: Any) -> tuple[Any, ...] | None:
    return (value.shape, value.dtype) if isinstance(value, np.ndarray) else None
