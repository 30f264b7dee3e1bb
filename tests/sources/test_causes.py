"""The cause and the place of a fault, for the reasons that parsing really gives."""

import json

import pytest

from rag_ingest_dagster.domain.causes import as_text, cause_of, fault_in
from rag_ingest_dagster.domain.clock import now
from rag_ingest_dagster.domain.events import RawEvent
from rag_ingest_dagster.sources.fields import Limits
from rag_ingest_dagster.sources.parsing import parse_event
from tests.support.events import doc, event

BOM = b"\xef\xbb\xbf"


@pytest.mark.parametrize(
    ("body", "cause", "fault", "before"),
    [
        ('{"груша": 🍐}'.encode(), "broken JSON", "🍐", '"груша": '),
        (BOM + b'{"a": 1,\r\n ]', "broken JSON", "]", "\r\n "),
        (b'{"a": ', "broken JSON", "", '{"a": '),
        ('{"año": "'.encode() + b'a\xf1o"}', "not UTF-8", r"\xf1", '{"año": "a'),
        (BOM + b'{"a": "\xff"}', "not UTF-8", r"\xff", '{"a": "'),
        (
            {"meta": {"text": "fine"}, "type": "doc.upsert"} | doc("d", [1]),
            "wrong type: text must be a string, not a list",
            '"text": [1]',
            '"d", ',
        ),
        (
            doc("d", "x", tags=list("abc")),
            "N tags are over the limit of 2 (RAG_MAX_TAGS)",
            '"tags": ["a", "b", "c"]',
            '"x", ',
        ),
        (
            doc("d", "x") | {"occurred_at": "soon"},
            "unreadable time: occurred_at must be ISO 8601, or epoch seconds or milliseconds",
            '"occurred_at": "soon"',
            '"orchard", ',
        ),
        (doc("d", "x" * 999), "too large: N bytes are over the limit of 500 (RAG_MAX_EVENT_BYTES)", None, None),
        (event("doc.upsert", text="doc_id"), "missing doc_id", None, None),
        (b"[]", "wrong type: an event must be a JSON object", None, None),
    ],
)
def test_a_reason_leads_to_its_cause_and_its_place(body, cause, fault, before):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    reason = parse_event(RawEvent(body, "test", 1, now()), Limits(event_bytes=500, tags=2)).reason
    place, text = fault_in(body, reason), as_text(body)
    assert (cause_of(reason), place and text[slice(*place)]) == (cause, fault)
    assert not place or text[: place[0]].endswith(before)
