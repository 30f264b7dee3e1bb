"""The celery profile's workers, each with a home of its own and a place for one run."""

import json
from contextlib import closing

import httpx
import pytest
from dagster import DagsterRunStatus, RunsFilter
from dagster._core.execution.backfill import BulkActionStatus
from sqlalchemy import delete

from rag_ingest_dagster.engine.hosts import serving_runs
from rag_ingest_dagster.health.listing import list_documents
from rag_ingest_dagster.indexing.steps.sequence import ASSETS
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.orchestration.names import PARTITIONS_NAME
from rag_ingest_dagster.settings import load_settings
from rag_ingest_dagster.stores.ledger import schema
from tests.support.events import TEAM, deleted, doc, edit, message, paragraphs
from tests.support.servers import HOST

pytestmark = pytest.mark.services

_WORKERS = ("first", "second")
_BACKFILL = """mutation($params: LaunchBackfillParams!) {
  launchPartitionBackfill(backfillParams: $params) {... on LaunchBackfillSuccess {backfillId} ... on Error {message}}
}"""
_EVENTS = [
    *(doc(f"d{n}", paragraphs(3, f"doc{n}x"), tags=[f"tag{n % 3}"], user_id=f"u{n % 2}") for n in range(10)),
    *(message(f"m{n}", f"pear number {n}", channel_id="c1") for n in range(6)),
    doc("d0", paragraphs(1, "shorter"), at=60),
    edit("m1", "a quince after all", at=60),
    deleted("doc", "d7", at=60),
    deleted("message", "m2", at=60),
]
_FILE = "<html><body><h1>The press</h1><p>Rinse it after every batch.</p></body></html>"


def test_a_backfill_outlives_a_worker(make_stack, instance_of, tmp_path):
    # The backfill is to have both places.
    settings = {"RAG_PARTITION_EVENTS": "10", "RAG_LEASE_SECONDS": "10", "RAG_LIVE": "off"}
    with make_stack(settings, COMPOSE_PROFILES="celery", RUNS_PER_WORKER="1") as stack:
        stack.prepare("nats", "minio", "redis")
        stack.start("code")
        for worker in _WORKERS:
            stack.start("worker", worker, f"--hostname=celery@{worker}")
        events, file = tmp_path / "events.jsonl", tmp_path / "press.html"
        events.write_text("\n".join(map(json.dumps, _EVENTS)))
        file.write_text(_FILE)
        stack.start("webserver")

        # One process does it all. Then both indexes and the vector cache are lost, for the backfill to restore.
        stack.command("ingest", "--events", events)
        stack.command("ingest", file, "--team", TEAM)

        def indexes():
            return stack.command("export", "--team", TEAM), stack.command("export", "--team", TEAM, "--graph")

        expected = indexes()
        assert len({chunk["source_id"] for chunk in expected[0]}) == 15
        instance = instance_of(stack)
        _lose_indexes_and_vectors()
        assert indexes() == ([], [])

        for worker in _WORKERS:
            stack.wait(worker, lambda worker=worker: stack.healthy("worker", worker))
        stack.start("daemon")
        (tmp_path / "hold").touch()
        # A sensor shows what the commands did at its first tick.
        partitions = stack.wait("the partitions", lambda: instance.get_dynamic_partitions(PARTITIONS_NAME))
        backfill = _launch_backfill(stack, partitions)
        stack.wait(
            "both to embed at once", lambda: all((tmp_path / each / "home/embedding").exists() for each in _WORKERS)
        )
        stack.kill("first")
        (tmp_path / "hold").unlink()

        stack.wait("the backfill", lambda: instance.get_backfill(backfill).status != BulkActionStatus.REQUESTED)
        assert instance.get_backfill(backfill).status == BulkActionStatus.COMPLETED_SUCCESS
        runs = instance.get_runs(RunsFilter.for_backfill(backfill))
        (killed,) = [run for run in runs if run.status != DagsterRunStatus.SUCCESS]
        assert [run.parent_run_id for run in runs if run.parent_run_id] == [killed.run_id]
        stack.wait("the last work", lambda: not stack.command("status")["pending"])
        assert indexes() == expected
        assert stack.command("audit")["findings"] == []
        events = [(run, instance.all_logs(run.run_id)) for run in instance.get_runs()]
        assert not stack.secrets_in(instance.info_str() + repr(events) + stack.logs())


def test_the_live_run_works_on_a_worker_and_gives_the_only_place_to_a_run_that_waits(make_stack, instance_of, tmp_path):
    with make_stack({}, COMPOSE_PROFILES="celery", RUNS_PER_WORKER="1") as stack:
        stack.prepare("nats", "minio", "redis")
        stack.start("code")
        stack.start("worker", "only", "--hostname=celery@only")
        stack.wait("the code location", lambda: stack.listens("code"))
        stack.start("daemon")
        instance = instance_of(stack)
        with closing(Services(load_settings(_env_file=None))) as services:

            def indexed_by(name):
                views = list_documents(services.ledger, TEAM)
                return next(
                    (each["run_id"] for each in views if (each["source_id"], each["status"]) == (name, "Indexed")), None
                )

            [live] = stack.wait("the live run", lambda: serving_runs(services.ledger, services.settings.lease_seconds))
            events = tmp_path / "events.jsonl"
            events.write_text("\n".join(map(json.dumps, [message("fresh", "pear", at=None), message("old", "plum")])))
            stack.command("publish", events)
            assert stack.wait("the fresh message", lambda: indexed_by("fresh")) == live
            assert stack.wait("the run for history", lambda: indexed_by("old")) != live
        assert instance.get_run_by_id(live).status == DagsterRunStatus.SUCCESS


def _lose_indexes_and_vectors():
    with closing(Services(load_settings(_env_file=None))) as services:
        documents = [key for page in services.graph.documents() for key in page]
        services.graph.write([], removed=documents)
        services.vectors.trim(services.ledger.generations.live(), dict.fromkeys(documents, 0))
        services.ledger.database.change(delete(schema.vectors))


def _launch_backfill(stack, partitions):
    assert len(partitions) == 3
    stack.wait("the UI", lambda: stack.listens("webserver"))
    params = {"partitionNames": partitions, "assetSelection": [{"path": [asset]} for asset in ASSETS]}
    url, body = f"http://{HOST}:{stack.ports['3000']}/graphql", {"query": _BACKFILL, "variables": {"params": params}}
    answer = httpx.post(url, json=body, trust_env=False, timeout=120).json()["data"]["launchPartitionBackfill"]
    assert "backfillId" in answer, answer
    return answer["backfillId"]
