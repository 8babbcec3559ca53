"""Each check of the audit fails on evidence that breaks its promise."""

from random import Random

import pytest

from chaos.audit import audit
from chaos.evidence import Case, Ending, Evidence
from chaos.faults import KINDS, plan_rounds
from chaos.ledger import Call, Ledger, Reply, read_ledgers


def locked_run(order, at):
    """A faultless run of the pipeline `locked`, which has its lock from `at + 2` to `at + 5`."""
    run, (given, entered, left) = f"run{order}", (f"{name}{order}" for name in ("given", "entered", "left"))
    calls = [
        Call(at + 2, order, run, [given], "enter", 1, f"{run}/enter", entered, True),
        Call(at + 4, order, run, [entered], "leave", 1, f"{run}/leave", left, True),
    ]
    history = [("task_ended", "enter", 1), ("task_ended", "leave", 1)]
    ending = Ending("success", {"enter": entered, "leave": left}, history)
    committed = {given: at, entered: at + 3, left: at + 5}
    return Case(order, [Reply(at + 1, order, run, [given])], calls, committed, ending)


@pytest.fixture
def evidence():
    return Evidence([locked_run(1, at=0), locked_run(5, at=10)], {}, [])


@pytest.fixture
def case(evidence):
    return evidence.cases[0]


def broken(evidence):
    return [promise for promise, breaches in audit(evidence).items() if breaches]


def test_a_repeated_or_late_call_is_no_breach(evidence, case):
    case.calls.append(case.calls[1]._replace(at=13, mark="unused"))
    assert broken(evidence) == []


def test_a_lost_run(evidence, case):
    case.calls, case.committed, case.ending = [], {}, None
    assert broken(evidence) == ["nothing acknowledged or shown is lost"]


def test_a_reply_before_the_commit(evidence, case):
    case.committed["given1"] = 1.5
    assert broken(evidence) == ["nothing acknowledged or shown is lost"]


def test_a_call_before_the_commit(evidence, case):
    case.committed["entered1"] = 4.5
    assert broken(evidence) == ["no task is called before its dependencies are stored"]


@pytest.mark.parametrize("change", [{"status": "cancelled"}, {"outputs": {}}])
def test_a_wrong_ending(evidence, case, change):
    case.ending = case.ending._replace(**change)
    assert broken(evidence) == ["each run ends as its pipeline says"]


def test_a_task_that_no_worker_answered(evidence, case):
    case.calls.pop()
    assert broken(evidence) == ["each run ends as its pipeline says"]


def test_two_answers_to_one_attempt(evidence, case):
    case.calls.insert(0, case.calls[0]._replace(mark="other"))
    case.committed["other"] = 3
    assert broken(evidence) == ["no outcome or event is applied twice"]


def test_one_answer_applied_twice(evidence, case):
    case.ending.history.append(("task_ended", "leave", 1))
    assert broken(evidence) == ["no outcome or event is applied twice"]


def test_a_stuck_run(evidence):
    evidence.unsettled["run9"] = "running and parked"
    assert broken(evidence) == ["no run is stuck"]


def test_two_runs_of_one_order(evidence, case):
    case.replies.append(case.replies[0]._replace(run="twin"))
    evidence.strays.append("unseen")
    assert len(audit(evidence)["an idempotency key starts one run"]) == 2


@pytest.mark.parametrize("change", [{"idempotency_key": "new"}, {"task": "other"}])
def test_a_confused_key(evidence, case, change):
    case.calls.append(case.calls[0]._replace(mark="unused", **change))
    assert broken(evidence) == ["each task has one idempotency key, of its own"]


def test_a_shared_lock(evidence):
    evidence.cases.append(locked_run(9, at=2))
    assert broken(evidence) == ["no lock is held twice"]


def test_a_ledger_is_read_up_to_a_torn_line(tmp_path, case):
    with Ledger(tmp_path) as ledger:
        for line in case.sightings:
            ledger.write(line)
    [path] = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:-5])
    assert list(read_ledgers(tmp_path)) == case.sightings[:-1]


def test_a_seed_decides_the_faults_and_every_kind_comes_up():
    first, second = (plan_rounds(len(KINDS), list(KINDS), Random(7)) for _ in range(2))
    assert first == second
    assert {fault.kind for faults in first for fault in faults} == set(KINDS)
