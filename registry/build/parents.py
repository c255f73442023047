"""Before a build: check its parents, and build those that are registered problems."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping

from shardwright.registry import catalog, storage
from shardwright.registry.build.freshness import status_of
from shardwright.registry.build.plan import Plan, resolve_sources
from shardwright.registry.build.settings import Settings
from shardwright.registry.dataset.layout import Layout
from shardwright.registry.dataset.manifest import Manifest, ParentEntry
from shardwright.registry.dataset.parents import Parent, is_pinned
from shardwright.registry.dataset.versions import Reference
from shardwright.registry.errors import UsageError, wrap_user_errors
from shardwright.registry.options import REQUIRED
from shardwright.registry.problem import Problem

log = logging.getLogger("shardwright")
# The settings that say where and how to work. Those that shape the records belong to the child alone.
_SHARED = (
    *("data_dir", "tmp_dir", "offline", "mirror", "trust_local", "check"),
    *("workers", "memory", "runner", "scheduler", "runner_args"),
)


def prepare_parents(problem: Problem, settings: Settings, build: Callable[[Problem, Settings], object]) -> None:
    """Raise for a missing parent or a circle. Then build registered parents, and warn of others that are stale."""
    with wrap_user_errors(f"Reading what {problem.name} declares"):
        layout = Layout(storage.data_dir(settings.data_dir), settings.name or problem.file_stem())
    parents = _check_line(problem, layout, [layout.name])
    for parent in parents if not settings.num_tasks else ():  # The step --prepare has built them.
        if is_pinned(parent.reference):
            continue
        shared = {name: getattr(settings, name) for name in _SHARED}
        registered, old = _find_problem(parent, layout), parent.dataset and parent.dataset.manifest
        if registered and (old is None or _was_built_plainly(registered, old, Settings(**shared))):
            if old is None:
                log.info("%s is made from %s, which is built first.", layout.name, parent.reference)
            build(
                registered, Settings(**shared, splits=(old and [s for s in old.splits if s in registered.splits]) or None)
            )
        elif (status := status_of(parent.require(), {}, settings.tmp_dir)).current is False:
            log.warning(
                "%s is made from %s, which is not current: %s. Build that again as you did before, and then this.",
                layout.name,
                parent.reference,
                "; ".join(status.reasons),
            )


def _check_line(problem: Problem, layout: Layout, line: list[str]) -> list[Parent]:
    """Check the ancestors of `problem`, the last build of `line`, and return its parents."""
    with wrap_user_errors(f"Reading what {problem.name} declares"):
        sources = resolve_sources(problem.sources)
    parents = [Parent(key, source, layout) for key, source in sources.items() if source.dataset]
    for parent in parents:
        name = Reference.parse(parent.reference).name
        opens_newest = parent.dataset.data_dir == layout.data_dir if parent.dataset else parent.reference == name
        if parent.data_dir == layout.data_dir and opens_newest:
            _check_circle(line, name)
        if registered := _find_problem(parent, layout):
            _check_line(registered, Layout(layout.data_dir, name), [*line, name])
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


def _find_problem(parent: Parent, child: Layout) -> Problem | None:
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
    return problem if version in (None, str(problem.version)) else None


def _was_built_plainly(problem: Problem, old: Manifest, settings: Settings) -> bool:
    """Whether building it again would undo no flag that someone chose."""
    problem.before_build(settings.fetcher)
    plan = Plan(problem, settings)
    return old.settings == plan.record_settings and old.fingerprint.get("options") == plan.fingerprint["options"]
