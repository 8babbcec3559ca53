"""Gathers all that is known of each run, once the faults are over."""

import asyncio
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import weir
from chaos.cluster import Cluster
from chaos.incidents import Incident, Timing
from chaos.ledger import Answer, Call, Reply, read_ledgers
from chaos.load import Callers, output_marks
from chaos.schedules import Series, last_ticks, stop_schedules

_READERS = 32


class Tick(NamedTuple):
    series: Series
    number: int
    scheduled_at: str


class Ending(NamedTuple):
    """A run as the API shows it at the end."""

    status: str
    """With its error's code, if it has one."""
    outputs: dict[str, str]
    history: list[tuple[str, str | None, int | None]]
    """The type, task and attempt of each entry."""
    at: float
    failed_task: str | None = None
    tick: Tick | None = None


@dataclass
class Case:
    """One order, or one run of a schedule."""

    order: int | None
    replies: list[Reply] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    answered: dict[str, float] = field(default_factory=dict)
    """When each answer was ready, by its mark."""
    committed: dict[str, float] = field(default_factory=dict)
    """When Postgres committed each mark of its run."""
    ending: Ending | None = None
    """None unless its run is stored and settled."""

    @property
    def sightings(self) -> list[Reply | Call]:
        return [*self.replies, *self.calls]

    @property
    def run(self) -> str:
        return self.sightings[0].run

    def __str__(self) -> str:
        return f"scheduled run {self.run}" if self.order is None else f"order {self.order}, run {self.run}"


class Conditions(NamedTuple):
    """What the cluster was set to, and what was done to it."""

    timing: Timing
    concurrency: int
    """Of the shared limit."""
    incidents: list[Incident]


class Evidence(NamedTuple):
    conditions: Conditions
    cases: list[Case]
    unsettled: dict[str, str]
    """Runs that made no more progress, with what Postgres says of them."""
    strays: list[str]
    """Stored runs that are no order's and no schedule's."""
    last_ticks: dict[Series, int]
    stuck_series: list[Series]


async def gather_evidence(
    cluster: Cluster, callers: Callers, folder: Path, conditions: Conditions
) -> Evidence:
    stuck_series = await stop_schedules(cluster)
    unsettled = {} if await cluster.settles_to(0) else await cluster.postgres.describe_unsettled()
    cases = _read_cases(folder)
    commit_times = await cluster.postgres.commit_times()
    for case in cases:
        case.committed = commit_times.pop(case.run, {})
    settled = (case for case in cases if case.committed and case.run not in unsettled)
    await asyncio.gather(*(_read_endings(settled, callers) for _ in range(_READERS)))
    strays = [run for run in commit_times if run not in unsettled]
    return Evidence(conditions, cases, unsettled, strays, await last_ticks(cluster), stuck_series)


def _read_cases(folder: Path) -> list[Case]:
    cases: dict[int | str, Case] = {}
    for line in read_ledgers(folder):
        case = cases.setdefault(line.run if line.order is None else line.order, Case(line.order))
        match line:
            case Reply():
                case.replies.append(line)
            case Call():
                case.calls.append(line)
            case Answer():
                case.answered[line.mark] = line.at
    return list(cases.values())


async def _read_endings(cases: Iterator[Case], callers: Callers) -> None:
    for case in cases:
        try:
            case.ending = await callers.ask(partial(_read_ending, case.run))
        except weir.WeirError as error:
            callers.refusals[str(case)] = str(error)


async def _read_ending(run_id: str, node: weir.AsyncClient) -> Ending:
    run = await node.get(run_id)
    history = [(entry.type, entry.task, entry.attempt) async for entry in node.history(run, page_size=100)]
    status, failed_task = (
        (f"{run.status} {run.error.code}", run.error.task) if run.error else (run.status, None)
    )
    at = run.finished_at.timestamp() if run.finished_at else math.inf
    return Ending(status, output_marks(run), history, at, failed_task, _tick_of(run))


def _tick_of(run: weir.Run) -> Tick | None:
    if not run.schedule:
        return None
    return Tick(Series(run.schedule, run.input["tenant"]), run.input["tick"], run.input["scheduled_at"])
