"""Small builds for the loader's tests, and ways to compare what ranks were given."""

import json

import numpy as np

from shardwright import registry
from support.builds import problem_of


def build_numbers(folder, name, count, first=0, shards=3, **settings):
    """A build whose example n has `n`, and from 1 to 40 `ids` that all equal n + 1."""
    examples = [{"n": n, "ids": [n + 1] * (1 + n * n % 40)} for n in range(first, first + count)]
    features = {"n": registry.Tensor("int64"), "ids": registry.Tensor("int64", (None,))}
    problem = problem_of(examples, name, features=features, splits={"train": shards})
    return problem.generate_data(folder, **settings)


def build_sources(folder):
    """Three splits. The thousands of `n` say which one an example is from."""
    sizes = {"a": 101, "b": 37, "c": 7}
    return {
        name: build_numbers(folder, name, size, 1000 * number)["train"]
        for number, (name, size) in enumerate(sizes.items())
    }


def make_ranks(source, world_size, state=None, **options):
    """A loader for each rank, at a state that has been through JSON."""
    loaders = [registry.Loader(source, rank=rank, world_size=world_size, **options) for rank in range(world_size)]
    for loader in loaders if state else ():
        loader.load_state_dict(json.loads(json.dumps(state)))
    return loaders


def valid_numbers(*batches):
    """The `n` of each valid row, in order."""
    return [
        n for batch in batches for n in np.asarray(batch["n"])[np.asarray(batch.get("valid", True))].ravel().tolist()
    ]


def build_episodes():
    """A split of three nested examples, which have 1, 2 and 3 steps."""
    step = {"action": registry.Tensor("float32", (2,)), "note": registry.Text()}
    features = {"episode": registry.Dict({"id": registry.Text(), "steps": registry.Sequence(step)})}
    examples = [{"episode": {"id": str(n), "steps": [{"action": [n, n], "note": "go"}] * n}} for n in (1, 2, 3)]
    return problem_of(examples, features=features).generate_data(shuffle=False)["train"]
