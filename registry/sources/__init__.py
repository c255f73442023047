"""Where a dataset's files come from: download, verify, and read archives in place."""

from shardwright.registry.sources.compression import detect_compression, open_decompressed
from shardwright.registry.sources.fetcher import Fetcher, maybe_download
from shardwright.registry.sources.files import Files
from shardwright.registry.sources.source import Source
from shardwright.registry.sources.streams import is_sequential, open_range
from shardwright.registry.sources.text import as_utf8, read_lines, read_text

__all__ = [
    "Fetcher",
    "Files",
    "Source",
    "as_utf8",
    "detect_compression",
    "is_sequential",
    "maybe_download",
    "open_decompressed",
    "open_range",
    "read_lines",
    "read_text",
]
