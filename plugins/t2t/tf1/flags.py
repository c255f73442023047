"""The values of `tf.flags.FLAGS`, which is absl's flag registry."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from shardwright.registry.plugin_api import storage

_defined: dict[str, Any] = {}
_unknown: list[str] = []


def define(values: Mapping[str, Any]) -> None:
    """Make these values readable as `FLAGS.name`. Flags that user code defines itself are left alone."""
    from absl import flags

    for name, value in values.items():
        if name in _defined and name in flags.FLAGS and flags.FLAGS[name].allow_override:
            flags.FLAGS.set_default(name, value)
        elif name not in flags.FLAGS:
            define_flag: Any = {bool: flags.DEFINE_bool, int: flags.DEFINE_integer}.get(
                type(value), flags.DEFINE_string
            )
            define_flag(name, value, "As given to Shardwright.", allow_override=True)
        _defined[name] = value
    flags.FLAGS.mark_as_parsed()


def define_folders() -> None:
    """Define `data_dir` and `tmp_dir` from the running command, unless `t2t-datagen` has defined its flags."""
    if not _defined:
        context = sys.modules["click"].get_current_context(silent=True) if "click" in sys.modules else None
        given = context.params if context else {}
        define({"data_dir": storage.data_dir(given.get("data_dir")), "tmp_dir": storage.tmp_dir(given.get("tmp_dir"))})


def defined() -> dict[str, Any]:
    """Return the values that were passed to `define`."""
    return dict(_defined)


def set_unknown(words: Sequence[str]) -> None:
    """Record the command-line arguments that `t2t-datagen` did not recognize."""
    _unknown[:] = words


def unknown() -> list[str]:
    """Return the command-line arguments that `t2t-datagen` did not recognize."""
    return list(_unknown)
