import random

import numpy as np
import pytest

from shardwright import registry
from shardwright.registry import Bytes, Ids, Tensor, Text, Tokens
from shardwright.registry.build.pipeline import pack
from support.builds import problem_of

TEXTS = ["".join(random.Random(n).choices("abcdef", k=random.Random(-n).randrange(1, 25))) for n in range(200)]


def ids_of(text):
    return [byte + 2 for byte in text.encode()] + [1]


def test_pack_cuts_each_shard_into_exact_rows_and_counts_the_tails():
    problem = problem_of([{"text": text} for text in TEXTS], features={"text": Text(Bytes())})
    data = problem.generate_data(pack=32, shards=2, shuffle=False)
    streams = [[id_ for text in TEXTS[shard::2] for id_ in ids_of(text)] for shard in (0, 1)]
    for file, stream in zip(data.files("train"), streams, strict=True):
        rows = [registry.parse_example(record)["text"].tolist() for record in registry.read_records(file)]
        assert rows == [stream[at : at + 32] for at in range(0, len(stream) - 31, 32)]
    dropped = sum(len(stream) % 32 for stream in streams)
    assert data.manifest.splits["train"].tokens == {"dropped": dropped, "stored": sum(map(len, streams)) - dropped}


def test_packed_pairs_fit_their_rows_and_unpack_to_the_examples():
    pairs = list(zip(TEXTS, reversed(TEXTS), strict=True))
    features = dict.fromkeys(("inputs", "targets"), Text(Bytes()))
    problem = problem_of([{"inputs": a, "targets": b} for a, b in pairs], features=features, packed_length=64)
    rows, found = list(problem.generate_data().examples()), []
    for row in rows:
        assert max(len(row["inputs"]), len(row["targets"])) <= 64
        for number in np.unique(row["inputs_segmentation"]):
            own = {side: row[f"{side}_segmentation"] == number for side in features}
            found.append([row[side][own[side]].tolist() for side in features])
            assert row["inputs_position"][own["inputs"]].tolist() == list(range(own["inputs"].sum()))
    assert sorted(found) == sorted([ids_of(a), ids_of(b)] for a, b in pairs)
    assert len(rows) < len(pairs) / 3


def test_too_little_text_for_one_row_is_an_error():
    with pytest.raises(registry.DataError, match="3 ids short of a row"):
        problem_of([{"text": "ab"}], features={"text": Text(Bytes())}).generate_data(pack=2048)


@pytest.mark.parametrize("raw_ids", [False, True])
def test_pack_stores_what_protobuf_would_for_ids_of_any_width(raw_ids, tmp_path, monkeypatch):
    monkeypatch.setattr(pack, "_SLICE_BYTES", 200)
    dice = random.Random(0)
    (tmp_path / "words.tokens").write_text("".join(f"w{n}\n" for n in range(17_000)))
    lists = [[dice.randrange(dice.choice([128, 17_000])) for _ in range(dice.randrange(30))] for _ in range(200)]
    features = {"a": Tensor(default=7), "ids": Ids(Tokens(filename="words.tokens")), "z": Text()}
    problem = problem_of([{"a": 1, "ids": ids, "z": "ids"} for ids in lists], features=features)
    data = problem.generate_data(tmp_path, pack=100, shuffle=False, raw_ids=raw_ids, workers=1)
    stream = [id_ for ids in lists for id_ in ids]
    rows = [np.array(stream[at : at + 100], "<u2") for at in range(0, len(stream) - 99, 100)]
    expected = [registry.serialize_example({"a": 7, "ids": row.tobytes() if raw_ids else row.tolist()}) for row in rows]
    assert list(registry.read_records(data.files("train")[0])) == expected
    assert data.manifest.splits["train"].tokens["dropped"] == len(stream) % 100


@pytest.mark.parametrize("default", [None, [1]])
def test_packed_length_says_how_to_keep_a_mask(default, caplog):
    features = {"text": Text(Bytes()), "mask": Tensor("int64", (None,), default=default)}
    features["inputs"] = Tensor("int64", (None,), default=[0])
    problem_of([{"text": "a", "mask": [1, 1]}], features=features, packed_length=8).generate_data()
    assert "leave out mask. To keep a value for each id, such as a mask, use --pack-examples" in caplog.text


@pytest.mark.parametrize(("packing", "duplicates"), [({}, 0), ({"pack": 4}, 2), ({"pack_examples": 4}, 1)])
def test_dedupe_compares_what_is_stored(packing, duplicates):
    examples = [{"text": "abc", "weights": [1, 1, 1, last], "id": n} for n, last in enumerate([0, 0, 1])]
    features = {"text": Text(Bytes()), "weights": Tensor("int64", (None,)), "id": Tensor(default=0)}
    split = problem_of(examples, features=features).generate_data(dedupe=True, **packing).manifest.splits["train"]
    assert (split.examples, split.skipped.get("duplicate", 0)) == (3 - duplicates, duplicates)
