"""Mapping files, and what their rules make of one event."""

import json
import re
from pathlib import Path

import pytest
import yaml

from rag_ingest_dagster.domain.clock import now, to_iso
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.events import RawEvent
from rag_ingest_dagster.sources.fields import Limits
from rag_ingest_dagster.sources.mappings.files import parse_rules
from rag_ingest_dagster.sources.mappings.rules import Mappings
from rag_ingest_dagster.sources.parsing import parse_event
from rag_ingest_dagster.sources.redaction import without_users
from tests.support.events import event
from tests.support.mappings import TICKETS, rules, task, ticket

LIMITS = Limits(event_bytes=10_000, depth=16, id_bytes=64, tags=4)
ENTRY = "- types: [a.b]\n  doc_type: note\n  id: payload.id\n  text: payload.text\n"
CYRILLIC = TICKETS.replace("{status:", "{стан:")
FOREIGN = """
types: Issue.Opened
doc_type: issue
id: data.key
text: data.body
tags: data.area
team_id: org.slug
time: data.updated
visibility: data.secret && 'Confidential' || 'public'
channel_id: data.board
project_id: data.project
user_id: not_null(data.by.id, data.reporter)
author_name: join(' ', [data.by.first, data.by.last])
url: data.link
metadata: data.custom
"""
ISSUE = {
    "type": "issue.opened",
    "org": {"slug": "acme"},
    "payload": "of no use",
    "data": {
        "key": 7,
        "body": "The press leaks.",
        "area": "press",
        "updated": 1772442000,
        "secret": True,
        "board": "b1",
        "project": 12,
        "by": {"id": 7, "first": "Ada", "last": "Quince"},
        "reporter": "7",
        "link": "https://example.org/7",
        "custom": {"size": 3, "nested": {}},
    },
}


def parsed(source, body, subject=None, limits=LIMITS):
    raw = body if isinstance(body, RawEvent) else RawEvent(json.dumps(body).encode(), "test", 1, now(), subject)
    return parse_event(raw, limits, Mappings(tuple(rules(source)), 1))


@pytest.mark.parametrize(
    "data",
    [
        CYRILLIC.encode("utf-8-sig"),
        CYRILLIC.encode("utf-16"),
        CYRILLIC.encode("utf-16-be"),
        CYRILLIC.replace("\n", "\r\n").encode(),
        CYRILLIC.replace("\n", "\r").encode(),
        ("---\n# Ours\n\n" + CYRILLIC.replace("- types: [ticket.r", "---\n- types: [ticket.r") + "...\n").encode(),
        CYRILLIC.replace("true", "Yes").encode(),
        json.dumps(yaml.safe_load(CYRILLIC), indent="\t").encode(),
        json.dumps(yaml.safe_load(CYRILLIC), separators=(",", ":"), ensure_ascii=False).encode("utf-16"),
    ],
    ids=range(9),
)
def test_a_file_saved_in_another_way_gives_the_same_rules(data):
    assert [rule.values for rule in parse_rules(data, "m")] == yaml.safe_load(CYRILLIC)


@pytest.mark.parametrize(
    ("source", "line", "cause"),
    [
        (CYRILLIC.encode("cp1251"), 7, "not UTF-8"),
        (ENTRY.replace("  id", "\tid"), 3, "no tab"),
        (ENTRY.replace("  id", "    id"), 3, "not valid YAML"),
        (ENTRY.replace("[a.b]", "[a.b"), 2, "begins on line 1"),
        (f"```yaml\n{ENTRY}```", 1, "code fence"),
        (ENTRY.replace("id: ", "id:\xa0"), 3, "no-break space"),
        (ENTRY + "  url: \x07", 5, "U+0007"),
        ("# nothing yet\n", 1, "no mapping in it"),
        ("just words", 1, "is a list"),
        (ENTRY + "  titel: payload.t", 5, "did you mean title?"),
        (ENTRY + "  id: payload.other", 5, "id is given twice"),
        (ENTRY + "- types: [c.d]\n  text: t", 5, "no doc_type and no id"),
        (ENTRY + ENTRY.replace("a.b", "A.B"), 5, "mapped twice, also on line 1"),
        (ENTRY.replace("a.b", "Message.Created"), 1, "built-in event type"),
        (ENTRY.replace("a.b", "rag.document.indexed"), 1, "built-in event type"),
        (ENTRY.replace("a.b", "a.*"), 1, "no wildcard"),
        (ENTRY.replace("[a.b]", "a.b, a.c"), 1, "list each"),
        (ENTRY.replace("a.b", ""), 1, "types is empty"),
        (ENTRY.replace("note", "file"), 2, "built-in doc_type"),
        (ENTRY.replace("note", "a:b"), 2, "one word"),
        (ENTRY.replace("  text: payload.text\n", ""), 1, "no title and no text"),
        (ENTRY + "  partial: maybe", 5, "true or false"),
        (ENTRY + "  title:", 5, "title is empty"),
        (ENTRY + "  title: payload.", 5, "ends too early"),
        (ENTRY + "  title: payload.due-date", 5, 'payload."due-date"'),
        (ENTRY + "  title: upper(payload.t)", 5, "no function upper()"),
        (ENTRY + "  title: join(payload.t)", 5, "takes 2 arguments, not 1"),
        (ENTRY + "  title: a" + "[]" * 900, 5, "nested"),
        (ENTRY + "  title: !payload.hidden payload.t", 5, "takes for a tag"),
        (ENTRY + "  title: " + "a" * 2001, 5, "2,000 characters"),
        (ENTRY + "  tags: [payload.a, payload.b]", 5, "double quotes"),
        (ENTRY + "  metadata:\n    a: x\n    b: x[", 7, "metadata.b is not a valid"),
        (ENTRY + "  metadata: {" + ", ".join(f"k{n}: a" for n in range(65)) + "}", 5, "more than 64 keys"),
        (ENTRY + "  visibility: 'confidential'", 5, "write \"'confidential'\""),
        (ENTRY.replace("a.b", ", ".join(f"t{n}" for n in range(501))), 1, "500 mapped types"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_wrong_file_is_refused_with_its_line_and_cause(source, line, cause):
    with pytest.raises(SetupError) as refusal:
        parse_rules(source if isinstance(source, bytes) else source.encode(), "m.yaml")
    assert str(refusal.value).startswith(f"m.yaml, line {line}: ")
    assert cause in str(refusal.value)


@pytest.mark.parametrize(
    ("source", "cause"),
    [(ENTRY + "#" * 262_144, "256 KiB"), ("- " * 5000, "nested too deep"), ("- &a {<<: *a}", "into itself")],
    ids=["large", "deep", "circular"],
)
def test_a_file_past_a_limit_is_refused(source, cause):
    with pytest.raises(SetupError, match=cause):
        rules(source)


def test_every_field_may_come_from_anywhere_in_the_event():
    read = parsed(FOREIGN, ISSUE)
    version, content = read.versions[0], read.content
    assert (version.key.team_id, version.key.kind, version.key.source_id) == ("acme", "doc", "issue:7")
    assert (to_iso(version.occurred_at), read.timed) == ("2026-03-02T09:00:00+00:00", True)
    assert (version.visibility, version.channel_id, version.project_id) == ("confidential", "b1", "12")
    assert (version.user_id, version.author_name, version.metadata) == ("7", "Ada Quince", {"size": 3})
    assert (content.text, content.tags, content.url) == ("The press leaks.", ("press",), "https://example.org/7")
    assert (read.team_id, read.user_id, read.channel_id) == ("acme", "7", "b1")
    assert "each value of metadata" in read.reason


def test_what_is_not_mapped_comes_from_either_envelope_and_the_type_from_the_subject():
    body = {
        "ts": "2026-03-02T09:00:00Z",
        "actor": {"id": "u7", "name": "Ada"},
        "meta": {"team_id": "orchard", "channel_id": "c1"},
        "payload": {"task_id": 1, "mode": "team", "url": "https://example.org/1", "message_id": "m1"},
    }
    read = parsed("work", body, subject="task.completed")
    version = read.versions[0]
    assert (read.key.source_id, version.channel_id, version.visibility) == ("task:1", "c1", "team")
    assert (version.user_id, version.author_name, version.says) == ("u7", "Ada", ("url",))
    assert version.metadata == {"status": "completed"}


@pytest.mark.parametrize(
    ("source", "body", "cause"),
    [
        (TICKETS, ticket("opened", None), "missing id: the mapping looks for it at payload.ticket.number"),
        (TICKETS, ticket("opened", ["SECRET"]), "id must be a string or a whole number, not a list"),
        (TICKETS, ticket("opened", "9" * 60), "id is over the limit of 64 bytes"),
        (TICKETS, ticket("opened", 1, body={"SECRET": 1}), "text must be a string, not an object"),
        (TICKETS, ticket("opened", 1, labels=list("abcde")), "5 tags are over the limit"),
        (TICKETS, ticket("opened", 1) | {"team_id": None}, "missing team_id"),
        (TICKETS, ticket("opened", 1, at=10**10), "in the future"),
        (FOREIGN, ISSUE | {"team_id": "another"}, "team_id is given twice"),
        (FOREIGN, ISSUE | {"data": ISSUE["data"] | {"updated": "SECRET", "secret": False}}, "unreadable time"),
        (FOREIGN, ISSUE | {"data": ISSUE["data"] | {"by": {"first": "SECRET"}}}, "join() takes array-string, not null"),
        (ENTRY + "  title: payload.text < `1`", event("a.b", id=1, text="SECRET"), "title cannot be worked out"),
        (ENTRY + "  visibility: payload.open", event("a.b", id=1, open=False), "visibility must be a string"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_an_event_that_its_mapping_cannot_read_is_a_dead_letter_that_quotes_nothing(source, body, cause):
    read = parsed(source, body)
    assert read.disposition == "dead-letter"
    assert cause in read.reason
    assert "SECRET" not in read.reason


def test_an_event_that_was_admitted_as_ignored_still_has_to_fit_the_stores():
    assert "1024 bytes" in parsed("work", task("created", "9" * 1020), limits=Limits()).reason


def test_the_manual_s_example_and_idioms_work():
    page = (Path(__file__).parents[2] / "docs" / "mappings.md").read_text(encoding="utf-8")
    source, samples = (page.split(f"```{language}\n")[1].split("```")[0] for language in ("yaml", "json"))
    said = [parsed(source, json.loads(line)).versions[0].metadata for line in samples.splitlines()]
    assert said == [{"status": "open"}, {"status": "closed"}]
    idioms = re.findall(r"\| `\w+: (.*?)`(?:,| \|)", page.split("| To get |")[1].split("\n\n")[0].replace("\\|", "|"))
    keyed = "".join(f"    k{number}: {idiom}\n" for number, idiom in enumerate(idioms))
    body = event("a.b", id=1, secret=True, problem="Why?", labels=[{"name": "x"}], **{"due-date": 3})
    values = parsed(f"{ENTRY}  metadata:\n{keyed}", body).versions[0].metadata.values()
    assert list(values) == ["team", "open", "confidential", "Why?", ["x"], 3]


def test_a_delete_holds_whatever_else_is_wrong_with_it():
    assert parsed("work", task("deleted", 1, visibility=5)).versions[0].effect == "delete"


def test_an_event_is_the_same_event_under_any_mapping():
    assert parsed(FOREIGN, ISSUE).digest == parsed(TICKETS, ISSUE).digest


def test_an_erased_user_leaves_the_places_that_the_mapping_reads_and_no_other():
    redacted = without_users(parsed(FOREIGN, ISSUE), {"7"}, rules(FOREIGN)[0])
    data, version = json.loads(redacted.body)["data"], parsed(FOREIGN, redacted).versions[0]
    assert (data["by"], data["reporter"]) == ({"id": None, "first": "", "last": ""}, None)
    assert (version.key.source_id, version.user_id, version.author_name) == ("issue:7", None, None)


@pytest.mark.parametrize("date", ["SECRET", 32_000_000_000, 0])
def test_a_mapped_removal_with_an_absurd_date_counts_as_of_its_arrival(date):
    narrowed = parsed(FOREIGN, ISSUE | {"data": ISSUE["data"] | {"updated": date}})
    removed = parsed(TICKETS, ticket("removed", 1) | {"occurred_at": date})
    for read in (narrowed, removed):
        assert (read.takes_away, read.versions[0].occurred_at) == (True, read.raw.arrived_at)
        assert "SECRET" not in (read.reason or "")
