"""The provider's JWTs as bearer tokens."""

import asyncio
import hashlib
import hmac
import json
import time
from base64 import urlsafe_b64decode, urlsafe_b64encode
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlencode, urlsplit

import pytest
import trustme

import weir
from harness import PATIENCE, eventually
from stage import ADMIN, CALLBACK, CLIENT_SECRET, Agent, Provider, Weir


def encode(data: bytes) -> str:
    return urlsafe_b64encode(data).decode().rstrip("=")


def changed(jwt: str, part: int, **fields: object) -> str:
    parts = jwt.split(".")
    parts[part] = encode(json.dumps(json.loads(urlsafe_b64decode(parts[part] + "==")) | fields).encode())
    return ".".join(parts)


def refusal(server: Weir, jwt: str) -> str:
    reply = server.call(jwt, "GET", "/runs")
    assert reply.status == 401
    return str(json.loads(reply.text)["detail"])


def test_members_get_the_best_of_their_roles_and_nobody_else_gets_in(
    server: Weir, provider: Provider
) -> None:
    server.start_pause()
    start = {"pipeline": "ask"}
    names = ["kim", "lee", "sam", "unverified", "robot"]
    assert [server.status(provider.jwt(name)) for name in names] == [200, 200, 200, 403, 403]
    starts = [server.call(provider.jwt(name), "POST", "/runs", start) for name in names]
    assert [reply.status for reply in starts] == [201, 201, 403, 403, 403]
    history = server.call(ADMIN, "GET", f"/runs/{starts[0].json()['id']}/history").json()
    assert history["items"][0]["by"] == "kim@example.com"


def test_a_member_has_only_their_workspaces_and_cannot_set_members(server: Weir, provider: Provider) -> None:
    server.set_members({"robots": "admin"}, "north")
    robot = provider.jwt("robot")
    assert [server.status(robot, name) for name in ("north", "", "default", "absent")] == [200, 403, 403, 403]
    assert server.status(provider.jwt("kim"), "north") == 403
    assert server.call(robot, "PUT", "/workspaces/north", {"members": {}}, "north").status == 403
    assert server.call(robot, "POST", "/tokens", {"name": "ci", "role": "admin"}, "north").status == 201


def test_a_stream_ends_when_its_member_is_removed_and_no_sooner(server: Weir, provider: Provider) -> None:
    run, kim = server.start_pause(Event="go"), provider.jwt("kim")

    def watch(jwt: str) -> Any:
        headers = {"Authorization": f"Bearer {jwt}", "Accept": "text/event-stream"}
        return Agent().open("GET", f"{server.url}/runs/{run}/history", headers=headers)

    with watch(kim) as removed, watch(provider.jwt("sam")) as promoted:
        server.set_members({"staff": "operator"})
        assert b"forbidden" in removed.read()
        assert server.status(kim) == 403
        server.call(ADMIN, "POST", f"/runs/{run}/events", {"event": "go"}).json()
        assert b"event_received" in promoted.read()


def test_a_worker_connects_with_a_jwt_until_it_expires(server: Weir, provider: Provider) -> None:
    @weir.component("Idle")
    def idle() -> None: ...

    server.set_members({"robots": "worker"})
    worker = weir.Worker([idle], server.url, token=provider.jwt("robot", seconds=5))
    with ThreadPoolExecutor() as pool:
        working = pool.submit(asyncio.run, asyncio.wait_for(worker.serve(asyncio.Event()), PATIENCE))
        eventually(lambda: server.call(ADMIN, "GET", "/workers").json()["items"])
        with pytest.raises(Exception, match="expired"):
            working.result()


def test_a_jwt_must_be_for_this_audience_from_this_issuer_and_in_date(
    server: Weir, provider: Provider, tmp_path: Path
) -> None:
    assert "another audience" in refusal(server, provider.jwt("kim", audience="other"))
    assert "another audience" in refusal(server, provider.jwt("kim", audience="console"))
    assert "not valid yet" in refusal(server, provider.jwt("early"))
    brief = provider.jwt("kim", seconds=1)
    eventually(lambda: server.status(brief) == 401)
    assert "expired" in refusal(server, brief)

    twin = Provider(tmp_path)
    try:
        twin.start(server.url, "first")
        assert "another issuer" in refusal(server, twin.jwt("kim"))
    finally:
        twin.stop()


def test_an_id_token_is_no_bearer_token(server: Weir, provider: Provider) -> None:
    verifier, client = "v" * 43, {"client_id": "console", "redirect_uri": server.url + CALLBACK}
    challenge = {
        "code_challenge": encode(hashlib.sha256(verifier.encode()).digest()),
        "code_challenge_method": "S256",
    }
    query = urlencode({"response_type": "code", "scope": "openid email"} | client | challenge)
    [code] = parse_qs(urlsplit(Agent().log_in(f"{provider.url}/auth?{query}", "kim")).query)["code"]
    secrets = {"client_secret": CLIENT_SECRET, "code": code, "code_verifier": verifier}
    granted = provider.grant(grant_type="authorization_code", **client, **secrets)
    assert "another audience" in refusal(server, granted["id_token"])


def test_only_the_providers_own_signature_counts(server: Weir, provider: Provider) -> None:
    sam = provider.jwt("sam")
    unsigned = changed(sam, 0, alg="none").rsplit(".", 1)[0]
    shared = changed(sam, 0, alg="HS256").rsplit(".", 1)[0]
    signature = encode(hmac.digest(CLIENT_SECRET.encode(), shared.encode(), "sha256"))
    for jwt in [changed(sam, 1, groups=["finance"]), f"{unsigned}.", f"{shared}.{signature}"]:
        assert "not signed" in refusal(server, jwt)
    assert "valid token" in refusal(server, "not.a.jwt")


def test_keys_can_be_rotated_with_no_request_refused(server: Weir, provider: Provider) -> None:
    first = provider.jwt("kim")
    assert server.status(first) == 200
    provider.start(server.url, "ec-second", "first")
    second = provider.jwt("kim")
    assert [server.status(jwt) for jwt in (second, first)] == [200, 200]
    provider.start(server.url, "third", "ec-second")
    assert [server.status(jwt) for jwt in (provider.jwt("kim"), second, first)] == [200, 200, 401]


def test_unknown_keys_cost_the_provider_one_fetch_a_second(server: Weir, provider: Provider) -> None:
    kim, began = provider.jwt("kim"), time.monotonic()
    with ThreadPoolExecutor(20) as pool:
        assert set(pool.map(server.status, [changed(kim, 0, kid=f"k{n}") for n in range(40)])) == {401}
    assert provider.fetches_of_keys() <= time.monotonic() - began + 1


def test_while_the_provider_is_away_what_is_known_keeps_working(server: Weir, provider: Provider) -> None:
    kim = provider.jwt("kim")
    assert server.status(kim) == 200
    provider.stop()
    assert [server.status(bearer) for bearer in (changed(kim, 0, kid="new"), kim, ADMIN)] == [503, 200, 200]
    server.kill()
    server.start()
    assert [server.status(bearer) for bearer in (kim, ADMIN, "weir_unknown")] == [503, 200, 401]
    provider.start(server.url, "first")
    assert server.status(kim) == 200


def test_an_https_provider_needs_a_certificate_that_is_trusted(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    authority = trustme.CA()
    pem, trusted, other = (str(tmp_path / name) for name in ("provider.pem", "trusted.pem", "other.pem"))
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    authority.cert_pem.write_to_path(trusted)
    trustme.CA().cert_pem.write_to_path(other)
    monkeypatch.setenv("SSL_CERT_FILE", trusted)
    provider = Provider(tmp_path, pem)
    server = Weir(tmp_path, provider)
    try:
        provider.start(server.url, "first")
        for certificates, status in [(other, 503), (trusted, 200)]:
            server.trust(certificates)
            with server:
                server.set_members({"staff": "viewer"})
                assert server.status(provider.jwt("sam")) == status
    finally:
        provider.stop()


def test_without_an_audience_the_api_takes_no_jwt(provider: Provider, tmp_path: Path) -> None:
    with Weir(tmp_path, provider, oidc_audience="") as server:
        provider.start(server.url, "first")
        server.set_members({"staff": "admin"})
        assert [server.status(provider.jwt("sam", audience)) for audience in ("weir-api", "console")] == [
            401,
            401,
        ]


def test_people_approve_by_address_or_group_and_a_token_passes_for_neither(
    server: Weir, provider: Provider
) -> None:
    server.set_members({"kim@example.com": "operator", "staff": "operator", "finance": "viewer"})
    kim, lee, sam = map(provider.jwt, ["kim", "lee", "sam"])
    names = ["kim@example.com", "finance"]
    tokens = [
        server.call(ADMIN, "POST", "/tokens", {"name": name, "role": "admin"}).json()["token"]
        for name in names
    ]
    for starter, approver in [(kim, lee), (lee, kim)]:
        run = server.start_pause(starter, Approvers=names, NotStarter=True)
        answers = [
            server.call(by, "POST", f"/runs/{run}/resume", {})
            for by in (starter, sam, *tokens, ADMIN, approver)
        ]
        assert [answer.status for answer in answers] == [403] * 5 + [200]
