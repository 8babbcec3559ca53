"""What goes wrong, and when. The seed decides all of it."""

import asyncio
import signal
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from random import Random
from typing import NamedTuple

from chaos.cluster import LEASE, NODES, WORKERS, Cluster, Process
from chaos.proxy import State

_LEAD_IN = (0.5, 1.5)
_LENGTH = (LEASE / 3, LEASE * 3)
_SHARE_OF_PAIRS = 0.4


class Fault(NamedTuple):
    kind: str
    victim: int
    """Which node or worker."""
    after: float
    """Seconds into its round."""
    length: float

    @property
    def target(self) -> str:
        part = KINDS[self.kind].part
        return part if part == "postgres" else f"{part}-{self.victim}"

    def __str__(self) -> str:
        return f"{self.kind} ({self.target}, {self.length:.1f}s)"

    async def inflict(self, cluster: Cluster) -> None:
        """Returns when it is over."""
        await asyncio.sleep(self.after)
        await KINDS[self.kind].inflict(cluster, self)


def _process(cluster: Cluster, fault: Fault) -> Process:
    return (cluster.nodes if KINDS[fault.kind].part == "node" else cluster.workers)[fault.victim]


async def _kill(cluster: Cluster, fault: Fault) -> None:
    _process(cluster, fault).kill()
    await asyncio.sleep(fault.length)
    await _process(cluster, fault).start()


async def _stop(cluster: Cluster, fault: Fault) -> None:
    await asyncio.gather(_process(cluster, fault).stop(cluster.patience), asyncio.sleep(fault.length))
    await _process(cluster, fault).start()


async def _crash(cluster: Cluster, fault: Fault) -> None:
    await cluster.postgres.crash()
    await asyncio.sleep(fault.length)
    await cluster.postgres.restart()


@contextmanager
def _frozen(cluster: Cluster, fault: Fault) -> Iterator[None]:
    _process(cluster, fault).send(signal.SIGSTOP)
    yield
    _process(cluster, fault).send(signal.SIGCONT)


Inflict = Callable[[Cluster, Fault], Awaitable[None]]


def _lasting(state: Callable[[Cluster, Fault], AbstractContextManager[None]]) -> Inflict:
    async def inflict(cluster: Cluster, fault: Fault) -> None:
        with state(cluster, fault):
            await asyncio.sleep(fault.length)

    return inflict


def _network(state: State) -> Inflict:
    return _lasting(lambda cluster, fault: cluster.nodes[fault.victim].proxy.being(state))


class Kind(NamedTuple):
    part: str
    inflict: Inflict


KINDS = {
    "kill-node": Kind("node", _kill),
    "stop-node": Kind("node", _stop),
    "freeze-node": Kind("node", _lasting(_frozen)),
    "kill-worker": Kind("worker", _kill),
    "freeze-worker": Kind("worker", _lasting(_frozen)),
    "crash-postgres": Kind("postgres", _crash),
    "cut": Kind("node", _network(State.CUT)),
    "silence": Kind("node", _network(State.SILENT)),
    "silence-old": Kind("node", _network(State.OLD_SILENT)),
    "silence-replies": Kind("node", _network(State.REPLIES_SILENT)),
}


def plan_rounds(count: int, kinds: Sequence[str], random: Random) -> list[list[Fault]]:
    """Rounds of one fault, or of two on different targets. Every kind comes up before any is repeated."""
    rounds: list[list[Fault]] = []
    deck: list[str] = []
    for _ in range(count):
        deck = deck or random.sample(kinds, len(kinds))
        kind = deck.pop()
        victim = random.randrange(WORKERS if KINDS[kind].part == "worker" else NODES)
        fault = Fault(kind, victim, random.uniform(*_LEAD_IN), random.uniform(*_LENGTH))
        last = rounds[-1] if rounds else []
        if len(last) == 1 and last[0].target != fault.target and random.random() < _SHARE_OF_PAIRS:
            last.append(fault)
        else:
            rounds.append([fault])
    return rounds
