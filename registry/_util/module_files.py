"""Locating modules' source files, to tell a user's code from a library's."""

import os
import site
import sys
import sysconfig
from collections.abc import Mapping


def library_folders() -> tuple[str, ...]:
    """Return the standard library's and installed packages' folders, each ending in a separator for `startswith`."""
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return tuple(os.path.join(folder, "") for folder in folders)


def source_file(module: str) -> str | None:
    """Return the .py file of an imported module, if it has one."""
    return source_file_in(getattr(sys.modules.get(module), "__dict__", {}))  # Not getattr: a module may be lazy.


def source_file_in(scope: Mapping[str, object]) -> str | None:
    """Return the .py file of the module with these globals, if it has one."""
    file = scope.get("__file__")
    return file if isinstance(file, str) and file.endswith(".py") and os.path.isfile(file) else None
