"""`registry.Loader`: its arguments, and the ways to get its batches."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from shardwright.registry import storage
from shardwright.registry.dataset.view import SplitView
from shardwright.registry.errors import UsageError, short_repr, whole_number
from shardwright.registry.features.reading.decoder import Decoder
from shardwright.registry.features.reading.lengths import choose_length_fields
from shardwright.registry.loader.batching import Batch, BatchReader, ExampleMap, load_features
from shardwright.registry.loader.cursor import Cursor
from shardwright.registry.loader.mixture import Mixture
from shardwright.registry.loader.pytorch import TorchLoader
from shardwright.registry.loader.run import Run
from shardwright.registry.loader.schedule import FixedSchedule, GlobalSequence, Rows
from shardwright.registry.loader.state import Origin, Progress, State, resume
from shardwright.registry.loader.tf_data import make_tf_dataset
from shardwright.registry.loader.token_schedule import TokenSchedule
from shardwright.registry.records.columns import Array


class NoLengthError(UsageError, TypeError):
    """The number of steps is unknown. It is a TypeError so that `list` and progress bars carry on without it."""


class Loader:
    """Batches of a split or a mixture, the same on any number of ranks and workers, and resumable at any step.

    Size: `batch_size` is the global batch, of which each rank gets an equal part. `batch_tokens` instead batches
    examples of similar length, measured on the features `length_of`, up to that many tokens including padding.

    Order: each epoch is a full shuffle, determined by `seed`. `epochs` is 1 for a split and None (endless) for a
    mixture, unless given. The last batch of a finite run is filled up, and every batch has a boolean `valid`;
    `remainder="drop"` leaves that batch out.

    Values: only `fields` are decoded. Each example is resized to `image_size`, and then goes through `map(example)` or
    `map(example, rng)`. `padding` maps names to padding values, `lengths` adds each value's true size, and
    `source_ids` adds each row's `source_id`.

    Storage: `cache` is a local folder for whole shards, of at most `cache_size`. `shuffle_window=N` shuffles the shards
    and then within N of them at a time, so that a small cache is enough.
    """

    def __init__(
        self,
        source: SplitView | Mixture,
        batch_size: int | None = None,
        *,
        batch_tokens: int | None = None,
        length_of: str | Sequence[str] | None = None,
        shuffle: bool = True,
        seed: int = 0,
        epochs: int | Literal["auto"] | None = "auto",
        remainder: Literal["pad", "drop"] = "pad",
        rank: int | None = None,
        world_size: int | None = None,
        fields: Sequence[str] | None = None,
        image_size: tuple[int, int] | None = None,
        map: Callable[..., Mapping[str, Any]] | None = None,
        padding: Mapping[str, Any] | None = None,
        lengths: bool = False,
        source_ids: bool = False,
        cache: storage.Location | None = None,
        cache_size: int | str | None = None,
        shuffle_window: int | None = None,
    ) -> None:
        self._is_mixture = isinstance(source, Mixture)
        mixture = _open_sources(source, cache, cache_size)
        if epochs == "auto":
            epochs = None if self._is_mixture else 1
        epochs = None if epochs is None else whole_number("epochs", epochs, least=1)
        settings = _check_order(seed, shuffle, shuffle_window)
        self._sequence = GlobalSequence(mixture, settings["seed"], shuffle, settings["shuffle_window"], epochs)

        if remainder not in ("pad", "drop"):
            raise UsageError(f'remainder must be "pad" or "drop", not {short_repr(remainder)}.')
        features = load_features(self._sequence.views[0])
        features = {name: features[name] for name in mixture._fields or features}
        selected = Decoder(features, fields, image_size, padding, lengths).features
        reader = BatchReader(
            self._sequence.views,
            {"fields": list(selected), "image_size": image_size, "padding": padding, "lengths": lengths},
            None if map is None else ExampleMap(map),
            # A window of batch_tokens that is resumed on other ranks needs filler rows, even in an endless run.
            with_valid=batch_tokens is not None or (epochs is not None and remainder == "pad"),
            with_source_ids=source_ids,
        )

        if (batch_size is None) == (batch_tokens is None):
            raise UsageError("Give either batch_size or batch_tokens.")
        schedule: FixedSchedule | TokenSchedule
        if batch_tokens is not None:
            budget = whole_number("batch_tokens", batch_tokens, least=1)
            measured = list(choose_length_fields(selected if length_of is None else features, length_of))
            schedule = TokenSchedule(self._sequence, budget, measured, remainder == "drop")
        elif length_of is not None:
            raise UsageError("length_of applies only to batch_tokens. Remove it, or use batch_tokens.")
        else:
            size = whole_number("batch_size", batch_size, least=1)
            schedule = FixedSchedule(self._sequence, size, remainder == "drop")

        if share := _check_share(rank, world_size):
            schedule.check_world_size(share[1])
        sources = {
            name: Progress(Origin(view.dataset.id, view.split, view.span), salt=name if self._is_mixture else "")
            for name, view in mixture.sources.items()
        }
        self._run = Run(schedule, reader, Cursor(State(settings, sources)), share)

    def __repr__(self) -> str:
        return f"<Loader of {', '.join(self._sequence.names)} at step {self.step}>"

    def __bool__(self) -> bool:
        return True  # Python would otherwise ask for the length, which not every loader has.

    def __iter__(self) -> Iterator[Batch]:
        """Iterate over NumPy batches from the current step. A loader that was iterated to its end starts again."""
        return self._run.cursor.follow(self._run.read_from)

    def __len__(self) -> int:
        """Return the number of steps in the whole run, including those already taken."""
        steps = self._fixed_schedule().count_steps(self._run.cursor.loaded)
        if steps is None:
            raise NoLengthError("This loader repeats for ever, so it has no length. Pass epochs= to give it one.")
        return steps

    def __getitem__(self, step: int) -> Batch:
        """Return this rank's batch of any step, without moving the loader."""
        return self._run.reader.read(self._find_rows(step))

    @property
    def step(self) -> int:
        """The number of the next step, which is how many batches the run has been given."""
        return self._run.cursor.state.step

    @property
    def epochs_used(self) -> dict[str, float]:
        """How many epochs of each source the run has been given, over all ranks."""
        state = self._run.cursor.state
        return {name: state.count_given(name) / max(1, len(s.origin.slice)) for name, s in state.sources.items()}

    def indices(self, step: int) -> Array | list[tuple[str, int]]:
        """Return the examples of `loader[step]`: an array of indices or, for a mixture, (source name, index) pairs."""
        rows = self._find_rows(step)
        if not self._is_mixture:
            return rows.indices
        return [(self._sequence.names[n], int(index)) for n, index in zip(rows.sources, rows.indices, strict=True)]

    def state_dict(self, step: int | None = None) -> dict[str, Any]:
        """Return the state as JSON values. It is the same on every rank.

        If code of yours prefetches batches, as Keras does, pass the number of steps that were really trained.
        """
        cursor = self._run.cursor
        return (cursor.state if step is None else cursor.recall(whole_number("step", step, least=0))).to_json()

    def load_state_dict(self, state: Mapping[str, Any], restart: Sequence[str] = ()) -> None:
        """Go on from a saved state, which may be from another world size, batch size, weights or list of sources.

        Each source goes on from where it was. One whose build has changed is an error, unless `restart` names it.
        """
        fresh = self._run.cursor.fresh
        names = [restart] if isinstance(restart, str) else list(restart)
        loaded = resume(fresh, State.from_json(state, fresh.settings), names)
        if not self._is_mixture:  # Its epochs are its own, whatever it was mixed with before.
            loaded = replace(loaded, position=loaded.sources[self._sequence.names[0]].drawn)
        self._run.schedule.check_state(loaded)
        self._run.cursor.load(loaded)

    def torch(self, num_workers: int = 0, **options: Any) -> TorchLoader:
        """Return an iterable of the same batches as tensors, which shares this loader's state.

        `options` go to `torch.utils.data.DataLoader`. If the loader has no rank, that of `torch.distributed` is used.
        """
        return TorchLoader(self, self._run, whole_number("num_workers", num_workers, least=0), options)

    def as_tf_dataset(self) -> Any:
        """Return a `tf.data.Dataset` of the same batches. Each pass over it starts at what is now the current step."""
        return make_tf_dataset(self._run)

    def _fixed_schedule(self) -> FixedSchedule:
        if not isinstance(self._run.schedule, FixedSchedule):
            raise NoLengthError(
                "With batch_tokens, steps depend on the lengths of all earlier examples, so there is no len() or "
                "[step]. Iterate over the loader, and resume with state_dict()."
            )
        return self._run.schedule

    def _find_rows(self, step: int) -> Rows:
        schedule, start = self._fixed_schedule(), self._run.cursor.loaded
        steps, number = schedule.count_steps(start), operator.index(step)
        number += steps if steps and number < 0 else 0
        if number < 0 or (steps is not None and number >= steps):
            raise IndexError(f"There is no step {step} in a run of {'endless' if steps is None else steps} steps.")
        if number < start.step:
            if schedule.seek(self._run.cursor.fresh, start.step).to_json() != start.to_json():
                raise IndexError(
                    f"This run had other settings before step {start.step}, so step {step} is unknown. "
                    "Ask a loader with those settings."
                )
            start = self._run.cursor.fresh
        rows, _ = next(self._run.plan_from(schedule.seek(start, number)))
        return rows


def _open_sources(source: object, cache: storage.Location | None, cache_size: int | str | None) -> Mixture:
    if isinstance(source, SplitView):
        if not len(source):
            raise UsageError(f"{source.name} has no examples to load. Choose another split or slice.")
        source = Mixture({source.dataset.name: source}, {source.dataset.name: 1})
    if not isinstance(source, Mixture):
        raise UsageError(f'Loader takes a split, such as data["train"], or a mixture, not {short_repr(source)}.')
    if cache is not None:
        return replace(source, sources={name: view.cached(cache, cache_size) for name, view in source.sources.items()})
    if cache_size is not None:
        raise UsageError("cache_size needs a cache. Pass cache=FOLDER as well.")
    for view in source.sources.values():
        view.check_readable()
    return source


def _check_order(seed: int, shuffle: bool, window: int | None) -> dict[str, Any]:
    if not isinstance(shuffle, bool):
        raise UsageError(f"shuffle must be True or False, not {short_repr(shuffle)}. A Loader needs no buffer.")
    if window is not None and not shuffle:
        raise UsageError("shuffle_window needs shuffle=True. Remove one of them.")
    window = None if window is None else whole_number("shuffle_window", window, least=1)
    return {"seed": whole_number("seed", seed, least=0), "shuffle": shuffle, "shuffle_window": window}


def _check_share(rank: int | None, world_size: int | None) -> tuple[int, int] | None:
    if rank is None and world_size is None:
        return None
    if rank is None or world_size is None:
        raise UsageError("Give both rank and world_size, or neither.")
    share = whole_number("rank", rank, least=0), whole_number("world_size", world_size, least=1)
    if rank >= world_size:
        raise UsageError(f"rank must be from 0 to {world_size - 1} with world_size={world_size}, not {rank}.")
    return share
