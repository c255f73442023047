import re
from dataclasses import dataclass

from shardwright import registry
from shardwright.registry.plugin_api import as_list

CHANNELS = registry.Tensor("uint8", (3,))


@dataclass(frozen=True)
class Color(registry.Feature):
    """A colour, given as "#rrggbb". A model gets three uint8 values, and a person sees the text."""

    def keys(self, name):
        return CHANNELS.keys(name)

    def encode(self, name, values):
        return CHANNELS.encode(name, [channels_of(text) for text in as_list(values)])

    def read(self, name, stored):
        return CHANNELS.read(name, stored)

    def read_tf(self, name, parsed):
        return CHANNELS.read_tf(name, parsed)

    def decode(self, value):
        return "#" + bytes(value.tolist()).hex()

    def find_violations(self, name, columns, vocab_sizes):
        return CHANNELS.find_violations(name, columns, vocab_sizes)


def channels_of(text):
    if not isinstance(text, str) or not re.fullmatch("#[0-9a-fA-F]{6}", text):
        raise ValueError(f"expected a colour such as '#ff8800', got {text!r}")  # The build adds split and example.
    return list(bytes.fromhex(text[1:]))
