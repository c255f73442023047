from dataclasses import dataclass

from shardwright import registry
from shardwright.registry.plugin_api import VocabFeature, as_list
from shardwright_colors.color import channels_of

IDS = registry.Tensor("int64", (None,))


@dataclass(frozen=True)
class Palette(VocabFeature):
    """A list of up to `max_colors` colours, stored as their ids in a vocabulary of colours."""

    max_colors: int = 8

    padding = -1  # 0 is a colour.

    def keys(self, name):
        return IDS.keys(name)

    def training_texts(self, vocab, values):
        return [color for palette in as_list(values) for color in self.normalize(palette)]

    def encode(self, name, values):
        palettes = [self.normalize(palette) for palette in as_list(values)]
        return IDS.encode(name, [[self.loaded.encode(color)[0] for color in palette] for palette in palettes])

    def normalize(self, palette):
        if len(palette) > self.max_colors:
            raise ValueError(f"expected at most {self.max_colors} colours, got {len(palette)}")
        return ["#" + bytes(channels_of(color)).hex() for color in palette]

    def read(self, name, stored):
        return IDS.read(name, stored)

    def decode(self, value):
        return self.loaded.decode_list(value[value != self.padding])

    def find_violations(self, name, columns, vocab_sizes):
        ids = columns[name]
        yield from ids.check_ids(vocab_sizes[self.vocab])
        yield from ids.flag_rows(ids.lengths > self.max_colors, f"holds more than {self.max_colors} colours")

    def describe_type(self, vocab_sizes):
        return f"palette of up to {self.max_colors} colours"
