"""`shardwright report`: a web page that summarizes a dataset."""

from collections.abc import Callable
from typing import Any

from shardwright import registry


@registry.hookimpl
def register_commands(register: Callable[[Any], object]) -> None:
    """Add the `report` command."""
    from shardwright.plugins.report.command import report

    register(report)
