from dataclasses import dataclass
from typing import ClassVar

from shardwright import registry
from shardwright.registry.plugin_api import pa  # PyArrow, imported on first use.
from shardwright.registry.vocab import Encoder, Vocab
from shardwright_colors.color import channels_of


@dataclass(frozen=True)
class Swatches(Vocab):
    """A vocabulary of the `size` most common colours. Its file has one "#rrggbb" per line."""

    kind: ClassVar[str] = "swatches"

    size: int = 16

    def file_name(self, stem):
        return self.filename or f"vocab.{stem}.{self.size}.swatches"

    def count(self, texts):
        colors, counts = texts.value_counts().flatten()
        return pa.table({"token": colors, "count": counts})

    def learn(self, counts):
        # Ties are broken by name, because the rows come in no particular order.
        ranked = counts.sort_by([("count", "descending"), ("token", "ascending")])
        return "".join(f"{color}\n" for color in ranked["token"].to_pylist()[: self.size]).encode()

    def load(self, content, origin):
        try:
            return SwatchEncoder(content.decode().split())
        except ValueError as error:
            raise registry.DataError(f"{origin} is not a list of colours: {error}.") from None


class SwatchEncoder(Encoder):
    """Encodes a colour as the id of the nearest swatch."""

    pad_id = eos_id = None

    def __init__(self, colors):
        self.colors = colors
        self.channels = [channels_of(color) for color in colors]
        self.vocab_size = len(colors)

    def encode_batch(self, texts):
        return pa.array([[self.find_nearest(color)] for color in texts.to_pylist()], pa.large_list(pa.int32()))

    def find_nearest(self, color):
        wanted = channels_of(color)
        distances = [sum((a - b) ** 2 for a, b in zip(wanted, swatch, strict=True)) for swatch in self.channels]
        return distances.index(min(distances))

    def decode_list(self, ids):
        return [self.colors[id_] for id_ in ids]

    def decode(self, ids, strip_extraneous=False):
        return " ".join(self.decode_list(ids))
