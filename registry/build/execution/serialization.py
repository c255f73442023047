"""Serialising a task's function, with the user's classes in it, so that another process can load it."""

from __future__ import annotations

import pickle
import sys
from collections.abc import Sequence
from contextvars import ContextVar
from importlib.machinery import PathFinder
from types import ModuleType
from typing import Any

from shardwright.registry import user_code
from shardwright.registry.build.execution.remote import describe_environment, require_environment
from shardwright.registry.build.execution.worker_state import WorkerState
from shardwright.registry.build.fingerprint import CodeFingerprint
from shardwright.registry.plugin_loader import installed_plugins

is_deserializing = ContextVar("is_deserializing", default=False)  # Whether a worker is importing what a task needs.


def serialize(function: object, objects: Sequence[object], code: CodeFingerprint, is_local: bool) -> bytes:
    """Pickle a function. `objects` are the problem, features and vocabularies that it refers to.

    Their classes go by name where a worker can import them, and otherwise by value.
    """
    import cloudpickle

    modules = {cls.__module__ for one in objects if one is not None for cls in type(one).__mro__}
    # Such as the function that `derive` was given.
    held = (value for one in objects for value in getattr(one, "__dict__", {}).values() if callable(value))
    modules |= {getattr(getattr(value, "func", value), "__module__", None) or "builtins" for value in held}
    packages = {name.partition(".")[0] for name in modules} - {"shardwright", *sys.stdlib_module_names}
    by_value = [sys.modules[name] for name in packages if name in sys.modules and not _is_importable(sys.modules[name])]
    # multiprocessing gives the script a second name, which in a worker is another file.
    not_imported = {"__main__", "__mp_main__", *(module.__name__ for module in by_value)}
    for module in by_value:
        cloudpickle.register_pickle_by_value(module)
    try:
        pickled = cloudpickle.dumps(function)
        state = WorkerState.capture(code, objects, lambda name: name.partition(".")[0] not in not_imported)
    finally:
        for module in by_value:
            cloudpickle.unregister_pickle_by_value(module)
    imports = list(user_code.imported) if packages or "shardwright.registry.problem" in modules else []
    # Plain values around the pickle, so that a worker with other versions can still say what it lacks.
    return pickle.dumps((None if is_local else describe_environment(modules), imports, pickle.dumps(state), pickled), 5)


def deserialize(serialized: bytes) -> Any:
    """Import the user's code, give it the caller's state, and load what `serialize` made."""
    expected, imports, pickled_state, pickled = pickle.loads(serialized)
    token = is_deserializing.set(True)
    try:
        with require_environment(expected):
            state: WorkerState = pickle.loads(pickled_state)
            state.check_files()  # Before, since a half-saved file may not import; and after, to see what was imported.
            for target in imports:
                user_code.import_user_code(target)
            state.restore()
            function = pickle.loads(pickled)
            state.check_files()
            return function
    finally:
        is_deserializing.reset(token)


def _is_importable(module: ModuleType) -> bool:
    name, file = module.__name__, getattr(module, "__file__", None)
    if name == "__main__" or any(plugin.owns(name) for plugin in installed_plugins()):
        return True  # cloudpickle sends __main__ by value by itself.
    if file and any(file.startswith(target) for target in user_code.imported):
        return True
    spec = PathFinder.find_spec(name)
    return spec is not None and file is not None and spec.origin == file
