"""Converting a build: by its name, or by the paths of its shards."""

import pytest

from shardwright import registry
from shardwright.registry import Bytes, Label, Tensor, Text
from support.builds import column, problem_of


def build_web(count=10, **settings):
    def examples(count):
        return [{"n": n, "text": f"page {n}", "title": f"t{n}", "kind": "ab"[n % 2]} for n in range(count)]

    features = {"n": Tensor(), "text": Text(), "title": Text(Bytes()), "kind": Label(["b", "a"])}
    by_split = {"train": examples(count), "test": examples(2)}
    problem = problem_of(by_split, "web", features=features, splits={"train": 3, "test": 1})
    return problem.generate_data(**{"shuffle": False, "workers": 1} | settings)


def test_any_name_that_load_takes(convert):
    old = build_web().tag("old")
    build_web(4)
    for name, count in {"web": 4, "web@old": 10, f"web@{old.id[:8]}": 10, "web:1.0.0": 4}.items():
        convert.run(f"dataset:{name}")
        mine = registry.load("mine")
        assert (mine.splits, mine.features) == ({"train": count, "test": 2}, old.features)


def test_flags_change_the_features(convert):
    build_web()
    flags = ["--columns", "text,kind", "--tokenize", "text", "--vocab", "bytes", "--label-names", "kind=a,b"]
    convert.run("dataset:web", *flags, "--dry-run")
    assert "nothing was written" in convert.out
    convert.run("dataset:web", *flags)
    example = registry.load("mine")["train"][0]
    assert {name: value.tolist() for name, value in example.items()} == {
        "text": [*(byte + 2 for byte in b"page 0"), 1],
        "kind": 0,
    }
    convert.run("dataset:web", *flags)
    assert "current" in convert.out


@pytest.mark.parametrize("shuffle", [False, True])
def test_shards_by_path_use_their_manifest(convert, shuffle):
    web = build_web(shuffle=shuffle)
    convert.run(f"{web.data_dir}/web-*-of-*")
    mine = registry.load("mine")
    assert (mine.features, mine.splits, column(mine)) == (web.features, web.splits, column(web))
    first, _, last = web.files("train")
    convert.run(f"train={first}", f"dev={last}")
    mine = registry.load("mine")
    for split, file in {"train": first, "dev": last}.items():
        assert list(registry.read_records(mine.files(split)[0])) == list(registry.read_records(file))
    assert list(mine.splits) == ["train", "dev"]
    convert.run(first, "--format", "tfrecord")
    assert type(registry.load("mine").features["kind"]) is Tensor


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["dataset:wep"], "no build of 'wep'"),
        (["dataset:web@nothing"], "no build 'web@nothing'"),
        (["dataset:"], "is a name such as"),
        (["dataset:web", "dataset:web"], "alone"),
        (["dataset:web", "--delimiter", ";"], "--delimiter does not apply to a dataset"),
        (["dataset:web", "--tokenize", "n"], "needs text"),
        (["dataset:web", "--columns", "txt"], "no feature 'txt'"),
        (["dataset:web", "--name", "web"], "cannot descend from itself"),
    ],
)
def test_mistakes_are_named(convert, arguments, message):
    web = build_web()
    convert.run(*arguments, code=2)
    assert message in convert.err
    assert registry.load("web").id == web.id


@pytest.mark.parametrize("flags", [[], ["--format", "tfrecord"]])
def test_of_a_data_folder_only_the_current_shards_are_read(convert, flags):
    def build(count):
        examples = [{"n": n, "text": f"page {n}"} for n in range(count)]
        features = {"n": Tensor(), "text": Text(registry.Tokens())}
        return problem_of(examples, "web", features=features).generate_data("theirs", shuffle=False, workers=1)

    build(10).tag("old")
    build(4)
    convert.run("theirs", *flags)
    assert convert.column("n") == [0, 1, 2, 3] and "Ignoring" not in convert.err


def test_a_file_that_is_only_named_like_a_manifest_is_data(convert):
    convert.write({"d/a.manifest.json": '{"n": 1}', "d/a.builds/b.json": '{"n": 2}', "d/export.json": '{"n": 3}'})
    assert sorted(row["n"] for row in convert({}, "d")) == [1, 2, 3]


def test_an_export_is_detected_and_keeps_its_labels(convert):
    build_web().export("out", "parquet", shard_size=100)
    assert [row["kind"] for row in convert({}, "out")] == ["a", "b"] * 5


def test_a_data_folder_of_several_datasets_gets_a_warning(convert):
    for name in "ab":
        problem_of([{"n": 1}], name).generate_data("theirs", workers=1)
    convert.run("theirs")
    assert "several datasets, which are merged as plain records: a, b" in convert.err
