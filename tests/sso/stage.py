"""An identity provider, a weir that trusts it, and ways to call on both."""

import json
import subprocess
import urllib.request
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from http.cookiejar import CookieJar
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode, urljoin

from harness import PATIENCE, Server, eventually, free_port

ADMIN = "the-admin-token"
CLIENT_SECRET = "a secret: +/%"
CALLBACK = "/console/sign-in/callback"


@dataclass
class Reply:
    url: str
    status: int
    headers: Message
    text: str

    def json(self) -> Any:
        assert self.status < 300, self.text
        return json.loads(self.text)

    @property
    def location(self) -> str:
        return urljoin(self.url, self.headers["Location"])


class _Stay(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: Any) -> None:
        return None


class Agent:
    """Keeps cookies as a browser does, but follows no redirect by itself."""

    def __init__(self) -> None:
        self.cookies = CookieJar()
        handlers = [
            urllib.request.ProxyHandler({}),
            urllib.request.HTTPCookieProcessor(self.cookies),
            _Stay(),
        ]
        self._opener = urllib.request.build_opener(*handlers)

    def open(self, method: str, url: str, body: str | None = None, headers: Mapping[str, str] = {}) -> Any:
        request = urllib.request.Request(url, body.encode() if body else None, dict(headers), method=method)
        try:
            return self._opener.open(request, timeout=PATIENCE)
        except HTTPError as refusal:
            return refusal

    def ask(self, method: str, url: str, body: str | None = None, headers: Mapping[str, str] = {}) -> Reply:
        with self.open(method, url, body, headers) as reply:
            return Reply(url, reply.status, reply.headers, reply.read().decode())

    def get(self, url: str) -> Reply:
        return self.ask("GET", url)

    def log_in(self, authorization_url: str, name: str) -> str:
        """Goes through the provider's pages, and gives the address that it sends the browser back to."""
        form = self.get(authorization_url).location
        return self.get(self.get(f"{form}?name={name}").location).location


class Provider:
    """npm's oidc-provider. `provider.mjs` has its people."""

    def __init__(self, folder: Path, pem: str = "") -> None:
        self._folder, self._pem, self._port = folder, pem, free_port()
        self._process: subprocess.Popen[bytes] | None = None
        self.url = f"{'https' if pem else 'http'}://127.0.0.1:{self._port}"

    def start(self, weir_url: str, *keys: str) -> None:
        """Starts it again if it is running. The first key signs."""
        self.stop()
        settings = {
            "port": self._port,
            "folder": str(self._folder),
            "keys": keys,
            "pem": self._pem,
            "callback": weir_url + CALLBACK,
        }
        self._process = subprocess.Popen(
            ["node", Path(__file__).with_name("provider.mjs"), json.dumps(settings)]
        )
        eventually(self._is_ready)

    def _is_ready(self) -> bool:
        assert self._process
        assert self._process.poll() is None, "the provider has exited"
        with suppress(OSError):
            return self.fetches_of_keys() >= 0
        return False

    def stop(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()

    def fetches_of_keys(self) -> int:
        return int(Agent().get(f"{self.url}/fetches-of-keys").text)

    def grant(self, **form: str) -> Any:
        return Agent().ask("POST", f"{self.url}/token", urlencode(form)).json()

    def jwt(self, name: str, audience: str = "weir-api", seconds: int = 600) -> str:
        client = {"client_id": name, "client_secret": "secret"}
        granted = self.grant(grant_type="client_credentials", resource=f"urn:{audience}:{seconds}", **client)
        return str(granted["access_token"])


class Weir(Server):
    def __init__(self, folder: Path, provider: Provider, **settings: str) -> None:
        port = free_port()
        sign_on = {
            "public_url": f"http://127.0.0.1:{port}",
            "oidc_issuer": provider.url,
            "oidc_client_id": "console",
            "oidc_client_secret": CLIENT_SECRET,
            "oidc_audience": "weir-api",
        }
        super().__init__(folder, port, token=ADMIN, **sign_on | settings)
        self.database = folder / "weir.db"

    def trust(self, certificates: str) -> None:
        """From its next start."""
        self._env["SSL_CERT_FILE"] = certificates

    def call(self, bearer: str, method: str, path: str, body: Any = None, workspace: str = "") -> Reply:
        headers = {"Authorization": f"Bearer {bearer}", "Content-Type": "application/json"}
        headers |= {"Weir-Workspace": workspace} if workspace else {}
        return Agent().ask(method, self.url + path, None if body is None else json.dumps(body), headers)

    def status(self, bearer: str, workspace: str = "") -> int:
        return self.call(bearer, "GET", "/runs", workspace=workspace).status

    def set_members(self, members: Mapping[str, str], workspace: str = "default") -> None:
        self.call(ADMIN, "PUT", f"/workspaces/{workspace}", {"members": members}).json()

    def start_pause(self, bearer: str = ADMIN, workspace: str = "", **params: Any) -> str:
        definition = {"name": "ask", "pipeline": [{"task": "ask", "name": "Pause", "params": params}]}
        self.call(ADMIN, "POST", "/pipelines", definition, workspace).json()
        return str(self.call(bearer, "POST", "/runs?wait=60s", {"pipeline": "ask"}, workspace).json()["id"])

    def leave_for_provider(self, agent: Agent) -> str:
        return agent.get(f"{self.url}/console/sign-in/sso").location

    def sign_in(self, name: str) -> tuple[Agent, Reply]:
        agent = Agent()
        return agent, agent.get(agent.log_in(self.leave_for_provider(agent), name))
