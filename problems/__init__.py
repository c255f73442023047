"""The built-in datasets, one per file. They are loaded through the same entry point as any other plugin's."""

import importlib
import pkgutil
from collections.abc import Callable

from shardwright.registry import Problem, hookimpl


@hookimpl
def register_problems(register: Callable[[type[Problem]], object]) -> None:
    """Import every dataset module, which registers its classes."""
    for module in pkgutil.iter_modules(__path__):
        if not module.ispkg:
            importlib.import_module(f"{__name__}.{module.name}")
