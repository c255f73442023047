"""The order of one source: which example its n-th draw is, computed directly from n.

Saved states depend on every constant here, and tests/promises pins the results. The hash is our own because NumPy does
not promise that its generators keep their streams.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from shardwright.registry._util.hashes import json_sha256
from shardwright.registry.records.columns import Array

_ROUNDS = 8
_MIN_SIDE = 4  # A smaller grid would favour some orders of a tiny source.
_SHIFTS = np.array([30, 27, 31], np.uint64)
_MULTIPLIERS = np.array([0xBF58476D1CE4E5B9, 0x94D049BB133111EB], np.uint64)
_ROUND_OFFSETS = np.arange(1, _ROUNDS + 1, dtype=np.uint64)[:, None] * np.uint64(0x9E3779B97F4A7C15)


def derive_key(*parts: int | str) -> int:
    """Hash some values to a 64-bit key."""
    return int(json_sha256(parts)[:16], 16)


def permute(positions: Array, size: int, keys: Array | int) -> Array:
    """Map positions in range(size) through the bijection that a key selects. Each position may have its own key.

    This is a Feistel network over a near-square grid of at least `size` cells. A result beyond `size` goes through it
    again (cycle walking), which keeps it a bijection.
    """
    height = max(math.isqrt(size), _MIN_SIDE)
    width = max(-(-size // height), _MIN_SIDE)
    sides = np.array([height, width], np.uint64)
    values = positions.astype(np.uint64)
    round_keys = _scramble(np.broadcast_to(np.asarray(keys, np.uint64), values.shape) + _ROUND_OFFSETS)
    todo = np.arange(len(values))
    while len(todo):
        left, right = np.divmod(values[todo], sides[1])
        for number, key in enumerate(round_keys[:, todo]):
            left, right = right, (left + _scramble(right + key)) % sides[number % 2]
        values[todo] = left * sides[1] + right
        todo = todo[values[todo] >= size]
    return values.astype(np.int64)


def _scramble(values: Array) -> Array:
    """Hash each uint64 to 63 bits, with SplitMix64's finalizer. The spare bit lets a caller add without overflow."""
    values = (values ^ (values >> _SHIFTS[0])) * _MULTIPLIERS[0]
    values = (values ^ (values >> _SHIFTS[1])) * _MULTIPLIERS[1]
    scrambled: Array = (values ^ (values >> _SHIFTS[2])) >> np.uint64(1)
    return scrambled


def shuffle_fully(draws: Array, size: int, key: int) -> Array:
    """Return the example of each draw, where every epoch is a new permutation of all `size` examples."""
    epochs, offsets = np.divmod(draws, size)
    return permute(offsets, size, _scramble(epochs.astype(np.uint64) ^ np.uint64(key)))


class WindowedShuffle:
    """An order that shuffles the shards in each epoch, and then the examples of `window` shards at a time."""

    def __init__(self, shards: Sequence[range], window: int) -> None:
        self._starts, self._steps, self._sizes = np.array([(s.start, s.step, len(s)) for s in shards], np.int64).T
        self._size, self._window = int(self._sizes.sum()), window

    def __call__(self, draws: Array, key: int) -> Array:
        """Return the example of each draw."""
        epochs, offsets = np.divmod(draws, self._size)
        examples = np.empty_like(draws)
        for epoch in np.unique(epochs).tolist():
            examples[epochs == epoch] = self._shuffle_epoch(offsets[epochs == epoch], derive_key(key, epoch))
        return examples

    def _shuffle_epoch(self, offsets: Array, key: int) -> Array:
        shards = _shuffle_range(len(self._sizes), key)
        bounds = np.concatenate([[0], np.cumsum(self._sizes[shards])])
        window_bounds = np.append(bounds[: -1 : self._window], self._size)
        windows = np.searchsorted(window_bounds, offsets, "right") - 1
        for window in np.unique(windows).tolist():
            start, stop = window_bounds[window : window + 2].tolist()
            inside = windows == window
            offsets[inside] = start + permute(offsets[inside] - start, stop - start, derive_key(key, window))
        slots = np.searchsorted(bounds, offsets, "right") - 1
        examples: Array = self._starts[shards[slots]] + (offsets - bounds[slots]) * self._steps[shards[slots]]
        return examples


@lru_cache(maxsize=256)
def _shuffle_range(size: int, key: int) -> Array:
    return permute(np.arange(size), size, key)
