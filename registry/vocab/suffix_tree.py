"""The frequent substrings of a set of runs, as a tree in arrays."""

from __future__ import annotations

from shardwright.registry._util.lazy import np
from shardwright.registry.records.columns import Array
from shardwright.registry.vocab.arrays import numbered

_FEW = 32  # Below so many runs, a step in NumPy costs more than in Python.


class SuffixTree:
    """A node stands for all the positions where some string begins; its children split those by what follows.

    A string that always goes on in the same way gets no node of its own, since the longer string would take all its
    credit. So there are at most three nodes a position, however long the runs are. Node 0 is the root, and node
    1 + s is the symbol s.
    """

    def __init__(self, symbols: Array, symbol_count: int, room: Array, weights: Array, floor: int) -> None:
        """Strings that begin at a position have at most `room` symbols and weigh `weights`.

        Those that weigh less than `floor` in all are left out, except single symbols.
        """
        self.floor = floor
        self.deepest = symbols + np.int32(1)  # The node of the longest string that begins at each position.
        self.levels = [slice(1, 1 + symbol_count)]  # Nodes whose parents are all in earlier levels.
        most = 1 + symbol_count + 2 * len(symbols)  # Only the pages that are written take memory.
        parent, length, position = (np.zeros(most, np.int32) for _ in range(3))
        length[self.levels[0]] = 1

        at = np.flatnonzero(room > 1)  # The positions whose strings are still growing,
        group = symbols[at].astype(np.int64)  # each with the number of its string so far,
        nodes = np.arange(1, 1 + symbol_count)  # which has a node
        members = np.zeros(symbol_count, np.int64)  # and so many positions (0 keeps a symbol's node from growing).
        size = 1
        while at.size:
            size += 1
            keys, group = numbered(group * symbol_count + symbols[size - 1 :][at], len(nodes) * symbol_count)
            above = keys // symbol_count
            before, members = members[above], np.bincount(group)
            frequent = np.bincount(group, weights[at]) >= floor
            new = frequent & (members != before)
            nodes = nodes[above]
            level = slice(self.levels[-1].stop, self.levels[-1].stop + int(new.sum()))
            if level.start < level.stop:
                self.levels.append(level)
                parent[level] = nodes[new]
                nodes[new] = np.arange(level.start, level.stop)
                self.deepest[at] = nodes[group]
                some = np.empty(len(keys), np.int32)
                some[group] = at
                position[level] = some[new]
                # A string that begins in one place only grows to its full length.
                length[level] = room[position[level]]
            shared = frequent & (members > 1)
            length[nodes[shared]] = size
            going = shared[group] & (room[at] > size)
            at, group = at[going], group[going]

        count = self.levels[-1].stop
        self.parent, self.length, self.position = parent[:count], length[:count], position[:count]

    def keep(self, credit: Array, threshold: int) -> tuple[Array, Array]:
        """Which nodes are kept, and the credit of each after its kept descendants have taken theirs.

        `credit` counts each position at its deepest node only. What a node does not keep passes to its parent.
        """
        credit = credit.copy()
        for level in reversed(self.levels[1:]):
            np.add.at(credit, self.parent[level], np.where(credit[level] < threshold, credit[level], 0))
        kept = credit >= threshold
        kept[self.levels[0]] = True
        return kept, credit

    def longest_kept(self, kept: Array) -> Array:
        """For each node, the length of the longest kept string that its string begins with."""
        longest = np.where(kept, self.length, 0)
        for level in self.levels[1:]:
            np.maximum(longest[level], longest[self.parent[level]], out=longest[level])
        return longest


def walk(steps: Array, starts: Array, ends: Array) -> Array:
    """The positions that are visited, in no order, on going from each start to its end by the step at each position."""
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
