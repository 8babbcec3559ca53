"""Gathers all that is known of each order, once the faults are over."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import weir
from chaos.cluster import Cluster
from chaos.ledger import Call, Reply, read_ledgers
from chaos.load import Callers, output_marks

_READERS = 32


class Ending(NamedTuple):
    """A run as the API shows it at the end."""

    status: str
    """With its error's code, if it has one."""
    outputs: dict[str, str]
    history: list[tuple[str, str | None, int | None]]
    """The type, task and attempt of each entry."""


@dataclass
class Case:
    """One order."""

    order: int
    replies: list[Reply] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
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


class Evidence(NamedTuple):
    cases: list[Case]
    unsettled: dict[str, str]
    """Runs that made no more progress, with what Postgres says of them."""
    strays: list[str]
    """Stored runs that are no order's."""


async def gather_evidence(cluster: Cluster, callers: Callers, folder: Path) -> Evidence:
    unsettled = {} if await cluster.settles_to(0) else await cluster.postgres.describe_unsettled()
    cases: dict[int, Case] = {}
    for line in read_ledgers(folder):
        case = cases.setdefault(line.order, Case(line.order))
        case.calls.append(line) if isinstance(line, Call) else case.replies.append(line)

    commit_times = await cluster.postgres.commit_times()
    for case in cases.values():
        case.committed = commit_times.pop(case.run, {})
    settled = (case for case in cases.values() if case.committed and case.run not in unsettled)
    await asyncio.gather(*(_read_endings(settled, callers) for _ in range(_READERS)))
    return Evidence(list(cases.values()), unsettled, [run for run in commit_times if run not in unsettled])


async def _read_endings(cases: Iterator[Case], callers: Callers) -> None:
    for case in cases:
        try:
            case.ending = await callers.ask(partial(_read_ending, case.run))
        except weir.WeirError as error:
            callers.refusals[case.order] = str(error)


async def _read_ending(run_id: str, node: weir.AsyncClient) -> Ending:
    run = await node.get(run_id)
    history = [(entry.type, entry.task, entry.attempt) async for entry in node.history(run, page_size=100)]
    return Ending(f"{run.status} {run.error.code}" if run.error else run.status, output_marks(run), history)
