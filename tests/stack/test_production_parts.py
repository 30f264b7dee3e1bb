"""The main job on PostgreSQL, MinIO, Neo4j and NATS together, with Milvus by URL and the real model."""

import asyncio
import json
import re
from pathlib import Path

import nats
import neo4j
import pytest

from rag_ingest_dagster.domain.readers import Reader
from rag_ingest_dagster.health.explain import explain
from rag_ingest_dagster.health.listing import list_documents
from rag_ingest_dagster.health.status import status
from rag_ingest_dagster.health.watch import Watch
from rag_ingest_dagster.settings import Settings
from rag_ingest_dagster.upkeep.audit import audit
from rag_ingest_dagster.upkeep.erase import erase
from rag_ingest_dagster.upkeep.housekeeping import keep_house
from rag_ingest_dagster.upkeep.operations import rebuild, reindex, repair, rollback
from rag_ingest_dagster.upkeep.retention import apply_rules, set_rule
from tests.support.events import channel, deleted, doc, edit, message
from tests.support.files import docx_bytes
from tests.support.stack import neo4j_settings, s3_settings

pytestmark = pytest.mark.services


def send(url, *events):
    async def run():
        client = await nats.connect(url)
        await client.jetstream().add_stream(name="APP", subjects=["message.>", "doc.>"])
        for each in events:
            await client.jetstream().publish(each["event_type"], json.dumps(each).encode())
        await client.close()

    asyncio.run(run())


def through_the_sensors(home):
    for request in [*home.tick("nats_sensor"), *home.tick("bucket_sensor")]:
        home.launch(request)


def private_channels_and_retention(home, driver):
    """Leaves the team as it found it."""
    page = (Path(__file__).parents[2] / "docs/graph.md").read_text()
    as_one_user = re.search(r"## Reading as one user.*?```cypher\n(.*?)```", page, re.S)[1]

    def in_the_graph(*joined):
        return [row[0] for row in driver.execute_query(as_one_user, team="club", joined=joined).records]

    def readers():
        reaches = {user: home.ledger.reach(Reader("club", user_id=user)) for user in ("ada", "bo", None)}
        listed = [user for user, reach in reaches.items() if list_documents(home.ledger, "club", reach=reach)]
        assert listed == [user for user in reaches if home.search("field", "club", as_user=user, context=1)]
        return listed

    club = {"team": "club"}
    home.ingest(message("sale", "We sell the field.", channel_id="c", user_id="cy", **club))
    home.capture(channel("member.added", "c", user_ids=["ada", "bo"], **club))
    home.capture(channel("updated", "c", name="board", private=True, **club))
    assert (readers(), in_the_graph(), status(home.services)["relabelling"]) == (["ada", "bo"], ["sale"], 1)
    home.ingest(
        channel("member.removed", "c", user_id="bo", **club), edit("sale", "A field.", user_id="ada", at=1, **club)
    )
    assert (readers(), in_the_graph(), in_the_graph("c")) == (["ada"], [], ["sale"])
    assert driver.execute_query("MATCH (c:Channel {team_id: 'club'}) RETURN c.name").records[0][0] == "board"
    assert (erase(home.services, "club", user_id="ada", created_only=True), readers()) == (0, [])
    set_rule(home.ledger, home.services.lake, "club", "c", 1)
    assert (apply_rules(home.services), home.chunks("club"), home.edges("club")) == (1, [], set())


def test_from_events_to_search_and_through_every_operation(
    make_home, tmp_path, postgres_server, minio_server, neo4j_server, nats_url
):
    home = make_home(
        ledger_url=postgres_server.new_database(),
        lake_url=f"s3://{minio_server.new_bucket()}/lake",
        bucket_url=f"s3://{minio_server.new_bucket()}",
        bucket_visibility="public",
        bucket_scan_seconds=0.01,
        nats_url=nats_url,
        nats_streams="APP",
        embed_model=Settings.model_fields["embed_model"].default,
        **s3_settings(minio_server),
        **neo4j_settings(neo4j_server),
    )
    driver = neo4j.GraphDatabase.driver(neo4j_server.uri, auth=(neo4j_server.user, neo4j_server.password))
    driver.execute_query("CREATE (:Doc {team_id: 'orchard', doc_id: 'storage', theirs: true})")
    send(
        nats_url,
        doc("storage", "Keep apples between 0 and 2 °C.", tags=["Apples"], user_id="u1"),
        message("m", "draft", user_id="u2"),
        edit("m", "Молоді дерева поливаємо раз на тиждень.", at=1),
        doc("gone", "to be deleted"),
        deleted("doc", "gone", at=1),
        doc("bad", 5),
    )
    home.put("orchard/poda.docx", docx_bytes(["Los manzanos se podan en invierno."]))
    through_the_sensors(home)
    questions = {
        "storage": "¿A qué temperatura se guardan las manzanas?",
        "m": "How often to water young trees?",
        "poda.docx": "In which season are apple trees pruned?",
    }
    assert {name: home.search(question, mode="dense")[0] for name, question in questions.items()} == {
        name: name for name in questions
    }
    assert (("Doc", "storage"), "MENTIONS", ("Topic", "apples")) in home.edges()
    report = status(home.services)
    assert (report["pending"], report["chunks"], report["dead_letters"], report["notices"]) == (0, 3, 1, [])
    assert not any(secret in repr(report) for secret in (neo4j_server.password, minio_server.secret_key, "postgresql"))
    assert explain(home.services, "m")["documents"][0]["verdict"] == "Searchable"

    before = home.chunks(), home.edges()
    driver.execute_query(
        "MATCH (n:RagIngest {message_id: 'm', rag_installation: $id}) DETACH DELETE n",
        id=home.services.ledger.installation_id,
    )
    Watch(home.services, "test").round()
    failing = {each["name"]: each["value"] for each in status(home.services)["health"] if each["state"] == "failed"}
    assert failing == {"dead_letters": 1, "graph_matches_ledger": 1}
    found, left = repair(home.runner)
    assert (found.counts["missing"], left.total) == (1, 0)
    assert reindex(home.runner).swapped and rollback(home.runner).swapped
    keep_house(home.services)
    assert (home.chunks(), home.edges()) == before

    private_channels_and_retention(home, driver)
    assert erase(home.services, "orchard", user_id="u1") == 1
    after = home.chunks(), home.edges()
    assert sorted(home.texts()) == ["m", "poda.docx"]
    home.close()
    elsewhere = home.reopened(rebuilding=True, home=tmp_path / "elsewhere", ledger_url=postgres_server.new_database())
    rebuild(elsewhere.runner)
    assert (
        (elsewhere.chunks(), elsewhere.edges()),
        audit(
            elsewhere.services.ledger, elsewhere.services.lake, elsewhere.services.vectors, elsewhere.services.graph
        ).total,
    ) == (after, 0)
    assert len(driver.execute_query("MATCH (n:Doc {theirs: true}) WHERE NOT (n)--() DELETE n RETURN 1").records) == 1
    elsewhere.close()
    driver.close()
