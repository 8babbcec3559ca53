import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

import weir
from harness import PATIENCE, Server, serving
from shop import COMPONENTS

PIPELINES = str(Path(__file__).with_name("pipelines"))
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]

expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="session", autouse=True)
def _no_ambient_settings():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("WEIR_URL", raising=False)
        patch.delenv("WEIR_TOKEN", raising=False)
        yield


@pytest.fixture(scope="session")
def browser():
    names = [os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome"]
    path = next(filter(None, map(shutil.which, names)), None)
    if not path:
        pytest.exit("The browser tests need Chromium: install it, or set CHROMIUM to its path.", 1)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[*QUIET, "--disable-gpu"])


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("server"), pipelines=PIPELINES)
    with server, serving(server.url, *COMPONENTS, name="shop-1"):
        yield server


@pytest.fixture
def client(server):
    with weir.Client(server.url, timeout=PATIENCE) as client:
        yield client


@pytest.fixture
def browse(browser):
    """Opens a page on a server. A script's error or a breach of the security policy fails the test."""

    @contextmanager
    def browse(server, **options):
        troubles = []
        with browser.new_context(
            base_url=server.url, viewport={"width": 1400, "height": 900}, **options
        ) as it:
            it.set_default_timeout(PATIENCE * 1000)
            page = it.new_page()
            page.on("pageerror", troubles.append)
            page.on("console", lambda line: "Security Policy" in line.text and troubles.append(line.text))
            page.on("request", lambda sent: sent.url.startswith(server.url) or troubles.append(sent.url))
            yield page
        assert not troubles

    return browse


@pytest.fixture
def page(browse, server):
    with browse(server) as page:
        yield page


@pytest.fixture
def api(page):
    """REST, for what the SDK does not have."""
    return page.context.request


@pytest.fixture
def name(request):
    """A name that no other test uses."""
    return request.node.originalname
