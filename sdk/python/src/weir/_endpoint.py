"""How a client or a worker reaches a server and says who it is."""

import os
from pathlib import Path
from typing import TypeAlias
from urllib.parse import urlsplit

import grpc

from weir._values import write_headers

FilePath: TypeAlias = str | os.PathLike[str]

_DEFAULT_URL = "http://127.0.0.1:8470"
_DEFAULT_PORTS = {"http": 80, "https": 443}
_OPTIONS = (
    # The server's own limits bound what it sends.
    ("grpc.max_receive_message_length", -1),
    # Well inside the default grace period, so that a worker whose server went silent reaches another in time.
    ("grpc.keepalive_time_ms", 2000),
    ("grpc.keepalive_timeout_ms", 4000),
    ("grpc.http2.ping_timeout_ms", 4000),
    ("grpc.http2.max_pings_without_data", 0),
    # A restarted server is found within a second, and a new channel inherits no other's back-off.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.use_local_subchannel_pool", 1),
    # Despite its name, how long connecting may take.
    ("grpc.min_reconnect_backoff_ms", 5000),
    # Requests are repeated by callers, who know when that is safe.
    ("grpc.enable_retries", 0),
    # `https_proxy` is meant for the internet, and gRPC would send even loopback there.
    ("grpc.enable_http_proxy", 0),
)


class Endpoint:
    """One server. Raises `ValueError` for a URL, a token or a workspace that cannot be used."""

    def __init__(
        self, url: str | None, token: str | None, workspace: str | None, ca_file: FilePath | None
    ) -> None:
        self.url = (os.environ.get("WEIR_URL") or _DEFAULT_URL if url is None else url).strip()
        parts = urlsplit(self.url)
        if parts.scheme not in _DEFAULT_PORTS or not parts.hostname or parts.path.strip("/"):
            raise ValueError(f"{self.url!r} is not a URL such as {_DEFAULT_URL}")
        host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
        self._target = f"dns:///{host}:{parts.port or _DEFAULT_PORTS[parts.scheme]}"

        self._tls = None
        if parts.scheme == "https":
            self._tls = grpc.ssl_channel_credentials(Path(ca_file).read_bytes() if ca_file else None)

        token = (os.environ.get("WEIR_TOKEN", "") if token is None else token).strip()
        workspace = (os.environ.get("WEIR_WORKSPACE", "") if workspace is None else workspace).strip()
        self.metadata = write_headers(
            {"authorization": token and f"Bearer {token}", "weir-workspace": workspace}
        )

    def channel(self) -> grpc.Channel:
        if self._tls:
            return grpc.secure_channel(self._target, self._tls, _OPTIONS)
        return grpc.insecure_channel(self._target, _OPTIONS)

    def async_channel(self) -> grpc.aio.Channel:
        if self._tls:
            return grpc.aio.secure_channel(self._target, self._tls, _OPTIONS)
        return grpc.aio.insecure_channel(self._target, _OPTIONS)
