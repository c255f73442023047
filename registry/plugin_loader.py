"""Finding and loading the installed plugins. A plugin that fails does not affect the others."""

from __future__ import annotations

import logging
import os
import sys
import threading
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import pluggy

from shardwright.registry import hooks
from shardwright.registry.errors import Error, no_such, short_repr
from shardwright.registry.features import Feature
from shardwright.registry.features.schema import register_feature
from shardwright.registry.problem import Problem
from shardwright.registry.vocab import Vocab
from shardwright.registry.vocab.files import register_vocab

log = logging.getLogger("shardwright")


@dataclass(eq=False)
class Plugin:
    """An installed plugin, with what it registered or why it failed."""

    name: str
    module: str
    package: str  # The distribution, as pip names it.
    version: str
    error: str | None = None
    failed_at: str | None = None  # The file and line, where the error came from the plugin's own code.
    hooks: list[str] = field(default_factory=list)
    problems: list[Any] = field(default_factory=list)  # Through the hook; the catalog knows those that are decorated.
    features: list[Any] = field(default_factory=list)
    vocabs: list[Any] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)  # Known once the command line has been put together.
    runners: dict[str, Callable[..., Any]] = field(default_factory=dict)
    exporters: dict[str, Callable[..., Any]] = field(default_factory=dict)

    @property
    def key(self) -> str:
        """The plugin's unique name in pluggy."""
        return f"{self.package}:{self.name}"

    def owns(self, module: str) -> bool:
        """Return whether a module is part of this plugin's package."""
        root = self.module if self.module.startswith("shardwright.") else self.module.partition(".")[0]
        return module == root or module.startswith(root + ".")


manager = pluggy.PluginManager("shardwright")
manager.add_hookspecs(hooks)
_plugins: list[Plugin] = []
_loading = threading.RLock()


def installed_plugins() -> list[Plugin]:
    """Return all plugins, loading them on the first call. A plugin that is still being imported is loaded later."""
    with _loading:
        waiting = _entry_points()
        while ready := next((point for point in waiting if not _is_half_imported(_module_of(point))), None):
            waiting[:] = [point for point in waiting if point is not ready]
            _load(ready)
    return _plugins


def owner_of(module: str) -> Plugin | None:
    """Return the plugin that a module belongs to. Within one package, prefer the closest, and then one that loaded."""

    def rank(plugin: Plugin) -> tuple[int, bool]:
        return len(_lineage(module) & _lineage(plugin.module)), not plugin.error

    return max((plugin for plugin in _plugins if plugin.owns(module)), key=rank, default=None)


@cache
def _entry_points() -> list[Any]:
    """List the entry points still to load, ours first. pluggy's loader drops duplicate names, and stops at an error."""
    from importlib.metadata import entry_points

    found = entry_points(group="shardwright")
    return sorted(found, key=lambda point: (not point.value.startswith("shardwright."), point.value))


def _module_of(point: Any) -> str:
    return str(point.value).partition(":")[0].partition("[")[0].strip()  # `point.module` raises on a malformed value.


def _lineage(module: str) -> set[str]:
    """The module and the packages that it is in."""
    parts = module.split(".")
    return {".".join(parts[: end + 1]) for end in range(len(parts))}


def _is_half_imported(module: str) -> bool:
    """Loading such a plugin now would miss the hooks further down its file."""
    specs = (getattr(sys.modules.get(name), "__spec__", None) for name in _lineage(module))
    return any(getattr(spec, "_initializing", False) for spec in specs)


@cache
def _name_and_version(distribution: Any) -> tuple[str, str]:
    metadata = distribution.metadata  # Parsed anew each time that it is asked for.
    return metadata["Name"], metadata["Version"]


def _load(point: Any) -> None:
    plugin = Plugin(point.name, _module_of(point), *_name_and_version(point.dist))
    _plugins.append(plugin)
    try:
        module = point.load()
        manager.register(module, plugin.key)
        plugin.hooks = sorted(caller.name for caller in manager.get_hookcallers(module) or ())
        manager.check_pending()
        call(plugin, "register_problems", register=lambda cls: plugin.problems.append(subclass_of(Problem, cls)))
        call(plugin, "register_features", register=lambda cls: plugin.features.append(subclass_of(Feature, cls)))
        call(plugin, "register_vocabs", register=lambda cls: plugin.vocabs.append(subclass_of(Vocab, cls)))
        call(plugin, "register_runners", register=lambda name, make: _add_runner(plugin, name, make))
        call(plugin, "register_exporters", register=lambda name, export: _add_exporter(plugin, name, export))
        for vocab in plugin.vocabs:
            register_vocab(vocab)
        for feature in plugin.features:
            register_feature(feature)
    except (Exception, SystemExit) as error:
        fail(plugin, error)


def subclass_of(base: type, cls: Any) -> Any:
    """Return `cls`, or raise TypeError if it is not a subclass of `base`."""
    if not (isinstance(cls, type) and issubclass(cls, base)):
        package = "registry.vocab" if base is Vocab else "registry"
        raise TypeError(f"expected a subclass of {package}.{base.__name__}, not {short_repr(cls)}")
    return cls


def _add_runner(plugin: Plugin, name: str, make: Callable[..., Any]) -> None:
    if name == "local" or any(name in other.runners for other in _plugins):
        raise ValueError(f"there is a runner {name!r} already")
    plugin.runners[name] = make


def _add_exporter(plugin: Plugin, name: str, export: Callable[..., Any]) -> None:
    if any(name in other.exporters for other in _plugins):
        raise ValueError(f"there is an export format {name!r} already")
    plugin.exporters[name] = export


def find_exporter(name: str) -> Callable[..., Any]:
    """Return the function that exports to a format, or raise UsageError."""
    known = {key: export for plugin in installed_plugins() for key, export in plugin.exporters.items()}
    if name not in known:
        raise no_such("Shardwright", "export format", str(name), known)
    return known[name]


def fail(plugin: Plugin, error: BaseException) -> None:
    """Disable a plugin, and log why."""
    plugin.error = f"{type(error).__name__}: {error}"
    for frame, line in traceback.walk_tb(error.__traceback__):
        if plugin.owns(frame.f_globals.get("__name__", "")):
            plugin.failed_at = f"{os.path.normpath(frame.f_code.co_filename)}, line {line}"
    plugin.hooks, plugin.problems, plugin.features, plugin.vocabs, plugin.commands = [], [], [], [], []
    plugin.runners, plugin.exporters = {}, {}
    if manager.has_plugin(plugin.key):
        manager.unregister(name=plugin.key)
    log.warning("The plugin %s of %s failed to load: %s", plugin.name, plugin.package, plugin.error)


def call(plugin: Plugin, hook: str, **arguments: Any) -> Any:
    """Call one plugin's implementation of a hook, so that its results and errors can be attributed to it."""
    if hook not in plugin.hooks:
        return None
    own = manager.get_plugin(plugin.key)
    return manager.subset_hook_caller(hook, [other for other in manager.get_plugins() if other is not own])(**arguments)


def call_each(hook: str, check: Callable[[Any], Any] = lambda answer: answer, **arguments: Any) -> list[Any]:
    """Call a hook on every plugin, and return the non-None results. Only an `Error` propagates; others warn."""
    answers = []
    for plugin in installed_plugins():
        try:
            if (answer := call(plugin, hook, **arguments)) is not None:
                answers.append(check(answer))
        except Error:
            raise
        except Exception as error:
            log.warning("The plugin %s of %s failed in %s: %r", plugin.name, plugin.package, hook, error)
    return answers
