"""TensorFlow Datasets support: TFDS can read our builds in place, and its builders are problems named "tfds:NAME"."""

from importlib.util import find_spec

from shardwright import registry

PREFIX = "tfds:"


@registry.hookimpl
def after_build(dataset: "registry.Dataset", was_current: bool) -> None:
    """Write the metadata that `tfds.load` needs."""
    from shardwright.plugins.tfds.metadata import write_metadata

    write_metadata(dataset.name, dataset.data_dir, quiet=was_current)


@registry.hookimpl
def after_remove(name: str, data_dir: str) -> None:
    """Delete the metadata of a version that is gone."""
    from shardwright.plugins.tfds.metadata import write_metadata

    write_metadata(name, data_dir, quiet=True)


@registry.hookimpl
def resolve_name(name: str) -> type[registry.Problem] | None:
    """Resolve a name that begins with "tfds:"."""
    if not name.startswith(PREFIX):
        return None
    if find_spec("tensorflow_datasets") is None:
        raise registry.Error(f"{name} needs TFDS. Install it with: pip install tensorflow tensorflow-datasets")
    from shardwright.plugins.tfds.problem import problem_for

    return problem_for(name.removeprefix(PREFIX))
