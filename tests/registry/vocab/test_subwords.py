import itertools
import logging
import random
import string
import tarfile
import unicodedata
from collections import Counter

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardwright.registry.errors import DataError
from shardwright.registry.vocab import (
    SubwordEncoder,
    SubwordLearner,
    Subwords,
    join_runs,
    learn_vocab,
    merge_counts,
    split_runs,
    subword_encoder,
)
from shardwright.registry.vocab.runs import count_runs, split_batch
from shardwright.registry.vocab.unicode11 import letter_and_number_ranges

WORD = {chr(point) for first, last in letter_and_number_ranges() for point in range(first, last + 1)}
AWKWARD = "aab  _\\u;1\n\r\t'\"<>é猫\U0001d49c😀\u0301\u00a0\0"
awkward_texts = st.lists(st.text(AWKWARD, max_size=12) | st.text(max_size=8), max_size=8)


def plain_runs(text):
    runs = ["".join(run) for _, run in itertools.groupby(text, WORD.__contains__)]
    return [run for place, run in enumerate(runs) if run != " " or place in (0, len(runs) - 1)]


def plain_escape(run, alphabet):
    run = run.replace("\\", "\\\\").replace("_", "\\u")
    return "".join(c if c in alphabet and c != "\n" else f"\\{ord(c)};" for c in run) + "_"


def plain_segments(text, entries):
    while text:
        yield (piece := next(text[:end] for end in range(len(text), 0, -1) if text[:end] in entries))
        text = text[len(piece) :]


def plain_encode(text, entries):
    ids, alphabet = {entry: id_ for id_, entry in enumerate(entries)}, set("".join(entries))
    return [ids[piece] for run in plain_runs(text) for piece in plain_segments(plain_escape(run, alphabet), ids)]


def plain_learn(counts, threshold, reserved=("<pad>", "<EOS>"), longest=200):
    alphabet = set("".join([*counts, *reserved]) + "\\_u;0123456789") - {"\r"}
    entries = [*(plain_escape(token, alphabet) for token in reserved), *alphabet]
    for _ in range(4):
        credit, known = Counter(), set(entries)
        for run, count in counts.items():
            text, start = plain_escape(run, alphabet), 0
            for piece in plain_segments(text, known):
                for end in range(start + 1, min(len(text) + 1, start + longest)):
                    credit[text[start:end]] += count
                start += len(piece)
        kept = []
        for piece in sorted(credit, key=len, reverse=True):
            if len(piece) > 1 and credit[piece] >= threshold:
                kept.append(piece)
                for end in range(1, len(piece)):
                    credit[piece[:end]] -= credit[piece]
        ranked = sorted([*kept, *alphabet], key=lambda piece: (credit[piece], piece), reverse=True)
        entries = [plain_escape(token, alphabet) for token in reserved] + ranked
    return entries


def arrow(texts):
    return pa.array(["before", *texts, "after"], pa.large_string())[1:-1]


def random_texts(seed, lines=200, letters="aaabbcdeé猫_\\,   "):
    chance = random.Random(seed)
    return ["".join(chance.choices(letters, k=chance.randrange(80))) for _ in range(lines)]


def learned(vocab, texts):
    return vocab.load(learn_vocab(vocab, texts), "test")


@pytest.fixture(scope="module")
def encoder():
    return learned(Subwords(300), [*random_texts(0), "x\ny\r\n'\""])


def test_letters_are_those_of_unicode_11_whatever_python_has():
    assert split_runs("a\u1c90b") == ["a\u1c90b"]  # New in 11.
    assert unicodedata.category("\U00010fe0") == "Lo"  # New in 12.
    assert split_runs("a\U00010fe0b") == ["a", "\U00010fe0", "b"]
    assert {c for c in WORD if c.isascii()} == set(string.ascii_letters + string.digits)


@given(awkward_texts)
def test_runs_equal_a_reference_implementation(texts):
    expected = [plain_runs(text) for text in texts]
    assert [split_runs(text) for text in texts] == expected
    assert [join_runs(runs) for runs in expected] == texts
    runs, indices, offsets = split_batch(arrow(texts))
    flat = runs.take(indices).to_pylist()
    assert [flat[start:end] for start, end in itertools.pairwise(offsets)] == expected
    counts = count_runs(arrow(texts)).to_pydict()
    assert sorted(zip(*counts.values(), strict=True)) == sorted(Counter(flat).items())


@given(awkward_texts)
def test_encoding_equals_a_reference_implementation_and_loses_nothing(encoder, texts):
    expected = [plain_encode(text, encoder.entries) for text in texts]
    assert [encoder.encode(text) for text in texts] == expected
    assert encoder.encode_batch(arrow(texts)).to_pylist() == expected
    assert [encoder.decode(ids) for ids in expected] == texts


@pytest.mark.parametrize("cached", [10, 3000, 10**6])
def test_large_batches_equal_a_reference_implementation_whatever_is_cached(encoder, monkeypatch, cached):
    monkeypatch.setattr(subword_encoder, "_CACHED_RUNS", cached)
    monkeypatch.setattr(subword_encoder, "_LONG_RUN", 15)
    fresh = SubwordEncoder(encoder.entries)
    for seed in (1, 1, 2, 3, 4, 1):
        texts = random_texts(seed, letters="aaabbcdeé猫" + AWKWARD)
        ids = fresh.encode_batch(arrow(texts))
        assert ids.type == pa.large_list(pa.int32())
        assert ids.to_pylist() == [plain_encode(text, encoder.entries) for text in texts]
        assert len(fresh._cache) <= cached
        assert fresh._seen is None or len(fresh._seen[0]) <= cached


@given(
    st.dictionaries(st.text("aab", min_size=1) | st.text("_\\ \n\r<", min_size=1), st.integers(1, 9), max_size=50),
    st.integers(1, 40),
    st.sampled_from([2, 3, 5, 200]),
    st.sampled_from([(), ("ab",), ("aa", "<_")]),
)
def test_learning_equals_a_reference_implementation(counts, threshold, longest, reserved):
    reserved = ("<pad>", "<EOS>", *reserved)
    learner = SubwordLearner(list(counts), list(counts.values()), reserved, longest)
    assert learner.at_threshold(threshold) == plain_learn(counts, threshold, reserved, longest)


def test_one_learner_serves_many_thresholds():
    counts = Counter(run for text in random_texts(5) for run in plain_runs(text))
    learner = SubwordLearner(list(counts), list(counts.values()))
    for threshold in (500, 40, 90, 3, 1):
        assert learner.at_threshold(threshold) == plain_learn(counts, threshold)


def test_the_file_does_not_depend_on_how_the_text_was_cut_or_ordered():
    texts = random_texts(6)
    for vocab in (Subwords(200), Subwords(200, max_characters=1000)):
        merged = merge_counts([vocab.count(arrow(part)) for part in (texts[:120:-1], [], texts[120::-1])])
        assert vocab.learn(merged) == learn_vocab(vocab, texts)


def test_a_large_corpus_overshoots_only_with_t2ts_limit(caplog):
    counts = count_runs(arrow(random_texts(7)))
    counts = counts.set_column(1, "count", pa.array([count * 2000 for count in counts["count"].to_pylist()]))
    assert Subwords(150).learn(counts).count(b"\n") == pytest.approx(150, abs=3)
    assert Subwords(150, max_threshold=1000).learn(counts).count(b"\n") > 500
    assert "no threshold up to 1000" in caplog.text


@pytest.mark.parametrize(
    ("size", "texts", "reason"),
    [
        (8192, [f"short line {n}" for n in range(20)], "too small"),
        (8192, ["two\nlines"], "too small"),
        (100, ["".join(map(chr, range(0x4E00, 0x4E00 + 500)))] * 2000, "needs an entry"),
    ],
)
def test_a_size_that_cannot_be_reached_is_explained(caplog, size, texts, reason):
    encoder = learned(Subwords(size), texts)
    assert f"has {encoder.vocab_size} subwords, not {size}" in caplog.text
    assert reason in caplog.text


def test_text_with_no_spaces_and_huge_words():
    chance = random.Random(0)
    texts = ["".join(chr(0x4E00 + chance.randrange(2000)) for _ in range(500)) for _ in range(100)]
    texts += ["".join(chance.choices(string.ascii_lowercase, k=200_000)), "z" * 20_000]
    encoder = learned(Subwords(4000), texts)
    assert max(map(len, encoder.entries)) == 199
    assert [encoder.decode(ids) for ids in encoder.encode_batch(arrow(texts)).to_pylist()] == texts


def test_too_much_distinct_text_is_sampled_with_a_warning(caplog):
    texts = [*random_texts(8), "frequent " * 500, "q" * 10_000]
    with caplog.at_level(logging.WARNING):
        encoder = learned(Subwords(100, max_characters=500), texts)
    assert "most frequent 500" in caplog.text
    assert "frequent_" in encoder.entries
    assert [encoder.decode(encoder.encode(text)) for text in texts] == texts


def test_a_reserved_token_has_one_id_that_text_never_gives():
    vocab = Subwords(100, reserved=["<SEP>"])
    encoder = learned(vocab, ["a <SEP> b", "a<SEP>b"] * 50)
    assert encoder.entries[:3] == ["<pad>_", "<EOS>_", "<SEP>_"]
    assert encoder.entries.count("<SEP>_") == 1
    assert min(encoder.encode("a <SEP> b<SEP><EOS><pad>")) > 2
    with pytest.raises(DataError, match="does not reserve id 2"):
        vocab.load(learn_vocab(Subwords(100), ["a b"]), "test")


def test_a_file_loads_however_it_was_saved():
    content = learn_vocab(Subwords(100), ["one two\rthree"] * 9)
    assert b"\r" not in content
    entries = Subwords().load(content, "test").entries
    variants = [content.replace(b"\n", b"\r\n"), b"\xef\xbb\xbf" + content, content.replace(b"'", b'"'), content[:-1]]
    for variant in [*variants, content.replace(b"'", b""), content.decode().encode("utf-16")]:
        assert Subwords().load(variant, "test").entries == entries


def test_a_newline_in_the_alphabet_loads_as_two_empty_entries(encoder):
    assert encoder.entries.count("") == 2
    assert "\n" not in encoder.alphabet


def test_damaged_and_foreign_files_are_refused():
    bert = "\n".join(["[PAD]", "[UNK]", *"\\_u;0123456789", "##s"]).encode()
    for content in (bert, b"", b"<pad>\n<EOS>\nred\n"):
        with pytest.raises(DataError, match="x is not a subword vocabulary"):
            Subwords().load(content, "x")
    with pytest.raises(DataError, match="truncated"):
        Subwords().load(b"'<pad>_'\n'<EOS>_'\n'the_'\n", "x")
    with pytest.raises(DataError, match=r"line 2: 0xE9 .* as UTF-8"):
        Subwords().load(b"'<pad>_'\n'\xe9'\n", "x")
    lacking = SubwordEncoder(["xy", *"\\_u;0123456789"])
    for texts in (["x"], [*map(str, range(600)), "x"]):
        with pytest.raises(DataError, match="no entry for 'x'"):
            lacking.encode_batch(arrow(texts))


def test_decoding(encoder):
    ids = encoder.encode("ab cd")
    assert encoder.decode([*ids, 1, 0, 0], strip_extraneous=True) == "ab cd"
    assert encoder.decode([*ids, 1]) == "ab cd<EOS>"
    assert "".join(encoder.decode_list(ids)) == "ab_cd_"
    assert encoder.decode(encoder.ids[c] for c in "\\99999999999;_") == "\u3013"
    for wrong in (-1, encoder.vocab_size):
        with pytest.raises(DataError, match=f"Id {wrong} is not in this vocabulary"):
            encoder.decode([5, wrong])


def test_imdb_gives_t2ts_file(shared):
    with tarfile.open(shared / "data/imdb/aclImdb_v1.tar.gz", "r|gz") as archive:
        folders = ("aclImdb/train/pos/", "aclImdb/train/neg/")
        members = (member for member in archive if member.isfile() and member.name.startswith(folders))
        content = learn_vocab(Subwords(8192), (archive.extractfile(m).read().decode().strip() for m in members))
    assert content == (shared / "golden/vocab.sentiment_imdb.8192.subwords").read_bytes()
