"""Problems that are made from another build's examples, as `Dataset.derive` gives."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from shardwright.registry import storage
from shardwright.registry._util.units import KB, MB
from shardwright.registry.context import Context
from shardwright.registry.dataset.dataset import Dataset
from shardwright.registry.dataset.parents import Parent
from shardwright.registry.dataset.positions import Positions
from shardwright.registry.dataset.stored import parse_stored
from shardwright.registry.dataset.versions import Reference
from shardwright.registry.dataset.view import SplitView
from shardwright.registry.errors import DataError, UsageError, no_such, short_repr
from shardwright.registry.features import Batch, Feature
from shardwright.registry.features.editing import Editor, LazyExample
from shardwright.registry.features.schema import check_features
from shardwright.registry.features.vocabs import vocabs_of
from shardwright.registry.problem import Examples, Problem
from shardwright.registry.records.parse import BadRecord
from shardwright.registry.sources import Source
from shardwright.registry.vocab import Encoder, Vocab, VocabOf

if TYPE_CHECKING:
    FeatureChanges = Mapping[str, Feature | None]

# Parts never depend on the workers. A small split gets many all the same, since the function may be slow.
_SMALLEST_PART, _LARGEST_PART, _ENOUGH_PARTS = 256 * KB, 64 * MB, 16


class _Inherited:
    """What a build has learned from the parent. It has slots, which fingerprints leave out: the parent's id counts."""

    __slots__ = ("about", "all_text", "key", "keys", "shards", "shuffle")

    def __init__(self) -> None:
        self.key, self.shards, self.shuffle = "", {"train": 1}, True
        self.about: dict[str, Any] = {}
        self.keys: set[str] = set()  # Of the holdout and the filters. They are yielded even if dropped, and as text.
        self.all_text = False  # Whether a filter reads all text, so that none can be passed on as ids.


class Derived(Problem):
    """A problem that is made from the examples of another build: the first `Source(dataset=...)` in its `sources`.

    It keeps the parent's splits, features and vocabularies. `features` adds to or replaces those, `dropped_features`
    names those to leave out, and `transform` changes or drops examples.
    """

    if TYPE_CHECKING:  # An annotation would make each an option.
        dropped_features: Sequence[str]
        _shard_files: Mapping[str, Sequence[str]]
    else:
        dropped_features = ()
        _shard_files = {}  # For each split, the parent's shards that it is made from, if those are not all.
    _inherited = _Inherited()

    def transform(self, example: Any) -> Any:
        """Return what to store for one decoded example of the parent: a dict, a list of dicts, or None to drop it."""
        return example

    @property
    def splits(self) -> Mapping[str, int]:
        """The parent's splits, each with as many shards."""
        return {split: len(files) for split, files in self._shard_files.items()} or self._inherited.shards

    @property
    def shuffle(self) -> bool:  # type: ignore[override]
        """Whether the parent is shuffled."""
        return self._inherited.shuffle

    @property
    def homepage(self) -> str:  # type: ignore[override]
        """The parent's."""
        return str(self._inherited.about.get("homepage", ""))

    @property
    def citation(self) -> str:  # type: ignore[override]
        """The parent's."""
        return str(self._inherited.about.get("citation", ""))

    @property
    def license(self) -> str:  # type: ignore[override]
        """The parent's."""
        return str(self._inherited.about.get("license", ""))

    def describe(self, context: Context) -> Mapping[str, Feature]:
        """Return the parent's features, with the changes."""
        return self._inherit(context)[0]

    def parts(self, split: str, context: Context) -> Iterator[list[Any]]:
        """Divide a split into ranges of the parent's index."""
        parent = self._parent(context)
        for view in filter(len, self._select(split, parent)):
            whole = parent.manifest.splits[view.split]
            size = whole.size * len(view) / whole.examples
            count = math.ceil(max(size / _LARGEST_PART, min(size / _SMALLEST_PART, _ENOUGH_PARTS)))
            step = math.ceil(len(view) / count)
            for span in (view.span[first : first + step] for first in range(0, len(view), step)):
                yield [view.split, span.start, span.stop, span.step]

    def generator(self, split: str, context: Context) -> Examples:
        """Yield one range of the parent, through `transform`."""
        parent, (parent_split, *bounds) = self._parent(context), context.part
        view = parent[parent_split][slice(*bounds)]
        if parent.manifest.compression:
            view = view.cached(storage.join(context.tmp_dir, "parents"))
        changes, old = self._change_features(parent, context.name), self._load_parents_features(context)
        keys = self._inherited.keys
        as_text = {name for name, f in old.items() if f.used_vocabs() and (name in keys or self._inherited.all_text)}
        editor = Editor(old, {name: f for name, f in {**old, **changes}.items() if f and name not in as_text})
        dropped = {name for name, feature in changes.items() if feature is None} - keys
        for indices in view._chunks():
            records = view.records(indices)
            try:
                stored = parse_stored(editor.lazy_features, records) if editor.lazy_features else {}
                columns = editor.read_columns(records, stored)
            except BadRecord as bad:
                raise view.damaged(indices[bad.row], bad.reason) from None
            if not self._transforms:
                yield Batch(editor.pass_on({name: values for name, values in columns.items() if name not in dropped}))
            else:
                yield from editor.edit(columns, partial(_apply, self.transform, dropped, context))

    @property
    def _transforms(self) -> bool:
        return getattr(self.transform, "__func__", None) is not Derived.transform

    def _parent(self, context: Context) -> Dataset:
        return context.datasets[self._inherited.key]

    def _change_features(self, parent: Dataset, name: str) -> FeatureChanges:
        """Return the features that the build `name` adds or replaces, and None for those that it drops."""
        dropped = self.dropped_features
        return {**self.features, **dict.fromkeys([dropped] if isinstance(dropped, str) else dropped)}

    def _select(self, split: str, parent: Dataset) -> Iterator[SplitView]:
        """Yield the parent's examples that a split is made from."""
        if not self._shard_files:
            yield parent[split]
            return
        for name, whole in parent.manifest.splits.items():
            is_chosen = [shard.file in self._shard_files[split] for shard in whole.shards]
            if all(is_chosen):
                yield parent[name]
            elif any(is_chosen) and whole.examples:
                positions = Positions([shard.examples for shard in whole.shards], parent.manifest.is_dealt_in_order)
                runs = positions.find_runs(range(whole.examples))
                yield from (parent[name][run.start : run.stop : run.step] for n, _, run in runs if is_chosen[n])

    def _load_parents_features(self, context: Context) -> dict[str, Feature]:
        """Use the child's encoders where it shares them, since a large one is slow to load."""
        parent, (_, copies) = self._parent(context), self._inherit(context)

        def load(vocab: Vocab) -> Encoder:
            return context.encoder(copies[vocab]) if vocab in copies else parent._encoder(vocab)

        return {name: feature.attach_encoders(load) for name, feature in parent.features.items()}

    def _inherit(self, context: Context) -> tuple[dict[str, Feature], dict[Vocab, Vocab]]:
        """Return the child's features, and its copy of each of the parent's vocabularies that it uses."""
        parent = self._parent(context)
        changes = self._change_features(parent, context.name)
        for name, feature in changes.items():
            if name not in parent.features and (
                feature is None or not (self._transforms or feature.default is not None)
            ):
                raise no_such(parent.name, "feature", name, parent.features)
        declared = vocabs_of({name: feature for name, feature in changes.items() if feature})
        own = {v for v in declared if v not in vocabs_of(parent.features) or (v.path and storage.exists(v.path))}
        taken = {vocab.file_name(context.name) for vocab in own if not isinstance(vocab, VocabOf)}
        # The child has its own copy of each file, so that no later build of the parent can change it.
        copies = {}
        for vocab in vocabs_of(parent.features):
            if file := vocab.file_name(parent.manifest.name):
                needs_name = vocab.filename or vocab.file_name(context.name) in taken
                copies[vocab] = (
                    dataclasses.replace(vocab, filename=f"vocab.{context.name}.{file}") if needs_name else vocab
                )

        def use_copies(name: str, feature: Feature) -> Feature:
            return feature.replace_vocabs(lambda v: v if name in changes and v in own else copies.get(v, v))

        features = {name: use_copies(name, f) for name, f in {**parent.features, **changes}.items() if f}
        if not features:
            raise UsageError(f"{context.name} drops every feature of {parent.name}, and adds none.")
        return features, {old: new for old, new in copies.items() if new in vocabs_of(features) and new not in own}


class FunctionDerived(Derived):
    """Made from another dataset."""

    name = "derived_dataset"

    def __init__(self, parent: Source, function: Callable[[Any], Any] | None, features: FeatureChanges | None) -> None:
        if function is not None and not callable(function):
            raise UsageError(f"derive takes a function of one example, or None; not {short_repr(function)}.")
        if not isinstance(features, Mapping | None):
            raise UsageError(f"derive: features maps names to features, or to None; not {short_repr(features)}.")
        added = {name: feature for name, feature in (features or {}).items() if feature is not None}
        check_features(added)
        self.name = f"{Reference.parse(str(parent.dataset)).name}_derived"
        self.dropped_features = sorted((features or {}).keys() - added.keys())
        vars(self).update({"transform": function} if function else {}, sources={"parent": parent}, features=added)


def attach_parent(problem: Derived, parents: Mapping[str, Parent]) -> None:
    """Give a problem its parent's splits, order and terms of use."""
    if not parents:
        raise UsageError(f'{problem.name} needs a parent, as in sources = {{"parent": Source(dataset="web")}}.')
    problem._inherited = inherited = _Inherited()
    inherited.key, parent = next(iter(parents.items()))
    if parent.entry:
        inherited.shards, inherited.shuffle = parent.entry["shards"], parent.entry["shuffle"]
    if parent.dataset:
        inherited.about = dict(parent.dataset.manifest.problem)


def request_values(problem: Derived, keys: Iterable[str], all_text: bool) -> None:
    """Have a problem yield the values that the holdout and the filters look at."""
    problem._inherited.keys, problem._inherited.all_text = set(keys), all_text


def find_inherited_vocabs(problem: Derived, context: Context) -> dict[Vocab, str]:
    """Return the location of the parent's file for each vocabulary that comes from there."""
    parent = problem._parent(context)
    files = {new: str(old.file_name(parent.manifest.name)) for old, new in problem._inherit(context)[1].items()}
    for file in files.values():
        parent._vocab_content(file)  # This checks it.
    return {vocab: parent.locate(file) for vocab, file in files.items()}


def _apply(function: Callable[[Any], Any], dropped: set[str], context: Context, example: Any) -> list[Any]:
    result = function(example)
    if type(result) is dict or isinstance(result, Mapping):
        results = [result]
    else:
        results = [] if result is None else list(result) if isinstance(result, list | tuple | Iterator) else [result]
        if not all(isinstance(one, Mapping) for one in results):
            raise DataError(
                f"the function must return a dict, a list of dicts or None, not {short_repr(result)}. "
                "To filter, write `lambda example: example if CONDITION else None`"
            )
        if not results:
            context.skip("dropped by the function")
    return [_without(one, dropped) for one in results] if dropped else results


def _without(example: Mapping[str, Any], dropped: set[str]) -> Mapping[str, Any]:
    if isinstance(example, LazyExample):
        return LazyExample(_without(example.data, dropped))
    return {name: value for name, value in example.items() if name not in dropped}
