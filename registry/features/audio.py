"""Sound, stored as a WAV file."""

from __future__ import annotations

import io
import os
import wave
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from shardwright.registry._util.lazy import np, require, tf
from shardwright.registry.errors import DataError, UsageError, short_repr
from shardwright.registry.features.base import Feature, Key, KeyContent, Shape, Stored
from shardwright.registry.features.changes import report_change
from shardwright.registry.features.checks import StoredColumn, Violation
from shardwright.registry.features.media.audio_files import WAV_SIGNATURE, Sound, read_audio
from shardwright.registry.features.media.files import load_file
from shardwright.registry.records.columns import Array, Column
from shardwright.registry.records.values import Values, as_list, flatten
from shardwright.registry.vocab import Vocab

_FULL_SCALE = 2**15
_ARRAY_PEAK = 1.25  # Resampling overshoots by less. An array with a higher peak is at some other scale.
_EXPECTED = "a file, int16 samples or floats from -1 to 1"
_CLIPPED = "samples beyond -1 or 1 were clipped. To keep them, lower the volume first, or use a Tensor."
_MAY_BE_CUT = "the Ogg file has no end marker, so it may be cut short. Compare it with its source."
_ROUNDED = "samples were rounded to 16 bits. To keep them exactly, use a Tensor of float32, or of the file's bytes."


@dataclass(frozen=True)
class Audio(Feature):
    """Sound, given as a file's bytes, a `Path`, or an array of int16 or of floats from -1 to 1.

    It is stored as 16-bit WAV and reads back as float32, of the shape (samples,) or (samples, channels). A file at
    another rate is an error unless `resample` is set, and so is one with more channels unless `downmix` averages them.
    Resampling, and files other than 16-bit WAV (such as FLAC, Ogg and MP3), need the `audio` extra.
    """

    sample_rate: int
    _: KW_ONLY
    channels: int = 1
    samples: int | None = None  # The length of every example, if it is fixed.
    resample: bool = False
    downmix: bool = False

    def __post_init__(self) -> None:
        self._check_counts("sample_rate", "channels")
        if self.samples is not None:
            self._check_counts("samples")
        if self.downmix and self.channels != 1:
            raise UsageError(f"Audio: downmix gives one channel, not {self.channels}.")

    def settings(self) -> dict[str, Any]:
        """Return the fields, without `resample` and `downmix` when off, so that earlier builds stay current."""
        return {key: value for key, value in super().settings().items() if value or key not in ("resample", "downmix")}

    @property
    def is_slow(self) -> bool:
        """Whether sounds may be resampled."""
        return self.resample

    def keys(self, name: str) -> dict[str, Key]:
        """Return one key, which holds the WAV file."""
        return {name: Key("bytes")}

    def encode(self, name: str, values: Values) -> dict[str, Column]:
        """Encode each sound as a 16-bit WAV file."""
        return {name: flatten([self._wav(self._samples(name, value)) for value in as_list(values)]).column("bytes")}

    def _samples(self, name: str, value: Any) -> Array:
        """Return a value as int16 (samples, channels)."""
        if isinstance(value, bytes | os.PathLike):
            return load_file(value, lambda data: self._convert(name, read_audio(data)), _EXPECTED)
        samples = np.asarray(value)
        is_in_range = samples.dtype.kind == "f" and np.all(np.abs(samples) <= _ARRAY_PEAK)
        if samples.dtype != np.int16 and not is_in_range:
            raise DataError(f"expected {_EXPECTED}, got {short_repr(value)}")
        return self._convert(name, Sound(samples[:, None] if samples.ndim == 1 else samples, self.sample_rate, False))

    def _convert(self, name: str, sound: Sound) -> Array:
        samples = sound.samples
        report_change(name, _MAY_BE_CUT, sound.may_be_cut)
        if self.downmix and samples.ndim == 2 and samples.shape[1] > 1:
            if 0 < len(samples) <= 8 < samples.shape[1]:
                raise DataError(f"expected (samples, channels), got {samples.shape}; transpose it")
            samples = _as_floats(samples).mean(axis=1, keepdims=True, dtype=np.float64)
        if sound.sample_rate != self.sample_rate:
            if not self.resample:
                raise DataError(
                    f"expected {self.sample_rate} samples a second, got {sound.sample_rate}; "
                    "declare Audio(..., resample=True) (convert: --sample-rate)"
                )
            floats = _as_floats(samples).astype(np.float64)
            samples = require("soxr", "audio").resample(floats, sound.sample_rate, self.sample_rate)
        if samples.shape[1:] != (self.channels,) or self.samples not in (None, len(samples)):
            can_mix = self.channels == 1 and samples.ndim == 2 and samples.shape[1] > 1
            raise DataError(
                f"expected (samples, channels) of {(self.samples, self.channels)}, got {samples.shape}"
                + ("; declare Audio(..., downmix=True) to average the channels" if can_mix else "")
            )
        if samples.dtype == np.int16:
            return samples
        scaled = samples.astype(np.float64) * _FULL_SCALE
        report_change(name, _CLIPPED, bool(np.any(np.abs(scaled) > _FULL_SCALE)))
        rounded = np.rint(np.clip(scaled, -_FULL_SCALE, _FULL_SCALE - 1, out=scaled))
        if samples is sound.samples and not sound.is_lossy:  # Otherwise there were no exact samples to keep.
            report_change(name, _ROUNDED, not np.array_equal(rounded, scaled))
        return rounded.astype(np.int16)

    def _wav(self, samples: Array) -> bytes:
        """Write a new WAV file, since TensorFlow rejects many of the headers that other programs write."""
        output = io.BytesIO()
        with wave.open(output, "wb") as file:
            file.setparams((self.channels, 2, self.sample_rate, len(samples), "NONE", ""))
            file.writeframes(samples.tobytes())
        return output.getvalue()

    def read(self, name: str, stored: Stored) -> Array:
        """Return the samples as float32 from -1 to 1."""
        samples = _as_floats(read_audio(stored[name][0]).samples).astype(np.float32, copy=False)
        return samples[:, 0] if self.channels == 1 else samples

    def read_tf(self, name: str, parsed: Mapping[str, Any]) -> Any:
        """Decode the WAV file in TensorFlow."""
        samples = tf.ensure_shape(tf.audio.decode_wav(parsed[name]).audio, (self.samples, self.channels))
        return samples[:, 0] if self.channels == 1 else samples

    @property
    def shape_when_read(self) -> Shape:
        """(samples,) for one channel, and otherwise (samples, channels)."""
        return (self.samples,) if self.channels == 1 else (self.samples, self.channels)

    @property
    def dtype_when_read(self) -> str:
        """float32."""
        return "float32"

    def measure_stored_length(self, name: str, stored: Stored) -> int:
        """Return the number of samples, without converting them."""
        return len(read_audio(stored[name][0]).samples if type(self).read is Audio.read else self.read(name, stored))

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


def _as_floats(samples: Array) -> Array:
    return samples.astype(np.float32) / np.float32(_FULL_SCALE) if samples.dtype == np.int16 else samples
