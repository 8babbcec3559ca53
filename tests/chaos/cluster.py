"""The processes of a chaos run: three nodes, each behind a proxy to Postgres, and their workers."""

import asyncio
import os
import random
import secrets
import signal
import socket
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import weir
from chaos.postgres import Postgres
from chaos.proxy import Proxy

NODES = 3
WORKERS = 2
"""Fewer than the nodes, so that some node always has to borrow one."""
LEASE = 1.5
"""Seconds. Shorter than a node waits for a commit, so that a node can lose its lease unawares."""
_START_POLL = 0.1
_SETTLING_POLL = 0.5


class Process:
    """A program that can be started again and again. Its output goes to one log."""

    def __init__(self, command: Sequence[str | Path], env: Mapping[str, str], log: Path) -> None:
        self._command, self._env, self.log = command, env, log
        self._process: subprocess.Popen[bytes] | None = None
        self.mishaps: list[str] = []
        """The ways in which it ended that nobody asked for."""

    async def start(self) -> None:
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(  # noqa: ASYNC220
                self._command, env=self._env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def send(self, number: signal.Signals) -> None:
        if self._process:
            self._process.send_signal(number)

    def kill(self) -> None:
        if process := self._take():
            process.kill()
            process.wait()

    async def stop(self, patience: float) -> None:
        if not (process := self._take()):
            return
        process.terminate()
        try:
            if status := await asyncio.to_thread(process.wait, patience):
                self.mishaps.append(f"exited with {status} on SIGTERM")
        except subprocess.TimeoutExpired:
            self.mishaps.append("did not exit on SIGTERM")
        finally:
            process.kill()

    def _take(self) -> subprocess.Popen[bytes] | None:
        """The process, if it runs, for the caller to end."""
        process, self._process = self._process, None
        if process and process.poll() is not None:
            self.mishaps.append(f"exited by itself, with {process.returncode}")
            return None
        return process


class Node(Process):
    def __init__(
        self, binary: Path, env: Mapping[str, str], log: Path, proxy: Proxy, patience: float
    ) -> None:
        address = f"127.0.0.1:{_lasting_port()}"
        super().__init__([binary, "serve", "--listen", address], env, log)
        self.url = f"http://{address}"
        self.client = weir.AsyncClient(self.url, token=env["WEIR_TOKEN"], timeout=10)
        self.proxy = proxy
        self._patience = patience

    async def start(self) -> None:
        """Waits until it serves. It exits if Postgres is away at its start, and is then started again."""
        async with asyncio.timeout(self._patience):
            while True:
                if not self._process or self._process.poll() is not None:
                    await super().start()
                with suppress(weir.WeirError):
                    await anext(self.client.runs(page_size=1), None)
                    return
                await asyncio.sleep(_START_POLL)


def _lasting_port() -> int:
    """A free port below those that the system hands out, so that it stays free while its node is down."""
    for port in random.sample(range(10_000, 20_000), 100):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise RuntimeError("found no free port")


@dataclass
class Cluster:
    postgres: Postgres
    nodes: list[Node]
    workers: list[Process]
    patience: float
    """Seconds after which something that makes no progress counts as stuck."""

    async def settles_to(self, most: int) -> bool:
        """Waits until at most so many runs are unsettled. False if their number stops changing first."""
        before, deadline = 0, 0.0
        while (unsettled := await self.postgres.count_unsettled()) > most:
            if unsettled != before:
                before, deadline = unsettled, time.monotonic() + self.patience
            if time.monotonic() > deadline:
                return False
            await asyncio.sleep(_SETTLING_POLL)
        return True

    def mishaps(self) -> list[str]:
        found = []
        for process in [*self.nodes, *self.workers]:
            with process.log.open(errors="replace") as log:
                panics = [line.strip() for line in log if "panicked at" in line or "Traceback" in line]
            found += [f"{process.log.stem}: {mishap}" for mishap in process.mishaps + panics]
        return found


@asynccontextmanager
async def running_cluster(binary: Path, folder: Path, patience: float) -> AsyncIterator[Cluster]:
    cluster = Cluster(Postgres(), [], [], patience)
    await cluster.postgres.record_commit_times()
    env = {name: value for name, value in os.environ.items() if not name.startswith("WEIR_")}
    env["WEIR_TOKEN"] = secrets.token_hex()
    timing = {"WEIR_CLUSTER_LEASE": f"{LEASE}s", "WEIR_WORKER_GRACE": f"{LEASE}s"}

    async with AsyncExitStack() as stack:
        for number in range(NODES):
            proxy = Proxy(cluster.postgres.port)
            database = {"WEIR_DATABASE": cluster.postgres.url_through(proxy.port)}
            stack.callback(proxy.close)
            node = Node(binary, env | timing | database, folder / f"node-{number}.log", proxy, patience)
            stack.callback(node.kill)
            stack.push_async_callback(node.client.close)
            cluster.nodes.append(node)
            await node.start()
        await cluster.postgres.keep_notes()
        command = [sys.executable, "-m", "chaos.worker", str(folder), *(node.url for node in cluster.nodes)]
        for number in range(WORKERS):
            worker = Process(command, env, folder / f"worker-{number}.log")
            stack.callback(worker.kill)
            cluster.workers.append(worker)
            await worker.start()
        yield cluster
