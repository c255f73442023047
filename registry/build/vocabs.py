"""Which file each of a build's vocabularies is in."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from shardwright.registry import catalog, storage
from shardwright.registry._util.hashes import sha256
from shardwright.registry.dataset.layout import Layout
from shardwright.registry.dataset.manifest import is_plain_name
from shardwright.registry.errors import DataError, Error, UsageError
from shardwright.registry.features import Feature, Text
from shardwright.registry.problem import Problem
from shardwright.registry.vocab import Encoder, Vocab
from shardwright.registry.vocab.borrowed import VocabOf

Lenders = dict[Vocab, Problem]  # For a borrowed vocabulary, the problem that it is learnt from.


@dataclass(frozen=True)
class VocabFile:
    """A vocabulary that is ready. Workers get this, and load it themselves."""

    vocab: Vocab
    file: str | None  # Its name in data_dir. None for one that needs no file.
    location: str | None  # Where it is now.
    sha256: str
    entries: int
    learnt_from: str | None = None

    def to_json(self) -> dict[str, Any]:
        return {"sha256": self.sha256, "entries": self.entries, "learnt_from": self.learnt_from}


@lru_cache(maxsize=4)
def encoder_of(ready: VocabFile) -> Encoder:
    content = storage.read(ready.location) if ready.location else b""
    if sha256(content) != ready.sha256:
        raise DataError(f"The vocabulary {ready.location} changed during the build. Run it again.")
    return ready.vocab.load(content, ready.location or "")


def vocabs_of(features: Mapping[str, Feature]) -> dict[Vocab, list[str]]:
    """Each vocabulary, with the names of the features that share it."""
    users: dict[Vocab, list[str]] = {}
    for name, feature in features.items():
        if isinstance(feature, Text) and feature.vocab:
            users.setdefault(feature.vocab, []).append(name)
    return users


def with_real_vocabs(features: Mapping[str, Feature], lenders: Lenders) -> dict[str, Feature]:
    return {
        name: dataclasses.replace(feature, vocab=real_vocab(feature.vocab, lenders))
        if isinstance(feature, Text) and isinstance(feature.vocab, VocabOf)
        else feature
        for name, feature in features.items()
    }


def real_vocab(vocab: Vocab, lenders: Lenders) -> Vocab:
    """For `VocabOf`, the other problem's description, tied to that problem's file."""
    if not isinstance(vocab, VocabOf):
        return vocab
    lender = catalog.get(vocab.problem) if isinstance(vocab.problem, str) else vocab.problem
    offered = [one for one, names in vocabs_of(lender.features).items() if vocab.feature in (None, *names)]
    if len(offered) != 1:
        raise UsageError(f"{vocab} matches {len(offered)} of that problem's vocabularies. Name a feature that has one.")
    if isinstance(offered[0], VocabOf):
        return real_vocab(offered[0], lenders)
    file = offered[0].file_name(lender.file_stem())
    real = dataclasses.replace(offered[0], filename=file) if file else offered[0]
    lenders[real] = lender
    return real


def check_file_names(vocabs: Mapping[Vocab, list[str]], stem: str) -> None:
    owners: dict[str, list[str]] = {}
    for vocab, names in vocabs.items():
        if (file := vocab.file_name(stem)) is None:
            continue
        if not is_plain_name(file):
            raise UsageError(f"A vocabulary's filename is a name inside data_dir, not {file!r}. For a path, use path=.")
        if owners.setdefault(file, names) is not names:
            raise UsageError(
                f"{owners[file][0]!r} and {names[0]!r} have different vocabularies, both called {file}. "
                "Give one a filename."
            )


def find_vocab(vocab: Vocab, layout: Layout, force: bool) -> VocabFile | None:
    """The file that the description names, or that is in data_dir already; None where it must be learnt."""
    file = vocab.file_name(layout.name)
    if file is None:
        return read_vocab(vocab, None, None)
    kept = layout.path(file) if not force and storage.exists(layout.path(file)) else None
    if vocab.path is None:
        return read_vocab(vocab, file, kept) if kept else None
    if not storage.exists(given := storage.normalize(vocab.path)):
        raise UsageError(f"There is no vocabulary file {given}.")
    ready = read_vocab(vocab, file, given)
    if kept and sha256(storage.read(kept)) != ready.sha256:
        raise Error(f"{kept} differs from {given}, and a model may have been trained with it. --force replaces it.")
    return ready


def read_vocab(vocab: Vocab, file: str | None, location: str | None) -> VocabFile:
    content = storage.read(location) if location else b""
    return VocabFile(vocab, file, location, sha256(content), vocab.load(content, location or "").vocab_size)
