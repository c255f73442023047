"""The plan: a problem's declarations, with the caller's settings applied. It reads only its parents' manifests."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Mapping
from typing import Any, cast, get_args

from shardwright.registry import storage
from shardwright.registry._util.hashes import json_sha256
from shardwright.registry.build.filter_setup import check_key_features, collect_filters, describe_filter, filter_sources
from shardwright.registry.build.fingerprint import CodeFingerprint
from shardwright.registry.build.fingerprint.features import check_settings_keep_state
from shardwright.registry.build.incremental.cache import ResultCache
from shardwright.registry.build.settings import Settings, check_flag, check_text
from shardwright.registry.build.vocab_files import VocabOwners, resolve_shared_vocabs
from shardwright.registry.context import AddedFile
from shardwright.registry.dataset.layout import MAX_SHARDS, Layout
from shardwright.registry.dataset.manifest import Dealing, Fingerprint, Manifest, ProblemEntry, RecordSettings
from shardwright.registry.dataset.parents import Parent
from shardwright.registry.derived import Derived, attach_parent, request_values
from shardwright.registry.errors import UsageError, no_such, short_repr, whole_number, wrap_user_errors
from shardwright.registry.features import Feature
from shardwright.registry.features.base import leaves_of
from shardwright.registry.features.schema import check_features, feature_to_json, register_features_in
from shardwright.registry.options import as_json
from shardwright.registry.problem import Problem
from shardwright.registry.sources import Source

_NOT_FOR_TASKS = ("problem", "settings", "features", "vocab_owners", "code", "added_files", "cache", "parents")
# Settings that a manifest leaves out at these defaults, so that builds from before they existed stay current.
_OMITTED_DEFAULTS = {"filters": [], "raw_ids": False, "pack_examples": None, "overlong": "error", "incremental": False}


class Plan:
    """What a build is to make, and how."""

    def __init__(self, problem: Problem, settings: Settings) -> None:
        self.problem, self.settings = problem, settings
        self.vocab_owners: VocabOwners = {}
        self.added_files: dict[str, AddedFile] = {}  # From Context.add_file, by file name.
        with wrap_user_errors(f"Reading what {problem.name} declares"):
            self.layout = Layout(storage.data_dir(settings.data_dir), settings.name or problem.file_stem())
            self.parents = self._find_parents(problem.sources)
            if isinstance(problem, Derived):
                attach_parent(problem, self.parents)
            _check_attributes(problem)
            self._resolve_record_settings(problem, settings)
            self._read_switches(problem)
            self.sources = resolve_sources(problem.sources)
            self.sources |= resolve_sources(filter_sources(self.example_filters))
            self.parents |= self._find_parents(filter_sources(self.example_filters))
            self.features = self.resolve_features(problem.features)
        self._check_filters()
        self._check_incremental()
        self.sources = {name: source for name, source in self.sources.items() if name not in self.parents}
        self.inherited_vocabs: set[str | None] = set()  # The files that are copies of a parent's.
        if isinstance(problem, Derived):
            reads_all_text = any(one.needs_text and not one.feature for one in self.example_filters)
            request_values(problem, filter(None, [self.holdout_key, *self.filter_keys]), reads_all_text)
        for split in settings.splits or ():
            if split not in self.shards:
                raise no_such(problem.name, "split", split, self.shards)
        wanted = self.shards if self.splits_are_coupled else settings.splits or self.shards
        self.splits = [split for split in self.shards if split in wanted]
        self.code = CodeFingerprint(problem)  # Now, before any of the problem's methods can fill a cache.
        self.fingerprint = self._fingerprint()
        self.cache = ResultCache(self)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the caller's objects, which may not pickle. Tasks find what they need of those in their Job."""
        return {name: value for name, value in vars(self).items() if name not in _NOT_FOR_TASKS}

    def _find_parents(self, sources: Mapping[str, Source]) -> dict[str, Parent]:
        return {key: Parent(key, one, self.layout) for key, one in resolve_sources(sources).items() if one.dataset}

    def _resolve_record_settings(self, problem: Problem, settings: Settings) -> None:
        """Set an attribute for each key of `RecordSettings`."""
        if not isinstance(problem.splits, Mapping) or not problem.splits:
            raise UsageError(
                f'`splits` maps each split to its number of shards, as in {{"train": 4}}; '
                f"got {short_repr(problem.splits)}."
            )
        # Vocabularies are trained on this split, and others are held out of it.
        self.train = "train" if "train" in problem.splits else next(iter(problem.splits))
        self.holdout = _resolve_holdout(problem, settings, self.train)
        self.holdout_key = settings.holdout_key or problem.holdout_key
        self.shards = dict(problem.splits) | ({self.train: settings.shards} if settings.shards else {})
        self.shards |= {split: 1 for split in self.holdout if split not in self.shards}
        self.shard_size = int(settings.shard_size) if settings.shard_size else None
        is_resharded = problem.dealing == "by_part" and (settings.shards or settings.shard_size)
        self.dealing: Dealing = "round_robin" if is_resharded else problem.dealing
        self.seed = settings.seed
        self.shuffle = problem.shuffle if settings.shuffle is None else settings.shuffle
        self.compression = settings.compression
        self.max_cases = settings.max_cases
        self.max_length = settings.max_length
        self.dedupe = settings.dedupe
        self.example_filters = collect_filters(problem.example_filters, settings)
        self.filters = [_hide_folders(describe_filter(one)) for one in self.example_filters]
        self.filter_keys = tuple(dict.fromkeys(one.feature for one in self.example_filters if one.feature))
        self.pack = settings.pack
        self.pack_examples = settings.pack_examples
        self.overlong = settings.overlong
        self.raw_ids = settings.raw_ids
        self.packed_length = None if settings.pack or settings.pack_examples else problem.packed_length
        self.packed_spacing = problem.packed_spacing
        self.incremental = bool(settings.incremental)
        self._check_record_settings()
        if self.incremental:  # The declared numbers of shards play no part.
            self.dealing, self.shards = "by_part", dict.fromkeys(self.shards, 1)

    def _check_record_settings(self) -> None:
        for split, count in self.shards.items():
            if not isinstance(split, str) or not re.fullmatch(r"\w+", split, re.ASCII):
                raise UsageError(f"{split!r} cannot name a split. Use letters, digits and _.")
            if not isinstance(count, int) or not 1 <= count <= MAX_SHARDS:
                raise UsageError(f"The split {split} needs from 1 to {MAX_SHARDS:,} shards, not {count!r}.")
        if self.dealing not in get_args(Dealing):
            raise UsageError(f"`dealing` must be one of {', '.join(get_args(Dealing))}, not {self.dealing!r}.")
        if self.dealing == "across_splits" and (self.shard_size or self.holdout):
            raise UsageError(
                "This problem's splits follow from its numbers of shards, so it takes no shard size or holdout."
            )
        if self.holdout_key and not self.holdout:
            raise UsageError("A holdout key needs a holdout, such as --holdout 0.05.")

    def _read_switches(self, problem: Problem) -> None:
        """Note which optional behaviour the problem uses. Most of it exists to reproduce T2T's records."""

        def overrides(method: str) -> bool:
            return getattr(type(problem), method) is not getattr(Problem, method)

        self.in_order = problem.in_order
        self.infers_other_features = problem.infer_other_features
        self.has_parts = overrides("parts")
        self.has_describe = overrides("describe")
        self.has_linked_sources = overrides("linked_sources")
        self.has_vocab_text = overrides("vocab_text")
        self.writes_own_shards = overrides("write_shards")

    def _check_filters(self) -> None:
        if self.filters and self.writes_own_shards:
            raise UsageError(
                f"{self.name} writes its own shards, so it takes no filters. Filter a dataset made from it."
            )

    def _check_incremental(self) -> None:
        obstacles = {
            "it sets `in_order`, so each part's examples depend on the parts before it": self.in_order,
            "it writes its own shards": self.writes_own_shards,
            "it spreads each part over the shards of all splits": self.problem.dealing == "across_splits",
        }
        if self.incremental and (why := next(filter(obstacles.get, obstacles), None)):
            raise UsageError(f"{self.name} cannot be built incrementally: {why}. Omit --incremental.")

    def _fingerprint(self) -> Fingerprint:
        """What `describe` returns is left out, since it follows from the code and the sources."""
        features = [[name, feature_to_json(name, feature)] for name, feature in self.features.items()]
        return Fingerprint(
            options=json_sha256(as_json(self.problem.option_values())),
            features=json_sha256(features),
            code=self.code.hash,
        )

    @property
    def name(self) -> str:
        """The stem of the build's files."""
        return self.layout.name

    @property
    def record_settings(self) -> RecordSettings:
        """The settings that shape the records, as the manifest keeps them."""
        values = {key: getattr(self, key) for key in RecordSettings.__annotations__}
        return cast(RecordSettings, {k: v for k, v in values.items() if (k, v) not in _OMITTED_DEFAULTS.items()})

    @property
    def is_packed(self) -> bool:
        """Whether a record holds the ids of several examples."""
        return bool(self.pack or self.pack_examples or self.packed_length)

    @property
    def splits_are_coupled(self) -> bool:
        """Whether one split cannot be built without the others."""
        return bool(self.holdout or self.dedupe or self.filters or self.incremental or self.dealing == "across_splits")

    @property
    def needs_resharding(self) -> bool:
        """Whether records can be assigned to shards only once all are known."""
        return bool(self.dedupe or self.shard_size)

    def generated_by(self, split: str) -> str:
        """The split whose generator yields the examples of `split`."""
        return self.train if split in self.holdout or self.dealing == "across_splits" else split

    def lanes(self, split: str) -> int:
        """The number of shards that the records of `split` go round."""
        if self.dealing == "by_part":
            return 1
        return sum(self.shards.values()) if self.dealing == "across_splits" else self.shards[split]

    def sources_for(self, splits: list[str], among: Mapping[str, Source] | None = None) -> dict[str, Source]:
        """Select the sources that `splits` need, by default from the declared ones."""
        generators = set(map(self.generated_by, splits))
        sources = self.sources if among is None else among
        return {name: source for name, source in sources.items() if source.needed_by(generators)}

    def resolve_features(self, features: Mapping[str, Feature]) -> dict[str, Feature]:
        """Check and register features, and replace each `VocabOf` with the vocabulary that it names."""
        check_features(features)
        check_key_features(self.example_filters, features)
        if self.raw_ids:
            features = {name: feature.with_raw_ids() for name, feature in features.items()}
        for path, leaf in leaves_of(features).items():
            check_settings_keep_state(path, leaf.feature)
        register_features_in(features)
        return resolve_shared_vocabs(features, self.vocab_owners)

    def empty_manifest(self) -> Manifest:
        """Make the part of the manifest that is known before building."""
        problem = self.problem
        about = ProblemEntry(
            name=type(problem).name,
            version=str(problem.version),
            description=problem.description(),
            homepage=problem.homepage,
            citation=problem.citation,
            license=problem.license,
        )
        return Manifest(
            name=self.name,
            problem=about,
            features={},
            splits={},
            compression=self.compression,
            options=_hide_folders(as_json(problem.option_values())),
            settings=self.record_settings,
            fingerprint=self.fingerprint,
            parents={key: parent.entry for key, parent in self.parents.items() if parent.entry},
        )


def resolve_sources(sources: Mapping[str, Source]) -> dict[str, Source]:
    """Check sources and make their paths absolute, since a worker may run in another folder."""
    if not isinstance(sources, Mapping) or not all(isinstance(source, Source) for source in sources.values()):
        raise UsageError(
            f'`sources` maps names to Sources, as in {{"text": Source(path="a.txt")}}; got {short_repr(sources)}.'
        )
    return {
        name: dataclasses.replace(source, path=list(map(storage.normalize, source.paths))) if source.paths else source
        for name, source in sources.items()
    }


def _check_attributes(problem: Problem) -> None:
    for name in ("shuffle", "in_order", "infer_other_features"):
        check_flag(f"`{name}` of {problem.name}", getattr(problem, name))
    for name in ("packed_length", "packed_spacing"):
        whole_number(f"`{name}` of {problem.name}", getattr(problem, name) or 0, least=0)
    check_text(f"`holdout_key` of {problem.name}", problem.holdout_key)
    if not isinstance(problem.holdout, Mapping):
        raise UsageError(
            f'`holdout` maps splits to fractions, as in {{"dev": 0.05}}; got {short_repr(problem.holdout)}.'
        )


def _resolve_holdout(problem: Problem, settings: Settings, train: str) -> dict[str, float]:
    asked = problem.holdout if settings.holdout is None else settings.holdout
    holdout = dict(sorted(asked.items())) if isinstance(asked, Mapping) else {"dev": asked}
    if not all(isinstance(share, float) and share > 0 for share in holdout.values()) or sum(holdout.values()) >= 1:
        raise UsageError(f"A holdout's fractions must be above 0 and add up to less than 1; got {holdout}.")
    for split in holdout:
        if split == train or (split in problem.splits and split not in problem.holdout):
            raise UsageError(
                f"{problem.name} has a {split} split of its own. Hold out another, as in --holdout valid=0.05."
            )
    if omitted := (problem.holdout.keys() & problem.splits.keys()) - holdout.keys():
        split = min(omitted)
        raise UsageError(f"The {split} split of {problem.name} is held out, so the holdout must give its fraction too.")
    return holdout


def _hide_folders(value: Any) -> Any:
    """Cut absolute paths and URLs to their last part: they would tie the manifest to a machine, or leak a password."""
    if isinstance(value, dict):
        return {key: _hide_folders(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_hide_folders, value))
    if isinstance(value, str) and len(value) > 1 and (os.path.isabs(value) or storage.is_remote(value)):
        return ".../" + storage.basename(storage.normalize(value.partition("?")[0]))
    return value
