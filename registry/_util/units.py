"""Parsing and formatting sizes in bytes."""

import re

from shardwright.registry.errors import UsageError

KB, MB, GB = 2**10, 2**20, 2**30
_PREFIXES = ("", "K", "M", "G", "T")


def parse_size(size: int | str) -> int:
    """Parse a number of bytes, or text such as "256MB". A KB is 1,024 bytes."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([KMGT]?)(?:I?B)?", str(size).strip().upper())
    count = int(float(match[1]) * KB ** _PREFIXES.index(match[2])) if match else 0
    if count < 1:
        raise UsageError(f"{size!r} is not a size. Write it like 256MB or 1.5GB.")
    return count


def format_size(size: int) -> str:
    """Format a number of bytes for display, such as "1.5 GB"."""
    power = min(max(size.bit_length() - 1, 0) // 10, len(_PREFIXES) - 1)
    return f"{size / KB**power:.1f} {_PREFIXES[power]}B" if power else f"{size} B"
