"""Several live runs: how many the sensors keep, which of them ends, and how they share teams and the ledger."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import dagster as dg
import pytest

from rag_ingest_dagster.domain.deadlines import Errand, on_errand
from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.domain.work import Queue
from rag_ingest_dagster.engine.batch import Share, live_targets
from rag_ingest_dagster.engine.worker import Worker
from rag_ingest_dagster.indexing.steps.sequence import STEPS, warm
from rag_ingest_dagster.orchestration import live_run
from rag_ingest_dagster.orchestration.dispatch import Dispatcher
from rag_ingest_dagster.orchestration.names import PRODUCT_TAG
from rag_ingest_dagster.stores.ledger.tallies import count_documents, stored_counts
from rag_ingest_dagster.upkeep.audit import audit
from tests.support.events import edit, message


def asked(home):
    return live_run.live_requests(home.ledger, home.settings, Dispatcher(home.instance, home.ledger, ()))


def launched(home, requests, *, start=True):
    runs = [dg.DagsterRun("live", tags=each.tags | {PRODUCT_TAG: "live"}) for each in requests]
    for run in runs:
        home.instance.add_run(run)
        kind = dg.DagsterEventType.RUN_START if start else dg.DagsterEventType.RUN_STARTING
        home.instance.report_dagster_event(dg.DagsterEvent(kind.value, "live"), run.run_id)
    return [run.run_id for run in runs]


def ending(home, serving):
    return [run for run in serving if live_run.reason_to_end(home.instance, home.ledger, run, serving)]


def test_the_sensors_keep_as_many_as_are_wanted_and_those_hand_over_one_at_a_time(make_home):
    home = make_home(live=True, live_workers=3)
    old = launched(home, asked(home))
    assert (len(old), asked(home), ending(home, old)) == (3, [], [])

    home.instance.report_run_canceled(home.instance.get_run_by_id(old.pop()))
    old += launched(home, asked(home))
    assert len(old) == 3

    for run in old:
        home.instance.add_run_tags(run, {"rag/edition": "older"})
    (successor,) = launched(home, asked(home))
    assert (asked(home), ending(home, [*old, successor])) == ([], old[:1])


def test_where_places_are_short_one_live_run_makes_room_but_not_for_its_like(make_home, monkeypatch):
    home = make_home(live=True, live_workers=3)
    *placed, unplaced = asked(home)
    serving = launched(home, placed)
    launched(home, [unplaced], start=False)
    later = time.time() + 60
    monkeypatch.setattr(live_run, "time", type("Clock", (), {"time": lambda: later}))
    assert ending(home, serving) == []
    launched(home, [dg.RunRequest(tags={"rag/queue": "history"})], start=False)
    assert ending(home, serving) == serving[:1]


def said(team, count, at=None):
    return [message(f"m{n}", f"pear {n} of {team}", at=at, tags=["fruit"]) | {"team_id": team} for n in range(count)]


def test_a_backlog_s_teams_are_divided_and_a_lone_team_is_shared(home):
    def batch(lease):
        home.ledger.queues.take_next(lease, live_targets(home.ledger), Queue.CHAT, None, 4, 10**6, workers=2)
        return Counter(row.team_id for row in home.ledger.work.leased(lease, 99))

    home.capture(*said("a", 12), *said("b", 2), *said("c", 2), *said("d", 2))
    assert [batch(lease) for lease in "1234"] == [{"a": 2, "b": 2}, {"c": 2, "d": 2}, {"a": 4}, {"a": 4}]
    # Too little to divide, so nobody waits for another batch.
    home.capture(*said("e", 1))
    assert batch("5") == {"a": 2, "e": 1}


@pytest.fixture
def shared(make_home, postgres_server):
    home = make_home(ledger_url=postgres_server.new_database())
    warm(home.services)
    return home


@pytest.mark.services
def test_a_team_is_captured_and_indexed_while_another_s_transaction_is_open(shared):
    def index(team):
        with on_errand(Errand(30 if team == "free" else 0.2)):
            shared.capture(*said(team, 2))
            Worker(shared.services, STEPS).work(Share(queue=Queue.CHAT))

    def write_everything():
        with on_errand(Errand(0.2)), shared.ledger.write():
            pass

    with ThreadPoolExecutor(1) as other, shared.ledger.write(["held"]):
        other.submit(index, "free").result()
        assert len(shared.texts("free")) == 2
        for waits in (other.submit(index, "held"), other.submit(write_everything)):
            assert isinstance(waits.exception(), TransientError)


@pytest.mark.services
def test_workers_side_by_side_lose_no_count_and_announce_each_outcome(shared):
    teams, ready = ["a", "b", "c"], Barrier(4)
    shared.capture(*(each for team in teams for each in said(team, 30)))

    def work():
        ready.wait()
        while shared.ledger.queues.due(live_targets(shared.ledger)):
            Worker(shared.services, STEPS).work(Share(queue=Queue.CHAT, size=(7, 10**6), workers=3))

    def send_edits():
        ready.wait()
        for n in range(12):
            shared.capture(edit(f"m{n}", "a quince", at=None) | {"team_id": teams[n % 3]})

    with ThreadPoolExecutor(4) as pool:
        for done in [pool.submit(each) for each in (work, work, work, send_edits)]:
            done.result()
    shared.settle()

    ledger, labels = shared.ledger, ["outcome", "tags"]
    outcomes = ledger.outbox.oldest(999)
    assert sum(texts == ["a quince"] for team in teams for texts in shared.texts(team).values()) == 12
    assert audit(ledger, shared.services.lake, shared.services.vectors, shared.services.graph).total == 0
    assert len({row.document for row in outcomes}) == 90
    assert sum(row.finished for row in ledger.activity.since(0)) == len(outcomes)
    kept = sum((stored_counts(ledger.database, team, labels) for team in teams), Counter())
    assert kept == count_documents(ledger.database, labels)
