"""Erasing by channel, time and author, and what housekeeping erases by rule."""

from datetime import UTC, datetime

import pytest

from rag_ingest_dagster.domain.clock import DAY, SECOND, to_micros
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.ids import sha256
from rag_ingest_dagster.stores.lake import partition_of
from rag_ingest_dagster.upkeep.audit import audit
from rag_ingest_dagster.upkeep.erase import erase
from rag_ingest_dagster.upkeep.housekeeping import keep_house
from rag_ingest_dagster.upkeep.rebuild import restore_ledger
from rag_ingest_dagster.upkeep.retention import apply_rules, list_rules, set_rule
from rag_ingest_dagster.upkeep.selection import Selection, choose, describe_choice
from tests.support.events import MORNING, TEAM, channel, deleted, doc, edit, event, message, uploaded
from tests.upkeep.test_erase import MARKER, files_holding

MEMBERS = "channel-members"


def days_ago(days):
    return (datetime.now(UTC) - MORNING).total_seconds() - days * DAY / SECOND


def from_the_lake_alone(home):
    restore_ledger(home.services, None, lambda *_: None)
    home.settle()


def labels(home):
    return {chunk.source_id: chunk.visibility for chunk in home.chunks()}


def test_a_rooms_rule_holds_for_its_parts_whether_shorter_or_longer_than_the_teams(home):
    def said(name, room, days):
        return message(name, "plum", at=days_ago(days), channel_id=f"{room}/$stretch")

    home.ingest(said("brief", "!brief", 10), said("long", "!long", 40), said("other", "!Long", 40))
    for place, days in ((None, 30), ("!brief", 7), ("!long", 365)):
        set_rule(home.ledger, home.services.lake, TEAM, place, days)
    assert apply_rules(home.services) == 2
    home.ingest(said("late", "!brief", 10), said("kept", "!long", 40))
    assert labels(home).keys() == {"long", "kept"}
    with pytest.raises(SetupError, match="give the rule to the room"):
        set_rule(home.ledger, home.services.lake, TEAM, "!long/$stretch", 1)


def test_expired_words_are_nowhere_and_only_their_partitions_are_read(make_home, monkeypatch):
    home = make_home(partition_events=3)
    old, recent = days_ago(40), days_ago(10)
    home.put(f"{TEAM}/a.txt", f"{MARKER} in a file")
    expiring = [
        message("old", f"Ask {MARKER} Smith", at=old, attachments=[{"id": "f", "storage_key": f"{TEAM}/a.txt"}]),
        edit("old", f"edited by {MARKER} Smith lately", at=recent),
        message("gone", MARKER, at=old),
        message("brief", MARKER, at=recent, channel_id="brief"),
        event("reaction.added", at=old, note=MARKER),
        message("dead", MARKER, at=old, tags="wrong"),
    ]
    home.ingest(*expiring, deleted("message", "gone", at=recent), channel("created", "long", private=True, at=old))
    home.ingest(message("new", "plum", at=recent))
    home.ingest(message("held", "pear", at=old, channel_id="long"), doc("theirs", "plum", at=old, team="other"))
    untouched = home.ledger.journal.partitions()[3]
    for place, days in ((None, 30), ("brief", 7), ("long", 365)):
        set_rule(home.ledger, home.services.lake, TEAM, place, days)
    read, reading = [], home.services.lake.read_segment
    monkeypatch.setattr(
        home.services.lake, "read_segment", lambda path, *more: read.append(path) or reading(path, *more)
    )
    assert apply_rules(home.services) == 4
    assert read and untouched.startswith("events") and untouched not in map(partition_of, read)
    read.clear()
    assert (apply_rules(home.services), read) == (0, [])
    for _ in range(2):
        assert (files_holding(home, MARKER), MARKER.lower() in repr(home.edges()).lower()) == ([], False)
        assert (labels(home), home.texts("other")) == ({"new": "public", "held": MEMBERS}, {"theirs": ["plum"]})
        assert not audit(home.ledger, home.services.lake, home.services.vectors, home.services.graph).total
        unseen = [message("import", MARKER, at=old), edit("import", MARKER, at=old + 1)]
        assert home.capture(*expiring, *unseen).counts["erased"] == len(expiring) + 2
        from_the_lake_alone(home)
    # An old edit is held by the rule of its message's channel, and a refused version leaves its label behind.
    home.ingest(edit("held", "quince", at=old + 1), doc("page", MARKER, at=old, visibility="internal"))
    home.ingest(doc("page", "plum", at=recent))
    assert (home.texts()["held"], labels(home)["page"]) == (["quince"], "internal")
    set_rule(home.ledger, home.services.lake, TEAM, "long", None)
    assert (keep_house(home.services)["documents_expired"], len(list_rules(home.services.lake))) == (1, 2)
    assert [each["action"] for each in home.ledger.access_log.newest(2)] == ["expired", "retention.removed"]


def test_selectors_combine_and_a_dry_run_lists_what_then_goes(home):
    home.put(f"{TEAM}/a.txt", "list")
    home.ingest(
        channel("created", "c", name=MARKER, private=True),
        channel("member.added", "c", user_id="u1"),
        message("early", MARKER, channel_id="c", user_id="u1", attachments=["by-id"]),
        uploaded("by-id", f"{TEAM}/a.txt", at=50),
        edit("early", MARKER, at=50),
        message("theirs", MARKER, channel_id="c", user_id="u2"),
        message("late", MARKER, channel_id="c", user_id="u1", at=10),
        doc("moved", "pear", channel_id="c"),
        doc("moved", "pear", channel_id="elsewhere", at=1),
        channel("created", "elsewhere"),
    )
    narrow = {"channel_id": "c", "user_id": "u1", "before": to_micros(MORNING) + 10 * SECOND}
    planned = describe_choice(home.ledger, choose(home.ledger, Selection(TEAM, **narrow)))
    assert [each["source_id"] for each in planned["would_erase"]] == ["by-id", "early"]
    assert erase(home.services, TEAM, **narrow) == planned["documents"]
    assert set(home.search("pear", as_user="u1")) == {"theirs", "late", "moved"}
    assert erase(home.services, TEAM, channel_id="c") == 2
    assert home.capture(message("unseen", MARKER, channel_id="c")).counts["erased"] == 1
    assert files_holding(home, MARKER) == []
    home.ingest(message("next", "pear", channel_id="c", at=None), edit("late", "pear", visibility="public", at=None))
    kept = {"moved": "public", "next": MEMBERS, "late": MEMBERS}
    for _ in range(2):
        assert (labels(home), home.search("pear", as_user="u1")) == (kept, ["moved"])
        from_the_lake_alone(home)
    for wrong in ({"channel_id": " "}, {"created_only": True}):
        with pytest.raises(SetupError):
            erase(home.services, TEAM, **wrong)


def test_an_erased_user_leaves_no_id_name_or_membership_and_opens_nothing(home):
    user, actor = f"id-{MARKER}", {"actor": {"id": f"id-{MARKER}", "name": f"Ada {MARKER}"}}
    events = [
        channel("created", "c", private=True) | actor,
        channel("member.added", "c", user_ids=[user, "bo", "cy"]),
        channel("member.added", "c", user_id=user, at=1),
        channel("member.removed", "c", user_id="cy", at=None) | {"user_id": user},
        doc("page", "first pear", user_id="bo", author_name="Bo", channel_id="c"),
        doc("page", "second pear", at=1) | actor,
        doc("own", "Written by Olena Kovalenko", user_id=user, author_name=f"Ada {MARKER}"),
        message("spam", "pear", user_id="bo"),
        deleted("message", "spam", at=None) | actor,
    ]
    home.ingest(*events)
    secret = home.ledger.tokens.issue(TEAM, user_id=user)[1]
    planned = describe_choice(home.ledger, choose(home.ledger, Selection(TEAM, user)))
    assert {each["source_id"]: each["only_edited"] for each in planned["would_erase"]} == {"own": False, "page": True}
    assert erase(home.services, TEAM, user_id=user, created_only=True) == 1
    for again in (lambda: home.ingest(*events[:3], *events[4:8]), lambda: from_the_lake_alone(home), list):
        stored = repr((home.chunks(), home.edges())).lower()
        assert (files_holding(home, MARKER), MARKER.lower() in stored, "kovalenko" in stored) == ([], False, False)
        assert (
            home.texts(),
            labels(home),
            audit(home.ledger, home.services.lake, home.services.vectors, home.services.graph).total,
        ) == (
            {"page": ["second pear"]},
            {"page": MEMBERS},
            0,
        )
        assert [home.search("pear", as_user=each) for each in ("bo", "cy", user)] == [["page"], [], []]
        again()
    assert home.ledger.tokens.find(secret) is None
    assert home.ledger.access_log.newest(1)[0]["details"]["user_sha256"] == sha256(user)
