"""The command line of scripts/chaos."""

import argparse
import asyncio
import os
import shutil
import signal
import sys
import tempfile
import time
from operator import methodcaller
from pathlib import Path
from random import Random

from chaos.audit import audit, repeats
from chaos.cluster import Cluster, running_cluster
from chaos.counts import miscounts
from chaos.evidence import Conditions, Evidence, gather_evidence
from chaos.faults import KINDS, plan_rounds
from chaos.incidents import Incident, Timing
from chaos.ledger import Ledger
from chaos.load import Callers
from chaos.orders import PIPELINES
from chaos.postgres import SABOTAGE
from chaos.schedules import start_schedules

_BREACHES_SHOWN = 5
_LARGEST_BACKLOG = 1000
_AFTERMATH = 0.5
"""Seconds for which a round's load outlasts its faults."""
_LEASE = 1.5
"""Seconds. Shorter than a node waits for a commit, so that a node can lose its lease unawares."""
_ORDERS_PER_PLACE = 50
"""The shared limit grows with the orders in a round, so that it is often full and still keeps up."""


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "scripts/chaos",
        description="Breaks a cluster under load, and audits its runs. Exits with 1 if a promise was broken.",
    )
    add = parser.add_argument
    add("--runs", type=_positive, default=600, help="how many runs to start (%(default)s)")
    add("--faults", type=_positive, default=len(KINDS), help="how many faults to inflict (%(default)s)")
    add("--callers", type=_positive, default=200, help="how many orders are placed at once (%(default)s)")
    add("--seed", type=int, default=Random().randrange(10**6), help="decides the faults (random)")
    add("--lease", type=_positive, default=_LEASE, help="seconds; faults grow with it (%(default)s)")
    binary = os.environ.get("WEIR_BIN", "target/debug/weir")
    add("--binary", type=Path, default=binary, help="the server (WEIR_BIN, else target/debug/weir)")
    kinds = list(KINDS)
    add("--only", nargs="+", choices=kinds, default=kinds, metavar="KIND", help=f"of {', '.join(kinds)}")
    add("--without", choices=SABOTAGE, help="take a safeguard out of the database, to see the audit fail")
    add("--patience", type=_positive, default=60, help="seconds until no progress is stuck (%(default)s)")
    options = parser.parse_args()
    if not shutil.which(options.binary.absolute()):
        parser.error(f"{options.binary} is not a program; run `cargo build`, or give --binary")
    return options


async def _inflict_under_load(
    cluster: Cluster, callers: Callers, options: argparse.Namespace
) -> list[Incident]:
    rounds = plan_rounds(options.faults, options.only, options.lease, Random(options.seed))
    incidents: list[Incident] = []
    for number, faults in enumerate(rounds):
        orders = range(options.runs * number // len(rounds), options.runs * (number + 1) // len(rounds))
        print(f"{time.strftime('%X')} round {number + 1} of {len(rounds)}: {', '.join(map(str, faults))}")
        seconds = max(fault.after + fault.length for fault in faults) + _AFTERMATH
        async with asyncio.TaskGroup() as group:
            group.create_task(callers.place(orders, seconds, [fault.after for fault in faults]))
            inflictions = [group.create_task(fault.inflict(cluster)) for fault in faults]
        incidents += (infliction.result() for infliction in inflictions)
        # A slow machine takes longer, and does not pile up runs until the faults are long over.
        if callers.refusals or not await cluster.settles_to(_LARGEST_BACKLOG):
            break
    return incidents


async def _run(options: argparse.Namespace, folder: Path) -> dict[str, list[str]]:
    """Each promise, with its breaches."""
    timing, concurrency = Timing(options.lease), 2 + options.runs // options.faults // _ORDERS_PER_PLACE
    with Ledger(folder) as ledger:
        async with running_cluster(options.binary.absolute(), folder, timing, options.patience) as cluster:
            callers = Callers(cluster, ledger, Random(options.seed), options.callers)
            await cluster.request("PUT", "/limits/partner", {"concurrency": concurrency})
            for path in PIPELINES.iterdir():
                await callers.ask(methodcaller("publish", path.read_text()))
            if options.without:
                await cluster.postgres.query(SABOTAGE[options.without])
            await start_schedules(cluster)
            conditions = Conditions(timing, concurrency, await _inflict_under_load(cluster, callers, options))
            evidence = await gather_evidence(cluster, callers, folder, conditions)
            wrong_counts = await miscounts(cluster)
    _describe(evidence)
    refusals = [f"{whose}: {error}" for whose, error in callers.refusals.items()]
    return audit(evidence) | {
        "each count equals its list": wrong_counts,
        "every request is answered in the end": refusals,
        "no process dies or panics by itself": cluster.mishaps(),
    }


def _describe(evidence: Evidence) -> None:
    acknowledged = sum(bool(case.replies) for case in evidence.cases)
    calls = sum(len(case.calls) for case in evidence.cases)
    repeated = sum(len(list(repeats(case))) for case in evidence.cases)
    print(f"\n{acknowledged:,} runs acknowledged and {sum(evidence.last_ticks.values()):,} scheduled")
    print(f"{calls:,} calls, of which {repeated:,} were repeats")


def main() -> int:
    options = _read_options()
    # So that the processes are cleaned up, as on Ctrl-C.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    folder = Path(tempfile.mkdtemp(prefix="weir-chaos."))
    print(f"Seed {options.seed}. Logs and ledgers are in {folder}, which is kept if this fails.")
    verdicts = asyncio.run(_run(options, folder))
    for promise, breaches in verdicts.items():
        print(f"BROKEN  {promise} ({len(breaches):,} breaches)" if breaches else f"ok      {promise}")
        for breach in breaches[:_BREACHES_SHOWN]:
            print(f"          {breach}")
    if any(verdicts.values()):
        return 1
    shutil.rmtree(folder)
    return 0


try:
    sys.exit(main())
except KeyboardInterrupt:
    sys.exit(128 + signal.SIGINT)
