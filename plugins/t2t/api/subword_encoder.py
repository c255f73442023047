"""T2T's `SubwordTextEncoder`, on the core's encoder and learner."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from shardwright.plugins.t2t.api.encoders import RESERVED_TOKENS, TextEncoder, native_to_unicode, vocab_lines
from shardwright.plugins.t2t.lacking import lacks
from shardwright.problems.formats.t2t_text import t2t_subwords
from shardwright.registry import storage
from shardwright.registry.errors import UsageError, short_repr
from shardwright.registry.vocab import SubwordEncoder, SubwordLearner, learn_vocab, parse_subwords, render_subwords
from shardwright.registry.vocab.base import EOS, PAD, file_lines


@lacks(
    "dump encode_without_tokenizing",
    hooks="_tokens_to_subtoken_ids _token_to_subtoken_ids _subtoken_ids_to_tokens _subtoken_id_to_subtoken_string "
    "_escaped_token_to_subtoken_strings _escaped_token_to_subtoken_ids _init_subtokens_from_list "
    "_init_alphabet_from_tokens _load_from_file_object _load_from_file",
)
class SubwordTextEncoder(TextEncoder):
    def __init__(self, filename: str | None = None) -> None:
        super().__init__()
        self.filename = filename
        if filename is not None:
            self.__encoder = SubwordEncoder(parse_subwords(vocab_lines(filename)))
            self.__content = render_subwords(self.__encoder.entries)

    def __take(self, content: bytes) -> None:
        """Through the file's form, since the ids that count are those of the file as loaded."""
        self.__content = content
        self.__encoder = SubwordEncoder(parse_subwords(file_lines(content, "the vocabulary")))

    @property
    def vocab_size(self) -> int:
        return self.__encoder.vocab_size

    @property
    def all_subtoken_strings(self) -> tuple[str, ...]:
        return tuple(self.__encoder.entries)

    @property
    def _all_subtoken_strings(self) -> list[str]:
        return self.__encoder.entries

    @property
    def _subtoken_string_to_id(self) -> dict[str, int]:
        return self.__encoder.ids

    def encode(self, s: str | bytes) -> list[int]:
        return self.__encoder.encode(native_to_unicode(s))

    def decode(self, ids: Iterable[int], strip_extraneous: bool = False) -> str:
        known = range(self.vocab_size)
        return self.__encoder.decode([id_ for id_ in map(int, ids) if id_ in known], strip_extraneous)

    def decode_list(self, ids: Iterable[int]) -> list[str]:
        return [self.__encoder.entries[id_] if 0 <= id_ < self.vocab_size else "" for id_ in ids]

    @classmethod
    def build_from_generator(
        cls,
        generator: Iterable[str | bytes],
        target_size: int,
        max_subtoken_length: int | None = None,
        reserved_tokens: Sequence[str] | None = None,
    ) -> SubwordTextEncoder:
        settings: dict[str, Any] = {
            "reserved": _reserved(reserved_tokens)[2:],
            "max_subtoken_length": max_subtoken_length,
        }
        encoder = cls()
        vocab = dataclasses.replace(t2t_subwords(int(target_size)), **settings)
        encoder.__take(learn_vocab(vocab, map(native_to_unicode, generator)))
        return encoder

    @classmethod
    def build_to_target_size(
        cls,
        target_size: int,
        token_counts: Mapping[str, int],
        min_val: int,
        max_val: int,
        max_subtoken_length: int | None = None,
        reserved_tokens: Sequence[str] | None = None,
        num_iterations: int = 4,
    ) -> SubwordTextEncoder:
        if min_val > max_val or target_size < 1:
            raise UsageError("build_to_target_size needs min_val <= max_val, and a target_size of 1 or more.")
        learner = _learner(token_counts, reserved_tokens, max_subtoken_length, num_iterations)
        encoder = cls()
        encoder.__take(render_subwords(learner.at_size(int(target_size), int(min_val), int(max_val))))
        return encoder

    def build_from_token_counts(
        self,
        token_counts: Mapping[str, int],
        min_count: int,
        num_iterations: int = 4,
        reserved_tokens: Sequence[str] | None = None,
        max_subtoken_length: int | None = None,
    ) -> None:
        learner = _learner(token_counts, reserved_tokens, max_subtoken_length, num_iterations)
        self.__take(render_subwords(learner.at_threshold(min_count)))

    def store_to_file(self, filename: str, add_single_quotes: bool = True) -> None:
        bare = "".join(f"{entry}\n" for entry in self.__encoder.entries).encode()
        storage.write(storage.normalize(filename), self.__content if add_single_quotes else bare)


def _reserved(tokens: Sequence[str] | None) -> list[str]:
    if tokens is not None and list(tokens[:2]) != [PAD, EOS]:
        raise UsageError(f"reserved_tokens must begin with {PAD} and {EOS}, unlike {short_repr(tokens)}.")
    return list(RESERVED_TOKENS if tokens is None else tokens)


def _learner(
    counts: Mapping[str, int], reserved: Sequence[str] | None, longest: int | None, rounds: int
) -> SubwordLearner:
    return SubwordLearner(list(counts), list(counts.values()), _reserved(reserved), longest, rounds)
