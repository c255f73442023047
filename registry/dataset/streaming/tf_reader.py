"""The tf.data reader. Its steps are: read, parse, decode, resize, map, batch, pair, repeat."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain
from typing import Any

from shardwright.registry._util.lazy import np, tf
from shardwright.registry.dataset.layout import Layout
from shardwright.registry.dataset.streaming import numpy_reader
from shardwright.registry.dataset.streaming.order import Order
from shardwright.registry.dataset.streaming.stream import RecordStream
from shardwright.registry.dataset.streaming.tf_batching import TfBatcher, take_every_nth
from shardwright.registry.dataset.streaming.tf_steps import Reader, read_steps
from shardwright.registry.dataset.streaming.tf_stream import tf_record_stream
from shardwright.registry.errors import UsageError, short_repr, whole_number
from shardwright.registry.features import Feature, Key
from shardwright.registry.features.base import TF_DTYPES, Leaf
from shardwright.registry.features.batch import stored_defaults
from shardwright.registry.features.nested import assemble, pick_leaf
from shardwright.registry.features.pairs import default_pair
from shardwright.registry.features.reading.decoder import check_image_size
from shardwright.registry.features.reading.fast_paths import batch_reader_tf, has_read_tf, plain_tensor
from shardwright.registry.features.reading.padding import Padding
from shardwright.registry.records.columns import Array
from shardwright.registry.records.example import DTYPES

_PARSED_AT_ONCE = 64
_AS_PARSED = ("int64", "float32", "bytes", "string")  # The types that parsing gives without a cast.


@dataclass(frozen=True, kw_only=True)
class TfReader:
    """The validated arguments of `Dataset.as_tf_dataset`, from which it builds the pipeline."""

    order: Order
    layout: Layout
    features: Mapping[str, Feature]
    batch_size: int | None
    batch_tokens: int | None
    drop_remainder: bool
    as_supervised: bool | Sequence[str]
    map: Callable[[Any], Any] | None
    image_size: tuple[int, int] | None
    padding: Padding | None = None
    lengths: bool = False
    length_of: str | Sequence[str] | None = None

    def __post_init__(self) -> None:
        for name in ("batch_size", "batch_tokens"):
            if getattr(self, name) is not None:
                whole_number(name, getattr(self, name), least=1)
        if self.batch_size and self.batch_tokens:
            raise UsageError("Give batch_size or batch_tokens, not both.")
        if self.length_of is not None and not self.batch_tokens:
            raise UsageError("length_of says what batch_tokens counts. Give batch_tokens too, or omit it.")
        if self.padding and not (self.batch_size or self.batch_tokens):
            raise UsageError("padding applies to batches. Give batch_size or batch_tokens too, or omit it.")
        check_image_size(self.features, self.image_size, self.order.manifest.name)

    def dataset(self) -> Any:
        """Build the `tf.data.Dataset`."""
        steps = self._epoch()
        if self.as_supervised:
            steps = steps.map(self._make_pair_function(steps.element_spec))
        if self.order.epochs != 1:
            steps = steps.repeat(self.order.epochs)
        # For single examples, one more thread would cost more than it gains.
        return steps.prefetch(tf.data.AUTOTUNE) if self.batch_size or self.batch_tokens else steps

    def _epoch(self) -> Any:
        order = self.order
        if self.batch_tokens and order.equal_shares and order.share[1] > 1:
            # How many batches a share makes depends on its lengths, so each worker makes all and keeps its share.
            whole = dataclasses.replace(self, order=dataclasses.replace(order, share=(0, 1)))
            return take_every_nth(whole._epoch(), *order.share)
        # AutoGraph takes most of a second to convert code that has no use for it. Only users' functions may need it.
        as_written = tf.autograph.experimental.do_not_convert
        records, spec = as_written(tf_record_stream)(order, self.layout), _dense_spec(self.features)
        read = self._make_example_reader()
        skips = order.on_error == "skip"
        batcher = TfBatcher(self.features, self.padding, self.lengths)
        is_unchanged = not (self.map or self.image_size or self.padding or self.lengths or skips)
        if self.batch_size and is_unchanged and (read_batch := _batch_reader(self.features)):
            batches = records.batch(self.batch_size, self.drop_remainder)
            return _parallel_map(batches, as_written(lambda batch: read_batch(tf.io.parse_example(batch, spec))))
        # A subclass of Tensor may read as one and still resize.
        plain = [None if self.image_size else plain_tensor(feature) for feature in self.features.values()]
        if not skips and all(isinstance(one, tf.io.FixedLenFeature) for one in spec.values()):
            parsed = _parallel_map(
                records.batch(_PARSED_AT_ONCE), lambda batch: tf.io.parse_example(batch, spec)
            ).unbatch()
            examples = parsed.apply(tf.data.experimental.assert_cardinality(order.examples))
            if not all(tensor and tensor.dtype in _AS_PARSED for tensor in plain):
                examples = _parallel_map(examples, read)
        elif all(plain):  # Handing a record to a thread costs more than parsing it.
            examples = records.map(lambda one: read(tf.io.parse_single_example(one, spec)))
        else:
            examples = _parallel_map(records, lambda one: read(tf.io.parse_single_example(one, spec)))
        if skips:
            examples = examples.ignore_errors(log_warning=True)
        if self.map:
            examples = _parallel_map(examples, batcher.track_renaming(self.map))
        if self.batch_tokens:
            return batcher.batch_by_tokens(examples, self.batch_tokens, self.length_of, self.drop_remainder)
        if self.batch_size:
            return batcher.batch_by_size(examples, self.batch_size, self.drop_remainder)
        return batcher.add_lengths(examples)

    def _make_example_reader(self) -> Reader:
        """Return a function from parsed keys to an example that is resized and ready to be batched."""
        leaves = {name: feature.nested_leaves(name) for name, feature in self.features.items()}
        readers = {
            path: self._make_leaf_reader(name, path, one) for name in leaves for path, one in leaves[name].items()
        }

        def read(parsed: Mapping[str, Any]) -> dict[str, Any]:
            return {name: assemble(leaves[name], lambda path, _: readers[path](parsed)) for name in leaves}

        return read

    def _make_leaf_reader(self, name: str, path: str, leaf: Leaf) -> Reader:
        feature, sample = leaf.feature, cache(partial(self._sample, name, leaf))
        size = self.image_size if feature.supports_image_size else None
        is_batched = (self.batch_size or self.batch_tokens) and not self.map
        decode: Reader = partial(feature.read_tf, path)
        if not has_read_tf(feature):  # The sample gives the type and the rank.
            decode = partial(_read_through_numpy, path, feature, _as_array(path, feature, sample()))

        def read(parsed: Mapping[str, Any]) -> Any:
            if size:
                return feature.apply_image_size_tf(decode(parsed), size)
            return feature.ensure_batchable_tf(path, decode(parsed), sample) if is_batched else decode(parsed)

        if not leaf.sequences:
            return read
        return partial(read_steps, path, leaf, read, bool(plain_tensor(feature)) and not size)

    def _sample(self, name: str, leaf: Leaf) -> Any:
        """Read the dataset's first value of a leaf, which is the same for every split and worker."""
        manifest = self.order.manifest
        for split in manifest.splits:
            stream = RecordStream(Order(manifest, split, on_error=self.order.on_error), self.layout)
            for example in numpy_reader.examples(stream, {name: self.features[name]}, 0):
                values = [pick_leaf(example[name], leaf)]
                for _ in leaf.sequences:
                    values = list(chain.from_iterable(values))
                if values:
                    return values[0]
        return np.zeros([size or 1 for size in leaf.feature.shape_when_read or ()], leaf.feature.dtype_when_read)

    def _make_pair_function(self, spec: Any) -> Callable[[Any], Any]:
        if not isinstance(spec, Mapping):
            raise UsageError("as_supervised needs a dict, but the map function did not return one. Omit it.")
        names = [name for name in spec if not (self.lengths and name.endswith(("/length", "/shape")))]
        pair: Any = default_pair(names, self.features) if self.as_supervised is True else self.as_supervised
        if not isinstance(pair, list | tuple) or len(pair) != 2 or not set(tf.nest.flatten(pair)) <= spec.keys():
            raise UsageError(f"Name the features, as in as_supervised=(INPUTS, TARGETS). There are {', '.join(spec)}.")
        return lambda step: tuple(step[side] if isinstance(side, str) else {n: step[n] for n in side} for side in pair)


def _parallel_map(dataset: Any, function: Callable[[Any], Any]) -> Any:
    return dataset.map(function, num_parallel_calls=tf.data.AUTOTUNE, deterministic=True)


# Parsing


def feature_spec(features: Mapping[str, Feature]) -> dict[str, Any]:
    """Return the spec that `tf.io.parse_example` needs for these features."""
    custom = {name: spec for name, feature in features.items() if (spec := feature.parse_spec_tf(name)) is not None}
    dense = _dense_spec({name: feature for name, feature in features.items() if name not in custom})
    return dense | {key: entry for spec in custom.values() for key, entry in spec.items()}


def _dense_spec(features: Mapping[str, Feature]) -> dict[str, Any]:
    defaults = stored_defaults(features)
    return {
        key: _key_spec(wire, defaults.get(key), feature)
        for name, feature in features.items()
        for key, wire in feature.keys(name).items()
    }


def _key_spec(wire: Key, default: Array | None, feature: Feature) -> Any:
    dtype = tf.as_dtype(TF_DTYPES[wire.kind])
    shape: Any = wire.shape
    if None in shape:
        padding = None if wire.kind == "bytes" else feature.padding
        return tf.io.FixedLenSequenceFeature(shape[1:], dtype, allow_missing=True, default_value=padding)
    return tf.io.FixedLenFeature(shape, dtype, None if default is None else default.reshape(shape).tolist())


def _batch_reader(features: Mapping[str, Feature]) -> Callable[[Mapping[str, Any]], dict[str, Any]] | None:
    """Return a function from a parsed batch to its values, if every feature can be read a batch at a time."""
    readers = {name: read for name, feature in features.items() if (read := batch_reader_tf(name, feature))}
    if len(readers) < len(features):
        return None
    return lambda parsed: {name: read(parsed) for name, read in readers.items()}


def _read_through_numpy(name: str, feature: Feature, sample: Array, parsed: Mapping[str, Any]) -> Any:
    keys = feature.keys(name)

    def read(*values: Array) -> Array:
        stored = {key: np.array(v, DTYPES[wire.kind]) for (key, wire), v in zip(keys.items(), values, strict=True)}
        return _as_array(name, feature, feature.read(name, stored))

    dtype = tf.string if sample.dtype == object else tf.as_dtype(sample.dtype)
    value = tf.numpy_function(read, [tf.reshape(parsed[key], [-1]) for key in keys], dtype, stateful=False)
    return tf.ensure_shape(value, [None] * sample.ndim)


def _as_array(name: str, feature: Feature, value: Any) -> Array:
    array = np.asarray(value)
    if array.dtype.kind in "biufc":
        return array
    array = np.array(value, object)
    if not all(isinstance(item, str | bytes) for item in array.flat):
        raise UsageError(
            f"The feature {name!r} reads as {short_repr(value)}, which is not a tensor. "
            f"Give {type(feature).__name__} a method read_tf(name, parsed)."
        )
    return array
