"""The pages Connections, Dead letters and Generations in Chromium, as an operator uses them."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from rag_ingest_dagster.domain.clock import HOUR, now
from rag_ingest_dagster.domain.connections import Connection
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.engine import tracking
from rag_ingest_dagster.upkeep import operations
from rag_ingest_dagster.web.background import hosted
from tests.indexing.generations.test_reindex import corpus, states
from tests.support.events import TEAM, doc, uploaded
from tests.web.browser import INDEXING_MILLISECONDS, MARKUP, PHONE, fits, go
from tests.web.test_dead_letters import broken

pytestmark = pytest.mark.services


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def confirm(page, within, name, verb=None):
    press(within, name)
    press(page.get_by_role("dialog"), verb or name)


def test_a_low_window_shows_the_way_to_sign_out(page, site):
    site.open(page, "connections")
    for height in (720, 500):
        page.set_viewport_size({"width": 1280, "height": height})
        expect(page.get_by_role("button", name="Sign out")).to_be_in_viewport(ratio=1)


def test_connections_show_their_state_lag_and_what_they_cannot_read(page, site):
    site.open(page, "connections")
    expect(page.locator("main")).to_contain_text("No connection yet")
    records = site.home.ledger.connections
    records.add(made := Connection("matrix-1", "matrix", TEAM, None, "RAG_MATRIX_TOKEN", None, "a", MARKUP), "test")
    closed = {"name": MARKUP, "was_readable": True, "unreadable": "it is encrypted"}
    records.follow(made.id, {"!general": {"since": "s1"}, "!board": closed})
    records.note(made.id, pulled_at=now() - 3 * HOUR, problems={"pull": "the token is refused"}, revoked=True)
    card = page.locator("[data-connection=matrix-1]")
    for text in ("revoked", "the token is refused", "3 hours", "RAG_MATRIX_TOKEN"):
        expect(card).to_contain_text(text)
    expect(card.get_by_role("heading")).to_have_text(MARKUP)
    expect(card.locator("tbody tr")).to_contain_text(re.compile("<b>bold.*it is encrypted.*closed to readers"))
    page.set_viewport_size(PHONE)
    assert fits(page)
    records.remove(made, "test")


def test_dead_letters_are_paged_grouped_opened_dismissed_and_retried(page, site):
    site.home.ingest(*broken(201), uploaded("lost", f"{TEAM}/absent.txt"))
    site.home.ingest(doc("d", [MARKUP], event_id="e1"))
    site.open(page, "dead-letters")
    rows, causes = page.locator(".letters tbody tr"), page.locator(".causes tbody tr")
    expect(page.locator(".letters footer")).to_contain_text("1 to 50 of 203")
    expect(causes.first).to_contain_text(re.compile("broken JSON.*201"))
    expect(rows.first).to_contain_text("event id e1")
    assert rows.first.locator("strong").inner_text() == site.home.ledger.dead_letters.newest()[0].id
    press(rows.first, "Bytes")
    expect(page.locator("dialog mark")).to_have_text(re.compile(r'^"text": \["<img src=x .*<b>bold"\]$'))
    expect(page.get_by_role("dialog")).to_contain_text("line 1, column")
    press(page, "Close")

    page.get_by_role("link", name="broken JSON").click()
    for first in (1, 51, 101, 151):
        expect(page.locator(".letters footer")).to_contain_text(f"{first} to {first + 49} of 201")
        page.get_by_role("link", name="Older").click()
    expect(rows).to_have_count(1)
    press(rows.first, "Dismiss")
    expect(page.locator(".letters footer")).to_contain_text("151 to 200 of 200")
    confirm(page, page, "Dismiss all of this cause", "Dismiss")
    expect(rows).to_have_count(2)
    page.set_viewport_size(PHONE)
    assert fits(page)

    toasts = page.locator(".toast")
    press(page, "Retry all")
    expect(toasts.last).to_contain_text("Trying 2 dead letters again")
    site.home.settle()
    expect(page.locator(".toast.bad")).to_have_text("2 dead letters failed again.")
    site.home.put(f"{TEAM}/absent.txt", "here after all")
    press(rows.last, "Retry")
    expect(toasts.last).to_contain_text("Trying 1 dead letter again")
    site.home.settle()
    expect(toasts.last).to_have_text("1 dead letter went through.")
    expect(rows).to_have_count(1)
    page.get_by_role("link", name="Dismissed").click()
    expect(page.locator(".letters footer")).to_contain_text("1 to 50 of 201")
    press(rows.first, "Retry")
    expect(page.get_by_role("link", name="Open")).to_contain_text("2")


def test_a_reindex_is_started_watched_resumed_promoted_rolled_back_and_discarded(page, site, monkeypatch):
    home, released, working = site.home, threading.Event(), ExitStack()
    home.ingest(*corpus(40))
    ready = sum(status == "Indexed" for status, _ in home.statuses().values())
    embedder = home.services.embedder_named("fake-2")
    embed = embedder.embed_documents

    def hanging(texts):
        if not embedder.embedded:
            return embed(texts)
        released.wait()
        raise SetupError("the model's licence has run out")

    def terminated(_):
        tracking.end(home.ledger, tracking.latest(home.ledger, "reindex").id, "terminated", tracking.TERMINATED)
        raise SetupError("its run has ended")

    monkeypatch.setattr("rag_ingest_dagster.indexing.steps.embed._FIRST_SLICE", 20)
    monkeypatch.setattr(embedder, "embed_documents", hanging)
    reindex, rows = page.locator("[data-operation=reindex]"), page.locator(".generations tbody tr")
    working.enter_context(hosted(site.app.state.worker))
    try:
        site.open(page, "generations")
        confirm(page, page, "Reindex", "Cancel")
        assert not site.admin.get("/operations").json()["latest"]
        press(page, "Reindex")
        page.get_by_label("Model").fill("fake-2")
        page.get_by_label("Chunk size").fill("8192")
        press(page.get_by_role("dialog"), "Reindex")
        halfway = re.compile(rf"Filling · \d\d of {ready} · [34]\d%")
        expect(reindex).to_contain_text(halfway, timeout=INDEXING_MILLISECONDS)
        expect(page.get_by_role("button", name="Reindex")).to_be_disabled()
        expect(rows.last).to_contain_text("chunks of 512 tokens (the model's limit; 8192 were asked for)")
        go(page, "Activity")
        expect(reindex).to_contain_text("Filling")
        expect(page.locator(".figure", has_text="Ready documents")).to_contain_text(str(ready))
        expect(page.locator(".figure", has_text="Waiting")).to_contain_text(re.compile(r"\D0"))
        released.set()
        expect(reindex).to_contain_text(re.compile("failed.*licence has run out.*rag-ingest reindex --model fake-2"))
        expect(reindex).to_contain_text(re.compile(rf"2\d of {ready} · [45]\d%"))

        monkeypatch.setattr(embedder, "embed_documents", terminated)
        go(page, "Generations")
        expect(rows.last.locator(".badge")).to_have_text("failed")
        confirm(page, page, "Resume")
        expect(rows.last.locator(".badge")).to_have_text("terminated", timeout=INDEXING_MILLISECONDS)

        monkeypatch.setattr(embedder, "embed_documents", embed)
        confirm(page, page, "Resume")
        expect(reindex).to_contain_text(re.compile("held back.*nDCG@10"), timeout=INDEXING_MILLISECONDS)
        go(page, "Activity")
        expect(page.locator("[data-trouble=reindex]")).to_contain_text(re.compile("is held.*promote --force"))
        go(page, "Generations")
        page.set_viewport_size(PHONE)
        assert fits(page)
        confirm(page, rows.last, "Promote", "Promote all the same")
        expect(rows.locator(".badge")).to_have_text(["retired", "live"])
        confirm(page, rows.first, "Roll back")
        expect(rows.locator(".badge")).to_have_text(["live", "retired"])
        confirm(page, rows.last, "Discard")
        expect(page.locator("[data-operation=discard]")).to_contain_text("is dropped")
        assert states(home) == [("fake-64", "live")]
    finally:
        released.set()
        working.close()


def test_a_failure_shows_beside_a_ready_generation_and_the_audit_card_follows_dagsters_audits(page, site, monkeypatch):
    home = site.home
    home.ingest(doc("audited", "pears"))
    operations.reindex(home.runner, swap=False)
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(home.services, "embedder_named", None)
        operations.reindex(home.runner, model="absent")
    home.services.vectors.delete(home.ledger.generations.live(), [home.chunks()[0].chunk_id])
    operations.compare(home.runner)
    site.open(page, "activity")
    expect(page.locator("[data-operation=reindex] .badge")).to_have_text("failed")
    expect(page.locator("[data-trouble=reindex]")).to_contain_text("--model absent")
    card = page.locator("[data-operation=audit]")
    expect(card).to_contain_text(re.compile("failed.*1 missing"))
    operations.replay(home.runner, None)
    # Playwright has this thread's event loop.
    with ThreadPoolExecutor(1) as other:
        other.submit(home.execute, "audit").result()
    expect(card).to_contain_text(re.compile("succeeded.*Dagster.*match the ledger"))
