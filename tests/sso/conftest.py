from collections.abc import Iterator
from pathlib import Path

import pytest

from stage import Provider, Weir


@pytest.fixture
def provider(tmp_path: Path) -> Iterator[Provider]:
    provider = Provider(tmp_path)
    yield provider
    provider.stop()


@pytest.fixture
def server(tmp_path: Path, provider: Provider) -> Iterator[Weir]:
    """It starts before its provider does."""
    with Weir(tmp_path, provider) as server:
        server.set_members({"kim@example.com": "operator", "staff": "viewer", "finance": "operator"})
        provider.start(server.url, "first")
        yield server
