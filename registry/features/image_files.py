"""Checking image files, which are kept unchanged unless a reader would decode them wrongly."""

from __future__ import annotations

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from shardwright.registry._util.lazy import np
from shardwright.registry.errors import DataError, short_repr
from shardwright.registry.features.png import check_chunks, depth_and_alpha, encode_pngs
from shardwright.registry.records.columns import Array

if TYPE_CHECKING:
    from PIL.Image import Image as Picture

IMAGE_SIGNATURE = re.compile(rb"\x89PNG\r\n\x1a\n|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP", re.DOTALL)
MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_FORMATS = {"PNG": "png", "JPEG": "jpeg", "MPO": "jpeg"}  # The formats that every reader decodes identically.
_JPEGS = ("JPEG", "MPO")
_READABLE = ("PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP", "PPM", "JPEG2000", "AVIF")  # None runs a subprocess.
_ORIENTATION = 0x0112


class ImageFile(NamedTuple):
    """An encoded image with its format and size."""

    data: bytes
    format: str
    height: int
    width: int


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
        if isinstance(error, MemoryError):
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


def check_image_file(data: bytes, channels: int | None, upright: bool) -> ImageFile:
    """Return an upright PNG or JPEG unchanged if all readers decode it identically; otherwise re-encode it."""
    picture = open_image(data, quick=True)
    kind = _FORMATS.get(picture.format or "")
    exif_orientation = orientation(picture) if upright else 1
    if kind == "png":
        check_chunks(data)
    if kind and exif_orientation == 1 and _decoders_agree(picture, data, channels):
        return ImageFile(data, kind, picture.height, picture.width)
    return encode_image(apply_orientation(picture, exif_orientation), channels, lossy=kind == "jpeg")


def _decoders_agree(picture: Picture, data: bytes, channels: int | None) -> bool:
    """Return whether Pillow and TensorFlow decode this PNG or JPEG to the same pixels with this many channels."""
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
    """Encode a picture as a PNG or, with `lossy`, as a high-quality JPEG."""
    from PIL import Image

    array = pixels(picture, channels)
    if not lossy or array.shape[2] in (2, 4):
        return ImageFile(encode_pngs(array[None])[0], "png", picture.height, picture.width)
    output = io.BytesIO()
    Image.fromarray(array.squeeze(2) if array.shape[2] == 1 else array).save(output, "JPEG", quality=95, subsampling=0)
    return ImageFile(output.getvalue(), "jpeg", picture.height, picture.width)


def pixels(picture: Picture, channels: int | None) -> Array:
    """Return a uint8 array of shape (height, width, channels). `channels=None` keeps the picture's own."""
    if picture.mode in ("I", "F") or picture.mode.startswith("I;"):
        raise DataError(f"the image has more than 8 bits a sample ({picture.mode}); store its array in a raw Tensor")
    if channels is None:
        channels = (1 if picture.mode in ("1", "L", "LA") else 3) + picture.has_transparency_data
    if picture.mode == "P":
        picture = picture.convert("RGBA")
    return np.array(picture.convert(MODES[channels])).reshape(picture.height, picture.width, channels)
