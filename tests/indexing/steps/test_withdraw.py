"""Taking away waits for no embedder, no extractor and no backlog."""

from contextlib import contextmanager, suppress
from unittest.mock import patch

import pytest

from rag_ingest_dagster.domain.errors import IngestError, SuspectInputError, TransientError
from rag_ingest_dagster.domain.work import FOLD, Queue
from rag_ingest_dagster.engine.batch import Batch
from rag_ingest_dagster.engine.leases import RUN, leased
from rag_ingest_dagster.indexing.steps.normalize.step import normalize
from rag_ingest_dagster.upkeep import erase, purge
from rag_ingest_dagster.upkeep.audit import audit
from tests.support.events import TEAM, deleted, doc, edit, message, paragraphs, uploaded


@contextmanager
def without_a_model(home):
    """Not even its tokenizer."""
    with patch.object(home.services, "embedder", side_effect=TransientError("the model is away")):
        yield


def removals(home):
    home.runner.drain([Queue.REMOVALS])


def rows(home):
    return {(chunk.source_id, chunk.text, chunk.visibility) for chunk in home.chunks()}


def test_a_command_s_run_that_fails_for_want_of_a_model_has_still_deleted_and_narrowed(make_home):
    home = make_home(partition_events=2)
    home.ingest(doc("gone", "old", tags=["plum"]), doc("hidden", "old", tags=["pear"]), doc("off", "old"))
    events = [doc("new", "fresh"), deleted("doc", "gone", at=1), doc("off", "other", at=1, indexed=False)]
    captured = home.capture(*events, doc("hidden", "new text", at=1, visibility="confidential", tags=["pear"]))
    with without_a_model(home), pytest.raises(IngestError, match="away"), home.runner.working("test") as lease:
        home.runner.finish(lease, captured.subjects)
    assert rows(home) == {("hidden", "", "confidential")}
    assert home.edges() == {(("Doc", name), "BELONGS_TO", ("MicroDAO", TEAM)) for name in ("hidden", "new")}
    assert (home.statuses()["gone"][0], home.statuses()["off"][0]) == ("Deleted", "Skipped")
    home.settle()
    assert (rows(home), audit(home.ledger, home.services.lake, home.services.vectors, home.services.graph).total) == (
        {("hidden", "", "confidential"), ("new", "fresh", "public")},
        0,
    )


@pytest.mark.parametrize("folded_first", [False, True])
@pytest.mark.parametrize(
    ("events", "meanwhile", "at_last"),
    [
        ([doc("d", "new", at=1, visibility="team")], {("d", "old", "team")}, "team"),
        ([deleted("doc", "d", at=1), doc("d", "new", at=2)], set(), "public"),
        ([doc("d", "x", at=1, indexed=False), doc("d", "new", at=2, indexed=True)], set(), "public"),
        ([deleted("doc", "d", at=-1), doc("d", "new", at=2)], {("d", "old", "public")}, "public"),
    ],
)
def test_old_rows_are_narrowed_or_removed_while_the_new_text_waits(home, events, meanwhile, at_last, folded_first):
    home.ingest(doc("d", "old"))
    home.capture(*events)
    with patch.object(home.embedder, "embed_documents", side_effect=TransientError("away")):
        if folded_first:
            with leased(home.ledger, home.services.settings, RUN) as lease:
                home.ledger.work.take(lease.id, [FOLD])
                normalize(Batch(home.services, lease))
        removals(home)
    assert rows(home) == meanwhile
    home.settle()
    assert (rows(home), audit(home.ledger, home.services.lake, home.services.vectors, home.services.graph).total) == (
        {("d", "new", at_last)},
        0,
    )


def test_a_file_is_narrowed_before_its_new_bytes_are_read_and_goes_with_its_message(home):
    for name in ("a", "b", "c"):
        home.put(f"{TEAM}/{name}.txt", f"text {name}")
    attached = [{"file_id": "c", "storage_key": f"{TEAM}/c.txt"}]
    home.ingest(uploaded("a", f"{TEAM}/a.txt"), message("m", "see", attachments=attached))
    home.capture(uploaded("a", f"{TEAM}/b.txt", at=1, visibility="team"), deleted("message", "m", at=1))
    with without_a_model(home), patch.object(home.services.extraction, "extract", side_effect=AssertionError):
        removals(home)
    assert rows(home) == {("a", "text a", "team")}


def test_a_store_that_is_away_does_not_keep_the_text_in_the_other(home):
    home.ingest(doc("d", "old"))
    home.capture(deleted("doc", "d", at=1))
    with patch.object(home.services.vectors, "trim", side_effect=TransientError("away")), suppress(TransientError):
        removals(home)
    assert (home.edges(), len(rows(home))) == (set(), 1)
    home.settle()
    assert not rows(home)


def test_an_erasure_empties_the_indexes_before_it_waits_for_runs(home, monkeypatch):
    home.ingest(doc("d", "old"))
    seen = []
    monkeypatch.setattr(purge, "_wait_for_runs", lambda *_: seen.append((rows(home), home.edges())))
    erase.erase(home.services, TEAM)
    assert seen == [(set(), set())]


@pytest.mark.parametrize("error", [SuspectInputError("it answered 500"), ValueError("quince")])
def test_a_text_that_the_embedder_keeps_failing_on_fails_alone(home, error):
    home.ingest(message("m3", "before"))
    embed = home.embedder.embed_documents

    def choking(texts):
        if any("quince" in text for text in texts):
            raise error
        return embed(texts)

    with patch.object(home.embedder, "embed_documents", choking):
        home.ingest(*(message(f"m{number}", f"text {number}") for number in (0, 1, 2, 4)), edit("m3", "quince", at=1))
    status, reason = home.statuses()["m3"]
    assert (status, len(home.texts()), home.texts()["m3"]) == ("Failed", 5, ["before"])
    assert "keeps failing" in reason
    assert "quince" not in reason


@pytest.mark.parametrize("longest", [0, 100], ids=["on any text", "on any long text"])
def test_an_embedder_that_fails_whatever_the_words_blames_no_document(home, longest):
    embed = home.embedder.embed_documents

    def failing(texts):
        if any(len(text.split()) > longest for text in texts):
            raise SuspectInputError("it answered 500")
        return embed(texts)

    with patch.object(home.embedder, "embed_documents", failing), pytest.raises(TransientError, match="500"):
        home.ingest(doc("long", paragraphs(2)), doc("short", "text"))
    assert {status for status, _ in home.statuses().values()} == {"Pending"}
