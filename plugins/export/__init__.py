"""`shardwright export`: a build in a format that other tools read without Shardwright.

    command.py    the command, which calls `Dataset.export`
    exporter.py   `Exporter`, the base class of all formats, and one export from start to end
    fields.py     what the values of each feature are, and reading them as Arrow arrays
    formats/      a module for each format
    card.py       the dataset card; croissant.py and huggingface.py describe the fields to other tools
    output.py     staging the files, and putting them in place

To add a format, subclass `Exporter` and pass its `export` to the hook `register_exporters`.
"""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from shardwright import registry

if TYPE_CHECKING:
    from shardwright.plugins.export.exporter import Exporter

__all__ = ["Exporter"]

# Each format's class, in the module of the format's name. They are imported on first use, so commands start quickly.
FORMATS = {"parquet": "Parquet", "arrayrecord": "ArrayRecord", "megatron": "Megatron", "webdataset": "WebDataset"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.exporter"), name)


@registry.hookimpl
def register_commands(register: Callable[[Any], object]) -> None:
    """Add `shardwright export`."""
    from shardwright.plugins.export.command import export

    register(export)


@registry.hookimpl
def register_exporters(register: Callable[[str, Callable[..., Any]], object]) -> None:
    """Add the built-in formats."""
    for name in FORMATS:
        register(name, partial(_export, name))


def _export(name: str, /, *arguments: Any, **options: Any) -> Any:
    return getattr(import_module(f"{__name__}.formats.{name}"), FORMATS[name]).export(*arguments, **options)
