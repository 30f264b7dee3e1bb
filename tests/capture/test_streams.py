"""Capture from real NATS."""

import asyncio
import json

import pytest
from nats.js.api import RetentionPolicy

from rag_ingest_dagster.capture.positions import consumers
from rag_ingest_dagster.capture.streams import tail_streams, uncaptured
from rag_ingest_dagster.domain.errors import SetupError, TransientError
from rag_ingest_dagster.domain.events import RawEvent
from rag_ingest_dagster.health.health import health
from rag_ingest_dagster.health.status import status
from rag_ingest_dagster.local.servers import ensure_nats
from rag_ingest_dagster.sources.nats_publisher import publish
from tests.support.events import channel, doc, event, message
from tests.support.jetstream import on_nats, sent, stream
from tests.support.letters import list_dead_letters
from tests.support.servers import NatsServer, write_certificate


@pytest.fixture
def nats_url(any_nats):
    with any_nats() as server:
        yield server.url


def tail(home):
    counts = tail_streams(home.services, 30)
    home.settle()
    return +counts


def test_published_lines_are_captured_and_outcomes_go_back(make_home):
    home = make_home(max_event_bytes=2_000_000)
    lines = [
        json.dumps(each).encode() for each in (doc("d", "text"), event("presence.changed"), doc("big", "x" * 2_000_000))
    ]
    published = publish(
        home.services.nats, [RawEvent(line, "file", 1, 0) for line in [*lines, b"{broken", b"{}", b"x" * 10**7]]
    )
    assert (published.count, len(published.refused), status(home.services)["pending"]) == (5, 1, 5)
    assert tail(home) == {"version": 1, "ignored": 1, "dead-letter": 3}
    reasons = [letter["reason"].partition(":")[0] for letter in list_dead_letters(home.ledger)]
    assert reasons == ["too large", "broken JSON", "missing event_type"]
    assert (tail(home), uncaptured(home.ledger, home.services.nats), home.ledger.outbox.oldest(1)) == (
        {},
        0,
        [],
    )
    url = status(home.services)["endpoints"]["nats"]
    outcome = on_nats(url, lambda jetstream: jetstream.get_last_msg("OUTCOMES", "rag.document.indexed"))
    assert json.loads(outcome.data)["source_id"] == "d"


def test_an_embedded_stream_of_the_first_release_gains_the_subjects_of_channels(home):
    on_nats(ensure_nats(home.settings), stream("EVENTS", "message.>", "chat.>", "doc.>", "file.>", "upload.>"))
    assert uncaptured(home.ledger, home.services.nats) == 0
    on_nats(ensure_nats(home.settings), sent(channel("created", "c", private=True)))
    assert tail(home) == {"version": 1}
    assert home.ledger.channels.one("orchard", "c").private


def test_a_backlog_larger_than_one_pull_is_captured_whole(home, monkeypatch):
    monkeypatch.setattr("rag_ingest_dagster.capture.streams.SEGMENT_EVENTS", 40)
    publish(
        home.services.nats, [RawEvent(json.dumps(message(str(n), "hi")).encode(), "file", n, 0) for n in range(121)]
    )
    assert tail_streams(home.services, 30)["version"] == 121


def test_nothing_is_acknowledged_that_was_not_stored(make_home, nats_url, monkeypatch):
    home = make_home(nats_url=nats_url, nats_streams="APP")
    on_nats(nats_url, stream("APP", "doc.>"), sent(doc("d", "text")))

    def full(*_):
        raise TransientError("no space left")

    with monkeypatch.context() as patched, pytest.raises(TransientError, match="no space"):
        patched.setattr(home.services.lake, "write_segment", full)
        tail(home)
    assert uncaptured(home.ledger, home.services.nats) == 1
    assert tail(home) == {"version": 1}


def test_several_streams_and_a_work_queue_whose_other_messages_stay(make_home, nats_url):
    settings = {"nats_url": nats_url, "nats_streams": "QUEUE,DOCS"}
    on_nats(
        nats_url,
        stream("QUEUE", "message.>", "billing.>", retention=RetentionPolicy.WORK_QUEUE),
        stream("DOCS", "doc.>"),
        *map(
            sent,
            [
                message("m", "a"),
                event("message.updated", message_id="m", text="b", at=1),
                event("billing.due"),
                doc("d", "c"),
            ],
        ),
    )
    with pytest.raises(SetupError, match="RAG_NATS_SUBJECTS"):
        tail(make_home(**settings))
    home = make_home(**settings, nats_subjects="message.created,message.updated,doc.>")
    tail(home)
    assert (home.texts(), uncaptured(home.ledger, home.services.nats)) == ({"m": ["b"], "d": ["c"]}, 0)
    assert on_nats(nats_url, lambda jetstream: jetstream.stream_info("QUEUE")).state.messages == 1
    tail(home)
    assert [each.config.name for each in on_nats(nats_url, lambda jetstream: jetstream.streams_info())] == [
        "DOCS",
        "QUEUE",
    ]
    assert home.ledger.outbox.oldest(1) == []


def test_a_missing_stream_and_anothers_consumer_are_refused(make_home, nats_url):
    first, second = (make_home(nats_url=nats_url, nats_streams="APP") for _ in range(2))
    with pytest.raises(SetupError, match="no stream 'APP'"):
        tail(first)
    on_nats(nats_url, stream("APP", "doc.>"))
    tail(first)
    with pytest.raises(SetupError, match="not this installation's"):
        tail(second)


@pytest.mark.parametrize(("start", "taken"), [("new", []), ("2", ["b"]), ("2020-01-01T00:00:00Z", ["a", "b"])])
def test_where_a_new_consumer_starts(make_home, nats_url, start, taken):
    on_nats(nats_url, stream("APP", "doc.>"), sent(doc("a", "text")), sent(doc("b", "text")))
    home = make_home(nats_url=nats_url, nats_streams="APP", nats_start=start)
    tail(home)
    assert list(home.texts()) == taken


def test_expired_messages_are_reported_and_a_recreated_stream_is_read_anew(make_home, nats_url):
    home = make_home(nats_url=nats_url, nats_streams="APP")
    on_nats(nats_url, stream("APP", "doc.>", max_msgs=2), sent(doc("first", "text")))
    tail(home)
    on_nats(nats_url, *(sent(doc(f"d{number}", "text")) for number in range(5)))
    tail(home)
    on_nats(
        nats_url, lambda jetstream: jetstream.delete_stream("APP"), stream("APP", "doc.>"), sent(doc("anew", "text"))
    )
    tail(home)
    assert list(home.texts()) == ["anew", "d3", "d4", "first"]
    assert [position["expired"] for position in consumers(home.ledger).values()] == [3]
    assert [each.name for each in health(home.services) if each.alarming] == ["expired_messages"]
    (summary,) = (each.summary for each in health(home.services) if each.alarming)
    assert summary == "3 messages left NATS uncaptured, the latest in the last day"


@pytest.mark.parametrize(
    ("flags", "right", "wrong"),
    [
        (
            ["--user", "app", "--pass", "s3cret"],
            {"nats_user": "app", "nats_password": "s3cret"},
            {"nats_user": "app", "nats_password": "s3cret2"},
        ),
        (["--auth", "s3cret"], {"nats_token": "s3cret"}, {"nats_token": "s3cret2"}),
    ],
)
def test_credentials_work_and_are_never_shown(make_home, flags, right, wrong):
    with NatsServer(*flags) as server:
        login = {name.removeprefix("nats_"): value for name, value in right.items()}
        on_nats(server.url, stream("APP", "doc.>"), sent(doc("d", "text")), **login)
        refused = status(make_home(nats_url=server.url, nats_streams="APP", **wrong).services)
        assert (refused["endpoints"]["nats"], "refuses these credentials" in refused["notices"][0]) == (None, True)
        assert tail(make_home(nats_url=server.url, nats_streams="APP", **right)) == {"version": 1}
        in_url = server.url.replace("//", f"//{':'.join(login.values())}@")
        shown = status(make_home(nats_url=in_url, nats_streams="APP", nats_durable="second").services)
    assert shown["endpoints"]["nats"] == server.url
    assert "s3cret" not in repr([refused, shown])


def test_tls_with_a_private_authority_and_a_client_certificate(make_home, tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    write_certificate(certificate, key)
    with NatsServer(
        "--tlsverify", "--tlscert", str(certificate), "--tlskey", str(key), "--tlscacert", str(certificate)
    ) as server:
        settings = {"nats_url": server.url.replace("nats:", "tls:"), "nats_streams": "APP"}
        with pytest.raises(SetupError, match="RAG_NATS_TLS_CA"):
            tail(make_home(**settings))
        home = make_home(**settings, nats_tls_ca=certificate, nats_tls_cert=certificate, nats_tls_key=key)

        async def feed():
            async with home.services.nats.connect() as client:
                await stream("APP", "doc.>")(client.jetstream())
                await sent(doc("d", "text"))(client.jetstream())

        asyncio.run(feed())
        assert tail(home) == {"version": 1}


def test_a_nats_that_is_away_is_transient(make_home):
    with NatsServer() as server:
        home = make_home(nats_url=server.url, nats_streams="APP")
    with pytest.raises(TransientError, match="NATS cannot be used"):
        tail(home)
