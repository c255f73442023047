"""The base class of all formats."""

from __future__ import annotations

import copy
import logging
import math
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Literal

from shardwright.plugins.convert.first_pass import Findings
from shardwright.plugins.convert.inputs.files import (
    Fetched,
    InputFile,
    Paths,
    check_distinct,
    estimate_size,
    group_by_split,
    list_inputs,
    make_sources,
    select_format,
)
from shardwright.plugins.convert.inputs.splits_and_labels import assign_splits
from shardwright.plugins.convert.rows.rejects import RejectLog
from shardwright.registry import Context, Dataset, Feature, Problem, Source, UsageError, plugin_api
from shardwright.registry.plugin_api import join_truncated
from shardwright.registry.sources import Fetcher

log = logging.getLogger("shardwright")
_INPUT_PER_SHARD = 128 * 2**20
# Options that version 0.1 did not have. At their defaults they are not hashed, so that its builds stay current.
_ADDED_OPTIONS = (
    *("classes", "masks", "sample_rate", "label_names", "nested", "unlabelled"),
    *("eos", "bos", "special_tokens", "chat", "train_on"),
)


class _BuildState:
    """What one build has learned about its input. Copies of the problem share it; it is not pickled or hashed."""

    __slots__ = ("findings", "ignored", "inputs", "models", "shards")

    def __init__(self) -> None:
        self.inputs: list[InputFile] = []
        self.ignored: list[InputFile] = []
        self.shards = {"train": 1}
        self.models: dict[str, str] = {}  # The zip of each model that is a vocabulary.
        self.findings: Findings | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _BuildState, ()


class Converter(Problem):
    """A Problem whose sources, splits and features come from the user's files.

    `paths` is a path, a list of paths, or a dict of either by split. With `on_error="skip"`, bad rows are listed in
    NAME.rejects.jsonl instead of stopping the build.
    """

    format: ClassVar[str]
    options_naming_sources = ("paths",)

    paths: Paths
    on_error: Literal["fail", "skip"] = "fail"

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._build = _BuildState()

    def arrange(self, inputs: list[InputFile], fetched: Fetched) -> tuple[list[InputFile], list[InputFile]]:
        """Return the files to read, each assigned to a split, and the files to ignore."""
        selected, ignored = select_format(inputs, self.format)
        return assign_splits(selected), ignored

    def examine(self, inputs: list[InputFile], context: Context, rejects: RejectLog) -> Findings:
        """Run the first pass: read all the input, report bad rows to `rejects`, and infer the features."""
        raise NotImplementedError

    def find_corrections(self, inputs: list[InputFile], fetched: Fetched) -> list[str]:
        """Describe the values in the input that version 0.1 may have stored wrongly."""
        return []

    def warn_about_corrections(self, dataset: Dataset, fetcher: Fetcher) -> None:
        """Warn if a build that is current was made by version 0.1, and may hold values that it got wrong."""
        if dataset.manifest.format == 1:
            self.before_build(fetcher)
            fetched = fetcher.fetch(self.sources, dataset=self.name)
            if found := self.find_corrections(self._build.inputs, fetched):
                log.warning(
                    "%s was built by an older version, which could change %s. --force builds it again.",
                    dataset.name,
                    join_truncated(found),
                )

    def generate_data(self, *args: Any, **settings: Any) -> Any:
        """Build the dataset unless it is current, and open it. See `Problem.generate_data`."""
        problem = copy.copy(self)
        problem.holdout_key = settings.get("holdout_key") or self.holdout_key  # Its column must be read.
        dataset = Problem.generate_data(problem, *args, **settings)
        if dataset:
            given = settings | dict(zip(("data_dir", "tmp_dir"), args, strict=False))
            problem.warn_about_corrections(dataset, plugin_api.Settings.of(**given).fetcher)
        return dataset

    def option_values(self) -> dict[str, Any]:
        """Return the value of each option, except for the added ones that are at their defaults."""
        declared = self.declared_options()
        values = super().option_values().items()
        return {name: value for name, value in values if name not in _ADDED_OPTIONS or value != declared[name].default}

    def input_paths(self) -> dict[str, list[str]]:
        """Return the given paths by split, with "" for those that have none yet."""
        return group_by_split(self.paths)

    @property
    def sources(self) -> dict[str, Source]:
        """A source for each path."""
        return {name: source for name, (_, source) in make_sources(self.input_paths()).items()}

    @property
    def splits(self) -> dict[str, int]:
        """The number of shards in each split, known once `before_build` has run."""
        return self._build.shards

    def before_build(self, fetcher: Fetcher) -> None:
        """Fetch and list the files, and derive the splits from them."""
        sources = make_sources(self.input_paths())
        fetched = fetcher.fetch({name: source for name, (_, source) in sources.items()}, dataset=self.name)
        listed = list_inputs(sources, fetched)
        check_distinct(listed)
        self._build = build = _BuildState()
        build.inputs, build.ignored = self.arrange(listed, fetched)
        found = sorted({file.split for file in build.inputs} - {""}, key=lambda split: (split != "train", split))
        sizes = {
            split: estimate_size([file for file in build.inputs if file.split == split], fetched) for split in found
        }
        build.shards = {split: max(1, math.ceil(size / _INPUT_PER_SHARD)) for split, size in sizes.items()}
        if unknown := [split for split in found if split not in self.splits]:
            raise UsageError(
                f"Some files belong to the split {unknown[0]}, which is not in the `splits` of {self.name}."
            )

    def explain_ignored(self, files: list[InputFile]) -> None:
        """Warn about the files that were found but are not read."""
        names = join_truncated((file.name for file in files), 3)
        log.warning("Ignoring files whose names do not match the format %s: %s.", self.format, names)

    def findings(self, context: Context, is_dry_run: bool = False) -> Findings:
        """Return the result of the first pass, running it on first use."""
        build = self._build
        if build.findings is None:
            if build.ignored:
                self.explain_ignored(build.ignored)

            def examine(context: Context) -> tuple[Findings, RejectLog]:
                rejects = RejectLog(self.on_error == "skip", is_listed=not is_dry_run)
                return self.examine(build.inputs, context, rejects), rejects

            if context.incremental:  # `examine` keeps a result for each file.
                build.findings, rejects = examine(context)
            else:  # The tasks of a job array find what --prepare has worked out.
                build.findings, rejects = context.cached(["findings", build.inputs, is_dry_run], examine)
            rejects.report(context)
        return build.findings

    def _list_unread(self, context: Context, read: Iterable[InputFile]) -> list[str]:
        """List the other input files. Unless some part names them, a change to one rebuilds every incremental part."""
        files = list(read)
        origins, used = {file.origin for file in files}, {file.source for file in files}
        sources = {name: context.files[name].paths for name in make_sources(self.input_paths())}
        # A source of one file may be an archive, whose members have other paths.
        partly_read = (paths for name, paths in sources.items() if len(paths) > 1 or name not in used)
        return [path for paths in partly_read for path in paths if path not in origins]

    def describe(self, context: Context) -> Mapping[str, Feature]:
        """Return the inferred features."""
        return self.findings(context).features

    def parts(self, split: str, context: Context) -> list[dict[str, Any]]:
        """Return the parts that the first pass divided a split into."""
        return self.findings(context).parts.get(split, [])
