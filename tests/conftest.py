import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

from support.buckets import bucket, in_memory, s3, store  # noqa: F401

settings.register_profile("quick", derandomize=True, max_examples=100, deadline=None, database=None)
settings.load_profile("quick")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
# A shell's background job ignores Ctrl-C, and so would the processes that the tests send it to.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    for item in items:
        if {"shared", "bucket", "smollm2", "with_transformers"} & set(item.fixturenames):
            item.add_marker("full")


@pytest.fixture(autouse=True)
def isolated_folders(tmp_path_factory, monkeypatch):
    """No test sees the user's folders or settings."""
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("SHARDWRIGHT_DATA_DIR", str(home / "data"))
    monkeypatch.setenv("SHARDWRIGHT_TMP_DIR", str(home / "tmp"))
    for name in ("OFFLINE", "MIRROR", "TRUST_LOCAL"):
        monkeypatch.delenv(f"SHARDWRIGHT_{name}", raising=False)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and T2T's outputs. A test that takes it is marked `full`."""
    folder = os.environ.get("SHARDWRIGHT_TEST_DATA")
    if not folder:
        pytest.skip("SHARDWRIGHT_TEST_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def smollm2():
    """The folder of a real chat model's tokenizer, in Hugging Face's cache."""
    from huggingface_hub import snapshot_download

    files = ["config.json", "special_tokens_map.json", "tokenizer.json", "tokenizer_config.json"]
    return Path(snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=files))


@pytest.fixture(scope="session")
def with_transformers():
    """The environment of a process that has transformers, and with it tokenizers 0.23."""
    folder = os.environ.get("SHARDWRIGHT_TEST_TRANSFORMERS")
    if not folder:
        pytest.skip("SHARDWRIGHT_TEST_TRANSFORMERS is not set")
    return {"PYTHONPATH": folder, "HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
