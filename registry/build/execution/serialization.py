"""A stage's work as bytes that another process can load."""

from __future__ import annotations

import pickle
import sys
from collections.abc import Iterable
from contextvars import ContextVar
from importlib.machinery import PathFinder
from types import ModuleType
from typing import Any

from shardwright.registry import user_code
from shardwright.registry.build.execution import environment
from shardwright.registry.plugin_loader import installed_plugins

is_receiving = ContextVar("is_receiving", default=False)  # Whether a worker is importing what a task needs.


def ship(work: object, things: Iterable[object], is_local: bool) -> bytes:
    """`things` are the problem, features and vocabularies in `work`.

    Their classes go by name where a worker can import them, and else by value.
    """
    import cloudpickle

    modules = {cls.__module__ for thing in things if thing is not None for cls in type(thing).__mro__}
    packages = {name.partition(".")[0] for name in modules} - {"shardwright", *sys.stdlib_module_names}
    by_value = [sys.modules[name] for name in packages if name in sys.modules and not _is_importable(sys.modules[name])]
    for module in by_value:
        cloudpickle.register_pickle_by_value(module)
    try:
        pickled = cloudpickle.dumps(work)
    finally:
        for module in by_value:
            cloudpickle.unregister_pickle_by_value(module)
    imports = list(user_code.imported) if packages or "shardwright.registry.problem" in modules else []
    # Plain values around the pickle, so that a worker with other versions can still read what it lacks.
    return pickle.dumps((None if is_local else environment.describe(modules), imports, pickled), 5)


def receive(shipped: bytes) -> Any:
    expected, imports, pickled = pickle.loads(shipped)
    token = is_receiving.set(True)
    try:
        with environment.like(expected):
            for target in imports:
                user_code.import_user_code(target)
            return pickle.loads(pickled)
    finally:
        is_receiving.reset(token)


def _is_importable(module: ModuleType) -> bool:
    name, file = module.__name__, getattr(module, "__file__", None)
    if name == "__main__" or any(plugin.owns(name) for plugin in installed_plugins()):
        return True  # cloudpickle sends __main__ by value by itself.
    if file and any(file.startswith(target) for target in user_code.imported):
        return True
    spec = PathFinder.find_spec(name)
    return spec is not None and file is not None and spec.origin == file
