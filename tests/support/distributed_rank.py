"""One rank of a torch.distributed run: distributed_rank.py DATA_DIR FOLDER WORLD_SIZE WORKERS STEPS RANK

It resumes from FOLDER/state.json if that exists. Rank 0 saves the state there, and the global batches beside it.
"""

import json
import sys
from itertools import islice
from pathlib import Path

from shardwright import registry


def make_loader(data_dir):
    sources = {name: registry.load(name, data_dir)["train"] for name in "abc"}
    mixture = registry.mix(sources, weights={"a": 0.5, "b": 0.35, "c": 0.15})
    return registry.Loader(mixture, 12, seed=7, map=lambda example, rng: example | {"noise": rng.random()})


def run(data_dir, folder, world_size, workers, steps, rank):
    import torch
    from torch import distributed

    def gather(tensor):
        parts = [torch.empty_like(tensor) for _ in range(world_size)]
        distributed.all_gather(parts, tensor)
        return torch.cat(parts).tolist()

    meeting = (folder / f"meeting-{world_size}").as_uri()
    distributed.init_process_group("gloo", init_method=meeting, rank=rank, world_size=world_size)
    loader, state = make_loader(data_dir), folder / "state.json"
    if state.exists():
        loader.load_state_dict(json.loads(state.read_text()))
    batches = [{name: gather(batch[name]) for name in ("n", "noise")} for batch in islice(loader.torch(workers), steps)]
    if rank == 0:
        state.write_text(json.dumps(loader.state_dict()))
        (folder / "batches.json").write_text(json.dumps(batches))
    distributed.destroy_process_group()


if __name__ == "__main__":
    run(sys.argv[1], Path(sys.argv[2]), *map(int, sys.argv[3:]))
