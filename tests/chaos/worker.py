"""A worker process, which serves `Step`: `python -m chaos.worker FOLDER NAME URL...`."""

import logging
import sys
from pathlib import Path

import weir
from chaos.component import answer
from chaos.ledger import Ledger


def serve(ledger: Ledger, name: str, urls: list[str]) -> None:
    @weir.component("Step")
    async def step(context: weir.Context) -> dict[str, str]:
        call = await answer(ledger, name, context.task)
        if not call.succeeds:
            raise weir.Fail("flaky", call.mark)
        return {"mark": call.mark}

    weir.Worker([step], urls, name=name, slots=256).run()


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    with Ledger(Path(sys.argv[1])) as ledger:
        serve(ledger, sys.argv[2], sys.argv[3:])
