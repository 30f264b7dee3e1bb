import hashlib
import json

import pytest

from rag_ingest_dagster.domain.clock import DAY, now, parse_time, to_iso
from rag_ingest_dagster.domain.events import RawEvent
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.sources.event_files import read_event_file
from rag_ingest_dagster.sources.fields import Limits
from rag_ingest_dagster.sources.parsing import parse_event
from tests.support.events import deleted, doc, event, message

LIMITS = Limits(event_bytes=4096, depth=64, id_bytes=512, tags=256)
SECOND_ENVELOPE = {
    "type": "chat.message.created",
    "event_id": "e3",
    "ts": "2026-03-02T09:25:00Z",
    "actor": {"id": "u7", "kind": "user"},
    "meta": {"team_id": "orchard"},
    "payload": {"message_id": "m2", "channel_id": "c1", "text_plain": "hello", "mode": " Team ", "indexed": True},
}


def parsed(body, subject=None):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    return parse_event(RawEvent(data, "test", 1, now(), subject), LIMITS)


def nested(depth):
    return [nested(depth - 1)] if depth else 0


@pytest.mark.parametrize(("given", "kept"), [("https://chat.example/m2",) * 2, ({"href": "elsewhere"}, None)])
def test_a_message_has_a_url_if_that_is_text(given, kept):
    found = parsed(SECOND_ENVELOPE | {"payload": SECOND_ENVELOPE["payload"] | {"url": given}})
    assert (found.content.text, found.content.url) == ("hello", kept)


def test_the_second_envelope_gives_the_same_fields_as_the_first():
    found = parsed(SECOND_ENVELOPE)
    (version,) = found.versions
    assert version.key == DocumentKey("orchard", "message", "m2")
    assert (version.user_id, version.channel_id, version.visibility, version.indexed) == ("u7", "c1", "team", True)
    assert (to_iso(version.occurred_at), found.content.text) == ("2026-03-02T09:25:00+00:00", "hello")


@pytest.mark.parametrize(
    ("mode", "meta", "visibility"),
    [
        ("markdown", {}, None),
        (420, {}, None),
        ("Confidential", {}, "confidential"),
        (None, {"visibility": "team"}, "team"),
    ],
)
def test_meta_does_not_make_the_first_envelope_the_second(mode, meta, visibility):
    (version,) = parsed(doc("d", "text", mode=mode) | {"meta": meta}).versions
    assert version.visibility == visibility


def test_a_summary_stands_in_for_text_and_an_agent_is_no_user():
    body = SECOND_ENVELOPE | {
        "actor": {"id": "a1", "kind": "agent"},
        "payload": {"message_id": 5, "text_summary": "gist"},
    }
    found = parsed(body)
    assert (found.content.text, found.key.source_id) == ("gist", "5")
    assert (found.versions[0].agent_id, found.versions[0].user_id) == ("a1", None)


@pytest.mark.parametrize(
    "spelled",
    [
        "2026-03-02T09:15:00Z",
        "2026-03-02t09:15:00z",
        "2026-03-02 09:15:00",
        "2026-03-02T11:15:00.000000000+02:00",
        "20260302T091500Z",
        1772442900,
        1772442900.0,
        1772442900000,
        " 1772442900 ",
    ],
)
def test_every_spelling_of_a_time(spelled):
    assert to_iso(parse_time(spelled)) == "2026-03-02T09:15:00+00:00"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b'{"event_type": "doc.upsert",', "broken JSON"),
        (b'{"event_type": "doc.upsert", "x": "caf\xe9"}', "not UTF-8"),
        (b"[1, 2]", "must be a JSON object"),
        (b"[" * 3000, "nested too deep"),
        ({"team_id": "orchard"}, "missing event_type"),
        (event("doc.upsert", text="x"), "missing doc_id"),
        (doc(" ", "x"), "missing doc_id"),
        (doc("d", "x", team=None), "missing team_id"),
        (doc("d", "x", team_id="another"), "team_id is given twice"),
        (doc(["d"], "x"), "doc_id must be a string"),
        (doc(True, "x"), "doc_id must be a string"),
        (doc("a\0b", "x"), "doc_id holds a NUL"),
        (doc("d", 5), "text must be a string"),
        (doc("d", "x", tags="a,b"), "tags must be a list"),
        (doc("d", "x", indexed="no"), "indexed must be true or false"),
        (doc("d", "x", visibility=["public"]), "visibility must be a string"),
        (doc("d", "x") | {"payload": "text"}, "payload must be an object"),
        (doc("d", "x") | {"occurred_at": "02/03/2026"}, "unreadable time"),
        (doc("d", "x") | {"occurred_at": 1e30}, "unreadable time"),
        (doc("d", "x") | {"occurred_at": float("nan")}, "unreadable time"),
        (doc("d", "x") | {"occurred_at": to_iso(now() + 2 * DAY)}, "in the future"),
        (doc("я" * 257, "x"), "RAG_MAX_ID_BYTES"),
        (doc("d", "x", tags=list(range(257))), "RAG_MAX_TAGS"),
        (doc("d", "x" * 5000), "RAG_MAX_EVENT_BYTES"),
        (doc("d", "x" * 50_000), "RAG_MAX_EVENT_BYTES"),
        (doc("d", "x", extra=nested(63)), "RAG_MAX_EVENT_DEPTH"),
        (event("file.uploaded", file_id="f"), "missing storage_key"),
        ({"event_type": "upload.complete", "id": "f", "key": "k"}, "missing disk"),
        ({"Records": [{"s3": 5}]}, "s3.object.key"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_event_is_a_dead_letter_that_names_its_cause(body, cause):
    found = parsed(body)
    assert found.disposition == "dead-letter"
    assert cause in found.reason
    assert not found.versions


def test_events_at_the_limits_are_accepted():
    assert parsed(doc("я" * 256, "x", tags=list(range(256)), extra=nested(62))).disposition == "version"


def test_a_dead_letter_still_names_its_owner():
    found = parsed(doc("d", "x" * 5000, user_id="u1"))
    assert (found.team_id, found.user_id, found.key.source_id) == ("orchard", "u1", "d")


def test_a_flaw_beside_a_delete_does_not_stop_it():
    assert parsed(deleted("doc", "d", visibility=7)).versions[0].effect == "delete"


def test_the_subject_is_the_type_when_the_envelope_has_none():
    assert (
        parsed({"id": 1, "disk": "default", "key": "a/b", "type": "image"}, "upload.complete").hint.payload["id"] == "1"
    )


def test_our_own_types_mean_nothing_from_elsewhere():
    body = {"event_type": "ingest.document.deleted", "micros": 1, "payload": {"team_id": "t", "kind": "doc", "id": "d"}}
    assert parsed(body).disposition == "ignored"


def test_a_duplicate_is_the_same_whole_event_however_it_is_spaced():
    body = message("m", "ї", event_id="e")
    respelled = json.dumps(dict(reversed(body.items())), indent=2, ensure_ascii=False).encode()
    assert parsed(body).digest == parsed(respelled).digest != parsed(message("m", "ї", event_id="e", at=1)).digest


def test_half_an_emoji_and_a_nul_do_not_cost_the_message():
    assert parsed(message("m", "cut \ud83d\0")).content.text == "cut \ufffd "


def test_chunk_ids_cannot_collide_across_separators():
    assert DocumentKey("a:b", "message", "5%").chunk_id(2) == hashlib.sha256(b"msg:a%3Ab:5%25:2").hexdigest()
    assert DocumentKey("a:b", "doc", "c").id != DocumentKey("a", "doc", "b:c").id


@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r", b"\r\n \r\n\r\n"])
def test_an_events_file_reads_the_same_however_it_was_saved(tmp_path, ending):
    (tmp_path / "events").write_bytes(b"\xef\xbb\xbf" + ending.join([b'{"a": 1}', b'{"b": 2}']))
    assert [raw.body for raw in read_event_file(tmp_path / "events")] == [b'{"a": 1}', b'{"b": 2}']
