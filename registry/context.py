"""The context that a problem's methods get."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from shardwright.registry.sources import Files
from shardwright.registry.vocab import Encoder, Vocab


@dataclass(frozen=True)
class Context:
    """What a build gives to a problem's methods: its sources, its vocabularies and the part to generate."""

    files: Mapping[str, Files]  # Each source by name, fetched and checked.
    encoder: Callable[[Vocab], Encoder]  # For a feature's vocabulary that is a file, or is trained on vocab_text.
    name: str  # The stem of the build's files.
    data_dir: str
    tmp_dir: str
    seed: int
    workers: int  # How many processes `write_shards` may start.
    part: Any = None  # In `generator`: one of the values that `parts` returned.
    vocab: Vocab | None = None  # In `vocab_text`: the vocabulary that is being trained.
    skipped: Counter[str] = field(default_factory=Counter)

    def skip(self, reason: str, count: int = 1) -> None:
        """Count examples that are left out. The totals go into the manifest, so keep the reasons few and fixed."""
        if count:
            self.skipped[reason] += int(count)
