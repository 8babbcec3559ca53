"""One stream to one server."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import grpc

from weir._endpoint import Endpoint
from weir.errors import WeirError, translated
from weir.v1.workers_pb2 import ServerMessage, WorkerMessage

_WELCOME_SECONDS = 10


class Link:
    def __init__(self, stream: "grpc.aio.StreamStreamCall[WorkerMessage, ServerMessage]") -> None:
        self._stream = stream

    async def greet(self, greeting: WorkerMessage) -> ServerMessage:
        try:
            async with asyncio.timeout(_WELCOME_SECONDS):
                await self.send(greeting)
                reply = await self.receive()
        except TimeoutError:
            raise WeirError("unavailable", "the server does not answer") from None
        if not reply.HasField("welcome"):
            raise WeirError("internal", "the server sent no welcome")
        return reply

    async def receive(self) -> ServerMessage:
        message = await self._stream.read()
        if not isinstance(message, ServerMessage):
            raise WeirError("unavailable", "the server ended the stream")
        return message

    async def send(self, message: WorkerMessage) -> None:
        # If the stream has broken, `receive` says why.
        with suppress(grpc.RpcError, asyncio.InvalidStateError):
            await self._stream.write(message)


@asynccontextmanager
async def dial(endpoint: Endpoint) -> AsyncIterator[Link]:
    """Raises `WeirError` out of the block when the stream breaks."""
    async with endpoint.async_channel() as channel:
        connect: grpc.aio.StreamStreamMultiCallable[WorkerMessage, ServerMessage] = channel.stream_stream(
            "/weir.v1.Workers/Connect", WorkerMessage.SerializeToString, ServerMessage.FromString
        )
        stream = connect(metadata=endpoint.metadata)
        try:
            with translated():
                yield Link(stream)
        finally:
            stream.cancel()
