"""A client and a worker for the weir orchestration server."""

from weir._operations import Key, RunFilter, RunRef
from weir.client import AsyncClient, Client
from weir.errors import WeirError
from weir.models import Entry, Failure, Job, Outcome, Pipeline, Run, Task, TaskDetail, TaskState
from weir.outcomes import Block, Fail
from weir.worker import Worker
from weir.worker.component import Component, component
from weir.worker.context import Context

__all__ = [
    "AsyncClient",
    "Block",
    "Client",
    "Component",
    "Context",
    "Entry",
    "Fail",
    "Failure",
    "Job",
    "Key",
    "Outcome",
    "Pipeline",
    "Run",
    "RunFilter",
    "RunRef",
    "Task",
    "TaskDetail",
    "TaskState",
    "WeirError",
    "Worker",
    "component",
]
