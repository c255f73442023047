"""A view's examples as a table: for Arrow, for pandas, and for a notebook."""

from __future__ import annotations

import html
from collections.abc import Callable, Iterable, Mapping
from itertools import chain
from typing import TYPE_CHECKING, Any

from shardwright.registry._util.lazy import np, pa
from shardwright.registry._util.units import format_size
from shardwright.registry.errors import Error
from shardwright.registry.features.batch import stored_defaults
from shardwright.registry.features.reading.padding import Rows
from shardwright.registry.records.columns import column, offsets_of
from shardwright.registry.records.example import parse_example

if TYPE_CHECKING:
    from shardwright.registry.dataset.dataset import Dataset

_CELL_CHARACTERS = 200


def to_arrow(chunks: Iterable[Mapping[str, Rows]]) -> Any:
    """Join chunks of columns into an Arrow table."""
    parts = [pa.table({name: _arrow_array(rows) for name, rows in chunk.items()}) for chunk in chunks]
    return pa.concat_tables(parts, promote_options="default")  # A chunk of only empty lists of text has no type.


def to_pandas(chunks: Iterable[Mapping[str, Rows]]) -> Any:
    """Join chunks of columns into a DataFrame."""
    try:
        import pandas
    except ImportError as error:
        raise Error("to_pandas needs pandas. Install it with: pip install pandas") from error
    parts = list(chunks)
    return pandas.DataFrame({name: _cells([part[name] for part in parts]) for name in parts[0]})


def preview_html(title: str, dataset: Dataset, read: Callable[[], list[bytes]], total: int) -> str:
    """Return a table of the records that `read` gives, with text for ids and names for labels."""

    def row(tag: str, cells: Iterable[object]) -> str:
        return (
            "<tr>" + "".join(f'<{tag} style="text-align:left">{html.escape(str(c))}</{tag}>' for c in cells) + "</tr>"
        )

    heading = f"<p><b>{html.escape(title)}</b></p>"
    try:
        features = dataset.loaded_features()
        defaults = stored_defaults(features)
        rows = [
            row("td", [number, *(_describe(f.read_for_display(name, stored)) for name, f in features.items())])
            for number, stored in enumerate(defaults | parse_example(record) for record in read())
        ]
    except (Error, ValueError, LookupError) as error:  # Showing a value in a notebook should not raise.
        return f"{heading}<p>{html.escape(str(error))}</p>"
    more = f"<p>… and {total - len(rows):,} more</p>" if total > len(rows) else ""
    return f"{heading}<table>{row('th', ['', *features])}{''.join(rows)}</table>{more}"


def _describe(value: Any) -> str:
    if isinstance(value, bytes):
        return f"{format_size(len(value))} of data"
    if isinstance(value, np.ndarray) and value.size > 16:
        return f"{value.dtype} [{' × '.join(map(str, value.shape))}]"
    if isinstance(value, Mapping):
        text = "{" + ", ".join(f"{key}: {_describe(item)}" for key, item in value.items()) + "}"
    elif isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim):
        text = f"[{', '.join(map(_describe, value[:_CELL_CHARACTERS]))}]"
    else:
        text = str(value)
    return text if len(text) <= _CELL_CHARACTERS else text[:_CELL_CHARACTERS] + " …"


def _arrow_array(rows: Any) -> Any:
    if isinstance(rows, np.ndarray) and rows.ndim > 1:
        flat = rows.reshape(rows.shape[0] * rows.shape[1], *rows.shape[2:])
        return column(_arrow_array(flat), np.arange(len(rows) + 1) * rows.shape[1])
    if len(rows) and isinstance(rows[0], Mapping):
        keys = list(rows[0])
        return pa.StructArray.from_arrays([_arrow_array([row[key] for row in rows]) for key in keys], keys)
    if len(rows) and isinstance(rows[0], np.ndarray):
        is_regular = len({row.shape[1:] for row in rows}) == 1
        items = np.concatenate(list(rows)) if is_regular else list(chain.from_iterable(rows))
        return column(_arrow_array(items), offsets_of(list(map(len, rows))))
    return pa.array(np.array(rows) if isinstance(rows, list) and rows and isinstance(rows[0], np.number) else rows)


def _cells(parts: list[Rows]) -> Any:
    if all(isinstance(part, np.ndarray) and part.ndim == 1 for part in parts):
        return np.concatenate(parts)
    values = list(chain.from_iterable(parts))
    is_numeric = values and all(isinstance(value, np.generic) for value in values)
    return np.array(values) if is_numeric else np.fromiter(values, object, len(values))
