"""Which record of which shard is at each position of a split, in the order of `Dataset.examples`."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple


class _Stripe(NamedTuple):
    """Positions that go round some shards, taking one record from each in turn."""

    positions: range
    shards: list[int]
    first: int  # The record that it begins with, in each of them.


class Positions:
    """The order of a split whose shards have these numbers of examples: shard after shard, or round robin."""

    def __init__(self, counts: Sequence[int], is_round_robin: bool) -> None:
        if is_round_robin:  # A stripe ends whenever a shard runs out.
            ends = sorted({0, *counts})
            parts = [
                ([shard for shard, count in enumerate(counts) if count >= stop], first, stop)
                for first, stop in pairwise(ends)
            ]
        else:
            parts = [([shard], 0, count) for shard, count in enumerate(counts) if count]
        self._stripes: list[_Stripe] = []
        self._starts = [0]
        for shards, first, stop in parts:
            self._starts.append(self._starts[-1] + len(shards) * (stop - first))
            self._stripes.append(_Stripe(range(*self._starts[-2:]), shards, first))

    def find(self, position: int) -> tuple[int, int]:
        """Return the number of the shard at a position, and the number of the record in it."""
        positions, shards, first = self._stripes[bisect_right(self._starts, position) - 1]
        turn, lane = divmod(position - positions.start, len(shards))
        return shards[lane], first + turn

    def find_runs(self, span: range) -> Iterator[tuple[int, int, range]]:
        """Divide consecutive positions into runs of adjacent records: each one's shard, first record and positions."""
        first, last = (bisect_right(self._starts, position) - 1 for position in (span[0], span[-1]))
        for positions, shards, _ in self._stripes[first : last + 1]:
            shared = range(max(span.start, positions.start), min(span.stop, positions.stop))
            for lane, position in enumerate(shared[: len(shards)]):
                yield *self.find(position), shared[lane :: len(shards)]

    def group_by_shard(self, span: range) -> list[range]:
        """Divide the indices of `span` into ranges whose positions lie in one shard each."""
        by_shard: dict[int, list[range]] = {}
        for positions, shards, _ in self._stripes:
            for lane, shard in enumerate(shards):
                own, new = by_shard.setdefault(shard, []), positions[lane :: len(shards)]
                if own and own[-1][-1] + own[-1].step == new.start and (len(new) == 1 or own[-1].step == new.step):
                    own[-1] = range(own[-1].start, new[-1] + 1, own[-1].step)
                else:
                    own.append(new)
        found = (_indices_of(span, part) for _, own in sorted(by_shard.items()) for part in own)
        return [indices for indices in found if indices]


def _indices_of(span: range, wanted: range) -> range:
    """Return the indices at which `span` holds a member of `wanted`, which ascends."""
    low, high = (wanted[0], wanted[-1]) if span.step > 0 else (wanted[-1], wanted[0])
    first, stop = max(0, -((span.start - low) // span.step)), min(len(span), (high - span.start) // span.step + 1)
    # Solve span.start + index * span.step = wanted.start, modulo wanted.step.
    divisor, gap = math.gcd(span.step, wanted.step), wanted.start - span.start
    if gap % divisor:
        return range(0)
    period = wanted.step // divisor
    solution = gap // divisor * pow(span.step // divisor, -1, period)
    return range(first + (solution - first) % period, stop, period)
