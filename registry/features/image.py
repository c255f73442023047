"""An image, stored as a PNG or JPEG file."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import groupby
from typing import Any

from shardwright.registry._util.lazy import np, tf
from shardwright.registry.errors import DataError, UsageError, short_repr
from shardwright.registry.features.base import Feature, Key, KeyContent, Stored, format_shape
from shardwright.registry.features.checks import StoredColumn, Violation
from shardwright.registry.features.image_files import (
    IMAGE_SIGNATURE,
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
from shardwright.registry.vocab import Vocab

_KEYS = {"encoded": Key("bytes"), "format": Key("bytes"), "height": Key("int64"), "width": Key("int64")}


@dataclass(frozen=True)
class Image(Feature):
    """An image, given as a file's bytes, a `Path`, a Pillow image or a uint8 array; it reads back as such an array.

    `shape` is (height, width, channels), with None for what varies. Pixels become a PNG. A PNG or JPEG file is checked
    and stored as it is, unless it is CMYK, must become grey, or (with `upright`) is rotated by its EXIF. The keys
    are NAME/encoded, NAME/format, NAME/height and NAME/width.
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
        """True, since images are compressed or checked."""
        return True

    def keys(self, name: str) -> dict[str, Key]:
        """Return the keys of the file, its format, its height and its width."""
        return {f"{name}/{part}": key for part, key in _KEYS.items()}

    def encode(self, name: str, values: Values) -> dict[str, Column]:
        """Encode pixels as PNG, and check or convert files."""
        if isinstance(values, np.ndarray) and values.dtype != object:
            files = self._from_pixels(values)
        else:
            files = []
            for layout, group in groupby(as_list(values), _layout):
                members = list(group)
                files += self._from_pixels(np.stack(members)) if layout else map(self._from_file, members)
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
        """Return the pixels as uint8 (height, width, channels)."""
        return pixels(open_image(stored[f"{name}/encoded"][0]), self.shape[2])

    def read_tf(self, name: str, parsed: Mapping[str, Any]) -> Any:
        """Decode the file in TensorFlow, to the same pixels as `read`."""
        channels = self.shape[2]
        # This decoder also reads PNG, and is the only one that can compute a JPEG's pixels as Pillow does.
        image = tf.io.decode_jpeg(
            parsed[f"{name}/encoded"], 4 if channels == 2 else channels or 0, dct_method="INTEGER_ACCURATE"
        )
        return tf.ensure_shape(image[..., ::3] if channels == 2 else image, self.shape)

    def stack_padded(self, name: str, values: Sequence[Any]) -> Any:
        """Pad the height and width. Images must agree in their channels, which padding would make up."""
        if len({value.shape[2:] for value in values if isinstance(value, np.ndarray)}) > 1:
            raise DataError(_mixed_channels_message(name))
        return super().stack_padded(name, values)

    def ensure_batchable_tf(self, name: str, value: Any, sample: Callable[[], Any]) -> Any:
        """Assert that the image has as many channels as the first example's."""
        if self.shape[2] is not None:
            return value
        channels = sample().shape[2]
        same = tf.debugging.assert_equal(tf.shape(value)[2], channels, _mixed_channels_message(name))
        with tf.control_dependencies([same]):
            return tf.ensure_shape(value, (None, None, channels))

    @property
    def supports_image_size(self) -> bool:
        """True, since images can be resized."""
        return True

    def apply_image_size_tf(self, value: Any, size: tuple[int, int]) -> Any:
        """Resize with antialiasing. If the number of channels varies, also convert to RGB."""
        if self.shape[2] is None:
            channels = tf.cond(tf.shape(value)[-1] < 3, lambda: tf.constant([0, 0, 0]), lambda: tf.constant([0, 1, 2]))
            value = tf.ensure_shape(tf.gather(value, channels, axis=-1), (None, None, 3))
        return tf.saturate_cast(tf.round(tf.image.resize(value, size, antialias=True)), tf.uint8)

    def find_violations(
        self, name: str, columns: Mapping[str, StoredColumn], vocab_sizes: Mapping[Vocab, int]
    ) -> Iterable[Violation]:
        """Flag values that are not image files, and stored sizes that differ from `shape`."""
        yield from columns[self._first_key(name)].check_signature(IMAGE_SIGNATURE, "an image file")
        for key, size in zip(_size_keys(name), self.shape, strict=False):
            if size and key in columns:
                yield from columns[key].check_range(size, size, "size", f"the shape {self.shape}")

    def read_for_display(self, name: str, stored: Stored) -> Any:
        """Return the image file's bytes."""
        return stored[self._first_key(name)][0]

    def describe_type(self, vocab_sizes: Mapping[Vocab, int]) -> str:
        """Describe the shape, if any of it is fixed."""
        return f"image, {format_shape(self.shape)}" if any(self.shape) else "image"

    def key_contents(self, name: str) -> dict[str, KeyContent]:
        """Return NAME/encoded as an image."""
        return {self._first_key(name): KeyContent("image", self.shape, size_keys=_size_keys(name))}


def _size_keys(name: str) -> tuple[str, str]:
    return f"{name}/height", f"{name}/width"


def _mixed_channels_message(name: str) -> str:
    return (
        f"The images of {name!r} differ in their channels, so they cannot be batched. "
        "Declare the feature as Image((None, None, 3)), or give as_tf_dataset an image_size."
    )


def _layout(value: Any) -> tuple[Any, ...] | None:
    return (value.shape, value.dtype) if isinstance(value, np.ndarray) else None
