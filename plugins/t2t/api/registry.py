"""`tensor2tensor.utils.registry`. Problems are registered with the core; other `register_*` decorators do nothing."""

from __future__ import annotations

from typing import Any

from shardwright import registry
from shardwright.plugins.t2t.adapter import adapter_for
from shardwright.plugins.t2t.api import datasets
from shardwright.plugins.t2t.api.problem import Problem, base_name, default_name
from shardwright.plugins.t2t.introspection import instantiate
from shardwright.plugins.t2t.unsupported import UnsupportedBase, raise_unsupported
from shardwright.registry import UsageError
from shardwright.registry.plugin_api import problem_class, short_repr

__all__ = [
    "default_name",
    "list_base_problems",
    "list_problems",
    "problem",
    "register_base_problem",
    "register_problem",
]


def register_problem(key_or_value: Any = None) -> Any:
    """Register a problem class. Use it as `@register_problem`, `@register_problem()` or `@register_problem("name")`."""

    def register(cls: Any) -> Any:
        if not (isinstance(cls, type) and issubclass(cls, Problem | UnsupportedBase)):
            raise UsageError(f"register_problem takes a subclass of tensor2tensor's Problem, not {short_repr(cls)}.")
        setattr(cls, "name", key_or_value if isinstance(key_or_value, str) else default_name(cls))  # noqa: B010
        registry.register(adapter_for(cls))
        return cls

    return register if key_or_value is None or isinstance(key_or_value, str) else register(key_or_value)


register_base_problem = register_problem


def problem(problem_name: str) -> Any:
    """Return an instance of the named T2T class. The name may end in `_rev` or `_copy`."""
    name = base_name(problem_name)
    suffix, cls = problem_name.removeprefix(name), problem_class(name)
    built_in = {t2t_class.name: t2t_class for t2t_class in datasets.CLASSES}
    original = vars(cls).get("original") or built_in.get(name)
    if original is None:
        raise_unsupported(f"{name} as a T2T class (use shardwright.registry.get instead)")
    return instantiate(original, "_rev" in suffix, "_copy" in suffix)


def list_problems() -> list[str]:
    """Return the names of all problems."""
    return registry.names()


list_base_problems = list_problems
