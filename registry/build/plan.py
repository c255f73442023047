"""What a build is asked to make. Working this out reads no source and writes nothing."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping
from typing import Any

from shardwright.registry import storage
from shardwright.registry._util.hashes import json_sha256
from shardwright.registry.build.fingerprint import code_hash
from shardwright.registry.build.recipe import Recipe
from shardwright.registry.build.settings import Settings
from shardwright.registry.build.vocabs import Lenders, with_real_vocabs
from shardwright.registry.dataset.layout import Layout
from shardwright.registry.dataset.manifest import Manifest
from shardwright.registry.errors import UsageError, no_such, short_repr, wrap_user_errors
from shardwright.registry.features import Feature
from shardwright.registry.features.schema import check_features, feature_to_json, register_feature
from shardwright.registry.options import as_json
from shardwright.registry.problem import Problem
from shardwright.registry.sources import Source


class Plan:
    def __init__(self, problem: Problem, settings: Settings) -> None:
        self.problem, self.settings = problem, settings
        self.lenders: Lenders = {}
        with wrap_user_errors(f"Reading what {problem.name} declares"):
            self.layout = Layout(storage.data_dir(settings.data_dir), settings.name or problem.file_stem())
            self.recipe = Recipe.of(problem, settings)
            self.sources = checked_sources(problem.sources)
            self.features = self.checked_features(problem.features)
        known = self.recipe.shards
        for split in settings.splits or ():
            if split not in known:
                raise no_such(problem.name, "split", split, known)
        whole = not settings.splits or self.recipe.splits_are_coupled
        self.splits = [split for split in known if whole or split in (settings.splits or ())]
        self.fingerprint = self._fingerprint()  # Now, before any of the problem's methods can fill a cache.

    @property
    def name(self) -> str:
        return self.layout.name

    def checked_features(self, features: Mapping[str, Feature]) -> dict[str, Feature]:
        check_features(features)
        for feature in features.values():
            register_feature(type(feature))
        return with_real_vocabs(features, self.lenders)

    def sources_for(self, splits: list[str], among: Mapping[str, Source] | None = None) -> dict[str, Source]:
        streams = {self.recipe.stream_of(split) for split in splits}
        sources = self.sources if among is None else among
        return {name: source for name, source in sources.items() if source.needed_by(streams)}

    def _fingerprint(self) -> dict[str, str | None]:
        """What `describe` gives needs no place here: it follows from the code and the sources."""
        features = [[name, feature_to_json(name, feature)] for name, feature in self.features.items()]
        return {
            "options": json_sha256(as_json(self.problem.option_values())),
            "features": json_sha256(features),
            "code": code_hash(self.problem),
        }

    def empty_manifest(self) -> Manifest:
        problem = self.problem
        about = {"name": type(problem).name, "version": str(problem.version), "description": problem.description()}
        about |= {"homepage": problem.homepage, "citation": problem.citation, "license": problem.license}
        return Manifest(
            name=self.name,
            problem=about,
            features={},
            splits={},
            compression=self.recipe.compression,
            options=_without_folders(as_json(problem.option_values())),
            settings=dataclasses.asdict(self.recipe),
            fingerprint=self.fingerprint,
        )


def checked_sources(sources: Mapping[str, Source]) -> dict[str, Source]:
    """With absolute paths, since a worker may run in another folder."""
    if not isinstance(sources, Mapping) or not all(isinstance(source, Source) for source in sources.values()):
        raise UsageError(
            f'`sources` maps names to Sources, as in {{"text": Source(path="a.txt")}}; not {short_repr(sources)}.'
        )
    return {
        name: dataclasses.replace(source, path=list(map(storage.normalize, source.paths))) if source.paths else source
        for name, source in sources.items()
    }


def _without_folders(value: Any) -> Any:
    """Absolute paths and URLs cut to their last part: they would tie the manifest to a machine, or leak a password."""
    if isinstance(value, dict):
        return {key: _without_folders(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_without_folders, value))
    if isinstance(value, str) and len(value) > 1 and (os.path.isabs(value) or storage.is_remote(value)):
        return ".../" + storage.basename(storage.normalize(value.partition("?")[0]))
    return value
