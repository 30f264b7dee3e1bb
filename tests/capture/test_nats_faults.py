"""A lasting connection, and what real servers, old and current, do to one."""

import json
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from rag_ingest_dagster.capture.positions import CONSUMER_FACTS, consumers
from rag_ingest_dagster.capture.streams import Streams, tail_streams, uncaptured
from rag_ingest_dagster.domain.errors import SetupError, TransientError
from rag_ingest_dagster.locks import LockName
from rag_ingest_dagster.stores.ledger.facts import Fact
from tests.support.events import doc, message
from tests.support.jetstream import api, on_nats, reconfigured, restored, sent, stream
from tests.support.servers import HOST, NatsServer, free_port

DURABLE = "rag-ingest-worker"
PATIENCE = 60


@pytest.fixture
def server(any_nats):
    with any_nats() as server:
        on_nats(server.url, stream("APP", "doc.>"))
        yield server


@pytest.fixture
def home(make_home, server):
    home = make_home(nats_url=server.url, nats_streams="APP")
    tail_streams(home.services, PATIENCE)
    return home


@pytest.fixture
def streams(home):
    with Streams(home.services) as streams:
        assert streams.pull() == {}
        yield streams


def docs(*names):
    return [sent(doc(str(name), "text")) for name in names]


def position(home):
    (only,) = consumers(home.ledger).values()
    return only


def until(condition):
    for _ in range(PATIENCE * 50):
        if condition():
            return
        threading.Event().wait(0.02)
    raise TimeoutError


def open_pulls(server):
    return on_nats(server.url, lambda jetstream: jetstream.consumer_info("APP", DURABLE)).num_waiting


def test_a_pull_wakes_for_any_stream_and_waits_without_the_lock(make_home, server):
    on_nats(server.url, stream("CHAT", "message.>"))
    home = make_home(nats_url=server.url, nats_streams="APP,CHAT")
    with Streams(home.services) as streams, ThreadPoolExecutor() as pool:
        assert streams.pull() == {}
        for send in (sent(message("m", "hi")), *docs("d")):
            pulling = pool.submit(streams.pull, PATIENCE)
            until(lambda: open_pulls(server))
            with home.ledger.lock(LockName.CAPTURE):
                on_nats(server.url, send)
            assert pulling.result() == {"version": 1}
    assert uncaptured(home.ledger, home.services.nats) == 0


def test_waiting_in_vain_writes_nothing(home, streams, monkeypatch):
    monkeypatch.setattr("rag_ingest_dagster.capture.streams._NOTE_SECONDS", 0.01)
    monkeypatch.setattr(home.ledger.facts._db, "write", lambda: pytest.fail("wrote"))
    assert (streams.pull(0.1), streams.publish_outcomes(), streams.notice) == ({}, 0, None)
    with pytest.raises(pytest.fail.Exception):
        home.ledger.facts.set(Fact("the spy"), "works")


def test_a_filled_pull_does_not_end_the_next(server, home, streams, monkeypatch):
    on_nats(server.url, *docs(*range(13)))
    assert [(streams.pull(most=4)["version"], streams.behind) for _ in range(4)] == [(4, 9), (4, 5), (4, 1), (1, 0)]
    on_nats(server.url, *docs(*range(13, 26)))
    monkeypatch.setattr("rag_ingest_dagster.capture.streams.SEGMENT_EVENTS", 4)
    assert tail_streams(home.services, PATIENCE) == {"version": 13}


@pytest.mark.parametrize("limit", ["max_request_batch", "max_ack_pending"])
def test_a_servers_limits_are_kept_to(make_home, any_nats, limit):
    with any_nats(config=f"jetstream {{ limits {{ {limit}: 3 }} }}") as server:
        on_nats(server.url, stream("APP", "doc.>"), *docs(*range(10)))
        assert tail_streams(make_home(nats_url=server.url, nats_streams="APP").services, PATIENCE) == {"version": 10}


def limit_consumer(server, **limits):
    """These cannot be changed in a consumer that exists."""
    config = on_nats(server.url, api(f"CONSUMER.INFO.APP.{DURABLE}"))["config"] | limits
    create = api(f"CONSUMER.DURABLE.CREATE.APP.{DURABLE}", {"stream_name": "APP", "config": config})
    on_nats(server.url, lambda jetstream: jetstream.delete_consumer("APP", DURABLE), create)


def test_a_consumers_limits_are_kept_to(server, home):
    limit_consumer(server, max_bytes=2000, max_expires=50_000_000)
    on_nats(server.url, *docs(*range(20)), sent(doc("over the limit", "word " * 1000)), *docs("last"))
    assert tail_streams(home.services, PATIENCE) == {"version": 22}
    with Streams(home.services) as streams:
        assert (streams.pull(0.1), streams.notice) == ({}, None)


def test_any_other_refusal_is_given_in_the_servers_words(server, home):
    limit_consumer(server, max_waiting=1)
    with Streams(home.services) as streams:
        with frozen_reader(server):
            until(lambda: not streams.pull(0.05) and streams.notice)
            assert streams.notice.endswith("on APP: 409 Exceeded MaxWaiting")
        on_nats(server.url, *docs("d"))
        assert (streams.pull(PATIENCE), streams.notice) == ({"version": 1}, None)


def test_outcomes_that_are_refused_wait_and_hold_up_no_capture(server, home, monkeypatch):
    monkeypatch.setattr("rag_ingest_dagster.capture.streams.SEGMENT_EVENTS", 2)
    home.ingest(doc("first", "text"))
    on_nats(server.url, stream("OUTCOMES", "rag.>", max_msg_size=1), *docs(*range(7)))
    with pytest.raises(TransientError, match=r"outcomes wait.*size exceeds"):
        tail_streams(home.services, PATIENCE)
    assert (home.pending, len(home.ledger.outbox.oldest(9))) == (7, 1)


def test_a_full_consumer_says_so_and_holds_up_no_other_stream(make_home, server):
    async def taken_and_kept(jetstream):
        await (await jetstream.pull_subscribe_bind(durable=DURABLE, stream="APP")).fetch(1, PATIENCE)

    on_nats(server.url, stream("CHAT", "message.>"), *docs("a", "b"), sent(message("m", "hi")))
    home = make_home(nats_url=server.url, nats_streams="APP,CHAT")
    assert uncaptured(home.ledger, home.services.nats) == 3
    on_nats(server.url, reconfigured("APP", DURABLE, max_ack_pending=1), taken_and_kept)
    with pytest.raises(TransientError, match="on APP: all 1 messages that max_ack_pending allows"):
        tail_streams(home.services, PATIENCE)
    assert (home.pending, uncaptured(home.ledger, home.services.nats)) == (1, 2)


@pytest.mark.services
def test_a_paused_consumer_says_so_until_it_is_resumed(make_home):
    with NatsServer(current=True) as server:
        on_nats(server.url, stream("APP", "doc.>"), *docs("d"))
        home = make_home(nats_url=server.url, nats_streams="APP")
        assert uncaptured(home.ledger, home.services.nats) == 1
        on_nats(server.url, api(f"CONSUMER.PAUSE.APP.{DURABLE}", {"pause_until": "2200-01-01T00:00:00Z"}))
        with Streams(home.services) as streams:
            assert (streams.pull(), streams.notice.rpartition(": ")[2]) == ({}, "it is paused")
            on_nats(server.url, api(f"CONSUMER.PAUSE.APP.{DURABLE}"))
            assert (streams.pull(PATIENCE), streams.notice) == ({"version": 1}, None)


@pytest.mark.parametrize(("denied", "action"), [("$JS.API.CONSUMER.MSG.NEXT.>", "pull"), ("$JS.ACK.>", "acknowledge")])
def test_a_missing_permission_is_named(make_home, denied, action, monkeypatch):
    monkeypatch.setattr("rag_ingest_dagster.sources.nats_reader._ACKNOWLEDGE_SECONDS", 1)
    user = f'{{ user: app, password: secret, permissions: {{ publish: {{ deny: ["{denied}"] }} }} }}'
    with NatsServer(config=f"authorization {{ users: [{user}] }}") as server:
        on_nats(server.url, stream("APP", "doc.>"), *docs("d"), user="app", password="secret")
        home = make_home(nats_url=server.url, nats_streams="APP", nats_user="app", nats_password="secret")
        with pytest.raises(SetupError, match=f"does not let this user {action}"):
            tail_streams(home.services, PATIENCE)


@pytest.mark.parametrize("start", ["new", "beginning"])
def test_a_deleted_consumer_comes_back_and_misses_nothing(make_home, server, start):
    on_nats(server.url, *docs("before"))
    home = make_home(nats_url=server.url, nats_streams="APP", nats_start=start)
    with Streams(home.services) as streams:
        streams.pull()
        streams.pull(0.01)
        on_nats(server.url, lambda jetstream: jetstream.delete_consumer("APP", DURABLE), *docs("meanwhile"))
        assert streams.pull(PATIENCE) == {"version": 1} | ({} if start == "new" else {"duplicate": 1})


def test_a_recreated_stream_is_read_from_its_beginning_whatever_the_first_start(make_home, server):
    on_nats(server.url, *docs(1, 2, 3))
    home = make_home(nats_url=server.url, nats_streams="APP", nats_start="3")
    assert tail_streams(home.services, PATIENCE) == {"version": 1}
    origin = position(home)["origin"]
    on_nats(server.url, lambda jetstream: jetstream.delete_stream("APP"), stream("APP", "doc.>"), *docs(4, 5, 6))
    assert (tail_streams(home.services, PATIENCE), position(home)["origin"] == origin) == ({"version": 3}, False)


def test_a_restart_is_survived(server, streams):
    streams.pull(0.01)
    server.stop()
    with pytest.raises(TransientError):
        streams.pull(PATIENCE)
    for name in ("after an outage", "after a restart that no pull saw"):
        server.start()
        on_nats(server.url, *docs(name))
        assert streams.pull(PATIENCE) == {"version": 1}
        server.stop()


@pytest.mark.parametrize("how", ["changed", "restored", "restored without its consumers"])
def test_a_stream_whose_creation_time_was_renewed_is_the_same_stream(server, home, how):
    """After a restart NATS 2.9 holds a new time in reserve, which a change or a backup then writes down."""
    on_nats(server.url, *docs(1, 2, 3))
    tail_streams(home.services, PATIENCE)
    as_in_the_first_release = {key: position(home)[key] for key in ("origin", "next", "lag", "expired")}
    home.ledger.facts.set(CONSUMER_FACTS.of(f"APP/{DURABLE}"), as_in_the_first_release)
    server.stop()
    server.start()
    if how == "changed":
        on_nats(server.url, lambda jetstream: jetstream.update_stream(name="APP", subjects=["doc.>", "chat.>"]))
        server.stop()
        server.start()
    else:
        on_nats(server.url, restored("APP", consumers=how == "restored"))
    on_nats(server.url, lambda jetstream: jetstream.purge_stream("APP", keep=1), *docs(4))
    assert tail_streams(home.services, PATIENCE)["version"] == 1
    assert position(home).items() >= (as_in_the_first_release | {"next": 5}).items()


def test_only_what_expired_unstored_counts_as_expired(server, home, streams, monkeypatch):
    def full(*_):
        raise TransientError("no space left")

    def purge(jetstream):
        return jetstream.purge_stream("APP")

    on_nats(server.url, *docs(1, 2, 3))
    assert streams.pull() == {"version": 3}
    on_nats(server.url, purge, *docs(4, 5))
    streams.close()
    monkeypatch.setattr(home.services.lake, "write_segment", full)
    with pytest.raises(TransientError, match="no space"):
        tail_streams(home.services, PATIENCE)
    assert position(home)["expired"] == 0
    on_nats(server.url, purge)
    assert (tail_streams(home.services, PATIENCE), position(home)["expired"]) == ({}, 2)


def test_a_failed_capture_is_tried_again_with_the_same_messages(server, home, streams, monkeypatch):
    on_nats(server.url, *docs(1, 2))
    with monkeypatch.context() as patched, pytest.raises(ZeroDivisionError):
        patched.setattr(home.services.lake, "write_segment", lambda *_: 1 / 0)
        streams.pull()
    assert (streams.pull(), uncaptured(home.ledger, home.services.nats)) == ({"version": 2}, 0)


WAITER = """
import asyncio, sys, nats
async def wait():
    client = await nats.connect(sys.argv[1])
    inbox = await client.subscribe(client.new_inbox())
    await client.publish(sys.argv[2], b'{"batch": 1}', inbox.subject)
    await asyncio.sleep(600)
asyncio.run(wait())
"""


@contextmanager
def frozen_reader(server):
    command = [sys.executable, "-c", WAITER, server.url, f"$JS.API.CONSUMER.MSG.NEXT.APP.{DURABLE}"]
    with subprocess.Popen(command) as reader:
        try:
            until(lambda: open_pulls(server))
            reader.send_signal(signal.SIGSTOP)
            yield
        finally:
            reader.kill()
    until(lambda: not open_pulls(server))


def test_a_message_that_a_frozen_reader_took_comes_again(make_home, server):
    home = make_home(nats_url=server.url, nats_streams="APP", lease_seconds=2)
    assert uncaptured(home.ledger, home.services.nats) == 0
    with frozen_reader(server), Streams(home.services) as streams:
        on_nats(server.url, *docs(*range(5)))
        until(lambda: streams.pull(1) and home.pending == 5)
    assert uncaptured(home.ledger, home.services.nats) == 0


def test_a_reader_that_does_not_pull_holds_one_message_and_hands_it_back(server, home, streams):
    with Streams(home.services) as other, ThreadPoolExecutor() as pool:
        waiting = pool.submit(other.wait, PATIENCE)
        until(lambda: open_pulls(server))
        on_nats(server.url, *docs(*range(5)))
        assert (waiting.result(), streams.pull()) == (True, {"version": 4})
    # A redelivery would take twenty seconds.
    assert streams.pull() == {"version": 1}


def test_a_signal_ends_a_wait(server, streams):
    class Terminated(BaseException):
        pass

    def terminate(*_):
        raise Terminated

    previous = signal.signal(signal.SIGUSR1, terminate)
    try:
        with ThreadPoolExecutor() as pool, pytest.raises(Terminated):
            main = threading.main_thread().ident
            pool.submit(lambda: until(lambda: open_pulls(server)) or signal.pthread_kill(main, signal.SIGUSR1))
            streams.pull(PATIENCE)
    finally:
        signal.signal(signal.SIGUSR1, previous)
    on_nats(server.url, *docs("d"))
    assert streams.pull(PATIENCE) == {"version": 1}


def test_a_domain_reaches_the_hubs_streams_through_a_leaf(make_home, any_nats):
    def leaf_is_joined():
        try:
            return uncaptured(home.ledger, home.services.nats) == 1
        except TransientError:
            return False

    port = free_port()
    hub = any_nats(config=f'jetstream {{ domain: hub }}\nleafnodes {{ listen: "{HOST}:{port}" }}')
    leaf = any_nats(
        config=f'jetstream {{ domain: edge }}\nleafnodes {{ remotes: [{{ url: "nats://{HOST}:{port}" }}] }}'
    )
    with hub, leaf:
        on_nats(hub.url, stream("APP", "doc.>"), stream("OUTCOMES", "rag.>"), *docs("d"))
        settings = {"nats_url": leaf.url, "nats_streams": "APP"}
        home = make_home(**settings, nats_domain="hub")
        until(leaf_is_joined)
        assert (
            tail_streams(home.services, PATIENCE),
            uncaptured(home.ledger, home.services.nats),
        ) == ({"version": 1}, 0)
        home.settle()
        tail_streams(home.services, PATIENCE)
        outcome = on_nats(hub.url, lambda jetstream: jetstream.get_last_msg("OUTCOMES", "rag.document.indexed"))
        assert json.loads(outcome.data)["source_id"] == "d"
        other = make_home(**settings).services
        with pytest.raises(SetupError, match="no stream 'APP'"):
            uncaptured(other.ledger, other.nats)
        other = make_home(**settings, nats_domain="elsewhere").services
        with pytest.raises(TransientError, match="RAG_NATS_DOMAIN"):
            uncaptured(other.ledger, other.nats)
