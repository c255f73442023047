import hashlib
import json
import tarfile
from collections import Counter

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardwright.registry.errors import DataError, UsageError
from shardwright.registry.vocab import Tokens, learn_vocab

TEXT = ["b a  c\tb", " a b é\u00a0", ""]


def batch(encoder, texts):
    return encoder.encode_batch(pa.array(["x y", *texts], pa.large_string())[1:]).to_pylist()


def test_words_go_by_descending_count_then_spelling():
    assert learn_vocab(Tokens(), TEXT).decode().split("\n") == ["<pad>", "<EOS>", "<unk>", "b", "a", "c", "é", ""]
    assert learn_vocab(Tokens(4), TEXT) == b"<pad>\n<EOS>\n<unk>\nb\n"
    assert learn_vocab(Tokens(min_count=2, unknown=None), TEXT) == b"<pad>\n<EOS>\nb\na\n"
    assert learn_vocab(Tokens(), ["<unk> <EOS> a"]) == b"<pad>\n<EOS>\n<unk>\na\n"
    assert learn_vocab(Tokens(3, reserve_ids=False), TEXT) == b"b\na\n<unk>"


@given(st.lists(st.text("ab é\t\n\x1c\x85\u2003\u200b", max_size=10), max_size=6))
def test_batches_equal_a_reference_implementation(texts):
    ids = {"a": 2, "é": 3, "ab": 4}
    encoder = Tokens().load("a\né\nab\n".encode(), "test")
    expected = [[ids.get(word, 5) for word in text.split()] for text in texts]
    assert batch(encoder, texts) == [encoder.encode(text) for text in texts] == expected
    counts = Tokens().count(pa.array(texts, pa.large_string())).to_pydict()
    assert dict(zip(*counts.values(), strict=True)) == Counter(" ".join(texts).split())


def test_batches_and_single_texts_agree_on_what_white_space_is():
    text = "a".join(chr(point) for point in range(0x110000) if not 0xD800 <= point < 0xE000)
    assert Tokens().count(pa.array([text], pa.large_string()))["token"].to_pylist() == list(dict.fromkeys(text.split()))


@pytest.mark.parametrize("content", [b"red\nblue\n", b"\xef\xbb\xbfred\r\nblue\r\n\r\n", b"<pad>\n<EOS>\nred\nblue"])
def test_a_plain_list_gets_the_reserved_ids(content):
    encoder = Tokens().load(content, "test")
    assert encoder.encode("red blue green") == [2, 3, 4]
    assert encoder.decode([2, 4, 1, 0], strip_extraneous=True) == "red <unk>"


def test_line_numbers_can_be_the_ids():
    encoder = Tokens(reserve_ids=False).load(b"the\n<unk>\n<EOS>\n\nN", "test")
    assert encoder.encode("the N cat <EOS>") == [0, 4, 1, 2]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\n", "is empty"),
        (b"a\nb\na\n", "line 3: 'a' is a duplicate"),
        (b"the 120\n", "line 1: 'the 120' is not one token"),
        (b"a\n\nb\n", "line 2"),
        (b"the\n<EOS>\n", "line 2: '<EOS>' is reserved"),
        (b"'<pad>_'\n'<EOS>_'\n", "is a subword vocabulary"),
    ],
)
def test_ambiguous_files_are_refused(content, message):
    with pytest.raises(DataError, match=message):
        Tokens().load(content, "test")


def test_without_an_unknown_token_a_new_word_is_an_error():
    with pytest.raises(DataError, match="'green' is not in the vocabulary"):
        batch(Tokens(unknown=None).load(b"red\n", "test"), ["red", "green"])


def test_replacements_apply_to_unknown_words_only(tmp_path):
    (tsv := tmp_path / "r.tsv").write_bytes(b"crimson\tred\r\n\r\npurple\tred blue\nred\tblue\nteal\tcyan\n")
    encoder = Tokens(replacements=tsv).load(b"red\nblue\n", "test")
    assert batch(encoder, ["crimson purple", "red teal"]) == [[2, 2, 3], [2, 4]]
    for content, message in ((b"a\tb\nc d\n", "line 2: expected"), (b"a\tb\na\tc\n", "line 2: 'a' already")):
        tsv.write_bytes(content)
        with pytest.raises(DataError, match=message):
            Tokens(replacements=tsv)
    with pytest.raises(UsageError, match="Cannot read the replacements"):
        Tokens(replacements=tmp_path / "absent.tsv")


def test_ptb_gives_t2ts_file(shared):
    with tarfile.open(shared / "data/ptb/simple-examples.tgz") as archive:
        lines = archive.extractfile("./simple-examples/data/ptb.train.txt").read().decode().splitlines()
    content = learn_vocab(Tokens(10_000, reserve_ids=False), [line + " <EOS>" for line in lines])
    golden = json.loads((shared / "golden/languagemodel_ptb10k.json").read_text())
    assert hashlib.sha256(content).hexdigest()[:16] == golden["vocab.lmptb.10000"]
