"""`tensor2tensor.problems`: looking up problems by name."""

from typing import Any

from shardwright.plugins.t2t.api import registry

__all__ = ["available", "problem"]


def problem(name: str) -> Any:
    """Return an instance of the named problem."""
    return registry.problem(name)


def available() -> list[str]:
    """Return the names of all problems."""
    return registry.list_problems()
