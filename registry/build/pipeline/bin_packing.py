"""Choosing which examples share a row, so that little room is left."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence

_LEFT_TO_CHOOSE = 4  # A row takes the longest examples until it has room for no more than this many.
_PAIRS_TRIED = 16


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
        row = [take(distinct[-1])]
        room = capacity - lengths[row[0]]
        while distinct and room > _LEFT_TO_CHOOSE * distinct[-1]:
            room -= distinct[-1]
            row.append(take(distinct[-1]))
        chosen = _find_exact_pair(distinct, waiting, room) or _solve_subset_sum(
            distinct, waiting, room, capacity // 1000
        )
        yield [*row, *map(take, chosen)]


def _find_exact_pair(distinct: list[int], waiting: Mapping[int, list[int]], room: int) -> list[int]:
    """Return two lengths that add up to `room`, if a short search finds them. It saves most of the subset sums."""
    end = bisect_left(distinct, room)
    if waiting.get(room):
        return [room]
    for length in reversed(distinct[max(0, end - _PAIRS_TRIED) : end]):
        if 2 * length > room and waiting.get(room - length):
            return [length, room - length]
    return []


def _solve_subset_sum(distinct: list[int], waiting: Mapping[int, list[int]], room: int, slack: int) -> list[int]:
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
