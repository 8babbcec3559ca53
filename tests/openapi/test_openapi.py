"""Generated requests against a real server: no 5xx, and replies that fit /openapi.json.

Arguments in SCHEMATHESIS_ARGS replace those of the short, deterministic run.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import schemathesis
from schemathesis import checks

from harness import PATIENCE, Server

HERE = Path(__file__).parent
SHORT_RUN = "--phases=fuzzing --mode=positive --max-examples=12 --generation-deterministic"
TOKEN = "a-long-enough-token"
CHECKS = [
    checks.not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_headers_conformance,
    checks.response_schema_conformance,
]


@pytest.fixture
def server(tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("no_proxy", "*")
    with Server(tmp_path, token=TOKEN, http_deny="0.0.0.0/0,::/0", log_level="error") as server:
        yield server
    assert "panicked" not in capfd.readouterr().err


@pytest.fixture
def call(server):
    """Makes a request, and checks its reply against the document."""
    headers = {"Authorization": f"Bearer {TOKEN}"}
    document = schemathesis.openapi.from_url(f"{server.url}/openapi.json", headers=headers)

    def call(method, path, **request):
        case = document[path][method].Case(media_type="application/json", **request)
        return case.call_and_validate(headers=headers, checks=CHECKS, timeout=PATIENCE)

    return call


def furnish(call):
    """Makes pipelines, schedules, and runs that are blocked or have failed. Gives the runs."""

    def create(method, path, **request):
        reply = call(method, path, **request)
        assert reply.status_code == 201, reply.text
        return reply.json()

    for path in sorted(HERE.glob("pipelines/*.yaml")):
        name = create("POST", "/pipelines", body=path.read_bytes())["name"]
        runner = {"pipeline": name, "every": "1h", "tenants": ["north"]}
        create("PUT", "/schedules/{name}", path_parameters={"name": name}, body=runner)
        for number in range(10):
            start = {"pipeline": name, "key": f"k{number}", "labels": {"shop": "north"}}
            yield create("POST", "/runs", query={"wait": f"{PATIENCE}s"}, body=start)


def write_dictionary(path, values):
    path.write_text("".join(f'"{value}"\n' for value in dict.fromkeys(values)))


def test_every_reply_fits_the_document(server, call, tmp_path):
    runs = list(furnish(call))
    write_dictionary(tmp_path / "runs.dict", (run["id"] for run in runs))
    write_dictionary(tmp_path / "keys.dict", (run["key"] for run in runs))
    config = shutil.copy(HERE / "values.toml", tmp_path)

    command = [Path(sys.executable).with_name("schemathesis"), "--config-file", config]
    command += ["run", f"{server.url}/openapi.json", f"--header=Authorization: Bearer {TOKEN}"]
    command += [f"--checks={','.join(check.__name__ for check in CHECKS)}", f"--request-timeout={PATIENCE}"]
    command += ["--suppress-health-check=all", "--max-redirects=0", "--warnings=off"]
    command += shlex.split(os.environ.get("SCHEMATHESIS_ARGS", SHORT_RUN))
    status = subprocess.call(command, cwd=tmp_path)
    assert status == 0


def test_values_at_the_edges_are_taken_or_refused(call):
    """A generated start or schedule is seldom valid in every field, so these have one odd field each."""
    lists = tomllib.loads((HERE / "values.toml").read_text())["dictionaries"]
    spans, times, crons, zones = (lists[name]["values"] for name in ("spans", "times", "crons", "zones"))
    for name in ("order", "broken"):
        call("POST", "/pipelines", body=(HERE / f"pipelines/{name}.yaml").read_bytes())

    starts = [call("POST", "/runs", body={"pipeline": "order", "start_at": time}) for time in times]
    schedules = [{"cron": cron, "timezone": zone} for cron in crons for zone in zones]
    schedules += [{"every": "1h", field: span} for field in ("every", "switch_after") for span in spans]
    schedules += [{"every": "1h", "pipeline": "broken", "error_delay": span} for span in spans]
    puts = []
    for number, schedule in enumerate(schedules):
        named = {"path_parameters": {"name": f"s{number}"}}
        puts.append(call("PUT", "/schedules/{name}", body={"pipeline": "order", **schedule}, **named))
        call("POST", "/schedules/{name}/trigger", **named)
        call("GET", "/schedules/{name}", **named)
        call("DELETE", "/schedules/{name}", **named)
    assert {reply.status_code for reply in starts} == {reply.status_code for reply in puts} == {201, 422}
    assert call("GET", "/runs").status_code == 200
