"""What goes wrong, and when. The seed decides all of it."""

import asyncio
import signal
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack
from functools import partial
from operator import attrgetter
from random import Random
from typing import NamedTuple

from chaos.cluster import NODES, WORKERS, Cluster, Node, Process
from chaos.incidents import Harm, Incident
from chaos.proxy import Proxy, State

_LEAD_IN = (0.5, 1.5)
_SHARE_OF_PAIRS = 0.7
_IDLE_MILLISECONDS = 100
_VICTIMS = {"node": NODES, "worker": WORKERS}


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
        return f"{part}-{self.victim}" if part in _VICTIMS else part

    @property
    def harm(self) -> Harm:
        return KINDS[self.kind].harm

    def __str__(self) -> str:
        return f"{self.kind} ({self.target}, {self.length:.1f}s)"

    async def inflict(self, cluster: Cluster) -> Incident:
        """Returns when it is over, and a process that it ended is back."""
        await asyncio.sleep(self.after)
        began = time.time()
        await KINDS[self.kind].inflict(cluster, self)
        incident = Incident(self.kind, self.harm, self.target, began, time.time())
        if self.harm in (Harm.DEATH, Harm.STOP):
            await asyncio.sleep(began + self.length - time.time())
            await _process(cluster, self).start()
        return incident


Inflict = Callable[[Cluster, Fault], Awaitable[None]]


def _process(cluster: Cluster, fault: Fault) -> Process:
    return (cluster.nodes if KINDS[fault.kind].part == "node" else cluster.workers)[fault.victim]


async def _kill(cluster: Cluster, fault: Fault) -> None:
    _process(cluster, fault).kill()


async def _stop(cluster: Cluster, fault: Fault) -> None:
    await _process(cluster, fault).stop(cluster.patience)


async def _freeze(cluster: Cluster, fault: Fault) -> None:
    _process(cluster, fault).send(signal.SIGSTOP)
    await asyncio.sleep(fault.length)
    _process(cluster, fault).send(signal.SIGCONT)


async def _crash(cluster: Cluster, fault: Fault) -> None:
    await cluster.postgres.crash()
    await asyncio.sleep(fault.length)
    await cluster.postgres.restart()


async def _end_idle_sessions(cluster: Cluster, fault: Fault) -> None:
    await cluster.postgres.end_idle_sessions_after(_IDLE_MILLISECONDS)
    await asyncio.sleep(fault.length)
    await cluster.postgres.end_idle_sessions_after(0)


def _network(proxy_of: Callable[[Node], Proxy], state: State) -> Inflict:
    """Changes a proxy of the fault's node, or of every node if the fault is not aimed at one."""

    async def inflict(cluster: Cluster, fault: Fault) -> None:
        nodes = [cluster.nodes[fault.victim]] if KINDS[fault.kind].part == "node" else cluster.nodes
        with ExitStack() as stack:
            for node in nodes:
                stack.enter_context(proxy_of(node).being(state))
            await asyncio.sleep(fault.length)

    return inflict


_to_postgres = partial(_network, attrgetter("to_postgres"))
_from_peers = partial(_network, attrgetter("from_peers"))


class Kind(NamedTuple):
    part: str
    harm: Harm
    inflict: Inflict
    leases: tuple[float, float] = (1 / 3, 3)
    """The range of its length, as multiples of the lease."""


KINDS = {
    "kill-node": Kind("node", Harm.DEATH, _kill),
    "stop-node": Kind("node", Harm.STOP, _stop),
    "freeze-node": Kind("node", Harm.FREEZE, _freeze),
    "kill-worker": Kind("worker", Harm.DEATH, _kill),
    "freeze-worker": Kind("worker", Harm.FREEZE, _freeze),
    "partition": Kind("network", Harm.PARTITION, _from_peers(State.SILENT)),
    "partition-one-way": Kind("node", Harm.PARTITION, _from_peers(State.SILENT)),
    "crash-postgres": Kind("postgres", Harm.OUTAGE, _crash),
    "stall": Kind("postgres", Harm.HICCUP, _to_postgres(State.SILENT), leases=(0.35, 0.5)),
    "idle-timeout": Kind("postgres", Harm.HICCUP, _end_idle_sessions),
    "cut": Kind("node", Harm.OUTAGE, _to_postgres(State.CUT)),
    "silence": Kind("node", Harm.OUTAGE, _to_postgres(State.SILENT)),
    "silence-old": Kind("node", Harm.OUTAGE, _to_postgres(State.OLD_SILENT)),
    "silence-replies": Kind("node", Harm.OUTAGE, _to_postgres(State.REPLIES_SILENT)),
}


def plan_rounds(count: int, kinds: Sequence[str], lease: float, random: Random) -> list[list[Fault]]:
    """Rounds of one fault or two. Every kind comes up before any is repeated."""
    rounds: list[list[Fault]] = []
    deck: list[str] = []
    for number in range(count):
        deck = deck or random.sample(kinds, len(kinds))
        kind = KINDS[name := deck.pop()]
        victim = random.randrange(_VICTIMS.get(kind.part, 1))
        fault = Fault(name, victim, random.uniform(*_LEAD_IN), lease * random.uniform(*kind.leases))
        may_mix = number > len(kinds)
        if rounds and _can_join(fault, rounds[-1], may_mix) and random.random() < _SHARE_OF_PAIRS:
            rounds[-1].append(fault)
        else:
            rounds.append([fault])
    return rounds


def _can_join(fault: Fault, faults: list[Fault], may_mix: bool) -> bool:
    first, *others = faults
    if others or first.target == fault.target:
        return False
    # The end of one would heal the proxy that both use.
    if {first.harm, fault.harm} == {Harm.PARTITION} or "stall" in (first.kind, fault.kind):
        return False
    # Beside a fault that explains repeats, one that explains none would not be put to the test.
    return may_mix or first.harm.loses_calls == fault.harm.loses_calls
