"""Sound, stored as a WAV file."""

from __future__ import annotations

import io
import os
import re
import wave
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

from shardwright.registry._util.lazy import np, require, tf
from shardwright.registry.errors import DataError, short_repr
from shardwright.registry.features.base import Feature, Key, KeyContent, Stored
from shardwright.registry.features.checks import StoredColumn, Violation
from shardwright.registry.records.columns import Array, Column
from shardwright.registry.records.values import Values, as_list, flatten
from shardwright.registry.vocab import Vocab

WAV_SIGNATURE = re.compile(rb"RIFF....WAVE", re.DOTALL)
_FULL_SCALE = 2**15


@dataclass(frozen=True)
class Audio(Feature):
    """Sound, given as a file's bytes, a `Path`, or an array of int16 or of floats from -1 to 1.

    It is stored as 16-bit WAV and reads back as float32, of the shape (samples,) or (samples, channels). Nothing is
    resampled. Files other than 16-bit WAV need the `audio` extra.
    """

    sample_rate: int
    _: KW_ONLY
    channels: int = 1
    samples: int | None = None  # The length of every example, if it is fixed.

    def __post_init__(self) -> None:
        self._check_counts("sample_rate", "channels")
        if self.samples is not None:
            self._check_counts("samples")

    def keys(self, name: str) -> dict[str, Key]:
        """Return one key, which holds the WAV file."""
        return {name: Key("bytes")}

    def encode(self, name: str, values: Values) -> dict[str, Column]:
        """Encode each sound as a 16-bit WAV file."""
        return {name: flatten([self._wav(self._samples(value)) for value in as_list(values)]).column("bytes")}

    def _samples(self, value: Any) -> Array:
        if isinstance(value, os.PathLike):
            try:
                return self._samples(Path(value).read_bytes())
            except DataError as error:
                raise DataError(f"{value}: {error}") from None
        if isinstance(value, bytes):
            value, rate = _read_file(value)
            if rate != self.sample_rate:
                raise DataError(f"expected {self.sample_rate} samples a second, got {rate}; resample it first")
        samples = np.asarray(value)
        if samples.dtype.kind == "f" and np.all(np.abs(samples) <= 1):
            samples = np.minimum(np.rint(samples.astype(np.float64) * _FULL_SCALE), _FULL_SCALE - 1).astype(np.int16)
        if samples.dtype != np.int16:
            raise DataError(f"expected a file, int16 samples or floats from -1 to 1, got {short_repr(value)}")
        samples = samples[:, None] if samples.ndim == 1 else samples
        if samples.shape[1:] != (self.channels,) or self.samples not in (None, len(samples)):
            raise DataError(f"expected (samples, channels) of {(self.samples, self.channels)}, got {samples.shape}")
        return samples

    def _wav(self, samples: Array) -> bytes:
        """Write a new WAV file, since TensorFlow rejects many of the headers that other programs write."""
        output = io.BytesIO()
        with wave.open(output, "wb") as file:
            file.setparams((self.channels, 2, self.sample_rate, len(samples), "NONE", ""))
            file.writeframes(samples.tobytes())
        return output.getvalue()

    def read(self, name: str, stored: Stored) -> Array:
        """Return the samples as float32 from -1 to 1."""
        samples = _read_file(stored[name][0])[0].astype(np.float32) / np.float32(_FULL_SCALE)
        return samples[:, 0] if self.channels == 1 else samples

    def read_tf(self, name: str, parsed: Mapping[str, Any]) -> Any:
        """Decode the WAV file in TensorFlow."""
        samples = tf.ensure_shape(tf.audio.decode_wav(parsed[name]).audio, (self.samples, self.channels))
        return samples[:, 0] if self.channels == 1 else samples

    def find_violations(
        self, name: str, columns: Mapping[str, StoredColumn], vocab_sizes: Mapping[Vocab, int]
    ) -> Iterable[Violation]:
        """Flag values that are not WAV files."""
        return columns[self._first_key(name)].check_signature(WAV_SIGNATURE, "a WAV file")

    def read_for_display(self, name: str, stored: Stored) -> Any:
        """Return the WAV file's bytes."""
        return stored[self._first_key(name)][0]

    def describe_type(self, vocab_sizes: Mapping[Vocab, int]) -> str:
        """Describe the sample rate and channels."""
        return f"audio at {self.sample_rate:,} Hz" + (f", {self.channels} channels" if self.channels > 1 else "")

    def key_contents(self, name: str) -> dict[str, KeyContent]:
        """Return the key as audio."""
        return {self._first_key(name): KeyContent("audio")}


def _read_file(data: bytes) -> tuple[Array, int]:
    with suppress(wave.Error, EOFError), wave.open(io.BytesIO(data)) as file:
        if file.getsampwidth() == 2:
            frames = file.readframes(file.getnframes())
            if len(frames) != file.getnframes() * file.getnchannels() * 2:
                raise DataError("the WAV file is cut short")
            return np.frombuffer(frames, np.int16).reshape(-1, file.getnchannels()), file.getframerate()
    soundfile = require("soundfile", "audio")
    try:
        samples, rate = soundfile.read(io.BytesIO(data), always_2d=True)
    except soundfile.SoundFileError:
        raise DataError(f"not a sound file: it begins {short_repr(data, 30)}") from None
    return np.clip(samples, -1, 1), rate  # Lossy codecs overshoot a little.
