"""Import hooks that provide `tensor2tensor.*`, and TensorFlow 1's names in user code."""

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

from shardwright.plugins.t2t.introspection import add_user_path, is_user_file
from shardwright.plugins.t2t.tf1 import flags
from shardwright.plugins.t2t.unsupported import Unsupported, raise_unsupported

_API = "shardwright.plugins.t2t.api"
_GENERATORS = "tensor2tensor.data_generators"
_BASES = ("generator_utils", "image_utils", "problem", "text_encoder", "text_problems", "tokenizer", "translate")
_DATASETS = (
    "cifar",
    "cnn_dailymail",
    "fsns",
    "gene_expression",
    "imdb",
    "lm1b",
    "mnist",
    "mscoco",
    "ptb",
    "stanford_nli",
    "translate_ende",
    "translate_enfr",
    "wiki",
)
# Each supported T2T module, and the modules of `api` whose `__all__` it exposes. They load on first import.
_MODULES = {
    **{f"{_GENERATORS}.{name}": [name] for name in _BASES},
    **{f"{_GENERATORS}.{name}": ["datasets"] for name in _DATASETS},
    f"{_GENERATORS}.algorithmic": ["algorithmic"],
    f"{_GENERATORS}.text_problems": ["text_problems", "chopped_text"],
    "tensor2tensor.utils.registry": ["registry"],
    "tensor2tensor.utils.usr_dir": ["usr_dir"],
    "tensor2tensor.problems": ["problems"],
}
_PACKAGES = ("tensor2tensor.utils", _GENERATORS)
import_targets: list[str] = []  # The user code that this process has imported. Workers import the same.


def install() -> None:
    """Install both hooks."""
    _install_t2t()
    _install_tf1()


def prepare_import(target: str) -> None:
    """Install the hooks for a user's file, folder or module. Code that never mentions T2T gets the real TensorFlow."""
    if target not in import_targets:
        import_targets.append(target)
    _install_t2t()
    path = Path(target) if os.path.isabs(target) else _locate(target.partition(".")[0])
    if path is None:
        return
    files = path.rglob("*.py") if path.is_dir() else [path]
    if any(file.is_file() and b"tensor2tensor" in file.read_bytes() for file in files):
        add_user_path(str(path))
        _install_tf1()
        flags.define_folders()


def _locate(module: str) -> Path | None:
    spec = PathFinder.find_spec(module, [*sys.path, os.getcwd()])
    location = spec and next(iter(spec.submodule_search_locations or ()), spec.origin)
    return Path(location) if location else None


def _install_t2t() -> None:
    if _T2tFinder not in sys.meta_path:
        sys.meta_path.insert(0, _T2tFinder)


class _T2tFinder:
    """Finds and loads every module under `tensor2tensor`."""

    @classmethod
    def find_spec(cls, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        loader: Any = cls
        return ModuleSpec(name, loader, is_package=True) if name.partition(".")[0] == "tensor2tensor" else None

    @staticmethod
    def create_module(spec: ModuleSpec) -> ModuleType:
        return _T2tModule(spec.name)

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        for part in _MODULES.get(module.__name__, ()):
            implementation = import_module(f"{_API}.{part}")
            vars(module).update({name: getattr(implementation, name) for name in implementation.__all__})


class _T2tModule(ModuleType):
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
        return Unsupported(full_name)

    def __setattr__(self, name: str, value: object) -> None:
        if self.__name__ in _MODULES and not name.startswith("__"):  # Our code would keep using the original.
            raise_unsupported(f"replacing {self.__name__}.{name}")
        super().__setattr__(name, value)


def _ignore_registration(target: Any = None, *arguments: Any, **keywords: Any) -> Any:
    """Stand in for the decorators that register models, hparams and so on, with or without arguments."""
    return _ignore_registration if target is None or isinstance(target, str) else target


@cache
def _install_tf1() -> None:
    # Only `__import__` knows who is importing. Patching `sys.modules` would change TensorFlow for libraries too.
    builtins.__import__ = partial(_import, builtins.__import__)


def _import(
    real: Any, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
) -> ModuleType | Any:
    if name.partition(".")[0] == "tensorflow" and not level and _is_user_module(globals or {}):
        from shardwright.plugins.t2t.tf1 import namespace  # Slow to import, because of absl.

        if (module := namespace.find_module(name)) is not None:
            return module if fromlist else namespace.tf1
    return real(name, globals, locals, fromlist, level)


def _is_user_module(scope: dict[str, Any]) -> bool:
    file = scope.get("__file__")  # A notebook has none.
    return is_user_file(file) if file else scope.get("__name__") == "__main__"
