import random
import tarfile
import tracemalloc
from collections import Counter

import numpy as np
import pytest

from shardwright import registry
from shardwright.plugins.report import duplicates as duplicates_module
from shardwright.registry import Label, Tensor, Text, Tokens
from support import every_feature
from support.builds import problem_of
from support.inspecting import build_reviews, reviews, run, write_examples


def report_json(*arguments):
    return run("report", *arguments, "--json").json


def naive_counts(splits):
    """Count duplicates and leaks naively, with sets."""
    names = list(splits)
    duplicates = {name: len(values) - len(set(values)) for name, values in splits.items()}
    sets = {name: set(values) for name, values in splits.items()}
    leaks = {(b, a): sum(v in sets[a] for v in splits[b]) for at, a in enumerate(names) for b in names[at + 1 :]}
    return duplicates, leaks


def counts(found, kind):
    duplicates = {name: each[kind] for name, each in found["duplicates"].items()}
    return duplicates, {(leak["split"], leak["also_in"]): leak[kind] for leak in found["leaks"]}


@pytest.mark.parametrize("max_rows", [2**19, 100])
def test_duplicates_and_leaks_equal_a_naive_count(monkeypatch, max_rows):
    monkeypatch.setattr(duplicates_module, "MAX_ROWS_IN_MEMORY", max_rows)
    rng = random.Random(3)
    splits = {
        split: [{"text": f"word{rng.randrange(300)}", "label": rng.randrange(2)} for _ in range(count)]
        for split, count in {"train": 600, "dev": 200, "test": 100}.items()
    }
    problem_of(splits, features={"text": Text(registry.Bytes()), "label": Label(2)}).generate_data(shards=5, workers=1)
    found = report_json("toy")
    assert counts(found, "exact") == naive_counts({s: [tuple(e.values()) for e in each] for s, each in splits.items()})
    assert counts(found, "same_key") == naive_counts({s: [e["text"] for e in each] for s, each in splits.items()})
    assert counts(report_json("toy", "--key", "label"), "same_key")[1]["dev", "train"] == 200
    assert "Did you mean label?" in run("report", "toy", "--json", "--key", "lable", code=2).err


def test_an_id_does_not_hide_a_leak_in_third_party_files(tmp_path):
    text = "a sentence that is in both of the files"
    write_examples(tmp_path / "train.tfrecord", [{"id": "a", "text": text}])
    write_examples(tmp_path / "test.tfrecord.gz", [{"id": "b", "text": text}])
    found = report_json(tmp_path)
    assert found["key"] == ["text"]
    assert found["leaks"] == [{"split": "test", "also_in": "train", "exact": 0, "same_key": 1}]


def test_the_order_of_keys_in_a_record_does_not_matter(tmp_path):
    a, b = registry.serialize_example({"a": 1}), registry.serialize_example({"b": "x"})
    assert report_json(write_examples(tmp_path / "f", [a + b, b + a]))["duplicates"]["train"]["exact"] == 1


def test_lengths_labels_and_numbers():
    rng = random.Random(5)
    examples = [{"text": "é猫" * rng.randrange(200), "label": rng.choice("aab"), "x": rng.random()} for _ in range(333)]
    examples[7] |= {"x": float("nan"), "label": None}
    features = {"text": Text(), "label": Label(["a", "b", "c"], default=-1), "x": Tensor("float32")}
    problem_of(examples, features=features).generate_data(shards=3, workers=1)
    found = report_json("toy")["features"]
    lengths = [len(example["text"]) for example in examples]
    percentiles = {f"p{p}": np.percentile(lengths, p, method="inverted_cdf") for p in (50, 90, 95, 99)}
    wanted = {"min": min(lengths), **percentiles, "max": max(lengths), "mean": pytest.approx(np.mean(lengths))}
    assert found["text"]["lengths"]["characters"]["train"] == wanted
    assert found["label"]["labels"]["train"] == {"c": 0, **Counter(e["label"] or "(no label)" for e in examples)}
    mean = pytest.approx(np.nanmean([example["x"] for example in examples]))
    assert found["x"]["numbers"]["train"].items() >= {"not_finite": 1}.items()
    assert found["x"]["numbers"]["train"]["mean"] == mean


def test_the_unknown_rate():
    splits = {"train": [{"text": "a b a"}], "dev": [{"text": "a z y"}]}
    problem_of(splits, features={"text": Text(Tokens())}).generate_data()
    vocabulary = report_json("toy")["features"]["text"]["vocabulary"]
    assert vocabulary["commonest"][0] == ["a", 2] and vocabulary["splits"]["train"]["unknown"] == 0
    dev = {"tokens": 4, "entries_used": 3, "unknown": 2, "unknown_rate": 0.5, "not_in_first_split": 2}
    assert vocabulary["splits"]["dev"] == dev


def test_every_kind_of_feature_with_and_without_its_manifest(tmp_path):
    data = every_feature.build(tmp_path, compression="gzip")
    ours = report_json("every", "--data-dir", tmp_path, "-o", tmp_path / "ours.html")["features"]
    assert list(ours) == list(every_feature.KINDS)
    (tmp_path / "every.manifest.json").unlink()
    theirs = report_json(*data.files("train"), "-o", tmp_path / "theirs.html")["features"]
    assert theirs["photo/encoded"]["lengths"] == ours["photo"]["lengths"]
    assert theirs["mono"] == ours["mono"] and ours["photo"]["lengths"]["width"]["train"]["max"] == 14


@pytest.mark.parametrize("examples", [[], [{}], [{"a": []}], [{"a": b""}], [{"a": b"\x89PNG\r\n\x1a\ncut"}]])
def test_files_that_are_nearly_empty(tmp_path, examples):
    path = write_examples(tmp_path / "f", examples)
    assert report_json(path, "-o", tmp_path / "r.html")["splits"]["train"]["examples"] == len(examples)


def test_damage_is_an_error_and_no_page_is_written(tmp_path):
    path = build_reviews() / "toy-dev-00000-of-00001"
    path.write_bytes(b"")
    assert "has 0 records, not 4" in run("report", "toy", "-o", tmp_path / "r.html", code=1).err
    assert not (tmp_path / "r.html").exists()


def test_only_a_page_is_overwritten(tmp_path):
    path = write_examples(tmp_path / "f", reviews(2))
    assert "not an .html file" in run("report", path, "-o", path, code=2).err
    run("verify", path)


def test_the_index_holds_a_bounded_number_of_hashes(tmp_path, monkeypatch):
    monkeypatch.setattr(duplicates_module, "MAX_ROWS_IN_MEMORY", 10_000)
    index, rng = duplicates_module.HashIndex(tmp_path / "index"), random.Random(0)
    tracemalloc.start()
    try:
        for _ in range(40):
            index.add(rng.randbytes(16 * 9_000) + bytes(16 * 1_000), 0, 0, list(range(10_000)))
        found = index.find_duplicates()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert found.duplicates[0] == 39_999
    assert peak < 400_000 * 16  # Less than the hashes alone.


def test_imdb_against_its_archive(shared):
    texts = {"train": [], "dev": []}
    with tarfile.open(shared / "data/imdb/aclImdb_v1.tar.gz", "r|gz") as archive:
        for member in archive:
            parts = member.name.split("/")
            if member.isfile() and parts[-2] in ("pos", "neg"):
                texts["train" if parts[-3] == "train" else "dev"].append(
                    archive.extractfile(member).read().decode().strip()
                )
    registry.get("imdb").generate_data(mirror=shared / "data/imdb", offline=True, trust_local=True)
    found = report_json("imdb")
    assert counts(found, "same_key") == naive_counts(texts) == ({"train": 96, "dev": 199}, {("dev", "train"): 123})
    assert found["features"]["targets"]["labels"]["dev"] == {"neg": 12_500, "pos": 12_500}


def test_the_leaves_of_a_sequence_are_summarized():
    features = {"steps": registry.Sequence({"reward": Tensor("float32"), "words": Text(Tokens(), raw=True)})}
    examples = [{"steps": [{"reward": 0.5 * step, "words": "a b"} for step in range(count)]} for count in (1, 3, 3)]
    problem_of(examples, features=features).generate_data()
    found = report_json("toy", "--key", "steps")
    reward, words = found["features"]["steps/reward"], found["features"]["steps/words"]
    assert (reward["lengths"]["steps"]["train"]["min"], reward["lengths"]["steps"]["train"]["max"]) == (1, 3)
    assert reward["numbers"]["train"]["max"] == 1
    assert dict(words["vocabulary"]["commonest"])["a"] == 7
    assert found["duplicates"]["train"] == {"exact": 1, "same_key": 1}
