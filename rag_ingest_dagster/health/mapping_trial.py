"""What a mapping would make of sample events. It opens no store."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from rag_ingest_dagster.domain.clock import to_iso
from rag_ingest_dagster.domain.events import Content, Disposition, Event, RawEvent
from rag_ingest_dagster.domain.fold import History, as_stated
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.domain.labels import Provenance
from rag_ingest_dagster.domain.partial import CONTENT_FIELDS, layers, merged_content
from rag_ingest_dagster.sources.fields import Limits
from rag_ingest_dagster.sources.mappings.rules import Mappings, Rule
from rag_ingest_dagster.sources.parsing import decoded, parse_event

MAX_SAMPLES = 10_000


def try_rules(rules: Sequence[Rule], raws: Iterable[RawEvent], limits: Limits) -> dict[str, Any]:
    mappings, rest = Mappings(tuple(rules)), iter(raws)
    events = [parse_event(raw, limits, mappings) for raw in islice(rest, MAX_SAMPLES)]
    warnings = [f"only the first {MAX_SAMPLES:,} events were tried"] if next(rest, None) else []
    mapped = [event for event in events if event.versions and event.versions[0].mapping is not None]
    if not any(mappings.rule_for(event.event_type) for event in events):
        warnings.append("no event has a type that this mapping names")
    by_document: dict[DocumentKey, dict[str, Event]] = defaultdict(dict)
    for event in mapped:
        by_document[event.versions[0].key].setdefault(event.digest, event)
    return {
        "events": [_event(event) for event in events],
        "documents": [_document(key, list(own.values())) for key, own in by_document.items()],
        "dead_letters": sum(event.disposition == Disposition.DEAD_LETTER for event in events),
        "warnings": [*warnings, *_found_nothing(mappings, mapped)],
    }


def _event(event: Event) -> dict[str, Any]:
    view = {"line": event.raw.position, "event_type": event.event_type, "reason": event.reason}
    if event.disposition in (Disposition.DEAD_LETTER, Disposition.IGNORED):
        return view | {"outcome": event.disposition}
    if not event.versions or (version := event.versions[0]).mapping is None:
        return view | {"outcome": "built-in"}
    view |= {"team_id": version.key.team_id, "source_id": version.key.source_id}
    view["time"] = to_iso(version.occurred_at) if event.timed else None
    if not event.content:
        return view | {"outcome": "delete"}
    said = _fields(event.content, version.says if version.partial else CONTENT_FIELDS, version)
    labels = {name: value for name in ("visibility", "indexed") if (value := getattr(version, name)) is not None}
    return view | {"outcome": "partial" if version.partial else "document", **said, **labels}


def _fields(content: Content, names: Iterable[str], labels: Provenance) -> dict[str, Any]:
    values = {"doc_type": content.source_type, **{name: getattr(content, name) for name in names}, **labels.provenance}
    return {name: value for name, value in values.items() if value is not None}


def _document(key: DocumentKey, events: Sequence[Event]) -> dict[str, Any]:
    versions = [event.versions[0] for event in events]
    resolution = as_stated(History(versions))
    view = {"team_id": key.team_id, "source_id": key.source_id, "deleted": resolution.deleted}
    if not resolution.serving:
        return view
    said = {event.digest: event.content for event in events if event.content}
    content, labels = merged_content(layers(versions, resolution.serving), said), resolution.labels
    return (
        view | _fields(content, CONTENT_FIELDS, labels) | {"visibility": labels.visibility, "indexed": labels.indexed}
    )


def _found_nothing(mappings: Mappings, events: Sequence[Event]) -> Iterator[str]:
    """A misspelt path is no error to JMESPath: it gives null."""
    found: dict[tuple[str, str, str], bool] = {}
    for event in events:
        if rule := mappings.rule_for(event.event_type):
            body = decoded(event.raw.body)
            for expression in (*rule.expressions.values(), *rule.metadata.values()):
                name = rule.doc_type, expression.name, expression.source
                found[name] = found.get(name) or expression.finds_something(body)
    for (doc_type, field, source), something in found.items():
        if not something:
            yield f"{field} of {doc_type} finds nothing at {source} in any of these events"
