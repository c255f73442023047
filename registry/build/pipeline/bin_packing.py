"""Choosing which examples share a row, so that little room is left."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence


def fill_rows(lengths: Sequence[int], capacity: int) -> Iterator[list[int]]:
    """Yield the indices of the examples of each row. Each length is from 1 to `capacity`.

    A row starts with the longest example left, and is filled by solving a subset sum. Best-fit decreasing leaves
    several percent unused where the lengths are alike.
    """
    waiting: dict[int, list[int]] = {}
    for index in reversed(range(len(lengths))):
        waiting.setdefault(lengths[index], []).append(index)
    distinct = sorted(waiting)

    def take(length: int) -> int:
        if len(waiting[length]) == 1:
            del distinct[bisect_left(distinct, length)]
        return waiting[length].pop()

    while distinct:
        first = take(distinct[-1])
        yield [first, *map(take, _choose_lengths(distinct, waiting, capacity - lengths[first], capacity // 1000))]


def _choose_lengths(distinct: list[int], waiting: Mapping[int, list[int]], room: int, slack: int) -> list[int]:
    """Return lengths whose sum is within `slack` of `room`, or else as near as can be. Long ones are preferred."""
    sums, within = 1, (2 << room) - 1  # Bit n of `sums` says whether the lengths so far can add up to n.
    steps: list[tuple[int, int]] = []
    for at in reversed(range(bisect_right(distinct, room))):
        length = distinct[at]
        for _ in range(min(len(waiting[length]), room // length)):
            steps.append((length, sums))
            sums |= (sums << length) & within
        if sums.bit_length() > room - slack:
            break
    total, chosen = sums.bit_length() - 1, []
    for length, before in reversed(steps):
        if not before >> total & 1:
            chosen.append(length)
            total -= length
    return chosen
