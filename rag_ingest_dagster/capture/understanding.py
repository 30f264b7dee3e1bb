"""Reads raw events as the installation does, so that nothing that was erased or has expired comes in again."""

from collections.abc import Iterable, Mapping, Sequence

from rag_ingest_dagster.capture.claims import with_refusals
from rag_ingest_dagster.capture.mappings import Editions
from rag_ingest_dagster.capture.stores import CaptureStores
from rag_ingest_dagster.domain.clock import FOREVER, now
from rag_ingest_dagster.domain.erasure import (
    Marker,
    document_subject,
    erased_people,
    expiry_subject,
    is_too_old,
    subjects_of,
    surviving,
)
from rag_ingest_dagster.domain.events import Disposition, Event, RawEvent
from rag_ingest_dagster.domain.visibility import CHANNEL_MEMBERS, PUBLIC, narrower
from rag_ingest_dagster.sources.emptying import with_removal_noted
from rag_ingest_dagster.sources.fields import Limits
from rag_ingest_dagster.sources.mappings.rules import Mappings
from rag_ingest_dagster.sources.parsing import parse_event
from rag_ingest_dagster.sources.redaction import without_users
from rag_ingest_dagster.stores.lake import Lake, erasure_path
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.documents import with_id


def understand(stores: CaptureStores, raws: Iterable[RawEvent], limits: Limits | None = None) -> list[Event]:
    """Parses the events, leaves out what was erased, and settles their claims on objects."""
    ledger, limits = stores.ledger, limits or Limits.of(stores.settings)
    in_force = stores.mappings.in_force()
    events = [with_removal_noted(parse_event(raw, Limits() if raw.admitted else limits, in_force)) for raw in raws]
    if ledger.erasures.any():
        events = without_erased(ledger, stores.lake, stores.mappings, events, limits)
    return with_refusals(ledger, stores.buckets, events)


def without_erased(
    ledger: Ledger, lake: Lake, mappings: Editions, events: Sequence[Event], limits: Limits
) -> list[Event]:
    markers = ledger.erasures.markers({subject for event in events for subject in subjects_of(event)})
    if not markers:
        return list(events)
    kept = [each for event in events if (each := surviving(event, markers))]
    old = _too_old(ledger, kept, markers)
    _keep_labels(ledger, lake, list(old.values()))
    in_force = mappings.in_force()
    return [_anonymous(event, markers, limits, in_force) for event in kept if event.raw.receipt not in old]


def _anonymous(event: Event, markers: Mapping[str, Marker], limits: Limits, mappings: Mappings) -> Event:
    if not (people := erased_people(event, markers)):
        return event
    refused = event.disposition == Disposition.DEAD_LETTER
    raw = without_users(event, people, mappings.rule_for(event.event_type))
    return surviving(parse_event(raw, limits if refused else Limits(), mappings), markers) or event


def _too_old(ledger: Ledger, events: Sequence[Event], markers: dict[str, Marker]) -> dict[int, Event]:
    """By receipt. An edit need not name its channel, and that may keep its messages for longer than the team does."""
    old = [event for event in events if is_too_old(event, markers, event.channel_id)]
    unplaced = {event.key.id for event in old if event.key and event.versions and not event.channel_id}
    versions = [*ledger.versions.of_documents(unplaced), *(each for event in events for each in event.versions)]
    named = (each for each in versions if each.channel_id and each.key.id in unplaced)
    places = {each.key: each.channel_id for each in sorted(named, key=lambda each: each.order)}
    markers = markers | ledger.erasures.markers({expiry_subject(key.team_id, name) for key, name in places.items()})
    return {
        event.raw.receipt: event
        for event in old
        if event.channel_id or event.key not in places or is_too_old(event, markers, places[event.key])
    }


def _keep_labels(ledger: Ledger, lake: Lake, refused: Sequence[Event]) -> None:
    """A later version that names no label must not be public for want of this one. An edit alone never is."""
    versions = [event.versions[0] for event in refused if event.versions and event.versions[0].key.kind != "message"]
    channels = ledger.channels.get({(each.key.team_id, each.channel_id) for each in versions if each.channel_id})
    known = ledger.erasures.visibilities([version.key.id for version in versions])
    labels: dict[str, str] = {}
    for version in versions:
        private = version.channel_id and channels[version.key.team_id, version.channel_id].private
        before = labels.get(version.key.id) or known.get(version.key.id) or PUBLIC
        label = narrower(narrower(before, version.visibility or PUBLIC), CHANNEL_MEMBERS if private else PUBLIC)
        if label != before:
            labels[version.key.id] = label
    if labels:
        markers = {document_subject(name): Marker(-FOREVER, label) for name, label in labels.items()}
        lake.put(erasure_path(f"0-labels-{now()}"), markers)
        with ledger.write():
            ledger.erasures.add(markers)
            ledger.relabel(with_id(list(labels)), None, narrows=True)
