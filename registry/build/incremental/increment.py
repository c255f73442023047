"""One incremental build: which parts of the old build it keeps, and how their shards join the new ones."""

from __future__ import annotations

import dataclasses
import hashlib
import logging
from collections import Counter
from collections.abc import Mapping
from itertools import accumulate
from typing import NamedTuple

from shardwright.registry import storage
from shardwright.registry._util.hashes import json_sha256, sha256
from shardwright.registry._util.units import MB
from shardwright.registry.build.execution.runner import Runner
from shardwright.registry.build.incremental.inputs import InputIndex, Named
from shardwright.registry.build.incremental.record import (
    Basis,
    PartEntry,
    Record,
    Share,
    describe_job,
    find_changes,
    record_name,
)
from shardwright.registry.build.incremental.watch import Guarded
from shardwright.registry.build.job import Job, KeyedPart
from shardwright.registry.build.pipeline.balance import ClassCounts, warn_if_unbalanced
from shardwright.registry.build.pipeline.encode import EncodedSplit
from shardwright.registry.build.pipeline.generate import Generated, GeneratedPart, generate, infer_features, list_parts
from shardwright.registry.build.pipeline.shard import WrittenShard
from shardwright.registry.build.publish import Staged
from shardwright.registry.dataset.index import index_name, index_size
from shardwright.registry.dataset.layout import MAX_SHARDS
from shardwright.registry.dataset.manifest import FileEntry, Manifest, Shard, Split
from shardwright.registry.errors import UsageError, join_truncated

log = logging.getLogger("shardwright")


class _Stored(NamedTuple):
    """A shard of the old build or of the new parts, and where its section of an index is."""

    shard: Shard
    location: str
    index_file: str
    index_start: int
    is_old: bool


class Increment:
    """The parts of an incremental build, compared with those of the build before it."""

    def __init__(self, job: Job, old: Manifest | None) -> None:
        plan, self._name = job.plan, job.plan.name
        self._index = InputIndex(job.files.fetched)
        self._parts: dict[str, list[KeyedPart]] = {}
        named: dict[str, Named] = {}
        for split in dict.fromkeys([*map(plan.generated_by, job.splits), plan.train]):
            sources, seen = plan.sources_for([split], among=job.files.sources), Counter[str]()
            self._parts[split] = []
            if len(values := list_parts(job, split)) > MAX_SHARDS:
                raise UsageError(
                    f"--incremental makes a shard of each part, and the {split} split of {plan.name} has "
                    f"{len(values):,} parts; the limit is {MAX_SHARDS:,}. Put the data into fewer, larger files."
                )
            for value in values:
                own = self._index.named_by(value, sources)
                files = own.describe()
                seed = json_sha256([split, self._index.without_paths(value, own), sorted(file[2] for file in files)])
                seen[seed] += 1  # Equal parts get different random numbers.
                seed = json_sha256([seed, seen[seed]])[:32]
                named[seed] = own
                self._parts[split].append(KeyedPart(value, seed, json_sha256([seed, value, files])[:32]))
        self._guarded = Guarded(self._index, {file for own in named.values() for file in own.files})
        self._guarded.by_part |= named.items()
        self._old_basis: Basis = {}
        self._old_shards: dict[tuple[str, str], _Stored] = {}  # By split and hash.
        self._valid: dict[str, PartEntry] = {}  # The old parts that are unchanged and have their shards, by key.
        self._kept: dict[str, PartEntry] = {}  # Those of them that filters cannot change, or have not changed.
        self._verdicts: dict[str, str] = {}
        self._stray: str | None = None
        if old and not plan.settings.force:
            self._find_kept(job, old)
        elif not self._guarded.files and job.splits:
            log.warning("No part of %s names a source file, so after any change all parts are read again.", self._name)

    def narrow(self, job: Job) -> Job:
        """Give a job the parts that it must generate."""
        parts = {split: [part for part in each if part.key not in self._kept] for split, each in self._parts.items()}
        return dataclasses.replace(job, parts=parts, guarded=self._guarded)

    def settle(self, job: Job, runner: Runner, raw: Generated, filtered: Generated) -> tuple[Job, Generated]:
        """Infer the features over all parts, and return the job and the parts that must be encoded."""
        features = infer_features(job, self._with_kept_parts(filtered)).features
        basis = describe_job(dataclasses.replace(job, features=features))
        if self._valid and (changes := list(find_changes(self._old_basis, basis))):
            is_incomplete = bool(self._kept)
            self._start_over(join_truncated(changes, 3))
            if is_incomplete:
                raw = filtered = generate(job := self.narrow(job), runner)
        self._stray = next((part.stray for parts in raw.values() for part in parts if part.stray), None)
        if job.plan.example_filters:
            filtered = self._keep_equally_filtered(job, raw, filtered)
        if self._valid:
            total = sum(map(len, self._parts.values()))
            log.info("%s: keeping the shards of %d of %d parts.", self._name, len(self._kept), total)
        return dataclasses.replace(self.narrow(job), features=features), filtered

    def _with_kept_parts(self, generated: Generated) -> Generated:
        """Add a stand-in for each part that is kept, with the types that it saw."""

        def stand_in(entry: PartEntry) -> GeneratedPart:
            return GeneratedPart(entry["examples"], {}, {}, Counter(), entry["observed"], Counter(), set())

        new = {split: iter(parts) for split, parts in generated.items()}
        return {
            split: [stand_in(self._kept[p.key]) if p.key in self._kept else next(parts) for p in self._parts[split]]
            for split, parts in new.items()
        }

    def _keep_equally_filtered(self, job: Job, raw: Generated, filtered: Generated) -> Generated:
        """Keep the parts of which the filters left the same examples as last time, and return the others."""
        changed: Generated = {split: [] for split in filtered}
        for split, results in filtered.items():
            for part, before, after in zip(self._parts[split], raw[split], results, strict=True):
                self._verdicts[part.key] = verdict = _hash_verdicts(job, before, after)
                if part.key in self._valid and self._valid[part.key]["filtered"] == verdict:
                    self._kept[part.key] = self._valid[part.key]
                else:
                    changed[split].append(after)
        return changed

    def _find_kept(self, job: Job, old: Manifest) -> None:
        plan, file = job.plan, record_name(self._name)
        if not old.settings.get("incremental") or file not in old.files:
            return self._start_over("the last build was not incremental")
        damaged = plan.layout.damaged_files(old, hash_shards=plan.settings.check)
        # Publishing replaces these before any shard. So if they are intact, no shard has another's name.
        if faults := [name for name in (file, *(index_name(self._name, s) for s in old.splits)) if name in damaged]:
            return self._start_over(f"{faults[0]} {damaged[faults[0]]}")
        self._old_basis, entries = Record.from_bytes(storage.read(plan.layout.path(file)))
        basis = describe_job(job) | self._describe_shared_files()
        if job.infers:
            del basis["features"]
        if job.untrained:
            return self._start_over("a vocabulary must be trained")
        if changes := list(find_changes(self._old_basis, basis)):
            return self._start_over(join_truncated(changes, 3))
        if plan.dedupe:
            return self._start_over("--dedupe compares the records of all parts")
        if not entries:
            return self._start_over("its generator read the files of other parts")
        stored = _locate_shards(old, {name: plan.layout.path(name) for name in old.file_hashes()}, is_old=True)
        self._old_shards = {
            (split, one.shard.sha256): one for split in stored for one in stored[split] if one.shard.file not in damaged
        }
        keys = [part.key for parts in self._parts.values() for part in parts]
        self._valid = {key: entries[key] for key in keys if key in entries and self._has_shards(entries[key])}
        self._kept = {} if plan.example_filters else dict(self._valid)
        return None

    def _has_shards(self, entry: PartEntry) -> bool:
        shards = [(split, share["shard"]) for split, share in entry["splits"].items() if share["shard"]]
        return all(shard in self._old_shards for shard in shards)

    def _start_over(self, reason: str) -> None:
        self._valid, self._kept = {}, {}
        log.info("%s: building all parts again, since %s.", self._name, reason)

    def _describe_shared_files(self) -> Basis:
        """Hash the files that no part names. Any part may have read them."""
        guarded, sources, files = self._guarded, {}, dict[str, str]()
        for source, each in sorted(self._index.by_source.items()):
            shared = {f"{source}/{name}": file.sha256 for name, file in each.items() if file not in guarded.files}
            if source in guarded.sources:
                files |= shared
            else:
                sources[source] = json_sha256(list(shared.items()))
        return {"sources": sources, "files": files}

    def splice(
        self,
        job: Job,
        staged: Staged,
        generated: Generated,
        encoded: Mapping[str, EncodedSplit],
        written: Mapping[str, list[WrittenShard]],
    ) -> Staged:
        """Join the kept shards with those of `staged`, which has one in each split for each part that was generated."""
        new_shards = _locate_shards(staged.manifest, staged.files, is_old=False)
        entries = self._kept | self._describe_new_parts(job, generated, encoded, written)
        splits, listed, classes = {}, {}, {}
        files = dict[str, str]()
        for name, split in staged.manifest.splits.items():
            keys = [part.key for part in self._parts[job.plan.generated_by(name)]]
            shares = [entries[key]["splits"][name] for key in keys]
            available = self._old_shards | {(name, one.shard.sha256): one for one in new_shards[name]}
            # A split needs a shard, even if it has no records.
            chosen = [available[name, share["shard"]] for share in shares if share["shard"]] or new_shards[name][:1]
            skipped, tokens = Counter(split.skipped), Counter(split.tokens)
            for share in (self._kept[key]["splits"][name] for key in keys if key in self._kept):
                skipped.update(share["skipped"])
                tokens.update(share["tokens"])
            shards = _stage_shards(job, name, chosen, files)
            splits[name] = Split(shards, dict(sorted(skipped.items())), dict(sorted(tokens.items())))
            index = index_name(self._name, name)
            files[index] = job.spool.path(job.spool.new_file())
            listed[index] = FileEntry(sha256=_join_indexes(chosen, files[index]))
            classes[name] = [_read_classes(share) for share in shares if share["shard"]]
        warn_if_unbalanced(job, classes)

        in_order = {part.key: entries[part.key] for parts in self._parts.values() for part in parts}
        if self._stray:
            log.warning(
                "The generator of %s reads %s, which its part does not name, so after any change all parts are read "
                "again. Have each part's value name all the files that it reads, but those that no part names.",
                *(self._name, self._stray),
            )
            in_order = {}
        content = Record(describe_job(job) | self._describe_shared_files(), in_order).to_bytes()
        files[record_name(self._name)] = location = job.spool.path(job.spool.new_file())
        storage.write(location, content)
        listed[record_name(self._name)] = FileEntry(sha256=sha256(content))
        return Staged(dataclasses.replace(staged.manifest, splits=splits, files=dict(sorted(listed.items()))), files)

    def _describe_new_parts(
        self,
        job: Job,
        generated: Generated,
        encoded: Mapping[str, EncodedSplit],
        written: Mapping[str, list[WrittenShard]],
    ) -> dict[str, PartEntry]:
        assert job.parts is not None
        entries = {}
        for split, results in generated.items():
            targets = [name for name in written if job.plan.generated_by(name) == split]
            for number, (part, result) in enumerate(zip(job.parts[split], results, strict=True)):
                shares = {n: _describe_share(written[n][number], encoded[n].skipped_by_part[number]) for n in targets}
                entries[part.key] = PartEntry(
                    examples=result.examples,
                    observed=result.observed,
                    filtered=self._verdicts.get(part.key),
                    splits=shares,
                )
        return entries


def _hash_verdicts(job: Job, raw: GeneratedPart, filtered: GeneratedPart) -> str:
    """Hash which of a part's examples the filters kept, and their reasons for dropping the others."""
    verdicts = {}
    for split, chunks in raw.chunks.items():
        kept = {chunk.file: chunk for chunk in filtered.chunks.get(split, [])}
        rows = [kept.get(chunk.file) for chunk in chunks]
        selected = [one and (sha256(job.spool.get(one.rows).tobytes()) if one.rows else "all") for one in rows]
        verdicts[split] = [[chunk.examples for chunk in chunks], selected]
    return json_sha256([verdicts, {split: +runs.skipped for split, runs in filtered.encoded.items()}])


def _describe_share(written: WrittenShard, skipped: Counter[str]) -> Share:
    return Share(
        shard=written.shard.sha256 if written.shard.examples else None,
        skipped=dict(sorted(skipped.items())),
        tokens=dict(sorted(written.tokens.items())),
        classes={key: sorted(map(list, counts.items())) for key, counts in sorted(written.classes.items())},
    )


def _read_classes(share: Share) -> ClassCounts:
    return {key: Counter({pair[0]: pair[1] for pair in pairs}) for key, pairs in share["classes"].items()}


def _locate_shards(manifest: Manifest, locations: Mapping[str, str], is_old: bool) -> dict[str, list[_Stored]]:
    found = {}
    for name, split in manifest.splits.items():
        index, starts = locations[index_name(manifest.name, name)], accumulate(map(index_size, split.shards), initial=0)
        found[name] = [
            _Stored(shard, locations[shard.file], index, start, is_old)
            for shard, start in zip(split.shards, starts, strict=False)
        ]
    return found


def _stage_shards(job: Job, split: str, chosen: list[_Stored], files: dict[str, str]) -> list[Shard]:
    """Number a split's shards, and add those that must move into place to `files`. Old ones are linked, not copied."""
    shards, links, used = [], [], set()
    for number, stored in enumerate(chosen):
        name = job.plan.layout.shard(split, number, len(chosen))
        shards.append(dataclasses.replace(stored.shard, file=name))
        if not stored.is_old and stored.location not in used:  # Two parts may give equal shards.
            files[name] = stored.location
            used.add(stored.location)
        elif not (stored.is_old and stored.shard.file == name):
            files[name] = job.spool.path(job.spool.new_file())
            links.append((stored.location, files[name]))
    list(storage.for_each(job.work_dir, lambda link: storage.link(*link), links))
    return shards


def _join_indexes(chosen: list[_Stored], target: str) -> str:
    digest = hashlib.sha256()
    with storage.writing(target) as output:
        for stored in chosen:
            stop = stored.index_start + index_size(stored.shard)
            for start in range(stored.index_start, stop, 16 * MB):
                digest.update(block := storage.read(stored.index_file, start, min(start + 16 * MB, stop)))
                output.write(block)
    return digest.hexdigest()
