"""Other teams' events go ahead of one team's flood."""

import json
import threading
from functools import partial

import pytest

from rag_ingest_dagster.capture.overtaking import Sender, overtaking, sender_of
from rag_ingest_dagster.capture.positions import consumers
from rag_ingest_dagster.capture.segments import capture
from rag_ingest_dagster.capture.streams import Streams, uncaptured
from rag_ingest_dagster.domain import clock
from rag_ingest_dagster.engine import tailing
from rag_ingest_dagster.engine.hosts import API
from rag_ingest_dagster.engine.worker import Worker
from rag_ingest_dagster.indexing.steps.sequence import STEPS, warm
from rag_ingest_dagster.local.servers import ensure_nats
from rag_ingest_dagster.sources.mappings.rules import NO_MAPPINGS
from tests.support.events import channel, deleted, message, uploaded
from tests.support.jetstream import on_nats, sent


def flood(count, start=0):
    return [message(f"f{number}", "again", team="flood") for number in range(start, start + count)]


def senders(*events):
    bodies = [each if isinstance(each, bytes) else json.dumps(each).encode() for each in events]
    return [sender_of(body, "message.created", NO_MAPPINGS) for body in bodies]


@pytest.mark.parametrize(
    "claim",
    [uploaded("f", "shared.txt", team="a"), message("m", "", team="a", attachments=[{"storage_key": "shared.txt"}])],
)
def test_a_claim_keeps_its_place_and_so_does_what_its_team_sends_after_it(claim):
    events = [*flood(5), message("1", "x", team="a"), claim, b"{broken", message("2", "x", team="a")]
    assert overtaking(senders(*events, deleted("message", "3", team="b")), 100) == [5, 9]


def test_teams_share_the_room_and_none_passes_an_event_that_may_be_its_own():
    a, b = Sender("a", True), Sender("b", True)
    assert overtaking([*senders(*flood(9)), a, a, a, a, b], 6) == [9, 10, 13]
    assert overtaking([*senders(*flood(3)), a, Sender(None), b], 100) == [3]


def test_a_message_overtakes_a_flood_which_is_then_captured_whole(home):
    def waiting():
        return uncaptured(home.ledger, home.services.nats)

    def captured():
        rows = [home.ledger.journal.of_segment(each.path) for each in home.ledger.journal.all_segments()]
        return [[(row.team_id, row.event_type) for row in segment] for segment in rows]

    assert waiting() == 0
    quiet = [channel("created", "c", team="quiet", private=True), message("q", "hello", team="quiet", channel_id="c")]
    on_nats(url := ensure_nats(home.settings), *map(sent, [*flood(30), *quiet, *flood(15, 30)]))
    with Streams(home.services, ahead=100) as streams:
        assert (streams.pull(5, most=10), streams.overtook, streams.behind) == ({"version": 2}, {"quiet"}, 45)
        assert captured() == [[("quiet", "channel.created"), ("quiet", "message.created")]]

        on_nats(url, sent(deleted("message", "q", team="quiet", at=1)))
        # The flood has its turn, and then what came while it was held goes first.
        assert (streams.pull(5, most=10), streams.overtook) == ({"version": 10}, set())
        assert (streams.pull(5, most=10), streams.overtook) == ({"version": 1}, {"quiet"})
    # What was held and not captured is the next reader's.
    assert waiting() == 35
    with Streams(home.services) as streams:
        streams.catch_up()
    assert (waiting(), sum(map(len, captured()))) == (0, 48)
    assert [each["expired"] for each in consumers(home.ledger).values()] == [0]


def test_a_serving_worker_indexes_the_message_before_it_captures_the_flood(home, monkeypatch):
    monkeypatch.setattr("rag_ingest_dagster.capture.streams.SEGMENT_EVENTS", 10)
    monkeypatch.setattr(tailing, "_OVERTAKING_SECONDS", 120)
    worker, wanted, done, searchable = Worker(home.services, STEPS), threading.Event(), threading.Event(), []
    warm(home.services)

    def capturing(services, raws):
        searchable.append(home.texts("quiet"))
        if len(searchable) == 2:
            wanted.clear()
            done.set()
        return capture(services, raws)

    monkeypatch.setattr("rag_ingest_dagster.capture.streams.capture", capturing)
    assert uncaptured(home.ledger, home.services.nats) == 0
    now = {"occurred_at": clock.to_iso(clock.now())}
    on_nats(ensure_nats(home.settings), *map(sent, [*flood(30), message("q", "hello", team="quiet") | now]))
    wanted.set()
    with worker.serving(API, partial(tailing.tail, worker, wanted), grace=60):
        assert done.wait(120)
    assert searchable == [{}, {"q": ["hello"]}]
