"""The variables that a user's code can reach: the globals of its modules, and the attributes of its classes."""

from __future__ import annotations

import dis
import importlib.util
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from enum import Enum
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from shardwright.registry._util.hashes import sha256
from shardwright.registry._util.module_files import library_paths, source_file_in
from shardwright.registry.build.fingerprint.files import SourceFile, nested_code
from shardwright.registry.build.fingerprint.values import ValueHasher
from shardwright.registry.problem import Problem
from shardwright.registry.sources import Source
from shardwright.registry.sources.source import declared_hash

Namespace = Mapping[str, Any]


class Variable(NamedTuple):
    """A global of a module, or an attribute of a class in it. A value that the walk starts from has no module."""

    module: str
    owner: str  # The qualified name of the class, if any.
    name: str

    def __str__(self) -> str:
        return ".".join(filter(None, self))


class Walk(ValueHasher):
    """Hashes values, and then each variable that the user's functions and classes among them refer to.

    By default code counts by its file's text, which is the same for any Python. With `as_loaded` it counts by its
    bytecode and no file is read, to compare two running processes.
    """

    def __init__(self, own_package: str, as_loaded: bool = False) -> None:
        super().__init__()
        self.met_users_code = False
        self.unhashable: set[str] = set()
        self.found: dict[str, tuple[Variable, Any, str]] = {}  # By a key that is the same in every process.
        self._own_package = own_package  # An installed plugin's code is followed too, within its package.
        self._as_loaded = as_loaded
        self._libraries = library_paths()
        self._files: dict[Path, SourceFile] = {}
        self._modules: dict[int, tuple[str | None, Namespace]] = {}
        self._queue: deque[tuple[str, Variable, Any]] = deque()
        self._queued: set[tuple[int, str]] = set()

    def add_root(self, name: str, value: Any) -> None:
        """Hash a value, and all that it leads to."""
        self._queue.append((name, Variable("", "", name), [value]))
        while self._queue:
            key, variable, value = self._queue.popleft()
            while key in self.found:  # Two modules may have one name, or one text.
                key += "'"
            self.found[key] = variable, value, self.digest_variable(value)
            self.unhashable |= {f"{variable} ({kind.__name__})" for kind in self.skipped}

    def digest_variable(self, value: Any) -> str:
        """Hash a variable's value. Where that is a module, only the attributes that the code names are followed."""
        if issubclass(type(value), ModuleType):
            return self.digest(("module", self._name_module(vars(value))))
        return self.digest(value)

    def digests(self) -> dict[str, str]:
        """Return the hash of each variable."""
        return {key: digest for key, (_, _, digest) in self.found.items()}

    def text_hashes(self) -> dict[str, str]:
        """Return the hash of each of the user's files, under keys that no variable has."""
        return {f"file {path.stem} {file.hash}": file.hash for path, file in self._files.items()}

    def module_files(self) -> dict[str, tuple[str, str]]:
        """Return the path, and the hash of the exact text, of each imported module among the user's files."""
        names = tuple(path.name for path in self._files)  # A quick first test, since there are thousands of modules.
        return {
            name: (path, sha256(self._files[Path(path).absolute()].text))
            for name, module in list(sys.modules.items() if self._files else ())
            if (path := getattr(module, "__dict__", {}).get("__file__"))
            and isinstance(path, str)
            and path.endswith(names)
            and Path(path).absolute() in self._files
        }

    def is_users(self, cls: type) -> bool:
        """Whether a class is the user's own."""
        if module := sys.modules.get(cls.__module__):
            return self._label(vars(module)) is not None
        return any(isinstance(item, FunctionType) and self._label(item.__globals__) for item in vars(cls).values())

    def object_parts(self, value: Any) -> list[Any]:
        """Return the state of an instance."""
        kind = type(value)
        if kind is Source and not self._as_loaded:
            return [declared_hash(value)]
        if kind.__name__ == "FlagValues" and kind.__module__.startswith("absl."):
            by_module = value.flags_by_module_dict().items()
            ours = [flags for name, flags in by_module if name not in sys.modules or self._is_users_module(name)]
            return [{flag.name: flag.value for flags in ours for flag in flags}]
        return super().object_parts(value)

    def definition_parts(self, value: ModuleType | type | FunctionType) -> Iterator[Any]:
        """Yield the values that identify a module, class or function, and queue the variables that it uses."""
        if isinstance(value, ModuleType):
            self._follow_all(vars(value))
            yield from ("module", self._name_module(vars(value)))
        elif isinstance(value, type):
            yield from self._class_parts(value)
        else:
            yield from self._function_parts(value)

    def _class_parts(self, cls: type) -> Iterator[Any]:
        yield from ("class", cls.__qualname__)
        if not self.is_users(cls):
            # Shardwright's own classes may move between its modules.
            yield "shardwright" if cls.__module__.startswith("shardwright.") else cls.__module__
            return
        yield cls.__bases__
        members = {name: item for name, item in sorted(vars(cls).items()) if self._is_member(cls, name, item)}
        if find_owner(cls.__module__, cls.__qualname__) is not cls:  # Each call of a function may make another.
            yield members
            return
        yield (module := self._name_module(vars(sys.modules[cls.__module__])))
        for name, item in members.items():
            self._enqueue(cls, f"{module}.{cls.__qualname__}", Variable(cls.__module__, cls.__qualname__, name), item)
            if issubclass(type(item), ModuleType):
                self._follow_all(vars(item))

    def _is_member(self, cls: type, name: str, item: Any) -> bool:
        if name.startswith("__annotate"):  # From Python 3.14 on, it refers to the whole class, with Python's caches.
            return False
        if name == "sources" and issubclass(cls, Problem):  # They are compared one by one.
            return self._as_loaded
        is_internal = name.startswith(("__", "_abc_")) or (issubclass(cls, Enum) and name[0] == name[-1] == "_")
        return type(item) in (FunctionType, staticmethod, classmethod) or not is_internal

    def _function_parts(self, function: FunctionType) -> Iterator[Any]:
        scope, code = function.__globals__, function.__code__
        label = self._label(scope)
        is_named = label is None and find_owner(function.__module__, function.__qualname__) is function
        if is_named and not self._is_users_module(function.__module__):  # A library's decorator takes the user's name.
            yield from ("function", function.__module__, function.__qualname__)
            return
        yield from ("function", self._name_module(scope), function.__qualname__, code.co_name)
        if label is not None:
            file = None if self._as_loaded else self._file_of(scope)
            is_in_file = file is not None and file.defines(function)
            yield code.co_firstlineno if is_in_file and code.co_name != "<lambda>" else code
            self._follow_references(function)
        elif code.co_name == "<lambda>":
            yield code.co_firstlineno
        yield from (function.__defaults__, function.__kwdefaults__)
        yield {name: item for name, item in vars(function).items() if name == "__wrapped__" or name[:2] != "__"}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # The cell is still empty.
                yield name, cell.cell_contents

    def _follow_references(self, function: FunctionType) -> None:
        scope = function.__globals__
        chains, imports = _find_references(function.__code__)
        for chain in chains:
            self._follow(scope, chain)
            if chain[0] in ("globals", "eval") and "__file__" in scope:  # A notebook's globals hold its history.
                self._follow_all(scope)
        for name, attributes in imports:
            if module := self._import_if_users(name, attributes, scope.get("__package__")):
                for attribute in attributes:
                    self._follow(vars(module), (attribute,))
                if not attributes:
                    self._follow_all(vars(module))

    def _follow(self, scope: Namespace, chain: tuple[str, ...]) -> None:
        """Queue the variables along a dotted name, for as long as it goes through modules."""
        for name in chain:
            name = name if name in scope else "__getattr__"
            if name not in scope or (name.startswith("__") and name != "__getattr__"):
                return
            value = scope[name]
            if label := self._label(scope):
                self._enqueue(scope, label, Variable(scope.get("__name__", ""), "", name), value)
            if not issubclass(type(value), ModuleType):
                return
            scope = vars(value)
        self._follow_all(scope)  # The module itself is passed around, so any of its attributes may be read.

    def _follow_all(self, scope: Namespace) -> None:
        if self._label(scope) and (id(scope), "*") not in self._queued:
            self._queued.add((id(scope), "*"))
            for name, value in sorted(scope.items()):
                # Whether a package has a submodule as an attribute depends on what else has been imported.
                if not (issubclass(type(value), ModuleType) and value.__name__ == f"{scope.get('__name__')}.{name}"):
                    self._follow(scope, (name,))

    def _enqueue(self, owner: object, label: str, variable: Variable, value: Any) -> None:
        if (id(owner), variable.name) not in self._queued:
            self._queued.add((id(owner), variable.name))
            self._queue.append((f"{label}.{variable.name}", variable, value))

    def _import_if_users(self, name: str, attributes: tuple[str, ...], package: str | None) -> ModuleType | None:
        """Run an import that is inside a function, since the module's data counts whether or not it has run yet."""
        with suppress(Exception, SystemExit):  # If the function ever gets that far, it will report the error.
            name = importlib.util.resolve_name(name, package)
            top = name.partition(".")[0]
            if top == "shardwright" or top in sys.stdlib_module_names or not (spec := importlib.util.find_spec(top)):
                return None
            places = spec.submodule_search_locations or [spec.origin or ""]
            if any(place and (top == self._own_package or not place.startswith(self._libraries)) for place in places):
                __import__(name, fromlist=attributes)
                return sys.modules[name]
        return None

    def _is_users_module(self, name: str) -> bool:
        return name in sys.modules and self._label(vars(sys.modules[name])) is not None

    def _name_module(self, scope: Namespace) -> str:
        return self._label(scope) or str(scope.get("__name__"))

    def _label(self, scope: Namespace) -> str | None:
        """Name a module of the user's, whose file then counts. Return None for a library's."""
        if id(scope) not in self._modules:
            self._modules[id(scope)] = self._make_label(scope), scope
        return self._modules[id(scope)][0]

    def _make_label(self, scope: Namespace) -> str | None:
        name, path = str(scope.get("__name__")), source_file_in(scope)
        package = name.partition(".")[0]
        if package == "shardwright" or package in sys.stdlib_module_names:
            return None
        if path is None:  # A notebook or `exec`; or else a compiled library.
            is_users = package in ("__main__", self._own_package) or (
                package not in sys.modules and "__file__" not in scope
            )
        else:
            is_users = package == self._own_package or not path.startswith(self._libraries)
        if not is_users:
            return None
        self.met_users_code = True
        if self._as_loaded or (file := self._file_of(scope)) is None:
            return name
        # Not the module's name, which is __main__ when the same file runs as a script.
        return f"{file.path.parent.name if file.path.stem == '__init__' else file.path.stem} {file.hash}"

    def _file_of(self, scope: Namespace) -> SourceFile | None:
        path = source_file_in(scope)
        return self._add_file(Path(path).absolute()) if path else None

    def _add_file(self, path: Path) -> SourceFile:
        if path not in self._files:
            self._files[path] = file = SourceFile(path)
            for package, found in file.imported_files():
                if package in ("", self._own_package) or not str(found).startswith(self._libraries):
                    self._add_file(found)
        return self._files[path]


def find_owner(module: str, qualified_name: str) -> Any:
    """Look up a qualified name in an imported module, or return None. The empty name gives the module."""
    found = sys.modules.get(module)
    for name in filter(None, qualified_name.split(".")):
        found = getattr(found, "__dict__", {}).get(name)
    return found


class _References(NamedTuple):
    chains: list[tuple[str, ...]]  # Each global that is read, with the attributes after it.
    imports: list[tuple[str, tuple[str, ...]]]  # Each module that is imported, with the names taken from it.


@lru_cache(maxsize=4096)
def _find_references(function: CodeType) -> _References:
    chains, imports = set(), []
    for code in nested_code(function):
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        for at, step in enumerate(steps):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                after = takewhile(lambda one: one.opname in ("LOAD_ATTR", "LOAD_METHOD"), steps[at + 1 : at + 9])
                chain = (step.argval, *(one.argval for one in after))
                chains.add(chain[: chain.index("__dict__")] if "__dict__" in chain[1:] else chain)
            elif step.opname == "IMPORT_NAME":
                imports.append(("." * steps[at - 2].argval + step.argval, steps[at - 1].argval or ()))
    return _References(sorted(chains), imports)
