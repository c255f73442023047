"""Locating modules' source files, to tell a user's code from a library's."""

import csv
import os
import site
import sys
import sysconfig
from collections.abc import Mapping
from functools import cache
from pathlib import Path


def library_paths() -> tuple[str, ...]:
    """Return the path prefixes, for `startswith`, of the standard library and of installed packages."""
    return _library_paths(tuple(map(os.path.abspath, sys.path)))


@cache
def _library_paths(search_path: tuple[str, ...]) -> tuple[str, ...]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    # Nix, Spack and layered environments add the folders of other environments.
    folders += [folder for folder in search_path if os.path.basename(folder) in ("site-packages", "dist-packages")]
    prefixes = [os.path.join(folder, "") for folder in folders]
    # `pip install --target` can put packages beside the user's own files, so only those that it recorded count.
    for folder in set(search_path).difference(folders):
        for record in Path(folder).glob("*.dist-info/RECORD"):
            files = [row[0] for row in csv.reader(record.read_text(encoding="utf-8").splitlines()) if row]
            tops = {file.partition("/")[:2] for file in files if file.endswith(".py")}
            prefixes += [
                os.path.join(folder, name, "") if slash else os.path.join(folder, name) for name, slash in tops
            ]
    return tuple(prefixes)


def source_file(module: str) -> str | None:
    """Return the .py file of an imported module, if it has one."""
    return source_file_in(getattr(sys.modules.get(module), "__dict__", {}))  # Not getattr: a module may be lazy.


def source_file_in(scope: Mapping[str, object]) -> str | None:
    """Return the .py file of the module with these globals, if it has one."""
    file = scope.get("__file__")
    return file if isinstance(file, str) and file.endswith(".py") and os.path.isfile(file) else None
