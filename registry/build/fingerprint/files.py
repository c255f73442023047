"""The user's source files: their text, what they import, and whether the loaded code still matches them."""

from __future__ import annotations

import ast
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from importlib.machinery import PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, FunctionType
from typing import NamedTuple

from shardwright.registry._util.hashes import sha256
from shardwright.registry.errors import UsageError


class SourceFile:
    """A Python file, read once."""

    def __init__(self, path: Path) -> None:
        self.path, self.text = path, read_source(path)
        self.hash, self._imports = _parse(self.text)

    def defines(self, function: FunctionType) -> bool:
        """Whether a function was compiled from this text. Raise if it was compiled from an earlier version."""
        is_plain = type(function.__globals__.get("__loader__")) is SourceFileLoader  # Others may rewrite the code.
        if not is_plain or Path(function.__code__.co_filename).absolute() != self.path:
            return False
        if _behaviour(function.__code__) not in _behaviours_in(self.text):
            # Python trusts its cached bytecode after an edit that keeps the file's size and second.
            with suppress(OSError):
                os.remove(function.__globals__.get("__cached__") or "")
            raise UsageError(f"{self.path} changed after it was imported. Reload it, or start Python again.")
        return True

    def imported_files(self) -> Iterator[tuple[str, Path]]:
        """Yield the files that its imports name, each with its package ("" if relative). Nothing is imported."""
        parents = self.path.parents
        for level, names in self._imports:
            folders = [str(parents[min(level, len(parents)) - 1])] if level else sys.path
            for name in names if level or names[0] != "shardwright" else ():
                if (spec := PathFinder.find_spec(name, folders)) is None:
                    break
                if spec.origin and spec.origin.endswith(".py"):
                    yield "" if level else names[0], Path(spec.origin).absolute()
                folders = [os.path.join(folder, name) for folder in folders]


def read_source(path: str | Path) -> bytes:
    """Read a source file, with the same line ends on every platform."""
    return Path(path).read_bytes().replace(b"\r\n", b"\n")


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """Yield a code object, and those of the functions, classes and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


class _Parsed(NamedTuple):
    hash: str
    imports: list[tuple[int, list[str]]]  # The number of leading dots, and the dotted name.


@lru_cache(maxsize=256)
def _parse(text: bytes) -> _Parsed:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Its import has shown them.
            nodes = list(ast.walk(ast.parse(text)))
    except (SyntaxError, ValueError):  # It was edited after it was imported.
        nodes = []
    imports = []
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            level, start = (node.level, node.module or "") if isinstance(node, ast.ImportFrom) else (0, "")
            imports += [(level, f"{start}.{alias.name}".strip(".").split(".")) for alias in node.names]
    for url in _source_urls(nodes):  # Sources are compared on their own, where a pinned one may move.
        text = text.replace(f'"{url}"'.encode(), b'""').replace(f"'{url}'".encode(), b'""')
    return _Parsed(sha256(text), imports)


def _source_urls(nodes: list[ast.AST]) -> set[str]:
    """Find the URLs that are written out in calls of `Source`, and nowhere else in the file."""
    arguments: list[ast.AST] = []
    for node in nodes:
        if isinstance(node, ast.Call) and getattr(node.func, "id", getattr(node.func, "attr", None)) == "Source":
            arguments += [*node.args[:1], *(one.value for one in node.keywords if one.arg in ("url", "mirrors"))]
    inside = {node for argument in arguments for node in ast.walk(argument)}
    urls = {node: node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    elsewhere = {url for node, url in urls.items() if node not in inside}
    return {url for url in urls.values() if "://" in url and url.isascii()} - elsewhere


def _behaviour(code: object) -> object:
    """Reduce code to what it does, wherever it stands in its file."""
    if isinstance(code, CodeType):
        return code.co_name, code.co_code, code.co_names, code.co_varnames, _behaviour(code.co_consts)
    if isinstance(code, tuple | frozenset):
        return type(code)(map(_behaviour, code))
    return type(code), repr(code) if isinstance(code, float | complex) else code  # 1, 1.0 and True are equal.


@lru_cache(maxsize=256)
def _behaviours_in(text: bytes) -> set[object]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return set(map(_behaviour, nested_code(compile(text, "", "exec", dont_inherit=True))))
    except (SyntaxError, ValueError):
        return set()
