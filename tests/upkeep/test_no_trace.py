"""Once `erase` has returned, no file under the home holds the words."""

import io
import json
import os
import signal

import pytest

from rag_ingest_dagster.capture.positions import consumers
from rag_ingest_dagster.capture.streams import tail_streams, uncaptured
from rag_ingest_dagster.capture.uploads import copy_files, upload
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.engine.leases import RUN, leased
from rag_ingest_dagster.local.processes import recorded, wait_for_release
from rag_ingest_dagster.local.servers import ensure_nats
from rag_ingest_dagster.orchestration.instance import sync_partitions
from rag_ingest_dagster.upkeep.audit import audit
from rag_ingest_dagster.upkeep.erase import erase
from rag_ingest_dagster.upkeep.housekeeping import keep_house
from rag_ingest_dagster.upkeep.retention import set_rule
from tests.support import mappings
from tests.support.events import doc, edit, message
from tests.support.jetstream import on_nats, sent, stream
from tests.support.letters import list_dead_letters
from tests.support.mappings import TICKETS, ticket
from tests.support.traces import files_holding

WORD = "Zanzibarquince"


def publish(home, *events):
    def raw(body):
        return lambda jetstream: jetstream.publish("message.created", body)

    uncaptured(home.ledger, home.services.nats)
    on_nats(ensure_nats(home.settings), *(raw(each) if isinstance(each, bytes) else sent(each) for each in events))


def take_in(home):
    tail_streams(home.services, 10)
    home.settle()
    tail_streams(home.services, 10)


def in_the_stream(home):
    return on_nats(ensure_nats(home.settings), lambda jetstream: jetstream.stream_info("EVENTS")).state.messages


def test_no_file_of_the_embedded_stack_holds_an_erased_word(embedded_home):
    home = embedded_home
    publish(
        home,
        message("kept", "plum", user_id="u2"),
        message("m", f"I met {WORD} at https://example.org/{WORD} #{WORD}", user_id="u1"),
        edit("m", f"And {WORD} again #{WORD}", at=1),
        doc("d", f"# {WORD}\n\nAll about it.", title=f"The {WORD} papers", user_id="u1"),
        json.dumps(message("cut", f"{WORD} and so on", user_id="u1")).encode()[:-9],
        message("kept too", "pear", user_id="u2"),
    )
    key = DocumentKey("orchard", "media", f"{WORD}.txt")
    upload(home.services, key, io.BytesIO(f"Sent by {WORD}.".encode()), filename=f"{WORD}.txt", user_id="u1")
    take_in(home)
    # Both the files and the logs of each store hold it.
    home.services.vectors.compact(home.ledger.generations.live())
    home.services.graph.compact()
    # Through a real run, so that Dagster's history has had its chance to keep the word.
    home.capture(message("later", f"#{WORD}", user_id="u1"))
    sync_partitions(home.instance, home.ledger)
    home.execute("ingest", partition_key=home.ledger.documents.named("later")[0].partition)
    assert home.texts()["later"] and any((home.settings.home / "dagster").rglob("*.db"))
    publish(home, message("waiting", WORD, user_id="u1"), edit("waiting", f"{WORD}!", at=1, user_id="u2"))
    publish(home, message("waiting too", "fig", user_id="u2"))
    assert {first for first, _ in files_holding(home, WORD)} == {"bucket", "graph", "lake", "ledger", "milvus", "nats"}

    assert erase(home.services, "orchard", user_id="u1") == 5
    assert files_holding(home, WORD) == []
    home.settle()
    assert home.texts() == {"kept": ["plum"], "kept too": ["pear"], "waiting too": ["fig"]}
    assert (
        in_the_stream(home),
        audit(home.ledger, home.services.lake, home.services.vectors, home.services.graph).total,
        list_dead_letters(home.ledger),
    ) == (3, 0, [])


@pytest.mark.parametrize("whom", [{}, {"user_id": "u1"}], ids=["all of it", "its ends"])
def test_the_stream_loses_nothing_after_an_erasure_and_a_kill(home, whom):
    publish(home, message("a", WORD, user_id="u1"), message("b", "x", user_id="u2"), message("c", WORD, user_id="u1"))
    erase(home.services, "orchard", **whom)
    os.kill(recorded(home.settings, "nats").pid, signal.SIGKILL)
    wait_for_release(home.settings, "nats")
    publish(home, message("new", "pear", at=None))
    take_in(home)
    assert (home.texts()["new"], files_holding(home, WORD)) == (["pear"], [])
    assert [each["expired"] for each in consumers(home.ledger).values()] == [0]


def test_retention_reaches_the_embedded_stream(home):
    publish(home, message("old", WORD), message("new", "pear", at=None))
    take_in(home)
    set_rule(home.ledger, home.services.lake, "orchard", None, 1)
    keep_house(home.services)
    assert (files_holding(home, WORD), in_the_stream(home), home.texts()) == ([], 1, {"new": ["pear"]})


def test_a_stream_of_the_users_own_is_left_as_it_is(make_home, nats_url):
    on_nats(nats_url, stream("EVENTS", "message.>"), sent(message("m", WORD)))
    home = make_home(nats_url=nats_url, nats_streams="EVENTS")
    take_in(home)
    assert erase(home.services, "orchard") == 1
    assert WORD in on_nats(nats_url, lambda jetstream: jetstream.get_msg("EVENTS", 1)).data.decode()


def unreadable(text, **fields):
    whole = json.dumps(message("m", text, **fields))
    as_actor = {"type": "x", "actor": {"kind": "user", "id": fields["user_id"]}, "meta": {"team_id": fields["team"]}}
    return [
        whole[:-2].encode(),
        whole.encode("utf-16"),
        f"[{whole}]".encode(),
        json.dumps(whole).encode(),
        repr(json.loads(whole)).encode(),
        whole.encode() + b"\xff",
        f"{json.dumps(as_actor, ensure_ascii=False)} {text}".encode(),
    ]


@pytest.mark.parametrize("whom", [{}, {"user_id": "їжак"}], ids=["team", "user"])
def test_dead_letters_that_cannot_be_read_go_with_their_owner(home, whom):
    theirs = unreadable(WORD, team="orchard", user_id="їжак")
    others = unreadable("orchard їжак", team="orchard2", user_id="їжак")
    others += unreadable("їжак", team="orchard", user_id="їжак2") if whom else [b"{orchard"]
    home.ingest(*theirs, *others)
    erase(home.services, "orchard", **whom)
    assert (files_holding(home, WORD), len(list_dead_letters(home.ledger))) == ([], len(others))
    assert home.capture(*theirs).counts["erased"] == len(theirs)


def test_a_document_is_erased_though_its_mapping_is_gone(home):
    mappings.apply(home, TICKETS)
    secret = ticket("opened", 1, body=WORD)
    secret["payload"]["visibility"] = "team"
    home.ingest(secret, ticket("changed", 1, at=1, subject=WORD), ticket("opened", 2, body="plum"))
    mappings.remove(home, "ticket")
    home.settle()
    erase(home.services, "orchard", source_id="ticket:1")
    assert files_holding(home, WORD) == []
    mappings.apply(home, TICKETS)
    home.ingest(secret, ticket("opened", 1, at=None, body="new"))
    found = {chunk.source_id: (chunk.text, chunk.visibility) for chunk in home.chunks()}
    assert found == {"ticket:1": ("new", "team"), "ticket:2": ("plum", "public")}


def copy_in(home, *files):
    with leased(home.ledger, home.settings, RUN) as lease:
        copy_files(home.services, {file.name: file for file in files}, "orchard", "team", lease.id)
    home.settle()


def test_our_copies_in_the_bucket_go_and_the_users_own_objects_stay(home, tmp_path):
    for name in ("copied.txt", "overwritten.txt"):
        (tmp_path / name).write_text(WORD)
    home.put("orchard/dropped.txt", WORD)
    copy_in(home, *tmp_path.glob("*.txt"), home.bucket / "orchard/dropped.txt")
    home.put("orchard/overwritten.txt", "The only copy of this.")
    assert erase(home.services, "orchard") == 3
    assert sorted(file.name for file in home.bucket.rglob("*.txt")) == ["dropped.txt", "overwritten.txt"]
