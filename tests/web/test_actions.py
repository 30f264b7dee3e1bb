"""Reindex, promote, roll back, discard, audit and repair through the API: under the sensors, and with none."""

import threading

import dagster as dg
import pytest

from rag_ingest_dagster.domain.errors import IngestError
from rag_ingest_dagster.orchestration.names import OPERATION_TAG
from tests.indexing.generations.test_reindex import corpus, states
from tests.web.client import eventually, found, upload


def start(api, name, **body):
    return api.admin.post(f"/operations/{name}", json=body or None)


def newest(api):
    return api.admin.get("/operations").json()["latest"][0]


def ended(api):
    operation = eventually(lambda: (each := newest(api))["ended_at"] and each)
    return operation["state"], operation["outcome"]


@pytest.mark.slow
def test_a_lone_api_runs_one_at_a_time_and_goes_on_searching_and_indexing(api, monkeypatch):
    home, begun, released = api.home, threading.Event(), threading.Event()
    home.ingest(*corpus(3))
    embedder = home.services.embedder_named("fake-96")
    embed = embedder.embed_documents
    monkeypatch.setattr(embedder, "embed_documents", lambda texts: (begun.set(), released.wait(120), embed(texts))[2])
    with api.admin:
        assert [start(api, name).status_code for name in ("promote", "rollback", "discard")] == [409] * 3
        assert start(api, "reindex", resume=True).status_code == 409
        assert [start(api, "reindex", **body).status_code for body in ({"chunk_tokens": 1}, {"swop": 0})] == [422] * 2
        assert api.client(None, read_only=True).post("/operations/audit").status_code == 403
        try:
            assert start(api, "reindex", model="fake-96", swap=False).status_code == 202
            assert begun.wait(120)
            refused = start(api, "audit")
            assert (refused.status_code, "the reindex that token:" in refused.json()["detail"]) == (409, True)
            assert (newest(api)["state"], newest(api)["stage"], newest(api)["total"]) == ("running", "Filling", 3)
            upload(api.public, "new.txt", "quinces")
            eventually(lambda: found(api.public, "quinces", mode="keyword"))
        finally:
            released.set()
        assert ended(api)[0] == "succeeded"
        assert start(api, "promote", generation="another").status_code == 409
        for name, expected in (("promote", ["retired", "live"]), ("rollback", ["live", "retired"])):
            start(api, name)
            assert (ended(api)[0], [state for _, state in states(home)]) == ("succeeded", expected)
        retired = home.ledger.generations.retired()[0].name
        start(api, "discard", generation=retired)
        assert (ended(api), len(states(home))) == (("succeeded", f"{retired} is dropped"), 1)
    operations = api.admin.get("/operations").json()["latest"]
    names = ["discard", "rollback", "promote", "reindex"]
    assert [(each["name"], each["state"]) for each in operations] == [(name, "succeeded") for name in names]
    logged = [each for each in api.admin.get("/access-log").json() if each["action"] in names]
    assert [(each["action"], each["actor"]) for each in logged] == [(name, operations[0]["actor"]) for name in names]
    assert logged[-1]["details"]["model"] == "fake-96"


@pytest.fixture
def under_sensors(api):
    api.home.ingest(*corpus(3))
    # The bucket's sensor ticks quickly, and takes over from one that has no lease.
    api.home.as_if_ticking("bucket_sensor")
    return api


def asked_for(api):
    return [request for request in api.home.tick("bucket_sensor") if OPERATION_TAG in request.tags]


def test_the_sensors_launch_an_audit_and_a_repair_once_each(under_sensors):
    api, home = under_sensors, under_sensors.home
    home.services.vectors.delete(home.ledger.generations.live(), [home.chunks()[0].chunk_id])
    start(api, "audit")
    (request,) = asked_for(api)
    queued = home.instance.add_run(dg.DagsterRun("compare", tags=request.tags))
    assert (asked_for(api), newest(api)["state"], start(api, "repair").status_code) == ([], "queued", 409)
    home.instance.delete_run(queued.run_id)
    home.launch(request)
    assert (asked_for(api), ended(api)) == ([], ("failed", "Milvus: 1 missing, 0 stale, 0 orphaned"))
    assert (newest(api)["total"], "has taken" in repr(home.instance.all_logs(home.launch(request).run_id))) == (6, True)
    start(api, "repair")
    run_id = home.launch(*asked_for(api)).run_id
    assert (ended(api), newest(api)["run_id"]) == (("succeeded", "mended 1 missing, 0 stale, 0 orphaned"), run_id)
    assert len(home.chunks()) == 3


def test_a_run_that_never_begins_does_not_keep_the_next_from_starting(under_sensors):
    api, instance = under_sensors, under_sensors.home.instance
    for status, state in ((dg.DagsterRunStatus.CANCELED, "terminated"), (dg.DagsterRunStatus.FAILURE, "failed")):
        assert start(api, "reindex").status_code == 202
        (request,) = asked_for(api)
        instance.add_run(dg.DagsterRun("reindex", tags=request.tags, status=status))
        assert (asked_for(api), api.admin.get("/operations").json()["reindex"]["state"]) == ([], state)
    # One that Dagster loses is asked for again.
    assert (start(api, "reindex").status_code, len(asked_for(api)), len(asked_for(api))) == (202, 1, 1)


def test_a_request_goes_on_after_its_run_is_stopped_and_is_given_up_after_three_deaths(under_sensors, monkeypatch):
    def stopped(_):
        raise dg.DagsterExecutionInterruptedError

    api, home = under_sensors, under_sensors.home
    monkeypatch.setattr(home.services.embedder_named("fake-96"), "embed_documents", stopped)
    start(api, "reindex", model="fake-96")
    with pytest.raises(IngestError, match="told to stop"):
        home.launch(*asked_for(api))
    states = [newest(api)["state"]]
    # A process that is killed records nothing.
    monkeypatch.setattr("rag_ingest_dagster.engine.tracking.end", lambda *_: None)
    monkeypatch.setattr("rag_ingest_dagster.orchestration.jobs.is_terminated", lambda _: True)
    while requests := asked_for(api):
        with pytest.raises(IngestError):
            home.launch(*requests)
        states.append(newest(api)["state"])
    assert (states, start(api, "audit").status_code) == (["queued", "queued", "queued", "interrupted"], 202)
