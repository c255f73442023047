"""Adopting shards that other code wrote: scanning them, and writing a manifest for them as they are.

That happens when a build finds them in data_dir, when a problem has a `write_shards` method, and on `verify --adopt`.
"""

from __future__ import annotations

import dataclasses
import logging
import os
from collections import Counter
from collections.abc import Mapping
from contextlib import closing
from functools import partial

from shardwright.registry import catalog, storage
from shardwright.registry._util.hashes import file_sha256
from shardwright.registry._util.seeding import seeded
from shardwright.registry.build.execution.local import LocalRunner, map_files
from shardwright.registry.build.job import Job
from shardwright.registry.build.pipeline.pack import stored_features
from shardwright.registry.build.plan import Plan
from shardwright.registry.build.publish import Staged, notify_plugins, publish
from shardwright.registry.build.settings import Settings
from shardwright.registry.build.vocab_files import VocabFile, add_features, read_vocab
from shardwright.registry.dataset.dataset import Dataset
from shardwright.registry.dataset.layout import Layout
from shardwright.registry.dataset.manifest import FileEntry, Manifest, ProblemEntry, Shard, Split, is_plain_name
from shardwright.registry.errors import DataError, Error, UsageError, join_truncated, wrap_user_errors
from shardwright.registry.features import Feature
from shardwright.registry.features.vocabs import vocabs_of
from shardwright.registry.inspect.scan import infer_features, scan_shard
from shardwright.registry.inspect.shard_names import mixed_sets, sets_of, stem_of
from shardwright.registry.inspect.target import Target
from shardwright.registry.inspect.validate import Validator
from shardwright.registry.problem import Problem
from shardwright.registry.vocab import Vocab

log = logging.getLogger("shardwright")

FilesBySplit = dict[str, list[str]]


def adopt_existing(plan: Plan) -> Manifest:
    """Describe a complete set of shards that other software, such as tensor2tensor, left in data_dir."""
    try:
        if custom := _custom_settings(plan):
            raise DataError(f"they may not have the {', '.join(custom)} that you asked for")
        with closing(LocalRunner(plan.settings)) as runner:
            manifest = _scan(plan.layout, _adopted_manifest(plan), stored_features(plan.features, plan), runner)
        if missing := [split for split in plan.splits if split not in manifest.splits]:
            raise DataError(f"the set is incomplete, without the {' and '.join(missing)} split")
    except DataError as error:
        raise Error(
            f"{plan.layout.data_dir} holds shards of {plan.name} that were not written by Shardwright, and "
            f"{str(error).rstrip('.')}. --force replaces them; to keep them, choose another --data-dir or --name."
        ) from None
    log.warning("Adopted the shards of %s that were in %s. --force rebuilds them.", plan.name, plan.layout.data_dir)
    return manifest


def write_own_shards(job: Job) -> Staged:
    """Have the problem's `write_shards` fill a folder in the work folder, and describe what it wrote."""
    plan = job.plan
    if custom := _custom_settings(plan) + (["splits"] if plan.settings.splits else []):
        raise UsageError(f"{plan.name} writes its shards itself, so it takes no {', '.join(custom)}.")
    folder = storage.join(job.work_dir, "own")
    storage.delete_folder(folder)
    if not storage.is_remote(folder):
        os.makedirs(folder)
    with wrap_user_errors(f"write_shards of {plan.name}"), seeded(plan.seed):
        job.problem_for_task().write_shards(folder, job.context())
    try:
        with closing(LocalRunner(plan.settings)) as runner:
            manifest = _scan(Layout(folder, plan.name), plan.empty_manifest(), job.features, runner)
    except DataError as error:
        raise DataError(f"The shards that {plan.name} wrote cannot be used: {error}") from None
    files = {name: storage.join(folder, name) for name, size in storage.listing(folder).items() if size is not None}
    others = {
        name: FileEntry(sha256=file_sha256(files[name])) for name in sorted(files.keys() - manifest.file_hashes())
    }
    return Staged(dataclasses.replace(manifest, files=others), files)


def adopt_files(target: Target, name: str | None, runner: LocalRunner) -> Dataset:
    """Publish a manifest for some files of one folder, whatever they are called."""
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
    return adopt_shards(Layout(storage.normalize(folders.pop()), name), problem, runner, splits)


def adopt_shards(
    layout: Layout, problem: Problem | None, runner: LocalRunner, files: FilesBySplit | None = None
) -> Dataset:
    """Publish a manifest for `files`, or for the layout's shards. With a problem, they must fit its features."""
    if problem is None:
        about = ProblemEntry(name=layout.name, version="", description="", homepage="", citation="", license="")
        base, declared = Manifest(layout.name, about, features={}, splits={}, adopted=True), {}
    else:
        plan = Plan(problem, Settings(data_dir=layout.data_dir, name=layout.name))
        base, declared = _adopted_manifest(plan), stored_features(plan.features, plan)
    try:
        files = files or _find_complete_splits(layout)  # Before the lock, which would create a mistyped folder.
        with storage.locked(layout.work("lock"), f"building {layout.name}"):
            if layout.read():  # A new manifest would vouch for whatever has changed since the old one.
                raise UsageError(f"{layout.manifest} already exists. Verify without --adopt, or delete it first.")
            publish(layout, Staged(_scan(layout, base, declared, runner, files, check_values=True), {}))
    except DataError as error:
        message = f"Cannot adopt {layout.name} in {layout.data_dir}: {str(error).rstrip('.')}."
        if files and declared:
            message += " If they are not that problem's, give the files themselves, and another --name."
        raise DataError(message) from None
    dataset = Dataset(layout.name, layout.data_dir)
    notify_plugins(dataset)
    return dataset


def _adopted_manifest(plan: Plan) -> Manifest:
    return dataclasses.replace(plan.empty_manifest(), adopted=True, fingerprint={})


def _custom_settings(plan: Plan) -> list[str]:
    """Name the settings that would make the records differ from a plain build's."""
    plain = Plan(plan.problem, Settings(data_dir=plan.layout.data_dir, name=plan.name, seed=plan.seed)).record_settings
    return [name for name, value in plan.record_settings.items() if value != plain.get(name)]


def _find_complete_splits(layout: Layout) -> FilesBySplit:
    totals: dict[str, set[int]] = {}
    on_disk = layout.shards_on_disk()
    for name in on_disk.values():
        totals.setdefault(name.split, set()).add(name.total)
    splits = {}
    for split in sorted(totals, key=lambda split: (split != "train", split)):
        if len(totals[split]) > 1:
            raise DataError(f"the {split} split mixes sets of {join_truncated(sorted(totals[split]))} shards")
        (total,) = totals[split]
        splits[split] = [layout.shard(split, number, total) for number in range(total)]
        if missing := [file for file in splits[split] if file not in on_disk]:
            raise DataError(f"the set is incomplete, without {join_truncated(missing)}")
    if not splits:
        raise DataError(f"there are no files like {layout.shard('train', 0, 1)}")
    return splits


def _scan(
    layout: Layout,
    base: Manifest,
    declared: Mapping[str, Feature],
    runner: LocalRunner,
    splits: FilesBySplit | None = None,
    check_values: bool = False,
) -> Manifest:
    """Fill in `base` from the shards, inferring a feature for each key that `declared` leaves out.

    Types and shapes must fit what is declared; with `check_values`, so must ids and labels.
    """
    splits = splits or _find_complete_splits(layout)
    files = [file for each in splits.values() for file in each]
    vocabs = {vocab: found for vocab in vocabs_of(declared) if (found := _find_beside_shards(vocab, layout))}
    # Without their vocabulary, ids are plain numbers.
    known = {name: feature for name, feature in declared.items() if vocabs.keys() >= set(feature.used_vocabs())}
    sizes = {vocab: found.entries for vocab, found in vocabs.items()}
    scan = partial(scan_shard, validator=Validator(known, sizes, allows_other_keys=True) if check_values else None)
    scans = map_files(runner, f"{layout.name}: reading shards", scan, list(map(layout.path, files)))
    compressions = Counter(one.compression for one in scans if one.size)
    if len(compressions) > 1:
        raise DataError(f"the shards mix compressions ({join_truncated(kind or 'none' for kind in compressions)})")
    shards = {file: Shard(file, one.examples, one.size, one.sha256) for file, one in zip(files, scans, strict=True)}
    described = dataclasses.replace(
        base,
        splits={split: Split([shards[file] for file in each]) for split, each in splits.items()},
        compression=next(iter(compressions), None),
    )
    return add_features(described, infer_features(scans, known), vocabs)


def _find_beside_shards(vocab: Vocab, layout: Layout) -> VocabFile | None:
    file = vocab.file_name(layout.name)
    location = file and layout.path(file)
    return read_vocab(vocab, file, location) if not location or storage.exists(location) else None
