"""Vocabularies made by other libraries: what they share, and SentencePiece models."""

from __future__ import annotations

import logging
from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, ClassVar

from shardwright.registry._util import lazy
from shardwright.registry._util.lazy import np, pa
from shardwright.registry.errors import DataError, UsageError
from shardwright.registry.records.columns import offsets_of
from shardwright.registry.vocab.base import Encoder, Vocab
from shardwright.registry.vocab.buffers import id_lists

log = logging.getLogger("shardwright")


@dataclass(frozen=True)
class Pretrained(Vocab):
    """A vocabulary that is always a given file."""

    path: str = field()
    eos: str | None = field(default=None, kw_only=True)  # The token that ends a text, if the file does not say.

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.path is None:
            raise self._invalid("path", "a file name")
        if self.eos is not None and not (isinstance(self.eos, str) and self.eos):
            raise self._invalid("eos", "a token, such as '</s>'")

    @property
    @abstractmethod
    def suffix(self) -> str:
        """The end of the file's default name."""

    def file_name(self, stem: str) -> str:
        """Return `filename`, or else vocab.STEM with this kind's suffix."""
        return self.filename or f"vocab.{stem}.{self.suffix}"

    def announce(self, encoder: Encoder, source_size: int) -> None:
        """Say which EOS is used."""
        if encoder.eos_id is not None:
            log.info(
                "The EOS of %s is %r (id %d).", self.path, encoder.decode_list([encoder.eos_id])[0], encoder.eos_id
            )

    def _find_token(self, role: str, id_of: Callable[[str], int | None], origin: str) -> int | None:
        token = getattr(self, role)
        id_ = id_of(token) if token else None
        if token and id_ is None:
            raise UsageError(f"{origin} has no token {token!r}. Set `{role}` to one of its tokens.")
        return id_


@dataclass(frozen=True)
class SentencePiece(Pretrained):
    """A SentencePiece model, with its own ids."""

    kind: ClassVar[str] = "sentencepiece"
    suffix: ClassVar[str] = "sentencepiece.model"

    def load(self, content: bytes, origin: str) -> SentencePieceEncoder:
        """Create the encoder from the content of a .model file."""
        model = lazy.require("sentencepiece", "sentencepiece").SentencePieceProcessor()
        try:
            model.LoadFromSerializedProto(content)
        except (RuntimeError, OSError, ValueError) as error:
            raise DataError(f"{origin} is not a SentencePiece model ({error}). Give the .model file.") from error

        def id_of(piece: str) -> int | None:
            id_: int = model.piece_to_id(piece)
            return id_ if model.id_to_piece(id_) == piece else None

        return SentencePieceEncoder(model, self._find_token("eos", id_of, origin))


class SentencePieceEncoder(Encoder):
    """Adapts a SentencePiece processor to `Encoder`."""

    def __init__(self, model: Any, eos_id: int | None = None) -> None:
        self._model = model
        self.vocab_size = model.get_piece_size()
        own = [None if id_ < 0 else id_ for id_ in (model.pad_id(), model.eos_id(), model.unk_id())]
        self.pad_id, self.eos_id, self.unknown_id = own[0], own[1] if eos_id is None else eos_id, own[2]
        self.bos_id = model.bos_id() if model.bos_id() >= 0 else None

    def encode(self, text: str) -> list[int]:
        return list(self._model.encode(text))

    def encode_batch(self, texts: pa.LargeStringArray) -> pa.LargeListArray:
        return _to_arrow([self._model.encode(text) for text in texts.to_pylist()])

    def decode(self, ids: Iterable[int], strip_extraneous: bool = False) -> str:
        checked = self._check_ids(ids, strip_extraneous)
        return str(self._model.decode(checked)) if checked else ""

    def decode_list(self, ids: Iterable[int]) -> list[str]:
        return [self._model.id_to_piece(id_) for id_ in self._check_ids(ids)]


def _to_arrow(lists: Sequence[Sequence[int]]) -> pa.LargeListArray:
    offsets = offsets_of(np.fromiter(map(len, lists), np.int64, len(lists)))
    return id_lists(np.fromiter(chain.from_iterable(lists), np.int32, offsets[-1]), offsets)
