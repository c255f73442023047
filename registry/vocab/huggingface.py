"""The tokenizers of Hugging Face models, through versions 0.23 and 1.0 of the `tokenizers` library."""

from __future__ import annotations

import json
import logging
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, ClassVar, Literal

from shardwright.registry import storage
from shardwright.registry._util import lazy
from shardwright.registry._util.lazy import np, pa
from shardwright.registry._util.units import MB
from shardwright.registry.errors import DataError
from shardwright.registry.records.columns import Array, offsets_of
from shardwright.registry.sources import Fetcher
from shardwright.registry.vocab.base import ADDED_LATER, EOS, PAD, Encoder
from shardwright.registry.vocab.buffers import id_lists
from shardwright.registry.vocab.model_files import is_model, unzip_model, zip_model
from shardwright.registry.vocab.pretrained import Pretrained

log = logging.getLogger("shardwright")

# A tokenizer.json does not say what its special tokens are for. These are the usual names.
_USUAL_NAMES = {
    "eos": ("</s>", "<|endoftext|>", "<|end_of_text|>", "<eos>", EOS, "[EOS]", "[SEP]"),
    "bos": ("<s>", "<|begin_of_text|>", "<bos>", "[BOS]", "[CLS]"),
    "pad": (PAD, "[PAD]", "<|pad|>", "<|padding|>"),
}
_LARGE_JOB = 32 * MB


@dataclass(frozen=True)
class HuggingFace(Pretrained):
    """A Hugging Face tokenizer: a model's folder, `hf:NAME[@REVISION]` on the Hub, or a bare tokenizer.json.

    A model also gives its EOS, BOS, padding and chat template. `special_tokens` says what becomes of a control token
    that is typed in a text: "text" spells it out, and "parse" gives its id. By default it is parsed, with a warning.
    """

    kind: ClassVar[str] = "huggingface"

    bos: str | None = field(default=None, kw_only=True, metadata=ADDED_LATER)
    special_tokens: Literal["text", "parse"] | None = field(default=None, kw_only=True, metadata=ADDED_LATER)
    # Found from `path`, and kept for the readers of a manifest, who do not have that path.
    _is_model: bool | None = field(default=None, kw_only=True, repr=False, metadata=ADDED_LATER)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.bos is not None and not (isinstance(self.bos, str) and self.bos):
            raise self._invalid("bos", "a token, such as '<s>'")
        if self.special_tokens not in (None, "text", "parse"):
            raise self._invalid("special_tokens", '"text" or "parse"')
        if self._is_model is None and is_model(self.path):
            vars(self).update(_is_model=True, path=self.path.rstrip("/" + os.sep) or self.path)

    @property
    def suffix(self) -> str:
        """The end of the file's default name."""
        return "tokenizer.zip" if self._is_model else "tokenizer.json"

    def given_file(self, fetcher: Fetcher) -> str | None:
        """Return the location of the tokenizer.json, or of a zip of the model's files."""
        return zip_model(self.path, fetcher) if self._is_model and is_model(self.path) else super().given_file(fetcher)

    def load(self, content: bytes, origin: str) -> HuggingFaceEncoder:
        """Create the encoder from a tokenizer.json, or from a zip of a model's files."""
        library = lazy.require("tokenizers", "tokenizers")
        try:
            tokenizer, config = unzip_model(content) if content.startswith(b"PK") else (content, {})
            encoder = HuggingFaceEncoder(library, json.loads(tokenizer), config, self.special_tokens)
        except Exception as error:  # The library raises nothing narrower.
            raise DataError(
                f"{self.path if self._is_model else origin} is not a tokenizer.json of Hugging Face's tokenizers, or a "
                f"model that has one ({error!r})."
            ) from error
        if self.eos:
            encoder.eos_id = self._find_token("eos", encoder.id_of, origin)
        if self.bos:
            encoder.bos_id = self._find_token("bos", encoder.id_of, origin)
        return encoder

    def has_same_entries(self, content: bytes, other: bytes) -> bool:
        """Return whether the files are equal, or are models that differ only in their template or configuration."""
        with suppress(Exception):  # One is a bare file, or is damaged.
            return unzip_model(content)[0] == unzip_model(other)[0]
        return content == other

    def announce(self, encoder: Encoder, source_size: int) -> None:
        """Say which EOS is used, and warn of a doubtful one or of a slow library."""
        assert isinstance(encoder, HuggingFaceEncoder)
        super().announce(encoder, source_size)
        if not (self.eos or self._is_model):
            with suppress(OSError, ValueError, AttributeError):
                config = (
                    storage.normalize(self.path).removesuffix(storage.basename(self.path)) + "tokenizer_config.json"
                )
                named = _token_name(json.loads(storage.read(config)).get("eos_token"))
                if named and encoder.id_of(named) != encoder.eos_id:
                    log.warning(
                        "%s names the EOS %r, which is not in use. To use it, give the model's folder, or --eos.",
                        config,
                        named,
                    )
        if source_size > _LARGE_JOB and not encoder.is_compiled:
            log.info("tokenizers 1.0 gives the same ids many times faster: pip install --upgrade tokenizers")


class HuggingFaceEncoder(Encoder):
    """Adapts a Hugging Face tokenizer to `Encoder`. It adds no special tokens."""

    def __init__(self, library: Any, described: dict[str, Any], config: dict[str, Any], special_tokens: str | None):
        self._library, self.special_tokens, self.config = library, special_tokens, config
        added = {token["content"]: token for token in described.get("added_tokens") or ()}
        for id_, token in config.get("added_tokens_decoder", {}).items():  # transformers adds these too.
            added.setdefault(token["content"], token | {"id": int(id_)})
        model = described["model"] | ({"dropout": None} if "dropout" in described["model"] else {})
        # These are settings for feeding a model. Here they would cut text, pad it, or change the ids on each run.
        self._described = described | {"truncation": None, "padding": None, "model": model}
        self._described["added_tokens"] = list(added.values())
        self.is_compiled = hasattr(library.Tokenizer, "compile")  # From version 1.0 on.
        self._tokenizer = self._create(self._described)
        self.vocab_size = max(self._tokenizer.get_vocab().values(), default=-1) + 1
        self.unknown_id = self.id_of(model["unk_token"]) if model.get("unk_token") else model.get("unk_id")
        self._added = {name: id_ for name in added if (id_ := self.id_of(name)) is not None}
        # An unknown token is special too, but any text can give it.
        self.control_tokens = {
            name: id_ for name, id_ in self._added.items() if added[name].get("special") and id_ != self.unknown_id
        }
        self.eos_id, self.bos_id, self.pad_id = map(self._find_role, ("eos", "bos", "pad"))
        if described.get("padding") and "pad_token" not in config:
            self.pad_id = described["padding"]["pad_id"]

    def _create(self, described: dict[str, Any]) -> Any:
        text = json.dumps(described)
        return _compile(self._library, text) if self.is_compiled else self._library.Tokenizer.from_str(text)

    def _find_role(self, role: str) -> int | None:
        if name := _token_name(self.config.get(f"{role}_token")):
            return self.id_of(name)
        if isinstance(id_ := self.config.get(f"{role}_token_id"), int) and 0 <= id_ < self.vocab_size:
            return id_
        candidates = [self._added[name] for name in _USUAL_NAMES[role] if name in self._added]
        # Of several, pick none: a wrong EOS or BOS would silently corrupt every example.
        return candidates[0] if len(candidates) == 1 or (candidates and role == "pad") else None

    def id_of(self, token: str) -> int | None:
        """Return the id of one entry of the vocabulary, if there is one."""
        id_: int | None = self._tokenizer.token_to_id(token)
        return id_

    def special_token_names(self) -> dict[str, str]:
        """Return the special tokens by the names that a chat template knows them by, such as `eos_token`."""
        named = {
            key: name for key, value in self.config.items() if key.endswith("_token") and (name := _token_name(value))
        }
        roles = {"eos_token": self.eos_id, "bos_token": self.bos_id if "bos_token" in named or not named else None}
        return named | {key: self.decode_list([id_])[0] for key, id_ in roles.items() if id_ is not None}

    def encode(self, text: str) -> list[int]:
        """Return the ids of one text."""
        return list(self.encode_batch(pa.array([text], pa.large_string()))[0].as_py())

    def encode_batch(self, texts: pa.LargeStringArray) -> pa.LargeListArray:
        """Return the ids of each text."""
        encode = self.spell_out if self.special_tokens == "text" else self.parse
        # One by one: the workers use the cores already, and the library would spread a batch over them again.
        arrays = [encode(text) for text in texts.to_pylist()]
        offsets = offsets_of(np.fromiter(map(len, arrays), np.int64, len(arrays)))
        return id_lists(np.concatenate([np.empty(0, np.int32), *arrays], dtype=np.int32, casting="unsafe"), offsets)

    def parse(self, text: str) -> Array:
        """Tokenize a text in which control tokens give their ids."""
        return self._run(self._tokenizer, text)

    def spell_out(self, text: str, is_continued: bool = False) -> Array:
        """Tokenize a text in which control tokens are ordinary characters. `is_continued` says that it follows one."""
        if not is_continued and not self.control_pattern.search(text):
            return self.parse(text)
        ids = self._run(self._spellers[is_continued], text, spell=True)
        if not self.is_control[ids].any():
            return ids
        # The model has the token among its own pieces, as T5 has, so it only stays text if it is cut in two.
        found = self.control_pattern.search(text)
        if found is None or len(found[0]) == 1:
            raise DataError("this text cannot be encoded without a control token")
        cut = found.start() + 1
        return np.concatenate([self.spell_out(text[:cut], is_continued), self.spell_out(text[cut:], True)])

    def _run(self, tokenizer: Any, text: str, spell: bool = False) -> Array:
        try:
            if not self.is_compiled:  # Unlike `encode`, this does not work out the characters' offsets.
                return np.array(tokenizer.encode_batch_fast([text], add_special_tokens=False)[0].ids, np.int32)
            return np.from_dlpack(
                tokenizer.encode(text, add_special_tokens=False, encode_special_tokens=spell).ids_dlpack
            )
        except Exception as error:  # Such as a word that it lacks, where it has no unknown token.
            raise DataError(f"The tokenizer cannot encode this text: {error}") from error

    @cached_property
    def _spellers(self) -> list[Any]:
        """Tokenizers that spell out control tokens: at the start of a text, and later, with no space first."""
        later = json.dumps(self._described.get("pre_tokenizer")).replace('_scheme": "first"', '_scheme": "never"')
        spellers = [self._create(self._described), self._create(self._described | {"pre_tokenizer": json.loads(later)})]
        for speller in () if self.is_compiled else spellers:
            speller.encode_special_tokens = True
        return spellers

    @cached_property
    def control_pattern(self) -> re.Pattern[str]:
        """A pattern that matches any control token, the longest first."""
        return re.compile("|".join(map(re.escape, sorted(self.control_tokens, key=len, reverse=True))) or "(?!)")

    @cached_property
    def is_control(self) -> Array:
        """For each id, whether it is a control token."""
        is_control = np.zeros(self.vocab_size, bool)
        is_control[list(self.control_tokens.values())] = True
        return is_control

    def find_unwanted_controls(self, ids: Array) -> Array | None:
        """Mark the control ids, unless `special_tokens` has said what to do with them."""
        return None if self.special_tokens else self.is_control.take(ids)

    @cached_property
    def token_bytes(self) -> pa.LargeBinaryArray:
        """The bytes of text that each id stands for."""
        is_byte_level = '"ByteLevel"' in json.dumps(
            [self._described.get(part) for part in ("pre_tokenizer", "decoder")]
        )
        table, from_printable = [b""] * self.vocab_size, _byte_level_alphabet()
        for token, id_ in self._tokenizer.get_vocab().items():
            if token in self._added:
                table[id_] = token.encode()
            elif is_byte_level:
                table[id_] = token.translate(from_printable).encode("latin-1", errors="replace")
            elif re.fullmatch("<0x[0-9A-F]{2}>", token):
                table[id_] = bytes.fromhex(token[3:5])
            else:
                table[id_] = token.replace("▁", " ").encode()
        return pa.array(table, pa.large_binary())

    def decode(self, ids: Iterable[int], strip_extraneous: bool = False) -> str:
        """Return the text of some ids."""
        return str(self._tokenizer.decode(self._check_ids(ids, strip_extraneous), skip_special_tokens=False))

    def decode_list(self, ids: Iterable[int]) -> list[str]:
        """Return the vocabulary's entry for each id."""
        return [self._tokenizer.id_to_token(id_) or "" for id_ in self._check_ids(ids)]


@lru_cache(maxsize=1)
def _compile(library: Any, text: str) -> Any:
    """Compiling is slow and its result never changes, so the encoders of one build share it."""
    return library.Tokenizer.from_str(text).compile()


def _token_name(entry: object) -> str | None:
    """A configuration gives a token as its text, or as an object with that as its `content`."""
    name = entry.get("content") if isinstance(entry, dict) else entry
    return name if isinstance(name, str) else None


def _byte_level_alphabet() -> dict[int, int]:
    """Byte-level vocabularies write the bytes that Latin-1 cannot print as the characters from U+0100 on."""
    unprintable: Sequence[int] = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
    return dict(enumerate(unprintable, 0x100))
