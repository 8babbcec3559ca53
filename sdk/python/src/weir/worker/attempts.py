"""The attempts that a worker holds, from their arrival until the server lets go of them."""

import asyncio
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from typing import Any, NamedTuple

from weir.outcomes import Fail, write_outcome
from weir.v1.common_pb2 import Outcome
from weir.v1.workers_pb2 import Task, WorkerMessage
from weir.worker.component import Component
from weir.worker.context import Context

_BATCH_BYTES = 1 << 20
# More than a report takes beside its outcome and its id.
_FRAMING_BYTES = 16


class _Running(NamedTuple):
    work: asyncio.Task[None]
    context: Context
    exclusive: bool


class Attempts:
    def __init__(
        self, components: Mapping[str, Component[..., Any]], threads: Executor, changed: Callable[[], None]
    ) -> None:
        """`changed` is called when there is an outcome to send."""
        self._components = components
        self._threads = threads
        self._changed = changed
        self.running: dict[bytes, _Running] = {}
        self.finished: dict[bytes, Outcome] = {}
        self.unsent: deque[bytes] = deque()
        # The event loop alone would not keep a task alive while it cleans up.
        self._stopping: set[asyncio.Task[None]] = set()

    def start(self, task: Task) -> None:
        """Starts a task, unless its attempt is held already."""
        attempt = task.attempt_id
        if attempt in self.finished:
            self._queue(attempt)
        elif attempt not in self.running:
            context = Context(task)
            work = asyncio.create_task(self._run(attempt, task.component, context))
            self.running[attempt] = _Running(work, context, task.exclusive)

    async def _run(self, attempt: bytes, name: str, context: Context) -> None:
        if component := self._components.get(name):
            outcome = await component._attempt(context, self._threads)
        else:
            outcome = write_outcome(Fail("error", f"this worker does not serve {name}"))
        if not context.cancellation.is_set():
            del self.running[attempt]
            self.finished[attempt] = outcome
            self._queue(attempt)

    def _queue(self, attempt: bytes) -> None:
        self.unsent.append(attempt)
        self._changed()

    def release(self, attempt: bytes) -> None:
        """Stops an attempt, or forgets its outcome."""
        self.finished.pop(attempt, None)
        if running := self.running.pop(attempt, None):
            running.context.cancellation.set()
            running.work.cancel()
            self._stopping.add(running.work)
            running.work.add_done_callback(self._stopping.discard)

    def stop_exclusive(self) -> None:
        for attempt in [attempt for attempt, running in self.running.items() if running.exclusive]:
            self.release(attempt)

    async def stop_all(self) -> None:
        for attempt in list(self.running):
            self.release(attempt)
        await asyncio.gather(*self._stopping, return_exceptions=True)

    def resend_all(self) -> None:
        """Queues every outcome afresh, for a new connection."""
        self.unsent = deque(self.finished)

    def take_batch(self, outcome_bytes: int) -> WorkerMessage:
        """A message with as many unsent outcomes as fit."""
        message, room = WorkerMessage(), _BATCH_BYTES
        reports = message.reports
        while self.unsent:
            attempt = self.unsent[0]
            if (outcome := self.finished.get(attempt)) is not None:
                outcome, size = _within(outcome, outcome_bytes)
                room -= size + len(attempt) + _FRAMING_BYTES
                if room < 0 and reports:
                    break
                reports.add(attempt_id=attempt, outcome=outcome)
            self.unsent.popleft()
        return message


def _within(outcome: Outcome, limit: int) -> tuple[Outcome, int]:
    """An outcome too large for a message would break the stream on every delivery."""
    if (size := outcome.ByteSize()) <= limit:
        return outcome, size
    message = f"the outcome has {size} bytes, and limits.outcome_bytes is {limit}"
    refusal = write_outcome(Fail("limit_exceeded", message))
    return refusal, refusal.ByteSize()
