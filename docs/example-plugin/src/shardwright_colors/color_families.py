from shardwright import registry
from shardwright_colors.palette import Palette
from shardwright_colors.swatches import Swatches

FAMILIES = ["blue", "gray", "green", "grey", "pink", "red", "white", "yellow"]


class ColorFamilies(registry.Problem):
    """The CSS colours whose names end in the same word, such as all the blues."""

    features = {"family": registry.Label(FAMILIES), "palette": Palette(Swatches(32), max_colors=24)}

    def generator(self, split, context):
        from PIL import ImageColor

        for family in FAMILIES:
            names = [name for name in sorted(ImageColor.colormap) if name.endswith(family)]
            yield {"family": family, "palette": ["#" + bytes(ImageColor.getrgb(name)).hex() for name in names]}
