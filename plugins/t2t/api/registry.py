"""`tensor2tensor.utils.registry`. Problems go into the core's catalog; the other `register_*` decorators do nothing."""

from __future__ import annotations

from typing import Any

from shardwright.plugins.t2t.adapter import adapter_for
from shardwright.plugins.t2t.api.problem import Problem, base_name, default_name, instance_of
from shardwright.plugins.t2t.lacking import LackingBase, refuse
from shardwright.registry import catalog
from shardwright.registry.errors import UsageError, short_repr

__all__ = [
    "default_name",
    "list_base_problems",
    "list_problems",
    "problem",
    "register_base_problem",
    "register_problem",
]


def register_problem(key_or_value: Any = None) -> Any:
    """Bare, called with nothing, or called with a name."""

    def register(cls: Any) -> Any:
        if not (isinstance(cls, type) and issubclass(cls, Problem | LackingBase)):
            raise UsageError(f"register_problem takes a subclass of tensor2tensor's Problem, not {short_repr(cls)}.")
        setattr(cls, "name", key_or_value if isinstance(key_or_value, str) else default_name(cls))  # noqa: B010
        catalog.register(adapter_for(cls))
        return cls

    return register if key_or_value is None or isinstance(key_or_value, str) else register(key_or_value)


register_base_problem = register_problem


def problem(problem_name: str) -> Any:
    from shardwright.plugins.t2t.api import datasets, sealed_datasets

    name = base_name(problem_name)
    suffix, cls = problem_name.removeprefix(name), catalog.problem_class(name)
    built_in = {one.name: one for one in (*datasets.NAMESAKES, *sealed_datasets.CLASSES)}
    original = vars(cls).get("original") or built_in.get(name)
    if original is None:
        refuse(f"{name} in the shape of a T2T class (shardwright.registry.get has it)")
    return instance_of(original, "_rev" in suffix, "_copy" in suffix)


def list_problems() -> list[str]:
    return catalog.names()


list_base_problems = list_problems
