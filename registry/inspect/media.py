"""Recognizing stored bytes by their content as an image, audio, text or none of those."""

from __future__ import annotations

import io
import warnings
from contextlib import suppress
from typing import Any, Literal

from shardwright.registry.features.media.audio_files import WAV_SIGNATURE
from shardwright.registry.features.media.image_files import IMAGE_SIGNATURE

Medium = Literal["image", "audio", "text", "bytes"]


def medium_of(data: bytes) -> Medium:
    """Classify bytes by their content."""
    if IMAGE_SIGNATURE.match(data):
        return "image"
    if WAV_SIGNATURE.match(data):
        return "audio"
    try:
        return "bytes" if "\0" in data.decode() else "text"  # Raw pixels and numbers can be valid UTF-8 too.
    except UnicodeDecodeError:
        return "bytes"


def image_facts(data: bytes) -> dict[str, Any] | None:
    """Return an image's format and size, or None if it has no valid header. The pixels are not decoded."""
    from PIL import Image

    with suppress(OSError, SyntaxError, ValueError, EOFError, Image.DecompressionBombError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        picture = Image.open(io.BytesIO(data), formats=["PNG", "JPEG", "GIF", "WEBP"])
        return {"format": str(picture.format).lower(), "height": picture.height, "width": picture.width}
    return None


def audio_facts(data: bytes) -> dict[str, Any] | None:
    """Return a WAV file's duration, sample rate and channels, or None if it is not valid."""
    import wave

    with suppress(wave.Error, EOFError, RuntimeError, ZeroDivisionError), wave.open(io.BytesIO(data)) as file:
        rate = file.getframerate()
        seconds = round(file.getnframes() / rate, 3)
        return {"format": "wav", "seconds": seconds, "sample_rate": rate, "channels": file.getnchannels()}
    return None
