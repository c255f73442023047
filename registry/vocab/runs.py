"""T2T's tokenizer: text as runs of letters and numbers, and runs of everything else.

A run that is one space is dropped, unless it is first or last; joining puts it back between two words.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache

from shardwright.registry._util.lazy import np, pa
from shardwright.registry.records.columns import Array, contents
from shardwright.registry.vocab.buffers import code_points, count_table, numbers, strings
from shardwright.registry.vocab.unicode11 import letter_and_number_ranges

_SPACE = 32


def split_runs(text: str) -> list[str]:
    """Split text into alternating runs of alphanumeric and other characters, as T2T's tokenizer does."""
    return _run_pattern(text.isascii()).findall(text)


def join_runs(runs: Iterable[str]) -> str:
    """Join runs into text: the inverse of `split_runs`."""
    table, parts, after_word = _word_table(), [], False
    for run in filter(None, runs):
        is_word = bool(table[ord(run[0])])
        parts.append(" " + run if is_word and after_word else run)
        after_word = is_word
    return "".join(parts)


def split_batch(texts: pa.LargeStringArray) -> tuple[pa.LargeStringArray, pa.Int32Array, Array]:
    """Split texts into runs. Return the distinct runs, each run's index among them, and each text's offset."""
    data, offsets = contents(texts)
    starts = _piece_starts(data, offsets)
    pieces = strings(data, starts).dictionary_encode()
    runs = _without_dropped_spaces(pieces.dictionary).dictionary_encode()
    return runs.dictionary, runs.indices.take(pieces.indices), np.searchsorted(starts, offsets)


def count_runs(texts: pa.LargeStringArray) -> pa.Table:
    """Count the runs in a batch of text."""
    runs, indices, _ = split_batch(texts)
    return count_table(runs, np.bincount(numbers(indices), minlength=len(runs)))


def _piece_starts(data: Array, offsets: Array) -> Array:
    """Where the runs begin. A dropped space stays on the word before it for now, which halves the strings to hash."""
    word = _in_words(data)
    dropped = data == _SPACE
    dropped[:-1] &= word[1:]  # Where a word comes before it too, this takes back the start that is found below.
    dropped[offsets[offsets > 0] - 1] = False
    begins = np.empty(len(data) + 1, bool)
    np.not_equal(word[1:], word[:-1], out=begins[1:-1])
    begins[:-1] &= np.logical_not(dropped, out=dropped)
    begins[offsets] = True
    return np.flatnonzero(begins).astype(np.int64, copy=False)


def _without_dropped_spaces(pieces: pa.LargeStringArray) -> pa.LargeStringArray:
    data, offsets = contents(pieces)
    last = offsets[1:] - 1
    spaced = _in_words(data)[offsets[:-1]] & (data[last] == _SPACE)
    offsets[1:] -= np.cumsum(spaced)
    return strings(np.delete(data, last[spaced]), offsets)


def _in_words(data: Array) -> Array:
    """For each byte of UTF-8 text, whether it belongs to a letter or number."""
    word: Array = ((data | 32) - ord("a") < 26) | (data - ord("0") < 10)  # Bytes wrap round below zero.
    wide = np.flatnonzero(data >= 0x80)
    if wide.size:
        points = code_points(data[wide].tobytes().decode())
        word[wide] = np.repeat(np.frombuffer(_word_table(), bool)[points], 2 + (points >= 0x800) + (points >= 0x10000))
    return word


@cache
def _word_table() -> bytes:
    table = bytearray(0x110000)
    for first, last in letter_and_number_ranges():
        table[first : last + 1] = b"\1" * (last + 1 - first)
    return bytes(table)


@cache
def _run_pattern(ascii_only: bool) -> re.Pattern[str]:
    ranges = [span for span in letter_and_number_ranges() if not ascii_only or span[0] < 0x80]
    word = "".join(f"{chr(first)}-{chr(last)}" for first, last in ranges)
    return re.compile(rf"[{word}]+|[^{word}]{{2,}}|[^ ]|\A | \Z")
