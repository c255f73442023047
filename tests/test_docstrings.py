"""Every public class, function and method has a docstring."""

import inspect
from functools import cached_property

from support.interface import NAMES


def is_ours(value):
    return getattr(value, "__module__", "").startswith("shardwright.")


def public_objects():
    for module, names in NAMES.items():
        for value in (getattr(module, name) for name in names):
            if inspect.isfunction(value) and is_ours(value):
                yield value, value.__doc__
            elif inspect.isclass(value) and is_ours(value):
                is_generated = (value.__doc__ or "").startswith(f"{value.__name__}(")  # As a dataclass's is.
                yield value, None if is_generated else value.__doc__
                yield from public_methods(value)


def public_methods(cls):
    """An override may inherit its docstring."""
    for name, member in inspect.getmembers(cls):
        if not name.startswith("_"):
            function = member.func if isinstance(member, cached_property) else getattr(member, "fget", member)
            if inspect.isroutine(function) and is_ours(function):
                yield function, inspect.getdoc(member) or function.__doc__


def test_everything_public_has_a_docstring():
    found = {f"{value.__module__}.{value.__qualname__}": doc for value, doc in public_objects()}
    assert {"shardwright.registry.problem.Problem.generator", "shardwright.registry.catalog.load"} <= found.keys()
    assert sorted(name for name, doc in found.items() if not doc) == []
