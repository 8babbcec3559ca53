"""The process that serves `Hook` over HTTP: `python -m chaos.webhook FOLDER PORT`."""

import asyncio
import json
import signal
import sys
from contextlib import closing, suppress
from functools import partial
from http.client import parse_headers
from io import BytesIO
from pathlib import Path

import weir
from chaos.component import answer
from chaos.ledger import WEBHOOK, Ledger


async def _converse(ledger: Ledger, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(OSError, asyncio.IncompleteReadError):
        while await reader.readline():
            headers = parse_headers(BytesIO(await reader.readuntil(b"\r\n\r\n")))
            task = weir.Task.model_validate_json(await reader.readexactly(int(headers["content-length"])))
            call = await answer(ledger, WEBHOOK, task)
            outcome = json.dumps({"status": "success", "output": {"mark": call.mark}})
            writer.write(f"HTTP/1.1 200 OK\r\ncontent-length: {len(outcome)}\r\n\r\n{outcome}".encode())


async def _serve(ledger: Ledger, port: int) -> None:
    server = await asyncio.start_server(partial(_converse, ledger), "127.0.0.1", port, backlog=4096)
    await server.serve_forever()


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    with Ledger(Path(sys.argv[1])) as ledger:
        asyncio.run(_serve(ledger, int(sys.argv[2])))
