"""Damage done behind the product's back is named by the audit, and mended by the repair."""

from dataclasses import replace

import numpy as np
from pymilvus import MilvusClient

from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.indexing.steps.embed import embed
from rag_ingest_dagster.indexing.steps.normalize.step import normalize
from rag_ingest_dagster.upkeep.audit import audit
from rag_ingest_dagster.upkeep.operations import repair
from tests.support.events import deleted, doc, paragraphs


def named(report):
    return sorted((each.store, each.fault, each.key and each.key.source_id) for each in report.findings)


def test_rows_deleted_altered_and_added_in_milvus(home):
    names = ["deleted", "reworded", "published", "moved", "revectored", "sound"]
    home.ingest(*(doc(name, f"about {name}", visibility="team") for name in names), doc("removed", "x"))
    removed = next(chunk for chunk in home.chunks() if chunk.source_id == "removed")
    home.ingest(deleted("doc", "removed", at=1))
    before, live = home.chunks(), home.ledger.generations.live()
    ids = {chunk.source_id: chunk.chunk_id for chunk in before}
    client = MilvusClient(home.options["milvus_uri"])
    theirs = f"{home.settings.milvus_alias}_theirs"
    client.create_collection(theirs, dimension=2)
    client.insert(theirs, [{"id": 1, "vector": [1.0, 0.0]}])

    def alter(name, **changes):
        (row,) = client.query(live.name, f'chunk_id == "{ids[name]}"', ["*"])
        row.pop("sparse", None)
        client.upsert(live.name, [dict(row) | changes])

    client.delete(live.name, ids=[ids["deleted"]])
    alter("reworded", text="something else")
    alter("published", visibility="public")
    alter("moved", team_id="rival")
    alter("revectored", embedding=[1.0] + [0.0] * 63)
    alter("sound", chunk_id="a copy")
    alter("sound", chunk_id=DocumentKey("orchard", "doc", "sound").chunk_id(1), chunk_index=1)
    home.services.vectors.upsert(live, [removed], np.ones((1, 64), dtype=np.float32) / 8)
    found, left = repair(home.runner)
    assert named(found) == sorted(
        [
            ("milvus", "missing", "deleted"),
            *(("milvus", "stale", name) for name in ("reworded", "published", "moved", "revectored")),
            *(("milvus", "orphaned", name) for name in ("sound", "sound", "removed")),
        ]
    )
    assert (left.total, home.chunks(), home.chunks("rival")) == (0, before, [])
    assert len(client.query(theirs, "id == 1", consistency_level="Strong")) == 1
    client.close()


def test_nodes_deleted_altered_and_added_in_the_graph(home):
    home.ingest(
        *(doc(name, "text", tags=["kept"], user_id="u") for name in ("deleted", "unlinked", "published", "sound"))
    )
    before, graph = home.edges(), home.services.graph
    stored = {key.source_id: subgraph for key, subgraph in graph.read([chunk.key for chunk in home.chunks()]).items()}
    graph.write(
        [
            replace(stored["unlinked"], edges=frozenset()),
            replace(stored["published"], visibility="team"),
            replace(stored["sound"], key=DocumentKey("orchard", "doc", "added"), edges=frozenset()),
        ],
        [stored["deleted"].key],
    )
    assert audit(home.ledger, home.services.lake, home.services.vectors, graph).counts == {
        "missing": 1,
        "stale": 2,
        "orphaned": 1,
    }
    found, left = repair(home.runner)
    faults = {"deleted": "missing", "unlinked": "stale", "published": "stale", "added": "orphaned"}
    assert named(found) == sorted(("graph", fault, name) for name, fault in faults.items())
    assert (left.total, home.edges()) == (0, before)


def test_a_dropped_collection_is_all_missing_and_comes_back(home):
    home.ingest(doc("d", paragraphs(3)))
    home.services.vectors.drop(home.ledger.generations.live().name)
    found, left = repair(home.runner)
    assert (found.counts, left.total, len(home.chunks())) == ({"missing": 3}, 0, 3)


def test_work_in_flight_is_no_damage(home):
    home.ingest(doc("shrinks", paragraphs(3)), doc("goes", "text"))
    home.capture(doc("shrinks", "short", at=1), deleted("doc", "goes", at=1), doc("comes", "text"))
    for step in (normalize, embed):
        assert not audit(home.ledger, home.services.lake, home.services.vectors, home.services.graph).total
        home.run(step)
    assert (audit(home.ledger, home.services.lake, home.services.vectors, home.services.graph).total, home.pending) == (
        0,
        2,
    )
