"""Serialised records to tensors."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from shardwright.registry._util.lazy import np, tf
from shardwright.registry.dataset.streaming.values import stored_defaults
from shardwright.registry.errors import UsageError, short_repr
from shardwright.registry.features import Feature, Image, Key, Sparse
from shardwright.registry.features.plain import has_read_tf, plain_tensor
from shardwright.registry.records.columns import Array
from shardwright.registry.records.example import DTYPES

_TF_TYPES = {"int64": "int64", "float": "float32", "bytes": "string"}


def feature_spec(features: Mapping[str, Feature]) -> dict[str, Any]:
    sparse = {name: feature for name, feature in features.items() if isinstance(feature, Sparse)}
    spec = key_spec({name: feature for name, feature in features.items() if name not in sparse})
    for name, feature in sparse.items():
        indices, values = keys = feature.keys(name)
        spec[name] = tf.io.SparseFeature(indices, values, _TF_TYPES[keys[values].kind], feature.size, True)
    return spec


def key_spec(features: Mapping[str, Feature]) -> dict[str, Any]:
    defaults = stored_defaults(features)
    return {
        key: _spec(wire, defaults.get(key), feature)
        for name, feature in features.items()
        for key, wire in feature.keys(name).items()
    }


def _spec(wire: Key, default: Array | None, feature: Feature) -> Any:
    dtype = tf.as_dtype(_TF_TYPES[wire.kind])
    shape: Any = wire.shape
    if None in shape:
        padding = None if wire.kind == "bytes" else feature.padding
        return tf.io.FixedLenSequenceFeature(shape[1:], dtype, allow_missing=True, default_value=padding)
    return tf.io.FixedLenFeature(shape, dtype, None if default is None else default.reshape(shape).tolist())


def tensor_reader(
    features: Mapping[str, Feature], sample: Callable[[], Mapping[str, Any]]
) -> Callable[[Mapping[str, Any]], dict[str, Any]]:
    """A function from parsed keys to values. A `sample` shows the type and rank of what has no `read_tf`."""
    readers: dict[str, Callable[[Mapping[str, Any]], Any]] = {}
    for name, feature in features.items():
        if has_read_tf(feature):
            readers[name] = partial(feature.read_tf, name)
        else:
            readers[name] = partial(_through_numpy, name, feature, _as_array(name, feature, sample()[name]))
    return lambda parsed: {name: read(parsed) for name, read in readers.items()}


def batch_reader(features: Mapping[str, Feature]) -> Callable[[Mapping[str, Any]], dict[str, Any]] | None:
    """As `tensor_reader`, for a parsed batch; None unless each feature is plain or an image of a fixed shape."""
    readers: dict[str, Callable[[Mapping[str, Any]], Any]] = {}
    for name, feature in features.items():
        if plain_tensor(feature):
            readers[name] = partial(feature.read_tf, name)
        elif type(feature) is Image and None not in feature.shape:
            readers[name] = partial(_images, name, feature)
        else:
            return None
    return lambda parsed: {name: read(parsed) for name, read in readers.items()}


def _images(name: str, feature: Image, parsed: Mapping[str, Any]) -> Any:
    files = {key: parsed[key] for key in feature.keys(name) if key.endswith("/encoded")}
    return tf.map_fn(lambda file: feature.read_tf(name, file), files, fn_output_signature=tf.uint8)


def _through_numpy(name: str, feature: Feature, sample: Array, parsed: Mapping[str, Any]) -> Any:
    keys = feature.keys(name)

    def read(*values: Array) -> Array:
        stored = {key: np.array(v, DTYPES[wire.kind]) for (key, wire), v in zip(keys.items(), values, strict=True)}
        return _as_array(name, feature, feature.read(name, stored))

    dtype = tf.string if sample.dtype == object else tf.as_dtype(sample.dtype)
    value = tf.numpy_function(read, [tf.reshape(parsed[key], [-1]) for key in keys], dtype, stateful=False)
    return tf.ensure_shape(value, [None] * sample.ndim)


def _as_array(name: str, feature: Feature, value: Any) -> Array:
    array = np.asarray(value)
    if array.dtype.kind in "biufc":
        return array
    array = np.array(value, object)
    if not all(isinstance(item, str | bytes) for item in array.flat):
        raise UsageError(
            f"The feature {name!r} reads as {short_repr(value)}, which is no tensor. "
            f"Give {type(feature).__name__} a method read_tf(name, parsed)."
        )
    return array


def resized(image: Any, size: tuple[int, int], to_rgb: bool) -> Any:
    if to_rgb:
        channels = tf.cond(tf.shape(image)[-1] < 3, lambda: tf.constant([0, 0, 0]), lambda: tf.constant([0, 1, 2]))
        image = tf.ensure_shape(tf.gather(image, channels, axis=-1), (None, None, 3))
    return tf.saturate_cast(tf.round(tf.image.resize(image, size, antialias=True)), tf.uint8)
