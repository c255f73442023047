import itertools
import logging
import os
import random
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from shardwright import registry
from shardwright.registry import Source, Subwords, Text, UsageError, storage
from shardwright.registry._util.hashes import file_sha256
from support import growing, troubled
from support.buckets import stored
from support.builds import COMMAND, Processes, contents, work_files
from support.growing import Growing, edit_docs, start_docs, take_read, write_doc

ALL = ["b.jsonl", "m.jsonl", "y.jsonl"]


@pytest.fixture(autouse=True)
def docs(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.INFO, "shardwright")
    start_docs()


def build(cls=Growing, folder="data", **settings):
    take_read()
    return cls().generate_data(folder, **{"incremental": True, "workers": 1, "name": "growing"} | settings)


def fresh(cls=Growing, **settings):
    shutil.rmtree("fresh", ignore_errors=True)
    build(cls, "fresh", **settings)
    return contents("fresh")


def hashes(data):
    return [shard.sha256 for shard in data.manifest.shards]


SETTINGS = [
    {},
    {"holdout": {"dev": 0.2, "test": 0.02}, "max_length": 11, "compression": "gzip"},
    {"pack": 16, "holdout": 0.2},
    {"pack_examples": 12, "overlong": "drop", "shuffle": False},
    {"dedupe": True, "holdout": 0.2},
    {"dedupe_key": ["text"], "holdout": 0.2, "pack": 16},
    {"near_dedupe": ["text"], "decontaminate": "test.txt", "ngram": 3},
]


@pytest.mark.parametrize(
    ("settings", "seed"),
    [
        pytest.param(one, seed, id=f"{'-'.join(one)} {seed}", marks=[pytest.mark.full] * (seed or "pack" not in one))
        for one in SETTINGS
        for seed in range(2)
    ],
)
def test_any_edits_give_what_a_fresh_build_gives(settings, seed):
    rng = random.Random(f"{settings} {seed}")
    Path("test.txt").write_text("w1 w2 w3\n")
    build(**settings)
    for _ in range(3):
        changed = edit_docs(rng)
        build(**settings)
        if not settings.keys() & {"dedupe", "dedupe_key", "near_dedupe"}:
            assert take_read() == changed
        assert contents("data") == fresh(**settings)
        assert work_files("data") == []


def test_a_new_file_adds_a_shard_and_the_others_are_not_written_again():
    old = build()
    inodes = [os.stat(old.locate(shard.file)).st_ino for shard in old.manifest.shards]
    write_doc("a.jsonl")
    new = build()
    assert hashes(new)[1:] == hashes(old)
    assert [os.stat(new.locate(shard.file)).st_ino for shard in new.manifest.shards[1:]] == inodes
    assert len(new["train"].take(range(len(new["train"])))["text"]) == len(list(new.examples("train")))


def test_a_filter_rewrites_only_the_shards_whose_examples_it_changes(caplog):
    Path("test.txt").write_text("nothing of the kind\n")
    Path("docs/z.jsonl").write_text('{"text": "only in this file"}\n{"text": "and so is this"}\n')
    old = build(decontaminate="test.txt", ngram=4)
    Path("test.txt").write_text("only in this file\n")
    new = build(decontaminate="test.txt", ngram=4)
    assert "keeping the shards of 3 of 4 parts" in caplog.text
    assert hashes(new)[:3] == hashes(old)[:3] and new.manifest.shards[3].examples == 1


@pytest.mark.full
def test_shards_do_not_depend_on_where_the_files_lie_or_on_the_workers(tmp_path, monkeypatch):
    class ByPath(Growing):
        def parts(self, split, context):
            return context.files["docs"].paths

        def generator(self, split, context):
            return ({"text": f"{line} {random.random()}"} for line in Path(context.part).read_text().splitlines())

    here = hashes(build(ByPath))
    shutil.copytree("docs", "elsewhere/docs")
    monkeypatch.chdir("elsewhere")
    assert hashes(build(ByPath, runner=Processes(2))) == here


def test_the_vocabulary_is_frozen_until_forced(caplog):
    class Learning(Growing):
        features = {"text": Text(Subwords(80))}

    (file,) = (old := build(Learning)).manifest.vocabularies
    Path("docs/z.jsonl").write_text('{"text": "quite other words"}\n' * 50)
    caplog.clear()
    new = build(Learning)
    assert take_read() == ["z.jsonl"] and new.manifest.vocabularies == old.manifest.vocabularies
    assert [record.message for record in caplog.records if record.levelno > logging.INFO] == []
    os.mkdir("same")
    shutil.copy(f"data/{file}", "same")
    assert build(Learning, "same").id == new.id
    assert build(Learning, force=True).manifest.vocabularies != old.manifest.vocabularies
    assert len(take_read()) == 4


@pytest.mark.full
def test_an_inferred_feature_that_changes_rebuilds_all_and_says_why(caplog):
    class Inferring(Growing):
        features = {}

        def generator(self, split, context):
            yield from ({"x": 0.5 if context.part == "z.jsonl" else 1} for _ in super().generator(split, context))

    build(Inferring)
    write_doc("c.jsonl")
    build(Inferring)
    assert take_read() == ["c.jsonl"]
    for edit in (lambda: write_doc("z.jsonl"), Path("docs/z.jsonl").unlink):
        caplog.clear()
        edit()
        build(Inferring)
        assert "building all parts again, since the feature 'x' changed" in caplog.text
        assert contents("data") == fresh(Inferring)


@pytest.mark.parametrize(
    ("before", "reason"),
    [({"seed": 1}, "the setting seed changed"), ({"incremental": False}, "the last build was not incremental")],
)
def test_other_settings_rebuild_all(before, reason, caplog):
    build(**before)
    build()
    assert reason in caplog.text and contents("data") == fresh()
    build(**before)
    assert contents("data") == fresh(**before)


def test_a_file_that_no_part_names_counts_for_all(caplog):
    class WithSuffix(Growing):
        def generator(self, split, context):
            suffix = context.files["docs"].read("suffix.txt").decode()
            return ({"text": example["text"] + suffix} for example in super().generator(split, context))

    Path("docs/suffix.txt").write_text("!")
    build(WithSuffix)
    write_doc("c.jsonl")
    build(WithSuffix)
    assert take_read() == ["c.jsonl"]
    Path("docs/suffix.txt").write_text("?")
    build(WithSuffix)
    assert "docs/suffix.txt, which no part names, changed" in caplog.text
    assert contents("data") == fresh(WithSuffix)


@pytest.mark.parametrize("how", ["read", "open", "names", "paths"])
@pytest.mark.full
def test_a_generator_that_looks_at_other_parts_files_is_never_stale(how, caplog):
    class Peeking(Growing):
        def generator(self, split, context):
            files = context.files["docs"]
            look = {
                "read": lambda: files.read("y.jsonl"),
                "open": Path("docs/y.jsonl").read_bytes,
                "names": files.names,
                "paths": lambda: files.paths,
            }
            yield {"text": str(len(look[how]()))}

    build(Peeking)
    assert "which its part does not name" in caplog.text
    write_doc("y.jsonl", rows=3)
    write_doc("z.jsonl")
    build(Peeking)
    assert contents("data") == fresh(Peeking)


def test_a_source_of_another_split_is_not_read_again():
    class Two(Growing):
        sources = {"docs": Source(path="docs/[bm]*", splits=["train"]), "dev": Source(path="docs/y.jsonl")}
        splits = {"train": 1, "dev": 1}

        def parts(self, split, context):
            return super().parts(split, context) if split == "train" else ["dev"]

        def generator(self, split, context):
            if split == "train":
                return super().generator(split, context)
            return ({"text": line} for line in context.files["dev"].lines())

    build(Two)
    write_doc("y.jsonl", rows=3)
    assert len(build(Two)["dev"]) == 3 and take_read() == []


@pytest.mark.parametrize(
    ("file", "read"), [("growing-train-00001-of-00003", ["m.jsonl"]), ("growing.incremental.json", ALL)]
)
@pytest.mark.parametrize("damage", ["delete", "flip"])
@pytest.mark.full
def test_damage_is_repaired(file, read, damage):
    build()
    good, path = contents("data"), Path("data", file)
    path.unlink() if damage == "delete" else path.write_bytes(good[file][::-1])
    build(check=damage == "flip")
    assert take_read() == read and contents("data") == good


def test_tagged_and_kept_builds_stay_whole():
    class Next(Growing):
        name, version = "growing", "2.0.0"

    build().tag("first")
    first = list(registry.load("growing@first", "data").examples("train"))
    write_doc("a.jsonl")
    write_doc("b.jsonl", rows=3)
    second = build()
    build(Next)
    assert registry.load("growing:1.0.0", "data").id == second.id
    for name in ("growing@first", "growing:1.0.0"):
        data = registry.load(name, "data")
        assert all(file_sha256(data.locate(file)) == sha for file, sha in data.manifest.file_hashes().items())
    assert len(list(registry.load("growing@first", "data").examples("train"))) == len(first)


def test_in_a_bucket(store):
    rng = random.Random(0)
    build(folder=store, holdout=0.2)
    for _ in range(2):
        changed = edit_docs(rng)
        build(folder=store, holdout=0.2)
        assert take_read() == changed
    assert stored(store) == fresh(holdout=0.2)


def test_a_job_array_runs_only_the_new_parts():
    build()
    write_doc("a.jsonl")
    write_doc("z.jsonl")
    build(prepare=True)
    for number, name in enumerate(["a.jsonl", "z.jsonl"]):
        build(task_id=number, num_tasks=2)
        assert take_read() == [name]
    build()
    assert take_read() == [] and contents("data") == fresh()


class Crash(BaseException):
    pass


@pytest.mark.parametrize("loses_work_folder", [False, True])
@pytest.mark.full
def test_a_crash_at_any_move_never_puts_one_shard_in_the_place_of_another(loses_work_folder, monkeypatch):
    """The shards are all of one size, and each takes the name of its neighbour."""

    class Even(Growing):
        def generator(self, split, context):
            yield {"text": context.part}

    build(Even, "old")
    Path("docs/y.jsonl").rename("docs/a.jsonl")
    wanted, move = fresh(Even), storage.move

    def move_or_crash(*arguments):
        if next(moves) >= point:
            raise Crash
        move(*arguments)

    for point in itertools.count():
        shutil.rmtree("data", ignore_errors=True)
        shutil.copytree("old", "data")
        moves = itertools.count()
        with monkeypatch.context() as patch:
            patch.setattr(storage, "move", move_or_crash)
            try:
                build(Even)
                break
            except Crash:
                pass
        if loses_work_folder:
            shutil.rmtree("data/.shardwright")
        build(Even)
        assert contents("data") == wanted, point
    assert point > 5


@pytest.mark.full
@pytest.mark.parametrize("point", [6, 18])
def test_a_killed_rerun_resumes(point):
    imports = ["--import", troubled.__file__, "--import", growing.__file__]
    command = [*COMMAND, "build", "growing", *imports, "--incremental", "--workers", "1", "--data-dir"]
    subprocess.check_call([*command, "data"])
    take_read()
    write_doc("a.jsonl")
    write_doc("m.jsonl", rows=5)
    assert subprocess.call([*command, "data"], env=os.environ | {"DIE_AT_CHANGE": str(point)}) == -signal.SIGKILL
    data = registry.load("growing", "data")
    assert all(file_sha256(data.locate(shard.file)) == shard.sha256 for shard in data.manifest.shards)
    subprocess.check_call([*command, "data"])
    assert set(take_read()) == {"a.jsonl", "m.jsonl"}
    assert hashes(registry.load("growing", "data")) == hashes(build(folder="fresh"))


@pytest.mark.parametrize(
    ("attributes", "settings", "message"),
    [
        ({}, {"shards": 2}, "a shard of each part.*Omit --shards"),
        ({}, {"shard_size": "1MB"}, "Omit --shard-size"),
        ({}, {"max_cases": 2}, "--max-cases: which examples come first"),
        ({"in_order": True}, {}, "`in_order`, so each part's examples depend"),
        ({"dealing": "across_splits"}, {}, "over the shards of all splits"),
        ({"write_shards": lambda self, folder, context: None}, {}, "writes its own shards"),
    ],
)
def test_what_cannot_be_incremental_fails_before_any_work(attributes, settings, message):
    with pytest.raises(UsageError, match=message):
        build(type("Odd", (Growing,), attributes | {"sources": {"docs": Source(path="missing")}}), **settings)
    assert not Path("data").exists()


def test_a_changed_parent_rebuilds_all(caplog):
    for word in ("one", "two"):  # The child's parts are the same ranges both times.
        Path("docs/b.jsonl").write_text(f'{{"text": "{word}"}}')
        parent = build()
        child = parent.derive().generate_data("data", name="child", incremental=True, workers=1, shuffle=False)
        assert [e["text"].tolist() for e in child.examples("train")] == [
            e["text"].tolist() for e in parent.examples("train")
        ]
    assert "child: building all parts again, since the dataset in the source" in caplog.text
