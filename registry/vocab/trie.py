"""Segmenting many runs at once, with a vocabulary's entries as a trie in arrays."""

from __future__ import annotations

from collections.abc import Mapping

from shardwright.registry._util.lazy import np, pa, pc
from shardwright.registry.records.columns import Array, offsets_of
from shardwright.registry.vocab.arrays import arrow, code_points, numbered, numbers
from shardwright.registry.vocab.suffix_tree import walk

_POINTS = 0x110000


class Trie:
    """Level n has the distinct prefixes of n + 1 characters, each as (its parent's index, its last code point)."""

    def __init__(self, ids: Mapping[str, int]) -> None:
        points = code_points("".join(ids))
        lengths = np.fromiter(map(len, ids), np.int64, len(ids))
        entry_ids = np.fromiter(ids.values(), np.int32, len(ids))
        starts, entries = offsets_of(lengths), np.flatnonzero(lengths)
        nodes = np.zeros(len(entries), np.int64)
        self._levels: list[tuple[pa.Array, Array]] = []
        while entries.size:
            depth = len(self._levels)
            keys, nodes = numbered(nodes * _POINTS + points[starts[entries] + depth], len(ids) * _POINTS)
            whole = lengths[entries] == depth + 1
            id_of_node = np.full(len(keys), -1, np.int32)
            id_of_node[nodes[whole]] = entry_ids[entries[whole]]
            self._levels.append((arrow(keys), id_of_node))
            entries, nodes = entries[~whole], nodes[~whole]

    def segment(self, text: str) -> tuple[Array, Array]:
        """The ids of escaped runs that stand end to end in `text`, and the offset of each run's ids.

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
