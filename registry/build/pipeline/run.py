"""The stages of a build, in order: generate, learn, encode, deal, assemble. All of it stays in the staging."""

from __future__ import annotations

import copy
import dataclasses
import json
import logging
from collections import Counter, defaultdict
from itertools import chain
from typing import Any

from shardwright.registry.build.chunks import Chunk, first, grouped, total_size
from shardwright.registry.build.execution.runner import Runner
from shardwright.registry.build.execution.tasks import Stage, without_problem
from shardwright.registry.build.pipeline.encode import encode
from shardwright.registry.build.pipeline.generate import generate, seeded
from shardwright.registry.build.pipeline.pack import stored_features
from shardwright.registry.build.pipeline.shard import Part, Sharded, make_shards
from shardwright.registry.build.pipeline.vocab import learn_vocab
from shardwright.registry.build.resolve import Preparation, warn_of_space
from shardwright.registry.errors import DataError, UsageError, short_repr, wrap_user_errors
from shardwright.registry.features.batch import BadValue
from shardwright.registry.features.infer import Inference
from shardwright.registry.features.schema import check_features
from shardwright.registry.problem import overrides
from shardwright.registry.vocab import Vocab

log = logging.getLogger("shardwright")
Generated = dict[str, list[dict[str, Any]]]  # For each stream, the results of its parts.


class Pipeline:
    def __init__(self, prepared: Preparation, runner: Runner) -> None:
        self.job, self.runner = prepared.job, runner
        self._prepared, self._plan, self._recipe = prepared, prepared.plan, prepared.plan.recipe
        self._streams = list(dict.fromkeys(map(self._recipe.stream_of, prepared.splits)))
        self._skipped: dict[str, Counter[str]] = defaultdict(Counter)

    def run(self) -> Sharded:
        generated = self.learn_vocabs()
        self._infer(generated)
        stored = stored_features(self.job.features, self._recipe)
        if dropped := [name for name in self.job.features if name not in stored]:
            log.warning("%s: packed rows hold ids alone, so they leave out %s.", self._plan.name, ", ".join(dropped))
        parts = self._encode(generated)
        size = sum(run["size"] for each in parts.values() for part in each for run in part)
        warn_of_space(self._plan, size, "its shards")
        return make_shards(without_problem(self.job), self.runner, parts, self._skipped)

    def learn_vocabs(self) -> Generated:
        """Run the generators, and learn each vocabulary before them or from them."""
        problem = self._plan.problem
        with seeded(self._recipe.seed if problem.in_order else None):
            self.learn_from_own_text()
            generated = self._generate()
        train = [chunk for part in generated.get(self._recipe.train, []) for chunk in _chunks(part, self._recipe.train)]
        for vocab in self._unlearnt:
            self._learn(vocab, train)
        return {stream: self._within_max_cases(generated[stream]) for stream in self._streams}

    def learn_from_own_text(self) -> None:
        for vocab in self._unlearnt if overrides(self._plan.problem, "vocab_text") else ():
            self._learn(vocab, None)

    @property
    def _unlearnt(self) -> list[Vocab]:
        return [vocab for vocab in self._prepared.unlearnt if vocab not in self.job.vocabs]

    def _learn(self, vocab: Vocab, chunks: list[Chunk] | None) -> None:
        ready = learn_vocab(self.job, self.runner, vocab, chunks, self._prepared.origin(vocab))
        self.job = dataclasses.replace(self.job, vocabs={**self.job.vocabs, vocab: ready})

    def generating(self, is_last_stage: bool = False) -> tuple[Stage, dict[str, list[dict[str, Any]]]]:
        """The stage that runs the generators, and the arguments of each stream's tasks."""
        recipe, job = self._recipe, self.job
        limits: dict[str, int | None] = dict.fromkeys(self._streams, None if recipe.holdout else recipe.max_cases)
        if self._unlearnt:  # The vocabulary's text is never limited by max_cases.
            wanted = [limits.get(recipe.train, 1), *(vocab.max_samples for vocab in self._unlearnt)]
            limits[recipe.train] = None if None in wanted or recipe.holdout else max(filter(None, wanted))
        tasks = {
            stream: [
                {"stream": stream, "number": n, "part": p, "limit": limit} for n, p in enumerate(self._parts(stream))
            ]
            for stream, limit in limits.items()
        }
        at_once = 1 if self._plan.problem.in_order else sum(map(len, tasks.values()))
        has_idle_workers = at_once < 2 * self.runner.workers - 1 and any(f.is_slow for f in job.features.values())
        waits = self._unlearnt or job.infers or recipe.max_cases or (has_idle_workers and not is_last_stage)
        return Stage("generating", generate, dataclasses.replace(job, encodes_at_once=not waits)), tasks

    def _parts(self, stream: str) -> list[Any]:
        problem = self._plan.problem
        with (
            wrap_user_errors(f"parts of {self._plan.name}"),
            seeded(self._recipe.seed if overrides(problem, "parts") else None),
        ):
            parts = list(copy.copy(problem).parts(stream, self.job.context()))
        try:
            return list(json.loads(json.dumps(parts)))
        except (TypeError, ValueError) as error:
            raise UsageError(
                f"The parts of {self._plan.name} must be plain JSON values ({error}): {short_repr(parts)}"
            ) from None

    def _generate(self) -> Generated:
        stage, waiting = self.generating()
        runner = None if self._plan.problem.in_order else self.runner
        generated: Generated = {stream: [] for stream in waiting}
        # Where only the first examples are wanted, a few parts run at a time until there are enough.
        while wave := [task for stream, tasks in waiting.items() for task in self._due(tasks, generated[stream])]:
            for task, result in zip(wave, stage.run(runner, wave), strict=True):
                generated[task["stream"]].append(result)
        return generated

    def _due(self, tasks: list[dict[str, Any]], done: list[dict[str, Any]]) -> list[dict[str, Any]]:
        left = tasks[len(done) :]
        if not left or left[0]["limit"] is None:
            return left
        width = 1 if self._plan.problem.in_order else self.runner.workers
        return left[:width] if sum(part["count"] for part in done) < left[0]["limit"] else []

    def _within_max_cases(self, parts: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Without the parts that ran only because workers were free, or for a vocabulary."""
        count = 0
        for number, part in enumerate(parts):
            if self._recipe.max_cases and not self._recipe.holdout and count >= self._recipe.max_cases:
                return parts[:number]
            count += part["count"]
        return parts

    def _infer(self, generated: Generated) -> None:
        inference = Inference()
        for stream, parts in generated.items():
            for number, part in enumerate(parts):
                try:
                    if part["count"]:
                        inference.merge(part["observed"])
                except BadValue as error:
                    raise DataError(
                        f"In the {stream} split of {self._plan.name}, part number {number}: {error}"
                    ) from None
        features = {**self.job.features, **{name: seen.feature() for name, seen in inference.observed.items()}}
        check_features(features)
        self.job = dataclasses.replace(self.job, features=features)

    def _encode(self, generated: Generated) -> dict[str, list[Part]]:
        """The runs of each part of each split that is dealt."""
        recipe = self._recipe
        parts: dict[str, list[Part]] = {}
        tasks: list[dict[str, Any]] = []
        owners = []
        raw = [
            chunk for part in chain(*generated.values()) for split in part["splits"] for chunk in _chunks(part, split)
        ]
        for split in self._streams if recipe.dealing == "across_splits" else self._prepared.splits:
            parts[split], left = [], recipe.max_cases
            for result in generated[recipe.stream_of(split)]:
                own, chunks = result["splits"].get(split, {}), first(_chunks(result, split), left)
                left = left and left - sum(chunk["count"] for chunk in chunks)
                parts[split].append(list(own.get("runs", [])))
                self._skipped[split].update(own.get("skipped"))
                self._skipped[split].update(result["skipped"] if split in generated else None)
                for group in grouped(chunks, among=len(raw)):
                    tasks.append({"split": split, "chunks": group})
                    owners.append(parts[split][-1])
        size = sum(total_size(task["chunks"]) for task in tasks)
        results = Stage("encoding", encode, without_problem(self.job)).run(self.runner, tasks, size)
        for task, part, result in zip(tasks, owners, results, strict=True):
            part += result["runs"]
            self._skipped[task["split"]].update(result["skipped"])
        self.job.spool.delete(chunk["file"] for chunk in raw)  # Room for the shards.
        return parts


def _chunks(result: dict[str, Any], split: str) -> list[Chunk]:
    return list(result["splits"].get(split, {}).get("chunks", []))
