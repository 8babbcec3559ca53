"""Many runs: the overview, the list, its filters and bulk actions."""

import pytest
from playwright.sync_api import expect

import weir
from harness import PATIENCE, Server
from shop import order, pipeline, submit

PAUSE = {"task": "hold", "name": "Pause"}


@pytest.fixture
def fresh(tmp_path, browse):
    """A page and a client of a server that has no runs."""
    with Server(tmp_path) as server, weir.Client(server.url) as client, browse(server) as page:
        yield page, client


def rows(page):
    return page.locator("tbody tr")


def test_the_overview_leads_to_what_fails_and_what_waits(fresh):
    page, client = fresh
    page.goto("/")
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    client.publish(pipeline("held", PAUSE))
    client.publish(pipeline("unserved", {"task": "call", "name": "absent/Component"}))
    client.publish(pipeline("picky", {"task": "t", "name": "Fail", "params": {"Code": "no"}, "when": "bad"}))
    client.start("unserved")
    for name, bad in [("held", 0), ("held", 0), ("picky", 1), ("picky", 0), ("picky", 0), ("picky", 0)]:
        client.start(name, {"bad": bool(bad)}, wait=PATIENCE)

    page.reload()
    expect(page.locator(".tile strong")).to_contain_text(["7", "25.0%", "s", "1", "2", "0"])
    expect(rows(page).first).to_contain_text("a workerunservedcallabsent/Component")
    page.get_by_role("row", name="a resume").get_by_role("link", name="2 runs").click()
    expect(rows(page)).to_have_count(2)
    page.go_back()
    page.get_by_role("row", name="1 run picky no").get_by_role("link", name="1 run").click()
    expect(rows(page)).to_contain_text(["failure"])


def test_a_count_is_exact_past_one_batch(fresh):
    page, client = fresh
    client.publish(pipeline("held", PAUSE))
    for _ in range(1001):
        last = client.start("held")
    client.get(last.id, wait=PATIENCE)
    page.goto("/")
    expect(page.get_by_role("link", name="blocked now")).to_contain_text("1,001")

    page.goto("/console/runs?pipeline=held")
    page.get_by_role("button", name="Cancel all").click()
    submit(page, "Preview")
    submit(page, "Cancel 1,000 runs")
    expect(submit(page, "Cancel the next batch")).to_contain_text("1 run cancelled")
    assert not list(client.runs(status="blocked"))


def test_filters_narrow_the_list_and_stay_in_the_form(page, client, name):
    for amount, key in [(10, "a&b"), (13, "c"), (5000, "d")]:
        order(client, amount, key=key, labels={"test": name})
    page.goto("/console/runs")
    page.get_by_label("Label").fill(f"test:{name}")
    page.keyboard.press("Enter")
    expect(rows(page)).to_contain_text(["blocked", "failure", "success"])
    page.get_by_role("link", name="failure", exact=True).click()
    expect(rows(page)).to_contain_text(["declined"])
    expect(page.get_by_label("Label").first).to_have_value(f"test:{name}")

    for query, count in [
        ("key=a%26b", 1),
        ("pipeline=order&version=1", 3),
        ("version=2", 0),
        ("error=declined", 1),
        ("waiting=resume&task=review&component=Pause", 1),
        ("since=2000-01-01T00:00", 3),
        ("until=2000-01-01T00:00", 0),
    ]:
        page.goto(f"/console/runs?label=test:{name}&{query}")
        with page.expect_navigation():
            page.get_by_role("button", name="Filter").click()
        expect(rows(page)).to_have_count(count)

    assert page.goto("/console/runs?since=yesterday").status == 422
    expect(page.get_by_role("alert")).to_contain_text("since:")


def test_the_list_is_paged_and_live(page, client, name):
    client.publish(pipeline(name, PAUSE))
    page.goto(f"/console/runs?pipeline={name}")
    expect(page.get_by_text("No run matches")).to_be_visible()
    for _ in range(53):
        client.start(name)
    page.get_by_role("link", name="Next page").click()
    expect(page.get_by_role("link", name="First page")).to_be_visible()
    assert 1 <= rows(page).count() <= 3


def test_a_bulk_action_touches_only_what_was_previewed(page, client, name):
    client.publish(pipeline(name, PAUSE))
    runs = [client.start(name, wait=PATIENCE) for _ in range(3)]
    page.goto("/console/runs")
    expect(page.get_by_role("button", name="Resume all")).to_be_disabled()

    page.goto(f"/console/runs?pipeline={name}")
    page.get_by_role("button", name="Resume all").click()
    expect(submit(page, "Preview")).to_contain_text("0 runs would be resumed. 3 refused")
    expect(submit(page, "Preview", task="hold")).to_contain_text("3 runs would be resumed")
    assert {client.get(run.id).status for run in runs} == {"blocked"}
    late = client.start(name, wait=PATIENCE)
    expect(submit(page, "Resume 3 runs")).to_contain_text("3 runs resumed")
    assert [client.get(run.id).status for run in [*runs, late]] == ["success"] * 3 + ["blocked"]
