"""Vocabularies made by other libraries: a SentencePiece model, or a Hugging Face tokenizer.json."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, ClassVar

from shardwright.registry._util import lazy
from shardwright.registry._util.lazy import np, pa
from shardwright.registry.errors import DataError, UsageError
from shardwright.registry.records.columns import offsets_of
from shardwright.registry.vocab.base import EOS, PAD, Encoder, Vocab
from shardwright.registry.vocab.buffers import id_lists

# A tokenizer.json does not say which token ends a text. These are the usual names.
_EOS_NAMES = ("</s>", "<|endoftext|>", "<|end_of_text|>", "<eos>", EOS, "[EOS]", "[SEP]")
_PAD_NAMES = (PAD, "[PAD]", "<|pad|>", "<|padding|>")


@dataclass(frozen=True)
class _Pretrained(Vocab):
    suffix: ClassVar[str]

    path: str = field()
    eos: str | None = field(default=None, kw_only=True)  # The token that ends a text, if the file does not say.

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.path is None:
            raise self._invalid("path", "a file name")
        if self.eos is not None and not (isinstance(self.eos, str) and self.eos):
            raise self._invalid("eos", "a token, such as '</s>'")

    def file_name(self, stem: str) -> str:
        """Return `filename`, or else vocab.STEM with this kind's suffix."""
        return self.filename or f"vocab.{stem}.{self.suffix}"

    def _eos_id(self, id_of: Callable[[str], int | None], origin: str) -> int | None:
        id_ = id_of(self.eos) if self.eos else None
        if self.eos and id_ is None:
            raise UsageError(f"{origin} has no token {self.eos!r}. Set `eos` to one of its tokens.")
        return id_


@dataclass(frozen=True)
class SentencePiece(_Pretrained):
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

        return SentencePieceEncoder(model, self._eos_id(id_of, origin))


@dataclass(frozen=True)
class HuggingFace(_Pretrained):
    """A tokenizer.json of Hugging Face's `tokenizers`, with its own ids."""

    kind: ClassVar[str] = "huggingface"
    suffix: ClassVar[str] = "tokenizer.json"

    def load(self, content: bytes, origin: str) -> HuggingFaceEncoder:
        """Create the encoder from a tokenizer.json, with truncation, padding and dropout turned off."""
        library = lazy.require("tokenizers", "tokenizers")
        try:
            described = json.loads(content)
            # These are settings for feeding a model. Here they would cut text, pad it, or change the ids on each run.
            model = described["model"] | ({"dropout": None} if "dropout" in described["model"] else {})
            plain = described | {"truncation": None, "padding": None, "model": model}
            tokenizer = library.Tokenizer.from_str(json.dumps(plain))
            if hasattr(tokenizer, "compile"):  # From version 1.0 on.
                tokenizer = tokenizer.compile()
        except Exception as error:  # The library raises nothing narrower.
            raise DataError(f"{origin} is not a tokenizer.json of Hugging Face's tokenizers ({error!r}).") from error
        return HuggingFaceEncoder(tokenizer, described, self._eos_id(tokenizer.token_to_id, origin))


class SentencePieceEncoder(Encoder):
    """Adapts a SentencePiece processor to `Encoder`."""

    def __init__(self, model: Any, eos_id: int | None = None) -> None:
        self._model = model
        self.vocab_size = model.get_piece_size()
        own = [None if id_ < 0 else id_ for id_ in (model.pad_id(), model.eos_id(), model.unk_id())]
        self.pad_id, self.eos_id, self.unknown_id = own[0], own[1] if eos_id is None else eos_id, own[2]

    def encode(self, text: str) -> list[int]:
        return list(self._model.encode(text))

    def encode_batch(self, texts: pa.LargeStringArray) -> pa.LargeListArray:
        return _to_arrow([self._model.encode(text) for text in texts.to_pylist()])

    def decode(self, ids: Iterable[int], strip_extraneous: bool = False) -> str:
        checked = self._check_ids(ids, strip_extraneous)
        return str(self._model.decode(checked)) if checked else ""

    def decode_list(self, ids: Iterable[int]) -> list[str]:
        return [self._model.id_to_piece(id_) for id_ in self._check_ids(ids)]


class HuggingFaceEncoder(Encoder):
    """Adapts a Hugging Face tokenizer to `Encoder`. It adds no special tokens."""

    def __init__(self, tokenizer: Any, described: dict[str, Any], eos_id: int | None = None) -> None:
        self._tokenizer = tokenizer
        self.vocab_size = max(tokenizer.get_vocab().values(), default=-1) + 1
        names = [token["content"] for token in described.get("added_tokens") or ()]
        added = {name: tokenizer.token_to_id(name) for name in names}
        ends = [added[name] for name in _EOS_NAMES if name in added]
        # With several candidates, pick none: a wrong EOS would silently corrupt every example.
        self.eos_id = ends[0] if eos_id is None and len(ends) == 1 else eos_id
        pads = [added[name] for name in _PAD_NAMES if name in added]
        padding, model = described.get("padding"), described["model"]
        self.pad_id = padding["pad_id"] if padding else next(iter(pads), None)
        self.unknown_id = tokenizer.token_to_id(model["unk_token"]) if model.get("unk_token") else model.get("unk_id")

    def encode(self, text: str) -> list[int]:
        try:
            return list(self._tokenizer.encode(text, add_special_tokens=False).ids)
        except Exception as error:  # Such as a word that it lacks, where it has no unknown token.
            raise DataError(f"The tokenizer cannot encode this text: {error}") from error

    def encode_batch(self, texts: pa.LargeStringArray) -> pa.LargeListArray:
        # One by one: the library's batches would start a thread for each core in every worker.
        return _to_arrow([self.encode(text) for text in texts.to_pylist()])

    def decode(self, ids: Iterable[int], strip_extraneous: bool = False) -> str:
        return str(self._tokenizer.decode(self._check_ids(ids, strip_extraneous), skip_special_tokens=False))

    def decode_list(self, ids: Iterable[int]) -> list[str]:
        return [self._tokenizer.id_to_token(id_) or "" for id_ in self._check_ids(ids)]


def _to_arrow(lists: Sequence[Sequence[int]]) -> pa.LargeListArray:
    offsets = offsets_of(np.fromiter(map(len, lists), np.int64, len(lists)))
    return id_lists(np.fromiter(chain.from_iterable(lists), np.int32, offsets[-1]), offsets)
