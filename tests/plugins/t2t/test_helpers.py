"""T2T's helpers, called directly. The expected values are what T2T 1.15.7 gave."""

import io
import tarfile

import numpy as np
import pytest

from shardwright import registry
from shardwright.plugins.t2t.api import datasets, generator_utils, image_utils, text_encoder, tokenizer, translate
from shardwright.plugins.t2t.tf1 import gfile, python_io

TEXT = "\ufeff a b \r\nc\rd\n\ne\tf\nlast"


@pytest.fixture
def file(tmp_path):
    def write(name, text):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return str(tmp_path / name)

    return write


def test_gfile_deletes_carriage_returns_only_by_line(file):
    path = file("a", TEXT)
    with gfile.GFile(path) as whole, gfile.GFile(path, "rb") as binary:
        assert whole.read() == TEXT
        assert binary.readlines() == [b"\xef\xbb\xbf a b \n", b"cd\n", b"\n", b"e\tf\n", b"last"]
    with pytest.raises(registry.DataError, match="b, line 2, is not UTF-8"):
        list(gfile.lines(file("b", b"fine\n\xe9\n")))


@pytest.mark.parametrize("root", ["", "memory://t2t-gfile"])
def test_gfile_folders(tmp_path, root):
    root = root or str(tmp_path)
    gfile.MakeDirs(f"{root}/in/deep")
    with gfile.GFile(f"{root}/in/deep/b", "w") as output:
        output.write("é")
    gfile.Copy(f"{root}/in/deep/b", f"{root}/in/c")
    with pytest.raises(FileExistsError):
        gfile.Rename(f"{root}/in/c", f"{root}/in/deep/b")
    gfile.Rename(f"{root}/in/c", f"{root}/in/a")
    assert list(gfile.Walk(f"{root}/in")) == [(f"{root}/in", ["deep"], ["a"]), (f"{root}/in/deep", [], ["b"])]
    assert [list(gfile.lines(path)) for path in gfile.Glob(f"{root}/in/*/b")] == [["é"]]
    assert gfile.Stat(f"{root}/in/a").length == 2
    gfile.DeleteRecursively(f"{root}/in/deep")
    assert gfile.ListDirectory(f"{root}/in") == ["a"]


def test_record_writer_commits_when_collected_but_not_on_error(tmp_path):
    python_io.TFRecordWriter(tmp_path / "a", python_io.TFRecordOptions("GZIP")).write(b"record")
    assert (tmp_path / "a").read_bytes()[:2] == b"\x1f\x8b"
    with pytest.raises(ZeroDivisionError), python_io.TFRecordWriter(tmp_path / "a") as writer:
        writer.write(bytes(1 // 0))
    assert list(python_io.tf_record_iterator(tmp_path / "a")) == [b"record"]


def test_token_counts(file):
    path = file("a", TEXT)
    assert tokenizer.corpus_token_counts(path, 2) == dict.fromkeys(["\ufeff ", "a", "b", "cd"], 1)
    assert set(tokenizer.corpus_token_counts(path, 2, False)) == {"\ufeff ", "a", "b", " \n", "cd", "\n"}
    assert tokenizer.corpus_token_counts(path, 0, False)["\r"] == 1
    assert tokenizer.vocab_token_counts(file("v", '"a",3\nb,c,4\nbad\n'), 0) == {'"a"': 3, "b,c": 4}


def test_token_encoder(file):
    path = file("v", "<pad>\n<EOS>\n a \nb c\n\na\nUNK\n")
    encoder = text_encoder.TokenTextEncoder(path, reverse=True, replace_oov="UNK")
    assert (encoder.vocab_size, encoder.encode("a zz")) == (7, [6, 5])
    assert encoder.decode([0, 5, 99, 1], True) == "<EOS> ID_99 a <pad>"
    with pytest.raises(KeyError, match="'zz' is not in the vocabulary"):
        text_encoder.TokenTextEncoder(path).encode("zz")


def test_other_encoders():
    assert text_encoder.TextEncoder().decode([0, 1, 5, 1], True) == "<pad> <EOS> 3"
    assert text_encoder.ByteTextEncoder().decode_list([0, 99, 200]) == [b"<pad>", b"a", b"\xc6"]
    labels = text_encoder.ClassLabelEncoder(["a", "b"])
    assert (labels.encode("b"), labels.decode(np.array([1]))) == (1, "b")
    subwords = text_encoder.SubwordTextEncoder.build_from_generator(["hello world a_b", "hello"], 40)
    assert (subwords.encode(b"hello"), subwords.decode([2, 999, 1])) == ([2], "hello<EOS>")
    assert subwords.decode_list([0, 2, 999]) == ["<pad>_", "hello_", ""]


def test_to_example_accepts_the_t2t_keyword():
    assert generator_utils.to_example(dictionary={"n": [1]}).SerializeToString() == registry.serialize_example({"n": 1})


def test_overriding_an_unsupported_hook_is_an_error():
    class Encoder(text_encoder.SubwordTextEncoder):
        def _token_to_subtoken_ids(self, token):
            return []

    class Reviews(datasets.SentimentIMDB):
        URL = "elsewhere"

    for cls, name in [(Encoder, "_token_to_subtoken_ids"), (Reviews, "URL")]:
        with pytest.raises(registry.Error, match=f"{name}, which {cls.__name__} overrides"):
            cls()


def test_existing_shards_are_kept_and_an_incomplete_set_is_an_error(tmp_path):
    paths = generator_utils.train_data_filenames("a-unshuffled", str(tmp_path), 2)
    for value in (1, 2):
        generator_utils.generate_files([{"n": [value]}] * 2, paths)
        generator_utils.shuffle_dataset(paths)
    assert generator_utils.read_records(tmp_path / "a-train-00001-of-00002") == [registry.serialize_example({"n": 1})]
    (tmp_path / "a-train-00001-of-00002").unlink()
    with pytest.raises(registry.Error, match=r"incomplete: missing .*00001-of-00002"):
        generator_utils.generate_files([{"n": [3]}], paths)


def test_compiled_files_are_refreshed_unless_t2t_wrote_them(tmp_path, file):
    def compiled(name):
        stem = translate.compile_data(str(tmp_path), [["dummy", ("a", "b")]], name)
        return list(gfile.lines(stem + ".lang1"))

    file("a", "one\n"), file("b", "eins\n"), file("t2ts.lang1", "kept\n"), file("t2ts.lang2", "kept\n")
    assert compiled("ours") == ["one\n"]
    file("a", "another\n")
    assert (compiled("ours"), compiled("t2ts")) == (["another\n"], ["kept\n"])
    (tmp_path / "a").unlink()
    with pytest.raises(registry.DataError, match="'dummy' is not an archive"):
        compiled("new")


def test_no_member_is_extracted_outside_tmp_dir(tmp_path):
    (tmp_path / "tmp").mkdir()
    with tarfile.open(tmp_path / "tmp/corpus.tgz", "w:gz") as archive:
        archive.addfile(tarfile.TarInfo("../a"), io.BytesIO())
    with pytest.raises(registry.DataError):
        translate.compile_data(str(tmp_path / "tmp"), [["corpus.tgz", ("../a", "../a")]], "out")
    assert not (tmp_path / "a").exists()


@pytest.mark.parametrize(("image", "message"), [(np.zeros((2, 2)), "shape"), (np.full((2, 2, 1), 256), "0..255")])
def test_invalid_pixels_are_rejected(image, message):
    with pytest.raises(registry.DataError, match=message):
        list(image_utils.image_generator([image], [0]))
