import json
import logging
from pathlib import Path

import pytest

from shardwright import registry
from shardwright.plugins.convert import first_pass
from shardwright.plugins.convert.formats.tables import array_files, lines, parquet, text_table, tfrecord
from shardwright.registry.cli import main
from shardwright.registry.testing import write_source


class Convert:
    """Runs `shardwright convert` in this process, in a folder of its own."""

    def __init__(self, capsys):
        self._capsys = capsys
        self.out = self.err = ""

    def write(self, files):
        for name, content in files.items():
            write_source(Path(name), content)

    def run(self, *arguments, code=0):
        with pytest.raises(SystemExit) as stopped:
            main(["convert", "--name", "mine", "--no-shuffle", "--workers", "1", *map(str, arguments)])
        self.out, self.err = self._capsys.readouterr()
        assert stopped.value.code in (code if isinstance(code, tuple) else (code,)), self.err
        assert "Traceback" not in self.err

    def __call__(self, files, *flags):
        """Write and convert the files, and return the train rows."""
        self.write(files)
        self.run(*files, *flags)
        return self.rows()

    def fails(self, files, *flags):
        """Write the files, expect the conversion to fail, and return its error output."""
        self.write(files)
        self.run(*files, *flags, code=(1, 2))
        return self.err

    @property
    def data(self):
        return registry.load("mine")

    def rows(self, split="train"):
        data = self.data
        return [{k: _plain(v) for k, v in data.decode(example).items()} for example in data.examples(split)]

    def column(self, name, split="train"):
        return [row[name] for row in self.rows(split)]

    @property
    def skipped(self):
        return self.data.manifest.splits["train"].skipped

    @property
    def rejects(self):
        text = Path(self.data.data_dir, "mine.rejects.jsonl").read_text(encoding="utf-8")
        return [json.loads(line) for line in text.split("\n")[:-1]]


def _plain(value):
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    return value.tolist() if hasattr(value, "tolist") else value


@pytest.fixture
def convert(tmp_path, monkeypatch, capsys):
    log = logging.getLogger("shardwright")
    for attribute in ("handlers", "propagate", "level"):  # The command sets them.
        monkeypatch.setattr(log, attribute, getattr(log, attribute))
    monkeypatch.chdir(tmp_path)
    return Convert(capsys)


@pytest.fixture
def small_blocks(monkeypatch):
    """Shrink blocks and parts, so that small files span many of them."""
    for module in (text_table, lines, parquet, array_files, tfrecord):
        monkeypatch.setattr(module, "BLOCK_SIZE", 200)
    monkeypatch.setattr(first_pass, "PART_SIZE", 900)
