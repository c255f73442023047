"""From a plan to a job: fetch the sources, settle the features, find the vocabularies and set up the work folder."""

from __future__ import annotations

import copy
import dataclasses
import json
import logging
import os
import shutil
from collections.abc import Callable

from shardwright.registry import storage
from shardwright.registry._util.hashes import json_sha256
from shardwright.registry._util.units import format_size
from shardwright.registry.build.execution import job_array
from shardwright.registry.build.execution.tasks import clean_up
from shardwright.registry.build.filter_setup import filter_sources
from shardwright.registry.build.job import Job, SourceFiles, warn_of_write
from shardwright.registry.build.plan import Plan, resolve_sources
from shardwright.registry.build.publish import clear_work_dirs
from shardwright.registry.build.vocab_files import VocabFile, check_file_names, find_vocab, load_vocab_file, read_vocab
from shardwright.registry.dataset.manifest import FILTER_SOURCE, Manifest, SourceEntry
from shardwright.registry.dataset.parents import ParentDatasets
from shardwright.registry.derived import Derived, find_inherited_vocabs
from shardwright.registry.errors import Error, UsageError, wrap_user_errors
from shardwright.registry.features.vocabs import vocabs_of
from shardwright.registry.problem import Problem
from shardwright.registry.sources import Source
from shardwright.registry.sources.source import declared_hash
from shardwright.registry.vocab import Vocab, vocab_to_json

log = logging.getLogger("shardwright")

TRAINED_AHEAD = "learnt.json"  # In the work folder: the manifest entries of vocabularies trained before their build.
_SOURCE_VERSIONS = "source-versions.json"  # In a job's work folder.


def resolve(job: Job, old: Manifest | None, train_shared: Callable[[Problem], None] | None = None) -> Job:
    """Complete a job from `fetch_sources`. `train_shared` is called with each problem whose vocabulary is missing."""
    plan, splits, features = job.plan, job.splits, job.plan.features
    if plan.has_describe:
        with wrap_user_errors(f"describe of {plan.name}"):
            features = plan.resolve_features(copy.copy(plan.problem).describe(job.context()))
    check_file_names(vocabs_of(features), plan.name)
    found: dict[Vocab, VocabFile | None] = {}
    inherited = find_inherited_vocabs(plan.problem, job.context()) if isinstance(plan.problem, Derived) else {}
    for vocab in vocabs_of(features):
        if vocab in inherited:
            plan.inherited_vocabs.add(file := vocab.file_name(plan.name))
            found[vocab] = read_vocab(vocab, file, inherited[vocab])
            continue
        owner = plan.vocab_owners.get(vocab)
        found[vocab] = find_vocab(vocab, plan.layout, plan.settings.force and owner is None, plan.settings.fetcher)
        if found[vocab] is None and owner is not None and train_shared:
            train_shared(owner)
            found[vocab] = find_vocab(vocab, plan.layout, False, plan.settings.fetcher)
    untrained = [vocab for vocab, ready in found.items() if ready is None]
    if set(untrained) - plan.vocab_owners.keys():
        _fetch(job, [plan.train])
    job.files.freeze()
    vocabs = {vocab: _with_recorded_inputs(ready, job, old) for vocab, ready in found.items() if ready}
    for vocab, ready in vocabs.items():
        vocab.announce(load_vocab_file(ready), sum(files.size for files in job.files.fetched.values()))
    inputs = [plan.empty_manifest().to_json(), splits, job.files.hashes, [ready.sha256 for ready in vocabs.values()]]
    return dataclasses.replace(
        job,
        work_dir=plan.layout.work(json_sha256(inputs)[:16]),
        features=features,
        vocabs=vocabs,
        untrained={vocab: _hash_vocab_inputs(vocab, job, old) for vocab in untrained},
        infers=not features or plan.infers_other_features,
    )


def fetch_sources(plan: Plan, splits: list[str]) -> Job:
    """Make the beginning of a job, which has only the sources that `splits` need."""
    job = new_job(plan, splits)
    _fetch(job, splits)
    return job


def new_job(plan: Plan, splits: list[str]) -> Job:
    """Make a job that has fetched nothing yet."""
    settings, problem = plan.settings, copy.copy(plan.problem)
    vars(problem).update(problem.option_values())  # A worker would miss a default that was set at run time.
    return Job(
        plan=plan,
        splits=splits,
        problem=problem,
        files=SourceFiles(dict(plan.sources), settings.fetcher, plan.name),
        parents=ParentDatasets({key: one for key, one in plan.parents.items() if not key.startswith(FILTER_SOURCE)}),
        workers=settings.worker_count(),
        buffer_size=settings.buffer_size(),
    )


def find_linked_sources(job: Job, splits: list[str]) -> dict[str, Source]:
    """Fetch the declared sources, and return the further ones that their content names."""
    plan = job.plan
    job.files.fetch(plan.sources_for(splits), plan.settings.check)
    with wrap_user_errors(f"linked_sources of {plan.name}"):
        linked = resolve_sources(copy.copy(plan.problem).linked_sources(job.context()))
    if any(source.dataset for source in linked.values()):
        raise UsageError(f"linked_sources of {plan.name} names a dataset. Declare that in `sources`.")
    return linked


def _fetch(job: Job, splits: list[str]) -> None:
    linked = find_linked_sources(job, splits)
    job.files.sources |= linked
    job.files.fetch(job.plan.sources_for(splits, among=linked), job.plan.settings.check)


def source_entries(job: Job) -> dict[str, SourceEntry]:
    """Describe the fetched sources for the manifest."""
    entries = {name: SourceEntry(sha256=f.sha256, size=f.size) for name, f in sorted(job.files.fetched.items())}
    for name in entries.keys() - job.plan.sources.keys():
        entries[name]["linked"] = True
    for name, entry in entries.items():
        if declared := declared_hash(job.files.sources[name]):
            entry["declared"] = declared
    # Nothing else tells `info` where the test sets of a flag are.
    for name, source in filter_sources(job.plan.example_filters).items():
        path = source.paths[0] if name in entries and len(source.paths) == 1 else None
        if path and not (os.path.isabs(path) or storage.is_remote(path)):
            entries[name]["path"] = path
    return entries


def _hash_vocab_inputs(vocab: Vocab, job: Job, old: Manifest | None) -> str:
    """Hash all that `vocab` would be trained from now."""
    plan = job.plan
    known = {**(old.sources if old else {}), **source_entries(job)}
    content = {name: {k: v for k, v in entry.items() if k not in ("declared", "path")} for name, entry in known.items()}
    sources = {name: content.get(name) for name in plan.sources_for([plan.train])}
    sources |= {name: {"id": parent.require().id} for name, parent in plan.parents.items()}
    declared = [plan.problem.version, plan.fingerprint["options"], plan.fingerprint["code"], vocab_to_json(vocab)]
    return json_sha256([sources, declared, plan.holdout, plan.holdout_key, *plan.filters])


def _with_recorded_inputs(ready: VocabFile, job: Job, old: Manifest | None) -> VocabFile:
    """Carry over what an existing vocabulary was trained from, and warn if that has changed."""
    ahead = job.plan.layout.work(TRAINED_AHEAD)
    known = {**(old.vocabularies if old else {}), **(json.loads(storage.read(ahead)) if storage.exists(ahead) else {})}
    before = known.get(ready.file or "")
    if not before or before["sha256"] != ready.sha256 or not before["learnt_from"]:
        return ready
    if before["learnt_from"] != _hash_vocab_inputs(ready.vocab, job, old):
        level = logging.INFO if job.plan.incremental else logging.WARNING  # There it is the purpose.
        log.log(
            level, "Keeping %s, which was trained on other data, code or settings. --force retrains it.", ready.file
        )
    return dataclasses.replace(ready, learnt_from=before["learnt_from"])


def open_work_dir(job: Job) -> Job:
    """Keep the finished tasks that the job can resume from, delete other work, and copy in given vocabularies."""
    plan, settings = job.plan, job.plan.settings
    array = None if settings.prepare else job_array.find(plan.layout)
    finishes_array = array is not None and array.work_dir == job.work_dir
    if array and not finishes_array and not settings.force:
        raise Error(
            f"A job array of {plan.name} was prepared with other flags, code or sources. Finish it with those, or "
            "discard its work with --force or a new --prepare."
        )
    # Finished tasks may have read a source while it had other content, even if it has been put back since.
    written = _find_written_sources(job)
    for name in written:
        if finishes_array:  # Its tasks check their own work, and this machine may have its own copy.
            warn_of_write(plan.name, name)
        else:
            log.info(
                "%s: starting over, since the source %r was written to after the last attempt began.", plan.name, name
            )
    # Generators that share one stream of random numbers cannot resume.
    starts_over = plan.in_order or ((settings.force or written) and not finishes_array)
    clear_work_dirs(plan.layout, keep=None if starts_over else job.work_dir)
    if job.files.versions:
        storage.write(storage.join(job.work_dir, _SOURCE_VERSIONS), json.dumps(job.files.versions).encode())
    # The tasks of a job array hold no lock, so some may be running now, and none of their files may be deleted.
    if progress := job_array.array_progress(plan.layout):
        log.info("The job array of %s: %s.", plan.name, progress)
        finished = progress.parts - len(progress.missing_parts)
    else:
        finished = clean_up(job)
    if finished:
        caveat = "" if plan.sources or plan.parents else " Its inputs are not tracked: if they changed, use --force."
        log.info("%s: resuming after %d finished tasks.%s", plan.name, finished, caveat)
    warn_if_disk_is_short(plan, 2 * sum(f.size for f in job.files.fetched.values()), "its work files and shards")
    vocabs = dict(job.vocabs)
    for vocab, ready in vocabs.items():
        if ready.file and ready.location and ready.location != plan.layout.path(ready.file):
            storage.copy(ready.location, copied := storage.join(job.work_dir, ready.file))
            vocabs[vocab] = dataclasses.replace(ready, location=copied)
    return dataclasses.replace(job, vocabs=vocabs)


def _find_written_sources(job: Job) -> list[str]:
    """List the sources whose files have been written to since the job's work folder was last opened."""
    saved = storage.join(job.work_dir, _SOURCE_VERSIONS)
    before = json.loads(storage.read(saved)) if job.files.versions and storage.exists(saved) else {}
    return [name for name, version in job.files.versions.items() if before.get(name, version) != version]


def warn_if_disk_is_short(plan: Plan, needed: int, purpose: str) -> None:
    """Warn if a local data_dir has fewer than `needed` bytes free."""
    folder = plan.layout.data_dir
    if not storage.is_remote(folder) and (free := shutil.disk_usage(folder).free) < needed:
        log.warning(
            f"{plan.name} needs about {format_size(needed)} for {purpose}, and {folder} has {format_size(free)} free."
        )
