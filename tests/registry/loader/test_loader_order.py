"""Each epoch is a permutation, and a mixture keeps to its shares."""

import math
from collections import Counter
from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from shardwright.registry.loader.mixture import Interleaving
from shardwright.registry.loader.order import WindowedShuffle, permute, shuffle_fully

KEYS = st.integers(0, 2**64 - 1)
WEIGHTS = st.lists(st.integers(1, 2**32), min_size=1, max_size=9)


@given(st.integers(1, 3000), KEYS, st.integers(0, 10**9))
def test_each_epoch_is_a_permutation(size, key, epoch):
    examples = shuffle_fully(epoch * size + np.arange(2 * size), size, key).reshape(2, size)
    assert (np.sort(examples) == np.arange(size)).all()
    assert size < 20 or (examples[0] != examples[1]).any()


@given(st.integers(10**6, 2**50), KEYS)
def test_a_huge_source_is_shuffled_without_being_listed(size, key):
    examples = permute(np.arange(size - 1000, size), size, key)
    assert len(set(examples.tolist())) == 1000
    assert 0 <= examples.min() < size / 10 and 0.9 * size < examples.max() < size


def test_every_order_of_a_tiny_source_is_equally_likely():
    orders = Counter(map(tuple, shuffle_fully(np.arange(4 * 24_000), 4, key=1).reshape(-1, 4).tolist()))
    assert len(orders) == 24
    assert sum((count - 1000) ** 2 / 1000 for count in orders.values()) < 50  # Chi-squared at p = 0.001.


def test_neighbours_are_unrelated():
    examples = shuffle_fully(np.arange(100_000), 100_000, key=0)
    for other in (np.arange(100_000), np.roll(examples, 1), np.roll(examples, 317)):
        assert abs(np.corrcoef(examples, other)[0, 1]) < 0.015


@given(st.integers(1, 8), st.integers(8, 200), st.integers(1, 9), st.booleans(), KEYS)
def test_a_windowed_epoch_is_a_permutation_with_few_shards_open(count, size, window, round_robin, key):
    if round_robin:
        shards = [range(first, size, count) for first in range(count)]
    else:
        shards = [range(*bounds) for bounds in pairwise(size * n // count for n in range(count + 1))]
    for epoch in WindowedShuffle(shards, window)(np.arange(2 * size), key).reshape(2, size).tolist():
        assert sorted(epoch) == list(range(size))
        times = [[epoch.index(example) for example in shard] for shard in shards]
        assert max(sum(min(t) <= now <= max(t) for t in times) for now in range(size)) <= window


@given(WEIGHTS, st.integers(0, 10**15))
def test_each_source_is_near_its_share_at_every_position(weights, start):
    interleaving = Interleaving(dict(enumerate(weights)))
    counts = Counter(interleaving.count(start))
    for position, source in enumerate(interleaving.assign(start, 100).tolist(), start + 1):
        counts[source] += 1
        assert counts == Counter(interleaving.count(position))
        for number, weight in enumerate(weights):
            error = abs(counts[number] * sum(weights) - position * weight) / sum(weights)
            assert error <= math.ceil(math.log2(len(weights))) / 2
