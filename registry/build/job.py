"""The job: what every task of one build gets."""

from __future__ import annotations

import copy
import dataclasses
import logging
import os
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, NamedTuple

from shardwright.registry import storage
from shardwright.registry.build.execution.spool import DamagedSpool, Spool
from shardwright.registry.build.incremental.watch import Guarded
from shardwright.registry.build.plan import Plan
from shardwright.registry.build.vocab_files import VocabFile, load_vocab_file, resolve_shared_vocab
from shardwright.registry.context import Context
from shardwright.registry.dataset.dataset import Dataset
from shardwright.registry.dataset.manifest import FILTER_SOURCE
from shardwright.registry.errors import Error, UsageError, no_such
from shardwright.registry.features import Batch, Feature
from shardwright.registry.problem import Problem
from shardwright.registry.sources import Fetcher, Files, Source
from shardwright.registry.sources.digests import hash_versions
from shardwright.registry.vocab import Encoder, Vocab

log = logging.getLogger("shardwright")


class KeyedPart(NamedTuple):
    """A part of an incremental build."""

    value: Any  # As `Problem.parts` returned it.
    seed: str  # A hash of the value and of its files' content, wherever they lie.
    key: str  # A hash of all that its shards depend on, but for what all parts share.


@dataclass(frozen=True, kw_only=True)
class Job:
    """A plan, with all that depends on the data. A stage that learns more returns a new Job."""

    plan: Plan
    splits: list[str]  # Those to build now.
    problem: Problem | None  # Sent only to the tasks that run its methods.
    files: SourceFiles
    workers: int
    buffer_size: int
    parents: Mapping[str, Dataset] = field(default_factory=dict)
    work_dir: str = ""  # Named after a hash of the inputs, so that only the same build resumes from it.
    features: Mapping[str, Feature] = field(default_factory=dict)
    vocabs: Mapping[Vocab, VocabFile] = field(default_factory=dict)  # Those that are ready.
    untrained: Mapping[Vocab, str] = field(default_factory=dict)  # The others, each with a hash of its inputs.
    infers: bool = False  # Whether values with no declared feature get an inferred one.
    encodes_at_once: bool = False  # Whether a generator's task encodes its examples, or spools them raw.
    parts: Mapping[str, list[KeyedPart]] | None = None  # In an incremental build, those to generate, by split.
    guarded: Guarded | None = None  # In an incremental build, the files that parts name.
    task: str = ""  # The key of the task that is running.

    @property
    def spool(self) -> Spool:
        """The files that tasks hand to one another."""
        return Spool(storage.join(self.work_dir, "spool"), self.task)

    def without_problem(self) -> Job:
        """Drop the problem, for tasks that run none of its code."""
        return dataclasses.replace(self, problem=None, guarded=None)

    def without_keys(self, batch: Batch, keys: Collection[str | None]) -> Batch:
        """Remove those of the holdout's or the filters' keys that are not stored."""
        unstored = set() if self.infers else set(keys) - self.features.keys()
        return (
            Batch({name: values for name, values in batch.columns.items() if name not in unstored})
            if unstored
            else batch
        )

    def problem_for_task(self) -> Problem:
        """A copy of the problem, so that no task sees what another left on it; with `in_order`, the problem itself."""
        assert self.problem is not None
        return self.problem if self.plan.in_order else copy.copy(self.problem)

    def context(self, **fields: Any) -> Context:
        """Make the context that the problem's methods get."""
        layout, tmp_dir = self.plan.layout, storage.tmp_dir(self.files.fetcher.tmp_dir)
        return Context(
            self.files,
            self.encoder,
            layout.name,
            layout.data_dir,
            tmp_dir,
            self.plan.seed,
            self.workers,
            filter_keys=self.plan.filter_keys,
            incremental=self.plan.incremental,
            _cache=None if self.task else partial(self.plan.cache.get, self.files),
            _added_files=None if self.task else self.plan.added_files,
            datasets=self.parents,
            **fields,
        )

    def encoder(self, vocab: Vocab) -> Encoder:
        """Load a vocabulary that is ready."""
        ready = self.vocabs.get(resolve_shared_vocab(vocab, {}))
        if ready is None:
            raise UsageError(
                f"{vocab} is not ready. A generator can use a vocabulary that one of the features holds, and that is "
                "either a file or trained on vocab_text(context)."
            )
        return load_vocab_file(ready)

    def load_features(self, features: Mapping[str, Feature]) -> dict[str, Feature]:
        """Give features their encoders."""
        return {name: feature.attach_encoders(self.encoder) for name, feature in features.items()}


class SourceFiles(Mapping[str, Files]):
    """A build's sources. A worker fetches those that it uses into its own tmp_dir, and checks their hashes."""

    def __init__(self, sources: dict[str, Source], fetcher: Fetcher, dataset: str) -> None:
        self.sources, self.fetcher, self.dataset = sources, fetcher, dataset
        self.fetched: dict[str, Files] = {}
        self.hashes: dict[str, str] | None = None  # Set by `freeze`.
        self.versions: dict[str, str] = {}  # Of the sources that are read in place. Set by `freeze`.
        self._id = os.urandom(8)

    def fetch(self, names: Mapping[str, Source], rehash: bool = False) -> None:
        """Fetch those of the named sources that this process does not have yet."""
        wanted = {name: self.sources[name] for name in names if name not in self.fetched}
        for name, files in self.fetcher.fetch(wanted, dataset=self.dataset, rehash=rehash).items():
            if self.hashes is not None and files.sha256 != self.hashes[name]:
                raise Error(
                    f"The source {name!r} of {self.dataset} is not the one that the build began with. Run it again."
                )
            self.fetched[name] = files

    def freeze(self) -> None:
        """Fix the build's sources as those fetched so far, with their present content."""
        self.hashes = {name: self.fetched[name].sha256 for name in self.sources if name in self.fetched}
        self.versions = {
            name: hash_versions(self.fetched[name].paths) for name in self.hashes if self.sources[name].paths
        }

    def check_unchanged(self) -> None:
        """Fail if a local source has changed since it was fetched."""
        local = {name: source for name, source in self.sources.items() if source.paths and name in self.fetched}
        for name, files in self.fetcher.fetch(local, dataset=self.dataset).items():
            if files.sha256 != self.fetched[name].sha256:
                raise DamagedSpool(
                    f"The source {name!r} of {self.dataset} changed while it was read. Run the build again."
                )
            if hash_versions(files.paths) != self.versions[name]:
                warn_of_write(self.dataset, name)

    def __getitem__(self, name: str) -> Files:
        if name not in self.sources:
            raise no_such(self.dataset, "source", name, self.sources)
        if self.hashes is not None and name not in self.hashes:
            raise UsageError(
                f"The source {name!r} is used outside its splits {self.sources[name].splits}. Add this split to them."
            )
        if name not in self.fetched:
            self.fetch({name: self.sources[name]})
        return self.fetched[name]

    def __contains__(self, name: object) -> bool:
        return name in self.sources

    def __iter__(self) -> Iterator[str]:
        """Leave out the filters' files, or a generator that reads all its sources would take in a test set."""
        names = self.sources if self.hashes is None else self.hashes
        return (name for name in names if not name.startswith(FILTER_SOURCE))

    def __len__(self) -> int:
        return len(list(iter(self)))

    def __getstate__(self) -> dict[str, Any]:
        """Keep the files in buckets: they are the same for all, so no worker need read them to hash them again."""
        remote = {name: files for name, files in self.fetched.items() if all(map(storage.is_remote, files.paths))}
        return vars(self) | {"fetched": remote, "fetcher": self.fetcher.resolved()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        tmp_dir = storage.tmp_dir(self.fetcher.tmp_dir)
        sent, self.fetched = self.fetched, _fetched_by_worker(self._id)
        self.fetched |= {name: files.with_tmp_dir(tmp_dir) for name, files in sent.items()}


@lru_cache(maxsize=1)
def _fetched_by_worker(build: bytes) -> dict[str, Files]:
    """Return what this process has fetched for a build. Each stage sends the job anew, and listings are slow."""
    return {}


def warn_of_write(dataset: str, source: str) -> None:
    """Warn that a source has the content that a build began with, but may not have had it throughout."""
    log.warning(
        "%s: the source %r was written to during the build. If its content was different for a time, use --force.",
        dataset,
        source,
    )
