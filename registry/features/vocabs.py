"""Features that hold vocabularies: a base class for them, and the queries that the build makes."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from shardwright.registry._util.lazy import pa
from shardwright.registry.errors import UsageError, short_repr
from shardwright.registry.features.base import Feature
from shardwright.registry.features.batch import Batch, locate_bad_value
from shardwright.registry.records.values import Values
from shardwright.registry.vocab import Encoder, Vocab, vocab_from_json, vocab_to_json

if TYPE_CHECKING:
    from typing_extensions import Self


@dataclass(frozen=True)
class VocabFeature(Feature):
    """A base class for features that hold one vocabulary.

    The build learns `vocab` from `training_texts` and records it in the manifest. In `encode` and `decode`, its
    encoder is `self.loaded`.
    """

    vocab: Vocab | None
    encoder = cast("Encoder | None", None)  # Set by `using`. It is not a field, so it stays out of the manifest.

    def __post_init__(self) -> None:
        if self.vocab is not None and not isinstance(self.vocab, Vocab):
            raise UsageError(
                f"{type(self).__name__} takes a vocabulary such as Subwords(8192) or Bytes(), "
                f"not {short_repr(self.vocab)}."
            )

    def using(self, encoder: Encoder) -> Self:
        """Return a copy of this feature with `encoder` as its loaded vocabulary."""
        feature = copy.copy(self)
        feature._set(encoder=encoder)
        return feature

    @property
    def loaded(self) -> Encoder:
        """The vocabulary's encoder."""
        if self.encoder is None:
            raise UsageError(
                f"This {type(self).__name__} feature has no vocabulary loaded. "
                "Use the built dataset: data.decode or data.vocab."
            )
        return self.encoder

    def used_vocabs(self) -> tuple[Vocab, ...]:
        """Return `vocab`, if there is one."""
        return (self.vocab,) if self.vocab else ()

    def replace_vocabs(self, replace: Callable[[Vocab], Vocab]) -> Feature:
        """Return a copy that uses `replace(vocab)`, or this feature if that changes nothing."""
        vocab = self.vocab and replace(self.vocab)
        return self if vocab is self.vocab else dataclasses.replace(self, vocab=vocab)

    def attach_encoders(self, load: Callable[[Vocab], Encoder]) -> Feature:
        """Return a copy whose `loaded` is `load(vocab)`."""
        return self.using(load(self.vocab)) if self.vocab else self

    def settings(self) -> dict[str, Any]:
        """Return the fields, with the vocabulary as JSON."""
        return super().settings() | {"vocab": vocab_to_json(self.vocab) if self.vocab else None}

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> Self:
        """Recreate the feature and its vocabulary from the result of `settings`."""
        others = {key: value for key, value in settings.items() if key != "vocab"}
        return cls(settings["vocab"] and vocab_from_json(settings["vocab"]), **others)


def vocabs_of(features: Mapping[str, Feature]) -> dict[Vocab, list[str]]:
    """Return each vocabulary with the names of the features that use it."""
    users: dict[Vocab, list[str]] = {}
    for name, feature in features.items():
        for vocab in dict.fromkeys(feature.used_vocabs()):
            users.setdefault(vocab, []).append(name)
    return users


def token_features(features: Mapping[str, Feature]) -> dict[str, Vocab]:
    """Return the name and vocabulary of each feature that is stored as one list of token ids."""
    return {name: feature.used_vocabs()[0] for name, feature in features.items() if feature.stores_token_ids}


def collect_texts(name: str, feature: Feature, vocab: Vocab, batch: Batch) -> pa.LargeStringArray:
    """Return the strings that `vocab` learns from one feature of a batch. Raise BadValue for a bad value."""
    return locate_bad_value(name, batch.values(name, feature.default), partial(_as_strings, feature, vocab))


def _as_strings(feature: Feature, vocab: Vocab, values: Values) -> pa.LargeStringArray:
    texts = feature.training_texts(vocab, values)
    strings = texts.cast(pa.large_string()) if isinstance(texts, pa.Array) else pa.array(texts, pa.large_string())
    if strings.null_count:
        raise ValueError("expected a str, got None")
    return strings
