"""Runs that die, overlap or lose their lock."""

import pytest

from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.domain.work import Queue
from rag_ingest_dagster.pipeline.audit import audit
from rag_ingest_dagster.pipeline.batch import RUN, Batch, Lease, leased, live_targets
from rag_ingest_dagster.pipeline.generations import live_generation
from rag_ingest_dagster.stores.ledger.locks import Lock
from tests.support.events import deleted, doc, message, paragraphs, uploaded
from tests.support.home import STEPS


def taken(home, lease, queue):
    Batch(home.services, Lease(lease), home.ledger.journal.partitions()).take_next(queue)
    return {row.source_id for row in home.ledger.work.leased(lease, 10_000)}


def test_quick_work_has_queues_of_its_own(home):
    home.capture(
        message("fresh", "hello", at=None),
        doc("long", paragraphs(20), at=None),
        message("old", "hello"),
        uploaded("small", "orchard/a.txt", size=10),
        *(uploaded(f"book{number}", f"orchard/{number}.pdf", size=10**7) for number in range(2)),
    )
    assert [taken(home, queue.value, queue) for queue in Queue] == [{"fresh"}, {"long"}, {"old"}, {"small"}, {"book0"}]


def test_only_a_lapsed_lease_frees_its_work(home):
    home.capture(message("m", "hello"))
    home.ledger.leases.start("worker", RUN, 60, "run-1")
    assert taken(home, "worker", Queue.HISTORY) == {"m"}
    assert (home.ledger.leases.reap(), home.ledger.work.due_queues(live_targets(home.services))) == ([], [])
    home.ledger.leases.renew("worker", -1)
    assert [lease.run_id for lease in home.ledger.leases.reap()] == ["run-1"]
    assert home.ledger.work.due_queues(live_targets(home.services)) == [Queue.HISTORY]
    assert "its worker stopped" in home.statuses()["m"][1]


def test_work_that_keeps_failing_backs_off_and_lets_newer_work_pass(home):
    home.capture(message("stuck", "hello"))
    for _ in range(4):
        home.ledger.work.take("worker", live_targets(home.services))
        home.ledger.leases.release("worker", "Milvus is away")
    assert home.ledger.work.due_queues(live_targets(home.services)) == []
    home.capture(message("newer", "hello"))
    assert taken(home, "next", Queue.HISTORY) == {"newer"}


def test_after_crashes_runs_shrink_until_the_culprit_is_alone(home, monkeypatch):
    monkeypatch.setattr("rag_ingest_dagster.stores.ledger.leases._BACK_OFF_SECONDS", [0])
    home.capture(*(message(f"m{number}", "hello") for number in range(30)))
    sizes = []
    for _ in range(6):
        sizes.append(len(taken(home, "worker", Queue.HISTORY)))
        home.ledger.leases.release("worker", crashed=True)
    assert sizes == [30, 30, 30, 19, 11, 2]


@pytest.mark.parametrize("pause_after", range(1, 5))
def test_a_run_overtaken_by_a_delete_does_not_bring_the_text_back(home, pause_after):
    home.ingest(doc("d", "old"))
    home.capture(doc("d", "newer", at=1))
    with leased(home.services, RUN) as lease:
        home.ledger.work.take(lease.id, live_targets(home.services))
        slow = Batch(home.services, lease)
        for step in STEPS[:pause_after]:
            step(slow)
        home.ingest(deleted("doc", "d", at=2))
        for step in STEPS[pause_after:]:
            step(slow)
    assert (home.texts(), home.edges(), home.pending) == ({}, set(), 0)


def test_a_write_that_lands_after_its_lock_was_lost_is_noticed(home, monkeypatch):
    live_generation(home.services)
    vectors, upsert, held = home.services.vectors, home.services.vectors.upsert, [True]

    def late(*arguments):
        monkeypatch.setattr(vectors, "upsert", upsert)
        home.ingest(doc("d", "newest", at=2))
        held[0] = False
        upsert(*arguments)

    monkeypatch.setattr(vectors, "upsert", late)
    monkeypatch.setattr("rag_ingest_dagster.stores.ledger.locks.Lock", lambda _: Lock(lambda: held[0]))
    with pytest.raises(TransientError, match="lock was lost"):
        home.ingest(doc("d", "stale", at=1))
    assert (home.texts(), home.pending) == ({"d": ["stale"]}, 1)
    held[0] = True
    home.settle()
    assert home.texts() == {"d": ["newest"]}
    assert not audit(home.services).total


def test_a_long_document_is_written_in_turns_and_gives_way_to_a_newer_version(home, monkeypatch):
    monkeypatch.setattr("rag_ingest_dagster.pipeline.index._ROWS_PER_WRITE", 2)
    home.ingest(doc("d", paragraphs(7)))
    assert home.texts() == {"d": paragraphs(7).split("\n\n")}
    begin_write, turns = home.ledger.leases.begin_write, []

    def overtaken_before_the_second(*arguments):
        turns.append(arguments)
        if len(turns) == 2:
            home.ingest(doc("d", "short", at=2))
        return begin_write(*arguments)

    monkeypatch.setattr(home.ledger.leases, "begin_write", overtaken_before_the_second)
    home.ingest(doc("d", paragraphs(5, "plum"), at=1))
    assert home.texts() == {"d": ["short"]}
