"""The threads that run plain functions."""

from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")


class Threads(Executor):
    """A pool whose `submit` never waits for a thread to start.

    A new thread needs a turn at the GIL to start. Among threads that compute, starting a few dozen from
    the event loop would hold it up, and the heartbeats with it, for longer than the grace period.
    """

    def __init__(self, count: int) -> None:
        self._pool = ThreadPoolExecutor(count, "weir")
        self._starter = ThreadPoolExecutor(1, "weir-starter")

    def submit(self, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> Future[R]:
        future: Future[R] = Future()

        def run() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(function(*args, **kwargs))
                except BaseException as error:  # noqa: BLE001
                    future.set_exception(error)

        def start() -> None:
            try:
                self._pool.submit(run)
            except RuntimeError as error:
                # The system has no thread to give.
                future.set_exception(error)

        self._starter.submit(start)
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        for pool in (self._starter, self._pool):
            pool.shutdown(wait, cancel_futures=cancel_futures)
