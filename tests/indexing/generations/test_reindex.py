"""Generations: built beside the live one, checked, swapped and rolled back."""

import json
import threading

import pytest
from pymilvus import MilvusClient

from rag_ingest_dagster.domain.clock import to_micros
from rag_ingest_dagster.domain.errors import IngestError, SetupError, TerminalError, TransientError
from rag_ingest_dagster.health.status import status
from rag_ingest_dagster.indexing.generations.swap import sole_reindex
from rag_ingest_dagster.upkeep.audit import audit
from rag_ingest_dagster.upkeep.operations import promote, reindex, replay, rollback
from tests.support.events import MORNING, deleted, doc
from tests.support.milvus import count_rows

WORDS = [f"word{number}" for number in range(400)]


def corpus(count=12):
    return [doc(f"d{number}", " ".join(WORDS[number * 8 : number * 8 + 8])) for number in range(count)]


def through_alias(home):
    """What a user's own reader sees."""
    client = MilvusClient(home.options["milvus_uri"])
    rows = client.query(
        home.settings.milvus_alias, 'team_id == "orchard"', ["source_id", "text", "embedding"], limit=999
    )
    client.close()
    return {row["source_id"]: row["text"] for row in rows}, len(rows[0]["embedding"])


def states(home):
    return [(each.model.name, each.state) for each in home.ledger.generations.all()]


def test_searches_and_edits_go_on_through_a_reindex_and_a_rollback(make_home):
    home = make_home(partition_events=5)
    home.ingest(*corpus(), doc("busy", "edit 0"), doc("hidden", "secret"))
    ended, problems, edits = threading.Event(), [], [0]

    def traffic():
        try:
            while not ended.is_set():
                edits[0] += 1
                home.capture(doc("busy", f"edit {edits[0]}", at=edits[0]), deleted("doc", f"d{min(edits[0], 2)}", at=1))
                home.run()
                assert home.search(" ".join(WORDS[:8]))[0] == "d0"
                ended.wait(0.1)
        except Exception as error:
            problems.append(error)

    thread = threading.Thread(target=traffic)
    thread.start()
    try:
        change = reindex(home.runner, model="fake-96")
    finally:
        ended.set()
        thread.join()
    home.settle()
    texts, dimension = through_alias(home)
    assert (change.swapped, problems, dimension, edits[0] > 2) == (True, [], 96, True)
    assert (texts["busy"], "d1" in texts, "d2" in texts) == (f"edit {edits[0]}", False, False)
    home.ingest(deleted("doc", "d3", at=1), doc("hidden", "secret", at=1, visibility="confidential"))
    assert rollback(home.runner).swapped
    del texts["d3"]
    assert through_alias(home) == (texts | {"hidden": ""}, 64)
    assert not audit(home.ledger, home.services.lake, home.services.vectors, home.services.graph).total
    assert [row.subject for row in home.ledger.outbox.oldest(9999)].count("rag.index.swapped") == 2


def test_the_same_model_embeds_nothing_and_reads_no_bucket(make_home):
    home = make_home(partition_events=3)
    home.put("orchard/a.txt", "words from a file")
    home.capture(*corpus())
    home.scan()
    before = home.chunks(), home.edges()
    (home.settings.home / "bucket/orchard/a.txt").unlink()
    home.services.graph.write([], [chunk.key for chunk in home.chunks()])
    change = reindex(home.runner)
    assert (change.swapped, "the same chunks and vectors" in change.reason) == (True, True)
    assert (home.chunks(), home.edges()) == before
    assert (
        home.runner.counts["chunk_embeddings.chunks_embedded"],
        home.runner.counts["milvus_index.chunks_written"],
    ) == (0, 13)


def test_an_interrupted_reindex_goes_on_where_it_stopped(make_home, monkeypatch):
    home = make_home(partition_events=4)
    home.ingest(*corpus())
    upsert, calls = home.services.vectors.upsert, []

    def once(*arguments):
        if calls:
            raise SetupError("interrupted")
        calls.append(upsert(*arguments))

    with monkeypatch.context() as patched, pytest.raises(IngestError, match="interrupted"):
        patched.setattr(home.services.vectors, "upsert", once)
        reindex(home.runner, chunk_tokens=64)
    assert status(home.services)["generations"][1]["behind"] == 8
    home.runner.counts.clear()
    assert reindex(home.runner, chunk_tokens=64).generation.endswith("_g2")
    assert (home.runner.counts["milvus_index.chunks_written"], home.ledger.generations.live().chunk_tokens) == (8, 64)


@pytest.mark.parametrize("labelled", [True, False])
def test_a_worse_model_is_held_back_with_both_scores(home, tmp_path, labelled):
    home.ingest(*corpus(40))
    (tmp_path / "qrels").mkdir()
    queries = [json.dumps({"_id": f"q{number}", "text": " ".join(WORDS[number * 8 :][:5])}) for number in range(20)]
    (tmp_path / "queries.jsonl").write_text("\n".join(queries))
    (tmp_path / "qrels/test.tsv").write_text("".join(f"q{number}\td{number}\t1\n" for number in range(20)))
    gate = {"gate": tmp_path, "team_id": "orchard"} if labelled else {}
    change = reindex(home.runner, model="fake-2", **gate)
    assert (change.swapped, change.held, change.old_score - change.new_score > 0.2) == (False, True, True)
    assert f"{change.old_score:.3f} live and {change.new_score:.3f} new" in change.reason
    assert (promote(home.runner).held, through_alias(home)[1]) == (True, 64)
    assert (promote(home.runner, force=True).swapped, through_alias(home)[1]) == (True, 2)


def test_a_ready_generation_is_kept_current_and_left_alone_by_the_schedule(home):
    home.ingest(*corpus())
    change = reindex(home.runner, model="fake-96", swap=False)
    home.ingest(deleted("doc", "d0", at=1))
    ready = home.ledger.generations.named(change.generation)
    assert (change.swapped, change.held, count_rows(home.services.vectors, ready)) == (False, False, 11)
    assert not reindex(home.runner, keep_build=True).swapped
    assert promote(home.runner).generation == ready.name


def test_the_schedule_keeps_the_live_model_and_the_last_generation_of_the_one_before(home):
    home.ingest(*corpus(3))
    reindex(home.runner, model="fake-96")
    for _ in range(2):
        reindex(home.runner, keep_build=True)
    assert states(home) == [("fake-64", "retired"), ("fake-96", "retired"), ("fake-96", "live")]
    names = [generation.name for generation in home.ledger.generations.all()]
    assert sorted(home.services.vectors.collections()) == names
    assert (rollback(home.runner, names[0]).swapped, through_alias(home)[1]) == (True, 64)


def test_two_never_run_at_once(home):
    refusals = []

    def second():
        with pytest.raises(SetupError, match="another reindex") as refusal:
            reindex(home.runner)
        refusals.append(refusal)

    with sole_reindex(home.ledger):
        thread = threading.Thread(target=second)
        thread.start()
        thread.join()
    assert len(refusals) == 1


def test_changing_the_setting_alone_mixes_no_vectors(home):
    home.ingest(doc("first", "one"))
    home = home.reopened(embed_model="fake-96")
    home.ingest(doc("second", "two"))
    assert through_alias(home) == ({"first": "one", "second": "two"}, 64)
    assert "rag-ingest reindex" in status(home.services)["notices"][0]


def test_a_swap_that_cannot_move_the_alias_changes_nothing(home, monkeypatch):
    home.ingest(*corpus(3))
    ready = reindex(home.runner, swap=False).generation
    point = home.services.vectors.point_alias

    def refusing(generation):
        if generation.name == ready:
            raise TransientError("Milvus is away")
        point(generation)

    monkeypatch.setattr(home.services.vectors, "point_alias", refusing)
    with pytest.raises(TransientError):
        promote(home.runner)
    assert states(home) == [("fake-64", "live"), ("fake-64", "ready")]


def test_a_replay_rewrites_one_teams_span_of_time(home):
    home.ingest(
        doc("early", "a"), doc("within", "b", at=60), doc("late", "c", at=120), doc("within", "d", at=60, team="other")
    )
    live = home.ledger.generations.live()
    home.services.vectors.delete(live, [chunk.chunk_id for team in ("orchard", "other") for chunk in home.chunks(team)])
    start = to_micros(MORNING)
    assert replay(home.runner, "orchard", start + 30 * 10**6, start + 90 * 10**6) == 1
    assert (home.texts(), home.texts("other")) == ({"within": ["b"]}, {})


def test_a_ready_generation_that_refuses_a_document_is_held_and_the_live_one_goes_on(home, monkeypatch):
    def refusing(_):
        raise TerminalError("refused")

    home.ingest(*corpus(2))
    reindex(home.runner, model="fake-96", swap=False)
    monkeypatch.setattr(home.services.fakes["fake-96"], "embed_documents", refusing)
    home.ingest(doc("new", "text"), deleted("doc", "d0", at=1))
    assert (sorted(home.texts()), states(home)[1]) == (["d1", "new"], ("fake-96", "held"))
