"""A worker process: `python -m chaos.worker FOLDER URL...`. It writes every call into the ledger."""

import asyncio
import logging
import random
import sys
import time
from pathlib import Path

import weir
from chaos.ledger import Call, Ledger, new_mark

_LONGEST_CALL = 0.2


def serve(ledger: Ledger, urls: list[str]) -> None:
    @weir.component("Step")
    async def step(context: weir.Context, order: int, saw: list[str], failures: int = 0) -> dict[str, str]:
        at, task, mark = time.time(), context.task, new_mark()
        succeeds = task.attempt > failures
        ledger.write(
            Call(at, order, task.run_id, saw, task.task, task.attempt, task.idempotency_key, mark, succeeds)
        )
        # So that every fault finds calls in flight.
        await asyncio.sleep(random.uniform(0, _LONGEST_CALL))
        if not succeeds:
            raise weir.Fail("flaky", mark)
        return {"mark": mark}

    weir.Worker([step], urls, slots=256).run()


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    with Ledger(Path(sys.argv[1])) as ledger:
        serve(ledger, sys.argv[2:])
