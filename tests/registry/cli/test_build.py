"""`build` and `download`, and what all commands share."""

import re
import subprocess
import sys

import pytest

from shardwright import registry
from support.builds import shardwright
from support.servers import serve

FETCHES = """
from shardwright import registry

@registry.register
class Fetches(registry.Problem):
    url: str = ""
    splits = {"train": 1, "dev": 1}

    @property
    def sources(self):
        return {split: registry.Source(f"{self.url}/{split}.txt", splits=[split]) for split in self.splits}

    def generator(self, split, context):
        return [{"line": line} for line in context.files[split].lines()]
"""


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "shardwright.registry.cli", *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}


@pytest.mark.parametrize("argument", ["list", "--help"])
def test_listing_imports_nothing_heavy(argument):
    imported = imported_by(argument)
    assert "click" in imported
    assert not imported & {"tensorflow", "tensorflow_datasets", "numpy", "pyarrow", "requests", "fsspec", "PIL", "rich"}


def test_generating_imports_no_tensorflow():
    imported = imported_by("build", "python_docs", "--workers", "1")
    assert "pyarrow" in imported
    assert not imported & {"tensorflow", "tensorflow_datasets"}


def test_the_offline_problem_is_built_and_then_current():
    first, second = (shardwright("build", "python_docs", "--offline") for _ in range(2))
    assert "python_docs is built in" in first.stdout and "heading or fragment" in first.stdout
    assert second.stdout == first.stdout.replace("is built", "is current")
    assert first.stderr == second.stderr == ""
    data = registry.load("python_docs")
    assert any("assert" in data.decode(example)["text"] for example in data.examples())


def test_download_then_build_offline(tmp_path):
    (tmp_path / "fetches.py").write_text(FETCHES)
    for split in ("train", "dev"):
        (tmp_path / f"{split}.txt").write_text(f"{split}\n")
    with serve(tmp_path) as server:
        named = "fetches", "--import", tmp_path / "fetches.py", "--set", f"url={server.url}"
        missing = shardwright("build", *named, "--offline", code=1).stderr
        assert "train.txt" in missing and "dev.txt" in missing
        shardwright("download", *named, "--split", "dev")
        assert server.paths == ["/dev.txt"]
        shardwright("download", *named)
    shardwright("build", *named, "--offline", "--name", "fetched")
    assert list(registry.load("fetched").examples("dev")) == [{"line": "dev"}]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["imbd"], "Did you mean imdb"),
        (["imdb", "--split", "test"], "It has train, dev"),
        (["imdb", "--workers", "0"], "at least 1"),
        (["imdb", "--memory", "lots"], "lots"),
        (["imdb", "--set", "size=1"], "no option 'size'"),
        (["imdb", "--name", "../up"], "cannot name"),
        (["imdb", "--shards", "2", "--shard-size", "1MB"], "not both"),
    ],
)
def test_a_usage_error_exits_2_with_no_traceback(arguments, message):
    failed = shardwright("build", *arguments, "--offline", code=2)
    assert message in failed.stderr and "Traceback" not in failed.stderr
    assert not failed.stdout


@pytest.mark.parametrize("command", ["build", "convert"])
def test_help_puts_every_flag_under_a_topic(command):
    _, *sections = re.split(r"^(\w[\w ]*):\n", shardwright(command, "--help").stdout, flags=re.MULTILINE)
    flags = {
        title: re.findall(r"^  (?:-h, )?(--[\w-]+)", text, re.MULTILINE)
        for title, text in zip(sections[::2], sections[1::2], strict=True)
    }
    assert "--near-dedupe" in flags["Filters"]
    assert "--name" in flags[sections[0]]
    assert flags["Other options"] == ["--help"]
