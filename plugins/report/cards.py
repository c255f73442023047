"""Single examples, read again from their places and made ready to show."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from shardwright.plugins.report.fields import Field
from shardwright.plugins.report.media import Box, Picture, Sound, boxes_of, picture_of, sound_of
from shardwright.plugins.report.repeats import Place
from shardwright.registry import DataError, storage
from shardwright.registry.inspect.display import Media, as_stored, decoded, format_value
from shardwright.registry.inspect.target import Target
from shardwright.registry.records.compression import compression_by_content
from shardwright.registry.records.example import parse_example
from shardwright.registry.records.framing import HEADER, length_in
from shardwright.registry.records.reader import DamagedRecord, read_blocks

_MOST_ROWS, _MOST_MEDIA, _LONG_TEXT, _SHORT_TEXT = 12, 2, 420, 100


@dataclass
class Card:
    pictures: list[Picture] = field(default_factory=list)
    boxes: list[Box] = field(default_factory=list)  # On the first picture.
    sounds: list[Sound] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    texts: list[tuple[str, str]] = field(default_factory=list)
    rows: list[tuple[str, str]] = field(default_factory=list)


def read_cards(target: Target, fields: Mapping[str, Field], places: Iterable[Place]) -> dict[Place, Card]:
    files = list(target.splits.values())
    wanted: dict[str, dict[int, set[Place]]] = defaultdict(lambda: defaultdict(set))
    for place in places:
        wanted[files[place.split][place.file]][place.offset].add(place)
    cards: dict[Place, Card] = {}
    for location, by_offset in wanted.items():
        for offset, record in _records_at(location, set(by_offset)):
            try:
                cards |= dict.fromkeys(by_offset[offset], _card(target, fields, record))
            except DataError as error:
                raise DamagedRecord(location, offset, str(error)) from None
    return cards


def _records_at(location: str, offsets: set[int]) -> Iterator[tuple[int, bytes]]:
    if compression_by_content(storage.read(location, 0, HEADER)) is None:
        for offset in offsets:
            start = offset + HEADER
            yield offset, storage.read(location, start, start + length_in(storage.read(location, offset, start)))
        return
    for block in read_blocks(location):
        yield from ((offset, record) for record, offset in zip(*block, strict=True) if offset in offsets)
        if block.offsets[-1] >= max(offsets):
            return


def _card(target: Target, fields: Mapping[str, Field], record: bytes) -> Card:
    stored = parse_example(record)
    values = decoded(record, target.features) if target.features else as_stored(record, scalars=stored)
    card, drawn = Card(), ""
    for name, value in values.items():
        role = fields[name].role if name in fields else None
        data = next(iter(stored.get(fields[name].keys[0], ())), b"") if role in ("image", "audio") else b""
        if role == "image" and len(card.pictures) < _MOST_MEDIA and (picture := picture_of(data)):
            if not card.pictures and isinstance(value, Media):
                card.boxes, drawn = boxes_of(values, value["width"], value["height"])
            card.pictures.append(picture)
        elif role == "audio" and len(card.sounds) < _MOST_MEDIA and (sound := sound_of(data)):
            card.sounds.append(sound)
        elif isinstance(value, str) and (role == "label" or name.endswith("class/text")) and "object" not in name:
            card.labels.append(format_value(value, _SHORT_TEXT))
        elif role == "ids" or (name in fields and fields[name].is_prose):
            card.texts.append((name, format_value(value, _LONG_TEXT)))
        else:
            card.rows.append((name, format_value(value, _SHORT_TEXT)))
    card.rows = [row for row in card.rows if not (drawn and row[0].startswith(drawn))][:_MOST_ROWS]
    return card
