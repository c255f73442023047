"""Putting the names `tensor2tensor.*` in place, and TensorFlow 1's for users' files."""

from __future__ import annotations

import builtins
import os
import sys
from collections.abc import Sequence
from functools import cache, partial
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from shardwright.plugins.t2t.lacking import Lacking, refuse
from shardwright.registry import errors
from shardwright.registry._util.module_files import library_folders

_API = "shardwright.plugins.t2t.api"
_GENERATORS = "tensor2tensor.data_generators"
_BASES = ("generator_utils", "image_utils", "problem", "text_encoder", "text_problems", "tokenizer", "translate")
_DATASETS = (
    "cifar",
    "cnn_dailymail",
    "imdb",
    "lm1b",
    "mnist",
    "ptb",
    "stanford_nli",
    "translate_ende",
    "translate_enfr",
)
# For each module of T2T that we have, the module whose `__all__` it offers.
_MODULES = {
    **{f"{_GENERATORS}.{name}": f"{_API}.{name}" for name in _BASES},
    **{f"{_GENERATORS}.{name}": f"{_API}.datasets" for name in _DATASETS},
    **{f"{_GENERATORS}.{name}": f"{_API}.sealed_datasets" for name in ("fsns", "gene_expression", "mscoco", "wiki")},
    "tensor2tensor.utils.registry": f"{_API}.registry",
    "tensor2tensor.problems": f"{_API}.problems",
}
_PACKAGES = ("tensor2tensor.utils", _GENERATORS)
_targets: list[str] = []  # These are the user's even where they lie among the libraries.


def prepare_for(target: str) -> None:
    """Before a user's file, folder or module is imported. Code that never names T2T keeps the real TensorFlow."""
    offer_t2t()
    path = Path(target) if os.path.isabs(target) else _place_of(target.partition(".")[0])
    if path is None:
        return
    files = path.rglob("*.py") if path.is_dir() else [path]
    if any(file.is_file() and b"tensor2tensor" in file.read_bytes() for file in files):
        from shardwright.plugins.t2t.tf1 import flags

        _targets.append(str(path))
        is_users_file.cache_clear()
        offer_tf1()
        flags.offer_folders()


def _place_of(module: str) -> Path | None:
    spec = PathFinder.find_spec(module, [*sys.path, os.getcwd()])
    place = spec and next(iter(spec.submodule_search_locations or ()), spec.origin)
    return Path(place) if place else None


def offer_t2t() -> None:
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)


class _Finder:
    """Finds and loads every module under `tensor2tensor`."""

    @classmethod
    def find_spec(cls, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        loader: Any = cls
        return ModuleSpec(name, loader, is_package=True) if name.partition(".")[0] == "tensor2tensor" else None

    @staticmethod
    def create_module(spec: ModuleSpec) -> ModuleType:
        return _Module(spec.name)

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        if module.__name__ in _MODULES:
            ours = import_module(_MODULES[module.__name__])
            vars(module).update({name: getattr(ours, name) for name in ours.__all__})


class _Module(ModuleType):
    def __getattr__(self, name: str) -> Any:
        full_name = f"{self.__name__}.{name}"
        if name.startswith("__"):
            raise AttributeError(name)
        if full_name in _MODULES or full_name in _PACKAGES:
            return import_module(full_name)
        if self.__name__ in _MODULES and name in _BASES:  # As in `text_problems.problem`.
            return import_module(f"{_GENERATORS}.{name}")
        if name.startswith("register_"):
            return _ignore_registration
        return Lacking(full_name)

    def __setattr__(self, name: str, value: object) -> None:
        if self.__name__ in _MODULES and not name.startswith("__"):  # Our code would go on with the original.
            refuse(f"a way to replace {self.__name__}.{name}")
        super().__setattr__(name, value)


def _ignore_registration(target: Any = None, *arguments: Any, **named: Any) -> Any:
    """A decorator for models, hparams and the like, bare or called."""
    return _ignore_registration if target is None or isinstance(target, str) else target


@cache
def offer_tf1() -> None:
    # Only the import statement knows who is importing: `sys.modules` would change TensorFlow for the libraries too.
    builtins.__import__ = partial(_import, builtins.__import__)


def _import(
    real: Any, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
) -> ModuleType | Any:
    if name.partition(".")[0] == "tensorflow" and not level and _is_users_module(globals or {}):
        from shardwright.plugins.t2t.tf1 import names

        if (module := names.module_named(name)) is not None:
            return module if fromlist else names.tf1
    return real(name, globals, locals, fromlist, level)


def _is_users_module(scope: dict[str, Any]) -> bool:
    file = scope.get("__file__")  # A notebook has none.
    return is_users_file(file) if file else scope.get("__name__") == "__main__"


@cache
def is_users_file(file: str) -> bool:
    if (file := os.path.abspath(file)).startswith(tuple(_targets)):
        return True
    ours = [os.path.dirname(errors.__file__), os.path.dirname(os.path.dirname(__file__))]
    libraries = [*library_folders(), *ours]
    return not file.startswith(tuple(os.path.join(folder, "") for folder in libraries))
