"""T2T's encoders other than subwords, and what all share."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from typing import Any

from shardwright.plugins.t2t.lacking import lacks, refuse_overridden_hooks
from shardwright.plugins.t2t.tf1 import gfile
from shardwright.registry import storage
from shardwright.registry._util.lazy import np
from shardwright.registry.errors import DataError, UsageError
from shardwright.registry.vocab.base import EOS, PAD, file_lines

RESERVED_TOKENS = [PAD, EOS]
RESERVED_TOKENS_BYTES = [token.encode() for token in RESERVED_TOKENS]
NUM_RESERVED_TOKENS = 2
PAD_ID, EOS_ID = 0, 1


def is_unicode(s: object) -> bool:
    return isinstance(s, str)


def to_unicode(s: str | bytes, ignore_errors: bool = False) -> str:
    return s.decode(errors="ignore" if ignore_errors else "strict") if isinstance(s, bytes) else s


def to_unicode_ignore_errors(s: str | bytes) -> str:
    return to_unicode(s, ignore_errors=True)


def to_unicode_utf8(s: str | bytes) -> str:
    return to_unicode(s)


def native_to_unicode(s: str | bytes) -> str:
    """What is not UTF-8 is dropped, as in T2T."""
    return to_unicode(s, ignore_errors=True)


def unicode_to_native(s: str) -> str:
    return s


def strip_ids(ids: Iterable[int], ids_to_strip: Container[int]) -> list[int]:
    kept = list(ids)
    while kept and kept[-1] in ids_to_strip:
        kept.pop()
    return kept


class TextEncoder:
    """Text that is numbers with spaces between."""

    _num_reserved_ids = NUM_RESERVED_TOKENS

    def __new__(cls, *arguments: Any, **named: Any) -> Any:
        refuse_overridden_hooks(cls)
        return super().__new__(cls)

    def __init__(self, num_reserved_ids: int = NUM_RESERVED_TOKENS) -> None:
        self._num_reserved_ids = num_reserved_ids

    @property
    def num_reserved_ids(self) -> int:
        return self._num_reserved_ids

    @property
    def vocab_size(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} has no vocab_size.")

    def encode(self, s: str) -> Any:
        return [int(word) + self._num_reserved_ids for word in s.split()]

    def decode(self, ids: Any, strip_extraneous: bool = False) -> str:
        return " ".join(self.decode_list(_stripped(self, ids, strip_extraneous)))

    def decode_list(self, ids: Iterable[int]) -> list[Any]:
        reserved = self._num_reserved_ids
        return [RESERVED_TOKENS[id_] if 0 <= id_ < reserved else str(id_ - reserved) for id_ in ids]


def _stripped(encoder: TextEncoder, ids: Iterable[int], strip: bool) -> list[int]:
    return strip_ids(ids, range(encoder.num_reserved_ids)) if strip else list(ids)


class ByteTextEncoder(TextEncoder):
    @property
    def vocab_size(self) -> int:
        return 256 + self._num_reserved_ids

    def encode(self, s: str) -> list[int]:
        reserved = self._num_reserved_ids
        return [byte + reserved for byte in to_unicode(s).encode()]

    def decode(self, ids: Iterable[int], strip_extraneous: bool = False) -> str:
        return b"".join(self.decode_list(_stripped(self, ids, strip_extraneous))).decode(errors="replace")

    def decode_list(self, ids: Iterable[int]) -> list[bytes]:
        reserved = self._num_reserved_ids
        return [RESERVED_TOKENS_BYTES[id_] if 0 <= id_ < reserved else bytes([id_ - reserved]) for id_ in ids]


class ClassLabelEncoder(TextEncoder):
    def __init__(self, class_labels: Sequence[str] | None = None, class_labels_fname: str | None = None) -> None:
        super().__init__(num_reserved_ids=0)
        from_file = [line.strip() for line in gfile.lines(class_labels_fname)] if class_labels_fname else None
        self._class_labels = list(from_file or class_labels or ())

    @property
    def vocab_size(self) -> int:
        return len(self._class_labels)

    def encode(self, s: str) -> int:
        return self._class_labels.index(s)

    def decode(self, ids: Any, strip_extraneous: bool = False) -> str:
        return self._class_labels[int(np.asarray(ids).item())]

    def decode_list(self, ids: Iterable[int]) -> list[str]:
        return [self._class_labels[id_] for id_ in ids]


class RealEncoder:
    def encode(self, s: str) -> list[float]:
        return [float(word) for word in s.split()]

    def decode(self, ids: Iterable[float], strip_extraneous: bool = False) -> str:
        return " ".join(map(str, ids))


class UnknownToken(DataError, KeyError):
    """Users' code catches the KeyError that T2T raises."""

    __str__ = DataError.__str__


@lacks(hooks="_init_vocab _init_vocab_from_file _init_vocab_from_list")
class TokenTextEncoder(TextEncoder):
    """On two plain dicts, which users' subclasses read and change."""

    def __init__(
        self,
        vocab_filename: str | None,
        reverse: bool = False,
        vocab_list: Iterable[str] | None = None,
        replace_oov: str | None = None,
        num_reserved_ids: int = NUM_RESERVED_TOKENS,
    ) -> None:
        super().__init__(num_reserved_ids)
        self._reverse, self._replace_oov = reverse, replace_oov
        if vocab_filename:
            tokens = [line.strip() for line in vocab_lines(vocab_filename)]
        else:
            tokens = RESERVED_TOKENS + [token for token in vocab_list or () if token not in RESERVED_TOKENS]
        self._id_to_token = dict(enumerate(tokens))
        self._token_to_id = {token: id_ for id_, token in enumerate(tokens)}

    @property
    def vocab_size(self) -> int:
        return len(self._id_to_token)

    def encode(self, s: str) -> list[int]:
        known, unknown = self._token_to_id, self._replace_oov
        try:
            ids = [known[word if unknown is None or word in known else unknown] for word in to_unicode(s).split()]
        except KeyError as error:
            raise UnknownToken(
                f"{error} is not in the vocabulary. Add it, or name a token for unknown words."
            ) from None
        return ids[::-1] if self._reverse else ids

    def decode(self, ids: Iterable[int], strip_extraneous: bool = False) -> str:
        return " ".join(self.decode_list(ids))  # T2T strips nothing here.

    def decode_list(self, ids: Iterable[int]) -> list[str]:
        tokens = [self._safe_id_to_token(id_) for id_ in ids]
        return tokens[::-1] if self._reverse else tokens

    def _safe_id_to_token(self, idx: int) -> str:
        return self._id_to_token.get(idx, f"ID_{idx}")

    def store_to_file(self, filename: str) -> None:
        storage.write(
            storage.normalize(filename), "".join(f"{token}\n" for token in self._id_to_token.values()).encode()
        )


def vocab_lines(filename: str) -> list[str]:
    if not gfile.Exists(filename):
        raise UsageError(f"There is no vocabulary file {filename}. Put it there, or generate the data that makes it.")
    return file_lines(storage.read(storage.normalize(filename)), str(filename))
