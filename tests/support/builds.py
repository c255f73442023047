"""Small problems, and ways to look at what a build wrote."""

import os
import subprocess
import sys
from pathlib import Path

from shardwright import registry
from shardwright.registry.build.execution.local import LocalRunner
from shardwright.registry.build.settings import Settings

COMMAND = [sys.executable, "-m", "shardwright.registry.cli"]


def problem_of(examples, name="toy", **attributes):
    """A problem that yields a list of examples, or a dict's list for each split."""
    by_split = examples if isinstance(examples, dict) else {"train": examples}
    attributes.setdefault("splits", dict.fromkeys(by_split, 1))

    def generator(self, split, context):
        yield from by_split[split]

    return type("Toy", (registry.Problem,), {"name": name, "generator": generator, **attributes})()


def numbers(count, start=0):
    return [{"n": n} for n in range(start, start + count)]


def column(data, split="train", feature="n"):
    return [data.decode(example)[feature] for example in data.examples(split)]


def contents(folder):
    """The bytes of each file directly in a folder: the shards, the vocabularies and the manifest."""
    return {path.name: path.read_bytes() for path in sorted(Path(folder).iterdir()) if path.is_file()}


def work_files(folder):
    """What a build left in its staging, besides its lock."""
    return [path for path in Path(folder, ".shardwright").rglob("*") if path.is_file() and path.name != "lock"]


def shardwright(*arguments, code=0, env=None, **options):
    """Run the command in a process of its own, and check its exit code."""
    command, environment = [*COMMAND, *map(str, arguments)], os.environ | (env or {})
    done = subprocess.run(command, capture_output=True, encoding="utf-8", env=environment, **options)
    assert done.returncode == code, done.stderr
    return done


class Processes(LocalRunner):
    """Worker processes, however small the build."""

    def __init__(self, workers):
        super().__init__(Settings(workers=workers))

    def is_worth_using(self, tasks, size):
        return True
