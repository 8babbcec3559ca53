"""What a component sees of its task, and what it leaves behind beside its output."""

import threading
from collections.abc import Mapping
from typing import Any

from weir._values import NotJsonError, write_json, write_text
from weir.models import Task
from weir.outcomes import Fail
from weir.v1 import common_pb2, workers_pb2

INVALID_OUTCOME = "invalid_outcome"


class Context:
    """One attempt. A component gets it through a parameter of this type, and hooks as their first."""

    def __init__(self, task: workers_pb2.Task) -> None:
        self._message = task
        self._task: Task | None = None
        self._has_vars = False
        # From each name to its JSON, or to None for a removal.
        self._writes: dict[str, str | None] = {}
        self._logs: list[common_pb2.LogLine] = []
        self.cancellation = threading.Event()
        """Set when the attempt is stopped. A thread cannot be interrupted, so it has to look here."""

    @property
    def task(self) -> Task:
        """The run, the attempt, the idempotency key, the deadline and the raw parameters."""
        if self._task is None:
            self._task = Task.from_message(self._message)
        return self._task

    @property
    def vars(self) -> Mapping[str, Any]:
        """All that the task could look up when it started. The component must register `vars=True`."""
        if not self._has_vars:
            raise RuntimeError("`context.vars` is sent only to a component with @component(..., vars=True)")
        return self.task.vars

    @property
    def env(self) -> Mapping[str, Any]:
        """The definition's `env`."""
        return self.task.env

    @property
    def traceparent(self) -> str | None:
        """The W3C trace context of the request that started the run."""
        return self.task.traceparent

    @property
    def tracestate(self) -> str | None:
        """The vendors' part of that trace context."""
        return self.task.tracestate

    @property
    def request_id(self) -> str | None:
        """The `x-request-id` of the request that started the run."""
        return self.task.request_id

    def set(self, name: str, value: object) -> None:
        """Writes to the workbench, if the attempt succeeds."""
        try:
            self._writes[write_text(name)] = write_json(value, f"the value set for {name!r}")
        except NotJsonError as error:
            raise Fail(INVALID_OUTCOME, str(error)) from error

    def unset(self, name: str) -> None:
        """Removes from the workbench, if the attempt succeeds."""
        self._writes[write_text(name)] = None

    def log(self, message: object, level: str = "info") -> None:
        """Adds a line to the task's log, however the attempt ends."""
        self._logs.append(common_pb2.LogLine(level=write_text(level), message=write_text(message)))

    def _complete(self, outcome: common_pb2.Outcome) -> None:
        outcome.logs.extend(self._logs)
        if self._writes and outcome.status == "success":
            # A copy, since a thread that the component left behind may still be writing.
            writes = self._writes.copy().items()
            members = (f"{write_json(name, 'a name')}:{value}" for name, value in writes if value)
            outcome.set_json = "{" + ",".join(members) + "}"
            outcome.unset.extend(name for name, value in writes if value is None)
