"""What stored bytes are, told from their content: an image, a sound, text, or none of those."""

from __future__ import annotations

import io
import re
import warnings
from contextlib import suppress
from typing import Any, Literal

Medium = Literal["image", "audio", "text", "bytes"]
_IMAGE = re.compile(rb"\x89PNG\r\n\x1a\n|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP", re.DOTALL)
_WAV = re.compile(rb"RIFF....WAVE", re.DOTALL)


def medium_of(data: bytes) -> Medium:
    if _IMAGE.match(data):
        return "image"
    if _WAV.match(data):
        return "audio"
    try:
        return "bytes" if "\0" in data.decode() else "text"  # Raw pixels and numbers can be valid UTF-8 too.
    except UnicodeDecodeError:
        return "bytes"


def image_facts(data: bytes) -> dict[str, Any] | None:
    """From the header alone, so that a huge image costs nothing. None where there is no such header."""
    from PIL import Image

    with suppress(OSError, SyntaxError, ValueError, EOFError, Image.DecompressionBombError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        picture = Image.open(io.BytesIO(data), formats=["PNG", "JPEG", "GIF", "WEBP"])
        return {"format": str(picture.format).lower(), "height": picture.height, "width": picture.width}
    return None


def audio_facts(data: bytes) -> dict[str, Any] | None:
    import wave

    with suppress(wave.Error, EOFError, RuntimeError, ZeroDivisionError), wave.open(io.BytesIO(data)) as file:
        rate = file.getframerate()
        seconds = round(file.getnframes() / rate, 3)
        return {"format": "wav", "seconds": seconds, "sample_rate": rate, "channels": file.getnchannels()}
    return None
