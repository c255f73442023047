"""Vocabularies of single bytes and single characters."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from shardwright.registry._util.lazy import np, pa, pc
from shardwright.registry.errors import DataError, short_repr
from shardwright.registry.records.columns import Array, contents, offsets_of
from shardwright.registry.vocab.base import EOS, PAD, UNKNOWN, Encoder, ListEncoder, Vocab, file_lines, most_frequent
from shardwright.registry.vocab.buffers import code_points, count_table, id_lists, numbers, to_strings

_RESERVED = (PAD, EOS, UNKNOWN)


@dataclass(frozen=True)
class Bytes(Vocab):
    """A byte-level vocabulary: each id is a UTF-8 byte plus 2. It needs no file."""

    kind: ClassVar[str] = "bytes"

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("path", "filename"):
            if getattr(self, name) is not None:
                raise self._invalid(name, "None, since bytes need no file")

    def file_name(self, stem: str) -> None:
        """Return None: there is no file."""
        return

    def load(self, content: bytes = b"", origin: str = "") -> ByteEncoder:
        """Create the encoder."""
        return ByteEncoder()


class ByteEncoder(Encoder):
    """Encodes text as its UTF-8 bytes plus 2, after the ids of padding and EOS."""

    vocab_size = 258

    def encode(self, text: str) -> list[int]:
        try:
            return [byte + 2 for byte in text.encode()]
        except UnicodeEncodeError as error:
            raise DataError(f"{short_repr(text)} has a lone surrogate, which UTF-8 cannot encode.") from error

    def encode_batch(self, texts: pa.LargeStringArray) -> pa.LargeListArray:
        data, offsets = contents(texts)
        return id_lists(np.add(data, 2, dtype=np.int32), offsets)

    def decode(self, ids: Iterable[int], strip_extraneous: bool = False) -> str:
        return b"".join(map(_byte_entry, self._check_ids(ids, strip_extraneous))).decode(errors="replace")

    def decode_list(self, ids: Iterable[int]) -> list[str]:
        return [_byte_entry(id_).decode(errors="replace") for id_ in self._check_ids(ids)]


def _byte_entry(id_: int) -> bytes:
    return bytes([id_ - 2]) if id_ >= 2 else _RESERVED[id_].encode()


@dataclass(frozen=True)
class Characters(Vocab):
    """A vocabulary of the most frequent characters: at most `size` entries, including <pad>, <EOS> and <unk>."""

    kind: ClassVar[str] = "characters"

    size: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_number("size", least=len(_RESERVED) + 1, optional=True)

    def file_name(self, stem: str) -> str:
        """Return `filename`, or else vocab.STEM.characters."""
        return self.filename or f"vocab.{stem}.characters"

    def count(self, texts: pa.LargeStringArray) -> pa.Table:
        """Count the characters in a batch of text."""
        counts = np.bincount(_code_points(texts))
        seen = np.flatnonzero(counts)
        return count_table(to_strings([chr(point).encode() for point in seen.tolist()]), counts[seen])

    def learn(self, counts: pa.Table) -> bytes:
        """Return the file's content: one JSON string per line, most frequent first."""
        entries = [*_RESERVED, *most_frequent(counts)][: self.size]
        return "".join(json.dumps(entry, ensure_ascii=False) + "\n" for entry in entries).encode()

    def load(self, content: bytes, origin: str) -> CharacterEncoder:
        """Check the file's content and create its encoder."""
        lines = file_lines(content, origin)
        while lines and not lines[-1]:
            lines.pop()
        if not begins_like_characters(lines):
            raise DataError(f'{origin} is not a character map: its first lines must be "{PAD}", "{EOS}", "{UNKNOWN}".')
        characters: dict[str, None] = {}
        for number, line in enumerate(lines[len(_RESERVED) :], len(_RESERVED) + 1):
            try:
                character = json.loads(line) if line.startswith('"') else ""
            except ValueError:
                character = ""
            if len(character) != 1 or character in characters:
                raise DataError(
                    f"{origin}, line {number}: expected a new character in JSON quotes, not {short_repr(line)}."
                )
            characters[character] = None
        return CharacterEncoder(characters)


def begins_like_characters(lines: Sequence[str]) -> bool:
    """Return whether the lines start like a character vocabulary's file."""
    return list(lines[: len(_RESERVED)]) == [f'"{token}"' for token in _RESERVED]


class CharacterEncoder(ListEncoder):
    """Encodes one id per character. `ids` maps a character to its id, and `entries` is the inverse."""

    unknown_id = 2

    def __init__(self, characters: Iterable[str]) -> None:
        super().__init__([*_RESERVED, *characters])
        points = code_points("".join(self.entries[len(_RESERVED) :]))
        self._table = np.full(int(points.max(initial=0)) + 2, self.unknown_id, np.int32)  # The last is for all above.
        self._table[points] = np.arange(len(_RESERVED), self.vocab_size)

    def encode(self, text: str) -> list[int]:
        return [self.ids.get(character, self.unknown_id) for character in text]

    def encode_batch(self, texts: pa.LargeStringArray) -> pa.LargeListArray:
        ids = self._table.take(_code_points(texts), mode="clip")
        return id_lists(ids, offsets_of(numbers(pc.utf8_length(texts))))

    def decode(self, ids: Iterable[int], strip_extraneous: bool = False) -> str:
        """Decode ids to text. An unknown character becomes U+FFFD, so the text keeps its length."""
        checked = self._check_ids(ids, strip_extraneous)
        return "".join(["\ufffd" if id_ == self.unknown_id else self.entries[id_] for id_ in checked])


def _code_points(texts: pa.LargeStringArray) -> Array:
    return code_points(contents(texts)[0].tobytes().decode())
