"""A second build says that the first is current, or what changed."""

import importlib
import logging
import os
import shutil
from pathlib import Path

import pytest

from shardwright import registry
from shardwright.registry import Bytes, Source, Subwords, Text
from shardwright.registry.build.builder import build
from shardwright.registry.build.settings import Settings
from support.builds import column, contents, numbers, problem_of, shardwright, work_files

VOCAB = "vocab.lines.80.subwords"


class Lines(registry.Problem):
    suffix: str = ""
    sources = {"text": Source(path="lines.txt")}
    splits = {"train": 2, "dev": 1}
    features = {"n": Text(Subwords(80))}

    def generator(self, split, context):
        return [{"n": line + self.suffix} for line in context.files["text"].lines()]


@pytest.fixture
def built(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.INFO, "shardwright")
    Path("lines.txt").write_text("".join(f"line {n}\n" for n in range(50)))
    Lines().generate_data("data", workers=1)
    return tmp_path / "data"


def is_current(problem=None, **settings):
    return build(problem or Lines(), Settings(data_dir="data", name="lines", **{"workers": 1} | settings)).was_current


def test_nothing_is_written_when_nothing_changed(built):
    def times():
        return {path: path.stat().st_mtime_ns for path in built.rglob("*")}

    before = times()
    os.utime("lines.txt")
    assert is_current(workers=3, memory="1GB", check=True)
    assert times() == before
    assert not work_files(built)


def test_a_source_that_changed_behind_its_size_and_time_is_noticed(built, caplog):
    source, vocabulary = Path("lines.txt"), (built / VOCAB).read_bytes()
    was = source.stat()
    source.write_text(source.read_text().replace("line", "LINE"))
    os.utime(source, ns=(was.st_atime_ns, was.st_mtime_ns))
    assert not is_current()
    assert "the source 'text' changed" in caplog.text
    assert "LINE 7" in column(registry.load("lines", built))
    assert f"Keeping {VOCAB}" in caplog.text
    assert (built / VOCAB).read_bytes() == vocabulary
    assert not is_current(force=True)
    assert (built / VOCAB).read_bytes() != vocabulary


@pytest.mark.parametrize(
    ("attributes", "options", "settings", "reason"),
    [
        ({}, {"suffix": "!"}, {}, "suffix was  and is now !"),
        ({"features": {"n": Text(Bytes())}}, {}, {}, "the features changed"),
        ({"version": "2.0.0"}, {}, {}, "version changed from 1.0.0 to 2.0.0"),
        ({}, {}, {"seed": 1}, "seed was 429459 and is now 1"),
        ({}, {}, {"compression": "gzip"}, "compression was unset"),
    ],
)
def test_a_changed_declaration_is_named(built, caplog, monkeypatch, attributes, options, settings, reason):
    for name, value in attributes.items():
        monkeypatch.setattr(Lines, name, value)
    assert not is_current(Lines(**options), **settings)
    assert reason in caplog.text
    assert is_current(Lines(**options), **settings)


@pytest.mark.parametrize(
    ("file", "damage", "reason"),
    [
        ("lines-train-00001-of-00002", None, "is missing"),
        ("lines-dev-00000-of-00001", lambda content: content[:-3], "bytes, not"),
        ("lines-dev-00000-of-00001", lambda content: content[::-1], "has changed"),
        (VOCAB, None, "is missing"),
    ],
)
def test_damage_is_named_and_mended(built, caplog, file, damage, reason):
    good = contents(built)
    (built / file).write_bytes(damage(good[file])) if damage else (built / file).unlink()
    assert not is_current(check=reason == "has changed")
    assert file in caplog.text and reason in caplog.text
    assert contents(built) == good


def test_an_edited_vocabulary_is_used_and_never_replaced(built, caplog):
    edited = (built / VOCAB).read_bytes() + b"'line 7_'\n"
    (built / VOCAB).write_bytes(edited)
    assert not is_current()
    assert f"the vocabulary {VOCAB} has changed" in caplog.text
    assert (built / VOCAB).read_bytes() == edited


def test_one_split_after_another_equals_all_at_once(built):
    for split in ("dev", "train"):
        Lines().generate_data("stepwise", splits=split)
    assert contents("stepwise") == contents(built)


def test_a_build_that_was_moved_is_current(built):
    shutil.move(built, "moved")
    assert build(Lines(), Settings(data_dir="moved")).was_current
    assert str(built.parent).encode() not in Path("moved/lines.manifest.json").read_bytes()


def test_edited_code_is_noticed_even_in_a_file_that_the_problem_imports(tmp_path):
    (tmp_path / "scaling.py").write_text("FACTOR = 2\n")
    (tmp_path / "mine.py").write_text(
        "from shardwright import registry\n"
        "@registry.register\n"
        "class Mine(registry.Problem):\n"
        "    def generator(self, split, context):\n"
        "        import scaling\n"
        "        yield {'n': scaling.FACTOR}\n"
    )
    command = "build", "mine", "--import", tmp_path / "mine.py"
    shardwright(*command)
    again = shardwright(*command)
    assert "is current" in again.stdout and "inputs are not tracked" in again.stderr
    (tmp_path / "scaling.py").write_text("FACTOR = 30\n")
    assert "the generator's code changed" in shardwright(*command).stderr
    assert column(registry.load("mine")) == [30]


def test_data_that_a_generator_closes_over_counts_as_its_code():
    problem_of(numbers(2)).generate_data()
    assert problem_of(numbers(3)).generate_data().splits == {"train": 3}


def test_others_shards_are_not_overwritten_without_force(tmp_path):
    registry.generate_files(numbers(1), theirs := tmp_path / "toy-train-00000-of-00002")
    with pytest.raises(registry.Error, match=r"not written by Shardwright.*incomplete.*--force"):
        problem_of(numbers(5)).generate_data(tmp_path)
    assert theirs.exists()
    assert problem_of(numbers(5)).generate_data(tmp_path, force=True).splits == {"train": 5}
    assert not theirs.exists()


def test_code_that_was_edited_after_its_import_is_refused(tmp_path, monkeypatch):
    code = "from shardwright import registry\nclass Old(registry.Problem):\n    generator = lambda *_: [{'n': 1}]\n"
    (file := tmp_path / "edited_later.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    problem = importlib.import_module("edited_later").Old()
    file.write_text(f"# A comment does no harm.\n{code}")
    assert column(problem.generate_data()) == [1]
    file.write_text(code.replace("1", "2"))
    with pytest.raises(registry.UsageError, match="changed after it was imported"):
        problem.generate_data()


def test_a_changed_file_that_a_source_only_names_is_noticed(tmp_path):
    class Indirect(registry.Problem):
        sources = {"index": Source(path=tmp_path / "index")}

        def linked_sources(self, context):
            return {"named": Source(path=list(context.files["index"].lines()))}

        def generator(self, split, context):
            return [{"n": line} for line in context.files["named"].lines()]

    (tmp_path / "index").write_text(str(tmp_path / "named"), encoding="utf-8")
    for text, was_current in (("old", False), ("old", True), ("new", False)):
        (tmp_path / "named").write_text(text)
        outcome = build(Indirect(), Settings())
        assert (column(outcome.dataset), outcome.was_current) == ([text], was_current)


def test_the_options_of_another_problem_are_not_listed(built, caplog, monkeypatch):
    monkeypatch.setattr(Lines, "name", "other")
    assert not is_current(Lines(suffix="!"))
    assert "name changed from lines to other" in caplog.text and "suffix" not in caplog.text
