"""Services for plugins, beyond what `shardwright.registry` offers. docs/plugin-api.md is the reference.

Every name here is a permanent promise, so add one only when a plugin cannot reasonably do without it.

Every command imports every plugin, so the names in `_ON_FIRST_USE` are imported only when they are used. To keep
that benefit, write `plugin_api.build(...)` in the modules that load with your plugin.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import TYPE_CHECKING, Any

from shardwright.registry import storage
from shardwright.registry._util.lazy import np, pa, pc, require, tf
from shardwright.registry._util.module_files import library_paths
from shardwright.registry._util.progress import progress
from shardwright.registry._util.units import format_size
from shardwright.registry.catalog import problem_class
from shardwright.registry.errors import DataError, did_you_mean, join_truncated, short_repr, wrap_user_errors
from shardwright.registry.features import KeyContent, StoredColumn, VocabFeature
from shardwright.registry.features.media import image_files
from shardwright.registry.features.media.image_files import check_image_file, encode_image, open_image
from shardwright.registry.features.media.png import encode_pngs
from shardwright.registry.records import compression as _compression
from shardwright.registry.records import framing, reader
from shardwright.registry.records.columns import Array, contents
from shardwright.registry.records.reader import DamagedRecord
from shardwright.registry.records.values import as_list

if TYPE_CHECKING:
    from PIL.Image import Image as Picture

    from shardwright.registry._util.seeding import seeded
    from shardwright.registry.build.builder import build, check_features, preview
    from shardwright.registry.build.execution.local import LocalRunner
    from shardwright.registry.build.execution.tasks import count_finished
    from shardwright.registry.build.settings import Settings
    from shardwright.registry.cli.flags import TopicCommand, build_flags, target_flags
    from shardwright.registry.cli.output import escape_controls, pluralize, print_outcome, print_table
    from shardwright.registry.cli.running import run_command
    from shardwright.registry.cli.target import open_target
    from shardwright.registry.dataset.versions import list_builds
    from shardwright.registry.features.changes import report_change
    from shardwright.registry.features.mask import read_mask, resize_mask
    from shardwright.registry.features.media.audio_files import read_audio
    from shardwright.registry.features.media.image_files import image_info, resize_image_file
    from shardwright.registry.inspect.display import format_value
    from shardwright.registry.inspect.target import ColumnBatch, Target
    from shardwright.registry.records.example import parse_sequence_example
    from shardwright.registry.records.parse import BadRecord, parse_batch
    from shardwright.registry.user_code import import_user_code
else:
    _ON_FIRST_USE = {
        "BadRecord": "records.parse",
        "ColumnBatch": "inspect.target",
        "LocalRunner": "build.execution.local",
        "Settings": "build.settings",
        "Target": "inspect.target",
        "TopicCommand": "cli.flags",
        "build": "build.builder",
        "build_flags": "cli.flags",
        "check_features": "build.builder",
        "count_finished": "build.execution.tasks",
        "escape_controls": "cli.output",
        "format_value": "inspect.display",
        "image_info": "features.media.image_files",
        "import_user_code": "user_code",
        "list_builds": "dataset.versions",
        "open_target": "cli.target",
        "parse_batch": "records.parse",
        "parse_sequence_example": "records.example",
        "pluralize": "cli.output",
        "preview": "build.builder",
        "print_outcome": "cli.output",
        "print_table": "cli.output",
        "read_audio": "features.media.audio_files",
        "read_mask": "features.mask",
        "report_change": "features.changes",
        "resize_image_file": "features.media.image_files",
        "resize_mask": "features.mask",
        "run_command": "cli.running",
        "seeded": "_util.seeding",
        "target_flags": "cli.flags",
    }

    def __getattr__(name: str) -> object:
        if name not in _ON_FIRST_USE:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"shardwright.registry.{_ON_FIRST_USE[name]}"), name)

    def __dir__() -> list[str]:
        return __all__


__all__ = [  # noqa: RUF022 (grouped by service)
    # Commands
    "build_flags",
    "target_flags",
    "TopicCommand",
    "print_outcome",
    "print_table",
    "run_command",
    # Building
    "Settings",
    "build",
    "preview",
    "check_features",
    "pack_sequences",
    # Users' code
    "import_user_code",
    "library_paths",
    "problem_class",
    "seeded",
    "wrap_user_errors",
    # Writing features
    "VocabFeature",
    "StoredColumn",
    "KeyContent",
    "as_list",
    "report_change",
    # Runners
    "LocalRunner",
    "count_finished",
    # Reading datasets
    "open_target",
    "Target",
    "ColumnBatch",
    "format_value",
    "list_builds",
    # TFRecord streams
    "is_tfrecord",
    "record_compression",
    "scan_records",
    "parse_batch",
    "parse_sequence_example",
    "record_writer",
    "DamagedRecord",
    "BadRecord",
    # Files and progress
    "storage",
    "progress",
    # Images and audio
    "media_info",
    "open_image",
    "make_upright",
    "image_sizes",
    "check_image_file",
    "encode_image",
    "encode_pngs",
    "image_info",
    "resize_image_file",
    "read_mask",
    "resize_mask",
    "read_audio",
    # Libraries
    "np",
    "pa",
    "pc",
    "tf",
    "Array",
    "require",
    # Messages
    "did_you_mean",
    "escape_controls",
    "format_size",
    "join_truncated",
    "pluralize",
    "short_repr",
]


def pack_sequences(
    examples: Iterable[Mapping[str, Any]],
    names: Sequence[str],
    length: int,
    *,
    spacing: int = 0,
    cut_long: bool = False,
    open_rows: int = 10,
) -> Iterator[dict[str, Array]]:
    """Pack the named id sequences of each example into the first of `open_rows` rows that has room.

    Each row has the keys NAME, NAME_segmentation and NAME_position. `spacing` zeros separate its examples. With
    `cut_long`, which is for a single name, a sequence longer than `length` is cut into several rows.
    """
    from shardwright.registry.build.pipeline.pack import first_fit, segment_row

    sequences = ([np.array(example[name]) for name in names] for example in examples)
    for members in first_fit(sequences, length, spacing, cut_long, open_rows):
        yield segment_row(names, members, spacing)


def is_tfrecord(head: bytes) -> bool:
    """Return whether these first bytes of a file start a TFRecord file, compressed or not."""
    try:
        return framing.length_in(next(_compression.decompressed([head], framing.HEADER))[: framing.HEADER]) >= 0
    except DataError:
        return False


def record_compression(head: bytes) -> _compression.Compression | None:
    """Return "gzip", "zlib" or None for a TFRecord file, given at least its first 12 bytes."""
    return _compression.compression_by_content(head)


def scan_records(
    chunks: Iterable[bytes], name: str, *, decompress: bool = True, block_size: int = 2**20
) -> Iterator[reader.Block | DamagedRecord]:
    """Split a TFRecord byte stream into blocks of `records` and their `offsets`, checking every CRC.

    Damage is yielded, not raised, and scanning resumes at the next whole record. `name` is for messages. Compressed
    data is expanded `block_size` bytes at a time; pass `decompress=False` when starting in the middle of a file.
    """
    return reader.scan_blocks(name, _compression.decompressed(chunks, block_size) if decompress else iter(chunks))


@contextmanager
def record_writer(
    path: storage.Location, compression: _compression.Compression | None = None
) -> Iterator[Callable[[Sequence[bytes]], None]]:
    """Open a TFRecord file and yield a function that appends a batch of records. The file appears atomically."""
    with storage.writing(storage.normalize(path)) as file:
        output = _compression.Compressor(file.write, compression)
        yield lambda records: output.write(contents(framing.frame(pa.array(records, pa.large_binary())))[0])
        output.finish()


def media_info(data: bytes) -> dict[str, Any]:
    """Identify stored bytes without decoding them. The key "kind" is "image", "audio", "text" or "bytes".

    If its header is readable, an image also has "format", "height" and "width", and audio has "format", "seconds",
    "sample_rate" and "channels".
    """
    from shardwright.registry.inspect.media import audio_facts, image_facts, medium_of

    kind = medium_of(data)
    facts = image_facts(data) if kind == "image" else audio_facts(data) if kind == "audio" else None
    return {"kind": kind, **(facts or {})}


def make_upright(picture: Picture) -> Picture:
    """Rotate a Pillow image as its EXIF orientation says. Broken EXIF data is ignored."""
    return image_files.apply_orientation(picture, image_files.orientation(picture))


def image_sizes(data: bytes) -> tuple[tuple[int, int], tuple[int, int]]:
    """Return an image file's (width, height) as stored, and after its EXIF orientation is applied."""
    return image_files.sizes(data)
