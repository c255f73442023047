import pytest

from support.loading import build_sources


@pytest.fixture(scope="session")
def sources(tmp_path_factory):
    return build_sources(tmp_path_factory.mktemp("sources"))
