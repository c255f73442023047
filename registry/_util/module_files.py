"""Locating modules' source files, to tell a user's code from a library's."""

import os
import site
import sys
import sysconfig


def library_folders() -> tuple[str, ...]:
    """Return the standard library's and installed packages' folders, each ending in a separator for `startswith`."""
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return tuple(os.path.join(folder, "") for folder in folders)


def source_file(module: str) -> str | None:
    """Return the .py file of an imported module, if it has one."""
    file = getattr(sys.modules.get(module), "__dict__", {}).get("__file__")  # Not getattr: a module may be lazy.
    return file if isinstance(file, str) and file.endswith(".py") and os.path.isfile(file) else None
