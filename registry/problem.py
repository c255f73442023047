"""What a dataset declares."""

from __future__ import annotations

import inspect
import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from shardwright.registry.context import Context
from shardwright.registry.errors import UsageError
from shardwright.registry.features import Batch, Feature
from shardwright.registry.options import Option, check_options, declared_options, name_suffix
from shardwright.registry.sources import Fetcher, Source
from shardwright.registry.storage import Location

if TYPE_CHECKING:
    from shardwright.registry.dataset.dataset import Dataset
    from shardwright.registry.dataset.manifest import Dealing
    from shardwright.registry.filters import Filter

log = logging.getLogger("shardwright")
Example = Mapping[str, Any]
Examples = Iterable[Example | Batch | None]


class Problem:
    """The definition of a dataset. A subclass needs only a `generator`.

    Annotated class attributes are its options: `registry.get(name, pair="en-fr")`, or `--set pair=en-fr`. Any
    attribute below but the name and aliases may be a property.
    """

    name: str = ""  # By default the class's name in snake case. On an instance, the name that was asked for.
    aliases: tuple[str, ...] = ()  # Other names for the same records.
    version: str = "1.0.0"
    homepage: str = ""
    citation: str = ""
    license: str = ""

    if TYPE_CHECKING:  # As properties, so that a subclass may define each either way.

        @property
        def sources(self) -> Mapping[str, Source]: ...
        @property
        def splits(self) -> Mapping[str, int]: ...
        @property
        def features(self) -> Mapping[str, Feature]: ...

    else:
        sources = {}
        splits = {"train": 1}  # The number of shards of each.
        features = {}  # With none, they are inferred over all examples.

    infer_other_features: bool = False  # Whether values with no declared feature are inferred, rather than refused.
    # "across_splits" spreads train's examples over the shards of all splits; "by_part" makes a shard of each part.
    dealing: Dealing = "round_robin"
    holdout: Mapping[str, float] = {}  # Splits that take a fraction of train, by a hash of each example.
    holdout_key: str | None = None  # Hash this value alone, so that the examples that share it stay together.
    example_filters: Sequence[Filter] = ()  # They run in this order, each on what the one before has kept.
    shuffle: bool = True
    packed_length: int | None = None  # Pack several examples' ids into rows of at most this length.
    packed_spacing: int = 0
    # Run the generators one after another in the calling process, with `random` and NumPy seeded once.
    in_order: bool = False
    # Options that only say where the sources are. An incremental build keeps its shards when these change.
    options_naming_sources: tuple[str, ...] = ()

    def __init_subclass__(cls) -> None:
        cls.name = vars(cls).get("name") or snake_case(cls.__name__)
        aliases = vars(cls).get("aliases", ())
        cls.aliases = (aliases,) if isinstance(aliases, str) else tuple(aliases)

    def __init__(self, **options: Any) -> None:
        vars(self).update(check_options(self.name, self.declared_options(), options))

    def generator(self, split: str, context: Context) -> Examples:
        """Yield a dict for each example of `context.part`, or a `Batch` for many."""
        raise UsageError(f"{type(self).__name__} needs a method generator(self, split, context) that yields dicts.")

    def parts(self, split: str, context: Context) -> Iterable[Any]:
        """Return the units of parallel work and of resuming, as plain JSON values."""
        return [None]

    def before_build(self, fetcher: Fetcher) -> None:
        """Run first in a build, for a problem that must fetch something to know its splits."""

    def describe(self, context: Context) -> Mapping[str, Feature]:
        """Return the features. Override this where they depend on the data."""
        return self.features

    def linked_sources(self, context: Context) -> Mapping[str, Source]:
        """Return further sources, which only the content of the declared ones can name."""
        return {}

    def vocab_text(self, context: Context) -> Iterable[str]:
        """Yield the text to train `context.vocab` on. Without this method, it is the text of the train split."""
        raise NotImplementedError

    def write_shards(self, folder: str, context: Context) -> None:
        """Write finished shards, and any other files, into `folder`. Override either this or `generator`."""
        raise NotImplementedError

    def generate_data(
        self,
        data_dir: Location | None = None,
        tmp_dir: Location | None = None,
        task_id: int | None = -1,
        **settings: Any,
    ) -> Dataset | Any:
        """Build the dataset, unless it is current, and open it. `settings` are the flags of `shardwright build`.

        The steps of a job array (`prepare=True`, or a `task_id` with `num_tasks`) have no dataset yet, and return None.
        """
        from shardwright.registry.build.builder import build
        from shardwright.registry.build.settings import Settings

        dataset, was_current = build(self, Settings.of(data_dir=data_dir, tmp_dir=tmp_dir, task_id=task_id, **settings))
        if dataset:
            log.info("%s is %s in %s", dataset.name, "current" if was_current else "built", dataset.data_dir)
        return dataset

    @classmethod
    def declared_options(cls) -> dict[str, Option]:
        """Return the type and default of each option."""
        return declared_options(cls, Problem)

    @classmethod
    def description(cls) -> str:
        """Return the class's own docstring."""
        return inspect.cleandoc(vars(cls).get("__doc__") or "")

    def option_values(self) -> dict[str, Any]:
        """Return the value of each option."""
        return {name: getattr(self, name) for name in self.declared_options()}

    def file_stem(self) -> str:
        """Return the start of its files' names: its name, and the options that are not at their default."""
        options = self.declared_options()
        return self.name + name_suffix({k: v for k, v in self.option_values().items() if v != options[k].default})


def snake_case(name: str) -> str:
    """Turn a class name such as ImdbReviews into imdb_reviews."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z0-9])", "_", name).lower()
