"""The client against a server that has statuses, waits and entry types that it does not know."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import grpc
import pytest

import weir
from harness import PATIENCE
from weir.v1.orchestrator_pb2 import GetHistoryResponse
from weir.v1.runs_pb2 import Entry, Run, TaskState, Waiting

NOW = datetime.now(UTC)
RUN = Run(
    id="01900000-0000-7000-8000-000000000000",
    pipeline="order",
    version=1,
    status="hibernating",
    created_at=NOW,
    waiting=[Waiting(kind="tide", since=NOW)],
    tasks=[TaskState(path="ship", status="adrift")],
)
HISTORY = GetHistoryResponse(items=[Entry(seq=1, at=NOW, type="tide_turned", status="adrift")])


@pytest.fixture
def client() -> Iterator[weir.Client]:
    handlers = {
        "GetRun": grpc.unary_unary_rpc_method_handler(lambda *_: RUN.SerializeToString()),
        "GetHistory": grpc.unary_unary_rpc_method_handler(lambda *_: HISTORY.SerializeToString()),
    }
    service = grpc.method_handlers_generic_handler("weir.v1.Orchestrator", handlers)
    server = grpc.server(ThreadPoolExecutor(1), handlers=[service])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    with weir.Client(f"http://127.0.0.1:{port}", timeout=PATIENCE) as client:
        yield client
    server.stop(None)


def test_unknown_words_are_kept_as_they_came(client: weir.Client) -> None:
    run = client.get(RUN.id)
    assert (run.status, run.waiting[0].kind, run.tasks["ship"].status) == ("hibernating", "tide", "adrift")
    assert [(entry.type, entry.status) for entry in client.history(run)] == [("tide_turned", "adrift")]
