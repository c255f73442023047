"""A split is a sequence, in the order of `examples`."""

import dataclasses
import fnmatch
import hashlib
import multiprocessing
import os
import pickle
import random
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardwright import registry
from shardwright.registry import DataError, Label, Tensor, Text, UsageError
from shardwright.registry.dataset.manifest import Split
from shardwright.registry.dataset.positions import Positions
from support import every_feature, releases
from support.builds import column, contents, numbers, problem_of
from support.inspecting import run

FRAME = 16 + len(registry.serialize_example({"n": 0}))


def values(view):
    return [int(example["n"]) for example in view]


@pytest.fixture
def data(tmp_path):
    return problem_of(numbers(100), splits={"train": 7}, shuffle=False).generate_data(tmp_path / "data")


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize(("count", "shards"), [(50, 1), (50, 7), (3, 5)])
def test_example_i_is_the_ith_of_examples(tmp_path, shuffle, count, shards):
    data = problem_of(numbers(count), splits={"train": shards}, shuffle=shuffle).generate_data(tmp_path)
    train, wanted = data["train"], column(data)
    assert values(train) == [train[i]["n"] for i in range(len(train))] == wanted
    assert train[-1] == train[np.int32(count - 1)] == {"n": wanted[-1]}
    assert train.take([2, 0, -1, 2])["n"].tolist() == [wanted[i] for i in (2, 0, -1, 2)]
    assert values(train[::-2][1:]) == wanted[::-2][1:]


@given(st.lists(st.integers(0, 9), max_size=6), st.booleans(), st.slices(40))
def test_positions_and_their_shards(counts, is_round_robin, part):
    places = [(shard, record) for shard, count in enumerate(counts) for record in range(count)]
    if is_round_robin:
        places.sort(key=lambda place: place[::-1])
    positions, span = Positions(counts, is_round_robin), range(len(places))[part]
    assert list(map(positions.find, range(len(places)))) == places
    groups = positions.group_by_shard(span)
    assert sorted(index for group in groups for index in group) == list(range(len(span)))
    assert all(len({places[span[index]][0] for index in group}) == 1 for group in groups)


def test_a_shard_of_a_round_robin_is_one_range(data):
    assert data["train"].shard_spans() == [range(first, 100, 7) for first in range(7)]


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("[:10%]", range(10)),
        ("[-2.6%:]", range(97, 100)),
        ("[ 20 : 25% ]", range(20, 25)),
        ("[-3:]", range(97, 100)),
        ("[90:1000]", range(90, 100)),
        ("[:0%]", []),
    ],
)
def test_slices_by_name(data, text, wanted):
    assert values(data["train" + text]) == list(wanted)


def test_bad_indices(data):
    train = data["train"]
    for text in ("train[5]", "train[:101%]", "train[1.5:]", "trian", "trian[:5]", 0):
        with pytest.raises(UsageError, match="train"):
            data[text]
    for read in (lambda: train[100], lambda: train.take([0, -101]), lambda: train[:5][5]):
        with pytest.raises(IndexError, match="examples, so it has no index"):
            read()
    for index in ("n", [1, 2], np.array([1, 2]), 1.0, True):
        with pytest.raises(TypeError, match="take"):
            train[index]
    for indices in ([True, False], [0.5], 3):
        with pytest.raises(UsageError, match="list of integers"):
            train.take(indices)
    assert "train" in data and "dev" not in data


def test_tables_batches_and_lengths(tmp_path):
    features = {
        "text": Text(),
        "label": Label(["no", "yes"]),
        "ids": Tensor("int32", (None,)),
        "grid": Tensor("float32", (None, None)),
    }
    rows = [{"text": f"<b>{n}", "label": n % 2, "ids": [7] * n, "grid": [[0.5] * (n + 1)] * 2} for n in range(9)]
    train = problem_of(rows, features=features, shuffle=False, splits={"train": 2}).generate_data(tmp_path)["train"]
    assert train.to_arrow().to_pylist() == rows
    assert train[:0].to_arrow().schema == train.to_arrow().schema
    assert train[2:4].to_arrow(["label", "ids"]).to_pydict() == {"label": [0, 1], "ids": [[7, 7], [7, 7, 7]]}
    assert train.take([1, 2], "ids", padding={"ids": -1})["ids"].tolist() == [[7, -1], [7, 7]]
    assert train[1:].lengths([7, 0, 3], ["ids"]).tolist() == [8, 1, 4]
    page = train._repr_html_()
    assert "&lt;b&gt;1" in page and ">yes<" in page and "and 4 more" in page


def test_the_repr_is_the_same_wherever_the_build_is(data, tmp_path):
    moved = registry.load("toy", shutil.copytree(data.data_dir, tmp_path / "moved"))
    assert repr(moved["train"][5:9]) == f"<SplitView toy/train[5:9], build {data.id}: 4 examples of n>"


def test_a_pickle_is_small_however_many_shards(tmp_path):
    train = problem_of(numbers(60), splits={"train": 60}).generate_data(tmp_path)["train[10:]"]
    wanted = values(train)
    assert len(pickled := pickle.dumps(train)) < 600
    assert values(pickle.loads(pickled)) == wanted


def _read_into(queue, view):
    queue.put(values(view))


@pytest.mark.skipif(sys.platform == "win32", reason="There is no fork")
def test_threads_and_forks_share_few_open_files(data, monkeypatch):
    monkeypatch.setattr("shardwright.registry.dataset.fetch._MAX_OPEN", 2)
    train, indices = data["train"], random.Random(0).choices(range(100), k=1000)
    before = len(os.listdir("/dev/fd"))
    with ThreadPoolExecutor(8) as pool:
        assert values(pool.map(train.__getitem__, indices)) == indices
    assert len(os.listdir("/dev/fd")) <= before + 2
    context = multiprocessing.get_context("fork")
    child = context.Process(target=_read_into, args=(queue := context.Queue(), train))
    child.start()
    assert values(train) == queue.get(timeout=60) == list(range(100))
    child.join()


def test_a_new_build_lists_its_index_and_needs_no_other(data):
    assert list(data.manifest.files) == ["toy.train.index"]
    assert not fnmatch.filter(data.manifest.files, "toy-train*")
    assert len(values(data["train"])) == 100
    assert not list(Path(os.environ["SHARDWRIGHT_TMP_DIR"]).glob("indexes/*"))


@pytest.mark.parametrize("name", releases.COMMANDS)
def test_a_released_build_is_indexed_outside_its_folder(name, tmp_path):
    folder = releases.copy_released(tmp_path) / "data"
    before, data = contents(folder), registry.load(name, folder)
    np.testing.assert_equal(list(data["train"]), list(data.examples("train")))
    assert contents(folder) == before


@pytest.mark.parametrize("content", [None, b"", b"\1" * 2000])
def test_a_lost_or_foreign_index_is_made_again(data, content):
    index = Path(data.locate("toy.train.index"))
    index.unlink() if content is None else index.write_bytes(content)
    assert values(data["train"]) == list(range(100))


@pytest.mark.parametrize("at", range(0, FRAME, 3))
def test_damage_names_its_file_and_offset(data, at):
    path = Path(data.files("train")[1])
    content = bytearray(path.read_bytes())
    content[4 * FRAME + at] ^= 1
    path.write_bytes(content)
    train = data["train"]
    assert train[22] == {"n": 22}
    for read in (lambda: train[29], lambda: train.take([0, 29]), lambda: train.take(range(99, 0, -2)), train.to_arrow):
        with pytest.raises(DataError, match=f"{path.name}, offset {4 * FRAME}: .* fails its CRC"):
            read()


@pytest.mark.parametrize("at", [8, 9, 15])
def test_a_damaged_index_gives_no_wrong_record(data, at):
    path = Path(data.locate("toy.train.index"))
    content = bytearray(path.read_bytes())
    content[at] ^= 0x80
    path.write_bytes(content)
    for index in (0, 7):
        with pytest.raises(DataError, match="index"):
            data["train"][index]


@pytest.mark.full
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_pytorch_takes_it_as_it_is(data, start):
    from torch.utils.data import DataLoader, DistributedSampler

    train, seen = data["train"], []
    for rank in range(2):
        sampler = DistributedSampler(train, 2, rank, seed=1)
        loader = DataLoader(train, 8, sampler=sampler, num_workers=1, multiprocessing_context=start)
        seen += (own := [n for batch in loader for n in batch["n"].tolist()])
        assert own == list(sampler)
    assert sorted(seen) == list(range(100))


@pytest.mark.full
def test_grain_takes_it_as_it_is_and_resumes(data):
    import grain

    shuffled = grain.MapDataset.source(data["train"]).shuffle(0).batch(4).to_iter_dataset()
    assert sorted(n for batch in shuffled for n in batch["n"].tolist()) == list(range(100))

    def start():
        sampler = grain.samplers.IndexSampler(100, grain.sharding.NoSharding(), shuffle=True, num_epochs=1, seed=0)
        return iter(grain.DataLoader(data_source=registry.load("toy", data.data_dir)["train"], sampler=sampler))

    first, second = start(), start()
    seen = values(next(first) for _ in range(30))
    second.set_state(first.get_state())
    assert sorted(seen + values(second)) == list(range(100))


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_show_index(tmp_path, compression):
    data = problem_of(numbers(30), splits={"train": 4}).generate_data(tmp_path, compression=compression)
    show, wanted = partial(run, "show", "toy", "--data-dir", tmp_path), column(data)
    assert show("--index", 17, "--json").lines == [{"n": wanted[17]}]
    assert show("--index", -2, "-n", 5, "--json").lines == [{"n": n} for n in wanted[-2:]]
    assert "toy, train: index 29 of 30" in show("--index", -1).out
    assert "has 30 examples in train, so it has no index 30" in show("--index", 30, code=2).err
    assert run("show", data.files("train")[0], "--index", 3, "--json").lines == [{"n": wanted[3]}]
    assert "no index 8" in run("show", data.files("train")[0], "--index", 8, code=2).err


def test_verify_checks_the_index(data):
    verify = partial(run, "verify", "toy", "--data-dir", data.data_dir, "--json")
    assert verify().json["ok"]
    index, manifest = Path(data.locate("toy.train.index")), Path(data.data_dir, "toy.manifest.json")
    index.write_bytes(b"\1" + index.read_bytes()[1:])
    assert [fault["reason"] for fault in verify(code=1).json["faults"]] == ["it has changed since the build"]
    files = {index.name: {"sha256": hashlib.sha256(index.read_bytes()).hexdigest()}}
    manifest.write_bytes(dataclasses.replace(data.manifest, files=files).to_bytes())
    assert "offsets of toy-train-00000" in verify(code=1).json["faults"][0]["reason"]

    manifest.write_bytes(dataclasses.replace(data.manifest, files={}).to_bytes())
    assert registry.load("toy", data.data_dir)["train"][0] == {"n": 0}
    (made,) = Path(os.environ["SHARDWRIGHT_TMP_DIR"]).glob("indexes/*.index")
    assert verify().json["ok"] and made.exists()
    made.write_bytes(b"\1" + made.read_bytes()[1:])
    assert verify().json["ok"] and not made.exists()


@pytest.mark.parametrize("shuffle", [False, 10])
def test_shares_and_starts_read_nothing_before_them(tmp_path, shuffle):
    data = problem_of(numbers(100), splits={"train": 1}).generate_data(tmp_path)
    readings = [
        lambda: data.examples(shuffle=shuffle, start=93),
        lambda: data.examples(shuffle=shuffle, share=(3, 4)),
        lambda: data.as_tf_dataset(shuffle=shuffle, share=(3, 4)),
    ]
    wanted = [values(read()) for read in readings]
    assert wanted[0] == values(data.examples(shuffle=shuffle))[93:]
    path = Path(data.files("train")[0])
    path.write_bytes(bytes(70 * FRAME) + path.read_bytes()[70 * FRAME :])
    assert [values(read()) for read in readings] == wanted


@pytest.mark.parametrize("options", [{}, {"shuffle": 9}, {"share": (1, 3)}, {"shuffle": 9, "share": (0, 2)}])
def test_every_start_continues_the_same_order(data, options):
    whole = values(data.examples(**options))
    assert all(values(data.examples(start=start, **options)) == whole[start:] for start in range(len(whole) + 1))


def test_a_seek_distrusts_an_offset_that_is_another_records(tmp_path):
    data = problem_of(numbers(10), splits={"train": 1}, shuffle=False).generate_data(tmp_path)
    index = np.fromfile(data.locate("toy.train.index"), "<u8")
    index[5] -= FRAME
    index.tofile(data.locate("toy.train.index"))
    assert values(data.examples(start=5)) == [5, 6, 7, 8, 9]


def test_tables_of_every_feature_hold_the_examples(tmp_path):
    data = every_feature.build(tmp_path)
    examples, table = list(data.examples()), data["train"].to_arrow()
    np.testing.assert_equal(list(data["train"]), examples)
    assert table.to_pylist() == list(map(as_lists, examples))
    assert data["train"]._repr_html_().count("<tr>") == 1 + min(5, len(examples))


@pytest.mark.full
def test_a_data_frame_of_every_feature_holds_the_examples(tmp_path):
    data = every_feature.build(tmp_path)
    np.testing.assert_equal(data["train"].to_pandas().to_dict("records"), list(data.examples()))
    frame = problem_of(numbers(3)).generate_data(tmp_path, name="numbers")["train"].to_pandas()
    assert frame["n"].dtype == np.int64


def as_lists(value):
    if isinstance(value, dict):
        return {key: as_lists(item) for key, item in value.items()}
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(map(as_lists, value)) if isinstance(value, list) else value


@pytest.mark.skipif(sys.platform == "win32", reason="There are no limits to set")
def test_100_million_examples_in_2000_shards_need_little_memory_and_few_files(tmp_path):
    problem = problem_of([registry.Batch({"n": np.arange(50_000)})], features={"n": Tensor()}, splits={"train": 1})
    one = problem.generate_data(tmp_path, name="one")
    shards = [dataclasses.replace(one.manifest.shards[0], file=f"toy-train-{n:05d}-of-02000") for n in range(2000)]
    for shard in shards:
        os.link(one.files("train")[0], tmp_path / shard.file)
    manifest = dataclasses.replace(one.manifest, name="toy", splits={"train": Split(shards)}, files={})
    (tmp_path / "toy.manifest.json").write_bytes(manifest.to_bytes())
    code = """if True:
        import resource, sys, tracemalloc
        resource.setrlimit(resource.RLIMIT_NOFILE, (48, 48))
        import numpy as np
        from shardwright import registry
        indices = np.random.default_rng(0).integers(10**8, size=3000)
        wanted = registry.load("one", sys.argv[1])["train"].take(indices % 50_000)["n"]
        registry.load("toy", sys.argv[1])["train"][0]
        tracemalloc.start()
        train = registry.load("toy", sys.argv[1])["train"]
        assert len(train) == 10**8 and (train.take(indices)["n"] == wanted).all()
        assert tracemalloc.get_traced_memory()[1] < 10 * 2**20
    """
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True)


def test_commands_take_neither_an_index_nor_a_kept_build_for_a_folders_shards(data):
    kept = data.tag("kept")
    for folder in (data.data_dir, kept.data_dir):
        assert run("verify", folder, "--json").json["examples"] == 100
