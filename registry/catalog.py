"""The catalog: registering problems, and finding problems and builds by name."""

from __future__ import annotations

import sys
from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, overload

from shardwright.registry.errors import UsageError, did_you_mean, short_repr
from shardwright.registry.plugin_loader import Plugin, call_each, installed_plugins, owner_of, subclass_of
from shardwright.registry.problem import Problem
from shardwright.registry.storage import Location

if TYPE_CHECKING:
    from shardwright.registry.dataset.dataset import Dataset

P = TypeVar("P", bound=type[Problem])
_registered: dict[tuple[str, ...], type[Problem]] = {}


class Claim(NamedTuple):
    """A class that is registered under a name."""

    cls: type[Problem]
    plugin: Plugin | None  # None for a user's own class.

    def __str__(self) -> str:
        return f"{self.cls.__module__}.{self.cls.__qualname__}" + (f" of {self.plugin.package}" if self.plugin else "")


@overload
def register(cls: P, /) -> P: ...
@overload
def register(name: str | None = None, /) -> Callable[[P], P]: ...
def register(target: Any = None, /) -> Any:
    """Make a Problem class known by its name: `@register`, or `@register("another_name")`."""

    def add(cls: Any) -> Any:
        if not (isinstance(cls, type) and issubclass(cls, Problem)):
            raise UsageError(f"Only a subclass of registry.Problem can be registered, not {short_repr(cls)}.")
        if isinstance(target, str) and target != cls.name:
            if cls in _registered.values():
                raise UsageError(
                    f"{cls.__name__} is registered as {cls.name!r} already. For the name {target!r}, add it to the "
                    "class's `aliases`, or register a subclass."
                )
            cls.name = target
        _registered[_identity(cls)] = cls
        return cls

    return add if target is None or isinstance(target, str) else add(target)


def _identity(cls: type[Problem]) -> tuple[str, ...]:
    """In a notebook a class replaces any of its name. In a file it replaces only itself: a second is a mistake."""
    in_file = hasattr(sys.modules.get(cls.__module__), "__file__")
    return cls.__module__, cls.name, cls.__name__ if in_file else ""


def claims(hidden: bool = False) -> dict[str, list[Claim]]:
    """Map each name and alias to its classes. A user's own hide the installed ones, unless `hidden`."""
    plugins = installed_plugins()
    classes = list(_registered.values())
    by_module = {module: owner_of(module) for module in {cls.__module__ for cls in classes}}
    owners = {cls: by_module[cls.__module__] for cls in classes}
    owners |= {cls: plugin for plugin in plugins for cls in plugin.problems}
    found: dict[str, list[Claim]] = {}
    for cls, plugin in owners.items():
        if not (plugin and plugin.error):  # What a broken plugin registered before it failed does not count.
            for name in {cls.name, *cls.aliases}:
                found.setdefault(name, []).append(Claim(cls, plugin))
    own = {name: [claim for claim in claimants if not (claim.plugin or hidden)] for name, claimants in found.items()}
    return {name: own[name] or found[name] for name in sorted(found)}


def names(pattern: str = "*") -> list[str]:
    """List the registered names and aliases that match a glob pattern, sorted."""
    return [name for name in claims() if fnmatchcase(name, pattern)]


def problem_class(name: str) -> type[Problem]:
    """Find the class of a problem by its name."""
    if not isinstance(name, str):
        raise UsageError(f"A problem's name is a string, not {short_repr(name)}. A class can be called directly.")
    known = claims()
    claimants = known.get(name) or [
        Claim(cls, owner_of(cls.__module__))
        for cls in call_each("resolve_name", partial(subclass_of, Problem), name=name)
    ]
    if len(claimants) > 1:
        both = " and by ".join(map(str, claimants))
        raise UsageError(f"The name {name!r} is claimed by {both}. Uninstall or rename one, or use its class directly.")
    if not claimants:
        broken = "".join(f" The plugin {p.name} failed to load ({p.error})." for p in installed_plugins() if p.error)
        raise UsageError(
            f"There is no problem {name!r}.{did_you_mean(name, known)}{broken} `shardwright list` shows the names. "
            "For a problem of your own, import its module first (on the command line, --import FILE) or install its "
            "plugin."
        )
    return claimants[0].cls


def get(name: str, /, **options: Any) -> Problem:
    """Create the problem of that name, with its options set."""
    cls = problem_class(name)
    problem = cls(**options)
    if name in cls.aliases:
        problem.name = name
    return problem


def load(name: str, data_dir: Location | None = None) -> Dataset:
    """Open a finished build by the stem of its files. It needs neither the problem's plugin nor write access.

    "web" is the newest build. "web@ID", "web@TAG" and "web:1.0.0" name a particular one.
    """
    from shardwright.registry.dataset.dataset import Dataset

    installed_plugins()  # For the features that they add.
    return Dataset(name, data_dir)
