"""Any order, repetition, batching and interruption of the same events gives the same stores."""

import itertools
import json
from contextlib import contextmanager, suppress
from datetime import timedelta
from unittest.mock import patch

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rag_ingest_dagster.capture.segments import capture
from rag_ingest_dagster.domain.clock import to_micros
from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.domain.events import RawEvent
from rag_ingest_dagster.upkeep.audit import audit
from tests.support.events import MORNING, event
from tests.support.home import Home

# Each is one chunk, so a text is the list of its chunks.
PARAGRAPHS = [" ".join([word] * 150) for word in ("apple", "pear", "plum")]
# Each is one chunk too, and gives these edges.
SAYING = {
    "ask Ada Quince about OPS-12 " + "fig " * 144 + "figs": [
        ("REFERS_TO", "Entity", "ada quince"),
        ("REFERS_TO", "Entity", "ops-12"),
    ],
    "read [this](b) with Ada Quince " + "nut " * 144 + "nuts": [
        ("REFERS_TO", "Entity", "ada quince"),
        ("LINKS_TO", "Link", "b"),
    ],
    "see https://example.org/a " + "oat " * 147 + "oats": [("LINKS_TO", "Link", "https://example.org/a")],
}
TYPES = {"message": ["created", "updated", "deleted"], "doc": ["upsert", "deleted"]}
LABELS = ("visibility", "channel_id", "indexed", "author_name", "thread_id", "reply_to", "metadata")
_teams = (f"team{number}" for number in itertools.count())


@st.composite
def histories(draw):
    """Upserts of one document never share a time, since that tie is the one place where order counts."""
    steps = []
    for time in range(draw(st.integers(2, 9))):
        kind = draw(st.sampled_from(["message", "doc"]))
        action = draw(st.sampled_from(TYPES[kind]))
        step = {"kind": kind, "id": draw(st.sampled_from(["a", "a", "b"])), "action": action, "time": time}
        if action == "deleted":
            step["time"] = draw(st.integers(0, 9))
        else:
            step["chunks"] = draw(st.lists(st.sampled_from([*PARAGRAPHS, *SAYING]), max_size=3))
            if kind == "doc":
                step["url"] = draw(st.sampled_from([None, "https://example.org/a"]))
            step["tags"] = draw(st.lists(st.sampled_from(["red", "ripe"]), unique=True))
            step["visibility"] = draw(st.sampled_from([None, None, "public", "team", "confidential"]))
            step["channel_id"] = draw(st.sampled_from([None, "c1", "c2"]))
            step["indexed"] = draw(st.sampled_from([None, None, None, True, False]))
            step["author_name"] = draw(st.sampled_from([None, "Ada", "Bo"]))
            step["thread_id"] = draw(st.sampled_from([None, None, "a", "t"]))
            step["reply_to"] = draw(st.sampled_from([None, None, "a", "b"]))
            step["metadata"] = draw(st.sampled_from([None, {}, {"row": 1}, {"row": [2, "x"]}]))
        steps.append(step)
    # Events with no id and no time, some equal to earlier ones. Their times are only their places in the stream.
    for time, step in enumerate(draw(st.lists(st.sampled_from(steps), max_size=5)), draw(st.sampled_from([10, -10]))):
        steps.append(step | {"time": time, "untimed": True})
    return steps


def as_event(step, team):
    fields = {name: step[name] for name in ("tags", "url", *LABELS) if step.get(name) is not None}
    fields |= {f"{step['kind']}_id": step["id"], "text": "\n\n".join(step.get("chunks", []))}
    body = event(
        f"{step['kind']}.{step['action']}", at=None if "untimed" in step else step["time"], team=team, **fields
    )
    stored_at = to_micros(MORNING + timedelta(seconds=step["time"]))
    return RawEvent(json.dumps(body).encode(), "test", 0, stored_at, place=str(step["time"]))


def model(steps, team):
    """The promises, restated with none of the product's code."""
    chunks, edges = set(), set()
    for kind, name in {(step["kind"], step["id"]) for step in steps}:
        own = [step for step in steps if (step["kind"], step["id"]) == (kind, name)]
        if born := [step["time"] for step in own if step["action"] == "created"]:
            # A message's delete follows its creation.
            own = [s | {"time": max(s["time"], min(born))} if s["action"] == "deleted" else s for s in own]
        own.sort(key=lambda step: (step["time"], step["action"] == "deleted"), reverse=True)
        named = {label: [step[label] for step in own if step.get(label) is not None] for label in LABELS}
        if own[0]["action"] == "deleted" or named["indexed"][:1] == [False]:
            continue
        unborn = kind == "message" and all(step["action"] != "created" for step in own)
        visibility = next(iter(named["visibility"]), "confidential" if unborn else "public")
        channel, secret = next(iter(named["channel_id"]), None), visibility == "confidential"
        time = MORNING + timedelta(seconds=own[0]["time"])
        upserts = [step for step in own if step["action"] != "deleted"]
        authors = upserts
        if kind == "message":
            authors = [step for step in upserts if step["action"] == "created"] + upserts[::-1]
        details = (
            None if secret else next((step["author_name"] for step in authors if step["author_name"]), None),
            *(next(iter(named[label]), None) for label in ("thread_id", "reply_to")),
            json.dumps({} if secret else next(iter(named["metadata"]), {})),
            MORNING + timedelta(seconds=upserts[-1]["time"]),
        )
        for place, text in enumerate(own[0]["chunks"]):
            chunks.add((kind, name, place, "" if secret else text, visibility, channel, time, *details))
        node = (kind.capitalize(), name)
        edges.add((node, "BELONGS_TO", ("MicroDAO", team)))
        edges |= {(node, "BELONGS_TO", ("Channel", channel))} if channel else set()
        edges |= {(node, "MENTIONS", ("Topic", tag)) for tag in own[0]["tags"] if not secret}
        url = own[0].get("url")
        said = [edge for text in own[0]["chunks"] for edge in SAYING.get(text, ())]
        # No document links to itself.
        said = [edge for edge in said if edge[2] != url and ("doc", edge[2]) != (kind, name)]
        said += [("LOCATED_AT", "Link", url)] if url else []
        edges |= {(node, relation, (label, far)) for relation, label, far in said if not secret}
        answered = ("Message", next(iter(named["reply_to"]), None))
        edges |= {(node, "REPLIES_TO", answered)} if answered[1] and answered != node else set()
    return chunks, edges


@contextmanager
def failing(home, countdown, after):
    """Fails one write to the lake, the ledger, Milvus or the graph, just before or just after it takes effect."""
    services, calls = home.services, itertools.count()

    def wrapped(owner, name):
        original = getattr(owner, name)

        def write(*arguments, **options):
            chosen = next(calls) == countdown
            if chosen and not after:
                raise TransientError("injected")
            result = original(*arguments, **options)
            if chosen:
                raise TransientError("injected")
            return result

        return patch.object(owner, name, write)

    with (
        wrapped(services.lake, "write_segment"),
        wrapped(home.ledger.database, "change"),
        wrapped(services.vectors, "upsert"),
        wrapped(services.vectors, "trim"),
        wrapped(services.graph, "write"),
        suppress(TransientError),
    ):
        yield


@pytest.fixture(scope="module")
def shared_home(tmp_path_factory, milvus_uri):
    home = Home(tmp_path_factory.mktemp("any-order"), milvus_uri)
    yield home
    home.close()


def restart(home):
    """What the passing of a lease's time does."""
    for lease in home.ledger.leases.all():
        home.ledger.leases.release(lease.id, crashed=True)


@settings(max_examples=40, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(steps=histories(), chance=st.randoms(use_true_random=True))
def test_both_stores_equal_the_model(shared_home, steps, chance):
    home, team = shared_home, next(_teams)
    waiting = [as_event(step, team) for step in steps + chance.choices(steps, k=chance.randrange(4))]
    chance.shuffle(waiting)
    while waiting:
        size = chance.randint(1, 4)
        batch, waiting = waiting[:size], waiting[size:]
        acknowledged = False
        with failing(home, chance.randrange(55), after=chance.random() < 0.5):
            capture(home.services, batch)
            acknowledged = True
            if chance.random() < 0.85:
                home.run()
        restart(home)
        if not acknowledged:
            waiting += batch
    home.settle()
    stored = {
        (
            each.kind,
            each.source_id,
            each.chunk_index,
            each.text,
            each.visibility,
            each.channel_id,
            each.created_at,
            each.author_name,
            each.thread_id,
            each.reply_to,
            json.dumps(each.metadata),
            each.sent_at,
        )
        for each in home.chunks(team)
    }
    assert (stored, home.edges(team)) == model(steps, team)


@pytest.mark.slow
def test_a_failure_at_each_single_write_is_mended_by_the_next_run(shared_home):
    home = shared_home
    for countdown in itertools.count():
        team = next(_teams)
        home.ingest(event("doc.upsert", team=team, doc_id="d", text="\n\n".join(PARAGRAPHS), tags=["old"]))
        shorter, finished = event("doc.upsert", at=1, team=team, doc_id="d", text=team, tags=["new"]), False
        with failing(home, countdown, after=True):
            home.ingest(shorter)
            finished = True
        assert home.texts(team), "search went dark"
        restart(home)
        home.ingest(shorter)
        assert home.texts(team) == {"d": [team]}
        assert {target for _, _, target in home.edges(team)} == {("MicroDAO", team), ("Topic", "new")}
        if finished:
            break
    assert countdown > 20
    assert not audit(home.ledger, home.services.lake, home.services.vectors, home.services.graph).total
