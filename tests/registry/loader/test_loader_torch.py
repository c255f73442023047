"""`Loader.torch`, with worker processes and with torch.distributed."""

import json
import os
import random
import subprocess
import sys
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

from shardwright.registry import DataError, Loader, UsageError, mix
from support import distributed_rank
from support.loading import build_episodes, build_numbers, valid_numbers

pytestmark = pytest.mark.full


def as_lists(batches):
    return [{name: value if isinstance(value, list) else value.tolist() for name, value in b.items()} for b in batches]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"num_workers": 2, "multiprocessing_context": "fork"},
        {"num_workers": 1, "multiprocessing_context": "spawn", "persistent_workers": True},
    ],
    ids=["no workers", "fork", "spawn"],
)
@pytest.mark.parametrize("size", [{"batch_size": 16}, {"batch_tokens": 300, "length_of": "ids"}], ids=str)
def test_workers_change_neither_the_batches_nor_the_state(sources, options, size):
    import torch

    def make():
        return Loader(mix(sources), epochs=1, map=lambda e, rng: e | {"noise": rng.random(), "s": str(e["n"])}, **size)

    plain, tensors = make(), make().torch(**options)
    random_state = torch.get_rng_state()
    first = list(islice(tensors, 3))
    assert first[0]["ids"].dtype == torch.int64 and first[0]["valid"].dtype == torch.bool
    assert as_lists(first) == as_lists(islice(plain, 3))
    assert tensors.state_dict() == plain.state_dict()
    assert as_lists(tensors) == as_lists(plain)
    assert torch.equal(torch.get_rng_state(), random_state)


def test_nested_numbers_become_tensors_and_strings_lists():
    import torch

    (batch,) = Loader(build_episodes(), 3, shuffle=False).torch()
    assert batch["episode"]["id"] == ["1", "2", "3"]
    assert batch["episode"]["steps"]["note"][1] == ["go", "go", ""]
    assert torch.equal(batch["episode"]["steps"]["action"][2], torch.full((3, 2), 3.0))


def test_an_error_in_a_worker_keeps_its_class(tmp_path):
    data = build_numbers(tmp_path, "d", 9, shards=1)
    shard = Path(data.files("train")[0])
    shard.write_bytes(shard.read_bytes()[:-1] + b"?")
    with pytest.raises(DataError, match=f"{shard.name}, offset"):
        list(Loader(data["train"], 9).torch(num_workers=1))


def test_workers_draw_other_global_numbers_for_each_seed_rank_and_restart(sources):
    import torch

    def noise(_):
        return {"torch": torch.rand(()).item(), "python": random.random()}

    def draw(seed=0, rank=0, step=0):
        loader = Loader(sources["a"], 2, seed=seed, rank=rank, world_size=2, map=noise)
        list(islice(loader, step))
        batch = next(iter(loader.torch(num_workers=1)))
        return batch["torch"].item(), batch["python"].item()

    assert draw() == draw()
    assert len({*draw(), *draw(seed=1), *draw(rank=1), *draw(step=1)}) == 8


def test_a_map_that_raises_stop_iteration_does_not_end_the_run_quietly(sources):
    with pytest.raises(RuntimeError, match="map function raised StopIteration"):
        list(Loader(sources["a"], 4, map=lambda _: next(iter(()))).torch())


def test_options_that_would_reorder_are_refused(sources):
    with pytest.raises(UsageError, match="takes no in_order"):
        Loader(sources["a"], 4).torch(in_order=False)


def test_a_distributed_run_resumes_on_other_ranks_and_workers(sources, tmp_path):
    data_dir, stop = sources["a"].dataset.data_dir, random.Random(0).randrange(5, 15)
    environment = os.environ | {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}

    def run(world_size, workers, steps):
        command = [sys.executable, distributed_rank.__file__, data_dir, tmp_path, world_size, workers, steps]
        ranks = [subprocess.Popen([*map(str, command), str(rank)], env=environment) for rank in range(world_size)]
        try:
            assert [rank.wait(240) for rank in ranks] == [0] * world_size
        finally:
            for rank in ranks:
                rank.kill()
        return json.loads((tmp_path / "batches.json").read_text())

    batches = run(world_size=2, workers=2, steps=stop) + run(world_size=3, workers=1, steps=20 - stop)
    undisturbed = list(islice(distributed_rank.make_loader(data_dir), 20))
    assert [batch["n"] for batch in batches] == [valid_numbers(batch) for batch in undisturbed]
    np.testing.assert_equal([batch["noise"] for batch in batches], [batch["noise"] for batch in undisturbed])
