"""Libraries that are imported on first use, so that listing problems and `--help` stay quick."""

import importlib
from typing import TYPE_CHECKING, Any

from shardwright.registry.errors import Error

__all__ = ["np", "pa", "pc", "require", "tf"]


class _LazyModule:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_"):  # Introspection must not trigger the import.
            raise AttributeError(attribute)
        try:
            value = getattr(importlib.import_module(self._name), attribute)
        except ModuleNotFoundError as error:  # TensorFlow may be left out of an install.
            if error.name != self._name:
                raise
            raise Error(f"This needs {self._name}. Install it with: pip install {self._name}") from error
        setattr(self, attribute, value)
        return value


if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc
    import tensorflow as tf
else:
    np = _LazyModule("numpy")
    pa = _LazyModule("pyarrow")
    pc = _LazyModule("pyarrow.compute")
    tf = _LazyModule("tensorflow")


def require(module: str, extra: str) -> Any:
    """Import a module that only an extra installs."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise Error(f"This needs {module} ({error}). Install it with: pip install 'shardwright[{extra}]'") from error
