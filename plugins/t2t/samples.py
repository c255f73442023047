"""Validating and encoding the samples of a text problem. The adapter and the T2T base classes share this code."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from shardwright.registry import DataError
from shardwright.registry.plugin_api import short_repr

Features = dict[str, Any]
TextFields = dict[str, dict[str, Any]]  # For each text key of a sample, the arguments of its `Text` feature.

SPLIT_NAMES = {"train": "train", "eval": "dev", "test": "test"}  # T2T's name for each split, and its name on disk.
PAD_ID, EOS_ID = 0, 1


class VocabType:
    """The values of a text problem's `vocab_type`."""

    CHARACTER, SUBWORD, TOKEN = "character", "subwords", "tokens"


def native_to_unicode(s: str | bytes) -> str:
    """Convert to `str`, dropping invalid UTF-8 as T2T does."""
    return s.decode(errors="ignore") if isinstance(s, bytes) else s


def validate_samples(problem: Any, samples: Any, keys: list[str]) -> Iterator[Features]:
    """Yield the samples from `generate_samples`, skipping None and checking that each has `keys`."""
    where, required = f"generate_samples of {type(problem).__name__}", set(keys)
    if samples is None or isinstance(samples, dict):
        raise DataError(f"{where} returned {short_repr(samples)}. It must yield its samples.")
    for sample in samples:
        if hasattr(sample, "keys") and required <= set(sample.keys()):
            yield sample
        elif sample is not None:
            raise DataError(f"{where} must yield dicts with the keys {', '.join(keys)}, not {short_repr(sample)}.")


def encode_fields(encoder: Any, sample: Features, fields: TextFields) -> Features:
    """Encode the text fields of a sample with a T2T encoder."""
    return {name: encode_text(encoder, sample[name], **arguments) for name, arguments in fields.items()}


def encode_text(encoder: Any, text: Any, prefix: str = "", separator: str | None = None) -> list[int]:
    """Encode a text and append EOS. With a `separator`, `text` is a list of texts to join."""
    if prefix:
        text = prefix + native_to_unicode(text)
    if separator is None:
        return [*encoder.encode(text), EOS_ID]
    ids: list[int] = []
    for number, part in enumerate(text):
        if number:
            ids += encoder.encode(separator)[:1]
        ids += encoder.encode(part)
    return [*ids, EOS_ID]
