"""A TFDS builder as a problem. TFDS prepares its own copy, and the build reads that."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, ClassVar

from shardwright.plugins.tfds.builders import open_builder, prepared_builder
from shardwright.plugins.tfds.leaves import Leaf, leaves_of
from shardwright.registry import Batch, Context, Examples, Feature, Problem, Source, Subwords, Text, UsageError, storage
from shardwright.registry.errors import did_you_mean
from shardwright.registry.records.parse import parse_batch
from shardwright.registry.records.reader import read_blocks
from shardwright.registry.sources import Fetcher


class TfdsProblem(Problem):
    tfds_name: ClassVar[str]
    in_order = True  # Other processes would each take seconds to import TensorFlow, and may lack the builder's code.

    vocab_size: int | None = None  # Store text as the ids of one subword vocabulary of this size.
    tokenize: tuple[str, ...] = ()  # The text features that `vocab_size` is for, if not all.

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._take(open_builder(self.tfds_name))

    def _take(self, builder: Any) -> None:
        """Until a builder is prepared, it may know neither its splits nor its labels' names."""
        self._leaves: dict[str, Leaf] = leaves_of(builder.info.features) if builder.info.features else {}
        self._shards = {str(name): max(1, split.num_shards) for name, split in builder.info.splits.items()}
        self._features = self._tokenized({name: leaf.feature for name, leaf in self._leaves.items()})
        self._files: dict[str, list[str]] = {}

    def before_build(self, fetcher: Fetcher) -> None:
        builder = prepared_builder(self.tfds_name, fetcher)
        self._take(builder)
        self._files = {str(name): list(map(str, split.filepaths)) for name, split in builder.info.splits.items()}

    @property
    def sources(self) -> dict[str, Source]:
        return {
            _plain(split): Source(path=files, splits=[_plain(split)]) for split, files in self._files.items() if files
        }

    @property
    def splits(self) -> dict[str, int]:
        return {_plain(split): count for split, count in self._shards.items()}

    @property
    def features(self) -> Mapping[str, Feature]:
        return self._features

    def _tokenized(self, features: dict[str, Feature]) -> dict[str, Feature]:
        if self.vocab_size is None:
            if self.tokenize:
                raise UsageError("The option tokenize needs vocab_size too, such as vocab_size=8192.")
            return features
        texts = [name for name, feature in features.items() if isinstance(feature, Text)]
        for name in self.tokenize:
            if name not in texts:
                raise UsageError(f"tfds:{self.tfds_name} has no text feature {name!r}.{did_you_mean(name, texts)}")
        if not texts:
            raise UsageError(f"tfds:{self.tfds_name} has no text feature, so it takes no vocab_size.")
        return features | dict.fromkeys(self.tokenize or texts, Text(Subwords(self.vocab_size)))

    def generator(self, split: str, context: Context) -> Examples:
        for file in next(files for name, files in self._files.items() if _plain(name) == split):
            for block in read_blocks(storage.normalize(file)):
                columns, count = parse_batch(block.records), len(block.records)
                yield Batch({name: leaf.values(columns, count) for name, leaf in self._leaves.items()})


def problem_for(tfds_name: str) -> type[Problem]:
    info = open_builder(tfds_name).info
    about = {
        "tfds_name": tfds_name,
        "name": "tfds_" + _plain(tfds_name).lower(),
        "version": str(info.version),
        "homepage": info.homepage,
        "citation": info.citation,
        "license": info.redistribution_info.license,
        "__doc__": info.description,
        "__module__": __name__,
    }
    return type("TfdsProblem", (TfdsProblem,), about)


def _plain(name: str) -> str:
    return re.sub(r"\W", "_", name, flags=re.ASCII)
