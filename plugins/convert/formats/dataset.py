"""A build as the input: `dataset:NAME`, or the paths of its shards. Its manifest gives the features."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

from shardwright.plugins.convert.columns.tokens import TokenOptions
from shardwright.plugins.convert.table import Table
from shardwright.registry import Dataset, Derived, Error, Feature, Label, Source, Text, UsageError, plugin_api
from shardwright.registry.plugin_api import did_you_mean, join_truncated, storage
from shardwright.registry.sources import Fetcher

log = logging.getLogger("shardwright")
PREFIX = "dataset:"


class ConvertedDataset(Derived):
    """Made from another dataset."""

    columns: list[str] = []
    label_names: dict[str, list[str]] = {}
    tokenize: list[str] = []
    vocab_size: int = Table.vocab_size
    vocab: dict[str, str] = {}
    eos: str | None = None
    bos: bool | str = False
    special_tokens: Literal["text", "parse"] | None = None
    shards: dict[str, list[str]] = {}  # The parent's files that each split is made from, unless those are all.

    def __init__(self, parent: Source, **options: Any) -> None:
        super().__init__(**options)
        vars(self)["sources"] = {"parent": parent}

    def before_build(self, fetcher: Fetcher) -> None:
        """Add the vocabularies to the sources."""
        super().before_build(fetcher)
        options = self._token_options
        vars(self)["sources"] = {**self.sources, **options.make_sources(options.gather_models(fetcher))}

    @property
    def _token_options(self) -> TokenOptions:
        return TokenOptions(self.vocab, self.vocab_size, self.eos, self.bos, self.special_tokens)

    @property
    def _shard_files(self) -> dict[str, list[str]]:  # type: ignore[override]
        return self.shards

    def _change_features(self, parent: Dataset, name: str) -> dict[str, Feature | None]:
        tokenized = list(dict.fromkeys([*self.tokenize, *filter(None, self.vocab)]))
        if not tokenized and (self.vocab or self.vocab_size != Table.vocab_size):
            raise UsageError("A vocabulary needs a column to encode. Specify one with --tokenize COLUMN.")
        features, named = parent.features, [*tokenized, *self.label_names]
        for column in [*self.columns, *named]:
            if column not in features:
                hint = did_you_mean(column, features)
                raise UsageError(f"{parent.name} has no feature {column!r}.{hint} It has {join_truncated(features)}.")
        changes: dict[str, Feature | None] = {c: None for c in features if self.columns and c not in self.columns}
        if left_out := [column for column in named if column in changes]:
            raise UsageError(f"--columns leaves out {left_out[0]!r}, which another flag names. Add it to --columns.")
        for column, new in self._token_options.make_features(tokenized, (), name).items():
            if type(old := features[column]) is not Text:
                raise UsageError(f"--tokenize needs text, but {column!r} of {parent.name} is a {type(old).__name__}.")
            changes[column] = Text(new.vocab, bos=bool(self.bos), prefix=old.prefix, default=old.default)
        for column, names in self.label_names.items():
            old = features[column]
            changes[column] = dataclasses.replace(old, names=tuple(names)) if type(old) is Label else Label(names)
        return changes


def find_named_dataset(paths: Mapping[str, list[str]], options: dict[str, Any]) -> ConvertedDataset | None:
    """Return the problem that converts `dataset:NAME`, or None if the paths name no dataset."""
    given = [path for each in paths.values() for path in each]
    if not any(path.startswith(PREFIX) for path in given):
        return None
    if len(given) > 1 or list(paths) != [""]:
        raise UsageError(
            f"Give {PREFIX}NAME alone: it keeps its own splits, and --split selects some. "
            "To train on several datasets, use registry.mix."
        )
    if "chat" in options:
        raise UsageError(
            "--chat does not apply to a dataset. Pass it when you convert the files. Or convert them with "
            '--type messages=json, and use data.derive(features={"messages": Chat(HuggingFace("hf:NAME"))}).'
        )
    if flag := _find_unsupported(options):
        raise UsageError(f"{flag} does not apply to a dataset. To change its values, use data.derive(function).")
    return ConvertedDataset(Source(dataset=given[0].removeprefix(PREFIX)), **options)


def find_dataset_of_shards(paths: Mapping[str, list[str]], options: dict[str, Any]) -> ConvertedDataset | None:
    """Return the problem that converts TFRecord files by their manifest, or None if they have none in common."""
    targets = {}
    with suppress(Error):  # Reading them as plain TFRecord files will say what is wrong.
        targets = {split: plugin_api.Target.of_files(each) for split, each in paths.items()}
    builds = [target.dataset for target in targets.values() if target.dataset]
    if len(builds) != len(paths) or len({(one.data_dir, one.name) for one in builds}) != 1:
        return None
    if (parent := builds[0]).manifest.adopted:
        return None
    if flag := _find_unsupported(options):
        log.warning("With %s, the manifest of %s is not used, so labels and tokens are plain ids.", flag, parent.name)
        return None
    shards: dict[str, list[str]] = {}
    for named, target in targets.items():
        for split, files in target.splits.items():
            shards.setdefault(named or split, []).extend(map(storage.basename, files))
    whole = {name: [shard.file for shard in split.shards] for name, split in parent.manifest.splits.items()}
    source = Source(dataset=parent.name, data_dir=parent.data_dir)
    return ConvertedDataset(source, **options, shards={} if shards == whole else shards)


def _find_unsupported(options: dict[str, Any]) -> str | None:
    others = [name for name in options if name not in ConvertedDataset.declared_options()]
    return "--" + ("type" if others[0] == "types" else others[0].replace("_", "-")) if others else None
