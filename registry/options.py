"""A problem's options: its annotated class attributes, checked against their types."""

from __future__ import annotations

import inspect
import json
import os
import re
import sys
import typing
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, NoneType, UnionType
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin

from shardwright.registry._util.hashes import json_sha256
from shardwright.registry.errors import UsageError, did_you_mean, short_repr

REQUIRED: Any = inspect.Parameter.empty
_TRUTHS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
_CONTAINERS: dict[Any, Any] = {tuple: tuple, list: list, Sequence: tuple, dict: dict, Mapping: dict}
# For annotations whose names were imported only under TYPE_CHECKING, or in a notebook that a worker does not have.
_USUAL_NAMES = {**vars(typing), "Path": Path}


class Option(NamedTuple):
    """The declared type and default of an option."""

    type: Any
    default: Any

    @property
    def type_name(self) -> str:
        """The type as a user would write it."""
        text = self.type.__name__ if type(self.type) is type else str(self.type)
        return re.sub(r"\b(typing|pathlib(\._local)?|collections\.abc)\.", "", text)


def declared_options(cls: type, base: type) -> dict[str, Option]:
    """Find the options of `cls`, leaving out what `base` declares and types that no flag could express."""
    options = {}
    for owner in reversed(cls.__mro__):
        for name, annotation in inspect.get_annotations(owner).items():
            default = getattr(cls, name, REQUIRED)
            if name.startswith("_") or hasattr(base, name) or hasattr(type(default), "__get__"):
                continue
            if _is_plain(hint := _evaluate(annotation, owner.__module__)):
                options[name] = Option(hint, default)
    return options


def _evaluate(annotation: Any, module: str) -> Any:
    """Evaluate one annotation. get_type_hints would fail for all where one cannot be evaluated."""
    if not isinstance(annotation, str):
        return annotation
    try:
        return eval(_compile(annotation), _USUAL_NAMES | getattr(sys.modules.get(module), "__dict__", {}))
    except (NameError, AttributeError, TypeError, SyntaxError):
        return None


@cache
def _compile(annotation: str) -> CodeType:
    return compile(annotation.strip(), "<annotation>", "eval")


def check_options(problem: str, declared: dict[str, Option], given: dict[str, Any]) -> dict[str, Any]:
    """Convert the given values to their declared types. Text is parsed, as it comes from a command line."""
    checked = {}
    for name, value in given.items():
        if name not in declared:
            known = f"Its options: {', '.join(declared)}." if declared else "It has none."
            hint = (
                did_you_mean(name, declared)
                or " An option is a class attribute with a plain type, such as `size: int`."
            )
            raise UsageError(f"{problem} has no option {name!r}. {known}{hint}")
        try:
            checked[name] = _convert(declared[name].type, value)
        except (ValueError, OverflowError):
            wanted = declared[name].type_name
            raise UsageError(f"The option {name!r} of {problem} takes {wanted}, not {short_repr(value)}.") from None
    for name, option in declared.items():
        if option.default is REQUIRED and name not in given:
            raise UsageError(f"{problem} needs the option {name!r}: pass {name}=... or --set {name}=...")
    return checked


def as_json(value: Any) -> Any:
    """Convert an option's value to plain JSON values."""
    return json.loads(json.dumps(value, default=os.fspath))


def name_suffix(changed: dict[str, Any]) -> str:
    """Format options as part of a file name, with a hash where letters and digits alone would be ambiguous."""
    words, exact = [], True
    for name, value in sorted(as_json(changed).items()):
        text = value if isinstance(value, str) else json.dumps(value)
        exact &= re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", text) is not None and len(text) <= 24
        words += [name, *re.findall(r"[a-z0-9]+", re.split(r"[/\\]", text.lower().rstrip("/\\"))[-1][:24])]
    suffix = "".join(f"_{word}" for word in words)
    return suffix if exact and len(suffix) <= 80 else f"{suffix[:80]}_{json_sha256(as_json(changed))[:8]}"


def _is_plain(hint: Any) -> bool:
    if get_origin(hint) in (Union, UnionType, *_CONTAINERS):
        return bool(get_args(hint)) and all(item is ... or _is_plain(item) for item in get_args(hint))
    return hint in (str, int, float, bool, Path, NoneType) or get_origin(hint) is Literal


def _convert(hint: Any, value: Any) -> Any:
    origin, items = get_origin(hint), get_args(hint)
    value = value.tolist() if hasattr(value, "tolist") else value  # From NumPy.
    if origin in (Union, UnionType):
        if NoneType in items and value == "None":
            return None
        if type(value) in items:
            return value
        for item in sorted(items, key=lambda item: item is NoneType):  # Last, since "none" may be a choice or a path.
            try:
                return _convert(item, value)
            except ValueError:
                continue
    elif origin is Literal:
        for item in items:
            if (value == item and type(value) is type(item)) or value == str(item):
                return item
    elif _CONTAINERS.get(origin) is dict:
        pairs = _parse_items(value, dict) if isinstance(value, str) else value
        if isinstance(pairs, Mapping):
            return {_convert(items[0], key): _convert(items[1], one) for key, one in pairs.items()}
    elif origin in _CONTAINERS:
        values = _parse_items(value, list) if isinstance(value, str) else value
        if isinstance(values, list | tuple | range):
            hints = items if origin is tuple and ... not in items else items[:1] * len(values)
            return _CONTAINERS[origin](_convert(item, one) for item, one in zip(hints, values, strict=True))
    else:
        return _convert_scalar(hint, value)
    raise ValueError(value)


def _parse_items(text: str, container: type) -> Any:
    """Parse `a,b` or `a=1,b=2`; or JSON, whose items may hold commas."""
    with suppress(ValueError):
        if isinstance(parsed := json.loads(text), container):
            return parsed
    if text.startswith(("['", '["', "{'", '{"')):  # Meant as JSON: splitting it would keep the quotes.
        raise ValueError(text)
    words = text.split(",") if text else []
    return words if container is list else dict(word.split("=", 1) for word in words if word)


def _convert_scalar(hint: type, value: Any) -> Any:
    if type(value) is hint:
        return value
    if hint is Path and isinstance(value, str) and (not value or "://" in value):
        raise ValueError(value)  # Path would make "." of the one, and drop a slash of the other.
    if hint in (str, Path) and isinstance(value, str | os.PathLike):
        return hint(os.fspath(value))
    if hint is NoneType and value in ("None", "none", "null"):
        return None
    if hint is bool and isinstance(value, str) and value.lower() in _TRUTHS:
        return _TRUTHS[value.lower()]
    if hint in (int, float) and type(value) in (str, int):
        return hint(value)
    raise ValueError(value)
