"""The steps of `as_tf_dataset`: read, parse, decode, resize, map, batch, pair, repeat."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from shardwright.registry._util.lazy import tf
from shardwright.registry.dataset.streaming import numpy_reader, tf_batches
from shardwright.registry.dataset.streaming.order import Order
from shardwright.registry.dataset.streaming.stream import Stream
from shardwright.registry.dataset.streaming.tf_records import tf_records
from shardwright.registry.dataset.streaming.tf_values import batch_reader, key_spec, resized, tensor_reader
from shardwright.registry.errors import UsageError, short_repr, whole_number
from shardwright.registry.features import Feature, Image
from shardwright.registry.features.pairs import default_pair
from shardwright.registry.features.plain import plain_tensor

_PARSED_AT_ONCE = 64
_AS_PARSED = ("int64", "float32", "bytes", "string")


@dataclass(frozen=True)
class Pipeline:
    order: Order
    locate: Callable[[str], str]
    features: Mapping[str, Feature]
    batch_size: int | None
    batch_tokens: int | None
    drop_remainder: bool
    as_supervised: bool | Sequence[str]
    map: Callable[[Any], Any] | None
    image_size: tuple[int, int] | None

    def __post_init__(self) -> None:
        for name in ("batch_size", "batch_tokens"):
            if getattr(self, name) is not None:
                whole_number(name, getattr(self, name), least=1)
        if self.batch_size and self.batch_tokens:
            raise UsageError("Give batch_size or batch_tokens, not both.")
        if self.image_size is not None:
            if not isinstance(self.image_size, Sequence) or len(self.image_size) != 2:
                raise UsageError(f"image_size is (height, width), not {short_repr(self.image_size)}.")
            for size in self.image_size:
                whole_number("Each side of image_size", size, least=1)
            if not self._images:
                raise UsageError(f"image_size needs an Image feature, and {self.order.manifest.name} has none.")

    @property
    def _images(self) -> dict[str, Image]:
        return {name: feature for name, feature in self.features.items() if isinstance(feature, Image)}

    def dataset(self) -> Any:
        steps = self._epoch()
        if self.as_supervised:
            steps = steps.map(self._pairing(steps.element_spec))
        if self.order.epochs != 1:
            steps = steps.repeat(self.order.epochs)
        # For single examples, one more thread would cost more than it gains.
        return steps.prefetch(tf.data.AUTOTUNE) if self.batch_size or self.batch_tokens else steps

    def _epoch(self) -> Any:
        order = self.order
        if self.batch_tokens and order.equal_shares and order.share[1] > 1:
            # How many batches a share makes depends on its lengths, so all workers make all, and deal those.
            whole = dataclasses.replace(self, order=dataclasses.replace(order, share=(0, 1)))
            return tf_batches.every_nth(whole._epoch(), *order.share)
        records, spec = tf_records(order, self.locate), key_spec(self.features)
        sample = cache(self._sample)
        read = tensor_reader(self.features, sample)
        skips = order.on_error == "skip"
        is_unchanged = not (self.map or self.image_size or skips)
        if self.batch_size and is_unchanged and (read_batch := batch_reader(self.features)):
            batches = records.batch(self.batch_size, self.drop_remainder)
            return _mapped(batches, lambda batch: read_batch(tf.io.parse_example(batch, spec)))
        if not skips and all(isinstance(one, tf.io.FixedLenFeature) for one in spec.values()):
            parsed = _mapped(records.batch(_PARSED_AT_ONCE), lambda batch: tf.io.parse_example(batch, spec)).unbatch()
            examples = parsed.apply(tf.data.experimental.assert_cardinality(order.examples))
            if not all((tensor := plain_tensor(f)) and tensor.dtype in _AS_PARSED for f in self.features.values()):
                examples = _mapped(examples, lambda parsed: self._fitted(read(parsed), sample))
        elif all(map(plain_tensor, self.features.values())):  # Handing a record to a thread costs more than parsing it.
            examples = records.map(lambda one: read(tf.io.parse_single_example(one, spec)))
        else:
            examples = _mapped(records, lambda one: self._fitted(read(tf.io.parse_single_example(one, spec)), sample))
        if skips:
            examples = examples.ignore_errors(log_warning=True)
        if self.map:
            examples = _mapped(examples, self.map)
        if self.batch_tokens:
            return tf_batches.by_tokens(examples, self.features, self.batch_tokens, self.drop_remainder)
        if self.batch_size:
            return tf_batches.by_size(examples, self.features, self.batch_size, self.drop_remainder)
        return examples

    def _sample(self) -> Mapping[str, Any]:
        """The dataset's first example, which is the same for every split and worker."""
        manifest = self.order.manifest
        split = next(name for name, split in manifest.splits.items() if split.examples)
        stream = Stream(Order(manifest, split, on_error=self.order.on_error), self.locate)
        return next(numpy_reader.examples(stream, self.features, 0))

    def _fitted(self, example: dict[str, Any], sample: Callable[[], Mapping[str, Any]]) -> dict[str, Any]:
        for name, feature in self._images.items():
            image, is_open = example[name], feature.shape[2] is None
            if self.image_size:
                example[name] = resized(image, self.image_size, to_rgb=is_open)
            elif is_open and (self.batch_size or self.batch_tokens) and not self.map:
                channels = sample()[name].shape[2]  # Padding must not make up channels.
                is_like = tf.debugging.assert_equal(tf.shape(image)[2], channels, numpy_reader.mixed_channels(name))
                with tf.control_dependencies([is_like]):
                    example[name] = tf.ensure_shape(image, (None, None, channels))
        return example

    def _pairing(self, spec: Any) -> Callable[[Any], Any]:
        if not isinstance(spec, Mapping):
            raise UsageError("as_supervised picks from a dict, and the map gave none. Leave as_supervised out.")
        pair: Any = default_pair(spec, self.features) if self.as_supervised is True else self.as_supervised
        if not isinstance(pair, list | tuple) or len(pair) != 2 or not set(tf.nest.flatten(pair)) <= spec.keys():
            raise UsageError(f"Name the features, as in as_supervised=(INPUTS, TARGETS). There are {', '.join(spec)}.")
        return lambda step: tuple(step[side] if isinstance(side, str) else {n: step[n] for n in side} for side in pair)


def _mapped(dataset: Any, function: Callable[[Any], Any]) -> Any:
    return dataset.map(function, num_parallel_calls=tf.data.AUTOTUNE, deterministic=True)
