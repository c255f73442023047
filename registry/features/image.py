"""An image, stored as a PNG or JPEG file."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from itertools import groupby
from typing import Any

from shardwright.registry._util.lazy import np, tf
from shardwright.registry.errors import DataError, UsageError
from shardwright.registry.features.base import Feature, Key, KeyContent, Shape, Stored, format_shape
from shardwright.registry.features.changes import report_change
from shardwright.registry.features.checks import StoredColumn, Violation
from shardwright.registry.features.media.files import load_file
from shardwright.registry.features.media.image_files import (
    IMAGE_SIGNATURE,
    LOOKS_LIKE_MASK,
    MODES,
    ImageFile,
    check_image_file,
    count_like_masks,
    decode_deep,
    encode_picture,
    looks_like_mask,
    open_image,
    open_reduced,
    pixels,
    resize_pixels,
)
from shardwright.registry.features.media.png import encode_pngs
from shardwright.registry.records.columns import Array, Column
from shardwright.registry.records.values import Values, as_list, flatten
from shardwright.registry.vocab import Vocab

_KEYS = {"encoded": Key("bytes"), "format": Key("bytes"), "height": Key("int64"), "width": Key("int64")}


class StoredAsImage(Feature):
    """The base of features that are stored as an image file, under NAME/encoded, /format, /height and /width."""

    shape: Shape

    @property
    def is_slow(self) -> bool:
        """True, since images are compressed or checked."""
        return True

    def keys(self, name: str) -> dict[str, Key]:
        """Return the keys of the file, its format, its height and its width."""
        return {f"{name}/{part}": key for part, key in _KEYS.items()}

    @property
    def shape_when_read(self) -> Shape:
        """The declared shape."""
        return self.shape

    @property
    def supports_image_size(self) -> bool:
        """True, since images can be resized."""
        return True

    def find_violations(
        self, name: str, columns: Mapping[str, StoredColumn], vocab_sizes: Mapping[Vocab, int]
    ) -> Iterable[Violation]:
        """Flag values that are not image files, and stored sizes that differ from `shape`."""
        yield from columns[self._first_key(name)].check_signature(IMAGE_SIGNATURE, "an image file")
        for key, size in zip(size_keys(name), self.shape, strict=False):
            if size and key in columns:
                yield from columns[key].check_range(size, size, "size", f"the shape {self.shape}")

    def read_for_display(self, name: str, stored: Stored) -> Any:
        """Return the image file's bytes."""
        return stored[self._first_key(name)][0]

    def _file_columns(self, name: str, files: Sequence[ImageFile]) -> dict[str, Column]:
        parts = [[file[position] for file in files] for position in range(len(_KEYS))]
        for size in set(zip(parts[2], parts[3], strict=True)):
            if any(want not in (None, got) for want, got in zip(self.shape, size, strict=False)):
                raise DataError(f"expected a height and width of {self.shape[:2]}, got {size}")
        keys = self.keys(name).items()
        return {key: flatten(part).column(wire.kind) for (key, wire), part in zip(keys, parts, strict=True)}


@dataclass(frozen=True)
class Image(StoredAsImage):
    """An image, given as a file's bytes, a `Path`, a Pillow image or a uint8 array; it reads back as such an array.

    `shape` is (height, width, channels), with None for what varies. Pixels become a PNG. A PNG or JPEG file is checked
    and stored as it is, unless it is CMYK, must become grey, must be laid on white to lose its transparency, or (with
    `upright`) is rotated by its EXIF. With `bits=16`, the arrays are uint16 and every image is stored as a PNG.
    """

    shape: tuple[int | None, int | None, int | None] = (None, None, None)
    _: KW_ONLY
    upright: bool = True
    bits: int = 8

    def __post_init__(self) -> None:
        shape = self.shape if isinstance(self.shape, list | tuple) else ()
        are_sizes = all(size is None or (hasattr(size, "__index__") and size > 0) for size in shape)
        if len(shape) != 3 or not are_sizes or shape[2] not in (None, *MODES):
            raise UsageError(
                f"An Image's shape is (height, width, channels), with 1 to 4 channels; not {self.shape!r}."
            )
        if self.bits not in (8, 16):
            raise UsageError(f"An Image has 8 or 16 bits a sample, not {self.bits!r}.")
        self._set(shape=tuple(size and int(size) for size in shape))

    def settings(self) -> dict[str, Any]:
        """Return the fields, without `bits` at its default, so that earlier builds stay current."""
        return {key: value for key, value in super().settings().items() if (key, value) != ("bits", 8)}

    def encode(self, name: str, values: Values) -> dict[str, Column]:
        """Encode pixels as PNG, and check or convert files."""
        if isinstance(values, np.ndarray) and values.dtype != object:
            return self._file_columns(name, self._from_pixels(name, values))
        files: list[ImageFile] = []
        for layout, group in groupby(as_list(values), _layout):
            if layout:
                files += self._from_pixels(name, np.stack(list(group)))
            else:
                files += (self._from_file(name, value) for value in group)
        return self._file_columns(name, files)

    def _from_pixels(self, name: str, images: Array) -> list[ImageFile]:
        if images.ndim == 3:
            images = images[..., None]
        dtype = f"uint{self.bits}"
        if images.dtype.name != dtype or images.ndim != 4 or images.shape[3] not in MODES or 0 in images.shape[1:]:
            advice = "; declare Image(bits=16)" if images.dtype.name == "uint16" != dtype else ""
            raise DataError(
                f"expected {dtype} pixels as (height, width, channels), got {images.dtype} {images.shape[1:]}{advice}"
            )
        _, height, width, channels = images.shape
        if self.shape[2] not in (None, channels):
            raise DataError(f"expected {self.shape[2]} channels, got {channels}")
        report_change(name, LOOKS_LIKE_MASK, count_like_masks(images))
        return [ImageFile(png, "png", height, width) for png in encode_pngs(images)]

    def _from_file(self, name: str, value: Any) -> ImageFile:
        from PIL.Image import Image as Picture

        if isinstance(value, Picture):
            report_change(name, LOOKS_LIKE_MASK, looks_like_mask(value))
            return encode_picture(value, self.shape[2], self.bits, name)
        check = partial(check_image_file, channels=self.shape[2], upright=self.upright, bits=self.bits, name=name)
        return load_file(value, check, f"a file's bytes, a Path, a Pillow image or a uint{self.bits} array")

    def read(self, name: str, stored: Stored) -> Array:
        """Return the pixels as uint8 or uint16 (height, width, channels)."""
        data = stored[f"{name}/encoded"][0]
        return decode_deep(data) if self.bits == 16 else pixels(open_image(data), self.shape[2])

    @property
    def dtype_when_read(self) -> str:
        """uint8 or uint16."""
        return f"uint{self.bits}"

    def read_tf(self, name: str, parsed: Mapping[str, Any]) -> Any:
        """Decode the file in TensorFlow, to the same pixels as `read`."""
        data, channels = parsed[f"{name}/encoded"], self.shape[2]
        if self.bits == 16:
            return tf.ensure_shape(tf.io.decode_png(data, dtype=tf.uint16), self.shape)
        # This decoder also reads PNG, and is the only one that can compute a JPEG's pixels as Pillow does.
        image = tf.io.decode_jpeg(data, 4 if channels == 2 else channels or 0, dct_method="INTEGER_ACCURATE")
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

    def apply_image_size_tf(self, value: Any, size: tuple[int, int]) -> Any:
        """Resize with antialiasing. If the number of channels varies, also convert to RGB, on white."""
        dtype = value.dtype
        if self.shape[2] is None:
            count = tf.shape(value)[-1]
            colour = tf.gather(value, tf.where(count < 3, [0, 0, 0], [0, 1, 2]), axis=-1)
            colour, alpha = tf.cast(colour, tf.float32), value[..., -1:]
            value = tf.cond(
                count % 2 == 0, lambda: _on_white(colour, tf.cast(alpha, tf.float32), dtype.max), lambda: colour
            )
            value = tf.ensure_shape(value, (None, None, 3))
        return tf.saturate_cast(tf.round(tf.image.resize(value, size, antialias=True)), dtype)

    def apply_image_size_numpy(self, value: Array, size: tuple[int, int]) -> Array:
        """Do what `apply_image_size_tf` does, to within rounding."""
        if self.shape[2] is None and (count := value.shape[2]) != 3:
            colour = value[..., [0, 0, 0] if count < 3 else [0, 1, 2]]
            if count % 2 == 0:
                colour = np.rint(_on_white(colour.astype(np.float32), value[..., -1:], 2**self.bits - 1))
            value = colour.astype(value.dtype)
        return resize_pixels(value, size)

    def read_at_image_size(self, name: str, stored: Stored, size: tuple[int, int]) -> Array:
        """Decode and resize. A large JPEG is decoded at a reduced scale, which is several times as fast."""
        from PIL.Image import Resampling

        cls, data = type(self), stored[self._first_key(name)][0]
        is_standard = cls.read is Image.read and cls.apply_image_size_numpy is Image.apply_image_size_numpy
        if not (is_standard and data.startswith(b"\xff\xd8")):
            return self.apply_image_size_numpy(self.read(name, stored), size)
        picture, box = open_reduced(data, size)
        return pixels(picture.resize(size[::-1], Resampling.BILINEAR, box), self.shape[2] or 3)

    def describe_type(self, vocab_sizes: Mapping[Vocab, int]) -> str:
        """Describe the depth, if it is 16 bits, and the shape, if any of it is fixed."""
        kind = "16-bit image" if self.bits == 16 else "image"
        return f"{kind}, {format_shape(self.shape)}" if any(self.shape) else kind

    def key_contents(self, name: str) -> dict[str, KeyContent]:
        """Return NAME/encoded as an image."""
        dtype = "uint16" if self.bits == 16 else None
        return {self._first_key(name): KeyContent("image", self.shape, dtype=dtype, size_keys=size_keys(name))}


def _on_white(colour: Any, alpha: Any, white: int) -> Any:
    return white - (white - colour) * (alpha / white)


def size_keys(name: str) -> tuple[str, str]:
    """Return the keys of an image's height and width."""
    return f"{name}/height", f"{name}/width"


def _mixed_channels_message(name: str) -> str:
    return (
        f"The images of {name!r} differ in their channels, so they cannot be batched. "
        "Declare the feature as Image((None, None, 3)), or give as_tf_dataset an image_size."
    )


def _layout(value: Any) -> tuple[Any, ...] | None:
    return (value.shape, value.dtype) if isinstance(value, np.ndarray) else None
