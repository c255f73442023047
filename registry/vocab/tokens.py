"""Vocabularies of whole words: text is split at white space."""

from __future__ import annotations

import os
from array import array
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

from shardwright.registry import storage
from shardwright.registry._util.lazy import np, pa, pc
from shardwright.registry.errors import DataError, UsageError, short_repr
from shardwright.registry.vocab.base import EOS, PAD, UNKNOWN, ListEncoder, Vocab, file_lines, most_frequent
from shardwright.registry.vocab.buffers import arrow, count_table, gather_ids, numbers, to_binaries
from shardwright.registry.vocab.subwords import begins_like_subwords

Replacements = str | os.PathLike[str] | Mapping[str, str] | Iterable[tuple[str, str]]


@dataclass(frozen=True)
class Tokens(Vocab):
    """A vocabulary of the most frequent words: at most `size` entries, including the reserved and unknown tokens."""

    kind: ClassVar[str] = "tokens"

    size: int | None = None
    _: KW_ONLY
    min_count: int = 1
    unknown: str | None = UNKNOWN  # With None, a word that the vocabulary lacks is an error.
    replacements: Replacements | None = None  # A TSV or a dict. It is held as pairs, so that a manifest has it.
    reserve_ids: bool = True  # With False nothing is added, and a file's line numbers are the ids, as in T2T.

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.reserve_ids, bool):
            raise self._invalid("reserve_ids", "True or False")
        if self.unknown is not None and (not _is_word(self.unknown) or self.unknown in (PAD, EOS)):
            raise self._invalid("unknown", f"None or a token with no white space, other than {PAD} and {EOS}")
        self._check_number("size", least=1 + 2 * self.reserve_ids + (self.unknown is not None), optional=True)
        self._check_number("min_count", least=1)
        if self.replacements is not None:
            object.__setattr__(self, "replacements", self._to_pairs(self.replacements))

    def _to_pairs(self, given: Any) -> tuple[tuple[str, str], ...]:
        try:
            pairs = _read_replacements(os.fspath(given)) if isinstance(given, str | os.PathLike) else dict(given)
        except (TypeError, ValueError) as error:
            if isinstance(error, DataError | UsageError):
                raise
            raise self._invalid("replacements", "a TSV file or a dict") from error
        if not all(_is_word(word) and isinstance(other, str) and other.strip() for word, other in pairs.items()):
            raise self._invalid("replacements", "a dict from a word to the words that stand for it")
        return tuple(sorted(pairs.items()))

    def file_name(self, stem: str) -> str:
        """Return `filename`, or else vocab.STEM.tokens."""
        return self.filename or f"vocab.{stem}.tokens"

    def count(self, texts: pa.LargeStringArray) -> pa.Table:
        """Count the words in a batch of text."""
        words = pc.utf8_split_whitespace(texts).flatten().dictionary_encode()
        counts = count_table(words.dictionary, np.bincount(numbers(words.indices), minlength=len(words.dictionary)))
        return counts.take(arrow(np.flatnonzero(numbers(pc.binary_length(words.dictionary)))))

    def learn(self, counts: pa.Table) -> bytes:
        """Return the file's content: one token per line, most frequent first."""
        words, unknown = most_frequent(counts, self.min_count), [self.unknown] if self.unknown else []
        if self.reserve_ids:
            entries = list(dict.fromkeys([PAD, EOS, *unknown, *words]))[: self.size]
            return "".join(f"{entry}\n" for entry in entries).encode()
        entries = words[: self.size]
        if unknown and self.unknown not in entries:
            entries = entries[: self.size and self.size - 1] + unknown
        return "\n".join(entries).encode()  # T2T ends such a file with no newline.

    def load(self, content: bytes, origin: str) -> TokenEncoder:
        """Check the file's content and create its encoder."""
        entries = [line.strip() for line in file_lines(content, origin)]
        if not any(entries):
            raise DataError(f"{origin} is empty. A token vocabulary has one token a line.")
        if self.reserve_ids:
            entries = _with_reserved(entries, origin)
            if self.unknown is not None and self.unknown not in entries:
                entries.append(self.unknown)  # At the end, where it moves no other id.
        return TokenEncoder(entries, self.unknown, dict(self._to_pairs(self.replacements or ())))


def _with_reserved(entries: list[str], origin: str) -> list[str]:
    """Check a file's entries, and put the reserved tokens in front if they are missing."""
    if begins_like_subwords(entries):
        raise DataError(f"{origin} is a subword vocabulary. Load it with Subwords.")
    while not entries[-1]:
        entries.pop()
    reserved = [] if entries[:2] == [PAD, EOS] else [PAD, EOS]
    seen = set(reserved)
    for number, entry in enumerate(entries, 1):
        if entry in seen or not _is_word(entry):
            fault = "is not one token" if entry not in seen else "is a duplicate"
            fault = "is reserved, and belongs in the first two lines" if entry in reserved else fault
            raise DataError(
                f"{origin}, line {number}: {short_repr(entry)} {fault}. "
                "Correct the file, or take its line numbers as the ids with reserve_ids=False (--no-reserve-ids)."
            )
        seen.add(entry)
    return reserved + entries


def _read_replacements(path: str) -> dict[str, str]:
    try:
        content = storage.read(storage.normalize(path))
    except OSError as error:
        raise UsageError(f"Cannot read the replacements {path}: {error.strerror or error}.") from error
    pairs: dict[str, str] = {}
    for number, line in enumerate(file_lines(content, path), 1):
        if not line.strip():
            continue
        cells = [cell.strip() for cell in line.strip().split("\t")]
        if len(cells) != 2 or not _is_word(cells[0]):
            raise DataError(
                f"{path}, line {number}: expected a word, a tab and its replacement, not {short_repr(line)}."
            )
        if pairs.setdefault(cells[0], cells[1]) != cells[1]:
            raise DataError(f"{path}, line {number}: {short_repr(cells[0])} already has another replacement. Keep one.")
    return pairs


def _is_word(token: object) -> bool:
    return isinstance(token, str) and token.split() == [token]


class TokenEncoder(ListEncoder):
    """Encodes one id per word. A word that is not an entry uses its replacement, or else the unknown token."""

    def __init__(
        self, entries: Iterable[str], unknown: str | None = None, replacements: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(entries)
        self.unknown_id = None if unknown is None else self.ids.get(unknown)
        self.replacements = dict(replacements or {})

    def encode(self, text: str) -> list[int]:
        ids = []
        for word in text.split():
            if (id_ := self.ids.get(word)) is not None:
                ids.append(id_)
            else:
                ids += map(self._id_or_unknown, self.replacements.get(word, word).split())
        return ids

    def encode_batch(self, texts: pa.LargeStringArray) -> pa.LargeListArray:
        split = pc.utf8_split_whitespace(texts)
        words = split.flatten().dictionary_encode()
        packed = [array("i", self.encode(word)).tobytes() for word in words.dictionary.to_pylist()]
        return gather_ids(to_binaries(packed), words.indices, numbers(split.offsets))

    def decode(self, ids: Iterable[int], strip_extraneous: bool = False) -> str:
        return " ".join([self.entries[id_] for id_ in self._check_ids(ids, strip_extraneous)])

    def _id_or_unknown(self, word: str) -> int:
        id_ = self.ids.get(word, self.unknown_id)
        if id_ is None:
            raise DataError(
                f"{short_repr(word)} is not in the vocabulary, which has no unknown token. "
                "Add the word, or set `unknown` to a token of the vocabulary."
            )
        return id_
