"""Signing in to the console at the provider."""

import sqlite3
import time
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

from playwright.sync_api import expect

from chromium import chromium
from harness import PATIENCE
from stage import ADMIN, CALLBACK, Agent, Provider, Weir


def sql(server: Weir, statement: str) -> list[Any]:
    with closing(sqlite3.connect(server.database, timeout=PATIENCE)) as database, database:
        return [value for [value] in database.execute(statement)]


def sign_ins(server: Weir, workspace: str = "") -> list[str]:
    entries = server.call(ADMIN, "GET", "/audit?action=session.sign_in", workspace=workspace).json()["items"]
    return [entry["by"] for entry in entries]


def test_a_browser_signs_in_at_the_provider_and_returns_to_its_page(server: Weir) -> None:
    server.set_members({"finance": "operator"}, "north")
    run = server.start_pause(workspace="north", Approvers="group:finance")
    expect.set_options(timeout=PATIENCE * 1000)
    with chromium() as browser, browser.new_context(base_url=server.url) as context:
        page = context.new_page()
        page.goto(f"/console/runs/{run}?workspace=north")
        page.get_by_role("link", name="Use single sign-on").click()
        page.get_by_label("Name").fill("lee")
        page.keyboard.press("Enter")
        expect(page.locator("#status")).to_have_text("blocked")
        expect(page.locator(".caller")).to_have_text("lee@example.com · operator")

        other = context.new_page()
        other.goto("/")
        other.get_by_title("Workspace", exact=True).click()
        other.get_by_role("link", name="default").click()
        expect(other.get_by_title("Workspace", exact=True)).to_have_text("default")

        page.get_by_role("button", name="Resume").first.click()
        page.get_by_role("button", name="Resume the run").click()
        expect(page.locator("#status")).to_have_text("success")
        page.get_by_role("button", name="Sign out").click()
        expect(other.get_by_role("heading", name="Sign in")).to_be_visible()


def test_the_flow_has_pkce_and_a_sign_in_is_audited_without_a_change_of_the_catalogue(server: Weir) -> None:
    server.set_members({"staff": "viewer"}, "north")
    server.set_members({}, "south")
    revision = sql(server, "SELECT revision FROM weir_revision")
    asked = parse_qs(urlsplit(server.leave_for_provider(Agent())).query)
    assert (asked["code_challenge_method"], asked["scope"]) == (["S256"], ["openid email groups"])

    sam, back = server.sign_in("sam")
    assert back.location == f"{server.url}/"
    assert "sam@example.com" in sam.get(back.location).text
    assert [sam.get(f"{server.url}/?workspace={name}").status for name in ("north", "south")] == [200, 403]
    assert [sign_ins(server, name) for name in ("default", "north", "south")] == [["sam@example.com"]] * 2 + [
        []
    ]
    assert sql(server, "SELECT revision FROM weir_revision") == revision


def test_strangers_get_no_session_and_leave_nothing_behind(server: Weir) -> None:
    for name, status, why in [("unverified", 403, "not a member"), ("nobody", 401, "access_denied")]:
        agent, back = server.sign_in(name)
        assert (back.status, why in back.text, agent.get(server.url).status) == (status, True, 401)
    assert sql(server, "SELECT id FROM weir_sessions") == sign_ins(server) == []


def test_a_code_works_once_and_only_in_the_browser_that_asked_for_it(server: Weir) -> None:
    kim, other = Agent(), Agent()
    callback = kim.log_in(server.leave_for_provider(kim), "kim")
    assert other.get(callback).status == 401
    [state] = parse_qs(urlsplit(server.leave_for_provider(other)).query)["state"]
    assert "not the sign-in" in other.get(callback).text
    [code] = parse_qs(urlsplit(callback).query)["code"]
    assert "invalid_grant" in other.get(f"{server.url}{CALLBACK}?code={code}&state={state}").text
    assert [kim.get(callback).status, kim.get(callback).status] == [303, 401]
    assert [agent.get(server.url).status for agent in (kim, other)] == [200, 401]


def test_a_role_is_looked_up_for_each_page_and_removal_ends_the_session(server: Weir) -> None:
    kim, _ = server.sign_in("kim")
    server.set_members({"kim@example.com": "admin"})
    assert "</strong> · admin" in kim.get(server.url).text
    server.set_members({})
    assert kim.get(server.url).status == 401
    server.set_members({"kim@example.com": "admin"})
    assert kim.get(server.url).status == 401


def test_a_session_lasts_twelve_hours(server: Weir) -> None:
    before = time.time()
    kim, _ = server.sign_in("kim")
    [signed_in] = sql(server, "SELECT expires_at / 1e6 - 12 * 3600 FROM weir_sessions")
    assert before - 1 < signed_in < time.time() + 1
    sql(server, "UPDATE weir_sessions SET expires_at = expires_at - 12 * 3600 * 1000000")
    assert kim.get(server.url).status == 401


def test_sessions_outlast_the_provider_and_sign_ins_follow_its_keys(server: Weir, provider: Provider) -> None:
    (kim, _), lee = server.sign_in("kim"), Agent()
    callback = lee.log_in(server.leave_for_provider(lee), "lee")
    provider.stop()
    assert kim.get(server.url).status == 200
    for away in (lee.get(callback), lee.get(f"{server.url}/console/sign-in/sso")):
        assert (away.status, "identity provider" in away.text, 'name="token"' in away.text) == (
            503,
            True,
            True,
        )
    provider.start(server.url, "ec-second")
    assert server.sign_in("lee")[0].get(server.url).status == 200


def test_behind_https_the_callback_is_public_and_the_cookie_secure(
    provider: Provider, tmp_path: Path
) -> None:
    with Weir(tmp_path, provider, public_url="https://weir.test") as server:
        provider.start("https://weir.test", "first")
        leaving = Agent().get(f"{server.url}/console/sign-in/sso")
    assert parse_qs(urlsplit(leaving.location).query)["redirect_uri"] == [f"https://weir.test{CALLBACK}"]
    assert {"Secure", "HttpOnly"} <= set(leaving.headers["Set-Cookie"].split("; "))
