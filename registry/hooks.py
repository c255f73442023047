"""The hooks that a plugin may implement, each marked with `@registry.hookimpl`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import pluggy

if TYPE_CHECKING:
    import click

    from shardwright.registry.dataset.dataset import Dataset
    from shardwright.registry.features import Feature
    from shardwright.registry.problem import Problem
    from shardwright.registry.vocab import Vocab

hookspec = pluggy.HookspecMarker("shardwright")
hookimpl = pluggy.HookimplMarker("shardwright")


@hookspec
def register_problems(register: Callable[[type[Problem]], object]) -> None:
    """Call `register` with each Problem class. Classes that `@registry.register` marks on import need no hook."""


@hookspec
def register_features(register: Callable[[type[Feature]], object]) -> None:
    """Call `register` with each Feature class, so that builds which use it can be read back with it."""


@hookspec
def register_vocabs(register: Callable[[type[Vocab]], object]) -> None:
    """Call `register` with each Vocab class, so that manifests which name its `kind` can be read back."""


@hookspec
def register_commands(register: Callable[[click.Command], object]) -> None:
    """Call `register` with each click command to add to `shardwright`."""


@hookspec
def register_runners(register: Callable[[str, Callable[..., Any]], object]) -> None:
    """Call `register` with a name for `--runner`, and a function that makes the Runner from the build's settings."""


@hookspec
def register_exporters(register: Callable[[str, Callable[..., Any]], object]) -> None:
    """Call `register` with a name for `export --to`, and a function of the dataset, the folder and the options."""


@hookspec(firstresult=True)
def resolve_name(name: str) -> type[Problem] | None:
    """Return the Problem class for an unregistered name such as "tfds:mnist", or None if the name is not yours."""


@hookspec
def before_import(target: str) -> None:
    """Called before a user's file, folder or module is imported for its problems, in workers too."""


@hookspec
def after_build(dataset: Dataset, was_current: bool) -> None:
    """Called when a build has finished or was found current. An exception here is only a warning."""


@hookspec
def after_remove(name: str, data_dir: str) -> None:
    """Called when `remove` or `tag` may have deleted a build of that dataset. An exception here is only a warning."""
