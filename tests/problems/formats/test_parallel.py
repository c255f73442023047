import pytest

from shardwright import registry
from shardwright.problems.formats.parallel import Aligned, Translation, Tsv
from shardwright.registry import Bytes, Source
from support.text import built, rows, skipped

CORPUS = Source(filename="corpus.tgz")


def translation(*train, **attributes):
    return type("Mine", (Translation,), {"splits": {"train": 1}, "corpora": {"train": train}, **attributes})()


def build(folder, corpus, members):
    return built(translation(corpus, vocab=Bytes()), folder, {"corpus.tgz": members})


def test_only_lf_ends_a_sentence(tmp_path):
    members = {"a": "\ufeffone\rstill\r\ntwo\u2028\x85too\nthree", "b": "eins\nzwei\ndrei\rnoch\n"}
    data = build(tmp_path, Aligned(CORPUS, "a", "b"), members)
    assert rows(data) == [("one\rstill", "eins"), ("two\u2028\x85too", "zwei"), ("three", "drei\rnoch")]


def test_a_blank_side_drops_its_pair_and_is_counted(tmp_path):
    data = build(tmp_path, Aligned(CORPUS, "a.gz", "b"), {"a.gz": "1\n \n3\n4\n", "b": "I\nII\n III \n\n"})
    assert rows(data) == [("1", "I"), ("3", "III")]
    assert skipped(data) == {"empty side": 2}


@pytest.mark.parametrize(("left", "right"), [(5, 4), (2, 7), (0, 1)])
def test_unequal_files_fail_with_both_counts_and_publish_nothing(tmp_path, left, right):
    with pytest.raises(registry.DataError, match=f"a has {left} sentences and b has {right},"):
        build(tmp_path, Aligned(CORPUS, "a", "b"), {"a": "x\n" * left, "b": "y\n" * right})
    assert not list((tmp_path / "data").glob("mine*"))


def test_a_missing_member_is_named_with_its_near_matches(tmp_path):
    with pytest.raises(registry.DataError, match=r"'news-v8\.en'.*Did you mean news-v9\.en"):
        build(tmp_path, Aligned(CORPUS, "news-v8.en", "news-v9.de"), {"news-v9.en": "a", "news-v9.de": "b"})


def test_sgm_segments_are_unchanged(tmp_path):
    left = (
        '<srcset>\n<p>\n <seg id="1"> R&D &amp; <b> </seg>\n<SEG id=2></SEG>\n<seg>a</seg><seg id="4">b</seg>\n</p>\n'
    )
    data = build(tmp_path, Aligned(CORPUS, "a.sgm.gz", "b"), {"a.sgm.gz": left, "b": "1\n2\n3\n4\n"})
    assert rows(data) == [("R&D &amp; <b>", "1"), ("a", "3"), ("b", "4")]


@pytest.mark.parametrize(("text", "message"), [('<p>\n<seg id="1">a\nb</seg>', "a.sgm, line 2"), ("a\n", "no <seg>")])
def test_sgm_that_would_lose_text_is_rejected(tmp_path, text, message):
    with pytest.raises(registry.DataError, match=message):
        build(tmp_path, Aligned(CORPUS, "a.sgm", "b.sgm"), {"a.sgm": text, "b.sgm": text})


def test_tsv_has_no_quoting_and_skips_rows_of_the_wrong_width(tmp_path):
    members = {
        "2.tsv": "id\tzwei\ttwo\n",
        "1.tsv.gz": 'id\t"eins\tone\nno tab\nid\ta\tb\tc\nid\t\tempty\n',
        "README": "?",
    }
    data = build(tmp_path, Tsv(CORPUS, "*.tsv*", columns=(2, 1)), members)
    assert rows(data) == [("one", '"eins'), ("two", "zwei")]
    assert skipped(data) == {"empty side": 1, "wrong number of columns": 2}


def test_a_tsv_with_more_columns_needs_its_width(tmp_path):
    members = {"a.tsv": "one\teins\t0.9\n"}
    with pytest.raises(registry.DataError, match=r"a\.tsv have 3 columns, not 2"):
        build(tmp_path, Tsv(CORPUS), members)
    assert rows(build(tmp_path, Tsv(CORPUS, width=3), members)) == [("one", "eins")]
    with pytest.raises(registry.DataError, match="has no tabs"):
        build(tmp_path, Tsv(CORPUS), {"a.tsv": "one,eins\n"})
    with pytest.raises(registry.UsageError, match="below `width`"):
        Tsv(CORPUS, columns=(3, 2), width=3)


def test_local_files_join_in_order_and_share_a_vocabulary(tmp_path):
    for name, text in {"a.en": "one\n", "a.de": "eins\n", "b.tsv": "two\tzwei\n"}.items():
        (tmp_path / name).write_text(text)
    problem = translation(Aligned(Source(path=tmp_path / "a.*"), "a.en", "a.de"), Tsv(Source(path=tmp_path / "b.tsv")))
    data = built(problem, tmp_path)
    assert rows(data) == [("one", "eins"), ("two", "zwei")]
    assert list(data.manifest.vocabularies) == ["vocab.mine.32768.subwords"]
    assert list(data.manifest.sources) == ["corpus 1", "corpus 2"]


def test_corpora_and_splits_must_agree(tmp_path):
    with pytest.raises(registry.UsageError, match="the same keys"):
        built(translation(Tsv(CORPUS), splits={"train": 1, "dev": 1}), tmp_path)


def test_real_plain_tsv_and_sgm_files(shared, tmp_path):
    folder, stem = shared / "data" / "wmt", "training-parallel-ep-v8/europarl-v8.ro-en"
    europarl, dev = Source(path=folder / "training-parallel-ep-v8.tgz"), Source(path=folder / "dev.tgz")
    corpora = {
        "train": [Aligned(europarl, f"{stem}.en", f"{stem}.ro")],
        "dev": [Tsv(Source(path=folder / "europarl-excerpt.ro-en.tsv.gz"), columns=(1, 0))],
        "test": [Aligned(dev, "dev/newstest2017-enfi-src.en.sgm", "dev/newstest2017-enfi-ref.fi.sgm")],
    }
    data = built(translation(corpora=corpora, splits=Translation.splits), tmp_path)
    assert data.splits == {"train": 9999, "dev": 2000, "test": 3002}
    assert skipped(data) == {"empty side": 1}
    assert set(rows(data, "dev")) <= set(rows(data))
    assert rows(data, "test")[0][0] == "28-Year-Old Chef Found Dead at San Francisco Mall"
