"""Who works which queue, and what each asset shows of a worker's work."""

import subprocess
import sys
import threading

import dagster as dg
import pytest

from rag_ingest_dagster.domain.clock import now, to_iso
from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.domain.work import Queue
from rag_ingest_dagster.engine.batch import live_targets
from rag_ingest_dagster.engine.hosts import API, BUCKET_SENSOR, LIVE, NATS_SENSOR, REQUESTS, queues_of
from rag_ingest_dagster.engine.reports import take_reports
from rag_ingest_dagster.orchestration.instance import sync_partitions
from tests.support.events import TEAM, deleted, doc, event, message

URGENT, FILES = {"removals", "chat"}, {"files", "large-files", "voice-notes", "recordings"}
OTHERS = {"docs", "recovery", "history", REQUESTS}


@pytest.mark.parametrize(
    "expected",
    [
        {LIVE: URGENT, NATS_SENSOR: OTHERS, BUCKET_SENSOR: FILES, API: set()},
        {NATS_SENSOR: URGENT | OTHERS, BUCKET_SENSOR: FILES, API: set()},
        {BUCKET_SENSOR: URGENT | OTHERS | FILES, API: set()},
        {NATS_SENSOR: URGENT | OTHERS | FILES, API: set()},
        {LIVE: URGENT, API: OTHERS | FILES},
        {API: URGENT | OTHERS | FILES},
    ],
)
def test_each_queue_falls_to_the_first_of_its_hosts_whose_lease_is_alive(home, expected):
    for host in (LIVE, NATS_SENSOR, BUCKET_SENSOR, API):
        home.ledger.leases.start(host, host, 60 if host in expected else -1, "run")
    assert {host: queues_of(home.ledger, host, 30) for host in expected} == expected
    assert {*Queue, REQUESTS} == URGENT | OTHERS | FILES


def test_a_removal_is_a_run_of_its_own_that_shows_on_the_assets_whose_stores_it_wrote(home):
    home.ingest(doc("d", "pears"))
    home.capture(deleted("doc", "d", at=1))
    (partition,) = sync_partitions(home.instance, home.ledger)
    home.execute("ingest", partition_key=partition, asset_selection=[dg.AssetKey("normalized_chunks")])
    assert home.texts() == {"d": ["pears"]}

    (request,) = [each for each in home.tick("nats_sensor") if each.tags["rag/queue"] == "removals"]
    logs = home.instance.all_logs(home.launch(request).run_id)

    made = [each.asset_materialization for each in logs if each.asset_materialization]
    assert [(each.asset_key.path[0], each.metadata["documents_withdrawn"].value) for each in made] == [
        ("normalized_chunks", 1),
        ("milvus_index", 1),
        ("neo4j_graph", 1),
    ]
    assert (request.job_name, home.texts(), home.edges()) == ("withdraw", {}, set())


def test_chat_waits_for_the_removals_that_are_due(home, monkeypatch):
    monkeypatch.setattr("rag_ingest_dagster.engine.worker._REMOVALS_FIRST_SECONDS", 120)
    home.ingest(message("old", "gone"))
    home.capture(deleted("message", "old", at=1), message("new", "hello") | {"occurred_at": to_iso(now())})
    worker = home.runner
    worker._targets = live_targets(home.ledger)
    worker.look()
    (chat := threading.Thread(target=worker.drain, args=[[Queue.CHAT]], daemon=True)).start()
    chat.join(0.5)
    assert chat.is_alive()
    assert home.texts() == {"old": ["gone"]}
    worker._serve([Queue.REMOVALS])
    chat.join(60)
    assert home.texts() == {"new": ["hello"]}


def test_a_hint_is_followed_by_a_run_of_its_own_and_by_no_asset(home):
    home.put(f"{TEAM}/a.txt", "pears")
    home.capture(event("upload.complete", id="a", key=f"{TEAM}/a.txt", disk="default", size=5))
    (partition,) = sync_partitions(home.instance, home.ledger)
    captured = home.ledger.journal.last_receipt()
    home.execute("ingest", {"resources": {"batch": {"config": {"queue": "FILES"}}}}, partition_key=partition)
    assert home.ledger.journal.last_receipt() == captured

    (request,) = home.tick("bucket_sensor")
    home.launch(request)
    assert (request.job_name, list(home.texts().values())) == ("follow_hints", [["pears"]])


def test_a_command_s_work_waits_in_the_ledger_until_a_sensor_shows_it_once(home):
    for name in "ab":
        with home.runner.working("test") as lease:
            home.runner.finish(lease, home.capture(message(name, f"text {name}")).subjects)
    for _ in range(2):
        home.tick("nats_sensor")
    (record,) = home.instance.fetch_materializations(dg.AssetKey("milvus_index"), limit=9).records
    assert record.asset_materialization.metadata["chunks_written"].value == 2
    assert (len(home.instance.get_asset_keys()), home.instance.get_runs(), take_reports(home.ledger, 9)) == (5, [], {})


def test_a_command_s_step_is_tried_again_while_its_service_is_away(home, monkeypatch):
    write, faults = home.services.graph.write, [TransientError("away")] * 2

    def away_twice(*arguments):
        if faults:
            raise faults.pop()
        write(*arguments)

    monkeypatch.setattr(home.services.graph, "write", away_twice)
    with home.runner.working("test") as lease:
        home.runner.finish(lease, home.capture(message("m", "text")).subjects)
    assert (faults, home.pending) == ([], 0)


def test_the_scheduled_reindex_is_one_run_that_dagster_tries_again(home, monkeypatch):
    home.ingest(doc("d", "pears"))
    point, faults = home.services.vectors.point_alias, [TransientError("Milvus is away")]

    def away_once(generation):
        if faults and generation.name.endswith("_g2"):
            raise faults.pop()
        point(generation)

    monkeypatch.setattr(home.services.vectors, "point_alias", away_once)
    result = home.execute("reindex", {"ops": {"build_and_swap": {"config": {"keep_build": True}}}})
    assert (result.retry_attempts_for_node("build_and_swap"), len(home.instance.get_runs())) == (1, 1)
    assert home.ledger.generations.live().name.endswith("_g2")
    assert "Filling: 0 of 1" in [each.user_message for each in home.instance.all_logs(result.run_id)]


def test_a_command_and_the_api_do_not_load_dagster():
    hosts = "rag_ingest_dagster.bridge, rag_ingest_dagster.web.app, rag_ingest_dagster.upkeep.operations"
    subprocess.run([sys.executable, "-c", f"import sys, {hosts}; assert 'dagster' not in sys.modules"], check=True)
