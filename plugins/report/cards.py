"""The individual examples that the page shows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from shardwright.plugins.report.duplicates import RecordRef
from shardwright.plugins.report.fields import ReportField
from shardwright.plugins.report.media import AudioClip, BoxOverlay, Thumbnail, find_boxes, make_clip, make_thumbnail
from shardwright.registry import DataError, parse_example
from shardwright.registry.plugin_api import DamagedRecord, Target, format_value

_MAX_ROWS, _MAX_MEDIA, _LONG_TEXT, _SHORT_TEXT = 12, 2, 420, 100


@dataclass
class Card:
    """One example, ready for display."""

    pictures: list[Thumbnail] = field(default_factory=list)
    boxes: list[BoxOverlay] = field(default_factory=list)  # On the first picture.
    sounds: list[AudioClip] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    texts: list[tuple[str, str]] = field(default_factory=list)
    rows: list[tuple[str, str]] = field(default_factory=list)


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
    stored = parse_example(record)
    values = target.decode(record)
    card, box_prefix = Card(), ""
    for name, value in values.items():
        role = fields[name].role if name in fields else None
        data = next(iter(stored.get(fields[name].column, ())), b"") if role in ("image", "audio") else b""
        if role == "image" and len(card.pictures) < _MAX_MEDIA and (picture := make_thumbnail(data)):
            if not card.pictures and isinstance(value, dict) and "width" in value:
                card.boxes, box_prefix = find_boxes(values, value["width"], value["height"])
            card.pictures.append(picture)
        elif role == "audio" and len(card.sounds) < _MAX_MEDIA and (sound := make_clip(data)):
            card.sounds.append(sound)
        elif isinstance(value, str) and (role == "label" or name.endswith("class/text")) and "object" not in name:
            card.labels.append(format_value(value, _SHORT_TEXT))
        elif role == "ids" or (name in fields and fields[name].is_prose):
            card.texts.append((name, format_value(value, _LONG_TEXT)))
        else:
            card.rows.append((name, format_value(value, _SHORT_TEXT)))
    card.rows = [row for row in card.rows if not (box_prefix and row[0].startswith(box_prefix))][:_MAX_ROWS]
    return card
