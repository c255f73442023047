"""Arrays with a row for each example: npz, npy, HDF5, or a pickled dict of them."""

from __future__ import annotations

import math
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any

from shardwright.plugins.convert.cells import Cells
from shardwright.plugins.convert.inputs import Fetched, Input, of_kind
from shardwright.plugins.convert.layout import splits_in, with_splits
from shardwright.plugins.convert.nested import nested_cells
from shardwright.plugins.convert.rows import Rows, row_places
from shardwright.plugins.convert.rules import Rules
from shardwright.plugins.convert.table import Table
from shardwright.plugins.convert.text_files import BLOCK
from shardwright.problems.formats.safe_pickle import load_pickle
from shardwright.registry import DataError
from shardwright.registry._util.lazy import np, pa, require
from shardwright.registry.errors import join_truncated
from shardwright.registry.records.columns import Array

_ABOUT = re.compile(r"(.*_)?names|classes|DESCR")  # What scikit-learn and others say about the arrays.


class Arrays(Table):
    """Rows of arrays."""

    format = "arrays"

    def arrange(self, inputs: list[Input], fetched: Fetched) -> tuple[list[Input], list[Input]]:
        """A file whose arrays are all named like x_train and x_test is an input of each of those splits."""
        taken, left_out = of_kind(inputs, self.format)
        whole, shared = [], []
        for one in taken:
            with _opened(one, fetched) as arrays:
                splits = _splits_of(arrays)
            if splits:
                shared += [one._replace(split=split) for split in splits]
            else:
                whole.append(one)
        return with_splits(whole) + shared, left_out

    def read(self, unit: list[Input], start: Any, fetched: Fetched, rules: Rules) -> Iterator[Rows]:
        (one,) = unit
        with _opened(one, fetched) as found:
            if _splits_of(found):
                found = {_without_split(name): each for name, each in found.items() if one.split in splits_in(name)}
            arrays, left_out = _with_rows(found, rules, one.origin)
            count = len(next(iter(arrays.values())))
            width = sum(math.prod(each.shape[1:]) * max(each.dtype.itemsize, 8) for each in arrays.values())
            step = max(1, 4 * BLOCK // max(width, 1))
            for at in range(start or 0, count, step):
                size = min(step, count - at)
                rows = Rows({}, size, row_places(one.origin, at), size * width // 4)
                rows.columns = {name: Cells.absent(0) for name in found if not rules.is_read(name)}
                for name, each in arrays.items():
                    rows.columns |= _cells(name, each[at : at + size], rules, rows)
                # A pickle is loaded whole, so a second part would only load it again.
                rows.end = None if any(isinstance(each, np.ndarray) for each in arrays.values()) else at + size
                if left_out and at == 0:
                    names = join_truncated(left_out)
                    rows.notes = [f"{one.origin}: these have no row for each example, and are left out: {names}."]
                yield rows


def _splits_of(names: Iterable[str]) -> list[str]:
    """None, unless each name is of one split, and they are of several."""
    each = [splits_in(name) for name in names if not _ABOUT.fullmatch(name)]
    splits = sorted(set[str]().union(*each))
    return splits if len(splits) > 1 and all(len(named) == 1 for named in each) else []


def _without_split(name: str) -> str:
    words = re.split(r"([^\W\d_]+)", name)
    return "".join(word for word in words if not splits_in(word)).strip("_-./ ") or "data"


def _with_rows(found: dict[str, Any], rules: Rules, origin: str) -> tuple[dict[str, Any], list[str]]:
    """The arrays that are read, and the names of what is no column."""
    wanted = {name: each for name, each in found.items() if rules.is_read(name)}
    arrays = {name: each for name, each in wanted.items() if getattr(each, "shape", ())}
    if not rules.picked:
        lengths = {len(each) for name, each in arrays.items() if not _ABOUT.fullmatch(name)}
        arrays = {name: each for name, each in arrays.items() if len(each) in lengths or not lengths}
    if not arrays:
        rules.check_names(found, [origin])
        raise DataError(f"{origin} holds no arrays.")
    if len({len(each) for each in arrays.values()}) > 1:
        counts = join_truncated((f"{name} has {len(each):,}" for name, each in arrays.items()), 10)
        raise DataError(f"The arrays of {origin} differ in their rows: {counts}. Pick those to keep with --columns.")
    return arrays, [name for name in wanted if name not in arrays]


def _cells(name: str, array: Array, rules: Rules, rows: Rows) -> dict[str, Cells]:
    if array.dtype.names:
        fields = (_cells(f"{name}/{field}", array[field], rules, rows) for field in array.dtype.names)
        return {key: cells for each in fields for key, cells in each.items()}
    if array.dtype.kind in "OUSMm":
        values = (array.astype(str) if array.dtype.kind in "Mm" else array).tolist()
        return nested_cells({name: list(map(_as_python, values))}, rules, rows.place)
    if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
        raise DataError(
            f"{rows.place(0).file}: an Example cannot hold the {array.dtype} of {name!r}. Leave it out with --columns."
        )
    native = np.float32 if array.dtype.kind == "f" and array.dtype.itemsize < 4 else array.dtype.newbyteorder("=")
    counts = np.full(len(array), math.prod(array.shape[1:]))
    shapes = np.tile(array.shape[1:], (len(array), 1)) if array.ndim > 1 else None
    return {name: Cells(pa.array(array.astype(native, copy=False).ravel()), counts, shapes)}


def _as_python(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _as_python(item) for key, item in value.items()}
    return list(map(_as_python, value)) if isinstance(value, list | tuple) else value


@contextmanager
def _opened(one: Input, fetched: Fetched) -> Iterator[dict[str, Any]]:
    """A file's values by name. An array among them may be a stand-in that reads a slice at a time."""
    with ExitStack() as stack:
        file = stack.enter_context(one.open(fetched))
        head = file.read(8)
        file.seek(0)
        try:
            if head.startswith(b"PK"):
                archive = stack.enter_context(zipfile.ZipFile(file))
                members = {
                    name.removesuffix(".npy"): stack.enter_context(archive.open(name)) for name in archive.namelist()
                }
                yield {name: _Npy(member, one.origin) for name, member in members.items()}
            elif head.startswith(b"\x93NUMPY"):
                yield {"data": _Npy(file, one.origin)}
            elif head.startswith(b"\x89HDF"):
                yield _datasets(stack.enter_context(require("h5py", "hdf5").File(file, "r")), one.origin)
            else:
                yield _pickled(file.read(), one.origin)
        except DataError:
            raise
        except (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error) as error:
            raise DataError(f"{one.origin} is truncated or corrupt: {error}.") from None


def _pickled(data: bytes, origin: str) -> dict[str, Any]:
    content = load_pickle(data, origin)
    if not isinstance(content, dict):
        raise DataError(f"{origin} holds a {type(content).__name__}, not a dict of arrays such as `data` and `target`.")
    named = {key.decode("latin-1") if isinstance(key, bytes) else str(key): value for key, value in content.items()}
    return {
        name: np.fromiter(value, object) if isinstance(value, list | tuple) else value for name, value in named.items()
    }


def _datasets(root: Any, origin: str) -> dict[str, Any]:
    found = {}

    def visit(name: str, item: Any) -> None:
        if not hasattr(item, "dtype"):
            return
        if item.external or item.is_virtual:
            raise DataError(
                f"{origin}: {name!r} is stored in other files, where a change would go unnoticed. Copy it in."
            )
        found[name] = _Strings(item) if require("h5py", "hdf5").check_string_dtype(item.dtype) else item

    root.visititems(visit)
    return found


class _Strings:
    """An HDF5 dataset of text, which h5py would give as bytes."""

    def __init__(self, dataset: Any) -> None:
        self._dataset, self.shape, self.dtype = dataset, dataset.shape, dataset.dtype

    def __len__(self) -> int:
        return len(self._dataset)

    def __getitem__(self, rows: slice) -> Any:
        return self._dataset.asstr("utf-8")[rows]


class _Npy:
    """An array in NumPy's own format."""

    def __init__(self, file: IO[bytes], origin: str) -> None:
        from numpy.lib import format as npy

        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        self.shape, self._is_fortran, self.dtype = read_header(file)
        self._file, self._start, self._origin = file, file.tell(), origin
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
