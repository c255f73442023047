"""`verify --adopt`: publishing a manifest for others' shards, which stay as they are."""

from __future__ import annotations

import dataclasses

from shardwright.registry import catalog, storage
from shardwright.registry.build.adopt import complete_splits, describe_shards
from shardwright.registry.build.builder import after_build
from shardwright.registry.build.execution.local import LocalRunner
from shardwright.registry.build.pipeline.pack import stored_features
from shardwright.registry.build.plan import Plan
from shardwright.registry.build.publish import publish
from shardwright.registry.build.settings import Settings
from shardwright.registry.dataset.dataset import Dataset
from shardwright.registry.dataset.layout import Layout
from shardwright.registry.dataset.manifest import Manifest, is_plain_name
from shardwright.registry.errors import DataError, UsageError, join_truncated
from shardwright.registry.features import Feature
from shardwright.registry.inspect.shard_names import mixed_sets, sets_of, stem_of
from shardwright.registry.inspect.target import Target
from shardwright.registry.problem import Problem


def adopt_name(layout: Layout, problem: Problem | None, runner: LocalRunner) -> Dataset:
    """The shards that are named like the layout's. They must fit a problem's features, and get its vocabularies."""
    return _adopt(layout, problem, None, runner)


def adopt_files(target: Target, name: str | None, runner: LocalRunner) -> Dataset:
    folders = {file.removesuffix(storage.basename(file)) for file in target.files}
    if len(folders) > 1:
        raise UsageError(
            f"A manifest lists the files of one folder, and these are in {len(folders)}. Move them together, or copy "
            "their records with `shardwright convert`."
        )
    stems = set(map(stem_of, target.files))
    if not (name := name or (stems.pop() if len(stems) == 1 else None)):
        raise UsageError("These files' names give no name for the dataset. Choose one with --name.")
    splits = {split: list(map(storage.basename, files)) for split, files in target.splits.items()}
    if odd := [file for files in splits.values() for file in files if not is_plain_name(file)]:
        raise UsageError(f"A manifest cannot list {odd[0]!r}, since not every system allows that name. Rename it.")
    sets = sets_of(target.files)
    if mixed := next(iter(mixed_sets(sets)), None):
        one, other = mixed
        raise DataError(f"Cannot adopt {name}: it mixes sets of {int(other.total)} and {int(one.total)} shards.")
    if missing := [file for one, files in sets.items() for file in one.missing(set(files))]:
        raise DataError(f"Cannot adopt {name}: the set is incomplete, without {join_truncated(missing)}.")
    # Under a problem's name, `build` would take these shards for that problem's.
    problem = catalog.get(name) if name in catalog.claims() else None
    return _adopt(Layout(storage.normalize(folders.pop()), name), problem, splits, runner)


def _adopt(
    layout: Layout, problem: Problem | None, splits: dict[str, list[str]] | None, runner: LocalRunner
) -> Dataset:
    base, declared = _declared(layout, problem)
    try:
        splits = splits or complete_splits(layout)  # Before the lock, which would make a mistyped folder.
        with storage.locked(layout.work("lock"), f"building {layout.name}"):
            if layout.read():  # A new manifest would vouch for whatever has changed since the old one.
                raise UsageError(f"{layout.manifest} is there already. Verify without --adopt, or delete it first.")
            publish(layout, describe_shards(layout, base, declared, runner, splits, check_values=True), {})
    except DataError as error:
        message = f"Cannot adopt {layout.name} in {layout.data_dir}: {str(error).rstrip('.')}."
        if splits and declared:
            message += " If they are not that problem's, give the files themselves, and another --name."
        raise DataError(message) from None
    dataset = Dataset(layout.name, layout.data_dir)
    after_build(dataset)
    return dataset


def _declared(layout: Layout, problem: Problem | None) -> tuple[Manifest, dict[str, Feature]]:
    if problem is None:
        about = dict.fromkeys(("version", "description", "homepage", "citation", "license"), "")
        return Manifest(layout.name, {"name": layout.name, **about}, features={}, splits={}, adopted=True), {}
    plan = Plan(problem, Settings(data_dir=layout.data_dir, name=layout.name))
    base = dataclasses.replace(plan.empty_manifest(), adopted=True, fingerprint={})
    return base, stored_features(plan.features, plan.recipe)
