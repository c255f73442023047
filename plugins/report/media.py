"""Images and sounds made small enough to live inside the page. Each is written anew, never copied from a record."""

from __future__ import annotations

import base64
import io
import wave
from collections.abc import Mapping
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from shardwright.registry import DataError
from shardwright.registry.features.image_files import open_image
from shardwright.registry.inspect.media import audio_facts, image_facts

_LONGEST_SIDE, _SMALL_SIDE, _MOST_PIXELS = 480, 96, 50_000_000
_MOST_BOXES = 100
_MOST_SECONDS, _MOST_SOUND_BYTES, _WAVE_COLUMNS = 10, 2**19, 120


class Picture(NamedTuple):
    url: str
    is_small: bool
    aspect: float  # For the layout, so within bounds.


class Box(NamedTuple):
    """In hundredths of the image."""

    left: float
    top: float
    width: float
    height: float
    name: str
    hue: int


class Sound(NamedTuple):
    url: str
    peaks: list[float]  # From 0 to 1.


def picture_of(data: bytes) -> Picture | None:
    facts = image_facts(data)
    if facts is None or facts["width"] * facts["height"] > _MOST_PIXELS:
        return None
    try:
        picture = open_image(data)
    except DataError:
        return None
    is_small = max(picture.size) <= _SMALL_SIDE
    kind = "png" if is_small or picture.has_transparency_data else "jpeg"
    picture = picture.convert("RGBA" if picture.has_transparency_data else "RGB")
    picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    picture.info = {}
    picture.save(output := io.BytesIO(), kind, quality=80)
    return Picture(_url(f"image/{kind}", output.getvalue()), is_small, min(max(picture.width / picture.height, 0.5), 3))


def boxes_of(values: Mapping[str, Any], width: int, height: int) -> tuple[list[Box], str]:
    """The boxes of the Object Detection API or of TFDS, and what the names of their features begin with."""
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
            named = zip(corners.tolist()[:_MOST_BOXES], _box_names(values, prefix, len(corners)), strict=False)
            return [Box(x, y, r - x, b - y, text, crc32(text.encode()) % 360) for (x, y, r, b), text in named], prefix
    return [], ""


def _box_names(values: Mapping[str, Any], prefix: str, count: int) -> list[str]:
    for ending in ("class/text", "class/label", "label"):
        if len(names := np.ravel(values.get(prefix + ending, []))) == count:
            return [str(name)[:40] for name in names]
    return [""] * count


def sound_of(data: bytes) -> Sound | None:
    """The first seconds."""
    if audio_facts(data) is None:
        return None
    with wave.open(io.BytesIO(data)) as file:
        form = file.getparams()
        frame_size = form.nchannels * form.sampwidth
        frames = file.readframes(min(_MOST_SECONDS * form.framerate, _MOST_SOUND_BYTES // frame_size))
    frames = frames[: len(frames) - len(frames) % frame_size]
    if form.sampwidth > 4 or form.framerate * frame_size >= 2**32 or frame_size >= 2**16:
        return None
    with wave.open(output := io.BytesIO(), "wb") as clip:
        clip.setparams(form._replace(nframes=0))
        clip.writeframes(frames)
    peaks = []
    if form.sampwidth == 2 and len(samples := np.abs(np.frombuffer(frames, np.int16).astype(float))) >= _WAVE_COLUMNS:
        peaks = [float(part.max() / max(samples.max(), 1)) for part in np.array_split(samples, _WAVE_COLUMNS)]
    return Sound(_url("audio/wav", output.getvalue()), peaks)


def _url(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"
