"""Where modules' code lies, which tells a user's own from a library's."""

import os
import site
import sys
import sysconfig


def library_folders() -> tuple[str, ...]:
    """Of the standard library and installed packages. Each ends in a separator, ready for `startswith`."""
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return tuple(os.path.join(folder, "") for folder in folders)


def source_file(module: str) -> str | None:
    """The .py file of a module that is imported."""
    file = getattr(sys.modules.get(module), "__dict__", {}).get("__file__")  # Not getattr: a module may be lazy.
    return file if isinstance(file, str) and file.endswith(".py") and os.path.isfile(file) else None
