"""Text, as it is or as the ids of a vocabulary."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from shardwright.registry._util.lazy import np, pa, pc
from shardwright.registry.errors import DataError, UsageError, short_repr
from shardwright.registry.features.base import Feature, Key, Stored
from shardwright.registry.records.columns import Column, column, offsets_of, unpack
from shardwright.registry.records.values import Values, flatten
from shardwright.registry.vocab import Encoder, Vocab, vocab_from_json, vocab_to_json


@dataclass(frozen=True)
class Text(Feature):
    """A string, stored as UTF-8, or as the ids of `vocab` followed by EOS.

    `prefix` goes before each text, and is not learnt from. With `separator`, a value is a list of texts, joined by
    the first id of that string.
    """

    vocab: Vocab | None = None
    _: KW_ONLY
    eos: bool = True
    prefix: str = ""
    separator: str | None = None
    default: Any = None
    encoder: Encoder | None = field(default=None, compare=False, repr=False)  # Set by `using`.

    def __post_init__(self) -> None:
        if self.vocab is not None and not isinstance(self.vocab, Vocab):
            raise UsageError(
                f"Text takes a vocabulary such as Subwords(8192) or Bytes(), not {short_repr(self.vocab)}."
            )
        if self.vocab is None and self.separator is not None:
            raise UsageError("Text(separator=...) joins ids, so it needs a vocabulary.")

    def using(self, encoder: Encoder) -> Text:
        """This feature with its vocabulary loaded."""
        return dataclasses.replace(self, encoder=encoder)

    @property
    def loaded(self) -> Encoder:
        if self.encoder is None:
            raise UsageError(
                "This Text feature has no vocabulary loaded. Use the built dataset: data.decode or data.vocab."
            )
        return self.encoder

    @property
    def is_slow(self) -> bool:
        return self.vocab is not None

    def keys(self, name: str) -> dict[str, Key]:
        return {name: Key("int64", (None,)) if self.vocab else Key("bytes")}

    def texts(self, values: Values) -> Column:
        """Each value's strings: one, or with a separator any number."""
        flat = flatten(values)
        if flat.item_type not in ("string", "empty"):
            if flat.item_type == "bytes":
                raise DataError(f"expected a str, got {short_repr(flat.items[0].as_py())}; decode it")
            raise DataError(f"expected a str, got {short_repr(flat.items[0].item())}")
        if any(len(shape) != (self.separator is not None) for shape in flat.shapes):
            raise DataError("expected one str, got a list" if self.separator is None else "expected a list of str")
        return column(flat.items if len(flat.items) else pa.array([], pa.large_string()), flat.offsets)

    def encode(self, name: str, values: Values) -> dict[str, Column]:
        texts, rows = unpack(self.texts(values))
        if self.prefix:
            prefix, nothing = pa.scalar(self.prefix, pa.large_string()), pa.scalar("", pa.large_string())
            texts = pc.binary_join_element_wise(prefix, texts, nothing)
        if self.vocab is None:
            return {name: column(texts.cast(pa.large_binary()))}
        items, offsets = unpack(self.loaded.encode_batch(texts))
        ids = items.to_numpy()
        if self.separator is not None:
            joined = np.ones(len(texts), bool)  # Whether a text follows another of its example.
            joined[rows[:-1][np.diff(rows) > 0]] = False
            ids = np.insert(ids, offsets[:-1][joined], self.loaded.encode(self.separator)[0])
            offsets = offsets_of(np.diff(offsets) + joined)[rows]
        if self.eos:
            if self.loaded.eos_id is None:
                raise UsageError(f"The vocabulary of {name!r} has no EOS. Name its EOS token, or use Text(eos=False).")
            ids, offsets = np.insert(ids, offsets[1:], self.loaded.eos_id), offsets + np.arange(len(offsets))
        return {name: column(ids, offsets)}

    def read(self, name: str, stored: Stored) -> Any:
        return stored[name] if self.vocab else stored[name].item().decode()

    def read_tf(self, name: str, parsed: Mapping[str, Any]) -> Any:
        return parsed[name]

    @property
    def padding(self) -> int:
        """Where the vocabulary has no id for padding, its EOS: both are left out of decoded text."""
        ids = (self.loaded.pad_id, self.loaded.eos_id) if self.vocab else ()
        return next((id_ for id_ in ids if id_ is not None), 0)

    def decode(self, value: Any) -> str:
        if self.vocab is None:
            return value.decode() if isinstance(value, bytes) else str(value)
        return self.loaded.decode(np.asarray(value).tolist(), strip_extraneous=True)

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"vocab": vocab_to_json(self.vocab) if self.vocab else None}

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> Text:
        plain = settings.keys() - {"vocab"}
        return cls(settings["vocab"] and vocab_from_json(settings["vocab"]), **{key: settings[key] for key in plain})


@dataclass(frozen=True)
class Ids(Text):
    """Ids of `vocab` that the generator made itself, with `context.encoder(vocab)`. They are stored as they are."""

    def __post_init__(self) -> None:
        if not isinstance(self.vocab, Vocab):
            raise UsageError(f"Ids takes the vocabulary that its ids belong to, not {short_repr(self.vocab)}.")
        self._set(eos=False)

    @property
    def is_slow(self) -> bool:
        return False

    def texts(self, values: Values) -> Column:
        raise UsageError("A vocabulary cannot be learnt from Ids. Give the problem a vocab_text(context) method.")

    def encode(self, name: str, values: Values) -> dict[str, Column]:
        flat = flatten(values)
        if any(len(shape) != 1 for shape in flat.shapes):
            raise DataError("expected a list of ids")
        ids = flat.numbers(np.int64)
        if (outside := ids[(ids < 0) | (ids >= self.loaded.vocab_size)]).size:
            raise DataError(f"the id {outside[0]} is outside a vocabulary of {self.loaded.vocab_size}")
        return {name: column(ids, flat.offsets)}
