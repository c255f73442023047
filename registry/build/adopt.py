"""A manifest for shards that other code wrote."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Mapping
from functools import partial

from shardwright.registry import storage
from shardwright.registry.build.execution.local import LocalRunner, map_files
from shardwright.registry.build.vocabs import VocabFile, read_vocab, vocabs_of
from shardwright.registry.dataset.layout import Layout
from shardwright.registry.dataset.manifest import Manifest, Shard, Split
from shardwright.registry.errors import DataError, join_truncated
from shardwright.registry.features import Feature, Text
from shardwright.registry.features.schema import feature_to_json
from shardwright.registry.inspect.scan import features_of, scan_shard
from shardwright.registry.inspect.validate import Validator
from shardwright.registry.vocab import Vocab


def complete_splits(layout: Layout) -> dict[str, list[str]]:
    """The shards of each split in the folder; an error where a set is incomplete, or two are mixed."""
    totals: dict[str, set[int]] = {}
    on_disk = layout.shards_on_disk()
    for name in on_disk.values():
        totals.setdefault(name.split, set()).add(name.total)
    splits = {}
    for split in sorted(totals, key=lambda split: (split != "train", split)):
        if len(totals[split]) > 1:
            raise DataError(f"the {split} split mixes sets of {join_truncated(sorted(totals[split]))} shards")
        (total,) = totals[split]
        splits[split] = [layout.shard(split, number, total) for number in range(total)]
        if missing := [file for file in splits[split] if file not in on_disk]:
            raise DataError(f"the set is incomplete, without {join_truncated(missing)}")
    if not splits:
        raise DataError(f"there are no files like {layout.shard('train', 0, 1)}")
    return splits


def describe_shards(
    layout: Layout,
    base: Manifest,
    declared: Mapping[str, Feature],
    runner: LocalRunner,
    splits: dict[str, list[str]] | None = None,
    check_values: bool = False,
) -> Manifest:
    """`base`, filled in from the shards in the layout's folder. Keys that `declared` leaves out are inferred.

    Types and shapes must fit what is declared; with `check_values`, ids and labels too.
    """
    splits = splits or complete_splits(layout)
    files = [file for each in splits.values() for file in each]
    vocabs = {vocab: _beside_shards(vocab, layout) for vocab in vocabs_of(declared)}
    # Without their vocabulary, ids are plain numbers.
    known = {name: f for name, f in declared.items() if not (isinstance(f, Text) and f.vocab) or vocabs[f.vocab]}
    ready = {vocab: found for vocab, found in vocabs.items() if found}
    sizes = {name: ready[vocab].entries for vocab, names in vocabs_of(known).items() for name in names}
    read = partial(scan_shard, validator=Validator(known, sizes, allows_other_keys=True) if check_values else None)
    results = map_files(runner, f"{layout.name}: reading shards", read, list(map(layout.path, files)))
    scans = dict(zip(files, results, strict=True))
    compressions = Counter(scan["compression"] for scan in scans.values() if scan["size"])
    if len(compressions) > 1:
        raise DataError(f"the shards mix compressions ({join_truncated(kind or 'none' for kind in compressions)})")
    shards = {file: Shard(file, scan["examples"], scan["size"], scan["sha256"]) for file, scan in scans.items()}
    described = dataclasses.replace(
        base,
        splits={split: Split([shards[file] for file in each]) for split, each in splits.items()},
        compression=next(iter(compressions), None),
    )
    return with_features(described, features_of(scans.values(), known), ready)


def with_features(manifest: Manifest, features: Mapping[str, Feature], vocabs: Mapping[Vocab, VocabFile]) -> Manifest:
    entries = {name: feature_to_json(name, feature) for name, feature in features.items()}
    files = {}
    for vocab, names in vocabs_of(features).items():
        if file := vocabs[vocab].file:
            files[file] = vocabs[vocab].to_json()
            for name in names:
                entries[name]["vocabulary"] = file
    return dataclasses.replace(manifest, features=entries, vocabularies=files)


def _beside_shards(vocab: Vocab, layout: Layout) -> VocabFile | None:
    file = vocab.file_name(layout.name)
    location = file and layout.path(file)
    return read_vocab(vocab, file, location) if not location or storage.exists(location) else None
