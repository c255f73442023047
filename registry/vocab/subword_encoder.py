"""Text to subword ids and back, as T2T does it."""

from __future__ import annotations

from array import array
from bisect import bisect_right
from collections.abc import Iterable
from functools import cached_property

from shardwright.registry._util.lazy import np, pa, pc
from shardwright.registry._util.units import MB
from shardwright.registry.errors import DataError
from shardwright.registry.records.columns import binaries
from shardwright.registry.vocab.arrays import arrow, lay_out, numbers, to_binaries, to_strings
from shardwright.registry.vocab.base import ListEncoder
from shardwright.registry.vocab.escaping import ESCAPE_CHARACTERS, escape, escape_all, unescape
from shardwright.registry.vocab.runs import join_runs, split_batch, split_runs
from shardwright.registry.vocab.trie import Trie

_CACHED_RUNS = 2**18
_CACHED_RUN_LENGTH = 32
_CACHED_BYTES = 32 * MB
_MANY_RUNS = 500  # From so many runs on, the trie is quicker than Python,
_LONG_RUN = 2000  # unless they are longer than this: it looks for a match at every position, which repeats make slow.


class SubwordEncoder(ListEncoder):
    """Spells each run with the longest entries that fit."""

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
        cached = self._cache.get
        return array("i", b"".join([cached(run) or self._segment(run) for run in split_runs(text)])).tolist()

    def encode_batch(self, texts: pa.LargeStringArray) -> pa.LargeListArray:
        runs, indices, offsets = split_batch(texts)
        if len(runs) < _MANY_RUNS:
            packed = to_binaries([self._cache.get(run) or self._segment(run) for run in runs.to_pylist()])
        else:
            packed = self._look_up(runs)
        return lay_out(packed, indices, offsets)

    def decode(self, ids: Iterable[int], strip_extraneous: bool = False) -> str:
        escaped = "".join([self.entries[id_] for id_ in self._checked(ids, strip_extraneous)])
        return join_runs(unescape(run) if "\\" in run else run for run in escaped.split("_"))

    def words(self) -> list[str]:
        return [unescape(entry) if entry.endswith("_") else "" for entry in self.entries]

    def _segment(self, run: str) -> bytes:
        text, ids, start = escape(run, self.alphabet), array("i"), 0
        while rest := text[start : start + self._longest]:
            entry = self._sorted[bisect_right(self._sorted, rest) - 1]
            while not rest.startswith(entry):
                entry = self._shorter[entry]
            if not entry:
                raise DataError(f"The vocabulary has no entry for {rest[0]!r}, so it is cut short or edited.")
            ids.append(self.ids[entry])
            start += len(entry)
        packed = ids.tobytes()
        if len(run) <= _CACHED_RUN_LENGTH:
            if len(self._cache) >= _CACHED_RUNS:
                self._cache.clear()
            self._cache[run] = packed
        return packed

    def _look_up(self, runs: pa.LargeStringArray) -> pa.LargeBinaryArray:
        """The packed ids of distinct runs. Only those that earlier batches did not have are segmented."""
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
