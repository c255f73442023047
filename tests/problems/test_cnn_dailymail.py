import hashlib

from shardwright.problems import cnn_dailymail
from support.text import built, checked, rows, skipped


def stories(publisher, by_url):
    members = {f"./{publisher}/stories/{hashlib.sha1(url.encode()).hexdigest()}.story": by_url[url] for url in by_url}
    return {f"{publisher}_stories.tgz": members}


FILES = {
    **stories(
        "cnn", {"a": "Title\xa0\n\n“Said.”\n\n@highlight\n\nOne\n\n@highlight\n\nTwo!\n", "b": "@highlight\nAlone"}
    ),
    **stories("dailymail", {"c": "A <summary> b\r\n@highlight\r\nc", "d": "Nothing more"}),
    "all_train.txt": "c\n a \r\nb\n\nd\ngone\n",
    "all_val.txt": "a\n",
    "all_test.txt": "c\n",
}


def test_stories_come_in_the_order_of_the_list_and_skips_are_counted(tmp_path):
    data = checked("cnn_dailymail", tmp_path, FILES)
    assert rows(data) == [("A <summary> b.", "c."), ("Title. “Said.”", "One.\nTwo!")]
    assert skipped(data) == {"no article": 1, "no highlights": 1, "story not in the archives": 1}
    assert data.splits == {"train": 2, "dev": 1, "test": 1}


def test_t2ts_quirks(tmp_path):
    data = checked("summarize_cnn_dailymail32k", tmp_path, FILES)
    assert rows(data) == [("A", "b. <summary> c."), ("Title\xa0. “Said.”", "One. Two!")]


def test_parts_cover_each_story_once(tmp_path, monkeypatch):
    whole = built("cnn_dailymail", tmp_path / "whole", FILES)
    monkeypatch.setattr(cnn_dailymail, "URLS_PER_PART", 2)
    parted = built("cnn_dailymail", tmp_path / "parted", FILES)
    assert parted.manifest.splits == whole.manifest.splits


def test_the_real_excerpt(shared, tmp_path):
    data = built("cnn_dailymail", tmp_path, FILES | {f.name: f for f in (shared / "data" / "cnn_dailymail").iterdir()})
    assert data.splits == {"train": 10, "dev": 0, "test": 10}
    assert skipped(data, "dev") == {"story not in the archives": 10}
    assert all(len(article) > len(abstract) > 50 and "@highlight" not in article for article, abstract in rows(data))
