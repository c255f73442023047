"""Convert a user's own files: `shardwright convert`, and a Problem class for each format.

    inputs/    finds the files, and gives each a split and a label
    formats/   reads them, a module per format, in tables/ and media/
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

    from shardwright.plugins.convert.formats.media.class_folders import Images, Sounds, Texts, Videos
    from shardwright.plugins.convert.formats.media.coco import Coco
    from shardwright.plugins.convert.formats.media.segmentation import Segmentation
    from shardwright.plugins.convert.formats.media.voc import Voc
    from shardwright.plugins.convert.formats.media.webdataset import WebDataset
    from shardwright.plugins.convert.formats.media.yolo import Yolo
    from shardwright.plugins.convert.formats.tables.array_files import Arrays
    from shardwright.plugins.convert.formats.tables.csv import Csv
    from shardwright.plugins.convert.formats.tables.huggingface import HuggingFaceParquet
    from shardwright.plugins.convert.formats.tables.in_memory import from_table
    from shardwright.plugins.convert.formats.tables.jsonl import JsonLines
    from shardwright.plugins.convert.formats.tables.lines import Lines, Parallel
    from shardwright.plugins.convert.formats.tables.parquet import Parquet
    from shardwright.plugins.convert.formats.tables.tfrecord import TFRecords
    from shardwright.plugins.convert.formats.tables.xlsx import Xlsx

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
    "csv": ("tables.csv", "Csv"),
    "jsonl": ("tables.jsonl", "JsonLines"),
    "parquet": ("tables.parquet", "Parquet"),
    "huggingface": ("tables.huggingface", "HuggingFaceParquet"),
    "xlsx": ("tables.xlsx", "Xlsx"),
    "lines": ("tables.lines", "Lines"),
    "parallel": ("tables.lines", "Parallel"),
    "texts": ("media.class_folders", "Texts"),
    "images": ("media.class_folders", "Images"),
    "audio": ("media.class_folders", "Sounds"),
    "videos": ("media.class_folders", "Videos"),
    "segmentation": ("media.segmentation", "Segmentation"),
    "coco": ("media.coco", "Coco"),
    "voc": ("media.voc", "Voc"),
    "yolo": ("media.yolo", "Yolo"),
    "webdataset": ("media.webdataset", "WebDataset"),
    "arrays": ("tables.array_files", "Arrays"),
    "tfrecord": ("tables.tfrecord", "TFRecords"),
}


def __getattr__(name: str) -> Any:
    for module, class_name in [*FORMATS.values(), ("tables.in_memory", "from_table")]:
        if class_name == name:
            return getattr(import_module(f"{__name__}.formats.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


@hookimpl
def register_commands(register: "Callable[[click.Command], object]") -> None:
    """Add `shardwright convert`."""
    from shardwright.plugins.convert.command import convert

    register(convert)
