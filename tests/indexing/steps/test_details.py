"""Who wrote a message, what it answers, and its metadata, from the event to the index."""

import pytest

from rag_ingest_dagster.health.explain import explain
from rag_ingest_dagster.upkeep.audit import audit
from rag_ingest_dagster.upkeep.erase import erase
from tests.support.events import MORNING, TEAM, doc, edit, message

METADATA = {"row": 4, "ripe": True, "kg": 2.5, 'a "b"': ["x", 1, "\ud800"], "none": []}


def by_actor(event, **actor):
    return event | {"actor": actor}


def stored(home, *names):
    return {chunk.source_id: tuple(getattr(chunk, name) for name in names) for chunk in home.chunks()}


def test_an_edit_keeps_what_it_omits_and_never_changes_the_author(home):
    first = message("m", "a", thread_id=7, reply_to_message_id="q", metadata=METADATA)
    home.ingest(
        by_actor(first, id="u1", name="Ada"),
        by_actor(edit("m", "b", at=5), id="mod", name="Moderator"),
        message("n", "a", user_id="u2", metadata={"old": 1}, thread_id="t"),
        by_actor(edit("n", "b", at=5, user_id="u2", author_name="Bo", metadata={}, thread_id="u"), kind="system"),
        by_actor(message("o", "a", user_id="u3"), id="importer", name="Importer"),
        by_actor(message("p", "Cy joined", user_id="u3"), id="server", kind="System"),
    )
    assert stored(home, "user_id", "author_name", "author_kind", "thread_id", "reply_to", "metadata", "sent_at") == {
        "m": ("u1", "Ada", None, "7", "q", METADATA | {'a "b"': ["x", 1, "\ufffd"]}, MORNING),
        "n": ("u2", "Bo", None, "u", None, {}, MORNING),
        "o": ("u3", None, None, None, None, {}, MORNING),
        "p": ("u3", None, "system", None, None, {}, MORNING),
    }
    assert not audit(home.services.ledger, home.services.lake, home.services.vectors, home.services.graph).total


BAD = [
    ("author_name", {"first": "Ada"}),
    ("thread_id", ["t"]),
    ("thread_id", "t" * 2000),
    ("reply_to", "a\0b"),
    ("metadata", "text"),
    ("metadata", {"nested": {"a": 1}}),
    ("metadata", {"n": float("nan"), "big": 2**70, "deep": [[1]]}),
    ("metadata", dict.fromkeys(map(str, range(65)), 1)),
    ("metadata", {"many": list(range(2000))}),
    ("metadata", {"long": "x" * 70_000}),
]


def test_a_bad_value_is_left_out_with_a_note(home):
    home.ingest(*(message(f"m{number}", "text", **{name: value}) for number, (name, value) in enumerate(BAD)))
    found = stored(home, "text", "author_name", "thread_id", "reply_to", "metadata")
    assert list(found.values()) == [("text", None, None, None, {})] * len(BAD)
    for number, (name, _) in enumerate(BAD):
        (event,) = explain(home.services, f"m{number}", TEAM)["documents"][0]["events"]
        assert (event["outcome"], event["reason"].startswith("left out"), name in event["reason"]) == ("indexed", 1, 1)


@pytest.mark.parametrize("build", [message, doc])
def test_a_confidential_row_has_no_name_or_metadata(home, build):
    home.ingest(build("s", "text", author_name="Ada", metadata={"a": 1}, thread_id="t", visibility="confidential"))
    assert stored(home, "author_name", "metadata", "thread_id") == {"s": (None, {}, "t")}
    assert home.search("Ada", visibilities=("confidential",), mode="keyword") == []


def test_an_erasure_leaves_no_name_or_metadata_in_the_ledger(home):
    home.ingest(message("m", "text", user_id="u", author_name="Zebedee", metadata={"pet": "quokka"}))
    erase(home.services, TEAM, user_id="u")
    kept = b"".join(path.read_bytes() for path in (home.settings.home / "ledger").iterdir())
    assert (b"Zebedee" in kept, b"quokka" in kept, home.chunks()) == (False, False, [])
