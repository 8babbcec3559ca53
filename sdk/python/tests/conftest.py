import pytest

import weir
from harness import PATIENCE, Server


@pytest.fixture(autouse=True)
def _no_ambient_settings(monkeypatch):
    monkeypatch.delenv("WEIR_URL", raising=False)
    monkeypatch.delenv("WEIR_TOKEN", raising=False)
    monkeypatch.delenv("WEIR_WORKSPACE", raising=False)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server")) as server:
        yield server


@pytest.fixture
def client(server):
    with weir.Client(server.url, timeout=PATIENCE) as client:
        yield client


@pytest.fixture
def name(request):
    """A name for a pipeline or a component that no other test uses."""
    return request.node.originalname
