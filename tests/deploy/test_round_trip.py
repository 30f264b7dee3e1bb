"""`doctor --round-trip`: it passes on real parts, finds what a plain check cannot, and leaves nothing."""

import neo4j
import pytest
from pymilvus import MilvusClient

from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.health.diagnosis import diagnose
from rag_ingest_dagster.stores.vectors.milvus import MilvusStore
from rag_ingest_dagster.upkeep.audit import audit
from rag_ingest_dagster.upkeep.round_trip import trips
from tests.support.events import message
from tests.support.fakes import FakeEmbedder
from tests.support.jetstream import on_nats
from tests.support.milvus_double import READER_TOKEN
from tests.support.servers import NatsServer
from tests.support.stack import neo4j_settings, s3_settings


def add_stream(url, subject):
    on_nats(url, lambda jetstream: jetstream.add_stream(name="APP", subjects=[subject], no_ack=subject == "*"))


def contents(home, nats_url):
    streams = on_nats(nats_url, lambda jetstream: jetstream.streams_info())
    milvus = MilvusClient(home.options["milvus_uri"])
    ours = [name for name in milvus.list_collections() if name.startswith(home.settings.milvus_alias)]
    return {
        "streams": {stream.config.name: stream.state.last_seq for stream in streams},
        "collections": {name: milvus.list_aliases(name)["aliases"] for name in ours},
        "lake": [each.key for each in home.services.lake.objects.list()],
        "bucket": list(home.services.buckets.default.list()),
        "facts": home.ledger.facts.all_stored().keys(),
        "graph": (list(home.services.graph.documents()), list(home.services.graph.strays())),
    }


def round_trip(home, *only):
    chosen = {name: trip for name, trip in trips(home.services).items() if name in only or not only}
    findings = diagnose(home.services, lambda: None, chosen)
    return {each.name.removesuffix(" round trip"): each for each in findings if each.name.endswith(" round trip")}


def states(findings):
    return {name: finding.state for name, finding in findings.items()}


@pytest.fixture
def connected(make_home, nats_url):
    add_stream(nats_url, "message.>")
    return lambda parts=None, **settings: make_home(parts, nats_url=nats_url, nats_streams="APP", **settings)


def assert_passes_and_leaves_nothing(home, nats_url):
    home.ingest(message("m1", "pears"))
    diagnose(home.services, lambda: None)
    before = contents(home, nats_url)
    assert states(round_trip(home)) == dict.fromkeys(trips(home.services), "ok")
    assert contents(home, nats_url) == before
    assert home.search("pears") == ["m1"]
    assert audit(home.ledger, home.services.lake, home.services.vectors, home.services.graph).total == 0


def test_it_passes_and_leaves_nothing(connected, nats_url):
    assert_passes_and_leaves_nothing(connected(), nats_url)


@pytest.mark.services
def test_it_passes_and_leaves_nothing_on_servers(connected, nats_url, postgres_server, minio_server, neo4j_server):
    stores = {"ledger_url": postgres_server.new_database(), "lake_url": f"s3://{minio_server.new_bucket()}/lake"}
    home = connected(**stores, **s3_settings(minio_server), **neo4j_settings(neo4j_server))
    assert_passes_and_leaves_nothing(home, nats_url)
    with neo4j.GraphDatabase.driver(neo4j_server.uri, auth=(neo4j_server.user, neo4j_server.password)) as driver:
        assert driver.execute_query("MATCH (n) WHERE n.team_id STARTS WITH 'round_trip' RETURN n").records == []


def test_services_that_answer_but_do_not_work_fail_and_nothing_is_left(connected, nats_url, monkeypatch):
    class Unordered(FakeEmbedder):
        def embed_documents(self, texts):
            return super().embed_documents(sorted(texts))

    async def refuse(*_args, **_kwargs):
        raise TransientError("no consumer")

    home = connected({"embedder": Unordered("unordered")}, milvus_token=READER_TOKEN)
    diagnose(home.services, lambda: None)
    before, lake = contents(home, nats_url), home.services.lake
    monkeypatch.setattr(lake, "get", lambda path, get=lake.get: "stale" if "round" in path else get(path))
    monkeypatch.setattr(home.services.graph, "some_with", lambda *_: [])
    monkeypatch.setattr("fcntl.flock", lambda *_: None)
    monkeypatch.setattr("rag_ingest_dagster.upkeep.round_trip._publish_and_pull", refuse)

    findings = round_trip(home)
    assert states(findings) == dict.fromkeys(trips(home.services), "failed")
    assert "privilege Upsert" in findings["milvus"].detail
    assert "same lock" in findings["ledger"].detail
    assert contents(home, nats_url) == before


def test_what_a_killed_trip_left_goes_with_the_next(connected, nats_url, monkeypatch):
    home = connected()
    with monkeypatch.context() as patch:
        patch.setattr(MilvusStore, "drop", lambda *_: None)
        round_trip(home, "milvus")
    assert len(contents(home, nats_url)["collections"]) == 2
    assert home.services.vectors.collections() == []
    assert states(round_trip(home, "milvus")) == {"milvus": "ok"}
    assert contents(home, nats_url)["collections"] == {}


def test_a_users_stream_that_would_take_the_scratch_subject_gets_no_message(make_home, nats_url):
    add_stream(nats_url, "*")
    home = make_home(nats_url=nats_url, nats_streams="APP")
    assert states(round_trip(home, "nats")) == {"nats": "warning"}
    assert contents(home, nats_url)["streams"] == {"APP": 0}


def test_credentials_that_may_only_read_streams_are_no_failure(make_home):
    denied = '{publish: {deny: ["$JS.API.STREAM.CREATE.>", "$JS.API.STREAM.DELETE.>"]}}'
    users = f"[{{user: admin, password: a}}, {{user: reader, password: r, permissions: {denied}}}]"
    with NatsServer(config=f"authorization: {{users: {users}}}") as server:
        add_stream(server.url.replace("//", "//admin:a@"), "message.>")
        home = make_home(nats_url=server.url, nats_user="reader", nats_password="r", nats_streams="APP")
        assert states(round_trip(home, "nats")) == {"nats": "warning"}
