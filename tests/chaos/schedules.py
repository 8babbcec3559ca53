"""The schedules that tick beside the callers' orders."""

import asyncio
import time
from typing import NamedTuple

from chaos.cluster import Cluster

RUNNER = "runner"
_SCHEDULES = {
    "cron": {"cron": "* * * * * *", "tenants": ["north", "south"], "catch_up": "all"},
    RUNNER: {"every": "200ms", "error_delay": "200ms", "tenants": ["north", "south", "east"]},
}
# The audit reads every run.
_KEEP = 1_000_000
_POLL = 0.2


class Series(NamedTuple):
    schedule: str
    tenant: str

    def __str__(self) -> str:
        return f"{self.schedule}/{self.tenant}"


async def start_schedules(cluster: Cluster) -> None:
    for name, schedule in _SCHEDULES.items():
        await cluster.request("PUT", f"/schedules/{name}", {"pipeline": "tick", "keep": _KEEP, **schedule})


async def last_ticks(cluster: Cluster) -> dict[Series, int]:
    ticks = {Series(name, tenant): 0 for name in _SCHEDULES for tenant in _SCHEDULES[name]["tenants"]}
    for name in _SCHEDULES:
        shown = await cluster.request("GET", f"/schedules/{name}")
        ticks |= {Series(name, series["tenant"]): series["tick"] for series in shown["series"]}
    return ticks


async def stop_schedules(cluster: Cluster) -> list[Series]:
    """Pauses them once each series has ticked again. Gives those that did not."""
    before, deadline = await last_ticks(cluster), time.monotonic() + cluster.patience
    stuck = list(before)
    while stuck and time.monotonic() < deadline:
        await asyncio.sleep(_POLL)
        stuck = [series for series, tick in (await last_ticks(cluster)).items() if tick == before[series]]
    for name in _SCHEDULES:
        await cluster.request("POST", f"/schedules/{name}/pause")
    return stuck
