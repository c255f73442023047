"""`Loader.as_tf_dataset` gives the loader's batches."""

from itertools import islice

import numpy as np
import pytest

from shardwright import registry
from shardwright.registry import Loader, mix
from support.builds import problem_of
from support.loading import build_episodes


@pytest.mark.parametrize("size", [{"batch_size": 8}, {"batch_tokens": 200, "length_of": "ids"}], ids=str)
def test_tf_data_gives_the_same_batches_from_the_current_step(sources, size):
    options = {"rank": 1, "world_size": 2, "epochs": 1, "lengths": True, "source_ids": True, **size}
    expected, loader = list(Loader(mix(sources), **options)), Loader(mix(sources), **options)
    list(islice(loader, 2))
    dataset = loader.as_tf_dataset()
    np.testing.assert_equal(list(islice(dataset.as_numpy_iterator(), 3)), expected[2:5])
    assert loader.step == 5
    np.testing.assert_equal(list(dataset.as_numpy_iterator()), expected[2:])


def test_sizes_that_never_vary_are_static():
    features = {"image": registry.Image(), "box": registry.Tensor("float32", (None, 4)), "name": registry.Text()}
    examples = [{"image": np.zeros((5, 6 + n, 3), np.uint8), "box": [[0.0] * 4] * n, "name": "é"} for n in (1, 2, 3)]
    view = problem_of(examples, features=features).generate_data()["train"]
    dataset = Loader(view, 2, image_size=(4, 7)).as_tf_dataset()
    shapes = {name: spec.shape.as_list() for name, spec in dataset.element_spec.items()}
    assert shapes == {"image": [2, 4, 7, 3], "box": [2, None, 4], "name": [2], "valid": [2]}
    assert len(dataset) == 2
    assert [batch["name"].tolist() for batch in dataset.as_numpy_iterator()] == [["é".encode()] * 2] * 2
    assert len(list(Loader(view, 2, epochs=None, fields=["box"]).as_tf_dataset().take(5))) == 5


def test_nested_features_stay_nested():
    dataset = Loader(build_episodes(), 3, shuffle=False, lengths=True).as_tf_dataset()
    assert dataset.element_spec["episode"]["steps"]["action"].shape.as_list() == [3, None, 2]
    (batch,) = dataset.as_numpy_iterator()
    assert batch["episode"]["steps"]["action"][:, :, 0].tolist() == [[1, 0, 0], [2, 2, 0], [3, 3, 3]]
    assert batch["episode/steps/length"].tolist() == [1, 2, 3]
