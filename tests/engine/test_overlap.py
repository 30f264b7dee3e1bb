"""A command's large share is worked in slices, of which one is embedded while the next is cut."""

import threading

import pytest

from rag_ingest_dagster.domain.errors import SuspectInputError, TransientError
from rag_ingest_dagster.engine import plans
from rag_ingest_dagster.engine.batch import live_targets
from rag_ingest_dagster.engine.leases import RUN
from rag_ingest_dagster.indexing.steps.normalize.cut import Cutter
from tests.support.events import deleted, doc
from tests.support.fakes import FakeEmbedder

TEXTS = {f"d{number}": f"pear {number % 5}" for number in range(8)}


@pytest.fixture
def ingest(home, monkeypatch):
    monkeypatch.setattr(plans, "_SLICE_DOCUMENTS", 2)

    def ingested(*more, before_embedding=lambda texts: None):
        def embed(texts):
            before_embedding(texts)
            return FakeEmbedder.embed_documents(home.embedder, texts)

        monkeypatch.setattr(home.embedder, "embed_documents", embed)
        home.capture(*(doc(*each) for each in TEXTS.items()), *more)
        with home.runner.working("test") as lease:
            home.ledger.work.take(lease, live_targets(home.ledger))

    return ingested


def test_the_next_slice_is_cut_meanwhile_and_no_text_is_embedded_twice(home, ingest, monkeypatch):
    pages, cut_page, second_is_cut, overlapped = [], Cutter.cut_page, threading.Event(), []

    def cutting(cutter, page):
        cut_page(cutter, page)
        pages.append(page)
        if len(pages) == 2:
            second_is_cut.set()

    monkeypatch.setattr(Cutter, "cut_page", cutting)
    ingest(
        doc("again", "last"),
        doc("b", "last"),
        doc("c", "last"),
        before_embedding=lambda _: overlapped.append(second_is_cut.wait(20)),
    )
    assert set(overlapped) == {True}
    assert home.texts() == {name: [text] for name, text in (TEXTS | dict.fromkeys(["again", "b", "c"], "last")).items()}
    assert sorted(home.embedder.embedded) == sorted({*TEXTS.values(), "last"})
    assert home.runner.counts["milvus_index.chunks_written"] == 11


def test_a_text_that_the_model_refuses_fails_alone(home, ingest):
    def refuse(texts):
        if "pear 3" in texts:
            raise SuspectInputError("no")

    ingest(before_embedding=refuse)
    assert set(TEXTS) - set(home.texts()) == {"d3"}
    assert home.ledger.documents.named("d3")[0].outcome == "Failed"


def test_without_the_model_a_removal_is_done_and_the_rest_waits(home, ingest):
    def away(_):
        raise TransientError("away")

    home.ingest(doc("old", "apples"))
    with pytest.raises(TransientError, match="away"):
        ingest(deleted("doc", "old", at=1), before_embedding=away)
    assert (home.texts(), home.ledger.work.backlog(live_targets(home.ledger)).documents) == ({}, len(TEXTS))
    ingest()
    assert set(home.texts()) == set(TEXTS)


def test_an_interruption_ends_both_slices_leases(home, ingest, monkeypatch):
    calls = iter([Cutter.cut_page])

    def cutting(*given):
        for cut_page in calls:
            return cut_page(*given)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Cutter, "cut_page", cutting)
        ingest()
    assert not home.ledger.leases.of_purpose(RUN)
    ingest()
    assert set(home.texts()) == set(TEXTS)
