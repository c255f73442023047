"""Before any task runs: fetch the sources, settle the features, find the vocabularies, and name the staging."""

from __future__ import annotations

import copy
import dataclasses
import json
import logging
import shutil
from typing import Any

from shardwright.registry import storage
from shardwright.registry._util.hashes import json_sha256
from shardwright.registry._util.units import format_size
from shardwright.registry.build.job import Job, SourceFiles
from shardwright.registry.build.plan import Plan, checked_sources
from shardwright.registry.build.vocabs import VocabFile, check_file_names, find_vocab, vocabs_of
from shardwright.registry.dataset.manifest import Manifest
from shardwright.registry.errors import Error, wrap_user_errors
from shardwright.registry.problem import overrides
from shardwright.registry.sources import Source
from shardwright.registry.vocab import Vocab, vocab_to_json

log = logging.getLogger("shardwright")
LEARNT = "learnt.json"  # The manifest entries of vocabularies that were learnt ahead of their build.


class Preparation:
    def __init__(self, plan: Plan, splits: list[str], old: Manifest | None) -> None:
        self.plan, self.splits, self._old = plan, splits, old
        settings = plan.settings
        job = fetch_sources(plan, splits)
        self.files = job.files
        features = plan.features
        if overrides(plan.problem, "describe"):
            with wrap_user_errors(f"describe of {plan.name}"):
                features = plan.checked_features(copy.copy(plan.problem).describe(job.context()))
        check_file_names(vocabs_of(features), plan.name)
        found = {
            vocab: find_vocab(vocab, plan.layout, settings.force and vocab not in plan.lenders)
            for vocab in vocabs_of(features)
        }
        self.unlearnt = [vocab for vocab, ready in found.items() if ready is None]
        if set(self.unlearnt) - plan.lenders.keys():
            _fetch(plan, job, [plan.recipe.train])
        self.files.hashes = {name: self.files[name].sha256 for name in self.files.sources if name in self.files.fetched}
        vocabs = {vocab: self._with_origin(ready) for vocab, ready in found.items() if ready}
        inputs = [plan.empty_manifest().to_json(), splits, self.files.hashes, [v.sha256 for v in vocabs.values()]]
        self.job = dataclasses.replace(
            job,
            staging=plan.layout.work(json_sha256(inputs)[:16]),
            features=features,
            vocabs=vocabs,
            infers=not features or plan.problem.infer_other_features,
        )

    def origin(self, vocab: Vocab) -> str:
        """A hash of what `vocab` would be learnt from now."""
        plan, recipe = self.plan, self.plan.recipe
        known = {**(self._old.sources if self._old else {}), **self.source_entries()}
        sources = {name: known.get(name) for name in plan.sources_for([recipe.train])}
        declared = [plan.problem.version, plan.fingerprint["options"], plan.fingerprint["code"], vocab_to_json(vocab)]
        return json_sha256([sources, declared, recipe.holdout, recipe.holdout_key])

    def _with_origin(self, ready: VocabFile) -> VocabFile:
        noted = self.plan.layout.work(LEARNT)
        known = {
            **(self._old.vocabularies if self._old else {}),
            **(json.loads(storage.read(noted)) if storage.exists(noted) else {}),
        }
        before = known.get(ready.file or "")
        if not before or before["sha256"] != ready.sha256 or not before["learnt_from"]:
            return ready
        if before["learnt_from"] != self.origin(ready.vocab):
            log.warning(
                "Keeping %s, which was learnt from other data, code or settings. --force learns it again.", ready.file
            )
        return dataclasses.replace(ready, learnt_from=before["learnt_from"])

    def source_entries(self) -> dict[str, dict[str, Any]]:
        return {
            name: {"sha256": files.sha256, "size": files.size} | ({} if name in self.plan.sources else {"linked": True})
            for name, files in sorted(self.files.fetched.items())
        }

    def check_sources_unchanged(self) -> None:
        used = {
            name: source for name, source in self.files.sources.items() if source.paths and name in self.files.fetched
        }
        for name, files in self.files.fetcher.fetch(used, dataset=self.plan.name).items():
            if files.sha256 != self.files[name].sha256:
                raise Error(f"The source {name!r} of {self.plan.name} changed while it was read. Run the build again.")


def fetch_sources(plan: Plan, splits: list[str]) -> Job:
    """The beginning of a job: it has the sources that `splits` need."""
    job = new_job(plan)
    _fetch(plan, job, splits)
    return job


def new_job(plan: Plan) -> Job:
    settings = plan.settings
    files = SourceFiles(dict(plan.sources), settings.fetcher, plan.name)
    return Job(
        plan.layout, plan.recipe, files, settings.worker_count(), settings.buffer_size(), copy.copy(plan.problem)
    )


def linked_sources(plan: Plan, job: Job, splits: list[str]) -> dict[str, Source]:
    """Fetch the declared sources, and give those that they name."""
    job.files.fetch(plan.sources_for(splits), plan.settings.check)
    with wrap_user_errors(f"linked_sources of {plan.name}"):
        return checked_sources(copy.copy(plan.problem).linked_sources(job.context()))


def _fetch(plan: Plan, job: Job, splits: list[str]) -> None:
    linked = linked_sources(plan, job, splits)
    job.files.sources |= linked
    job.files.fetch(plan.sources_for(splits, among=linked), plan.settings.check)


def warn_of_space(plan: Plan, needed: int, what: str) -> None:
    folder = plan.layout.data_dir
    if not storage.is_remote(folder) and (free := shutil.disk_usage(folder).free) < needed:
        log.warning(
            "%s needs about %s for %s, and %s has %s free.",
            plan.name,
            format_size(needed),
            what,
            folder,
            format_size(free),
        )
