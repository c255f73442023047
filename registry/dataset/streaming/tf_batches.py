"""Padded batches in tf.data, by size or by token count."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from shardwright.registry._util.lazy import tf
from shardwright.registry.errors import UsageError
from shardwright.registry.features import Feature, Text

_BUCKET_GROWTH = 1.1


def by_size(examples: Any, features: Mapping[str, Feature], size: int, drop_remainder: bool) -> Any:
    specs = tf.nest.flatten(examples.element_spec)
    if all(not isinstance(spec, tf.TensorSpec) or spec.shape.is_fully_defined() for spec in specs):
        return examples.batch(size, drop_remainder)
    return examples.padded_batch(size, None, _paddings(examples.element_spec, features), drop_remainder)


def by_tokens(examples: Any, features: Mapping[str, Feature], tokens: int, drop_remainder: bool) -> Any:
    """Examples of like length together, so that a batch's rows times its length is at most `tokens`."""
    spec = examples.element_spec
    ids = [name for name, feature in features.items() if isinstance(feature, Text) and feature.vocab]
    ids = [name for name in ids if isinstance(spec, Mapping) and name in spec and spec[name].shape.rank]
    varying = [at for at, one in enumerate(tf.nest.flatten(spec)) if one.shape.rank and one.shape[0] is None]
    if not ids and not varying:
        raise UsageError("batch_tokens goes by length, and no feature varies in length. Use batch_size.")

    def length(*parts: Any) -> Any:
        counted = [parts[0][name] for name in ids] or [tf.nest.flatten(parts)[at] for at in varying]
        return tf.reduce_max([tf.shape(value)[0] for value in counted])

    longest = [1]  # In each bucket. One more takes what is longer than a batch, one at a time.
    while longest[-1] < tokens:
        longest.append(min(tokens, max(longest[-1] + 1, int(longest[-1] * _BUCKET_GROWTH))))
    return examples.bucket_by_sequence_length(
        length,
        [most + 1 for most in longest],
        [tokens // most for most in longest] + [1],
        padding_values=_paddings(spec, features),
        drop_remainder=drop_remainder,
    )


def every_nth(batches: Any, index: int, count: int) -> Any:
    """One batch of each whole round of `count`."""
    rounds = batches.window(count, drop_remainder=True)
    return rounds.flat_map(lambda *parts: tf.data.Dataset.zip(*parts).skip(index).take(1))


def _paddings(spec: Any, features: Mapping[str, Feature], padding: int = 0) -> Any:
    """A feature's own padding for what still stands under its name after a `map`, and zero for the rest."""
    if isinstance(spec, dict):
        return {
            name: _paddings(one, features, features[name].padding if name in features else 0)
            for name, one in spec.items()
        }
    if isinstance(spec, tuple):
        parts = [_paddings(one, features) for one in spec]
        return spec._make(parts) if hasattr(spec, "_make") else tuple(parts)
    return tf.constant("") if spec.dtype == tf.string else tf.cast(padding, spec.dtype)
