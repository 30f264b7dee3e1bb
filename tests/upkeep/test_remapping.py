"""Mapped documents in the stores, and what a change of the mappings does to them."""

from contextlib import closing
from unittest.mock import patch

import pytest

from rag_ingest_dagster.domain.errors import SetupError, TerminalError, TransientError
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.domain.work import Queue
from rag_ingest_dagster.engine.batch import Share
from rag_ingest_dagster.health.explain import explain
from rag_ingest_dagster.health.status import status
from rag_ingest_dagster.searching import guarded
from rag_ingest_dagster.upkeep import remapping, retention
from rag_ingest_dagster.upkeep.erase import erase
from rag_ingest_dagster.upkeep.housekeeping import keep_house
from rag_ingest_dagster.upkeep.operations import rebuild
from tests.support.events import TEAM, channel, deleted, doc, event, message
from tests.support.home import StrictServices
from tests.support.mappings import TICKETS, apply, assert_as_rebuilt, in_the_lake, remove, rules, stores, task, ticket

# Nothing of it is where an envelope would have it.
NOTES = """
- types: [note.saved]
  doc_type: note
  id: data.id
  text: data.text
  team_id: data.org
  user_id: data.by
  channel_id: data.room
  time: data.at
  metadata: {editor: data.by}
  partial: true
"""


def note(note_id, text=None, at=1772442000, **data):
    return {"type": "note.saved", "data": {"id": note_id, "text": text, "org": TEAM, "at": at, **data}}


def test_work_takes_up_captured_events_and_a_new_status_embeds_nothing(home):
    def open_tasks():
        where = SearchFilter(TEAM, ("public",), source_types=("task",), metadata={"status": ["open"]})
        return sorted(match.source_id for match in guarded.search(home.services, "cider press", where))

    home.ingest(
        message("m1", "Who mends the cider press?"),
        task("created", 1, title="Mend the press", description="The cider press leaks.", labels=["barn"], priority=2),
        task("created", 2, title="Wash the cider press", user_id="u1", message_id="m1", file_id="f1"),
        event("followup.created", followup_id="f", title="Ask about the press", src_message_id="m1", due="Monday"),
        event("meeting.summary.upserted", at=5, meeting_id="w1", summary_text="We buy a press."),
        event("meeting.created", meeting_id="w1", title="Weekly", participant_ids=["u1", "u2"]),
        event("governance.proposal.created", proposal_id="p", title="A new press", body="It pays in a year."),
        event("governance.proposal.closed", at=9, proposal_id="p"),
    )
    assert list(home.texts()) == ["m1"]
    assert apply(home, "work").captured.counts == {"version": 7}
    home.settle()
    assert {each.source_id: (each.source_type, each.title, each.text, each.metadata) for each in home.chunks()} == {
        "m1": ("message", None, "Who mends the cider press?", {}),
        "task:1": ("task", "Mend the press", "The cider press leaks.", {"status": "open", "priority": 2}),
        "task:2": ("task", "Wash the cider press", "Wash the cider press", {"status": "open"}),
        "followup:f": ("followup", "Ask about the press", "Ask about the press", {"status": "open", "due": "Monday"}),
        "meeting:w1": ("meeting", "Weekly", "We buy a press.", {"participant_ids": ["u1", "u2"]}),
        "proposal:p": ("proposal", "A new press", "It pays in a year.", {"status": "closed"}),
    }
    assert home.edges() >= {
        (("Doc", "followup:f"), "REPLIES_TO", ("Message", "m1")),
        (("Doc", "task:1"), "MENTIONS", ("Topic", "barn")),
        (("User", "u1"), "AUTHORED", ("Doc", "task:2")),
    }
    assert open_tasks() == ["task:1", "task:2"]

    embedded = len(home.embedder.embedded)
    home.ingest(task("updated", 1, at=1, status="blocked"), task("completed", 1, at=2), task("updated", 2, at=1, due=3))
    assert (open_tasks(), len(home.embedder.embedded)) == (["task:2"], embedded)
    told = explain(home.services, "task:1", TEAM)["documents"][0]
    assert [each["outcome"] for each in told["events"]] == ["merged", "superseded", "indexed"]
    assert not apply(home, "work").captured.counts
    assert_as_rebuilt(home)
    before = stores(home)
    assert (rebuild(home.runner)[1].total, stores(home)) == (0, before)


def test_any_order_of_the_work_events_gives_the_same_stores(make_home):
    events = [
        task("created", 1, title="Mend the press", description="The cider press leaks.", labels=["barn"]),
        task("updated", 1, at=1, title="Mend the cider press", priority=2),
        task("completed", 1, at=2),
        event("meeting.created", meeting_id="w1", title="Weekly", participant_ids=["u1"]),
        event("meeting.summary.upserted", at=5, meeting_id="w1", summary_text="We buy a press."),
    ]
    results = []
    for order in (events, events[::-1], events[2:] + events[:2]):
        home = make_home()
        home.ingest(*order[:3])
        apply(home, "work")
        home.ingest(*order[3:])
        results.append(({each.source_id: each for each in home.chunks()}, home.edges()))
    assert results[0][0]["task:1"].metadata == {"status": "completed", "priority": 2}
    assert results[1:] == [results[0]] * 2


def test_a_changed_or_removed_mapping_leaves_what_a_rebuild_would(home):
    apply(home, TICKETS)
    opened = ticket("opened", 1, key="A", subject="Leak", body="It drips.")
    home.ingest(opened, ticket("opened", None, key="B", body="No number."), ticket("opened", 3, body="No key."))
    home.ingest(opened, ticket("opened", 4, key="D", body="Gone."), ticket("removed", 4, key="D", at=1))
    assert home.texts() == {"ticket:1": ["It drips."], "ticket:3": ["No key."]}

    remapped = apply(home, TICKETS.replace("ticket.number", "ticket.key"))
    home.settle()
    assert (remapped.captured.counts, remapped.removed) == ({"version": 4, "duplicate": 1, "dead-letter": 1}, 2)
    assert home.texts() == {"ticket:A": ["It drips."], "ticket:B": ["No number."]}
    assert_as_rebuilt(home)

    apply(home, "- {types: ticket.opened, doc_type: ticket, id: payload.ticket.key, title: payload.ticket.subject}")
    home.settle()
    assert (home.texts(), home.statuses()["ticket:D"]) == ({"ticket:A": ["Leak"]}, ("Deleted", None))
    with pytest.raises(SetupError, match="already mapped, to ticket"):
        apply(home, TICKETS.replace("doc_type: ticket", "doc_type: case"))

    home.ledger.outbox.sent([row.id for row in home.ledger.outbox.oldest(100)])
    assert remove(home, "ticket").removed == 2
    home.settle()
    outcomes = sorted((row.subject, row.body["source_id"]) for row in home.ledger.outbox.oldest(100))
    assert outcomes == [("rag.document.removed", "ticket:A"), ("rag.document.removed", "ticket:B")]
    assert (home.texts(), home.edges(), home.statuses(), home.ledger.dead_letters.newest()) == ({}, set(), {}, [])
    assert_as_rebuilt(home)
    with pytest.raises(SetupError, match="no mapping has the doc_type ticket"):
        remove(home, "ticket")


def test_a_mapped_document_shares_its_id_with_doc_events(home):
    apply(home, "work")
    home.ingest(doc("task:1", "Imported text.", title="Imported"), task("completed", 1, at=1))
    assert [(each.title, each.text, each.source_type) for each in home.chunks()] == [
        ("Imported", "Imported text.", "task")
    ]
    home.ingest(deleted("doc", "task:1", at=2), task("updated", 1, at=3, status="open"))
    assert (home.texts(), home.statuses()) == ({}, {"task:1": ("Skipped", "empty-text")})


def test_metadata_that_outgrows_its_limit_keeps_the_newer_keys(home):
    apply(home, "work")
    home.ingest(task("created", 1, title="Big", due="x" * 20_000), task("updated", 1, at=1, priority="y" * 20_000))
    assert [sorted(each.metadata) for each in home.chunks()] == [["priority", "status"]]


def test_text_that_the_embedder_refuses_fails_once_for_all_the_events_that_show_it(home):
    apply(home, "work")
    home.ingest(task("created", 1, title="Press", description="It leaks."))
    home.capture(
        task("updated", 1, at=1, description="Poison"), *(task("updated", 1, at=n, due=n) for n in range(2, 30))
    )
    with patch.object(home.embedder, "embed_documents", side_effect=TerminalError("refused")) as embed:
        home.settle()
    assert (embed.call_count, home.texts()) == (1, {"task:1": ["It leaks."]})
    assert home.statuses() == {"task:1": ("Failed", "refused")}
    home.ingest(task("updated", 1, at=30, description="It is mended."))
    assert [(each.text, each.metadata["due"]) for each in home.chunks()] == [("It is mended.", 29)]


def test_taking_away_needs_no_embedder_and_goes_ahead_of_the_backlog(home):
    apply(home, "work")
    apply(home, TICKETS)
    home.ingest(*(task("created", n, title=f"Task {n}", channel_id=f"c{n}") for n in range(4)))
    home.ingest(ticket("opened", 1, body="Leak"))
    home.capture(
        task("created", 9, title="Waits"),
        task("deleted", 0, at=1),
        task("updated", 1, at=1, visibility="team", description="Not embedded yet"),
        channel("updated", "c2", private=True),
        *(channel("created", name) for name in ("c0", "c1", "c3")),
    )
    remove(home, "ticket")
    with patch.object(home.embedder, "embed_documents", side_effect=TransientError("away")):
        home.runner.work(Share(queue=Queue.REMOVALS))
    assert {each.source_id: (each.visibility, each.text) for each in home.chunks()} == {
        "task:1": ("team", "Task 1"),
        "task:2": ("channel-members", "Task 2"),
        "task:3": ("public", "Task 3"),
    }


def test_a_running_process_follows_a_change_and_a_half_read_document_is_no_wider(home):
    home.ingest(task("created", 1, title="Salaries", visibility="team"), task("created", 2, title="Gone"))
    home.ingest(task("deleted", 2, at=1))
    with closing(StrictServices(home.settings)) as command:
        remapping.apply_rules(command, rules("work"))
        home.ingest(task("updated", 1, at=1, description="Ada earns most."))
        assert [(each.visibility, each.text) for each in home.chunks()] == [("confidential", "")]

        def die_after_one_segment(done, _total):
            if done:
                raise TransientError("killed")

        with pytest.raises(TransientError):
            remapping.take_up(command, progress=die_after_one_segment)
    home.settle()
    assert {(each.visibility, each.text) for each in home.chunks()} == {("confidential", "")}
    assert any("mappings has not finished" in notice for notice in status(home.services)["notices"])
    keep_house(home.services)
    home.settle()
    assert [(each.visibility, each.title, each.text) for each in home.chunks()] == [
        ("team", "Salaries", "Ada earns most.")
    ]


@pytest.mark.parametrize("damage", [None, b"", b'{"rules": [{"types": 1}]}'])
def test_a_process_that_cannot_read_the_mappings_stops(home, damage):
    apply(home, "work")
    home.ingest(task("created", 1, title="Mend the press"))
    home.capture(task("completed", 1, at=1))
    stored = home.settings.home / "lake" / "mappings" / "000001.json"
    whole = stored.read_bytes()
    stored.unlink() if damage is None else stored.write_bytes(damage)
    with closing((other := home.reopened()).services):
        for act in (other.settle, lambda: other.capture(task("created", 2, title="Never ignored"))):
            with pytest.raises(SetupError, match=r"mappings/000001\.json in the lake is missing or damaged"):
                act()
        assert other.texts() == {"task:1": ["Mend the press"]}
        stored.write_bytes(whole)
        other.settle()
        assert [each.metadata for each in other.chunks()] == [{"status": "completed"}]


def test_an_erasure_reaches_mapped_documents_and_the_places_that_their_mapping_reads(home):
    apply(home, NOTES)
    later = 1772442001
    home.ingest(note(1, "by ada", by="ada-1"), note(2, "by bo", by="bo"), note(2, "both", later, by="ada-1"))
    home.ingest(note(3, "named"), note(3, None, later), note(4, "in a room", room="c1"), note(4, "edit", later))
    assert erase(home.services, TEAM, user_id="ada-1", created_only=True) == 1
    assert erase(home.services, TEAM, source_id="note:3") == erase(home.services, TEAM, channel_id="c1") == 1
    home.settle()
    assert [(each.text, each.user_id, each.metadata) for each in home.chunks()] == [("both", "bo", {"editor": "bo"})]
    assert in_the_lake(home).count("note.saved") == 2
    assert "ada" not in in_the_lake(home)
    assert_as_rebuilt(home)
    retention.set_rule(home.ledger, home.services.lake, TEAM, None, 1)
    assert (retention.apply_rules(home.services), home.chunks(), in_the_lake(home)) == (1, [], "")


def test_a_mapping_brings_back_nothing_that_was_erased_before_it(home):
    home.ingest(note(1, "erased user", by="ada"), note(2, "erased room", room="c1"), note(3, "stays", by="bo"))
    erase(home.services, TEAM, user_id="ada")
    erase(home.services, TEAM, channel_id="c1")
    assert apply(home, NOTES).captured.counts == {"version": 1, "erased": 2}
    home.settle()
    assert home.texts() == {"note:3": ["stays"]}
    assert "erased" not in in_the_lake(home)
    assert_as_rebuilt(home)
