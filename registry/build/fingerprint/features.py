"""Checking that a feature's settings hold its state, since a reader recreates the feature from those alone."""

from __future__ import annotations

import weakref
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from shardwright.registry.build.fingerprint.variables import Walk
from shardwright.registry.errors import UsageError, join_truncated
from shardwright.registry.features import Feature

# A feature is checked once, before a build can have filled a cache in it.
_checked: weakref.WeakValueDictionary[int, Feature] = weakref.WeakValueDictionary()
_MISSING = object()


def check_settings_keep_state(name: str, value: Any) -> None:
    """Raise if a feature, or one nested in it, would be read back with other attributes than it writes with."""
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            if not isinstance(item, str):
                check_settings_keep_state(name, item)
    if not isinstance(value, Feature) or _checked.get(id(value)) is value:
        return
    check_settings_keep_state(name, vars(value))
    # A dataclass's settings are its fields.
    if "__dataclass_fields__" not in vars(type(value)) and (lost := _find_lost_attributes(value)):
        raise UsageError(
            f"The feature {name!r} would not read back as it is stored: {type(value).__name__}.settings() leaves out "
            f"{join_truncated(lost)}. Make the class a frozen dataclass, or override settings() and from_settings()."
        )
    _checked[id(value)] = value


def _find_lost_attributes(feature: Feature) -> list[str]:
    recreated: dict[str, Any] = {}
    with suppress(TypeError):  # Its constructor needs what the settings lack.
        recreated = vars(feature.from_settings(feature.settings()))
    digest = Walk("", as_loaded=True).digest
    return [key for key, value in vars(feature).items() if digest(value) != digest(recreated.get(key, _MISSING))]
