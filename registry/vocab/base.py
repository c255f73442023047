"""The base classes: a `Vocab` is the description that a problem declares, and it loads an `Encoder`."""

from __future__ import annotations

import io
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from shardwright.registry import storage
from shardwright.registry._util.lazy import np, pa, pc
from shardwright.registry.errors import DataError, UsageError, short_repr
from shardwright.registry.records.columns import Array
from shardwright.registry.sources import Fetcher
from shardwright.registry.sources.text import read_text
from shardwright.registry.vocab.buffers import count_table, numbers, to_strings

PAD, EOS, UNKNOWN = "<pad>", "<EOS>", "<unk>"
# The metadata of a field that manifests leave out while it is None, so that earlier builds stay current.
ADDED_LATER = {"added_later": True}


class Encoder(ABC):
    """Converts text to ids and back. It does not append EOS; the feature does that."""

    vocab_size: int
    pad_id: int | None = 0
    eos_id: int | None = 1
    bos_id: int | None = None
    unknown_id: int | None = None

    @abstractmethod
    def encode_batch(self, texts: pa.LargeStringArray) -> pa.LargeListArray:
        """Encode each text as a list of int32 ids. `texts` has no nulls, and may be a slice."""

    @abstractmethod
    def decode(self, ids: Iterable[int], strip_extraneous: bool = False) -> str:
        """Decode ids to text. `strip_extraneous` drops trailing EOS and padding."""

    @abstractmethod
    def decode_list(self, ids: Iterable[int]) -> list[str]:
        """Return the vocabulary entry for each id."""

    def encode(self, text: str) -> list[int]:
        """Encode one text as a list of ids."""
        return list(self.encode_batch(pa.array([text], pa.large_string()))[0].as_py())

    def words(self) -> list[str]:
        """Return the word that each id stands for, to look up in word vectors; "" for an id that is not a word."""
        return [self.decode([id_]).strip() for id_ in range(self.vocab_size)]

    def find_unwanted_controls(self, ids: Array) -> Array | None:
        """Mark the ids of encoded text that are control tokens, if a build should warn of those."""
        return None

    def _check_ids(self, ids: Iterable[int], strip_extraneous: bool = False) -> list[int]:
        """Convert `ids` to plain ints, and check that they are in range."""
        checked = list(map(int, ids.tolist() if isinstance(ids, np.ndarray) else ids))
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
        self.ids = {entry: id_ for id_, entry in enumerate(self.entries)}  # A duplicate entry gets its last id.
        self.vocab_size = len(self.entries)

    def decode_list(self, ids: Iterable[int]) -> list[str]:
        return [self.entries[id_] for id_ in self._check_ids(ids)]


@dataclass(frozen=True, kw_only=True)
class Vocab(ABC):
    """An immutable description of a vocabulary. Features that hold equal ones share one file.

    A new kind is a frozen dataclass with JSON fields and its own `kind`. It implements `file_name` and `load`, and also
    `count` and `learn` if it is trained on the data. Register it with the `register_vocabs` hook.
    """

    kind: ClassVar[str]  # Its name in a manifest.

    path: str | None = None  # An existing file to use. It is copied beside the shards, and nothing is learned.
    filename: str | None = None  # Its name in data_dir, instead of the default. Problems share a file this way.
    max_samples: int | None = None  # Learn from at most this many examples.

    def __post_init__(self) -> None:
        for name in ("path", "filename"):
            if (value := getattr(self, name)) is not None:
                if not isinstance(value, str | os.PathLike) or not os.fspath(value):
                    raise self._invalid(name, "a file name")
                object.__setattr__(self, name, os.fspath(value))
        if self.filename and (self.filename in (".", "..") or set(self.filename) & set("/\\")):
            raise self._invalid("filename", "a name with no folder (`path` takes a file in another folder)")
        self._check_number("max_samples", least=1, optional=True)

    def _check_number(self, name: str, least: int, optional: bool = False) -> None:
        value = getattr(self, name)
        if value is None and optional:
            return
        if isinstance(value, bool) or not hasattr(value, "__index__") or value < least:
            hint = " (a file goes in `path=`)" if name == "size" and isinstance(value, str | os.PathLike) else ""
            raise self._invalid(name, f"a whole number of at least {least}{hint}")
        object.__setattr__(self, name, int(value))

    def _invalid(self, name: str, wanted: str) -> UsageError:
        return UsageError(f"{type(self).__name__}: {name} must be {wanted}, not {short_repr(getattr(self, name))}.")

    @abstractmethod
    def file_name(self, stem: str) -> str | None:
        """Return the vocabulary's file name in data_dir for the dataset `stem`, or None if it needs no file."""

    @abstractmethod
    def load(self, content: bytes, origin: str) -> Encoder:
        """Create the encoder from the file's content (empty if it needs no file). `origin` names the file in errors."""

    def given_file(self, fetcher: Fetcher) -> str | None:
        """Return the location of the file that `path` names, or None if there is no `path`."""
        return storage.normalize(self.path) if self.path else None

    def has_same_entries(self, content: bytes, other: bytes) -> bool:
        """Return whether two versions of the file give each entry the same id, so that one may replace the other."""
        return content == other

    def announce(self, encoder: Encoder, source_size: int) -> None:  # noqa: B027
        """Log what the user should know before a build encodes sources of so many bytes."""

    def count(self, texts: pa.LargeStringArray) -> pa.Table:
        """Count a batch of text for `learn`, as a table with the columns `token` (large_string) and `count` (int64)."""
        raise NotImplementedError

    def learn(self, counts: pa.Table) -> bytes:
        """Return the file's content, given the merged counts. The result must not depend on the order of the rows."""
        raise NotImplementedError


def merge_counts(tables: Sequence[pa.Table]) -> pa.Table:
    """Merge tables from `Vocab.count` into one row per token, summing the counts."""
    if not any(map(len, tables)):
        return count_table(to_strings([]), np.zeros(0))
    joined = pa.concat_tables(tables)
    tokens = joined["token"].combine_chunks().dictionary_encode()  # Arrow's group_by takes longer to import than this.
    sums = np.zeros(len(tokens.dictionary), np.int64)
    np.add.at(sums, numbers(tokens.indices), numbers(joined["count"].combine_chunks()))
    return count_table(tokens.dictionary, sums)


def most_frequent(counts: pa.Table, min_count: int = 1) -> list[str]:
    """List the tokens by descending count, then alphabetically."""
    ordered = counts.take(pc.sort_indices(counts, [("count", "descending"), ("token", "ascending")]))
    enough = np.count_nonzero(numbers(ordered["count"].combine_chunks()) >= min_count) if len(counts) else 0
    return list(ordered["token"][:enough].to_pylist())


def file_lines(content: bytes, origin: str) -> list[str]:
    """Split a vocabulary file into lines. Only LF ends a line; a BOM and every CR are dropped."""
    text = read_text(io.BytesIO(content), origin).replace("\r", "")
    return text.removesuffix("\n").split("\n") if text else []


@dataclass(frozen=True)
class VocabOf(Vocab):
    """The vocabulary of another `problem` (a name or an instance), learned from that problem's text if it is missing.

    `feature` picks one if that problem has several. A build replaces this with the actual description.
    """

    kind: ClassVar[str] = "borrowed"

    problem: Any
    feature: str | None = None

    def file_name(self, stem: str) -> str | None:
        """Raise UsageError: only a build can resolve the reference."""
        raise UsageError("VocabOf names another problem's vocabulary, which only a build can look up.")

    def load(self, content: bytes, origin: str) -> Encoder:
        """Raise UsageError: only a build can resolve the reference."""
        raise UsageError("VocabOf names another problem's vocabulary, which only a build can look up.")
