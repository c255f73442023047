"""The filter that keeps the text of test sets out of train."""

from __future__ import annotations

import copy
import json
import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from shardwright.registry import storage
from shardwright.registry._util.lazy import np
from shardwright.registry.dataset.dataset import Dataset
from shardwright.registry.errors import DataError, UsageError, join_truncated, short_repr, whole_number
from shardwright.registry.features import Batch
from shardwright.registry.filters.base import Filter
from shardwright.registry.filters.words import (
    as_texts,
    column_values,
    hash_runs,
    hash_words,
    holds_text,
    slices_of,
    spell_words,
    strings_in,
)
from shardwright.registry.records.columns import Array
from shardwright.registry.sources import Files, Source, as_utf8, read_lines
from shardwright.registry.sources.source import is_http, name_in_url

log = logging.getLogger("shardwright")

_DATASET = "dataset:"
_LEAST_WORDS = 8  # A shorter item, such as "none of the above", would drop texts that have nothing to do with a test.
_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
_TABLE_SUFFIXES = {".csv", ".tsv"}


class Decontaminate(Filter):
    """Drops a train example that shares a run of `ngram` words with a test item, whatever the case and punctuation.

    `paths` are files, folders, globs or URLs of text with an item a line, or of JSON Lines, in which each string is an
    item; or "dataset:NAME". With None for `feature`, all of an example's text is searched. A shorter item must occur
    whole, and one of under 8 words is left out with a warning.
    """

    needs_text = True
    train_only = True

    def __init__(
        self, feature: str | None, paths: storage.Location | Sequence[storage.Location], ngram: int = 13
    ) -> None:
        given = [paths] if isinstance(paths, str | os.PathLike) else paths
        if not (isinstance(given, Sequence) and given and all(isinstance(one, str | os.PathLike) for one in given)):
            raise UsageError(f"Decontaminate needs the path of a test set, or a list of them; got {short_repr(paths)}.")
        self.feature, self.paths = feature, tuple(os.fspath(one) for one in given)
        self.ngram = whole_number("ngram", ngram, least=1)
        self._runs: dict[int, _RunIndex] = {}  # By their number of words.
        self._names: list[str] = []  # Of the files and datasets that those come from.

    @property
    def reason(self) -> str:
        """The same for any feature."""
        return "contaminated"

    @property
    def sources(self) -> dict[str, Source]:
        """A source for each path, named by its last part, since a manifest holds no folders."""
        sources: dict[str, Source] = {}
        for number, path in enumerate(self.paths, 1):
            if path.startswith(_DATASET):
                name, source = path, Source(dataset=path.removeprefix(_DATASET))
            elif is_http(path):
                name, source = name_in_url(path), Source(url=path)
            else:
                name, source = storage.basename(path.rstrip("/")), Source(path=path)
            sources[f"{name} ({number})" if name in sources else name] = source
        return sources

    def prepare(self, inputs: Mapping[str, Files | Dataset]) -> Decontaminate:
        """Return a copy that holds a hash of each run of words in the test items."""
        prepared, found = copy.copy(self), defaultdict[int, list[tuple[Array, Array]]](list)
        prepared._names = []
        for name, source in self.sources.items():
            # A glob's last part, such as *.jsonl, does not tell a reader which files it is.
            shown = source.paths[0] if name.startswith("*") and source.paths else name
            given, items = inputs[name], dict[str, int]()
            for origin, texts in [(name, _read_dataset(given))] if isinstance(given, Dataset) else _read_files(given):
                items |= {text: len(prepared._names) for text in texts if text.strip() and text not in items}
                prepared._names.append(origin)
            origins = np.fromiter(items.values(), np.int32)
            for length, hashes, owners in self._hash_items(shown, as_texts(list(items))):
                found[length].append((hashes, origins[owners]))
        prepared._runs = {length: _RunIndex.of(found[length]) for length in sorted(found, reverse=True)}
        return prepared

    def keep(self, batch: Batch) -> Array:
        """Return whether each example is free of the test items."""
        keep = np.ones(len(batch), bool)
        for overlaps in self._find_overlaps(batch):
            keep[overlaps.rows] = False
        return keep

    def explain(self, dropped: Batch) -> list[str]:
        """Return a run of words that each example shares with a test set, after the name of that."""
        found: dict[int, str] = {}
        for texts, length, *overlaps in self._find_overlaps(dropped):
            for row, word, path in zip(*overlaps, strict=True):
                if row not in found:
                    found[row] = f"{self._names[path]}: {spell_words(texts[row], word, length)}"
        return [found[row] for row in range(len(dropped))]

    def _hash_items(self, name: str, items: list[str]) -> Iterator[tuple[int, Array, Array]]:
        """Yield a number of words, the hashes of runs of that length, and their items. Short items are reported."""
        least, short = min(self.ngram, _LEAST_WORDS), []
        for rows in slices_of(items):
            words = hash_words(items[rows])
            lengths = np.minimum(np.diff(words.offsets), self.ngram)
            short += [items[rows.start + row] for row in np.flatnonzero(lengths < least).tolist()]
            for length in np.unique(lengths[lengths >= least]).tolist():
                runs = hash_runs(words, length)
                owners = np.repeat(np.arange(len(lengths)), np.diff(runs.offsets))
                is_wanted = lengths[owners] == length
                yield length, runs.values[is_wanted], rows.start + owners[is_wanted]
        if len(short) == len(items):
            hint = " Lower --ngram to match shorter ones." if items else ""
            raise DataError(f"{name} has no text of {least} words or more to decontaminate against.{hint}")
        if short:
            log.warning(
                "%s: %d of its %d texts have fewer than %d words, so train is not searched for them: %s. "
                "A lower --ngram would include more.",
                *(name, len(short), len(items), least, join_truncated(map(short_repr, short), 3)),
            )

    def _find_overlaps(self, batch: Batch) -> Iterator[_Overlaps]:
        for feature in [self.feature] if self.feature else sorted(batch.columns):
            texts = as_texts(column_values(batch, feature))
            for rows in slices_of(texts) if any(texts) else ():
                words = hash_words(texts[rows])
                for length, index in self._runs.items():
                    runs = hash_runs(words, length)
                    shared, paths = index.find(runs.values)
                    owners, firsts = np.unique(np.searchsorted(runs.offsets, shared, "right") - 1, return_index=True)
                    yield _Overlaps(
                        texts, length, rows.start + owners, shared[firsts] - runs.offsets[owners], paths[firsts]
                    )


class _Overlaps(NamedTuple):
    """The first run of one length that some of a column's texts share with a test set."""

    texts: list[str]
    length: int
    rows: Array
    words: Array  # Where in its text each run starts.
    paths: Array  # The number of its test set.


class _RunIndex(NamedTuple):
    """The runs of one length in the test items."""

    hashes: Array  # Sorted.
    paths: Array  # The number of the first test set that has each.
    bitmap: Array  # Whether any hash ends in these bits. It rules out most runs far more quickly than a search.

    @classmethod
    def of(cls, pieces: list[tuple[Array, Array]]) -> _RunIndex:
        hashes, firsts = np.unique(np.concatenate([hashes for hashes, _ in pieces]), return_index=True)
        bitmap = np.zeros(8 << len(hashes).bit_length(), bool)
        bitmap[hashes.view(np.int64) & (len(bitmap) - 1)] = True
        return cls(hashes, np.concatenate([paths for _, paths in pieces])[firsts], bitmap)

    def find(self, runs: Array) -> tuple[Array, Array]:
        """Return the indices of the runs that are here, and the test set of each."""
        likely = np.flatnonzero(self.bitmap[runs.view(np.int64) & (len(self.bitmap) - 1)])
        places = np.searchsorted(self.hashes, runs[likely]) % len(self.hashes)
        is_found = self.hashes[places] == runs[likely]
        return likely[is_found], self.paths[places[is_found]]


def _read_files(files: Files) -> Iterator[tuple[str, Iterable[str]]]:
    """Yield each file's name with its items."""
    for name in files.names():
        if PurePosixPath(name).name.startswith(".") and len(files.names()) > 1:
            continue
        with files.open(name) as file:
            # As a line of text, a row would hide its short cells from the search.
            if file.read(4) == b"PAR1" or _TABLE_SUFFIXES & set(PurePosixPath(name.lower()).suffixes):
                raise DataError(f"{name} is a table. Convert it first, and decontaminate against dataset:NAME.")
            lines = list(read_lines(as_utf8(file, name), name))
        if any("\0" in line for line in lines):
            raise DataError(f"{name} is neither text nor JSON Lines, so it cannot be decontaminated against.")
        yield name, _parse_items(name, lines)


def _parse_items(name: str, lines: list[str]) -> list[str]:
    """Return every string of a file of JSON Lines or JSON, or else its lines."""
    items: list[str] = []
    for number, line in enumerate(lines, 1):
        try:
            items += strings_in(json.loads(line)) if line.strip() else ()
        except (ValueError, RecursionError) as error:
            try:
                return list(strings_in(json.loads("\n".join(lines))))
            except (ValueError, RecursionError):
                began_as_json = items and next(filter(str.strip, lines)).lstrip().startswith("{")
                if began_as_json or _JSON_SUFFIXES & set(PurePosixPath(name.lower()).suffixes):
                    raise DataError(f"{name}, line {number} is not JSON: {error}. Fix or remove it.") from None
            return lines
    return items


def _read_dataset(dataset: Dataset) -> Iterator[str]:
    names = [name for name, feature in dataset.features.items() if holds_text(name, feature)]
    for split in dataset if names else ():
        for example in dataset.examples(split):
            yield from strings_in(dataset.decode({name: example[name] for name in names}))
