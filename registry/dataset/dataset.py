"""A finished build, opened for reading."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from shardwright.registry import storage
from shardwright.registry._util.hashes import sha256
from shardwright.registry.dataset import versions
from shardwright.registry.dataset.manifest import Split
from shardwright.registry.dataset.opened import BuildReplaced, OpenSplit, replaced_message
from shardwright.registry.dataset.streaming import numpy_reader
from shardwright.registry.dataset.streaming.numpy_reader import Reading
from shardwright.registry.dataset.streaming.order import OnError, Order
from shardwright.registry.dataset.streaming.stream import RecordStream
from shardwright.registry.dataset.view import SplitView, open_view
from shardwright.registry.errors import DataError, UsageError, did_you_mean, no_such
from shardwright.registry.features import Batch, Feature
from shardwright.registry.features.base import leaves_of
from shardwright.registry.features.batch import encode_batch
from shardwright.registry.features.reading.padding import Padding
from shardwright.registry.features.schema import features_from_json
from shardwright.registry.records.serialize import serialize_batch
from shardwright.registry.sources import Source
from shardwright.registry.vocab import Encoder, Vocab

if TYPE_CHECKING:
    from shardwright.registry.problem import Problem


class Dataset:
    """A finished build. Reading it needs neither the problem's plugin nor write access. See `registry.load`."""

    def __init__(self, name: str, data_dir: storage.Location | None = None) -> None:
        self._layout, commit = versions.open_build(name, storage.data_dir(data_dir))
        self.name, self.data_dir = self._layout.name, self._layout.data_dir
        if commit is None:
            missing, command = f"There is no build of {name!r} in {self.data_dir}", f"shardwright build {name}"
            if self._layout.shards_on_disk():
                missing, command = f"{missing}, only shards with no manifest", f"shardwright verify {name} --adopt"
            raise UsageError(
                f"{missing}.{did_you_mean(name, versions.names_with_builds(self.data_dir))} "
                f"Run `{command}`, or name another data folder."
            )
        self.manifest, self._staged = commit.manifest, commit.staged
        self._opened_as = name, storage.data_dir(data_dir)
        self._encoders: dict[Vocab, Encoder] = {}

    def __repr__(self) -> str:
        return f"<Dataset {self.name} in {self.data_dir}: {self.splits}>"

    def __getitem__(self, split: str) -> SplitView:
        """Return a split as a sequence: `data["train"]`, `data["train[:10%]"]` or `data["train[1000:2000]"]`."""
        return open_view(self, split)

    def __iter__(self) -> Iterator[str]:
        """Iterate over the names of the splits."""
        return iter(self.manifest.splits)

    @property
    def id(self) -> str:
        """A hash of the shards, features and vocabularies. `registry.load("NAME@ID")` opens this build."""
        return self.manifest.id

    def tag(self, tag: str, *, force: bool = False) -> Dataset:
        """Keep this build as NAME@`tag`, and return it opened there, where no rebuild disturbs it.

        `force` moves the tag from another build.
        """
        tagged = Dataset(self.name, versions.add_tag(self._layout, self.manifest, tag, force))
        if self._opened_as != (self.name, tagged.data_dir):
            tagged._opened_as = f"{self.name}@{tag}", self._opened_as[1]
        return tagged

    def derive(
        self, function: Callable[[Any], Any] | None = None, features: Mapping[str, Feature | None] | None = None
    ) -> Problem:
        """Return a problem whose examples are this build's, through `function`. Its `generate_data` builds it.

        `function` gets a decoded example, and returns a dict, a list of dicts, or None to drop it. `features` adds to
        or replaces this build's; None in place of a feature drops it.
        """
        from shardwright.registry.derived import FunctionDerived

        reference, data_dir = self._opened_as
        return FunctionDerived(Source(dataset=reference, data_dir=data_dir), function, features)

    def export(self, folder: storage.Location, to: str, **options: Any) -> dict[str, int]:
        """Write this build in another format, such as "parquet", and return the number of examples in each split.

        The options are `columns`, `splits`, `shard_size`, `workers` and `force`, as in `shardwright export`.
        """
        from shardwright.registry.plugin_loader import find_exporter

        counts: dict[str, int] = find_exporter(to)(self, folder, **options)
        return counts

    @property
    def splits(self) -> dict[str, int]:
        """The number of examples in each split."""
        return {name: split.examples for name, split in self.manifest.splits.items()}

    @cached_property
    def features(self) -> dict[str, Feature]:
        """The features by name, without their vocabularies loaded."""
        return features_from_json(self.manifest.features)

    def loaded_features(self) -> dict[str, Feature]:
        """Return the features with their vocabularies loaded, ready to encode and decode."""
        return {name: self._loaded(name) for name in self.features}

    def files(self, split: str) -> list[str]:
        """Return the locations of a split's shards."""
        return [self.locate(shard.file) for shard in self._split(split).shards]

    def locate(self, file: str) -> str:
        """Return the current location of a file in the manifest: in the data folder, or still in staging."""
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
        """Iterate over dicts of NumPy values. An unshuffled build gives them in the generator's order.

        `shuffle` is True, or the size of the buffer in examples. `epochs=None` repeats forever. `share=(index, count)`
        selects one worker's part. `start` skips that many steps, to resume. `on_error="skip"` reads past damage, and
        counts the lost examples in the result's `skipped`.
        """
        order = self._order(
            split, shuffle=shuffle, seed=seed, epochs=epochs, share=share, equal_shares=equal_shares, on_error=on_error
        )
        return numpy_reader.examples(RecordStream(order, self._layout), self.features, start)

    def batches(
        self,
        split: str,
        size: int,
        *,
        drop_remainder: bool = False,
        padding: Padding | None = None,
        lengths: bool = False,
        shuffle: bool | int = False,
        seed: int = 0,
        epochs: int | None = 1,
        share: tuple[int, int] = (0, 1),
        equal_shares: bool = False,
        start: int = 0,
        on_error: OnError = "raise",
    ) -> Reading:
        """Iterate over padded batches of `size` examples. No batch spans two epochs.

        `padding={"labels": -100}` replaces a feature's own padding. `lengths=True` adds each value's true size, as
        NAME/length or NAME/shape. See `examples` for the rest.
        """
        order = self._order(
            split, shuffle=shuffle, seed=seed, epochs=epochs, share=share, equal_shares=equal_shares, on_error=on_error
        )
        return numpy_reader.batches(
            RecordStream(order, self._layout), self.loaded_features(), start, size, drop_remainder, padding, lengths
        )

    def as_tf_dataset(
        self,
        split: str = "train",
        *,
        batch_size: int | None = None,
        batch_tokens: int | None = None,
        length_of: str | Sequence[str] | None = None,
        drop_remainder: bool = False,
        as_supervised: bool | Sequence[Any] = False,
        map: Callable[[Any], Any] | None = None,
        image_size: tuple[int, int] | None = None,
        padding: Padding | None = None,
        lengths: bool = False,
        shuffle: bool | int = False,
        seed: int = 0,
        epochs: int | None = 1,
        share: tuple[int, int] = (0, 1),
        equal_shares: bool = False,
        on_error: OnError = "raise",
    ) -> Any:
        """Return a `tf.data.Dataset` of examples or padded batches. The last six arguments are as in `examples`.

        `batch_tokens` batches examples of similar length, up to that many ids including padding; `length_of` names
        what it counts. `image_size` and then `map` apply to each example. `padding` and `lengths` are as in `batches`.
        `as_supervised` gives (inputs, targets): pass True, or their two names.
        """
        from shardwright.registry.dataset.streaming.tf_reader import TfReader
        from shardwright.registry.dataset.streaming.tf_stream import fail_if_replaced

        order = self._order(
            split, shuffle=shuffle, seed=seed, epochs=epochs, share=share, equal_shares=equal_shares, on_error=on_error
        )
        steps = TfReader(
            order=order,
            layout=self._layout,
            features=self.loaded_features(),
            batch_size=batch_size,
            batch_tokens=batch_tokens,
            drop_remainder=drop_remainder,
            as_supervised=as_supervised,
            map=map,
            image_size=image_size,
            padding=padding,
            lengths=lengths,
            length_of=length_of,
        ).dataset()
        return fail_if_replaced(steps, OpenSplit(self._layout, self.manifest, split)) if on_error == "skip" else steps

    def feature_spec(self) -> dict[str, Any]:
        """Return the spec that `tf.io.parse_example` needs for these records."""
        from shardwright.registry.dataset.streaming.tf_reader import feature_spec

        return feature_spec(self.loaded_features())

    def decode(self, example: Mapping[str, Any]) -> dict[str, Any]:
        """Return an example with text in place of ids, and names in place of labels."""
        plain = {name: value.numpy() if hasattr(value, "numpy") else value for name, value in example.items()}
        return {name: self._loaded(name).decode(value) for name, value in plain.items()}

    def encode(self, example: Mapping[str, Any]) -> bytes:
        """Return the serialized Example that a build would store. Features, such as the label, may be omitted."""
        columns = encode_batch({n: self._loaded(n) for n in example}, Batch({n: [v] for n, v in example.items()}))
        return bytes(serialize_batch(columns, 1)[0].as_py())

    def vocab(self, feature: str) -> Encoder:
        """Return the encoder of a feature's vocabulary. A path, such as steps/text, names a part of a feature."""
        leaf = leaves_of(self.features).get(feature)
        vocabs = list(dict.fromkeys((leaf.feature if leaf else self._feature(feature)).used_vocabs()))
        if len(vocabs) != 1:
            raise UsageError(
                f"The feature {feature!r} of {self.name} has {'more than one' if vocabs else 'no'} vocabulary."
            )
        return self._encoder(vocabs[0])

    def _encoder(self, vocab: Vocab) -> Encoder:
        if vocab not in self._encoders:
            file = vocab.file_name(self.manifest.name)
            self._encoders[vocab] = vocab.load(self._vocab_content(file) if file else b"", file or "")
        return self._encoders[vocab]

    def _vocab_content(self, file: str) -> bytes:
        if file not in self.manifest.vocabularies:
            raise DataError(f"The manifest of {self.name} does not list the vocabulary {file}. Rebuild the dataset.")
        location = self.locate(file)
        content = storage.read(location) if storage.exists(location) else None
        if content is not None and sha256(content) == self.manifest.vocabularies[file]["sha256"]:
            return content
        newest = self._layout.read()
        if newest is None or newest.manifest.id != self.id:
            raise BuildReplaced(replaced_message(self.name, self.data_dir))
        if content is None:
            raise DataError(f"The vocabulary {location} is missing. Restore it, or rebuild {self.name}.")
        raise DataError(f"{location} is not the vocabulary that {self.name} was built with. Restore it, or rebuild.")

    def _loaded(self, name: str) -> Feature:
        return self._feature(name).attach_encoders(self._encoder)

    def _order(self, split: str, **options: Any) -> Order:
        self._split(split)
        return Order(self.manifest, split, **options)

    def _feature(self, name: str) -> Feature:
        if name not in self.features:
            raise no_such(self.name, "feature", name, self.features)
        return self.features[name]

    def _split(self, name: str) -> Split:
        if name not in self.manifest.splits:
            raise no_such(self.name, "split", name, self.manifest.splits)
        return self.manifest.splits[name]
