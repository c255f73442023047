"""A TFDS builder as a problem. TFDS prepares its own copy of the data, and the build reads that."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, ClassVar

import tensorflow_datasets as tfds

from shardwright.plugins.tfds.builders import open_builder, prepare_builder
from shardwright.plugins.tfds.leaves import Leaf, flatten_features
from shardwright.plugins.tfds.nesting import Tree, nest_features
from shardwright.registry import Batch, Context, Examples, Feature, Problem, Source, Subwords, Text, UsageError
from shardwright.registry.plugin_api import DamagedRecord, did_you_mean, parse_batch, scan_records, storage
from shardwright.registry.sources import Fetcher


class TfdsProblem(Problem):
    """The base of the problems that wrap a TFDS builder, which is named by `tfds_name`."""

    tfds_name: ClassVar[str]
    in_order = True  # Workers would each spend seconds importing TensorFlow, and may lack the builder's code.

    vocab_size: int | None = None  # Store text as the ids of one subword vocabulary of this size.
    tokenize: tuple[str, ...] = ()  # The text features to tokenize. By default, all of them.
    nested: bool = False  # Keep TFDS's dicts and sequences as Dict and Sequence, rather than flattening them.

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._read_info(open_builder(self.tfds_name))

    def option_values(self) -> dict[str, Any]:
        """Return the options, without `nested` at its default, so that builds from before it existed stay current."""
        return {name: value for name, value in super().option_values().items() if name != "nested" or value}

    def _read_info(self, builder: Any) -> None:
        """Read the builder's splits and features. It may not know its splits or label names until it is prepared."""
        self._shards = {str(name): max(1, split.num_shards) for name, split in builder.info.splits.items()}
        declared = builder.info.features
        self._columns: Mapping[str, Leaf | Tree]
        if declared and self.nested and isinstance(declared, tfds.features.FeaturesDict):
            self._columns = nest_features(declared, self._find_tokenized(nest_features(declared, {})))
            self._features = {name: tree.feature for name, tree in self._columns.items()}
        else:
            self._columns = flatten_features(declared) if declared else {}
            self._features = {name: leaf.feature for name, leaf in self._columns.items()}
            self._features |= self._find_tokenized(self._columns)
        self._files: dict[str, list[str]] = {}

    def before_build(self, fetcher: Fetcher) -> None:
        """Have TFDS download and prepare the data."""
        builder = prepare_builder(self.tfds_name, fetcher)
        self._read_info(builder)
        self._files = {str(name): list(map(str, split.filepaths)) for name, split in builder.info.splits.items()}

    @property
    def sources(self) -> dict[str, Source]:
        """The files that TFDS prepared for each split."""
        return {
            _sanitize(split): Source(path=files, splits=[_sanitize(split)])
            for split, files in self._files.items()
            if files
        }

    @property
    def splits(self) -> dict[str, int]:
        """TFDS's shard count for each split."""
        return {_sanitize(split): count for split, count in self._shards.items()}

    @property
    def features(self) -> Mapping[str, Feature]:
        """The builder's features, flattened unless `nested`."""
        return self._features

    def _find_tokenized(self, columns: Mapping[str, Leaf | Tree]) -> dict[str, Feature]:
        """Return the feature that takes the place of each text to tokenize, by path."""
        if self.vocab_size is None:
            if self.tokenize:
                raise UsageError("The option tokenize also needs vocab_size, such as vocab_size=8192.")
            return {}
        texts = [
            key
            for name, column in columns.items()
            for key, content in column.feature.key_contents(name).items()
            if content.kind == "text"
        ]
        for name in self.tokenize:
            if name not in texts:
                raise UsageError(f"tfds:{self.tfds_name} has no text feature {name!r}.{did_you_mean(name, texts)}")
        if not texts:
            raise UsageError(f"tfds:{self.tfds_name} has no text feature, so vocab_size does not apply.")
        return dict.fromkeys(self.tokenize or texts, Text(Subwords(self.vocab_size)))

    def generator(self, split: str, context: Context) -> Examples:
        """Yield the split's prepared records in batches."""
        for file in next(files for name, files in self._files.items() if _sanitize(name) == split):
            for records in _read_batches(storage.normalize(file)):
                columns, count = parse_batch(records), len(records)
                yield Batch({name: one.values(columns, count) for name, one in self._columns.items()})


def _read_batches(location: str) -> Iterator[list[bytes]]:
    with storage.open_read(location) as file:
        for block in scan_records(iter(partial(file.read, 2**20), b""), location):
            if isinstance(block, DamagedRecord):
                raise block
            yield block.records


def problem_for(tfds_name: str) -> type[Problem]:
    """Return a Problem class for a TFDS builder."""
    info = open_builder(tfds_name).info
    about = {
        "tfds_name": tfds_name,
        "name": "tfds_" + _sanitize(tfds_name).lower(),
        "version": str(info.version),
        "homepage": info.homepage,
        "citation": info.citation,
        "license": info.redistribution_info.license,
        "__doc__": info.description,
        "__module__": __name__,
    }
    return type("TfdsProblem", (TfdsProblem,), about)


def _sanitize(name: str) -> str:
    return re.sub(r"\W", "_", name, flags=re.ASCII)
