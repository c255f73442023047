"""How a build turns examples into shards: what the problem declares, with the caller's settings over it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import get_args

from shardwright.registry.build.settings import Settings
from shardwright.registry.dataset.layout import MAX_SHARDS
from shardwright.registry.errors import UsageError, short_repr
from shardwright.registry.problem import Dealing, Problem
from shardwright.registry.records.compression import Compression


@dataclass(frozen=True)
class Recipe:
    """The manifest keeps this as its `settings`."""

    shards: dict[str, int]
    shard_size: int | None
    dealing: Dealing
    holdout: dict[str, float]
    holdout_key: str | None
    seed: int
    shuffle: bool
    compression: Compression | None
    max_cases: int | None
    max_length: int | None
    dedupe: bool
    pack: int | None
    packed_length: int | None
    packed_spacing: int

    @classmethod
    def of(cls, problem: Problem, settings: Settings) -> Recipe:
        if not isinstance(problem.splits, Mapping) or not problem.splits:
            raise UsageError(
                f'`splits` gives the shards of each split, as in {{"train": 4}}; not {short_repr(problem.splits)}.'
            )
        shards = dict(problem.splits)
        if settings.shards:
            shards[_train(shards)] = settings.shards
        resized = problem.dealing == "by_part" and (settings.shards or settings.shard_size)
        holdout = _holdout(problem, settings)
        recipe = cls(
            shards=shards | {split: 1 for split in holdout if split not in shards},
            shard_size=int(settings.shard_size) if settings.shard_size else None,
            dealing="round_robin" if resized else problem.dealing,
            holdout=holdout,
            holdout_key=settings.holdout_key or problem.holdout_key,
            seed=settings.seed,
            shuffle=problem.shuffle if settings.shuffle is None else settings.shuffle,
            compression=settings.compression,
            max_cases=settings.max_cases,
            max_length=settings.max_length,
            dedupe=settings.dedupe,
            pack=settings.pack,
            packed_length=None if settings.pack else problem.packed_length,
            packed_spacing=problem.packed_spacing,
        )
        recipe._check()
        return recipe

    def _check(self) -> None:
        for split, count in self.shards.items():
            if not isinstance(split, str) or not re.fullmatch(r"\w+", split, re.ASCII):
                raise UsageError(f"{split!r} cannot name a split. Use letters, digits and _.")
            if not isinstance(count, int) or not 1 <= count <= MAX_SHARDS:
                raise UsageError(f"The split {split} needs from 1 to {MAX_SHARDS:,} shards, not {count!r}.")
        if self.dealing not in get_args(Dealing):
            raise UsageError(f"`dealing` is one of {', '.join(get_args(Dealing))}; not {self.dealing!r}.")
        if self.dealing == "across_splits" and (self.shard_size or self.holdout):
            raise UsageError(
                "This problem's splits follow from its numbers of shards, so it takes no shard size or holdout."
            )
        if self.holdout_key and not self.holdout:
            raise UsageError("A holdout key needs a holdout, such as --holdout 0.05.")

    @property
    def train(self) -> str:
        """The split that vocabularies are learnt from, and that others are held out of."""
        return _train(self.shards)

    @property
    def splits_are_coupled(self) -> bool:
        """Whether one split cannot be built without the others."""
        return bool(self.holdout or self.dedupe or self.dealing == "across_splits")

    @property
    def is_redealt(self) -> bool:
        """Whether records can be dealt only once all are known."""
        return bool(self.dedupe or self.shard_size)

    def stream_of(self, split: str) -> str:
        """The split whose generator yields the examples of `split`."""
        return self.train if split in self.holdout or self.dealing == "across_splits" else split

    def lanes(self, split: str) -> int:
        """How many shards the records of `split` are dealt over."""
        if self.dealing == "by_part":
            return 1
        return sum(self.shards.values()) if self.dealing == "across_splits" else self.shards[split]


def _train(shards: Mapping[str, int]) -> str:
    return "train" if "train" in shards else next(iter(shards))


def _holdout(problem: Problem, settings: Settings) -> dict[str, float]:
    asked = problem.holdout if settings.holdout is None else settings.holdout
    holdout = dict(sorted(asked.items())) if isinstance(asked, Mapping) else {"dev": asked}
    if not all(isinstance(share, float) and share > 0 for share in holdout.values()) or sum(holdout.values()) >= 1:
        raise UsageError(f"A holdout's fractions must be above 0, and less than 1 together; not {holdout}.")
    for split in holdout:
        if split == _train(problem.splits) or (split in problem.splits and split not in problem.holdout):
            raise UsageError(
                f"{problem.name} has a {split} split of its own. Hold out another, as in --holdout valid=0.05."
            )
    if lacking := (problem.holdout.keys() & problem.splits.keys()) - holdout.keys():
        split = min(lacking)
        raise UsageError(f"The {split} split of {problem.name} is held out, so the holdout must give its fraction too.")
    return holdout
