"""The `Video` feature: a file that is stored as it is, and read as frames."""

from __future__ import annotations

import io
import os
import re
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import closing
from dataclasses import KW_ONLY, dataclass
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

from shardwright import registry
from shardwright.registry import DataError, Feature, Image, Key, UsageError, plugin_api
from shardwright.registry.plugin_api import Array, KeyContent, StoredColumn, as_list, np, pa, require, short_repr, tf

# Only these formats reach FFmpeg, each with its demuxer named, so a playlist can never make it open another file.
_CONTAINERS = {
    "mp4": rb"....(ftyp|moov|mdat|wide|free|skip)",
    "webm": rb"\x1a\x45\xdf\xa3",
    "avi": rb"RIFF....AVI ",
    "mpeg": rb"\x00\x00\x01\xba",
    "flv": rb"FLV\x01",
    "ogg": rb"OggS",
    "asf": rb"\x30\x26\xb2\x75",
    "mpegts": rb"\x47[\x00\x40]",
}
# These are read with Pillow, since FFmpeg reads only the first frame of some.
_IMAGES = {"gif": rb"GIF8[79]a", "tiff": rb"II[*+]\x00|MM\x00[*+]", "webp": rb"RIFF....WEBP", "png": rb"\x89PNG"}
_SIGNATURE = re.compile(
    b"|".join(b"(?P<%s>%s)" % (name.encode(), start) for name, start in (_IMAGES | _CONTAINERS).items()), re.DOTALL
)
_RGB = Image((None, None, 3))
_HIGH_BITS = "samples of more than 8 bits are read as 8. The stored file keeps them; read it as Tensor('bytes')."
_NO_ALPHA = "the alpha channel is not read. The stored file keeps it; read it as Tensor('bytes')."
_ON_WHITE = "transparent pixels are read as laid on white. The stored file keeps them; read it as Tensor('bytes')."


@registry.hookimpl
def register_features(register: Callable[[type[Feature]], object]) -> None:
    """Add `Video`."""
    register(Video)


class VideoInfo(NamedTuple):
    """A video's format, its number of frames, and their upright size."""

    format: str
    frames: int
    height: int
    width: int


@dataclass(frozen=True)
class Video(Feature):
    """A video, given as a file's bytes or a `Path`. It reads back as uint8 RGB of shape (frames, height, width, 3).

    The file is decoded once to check it, and stored as it is. With `frames`, that many are read, evenly spaced from the
    first to the last; a shorter video repeats some. `shape` is (height, width), with None for what varies. Animated
    images and TIFF files of several pages are videos too; all others need the `video` extra.
    """

    frames: int | None = None
    _: KW_ONLY
    shape: tuple[int | None, int | None] = (None, None)

    def __post_init__(self) -> None:
        sizes = [self.frames, *self.shape] if isinstance(self.shape, list | tuple) else []
        if len(sizes) != 3 or not all(size is None or (isinstance(size, Integral) and size > 0) for size in sizes):
            raise UsageError(
                f"A Video takes a number of frames and a shape of (height, width), each above 0 or None; "
                f"not {self.frames!r} and {self.shape!r}."
            )
        frames, *shape = (size and int(size) for size in sizes)
        vars(self).update(frames=frames, shape=tuple(shape))

    @property
    def is_slow(self) -> bool:
        """True, since each file is decoded."""
        return True

    def keys(self, name: str) -> dict[str, Key]:
        """Return the keys of the file, its format, its number of frames, its height and its width."""
        kinds = {"encoded": Key("bytes"), "format": Key("bytes")} | dict.fromkeys(VideoInfo._fields[1:], Key("int64"))
        return {f"{name}/{part}": key for part, key in kinds.items()}

    def encode(self, name: str, values: Any) -> dict[str, Any]:
        """Check each file, and store it with its format and size."""
        rows = [self._check(name, value) for value in as_list(values)]
        types = {"bytes": pa.large_binary(), "int64": pa.int64()}
        return {
            key: pa.array([[row[position]] for row in rows], pa.large_list(types[wire.kind]))
            for position, (key, wire) in enumerate(self.keys(name).items())
        }

    def _check(self, name: str, value: Any) -> tuple[Any, ...]:
        if isinstance(value, os.PathLike):
            try:
                return self._check(name, Path(value).read_bytes())
            except (OSError, DataError) as error:
                raise DataError(f"{value}: {error}") from None
        if not isinstance(value, bytes):
            raise DataError(f"expected a video file's bytes or a Path, got {short_repr(value)}")
        info, changes = _inspect(value)
        if any(want not in (None, got) for want, got in zip(self.shape, info[2:], strict=True)):
            raise DataError(f"expected a height and width of {self.shape}, got {info[2:]}")
        for change in changes:
            plugin_api.report_change(name, change)
        return value, *info

    def read(self, name: str, stored: Mapping[str, Array]) -> Array:
        """Return the frames."""
        return read_frames(stored[f"{name}/encoded"][0], self._choose_frames(stored[f"{name}/frames"][0]))

    def read_at_image_size(self, name: str, stored: Mapping[str, Array], size: tuple[int, int]) -> Array:
        """Resize each frame as it is decoded, so that the video is never in memory at its full size."""
        if type(self).read is not Video.read:
            return self.apply_image_size_numpy(self.read(name, stored), size)
        return read_frames(stored[f"{name}/encoded"][0], self._choose_frames(stored[f"{name}/frames"][0]), size)

    def read_tf(self, name: str, parsed: Mapping[str, Any]) -> Any:
        """Call the same decoder from tf.data, since TensorFlow has none for video."""
        frames = tf.numpy_function(
            lambda data, count: read_frames(data, self._choose_frames(count)),
            [parsed[f"{name}/encoded"], parsed[f"{name}/frames"]],
            tf.uint8,
            stateful=False,
        )
        return tf.ensure_shape(frames, self.shape_when_read)

    def _choose_frames(self, count: int) -> list[int]:
        return space_evenly(int(count), self.frames or int(count))

    @property
    def shape_when_read(self) -> tuple[int | None, ...]:
        """(frames, height, width, 3)."""
        return self.frames, *self.shape, 3

    @property
    def dtype_when_read(self) -> str:
        """uint8."""
        return "uint8"

    def measure_stored_length(self, name: str, stored: Mapping[str, Array]) -> int:
        """Return the number of frames that are read, without decoding."""
        return self.frames or int(stored[f"{name}/frames"][0])

    @property
    def supports_image_size(self) -> bool:
        """True, since frames can be resized."""
        return True

    def apply_image_size_numpy(self, value: Array, size: tuple[int, int]) -> Array:
        """Resize each frame as an image."""
        return np.stack([_RGB.apply_image_size_numpy(frame, size) for frame in value])

    def apply_image_size_tf(self, value: Any, size: tuple[int, int]) -> Any:
        """Resize each frame as an image."""
        return _RGB.apply_image_size_tf(value, size)

    def find_violations(
        self, name: str, columns: Mapping[str, StoredColumn], vocab_sizes: Mapping[Any, int]
    ) -> Iterable[tuple[int, str]]:
        """Flag values that are not video files, videos without frames, and sizes that differ from `shape`."""
        yield from columns[f"{name}/encoded"].check_signature(_SIGNATURE, "a video file")
        yield from columns[f"{name}/frames"].check_range(1, np.inf, "count", "1 or more")
        for side, size in zip(("height", "width"), self.shape, strict=True):
            if size:
                yield from columns[f"{name}/{side}"].check_range(size, size, "size", f"the shape {self.shape}")

    def read_for_display(self, name: str, stored: Mapping[str, Array]) -> dict[str, Any]:
        """Return the format, the number of frames and their size."""
        return {part: stored[f"{name}/{part}"][0] for part in VideoInfo._fields}

    def describe_type(self, vocab_sizes: Mapping[Any, int]) -> str:
        """Describe what is fixed of the size and the number of frames."""
        size = ", " + " × ".join(str(side or "?") for side in self.shape) if any(self.shape) else ""
        return f"video{size}" + (f", read as {self.frames:,} frames" if self.frames else "")

    def key_contents(self, name: str) -> dict[str, KeyContent]:
        """Return NAME/encoded as a video."""
        size_keys = f"{name}/height", f"{name}/width"
        return {f"{name}/encoded": KeyContent("video", self.shape_when_read, size_keys=size_keys)}


def video_info(data: bytes) -> VideoInfo:
    """Decode a whole file and describe it, or raise DataError."""
    return _inspect(data)[0]


def space_evenly(count: int, wanted: int) -> list[int]:
    """Return `wanted` positions below `count`, from the first to the last. A single one is in the middle."""
    if wanted == 1:
        return [count // 2]
    return [(2 * step * (count - 1) + wanted - 1) // (2 * (wanted - 1)) for step in range(wanted)]


def read_frames(data: bytes, positions: list[int], size: tuple[int, int] | None = None) -> Array:
    """Return the frames at these ascending positions, resized if `size` is a (height, width)."""
    times, frames = Counter(positions), []
    with closing(_decode(data)) as decoded:
        for position, frame in enumerate(decoded):
            if times[position]:
                pixels = frame.pixels()
                frames += [_RGB.apply_image_size_numpy(pixels, size) if size else pixels] * times[position]
            if len(frames) == len(positions):
                return np.stack(frames)
    raise DataError("the video has fewer frames than it had when it was stored")


class _Frame(NamedTuple):
    size: tuple[int, int]
    changes: tuple[str, ...]  # What `pixels` loses.
    pixels: Callable[[], Array]  # Converting to RGB costs about as much as decoding, so it waits until needed.


def _inspect(data: bytes) -> tuple[VideoInfo, set[str]]:
    seen = Counter(frame[:2] for frame in _decode(data))
    sizes = sorted({size for size, _ in seen})
    if len(sizes) != 1:
        raise DataError(f"the frames differ in size: {sizes[0]} and {sizes[1]}" if sizes else "the video has no frames")
    name = _format_of(data)
    name = "mkv" if name == "webm" and b"matroska" in data[:64] else name
    return VideoInfo(name, seen.total(), *sizes[0]), {change for _, changes in seen for change in changes}


def _format_of(data: bytes) -> str:
    if not (match := _SIGNATURE.match(data)):
        raise DataError(f"not a video: it begins {short_repr(data, 30)}" if data else "the video file is empty")
    return str(match.lastgroup)


def _decode(data: bytes) -> Generator[_Frame, None, None]:
    name = _format_of(data)
    if len(data) < _stated_length(data, name):
        raise DataError("the video file is cut short")
    return _decode_images(data, name) if name in _IMAGES else _decode_stream(data, name)


def _stated_length(data: bytes, name: str) -> int:
    """Return the length that a file's headers give it, or 0. FFmpeg stops quietly where a truncated file ends."""
    at = 0
    if name == "mp4":
        while at + 8 <= len(data) and data[at + 4 : at + 8].isalnum():
            length = int.from_bytes(data[at : at + 4], "big")
            length = int.from_bytes(data[at + 8 : at + 16], "big") if length == 1 else length
            at = at + length if length else len(data)
    elif name == "webm":
        for _ in ("header", "segment"):  # Each has a 4-byte id, then a length whose leading zeros give its width.
            width = 9 - (int.from_bytes(data[at + 4 : at + 5], "big") or 1).bit_length()
            unknown = 2 ** (7 * width) - 1
            length = int.from_bytes(data[at + 4 : at + 4 + width], "big") & unknown
            at += 4 + width + (0 if length == unknown else length)
    elif name == "avi" and data[4:8] != b"\xff" * 4:
        at = 8 + int.from_bytes(data[4:8], "little")
    return at


def _decode_stream(data: bytes, name: str) -> Generator[_Frame, None, None]:
    av = require("av", "video")
    try:
        with av.open(io.BytesIO(data), "r", format=name, metadata_errors="ignore") as container:
            cover = av.stream.Disposition.attached_pic  # FFmpeg lists a cover picture as a video stream.
            stream = next((one for one in container.streams.video if not one.disposition & cover), None)
            if stream is None:
                raise DataError("the file has no video stream")
            if stream.codec_context is None:
                raise DataError("the video's codec is not one that PyAV can decode")
            stream.codec_context.thread_count = 1  # Builds and readers already work on several videos at once.
            # WebM keeps alpha beside the frames, where FFmpeg's decoder does not look.
            has_alpha = any(key.lower() == "alpha_mode" and value == "1" for key, value in stream.metadata.items())
            is_mirrored = None
            for frame in container.decode(stream):
                if frame.is_corrupt:
                    raise DataError("the video has a damaged frame")
                turns = round(frame.rotation / 90) % 4
                size = (frame.width, frame.height) if turns % 2 else (frame.height, frame.width)
                if is_mirrored is None:  # Only once: a frame whose side data is read waits for the garbage collector.
                    is_mirrored = _is_mirrored(frame)
                components = frame.format.components
                changes = [_HIGH_BITS] * (components[0].bits > 8)
                changes += [_NO_ALPHA] * (has_alpha or any(one.is_alpha for one in components))
                yield _Frame(size, tuple(changes), partial(_stream_pixels, frame, is_mirrored, turns))
    except av.FFmpegError as error:
        raise DataError(f"the video cannot be decoded: {error.strerror}") from None


def _is_mirrored(frame: Any) -> bool:
    """Return whether the display matrix reflects. PyAV's `rotation` then applies after swapping top and bottom."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return False
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    return bool(a * d < b * c)


def _stream_pixels(frame: Any, is_mirrored: bool, turns: int) -> Array:
    pixels: Array = frame.to_ndarray(format="rgb24", threads=1)
    return np.rot90(pixels[::-1] if is_mirrored else pixels, turns)


def _decode_images(data: bytes, name: str) -> Generator[_Frame, None, None]:
    from PIL import Image as Pillow
    from PIL import ImageSequence

    try:
        for picture in ImageSequence.Iterator(Pillow.open(io.BytesIO(data), formats=[name])):
            if picture.mode.startswith(("I", "F")):
                raise DataError("its frames have more than 8 bits a sample; use Sequence(Image(bits=16))")
            frame = picture.convert("RGBA")
            is_transparent = np.asarray(frame.getchannel("A")).min() < 255
            if is_transparent:
                frame = Pillow.alpha_composite(Pillow.new("RGBA", frame.size, "white"), frame)
            changes = (_ON_WHITE,) if is_transparent else ()
            yield _Frame((frame.height, frame.width), changes, partial(np.array, frame.convert("RGB")))
    except MemoryError:
        raise
    except Exception as error:  # A damaged file can make Pillow raise any exception.
        raise DataError(f"the video cannot be decoded: {error}") from None
