"""Keeping the text of test sets out of train."""

import gzip
import json
import random
import unicodedata

import pytest

from shardwright import registry
from shardwright.registry import Bytes, DataError, Decontaminate, Text, UsageError
from support.builds import column, problem_of, shardwright
from support.filtering import build_texts, dropped, texts_of, words

ITEM = "Élodie's café sold 12 apples on Monday, and then twice as many on Tuesday."  # 15 words.
PROBLEMS = """
from shardwright import registry

@registry.register
class Quiz(registry.Problem):
    sources = {"items": registry.Source(path="quiz.txt")}

    def generator(self, split, context):
        yield {"question": open(context.files["items"].path).read()}

@registry.register
class Pages(registry.Problem):
    def generator(self, split, context):
        yield {"text": " ".join(f"w{n}" for n in range(20))}
        yield {"text": f"datasets: {list(context.datasets)}"}
"""
FILES = {
    "lines.txt": f"{words(20)}\n{ITEM}\n".encode(),
    "windows.txt": f"{ITEM}\r\n\r\n".encode("utf-16"),
    "decomposed.txt": unicodedata.normalize("NFD", ITEM).encode(),
    "nested.jsonl": json.dumps({"id": 1, "turns": [{"text": ITEM}]}).encode("utf-8-sig"),
    "indented.json": json.dumps([{"question": ITEM.replace(", ", ",\n")}], indent=2).encode(),
    "packed.jsonl.gz": gzip.compress(json.dumps({"q": ITEM}).encode()),
    "no_suffix": json.dumps({"q": ITEM}).encode(),
}


@pytest.mark.parametrize("name", FILES)
def test_a_test_set_counts_however_it_was_saved(name, tmp_path):
    (tmp_path / name).write_bytes(FILES[name])
    data = build_texts({"train": ["clean", f"See: {ITEM.upper()}"], "dev": [ITEM]}, decontaminate=tmp_path / name)
    assert (texts_of(data), texts_of(data, "dev")) == (["clean"], [ITEM])
    assert data.manifest.splits["train"].skipped == {"contaminated": 1}
    assert dropped(data)[0]["match"] == {"value": f"{name}: {ITEM.lower().removesuffix(' on tuesday.')}"}


@pytest.mark.parametrize("ngram", [1, 4, 9])
def test_it_drops_what_a_search_of_strings_would(ngram, tmp_path):
    draw = random.Random(ngram)
    alphabet = [f"w{n}" for n in range({1: 9000, 4: 9, 9: 3}[ngram])]
    items, texts = ([draw.choices(alphabet, k=draw.randrange(8, 25)) for _ in range(n)] for n in (30, 400))
    (tmp_path / "items.txt").write_text("\n".join(map(" ".join, items)))
    runs = {f" {' '.join(item[at : at + ngram])} " for item in items for at in range(max(1, len(item) - ngram + 1))}
    clean = [number for number, text in enumerate(texts) if not any(run in f" {' '.join(text)} " for run in runs)]
    examples = [{"n": n, "text": draw.choice([" ", ", ", "\n-"]).join(text).title()} for n, text in enumerate(texts)]
    data = problem_of(examples).generate_data(
        decontaminate=tmp_path / "items.txt", ngram=ngram, shuffle=False, workers=1
    )
    assert column(data) == clean and 20 < len(clean) < 380


def test_a_short_item_is_matched_whole_or_reported(tmp_path, caplog):
    (tmp_path / "items.txt").write_text(f"{words(10)}\nnone of the above\n")
    texts = [words(9), f"a {words(10)} b", "none of the above"]
    assert texts_of(build_texts(texts, decontaminate=tmp_path / "items.txt")) == texts[::2]
    assert "1 of its 2 texts" in caplog.text and "none of the above" in caplog.text


def test_a_changed_or_added_test_set_rebuilds(tmp_path):
    texts = [words(20), words(20, 100), words(20, 200)]
    (tmp_path / "a.txt").write_text(texts[0])
    assert texts_of(build_texts(texts, decontaminate=tmp_path / "*.txt")) == texts[1:]
    (tmp_path / "a.txt").write_text(texts[1])
    assert texts_of(build_texts(texts, decontaminate=tmp_path / "*.txt")) == texts[::2]
    (tmp_path / "b.txt").write_text(texts[2])
    assert texts_of(data := build_texts(texts, decontaminate=tmp_path / "*.txt")) == texts[:1]
    assert [row["match"]["value"][:6] for row in dropped(data)] == ["a.txt:", "b.txt:"]
    plain = build_texts(texts)
    assert texts_of(plain) == texts and "toy.filtered.jsonl" not in plain.manifest.files


def test_a_dataset_is_a_test_set(tmp_path):
    texts = [words(20), words(20, 100), "clean"]
    for number in range(2):
        examples = {"test": [{"q": texts[number], "n": 1}]}
        quiz = problem_of(examples, "quiz", features={"q": Text(Bytes()), "n": registry.Tensor()})
        quiz.generate_data(workers=1).tag(f"v{number}")
        assert texts_of(build_texts(texts, decontaminate="dataset:quiz")) == [texts[1 - number], "clean"]
    assert texts_of(build_texts(texts, decontaminate="dataset:quiz@v0")) == texts[1:]
    with pytest.raises(UsageError, match="itself"):
        build_texts(texts, decontaminate="dataset:toy")
    with pytest.raises(UsageError, match="quizz"):
        build_texts(texts, decontaminate="dataset:quizz")


@pytest.mark.parametrize(("feature", "value"), [(Text(), b"bytes"), (registry.Ids(Bytes()), [5, 6])])
def test_text_that_cannot_be_searched_is_refused(feature, value, tmp_path):
    (tmp_path / "items.txt").write_text(words(20))
    with pytest.raises(DataError, match="compares text, not"):
        problem_of([{"a": value}], features={"a": feature}).generate_data(decontaminate=tmp_path / "items.txt")


def test_a_generator_that_reads_all_its_sources_gets_no_test_set(tmp_path):
    (tmp_path / "items.txt").write_text(words(20))

    def generator(self, split, context):
        yield {"text": " ".join(["sources:", *context.files]), "note": words(20)}

    problem = problem_of([], generator=generator, example_filters=[Decontaminate("text", tmp_path / "items.txt")])
    assert texts_of(problem.generate_data(workers=1)) == ["sources:"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", b'{"q": "x"}\n{"q": \n', "a.jsonl, line 2 is not JSON"),
        ("a.parquet", b"PAR1", "Convert it first"),
        ("a.csv", ITEM.encode(), "Convert it first"),
        ("a.txt", b"", "no text of 8 words"),
        ("a.txt", b"too short", "Lower --ngram"),
        ("a.txt", ITEM.encode("latin-1"), "a.txt"),
    ],
)
def test_a_bad_test_set_fails_before_any_work(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(DataError, match=message):
        problem_of([], generator=lambda *_: pytest.fail("it ran")).generate_data(decontaminate=tmp_path / name)


@pytest.mark.full
def test_a_registered_test_set_is_built_first_and_info_follows_it(tmp_path):
    (tmp_path / "quiz.txt").write_text(words(20))
    (tmp_path / "mine.py").write_text(PROBLEMS)

    def run(*arguments):
        return shardwright(*arguments, "--import", "mine.py", cwd=tmp_path).stdout

    run("build", "pages", "--decontaminate", "dataset:quiz", "--workers", "1")
    assert texts_of(registry.load("pages")) == ["datasets: []"]
    assert json.loads(run("info", "pages", "--json"))["current"] is True
    (tmp_path / "quiz.txt").write_text(words(20, 100))
    assert json.loads(run("info", "pages", "--json"))["current"] is False
    run("build", "pages", "--decontaminate", "quiz.txt", "--workers", "1")
    assert json.loads(run("info", "pages", "--json"))["current"] is True
    assert run("info", "pages").split("Filtered against\n")[1].split()[0] == "quiz.txt"
    (tmp_path / "quiz.txt").write_text(words(20))
    assert json.loads(run("info", "pages", "--json"))["reasons"] == ["the source 'filter #1: quiz.txt' changed"]
    run("build", "pages", "--decontaminate", str(tmp_path / "quiz.txt"), "--workers", "1")
    assert json.loads(run("info", "pages", "--json"))["current"] is None


def test_a_derived_dataset_is_filtered_by_the_text_of_its_parents_ids(tmp_path):
    (tmp_path / "items.txt").write_text(words(20))
    texts = [words(20), words(20, 100), words(20, 100).upper()]
    parent = problem_of([{"text": text} for text in texts], features={"text": Text(Bytes())}, shuffle=False)
    child = parent.generate_data(workers=1).derive()
    data = child.generate_data(name="clean", near_dedupe="text", decontaminate=tmp_path / "items.txt", workers=1)
    assert texts_of(data) == texts[1:2]
