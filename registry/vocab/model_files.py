"""The tokenizer's files of a Hugging Face model, from a folder or the Hub, kept together as one zip."""

from __future__ import annotations

import io
import json
from typing import Any

from shardwright.registry import storage
from shardwright.registry._util import lazy
from shardwright.registry._util.hashes import sha256
from shardwright.registry.errors import DataError, DownloadError, UsageError
from shardwright.registry.sources import Fetcher

HUB_PREFIX = "hf:"
TOKENIZER = "tokenizer.json"
TEMPLATE = "chat_template.jinja"
TOOL_TEMPLATE = "additional_chat_templates/tool_use.jinja"  # For conversations that have tools.
CONFIGS = ("config.json", "special_tokens_map.json", "tokenizer_config.json")  # A later one overrides an earlier one.
_FILES = (TOKENIZER, TEMPLATE, TOOL_TEMPLATE, *CONFIGS)


def is_model(path: str) -> bool:
    """Whether a path names a model, by its folder or as hf:NAME, and not one file."""
    return path.startswith(HUB_PREFIX) or storage.is_folder(storage.normalize(path))


def zip_model(path: str, fetcher: Fetcher) -> str:
    """Zip a model's files into tmp_dir, and return the zip's location. Equal files give equal bytes."""
    import zipfile

    folder = _download(path, fetcher) if path.startswith(HUB_PREFIX) else storage.normalize(path)
    present = [name for name in _FILES if storage.exists(storage.join(folder, name))]
    if TOKENIZER not in present:
        raise UsageError(f"{path} has no {TOKENIZER}. transformers writes one with tokenizer.save_pretrained(FOLDER).")
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w") as archive:
        for name in present:
            member = zipfile.ZipInfo(name)  # With a fixed date.
            member.create_system = 3  # The default depends on the operating system.
            archive.writestr(member, storage.read(storage.join(folder, name)))
    location = storage.join(storage.tmp_dir(fetcher.tmp_dir), "tokenizers", f"{sha256(output.getvalue())[:32]}.zip")
    # Writing it again would look like a change to a build that has it as a source.
    if not storage.exists(location) or storage.read(location) != output.getvalue():
        storage.write(location, output.getvalue(), durable=False)
    return location


def unzip_model(content: bytes) -> tuple[bytes, dict[str, Any]]:
    """Return the tokenizer.json of such a zip, and its configuration files merged, with the chat template."""
    import zipfile

    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    config: dict[str, Any] = {}
    for name in filter(files.__contains__, CONFIGS):
        try:
            config |= {key: value for key, value in json.loads(files[name]).items() if value is not None}
        except (ValueError, AttributeError) as error:
            raise DataError(f"its {name} is not a JSON object ({error})") from None
    named = {"default": TEMPLATE, "tool_use": TOOL_TEMPLATE}
    if templates := {key: files[name].decode("utf-8-sig") for key, name in named.items() if name in files}:
        config["chat_template"] = templates if TOOL_TEMPLATE in files else templates["default"]
    return files[TOKENIZER], config


def _download(path: str, fetcher: Fetcher) -> str:
    hub = lazy.require("huggingface_hub", "tokenizers")
    utils = lazy.require("huggingface_hub.utils", "tokenizers")  # The package does not import it by itself.
    name, _, revision = path.removeprefix(HUB_PREFIX).partition("@")
    offline = bool(fetcher.resolved().offline)
    try:
        # Where the Hub is down, this warns that it takes the cached commit. snapshot_download would do so in silence.
        commit = hub.resolve_revision(name, revision=revision or None, local_files_only=offline)
        with utils.disable_progress_bars():  # They would show on every run, even with nothing to fetch.
            return str(hub.snapshot_download(name, revision=commit, allow_patterns=_FILES, local_files_only=offline))
    except Exception as error:  # The library's errors share no base class.
        if offline:
            raise DownloadError(
                f"{path} is not in Hugging Face's cache. Run once without --offline, or give the model's folder."
            ) from error
        raise DownloadError(f"Cannot fetch {path} from the Hugging Face Hub: {error}") from error
