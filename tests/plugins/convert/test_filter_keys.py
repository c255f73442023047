"""Filters on columns, which need not be stored."""

import json
from pathlib import Path

import pytest

from shardwright.plugins.convert import JsonLines
from shardwright.registry import Dedupe
from support.chat_models import STYLES, write_model

ROWS = [
    {"text": "a", "meta": {"url": "u"}, "id": 1, "turns": [{"say": "hi"}, {"say": "yes"}]},
    {"text": "b", "meta": {"url": "u"}, "id": 2, "turns": [{"say": "hi"}, {"say": "no"}]},
    {"text": "c", "meta": {"url": "v"}, "id": 2, "turns": [{"say": "hi"}, {"say": "yes"}]},
    {"text": "d"},
    {"text": "e"},
]


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.mark.parametrize(
    ("flags", "kept"),
    [
        ("--columns text --dedupe-key meta/url", "acde"),
        ("--columns text --dedupe-key id", "abde"),
        ("--columns text --near-dedupe meta/url", "acde"),
        ("--columns text --nested --dedupe-key meta/url", "acde"),
        ("--columns text,meta --nested --dedupe-key meta/url", "acde"),
        ("--columns text,turns --nested --dedupe-key turns", "abde"),
        ("--columns text,turns --nested --near-dedupe turns", "abde"),
    ],
)
def test_a_key_need_not_be_stored_and_rows_without_one_stay(convert, flags, kept):
    rows = convert({"rows.jsonl": lines(ROWS)}, *flags.split())
    assert "".join(row["text"] for row in rows) == kept
    assert list(convert.data.features) == flags.split()[1].split(",")
    assert sum(convert.skipped.values()) == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--dedupe-key txet", "has no column 'txet'"),
        ("--dedupe-key meta", "has no column 'meta'"),
        ("--columns meta --dedupe-key meta", "has no column 'meta'"),
        ("--nested --dedupe-key turns/say", "inside a list"),
        ("--near-dedupe id", "compares text, but 'id' is a Tensor"),
        ("--near-dedupe id --dry-run", "compares text, but 'id' is a Tensor"),
        ("--columns text --near-dedupe id", "compares text, not"),
        ("--decontaminate nowhere.txt", "nowhere.txt"),
    ],
)
def test_a_bad_key_is_refused(convert, flags, message):
    assert message in convert.fails({"rows.jsonl": lines(ROWS)}, *flags.split())


@pytest.mark.parametrize(
    "flags",
    ["", "--nested", "--type messages=json", pytest.param("--chat messages --vocab model", marks=pytest.mark.full)],
)
def test_contamination_is_found_however_a_chat_is_stored(convert, flags):
    item = 'Which "river"\nflows through\tboth Vienna and Budapest? \\frac'
    turns = [[{"role": "user", "content": text}, {"role": "assistant", "content": "yes"}] for text in (item, "hi")]
    convert.write({"quiz.jsonl": lines([{"question": item}])})
    if "--chat" in flags:
        write_model(Path("model"), next(iter(STYLES)))
    convert({"rows.jsonl": lines({"messages": one} for one in turns)}, "--decontaminate", "quiz.jsonl", *flags.split())
    assert convert.skipped == {"contaminated": 1}


def test_a_filter_moves_no_row_between_splits(convert):
    files = {"rows.jsonl": lines({"text": f"t{n}", "url": f"u{n}"} for n in range(60))}
    plain = convert(files, "--columns", "text", "--holdout", "0.5")
    assert convert(files, "--columns", "text", "--holdout", "0.5", "--dedupe-key", "url") == plain


def test_a_subclass_declares_filters(convert):
    class Pages(JsonLines):
        example_filters = [Dedupe("id")]

    convert.write({"rows.jsonl": lines(ROWS)})
    assert Pages(paths="rows.jsonl", columns=["text"]).generate_data(workers=1).splits == {"train": 4}


def test_a_glob_of_test_sets_that_the_shell_expanded_is_refused(convert):
    convert.write({"web.txt": "a page\n", "evals/a.txt": "a b c d e f g h\n", "evals/b.txt": "i j k l m n o p\n"})
    tests = ["--decontaminate", "evals/a.txt", "evals/b.txt"]
    for arguments in (["web.txt", *tests], [*tests, "web.txt"]):
        convert.run(*arguments, code=2)
        assert "evals/b.txt after it would be converted as data" in convert.err
    convert.run("--decontaminate", "evals/*.txt", "web.txt")
    assert convert.column("text") == ["a page"]
    convert.write({"evals/c.txt": "Too short.\n"})
    convert.run("web.txt", "--decontaminate", "evals/*.txt")
    assert "evals/*.txt: 1 of its 3 texts" in convert.err
