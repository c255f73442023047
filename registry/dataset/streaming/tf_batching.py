"""Batching in tf.data: padding, true sizes, and grouping by length."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from shardwright.registry._util.lazy import tf
from shardwright.registry.errors import UsageError, no_such
from shardwright.registry.features import Feature, Tensor
from shardwright.registry.features.base import Leaf
from shardwright.registry.features.reading.lengths import describe_ambiguity, find_length_candidates
from shardwright.registry.features.reading.padding import (
    Padding,
    PaddingRules,
    add_sizes,
    find_renamed,
    index_by_identity,
    join_path,
    size_names,
    size_suffix,
    walk_values,
)

log = logging.getLogger("shardwright")
_BUCKET_GROWTH = 1.1


class TfBatcher(PaddingRules):
    """Batches one pipeline's examples."""

    def __init__(self, features: Mapping[str, Feature], padding: Padding | None, lengths: bool) -> None:
        super().__init__(features, padding, lengths)
        self._features = features
        self._renamed: dict[str, str] | None = None  # Set when a `map` is traced.
        self._sizes: set[str] = set()  # The names that `add_lengths` added.

    def track_renaming(self, function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """Wrap a user's `map`, so that a value which it only moves keeps its feature's padding."""

        def tracked(example: Any) -> Any:
            before = index_by_identity(example)
            result = function(example)
            self._renamed = find_renamed(result, before)
            return result

        return tracked

    def add_lengths(self, examples: Any) -> Any:
        """Add NAME/length or NAME/shape for each value whose size varies, if the caller asked for them."""
        return examples.map(_on_whole_element(examples, self._with_sizes)) if self.lengths else examples

    def batch_by_size(self, examples: Any, size: int, drop_remainder: bool) -> Any:
        """Batch `size` examples at a time."""
        examples = self._prepare(examples)
        specs = tf.nest.flatten(examples.element_spec)
        if all(not isinstance(spec, tf.TensorSpec) or spec.shape.is_fully_defined() for spec in specs):
            return examples.batch(size, drop_remainder)
        return examples.padded_batch(size, None, self._fills(examples.element_spec), drop_remainder)

    def batch_by_tokens(
        self, examples: Any, tokens: int, length_of: str | Sequence[str] | None, drop_remainder: bool
    ) -> Any:
        """Batch examples of similar length, so that rows times length is at most `tokens`."""
        specs = dict(walk_values(examples.element_spec))
        counted = self._choose_counted(specs) if length_of is None else _find_named(specs, length_of)
        examples = self._prepare(examples)

        def length(example: Any) -> Any:
            values = dict(walk_values(example))
            return tf.reduce_max([tf.shape(values[path])[0] for path in counted])

        longest = [1]  # The longest length in each bucket. A last bucket takes longer examples, one at a time.
        while longest[-1] < tokens:
            longest.append(min(tokens, max(longest[-1] + 1, int(longest[-1] * _BUCKET_GROWTH))))
        return examples.bucket_by_sequence_length(
            _on_whole_element(examples, length),
            [most + 1 for most in longest],
            [tokens // most for most in longest] + [1],
            padding_values=self._fills(examples.element_spec),
            drop_remainder=drop_remainder,
        )

    def _choose_counted(self, specs: Mapping[str, Any]) -> list[str]:
        """Return the token ids, or without any, all values that vary in length."""
        varying = [path for path, spec in specs.items() if spec.shape.rank and spec.shape[0] is None]
        tokens, others = find_length_candidates(self._features)
        ids = [path for path in tokens if path in specs and specs[path].shape.rank]
        origins = [self._origin(path) for path in varying]
        rivals = [name for name in others if any(f"{origin}/".startswith(f"{name}/") for origin in origins)]
        if ids and rivals:
            # A Tensor beside ids is often one tag for each, and then counting the ids is right.
            leaves = [self.leaves.get(name) for name in rivals]
            if not all(leaf and not leaf.sequences and isinstance(leaf.feature, Tensor) for leaf in leaves):
                raise UsageError(describe_ambiguity(ids + rivals))
            log.warning("%s Only the token ids are counted.", describe_ambiguity(ids + rivals))
        if not ids and not varying:
            raise UsageError("batch_tokens needs a feature that varies in length, and there is none. Use batch_size.")
        return ids or varying

    def _prepare(self, examples: Any) -> Any:
        """Add the sizes, and pad the steps of each Sequence to one shape."""
        specs = dict(walk_values(examples.element_spec))
        self.check_names(specs)
        examples = self.add_lengths(examples)
        ragged = {path for path, spec in specs.items() if isinstance(spec, tf.RaggedTensorSpec) and self._leaf(path)}

        def pad_steps(value: Any, path: str = "") -> Any:
            if isinstance(value, dict | tuple):
                return _map_parts(pad_steps, value, path)
            return value.to_tensor(self._fills(tf.TensorSpec(None, value.dtype), path)) if path in ragged else value

        return examples.map(_on_whole_element(examples, pad_steps)) if ragged else examples

    def _with_sizes(self, example: Any) -> Any:
        sizes = {}
        for path, value in walk_values(example):
            if not isinstance(value, tf.Tensor | tf.RaggedTensor) or not value.shape.rank:
                continue
            leaf = self._leaf(path)
            depth = len(leaf.sequences) if leaf else 0
            if leaf and value.shape.rank < depth + len(leaf.feature.shape_when_read or ()):
                depth = 0  # The `map` took the steps apart.
            names = size_names(path, self._origin(path), leaf)
            for level in range(depth):
                sizes[f"{names[level]}/length"] = _size_along(value, level, level)
            if suffix := size_suffix(tuple(value.shape[depth:])):
                found = [_size_along(value, axis, depth) for axis in range(depth, value.shape.rank)]
                own = found[0] if suffix == "length" else tf.stack(found, axis=-1)
                sizes[f"{names[-1] if depth else path}/{suffix}"] = own
        self._sizes = set(sizes)
        return add_sizes(example, sizes)

    def _fills(self, spec: Any, path: str = "") -> Any:
        """Return the padding for each value: the caller's, else its feature's, else zero."""
        leaf = None if path in self._sizes else self._leaf(path)
        own = leaf.feature.padding_values_tf(spec) if leaf else None
        if isinstance(spec, dict | tuple):
            if own is None:
                return _map_parts(self._fills, spec, path)
            owns = dict(walk_values(own, path))
            return _map_parts(lambda part, at: self._choose_fill(part, at, owns), spec, path)
        if path in self.padding:
            dtype: Any = object if spec.dtype == tf.string else spec.dtype.as_numpy_dtype
            fill = self.requested_fill(path, dtype)
            return tf.constant(fill if spec.dtype == tf.string else dtype(fill), spec.dtype)
        if own is not None:
            return own
        is_new = self._renamed is not None and path not in self._sizes
        if is_new and spec.dtype.is_integer and not spec.shape.is_fully_defined():
            self.warn_of_zero_padding(path)
        return tf.constant("") if spec.dtype == tf.string else tf.cast(0, spec.dtype)

    def _choose_fill(self, spec: Any, path: str, owns: Mapping[str, Any]) -> Any:
        """Return the padding for part of a feature that gave its own, unless the caller has named that part."""
        if isinstance(spec, dict | tuple):
            return _map_parts(lambda part, at: self._choose_fill(part, at, owns), spec, path)
        return owns[path] if path in owns and path not in self.padding else self._fills(spec, path)

    def _origin(self, path: str) -> str:
        return (self._renamed or {}).get(path, path)

    def _leaf(self, path: str) -> Leaf | None:
        """Return the feature of a value: the one that it came from, or one of its name at any depth of a `map`."""
        parts = path.split("/")
        names = [self._origin(path), *("/".join(parts[at:]) for at in range(len(parts)))]
        return next(
            (self.leaves[name] for name in names[: None if self._renamed is not None else 1] if name in self.leaves),
            None,
        )


def take_every_nth(batches: Any, index: int, count: int) -> Any:
    """Take one batch from each complete round of `count` batches."""
    rounds = batches.window(count, drop_remainder=True)
    return rounds.flat_map(lambda *parts: tf.data.Dataset.zip(*parts).skip(index).take(1))


def _on_whole_element(dataset: Any, function: Callable[[Any], Any]) -> Callable[..., Any]:
    """Adapt a function of one element to tf.data, which passes a plain tuple as separate arguments."""
    is_unpacked = type(dataset.element_spec) is tuple
    # The functions branch only on types and static shapes, so AutoGraph has nothing to convert.
    adapted: Callable[..., Any] = tf.autograph.experimental.do_not_convert(
        lambda *parts: function(parts if is_unpacked else parts[0])
    )
    return adapted


def _map_parts(function: Callable[[Any, str], Any], value: Any, path: str) -> Any:
    """Apply `function(part, its path)` to each part of a dict or a tuple."""
    if isinstance(value, dict):
        return {name: function(part, join_path(path, name)) for name, part in value.items()}
    return getattr(value, "_make", tuple)(function(part, join_path(path, at)) for at, part in enumerate(value))


def _find_named(specs: Mapping[str, Any], length_of: str | Sequence[str]) -> list[str]:
    """Return the path of each value that `length_of` names. A Sequence of a dict stands for its fields."""
    paths = []
    for name in [length_of] if isinstance(length_of, str) else length_of:
        found = [name] if name in specs else [path for path in specs if path.startswith(f"{name}/")]
        if not found:
            raise no_such("An example", "feature", name, specs)
        if not all(specs[path].shape.rank for path in found):
            raise UsageError(f"length_of needs token ids, audio or another sequence, and {name!r} is a single value.")
        paths += found
    if not paths:
        raise UsageError("length_of is empty. Name a feature, or omit it.")
    return paths


def _size_along(value: Any, axis: int, depth: int) -> Any:
    """Return the size along `axis` of each item that `depth` indices select, padded with 0."""
    if not isinstance(value, tf.RaggedTensor):
        shape = tf.shape(value, tf.int64)
        return tf.ensure_shape(tf.fill(shape[:depth], shape[axis]), [None] * depth)
    sizes = value.row_lengths(axis) if axis else value.nrows()
    if isinstance(sizes, tf.RaggedTensor):
        sizes = sizes.to_tensor()
    return tf.maximum(tf.reduce_max(sizes, list(range(depth, axis))), 0)
