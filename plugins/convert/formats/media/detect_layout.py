"""Detect the media formats, which show in how files are named and arranged rather than in any one file."""

from __future__ import annotations

import logging
import re
from contextlib import closing
from itertools import islice

from shardwright.plugins.convert.columns.media import AUDIO_SUFFIXES, VIDEO_SUFFIXES
from shardwright.plugins.convert.formats.media.webdataset import find_tars, read_samples
from shardwright.plugins.convert.formats.media.yolo import is_label_file
from shardwright.plugins.convert.inputs.files import Fetched, InputFile
from shardwright.plugins.convert.inputs.pairing import IMAGE_FOLDERS, distinct_folders, separate_masks, stem
from shardwright.registry import DataError

log = logging.getLogger("shardwright")
_SAMPLE = 20  # The number of files that are looked into.
_FIELD_SUFFIXES = (".cls", ".npy", *AUDIO_SUFFIXES, *VIDEO_SUFFIXES)
_YOLO_LINE = re.compile(rb"(?m)^\W*\d+(\.0*)?([ \t]+[-+.\deE]+){4}")


def detect_layout(inputs: list[InputFile], fetched: Fetched) -> str | None:
    """Return the format that the files' arrangement shows, or None if their content must decide."""
    return _detect_annotations(inputs, fetched) or _detect_webdataset(inputs, fetched) or _detect_recordings(inputs)


def _detect_annotations(inputs: list[InputFile], fetched: Fetched) -> str | None:
    """Detect images with boxes or masks in other files."""
    images, masks = separate_masks(inputs)
    folders = distinct_folders(images + masks)[: len(images)]
    has_masks = bool(images and masks) and all(names & IMAGE_FOLDERS for names in folders)
    xmls = [file for file in inputs if file.suffix == ".xml"]
    stems = {stem(file.name) for file in images}
    labels = [file for file in inputs if is_label_file(file) and stem(file.name) in stems]
    if any(re.search(rb"<annotation[\s>]", _read_head(file, fetched)) for file in xmls[:_SAMPLE]):
        name, files = "voc", xmls
        if not images and any(file.suffix_format != "other" for file in inputs):
            return None
        is_required = not images or has_masks or _outweigh([f for f in inputs if f.suffix_format == "lines"], images)
    elif any(_YOLO_LINE.search(_read_head(file, fetched)) for file in labels[:: len(labels) // _SAMPLE + 1]):
        name, files = "yolo", labels
        is_required = _outweigh([file for file in inputs if file.suffix_format == "lines"], images)
    else:
        return "segmentation" if has_masks else None
    if is_required or any(file.is_explicit for file in files):
        return name
    # The images alone are a valid input too, and their format must not change for those who convert them.
    log.warning("%s has boxes, which are not stored. Pass --format %s to keep them.", files[0].origin, name)
    return None


def _outweigh(others: list[InputFile], files: list[InputFile]) -> bool:
    """Return whether `others` are too many to pass over as strays among `files`."""
    return 3 * len(others) > len(files)


def _read_head(file: InputFile, fetched: Fetched) -> bytes:
    return file.read(fetched, 4096).replace(b"\0", b"")  # ASCII text in any UTF then looks alike.


def _detect_webdataset(inputs: list[InputFile], fetched: Fetched) -> str | None:
    """Detect tar files whose first samples each have several fields."""
    if not (tars := find_tars(inputs, fetched)):
        return None
    if tars[0].name:  # Tar files in a folder. No other format looks inside those.
        others = [file for file in inputs if file.suffix_format not in (None, "other")]
        is_alone = all(file.suffix == ".json" for file in others) and len(others) <= len(tars)
        return "webdataset" if is_alone else None
    if len({file.suffix for file in inputs}) < 2:
        return None
    try:
        with closing(read_samples(tars[0], fetched)) as samples:
            fields = [{field for field, _ in sample.fields} for sample in islice(samples, 3)]
    except DataError:
        return None
    is_binary = any(file.suffix_format == "images" or file.suffix in _FIELD_SUFFIXES for file in inputs)
    return "webdataset" if is_binary and fields and all(len(names) > 1 for names in fields) else None


def _detect_recordings(inputs: list[InputFile]) -> str | None:
    """Detect folders of audio or video. A table beside them is the input instead, since it describes them."""
    sounds = [file for file in inputs if file.suffix in AUDIO_SUFFIXES]
    videos = [file for file in inputs if file.suffix in VIDEO_SUFFIXES]
    name, files = ("audio", sounds) if len(sounds) >= len(videos) else ("videos", videos)
    others = [file for file in inputs if file.suffix_format != "other"]
    has_table = any(file.is_explicit or file.suffix_format not in ("lines", "images", None) for file in others)
    return name if files and not has_table and not _outweigh(others, files) else None
