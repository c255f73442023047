"""`tensor2tensor.data_generators.tokenizer`: the reversible tokenizer that precedes subword encoding."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

from shardwright.plugins.t2t.tf1 import gfile
from shardwright.registry.vocab import join_runs, split_runs

__all__ = ["corpus_token_counts", "decode", "encode", "vocab_token_counts"]
log = logging.getLogger("shardwright")


def encode(text: str) -> list[str]:
    """Split text into alternating runs of alphanumeric and other characters."""
    return split_runs(text)


def decode(tokens: Iterable[str]) -> str:
    """Join tokens back into text."""
    return join_runs(tokens)


def corpus_token_counts(
    text_filepattern: str, corpus_max_lines: int | None, split_on_newlines: bool = True
) -> Counter[str]:
    """Count the tokens in text files."""
    read = _read_lines if split_on_newlines else _read_documents
    return Counter(run for text in read(text_filepattern, corpus_max_lines) for run in split_runs(text))


def vocab_token_counts(text_filepattern: str, max_lines: int | None) -> dict[str, int]:
    """Read token counts from lines of the form `token,count`."""
    counts = {}
    for line in _read_lines(text_filepattern, max_lines):
        token, comma, count = line.rpartition(",")
        if comma:
            counts[token] = int(count)
        else:
            log.warning("Skipping a line of %s that has no comma: %r", text_filepattern, line)
    return counts


def _read_lines(pattern: str, limit: int | None) -> Iterator[str]:
    return islice((line.strip() for path in gfile.Glob(pattern) for line in gfile.lines(path)), limit or None)


def _read_documents(pattern: str, max_lines: int | None) -> Iterator[str]:
    remaining = max_lines or None
    for path in gfile.Glob(pattern):
        with gfile.GFile(path) as file:
            if remaining is None:
                yield file.read()
            elif lines := list(islice(file, remaining)):
                remaining -= len(lines)
                yield "".join(lines)
