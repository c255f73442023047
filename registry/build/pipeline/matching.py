"""Finding the first record that shares each key of each record, with no task that holds all keys.

Records come in numbered blocks, each of one split. The task of a block sorts its distinct keys into ranges, the task of
a range finds the first holder of each key, and the task of a block collects the answers. The result depends on neither
the blocks nor the ranges. A key that a block repeats is sent once, so a million copies cannot swamp one range.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

from shardwright.registry._util.lazy import np
from shardwright.registry.build.execution.runner import Runner
from shardwright.registry.build.execution.spool import Sections
from shardwright.registry.build.execution.tasks import run_tasks
from shardwright.registry.build.job import Job
from shardwright.registry.records.columns import Array

A = TypeVar("A")
R = TypeVar("R")
NO_PLACE = 2**63 - 1  # A record's place is its block's number and its row there, in one integer that sorts by both.
_ROW_BITS = 32
_KEY_SIZE = 32  # The share of a task's buffer that one key takes while a range is sorted.


class Firsts(NamedTuple):
    """For each key of a block's records, the place of the first other record that has it, or NO_PLACE."""

    earlier: Array  # In the same split.
    elsewhere: Array  # In any other split. Only records of train have one.


def to_places(block: int, rows: Array) -> Array:
    """Return the places of a block's rows."""
    return rows.astype(np.int64) + (block << _ROW_BITS)


def from_places(places: Array) -> tuple[Array, Array]:
    """Return the block and the row of each place."""
    return places >> _ROW_BITS, places & (2**_ROW_BITS - 1)


def group_rows(destinations: Array, count: int) -> list[Array]:
    """Return the rows that go to each of `count` destinations, in their order."""
    order = np.argsort(destinations.astype(np.min_scalar_type(count)), kind="stable")  # A radix sort, if it is narrow.
    return np.split(order, np.cumsum(np.bincount(destinations, minlength=count))[:-1])


def run_once(title: str, stage: Callable[[Job, Runner, A], R], job: Job, runner: Runner, argument: A) -> R:
    """Run a stage of several steps, and save its outcome as a task's.

    The steps' tasks depend on the workers and the memory, so a build that resumes with others would run them again,
    perhaps after their input has been deleted.
    """

    def whole_stage(job: Job, named: tuple[str, A]) -> R:
        return stage(job, runner, named[1])

    return run_tasks(title, whole_stage, job, [(title, argument)], None)[0]


def count_ranges(job: Job, keys: int) -> int:
    """Return how many ranges to divide so many keys into."""
    return max(1, math.ceil(keys * _KEY_SIZE / job.buffer_size), min(job.workers, keys // 2**18))


def spool_keys(job: Job, keys: Array, ranges: int) -> Sections:
    """Save a block's keys, which have a row for each record. They are uint64 or digests; zeros match nothing."""
    distinct, slots, inverse = np.unique(keys.ravel(), return_index=True, return_inverse=True)
    sent = np.flatnonzero(distinct != np.zeros((), keys.dtype))
    # Mixed, since a filter's keys may be far from uniform.
    mixed = distinct.view("<u8")[:: keys.itemsize // 8][sent] * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)
    groups = (sent[rows] for rows in group_rows(mixed.astype(np.int64) % ranges, ranges))
    slots = slots.astype(np.uint32)  # A slot is a position in the flattened keys.
    leaders = slots[inverse]
    repeats = np.flatnonzero((leaders != np.arange(keys.size)) & (keys.ravel() != np.zeros((), keys.dtype)))

    def sections() -> Iterator[object]:
        yield keys.shape, repeats.astype(np.uint32), leaders[repeats]
        yield from ((distinct[group], slots[group], keys.shape[1]) for group in groups)

    return job.spool.put_sections(sections())


def match_keys(job: Job, runner: Runner, keys: list[Sections], splits: list[str], size: int) -> list[Sections]:
    """Run the task of each range. `splits` has that of each block; the blocks of a split must be together."""
    numbers = [-1 if split == job.plan.train else splits.index(split) for split in splits]
    task = partial(match_range, keys=keys, splits=numbers)
    return run_tasks("matching keys", task, job, range(keys[0].length - 1), runner, size)


def match_range(job: Job, number: int, keys: list[Sections], splits: list[int]) -> Sections:
    """The task that finds the first holders of the keys in one range. It saves a section for each block."""
    sent = [job.spool.get_section(file, 1 + number) for file in keys]
    values, slots = (np.concatenate([one[column] for one in sent]) for column in (0, 1))
    blocks, width = np.repeat(np.arange(len(sent)), [len(one[0]) for one in sent]), sent[0][2]
    del sent
    order = np.argsort(values, kind="stable")
    values = values[order]
    is_new = np.append(True, values[1:] != values[:-1])[: len(values)]
    is_shared = ~(is_new & np.append(is_new[1:], True))
    del values
    order, is_new = order[is_shared], is_new[is_shared]
    blocks, slots = blocks[order], slots[order]
    places, own = (blocks << _ROW_BITS) + slots // width, np.array(splits, np.int32)[blocks]
    is_first = is_new | (own != np.roll(own, 1))
    earlier = np.where(is_first, NO_PLACE, places[is_first][np.cumsum(is_first) - 1])
    outside_train = np.minimum.reduceat(np.where(own < 0, NO_PLACE, places), np.flatnonzero(is_new))
    elsewhere = np.where(own < 0, outside_train[np.cumsum(is_new) - 1], NO_PLACE)
    return job.spool.put_sections(
        (slots[rows], earlier[rows], elsewhere[rows]) for rows in group_rows(blocks, len(keys))
    )


def read_firsts(job: Job, block: int, keys: Sections, matched: Sequence[Sections]) -> Firsts:
    """Collect what the ranges found for one block, in the shape of its keys."""
    shape, repeats, leaders = job.spool.get_section(keys, 0)
    earlier, elsewhere = np.full((2, math.prod(shape)), NO_PLACE)
    for file in matched:
        slots, *found = job.spool.get_section(file, block)
        earlier[slots], elsewhere[slots] = found
    in_block = np.where(leaders // shape[1] < repeats // shape[1], to_places(block, leaders // shape[1]), NO_PLACE)
    earlier[repeats], elsewhere[repeats] = np.minimum(earlier[leaders], in_block), elsewhere[leaders]
    return Firsts(earlier.reshape(shape), elsewhere.reshape(shape))
