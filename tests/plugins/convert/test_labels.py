import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shardwright.registry import Label


def ids(convert, split="train"):
    return [example["y"].tolist() for example in convert.data.examples(split)]


def test_a_label_that_only_test_has_gets_a_warning_and_a_flag(convert):
    files = {"train.csv": "x,y\n5,0\n6,1\n", "test.csv": "x,y\n7,-1\n"}
    convert(files, "--label", "y")
    assert ids(convert) == [1, 2] and convert.err.count("--unlabelled -1") == 1
    convert(files, "--label", "y", "--unlabelled", "-1")
    assert (ids(convert), ids(convert, "test")) == ([0, 1], [-1])
    assert convert.data.features["y"] == Label(["0", "1"], default=-1) and "--unlabelled" not in convert.err
    assert "needs a label" in convert.fails(files, "--unlabelled", "-1")


@pytest.mark.parametrize("test", ['{"x": 1}', '{"x": 1, "y": null}', '{"x": 1, "y": " "}'])
def test_a_blank_or_absent_label_can_be_kept(convert, test):
    files = {"train.jsonl": f'{test}\n{{"x": 1, "y": "b"}}\n{{"x": 1, "y": "a"}}\n', "test.jsonl": test}
    convert(files, "--label", "y", "--unlabelled", "")
    assert (ids(convert), ids(convert, "test")) == ([-1, 1, 0], [-1])


def test_a_list_of_labels_can_be_unlabelled(convert):
    convert({"a.jsonl": '{"y": ["b", "a"]}\n{"y": ["?"]}\n'}, "--label", "y", "--unlabelled", "?")
    assert ids(convert) == [[1, 0], [-1]]


def test_an_ordered_categorical_keeps_its_ids_and_names_the_flag_for_its_order(convert):
    sizes = pa.DictionaryArray.from_arrays([0, 2], ["small", "medium", "x, large"], ordered=True)
    pq.write_table(pa.table({"y": sizes, "__index_level_0__": [4, 9]}), "a.parquet")
    assert convert({}, "a.parquet", "--label", "y")[1] == {"y": "x, large", "__index_level_0__": 9}
    assert ids(convert) == [0, 1]
    assert """--label-names 'y=small,medium,"x, large"'""" in convert.err and "index of a pandas" in convert.err
    convert.run("a.parquet", "--label-names", 'y=small,medium,"x, large"')
    assert ids(convert) == [0, 2] and "--label-names" not in convert.err


def test_a_label_outside_the_given_names_is_a_bad_row(convert):
    files = {"a.csv": "x,y\n1,b\n2,c\n3,a\n"}
    assert "line 3: 'y' is 'c', which is not one of b, a" in convert.fails(files, "--label-names", "y=b,a")
    convert(files, "--label-names", "y=b,a", "--on-error", "skip")
    assert ids(convert) == [0, 1]
    assert "distinct" in convert.fails(files, "--label-names", "y=a,a")


@pytest.mark.parametrize(("flag", "hint"), [("--tokenize", "--chat messages"), ("--label", "messages/content")])
def test_a_chat_is_not_called_missing(convert, flag, hint):
    files = {"chat.jsonl": '{"messages": [{"role": "user", "content": "Hi"}]}\n' * 2}
    message = convert.fails(files, flag, "messages")
    assert hint in message and "missing" not in message
