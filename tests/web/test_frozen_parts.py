"""A store or a lock that neither answers nor fails ends a request in a 503 that names it, and hurts no other."""

import socket
from contextlib import closing

import pytest

from rag_ingest_dagster.domain.deadlines import Errand, on_errand
from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.embedding.remote import FOR_SEARCH, Remote
from rag_ingest_dagster.locks import LockName, file_lock
from rag_ingest_dagster.stores.graph.ladybug_file import KEEPER
from rag_ingest_dagster.stores.ledger import Ledger
from tests.support.events import TEAM, doc
from tests.support.stack import neo4j_settings, s3_settings
from tests.web.client import eventually, found, search, upload
from tests.web.crowd import Relay


def assert_names(answer, what):
    assert (answer.status_code, "Retry-After" in answer.headers) == (503, True), answer.text
    assert what in answer.json()["detail"]


def ready(make_crowd, **settings):
    """Everything is open and warm before waits are cut short."""
    crowd = make_crowd(**settings)
    crowd.home.ingest(doc("a", "apples"), doc("b", "pears", visibility="public"))
    team = crowd.team(TEAM)
    assert "a" in found(team, "apples", expand=True)
    allow(crowd, 1)
    return crowd, team


def allow(crowd, seconds):
    vars(crowd.home.settings)["api_wait_seconds"] = seconds


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.services)])
def ledger_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/ledger.db"
    return request.getfixturevalue("postgres_server").new_database()


def test_with_milvus_frozen_and_45_searches_waiting_the_other_routes_answer(make_crowd, milvus_uri):
    crowd, team = ready(make_crowd, milvus_uri=(milvus := Relay(milvus_uri)))
    milvus.freeze()
    allow(crowd, 50)
    waiting = crowd.at_once(45, lambda: search(team, "apples"))
    eventually(lambda: [counts[TEAM] for counts in crowd.gate.lanes.searches.in_flight()] == [8, 37])
    assert {team.get(path).status_code for path in ("/me", "/documents", "/summary", "/docs")} == {200}
    assert team.post("/ingest/one", json=doc("c", "plums")).status_code == 202
    assert team.delete("/documents/b").status_code == 202
    milvus.thaw()
    assert {each.result().status_code for each in waiting} == {200}

    milvus.freeze()
    allow(crowd, 1)
    for each in crowd.at_once(20, lambda: search(team, "apples")):
        assert_names(each.result(), "Milvus")


def test_a_frozen_holder_of_the_capture_lock_ends_posts_in_503_and_health_tells(make_crowd, ledger_url):
    crowd, team = ready(make_crowd, ledger_url=ledger_url)
    with closing(Ledger(ledger_url)) as other, other.lock(LockName.CAPTURE):
        posts = crowd.at_once(6, lambda: team.post("/ingest/one", json=doc("c", "plums")))
        posts += crowd.at_once(1, lambda: upload(team, "d.txt", "figs"))
        for each in [*posts, *crowd.at_once(1, lambda: team.delete("/documents/b"))]:
            assert_names(each.result(), "the capture lock")
        allow(crowd, 30)
        assert "a" in found(team, "apples")
        allow(crowd, 1)
        health = crowd.nobody.get("/health")
        assert (health.status_code, health.json()["down"]) == (503, ["capture_lock"])
    allow(crowd, 30)
    assert team.post("/ingest/one", json=doc("c", "plums")).json()["outcome"] == "accepted"
    assert crowd.nobody.get("/health").status_code == 200


def test_health_tells_of_the_capture_lock_with_no_post_waiting(make_crowd):
    crowd, _ = ready(make_crowd)
    with crowd.home.ledger.lock(LockName.CAPTURE):
        eventually(lambda: crowd.nobody.get("/health").json().get("down") == ["capture_lock"], 30)


def test_a_frozen_writer_of_the_ledger_ends_posts_in_503(make_crowd, ledger_url):
    crowd, team = ready(make_crowd, ledger_url=ledger_url)
    with closing(Ledger(ledger_url)) as other:
        for writer in (other, crowd.home.ledger):
            with writer.write():
                assert_names(team.post("/ingest/one", json=doc("c", "plums")), "the ledger")
                assert team.get("/summary").status_code == 200
                eventually(lambda: crowd.gate.lanes.events.in_flight() == ({}, {}), 30)
    allow(crowd, 30)
    assert team.post("/ingest/one", json=doc("c", "plums")).status_code == 202
    crowd.home.settle()
    assert crowd.home.texts()["c"] == ["plums"]


def test_a_frozen_holder_of_the_embedded_graph(make_crowd):
    crowd, team = ready(make_crowd)
    KEEPER.let_go()
    with file_lock(crowd.home.settings.home / "graph" / "graph.lbug.lock"):
        assert_names(team.get("/neighbours/a"), "the graph")
        eventually(lambda: crowd.gate.lanes.looks.in_flight() == ({}, {}), 30)


def test_an_embedder_that_never_returns(make_crowd, monkeypatch):
    crowd, team = ready(make_crowd)
    embed = crowd.home.embedder.embed_queries
    monkeypatch.setattr(crowd.home.embedder, "embed_queries", lambda texts: crowd.released.wait(120) and embed(texts))
    assert_names(search(team, "apples"), "the embedder")
    allow(crowd, 30)
    assert found(team, "apples", mode="keyword") == {"a"}


def test_a_frozen_endpoint_is_asked_once_within_a_request_so_that_keywords_can_answer():
    with socket.create_server(("127.0.0.1", 0)) as silent, on_errand(Errand(0.2)):
        remote = Remote("RAG_EMBED", f"http://127.0.0.1:{silent.getsockname()[1]}", None, None, 1)
        with pytest.raises(TransientError, match="RAG_EMBED_URL"):
            remote.post("/embeddings", {}, FOR_SEARCH)
        silent.accept()[0].close()
        silent.setblocking(False)
        with pytest.raises(BlockingIOError):
            silent.accept()


@pytest.mark.services
def test_a_frozen_postgresql(make_crowd, postgres_server):
    crowd, team = ready(make_crowd, ledger_url=(ledger := Relay(postgres_server.new_database())))
    ledger.freeze()
    for each in crowd.at_once(20, lambda: team.get("/summary")):
        assert_names(each.result(), "the ledger")
    ledger.thaw()
    allow(crowd, 30)
    assert team.get("/summary").status_code == 200


@pytest.mark.services
def test_a_frozen_neo4j(make_crowd, neo4j_server):
    _, team = ready(make_crowd, **neo4j_settings(neo4j_server) | {"neo4j_uri": (graph := Relay(neo4j_server.uri))})
    graph.freeze()
    assert_names(team.get("/neighbours/a"), "Neo4j")


@pytest.mark.services
def test_a_frozen_s3(make_crowd, minio_server):
    settings = s3_settings(minio_server)
    lake = f"s3://{minio_server.new_bucket()}/lake"
    _, team = ready(make_crowd, **settings | {"s3_endpoint": (s3 := Relay(settings["s3_endpoint"])), "lake_url": lake})
    s3.freeze()
    assert_names(team.post("/ingest/one", json=doc("c", "plums")), lake)


def test_a_frozen_nats_holds_up_no_post_and_no_search(make_crowd, nats_url):
    crowd, team = ready(make_crowd, nats_url=(nats := Relay(nats_url)))
    nats.freeze()
    allow(crowd, 30)
    assert team.post("/ingest/one", json=doc("c", "plums")).status_code == 202
    assert "a" in found(team, "apples")
    assert crowd.nobody.get("/health").json()["down"] == ["nats"]
