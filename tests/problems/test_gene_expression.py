import io

import numpy as np
import pytest

from shardwright import registry
from shardwright.registry.testing import check_problem
from support.images import record_digests
from support.text import built

pytestmark = pytest.mark.full  # It needs the hdf5 extra.


def arrays(seed=0):
    random, made = np.random.RandomState(seed), {}
    for split, rows in (("train", 207), ("valid", 13), ("test", 7)):
        bases = random.randint(0, 5, (rows, 256))
        bases[:, -1] = 0  # T2T fails on a sequence that ends in N.
        made[f"{split}_in"] = np.eye(5, 4, dtype=bool)[bases]
        made[f"{split}_na"] = random.rand(rows, 2) < 0.3
        made[f"{split}_out"] = random.rand(rows, 2, 10).astype(np.float16)
    return made


def hdf5(content):
    import h5py

    output = io.BytesIO()
    with h5py.File(output, "w") as file:
        for name, array in content.items():
            if array is not None:
                file.create_dataset(name, data=array, compression="gzip")
    return output.getvalue()


def shard_sizes(data, split):
    return [shard.examples for shard in data.manifest.splits[split].shards]


def test_a_local_file_is_split_into_even_ranges(tmp_path):
    content = arrays()
    (tmp_path / "own.h5").write_bytes(hdf5(content))
    data = check_problem(registry.get("gene_expression", path=tmp_path / "own.h5"), tmp_path, shuffle=False)
    assert data.splits == {"train": 207, "dev": 13, "test": 7}
    assert (set(shard_sizes(data, "train")), shard_sizes(data, "test")) == ({2, 3}, [1] * 7)
    examples = list(map(data.decode, data.examples()))
    assert np.array_equal([example["targets"] for example in examples], content["train_out"])
    assert np.array_equal([example["targets_mask"] for example in examples], content["train_na"])
    bases = ["".join("ACTG"[row.argmax()] if row.any() else "N" for row in rows) for rows in content["train_in"]]
    assert [example["inputs"].replace(" ", "") for example in examples] == bases


def test_long_rows_are_read_a_few_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "shardwright.problems.gene_expression.BLOCK_SIZE", 1280
    )  # Two rows to a block, and seven to a part.
    content = arrays()
    data = built("genomics_expression_l262k", tmp_path, {"l262k_w128.h5": hdf5(content)}, splits=["test"], shards=None)
    assert np.array_equal([example["targets"] for example in data.examples("test")], content["test_out"])


def test_a_published_file_is_found_under_its_own_name(tmp_path):
    problem = registry.get("gene_expression", assay="gm12878")
    assert built(problem, tmp_path, {"gm12878_l262k_w128.h5": hdf5(arrays())}, splits=["dev"]).splits == {"dev": 13}


@pytest.mark.parametrize(
    ("name", "file", "seed", "from_t2t"),
    [
        ("cage10", "cage10.h5", 0, ["e077eaaf69c2a9e7", "0470577cdee211dc", "80af25c99ac20b05"]),
        ("gm12878", "gm12878.h5", 1, ["4903ac7218eb80b2", "63b01091916cd15e", "e64d5f1abdb0fc42"]),
        ("l262k", "l262k_w128.h5", 2, ["fded099c2c6ed1c8", "2fff0ba7df97ebc7", "ec05e24162af8947"]),
    ],
)
def test_the_records_equal_those_of_t2t(shared, tmp_path, name, file, seed, from_t2t):
    data = built(f"genomics_expression_{name}", tmp_path, {file: hdf5(arrays(seed))}, shards=None)
    assert record_digests(shared, data) == from_t2t
    assert (shard_sizes(data, "train"), shard_sizes(data, "test")) == ([2] * 99 + [9], [0] * 9 + [7])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"valid_na": None}, "has no array valid_na. It has .*valid_in"),
        ({"test_out": np.zeros((6, 2, 10))}, r"must have the shapes .* not \(7, 256, 4\), \(7, 2\), \(6, 2, 10\)"),
        ({"test_out": np.zeros((7, 2, 9))}, r"test split.*\(2, 10\), got \(2, 9\)"),
        ({"test_in": np.ones((7, 256, 4), bool)}, "test_in, row 0: position 0 has several bases"),
    ],
)
def test_errors_name_their_cause(tmp_path, change, message):
    with pytest.raises(registry.DataError, match=message):
        built("gene_expression", tmp_path, {"cage10.h5": hdf5(arrays() | change)}, splits=["dev", "test"])


@pytest.mark.parametrize("length", [0, 5, 20_000])
def test_a_truncated_file_is_named(tmp_path, length):
    with pytest.raises(registry.DataError, match=r"cage10\.h5 cannot be read as HDF5"):
        built("gene_expression", tmp_path, {"cage10.h5": hdf5(arrays())[:length]})
