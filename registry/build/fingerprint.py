"""A hash of the user's code behind a problem, and of the data that it refers to.

Code in files counts by its text, with the user's other files that those import. Code with no file, as in a notebook,
counts by its bytecode. Our own problems and installed libraries count by their version alone.
"""

from __future__ import annotations

import ast
import hashlib
import os
import pickle
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from importlib.machinery import PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from shardwright.registry._util.module_files import library_folders, source_file
from shardwright.registry.errors import UsageError
from shardwright.registry.problem import Problem
from shardwright.registry.sources import Source

_WRAPPED = {
    property: ("fget",),
    cached_property: ("func",),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    MethodType: ("__func__", "__self__"),
    partial: ("func", "args", "keywords"),
}
_NOT_DATA = ("__", "_abc_")


def code_hash(problem: Problem) -> str | None:
    """None where nothing of a user's is involved."""
    walk = _Walk(type(problem).__module__.partition(".")[0])
    state = {key: value for key, value in vars(problem).items() if key not in ("name", *problem.declared_options())}
    walk.add([type(problem), state, [type(feature) for feature in problem.features.values()]])
    for text in sorted(path.read_bytes().replace(b"\r\n", b"\n") for path in walk.files):
        walk.digest.update(text)
    return walk.digest.hexdigest() if walk.met_users_code else None


class _Walk:
    def __init__(self, own_package: str) -> None:
        self.digest = hashlib.sha256()
        self.files: set[Path] = set()
        self.met_users_code = False
        self._own_package = own_package  # An installed plugin's code is followed too, within its package.
        self._seen: dict[int, Any] = {}
        self._compiled: dict[Path, set[object]] = {}
        self._libraries = library_folders()

    def add(self, value: Any) -> None:
        if value is None or isinstance(value, str | bytes | int | float | complex | range | Path):
            self.digest.update(ascii(value).encode())
        elif id(value) not in self._seen and not isinstance(value, Source):  # Sources count by their content.
            self._seen[id(value)] = value  # Kept, so that its id is not used again.
            self.digest.update(b"(")
            for part in self._parts(value):
                self.add(part)
            self.digest.update(b")")

    def _parts(self, value: Any) -> Iterator[Any]:
        if isinstance(value, dict):
            yield from (part for pair in value.items() for part in pair)
        elif isinstance(value, list | tuple):
            yield from value
        elif isinstance(value, set | frozenset):
            yield from sorted(value, key=ascii)
        elif isinstance(value, ModuleType):
            self._is_users(value.__name__)
        elif isinstance(value, type):
            for cls in value.__mro__:
                if self._is_users(cls.__module__):
                    yield {name: item for name, item in vars(cls).items() if _is_content(name, item)}
        elif isinstance(value, FunctionType):
            yield from self._function_parts(value)
        elif isinstance(value, CodeType):
            yield from (value.co_code, value.co_consts, value.co_names)
        elif type(value) in _WRAPPED:
            yield from (getattr(value, name) for name in _WRAPPED[type(value)])
        elif self._is_users(type(value).__module__) or type(value).__module__.startswith("shardwright."):
            yield type(value)
            yield getattr(value, "__dict__", None)
        elif callable(value) and hasattr(value, "__wrapped__"):
            yield value.__wrapped__
        else:
            with suppress(Exception):  # An array or a table counts; a lock or an open file cannot.
                yield hashlib.sha256(pickle.dumps(value, 5)).digest()

    def _function_parts(self, function: FunctionType) -> Iterator[Any]:
        module = function.__globals__.get("__name__", "")
        yield getattr(function, "__wrapped__", None)
        if not self._is_users(module):
            return
        if file := self._file_of(module):
            self._check_loaded(function, file)
        else:
            yield function.__code__
        yield from (function.__defaults__, function.__kwdefaults__)
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # The cell is still empty.
                yield cell.cell_contents
        used = sorted(
            {name for code in _nested(function.__code__) for name in code.co_names} & function.__globals__.keys()
        )
        yield {name: function.__globals__[name] for name in used if not name.startswith("__")}

    def _check_loaded(self, function: FunctionType, file: Path) -> None:
        """Old code must not build under the hash of the new text, as it would in a notebook with no reload."""
        is_plain = type(function.__globals__.get("__loader__")) is SourceFileLoader  # Others may rewrite the code.
        if is_plain and Path(function.__code__.co_filename).absolute() == file:
            if file not in self._compiled:
                self._compiled[file] = _essences_in(file)
            if _essence(function.__code__) not in self._compiled[file]:
                raise UsageError(f"{file} changed after it was imported. Reload it, or start Python again.")

    def _is_users(self, module: str) -> bool:
        """Whether a module is the user's own. If so, its file now counts."""
        package = module.partition(".")[0]
        if package == "shardwright" or package in sys.stdlib_module_names:
            return False
        file = self._file_of(module)
        if file and package != self._own_package and str(file).startswith(self._libraries):
            return False
        if file:
            self._add_file(file)
        elif package not in ("__main__", self._own_package):
            return False
        self.met_users_code = True
        return True

    @staticmethod
    def _file_of(module: str) -> Path | None:
        file = source_file(module)
        return Path(file).absolute() if file else None

    def _add_file(self, file: Path) -> None:
        if file not in self.files:
            self.files.add(file)
            for package, found in _imported_files(file):
                if package in ("", self._own_package) or not str(found).startswith(self._libraries):
                    self._add_file(found)


def _is_content(name: str, item: Any) -> bool:
    if name.startswith("__annotate"):  # From Python 3.14 on, it refers to the whole class, with Python's caches.
        return False
    return isinstance(item, FunctionType) or not name.startswith(_NOT_DATA)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _essence(code: CodeType) -> object:
    """What the code does, wherever in its file it stands."""
    constants = [_essence(item) if isinstance(item, CodeType) else item for item in code.co_consts]
    return code.co_code, code.co_names, *constants


def _essences_in(file: Path) -> set[object]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Its import has given them.
            return set(map(_essence, _nested(compile(file.read_bytes(), file, "exec", dont_inherit=True))))
    except SyntaxError:
        return set()


def _imported_files(file: Path) -> Iterator[tuple[str, Path]]:
    """The files that the imports in `file` name, with their packages ("" if relative). Nothing is imported."""
    try:
        nodes = list(ast.walk(ast.parse(file.read_bytes())))
    except SyntaxError:  # It was edited after it was imported.
        return
    for node in nodes:
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        level, start = (node.level, node.module or "") if isinstance(node, ast.ImportFrom) else (0, "")
        for alias in node.names:
            names = f"{start}.{alias.name}".strip(".").split(".")
            folders = [str(file.parents[min(level, len(file.parents)) - 1])] if level else sys.path
            for name in names if level or names[0] != "shardwright" else ():
                if (spec := PathFinder.find_spec(name, folders)) is None:
                    break
                if spec.origin and spec.origin.endswith(".py"):
                    yield "" if level else names[0], Path(spec.origin).absolute()
                folders = [os.path.join(folder, name) for folder in folders]
