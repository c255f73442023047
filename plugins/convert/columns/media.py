"""Columns of images, masks, audio and video. Their files are loaded a few at a time, to bound memory."""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from shardwright import registry
from shardwright.plugins.convert.columns.images import Resize
from shardwright.plugins.convert.rows.block import Cells, RowBlock
from shardwright.registry import DataError, Feature, UsageError, plugin_api
from shardwright.registry.plugin_api import encode_pngs, join_truncated, np, pa

log = logging.getLogger("shardwright")
MEDIA_TYPES = ("image", "mask", "audio", "video")
AUDIO_SUFFIXES = (".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff")
VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg")
MEDIA_BY_SUFFIX = {
    **dict.fromkeys((".jpg", ".jpeg", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff", ".ppm", ".pgm"), "image"),
    **dict.fromkeys(AUDIO_SUFFIXES, "audio"),
    **dict.fromkeys(VIDEO_SUFFIXES, "video"),
}
FileLoader = Callable[[str], bytes] | None
_CHECK_BATCH = 1024
_VOID = 255  # By convention, the id of a mask's unlabeled pixels.


class MediaInfo(NamedTuple):
    """The properties of one file that decide its column's feature."""

    size: tuple[int, int] = (0, 0)  # (height, width), before resizing.
    channels: int = 1
    bits: int = 8
    sample_rate: int = 0
    has_void: bool = False


@dataclass(frozen=True)
class MediaColumns:
    """Checks, types and loads media columns, according to the options of `convert`."""

    dtype: Callable[[str], str | None]  # A column's type, by its name.
    resize: Resize | None = None
    sample_rate: int | None = None
    classes: Sequence[str] = ()
    declared: Mapping[str, Feature] = field(default_factory=dict)  # The features that the input itself gives.

    def check(self, rows: RowBlock, map_rows: Callable[..., Any] = map) -> dict[str, list[MediaInfo | None]]:
        """Decode every file and add errors to the bad ones' cells. Return each cell's info, or None, by column."""
        infos = {}
        for name, cells in rows.columns.items():
            if (dtype := self.dtype(name)) and dtype in MEDIA_TYPES:
                rows.columns[name], infos[name] = self._check_cells(dtype, cells, rows.load, map_rows)
        images = [infos[name] for name in infos if self.dtype(name) == "image"]
        for name in (name for name in infos if self.dtype(name) == "mask" and name not in self.declared):
            rows.columns[name] = rows.columns[name].with_errors(_find_misaligned(infos[name], images))
        return infos

    def check_options(self, names: Collection[str]) -> None:
        """Raise a UsageError if an option applies to none of the named columns."""
        found = set(map(self.dtype, names))
        if self.resize and not found & {"image", "mask"}:
            hint = "Videos are stored as they are" if "video" in found else "Mark their column with --type COLUMN=image"
            raise UsageError(f"--resize needs images. {hint}.")
        if self.sample_rate and "audio" not in found:
            raise UsageError("--sample-rate needs audio. Mark its column with --type COLUMN=audio.")
        if self.classes and "mask" not in found:
            raise UsageError("--classes needs masks or boxes. Mark a column of masks with --type COLUMN=mask.")

    def feature(self, name: str, infos: Collection[MediaInfo]) -> Feature:
        """Make the feature for a column's files. A dimension that all of them share is fixed."""
        if name in self.declared:
            return self.declared[name]
        dtype = self.dtype(name)
        if not infos:
            raise DataError(f"The column {name!r} has no {dtype} files.")
        if dtype == "audio":
            return self._audio_feature(name, infos)
        sizes = [self.resize.size(*info.size) if self.resize and dtype != "video" else info.size for info in infos]
        height, width = (_common(sides) for sides in zip(*sizes, strict=True))
        bits = max(info.bits for info in infos)
        if dtype == "image":
            return registry.Image((height, width, _common([info.channels for info in infos]) or 3), bits=bits)
        if dtype == "mask":
            void = _VOID if any(info.has_void for info in infos) else None
            return registry.Mask(list(self.classes) or None, shape=(height, width), ignore=void, bits=bits)
        from shardwright.plugins.video import Video

        return Video(shape=(height, width))

    def load(self, name: str, cells: Cells, load: FileLoader) -> Iterator[Any]:
        """Yield each cell's value for the column's feature, resized if requested."""
        dtype = self.dtype(name) or ""
        if not cells.counts.all():  # Only a column that a whole block lacks gets past `check`.
            raise DataError(f"Some rows have no {name!r}. Convert them separately, or leave it out with --columns.")
        for data in map(_make_cell_loader(dtype, cells, load), range(len(cells.counts))):
            if self.resize and dtype == "image":
                size = self.resize.size(*plugin_api.image_sizes(data)[1][::-1])
                yield plugin_api.resize_image_file(data, size, name)
            elif self.resize and dtype == "mask":
                ids = _read_ids(data)
                yield plugin_api.resize_mask(ids, self.resize.size(*ids.shape))
            else:
                yield data

    def _check_cells(
        self, dtype: str, cells: Cells, load: FileLoader, map_rows: Callable[..., Any]
    ) -> tuple[Cells, list[MediaInfo | None]]:
        def check_row(row: int) -> MediaInfo | str:
            if row in cells.errors:
                return cells.errors[row]
            try:
                return self._inspect(dtype, load_cell(row)) if cells.counts[row] else "has no value"
            except DataError as error:
                return f"cannot be used: {str(error).rstrip('.')}"

        load_cell = _make_cell_loader(dtype, cells, load)
        found: list[MediaInfo | str] = []
        rows = range(len(cells.counts))
        for start in rows[::_CHECK_BATCH]:
            found += map_rows(check_row, rows[start : start + _CHECK_BATCH])
        errors = {row: reason for row, reason in enumerate(found) if isinstance(reason, str)}
        return cells.with_errors(errors), [None if isinstance(info, str) else info for info in found]

    def _inspect(self, dtype: str, data: Any) -> MediaInfo:
        """Decode a whole file, and raise a DataError if it cannot be stored."""
        if dtype == "image":
            image = plugin_api.image_info(data)
            return MediaInfo((image.height, image.width), image.channels, image.bits)
        if dtype == "mask":
            return self._inspect_mask(_read_ids(data))
        if dtype == "audio":
            sound = plugin_api.read_audio(data)
            return MediaInfo(channels=sound.samples.shape[1], sample_rate=sound.sample_rate)
        from shardwright.plugins.video import video_info

        video = video_info(data)
        return MediaInfo((video.height, video.width))

    def _inspect_mask(self, ids: Any) -> MediaInfo:
        unnamed = np.unique(ids[ids >= len(self.classes)]).tolist() if self.classes else []
        if outside := [id_ for id_ in unnamed if id_ != _VOID]:
            reason = f"it has the class {outside[0]}, but --classes names only 0 to {len(self.classes) - 1}"
            hint = ". If the ids begin at 1, put a name for 0 first" if outside == [len(self.classes)] else ""
            raise DataError(reason + hint)
        is_wide = max(int(ids.max()), len(self.classes) - 1) > 255
        return MediaInfo(ids.shape, bits=16 if is_wide else 8, has_void=bool(unnamed))

    def _audio_feature(self, name: str, infos: Collection[MediaInfo]) -> Feature:
        rates = sorted({info.sample_rate for info in infos})
        if len(rates) > 1 and not self.sample_rate:
            raise DataError(
                f"The audio in {name!r} has several sample rates ({join_truncated(rates)} Hz). "
                "Pass --sample-rate to resample it to one."
            )
        rate, channels = self.sample_rate or rates[0], _common([info.channels for info in infos])
        if not channels:
            log.warning(
                "The audio in %r differs in its number of channels, so it is mixed down to mono. "
                "To keep the channels, convert the files of each kind separately.",
                name,
            )
        return registry.Audio(rate, channels=channels or 1, resample=rates != [rate], downmix=not channels)


def _common(values: Sequence[int]) -> int | None:
    return values[0] if len(set(values)) == 1 else None


def _read_ids(data: Any) -> Any:
    return plugin_api.read_mask(data) if isinstance(data, bytes) else data


def _find_misaligned(masks: list[MediaInfo | None], images: list[list[MediaInfo | None]]) -> dict[int, str]:
    """Return an error for each mask that has the size of none of its row's images, which resizing would hide."""
    errors = {}
    for row, mask in enumerate(masks):
        beside = [column[row] for column in images if len(column) == len(masks)]
        sizes = [image.size for image in beside if image]
        if mask and sizes and len(sizes) == len(beside) and mask.size not in sizes:
            errors[row] = "is {1}x{0}, but its image is {3}x{2}".format(*mask.size, *sizes[0])
    return errors


def _make_cell_loader(dtype: str, cells: Cells, load: FileLoader) -> Callable[[int], Any]:
    """Return a function that gives a cell's file, from a path, bytes or pixels. A mask's ids stay an array."""
    starts = np.cumsum(cells.counts) - cells.counts

    def load_cell(row: int) -> Any:
        items: Any = cells.items[starts[row] : starts[row] + cells.counts[row]]
        if cells.shapes is not None:
            return _from_array(dtype, items, tuple(cells.shapes[row].tolist()))
        item = items[0].as_py()
        if isinstance(item, str) and load:
            return load(item)
        if not isinstance(item, bytes):
            raise DataError(f"{item!r} is not a path")
        return item

    return load_cell


def _from_array(dtype: str, items: pa.Array, shape: tuple[int, ...]) -> Any:
    array = items.to_numpy(zero_copy_only=False).reshape(shape)
    if dtype == "image":
        if array.dtype not in (np.uint8, np.uint16) or not (len(shape) == 2 or (len(shape) == 3 and shape[2] <= 4)):
            raise DataError(
                f"pixels must be uint8 or uint16 with shape (height, width, channels), not {items.type} {shape}"
            )
        return encode_pngs(array.reshape(1, *shape[:2], -1))[0]
    if dtype != "mask":
        raise DataError(f"{dtype} must be a path or a file's bytes, not a list")
    if array.dtype.kind not in "biu" or len(shape) < 2 or shape[2:] not in ((), (1,)):
        raise DataError(f"a mask must be integers with shape (height, width), not {items.type} {shape}")
    if array.min() < 0 or int(array.max()) >= 2**16:
        raise DataError(f"a mask's ids must be from 0 to 65535, not from {array.min()} to {array.max()}")
    return array.reshape(shape[:2]).astype(np.uint16)
