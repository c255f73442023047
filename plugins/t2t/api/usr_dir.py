"""`tensor2tensor.utils.usr_dir`: importing a folder of problems from a script."""

from __future__ import annotations

import os

from shardwright.registry.plugin_api import import_user_code

__all__ = ["import_usr_dir"]


def import_usr_dir(usr_dir: str | None) -> None:
    """Import the package in a folder, as `--t2t_usr_dir` does. None or an empty string does nothing."""
    if usr_dir:
        import_user_code(os.path.abspath(os.path.expanduser(usr_dir)))
