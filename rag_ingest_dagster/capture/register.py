"""Enters a segment's events in the ledger, and marks every document that they bear on. Runs inside a transaction."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from rag_ingest_dagster.capture.channels import change_channels, moved_into_restricted
from rag_ingest_dagster.capture.stores import CaptureStores
from rag_ingest_dagster.domain.clock import to_datetime
from rag_ingest_dagster.domain.events import OWN_ORIGIN, Disposition, Event, Lane
from rag_ingest_dagster.domain.versions import Version
from rag_ingest_dagster.domain.work import FOLD, HINT, WITHDRAW, Queue, queue_for
from rag_ingest_dagster.settings import Settings
from rag_ingest_dagster.sources.own_events import sighting
from rag_ingest_dagster.stores.lake import Segment
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.database import batched
from rag_ingest_dagster.stores.ledger.documents import Placement, serving, with_id
from rag_ingest_dagster.text.extraction.registry import Extractor

_STOCK = Extractor()


def partition_with_room(ledger: Ledger, settings: Settings, lane: Lane, time: int) -> tuple[str, int]:
    bound = settings.partition_files if lane == "media" else settings.partition_events
    return ledger.journal.open_partition(lane, to_datetime(time).date(), bound)


def register(
    stores: CaptureStores, segment: Segment, events: Sequence[Event], time: int, lease: str | None
) -> list[Event]:
    """Files that messages have attached go to the partition of `time`. Gives the events with their dispositions."""
    ledger, lake = stores.ledger, stores.lake
    media_partition, _ = partition_with_room(ledger, stores.settings, "media", time)
    is_new = ledger.journal.segment(segment.path) is None
    events = _with_duplicates(ledger, events)
    fresh = [event for event in events if event.disposition == Disposition.VERSION]
    ledger.journal.add_segment(segment)
    ledger.journal.extend_partition(segment.partition, segment.events * is_new, [each.occurred_at for each in fresh])
    ledger.journal.record(segment.path, events)
    if attached := [event.occurred_at for event in fresh if len(event.versions) > 1]:
        ledger.journal.extend_partition(media_partition, len(attached) * is_new, attached)
    placed = [
        (version, media_partition if version.parent else segment.partition, event)
        for event in fresh
        for version in event.versions
    ]
    ledger.versions.add([(version, partition) for version, partition, _ in placed])
    _note_objects(ledger, events if is_new else [])
    _mark(ledger, placed, lease)
    if changes := [change for event in fresh for change in (event.inherited, event.change) if change]:
        change_channels(lake, ledger, changes, lease)
    ledger.users.apply([event.user_change for event in fresh if event.user_change])
    waiting = [event.raw.receipt for event in events if event.disposition == Disposition.WAITING]
    ledger.work.add_hints(waiting, segment.partition, lease)
    for event in events:
        _answer_hint(ledger, event)
    return events


def teams_of(ledger: Ledger, events: Sequence[Event]) -> set[str] | None:
    """The only teams that these events bear on. None unless all are plain, since teams may share an object."""
    if ledger.database.is_sqlite or not all(len(event.versions) == 1 and not event.follows for event in events):
        return None
    keys = {event.versions[0].key for event in events}
    if any(key.kind == "media" for key in keys) or ledger.versions.attached_to(key.id for key in keys):
        return None
    return {key.team_id for key in keys}


def _with_duplicates(ledger: Ledger, events: Sequence[Event]) -> list[Event]:
    receipts = {event.raw.receipt for event in events}
    seen: dict[str, set[str]] = defaultdict(set)
    for row in ledger.journal.originals({event.digest for event in events}):
        if row.receipt not in receipts:
            seen[row.digest].add(row.disposition)
    judged = []
    for event in events:
        earlier = seen[event.digest]
        # An event that was refused before, and is acceptable now, has not been had yet.
        if earlier - {Disposition.DEAD_LETTER} or (earlier and event.disposition == Disposition.DEAD_LETTER):
            refused = earlier == {Disposition.DEAD_LETTER}
            judged.append(replace(event, disposition=Disposition.DUPLICATE, repeats_dead_letter=refused))
        else:
            earlier.add(event.disposition)
            judged.append(event)
    return judged


def _note_objects(ledger: Ledger, events: Sequence[Event]) -> None:
    by_disk: dict[str, dict[str, str | None]] = defaultdict(dict)
    for disk, key, etag in filter(None, map(sighting, events)):
        by_disk[disk][key] = etag
    for disk, etags in by_disk.items():
        ledger.objects.note(disk, etags)


def _mark(ledger: Ledger, placed: Sequence[tuple[Version, str, Event]], lease: str | None) -> None:
    on_objects = ledger.versions.of_objects({version.object_id for version, _, _ in placed if version.object_id})
    claimants: dict[str | None, list[Version]] = defaultdict(list)
    for version in on_objects:
        if version.claims:
            claimants[version.object_id].append(version)
    placements: dict[str, Placement] = {}
    for version, partition, event in placed:
        is_file = version.key.kind == "media"
        size = (version.media and version.media.size) or 0 if is_file else len(event.raw.body)
        queue = queue_for("media" if is_file else "events", size, age=version.receipt - version.occurred_at)
        if version.media and _STOCK.transcribes(_STOCK.content_type(version.media.key, version.media.content_type)):
            queue = Queue.VOICE_NOTES
        renewed = claimants[version.object_id] if version.via == "scan" else []
        # Who uploads a file should see it listed at once; for any other document the fold decides who may.
        visibility = version.visibility if event.raw.origin == OWN_ORIGIN and version.claims else None
        channel_id, listed = version.channel_id if visibility else None, not renewed
        placement = Placement(
            version.key, partition, queue, size, version.receipt, listed, visibility, version.arrived_at, channel_id
        )
        placements[version.key.id] = placement
        placements |= {claim.key.id: placement._replace(key=claim.key, listed=True) for claim in renewed}
    ledger.documents.place(placements.values())
    messages = [name for name, placement in placements.items() if placement.key.kind == "message"]
    attached = ledger.versions.attached_to(messages)
    sharing = ledger.versions.of_objects({version.object_id for version in attached if version.object_id})
    related = {version.key.id for version in (*on_objects, *attached, *sharing)}
    # Only a later version can move a message's files, so most messages need no look.
    naming = {v.key.id for v, _, _ in placed if v.named_files or (v.key.kind, v.effect) == ("message", "update")}
    related |= ledger.versions.files_named_by(naming)
    ledger.work.mark_each(FOLD, related.union(placements), lease)
    restricted = {version.key.id for version, _, _ in placed if version.may_restrict}
    restricted |= moved_into_restricted(ledger, [version for version, _, _ in placed])
    # A file follows its message, and shares its object. Only what an index may hold has to go ahead of the queues.
    for batch in batched(restricted | (related - {version.key.id for version, _, _ in placed})):
        ledger.work.mark(WITHDRAW, with_id(batch) & serving(), lease)


def _answer_hint(ledger: Ledger, event: Event) -> None:
    if event.follows and event.verdict:
        ledger.journal.amend(event.follows, disposition=event.verdict, reason=event.reason)
        ledger.work.drop(HINT, [str(row.receipt) for row in ledger.journal.originals([event.follows])])
    elif event.follows and event.key:
        # The hint does not say whose it is, so an erasure can only know it by its digest.
        ledger.journal.amend(event.follows, document=event.key.id, team_id=event.key.team_id, timed=False)
