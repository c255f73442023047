"""What all formats share: a Problem whose sources, splits and features follow from a user's files."""

from __future__ import annotations

import logging
import math
from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from shardwright.plugins.convert.inputs import (
    Fetched,
    Input,
    Paths,
    by_split,
    check_distinct,
    list_inputs,
    named_sources,
    of_kind,
    rough_size,
)
from shardwright.plugins.convert.layout import with_splits
from shardwright.plugins.convert.rejects import Rejects
from shardwright.plugins.convert.survey import Findings
from shardwright.registry import Context, Feature, Problem, Source, UsageError, storage
from shardwright.registry._util.units import MB
from shardwright.registry.errors import join_truncated
from shardwright.registry.sources import Fetcher

log = logging.getLogger("shardwright")
_SHARD_INPUT = 128 * MB


class _Build:
    """What one build has found out. The copies of its problem share it; workers and fingerprints never see it."""

    __slots__ = ("findings", "inputs", "left_out", "shards")

    def __init__(self) -> None:
        self.inputs: list[Input] = []
        self.left_out: list[Input] = []
        self.shards = {"train": 1}
        self.findings: Findings | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Build, ()


class Converter(Problem):
    format: ClassVar[str]

    paths: Paths
    on_error: Literal["fail", "skip"] = "fail"

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._build = _Build()

    def arrange(self, inputs: list[Input], fetched: Fetched) -> tuple[list[Input], list[Input]]:
        """The files to read, each in its split, and those that are left out."""
        taken, left_out = of_kind(inputs, self.format)
        return with_splits(taken), left_out

    def examine(self, inputs: list[Input], context: Context, rejects: Rejects) -> Findings:
        """Read everything once."""
        raise NotImplementedError

    def input_paths(self) -> dict[str, list[str]]:
        return by_split(self.paths)

    @property
    def sources(self) -> dict[str, Source]:
        return {name: source for name, (_, source) in named_sources(self.input_paths()).items()}

    @property
    def splits(self) -> dict[str, int]:
        return self._build.shards

    def before_build(self, fetcher: Fetcher) -> None:
        sources = named_sources(self.input_paths())
        fetched = fetcher.fetch({name: source for name, (_, source) in sources.items()}, dataset=self.name)
        listed = list_inputs(sources, fetched)
        check_distinct(listed)
        self._build = build = _Build()
        build.inputs, build.left_out = self.arrange(listed, fetched)
        found = sorted({one.split for one in build.inputs} - {""}, key=lambda split: (split != "train", split))
        sizes = {split: rough_size([one for one in build.inputs if one.split == split], fetched) for split in found}
        build.shards = {split: max(1, math.ceil(size / _SHARD_INPUT)) for split, size in sizes.items()}
        if unknown := [split for split in found if split not in self.splits]:
            raise UsageError(f"Some files are of the split {unknown[0]}, which the `splits` of {self.name} lack.")

    def findings(self, context: Context, writes_rejects: bool = True) -> Findings:
        build = self._build
        if build.findings is None:
            if build.left_out:
                names = join_truncated((one.name for one in build.left_out), 3)
                log.warning("Leaving out files that are not named like %s: %s.", self.format, names)
            location = storage.join(context.data_dir, f"{context.name}.rejects.jsonl") if writes_rejects else None
            with Rejects(self.on_error == "skip", location) as rejects:
                build.findings = self.examine(build.inputs, context, rejects)
        return build.findings

    def describe(self, context: Context) -> Mapping[str, Feature]:
        return self.findings(context).features

    def parts(self, split: str, context: Context) -> list[dict[str, Any]]:
        return self.findings(context).parts.get(split, [])
