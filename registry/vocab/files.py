"""Vocabulary files and descriptions: registering kinds, JSON for manifests, loading, and learning outside a build."""

from __future__ import annotations

import dataclasses
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, cast

from shardwright.registry import storage
from shardwright.registry._util.lazy import pa
from shardwright.registry._util.units import MB
from shardwright.registry.errors import DataError, UsageError, did_you_mean, short_repr
from shardwright.registry.sources import Fetcher
from shardwright.registry.vocab.base import ADDED_LATER, Encoder, Vocab, VocabOf, file_lines, merge_counts
from shardwright.registry.vocab.buffers import to_strings
from shardwright.registry.vocab.characters import Bytes, Characters, begins_like_characters
from shardwright.registry.vocab.huggingface import HuggingFace
from shardwright.registry.vocab.model_files import is_model
from shardwright.registry.vocab.pretrained import SentencePiece
from shardwright.registry.vocab.subwords import Subwords, begins_like_subwords
from shardwright.registry.vocab.tokens import Tokens

_BUILT_IN = (Subwords, Tokens, Bytes, Characters, SentencePiece, HuggingFace, VocabOf)
_kinds: dict[str, type[Vocab]] = {cls.kind: cls for cls in _BUILT_IN if cls is not VocabOf}
_BATCH_CHARACTERS = 4 * MB
# A model begins with its first piece: field 1, which holds a string in field 1 and then a float in field 2.
_SENTENCEPIECE = re.compile(rb"\n[\x08-\x7f]\n[\x01-\x7f].{1,127}?\x15", re.DOTALL)


def register_vocab(cls: type[Vocab]) -> None:
    """Let manifests that name `cls.kind` be read back as `cls`. A class that is defined again replaces itself."""
    if not _declares_kind(cls):
        raise UsageError(f'{cls.__name__} needs its own name for manifests, such as: kind = "my_package.words"')
    owner = next((one for one in _BUILT_IN if one.kind == cls.kind), _kinds.get(cls.kind, cls))
    if (owner.__module__, owner.__qualname__) != (cls.__module__, cls.__qualname__):
        raise UsageError(
            f"The vocabulary kind {cls.kind!r} already belongs to {owner.__module__}.{owner.__name__}. "
            f"Give {cls.__name__} another."
        )
    _kinds[cls.kind] = cls


def register_vocabs_in(values: Iterable[object]) -> None:
    """Register the new kinds of vocabulary among `values`, for code that has no hooks, such as an imported file."""
    for value in values:
        if isinstance(value, type) and Vocab in value.__mro__ and _declares_kind(value):
            cls = cast(type[Vocab], value)
            if all(cls.kind != built_in.kind for built_in in _BUILT_IN):
                _kinds[cls.kind] = cls


def _declares_kind(cls: type) -> bool:
    return isinstance(vars(cls).get("kind"), str)


def vocab_to_json(vocab: Vocab) -> dict[str, Any]:
    """Describe a vocabulary for a manifest: its kind and settings, with `path` reduced to the file's name."""
    register_vocabs_in([type(vocab)])  # A process can read back whatever it writes.
    fields = [f for f in dataclasses.fields(vocab) if f.metadata != ADDED_LATER or getattr(vocab, f.name) is not None]
    settings = {field.name: getattr(vocab, field.name) for field in fields}
    settings["path"] = vocab.path and storage.basename(vocab.path)
    try:
        return dict(json.loads(json.dumps({"kind": vocab.kind, **settings})))
    except TypeError as error:
        raise UsageError(f"The fields of {type(vocab).__name__} must be plain JSON values: {error}.") from None


def vocab_from_json(described: Mapping[str, Any]) -> Vocab:
    """Recreate the vocabulary that `vocab_to_json` described."""
    settings = dict(described)
    kind = str(settings.pop("kind", None))
    if kind not in _kinds:
        raise DataError(
            f"Unknown vocabulary kind {kind!r}.{did_you_mean(kind, _kinds)} "
            "Install the plugin that provides it, or load the file that defines it with --import."
        )
    try:
        return _kinds[kind](**settings)
    except TypeError as error:
        raise DataError(f"These settings of a vocabulary are damaged, or from a newer version: {error}.") from error


def vocab_for_file(path: storage.Location) -> Vocab:
    """Describe an existing vocabulary file, detecting its kind from the content; or a model, by folder or hf:NAME."""
    if is_model(os.fspath(path)):
        return HuggingFace(os.fspath(path))
    location = storage.normalize(path)
    content = _read(location)
    if _SENTENCEPIECE.match(content):
        return SentencePiece(location)
    if content.startswith(b"PK\x03\x04"):  # A model's files, as a build keeps them.
        return HuggingFace(location, _is_model=True)
    if re.match(rb'(\xef\xbb\xbf)?\s*\{\s*"[^"\n]*"\s*:', content):
        return HuggingFace(location)
    lines = file_lines(content, location)
    if begins_like_characters(lines):
        return Characters(path=location)
    if begins_like_subwords(lines):
        return Subwords(path=location)
    if "[UNK]" in lines and any(line.startswith("##") for line in lines):
        raise DataError(
            f"{location} is a WordPiece vocabulary, like BERT's vocab.txt, which does not say how to split text. "
            "Give the tokenizer.json of the same model."
        )
    if lines and lines[0].startswith(("### SubwordTextEncoder", "#version:")):
        raise DataError(
            f"{location} is another library's file (it begins with {short_repr(lines[0])}), with other ids."
        )
    return Tokens(path=location)


def load_encoder(vocab: Vocab, path: storage.Location | None = None) -> Encoder:
    """Load the encoder of an existing vocabulary, from `path` or else from `vocab.path`."""
    given = path or vocab.given_file(Fetcher())
    if given is None and vocab.file_name("") is not None:
        raise UsageError(f"This {type(vocab).__name__} has no file yet. Give its path, or learn it first.")
    location = storage.normalize(given) if given else ""
    return vocab.load(_read(location) if location else b"", location)


def learn_vocab(vocab: Vocab, texts: Iterable[str]) -> bytes:
    """Learn a vocabulary from `texts` in this process, and return the content of its file."""
    if isinstance(texts, str | bytes):
        raise UsageError(f"A vocabulary is learned from a list or generator of texts, not from {short_repr(texts)}.")
    tables: list[pa.Table] = []
    for batch in text_batches(islice(texts, vocab.max_samples)):
        tables.append(vocab.count(batch))
        if sum(map(len, tables[1:])) > 4 * len(tables[0]):  # Rarely enough that merging takes linear time.
            tables = [merge_counts(tables)]
    counts = merge_counts(tables)
    if not len(counts):
        raise DataError("There is no text to learn a vocabulary from. Is the input empty, or an exhausted generator?")
    return vocab.learn(counts)


def get_or_generate_vocab(
    data_dir: storage.Location, filename: str, size_or_vocab: int | Vocab, texts: Iterable[str]
) -> Encoder:
    """Load a vocabulary from `data_dir`, first learning it from `texts` if it is missing. A size means subwords."""
    vocab = size_or_vocab if isinstance(size_or_vocab, Vocab) else Subwords(size_or_vocab)
    if vocab.file_name("") is None:
        return load_encoder(vocab)
    folder = storage.normalize(data_dir)
    location = storage.join(folder, filename)
    if not storage.exists(location):
        lock = storage.join(folder, ".shardwright", f"{storage.basename(location)}.lock")
        with storage.locked(lock, f"learning {filename}"):
            if not storage.exists(location):
                content = _read(given) if (given := vocab.given_file(Fetcher())) else learn_vocab(vocab, texts)
                encoder = vocab.load(content, vocab.path or location)
                storage.write(location, content)
                return encoder
    return load_encoder(vocab, location)


def text_batches(texts: Iterable[str]) -> Iterator[pa.LargeStringArray]:
    """Group texts into Arrow arrays of a few megabytes."""
    batch, size = [], 0
    for number, text in enumerate(texts, 1):
        try:
            batch.append(str.encode(text))
        except (TypeError, UnicodeEncodeError) as error:
            raise DataError(
                f"Text {number} must be a str that can be encoded as UTF-8, not {short_repr(text)}."
            ) from error
        size += len(text) + 16
        if size >= _BATCH_CHARACTERS:
            yield to_strings(batch)
            batch, size = [], 0
    if batch:
        yield to_strings(batch)


def _read(location: str) -> bytes:
    try:
        return storage.read(location)
    except OSError as error:
        raise UsageError(f"Cannot read the vocabulary {location}: {error.strerror or error}.") from error
