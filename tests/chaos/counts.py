"""Compares counts with lists, once nothing runs."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from chaos.cluster import Cluster

_Run = dict[str, Any]


def _groupings(time: str) -> dict[str, Callable[[_Run], str | None]]:
    return {
        "status": lambda run: run["status"],
        "pipeline": lambda run: run["pipeline"],
        "error": lambda run: (run["error"] or {}).get("code"),
        "tenant": lambda run: run.get("tenant"),
        "minute": lambda run: f"{run[time][:16]}:00.000000Z",
    }


def _filters(runs: list[_Run]) -> Iterator[tuple[str, str, list[_Run]]]:
    """Each query, the time that it groups by, and the runs that it should match."""
    middle = runs[len(runs) // 2]["created_at"]
    yield "", "created_at", runs
    yield f"since={middle}", "created_at", [run for run in runs if run["created_at"] >= middle]
    yield (
        f"ended_since={middle}",
        "finished_at",
        [run for run in runs if (run["finished_at"] or "") >= middle],
    )
    yield "status=failure", "created_at", [run for run in runs if run["status"] == "failure"]


async def _list(cluster: Cluster, query: str) -> list[_Run]:
    runs, cursor = [], ""
    while cursor is not None:
        page = await cluster.request("GET", f"/runs?limit=1000&cursor={cursor}&{query}")
        runs += page["items"]
        cursor = page["next"]
    return runs


async def miscounts(cluster: Cluster) -> list[str]:
    everything, breaches = await _list(cluster, ""), []
    if not everything:
        return ["no run is listed"]
    for query, time, expected in _filters(everything):
        if (listed := await _list(cluster, query)) != expected:
            breaches.append(f"?{query} lists {len(listed)} runs, and {len(expected)} match")
        for by, value in _groupings(time).items():
            summary = await cluster.request("GET", f"/runs/summary?by={by}&{query}")
            counted = {item["value"]: item["count"] for item in summary["items"]}
            if counted != (wanted := Counter(filter(None, map(value, expected)))):
                breaches.append(f"?by={by}&{query} counts {counted}, and the list has {dict(wanted)}")
    return breaches
