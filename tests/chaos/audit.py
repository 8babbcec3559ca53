"""Judges the evidence. Does no I/O."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise

from chaos.evidence import Case, Evidence
from chaos.ledger import Call, Reply
from chaos.orders import account_of, kind_of

_ONCE_IN_HISTORY = {
    "run_started",
    "run_ended",
    "task_started",
    "task_retrying",
    "task_ended",
    "event_received",
}


def audit(evidence: Evidence) -> dict[str, list[str]]:
    """Each promise, with its breaches."""
    cases = evidence.cases
    checks = {
        "nothing acknowledged or shown is lost": _lost,
        "each run ends as its pipeline says": _wrong_ending,
        "no outcome or event is applied twice": _applied_twice,
        "no task is called before its dependencies are stored": _called_early,
    }
    return {
        **{
            promise: [f"order {case.order}, run {case.run}: {why}" for case in cases for why in check(case)]
            for promise, check in checks.items()
        },
        "no run is stuck": [f"run {run} is {state}" for run, state in evidence.unsettled.items()],
        "an idempotency key starts one run": list(_started_twice(evidence)),
        "each task has one idempotency key, of its own": list(_confused_keys(cases)),
        "no lock is held twice": list(_shared_locks(cases)),
    }


def _unstored(case: Case, sightings: Iterable[Reply | Call]) -> Iterator[str]:
    for sighting in sightings:
        who = f"the call of {sighting.task}" if isinstance(sighting, Call) else "a reply"
        for mark in sighting.saw:
            lead = case.committed.get(mark, math.inf) - sighting.at
            if lead > 0:
                when = "never stored" if lead == math.inf else f"stored {lead:.6f}s later"
                yield f"{who} saw {mark}, which was {when}"


def _lost(case: Case) -> Iterator[str]:
    return _unstored(case, case.replies)


def _called_early(case: Case) -> Iterator[str]:
    return _unstored(case, case.calls)


def _applied(case: Case) -> list[Call]:
    """The calls whose answers were stored."""
    return [call for call in case.calls if call.mark in case.committed]


def _wrong_ending(case: Case) -> Iterator[str]:
    if not (ending := case.ending):
        return
    kind = kind_of(case.order)
    if ending.status != kind.ending:
        yield f"it ended in {ending.status}, not {kind.ending}"
    answers = {call.task: call.mark for call in _applied(case) if call.succeeds}
    for task in kind.calls:
        if task not in answers:
            yield f"no answer of a worker to {task} was stored"
        # A run shows the outputs of its tasks, but not those of their undos.
        elif not task.endswith(":undo") and ending.outputs.get(task) != answers[task]:
            yield f"the output of {task} is not the answer that was stored"


def _applied_twice(case: Case) -> Iterator[str]:
    applied = _applied(case)
    counts = Counter(f"an answer to attempt {call.attempt} of {call.task}" for call in applied)
    counts.update(f"a success of {call.task}" for call in applied if call.succeeds)
    if case.ending:
        counts.update(f"the entry {entry}" for entry in case.ending.history if entry[0] in _ONCE_IN_HISTORY)
    return (f"{what} was stored {count} times" for what, count in counts.items() if count > 1)


def _started_twice(evidence: Evidence) -> Iterator[str]:
    yield from (f"run {run} is stored, and is no order's" for run in evidence.strays)
    for case in evidence.cases:
        if len(runs := {sighting.run for sighting in case.sightings}) > 1:
            yield f"order {case.order} has the runs {', '.join(sorted(runs))}"


def _confused_keys(cases: list[Case]) -> Iterator[str]:
    keys: dict[tuple[str, str], str] = {}
    tasks: dict[str, tuple[str, str]] = {}
    for call in (call for case in cases for call in case.calls):
        task, key = (call.run, call.task), call.idempotency_key
        if keys.setdefault(task, key) != key:
            yield f"{task} was called with the keys {keys[task]} and {key}"
        if tasks.setdefault(key, task) != task:
            yield f"{tasks[key]} and {task} share the key {key}"


def _shared_locks(cases: list[Case]) -> Iterator[str]:
    """A run has its lock at least from its first call until the answer to its last task is stored."""
    spans = defaultdict(list)
    for case in cases:
        if (kind := kind_of(case.order)).locks:
            for last in (call for call in _applied(case) if call.task == kind.calls[-1]):
                began = min(call.at for call in case.calls)
                spans[account_of(case.order)].append((began, case.committed[last.mark], case.run))
    for account, held in spans.items():
        for (_, until, first), (began, _, second) in pairwise(sorted(held)):
            if began < until:
                yield f"runs {first} and {second} both held the lock {account}"
