"""Which file each of a build's vocabularies is in."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import cast

from shardwright.registry import catalog, storage
from shardwright.registry._util.hashes import sha256
from shardwright.registry.dataset.layout import Layout
from shardwright.registry.dataset.manifest import FeatureEntry, Manifest, VocabEntry, is_plain_name
from shardwright.registry.errors import DataError, Error, UsageError
from shardwright.registry.features import Feature
from shardwright.registry.features.schema import feature_to_json
from shardwright.registry.features.vocabs import vocabs_of
from shardwright.registry.problem import Problem
from shardwright.registry.sources import Fetcher
from shardwright.registry.vocab import Encoder, Vocab, VocabOf

VocabOwners = dict[Vocab, Problem]  # For a shared vocabulary, the problem that it is trained on.


@dataclass(frozen=True)
class VocabFile:
    """A vocabulary that is ready. Workers get this, and load the file themselves."""

    vocab: Vocab
    file: str | None  # Its name in data_dir. None for one that needs no file.
    # The fields that are not compared make no difference to the encoder, which is then loaded once.
    location: str | None = field(compare=False)  # Where it is now.
    sha256: str
    entries: int = field(compare=False)
    learnt_from: str | None = field(default=None, compare=False)

    def entry(self) -> VocabEntry:
        """Describe the file for the manifest."""
        return VocabEntry(sha256=self.sha256, entries=self.entries, learnt_from=self.learnt_from)


@lru_cache(maxsize=4)
def load_vocab_file(ready: VocabFile) -> Encoder:
    """Load a vocabulary, and check that its file has not changed."""
    content = storage.read(ready.location) if ready.location else b""
    if sha256(content) != ready.sha256:
        raise DataError(f"The vocabulary {ready.location} changed during the build. Run it again.")
    return ready.vocab.load(content, ready.location or "")


def resolve_shared_vocabs(features: Mapping[str, Feature], owners: VocabOwners) -> dict[str, Feature]:
    """Apply `resolve_shared_vocab` to the vocabularies of all features."""
    resolve = partial(resolve_shared_vocab, owners=owners)
    return {name: feature.replace_vocabs(resolve) for name, feature in features.items()}


def resolve_shared_vocab(vocab: Vocab, owners: VocabOwners) -> Vocab:
    """Replace a `VocabOf` with the other problem's vocabulary, tied to its file, and add that problem to `owners`."""
    if not isinstance(vocab, VocabOf):
        return vocab
    owner = catalog.get(vocab.problem) if isinstance(vocab.problem, str) else vocab.problem
    matches = [one for one, names in vocabs_of(owner.features).items() if vocab.feature in (None, *names)]
    if len(matches) != 1:
        raise UsageError(f"{vocab} matches {len(matches)} of that problem's vocabularies. Name a feature that has one.")
    if isinstance(matches[0], VocabOf):
        return resolve_shared_vocab(matches[0], owners)
    file = matches[0].file_name(owner.file_stem())
    shared = dataclasses.replace(matches[0], filename=file) if file else matches[0]
    owners[shared] = owner
    return shared


def check_file_names(vocabs: Mapping[Vocab, list[str]], stem: str) -> None:
    """Refuse file names that leave data_dir, or that two vocabularies have."""
    users: dict[str, list[str]] = {}
    for vocab, names in vocabs.items():
        if (file := vocab.file_name(stem)) is None:
            continue
        if not is_plain_name(file):
            raise UsageError(f"A vocabulary's filename is a name inside data_dir, not {file!r}. For a path, use path=.")
        if users.setdefault(file, names) is not names:
            raise UsageError(
                f"{users[file][0]!r} and {names[0]!r} have different vocabularies, both called {file}. "
                "Give one a filename."
            )


def find_vocab(vocab: Vocab, layout: Layout, force: bool, fetcher: Fetcher) -> VocabFile | None:
    """Find the file that a vocabulary names, or that is in data_dir already. None means that it must be trained."""
    file = vocab.file_name(layout.name)
    if file is None:
        return read_vocab(vocab, None, None)
    existing = layout.path(file) if not force and storage.exists(layout.path(file)) else None
    if (given := vocab.given_file(fetcher)) is None:
        return read_vocab(vocab, file, existing) if existing else None
    if not storage.exists(given):
        raise UsageError(f"There is no vocabulary file {given}.")
    ready = read_vocab(vocab, file, given)
    if existing and sha256(old := storage.read(existing)) != ready.sha256:
        is_own = file.startswith(f"vocab.{layout.name}.")  # Another dataset's file is not ours to replace.
        if not (is_own and vocab.has_same_entries(old, storage.read(given))):
            raise Error(
                f"{existing} differs from {vocab.path}, and a model may have been trained with it. --force replaces it."
            )
    return ready


def read_vocab(vocab: Vocab, file: str | None, location: str | None) -> VocabFile:
    """Read a vocabulary's file, for its hash and its size."""
    ready = VocabFile(vocab, file, location, sha256(storage.read(location) if location else b""), 0)
    return dataclasses.replace(ready, entries=load_vocab_file(ready).vocab_size)


def add_features(manifest: Manifest, features: Mapping[str, Feature], vocabs: Mapping[Vocab, VocabFile]) -> Manifest:
    """Put features, and the files of their vocabularies, into a manifest."""
    sizes = {vocab: ready.entries for vocab, ready in vocabs.items()}
    features = {name: feature.with_vocab_sizes(sizes) for name, feature in features.items()}
    entries = {name: cast(FeatureEntry, feature_to_json(name, feature)) for name, feature in features.items()}
    files = {}
    for vocab, names in vocabs_of(features).items():
        if file := vocabs[vocab].file:
            files[file] = vocabs[vocab].entry()
            for name in names:
                entries[name].setdefault("vocabulary", file)
    return dataclasses.replace(manifest, features=entries, vocabularies=files)
