"""Text, stored as UTF-8 or as token ids."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cache
from inspect import get_annotations
from typing import Any

from shardwright.registry._util.lazy import np, pa, pc, tf
from shardwright.registry.errors import DataError, UsageError, short_repr
from shardwright.registry.features.base import Key, KeyContent, Shape, Stored
from shardwright.registry.features.changes import report_change
from shardwright.registry.features.checks import StoredColumn, Violation
from shardwright.registry.features.tensor import Tensor
from shardwright.registry.features.tokens.raw_ids import RAW_ID_DTYPES, choose_id_dtype, unpack_ids
from shardwright.registry.features.vocabs import VocabFeature
from shardwright.registry.records.columns import Array, Column, column, offsets_of, sizes, unpack
from shardwright.registry.records.values import Values, flatten
from shardwright.registry.vocab import Encoder, Vocab

_HAS_CONTROLS = (
    "the text spells a control token, such as the EOS, which is stored as that token's id. Pass --special-tokens text "
    'to keep it as text, or parse to accept this; in Python, HuggingFace(special_tokens="text").'
)


@dataclass(frozen=True)
class Text(VocabFeature):
    """A string, stored as UTF-8 or as the ids of `vocab` followed by EOS.

    `prefix` is put before each text, but the vocabulary is not learned from it. With `separator`, a value is a list
    of texts, which are joined by the first id of that string. With `raw`, the ids are stored as one string of uint16,
    or of uint32 if the vocabulary needs that. They read back the same, and much faster. With `bos`, the ids begin with
    the vocabulary's BOS.
    """

    vocab: Vocab | None = None
    _: KW_ONLY
    eos: bool = True
    bos: bool = False
    prefix: str = ""
    separator: str | None = None
    raw: bool | str = False  # A manifest has the type in place of True.
    default: Any = None
    encoder: Encoder | None = field(default=None, compare=False, repr=False)  # Set by `using`.

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.vocab is None and self.separator is not None:
            raise UsageError("Text(separator=...) joins ids, so it needs a vocabulary.")
        if self._adds_bos not in (False, True) or (self._adds_bos and self.vocab is None):
            raise UsageError(
                "Text: bos is True or False, and needs a vocabulary. HuggingFace(bos=...) names the token."
            )
        self._check_raw()

    def _check_raw(self) -> None:
        if self._raw_ids not in (False, True, *RAW_ID_DTYPES):
            raise UsageError(f"{type(self).__name__}: raw is True or False, not {short_repr(self.raw)}.")
        if self._raw_ids and self.vocab is None:
            raise UsageError("Text(raw=True) stores ids as bytes, so it needs a vocabulary.")

    def _owns(self, name: str) -> bool:
        """Whether a field is this class's. A subclass may have one of that name with its own meaning."""
        return _find_owner(type(self), name) is Text

    @property
    def _adds_bos(self) -> bool:
        return self._owns("bos") and self.bos

    @property
    def _raw_ids(self) -> bool | str:
        return self._owns("raw") and self.raw

    @property
    def raw_id_tensor(self) -> Tensor | None:
        """The Tensor that stores the ids, if they are raw."""
        if not (raw := self._raw_ids):
            return None
        return _raw_tensor(raw if isinstance(raw, str) else choose_id_dtype(self.loaded.vocab_size))

    def with_vocab_sizes(self, vocab_sizes: Mapping[Vocab, int]) -> Text:
        """Fix the type of raw ids, so that they can be read without the vocabulary."""
        if self._raw_ids is not True or self.vocab is None or self.vocab not in vocab_sizes:
            return self
        return dataclasses.replace(self, raw=choose_id_dtype(vocab_sizes[self.vocab]))

    def with_raw_ids(self) -> Text:
        """Return a copy with `raw`, unless there are no ids or a subclass stores or reads them in its own way."""
        cls = type(self)
        is_standard = all(
            getattr(cls, method) in (getattr(Text, method), getattr(Ids, method))
            for method in ("keys", "encode", "read", "read_tf")
        )
        if not (self.vocab and is_standard and self._owns("raw")) or self.raw:
            return self
        return dataclasses.replace(self, raw=True)

    def settings(self) -> dict[str, Any]:
        """Return the fields. `raw` and `bos` are left out unless they are set, so that earlier builds stay current."""
        settings = super().settings()
        for name in ("raw", "bos"):
            if self._owns(name) and not settings[name]:
                del settings[name]
        return settings

    def _ids_column(self, name: str, ids: Array, offsets: Array) -> dict[str, Column]:
        if tensor := self.raw_id_tensor:
            return tensor.encode(name, column(ids, offsets))
        return {name: column(ids, offsets)}

    def using(self, encoder: Encoder) -> Text:
        """Return a copy made by the constructor, so that a subclass's `__post_init__` sees the encoder."""
        return dataclasses.replace(self, encoder=encoder)

    @property
    def is_slow(self) -> bool:
        """Whether the text is tokenized."""
        return self.vocab is not None

    def keys(self, name: str) -> dict[str, Key]:
        """Return one key, which holds the ids or the UTF-8 bytes."""
        return {name: Key("int64", (None,)) if self.vocab and not self._raw_ids else Key("bytes")}

    def texts(self, values: Values) -> Column:
        """Return the strings of each value: one, or any number if there is a separator."""
        flat = flatten(values)
        if flat.item_type not in ("string", "empty"):
            if flat.item_type == "bytes":
                raise DataError(f"expected a str, got {short_repr(flat.items[0].as_py())}; decode it")
            raise DataError(f"expected a str, got {short_repr(flat.items[0].item())}")
        if any(len(shape) != (self.separator is not None) for shape in flat.shapes):
            raise DataError("expected one str, got a list" if self.separator is None else "expected a list of str")
        return column(flat.items if len(flat.items) else pa.array([], pa.large_string()), flat.offsets)

    def encode(self, name: str, values: Values) -> dict[str, Column]:
        """Add the prefix to each text, and tokenize it if there is a vocabulary."""
        texts, rows = unpack(self.texts(values))
        if self.prefix:
            prefix, nothing = pa.scalar(self.prefix, pa.large_string()), pa.scalar("", pa.large_string())
            texts = pc.binary_join_element_wise(prefix, texts, nothing)
        if self.vocab is None:
            return {name: column(texts.cast(pa.large_binary()))}
        items, offsets = unpack(self.loaded.encode_batch(texts))
        ids = items.to_numpy()
        if (is_control := self.loaded.find_unwanted_controls(ids)) is not None:
            holders = offsets[rows].searchsorted(np.flatnonzero(is_control), "right")
            report_change(name, _HAS_CONTROLS, len(np.unique(holders)))
        if self.separator is not None:
            joined = np.ones(len(texts), bool)  # Whether a text follows another of its example.
            joined[rows[:-1][np.diff(rows) > 0]] = False
            ids = np.insert(ids, offsets[:-1][joined], self.loaded.encode(self.separator)[0])
            offsets = offsets_of(np.diff(offsets) + joined)[rows]
        if self.eos:
            if self.loaded.eos_id is None:
                raise UsageError(
                    f"The vocabulary of {name!r} has no EOS. Name its EOS token with "
                    "--eos or eos=, or use Text(eos=False)."
                )
            ids, offsets = np.insert(ids, offsets[1:], self.loaded.eos_id), offsets + np.arange(len(offsets))
        if self._adds_bos:
            if self.loaded.bos_id is None:
                raise UsageError(f"The vocabulary of {name!r} has no BOS. Name its BOS token with --bos TOKEN or bos=.")
            ids, offsets = np.insert(ids, offsets[:-1], self.loaded.bos_id), offsets + np.arange(len(offsets))
        return self._ids_column(name, ids, offsets)

    def read(self, name: str, stored: Stored) -> Any:
        """Return the ids, or the string if there is no vocabulary."""
        if tensor := self.raw_id_tensor:
            return tensor.typed(stored[name]).astype(np.int64)
        return stored[name] if self.vocab else stored[name].item().decode()

    def read_tf(self, name: str, parsed: Mapping[str, Any]) -> Any:
        """Return the ids or the string."""
        if tensor := self.raw_id_tensor:
            return tf.cast(tensor.read_tf(name, parsed), tf.int64)
        return parsed[name]

    @property
    def dtype_when_read(self) -> str:
        """That of ids, however they are stored, or of a string."""
        return "int64" if self.vocab else "object"

    @property
    def shape_when_read(self) -> Shape:
        """A list of ids, or one string."""
        return (None,) if self.vocab else ()

    @property
    def padding(self) -> int:
        """The vocabulary's padding id, or else its EOS. Decoding strips both."""
        ids = (self.loaded.pad_id, self.loaded.eos_id) if self.vocab else ()
        return next((id_ for id_ in ids if id_ is not None), 0)

    def decode(self, value: Any) -> str:
        """Return the text, without the BOS, EOS and padding around it."""
        if self.vocab is None:
            return value.decode() if isinstance(value, bytes) else str(value)
        ids = np.asarray(value).tolist()
        has_bos = self._adds_bos and ids[:1] == [self.loaded.bos_id]
        return self.loaded.decode(ids[1:] if has_bos else ids, strip_extraneous=True)

    def training_texts(self, vocab: Vocab, values: Values) -> pa.Array:
        """Return the texts, without `prefix`."""
        return unpack(self.texts(values))[0]

    @property
    def stores_token_ids(self) -> bool:
        """Whether there is a vocabulary."""
        return bool(self.vocab)

    def find_violations(
        self, name: str, columns: Mapping[str, StoredColumn], vocab_sizes: Mapping[Vocab, int]
    ) -> Iterable[Violation]:
        """Flag ids outside the vocabulary or, without one, text that is not UTF-8."""
        stored = columns[self._first_key(name)]
        if not self.vocab:
            yield from stored.check_utf8()
            return
        if tensor := self.with_vocab_sizes(vocab_sizes).raw_id_tensor:
            is_whole = sizes(stored.items) % np.dtype(tensor.dtype).itemsize == 0
            yield from stored.flag_items(~is_whole, lambda _: f"has the wrong number of bytes for {tensor.dtype} ids")
            ids, bounds = unpack_ids(stored.items.filter(is_whole), tensor.dtype)
            stored = StoredColumn(stored.key, pa.array(ids), bounds[offsets_of(is_whole)[stored.offsets]])
        yield from stored.check_ids(vocab_sizes[self.vocab])

    def describe_type(self, vocab_sizes: Mapping[Vocab, int]) -> str:
        """Describe the text and its vocabulary's size and kind."""
        if not self.vocab:
            return "text"
        if self.vocab in vocab_sizes:
            size = f" of {vocab_sizes[self.vocab]:,}"
        else:
            size = f" of about {wanted:,}" if (wanted := getattr(self.vocab, "size", None)) else ""
        return f"text as {'raw ' if self._raw_ids else ''}ids of a vocabulary{size} ({self.vocab.kind})"

    def key_contents(self, name: str) -> dict[str, KeyContent]:
        """Return the key as ids or as text."""
        content = KeyContent("ids", (None,), encoder=self.encoder) if self.vocab else KeyContent("text")
        if self._raw_ids:
            tensor = self.raw_id_tensor if self.encoder or self.raw is not True else None
            content = dataclasses.replace(content, raw=True, dtype=tensor.dtype if tensor else None)
        return {self._first_key(name): content}


@dataclass(frozen=True)
class Ids(Text):
    """Token ids that the generator made with `context.encoder(vocab)`. They are stored unchanged."""

    def __post_init__(self) -> None:
        if not isinstance(self.vocab, Vocab):
            raise UsageError(f"Ids takes the vocabulary that its ids belong to, not {short_repr(self.vocab)}.")
        self._set(eos=False, **({"bos": False} if self._owns("bos") else {}))
        self._check_raw()

    @property
    def is_slow(self) -> bool:
        """False, since there is nothing to tokenize."""
        return False

    def texts(self, values: Values) -> Column:
        """Raise UsageError, since ids have no text to learn from."""
        raise UsageError("A vocabulary cannot be learned from Ids. Give the problem a vocab_text(context) method.")

    def encode(self, name: str, values: Values) -> dict[str, Column]:
        """Store the ids, which must be in the vocabulary."""
        flat = flatten(values)
        if any(len(shape) != 1 for shape in flat.shapes):
            raise DataError("expected a list of ids")
        ids = flat.numbers(np.int64)
        if (outside := ids[(ids < 0) | (ids >= self.loaded.vocab_size)]).size:
            raise DataError(f"the id {outside[0]} is outside a vocabulary of {self.loaded.vocab_size}")
        return self._ids_column(name, ids, flat.offsets)


@cache
def _raw_tensor(dtype: str) -> Tensor:
    return Tensor(dtype, (None,), raw=True)


@cache
def _find_owner(feature_class: type, name: str) -> type:
    return next(cls for cls in feature_class.__mro__ if name in vars(cls) or name in get_annotations(cls))
