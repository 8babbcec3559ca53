"""The network between one node and Postgres, on loopback."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import Flag, auto


class Way(Flag):
    NEITHER = 0
    REQUESTS = auto()
    REPLIES = auto()
    BOTH = REQUESTS | REPLIES


class _Connection:
    def __init__(self, held: Way) -> None:
        self.ends: list[asyncio.StreamWriter] = []
        self._open = {way: asyncio.Event() for way in Way.BOTH}
        self.hold(held)

    def hold(self, held: Way) -> None:
        for way, gate in self._open.items():
            gate.clear() if way in held else gate.set()

    def cut(self) -> None:
        for end in self.ends:
            end.transport.abort()

    async def carry(self, way: Way, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                await self._open[way].wait()
                writer.write(data)
                await writer.drain()
        await self._open[way].wait()
        writer.close()


class Proxy:
    def __init__(self, postgres_port: int) -> None:
        self._postgres_port = postgres_port
        self._connections: dict[_Connection, asyncio.Task[None]] = {}
        self._held_when_new = Way.NEITHER
        self._is_cut = False

    async def listen(self) -> int:
        """Gives the port."""
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        return int(self._server.sockets[0].getsockname()[1])

    def close(self) -> None:
        self._server.close()
        self._cut_all()

    @contextmanager
    def cut(self) -> Iterator[None]:
        """Breaks every connection, and each new one."""
        self._is_cut = True
        self._cut_all()
        yield
        self._is_cut = False

    @contextmanager
    def silent(self, held: Way, *, new_too: bool) -> Iterator[None]:
        """Holds bytes back. As with TCP they arrive afterwards, even if their sender has hung up by then."""
        self._hold(held, new_too)
        yield
        self._hold(Way.NEITHER, new_too)

    def _hold(self, held: Way, new_too: bool) -> None:
        if new_too:
            self._held_when_new = held
        for connection in self._connections:
            connection.hold(held)

    def _cut_all(self) -> None:
        for connection in self._connections:
            connection.cut()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connection = _Connection(self._held_when_new)
        connection.ends.append(writer)
        self._connections[connection] = asyncio.create_task(self._forward(connection, reader, writer))

    async def _forward(
        self, connection: _Connection, from_node: asyncio.StreamReader, to_node: asyncio.StreamWriter
    ) -> None:
        with suppress(OSError):
            from_postgres, to_postgres = await asyncio.open_connection("127.0.0.1", self._postgres_port)
            connection.ends.append(to_postgres)
            if not self._is_cut:
                await asyncio.gather(
                    connection.carry(Way.REQUESTS, from_node, to_postgres),
                    connection.carry(Way.REPLIES, from_postgres, to_node),
                )
        connection.cut()
        del self._connections[connection]
