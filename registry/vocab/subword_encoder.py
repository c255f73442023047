"""Encoding text as subword ids and decoding it, exactly as T2T does: escape each run, then match greedily."""

from __future__ import annotations

import re
from array import array
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Set
from functools import cached_property

from shardwright.registry._util.lazy import np, pa, pc
from shardwright.registry._util.units import MB
from shardwright.registry.errors import DataError
from shardwright.registry.records.columns import Array, binaries, offsets_of
from shardwright.registry.vocab.base import ListEncoder
from shardwright.registry.vocab.buffers import (
    arrow,
    code_points,
    factorize,
    gather_ids,
    numbers,
    to_binaries,
    to_strings,
)
from shardwright.registry.vocab.runs import join_runs, split_batch, split_runs

_CACHED_RUNS = 2**18
_CACHED_RUN_LENGTH = 32
_CACHED_BYTES = 32 * MB
_MANY_RUNS = 500  # From this many runs, the trie is faster than Python,
_LONG_RUN = 2000  # unless they are longer than this: it looks for a match at every position, which repeats make slow.
ESCAPE_CHARACTERS = frozenset("\\_u;0123456789")
_ALWAYS_ESCAPED = "\\_\n"
_ESCAPE = re.compile(r"\\u|\\\\|\\([0-9]+);")
_UNDEFINED = "\u3013"  # What T2T gives for a number that is no character.
_POINTS = 0x110000
_FEW = 32  # Below this many runs, a step in NumPy costs more than in Python.


class SubwordEncoder(ListEncoder):
    """Encodes each run of a text by greedily matching the longest entries."""

    def __init__(self, entries: Iterable[str]) -> None:
        super().__init__(entries)
        self.alphabet = frozenset("".join(self.entries)) | ESCAPE_CHARACTERS
        # Runs with their ids as int32 bytes: for single texts in a dict, and for batches in a pair of arrays.
        self._cache: dict[str, bytes] = {}
        self._seen: tuple[pa.LargeStringArray, pa.LargeBinaryArray] | None = None
        # The longest entry that a text begins with is the last one that sorts before it, or a prefix of that one.
        self._sorted = sorted({"", *self.entries})
        self._longest = max(1, *map(len, self._sorted))
        self._shorter: dict[str, str] = {}
        prefixes = [""]
        for entry in self._sorted[1:]:
            while not entry.startswith(prefixes[-1]):
                prefixes.pop()
            self._shorter[entry] = prefixes[-1]
            prefixes.append(entry)

    def encode(self, text: str) -> list[int]:
        return self.encode_runs(split_runs(text))

    def encode_runs(self, runs: Iterable[str]) -> list[int]:
        """Encode text that is already split into runs. No entry spans two of them."""
        cached = self._cache.get
        return array("i", b"".join([cached(run) or self._segment(run) for run in runs])).tolist()

    def encode_batch(self, texts: pa.LargeStringArray) -> pa.LargeListArray:
        runs, indices, offsets = split_batch(texts)
        if len(runs) < _MANY_RUNS:
            packed = to_binaries([self._cache.get(run) or self._segment(run) for run in runs.to_pylist()])
        else:
            packed = self._look_up(runs)
        return gather_ids(packed, indices, offsets)

    def decode(self, ids: Iterable[int], strip_extraneous: bool = False) -> str:
        escaped = "".join([self.entries[id_] for id_ in self._check_ids(ids, strip_extraneous)])
        return join_runs(unescape_run(run) if "\\" in run else run for run in escaped.split("_"))

    def words(self) -> list[str]:
        return [unescape_run(entry) if entry.endswith("_") else "" for entry in self.entries]

    def _segment(self, run: str) -> bytes:
        text, ids, start = escape_run(run, self.alphabet), array("i"), 0
        while rest := text[start : start + self._longest]:
            entry = self._sorted[bisect_right(self._sorted, rest) - 1]
            while not rest.startswith(entry):
                entry = self._shorter[entry]
            if not entry:
                raise DataError(f"The vocabulary has no entry for {rest[0]!r}, so it is truncated or edited.")
            ids.append(self.ids[entry])
            start += len(entry)
        packed = ids.tobytes()
        if len(run) <= _CACHED_RUN_LENGTH:
            if len(self._cache) >= _CACHED_RUNS:
                self._cache.clear()
            self._cache[run] = packed
        return packed

    def _look_up(self, runs: pa.LargeStringArray) -> pa.LargeBinaryArray:
        """Return the packed ids of distinct runs, segmenting only those that earlier batches did not have."""
        known, packed = self._seen or (to_strings([]), to_binaries([]))
        found = pc.index_in(runs, value_set=known)
        new = numbers(pc.indices_nonzero(found.is_null()))
        is_long = numbers(pc.binary_length(runs))[new] > _LONG_RUN
        short, long = runs.take(arrow(new[~is_long])), runs.take(arrow(new[is_long]))
        places = numbers(found).copy()
        places[np.concatenate([new[~is_long], new[is_long]])] = len(known) + np.arange(len(new))
        known = pa.concat_arrays([known, short])
        one_by_one = to_binaries([self._segment(run) for run in long.to_pylist()])
        packed = pa.concat_arrays([packed, self._segment_many(short.to_pylist()), one_by_one])
        fits = len(known) <= _CACHED_RUNS and known.nbytes + packed.nbytes <= _CACHED_BYTES
        self._seen = (known, packed[: len(known)]) if fits else None
        return packed.take(arrow(places))

    def _segment_many(self, runs: list[str]) -> pa.LargeBinaryArray:
        ids, offsets = self._trie.segment(escape_all(runs, self.alphabet))
        if (ids < 0).any():
            self._segment(runs[np.searchsorted(offsets, np.argmin(ids), "right") - 1])  # This says what is missing.
        return binaries(ids, offsets * ids.itemsize)

    @cached_property
    def _trie(self) -> Trie:
        return Trie(self.ids)


def escape_run(run: str, alphabet: Set[str]) -> str:
    """Escape the characters of a run that the alphabet lacks, and append `_` to mark its end."""
    run = run.replace("\\", "\\\\").replace("_", "\\u")
    if "\n" in run or not alphabet >= set(run):
        run = "".join([c if c in alphabet and c != "\n" else f"\\{ord(c)};" for c in run])
    return run + "_"


def escape_all(runs: Iterable[str], alphabet: Set[str]) -> str:
    """Escape the runs and concatenate them."""
    plain = re.compile(f"[{re.escape(''.join(sorted(alphabet - set(_ALWAYS_ESCAPED))))}]*").fullmatch
    return "".join([run + "_" if plain(run) else escape_run(run, alphabet) for run in runs])


def unescape_run(escaped: str) -> str:
    """Undo `escape_run`. The final `_` is optional."""
    return _ESCAPE.sub(_character, escaped.removesuffix("_"))


def _character(match: re.Match[str]) -> str:
    if match[1] is None:
        return "_" if match[0] == "\\u" else "\\"
    try:
        return chr(int(match[1]))
    except (ValueError, OverflowError):
        return _UNDEFINED


class Trie:
    """The entries as a trie in arrays. Level n has the prefixes of n + 1 characters, as (parent, last code point)."""

    def __init__(self, ids: Mapping[str, int]) -> None:
        points = code_points("".join(ids))
        lengths = np.fromiter(map(len, ids), np.int64, len(ids))
        entry_ids = np.fromiter(ids.values(), np.int32, len(ids))
        starts, entries = offsets_of(lengths), np.flatnonzero(lengths)
        nodes = np.zeros(len(entries), np.int64)
        self._levels: list[tuple[pa.Array, Array]] = []
        while entries.size:
            depth = len(self._levels)
            keys, nodes = factorize(nodes * _POINTS + points[starts[entries] + depth], len(ids) * _POINTS)
            whole = lengths[entries] == depth + 1
            id_of_node = np.full(len(keys), -1, np.int32)
            id_of_node[nodes[whole]] = entry_ids[entries[whole]]
            self._levels.append((arrow(keys), id_of_node))
            entries, nodes = entries[~whole], nodes[~whole]

    def segment(self, text: str) -> tuple[Array, Array]:
        """Segment concatenated escaped runs. Return the ids, and the offset of each run's ids.

        A character that no entry fits gets the id -1.
        """
        points = code_points(text)
        is_last = points == ord("_")
        ids, steps = np.full(len(points), -1, np.int32), np.ones(len(points), np.int32)
        at, keys = np.arange(len(points)), points.astype(np.int64)
        for depth, (known, id_of_node) in enumerate(self._levels):
            found = pc.index_in(arrow(keys), value_set=known)
            at, nodes = at[numbers(pc.indices_nonzero(found.is_valid()))], numbers(found.drop_null())
            matched = id_of_node[nodes]
            whole = np.flatnonzero(matched >= 0)
            ids[at[whole]], steps[at[whole]] = matched[whole], depth + 1
            going = np.flatnonzero(~is_last[depth:][at])
            if not going.size:
                break
            at = at[going]
            keys = nodes[going].astype(np.int64) * _POINTS + points[depth + 1 :][at]
        bounds = np.concatenate([[0], np.flatnonzero(is_last) + 1])
        visited = np.sort(walk(steps, bounds[:-1], bounds[1:]))
        return ids[visited], np.searchsorted(visited, bounds)


def walk(steps: Array, starts: Array, ends: Array) -> Array:
    """Walk from each start to its end by the step at each position, and return the visited positions, unordered."""
    visited = []
    while len(starts) > _FEW:
        visited.append(starts)
        starts = starts + steps[starts]
        going = np.flatnonzero(starts < ends)
        starts, ends = starts[going], ends[going]
    rest, step = [], steps.data
    for position, end in zip(starts.tolist(), ends.tolist(), strict=True):
        while position < end:
            rest.append(position)
            position += step[position]
    return np.concatenate([*visited, np.array(rest, starts.dtype)])
