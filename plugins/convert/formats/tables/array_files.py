"""Files of arrays with one row per example: npz, npy, HDF5, or a pickled dict."""

from __future__ import annotations

import math
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any

from shardwright.plugins.convert.columns.rules import ColumnRules
from shardwright.plugins.convert.formats.tables.nested import flatten_columns
from shardwright.plugins.convert.inputs.files import Fetched, InputFile, select_format
from shardwright.plugins.convert.inputs.splits_and_labels import assign_splits, find_splits
from shardwright.plugins.convert.rows.block import BLOCK_SIZE, Cells, RowBlock, make_row_locator
from shardwright.plugins.convert.table import Table
from shardwright.problems.formats.safe_pickle import load_pickle
from shardwright.registry import DataError
from shardwright.registry.plugin_api import Array, join_truncated, np, pa, require

_METADATA = re.compile(r"(.*_)?names|classes|DESCR")  # Metadata that scikit-learn and others store with the arrays.


class Arrays(Table):
    """Rows of arrays in npz, npy, HDF5 or pickle files."""

    format = "arrays"

    def arrange(self, inputs: list[InputFile], fetched: Fetched) -> tuple[list[InputFile], list[InputFile]]:
        """Assign splits. A file whose arrays all have names like x_train and x_test belongs to each of those splits."""
        selected, ignored = select_format(inputs, self.format)
        single_split, multi_split = [], []
        for file in selected:
            with _open_arrays(file, fetched) as arrays:
                splits = _find_array_splits(arrays)
            if splits:
                multi_split += [file._replace(split=split) for split in splits]
            else:
                single_split.append(file)
        return assign_splits(single_split) + multi_split, ignored

    def read(self, unit: list[InputFile], start: Any, fetched: Fetched, rules: ColumnRules) -> Iterator[RowBlock]:
        """Yield slices of the file's arrays in blocks."""
        (file,) = unit
        with _open_arrays(file, fetched) as found:
            if _find_array_splits(found):
                found = {_strip_split(name): array for name, array in found.items() if file.split in find_splits(name)}
            arrays, ignored = _select_arrays(found, rules, file.origin)
            count = len(next(iter(arrays.values())))
            width = sum(math.prod(array.shape[1:]) * max(array.dtype.itemsize, 8) for array in arrays.values())
            step = max(1, 4 * BLOCK_SIZE // max(width, 1))
            for index in range(start or 0, count, step):
                size = min(step, count - index)
                rows = RowBlock({}, size, make_row_locator(file.origin, index), size * width // 4)
                rows.columns = {name: Cells.all_missing(0) for name in found if not rules.is_read(name)}
                for name, array in arrays.items():
                    rows.columns |= _to_cells(name, array[index : index + size], rules, rows)
                # A pickle is loaded whole, so a second part would only load it again.
                rows.end = None if any(isinstance(array, np.ndarray) for array in arrays.values()) else index + size
                if ignored and index == 0:
                    names = join_truncated(ignored)
                    rows.notes = [f"{file.origin}: ignoring entries that do not have one row per example: {names}."]
                yield rows


def _find_array_splits(names: Iterable[str]) -> list[str]:
    """Return the splits that array names refer to, if each name has exactly one and there are several."""
    per_name = [find_splits(name) for name in names if not _METADATA.fullmatch(name)]
    splits = sorted(set[str]().union(*per_name))
    return splits if len(splits) > 1 and all(len(named) == 1 for named in per_name) else []


def _strip_split(name: str) -> str:
    words = re.split(r"([^\W\d_]+)", name)
    return "".join(word for word in words if not find_splits(word)).strip("_-./ ") or "data"


def _select_arrays(found: dict[str, Any], rules: ColumnRules, origin: str) -> tuple[dict[str, Any], list[str]]:
    """Return the arrays to read, and the names of the entries that are not columns."""
    wanted = {name: array for name, array in found.items() if rules.is_read(name)}
    arrays = {name: array for name, array in wanted.items() if getattr(array, "shape", ())}
    if not rules.selected:
        lengths = {len(array) for name, array in arrays.items() if not _METADATA.fullmatch(name)}
        arrays = {name: array for name, array in arrays.items() if len(array) in lengths or not lengths}
    if not arrays:
        rules.check_names(found, [origin])
        raise DataError(f"{origin} contains no arrays.")
    if len({len(array) for array in arrays.values()}) > 1:
        counts = join_truncated((f"{name} has {len(array):,}" for name, array in arrays.items()), 10)
        raise DataError(f"The arrays of {origin} have different lengths: {counts}. Select some with --columns.")
    return arrays, [name for name in wanted if name not in arrays]


def _to_cells(name: str, array: Array, rules: ColumnRules, rows: RowBlock) -> dict[str, Cells]:
    if array.dtype.names:
        fields = (_to_cells(f"{name}/{field}", array[field], rules, rows) for field in array.dtype.names)
        return {key: cells for columns in fields for key, cells in columns.items()}
    if array.dtype.kind in "OUSMm":
        values = (array.astype(str) if array.dtype.kind in "Mm" else array).tolist()
        return flatten_columns({name: list(map(_to_python, values))}, rules, rows.locate)
    if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
        raise DataError(
            f"{rows.locate(0).file}: an Example cannot hold the {array.dtype} of {name!r}. Exclude it with --columns."
        )
    native = np.float32 if array.dtype.kind == "f" and array.dtype.itemsize < 4 else array.dtype.newbyteorder("=")
    counts = np.full(len(array), math.prod(array.shape[1:]))
    shapes = np.tile(array.shape[1:], (len(array), 1)) if array.ndim > 1 else None
    return {name: Cells(pa.array(array.astype(native, copy=False).ravel()), counts, shapes)}


def _to_python(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _to_python(item) for key, item in value.items()}
    return list(map(_to_python, value)) if isinstance(value, list | tuple) else value


@contextmanager
def _open_arrays(file: InputFile, fetched: Fetched) -> Iterator[dict[str, Any]]:
    """Open a file's entries by name. Arrays may be lazy objects that read one slice at a time."""
    with ExitStack() as stack:
        stream = stack.enter_context(file.open(fetched))
        head = stream.read(8)
        stream.seek(0)
        try:
            if head.startswith(b"PK"):
                archive = stack.enter_context(zipfile.ZipFile(stream))
                members = {
                    name.removesuffix(".npy"): stack.enter_context(archive.open(name)) for name in archive.namelist()
                }
                yield {name: _NpyArray(member, file.origin) for name, member in members.items()}
            elif head.startswith(b"\x93NUMPY"):
                yield {"data": _NpyArray(stream, file.origin)}
            elif head.startswith(b"\x89HDF"):
                yield _list_hdf5_datasets(stack.enter_context(require("h5py", "hdf5").File(stream, "r")), file.origin)
            else:
                yield _load_pickled_dict(stream.read(), file.origin)
        except DataError:
            raise
        except (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error) as error:
            raise DataError(f"{file.origin} is truncated or corrupt: {error}.") from None


def _load_pickled_dict(data: bytes, origin: str) -> dict[str, Any]:
    content = load_pickle(data, origin)
    if not isinstance(content, dict):
        raise DataError(
            f"{origin} contains a {type(content).__name__}, not a dict of arrays such as `data` and `target`."
        )
    named = {key.decode("latin-1") if isinstance(key, bytes) else str(key): value for key, value in content.items()}
    return {
        name: np.fromiter(value, object) if isinstance(value, list | tuple) else value for name, value in named.items()
    }


def _list_hdf5_datasets(root: Any, origin: str) -> dict[str, Any]:
    found = {}

    def visit(name: str, item: Any) -> None:
        if not hasattr(item, "dtype"):
            return
        if item.external or item.is_virtual:
            raise DataError(
                f"{origin}: {name!r} is stored in other files, where changes would go unnoticed. Copy it into this one."
            )
        found[name] = _Hdf5Strings(item) if require("h5py", "hdf5").check_string_dtype(item.dtype) else item

    root.visititems(visit)
    return found


class _Hdf5Strings:
    """An HDF5 string dataset, read as str rather than bytes."""

    def __init__(self, dataset: Any) -> None:
        self._dataset, self.shape, self.dtype = dataset, dataset.shape, dataset.dtype

    def __len__(self) -> int:
        return len(self._dataset)

    def __getitem__(self, rows: slice) -> Any:
        return self._dataset.asstr("utf-8")[rows]


class _NpyArray:
    """An array in the npy format, read one slice at a time where its layout allows."""

    def __init__(self, stream: IO[bytes], origin: str) -> None:
        from numpy.lib import format as npy

        read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
        self.shape, self._is_fortran, self.dtype = read_header(stream)
        self._file, self._start, self._origin = stream, stream.tell(), origin
        self._whole: Any = None

    def __len__(self) -> int:
        return int(self.shape[0])

    def __getitem__(self, rows: slice) -> Any:
        if not (self._is_fortran or self.dtype.hasobject):
            size = math.prod(self.shape[1:]) * self.dtype.itemsize
            self._file.seek(self._start + rows.start * size)
            data = self._file.read((rows.stop - rows.start) * size)
            return np.frombuffer(data, self.dtype).reshape(rows.stop - rows.start, *self.shape[1:])
        if self._whole is None:
            data = self._file.read()
            if self.dtype.hasobject:
                self._whole = load_pickle(data, self._origin)
            else:
                self._whole = np.frombuffer(data, self.dtype).reshape(self.shape, order="F")
        return self._whole[rows]
