import json
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from shardwright.registry.errors import DataError, UsageError
from shardwright.registry.vocab import (
    Bytes,
    Characters,
    HuggingFace,
    SentencePiece,
    Subwords,
    Tokens,
    get_or_generate_vocab,
    learn_vocab,
    vocab_for_file,
    vocab_from_json,
    vocab_to_json,
)


@pytest.mark.parametrize(
    ("vocab", "name"),
    [
        (Subwords(100, reserved=["<SEP>"], max_threshold=1000), "vocab.x.100.subwords"),
        (Subwords(filename=Path("shared")), "shared"),
        (Tokens(9, unknown=None, replacements={"b": "c", "a": "d"}), "vocab.x.tokens"),
        (Bytes(), None),
        (Characters(50, max_samples=3), "vocab.x.characters"),
        (SentencePiece("m.model", eos="</s>"), "vocab.x.sentencepiece.model"),
        (HuggingFace(Path("tokenizer.json")), "vocab.x.tokenizer.json"),
    ],
)
def test_descriptions_hash_and_survive_json(vocab, name):
    assert {vocab_from_json(json.loads(json.dumps(vocab_to_json(vocab))))} == {vocab}
    assert vocab.file_name("x") == name


def test_json_has_no_folder(tmp_path):
    assert vocab_to_json(Subwords(path=tmp_path / "v.subwords"))["path"] == "v.subwords"
    for described in ({"kind": "subword"}, {"kind": "bytes", "colour": 1}):
        with pytest.raises(DataError):
            vocab_from_json(described)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Subwords(0),
        lambda: Subwords("vocab.txt"),
        lambda: Subwords(100.0),
        lambda: Subwords(reserved="<SEP>"),
        lambda: Subwords(reserved=["<EOS>"]),
        lambda: Subwords(filename="../v"),
        lambda: Subwords(max_samples=0),
        lambda: Tokens(3),
        lambda: Tokens(unknown="a b"),
        lambda: Tokens(replacements=5),
        lambda: Characters(True),
        lambda: Bytes(path="v"),
        lambda: HuggingFace(None),
    ],
)
def test_wrong_settings_are_usage_errors(make):
    with pytest.raises(UsageError, match="must be"):
        make()


@pytest.mark.parametrize("kind", [Subwords, Tokens, Characters])
def test_the_kind_of_a_file_comes_from_its_content(tmp_path, kind):
    (path := tmp_path / "v.txt").write_bytes(learn_vocab(kind(), ["some text"]))
    assert vocab_for_file(path) == kind(path=path)


def test_other_libraries_lists_are_not_guessed_at(tmp_path):
    for content, message in (("[PAD]\n[UNK]\nthe\n##s\n", "BERT"), ("### SubwordTextEncoder\n'a'\n", "other ids")):
        (path := tmp_path / "vocab.txt").write_text(content)
        with pytest.raises(DataError, match=message):
            vocab_for_file(path)
    with pytest.raises(UsageError, match="Cannot read the vocabulary"):
        vocab_for_file(tmp_path / "absent")


def test_a_vocabulary_is_learned_once_by_callers_that_race(tmp_path):
    readers = []

    def texts():
        readers.append(threading.get_ident())
        time.sleep(0.2)
        yield "one two two"

    with ThreadPoolExecutor(3) as pool:
        encoders = list(pool.map(lambda _: get_or_generate_vocab(tmp_path, "v", 50, texts()), range(3)))
    assert len(readers) == 1
    assert {encoder.decode(encoders[0].encode("two")) for encoder in encoders} == {"two"}


@pytest.mark.parametrize("texts", [[], ["fine", None], ["\ud800"], "one string"])
def test_bad_text_leaves_no_file(tmp_path, texts):
    with pytest.raises((DataError, UsageError)):
        get_or_generate_vocab(tmp_path, "v", Tokens(), texts)
    assert not (tmp_path / "v").exists()


def test_max_samples_limits_the_text(tmp_path):
    assert get_or_generate_vocab(tmp_path, "v", Tokens(max_samples=1), ["a", "b"]).entries[3:] == ["a"]


def test_importing_loads_no_heavy_library():
    code = "import sys, shardwright.registry.vocab; print({'numpy', 'pyarrow', 'requests'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
