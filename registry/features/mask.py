"""A segmentation mask: a class id for each pixel, stored as a grey PNG."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from itertools import pairwise
from numbers import Integral
from typing import TYPE_CHECKING, Any

from shardwright.registry._util.lazy import np, tf
from shardwright.registry.errors import DataError, UsageError, join_truncated, short_repr, whole_number
from shardwright.registry.features.base import Feature, KeyContent, Shape, Stored, format_shape
from shardwright.registry.features.changes import report_change
from shardwright.registry.features.checks import StoredColumn, Violation
from shardwright.registry.features.image import StoredAsImage, size_keys
from shardwright.registry.features.label import Label
from shardwright.registry.features.media.bit_depth import grey_samples, is_deep
from shardwright.registry.features.media.files import load_file
from shardwright.registry.features.media.image_files import (
    ImageFile,
    OpenedImage,
    apply_orientation,
    is_transparent,
    open_checked,
    open_image,
    orientation,
)
from shardwright.registry.features.media.png import encode_pngs
from shardwright.registry.records.columns import Array, Column, to_bytes, unpack
from shardwright.registry.records.values import Values, as_list
from shardwright.registry.vocab import Vocab

if TYPE_CHECKING:
    from PIL.Image import Image as Picture

_LARGEST_IDS = {"uint8": 2**8 - 1, "int16": 2**15 - 1, "uint16": 2**16 - 1, "int32": 2**16 - 1, "int64": 2**16 - 1}
_FIRST_FRAME = "only the first of several frames is read. To keep all, give each as a step of a Sequence(Mask())."
_FROM_JPEG = "the mask is a JPEG, whose compression makes up classes near edges. Use a lossless file if there is one."


@dataclass(frozen=True)
class Mask(StoredAsImage):
    """A class id for each pixel, given as a file's bytes, a `Path`, a Pillow image or an array of integers or bools.

    A palette image gives its indices. A mask reads back as `dtype`, in `shape`: (height, width) or (height, width, 1).
    It is resized by nearest neighbour, and padded with `ignore`, or else -1. With `names` (a list or a count), every id
    must be a class or `ignore`. Ids above 255 need `bits=16`, which enough names imply. If it is `aligned`, a mask must
    have the size of one of its example's images.
    """

    names: Sequence[str] | int | None = None
    _: KW_ONLY
    shape: Shape = (None, None)
    ignore: int | None = None  # The id of pixels with no class, such as 255 in Pascal VOC.
    dtype: str = "int32"
    bits: int = 8
    aligned: bool = True
    upright: bool = True

    def __post_init__(self) -> None:
        shape = tuple(self.shape) if isinstance(self.shape, list | tuple) else ()
        are_sizes = all(size is None or (isinstance(size, Integral) and int(size) > 0) for size in shape)
        if len(shape) < 2 or shape[2:] not in ((), (1,)) or not are_sizes:
            raise UsageError(f"A Mask's shape is (height, width) or (height, width, 1); not {self.shape!r}.")
        self._set(shape=tuple(size and int(size) for size in shape))
        if self.names is not None:
            try:
                self._set(names=Label(self.names).names)
            except UsageError as error:
                raise UsageError(str(error).replace("A Label", "A Mask")) from None
        if self.ignore is not None:
            self._set(ignore=whole_number("Mask: ignore", self.ignore, least=0))
        if self.bits not in (8, 16):
            raise UsageError(f"A Mask has 8 or 16 bits a pixel, not {self.bits!r}.")
        if self.dtype not in _LARGEST_IDS:
            raise UsageError(f"A Mask's dtype is one of {', '.join(map(repr, _LARGEST_IDS))}; not {self.dtype!r}.")
        if (largest := max(len(self._names) - 1, self.ignore or 0)) > _LARGEST_IDS[self.dtype]:
            raise UsageError(f"A Mask of {self.dtype} holds ids up to {_LARGEST_IDS[self.dtype]}, not {largest}.")
        if self.dtype.startswith("u") and self.ignore is None:
            raise UsageError(f"A Mask of {self.dtype} cannot be padded with -1. Give ignore=, an id that is no class.")
        self._set(bits=16 if largest > 255 else self.bits)

    @property
    def _names(self) -> tuple[str, ...]:
        return self.names if isinstance(self.names, tuple) else ()

    def encode(self, name: str, values: Values) -> dict[str, Column]:
        """Check the ids, and store them as a grey PNG. A file that already is one is kept as it is."""
        masks = values if isinstance(values, np.ndarray) else as_list(values)
        return self._file_columns(name, [self._from_value(name, value) for value in masks])

    def _from_value(self, name: str, value: Any) -> ImageFile:
        from PIL.Image import Image as Picture

        if isinstance(value, Picture):
            return self._from_ids(_ids_of_picture(value))
        if isinstance(value, list | tuple) or hasattr(value, "__array__"):
            return self._from_ids(np.asarray(value))
        expected = "a file's bytes, a Path, a Pillow image or an array of class ids"
        return load_file(value, partial(self._from_file, name), expected)

    def _from_file(self, name: str, data: bytes) -> ImageFile:
        opened = open_checked(data)
        picture = opened.picture
        report_change(name, _FIRST_FRAME, opened.has_more_frames)
        report_change(name, _FROM_JPEG, opened.is_jpeg)
        exif_orientation = orientation(picture) if self.upright else 1
        ids = _ids_of_file(opened, exif_orientation)
        if exif_orientation == 1 and self._is_stored_form(data) and not picture.has_transparency_data:
            self._check_ids(ids)
            return ImageFile(data, "png", picture.height, picture.width)
        return self._from_ids(ids)

    def _is_stored_form(self, data: bytes) -> bool:
        return data.startswith(b"\x89PNG") and data[24:26] == bytes([self.bits, 0])  # The depth and the colour type.

    def _from_ids(self, ids: Array) -> ImageFile:
        if ids.dtype.kind not in "biu" or ids.ndim < 2 or ids.shape[2:] not in ((), (1,)) or not ids.size:
            raise DataError(f"expected integer class ids as (height, width), got {ids.dtype} {ids.shape}")
        self._check_ids(ids)
        height, width = ids.shape[:2]
        png = encode_pngs(ids.astype(f"uint{self.bits}").reshape(1, height, width, 1))[0]
        return ImageFile(png, "png", height, width)

    def _check_ids(self, ids: Array) -> None:
        low, high = int(ids.min()), int(ids.max())
        if low < 0:
            raise DataError(f"the mask has the id {low}; give pixels with no class an id such as 255, and ignore=255")
        if self.names is not None and high >= len(self._names):
            ids = ids.astype(np.int64)
            if (outside := ids[(ids >= len(self._names)) & (ids != self.ignore)]).size:
                advice = f"; if it marks pixels with no class, declare ignore={high}" if self.ignore is None else ""
                classes = f"{len(self._names):,} classes"
                raise DataError(f"the mask has the id {outside.max()}, outside its {classes}{advice}")
        if high > (largest := min(2**self.bits - 1, _LARGEST_IDS[self.dtype])):
            advice = "; declare Mask(bits=16)" if self.bits == 8 and high < 2**16 else ""
            raise DataError(f"the mask has the id {high}, above {largest}{advice}")

    def read(self, name: str, stored: Stored) -> Array:
        """Return the class ids."""
        ids = np.array(open_image(stored[f"{name}/encoded"][0]), self.dtype)
        return ids.reshape(*ids.shape[:2], *self.shape[2:])

    @property
    def dtype_when_read(self) -> str:
        """The declared type."""
        return self.dtype

    def read_tf(self, name: str, parsed: Mapping[str, Any]) -> Any:
        """Decode the PNG in TensorFlow."""
        ids = tf.cast(tf.io.decode_png(parsed[f"{name}/encoded"], 1, f"uint{self.bits}"), self.dtype)
        return tf.ensure_shape(ids if self.shape[2:] else ids[..., 0], self.shape)

    @property
    def padding(self) -> int:
        """`ignore`, or else -1. 0 would be a real class."""
        return -1 if self.ignore is None else self.ignore

    def apply_image_size_numpy(self, value: Array, size: tuple[int, int]) -> Array:
        """Resize by nearest neighbour."""
        return resize_mask(value, size)

    def apply_image_size_tf(self, value: Any, size: tuple[int, int]) -> Any:
        """Resize by nearest neighbour, to exactly what NumPy gives."""
        for axis, length in enumerate(size):
            nearest = _nearest(tf.range(length, dtype=tf.int64), tf.shape(value, tf.int64)[axis], length)
            value = tf.gather(value, nearest, axis=axis)
        return tf.ensure_shape(value, (*size, *self.shape[2:]))

    def find_violations(
        self, name: str, columns: Mapping[str, StoredColumn], vocab_sizes: Mapping[Vocab, int]
    ) -> Iterable[Violation]:
        """Flag files that are not grey PNGs and, by decoding each mask, ids outside the names."""
        yield from super().find_violations(name, columns, vocab_sizes)
        files = columns[self._first_key(name)]
        faults = [self._find_fault(data) for data in to_bytes(files.items)]
        yield from files.flag_items(np.array(list(map(bool, faults)), bool), faults.__getitem__)

    def _find_fault(self, data: bytes) -> str:
        if not self._is_stored_form(data):
            return f"is not a grey PNG of {self.bits} bits: it begins {short_repr(data, 30)}"
        try:
            if self.names is not None:
                self._check_ids(np.asarray(open_image(data)))
        except DataError as error:
            return f"is invalid: {error}"
        return ""

    def describe_type(self, vocab_sizes: Mapping[Vocab, int]) -> str:
        """Describe the size, if it is fixed, and the classes."""
        size = f", {format_shape(self.shape[:2])}" if any(self.shape[:2]) else ""
        listed = join_truncated((f"{id_} = {name}" for id_, name in enumerate(self._names)), 6)
        is_named = any(name != str(id_) for id_, name in enumerate(self._names))
        classes = f" of {len(self._names):,} classes" if self._names else ""
        return f"mask{size}{classes}" + (f": {listed}" if is_named else "")

    def key_contents(self, name: str) -> dict[str, KeyContent]:
        """Return NAME/encoded as a mask, with the type in which it is stored."""
        content = KeyContent(
            "mask",
            (*self.shape[:2], 1),
            dtype=f"uint{self.bits}",
            names=self._names,
            size_keys=size_keys(name),
            aligned=self.aligned,
        )
        return {self._first_key(name): content}


def read_mask(data: bytes) -> Array:
    """Return the class ids of an upright mask file, as (height, width). A palette image gives its indices."""
    opened = open_checked(data)
    ids = _ids_of_file(opened, orientation(opened.picture))
    return ids.astype(np.uint8) if ids.dtype == bool else ids


def resize_mask(ids: Array, size: tuple[int, int]) -> Array:
    """Resize class ids to (height, width) by nearest neighbour."""
    for axis, length in enumerate(size):
        ids = ids.take(_nearest(np.arange(length), ids.shape[axis], length), axis)
    return ids


def _nearest(positions: Any, old_length: Any, new_length: int) -> Any:
    """Return the old pixel under the centre of each new one. Integers keep NumPy and TensorFlow from rounding apart."""
    return (2 * positions + 1) * old_length // (2 * new_length)


def _ids_of_file(opened: OpenedImage, exif_orientation: int) -> Array:
    if opened.largest_sample > 255 and not is_deep(opened.picture):
        return _single_channel(opened.exact_samples(exif_orientation))
    picture = apply_orientation(opened.picture, exif_orientation)
    return _ids_of_picture(picture, opened.picture.format, opened.largest_sample)


def _ids_of_picture(picture: Picture, file_format: str | None = None, largest: int = 255) -> Array:
    if picture.mode == "F":
        raise DataError("the mask holds floats, not class ids")
    if len(picture.getbands()) == 1:
        return grey_samples(picture, file_format, largest)
    if is_transparent(picture):
        raise DataError("the mask has transparent pixels, not class ids; give the array of its ids")
    return _single_channel(np.asarray(picture.convert("RGB")))


def _single_channel(colours: Array) -> Array:
    if (colours != colours[..., :1]).any():
        raise DataError("the mask has colours, not class ids; map each colour to an id, or save it with a palette")
    return colours[..., 0]


def find_misaligned(features: Mapping[str, Feature], columns: Mapping[str, Column]) -> Iterator[tuple[str, int, str]]:
    """Yield (feature, row, reason) for each aligned mask that has the size of none of its example's images."""
    contents = [(name, each) for name, feature in features.items() for each in feature.key_contents(name).values()]
    if not (masks := [(name, content) for name, content in contents if content.aligned]):
        return
    images = [_sizes_by_row(content, columns) for _, content in contents if content.kind == "image"]
    image_sizes = [set().union(*row) for row in zip(*filter(None, images), strict=True)]
    for name, content in masks:
        for row, (sizes, allowed) in enumerate(zip(_sizes_by_row(content, columns), image_sizes, strict=False)):
            if allowed and (wrong := sizes - allowed):
                mask, image = min(wrong), min(allowed)
                advice = (
                    "If the mask ignores the image's EXIF rotation, declare Image(upright=False)"
                    if mask[::-1] in allowed
                    else "If that is intended, declare Mask(aligned=False)"
                )
                yield name, row, f"the mask's height and width are {mask}, but its image's are {image}. {advice}"


def _sizes_by_row(content: KeyContent, columns: Mapping[str, Column]) -> list[set[tuple[int, int]]]:
    if not content.size_keys or not columns.keys() >= set(content.size_keys):
        return []
    (heights, offsets), (widths, _) = (unpack(columns[key]) for key in content.size_keys)
    sizes = list(zip(heights.to_pylist(), widths.to_pylist(), strict=False))
    return [set(sizes[start:end]) for start, end in pairwise(offsets.tolist())]
