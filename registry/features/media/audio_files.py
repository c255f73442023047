"""Decoding sound files. libsndfile accepts a truncated file without complaint, so that is checked here."""

from __future__ import annotations

import io
import re
import wave
from contextlib import suppress
from typing import Literal, NamedTuple

from shardwright.registry._util.lazy import np, require
from shardwright.registry.errors import DataError, short_repr
from shardwright.registry.records.columns import Array

WAV_SIGNATURE = re.compile(rb"RIFF....WAVE", re.DOTALL)
_CHUNKED = re.compile(rb"(RIFF|RIFX|RF64)....WAVE|FORM....AIF[FC]", re.DOTALL)
# A program that writes to a pipe cannot go back to fill in the length. It leaves 0, or about 2**31 or 2**32.
_UNKNOWN_LENGTHS = (range(1), range(0x7FFF0000, 0x80000001), range(0xFFFF0000, 2**32))
_UNKNOWN_FRAMES = 2**63 - 1
_LOSSLESS = ("PCM", "FLOAT", "DOUBLE", "ALAC")
_PEAK = 16  # A float file may overshoot 1, but one with a higher peak is at the scale of integers.
_BLOCK = 2**16


class Sound(NamedTuple):
    """A decoded sound. `samples` has the shape (samples, channels), and is int16 or floats of about -1 to 1."""

    samples: Array
    sample_rate: int
    is_lossy: bool
    may_be_cut: bool = False  # An Ogg stream with no end marker, as some recorders leave it.


def read_audio(data: bytes) -> Sound:
    """Decode a whole WAV, FLAC, Ogg or MP3 file, or raise DataError. All but 16-bit WAV need the `audio` extra."""
    if _CHUNKED.match(data):
        data = _check_chunks(data)
    with suppress(wave.Error, EOFError, RuntimeError), wave.open(io.BytesIO(data)) as file:
        if file.getsampwidth() == 2 and file.getframerate():
            frames = file.readframes(file.getnframes())
            if len(frames) == file.getnframes() * file.getnchannels() * 2:
                samples = np.frombuffer(frames, np.int16).reshape(-1, file.getnchannels())
                return Sound(samples, file.getframerate(), False)
    may_be_cut = data.startswith(b"OggS") and not _check_pages(data)
    sound = _read_with_soundfile(data)._replace(may_be_cut=may_be_cut)
    if not (peak := np.abs(sound.samples).max(initial=0)) <= _PEAK:
        raise DataError(f"expected floats from -1 to 1, but the file's samples reach {peak:g}; scale them first")
    return sound


def _read_with_soundfile(data: bytes) -> Sound:
    soundfile = require("soundfile", "audio")

    class Stream(soundfile.SoundFile):  # type: ignore[name-defined,misc]
        def seekable(self) -> bool:
            return False  # Else each read ends with a seek, which fails if the length is unknown.

    try:
        file = Stream(io.BytesIO(data))
    except soundfile.SoundFileError:
        raise DataError(f"not a sound file, or one that is cut short: it begins {short_repr(data, 30)}") from None
    with file:
        blocks = [np.zeros((0, file.channels))]
        try:
            while len(block := file.read(_BLOCK, always_2d=True)):
                blocks.append(block)
        except soundfile.SoundFileError as error:
            raise DataError(f"the {file.format} file is damaged or cut short ({error})") from None
        samples = np.concatenate(blocks)
        # An MP3 states its length only in a Xing or Info frame. Without one, `frames` is an estimate.
        is_estimate = file.format == "MP3" and not re.search(rb"Xing|Info", _skip_id3(data)[:64])
        if len(samples) < file.frames < _UNKNOWN_FRAMES and not is_estimate:
            raise DataError(f"the {file.format} file is cut short")
        return Sound(samples, file.samplerate, not file.subtype.startswith(_LOSSLESS))


def _skip_id3(data: bytes) -> bytes:
    if not data.startswith(b"ID3"):
        return data
    return data[10 + sum(byte << 7 * place for place, byte in enumerate(data[9:5:-1])) :]


def _check_chunks(data: bytes) -> bytes:
    """Reject a truncated WAV or AIFF file. Return it with its lengths filled in, if they were unknown."""
    order: Literal["little", "big"] = "big" if data.startswith((b"RIFX", b"FORM")) else "little"
    at = 12
    while at + 8 <= len(data):
        kind, length, at = data[at : at + 4], int.from_bytes(data[at + 4 : at + 8], order), at + 8
        if kind in (b"data", b"SSND"):
            left = len(data) - at
            if data.startswith(b"RF64"):
                length = int.from_bytes(data[28:36], order)  # From the ds64 chunk.
            elif any(length in unknown for unknown in _UNKNOWN_LENGTHS) and len(data) < 2**32:
                is_empty = length == 0 and int.from_bytes(data[4:8], order) == len(data) - 8
                if not is_empty:
                    whole, rest = (len(data) - 8).to_bytes(4, order), left.to_bytes(4, order)
                    return b"".join((data[:4], whole, data[8 : at - 4], rest, data[at:]))
            if length <= left:
                return data
            break
        at += length + length % 2
    raise DataError(f"the {'AIFF' if data.startswith(b'FORM') else 'WAV'} file is cut short")


def _check_pages(data: bytes) -> bool:
    """Reject an Ogg file whose last page is incomplete. Return whether that page is marked as the end."""
    at, is_last = 0, False
    while data.startswith(b"OggS", at) and at + 27 <= len(data):
        is_last, body = bool(data[at + 5] & 4), at + 27 + data[at + 26]
        at = body + sum(data[at + 27 : body])
    if at > len(data) or (at < len(data) and not is_last):
        raise DataError("the Ogg file is cut short")
    return is_last
