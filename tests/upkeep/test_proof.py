"""The standing proof, and what the record of health keeps of it and of audits."""

import shutil
from dataclasses import replace

import pytest

from rag_ingest_dagster.domain.clock import HOUR, now
from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.domain.work import GRAPH
from rag_ingest_dagster.health.health import health
from rag_ingest_dagster.health.indexes import faults_of, proof_of
from rag_ingest_dagster.indexing.storage import live_generation
from rag_ingest_dagster.upkeep.audit import audit
from rag_ingest_dagster.upkeep.operations import repair
from rag_ingest_dagster.upkeep.proof import prove
from tests.support.events import channel, deleted, doc, message
from tests.support.home import STEPS


def states(home):
    found = health(home.services, only=["milvus_matches_ledger", "graph_matches_ledger"])
    return tuple((each.state, each.value) for each in found)


CLEAN = (("ok", 0), ("ok", 0))


def test_rows_deleted_anywhere_show_in_one_sample_and_a_pass_reads_everything_within_its_budget(make_home, monkeypatch):
    home = make_home(proof_chunks=20, chunk_tokens=16)
    long = " ".join(f"Sentence {n} is about pears and plums." for n in range(60))
    home.ingest(doc("long", long), *(message(f"m{n}", f"pear {n}") for n in range(49)))
    live, vectors, fetched = home.ledger.generations.live(), home.services.vectors, []
    assert states(home) == (("unknown", None), ("unknown", None))
    fetch = vectors.fetch
    monkeypatch.setattr(vectors, "fetch", lambda generation, ids: fetched.extend(ids) or fetch(generation, ids))

    while not (proof := proof_of(home.ledger, "milvus")).passed_at:
        before = len(fetched)
        prove(home.services)
        assert 0 < len(fetched) - before <= 20
    assert (proof.verified, proof.documents, states(home)) == (50, 50, CLEAN)
    messages = [chunk for chunk in home.chunks() if chunk.source_id != "long"]
    assert {chunk.chunk_id for chunk in messages} < set(fetched)

    vectors.delete(live, [chunk.chunk_id for chunk in messages[:30]])
    prove(home.services)
    assert states(home) == (("failed", 30), ("ok", 0))
    repair(home.runner)
    assert states(home) == CLEAN


def test_a_sample_of_an_empty_index_is_no_pass(home):
    live_generation(home.services)
    prove(home.services)
    proof = proof_of(home.ledger, "milvus")
    assert (bool(proof.sampled_at), proof.passed_at) == (True, None)


def test_damage_stays_through_new_traffic_and_age_until_a_clean_look(home):
    home.ingest(doc("altered", "apples"), doc("deleted", "pears"))
    live, vectors = home.ledger.generations.live(), home.services.vectors
    rows = {row.chunk.source_id: row for row in vectors.fetch(live, [chunk.chunk_id for chunk in home.chunks()])}
    nodes = home.services.graph.read([rows["deleted"].chunk.key])
    home.ingest(deleted("doc", "deleted", at=5))
    vectors.upsert(live, [replace(rows["altered"].chunk, visibility="internal")], rows["altered"].vector[None])
    vectors.upsert(live, [rows["deleted"].chunk], rows["deleted"].vector[None])
    home.services.graph.write(list(nodes.values()))

    prove(home.services)
    assert faults_of(home.ledger, "milvus") == {"missing": 0, "stale": 1, "orphaned": 1}
    assert faults_of(home.ledger, "graph") == {"missing": 0, "stale": 0, "orphaned": 1}
    home.ingest(message("new", "plums"))
    home.ledger.health.note_proof(live.name, sampled_at=now() - HOUR)
    assert states(home) == (("failed", 2), ("failed", 1))

    vectors.upsert(live, [rows["altered"].chunk], rows["altered"].vector[None])
    vectors.delete(live, [rows["deleted"].chunk.chunk_id])
    home.services.graph.write([], list(nodes))
    prove(home.services)
    assert states(home) == CLEAN
    home.ledger.health.note_proof(GRAPH, sampled_at=now() - HOUR)
    assert states(home) == (("ok", 0), ("unknown", None))


def test_a_lost_graph_is_counted_once_by_an_audit_and_the_samples(home):
    home.ingest(*(doc(f"d{n}", "apples") for n in range(3)))
    home.services.graph.close()
    shutil.rmtree(home.settings.home / "graph")
    audit(home.ledger, home.services.lake, home.services.vectors, home.services.graph)
    home.ingest(message("m", "pears"))
    prove(home.services)
    assert states(home) == (("ok", 0), ("failed", 3))
    repair(home.runner)
    assert states(home) == CLEAN


def test_work_in_flight_raises_no_alarm_at_any_step(home):
    home.ingest(channel("created", "c", name="old"), *(message(f"m{n}", f"pear {n}", channel_id="c") for n in range(6)))
    home.ingest(doc("edited", "one"), doc("deleted", "two"), doc("narrowed", "three"))
    home.capture(
        channel("updated", "c", name="new", at=5), doc("edited", "four", at=5), deleted("doc", "deleted", at=5)
    )
    home.capture(doc("narrowed", "three", visibility="confidential", at=5), doc("fresh", "five"))
    for done in range(len(STEPS) + 1):
        if done:
            home.run(*STEPS[:done])
        prove(home.services)
        assert states(home) == CLEAN
        assert not audit(home.ledger, home.services.lake, home.services.vectors, home.services.graph).total
    assert (home.pending, proof_of(home.ledger, "graph").verified) == (0, 10)


@pytest.mark.parametrize("meanwhile", ["marked", "written"])
def test_a_document_that_changes_under_the_comparison_raises_no_alarm(home, monkeypatch, meanwhile):
    home.ingest(doc("d", "one"))
    fetch, versions = home.services.vectors.fetch, iter([deleted("doc", "d", at=5)])

    def overtaken(generation, ids):
        for version in versions:
            home.capture(version)
            home.settle() if meanwhile == "written" else home.run(*STEPS[:2])
        return fetch(generation, ids)

    monkeypatch.setattr(home.services.vectors, "fetch", overtaken)
    prove(home.services)
    assert (next(versions, None), states(home)) == (None, CLEAN)


def test_a_store_that_is_away_is_unknown_and_the_other_is_still_sampled(home, monkeypatch):
    def away(_):
        raise TransientError("Milvus does not answer")

    home.ingest(doc("d", "one"))
    prove(home.services)
    monkeypatch.setattr(home.services.vectors._connection, "run", away)
    prove(home.services)
    assert states(home) == (("unknown", None), ("ok", 0))
