"""The base classes: a `Vocab` is the description that a problem declares, and it loads an `Encoder`."""

from __future__ import annotations

import io
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from shardwright.registry._util.lazy import np, pa, pc
from shardwright.registry.errors import DataError, UsageError, short_repr
from shardwright.registry.sources.text import read_text
from shardwright.registry.vocab.buffers import count_table, numbers, to_strings

PAD, EOS, UNKNOWN = "<pad>", "<EOS>", "<unk>"


class Encoder(ABC):
    """Turns text into ids and back. It adds no EOS: the feature does."""

    vocab_size: int
    pad_id: int | None = 0
    eos_id: int | None = 1
    unknown_id: int | None = None

    @abstractmethod
    def encode_batch(self, texts: pa.LargeStringArray) -> pa.LargeListArray:
        """The ids of each text, as lists of int32. There are no nulls; the array may be a slice."""

    @abstractmethod
    def decode(self, ids: Iterable[int], strip_extraneous: bool = False) -> str:
        """The text of `ids`; with `strip_extraneous`, without the EOS and padding at their end."""

    @abstractmethod
    def decode_list(self, ids: Iterable[int]) -> list[str]:
        """The vocabulary's entry for each id."""

    def encode(self, text: str) -> list[int]:
        return list(self.encode_batch(pa.array([text], pa.large_string()))[0].as_py())

    def words(self) -> list[str]:
        """The word that each id stands for, to look up in word vectors; empty where it stands for none."""
        return [self.decode([id_]).strip() for id_ in range(self.vocab_size)]

    def _checked(self, ids: Iterable[int], strip_extraneous: bool = False) -> list[int]:
        """`ids` as plain ints, all of this vocabulary."""
        checked = [int(id_) for id_ in ids]
        while strip_extraneous and checked and checked[-1] in (self.pad_id, self.eos_id):
            checked.pop()
        for id_ in (min(checked), max(checked)) if checked else ():
            if not 0 <= id_ < self.vocab_size:
                raise DataError(
                    f"Id {id_} is not in this vocabulary, whose ids go from 0 to {self.vocab_size - 1}. "
                    "Decode with the vocabulary that made the ids."
                )
        return checked


class ListEncoder(Encoder):
    """An encoder whose ids are positions in the list `entries`."""

    def __init__(self, entries: Iterable[str]) -> None:
        self.entries = list(entries)
        self.ids = {entry: id_ for id_, entry in enumerate(self.entries)}  # Of two equal entries, the later counts.
        self.vocab_size = len(self.entries)

    def decode_list(self, ids: Iterable[int]) -> list[str]:
        return [self.entries[id_] for id_ in self._checked(ids)]


@dataclass(frozen=True, kw_only=True)
class Vocab(ABC):
    """An immutable description of a vocabulary. Features that hold equal ones share one file."""

    kind: ClassVar[str]  # Its name in a manifest.

    path: str | None = None  # A finished file to use. It is copied beside the shards, and nothing is learnt.
    filename: str | None = None  # Its name in data_dir, in place of the default. Problems share a file this way.
    max_samples: int | None = None  # Learn from the first so many examples.

    def __post_init__(self) -> None:
        for name in ("path", "filename"):
            if (value := getattr(self, name)) is not None:
                if not isinstance(value, str | os.PathLike) or not os.fspath(value):
                    raise self._wrong(name, "a file's name")
                object.__setattr__(self, name, os.fspath(value))
        if self.filename and (self.filename in (".", "..") or set(self.filename) & set("/\\")):
            raise self._wrong("filename", "a name with no folder (`path` takes a file that lies elsewhere)")
        self._check_number("max_samples", least=1, optional=True)

    def _check_number(self, name: str, least: int, optional: bool = False) -> None:
        value = getattr(self, name)
        if value is None and optional:
            return
        if isinstance(value, bool) or not hasattr(value, "__index__") or value < least:
            hint = " (a file goes in `path=`)" if name == "size" and isinstance(value, str | os.PathLike) else ""
            raise self._wrong(name, f"a whole number of at least {least}{hint}")
        object.__setattr__(self, name, int(value))

    def _wrong(self, name: str, wanted: str) -> UsageError:
        return UsageError(f"{type(self).__name__}: {name} must be {wanted}, not {short_repr(getattr(self, name))}.")

    @abstractmethod
    def file_name(self, stem: str) -> str | None:
        """Its file in data_dir for the dataset `stem`; None where it needs no file."""

    @abstractmethod
    def load(self, content: bytes, origin: str) -> Encoder:
        """The encoder for a file's content (empty where it needs no file). Errors name `origin`."""

    def count(self, texts: pa.LargeStringArray) -> pa.Table:
        """What `learn` needs from a batch of text: the columns `token` (large_string) and `count` (int64)."""
        raise NotImplementedError

    def learn(self, counts: pa.Table) -> bytes:
        """The file's content. It must not depend on the order of the rows."""
        raise NotImplementedError


def merge_counts(tables: Sequence[pa.Table]) -> pa.Table:
    """One row for each token of the tables, with the sum of its counts."""
    if not any(map(len, tables)):
        return count_table(to_strings([]), np.zeros(0))
    joined = pa.concat_tables(tables)
    tokens = joined["token"].combine_chunks().dictionary_encode()  # Arrow's group_by takes longer to import than this.
    sums = np.zeros(len(tokens.dictionary), np.int64)
    np.add.at(sums, numbers(tokens.indices), numbers(joined["count"].combine_chunks()))
    return count_table(tokens.dictionary, sums)


def most_frequent(counts: pa.Table, min_count: int = 1) -> list[str]:
    """The tokens by falling count, then by spelling."""
    ordered = counts.take(pc.sort_indices(counts, [("count", "descending"), ("token", "ascending")]))
    enough = np.count_nonzero(numbers(ordered["count"].combine_chunks()) >= min_count) if len(counts) else 0
    return list(ordered["token"][:enough].to_pylist())


def file_lines(content: bytes, origin: str) -> list[str]:
    """Split a vocabulary file into lines. Only LF ends a line; a BOM and every CR are dropped."""
    text = read_text(io.BytesIO(content), origin).replace("\r", "")
    return text.removesuffix("\n").split("\n") if text else []


@dataclass(frozen=True)
class VocabOf(Vocab):
    """The vocabulary of `problem` (a name or an instance), learnt from that problem's text where it is not there yet.

    `feature` says which, where that problem has several. A build puts the real description in its place.
    """

    kind: ClassVar[str] = "borrowed"

    problem: Any
    feature: str | None = None

    def file_name(self, stem: str) -> str | None:
        raise UsageError("VocabOf names another problem's vocabulary, which only a build can look up.")

    def load(self, content: bytes, origin: str) -> Encoder:
        raise UsageError("VocabOf names another problem's vocabulary, which only a build can look up.")
