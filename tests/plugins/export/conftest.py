import pytest

from support import exports


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path_factory):
    """The other tools read these when they are imported."""
    for name in ("HF_DATASETS_OFFLINE", "HF_HUB_DISABLE_TELEMETRY"):
        monkeypatch.setenv(name, "1")
    for name in ("HF_DATASETS_CACHE", "CROISSANT_CACHE"):
        monkeypatch.setenv(name, str(tmp_path_factory.getbasetemp() / name))


@pytest.fixture(scope="session")
def every(tmp_path_factory):
    return exports.build(tmp_path_factory.mktemp("every"))
