"""Reading JSON Lines with Arrow, which is several times faster than Python, where both provably give the same."""

from __future__ import annotations

from typing import Any

from shardwright.plugins.convert.rows.block import Cells
from shardwright.registry.plugin_api import np, pa

_ARROW_TYPES = {str: "large_string", int: "int64", float: "float64", bool: "bool"}


def parse_flat_lines(data: memoryview, first: dict[str, Any]) -> dict[str, Cells] | None:
    """Parse lines that each hold one object of scalars, with the types of `first`. Return None if there is any doubt.

    `first` is the object on the first line. The last line must end with a line break too.
    """
    from pyarrow import json

    if not first or not set(map(type, first.values())) <= _ARROW_TYPES.keys():
        return None
    text = np.frombuffer(data, np.uint8)
    breaks = np.flatnonzero(text == ord("\n"))
    ends = breaks - 1 - (text[breaks - 1] == ord("\r"))
    # Arrow ignores line breaks, and stops at a NUL. With no nesting, a brace that ends a line ends an object.
    if text.min() == 0 or (text[ends] != ord("}")).any():
        return None
    schema = pa.schema([(key, _ARROW_TYPES[type(value)]) for key, value in first.items()])
    try:
        table = json.read_json(
            pa.py_buffer(data),
            json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            json.ParseOptions(schema, unexpected_field_behavior="error"),
        )
        table.validate(full=True)  # For UTF-8, and so for unpaired surrogates.
    except pa.ArrowException:
        return None
    if len(table) != len(breaks):
        return None
    columns = {key: Cells.from_values(table[key].combine_chunks()) for key in first}
    floats = (columns[key].items.to_numpy() for key, value in first.items() if type(value) is float)
    # A whole number may have been written as an integer or have underflowed, and an infinity may have overflowed.
    return None if any((np.isnan(values) | (values == np.rint(values))).any() for values in floats) else columns
