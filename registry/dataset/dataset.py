"""A finished build, opened for reading. It needs neither the problem's plugin nor write access."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

from shardwright.registry import storage
from shardwright.registry._util.hashes import sha256
from shardwright.registry.dataset.layout import Layout, built_names
from shardwright.registry.dataset.manifest import Split
from shardwright.registry.dataset.streaming import numpy_reader
from shardwright.registry.dataset.streaming.numpy_reader import Reading
from shardwright.registry.dataset.streaming.order import OnError, Order
from shardwright.registry.dataset.streaming.stream import Stream
from shardwright.registry.errors import DataError, UsageError, did_you_mean, no_such
from shardwright.registry.features import Batch, Feature, Text
from shardwright.registry.features.batch import encode_batch
from shardwright.registry.features.schema import features_from_json
from shardwright.registry.records.serialize import serialize_batch
from shardwright.registry.vocab import Encoder


class Dataset:
    def __init__(self, name: str, data_dir: storage.Location | None = None) -> None:
        self.name, self.data_dir = name, storage.data_dir(data_dir)
        self._layout = Layout(self.data_dir, name)
        commit = self._layout.read()
        if commit is None:
            missing, cure = f"There is no build of {name!r} in {self.data_dir}", f"shardwright build {name}"
            if self._layout.shards_on_disk():
                missing, cure = f"{missing}, only shards with no manifest", f"shardwright verify {name} --adopt"
            raise UsageError(
                f"{missing}.{did_you_mean(name, built_names(self.data_dir))} Run `{cure}`, or name another data folder."
            )
        self.manifest, self._staged = commit.manifest, commit.staged
        self._encoders: dict[str, Encoder] = {}

    def __repr__(self) -> str:
        return f"<Dataset {self.name} in {self.data_dir}: {self.splits}>"

    @property
    def splits(self) -> dict[str, int]:
        """The number of examples in each split."""
        return {name: split.examples for name, split in self.manifest.splits.items()}

    @cached_property
    def features(self) -> dict[str, Feature]:
        return features_from_json(self.manifest.features)

    def loaded_features(self) -> dict[str, Feature]:
        """The features with their vocabularies, ready to encode and decode."""
        return {name: self._loaded(name) for name in self.features}

    def files(self, split: str) -> list[str]:
        """The locations of a split's shards."""
        return [self.locate(shard.file) for shard in self._split(split).shards]

    def locate(self, file: str) -> str:
        """Where a file that the manifest names is now: in the data folder, or still in the staging."""
        if file in self._staged and storage.exists(staged := self._layout.work(*self._staged[file])):
            return staged
        return self._layout.path(file)

    def examples(
        self,
        split: str = "train",
        *,
        shuffle: bool | int = False,
        seed: int = 0,
        epochs: int | None = 1,
        share: tuple[int, int] = (0, 1),
        equal_shares: bool = False,
        start: int = 0,
        on_error: OnError = "raise",
    ) -> Reading:
        """Dicts of NumPy values. A build without shuffling gives them in the generator's order.

        `shuffle` is True, or the number of examples to hold. `epochs=None` never ends. `share=(index, count)` is one
        worker's part. `start` leaves out so many steps, to resume. `on_error="skip"` goes past damage, and counts
        what is lost in the result's `skipped`.
        """
        order = self._order(split, shuffle, seed, epochs, share, equal_shares, on_error)
        return numpy_reader.examples(Stream(order, self.locate), self.features, start)

    def batches(
        self,
        split: str,
        size: int,
        *,
        drop_remainder: bool = False,
        shuffle: bool | int = False,
        seed: int = 0,
        epochs: int | None = 1,
        share: tuple[int, int] = (0, 1),
        equal_shares: bool = False,
        start: int = 0,
        on_error: OnError = "raise",
    ) -> Reading:
        """What `examples` gives, stacked and padded, `size` at a time. No batch spans two epochs."""
        order = self._order(split, shuffle, seed, epochs, share, equal_shares, on_error)
        return numpy_reader.batches(Stream(order, self.locate), self.loaded_features(), start, size, drop_remainder)

    def as_tf_dataset(
        self,
        split: str = "train",
        *,
        batch_size: int | None = None,
        batch_tokens: int | None = None,
        drop_remainder: bool = False,
        as_supervised: bool | Sequence[Any] = False,
        map: Callable[[Any], Any] | None = None,
        image_size: tuple[int, int] | None = None,
        shuffle: bool | int = False,
        seed: int = 0,
        epochs: int | None = 1,
        share: tuple[int, int] = (0, 1),
        equal_shares: bool = False,
        on_error: OnError = "raise",
    ) -> Any:
        """A `tf.data.Dataset` of decoded examples, or of padded batches. The last six arguments are as in `examples`.

        `batch_tokens` batches examples of like length, up to that many ids with their padding. `image_size` and then
        `map` apply to each example. `as_supervised` gives (inputs, targets): True, or the names of the two.
        """
        from shardwright.registry.dataset.streaming.tf_reader import Pipeline

        order = self._order(split, shuffle, seed, epochs, share, equal_shares, on_error)
        options = batch_size, batch_tokens, drop_remainder, as_supervised, map, image_size
        return Pipeline(order, self.locate, self.loaded_features(), *options).dataset()

    def feature_spec(self) -> dict[str, Any]:
        """What `tf.io.parse_example` needs for these records."""
        from shardwright.registry.dataset.streaming.tf_values import feature_spec

        return feature_spec(self.loaded_features())

    def decode(self, example: Mapping[str, Any]) -> dict[str, Any]:
        """An example with text in place of ids, and names in place of labels."""
        plain = {name: value.numpy() if hasattr(value, "numpy") else value for name, value in example.items()}
        return {name: self._loaded(name).decode(value) for name, value in plain.items()}

    def encode(self, example: Mapping[str, Any]) -> bytes:
        """The serialised Example that a build would store for these values. Features may be left out, as labels are."""
        columns = encode_batch({n: self._loaded(n) for n in example}, Batch({n: [v] for n, v in example.items()}))
        return bytes(serialize_batch(columns, 1)[0].as_py())

    def vocab(self, feature: str) -> Encoder:
        """The encoder of a text feature."""
        text = self._feature(feature)
        if not isinstance(text, Text) or text.vocab is None:
            raise UsageError(f"The feature {feature!r} of {self.name} has no vocabulary.")
        if feature not in self._encoders:
            file = self.manifest.features[feature].get("vocabulary")
            self._encoders[feature] = text.vocab.load(self._vocab_content(file) if file else b"", file or feature)
        return self._encoders[feature]

    def _vocab_content(self, file: str) -> bytes:
        location = self.locate(file)
        if not storage.exists(location):
            raise DataError(f"The vocabulary {location} is missing. Put it back, or build {self.name} again.")
        content = storage.read(location)
        if sha256(content) != self.manifest.vocabularies[file]["sha256"]:
            raise DataError(
                f"{location} is not the vocabulary that {self.name} was built with. Put that back, or rebuild."
            )
        return content

    def _loaded(self, name: str) -> Feature:
        feature = self._feature(name)
        return feature.using(self.vocab(name)) if isinstance(feature, Text) and feature.vocab else feature

    def _order(self, split: str, *arguments: Any) -> Order:
        self._split(split)
        return Order(self.manifest, split, *arguments)

    def _feature(self, name: str) -> Feature:
        if name not in self.features:
            raise no_such(self.name, "feature", name, self.features)
        return self.features[name]

    def _split(self, name: str) -> Split:
        if name not in self.manifest.splits:
            raise no_such(self.name, "split", name, self.manifest.splits)
        return self.manifest.splits[name]
