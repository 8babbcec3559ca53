"""Clients and workers that name a workspace."""

import os
import subprocess

import pytest

import weir
from harness import PATIENCE, Server, one_task, serving


def test_the_option_and_the_variable_name_a_workspace(
    server: Server, client: weir.Client, name: str, monkeypatch: pytest.MonkeyPatch
) -> None:
    subprocess.run([os.environ["WEIR_BIN"], "workspace", "put", "north", "--url", server.url], check=True)
    where = weir.component("Where")(lambda: {"in": "north"})
    with serving(server.url, where, workspace="north"):
        monkeypatch.setenv("WEIR_WORKSPACE", "north")
        with weir.Client(server.url, timeout=PATIENCE) as north:
            north.publish(one_task(name, "Where"))
            run = north.start(name, wait=PATIENCE)
            assert run.tasks["t"].output == {"in": "north"}
            assert list(north.watch(run))[-1].type == "run_ended"
    with pytest.raises(weir.WeirError, match="not_found"):
        client.get(run)
