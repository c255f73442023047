"""The protocol that every feature implements. Code outside this package calls it, and never tests a feature's class."""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, NamedTuple

from shardwright.registry._util.lazy import np, pa, tf
from shardwright.registry.errors import UsageError, whole_number
from shardwright.registry.features.checks import StoredColumn, Violation
from shardwright.registry.records.columns import Array, Column, Kind
from shardwright.registry.records.values import Values
from shardwright.registry.vocab import Encoder, Vocab

TF_DTYPES: dict[Kind, str] = {"int64": "int64", "float": "float32", "bytes": "string"}

Shape = tuple[int | None, ...]
Stored = Mapping[str, Array]  # One parsed Example: each key's flat values.


class Key(NamedTuple):
    """One key of an Example: its wire type and its shape, whose first size may be None."""

    kind: Kind
    shape: Shape = ()


@dataclass(frozen=True)
class KeyContent:
    """What the values of a key mean, for tools that summarize a dataset or translate it to another format."""

    kind: Literal["text", "ids", "label", "image", "mask", "audio", "video", "tensor"]
    shape: Shape = ()  # For an image, (height, width, channels).
    _: KW_ONLY
    dtype: str | None = None  # Tensors: the type that the values are read as. Others: the type that is stored.
    raw: bool = False  # Tensors and ids: whether the values are stored as little-endian bytes.
    names: tuple[str, ...] = ()  # Labels: the class names, in id order.
    encoder: Encoder | None = None  # Ids: their encoder, if the feature is loaded.
    size_keys: tuple[str, str] | None = None  # Images: the keys that hold the height and the width.
    aligned: bool = False  # Masks: whether each has the size of one of its example's images.
    sequence_depth: int = 0  # How many Sequences are around the feature. The key then has the values of all steps.


class Leaf(NamedTuple):
    """A feature that is not a Dict or a Sequence, with its place inside those."""

    feature: Feature
    sequences: tuple[str, ...] = ()  # The path of each Sequence around it, outermost first.
    item_name: str | None = None  # The name for its own size: PATH/item if it shares its path with a Sequence.
    fields: tuple[str, ...] = ()  # The field of each Dict around it, outermost first.


class Feature(ABC):
    """A type of value: how it is stored in Example keys, read back, batched, checked and shown.

    Subclass it as a frozen dataclass whose fields are plain JSON values, which go into the manifest. Only `keys`,
    `encode` and `read` are required. To hold a vocabulary, subclass `VocabFeature`.
    """

    # A subclass's fields share this namespace, so new members need names that no existing subclass is likely to use.

    default: Any = None  # Stored in place of a missing or None value. Without a default, such a value is an error.

    # Storing

    @abstractmethod
    def keys(self, name: str) -> dict[str, Key]:
        """Return the Example keys that hold the feature called `name`."""

    @abstractmethod
    def encode(self, name: str, values: Values) -> dict[str, Column]:
        """Encode a batch of values as a column for each key. Raise ValueError for a bad one; the build locates it."""

    @property
    def is_slow(self) -> bool:
        """Whether encoding is costly enough to spread over the workers as a stage of its own."""
        return False

    def settings(self) -> dict[str, Any]:
        """Return the JSON values from which `from_settings` recreates this feature."""
        if not dataclasses.is_dataclass(self):
            return {}
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self) if field.compare}

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> Feature:
        """Recreate a feature from the result of `settings`."""
        return cls(**settings)

    # Reading

    @abstractmethod
    def read(self, name: str, stored: Stored) -> Any:
        """Return one example's value in NumPy, as a model needs it."""

    def read_tf(self, name: str, parsed: Mapping[str, Any]) -> Any:
        """Do what `read` does in TensorFlow operations, given a tensor for each key.

        This is only for speed: without it, tf.data calls `read`.
        """
        raise NotImplementedError

    def parse_spec_tf(self, name: str) -> dict[str, Any] | None:
        """Return this feature's entries in `Dataset.feature_spec`, or None for one dense entry per key."""
        return None

    # Batching and resizing

    @property
    def shape_when_read(self) -> Shape | None:
        """The shape of a result of `read`, with None for each size that varies; or None if it is not known."""
        return None

    @property
    def dtype_when_read(self) -> str:
        """The NumPy type of a result of `read`. Only a Sequence with no steps needs it."""
        return "float32"

    def measure_stored_length(self, name: str, stored: Stored) -> int:
        """Return the length of a result of `read`, for `batch_tokens`. Override it if that needs no decoding."""
        return len(self.read(name, stored))

    def nested_leaves(self, name: str) -> dict[str, Leaf]:
        """Return the features inside a Dict or a Sequence, by path. Any other feature is its own only leaf."""
        return {name: Leaf(self)}

    @property
    def padding(self) -> int:
        """The number that pads the shorter values of a batch."""
        return 0

    def stack_padded(self, name: str, values: Sequence[Any]) -> Any:
        """Stack results of `read` into a batch, padding each dimension that varies to its largest size."""
        if len(values) and isinstance(values[0], np.ndarray) and values[0].dtype == object:
            return pad_values(values, b"" if getattr(self, "dtype", None) == "bytes" else "")
        return pad_values(values, lambda: self.padding)

    def padding_values_tf(self, spec: Any) -> Any:
        """Return tf.data's padding for a value with this element spec, or None if the spec is not this feature's.

        Override it in a feature that reads as a dict whose parts are not all padded with zeros.
        """
        if isinstance(spec, dict | tuple):
            return None
        return tf.constant("") if spec.dtype == tf.string else tf.cast(self.padding, spec.dtype)

    def ensure_batchable_tf(self, name: str, value: Any, sample: Callable[[], Any]) -> Any:
        """Return a result of `read_tf`, asserting that padding it is safe. `sample()` reads the first example's."""
        return value

    @property
    def supports_image_size(self) -> bool:
        """Whether a reader's `image_size` applies to this feature."""
        return False

    def apply_image_size_numpy(self, value: Any, size: tuple[int, int]) -> Any:
        """Resize a result of `read` to (height, width). Only called if `supports_image_size`."""
        raise UsageError(f"To be resized in NumPy, {type(self).__name__} needs apply_image_size_numpy(value, size).")

    def read_at_image_size(self, name: str, stored: Stored, size: tuple[int, int]) -> Any:
        """Read and resize one value. Override it if doing both at once is faster."""
        return self.apply_image_size_numpy(self.read(name, stored), size)

    def apply_image_size_tf(self, value: Any, size: tuple[int, int]) -> Any:
        """Resize a result of `read_tf` to (height, width). Only called if `supports_image_size`."""
        raise NotImplementedError

    # Vocabularies. `VocabFeature` implements these for a feature with one.

    def used_vocabs(self) -> tuple[Vocab, ...]:
        """Return the vocabularies that this feature needs. The build learns or finds each of them."""
        return ()

    def replace_vocabs(self, replace: Callable[[Vocab], Vocab]) -> Feature:
        """Return a copy that uses `replace(vocab)` in place of each vocabulary."""
        return self

    def attach_encoders(self, load: Callable[[Vocab], Encoder]) -> Feature:
        """Return a copy that is ready to encode and decode, with `load(vocab)` as each vocabulary's encoder."""
        return self

    def with_vocab_sizes(self, vocab_sizes: Mapping[Vocab, int]) -> Feature:
        """Return this feature as the manifest records it, once the sizes of its vocabularies are known."""
        return self

    def with_raw_ids(self) -> Feature:
        """Return a copy that stores its token ids as raw bytes, if it can. `--raw-ids` calls this."""
        return self

    def training_texts(self, vocab: Vocab, values: Values) -> Sequence[str] | pa.Array:
        """Return the strings in a batch of values that `vocab` is learned from."""
        raise UsageError(
            f"A vocabulary cannot be learned from {type(self).__name__}. Give the problem a vocab_text(context) method."
        )

    @property
    def stores_token_ids(self) -> bool:
        """Whether this is stored as one list of ids of its only vocabulary, under its own name.

        Packing, `--max-length` and `batch_tokens` apply to such features.
        """
        return False

    # Checking and showing

    def find_violations(
        self, name: str, columns: Mapping[str, StoredColumn], vocab_sizes: Mapping[Vocab, int]
    ) -> Iterable[Violation]:
        """Yield (row, reason) for each record of a batch whose stored values are invalid. `verify` reports them.

        `columns` has this feature's keys, in order and of the right wire types. The caller checks their lengths, but
        passes on the rows that fail, so a row may have any number of values.
        """
        return ()

    def decode(self, value: Any) -> Any:
        """Convert a result of `read` to the form that a person wants: text for ids, a name for a label."""
        return value

    def read_for_display(self, name: str, stored: Stored) -> Any:
        """Return what `show` and the report display for one example. An image or sound is given as its file's bytes."""
        return self.decode(self.read(name, stored))

    def describe_type(self, vocab_sizes: Mapping[Vocab, int]) -> str:
        """Describe this feature in a few words. `vocab_sizes` has only the vocabularies that are already built."""
        return format_call(type(self).__name__, self.settings())

    def key_contents(self, name: str) -> dict[str, KeyContent]:
        """Return what the values of each key mean. Tools treat a key that is left out as plain numbers or bytes."""
        return {}

    def _first_key(self, name: str) -> str:
        return next(iter(self.keys(name)))

    def _set(self, **fields: Any) -> None:
        """Normalize fields of a frozen dataclass, in `__post_init__`."""
        vars(self).update(fields)

    def _check_counts(self, *fields: str) -> None:
        for field in fields:
            self._set(**{field: whole_number(f"{type(self).__name__}: {field}", getattr(self, field), least=1)})


def leaves_of(features: Mapping[str, Feature]) -> dict[str, Leaf]:
    """Return the leaves of all features, by path."""
    return {path: leaf for name, feature in features.items() for path, leaf in feature.nested_leaves(name).items()}


def row_lengths_key(sequence: str) -> str:
    """Return the Example key that holds the number of steps of the Sequence at a path."""
    return f"{sequence}/row_lengths"


def pad_values(values: Sequence[Any], fill: Any) -> Array:
    """Stack values, padding arrays with `fill`. That may be a function, which is only called if they need it."""
    if all(isinstance(value, np.generic | int | float) for value in values):
        return np.array(values)
    if not all(isinstance(value, np.ndarray) for value in values):
        return np.fromiter(values, object, len(values))
    shapes = {value.shape for value in values}
    if len(shapes) == 1:
        return np.array(values)
    dtype = np.result_type(*{value.dtype for value in values})
    batch = np.zeros((len(values), *map(max, zip(*shapes, strict=True))), dtype)
    if (fill := fill() if callable(fill) else fill) != 0:
        batch[...] = fill
    for row, value in enumerate(values):
        if value.ndim == 1:  # The common case, and much faster.
            batch[row, : len(value)] = value
        else:
            batch[row][tuple(map(slice, value.shape))] = value
    return batch


def format_call(type_name: str, settings: Mapping[str, Any]) -> str:
    """Format a feature's type and settings like a constructor call."""
    return f"{type_name}({', '.join(f'{key}={value!r}' for key, value in settings.items())})"


def format_shape(shape: Shape) -> str:
    """Format a shape for people, with a question mark for a size that varies."""
    return " × ".join("?" if size is None else str(size) for size in shape)
