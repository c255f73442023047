"""How far a compressed file may expand."""

import os
import sys

from shardwright.registry._util.units import MB, format_size
from shardwright.registry.errors import DataError, UsageError

ALWAYS_ALLOWED = 256 * MB
_VARIABLE = "SHARDWRIGHT_MAX_EXPANSION"


def most_unpacked(packed: int) -> int:
    """The most bytes that a file of `packed` bytes may unpack to."""
    setting = os.environ.get(_VARIABLE) or "200"
    if not setting.isdecimal():
        raise UsageError(f"{_VARIABLE} must be a whole number, such as 1000, or 0 for no limit; not {setting!r}.")
    return max(ALWAYS_ALLOWED, packed * int(setting)) if int(setting) else sys.maxsize


def too_large(origin: str, packed: int) -> DataError:
    return DataError(
        f"{origin} unpacks from {format_size(packed)} to more than {format_size(most_unpacked(packed))}, which looks "
        f"like an archive bomb. If you trust it, set {_VARIABLE} to a higher ratio, or to 0 for no limit."
    )
