"""The individual examples that the page shows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from shardwright.plugins.report.charts import layout_lines
from shardwright.plugins.report.duplicates import RecordRef
from shardwright.plugins.report.fields import ReportField
from shardwright.plugins.report.masks import MaskLayer, Swatch, draw_classes, draw_instances
from shardwright.plugins.report.media import (
    AudioClip,
    BoxOverlay,
    Thumbnail,
    find_boxes,
    fit_size,
    make_clip,
    make_thumbnail,
)
from shardwright.plugins.video import read_frames, space_evenly
from shardwright.registry import DataError, Error, parse_example
from shardwright.registry.plugin_api import Array, DamagedRecord, Target, encode_pngs, format_value, pluralize

_MAX_ROWS, _MAX_MEDIA, _LONG_TEXT, _SHORT_TEXT = 12, 2, 420, 100
_MAX_FRAMES, _MAX_CURVES, _MAX_INSTANCES = 6, 4, 100
_PICTURE_SIDE, _FRAME_SIDE = 480, 200


@dataclass
class Picture:
    """An image or a frame, with the mask that is drawn over it. A mask that has no image has no thumbnail."""

    thumbnail: Thumbnail | None
    mask: MaskLayer | None = None
    position: int = 0  # In its video or sequence.


class Strip(NamedTuple):
    """Evenly spaced frames of a video, or of the images of a sequence."""

    name: str
    extent: str  # Such as "120 steps".
    frames: list[Picture]


@dataclass
class Card:
    """One example, ready for display."""

    pictures: list[Picture] = field(default_factory=list)
    boxes: list[BoxOverlay] = field(default_factory=list)  # On the first picture.
    strips: list[Strip] = field(default_factory=list)
    curves: list[tuple[str, Any]] = field(default_factory=list)  # The numbers of each step, as lines.
    sounds: list[AudioClip] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    texts: list[tuple[str, str]] = field(default_factory=list)
    rows: list[tuple[str, str]] = field(default_factory=list)

    @property
    def legend(self) -> list[Swatch]:
        """The classes in all masks."""
        pictures = [*self.pictures, *(frame for strip in self.strips for frame in strip.frames)]
        return list(dict.fromkeys(swatch for each in pictures if each.mask for swatch in each.mask.legend))


def read_cards(target: Target, fields: Mapping[str, ReportField], refs: Iterable[RecordRef]) -> dict[RecordRef, Card]:
    """Read the given records again and make a card for each."""
    files = target.files
    wanted: dict[str, dict[int, set[RecordRef]]] = defaultdict(lambda: defaultdict(set))
    for ref in refs:
        wanted[files[ref.file]][ref.offset].add(ref)
    cards: dict[RecordRef, Card] = {}
    for location, by_offset in wanted.items():
        for offset, record in target.records_at(location, by_offset).items():
            try:
                cards |= dict.fromkeys(by_offset[offset], _make_card(target, fields, record))
            except DataError as error:
                raise DamagedRecord(location, offset, str(error)) from None
    return cards


def _make_card(target: Target, fields: Mapping[str, ReportField], record: bytes) -> Card:
    stored, values = parse_example(record), _flatten(target, target.decode(record))
    card, box_prefix = Card(), ""
    present = [each for each in fields.values() if len(stored.get(each.column, ()))]
    shown = {each.name for each in present if _add_media(card, each, stored)}
    # Masks come second, since they look for their images.
    shown |= {each.name for each in present if each.role == "mask" and _add_mask(card, each, fields, stored)}
    if card.pictures and (first := card.pictures[0].thumbnail):
        with suppress(ValueError):  # The boxes of several steps may not make one array.
            card.boxes, box_prefix = find_boxes(values, first.width, first.height)
    for name, value in values.items():
        if name in shown or (box_prefix and name.startswith(box_prefix)):
            continue
        known = fields.get(name)
        role, sequence = (known.role, known.sequence) if known else (None, None)
        if isinstance(value, str) and (role == "label" or name.endswith("class/text")) and "object" not in name:
            card.labels.append(format_value(value, _SHORT_TEXT))
        elif known and not sequence and (role == "ids" or known.is_prose):
            card.texts.append((name, format_value(value, _LONG_TEXT)))
        elif sequence and not card.pictures and len(card.curves) < _MAX_CURVES and (lines := layout_lines(value)):
            card.curves.append((name, lines))
        else:
            card.rows.append((name, format_value(value, _SHORT_TEXT)))
    del card.rows[_MAX_ROWS:]
    return card


def _flatten(target: Target, decoded: Mapping[str, Any]) -> dict[str, Any]:
    """Replace each nested feature's value with those of its leaves, by path."""
    values = {} if target.features else dict(decoded)
    for name, feature in target.features.items():
        for path, leaf in feature.nested_leaves(name).items():
            value = decoded[name]
            for part in leaf.fields:
                value = value.get(part) if isinstance(value, dict) else value
            values[path] = value
    return values


def _add_media(card: Card, source: ReportField, stored: Mapping[str, Array]) -> bool:
    """Add an image, a video or a sound if there is room and it can be decoded. Return whether it was added."""
    files = stored[source.column]
    if source.role == "audio" and len(card.sounds) < _MAX_MEDIA and (sound := make_clip(files[0])):
        card.sounds.append(sound)
        return len(files) == 1 or not source.sequence
    if source.role == "image" and not source.sequence:
        if len(card.pictures) < _MAX_MEDIA and (thumbnail := make_thumbnail(files[0], _PICTURE_SIDE)):
            card.pictures.append(Picture(thumbnail))
            return True
    elif source.role in ("image", "video") and len(card.strips) < _MAX_MEDIA:
        strip = _strip_of_video(source, stored) if source.role == "video" else _strip_of_images(source.name, files)
        if strip and all(frame.thumbnail for frame in strip.frames):
            card.strips.append(strip)
            return True
    return False


def _choose_frames(count: int) -> list[int]:
    return space_evenly(count, min(count, _MAX_FRAMES))


def _strip_of_images(name: str, files: Array) -> Strip:
    frames = [Picture(make_thumbnail(files[at], _FRAME_SIDE), position=at) for at in _choose_frames(len(files))]
    return Strip(name, pluralize(len(files), "step"), frames)


def _strip_of_video(source: ReportField, stored: Mapping[str, Array]) -> Strip | None:
    with suppress(Error, KeyError):  # PyAV may not be installed, and another plugin's video may have other keys.
        count, height, width = (int(stored[f"{source.name}/{part}"][0]) for part in ("frames", "height", "width"))
        positions = _choose_frames(count)
        frames = read_frames(stored[source.column][0], positions, fit_size(height, width, _FRAME_SIDE))
        thumbnails = (make_thumbnail(png, _FRAME_SIDE) for png in encode_pngs(frames))
        pictures = [Picture(each, position=at) for each, at in zip(thumbnails, positions, strict=True)]
        return Strip(source.name, f"{pluralize(count, 'frame')} of {width} × {height}", pictures)
    return None


def _add_mask(card: Card, source: ReportField, fields: Mapping[str, ReportField], stored: Mapping[str, Array]) -> bool:
    """Draw a mask over the first image of its proportions, or else on its own. Return whether it was added."""
    files, names = stored[source.column], source.content.names if source.content else ()
    aspect = stored[f"{source.name}/width"][0] / max(1, stored[f"{source.name}/height"][0])

    def find_image(pictures: Sequence[Picture]) -> Picture | None:
        fitting = (
            p for p in pictures if p.thumbnail and abs(p.thumbnail.width / p.thumbnail.height / aspect - 1) < 0.02
        )
        return min(fitting, key=lambda picture: picture.mask is not None, default=None)

    if source.sequence:
        strips = (strip for strip in card.strips if fields[strip.name].sequence == source.sequence)
        strip = next((s for s in strips if find_image(s.frames[:1]) and s.frames[-1].position == len(files) - 1), None)
        if strip is None and not find_image(card.pictures) and len(card.strips) <= _MAX_MEDIA:
            frames = [Picture(None, position=at) for at in _choose_frames(len(files))]
            card.strips.append(strip := Strip(source.name, pluralize(len(files), "step"), frames))
        if strip:
            if strip.frames[0].mask:
                return False
            for frame in strip.frames:
                frame.mask = draw_classes(files[frame.position], names, _FRAME_SIDE)
            return True
    picture = find_image(card.pictures)
    if picture is None or picture.mask:
        if len(card.pictures) > _MAX_MEDIA:
            return False
        card.pictures.append(picture := Picture(picture.thumbnail if picture else None))
    if source.sequence:
        picture.mask = draw_instances(files[:_MAX_INSTANCES].tolist(), _PICTURE_SIDE)
    else:
        picture.mask = draw_classes(files[0], names, _PICTURE_SIDE)
    return True
