"""How far a run has come, its JSON form, and how a saved state carries over to another list of sources."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

from shardwright.registry.errors import UsageError, no_such, whole_number

FORMAT = 1

Spans = dict[str, tuple[int, int]]  # A batch by tokens: for each source, a range of its window when sorted by length.


@dataclass(frozen=True)
class Origin:
    """The examples that a source consists of."""

    id: str
    split: str
    slice: range

    def __str__(self) -> str:
        step = f":{self.slice.step}" if self.slice.step != 1 else ""
        return f"{self.split}[{self.slice.start}:{self.slice.stop}{step}] of build {self.id[:12]}"


@dataclass(frozen=True)
class Progress:
    """How far a run has come through one source."""

    origin: Origin
    salt: str  # Keeps sources of one size from sharing an order. It is saved, so that renaming changes no order.
    drawn: int = 0  # Counted across epochs, and including the open window.
    window: int = 0  # How many of the last draws are in the open window.


@dataclass(frozen=True)
class State:
    """A point between two steps. It holds nothing that depends on the rank."""

    settings: dict[str, Any]  # Those that determine the sources' orders, and so cannot change within a run.
    sources: dict[str, Progress]  # Including those that were removed.
    step: int = 0
    position: int = 0  # In the global sequence.
    pending: tuple[Spans, ...] = ()  # The batches of the open window that are still to come.
    parked: tuple[Spans, ...] = ()  # The same for removed sources, in case they return.
    length_of: list[str] = field(default_factory=list)  # The features by which the open window was sorted.

    def count_given(self, name: str) -> int:
        """Return how many of a source's examples the caller has been given."""
        return self.sources[name].drawn - _count_rows(self.pending + self.parked, name)

    def to_json(self) -> dict[str, Any]:
        """Convert to JSON values."""
        batches = self.pending + self.parked
        sources = {
            name: {
                "id": source.origin.id,
                "split": source.origin.split,
                "slice": [source.origin.slice.start, source.origin.slice.stop, source.origin.slice.step],
                "salt": source.salt,
                "given": self.count_given(name),
            }
            for name, source in self.sources.items()
        }
        saved = {"format": FORMAT, "step": self.step, "position": self.position, **self.settings, "sources": sources}
        if batches:
            saved["window"] = {
                "length_of": list(self.length_of),
                "sizes": {name: source.window for name, source in self.sources.items()},
                "batches": [{name: list(span) for name, span in spans.items()} for spans in batches],
            }
        return saved

    @classmethod
    def from_json(cls, saved: Any, settings: Collection[str]) -> State:
        """Parse the result of `to_json`, given the names of its settings."""
        try:
            if saved["format"] > FORMAT:
                raise ValueError(f"it has format {saved['format']}, which needs a newer Shardwright")
            window = saved.get("window", {"length_of": [], "sizes": {}, "batches": []})
            batches = tuple({name: (int(a), int(b)) for name, (a, b) in spans.items()} for spans in window["batches"])
            sources = {
                name: Progress(
                    Origin(source["id"], source["split"], range(*source["slice"])),
                    source["salt"],
                    whole_number("given", source["given"], 0) + _count_rows(batches, name),
                    whole_number("A window's size", window["sizes"].get(name, 0), 0),
                )
                for name, source in saved["sources"].items()
            }
            step, position = (whole_number(key, saved[key], 0) for key in ("step", "position"))
            values = {name: saved[name] for name in settings}
            return cls(values, sources, step, position, batches, length_of=list(window["length_of"]))
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            reason = f"{error} is missing" if isinstance(error, KeyError) else str(error).rstrip(".")
            raise UsageError(f"Cannot load this state: {reason}. Pass the dict that state_dict() returned.") from None


def _count_rows(batches: tuple[Spans, ...], name: str) -> int:
    return sum(spans[name][1] - spans[name][0] for spans in batches if name in spans)


def resume(fresh: State, saved: State, restart: Collection[str]) -> State:
    """Carry a saved state over to the loader whose state at step 0 is `fresh`."""
    for setting, value in fresh.settings.items():
        if saved.settings[setting] != value:
            raise UsageError(
                f"The state was saved with {setting}={saved.settings[setting]!r}, but this loader has {value!r}. "
                f"Another order would repeat some examples and skip others. Pass {setting}={saved.settings[setting]!r}."
            )
    for name in restart:
        if name not in fresh.sources:
            raise no_such("The loader", "source", name, fresh.sources)
    saved = _follow_renames(saved, fresh)
    if not restart and not saved.sources.keys() & fresh.sources.keys():
        raise UsageError(
            f"The state is from another build: it has {_list_sources(saved)}, but this loader has "
            f"{_list_sources(fresh)}. Load the same build, or pass restart={list(fresh.sources)} to begin anew."
        )
    kept = {name: source for name, source in saved.sources.items() if name not in restart}
    for name, source in fresh.sources.items():
        if name in kept and kept[name].origin != source.origin:
            raise UsageError(
                f"The state is from another build or slice: the source {name!r} was {kept[name].origin}, but is now "
                f"{source.origin}. Load the earlier one (a tag keeps a build), or pass restart=[{name!r}] to begin "
                "that source anew."
            )
    return replace(
        saved,
        sources=fresh.sources | kept,
        pending=_select(saved.pending, kept.keys() & fresh.sources.keys()),
        parked=_select(saved.pending, kept.keys() - fresh.sources.keys()),
    )


def _follow_renames(saved: State, fresh: State) -> State:
    """Give a saved source the name under which the same examples now appear, so that they are not read again."""
    new_names = {source.origin: name for name, source in fresh.sources.items() if name not in saved.sources}
    names = {
        name: name if name in fresh.sources else new_names.pop(source.origin, name)
        for name, source in saved.sources.items()
    }
    return replace(
        saved,
        sources={names[name]: source for name, source in saved.sources.items()},
        pending=tuple({names[name]: span for name, span in spans.items()} for spans in saved.pending),
    )


def _select(batches: tuple[Spans, ...], names: Collection[str]) -> tuple[Spans, ...]:
    return tuple(filter(None, ({name: span for name, span in spans.items() if name in names} for spans in batches)))


def _list_sources(state: State) -> str:
    return ", ".join(f"{name!r} ({source.origin})" for name, source in state.sources.items())
