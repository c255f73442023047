"""Importing a user's file, folder or module for the problems that it registers."""

from __future__ import annotations

import importlib
import importlib.util
import os
import re
import sys
import threading
from pathlib import Path
from types import ModuleType

from shardwright.registry import catalog
from shardwright.registry._util.hashes import sha256
from shardwright.registry.errors import UsageError, wrap_user_errors
from shardwright.registry.features import Feature
from shardwright.registry.features.schema import register_feature
from shardwright.registry.plugin_loader import call_each
from shardwright.registry.vocab.files import register_vocabs_in

imported: dict[str, list[str]] = {}  # Each target, with the names that it registered. Workers import the same.
_importing = threading.RLock()  # A cluster's worker runs tasks in threads.


def import_user_code(target: str | os.PathLike[str]) -> list[str]:
    """Import a .py file, a package's folder or a module, once, and return the names that it registers."""
    path = Path(target).expanduser()
    is_path = path.exists() or not re.fullmatch(r"\w+(\.\w+)*", os.fspath(target)) or path.suffix == ".py"
    key = str(path.resolve()) if is_path else os.fspath(target)
    with _importing:
        if key not in imported:
            before = catalog.claims()
            call_each("before_import", target=key)
            importlib.invalidate_caches()
            with wrap_user_errors(f"Importing {target}"):
                module = _import_path(Path(key)) if is_path else _import_module(key)
            _register_features(module)
            register_vocabs_in(vars(module).values())
            imported[key] = [
                name
                for name, claims in catalog.claims().items()
                if claims != before.get(name) or any(_is_within(claim.cls, module) for claim in claims)
            ]
    return imported[key]


def _is_within(cls: type, module: ModuleType) -> bool:
    """Such a class counts even where something else imported the module first."""
    return f"{cls.__module__}.".startswith(f"{module.__name__}.")


def _register_features(module: ModuleType) -> None:
    """A file has no hooks, and its builds should read back through its features all the same."""
    for value in vars(module).values():
        if isinstance(value, type) and Feature in value.__mro__[1:]:
            register_feature(value)


def _import_module(name: str) -> ModuleType:
    _add_to_path(Path.cwd())
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise UsageError(f"There is no file, folder or module {name!r} to import.") from None


def _import_path(path: Path) -> ModuleType:
    path = path.parent if path.name == "__init__.py" and path.exists() else path
    file = path / "__init__.py" if path.is_dir() else path
    if path.is_dir() and not file.exists():
        raise UsageError(f"{path} has no __init__.py. Add one that imports the files that register your problems.")
    if not file.exists():
        raise UsageError(f"There is no Python file or folder {path} to import.")
    if file.suffix != ".py":
        raise UsageError(f"{path} is not a .py file. Save its code as one.")
    _add_to_path(path.parent)
    name = path.name.removesuffix(".py")
    if name.isidentifier() and path.parent.name.isidentifier() and (path.parent / "__init__.py").exists():
        # As part of its package, so that relative imports work and its classes are not registered a second time.
        return importlib.import_module(f"{_import_path(path.parent).__name__}.{name}")
    return _import_top_level(re.sub(r"\W", "_", name), file)


def _import_top_level(name: str, file: Path) -> ModuleType:
    known = sys.modules[name].__spec__ if name in sys.modules else importlib.util.find_spec(name)
    if known and known.origin and Path(known.origin).resolve() == file.resolve():
        return importlib.import_module(name)
    if known or name in sys.modules:  # A file called types.py must not take the place of the module of that name.
        name += "_" + sha256(os.fsencode(file))[:8]
    if name in sys.modules:
        return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec and spec.loader
    sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(sys.modules[name])
    except BaseException:
        del sys.modules[name]
        raise
    return sys.modules[name]


def _add_to_path(folder: Path) -> None:
    """Last, so that the user's code finds the files beside it, and they shadow nothing."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
