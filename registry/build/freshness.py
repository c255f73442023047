"""Whether the build on disk is current, and if not, why."""

from __future__ import annotations

import dataclasses
import logging
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from shardwright.registry import catalog, storage
from shardwright.registry._util.hashes import file_sha256
from shardwright.registry.build.plan import Plan, resolve_sources
from shardwright.registry.build.resolve import find_linked_sources, new_job
from shardwright.registry.build.settings import Settings
from shardwright.registry.dataset.dataset import Dataset
from shardwright.registry.dataset.layout import Layout
from shardwright.registry.dataset.manifest import FILTER_SOURCE, Manifest, SourceEntry
from shardwright.registry.dataset.parents import explain_changed_ancestors, is_pinned, list_ancestors
from shardwright.registry.errors import Error, join_truncated
from shardwright.registry.features.vocabs import vocabs_of
from shardwright.registry.options import as_json
from shardwright.registry.sources import Source
from shardwright.registry.sources.source import declared_hash

log = logging.getLogger("shardwright")


class Freshness(NamedTuple):
    """How the build on disk compares with a plan."""

    old: Manifest | None
    splits: list[str]  # Of the next manifest: those asked for, and those already built.
    stale: list[str]  # Those of them that must be built. A current build has none.
    reasons: list[str]


class Status(NamedTuple):
    """Whether a build is current, as `shardwright info` reports it."""

    current: bool | None  # None where that cannot be determined.
    reasons: list[str]
    flags: dict[str, Any]  # The settings that a plain build would not have.


def check_freshness(plan: Plan, old: Manifest | None) -> Freshness:
    """Compare a plan with the manifest on disk, and that manifest with its files."""
    splits = [split for split in plan.shards if split in plan.splits or (old and split in old.splits)]
    if old is None or plan.settings.force:
        return Freshness(old, splits, splits, [])
    damaged = plan.layout.damaged_files(old, hash_shards=plan.settings.check)
    changes = list(_changed_files(plan, old, damaged))
    if not old.adopted:  # What adopted shards were made from is unknown.
        changes += [*_changed_declarations(plan, old), *_changed_sources(plan, old), *_changed_parents(plan, old)]
    changes += _changed_settings(plan, old)
    if not changes and not old.adopted and plan.has_linked_sources:
        changes += _changed_linked_sources(plan, old)
    # A problem that writes its own shards decides which splits there are.
    broken = {
        s: f"the {s} split is not built" for s in plan.splits if s not in old.splits and not plan.writes_own_shards
    }
    for name, split in old.splits.items():
        if faults := [f"{shard.file} {damaged[shard.file]}" for shard in split.shards if shard.file in damaged]:
            broken[name] = join_truncated(faults, 3)
    is_all_or_nothing = plan.splits_are_coupled or plan.writes_own_shards or broken.keys() - splits
    stale = splits if changes or (broken and is_all_or_nothing) else [split for split in splits if split in broken]
    if not stale:
        _warn_of_corrections(plan, old)
    return Freshness(old, splits, stale, [*changes, *broken.values()])


def status_of(dataset: Dataset, options: Mapping[str, str], tmp_dir: storage.Location | None) -> Status:
    """Check a build whose flags the caller does not know. Nothing is downloaded, and shards are compared by size."""
    status, (_, data_dir) = _own_status(dataset, options, tmp_dir), dataset._opened_as
    reasons = explain_changed_ancestors(dataset.manifest, data_dir)
    for one in list_ancestors(dataset.manifest, data_dir):
        if one.is_followed and one.state == "unchanged" and not is_pinned(one.dataset):
            theirs = _own_status(Dataset(one.dataset, data_dir), {}, tmp_dir)
            faults = [reason for reason in theirs.reasons if theirs.current is False and reason not in reasons]
            reasons += [f"in {one.dataset}, {reason}" for reason in faults]
    own = status.reasons if status.current is False else []
    return Status(False, list(dict.fromkeys([*own, *reasons])), status.flags) if reasons else status


def _own_status(dataset: Dataset, options: Mapping[str, str], tmp_dir: storage.Location | None) -> Status:
    manifest, name = dataset.manifest, dataset.manifest.problem["name"]

    def unknown(reason: str) -> Status:
        damaged = Layout(dataset.data_dir, dataset.name).damaged_files(manifest, dataset.locate)
        faults = [f"{file} {damage}" for file, damage in damaged.items()]
        return Status(False, [join_truncated(faults, 3)], {}) if faults else Status(None, [reason], {})

    if name not in catalog.claims():
        hint = "running the command that built it will tell, or --import for a problem of your own"
        return unknown("other software wrote it" if manifest.adopted else hint)
    # A manifest keeps only the last part of a path.
    hidden = [key for key, value in manifest.options.items() if ".../" in str(value) and key not in options]
    ask_for_hidden = "the manifest keeps no folders; give " + " ".join(f"--set {key}=..." for key in hidden)
    # Sources are compared with the manifest's hashes, so their pins do not matter here.
    settings = Settings(data_dir=dataset.data_dir, tmp_dir=tmp_dir, name=dataset.name, offline=True, trust_local=True)
    try:
        known = catalog.problem_class(name).declared_options().keys() - hidden
        recorded = {key: value for key, value in manifest.options.items() if key in known}
        plan = Plan(catalog.get(name, **{**recorded, **options}), settings)
        if gone := [parent.reference for parent in plan.parents.values() if parent.entry is None]:
            return unknown(f"it is made from {gone[0]}, which is not here")
        if hidden and plan.fingerprint["options"] != manifest.fingerprint.get("options"):
            return unknown(ask_for_hidden)
        # The inputs of filters that flags asked for. `status_of` compares those that are datasets.
        flagged = {key for key in [*manifest.sources, *manifest.parents] if key.startswith(FILTER_SOURCE)}
        flagged -= {*plan.sources, *plan.parents}
        sources = {key: entry for key, entry in manifest.sources.items() if key not in flagged}
        parents = {key: entry for key, entry in manifest.parents.items() if key not in flagged}
        declared = dataclasses.replace(manifest, settings={}, sources=sources, parents=parents)
        reasons = check_freshness(plan, declared).reasons
        tests = {key: entry for key, entry in manifest.sources.items() if key in flagged}
        found = resolve_sources({key: Source(path=entry["path"]) for key, entry in tests.items() if "path" in entry})
        reasons = reasons or list(_changed_content(plan, found, tests))
        if not reasons and found.keys() != tests.keys():
            return unknown("the manifest keeps no absolute path of a test set; the command that built it will tell")
    except Error as error:
        return unknown(ask_for_hidden if hidden else str(error))
    plain = as_json(plan.record_settings)
    return Status(not reasons, reasons, {k: v for k, v in manifest.settings.items() if v != plain.get(k, v)})


def _warn_of_corrections(plan: Plan, old: Manifest) -> None:
    """Warn where a format 1 build stays current, though this release may store its input differently."""
    if old.format > 1 or old.adopted or not type(plan.problem).__module__.startswith("shardwright.plugins.convert."):
        return
    if any(entry["type"] == "Image" and entry["settings"]["shape"][-1] == 3 for entry in old.features.values()):
        log.warning(
            "%s was built by a release that stored transparent images without a background, so any that it has may "
            "read as black. --force builds it again.",
            plan.name,
        )


def _changed_declarations(plan: Plan, old: Manifest) -> Iterator[str]:
    new = plan.empty_manifest()
    for key in ("name", "version"):
        if old.problem.get(key) != new.problem.get(key):
            yield f"the problem's {key} changed from {old.problem.get(key)} to {new.problem.get(key)}"
    if old.fingerprint.get("options") != new.fingerprint["options"]:
        # Another problem has other options, and a list of them all would bury the cause.
        changes = _differences(old.options, new.options) if old.problem.get("name") == new.problem.get("name") else ()
        yield "the options changed" + "".join(f" ({change})" for change in changes)
    if old.fingerprint.get("features") != new.fingerprint["features"]:
        yield "the features changed"
    if old.fingerprint.get("code") != new.fingerprint["code"]:
        is_comparable = old.format > 1 or new.fingerprint["code"] is None
        yield (
            "the generator's code changed" if is_comparable else "an earlier release tracked less of its code and data"
        )


def _changed_settings(plan: Plan, old: Manifest) -> Iterator[str]:
    if old.settings:
        yield from (f"the setting {change}" for change in _differences(old.settings, plan.record_settings))


def _differences(old: Mapping[str, object], new: Mapping[str, object]) -> Iterator[str]:
    for key in {**old, **new}:
        if old.get(key) != new.get(key):
            shown = ("unset" if values.get(key) is None else str(values[key]) for values in (old, new))
            before, now = (textwrap.shorten(text, 300, placeholder=" ...") for text in shown)
            yield f"{key} was {before} and is now {now}"


def _changed_sources(plan: Plan, old: Manifest) -> Iterator[str]:
    recorded = {name: source for name, source in old.sources.items() if not source.get("linked")}
    yield from (f"the source {name!r} is gone" for name in recorded if name not in plan.sources)
    yield from (f"the source {name!r} is new" for name in plan.sources_for(list(old.splits)) if name not in recorded)
    yield from _changed_content(plan, plan.sources, recorded)


def _changed_parents(plan: Plan, old: Manifest) -> Iterator[str]:
    yield from (
        f"it is no longer made from {e['dataset']}" for key, e in old.parents.items() if key not in plan.parents
    )
    for key, parent in plan.parents.items():
        before, now = old.parents.get(key), parent.entry
        if not (before and now) or (before["dataset"], before["elsewhere"]) != (now["dataset"], now["elsewhere"]):
            yield f"it is now made from {parent.reference} in {parent.data_dir}"
        elif before["id"] != now["id"]:
            yield f"{parent.reference} changed after {plan.name} was made from it"


def _changed_linked_sources(plan: Plan, old: Manifest) -> Iterator[str]:
    splits = list(old.splits)
    if all(map(plan.settings.fetcher.has, plan.sources_for(splits).values())):
        linked = plan.sources_for(splits, among=find_linked_sources(new_job(plan, splits), splits))
        yield from (f"the source {name!r} is new" for name in linked if name not in old.sources)
        yield from _changed_content(plan, linked, old.sources)


def _changed_content(plan: Plan, sources: Mapping[str, Source], recorded: Mapping[str, SourceEntry]) -> Iterator[str]:
    fetcher = plan.settings.fetcher
    # A download that was deleted is not fetched again just to be compared.
    present = {name: s for name, s in sources.items() if name in recorded and (s.paths or fetcher.has(s))}
    for name, files in fetcher.fetch(present, dataset=plan.name, rehash=plan.settings.check).items():
        if files.sha256 != recorded[name]["sha256"]:
            yield f"the source {name!r} changed"
    for name, source in sources.items():
        if name in recorded and name not in present and _names_another_file(source, recorded[name], plan):
            yield f"the source {name!r} has another {'pin' if source.pins else 'URL'}"


def _names_another_file(source: Source, recorded: SourceEntry, plan: Plan) -> bool:
    if source.sha256 == recorded["sha256"]:
        return False
    if "declared" not in recorded:  # It was read from a path, or the manifest has format 1.
        return plan.code.hash is not None
    return recorded["declared"] != declared_hash(source)


def _changed_files(plan: Plan, old: Manifest, damaged: Mapping[str, str]) -> Iterator[str]:
    for kind, files in (("vocabulary", old.vocabularies), ("file", old.files)):
        yield from (f"the {kind} {file} {damaged[file]}" for file in files if file in damaged)
    for vocab in vocabs_of(plan.features):
        copied = old.vocabularies.get(vocab.file_name(plan.name) or "")
        given = copied and vocab.given_file(plan.settings.fetcher)
        if copied and given and storage.exists(given) and file_sha256(given) != copied["sha256"]:
            yield f"the vocabulary {vocab.path} changed"
