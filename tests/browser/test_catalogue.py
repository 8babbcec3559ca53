"""Pipelines and their editor, schedules, workers and components."""

from playwright.sync_api import expect

from shop import node, pipeline, submit


def test_the_editor_marks_faults_in_place_and_publishes(page, client, name):
    source = (
        f"\nname: {name}\npipeline:\n- {{task: 𠮷, name: Set}}\n- {{task: 𩸽, name: Set, depends: zed}}\n"
    )
    page.goto("/console/pipelines")
    page.get_by_role("link", name="New pipeline").click()
    expect(node(page, "greet", "plain")).to_be_visible()

    page.get_by_label("Definition").fill(source)
    expect(page.locator(".line").nth(4).locator("mark")).to_have_text("zed")
    page.locator(".faults").get_by_role("button").click()
    for _ in "zed":
        page.keyboard.press("Delete")
    page.keyboard.insert_text("𠮷")
    expect(page.get_by_text("No faults")).to_be_visible()
    expect(page.locator("mark")).to_have_count(0)

    page.get_by_role("button", name="Publish").click()
    page.get_by_role("link", name="source", exact=True).click()
    expect(page.get_by_label("Definition")).to_have_value(source.replace("zed", "𠮷"))
    assert client.pipeline(name).source == source.replace("zed", "𠮷")


def test_the_editor_keeps_the_indentation_and_warns(page):
    page.goto("/console/editor")
    page.get_by_label("Definition").fill("name: x\npipeline:\n  - task: a")
    page.keyboard.type("\nname: Sett")
    expect(page.locator(".remark.warning")).to_contain_text("did you mean `Set`?")


def test_an_older_version_is_compared_and_started(page, client, name):
    for task in ("old", "new"):
        client.publish(f"name: {name}\ninput: {{required: [id]}}\npipeline:\n- {{task: {task}, name: Set}}\n")
    page.goto(f"/console/pipelines/{name}?tab=changes")
    expect(page.locator(".difference .failure")).to_contain_text("task: old")
    expect(page.locator(".difference .success")).to_contain_text("task: new")

    page.get_by_role("link", name="v1", exact=True).click()
    expect(page.get_by_text("the first version")).to_be_visible()
    page.get_by_role("button", name="Start a run").click()
    expect(submit(page, "Start", key="K-1", labels="a:1, b:2").get_by_role("alert")).to_contain_text("id")
    submit(page, "Start", input='{"id": 9007199254740993}')
    expect(node(page, "old", "success")).to_be_visible()
    run = client.get(next(client.runs(pipeline=name)).id)
    assert (run.version, run.key, run.labels, run.input) == (
        1,
        "K-1",
        {"a": "1", "b": "2"},
        {"id": 2**53 + 1},
    )


def test_a_pipeline_opens_what_it_nests(page):
    page.goto("/console/pipelines/order")
    page.get_by_role("link", name="Open ship").click()
    node(page, "customs", "plain").click()
    expect(page.locator("#panel")).to_contain_text("when loop_item > 20")


def test_a_schedule_shows_its_tenants_and_is_steered(page, client, api, name):
    client.publish(
        pipeline(name, {"task": "t", "name": "Fail", "params": {"Code": "x"}, "when": "tenant == 'b'"})
    )
    spec = {"pipeline": name, "cron": "0 0 29 2 *", "tenants": ["a", "b"]}
    assert api.put(f"/schedules/{name}", data=spec).ok
    page.goto("/console/schedules")
    page.get_by_role("link", name=name).first.click()
    page.get_by_role("button", name="Trigger now").click()
    expect(page.locator("tbody tr")).to_contain_text(["failure", "success"])

    page.get_by_role("button", name="Pause", exact=True).click()
    expect(page.locator("#status")).to_have_text("paused")
    assert api.get(f"/schedules/{name}").json()["paused"]
    page.get_by_role("link", name="a", exact=True).click()
    expect(page.get_by_role("heading", name="Runs")).to_be_visible()
    expect(page.locator("tbody tr")).to_contain_text(["success"])


def test_workers_limits_and_components_are_listed(page, api):
    assert api.put("/limits/partner", data={"rate": "10/s", "concurrency": 4}).ok
    page.goto("/console/workers")
    expect(page.get_by_role("row", name="shop-1")).to_contain_text("payments/Charge")
    expect(page.get_by_role("row", name="partner")).to_contain_text("0 / 4")

    page.get_by_role("link", name="Components").click()
    page.get_by_text("payments/Charge").click()
    expect(page.get_by_role("row", name="currency")).to_contain_text('"EUR"')
