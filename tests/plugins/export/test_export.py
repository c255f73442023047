"""What every format promises: the same bytes, all or nothing, no overwriting, and refusals before any work."""

import json
import os
import signal
import subprocess
import sys
import tarfile

import pytest

from shardwright import registry
from shardwright.plugins.export import Exporter
from shardwright.registry import plugin_api, storage
from support import exports
from support.builds import numbers, problem_of, shardwright
from support.exports import files_of
from support.workshop import Workshop

COLUMNS = {"parquet": None, "webdataset": ["photo", "steps", "label"], "megatron": ["ids"], "arrayrecord": None}
FORMATS = [pytest.param(to, marks=[pytest.mark.full] * (to == "arrayrecord")) for to in COLUMNS]


class Failing(Exporter):
    name, suffix = "failing", ".txt"

    def write(self, view, path):
        with open(path, "w") as file:
            file.write("half")
        if view.span.start:
            raise OSError("disk full")


@pytest.fixture
def data():
    return problem_of({"train": numbers(20), "dev": numbers(3)}).generate_data(workers=1)


@pytest.mark.full
@pytest.mark.parametrize("to", COLUMNS)
def test_workers_write_the_same_bytes(every, tmp_path, monkeypatch, to):
    options = {"columns": COLUMNS[to], "shard_size": "8KB"}
    every.export(tmp_path / "one", to, workers=1, **options)
    monkeypatch.setattr(plugin_api.LocalRunner, "is_worth_using", lambda *_: True)
    every.export(tmp_path / "two", to, workers=2, **options)
    assert files_of(tmp_path / "one") == files_of(tmp_path / "two")


@pytest.mark.parametrize("to", FORMATS)
def test_a_bucket_gets_the_same_files_and_the_record_last(every, tmp_path, store, monkeypatch, to):
    every.export(tmp_path / "out", to, columns=COLUMNS[to])
    wanted, move = files_of(tmp_path / "out"), storage.move
    seen = []
    monkeypatch.setattr(storage, "move", lambda *a: (move(*a), seen.append(storage.exists(f"{store}/export.json"))))
    for force in (False, True):
        every.export(store, to, columns=COLUMNS[to], force=force)
    assert seen == [False] * 2 * (len(wanted) - 1)
    assert len(storage.filesystem(store).find(store)) == len(wanted)
    assert {name: storage.read(f"{store}/{name}") for name in wanted} == wanted
    record = json.loads(wanted.pop("export.json"))
    assert (record["id"], record["files"]) == (every.id, {name: len(content) for name, content in wanted.items()})
    with pytest.raises(registry.UsageError, match="--force"):
        every.export(store, to, columns=COLUMNS[to])


def test_a_failure_leaves_nothing_and_keeps_an_earlier_export(data, tmp_path):
    with pytest.raises(OSError, match="disk full"):
        Failing.export(data, tmp_path / "out", shard_size=100)
    assert not os.listdir(tmp_path)
    data.export(tmp_path / "out", "parquet")
    before = files_of(tmp_path)
    with pytest.raises(OSError, match="disk full"):
        Failing.export(data, tmp_path / "out", shard_size=100, force=True)
    assert files_of(tmp_path) == before


@pytest.mark.full
def test_a_killed_export_leaves_no_folder_and_the_next_cleans_up(data, tmp_path):
    script = (
        "import os, sys\nfrom shardwright import registry\nfrom shardwright.plugins.export import output\n"
        "output.Output.commit = lambda *_: os.kill(os.getpid(), 9)\nregistry.load('toy').export(sys.argv[1], 'parquet')"
    )
    assert subprocess.call([sys.executable, "-c", script, tmp_path / "out"]) == -signal.SIGKILL
    assert files_of(tmp_path) and not (tmp_path / "out").exists()
    data.export(tmp_path / "out", "parquet")
    assert os.listdir(tmp_path) == ["out"]


def test_force_replaces_an_export_and_keeps_other_files(data, tmp_path):
    data.export(out := tmp_path / "out", "webdataset", shard_size=100)
    (out / "notes.txt").write_text("mine")
    (tmp_path / "outside.txt").write_text("mine")
    record = json.loads((out / "export.json").read_text())
    (out / "export.json").write_text(json.dumps(record | {"files": record["files"] | {"../outside.txt": 4}}))
    before = files_of(out)
    with pytest.raises(registry.UsageError, match=r"not empty.*--force"):
        data.export(out, "parquet")
    assert files_of(out) == before
    data.export(out, "parquet", force=True)
    data.export(tmp_path / "fresh", "parquet")
    assert files_of(out) == files_of(tmp_path / "fresh") | {"notes.txt": b"mine"}
    assert (tmp_path / "outside.txt").exists()
    with pytest.raises(registry.UsageError, match="holds the build itself"):
        data.export(data.data_dir, "parquet", force=True)


@pytest.mark.parametrize(
    ("to", "options", "message"),
    [
        ("webdataset", {"columns": ["n", "frames"]}, "'frames' cannot be exported.*--columns n,"),
        ("megatron", {}, "'n' cannot be exported.*--columns ids,"),
        ("megatron", {"columns": ["ids", "raw_ids"]}, "'raw_ids' cannot be exported.*--columns ids,"),
        ("parquet", {"columns": ["lable"]}, "no feature 'lable'.*label"),
        ("parquet", {"splits": ["test"]}, "no split 'test'"),
        ("parket", {}, "parquet"),
    ],
)
def test_refusals_name_the_cause_and_write_nothing(every, tmp_path, to, options, message):
    with pytest.raises(registry.UsageError, match=message):
        every.export(tmp_path / "out", to, **options)
    assert not os.listdir(tmp_path)


def test_names_never_become_paths_and_media_keeps_its_bytes(tmp_path):
    photo = exports.KINDS["photo"][1](0)
    example = {"../../x": "../y", "/etc/A.b": "t", "etc a b": "u", "猫": photo}
    features = dict.fromkeys(example, registry.Text()) | {"猫": registry.Image()}
    problem_of([example], features=features).generate_data(workers=1).export(tmp_path / "out", "webdataset")
    with tarfile.open(*exports.shards_of(tmp_path / "out", "train")) as tar:
        members = {member.name.removeprefix("000000000."): tar.extractfile(member).read() for member in tar}
    assert members == {"x.txt": b"../y", "etc_a_b.txt": b"t", "etc_a_b_2.txt": b"u", "field.jpg": photo}


def test_the_vocabulary_is_copied_and_the_card_says_what_was_filtered(tmp_path):
    features = {"text": registry.Text(registry.Tokens())}
    problem = problem_of([{"text": "a b"}, {"text": "a b"}, {"text": "c"}], features=features, license="MIT")
    data = problem.generate_data(workers=1, dedupe=True, compression="gzip")
    data.export(tmp_path / "out", "parquet")
    files, (vocab,), (reason,) = (
        files_of(tmp_path / "out"),
        data.manifest.vocabularies,
        data.manifest.splits["train"].skipped,
    )
    assert files[f"vocab/{vocab}"] == storage.read(data.locate(vocab))
    for name in ("README.md", "croissant.json"):
        assert all(fact in files[name].decode() for fact in (data.id, "MIT", reason))


@pytest.mark.full
def test_a_plugin_adds_a_format(data, tmp_path):
    code = """
    from shardwright import registry
    from shardwright.plugins.export import Exporter

    class Numbers(Exporter):
        name, suffix = "numbers", ".txt"

        def write(self, view, path):
            with open(path, "w") as file:
                file.writelines(f"{n}," for table in self.tables(view) for n in table["n"].to_pylist())

    @registry.hookimpl
    def register_exporters(register):
        register(Numbers.name, Numbers.export)
    """
    workshop = Workshop(tmp_path)
    workshop.add_plugin("numbers-format", code)
    assert "3 examples" in workshop.run("export", "toy", "--to", "numbers", "-o", "out", "--split", "dev").stdout
    written = files_of(workshop.root / "out")
    assert set(written) == {"README.md", "export.json", "data/dev-00000-of-00001.txt"}
    assert written["data/dev-00000-of-00001.txt"].decode() == "".join(f"{e['n']}," for e in data["dev"])
    assert "no export format" in shardwright("export", "toy", "--to", "numbers", "-o", tmp_path / "x", code=2).stderr
