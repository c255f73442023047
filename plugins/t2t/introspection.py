"""Telling user code from library code, and instantiating a user's T2T class."""

from __future__ import annotations

import inspect
import os
from functools import cache
from typing import Any

from shardwright import registry
from shardwright.registry import plugin_api

_user_paths: list[str] = []


def add_user_path(path: str) -> None:
    """Treat a file or folder as user code, even if it is installed among the libraries."""
    _user_paths.append(path)
    is_user_file.cache_clear()


@cache
def is_user_file(file: str) -> bool:
    """Return whether a file is the user's, rather than part of Python, an installed package or Shardwright."""
    if (file := os.path.abspath(file)).startswith(tuple(_user_paths)):
        return True
    shardwright = [os.path.dirname(registry.__file__), os.path.dirname(os.path.dirname(__file__))]
    return not file.startswith((*plugin_api.library_paths(), *(os.path.join(folder, "") for folder in shardwright)))


def user_overrides(cls: type, member: str) -> bool:
    """Return whether the class gets `member` from user code."""
    owner = next((base for base in cls.__mro__ if member in vars(base)), None)
    return owner is not None and not owner.__module__.startswith("shardwright.")


def instantiate(cls: Any, was_reversed: bool = False, was_copy: bool = False) -> Any:
    """Instantiate a T2T class. T2T always passes both arguments, so a user's `__init__` may require them."""
    takes_no_arguments = len(inspect.signature(cls.__init__).parameters) == 1
    if takes_no_arguments and not (was_reversed or was_copy):
        return cls()
    return cls(was_reversed=was_reversed, was_copy=was_copy)
