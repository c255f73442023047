"""Thumbnails and audio clips small enough to embed in the page. They are always re-encoded, never copied."""

from __future__ import annotations

import base64
import io
import wave
from collections.abc import Mapping
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
from PIL import Image

from shardwright.registry import DataError
from shardwright.registry.plugin_api import media_info, open_image

_SMALL_SIDE, _MAX_PIXELS = 96, 50_000_000
_MAX_BOXES = 100
_MAX_SECONDS, _MAX_SOUND_BYTES, _WAVE_COLUMNS = 10, 2**19, 120


class Thumbnail(NamedTuple):
    """An image as a data URL."""

    url: str
    is_small: bool
    width: int  # Of the original.
    height: int

    @property
    def aspect(self) -> float:
        """Width over height, clamped to suit the layout."""
        return min(max(self.width / self.height, 0.5), 3)


class BoxOverlay(NamedTuple):
    """A bounding box, in percent of the image size."""

    left: float
    top: float
    width: float
    height: float
    name: str
    hue: int


class AudioClip(NamedTuple):
    """Audio as a data URL, with its waveform."""

    url: str
    peaks: list[float]  # From 0 to 1.


def make_thumbnail(data: bytes, longest_side: int) -> Thumbnail | None:
    """Return a thumbnail, or None if the image is unreadable or too large."""
    info = media_info(data)
    if "width" not in info or info["width"] * info["height"] > _MAX_PIXELS:
        return None
    try:
        picture = open_image(data)
    except DataError:
        return None
    if picture.mode.startswith("I"):  # 16-bit images seldom fill their range.
        samples = np.asarray(picture, float)
        picture = Image.fromarray(((samples - samples.min()) * 255 / max(np.ptp(samples), 1)).astype(np.uint8))
    is_small = max(picture.size) <= _SMALL_SIDE
    kind = "png" if is_small or picture.has_transparency_data else "jpeg"
    picture = picture.convert("RGBA" if picture.has_transparency_data else "RGB")
    picture.thumbnail((longest_side, longest_side))
    picture.info = {}
    picture.save(output := io.BytesIO(), kind, quality=80)
    return Thumbnail(data_url(f"image/{kind}", output.getvalue()), is_small, info["width"], info["height"])


def fit_size(height: int, width: int, longest_side: int) -> tuple[int, int]:
    """Return the (height, width) that an image shrinks to."""
    scale = min(1, longest_side / max(height, width))
    return max(1, round(height * scale)), max(1, round(width * scale))


def find_boxes(values: Mapping[str, Any], width: int, height: int) -> tuple[list[BoxOverlay], str]:
    """Find boxes in the Object Detection API or TFDS layout. Also return the prefix of their feature names."""
    for name in values:
        if name.endswith("bbox/xmin"):
            prefix = name.removesuffix("bbox/xmin")
            sides = [np.ravel(values.get(f"{prefix}bbox/{side}", [])) for side in ("xmin", "ymin", "xmax", "ymax")]
        elif name.endswith("/bbox") and (flat := np.ravel(values[name])).dtype.kind == "f" and len(flat) % 4 == 0:
            prefix, sides = name.removesuffix("bbox"), [flat[side::4] for side in (1, 0, 3, 2)]
        else:
            continue
        if len(set(map(len, sides))) == 1 and all(side.dtype.kind in "if" for side in sides):
            corners = np.stack(sides, axis=1).astype(float)
            in_pixels = corners.max(initial=0) > 2
            corners = np.clip(corners / ([width, height] * 2 if in_pixels else 1), 0, 1) * 100
            named = zip(corners.tolist()[:_MAX_BOXES], _box_names(values, prefix, len(corners)), strict=False)
            return [
                BoxOverlay(x, y, r - x, b - y, text, crc32(text.encode()) % 360) for (x, y, r, b), text in named
            ], prefix
    return [], ""


def _box_names(values: Mapping[str, Any], prefix: str, count: int) -> list[str]:
    for suffix in ("class/text", "class/label", "label"):
        if len(names := np.ravel(values.get(prefix + suffix, []))) == count:
            return [str(name)[:40] for name in names]
    return [""] * count


def make_clip(data: bytes) -> AudioClip | None:
    """Return the first seconds of a WAV file, or None if it is unreadable."""
    if "seconds" not in media_info(data):
        return None
    with wave.open(io.BytesIO(data)) as file:
        params = file.getparams()
        frame_size = params.nchannels * params.sampwidth
        frames = file.readframes(min(_MAX_SECONDS * params.framerate, _MAX_SOUND_BYTES // frame_size))
    frames = frames[: len(frames) - len(frames) % frame_size]
    if params.sampwidth > 4 or params.framerate * frame_size >= 2**32 or frame_size >= 2**16:
        return None
    with wave.open(output := io.BytesIO(), "wb") as clip:
        clip.setparams(params._replace(nframes=0))
        clip.writeframes(frames)
    peaks = []
    if params.sampwidth == 2 and len(samples := np.abs(np.frombuffer(frames, np.int16).astype(float))) >= _WAVE_COLUMNS:
        peaks = [float(part.max() / max(samples.max(), 1)) for part in np.array_split(samples, _WAVE_COLUMNS)]
    return AudioClip(data_url("audio/wav", output.getvalue()), peaks)


def data_url(kind: str, data: bytes) -> str:
    """Return a URL that holds the data, given its media type."""
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"
