"""The rules of the fold, seen in the stores."""

import json

import pytest

from rag_ingest_dagster.capture.reading import EventReader
from rag_ingest_dagster.domain.errors import TerminalError, TransientError
from rag_ingest_dagster.health.explain import explain
from rag_ingest_dagster.indexing.steps.normalize.step import normalize
from rag_ingest_dagster.upkeep.audit import audit
from rag_ingest_dagster.upkeep.dead_letters import retry
from tests.support.events import MORNING, deleted, doc, edit, event, message, paragraphs
from tests.support.letters import list_dead_letters


def test_a_message_and_a_doc_reach_both_stores_with_their_fields(home):
    home.ingest(
        message("m", "ripe #Pears", user_id="u", agent_id="a", channel_id="c", tags=["Harvest"], attachments=["f"]),
        doc("d", "cold room", title="Storage", url="https://example.org/d", doc_type="wiki", project_id="p"),
    )
    page, said = home.chunks()
    assert (said.source_type, said.source_ref, said.tags, said.created_at) == (
        "message",
        "m#0",
        ["Harvest", "chat"],
        MORNING,
    )
    assert (said.user_id, said.agent_id, said.channel_id, said.project_id) == ("u", "a", "c", None)
    assert (page.source_type, page.title, page.url, page.tags) == ("wiki", "Storage", "https://example.org/d", ["wiki"])
    team, m, d = ("MicroDAO", "orchard"), ("Message", "m"), ("Doc", "d")
    assert home.edges() == {
        (m, "BELONGS_TO", team),
        (m, "BELONGS_TO", ("Channel", "c")),
        (m, "MENTIONS", ("Topic", "harvest")),
        (m, "MENTIONS", ("Topic", "pears")),
        (("User", "u"), "AUTHORED", m),
        (("Agent", "a"), "AUTHORED", m),
        (("File", "f"), "ATTACHED_TO", m),
        (d, "BELONGS_TO", team),
        (d, "ABOUT", ("Entity", "storage")),
        (d, "LOCATED_AT", ("Link", "https://example.org/d")),
        (d, "BELONGS_TO", ("Project", "p")),
    }


def test_ties_go_to_a_delete_and_then_to_the_later_line(home):
    home.ingest(deleted("doc", "gone"), doc("gone", "text"), doc("tied", "first"), doc("tied", "second"))
    home.ingest(doc("tied", "first"))
    assert home.texts() == {"tied": ["second"]}


def test_only_a_newer_upsert_undoes_a_delete(home):
    home.ingest(doc("d", "one"), deleted("doc", "d", at=5))
    home.ingest(doc("d", "late", at=4))
    assert (home.texts(), home.edges(), home.statuses()) == ({}, set(), {"d": ("Deleted", None)})
    home.ingest(doc("d", "back", at=6))
    assert home.texts() == {"d": ["back"]}


def test_an_edit_cannot_publish_a_message_by_omission(home):
    home.ingest(edit("early", "edited #secret", at=1), message("kept", "one", visibility="Confidential", tags=["t"]))
    home.ingest(edit("kept", "two #secret", at=1))
    assert [(each.visibility, each.text, each.tags) for each in home.chunks()] == [("confidential", "", [])] * 2
    assert not any(relation == "MENTIONS" for _, relation, _ in home.edges())
    assert home.search("edited") == []
    assert home.search("edited", visibilities=("confidential",))[0] == "early"
    home.ingest(message("early", "original"))
    assert home.search("edited") == ["early"]


def test_empty_and_unindexed_versions_have_no_chunks(home):
    home.ingest(doc("emptied", "text"), message("hidden", "text"))
    home.ingest(doc("emptied", " \n", at=1), edit("hidden", "text", at=1, indexed=False), edit("hidden", "more", at=2))
    assert home.texts() == {}
    assert home.statuses() == {"emptied": ("Skipped", "empty-text"), "hidden": ("Skipped", "not-indexed")}


def test_only_new_text_is_embedded(home):
    assert home.ingest(doc("a", paragraphs(3)))["chunks_embedded"] == 3
    counts = home.ingest(doc("copy", paragraphs(3), team="other"), doc("a", paragraphs(4), at=1))
    assert (counts["chunks_embedded"], counts["chunks_written"]) == (1, 7)
    assert home.capture(doc("a", paragraphs(3))).counts["duplicate"] == 1
    assert not home.pending


def test_odd_ids_affect_their_own_document_alone(home):
    ids = ['a" or "1"=="1', "a\\", "a:0", "a\nb", "🍐", "a%", "a_", "a", "') DETACH DELETE n //"]
    home.ingest(*(doc(name, f"text {number}", team=name) for number, name in enumerate(ids)))
    home.ingest(*(doc(name, "text") for name in ids))
    home.ingest(*(deleted("doc", name, at=1) for name in ids[::2]))
    assert sorted(home.texts()) == sorted(ids[1::2])
    assert all(home.texts(name) == {name: [f"text {number}"]} for number, name in enumerate(ids))
    assert not audit(home.ledger, home.services.lake, home.services.vectors, home.services.graph).total


def test_a_dead_letter_keeps_its_bytes_and_hurts_no_neighbour(home):
    bad = b'{"event_type": "doc.upsert", "x": "\xff"}'
    counts = home.capture(doc("before", "a"), bad, event("reaction.added"), bad, doc("after", "b")).counts
    home.settle()
    assert +counts == {"version": 2, "dead-letter": 1, "ignored": 1, "duplicate": 1}
    (letter,) = list_dead_letters(home.ledger)
    assert EventReader(home.services.lake, home.services.ledger.journal).event(int(letter["id"])).raw.body == bad
    assert sorted(home.texts()) == ["after", "before"]


def test_a_retry_accepts_what_a_raised_limit_allows(make_home):
    home = make_home(max_tags=1)
    home.ingest(doc("d", "text", tags=["a", "b"]), b"broken")
    home = home.reopened(max_tags=2)
    retry(home.services, home.ledger.dead_letters.newest(), "test")
    home.settle()
    assert home.texts() == {"d": ["text"]}
    assert [letter["reason"][:11] for letter in list_dead_letters(home.ledger)] == ["broken JSON"]


def test_a_lowered_limit_never_brings_older_text_back(make_home):
    home = make_home()
    home.ingest(doc("d", "old"), doc("d", "new", at=1, tags=["a", "b"]))
    home = home.reopened(max_tags=1)
    home.run(rerun=True)
    assert (home.texts(), list_dead_letters(home.ledger)) == ({"d": ["new"]}, [])


@pytest.mark.parametrize("part", ["embedder", "vectors", "graph"])
def test_a_refused_version_fails_alone_and_can_only_narrow_access(home, monkeypatch, part):
    home.ingest(doc("widened", "old", visibility="team"), doc("narrowed", "old"))
    owner, method = {
        "embedder": (home.embedder, "embed_documents"),
        "vectors": (home.services.vectors, "upsert"),
        "graph": (home.services.graph, "write"),
    }[part]
    original = getattr(owner, method)

    def refusing(*arguments):
        if "poison" in repr(arguments):
            raise TerminalError("refused")
        return original(*arguments)

    monkeypatch.setattr(owner, method, refusing)
    home.ingest(
        doc("widened", "#poison", at=1, visibility="public"),
        doc("narrowed", "#poison", at=1, visibility="team"),
        *(doc(f"good{number}", "fine") for number in range(5)),
    )
    kept = {chunk.source_id: (chunk.text, chunk.visibility) for chunk in home.chunks()}
    assert (kept["widened"], kept["narrowed"], len(kept)) == (("old", "team"), ("old", "team"), 7)
    assert home.statuses()["widened"] == ("Failed", "refused")
    assert not audit(home.ledger, home.services.lake, home.services.vectors, home.services.graph).total
    monkeypatch.undo()
    retry(home.services, home.ledger.dead_letters.newest(), "test")
    home.settle()
    assert home.texts()["widened"] == ["#poison"]


def test_with_a_store_away_events_wait_and_nobody_is_blamed(home, monkeypatch):
    home.ingest(doc("d", "old"))

    def away(*_):
        raise TransientError("Milvus is away")

    monkeypatch.setattr(home.services.vectors, "upsert", away)
    with pytest.raises(TransientError):
        home.ingest(doc("d", "new", at=1))
    assert (home.statuses(), home.texts()) == ({"d": ("Pending", "Milvus is away")}, {"d": ["old"]})
    monkeypatch.undo()
    assert home.settle()["chunks_embedded"] == 0
    assert (home.statuses(), home.texts()) == ({"d": ("Indexed", None)}, {"d": ["new"]})


def test_a_lost_collection_is_filled_again(home):
    home.ingest(doc("first", "one"))
    home.services.vectors.drop(home.ledger.generations.live().name)
    home.ingest(doc("second", "two"))
    assert sorted(home.texts()) == ["first", "second"]


def test_each_outcome_is_recorded_and_logged_once_and_holds_no_text(home):
    home.capture(doc("d", "quince " + paragraphs(2), title="quince"))
    home.run(normalize)
    assert not home.ledger.outbox.oldest(5)
    home.settle()
    home.run(rerun=True)
    (outcome,) = home.ledger.outbox.oldest(5)
    assert (outcome.subject, outcome.body["source_id"], outcome.body["chunks_count"]) == (
        "rag.document.indexed",
        "d",
        2,
    )
    log = home.settings.log_file.read_text()
    (line,) = [line for line in map(json.loads, log.splitlines()) if line["event"] == "event_ingested"]
    assert (line["team_id"], line["event_type"], line["chunks_count"]) == ("orchard", "doc.upsert", 2)
    assert "quince" not in log + json.dumps(outcome.body)


def test_explain_gives_the_fate_of_each_event(home):
    first = doc("d", "one", event_id="e1")
    home.ingest(first, first, doc("d", "two", at=1, event_id="e2"), doc("d", 5, at=2), doc("never", 5))
    (found,) = explain(home.services, "e1")["documents"]
    assert [each["outcome"] for each in found["events"]] == ["superseded", "duplicate", "indexed", "dead-letter"]
    assert (found["verdict"], found["stores"]["milvus"]["chunks"], found["stores"]["graph"]["edges"]) == (
        "Searchable",
        1,
        1,
    )
    assert "text must be a string" in explain(home.services, "never")["events"][0]["reason"]
    nothing = {"id": "d", "documents": [], "events": [], "erased": False, "connections": []}
    assert explain(home.services, "d", "another") == nothing


def test_partitions_close_at_their_bound(make_home):
    home = make_home(partition_events=2)
    home.capture(*(message(str(number), "text") for number in range(5)))
    assert [key.split(".")[::2] for key in home.ledger.journal.partitions()] == [["events", f"00{n}"] for n in range(3)]
