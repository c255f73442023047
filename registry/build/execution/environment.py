"""Whether a worker on another machine has the code that a build was planned with, and so gives the same records."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypedDict

from shardwright.registry._util.hashes import sha256
from shardwright.registry._util.module_files import library_folders, source_file
from shardwright.registry.errors import CodeError, Error, UsageError
from shardwright.registry.plugin_loader import installed_plugins

_SHARE_CODE = "Put your code where all workers find it at the same path, or install it on them as a plugin."


class Environment(TypedDict):
    python: str
    packages: dict[str, str]  # The versions of Shardwright and of the plugins in use.
    modules: dict[str, str]  # The hashes of the user's own modules.
    folders: list[str]  # That those are imported from.


def describe(used_modules: Iterable[str]) -> Environment:
    used = ["shardwright.problems", *used_modules]
    packages = {plugin.package: plugin.version for plugin in installed_plugins() if any(map(plugin.owns, used))}
    libraries = library_folders()
    own = {
        name: file
        for name in list(sys.modules)
        if not name.startswith(("__", "shardwright."))
        and (file := source_file(name))
        and not file.startswith(libraries)
    }
    path = [os.path.join(os.path.abspath(folder), "") for folder in sys.path]
    return Environment(
        python=_python(),
        packages=packages,
        modules={name: _hash(file) for name, file in own.items()},
        folders=[folder for folder in path if not folder.startswith(libraries)],
    )


@contextmanager
def like(expected: Environment | None) -> Iterator[None]:
    """Around the imports of a worker. None asks for nothing: the worker is a process of the machine that planned."""
    if expected is None:
        yield
        return
    _check_versions(expected)
    sys.path += expected["folders"]
    try:
        yield
    except (ImportError, AttributeError, UsageError, CodeError) as error:
        raise Error(
            f"{this_worker()} cannot load the problem's code: {str(error).rstrip('.')}. {_SHARE_CODE}"
        ) from error
    for name, wanted in expected["modules"].items():
        if (file := source_file(name)) and _hash(file) != wanted:
            raise Error(f"{this_worker()} has another version of the module {name}, in {file}. {_SHARE_CODE}")


def this_worker() -> str:
    import platform

    return f"A worker on {platform.node()}"


def _check_versions(expected: Environment) -> None:
    if _python() != expected["python"]:
        raise Error(f"{this_worker()} runs Python {_python()}, not {expected['python']}. Give all the same version.")
    installed = {plugin.package: plugin.version for plugin in installed_plugins()}
    for package, version in expected["packages"].items():
        cure = f"Install {package}=={version} on every worker."
        if package not in installed:
            raise Error(f"{this_worker()} lacks the plugin {package}. {cure}")
        if installed[package] != version:
            raise Error(f"{this_worker()} has version {installed[package]} of {package}, not {version}. {cure}")


def _python() -> str:
    return "{}.{}".format(*sys.version_info)


def _hash(file: str) -> str:
    with open(file, "rb") as source:
        return sha256(source.read().replace(b"\r\n", b"\n"))
