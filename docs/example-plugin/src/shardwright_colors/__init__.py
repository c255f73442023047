"""The module that the entry point names. Shardwright calls its hooks."""

from shardwright import registry
from shardwright_colors.color import Color
from shardwright_colors.color_families import ColorFamilies
from shardwright_colors.color_names import ColorNames
from shardwright_colors.palette import Palette
from shardwright_colors.swatches import Swatches


@registry.hookimpl
def register_problems(register):
    register(ColorNames)
    register(ColorFamilies)


@registry.hookimpl
def register_features(register):
    register(Color)
    register(Palette)


@registry.hookimpl
def register_vocabs(register):
    register(Swatches)
