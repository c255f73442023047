"""Converting one tf.Example to and from a dict."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import Any

from shardwright.registry._util.lazy import np, tf
from shardwright.registry.errors import DataError, short_repr
from shardwright.registry.records.columns import Array, Kind
from shardwright.registry.records.serialize import serialize_batch
from shardwright.registry.records.values import KINDS, flatten

_LISTS: dict[str | None, Kind] = {"bytes_list": "bytes", "float_list": "float", "int64_list": "int64"}
STEPS = " (steps)"  # Marks the key of a SequenceExample's feature list.
DTYPES: dict[Kind, str] = {"bytes": "object", "float": "float32", "int64": "int64"}


def serialize_example(example: Mapping[str, Any]) -> bytes:
    """Serialize a dict as a tf.Example, without importing TensorFlow.

    Ints and bools become int64, floats float32, and text UTF-8. Arrays are flattened in row-major order. An empty
    list is int64, unless it is a NumPy array of another type.
    """
    columns = {}
    for key, value in example.items():
        check_key(key)
        try:
            flat = flatten([value])
            kind = KINDS[flat.item_type]
            if flat.item_type == "empty" and isinstance(value, np.ndarray):
                kind = "float" if value.dtype.kind == "f" else "bytes" if value.dtype.kind in "OSUT" else kind
            columns[key] = flat.column(kind)
        except DataError as error:
            raise DataError(f"Feature {key!r}: {error}.") from None
    return bytes(serialize_batch(columns, 1)[0].as_py())


def check_key(key: object) -> None:
    """Raise DataError unless the key is a string."""
    if not isinstance(key, str):
        raise DataError(f"a feature's name must be a string, not {short_repr(key)}")


def to_example(example: Mapping[str, Any]) -> Any:
    """Convert a dict to a `tf.train.Example`, by the rules of `serialize_example`."""
    return tf.train.Example.FromString(serialize_example(example))


def parse_example(record: bytes) -> dict[str, Array]:
    """Parse a tf.Example into flat arrays of int64, float32 or bytes objects. Keys with no type are omitted.

    A tf.SequenceExample gives its context in that way, and each feature list as an object array with an array for each
    step. A list whose key is also in the context is named "KEY (steps)".
    """
    try:
        message = _parse("SequenceExample", record)
    except DataError:  # The second field of an Example, if there is one, may be anything.
        return _arrays(_parse("Example", record).features.feature)
    values = _arrays(message.context.feature)
    if message.HasField("feature_lists"):
        for key, steps in sorted(message.feature_lists.feature_list.items()):
            values[key + STEPS if key in values else key] = np.fromiter(map(_array, steps.feature), object)
    return values


def parse_sequence_example(record: bytes) -> tuple[dict[str, Array], dict[str, list[Array]]]:
    """Parse a tf.SequenceExample into its context and feature lists. An Example parses as having no lists."""
    message = _parse("SequenceExample", record)
    lists = message.feature_lists.feature_list
    return _arrays(message.context.feature), {key: list(map(_array, lists[key].feature)) for key in sorted(lists)}


def kind_of_array(values: Array) -> Kind:
    """Return the Example list type of an array from `parse_example`."""
    return "bytes" if values.dtype == object else "float" if values.dtype.kind == "f" else "int64"


def _arrays(features: Any) -> dict[str, Array]:
    return {key: _array(feature) for key in sorted(features) if (feature := features[key]).WhichOneof("kind")}


def _array(feature: Any) -> Array:
    field = feature.WhichOneof("kind") or "int64_list"
    return np.array(getattr(feature, field).value[:], DTYPES[_LISTS[field]])


def _parse(message: str, record: bytes) -> Any:
    message_class, decode_error = _message_class(message)
    try:
        return message_class.FromString(record)
    except decode_error:
        raise DataError(f"the record is not a tf.{message}: it begins {short_repr(record, 40)}") from None


@cache
def _message_class(name: str) -> tuple[Any, type[Exception]]:
    """Build protobuf's parser for the message. It is declared here because importing TensorFlow's takes seconds."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory

    file = descriptor_pb2.FileDescriptorProto(name="example.proto", syntax="proto3")
    field = descriptor_pb2.FieldDescriptorProto

    def add(owner: Any, title: str, label: int = field.LABEL_OPTIONAL, **fields: int | str) -> Any:
        described = owner.add(name=title)
        for number, (key, kind) in enumerate(fields.items(), 1):
            typed = {"type": field.TYPE_MESSAGE, "type_name": kind} if isinstance(kind, str) else {"type": kind}
            described.field.add(name=key, number=number, label=label, **typed)
        return described

    def add_map(title: str, key: str, entry: str, value: str) -> None:
        owner = add(file.message_type, title, field.LABEL_REPEATED, **{key: f".{title}.{entry}"})
        add(owner.nested_type, entry, key=field.TYPE_STRING, value=value).options.map_entry = True

    add(file.message_type, "BytesList", field.LABEL_REPEATED, value=field.TYPE_BYTES)
    add(file.message_type, "FloatList", field.LABEL_REPEATED, value=field.TYPE_FLOAT)
    add(file.message_type, "Int64List", field.LABEL_REPEATED, value=field.TYPE_INT64)
    feature = add(
        file.message_type, "Feature", bytes_list=".BytesList", float_list=".FloatList", int64_list=".Int64List"
    )
    feature.oneof_decl.add(name="kind")
    for choice in feature.field:
        choice.oneof_index = 0
    add(file.message_type, "FeatureList", field.LABEL_REPEATED, feature=".Feature")
    add_map("Features", "feature", "FeatureEntry", ".Feature")
    add_map("FeatureLists", "feature_list", "FeatureListEntry", ".FeatureList")
    add(file.message_type, "Example", features=".Features")
    add(file.message_type, "SequenceExample", context=".Features", feature_lists=".FeatureLists")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name)), message.DecodeError
