"""Checking image files, which are kept unchanged unless a reader would decode them wrongly."""

from __future__ import annotations

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, NamedTuple

from shardwright.registry._util.lazy import np
from shardwright.registry.errors import DataError, short_repr
from shardwright.registry.features.changes import report_change
from shardwright.registry.features.media.bit_depth import (
    as_uint16,
    colour_samples,
    grey_samples,
    is_deep,
    largest_sample,
)
from shardwright.registry.features.media.png import check_chunks, depth_and_alpha, encode_pngs
from shardwright.registry.records.columns import Array

if TYPE_CHECKING:
    from PIL.Image import Image as Picture

IMAGE_SIGNATURE = re.compile(rb"\x89PNG\r\n\x1a\n|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP", re.DOTALL)
MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_FORMATS = {"PNG": "png", "JPEG": "jpeg", "MPO": "jpeg"}  # The formats that every reader decodes identically.
_JPEGS = ("JPEG", "MPO")
_READABLE = ("PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP", "PPM", "JPEG2000", "AVIF")  # None runs a subprocess.
_ORIENTATION = 0x0112
_MASK_CLASSES = 32  # An image with more distinct values than this does not look like a mask.

FIRST_FRAME = "only the first of several frames is read. To keep all, use Video (convert: --type COLUMN=video)."
LOOKS_LIKE_MASK = (
    "the image looks like a segmentation mask, whose classes an Image changes when it converts or resizes it. "
    "To keep them, use Mask (convert: --type COLUMN=mask)."
)
ON_WHITE = "transparent pixels were laid on white. To keep the alpha channel, use Image((None, None, 4))."
_HIGH_BITS = "samples of more than 8 bits are read as 8. To keep them, use Image(bits=16)."
_LOW_BITS = "8-bit samples keep their values, up to 255, among 16-bit ones. Scale them first if they should match."


class ImageFile(NamedTuple):
    """An encoded image with its format and size."""

    data: bytes
    format: str
    height: int
    width: int


class ImageInfo(NamedTuple):
    """The shape of an upright image, and the bits that its samples need: 8 or 16."""

    height: int
    width: int
    channels: int
    bits: int


class OpenedImage(NamedTuple):
    """A checked image file, with what Pillow forgets or cannot tell once it has decoded one."""

    data: bytes
    picture: Picture
    largest_sample: int
    has_more_frames: bool

    @property
    def is_jpeg(self) -> bool:
        """Whether the file is a JPEG."""
        return self.picture.format in _JPEGS

    def exact_samples(self, exif_orientation: int = 1) -> Array:
        """Return the samples of a file of more than 8 bits, as uint16 (height, width, channels)."""
        return _exact_samples(self.data, self.picture, self.largest_sample, exif_orientation)


def open_checked(data: bytes) -> OpenedImage:
    """Open a file and check all of it."""
    picture = open_image(data, quick=True)
    if picture.format in _JPEGS:  # An MPO's other pictures are usually previews or depth maps.
        return OpenedImage(data, picture, 255, False)
    if picture.format == "PNG":
        check_chunks(data)
    with _pillow_errors(data):
        header = picture if picture.format == "PNG" else _open_header(data)
        largest, has_more_frames = largest_sample(header, data), True
        with suppress(Exception):  # The next frame may be damaged.
            has_more_frames = getattr(header, "is_animated", False)
    return OpenedImage(data, picture, largest, has_more_frames)


def _exact_samples(data: bytes, picture: Picture, largest: int, exif_orientation: int) -> Array:
    if is_deep(picture):
        return as_uint16(grey_samples(apply_orientation(picture, exif_orientation), picture.format, largest))[..., None]
    with _pillow_errors(data):
        return colour_samples(lambda: _open_header(data), lambda each: apply_orientation(each, exif_orientation))


def image_info(data: bytes) -> ImageInfo:
    """Check a whole image file, and describe it as an `Image` would store it."""
    opened = open_checked(data)
    picture = opened.picture
    width, height = picture.size[::-1] if orientation(picture) > 4 else picture.size
    if opened.largest_sample > 255:
        try:
            return ImageInfo(height, width, opened.exact_samples().shape[2], 16)
        except DataError:
            if is_deep(picture):
                raise
    return ImageInfo(height, width, count_channels(picture), 8)


def open_image(data: bytes, quick: bool = False) -> Picture:
    """Decode a whole file. With `quick`, a JPEG is checked at an eighth of its size, and decoded on first use."""
    with _pillow_errors(data):
        picture = _open_header(data)
        if quick and picture.format in _JPEGS:
            small = _open_header(data)
            small.draft(None, (1, 1))
            small.load()
        else:
            picture.load()
    return picture


def open_reduced(data: bytes, size: tuple[int, int]) -> tuple[Picture, tuple[float, float, float, float] | None]:
    """Decode a JPEG at the smallest scale, down to an eighth, that still covers (height, width).

    Also return the box that the image fills, since its last row and column may be only part of a pixel.
    """
    from PIL.JpegImagePlugin import JpegImageFile

    with _pillow_errors(data):
        picture = JpegImageFile(io.BytesIO(data))
        reduced = picture.draft(None, size[::-1])
        picture.decodermaxblock = len(data)  # One call of the decoder, during which other threads run.
        picture.load()
    return picture, reduced[1] if reduced else None


def sizes(data: bytes) -> tuple[tuple[int, int], tuple[int, int]]:
    """Return a file's (width, height) as stored, and after its EXIF rotation."""
    with _pillow_errors(data):
        picture = _open_header(data)
        # Other formats may keep their EXIF after the pixels, and a JPEG with no end marker is probably truncated.
        if picture.format not in _JPEGS or not data.endswith(b"\xff\xd9"):
            picture.load()
    return picture.size, (picture.height, picture.width) if orientation(picture) > 4 else picture.size


def _open_header(data: bytes) -> Picture:
    from PIL import Image

    Image.preinit() if data.startswith((b"\x89PNG", b"\xff\xd8")) else Image.init()
    return Image.open(io.BytesIO(data), formats=[name for name in _READABLE if name in Image.OPEN])


@contextmanager
def _pillow_errors(data: bytes) -> Iterator[None]:
    from PIL import UnidentifiedImageError

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Pillow warns of bad EXIF, which does no harm here.
            yield
    except UnidentifiedImageError:
        raise DataError(
            f"not an image: it begins {short_repr(data, 30)}" if data else "the image file is empty"
        ) from None
    except Exception as error:  # A damaged file can make Pillow raise any exception.
        if isinstance(error, MemoryError | DataError):
            raise
        raise DataError(f"the image cannot be decoded: {error}") from None


def orientation(picture: Picture) -> int:
    """Return the EXIF orientation, from 1 (upright) to 8, or 1 if the EXIF is missing or broken."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            found = picture.getexif().get(_ORIENTATION)
    except Exception:  # Broken EXIF can make Pillow raise any exception.
        return 1
    return found if isinstance(found, int) and 1 <= found <= 8 else 1


def check_image_file(
    data: bytes, channels: int | None, upright: bool, *, bits: int = 8, name: str | None = None
) -> ImageFile:
    """Return an upright PNG or JPEG unchanged if all readers decode it identically; otherwise re-encode it.

    With the `name` of a feature, what is lost is reported to the build.
    """
    opened = open_checked(data)
    picture = opened.picture
    exif_orientation = orientation(picture) if upright else 1
    if name is not None:
        _report_losses(name, opened)
        report_change(name, _HIGH_BITS, bits == 8 and opened.largest_sample > 255)
    if bits == 16 and opened.largest_sample > 255:
        return encode_deep(opened.exact_samples(exif_orientation), channels)
    kind = _FORMATS.get(picture.format or "")
    if kind and bits == 8 and exif_orientation == 1 and _decoders_agree(picture, data, channels):
        return ImageFile(data, kind, picture.height, picture.width)
    return encode_picture(apply_orientation(picture, exif_orientation), channels, bits, name, lossy=opened.is_jpeg)


def _report_losses(name: str, opened: OpenedImage) -> None:
    if opened.has_more_frames:
        report_change(name, FIRST_FRAME)
    elif not opened.is_jpeg and looks_like_mask(opened.picture):
        report_change(name, LOOKS_LIKE_MASK)


def looks_like_mask(picture: Picture) -> bool:
    """Return whether a picture has a few palette entries, or a few greys that are nearly black or in flat areas."""
    if picture.mode not in ("L", "P") or picture.has_transparency_data:
        return False
    if len(picture.getcolors(_MASK_CLASSES) or ()) < 2:
        return False
    values = np.asarray(picture)
    is_flat = np.count_nonzero(values[:, 1:] != values[:, :-1]) < values.size / 50
    return picture.mode == "P" or bool(is_flat or 0 < values[values < 255].max() < 2 * _MASK_CLASSES)


def count_like_masks(images: Array) -> int:
    """Count the images of an array (count, height, width, channels) that have a few greys, all nearly black."""
    if images.shape[3] != 1:
        return 0
    dark = images[images.max(axis=(1, 2, 3)) < _MASK_CLASSES]
    return int(np.count_nonzero(dark.min(axis=(1, 2, 3)) < dark.max(axis=(1, 2, 3))))


def resize_image_file(data: bytes, size: tuple[int, int], name: str) -> bytes:
    """Return an upright image file of this (height, width). What is lost is reported for the feature `name`."""
    from PIL.Image import Resampling

    opened = open_checked(data)
    exif_orientation = orientation(opened.picture)
    picture = apply_orientation(opened.picture, exif_orientation)
    if picture.size == size[::-1]:
        return data
    _report_losses(name, opened)
    if opened.largest_sample > 255 and image_info(data).bits == 16:
        return encode_deep(resize_pixels(opened.exact_samples(exif_orientation), size), None).data
    report_change(name, _HIGH_BITS, opened.largest_sample > 255)
    picture = picture.convert(MODES[count_channels(picture)])  # Pillow cannot interpolate a palette's indices.
    return encode_image(picture.resize(size[::-1], Resampling.LANCZOS), None, lossy=opened.is_jpeg).data


def resize_pixels(image: Array, size: tuple[int, int]) -> Array:
    """Resize uint8 or uint16 (height, width, channels) bilinearly, with antialiasing, each channel on its own."""
    from PIL import Image

    if image.dtype == np.uint8 and image.shape[2] == 3:
        return np.array(Image.fromarray(image).resize(size[::-1], Image.Resampling.BILINEAR))
    planes = map(Image.fromarray, np.moveaxis(image, 2, 0).astype(np.float32))
    resized = np.stack([np.asarray(plane.resize(size[::-1], Image.Resampling.BILINEAR)) for plane in planes], axis=2)
    rounded: Array = np.rint(resized).astype(image.dtype)
    return rounded


def _decoders_agree(picture: Picture, data: bytes, channels: int | None) -> bool:
    """Return whether Pillow and TensorFlow decode this PNG or JPEG to the same pixels with this many channels."""
    if channels in (1, 3) and is_transparent(picture):  # Both would show the colours that the alpha hides.
        return False
    # They agree on repeating grey and on dropping alpha, but not on converting colour to grey.
    if picture.mode not in (("1", "L", "LA") if channels in (1, 2) else ("1", "L", "LA", "P", "RGB", "RGBA")):
        return False
    if channels in (1, 3) or picture.mode == "P":
        return True
    if picture.format in _JPEGS:
        return channels is None
    depth, has_alpha = depth_and_alpha(data)
    is_keyed = "transparency" in picture.info  # One colour stands for transparent.
    return not is_keyed and (depth == 8 or (channels is None and not has_alpha))


def apply_orientation(picture: Picture, exif_orientation: int) -> Picture:
    """Rotate or flip a picture as its EXIF orientation says."""
    from PIL.Image import Transpose as T

    steps = T.FLIP_LEFT_RIGHT, T.ROTATE_180, T.FLIP_TOP_BOTTOM, T.TRANSPOSE, T.ROTATE_270, T.TRANSVERSE, T.ROTATE_90
    return picture if exif_orientation == 1 else picture.transpose(steps[exif_orientation - 2])


def encode_image(picture: Picture, channels: int | None, lossy: bool = False) -> ImageFile:
    """Encode a picture as a PNG or, with `lossy`, as a high-quality JPEG. With no alpha, it is laid on white."""
    from PIL import Image

    if channels in (1, 3) and is_transparent(picture):
        picture = lay_on_white(picture)
    array = pixels(picture, channels)
    if not lossy or array.shape[2] in (2, 4):
        return ImageFile(encode_pngs(array[None])[0], "png", picture.height, picture.width)
    output = io.BytesIO()
    Image.fromarray(array.squeeze(2) if array.shape[2] == 1 else array).save(output, "JPEG", quality=95, subsampling=0)
    return ImageFile(output.getvalue(), "jpeg", picture.height, picture.width)


def encode_picture(
    picture: Picture, channels: int | None, bits: int, name: str | None, lossy: bool = False
) -> ImageFile:
    """Encode a picture as a feature with these channels and bits stores it, and report what changes."""
    if bits == 16 and is_deep(picture):
        return encode_deep(as_uint16(grey_samples(picture))[..., None], channels)
    if name is not None:
        report_change(name, ON_WHITE, channels in (1, 3) and is_transparent(picture))
        report_change(name, _LOW_BITS, bits == 16)
    file = encode_image(picture, channels, lossy and bits == 8)
    return file if bits == 8 else encode_deep(pixels(open_image(file.data), channels).astype(np.uint16), channels)


def encode_deep(samples: Array, channels: int | None) -> ImageFile:
    """Encode uint16 (height, width, channels) as a PNG. Grey may become RGB; no other channels are converted."""
    if (samples.shape[2], channels) == (1, 3):
        samples = samples.repeat(3, axis=2)
    if channels not in (None, samples.shape[2]):
        raise DataError(f"expected {channels} channels, got {samples.shape[2]}; 16-bit images are not converted")
    return ImageFile(encode_pngs(samples[None])[0], "png", *samples.shape[:2])


def decode_deep(data: bytes) -> Array:
    """Return the samples of a 16-bit PNG, as uint16 (height, width, channels)."""
    with _pillow_errors(data):
        return _exact_samples(data, _open_header(data), 2**16 - 1, 1)


def is_transparent(picture: Picture) -> bool:
    """Return whether any pixel is less than opaque."""
    if not picture.has_transparency_data or is_deep(picture):
        return False
    return bool(np.asarray(picture.convert("RGBA").getchannel("A")).min() < 255)


def lay_on_white(picture: Picture) -> Picture:
    """Return a picture as RGB, over a white background."""
    from PIL import Image

    return Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA")).convert("RGB")


def count_channels(picture: Picture) -> int:
    """Return the number of channels that hold all of a picture, with a palette expanded."""
    return (1 if picture.mode in ("1", "L", "LA") else 3) + picture.has_transparency_data


def pixels(picture: Picture, channels: int | None) -> Array:
    """Return a uint8 array of shape (height, width, channels). `channels=None` keeps the picture's own."""
    if is_deep(picture):
        advice = "store its array in a raw Tensor" if picture.mode == "F" else "declare Image(bits=16)"
        raise DataError(f"the image has more than 8 bits a sample ({picture.mode}); {advice}")
    channels = channels or count_channels(picture)
    if picture.mode == "P":
        picture = picture.convert("RGBA")
    if picture.mode != MODES[channels]:
        picture = picture.convert(MODES[channels])
    return np.array(picture).reshape(picture.height, picture.width, channels)
