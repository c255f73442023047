"""Subword vocabularies, with T2T's file format and ids."""

from __future__ import annotations

import logging
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

from shardwright.registry._util.lazy import np, pa, pc
from shardwright.registry.errors import DataError, join_truncated, short_repr
from shardwright.registry.records.columns import Array
from shardwright.registry.vocab.base import EOS, PAD, Vocab, file_lines
from shardwright.registry.vocab.buffers import arrow, numbers
from shardwright.registry.vocab.learner import SubwordLearner, is_near
from shardwright.registry.vocab.runs import count_runs
from shardwright.registry.vocab.subword_encoder import ESCAPE_CHARACTERS, SubwordEncoder, escape_run

log = logging.getLogger("shardwright")


@dataclass(frozen=True)
class Subwords(Vocab):
    """A vocabulary of about `size` word pieces, learned from the text. It encodes any text losslessly."""

    kind: ClassVar[str] = "subwords"

    size: int = 2**15
    _: KW_ONLY
    reserved: Sequence[str] = ()  # Tokens that take the ids from 2 on.
    max_subtoken_length: int | None = 200  # Entries are shorter than this.
    max_threshold: int | None = None  # T2T has 1000, and so overshoots the size on a large corpus.
    max_characters: int | None = 10**7  # In the distinct words that are learned from. It bounds the memory.

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_number("size", least=1)
        self._check_number("max_subtoken_length", least=2, optional=True)
        self._check_number("max_threshold", least=1, optional=True)
        self._check_number("max_characters", least=100, optional=True)
        if not isinstance(self.reserved, list | tuple) or not all(isinstance(t, str) and t for t in self.reserved):
            raise self._invalid("reserved", "a list of tokens")
        if len({PAD, EOS, *self.reserved}) != 2 + len(self.reserved):
            raise self._invalid("reserved", f"distinct tokens besides {PAD} and {EOS}, which are always there")
        object.__setattr__(self, "reserved", tuple(self.reserved))

    def file_name(self, stem: str) -> str:
        """Return `filename`, or else vocab.STEM.SIZE.subwords."""
        return self.filename or f"vocab.{stem}.{self.size}.subwords"

    def count(self, texts: pa.LargeStringArray) -> pa.Table:
        """Count the runs (words, and what lies between them) in a batch of text."""
        return count_runs(texts)

    def learn(self, counts: pa.Table) -> bytes:
        """Return the file's content, with a warning if the size cannot be met within 1%."""
        runs, weights = _limit_runs(counts, self.max_characters)
        learner = SubwordLearner(runs, weights, (PAD, EOS, *self.reserved), self.max_subtoken_length)
        entries = learner.at_size(self.size, high=self.max_threshold)
        if not is_near(len(entries), self.size):
            loaded = len(entries) + entries.count("\n")  # See `parse_subwords`.
            log.warning(
                "The vocabulary has %d subwords, not %d: %s.", loaded, self.size, self._explain_size(entries, learner)
            )
        return render_subwords(entries)

    def _explain_size(self, entries: list[str], learner: SubwordLearner) -> str:
        characters = sum(len(entry) == 1 for entry in entries)
        if characters + 2 + len(self.reserved) > self.size:
            return f"each of the {characters} characters of its alphabet needs an entry"
        if len(entries) < self.size:
            return "the text is too small or too uniform for a nearer size"
        if self.max_threshold and learner.size_at(self.max_threshold) > self.size:
            return f"no threshold up to {self.max_threshold} comes nearer (max_threshold=None lifts that limit)"
        return "no threshold comes nearer"

    def load(self, content: bytes, origin: str) -> SubwordEncoder:
        """Check the file's content and create its encoder."""
        lines = file_lines(content, origin)
        if not begins_like_subwords(lines):
            raise DataError(
                f"{origin} is not a subword vocabulary: it begins with {short_repr(lines[:2])}, not with '{PAD}_' and "
                f"'{EOS}_'. Use Tokens for a list of words, and HuggingFace or SentencePiece for their files."
            )
        encoder = SubwordEncoder(parse_subwords(lines))
        if missing := sorted(ESCAPE_CHARACTERS - encoder.ids.keys()):
            raise DataError(
                f"{origin} lacks the entries {join_truncated(missing)}, so it is truncated or edited. Restore it."
            )
        for id_, token in enumerate(self.reserved, 2):
            if encoder.entries[id_ : id_ + 1] not in ([token], [escape_run(token, encoder.alphabet)]):
                raise DataError(
                    f"{origin} does not reserve id {id_} for {token!r}. Learn it again, or change `reserved`."
                )
        return encoder


def _limit_runs(table: pa.Table, limit: int | None) -> tuple[list[str], Array]:
    """Return the runs and their counts. Past `limit` characters, keep the most frequent and truncate very long ones."""
    if not len(table):
        return [], np.zeros(0, np.int64)
    runs, counts = table["token"].combine_chunks(), numbers(table["count"].combine_chunks())
    total = int(numbers(pc.utf8_length(runs)).sum())
    if limit is None or total <= limit:
        return runs.to_pylist(), counts
    log.warning(
        "The distinct words have %s characters, so subwords are learned from the most frequent %s (max_characters).",
        f"{total:,}",
        f"{limit:,}",
    )
    runs = pc.utf8_slice_codeunits(runs, 0, limit // 16)
    # Among equally frequent runs a hash chooses, where their spelling would favour one script.
    hashes = np.fromiter((zlib.crc32(run.as_buffer()) for run in runs), np.int64, len(runs))
    keys = pa.Table.from_arrays([arrow(-counts), arrow(hashes), runs], ["rarity", "hash", "run"])
    order = numbers(pc.sort_indices(keys, [(name, "ascending") for name in keys.column_names]))
    chosen = order[np.cumsum(numbers(pc.utf8_length(runs))[order]) <= limit]
    return runs.take(arrow(chosen)).to_pylist(), counts[chosen]


def render_subwords(entries: Iterable[str]) -> bytes:
    """Format entries as the content of a subword vocabulary's file."""
    return "".join(f"'{entry}'\n" for entry in entries).encode()


def parse_subwords(lines: Iterable[str]) -> list[str]:
    """Parse a file's lines into entries. A newline in the alphabet spans two lines, and so gives two empty entries."""
    stripped = (line.rstrip() for line in lines)
    return [line[1:-1] if line[:1] in ("'", '"') and line[-1] == line[0] else line for line in stripped]


def begins_like_subwords(lines: Sequence[str]) -> bool:
    """Return whether the lines start like a subword vocabulary's file."""
    # Early versions of T2T did not escape the reserved tokens; then only the quotes tell the file from a list of words.
    return parse_subwords(lines[:2]) == [f"{PAD}_", f"{EOS}_"] or lines[:2] == [f"'{PAD}'", f"'{EOS}'"]
