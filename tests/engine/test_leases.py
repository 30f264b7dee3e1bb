"""Runs that die, overlap or lose their lock."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice

import pytest
from sqlalchemy import bindparam

from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.domain.work import Queue
from rag_ingest_dagster.engine.batch import Batch, live_targets
from rag_ingest_dagster.engine.leases import RUN, leased
from rag_ingest_dagster.engine.plans import next_shares
from rag_ingest_dagster.indexing.storage import live_generation
from rag_ingest_dagster.locks import Lock
from rag_ingest_dagster.stores.ledger import leases
from rag_ingest_dagster.upkeep.audit import audit
from tests.support.events import deleted, doc, message, paragraphs, uploaded
from tests.support.home import STEPS


def taken(home, lease, queue, documents=500, partition=None):
    size = (1, 0) if queue == Queue.LARGE_FILES else (documents, 10**6)
    home.ledger.queues.take_next(lease, live_targets(home.ledger), queue, partition, *size)
    return {row.source_id for row in home.ledger.work.leased(lease, 10_000)}


def as_the_sensors_ask(home):
    while shares := next_shares(home.ledger, list(Queue)):
        yield from shares


def overtake(home, event):
    """Ingests from inside a write. The capture has a thread of its own, since its lock comes before the store's."""
    with ThreadPoolExecutor(1) as other:
        other.submit(home.capture, event).result()
    home.settle()


def test_quick_work_has_queues_of_its_own(home):
    home.capture(
        message("fresh", "hello", at=None),
        doc("long", paragraphs(20), at=None),
        message("old", "hello"),
        uploaded("small", "orchard/a.txt", size=10),
        *(uploaded(f"book{number}", f"orchard/{number}.pdf", size=10**7) for number in range(2)),
    )
    assert {queue.value: taken(home, queue.value, queue) for queue in home.ledger.queues.due(["fold"])} == {
        "chat": {"fresh"},
        "docs": {"long"},
        "history": {"old"},
        "files": {"small"},
        "large-files": {"book0"},
    }


def test_only_a_lapsed_lease_frees_its_work(home):
    home.capture(message("m", "hello"))
    home.ledger.leases.start("worker", RUN, 60, "run-1")
    assert taken(home, "worker", Queue.HISTORY) == {"m"}
    assert (home.ledger.leases.reap(), home.ledger.queues.due(live_targets(home.services.ledger))) == ([], [])
    home.ledger.leases.renew("worker", -1)
    assert [lease.run_id for lease in home.ledger.leases.reap()] == ["run-1"]
    assert home.ledger.queues.due(live_targets(home.services.ledger)) == [Queue.RECOVERY]
    assert "its worker stopped" in home.statuses()["m"][1]


def test_work_that_keeps_failing_backs_off_and_lets_newer_work_pass(home):
    home.capture(message("stuck", "hello"))
    for _ in range(4):
        home.ledger.work.take("worker", live_targets(home.services.ledger))
        home.ledger.leases.release("worker", "Milvus is away")
    assert home.ledger.queues.due(live_targets(home.services.ledger)) == []
    home.capture(message("newer", "hello"))
    assert taken(home, "next", Queue.HISTORY) == {"newer"}


def test_a_crashed_run_s_documents_do_not_wait_for_fresh_traffic(home):
    home.capture(message("orphan", "hello", at=None))
    taken(home, "worker", Queue.CHAT)
    home.ledger.leases.release("worker", crashed=True)
    home.capture(*(message(f"m{number}", "hello", at=None) for number in range(5)))
    (request,) = [each for each in home.tick("nats_sensor") if each.tags["rag/queue"] == "recovery"]
    home.launch(request)
    assert (home.texts(), home.pending) == ({"orphan": ["hello"]}, 5)


class Killed(BaseException):
    pass


def work_with_crashes(home, monkeypatch, kills, most_batches):
    """Gives the number of crashes. A worker that dies releases nothing, so its lease is reaped."""
    monkeypatch.setattr(leases, "_FREE", leases._FREE.values(not_before=bindparam("now")))
    embed, release, crashes = home.embedder.embed_documents, home.ledger.leases.release, []

    def embed_or_die(texts):
        if kills(texts):
            crashes.append(texts)
            raise Killed
        return embed(texts)

    with monkeypatch.context() as patch:
        patch.setattr(home.embedder, "embed_documents", embed_or_die)
        patch.setattr(home.ledger.leases, "release", lambda lease, *_, **__: release(lease, crashed=True))
        for share in islice(as_the_sensors_ask(home), most_batches):
            with suppress(Killed):
                home.runner.work(share)
    return len(crashes)


def test_a_document_that_kills_its_worker_is_found_and_failed(home, monkeypatch):
    home.ingest(message("m7", "harmless"))
    home.capture(*(message(f"m{number}", f"text {number}", at=1) for number in range(30)))
    assert work_with_crashes(home, monkeypatch, lambda texts: any("text 7" in text for text in texts), 40) < 10
    status, reason = home.statuses()["m7"]
    assert (status, home.pending, len(home.texts()), home.texts()["m7"]) == ("Failed", 0, 30, ["harmless"])
    assert "its worker stopped 3 times" in reason


def test_workers_that_all_die_blame_nobody_and_batches_grow_again_afterwards(home, monkeypatch):
    home.capture(*(message(f"m{number}", f"text {number}") for number in range(30)))
    assert work_with_crashes(home, monkeypatch, lambda _: True, 40) == 40
    work_with_crashes(home, monkeypatch, lambda _: False, 8)
    assert set(home.statuses().values()) == {("Indexed", None)}


def test_teams_take_turns_within_a_queue(home):
    home.capture(*(message(f"flood{number}", "hello", team="big") for number in range(50)))
    home.capture(message("a1", "hello", team="a"), message("z1", "hello", team="z"), message("z2", "hello", team="z"))
    assert taken(home, "first", Queue.HISTORY, 6) == {"a1", "z1", "z2", "flood0", "flood1", "flood2"}
    home.capture(*(message(f"z{number}", "hello", team="z") for number in (3, 4)))
    turns = [taken(home, f"lease{number}", Queue.HISTORY, 1) for number in range(4)]
    assert turns == [{"flood3"}, {"z3"}, {"flood4"}, {"z4"}]


def test_a_team_s_turn_comes_though_a_flood_fills_the_partitions_before_its_own(make_home):
    home = make_home(partition_events=10)
    home.capture(*(message(f"flood{number}", "hello", team="big") for number in range(50)), message("m", "hello"))
    for share in islice(as_the_sensors_ask(home), 2):
        home.runner.work(share)
    assert (home.texts(), home.pending) == ({"m": ["hello"]}, 40)


@pytest.mark.parametrize("pause_after", range(1, 5))
def test_a_run_overtaken_by_a_delete_does_not_bring_the_text_back(home, pause_after):
    home.ingest(doc("d", "old"))
    home.capture(doc("d", "newer", at=1))
    with leased(home.ledger, home.services.settings, RUN) as lease:
        home.ledger.work.take(lease.id, live_targets(home.services.ledger))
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
        overtake(home, doc("d", "newest", at=2))
        held[0] = False
        upsert(*arguments)

    monkeypatch.setattr(vectors, "upsert", late)
    monkeypatch.setattr("rag_ingest_dagster.locks.Lock", lambda _: Lock(lambda: held[0]))
    with pytest.raises(TransientError, match="lock was lost"):
        home.ingest(doc("d", "stale", at=1))
    assert (home.texts(), home.pending) == ({"d": ["stale"]}, 1)
    held[0] = True
    home.settle()
    assert home.texts() == {"d": ["newest"]}
    assert not audit(home.ledger, home.services.lake, vectors, home.services.graph).total


def test_a_long_document_is_written_in_turns_and_gives_way_to_a_newer_version(home, monkeypatch):
    monkeypatch.setattr("rag_ingest_dagster.indexing.steps.index._ROWS_PER_WRITE", 2)
    home.ingest(doc("d", paragraphs(7)))
    assert home.texts() == {"d": paragraphs(7).split("\n\n")}
    begin_write, turns = home.ledger.leases.begin_write, []

    def overtaken_before_the_second(*arguments):
        turns.append(arguments)
        if len(turns) == 2:
            overtake(home, doc("d", "short", at=2))
        return begin_write(*arguments)

    monkeypatch.setattr(home.ledger.leases, "begin_write", overtaken_before_the_second)
    home.ingest(doc("d", paragraphs(5, "plum"), at=1))
    assert home.texts() == {"d": ["short"]}
