"""Before a build: check its parents, and build those that are registered problems."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Callable, Mapping

from shardwright.registry import catalog, storage
from shardwright.registry.build.filter_setup import collect_filters, filter_sources
from shardwright.registry.build.freshness import status_of
from shardwright.registry.build.plan import Plan, resolve_sources
from shardwright.registry.build.settings import Settings
from shardwright.registry.dataset.layout import Layout
from shardwright.registry.dataset.manifest import Manifest, ParentEntry
from shardwright.registry.dataset.parents import Parent, is_pinned
from shardwright.registry.dataset.versions import Reference
from shardwright.registry.derived import Derived
from shardwright.registry.errors import Error, UsageError, wrap_user_errors
from shardwright.registry.options import REQUIRED
from shardwright.registry.problem import Problem

log = logging.getLogger("shardwright")
# The settings that say where and how to work. Those that shape the records belong to the child alone.
_SHARED = (
    *("data_dir", "tmp_dir", "offline", "mirror", "trust_local", "check"),
    *("workers", "memory", "runner", "scheduler", "runner_args"),
)
# A manifest does not say whether these came from a flag or from the problem.
_DECLARED = ("shards", "shuffle", "holdout", "holdout_key")


def prepare_parents(problem: Problem, settings: Settings, build: Callable[[Problem, Settings], object]) -> None:
    """Raise for a missing parent or a circle. Then build registered parents, and warn of others that are stale."""
    with wrap_user_errors(f"Reading what {problem.name} declares"):
        layout = Layout(storage.data_dir(settings.data_dir), settings.name or problem.file_stem())
    shared = Settings(**{name: getattr(settings, name) for name in _SHARED})
    parents = _check_line(problem, layout, [layout.name], shared, settings)
    for parent in parents if not settings.num_tasks else ():  # The step --prepare has built them.
        if is_pinned(parent.reference):
            continue
        registered = find_problem(parent, layout, shared)
        if registered and parent.dataset is None:
            log.info("%s is made from %s, which is built first.", layout.name, parent.reference)
            build(registered, shared)
        elif (status := status_of(parent.require(), {}, settings.tmp_dir)).current is not False:
            continue
        elif registered and (recalled := _recall_settings(registered, parent.require().manifest, shared)):
            build(registered, recalled)
        else:
            log.warning(
                "%s is made from %s, which is not current: %s. Build that again as you did before, and then this.",
                layout.name,
                parent.reference,
                "; ".join(status.reasons),
            )


def _check_line(
    problem: Problem, layout: Layout, line: list[str], shared: Settings, settings: Settings
) -> list[Parent]:
    """Check the ancestors of `problem`, the last build of `line`, and return its parents."""
    with wrap_user_errors(f"Reading what {problem.name} declares"):
        filters = collect_filters(problem.example_filters, settings)
        sources = resolve_sources(problem.sources) | resolve_sources(filter_sources(filters))
    parents = [Parent(key, source, layout) for key, source in sources.items() if source.dataset]
    for parent in parents:
        name = Reference.parse(parent.reference).name
        opens_newest = parent.dataset.data_dir == layout.data_dir if parent.dataset else parent.reference == name
        if parent.data_dir == layout.data_dir and opens_newest:
            _check_circle(line, name)
        if registered := find_problem(parent, layout, shared):
            _check_line(registered, Layout(layout.data_dir, name), [*line, name], shared, shared)
        elif parent.entry is None:
            parent.require()
        elif opens_newest and not is_pinned(parent.reference):
            _check_recorded(parent.entry["parents"], [*line, name])
    return parents


def _check_recorded(entries: Mapping[str, ParentEntry], line: list[str]) -> None:
    for entry in entries.values():
        if not entry["elsewhere"] and (name := Reference.parse(entry["dataset"]).name) == entry["dataset"]:
            _check_circle(line, name)
            _check_recorded(entry["parents"], [*line, name])


def _check_circle(line: list[str], parent: str) -> None:
    if parent in line:
        circle = [*line[line.index(parent) :], parent]
        raise UsageError(
            f"A dataset cannot descend from itself: {circle[0]} is made from {', which is made from '.join(circle[1:])}"
            f". Give the new build another name, or tag the old one and name it as {parent}@TAG."
        )


def find_problem(parent: Parent, child: Layout, settings: Settings) -> Problem | None:
    """Return the registered problem that makes a parent, if building it needs no more than its name."""
    name, version, id_or_tag = Reference.parse(parent.reference)
    if id_or_tag is not None or parent.data_dir != child.data_dir or name not in catalog.claims():
        return None
    cls, old = catalog.problem_class(name), parent.dataset and parent.dataset.manifest
    if any(option.default is REQUIRED for option in cls.declared_options().values()):
        return None
    if old and (old.adopted or old.problem["name"] != cls.name):
        return None
    problem = catalog.get(name)
    if version not in (None, str(problem.version)):
        return None
    try:
        with wrap_user_errors(f"before_build of {name}"):
            problem.before_build(settings.fetcher)
    except Error:
        if old is None:
            raise
        return None  # Its build may have been copied here without its sources.
    return problem


def _recall_settings(problem: Problem, old: Manifest, shared: Settings) -> Settings | None:
    """Return the settings that a build was made with, or None if its manifest does not tell."""
    flags = {key: value for key, value in old.settings.items() if key in Settings.__dataclass_fields__}
    settings = Settings.of(**vars(shared) | {key: value for key, value in flags.items() if key not in _DECLARED})
    plan = Plan(problem, settings)
    changed = {key for key, value in {**old.settings, **plan.record_settings}.items() if old.settings.get(key) != value}
    changed |= old.settings.keys() - plan.record_settings.keys()
    if isinstance(problem, Derived) and (parent := next(iter(old.parents.values()), None)):
        changed -= {key for key in ("shards", "shuffle") if old.settings.get(key) == parent.get(key)}
    if changed or old.fingerprint.get("options") != plan.fingerprint["options"]:
        return None
    return dataclasses.replace(settings, splits=[split for split in old.splits if split in plan.shards] or None)
