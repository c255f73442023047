"""Counting the values that change as they are stored, so that a build can warn of each kind of change once."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

log = logging.getLogger("shardwright")

Changes = Counter[tuple[str, str]]  # The number of values, by feature and description.
_current: ContextVar[Changes | None] = ContextVar("changes", default=None)


def report_change(name: str, description: str, count: int = 1) -> None:
    """Count values of the feature `name` that will not read back as they were given. Outside a build, do nothing.

    `description` follows "in 3 values of 'NAME', ". It says what changed and how to avoid that, and names no single
    value, since the build warns once for each distinct description.
    """
    if count and (changes := _current.get()) is not None:
        changes[name, description] += int(count)


@contextmanager
def counting_changes(changes: Changes) -> Iterator[None]:
    """Add what this thread reports inside the block to `changes`."""
    token = _current.set(changes)
    try:
        yield
    finally:
        _current.reset(token)


def warn_of_changes(dataset: str, changes: Changes) -> None:
    """Log one warning for each feature and kind of change."""
    for (name, description), count in sorted(changes.items()):
        log.warning("%s: in %s of %r, %s", dataset, "1 value" if count == 1 else f"{count:,} values", name, description)
