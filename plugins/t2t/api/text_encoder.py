"""`tensor2tensor.data_generators.text_encoder`: converting between text and ids."""

from __future__ import annotations

import dataclasses
import io
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

from shardwright.plugins.t2t.samples import EOS_ID, PAD_ID, native_to_unicode
from shardwright.plugins.t2t.tf1 import gfile
from shardwright.plugins.t2t.unsupported import check_hooks_not_overridden, with_placeholders
from shardwright.problems.formats.t2t_text import t2t_subwords
from shardwright.registry import DataError, UsageError
from shardwright.registry.plugin_api import np, short_repr, storage
from shardwright.registry.sources import read_text
from shardwright.registry.vocab import (
    SubwordEncoder,
    SubwordLearner,
    escape_run,
    join_runs,
    learn_vocab,
    parse_subwords,
    render_subwords,
    split_runs,
    unescape_run,
)

__all__ = [
    "EOS",
    "EOS_ID",
    "NUM_RESERVED_TOKENS",
    "PAD",
    "PAD_ID",
    "RESERVED_TOKENS",
    "RESERVED_TOKENS_BYTES",
    "ByteTextEncoder",
    "ClassLabelEncoder",
    "RealEncoder",
    "SubwordTextEncoder",
    "TextEncoder",
    "TokenTextEncoder",
    "_escape_token",
    "_unescape_token",
    "is_unicode",
    "native_to_unicode",
    "strip_ids",
    "to_unicode",
    "to_unicode_ignore_errors",
    "to_unicode_utf8",
    "unicode_to_native",
]

PAD, EOS = "<pad>", "<EOS>"
RESERVED_TOKENS = [PAD, EOS]
RESERVED_TOKENS_BYTES = [token.encode() for token in RESERVED_TOKENS]
NUM_RESERVED_TOKENS = 2


def is_unicode(s: object) -> bool:
    """Return whether `s` is a `str`."""
    return isinstance(s, str)


def to_unicode(s: str | bytes, ignore_errors: bool = False) -> str:
    """Decode UTF-8 bytes. A `str` is returned unchanged."""
    return s.decode(errors="ignore" if ignore_errors else "strict") if isinstance(s, bytes) else s


def to_unicode_ignore_errors(s: str | bytes) -> str:
    """Decode UTF-8 bytes, dropping invalid ones."""
    return to_unicode(s, ignore_errors=True)


def to_unicode_utf8(s: str | bytes) -> str:
    """Decode UTF-8 bytes, like `to_unicode`."""
    return to_unicode(s)


def unicode_to_native(s: str) -> str:
    """Return `s` unchanged. T2T needed this for Python 2."""
    return s


def strip_ids(ids: Iterable[int], ids_to_strip: Container[int]) -> list[int]:
    """Remove trailing ids that are in `ids_to_strip`."""
    kept = list(ids)
    while kept and kept[-1] in ids_to_strip:
        kept.pop()
    return kept


class TextEncoder:
    """The base encoder, whose text is space-separated integers."""

    _num_reserved_ids = NUM_RESERVED_TOKENS

    def __new__(cls, *arguments: Any, **keywords: Any) -> Any:
        check_hooks_not_overridden(cls)
        return super().__new__(cls)

    def __init__(self, num_reserved_ids: int = NUM_RESERVED_TOKENS) -> None:
        self._num_reserved_ids = num_reserved_ids

    @property
    def num_reserved_ids(self) -> int:
        """The number of ids set aside for special tokens."""
        return self._num_reserved_ids

    @property
    def vocab_size(self) -> int:
        """The number of ids, including the reserved ones."""
        raise NotImplementedError(f"{type(self).__name__} has no vocab_size.")

    def encode(self, s: str) -> Any:
        """Convert text to ids, without appending EOS."""
        return [int(word) + self._num_reserved_ids for word in s.split()]

    def decode(self, ids: Any, strip_extraneous: bool = False) -> str:
        """Convert ids to text. `strip_extraneous` removes trailing reserved ids."""
        return " ".join(self.decode_list(_strip_reserved(self, ids, strip_extraneous)))

    def decode_list(self, ids: Iterable[int]) -> list[Any]:
        """Convert each id to its token."""
        reserved = self._num_reserved_ids
        return [RESERVED_TOKENS[id_] if 0 <= id_ < reserved else str(id_ - reserved) for id_ in ids]


def _strip_reserved(encoder: TextEncoder, ids: Iterable[int], strip: bool) -> list[int]:
    return strip_ids(ids, range(encoder.num_reserved_ids)) if strip else list(ids)


class ByteTextEncoder(TextEncoder):
    """Encodes each UTF-8 byte as one id."""

    @property
    def vocab_size(self) -> int:
        return 256 + self._num_reserved_ids

    def encode(self, s: str) -> list[int]:
        reserved = self._num_reserved_ids
        return [byte + reserved for byte in to_unicode(s).encode()]

    def decode(self, ids: Iterable[int], strip_extraneous: bool = False) -> str:
        return b"".join(self.decode_list(_strip_reserved(self, ids, strip_extraneous))).decode(errors="replace")

    def decode_list(self, ids: Iterable[int]) -> list[bytes]:
        reserved = self._num_reserved_ids
        return [RESERVED_TOKENS_BYTES[id_] if 0 <= id_ < reserved else bytes([id_ - reserved]) for id_ in ids]


class ClassLabelEncoder(TextEncoder):
    """Encodes a class name as its index."""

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
    """Converts between space-separated numbers and floats."""

    def encode(self, s: str) -> list[float]:
        """Parse space-separated numbers."""
        return [float(word) for word in s.split()]

    def decode(self, ids: Iterable[float], strip_extraneous: bool = False) -> str:
        """Join numbers with spaces."""
        return " ".join(map(str, ids))


class UnknownToken(DataError, KeyError):
    """A token that is not in the vocabulary. It is a KeyError because user code catches T2T's."""

    __str__ = DataError.__str__


@with_placeholders(hooks="_init_vocab _init_vocab_from_file _init_vocab_from_list")
class TokenTextEncoder(TextEncoder):
    """Encodes each whitespace-separated token as one id.

    It keeps T2T's two plain dicts, because users' subclasses read and modify them.
    """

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
            tokens = [line.strip() for line in _read_vocab(vocab_filename)]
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
            raise UnknownToken(f"{error} is not in the vocabulary. Add it, or set a token for unknown words.") from None
        return ids[::-1] if self._reverse else ids

    def decode(self, ids: Iterable[int], strip_extraneous: bool = False) -> str:
        return " ".join(self.decode_list(ids))  # T2T ignores strip_extraneous here.

    def decode_list(self, ids: Iterable[int]) -> list[str]:
        tokens = [self._safe_id_to_token(id_) for id_ in ids]
        return tokens[::-1] if self._reverse else tokens

    def _safe_id_to_token(self, idx: int) -> str:
        return self._id_to_token.get(idx, f"ID_{idx}")

    def store_to_file(self, filename: str) -> None:
        """Write the vocabulary, one token per line."""
        storage.write(
            storage.normalize(filename), "".join(f"{token}\n" for token in self._id_to_token.values()).encode()
        )


def _read_vocab(filename: str) -> list[str]:
    if not gfile.Exists(filename):
        raise UsageError(f"There is no vocabulary file {filename}. Copy it there, or generate the dataset first.")
    return _split_lines(storage.read(storage.normalize(filename)), str(filename))


def _split_lines(content: bytes, origin: str) -> list[str]:
    """Split a vocabulary file at LF only, dropping carriage returns as TensorFlow does."""
    text = read_text(io.BytesIO(content), origin).replace("\r", "")
    return text.removesuffix("\n").split("\n") if text else []


def _escape_token(token: str, alphabet: Iterable[str]) -> str:
    """Escape underscores, backslashes and the characters that `alphabet` lacks, and append `_`."""
    return escape_run(token, alphabet if isinstance(alphabet, set | frozenset) else set(alphabet))


def _unescape_token(escaped_token: str) -> str:
    """Undo `_escape_token`."""
    return unescape_run(escaped_token)


@with_placeholders(
    "dump",
    hooks="_token_to_subtoken_ids _escaped_token_to_subtoken_strings _escaped_token_to_subtoken_ids "
    "_init_subtokens_from_list _init_alphabet_from_tokens _load_from_file_object _load_from_file",
)
class SubwordTextEncoder(TextEncoder):
    """T2T's subword encoder, implemented with the core's encoder and learner."""

    def __init__(self, filename: str | None = None) -> None:
        super().__init__()
        self.filename = filename
        if filename is not None:
            self.__encoder = SubwordEncoder(parse_subwords(_read_vocab(filename)))
            self.__content = render_subwords(self.__encoder.entries)
            self._alphabet = set(self.__encoder.alphabet)

    def __load(self, content: bytes) -> None:
        """Load a vocabulary from its file's bytes, so that the ids match those of the file when it is read back."""
        self.__content = content
        self.__encoder = SubwordEncoder(parse_subwords(_split_lines(content, "the vocabulary")))
        self._alphabet = set(self.__encoder.alphabet)

    @property
    def vocab_size(self) -> int:
        return self.__encoder.vocab_size

    @property
    def all_subtoken_strings(self) -> tuple[str, ...]:
        """The subwords, in order of id."""
        return tuple(self.__encoder.entries)

    @property
    def _all_subtoken_strings(self) -> list[str]:
        return self.__encoder.entries

    @property
    def _subtoken_string_to_id(self) -> dict[str, int]:
        return self.__encoder.ids

    def encode(self, s: str | bytes) -> list[int]:
        return self._tokens_to_subtoken_ids(split_runs(native_to_unicode(s)))

    def encode_without_tokenizing(self, token_text: str | bytes) -> list[int]:
        """Encode a text as a single token."""
        return self._tokens_to_subtoken_ids([native_to_unicode(token_text)])

    def decode(self, ids: Iterable[int], strip_extraneous: bool = False) -> str:
        return join_runs(self._subtoken_ids_to_tokens(_strip_reserved(self, map(int, ids), strip_extraneous)))

    def decode_list(self, ids: Iterable[int]) -> list[str]:
        return [self._subtoken_id_to_subtoken_string(id_) for id_ in ids]

    # Private in T2T, but users call and override them.

    def _tokens_to_subtoken_ids(self, tokens: Iterable[str]) -> list[int]:
        return self.__encoder.encode_runs(tokens)

    def _subtoken_ids_to_tokens(self, subtokens: Iterable[int]) -> list[str]:
        escaped = "".join(map(self._subtoken_id_to_subtoken_string, subtokens))
        return [unescape_run(token) for token in escaped.split("_") if token]

    def _subtoken_id_to_subtoken_string(self, subtoken: int) -> str:
        return self.__encoder.entries[subtoken] if 0 <= subtoken < self.vocab_size else ""

    @classmethod
    def build_from_generator(
        cls,
        generator: Iterable[str | bytes],
        target_size: int,
        max_subtoken_length: int | None = None,
        reserved_tokens: Sequence[str] | None = None,
    ) -> SubwordTextEncoder:
        """Train a vocabulary of about `target_size` subwords on texts."""
        settings: dict[str, Any] = {
            "reserved": _check_reserved(reserved_tokens)[2:],
            "max_subtoken_length": max_subtoken_length,
        }
        encoder = cls()
        vocab = dataclasses.replace(t2t_subwords(int(target_size)), **settings)
        encoder.__load(learn_vocab(vocab, map(native_to_unicode, generator)))
        return encoder

    @classmethod
    def build_to_target_size(
        cls,
        target_size: int,
        token_counts: Mapping[str, int],
        min_val: int,
        max_val: int,
        max_subtoken_length: int | None = None,
        reserved_tokens: Sequence[str] | None = None,
        num_iterations: int = 4,
    ) -> SubwordTextEncoder:
        """Train on token counts, searching for the minimum count that gives about `target_size` subwords."""
        if min_val > max_val or target_size < 1:
            raise UsageError("build_to_target_size needs min_val <= max_val, and a target_size of 1 or more.")
        learner = _make_learner(token_counts, reserved_tokens, max_subtoken_length, num_iterations)
        encoder = cls()
        encoder.__load(render_subwords(learner.at_size(int(target_size), int(min_val), int(max_val))))
        return encoder

    def build_from_token_counts(
        self,
        token_counts: Mapping[str, int],
        min_count: int,
        num_iterations: int = 4,
        reserved_tokens: Sequence[str] | None = None,
        max_subtoken_length: int | None = None,
    ) -> None:
        """Train on token counts, keeping subwords that occur at least `min_count` times."""
        learner = _make_learner(token_counts, reserved_tokens, max_subtoken_length, num_iterations)
        self.__load(render_subwords(learner.at_threshold(min_count)))

    def store_to_file(self, filename: str, add_single_quotes: bool = True) -> None:
        """Write the vocabulary, one subword per line."""
        unquoted = "".join(f"{entry}\n" for entry in self.__encoder.entries).encode()
        storage.write(storage.normalize(filename), self.__content if add_single_quotes else unquoted)


def _check_reserved(tokens: Sequence[str] | None) -> list[str]:
    if tokens is not None and list(tokens[:2]) != [PAD, EOS]:
        raise UsageError(f"reserved_tokens must begin with {PAD} and {EOS}; got {short_repr(tokens)}.")
    return list(RESERVED_TOKENS if tokens is None else tokens)


def _make_learner(
    counts: Mapping[str, int], reserved: Sequence[str] | None, longest: int | None, rounds: int
) -> SubwordLearner:
    return SubwordLearner(list(counts), list(counts.values()), _check_reserved(reserved), longest, rounds)
