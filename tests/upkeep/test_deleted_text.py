"""Housekeeping removes deleted and replaced text once it is old enough. What answers, and every label, stays."""

import io
import random
import time

import pytest

from rag_ingest_dagster.capture.uploads import upload
from rag_ingest_dagster.domain.clock import DAY, now
from rag_ingest_dagster.domain.errors import SetupError, TransientError
from rag_ingest_dagster.domain.ids import DocumentKey, sha256
from rag_ingest_dagster.domain.work import FOLD
from rag_ingest_dagster.health.explain import explain
from rag_ingest_dagster.sources.emptying import TEXT_REMOVED
from rag_ingest_dagster.stores.lake import Lake
from rag_ingest_dagster.upkeep import deleted_text
from rag_ingest_dagster.upkeep.audit import audit
from rag_ingest_dagster.upkeep.deleted_text import remove_deleted_text
from rag_ingest_dagster.upkeep.housekeeping import keep_house
from rag_ingest_dagster.upkeep.operations import reindex, rollback
from tests.support import mappings
from tests.support.events import channel, deleted, doc, edit, message, uploaded
from tests.support.mappings import TICKETS, assert_as_rebuilt, in_the_lake, ticket
from tests.support.traces import files_holding
from tests.upkeep.test_no_trace import WORD, copy_in, publish, take_in


@pytest.fixture
def wait(monkeypatch):
    """Moves the clock on by some days."""
    real, ahead = time.time_ns, [0]
    monkeypatch.setattr(time, "time_ns", lambda: real() + ahead[0])
    return lambda days: ahead.append(ahead.pop() + int(days * DAY * 1000))


@pytest.fixture
def after(home, wait):
    """Keeps house after some days, and gives the number of events that lost their text."""

    def keep(days):
        wait(days)
        return keep_house(home.services)["events_emptied"]

    return keep


def labels(home):
    return {chunk.source_id: (chunk.text, chunk.visibility) for chunk in home.chunks()}


def refuse_serving_version(home, source_id):
    (record,) = home.ledger.documents.named(source_id)
    home.ledger.versions.reject(record.key.id, record.state.digest, "refused")
    home.ledger.work.mark_each(FOLD, [record.key.id])
    home.settle()


def test_no_file_holds_a_deleted_or_replaced_word_after_thirty_days(embedded_home, wait):
    home = embedded_home
    home.put("orchard/books/a.txt", f"Then {WORD} came, and {WORD} saw, and so {WORD} left.")
    home.put(".uploads/f/b", f"{WORD} was here.")
    home.scan()
    gone = message("gone", f"{WORD} #{WORD}", tags=[WORD], attachments=[{"id": "f", "storage_key": ".uploads/f/b"}])
    events = [gone, gone, message("gone", WORD, tags="wrong"), message("edited", WORD), doc("d", WORD, title=WORD)]
    publish(home, *events)
    key = DocumentKey("orchard", "media", "u")
    upload(home.services, key, io.BytesIO(WORD.encode()), filename="u.txt", title=WORD)
    take_in(home)
    reindex(home.runner, chunk_tokens=64)
    model, embedded = home.ledger.generations.live().model, [text for text in home.embedder.embedded if WORD in text]
    home.put("orchard/books/a.txt", "Nobody came.")
    home.scan()
    removals = [deleted("message", "gone", at=1, text=WORD), deleted("file", "u", at=None)]
    home.ingest(*removals, edit("edited", "plum", at=1), doc("d", "pear", at=1, title="Pears"))
    answering, holding = home.texts(), files_holding(home, WORD)
    assert {first for first, _ in holding} >= {"bucket", "lake", "ledger", "milvus", "nats"}

    wait(29)
    assert (keep_house(home.services)["events_emptied"], WORD in in_the_lake(home)) == (0, True)
    assert {("lake", "extractions"), ("bucket", ".uploads")} <= set(files_holding(home, WORD))
    wait(2)
    keep_house(home.services)
    assert (files_holding(home, WORD), home.texts()) == ([], answering)
    assert not home.ledger.vector_cache.get(model.identity, map(sha256, embedded))
    told = explain(home.services, "edited", "orchard")["documents"][0]["events"]
    assert [(each["outcome"], each["reason"]) for each in told] == [("superseded", TEXT_REMOVED), ("indexed", None)]
    assert (
        rollback(home.runner).swapped,
        home.texts(),
        audit(home.ledger, home.services.lake, home.services.vectors, home.services.graph).total,
    ) == (True, answering, 0)


def test_the_labels_stay_through_a_replay_a_rebuild_and_a_version_that_fails(home, after):
    first = doc("d", WORD, visibility="team", user_id="u1", metadata={"stage": "first draft"})
    home.ingest(first, doc("d", "pear", at=1), doc("back", WORD, visibility="team"), deleted("doc", "back", at=1))
    before = sorted(map(repr, home.chunks()))
    assert after(31) == 2
    assert home.capture(first).counts["duplicate"] == 1
    assert (after(1), files_holding(home, WORD)) == (1, [])
    assert_as_rebuilt(home)
    assert sorted(map(repr, home.chunks())) == before
    home.ingest(doc("back", "fig", at=2))
    assert labels(home) == {"d": ("pear", "team"), "back": ("fig", "team")}
    refuse_serving_version(home, "d")
    assert (labels(home), home.statuses()["d"]) == ({"back": ("fig", "team")}, ("Failed", "refused"))


def test_the_days_count_from_the_capture_of_the_delete(home, wait, after):
    home.ingest(channel("created", "c"), message("m", WORD), message("in c", WORD, channel_id="c"))
    wait(100)
    home.ingest(deleted("message", "m", at=1), channel("deleted", "c", at=1))
    assert (after(29), after(2), files_holding(home, WORD)) == (0, 2, [])


def test_a_text_that_answers_for_a_failed_version_stays_until_that_is_mended(home, after):
    home.put("orchard/1.txt", WORD)
    home.ingest(uploaded("f", "orchard/1.txt", title="First"), doc("d", WORD))
    home.ingest(uploaded("f", "orchard/2.txt", at=1), doc("d", "pear", at=1))
    refuse_serving_version(home, "d")
    (home.bucket / "orchard/1.txt").unlink()
    assert (after(40), home.texts()) == (0, {"f": [WORD], "d": [WORD]})
    home.put("orchard/2.txt", "plum")
    home.ledger.work.mark_each(FOLD, home.ledger.documents.ids(), forced=True)
    home.settle()
    assert (after(1), files_holding(home, WORD), home.texts()) == (2, [], {"f": ["plum"], "d": ["pear"]})


def test_a_file_keeps_its_text_and_title_while_a_message_has_it(home, after):
    home.put("orchard/a.txt", "plum")
    attached = [{"id": "f", "storage_key": "orchard/a.txt", "title": "Our plums"}]
    home.ingest(message("m", WORD, attachments=attached), edit("m", "see this", at=1))
    home.ingest(message("n", "and here", at=2, attachments=attached))
    (home.bucket / "orchard/a.txt").unlink()
    assert (after(31), files_holding(home, WORD)) == (1, [])
    home.ingest(deleted("message", "n", at=3))
    assert_as_rebuilt(home)
    assert [(chunk.text, chunk.title) for chunk in home.chunks() if chunk.source_id == "f"] == [("plum", "Our plums")]
    home.ingest(deleted("message", "m", at=4))
    after(31)
    assert (files_holding(home, "plum"), home.texts()) == ([], {})


def test_an_overwritten_object_keeps_the_title_of_its_claim(home, after):
    home.put("orchard/a.txt", WORD)
    home.scan()
    home.ingest(uploaded("f", "orchard/a.txt", at=None, title="Our plums"))
    home.put("orchard/a.txt", "plum")
    home.scan()
    home.settle()
    after(31)
    assert_as_rebuilt(home)
    assert files_holding(home, WORD) == []
    assert [(chunk.text, chunk.title) for chunk in home.chunks()] == [("plum", "Our plums")]


def test_our_copy_of_a_deleted_file_goes(home, after, tmp_path):
    for name in ("gone.txt", "kept.txt"):
        (tmp_path / name).write_text(name)
    copy_in(home, *tmp_path.glob("*.txt"))
    home.ingest(deleted("file", "gone.txt", at=None))
    after(31)
    assert [file.name for file in home.bucket.rglob("*.txt")] == ["kept.txt"]
    assert (home.scan().counts["gone"], home.pending, home.texts()) == (0, 0, {"kept.txt": ["kept.txt"]})


def test_of_partial_versions_only_the_replaced_fields_go_and_no_mapping_widens(home, after):
    labelled = TICKETS.replace("  partial: true", "  partial: true\n  visibility: payload.ticket.audience")
    mappings.apply(home, labelled)
    home.ingest(
        ticket("opened", 1, subject="Pears", body=WORD, audience="team", note="unread"),
        ticket("changed", 1, at=1, body="They are ripe"),
        ticket("opened", 2, subject=WORD, body=WORD, html=f"<p>{WORD}</p>", audience="team"),
        ticket("removed", 2, at=1),
    )
    before = sorted(map(repr, home.chunks()))
    assert (after(31), files_holding(home, WORD), "unread" in in_the_lake(home)) == (2, [], True)
    assert_as_rebuilt(home)
    assert sorted(map(repr, home.chunks())) == before
    # Under another name, and with no delete.
    mappings.remove(home, "ticket")
    mappings.apply(
        home, labelled.partition("- types: [ticket.removed]")[0].replace("doc_type: ticket", "doc_type: case")
    )
    home.settle()
    assert labels(home) == {"case:1": ("They are ripe", "team")}
    assert "RAG_KEEP_DELETED_DAYS" in home.statuses()["case:2"][1]


def test_a_new_mapping_has_as_long_to_be_put_right(home, wait, after):
    home.ingest(ticket("opened", 1, body=WORD), ticket("changed", 1, at=1, body="pear"))
    wait(60)
    mappings.apply(home, TICKETS)
    home.settle()
    assert (after(29), after(2), files_holding(home, WORD)) == (0, 1, [])


def test_the_days_count_from_the_upgrade_at_the_earliest(home, wait, after, monkeypatch):
    home.ingest(doc("d", WORD), deleted("doc", "d", at=1))
    wait(100)
    monkeypatch.setattr(Lake, "upgraded_at", now())
    assert (after(29), after(2)) == (0, 1)


def test_off_keeps_it(make_home, wait):
    home = make_home(keep_deleted_days="OFF")
    home.ingest(doc("d", WORD), deleted("doc", "d", at=1))
    wait(1000)
    keep_house(home.services)
    assert WORD in in_the_lake(home)
    with pytest.raises(SetupError, match="RAG_KEEP_DELETED_DAYS"):
        make_home(keep_deleted_days="-1")


def test_a_pass_reads_only_the_segments_of_what_has_just_expired(home, wait, monkeypatch):
    for version in range(3):
        home.ingest(doc("d", f"text {version}", at=version))
        home.ingest(doc(f"other {version}", "pear"))
        wait(20)
    read, real = [], Lake.read_segment
    monkeypatch.setattr(Lake, "read_segment", lambda *given: read.append(given[1]) or real(*given))
    for days, expected in ((0, 1), (1, 0), (20, 1), (100, 0)):
        wait(days)
        read.clear()
        assert (remove_deleted_text(home.services, 30), len(read)) == (expected, expected)


def test_a_pass_that_is_cut_short_is_finished_by_the_next(home, after, monkeypatch):
    def away(*_):
        raise TransientError("away")

    home.ingest(doc("d", WORD, title=WORD), deleted("doc", "d", at=1))
    with monkeypatch.context() as patch, pytest.raises(TransientError):
        patch.setattr(deleted_text, "scrub_stores", away)
        after(31)
    assert (after(0), files_holding(home, WORD)) == (0, [])


@pytest.mark.parametrize("seed", range(2))
def test_search_is_the_same_as_where_nothing_is_removed(make_home, seed):
    chance, homes = random.Random(seed), [make_home(), make_home()]
    for home in homes:
        mappings.apply(home, TICKETS)
        # Or they would be confidential, and their rows would show no text.
        home.ingest(*(each for n in range(3) for each in (message(f"m{n}", "a", at=-1), ticket("opened", n, at=-1))))
    times = chance.sample(range(60), 60)

    def some_event(at):
        name, text = chance.randrange(3), f"word{at}x"
        label = chance.choice([{}, {}, {"visibility": "team"}, {"visibility": "public"}])
        return chance.choice(
            [
                message(f"m{name}", text, at=at, **label),
                edit(f"m{name}", text, at=at, **label),
                doc(f"d{name}", text, at=at, title=f"title{at}", **label),
                ticket("changed", name, at=at, **{chance.choice(["body", "subject"]): text}),
                chance.choice([deleted("doc", f"d{name}", at=at), ticket("removed", name, at=at)]),
            ]
        )

    for start in range(0, 60, 20):
        events = list(map(some_event, times[start : start + 20]))
        for home in homes:
            home.ingest(*events)
        remove_deleted_text(homes[0].services, 0)
    assert_as_rebuilt(homes[0])
    ours, theirs = (sorted(map(repr, home.chunks())) for home in homes)
    assert ours == theirs
    assert {at for at in times if f"word{at}x" in in_the_lake(homes[0])} == {
        at for at in times if f"word{at}x" in repr(ours)
    }
