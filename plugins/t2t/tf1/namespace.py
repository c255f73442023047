"""The module that user code gets as `tensorflow`. Names that are not defined here come from the real `tf.compat.v1`."""

from __future__ import annotations

import logging
import sys
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial, reduce
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from absl import flags

from shardwright.plugins.t2t.tf1 import gfile, python_io
from shardwright.plugins.t2t.unsupported import Unsupported
from shardwright.registry import plugin_api


class _Namespace(ModuleType):
    def __init__(self, path: str, names: Mapping[str, Any]) -> None:
        super().__init__(f"tensorflow.{path}".rstrip("."))
        vars(self).update(names)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name != "__version__":
            raise AttributeError(name)
        if "tensorflow" not in sys.modules and name in _PLACEHOLDERS:
            return _PLACEHOLDERS[name]
        path = [*self.__name__.split(".")[1:], name]
        try:
            return reduce(getattr, path, plugin_api.tf.compat.v1)
        except AttributeError:
            return reduce(getattr, path, plugin_api.tf)


class _DType(str):
    """A placeholder for a dtype. It is a string because TensorFlow accepts a dtype's name."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(plugin_api.tf.as_dtype(str(self)), name)


class VarLenFeature(NamedTuple):
    """A placeholder for `tf.VarLenFeature`."""

    dtype: Any


class FixedLenFeature(NamedTuple):
    """A placeholder for `tf.FixedLenFeature`."""

    shape: Any
    dtype: Any
    default_value: Any = None


# Placeholders, used only until TensorFlow is imported.
_PLACEHOLDERS = {
    "VarLenFeature": VarLenFeature,
    "FixedLenFeature": FixedLenFeature,
    **{name: _DType(name) for name in ("int32", "int64", "float32", "string")},
}


def _logging_names() -> dict[str, Any]:
    log = logging.getLogger("tf.logging")  # A separate logger, so that `set_verbosity` does not affect ours.
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO)
    calls: Counter[tuple[str, int]] = Counter()

    def log_if(should_log: Callable[[int, int], bool], level: int, message: str, n: int, *arguments: Any) -> None:
        if should_log(calls[message, n], n):
            log.log(level, message, *arguments)
        calls[message, n] += 1

    return {
        **{name: getattr(logging, name) for name in ("DEBUG", "INFO", "WARN", "ERROR", "FATAL")},
        **{name: getattr(log, name) for name in ("debug", "info", "warning", "error", "fatal", "log")},
        "warn": log.warning,
        "set_verbosity": log.setLevel,
        "get_verbosity": log.getEffectiveLevel,
        "log_every_n": partial(log_if, lambda count, n: count % n == 0),
        "log_first_n": partial(log_if, lambda count, n: count < n),
    }


class _Estimator(Unsupported):
    """A placeholder for `tf.estimator`, which TensorFlow has removed. Data code needs only `ModeKeys`."""

    ModeKeys = SimpleNamespace(TRAIN="train", EVAL="eval", PREDICT="infer")


# Each function of `tf.gfile`, with its name in `tf.io.gfile`.
_GFILE = {
    "GFile": "GFile",
    "Copy": "copy",
    "DeleteRecursively": "rmtree",
    "Exists": "exists",
    "Glob": "glob",
    "IsDirectory": "isdir",
    "ListDirectory": "listdir",
    "MakeDirs": "makedirs",
    "Remove": "remove",
    "Rename": "rename",
    "Stat": "stat",
    "Walk": "walk",
}
_OLD_GFILE = {name: getattr(gfile, name) for name in _GFILE}
_NEW_GFILE = {new: getattr(gfile, old) for old, new in _GFILE.items()} | {"mkdir": gfile.MakeDirs}
_RECORDS = {
    name: getattr(python_io, name)
    for name in ("TFRecordCompressionType", "TFRecordOptions", "TFRecordWriter", "tf_record_iterator")
}

tf1: Any = _Namespace(
    "",
    {
        "app": _Namespace("app", {"flags": flags}),
        "contrib": Unsupported("tf.contrib"),
        "estimator": _Estimator("tf.estimator"),
        "flags": flags,
        "gfile": _Namespace(
            "gfile", _OLD_GFILE | {"Open": gfile.GFile, "FastGFile": gfile.GFile, "MkDir": gfile.MakeDirs}
        ),
        "io": _Namespace("io", _RECORDS | {"gfile": _Namespace("io.gfile", _NEW_GFILE)}),
        "logging": _Namespace("logging", _logging_names()),
        "python_io": _Namespace("python_io", _RECORDS),
    },
)
tf1.compat = _Namespace("compat", {"v1": tf1})


def find_module(name: str) -> Any:
    """Return the module for an import statement, or None to import it from the real TensorFlow."""
    module = tf1
    for part in name.split(".")[1:]:
        module = getattr(module, part) if isinstance(module, Unsupported) else vars(module).get(part)
        if module is None:
            return None
    return module
