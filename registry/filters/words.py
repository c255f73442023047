"""Hashes of the words in texts, and of runs of those words.

A word is a run of letters, digits and marks, after NFKC and case folding. In a script without spaces, it is one
character.
"""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from shardwright.registry._util.lazy import np
from shardwright.registry.features import Batch, Feature
from shardwright.registry.records.columns import Array, offsets_of
from shardwright.registry.records.values import as_list

_SLICE = 2**17  # Characters to work on at once, so that the arrays stay in the cache.
_BASE = 0x9E3779B97F4A7C15  # Odd, so that its powers have inverses modulo 2**64.
_UNKNOWN, _SEPARATOR, _LETTER, _WHOLE_WORD = range(4)
_JSON_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"')
_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN", "YI ")


class Hashes(NamedTuple):
    """Some hashes for each of several texts: those of text i are `values[offsets[i]:offsets[i + 1]]`."""

    values: Array
    offsets: Array


def holds_text(name: str, feature: Feature) -> bool:
    """Whether a feature stores text, as it is or as the ids of a vocabulary."""
    contents = feature.key_contents(name).values()
    return bool(feature.used_vocabs()) or any(one.kind == "text" or one.dtype == "string" for one in contents)


def strings_in(value: Any) -> Iterator[str]:
    """Yield every string in a value, however deep in lists and dicts. A dict's keys are left out."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from strings_in(list(value.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            if not isinstance(item, int | float):
                yield from strings_in(item)
    elif isinstance(value, np.ndarray) and value.dtype.kind in "OUT":
        yield from strings_in(value.tolist())


def column_values(batch: Batch, feature: str) -> list[Any]:
    """Return each example's value, or None where it has none."""
    return as_list(batch.columns[feature]) if feature in batch.columns else [None] * len(batch)


def as_texts(values: list[Any]) -> list[str]:
    """Turn each value into one text. The strings of a list or a dict, such as a chat's messages, become its lines."""
    return [_unescape(one) if type(one) is str else "\n".join(map(_unescape, strings_in(one))) for one in values]


def slices_of(texts: Sequence[str], most: int = 4096) -> Iterator[slice]:
    """Divide texts into slices that `hash_words` is quickest on, of at most so many texts."""
    ends, start = offsets_of([len(text) + 1 for text in texts]), 0
    while start < len(texts):
        stop = min(start + most, max(start + 1, int(np.searchsorted(ends, ends[start] + _SLICE)) - 1))
        yield slice(start, stop)
        start = stop


def hash_words(texts: Sequence[str]) -> Hashes:
    """Hash each word of each text."""
    folded = list(map(_fold, texts))
    codes, in_word, starts = _find_words(" ".join([*folded, ""]))
    # A polynomial in the characters, divided by the power at the word's start so that its place does not count.
    powers, inverses = _short_powers() if len(codes) <= 2 * _SLICE else _powers(len(codes))
    sums = np.add.reduceat(codes * in_word * powers[: len(codes)], starts) * inverses[starts]
    return Hashes(scramble(sums), np.searchsorted(starts, offsets_of([len(text) + 1 for text in folded])))


def spell_words(text: str, first: int, count: int) -> str:
    """Return so many of a text's words, from the `first` on, with the case folded and with what is between them."""
    _, in_word, starts = _find_words(folded := _fold(text) + " ")
    last, following = starts[first + count - 1], np.append(starts, len(folded))[first + count]
    return folded[starts[first] : last + in_word[last:following].sum()]


def hash_runs(words: Hashes, length: int) -> Hashes:
    """Hash each run of so many words. A text with fewer has none."""
    counts = np.maximum(np.diff(words.offsets) - length + 1, 0)
    offsets = offsets_of(counts)
    if not offsets[-1]:
        return Hashes(words.values[:0], offsets)
    total = len(words.values) - length + 1
    runs = words.values[:total].copy()
    for step in range(1, length):
        runs *= np.uint64(_BASE)
        runs += words.values[step : step + total]
    return Hashes(
        scramble(runs[np.arange(offsets[-1]) + np.repeat(words.offsets[:-1] - offsets[:-1], counts)]), offsets
    )


def scramble(numbers: Array) -> Array:
    """Map uint64 one to one, so that each bit of the result depends on all bits. The constants are SplitMix64's."""
    numbers = (numbers ^ numbers >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    numbers = (numbers ^ numbers >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    mixed: Array = numbers ^ numbers >> np.uint64(31)
    return mixed


def _unescape(text: str) -> str:
    """Spell out the strings in JSON text, such as a converted chat, where an escaped line break would join a word."""
    if not text.startswith(("[", "{")) or "\\" not in text:
        return text
    try:
        json.loads(text)
        return _JSON_STRING.sub(lambda found: f'"{_unescape(json.loads(found[0]))}"', text)
    except (ValueError, RecursionError):
        return text


def _fold(text: str) -> str:
    return text.lower() if text.isascii() else unicodedata.normalize("NFKC", text).casefold()


def _find_words(text: str) -> tuple[Array, Array, Array]:
    """Return a text's code points, whether each is in a word, and where the words start."""
    codes = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")
    kinds = _classify(codes)
    in_word, is_start = kinds != _SEPARATOR, kinds == _WHOLE_WORD
    is_start[:1] = in_word[:1]
    is_start[1:] |= in_word[1:] & (kinds[:-1] != _LETTER)
    return codes, in_word, np.flatnonzero(is_start)


def _classify(codes: Array) -> Array:
    table = _kind_table()
    if not (kinds := table.take(codes)).all():
        for code in np.unique(codes[kinds == _UNKNOWN]).tolist():
            is_unspaced = unicodedata.name(chr(code), "").startswith(_UNSPACED_SCRIPTS)
            is_letter = unicodedata.category(chr(code))[0] in "LMN"
            table[code] = _SEPARATOR if not is_letter else _WHOLE_WORD if is_unspaced else _LETTER
        kinds = table.take(codes)
    return kinds


@cache
def _kind_table() -> Array:
    """The kind of each code point. It is filled in as they are met, since doing all would take half a second."""
    return np.zeros(0x110000, np.uint8)


def _powers(count: int) -> tuple[Array, Array]:
    base, inverse = (np.full(count, pow(_BASE, sign, 2**64), np.uint64) for sign in (1, -1))
    return np.cumprod(base, out=base), np.cumprod(inverse, out=inverse)


@cache
def _short_powers() -> tuple[Array, Array]:
    return _powers(2 * _SLICE)
