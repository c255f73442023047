"""Whether the build on disk is the one that a plan asks for, and if not, why."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from shardwright.registry import catalog, storage
from shardwright.registry._util.hashes import file_sha256
from shardwright.registry.build.plan import Plan
from shardwright.registry.build.resolve import linked_sources, new_job
from shardwright.registry.build.settings import Settings
from shardwright.registry.build.vocabs import vocabs_of
from shardwright.registry.dataset.dataset import Dataset
from shardwright.registry.dataset.manifest import Manifest, Shard
from shardwright.registry.errors import Error, join_truncated
from shardwright.registry.options import as_json
from shardwright.registry.problem import Problem, overrides
from shardwright.registry.sources import Source


@dataclass(frozen=True)
class Survey:
    old: Manifest | None
    splits: list[str]  # That the next manifest has: those asked for, and those that were there.
    due: list[str]  # Those of them that must be made.
    reasons: list[str]

    @property
    def is_current(self) -> bool:
        return not self.due


def survey(plan: Plan, old: Manifest | None) -> Survey:
    splits = [split for split in plan.recipe.shards if split in plan.splits or (old and split in old.splits)]
    if old is None or plan.settings.force:
        return Survey(old, splits, splits, [])
    changes = list(_changed_files(plan, old))
    if not old.adopted:  # What others' shards were made from is not known.
        changes += [*_changed_declarations(plan, old), *_changed_sources(plan, old)]
    changes += _changed_settings(plan, old)
    if not changes and not old.adopted and overrides(plan.problem, "linked_sources"):
        changes += _changed_linked_sources(plan, old)
    writes_own = overrides(plan.problem, "write_shards")  # Which splits that gives is up to the problem.
    lacking = {s: f"the {s} split is not built" for s in plan.splits if s not in old.splits and not writes_own}
    sizes = storage.listing(plan.layout.data_dir)
    for name, split in old.splits.items():
        if faults := [fault for shard in split.shards if (fault := _fault(plan, shard, sizes.get(shard.file)))]:
            lacking[name] = join_truncated(faults, 3)
    everything = changes or (lacking and (plan.recipe.splits_are_coupled or writes_own or lacking.keys() - splits))
    return Survey(
        old, splits, splits if everything else [s for s in splits if s in lacking], [*changes, *lacking.values()]
    )


def _changed_declarations(plan: Plan, old: Manifest) -> Iterator[str]:
    new = plan.empty_manifest()
    for key in ("name", "version"):
        if old.problem.get(key) != new.problem[key]:
            yield f"the problem's {key} changed from {old.problem.get(key)} to {new.problem[key]}"
    if old.fingerprint.get("options") != new.fingerprint["options"]:
        yield "the options changed" + "".join(f" ({change})" for change in _differences(old.options, new.options))
    if old.fingerprint.get("features") != new.fingerprint["features"]:
        yield "the features changed"
    if old.fingerprint.get("code") != new.fingerprint["code"]:
        yield "the generator's code changed"


def _changed_settings(plan: Plan, old: Manifest) -> Iterator[str]:
    new = plan.empty_manifest().settings
    for change in _differences(old.settings, {key: value for key, value in new.items() if key in old.settings}):
        yield f"the setting {change}"


def _differences(old: dict[str, object], new: dict[str, object]) -> Iterator[str]:
    for key in {**old, **new}:
        if old.get(key) != new.get(key):
            yield f"{key} was {old.get(key)} and is now {new.get(key)}"


def _changed_sources(plan: Plan, old: Manifest) -> Iterator[str]:
    recorded = {name: source["sha256"] for name, source in old.sources.items() if not source.get("linked")}
    yield from (f"the source {name!r} is gone" for name in recorded if name not in plan.sources)
    yield from (f"the source {name!r} is new" for name in plan.sources_for(list(old.splits)) if name not in recorded)
    yield from _changed_content(plan, plan.sources, recorded)


def _changed_linked_sources(plan: Plan, old: Manifest) -> Iterator[str]:
    splits = list(old.splits)
    if all(map(plan.settings.fetcher.has, plan.sources_for(splits).values())):
        linked = plan.sources_for(splits, among=linked_sources(plan, new_job(plan), splits))
        yield from (f"the source {name!r} is new" for name in linked if name not in old.sources)
        yield from _changed_content(plan, linked, {name: source["sha256"] for name, source in old.sources.items()})


def _changed_content(plan: Plan, sources: Mapping[str, Source], recorded: Mapping[str, str]) -> Iterator[str]:
    fetcher = plan.settings.fetcher
    # A download that was cleared away is not fetched again just to be compared.
    present = {name: s for name, s in sources.items() if name in recorded and (s.paths or fetcher.has(s))}
    for name, files in fetcher.fetch(present, dataset=plan.name, rehash=plan.settings.check).items():
        if files.sha256 != recorded[name]:
            yield f"the source {name!r} changed"


def _changed_files(plan: Plan, old: Manifest) -> Iterator[str]:
    for kind, files in (("vocabulary", old.vocabularies), ("file", old.files)):
        for file, entry in files.items():
            if not storage.exists(location := plan.layout.path(file)):
                yield f"the {kind} {file} is missing"
            elif file_sha256(location) != entry["sha256"]:
                yield f"the {kind} {file} changed"
    for vocab in vocabs_of(plan.features):
        copied = old.vocabularies.get(vocab.file_name(plan.name) or "")
        given = vocab.path and storage.normalize(vocab.path)
        if copied and given and storage.exists(given) and file_sha256(given) != copied["sha256"]:
            yield f"the vocabulary {vocab.path} changed"


def _fault(plan: Plan, shard: Shard, size: int | None) -> str | None:
    if size is None:
        return f"{shard.file} is missing"
    if size != shard.size:
        return f"{shard.file} has {size:,} bytes, not {shard.size:,}"
    if plan.settings.check and file_sha256(plan.layout.path(shard.file)) != shard.sha256:
        return f"{shard.file} is damaged"
    return None


class Status(NamedTuple):
    current: bool | None  # None where that cannot be told.
    reasons: list[str]
    flags: dict[str, Any]  # The settings that a plain build would not have.


def status_of(dataset: Dataset, options: Mapping[str, str], tmp_dir: storage.Location | None) -> Status:
    """Nothing is downloaded, and shards go by their sizes."""
    manifest = dataset.manifest
    lost = _lost_files(dataset)
    name = manifest.problem["name"]
    if name not in catalog.claims():
        absent = "running the command that built it will tell, or --import for a problem of your own"
        unknown = "other software wrote it" if manifest.adopted else absent
        return Status(False if lost else None, lost or [unknown], {})
    # A manifest keeps only the last part of a path.
    hidden = [key for key, value in manifest.options.items() if ".../" in str(value) and key not in options]
    try:
        known = catalog.problem_class(name).declared_options().keys() - hidden
        recorded = {key: value for key, value in manifest.options.items() if key in known}
        problem = catalog.get(name, **{**recorded, **options})
        plan = _plan(problem, dataset, tmp_dir)
        if hidden and plan.fingerprint["options"] != manifest.fingerprint.get("options"):
            return Status(False if lost else None, lost or [_ask_for(hidden)], {})
        reasons = survey(plan, dataclasses.replace(manifest, settings={})).reasons
    except Error as error:
        return Status(False if lost else None, lost or [_ask_for(hidden) if hidden else str(error)], {})
    plain = as_json(dataclasses.asdict(plan.recipe))
    return Status(not reasons, reasons, {k: v for k, v in manifest.settings.items() if v != plain.get(k, v)})


def _plan(problem: Problem, dataset: Dataset, tmp_dir: storage.Location | None) -> Plan:
    # Sources are compared with the manifest's hashes, so their pins have no say here.
    return Plan(
        problem, Settings(data_dir=dataset.data_dir, tmp_dir=tmp_dir, name=dataset.name, offline=True, trust_local=True)
    )


def _ask_for(options: list[str]) -> str:
    return "the manifest keeps no folders; give " + " ".join(f"--set {key}=..." for key in options)


def _lost_files(dataset: Dataset) -> list[str]:
    sizes = storage.listing(dataset.data_dir)
    lost = [shard.file for shard in dataset.manifest.shards if sizes.get(shard.file) != shard.size]
    lost += [file for file in (*dataset.manifest.vocabularies, *dataset.manifest.files) if file not in sizes]
    return [f"{join_truncated(lost, 3)}: missing, or of another size"] if lost else []
