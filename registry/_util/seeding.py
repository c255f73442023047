"""Seeding the global random generators that users' code draws from."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

from shardwright.registry._util.lazy import np


@contextmanager
def seeded(seed: int | None) -> Iterator[None]:
    """Seed `random` and NumPy for the block, and restore their state afterwards. None leaves them alone."""
    if seed is None:
        yield
        return
    states = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed % 2**32)
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
