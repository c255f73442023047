"""Builds whose shards are not ours: those that a problem writes itself, and those that are in data_dir already."""

from __future__ import annotations

import dataclasses
import logging
import os
from contextlib import closing

from shardwright.registry import storage
from shardwright.registry._util.hashes import file_sha256
from shardwright.registry.build.adopt import describe_shards
from shardwright.registry.build.execution.local import LocalRunner
from shardwright.registry.build.pipeline.generate import seeded
from shardwright.registry.build.pipeline.pack import stored_features
from shardwright.registry.build.plan import Plan
from shardwright.registry.build.recipe import Recipe
from shardwright.registry.build.resolve import Preparation
from shardwright.registry.build.settings import Settings
from shardwright.registry.dataset.layout import Layout
from shardwright.registry.dataset.manifest import Manifest
from shardwright.registry.errors import DataError, Error, UsageError, wrap_user_errors

log = logging.getLogger("shardwright")


def write_own_shards(prepared: Preparation) -> tuple[Manifest, dict[str, str]]:
    """Let the problem fill a folder in the staging. Gives the manifest, and where each file waits."""
    plan, job = prepared.plan, prepared.job
    if unusual := _unusual_settings(plan) + (["splits"] if plan.settings.splits else []):
        raise UsageError(f"{plan.name} writes its shards itself, so it takes no {', '.join(unusual)}.")
    folder = storage.join(job.staging, "own")
    storage.delete_folder(folder)
    if not storage.is_remote(folder):
        os.makedirs(folder)
    assert job.problem is not None
    with wrap_user_errors(f"write_shards of {plan.name}"), seeded(plan.recipe.seed):
        job.problem.write_shards(folder, job.context())
    try:
        with closing(LocalRunner(plan.settings)) as runner:
            manifest = describe_shards(Layout(folder, plan.name), plan.empty_manifest(), job.features, runner)
    except DataError as error:
        raise DataError(f"The shards that {plan.name} wrote cannot be used: {error}") from None
    staged = {name: storage.join(folder, name) for name, size in storage.listing(folder).items() if size is not None}
    others = staged.keys() - {shard.file for shard in manifest.shards} - manifest.vocabularies.keys()
    files = {name: {"sha256": file_sha256(staged[name])} for name in sorted(others)}
    return dataclasses.replace(manifest, files=files), staged


def adopt_existing(plan: Plan) -> Manifest:
    """The manifest for a complete set of shards that other software, such as tensor2tensor, left in data_dir."""
    try:
        if unusual := _unusual_settings(plan):
            raise DataError(f"they may not have the {', '.join(unusual)} that you ask for")
        base = dataclasses.replace(plan.empty_manifest(), adopted=True, fingerprint={})
        with closing(LocalRunner(plan.settings)) as runner:
            manifest = describe_shards(plan.layout, base, stored_features(plan.features, plan.recipe), runner)
        if missing := [split for split in plan.splits if split not in manifest.splits]:
            raise DataError(f"the set is incomplete, without the {' and '.join(missing)} split")
    except DataError as error:
        raise Error(
            f"{plan.layout.data_dir} holds shards of {plan.name} that no build of ours made, and "
            f"{str(error).rstrip('.')}. --force replaces them; to keep them, choose another --data-dir or --name."
        ) from None
    log.warning("Adopted the shards of %s that were in %s. --force builds them anew.", plan.name, plan.layout.data_dir)
    return manifest


def _unusual_settings(plan: Plan) -> list[str]:
    """The settings that would shape the records differently from a plain build."""
    plain = dataclasses.asdict(Recipe.of(plan.problem, Settings(seed=plan.recipe.seed)))
    return [name for name, value in dataclasses.asdict(plan.recipe).items() if value != plain[name]]
