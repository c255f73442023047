"""Learning a subword vocabulary from run counts, with exactly T2T's result."""

from __future__ import annotations

import re
from collections.abc import Sequence

from shardwright.registry._util.lazy import np
from shardwright.registry.records.columns import Array
from shardwright.registry.vocab.base import EOS, PAD
from shardwright.registry.vocab.buffers import code_points, factorize
from shardwright.registry.vocab.subword_encoder import ESCAPE_CHARACTERS, escape_all, escape_run, walk

T2T_MAX_THRESHOLD = 1000


class SubwordLearner:
    """Learns subwords from counted runs, at any number of thresholds. `reserved` lists all the leading tokens."""

    def __init__(
        self,
        runs: Sequence[str],
        counts: Sequence[int] | Array,
        reserved: Sequence[str] = (PAD, EOS),
        max_subtoken_length: int | None = 200,
        rounds: int = 4,
    ) -> None:
        # A CR would not survive in the file, so it stays out of the alphabet and is escaped.
        alphabet = (_characters("".join([*runs, *reserved])) | ESCAPE_CHARACTERS) - {"\r"}
        self._alphabet = sorted(alphabet)
        self._reserved = [escape_run(token, alphabet) for token in reserved]
        self._rounds = rounds
        self._text = escape_all(runs, alphabet)

        points = code_points(self._text)
        symbol_of = np.zeros(ord(self._alphabet[-1]) + 1, np.int32)
        symbol_of[code_points("".join(self._alphabet))] = np.arange(len(alphabet))
        self._symbols = symbol_of[points]
        self._ends = np.flatnonzero(points == ord("_")) + 1
        lengths = np.diff(self._ends, prepend=0)
        self._starts = self._ends - lengths
        self._weights = np.repeat(np.asarray(counts, np.float64), lengths)  # What bincount sums; exact to 2**53.
        self._room = np.repeat(self._ends.astype(np.int32), lengths) - np.arange(len(points), dtype=np.int32)
        if max_subtoken_length is not None:
            np.minimum(self._room, min(max_subtoken_length - 1, len(points)), out=self._room)
        # A reserved token that is a single run segments the text like any other entry.
        self._reserved_at = [
            (_find_all(token, self._text), len(token)) for token in self._reserved if token in self._text
        ]
        self._first_credit = np.zeros(0)  # Of the first round, which is the same at every threshold.
        self._tree: SuffixTree | None = None

    def at_threshold(self, threshold: int) -> list[str]:
        """Return the entries when a subword must occur at least `threshold` times."""
        tree, kept, credit = self._learn(threshold)
        nodes = np.flatnonzero(kept)[len(self._alphabet) :]
        spans = zip(tree.position[nodes].tolist(), tree.length[nodes].tolist(), strict=True)
        strings = self._alphabet + [self._text[start : start + length] for start, length in spans]
        ranked = sorted(zip(credit[kept].tolist(), strings, strict=True), reverse=True)
        return self._reserved + [string for _, string in ranked]

    def at_size(self, size: int, low: int = 1, high: int | None = None) -> list[str]:
        """Return the entries at the threshold in [low, high] that comes nearest to `size`, by T2T's bisection.

        With no `high`, the search goes above T2T's 1000 only if that gives too many entries.
        """
        sizes: dict[int, int] = {}
        top = high or max(low, T2T_MAX_THRESHOLD)
        self._bisect(size, low, top, sizes)
        smallest = len(self._reserved) + len(self._alphabet)
        while high is None and sizes.get(top, 0) > max(size, smallest) and not is_near(sizes[top], size):
            low, top = top + 1, top * 4
            sizes[top] = self.size_at(top)
            if sizes[top] < size and not is_near(sizes[top], size):
                self._bisect(size, low, top, sizes)
        return self.at_threshold(min(sizes, key=lambda threshold: abs(sizes[threshold] - size)))

    def _bisect(self, size: int, low: int, high: int, sizes: dict[int, int]) -> None:
        while True:
            middle = (low + high) // 2
            sizes[middle] = self.size_at(middle)
            if is_near(sizes[middle], size) or low >= high or middle < 2:
                return
            low, high = (middle + 1, high) if sizes[middle] > size else (low, middle - 1)

    def size_at(self, threshold: int) -> int:
        """Return the number of entries that `at_threshold` would give."""
        return len(self._reserved) + int(self._learn(threshold)[1].sum())

    def _learn(self, threshold: int) -> tuple[SuffixTree, Array, Array]:
        threshold = max(threshold, 1)
        if self._tree is None or threshold < self._tree.floor:
            self._tree = None  # Free the old one first.
            # A low floor serves the next few thresholds as well; a high one keeps the tree small.
            self._tree = SuffixTree(self._symbols, len(self._alphabet), self._room, self._weights, threshold // 16)
            self._first_credit = self._credit(self._tree, np.ones(len(self._symbols), np.int32))
        tree = self._tree
        kept, credit = tree.keep(self._first_credit, threshold)
        for _ in range(self._rounds - 1):
            steps = tree.longest_kept(kept).take(tree.deepest)
            kept, credit = tree.keep(self._credit(tree, steps), threshold)
        return tree, kept, credit

    def _credit(self, tree: SuffixTree, steps: Array) -> Array:
        """Segment the runs, and credit the longest string that begins at each segment's start."""
        for positions, length in self._reserved_at:
            steps[positions] = np.maximum(steps[positions], length)
        visited = walk(steps, self._starts, self._ends)
        return np.bincount(tree.deepest[visited], self._weights[visited], len(tree.parent))


def is_near(size: int, target: int) -> bool:
    """Return whether `size` is within 1% of `target`."""
    return abs(size - target) * 100 < target


def _find_all(token: str, text: str) -> Array:
    return np.array([match.start() for match in re.finditer(re.escape(token), text)])


def _characters(text: str) -> set[str]:
    return set(map(chr, np.flatnonzero(np.bincount(code_points(text))).tolist()))


class SuffixTree:
    """The frequent substrings of the runs. A node is a string's start positions; its children extend it.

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
            keys, group = factorize(group * symbol_count + symbols[size - 1 :][at], len(nodes) * symbol_count)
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
                member = np.empty(len(keys), np.int32)
                member[group] = at
                position[level] = member[new]
                # A string that begins in one place only grows to its full length.
                length[level] = room[position[level]]
            shared = frequent & (members > 1)
            length[nodes[shared]] = size
            going = shared[group] & (room[at] > size)
            at, group = at[going], group[going]

        count = self.levels[-1].stop
        self.parent, self.length, self.position = parent[:count], length[:count], position[:count]

    def keep(self, credit: Array, threshold: int) -> tuple[Array, Array]:
        """Return which nodes are kept, and the credit of each after its kept descendants have taken theirs.

        `credit` counts each position at its deepest node only. What a node does not keep passes to its parent.
        """
        credit = credit.copy()
        for level in reversed(self.levels[1:]):
            np.add.at(credit, self.parent[level], np.where(credit[level] < threshold, credit[level], 0))
        kept = credit >= threshold
        kept[self.levels[0]] = True
        return kept, credit

    def longest_kept(self, kept: Array) -> Array:
        """Return, for each node, the length of the longest kept prefix of its string."""
        longest = np.where(kept, self.length, 0)
        for level in self.levels[1:]:
            np.maximum(longest[level], longest[self.parent[level]], out=longest[level])
        return longest
