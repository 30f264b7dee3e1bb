"""What earlier releases ignored, refused or dated wrongly is put right before anything answers."""

import time
from contextlib import contextmanager

import pytest

from rag_ingest_dagster.domain.events import Event
from rag_ingest_dagster.sources.channel_events import CHANNEL_TYPES
from rag_ingest_dagster.sources.event_types import EVENT_TYPES
from rag_ingest_dagster.upkeep.erase import erase
from tests.support.events import TEAM, channel, deleted, doc, message
from tests.support.letters import list_dead_letters
from tests.support.upgrades import rebuilt

BOTH_WAYS = pytest.mark.parametrize(
    "upgraded", [lambda home: home.reopened(), rebuilt], ids=["lake and ledger", "lake alone"]
)


@contextmanager
def earlier_release(home, ignoring=()):
    """It believed every date, and left undescribed channels open."""
    with pytest.MonkeyPatch.context() as patched:
        for name in ignoring:
            patched.delitem(EVENT_TYPES, name)
        patched.setattr("rag_ingest_dagster.sources.parsing._dated", lambda event: event)
        patched.setattr("rag_ingest_dagster.stores.ledger.versions.in_true_order", lambda versions: versions)
        patched.setattr("rag_ingest_dagster.capture.channels.note_describing", lambda *_: {})
        patched.setattr(Event, "takes_away", False)
        yield
    lake = home.services.lake
    lake.put("installation.json", lake.get("installation.json") | {"format": 2})


def said_in(*names, **fields):
    return [message(name, "pear", channel_id=name, **fields) for name in names]


def read(home, user="ada"):
    return set(home.search("pear", as_user=user, top_k=50))


@BOTH_WAYS
def test_channel_events_that_were_ignored_hold_at_once(home, upgraded):
    with earlier_release(home, ignoring=CHANNEL_TYPES):
        home.ingest(
            *said_in("board", "gone", "undescribed"),
            channel("created", "board", private=True),
            channel("member.added", "board", user_ids=["ada", "bo"]),
            channel("member.removed", "board", user_id="bo", at=1),
            channel("deleted", "gone", at=1),
        )
        assert len(read(home, "bo")) == 3
    home = upgraded(home)
    assert (read(home), read(home, "bo")) == ({"board", "undescribed"}, {"undescribed"})
    home.settle()
    assert {c.source_id: c.visibility for c in home.chunks()} == {"board": "channel-members", "undescribed": "public"}


@BOTH_WAYS
def test_removals_that_a_wrong_clock_defeated_hold_at_once(home, upgraded):
    def fast(event, hours):
        return event | {"occurred_at": time.time() + hours * 3600}

    with earlier_release(home):
        home.ingest(
            *said_in("closed", "left", "refused", "early"),
            channel("created", "left", private=True),
            *(doc(name, "pear") for name in ("kept", "dead")),
            *(fast(doc(name, "pear"), 23) for name in ("gone", "ahead")),
            fast(channel("updated", "closed", private=False), 23),
            fast(channel("member.added", "left", user_id="ada"), 23),
        )
        home.ingest(
            fast(deleted("doc", "gone"), 0),
            fast(channel("updated", "closed", private=True), 0),
            fast(channel("member.removed", "left", user_id="ada"), -0.1),
            fast(channel("updated", "refused", private=True), 48),
            fast(deleted("doc", "dead"), 48),
            fast(doc("never", "pear"), 48),
            deleted("message", "early", at=-120),
        )
        assert (len(read(home)), len(list_dead_letters(home.services.ledger))) == (8, 3)
    home = upgraded(home)
    assert (read(home), len(list_dead_letters(home.services.ledger))) == ({"kept", "ahead"}, 1)
    home.ingest(fast(deleted("doc", "ahead"), 0))
    assert {chunk.source_id for chunk in home.chunks() if chunk.visibility == "public"} == {"kept"}


@BOTH_WAYS
def test_channels_that_hold_documents_at_the_upgrade_stay_open(home, upgraded):
    with earlier_release(home):
        home.ingest(channel("created", "described"), *said_in("old", "emptied", "erased"))
    home = upgraded(home)
    erase(home.services, TEAM, source_id="emptied")
    erase(home.services, TEAM, channel_id="erased")
    home.ingest(*said_in("new", "emptied", "erased", at=None))
    assert read(home) == {"old", "emptied"}
    home = rebuilt(home)
    assert read(home) == {"old", "emptied"}
    assert read(home.reopened(unknown_channels="private")) == set()
