"""Convert a user's own files: `shardwright convert`, and a Problem class for each format.

    inputs/    finds the files, and gives each a split and a label
    formats/   reads them, a module per format; nested.py and arrow.py make columns of nested and typed values
    rows/      the blocks of rows that every reader yields, and the bad rows among them
    columns/   infers each column's type, and casts its values

The input is read twice: `first_pass.py` checks it and decides on the features, then `Table.generator` casts the rows
and yields them to the build. To add a format, subclass `Table` (or `Converter`, if it has no columns) in formats/, and
add it to FORMATS below, to the extensions in inputs/files.py and to formats/detect.py.
"""

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any

from shardwright.registry import hookimpl

if TYPE_CHECKING:
    import click

    from shardwright.plugins.convert.formats.array_files import Arrays
    from shardwright.plugins.convert.formats.class_folders import Images, Sounds, Texts, Videos
    from shardwright.plugins.convert.formats.coco import Coco
    from shardwright.plugins.convert.formats.csv import Csv
    from shardwright.plugins.convert.formats.huggingface import HuggingFaceParquet
    from shardwright.plugins.convert.formats.in_memory import from_table
    from shardwright.plugins.convert.formats.jsonl import JsonLines
    from shardwright.plugins.convert.formats.lines import Lines, Parallel
    from shardwright.plugins.convert.formats.parquet import Parquet
    from shardwright.plugins.convert.formats.segmentation import Segmentation
    from shardwright.plugins.convert.formats.tfrecord import TFRecords
    from shardwright.plugins.convert.formats.voc import Voc
    from shardwright.plugins.convert.formats.webdataset import WebDataset
    from shardwright.plugins.convert.formats.xlsx import Xlsx
    from shardwright.plugins.convert.formats.yolo import Yolo

__all__ = [
    "Arrays",
    "Coco",
    "Csv",
    "HuggingFaceParquet",
    "Images",
    "JsonLines",
    "Lines",
    "Parallel",
    "Parquet",
    "Segmentation",
    "Sounds",
    "TFRecords",
    "Texts",
    "Videos",
    "Voc",
    "WebDataset",
    "Xlsx",
    "Yolo",
    "from_table",
]

# Each format's module and class. They are imported on first use, so that other commands start quickly.
FORMATS = {
    "csv": ("csv", "Csv"),
    "jsonl": ("jsonl", "JsonLines"),
    "parquet": ("parquet", "Parquet"),
    "huggingface": ("huggingface", "HuggingFaceParquet"),
    "xlsx": ("xlsx", "Xlsx"),
    "lines": ("lines", "Lines"),
    "parallel": ("lines", "Parallel"),
    "texts": ("class_folders", "Texts"),
    "images": ("class_folders", "Images"),
    "audio": ("class_folders", "Sounds"),
    "videos": ("class_folders", "Videos"),
    "segmentation": ("segmentation", "Segmentation"),
    "coco": ("coco", "Coco"),
    "voc": ("voc", "Voc"),
    "yolo": ("yolo", "Yolo"),
    "webdataset": ("webdataset", "WebDataset"),
    "arrays": ("array_files", "Arrays"),
    "tfrecord": ("tfrecord", "TFRecords"),
}


def __getattr__(name: str) -> Any:
    for module, class_name in [*FORMATS.values(), ("in_memory", "from_table")]:
        if class_name == name:
            return getattr(import_module(f"{__name__}.formats.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


@hookimpl
def register_commands(register: "Callable[[click.Command], object]") -> None:
    """Add `shardwright convert`."""
    from shardwright.plugins.convert.command import convert

    register(convert)
