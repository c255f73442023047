"""What every task of one build knows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from shardwright.registry import storage
from shardwright.registry.build.pipeline.spool import Spool
from shardwright.registry.build.recipe import Recipe
from shardwright.registry.build.vocabs import VocabFile, encoder_of, real_vocab
from shardwright.registry.context import Context
from shardwright.registry.dataset.layout import Layout
from shardwright.registry.errors import Error, UsageError, no_such
from shardwright.registry.features import Feature, Text
from shardwright.registry.problem import Problem
from shardwright.registry.sources import Fetcher, Files, Source
from shardwright.registry.vocab import Encoder, Vocab


class SourceFiles(Mapping[str, Files]):
    """A build's sources. A worker fetches those that it uses into its own tmp_dir, and checks their hashes."""

    def __init__(self, sources: dict[str, Source], fetcher: Fetcher, dataset: str) -> None:
        self.sources, self.fetcher, self.dataset = sources, fetcher, dataset
        self.fetched: dict[str, Files] = {}
        self.hashes: dict[str, str] | None = None  # Set once planning is over, after which no other source counts.

    def fetch(self, names: Mapping[str, Source], rehash: bool = False) -> None:
        wanted = {name: self.sources[name] for name in names if name not in self.fetched}
        for name, files in self.fetcher.fetch(wanted, dataset=self.dataset, rehash=rehash).items():
            if self.hashes is not None and files.sha256 != self.hashes[name]:
                raise Error(
                    f"The source {name!r} of {self.dataset} is not the one that the build began with. Run it again."
                )
            self.fetched[name] = files

    def __getitem__(self, name: str) -> Files:
        if name not in self.sources:
            raise no_such(self.dataset, "source", name, self.sources)
        if self.hashes is not None and name not in self.hashes:
            raise UsageError(
                f"The source {name!r} is used outside its splits {self.sources[name].splits}. Add to them."
            )
        if name not in self.fetched:
            self.fetch({name: self.sources[name]})
        return self.fetched[name]

    def __contains__(self, name: object) -> bool:
        return name in self.sources

    def __iter__(self) -> Iterator[str]:
        return iter(self.sources if self.hashes is None else self.hashes)

    def __len__(self) -> int:
        return len(list(iter(self)))

    def __getstate__(self) -> dict[str, Any]:
        """Files in a bucket are the same for all, so no worker reads them whole just to hash them again."""
        remote = {name: files for name, files in self.fetched.items() if all(map(storage.is_remote, files.paths))}
        return vars(self) | {"fetched": remote, "fetcher": self.fetcher.resolved()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        tmp_dir = storage.tmp_dir(self.fetcher.tmp_dir)
        self.fetched = {name: files.with_tmp_dir(tmp_dir) for name, files in self.fetched.items()}


@dataclass(frozen=True)
class Job:
    layout: Layout
    recipe: Recipe
    files: SourceFiles
    workers: int
    buffer_size: int
    problem: Problem | None  # Only the tasks that run its methods are sent it.
    staging: str = ""
    features: Mapping[str, Feature] = field(default_factory=dict)
    vocabs: Mapping[Vocab, VocabFile] = field(default_factory=dict)  # Those that are ready.
    infers: bool = False  # Whether values with no feature get one.
    encodes_at_once: bool = False  # Whether a generator's task encodes its own examples, or spools them raw.

    @property
    def spool(self) -> Spool:
        return Spool(storage.join(self.staging, "spool"))

    def context(self, **fields: Any) -> Context:
        name, data_dir, tmp_dir = self.layout.name, self.layout.data_dir, storage.tmp_dir(self.files.fetcher.tmp_dir)
        return Context(self.files, self.encoder, name, data_dir, tmp_dir, self.recipe.seed, self.workers, **fields)

    def encoder(self, vocab: Vocab) -> Encoder:
        ready = self.vocabs.get(real_vocab(vocab, {}))
        if ready is None:
            raise UsageError(
                f"{vocab} is not ready. A generator can use a vocabulary that one of the features holds, and that is "
                "a file or is learnt from vocab_text(context)."
            )
        return encoder_of(ready)

    def loaded(self, features: Mapping[str, Feature]) -> dict[str, Feature]:
        return {
            name: feature.using(self.encoder(feature.vocab)) if isinstance(feature, Text) and feature.vocab else feature
            for name, feature in features.items()
        }
