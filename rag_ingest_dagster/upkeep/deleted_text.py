"""Removes text that was deleted or replaced more than `RAG_KEEP_DELETED_DAYS` ago. Its events and labels stay.

A text is lost through an event, and receipts are times. So a pass looks only at the documents of the events that have
grown old since the pass before, and at those that could not be settled then.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from sqlalchemy import Row

from rag_ingest_dagster.capture.originals import delete_kept, is_ours
from rag_ingest_dagster.capture.pairing import changing_segments
from rag_ingest_dagster.capture.understanding import understand
from rag_ingest_dagster.domain.clock import DAY, FOREVER, now
from rag_ingest_dagster.domain.documents import Status
from rag_ingest_dagster.domain.events import Disposition, Event, RawEvent
from rag_ingest_dagster.domain.expiry import ALL_FIELDS, Needed, as_it_was, needed
from rag_ingest_dagster.domain.fold import History
from rag_ingest_dagster.domain.versions import Version
from rag_ingest_dagster.engine.outcomes import status_targets
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.locks import LockName
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.sources.emptying import TEXT_REMOVED, Kept, emptied
from rag_ingest_dagster.sources.fields import Limits
from rag_ingest_dagster.sources.parsing import parse_event
from rag_ingest_dagster.stores.lake import Segment, reading_path
from rag_ingest_dagster.stores.ledger.database import batched
from rag_ingest_dagster.stores.ledger.documents import Record, with_id
from rag_ingest_dagster.stores.ledger.leftovers import Leftovers
from rag_ingest_dagster.stores.ledger.retyping import documents_with_events
from rag_ingest_dagster.stores.ledger.versions import documents_of_channels
from rag_ingest_dagster.upkeep.pruning import prune_texts, scrub_stores
from rag_ingest_dagster.upkeep.stream_copies import StreamCopies

_PROGRESS = "expiry.json"
# Capture waits while these are judged, since a new event can attach an old file again.
_DOCUMENTS_UNDER_ONE_LOCK = 100


@dataclass(frozen=True)
class _Progress:
    """In the lake, so that an older copy of the lake comes with an older one. Without it a pass looks at everything."""

    through: int = 0
    ran_at: int = 0
    waiting: list[str] = field(default_factory=list)
    """Documents with work to do or a failed version, whose older text a retry may replace with no new event."""
    unscrubbed: bool = False


@dataclass(frozen=True)
class _Verdict:
    history: History
    needed: Needed
    expired: dict[str, Version]
    """By digest, those that have lost all of their text, or some of it."""
    deleted_at: int | None


def remove_deleted_text(services: Services, days: float) -> int:
    """Gives the number of events that lost their text."""
    ledger, lake = services.ledger, services.lake
    with ledger.lock(LockName.ERASE):
        # Under this lock every event with an earlier receipt is in the ledger.
        with ledger.lock(LockName.CAPTURE):
            started = max(now(), ledger.journal.last_receipt())
        cutoff = started - int(days * DAY)
        if cutoff < (lake.upgraded_at or 0) or services.mappings.unsettled():
            return 0
        before = _Progress(**lake.get_sound(_PROGRESS) or {})
        sweep = _Sweep(services, cutoff)
        if candidates := sweep.candidates(before):
            lake.put(_PROGRESS, asdict(replace(before, unscrubbed=True)))
        for ids in batched(candidates, _DOCUMENTS_UNDER_ONE_LOCK):
            sweep.clear_documents(ids)
        count = sweep.clear_events()
        if count or sweep.removed_more or before.unscrubbed:
            ledger.vector_cache.prune(None, cutoff)
            prune_texts(ledger, lake)
            scrub_stores(ledger, services.vectors, services.graph)
            log("deleted_text_removed", events=count)
        lake.put(_PROGRESS, asdict(_Progress(cutoff, started, sorted(sweep.waiting))))
    return count


class _Sweep:
    def __init__(self, services: Services, cutoff: int) -> None:
        self.waiting: set[str] = set()
        self.removed_more = False
        """Whether anything went that is no event."""
        self._services, self._ledger, self._cutoff = services, services.ledger, cutoff
        self._leftovers = Leftovers(services.ledger.database)
        self._channels_deleted_since = self._leftovers.channels_deleted(cutoff, FOREVER)
        self._events: dict[int, Kept] = {}

    def candidates(self, before: _Progress) -> list[str]:
        ledger, span = self._ledger, (before.through, self._cutoff)
        found = [*self._leftovers.changed(*span, before.ran_at), *before.waiting]
        for team_id, channel_id in self._leftovers.channels_deleted(*span):
            found += ledger.documents.ids(with_id(documents_of_channels(team_id, [channel_id])))
        for mappings in self._services.mappings.all():
            if before.through < mappings.made_at <= self._cutoff:
                found += ledger.documents.ids(with_id(documents_with_events(mappings.types)))
        return list(dict.fromkeys(found))

    def clear_documents(self, ids: Sequence[str]) -> None:
        """Removes what these no longer need. Their events are only noted, so that each segment is read once."""
        with self._ledger.lock(LockName.CAPTURE):
            verdicts = self._judge(self._with_relatives(ids))
            self._remove_files(verdicts)
        for row in self._leftovers.events_of(verdicts):
            if row.reason != TEXT_REMOVED and (kept := self._kept_of(row, verdicts)):
                self._events[row.receipt] = kept
        self._clear_idle_generations([name for name, each in verdicts.items() if each.expired or each.history.findings])

    def _with_relatives(self, ids: Sequence[str]) -> set[str]:
        """A file lives by its messages and shares its object, and a message's event has its files' titles."""
        versions = self._ledger.versions
        stated = [*versions.of_documents(ids), *versions.attached_to(ids)]
        stated += versions.of_objects({each.object_id for each in stated if each.object_id})
        found = {*ids, *(name for each in stated for name in (each.key.id, each.parent) if name)}
        return found | {each.key.id for each in versions.attached_to(found)}

    def _judge(self, ids: Collection[str]) -> dict[str, _Verdict]:
        """Leaves out those that have to wait."""
        ledger, verdicts = self._ledger, {}
        for some in batched(ids):
            with ledger.snapshot():
                records, histories = ledger.documents.get(some), ledger.versions.histories(some)
                rejected, targets = ledger.versions.rejections(some), status_targets(ledger.generations.live())
                busy = ledger.work.marked(some, *targets)
            self.waiting |= busy | {name for name, each in records.items() if each.outcome == Status.FAILED}
            for name in records.keys() - busy:
                editions = {each.mapping for each in histories[name].versions if each.mapping}
                # A wrong mapping can make one document of many, so it gets as long to be put right as a delete does.
                if all(self._services.mappings.edition(each).made_at <= self._cutoff for each in editions):
                    verdicts[name] = self._verdict(records[name], histories[name], rejected)
        return verdicts

    def _verdict(self, record: Record, history: History, rejected: Collection[tuple[str, str]]) -> _Verdict:
        def serves_now(version: Version) -> bool:
            return version.digest == record.state.digest if record.state else record.outcome != Status.FAILED

        def served(version: Version) -> bool:
            reading = version.media and self._services.lake.get_sound(reading_path(record.key.id, version.digest))
            return not (
                version.refusal or (record.key.id, version.digest) in rejected or (reading or {}).get("failure")
            )

        then = needed(as_it_was(history, self._cutoff, self._channels_deleted_since), served)
        both = then | needed(history, serves_now)
        old = [each for each in history.versions if each.receipt <= self._cutoff]
        expired = {each.digest: each for each in old if both.fields.get(each.digest) != ALL_FIELDS}
        deletes = [each.occurred_at for each in old if each.effect == "delete"]
        return _Verdict(history, both, expired, max(deletes, default=None))

    def _kept_of(self, row: Row[Any], verdicts: dict[str, _Verdict]) -> Kept | None:
        """None for an event that stays as it is."""
        verdict = verdicts[row.document]
        if not (version := verdict.expired.get(row.digest)):
            if verdict.deleted_at is None or row.occurred_at > verdict.deleted_at or row.receipt > self._cutoff:
                return None
            # A refused event from before the delete has the deleted text too.
            first = {each.disposition for each in self._ledger.journal.originals([row.digest])}
            return Kept() if first == {Disposition.DEAD_LETTER} else None
        if version.via == "scan" and version.object_id in verdict.history.claimed_objects:
            return None
        attached = self._ledger.versions.attached_to([row.document]) if version.lists_attachments else []
        files = {
            each.key.id
            for each in attached
            if each.digest == row.digest
            if each.key.id not in verdicts or each.digest in verdicts[each.key.id].needed.fields
        }
        return Kept(verdict.needed.fields.get(row.digest), files)

    def _remove_files(self, verdicts: dict[str, _Verdict]) -> None:
        """Their readings, after which nothing refers to the text or the profiles; and our copies of the files."""
        lake, bucket, objects = self._services.lake, self._services.buckets.default, set[str]()
        for name, verdict in verdicts.items():
            history = verdict.history
            for version in (*history.versions, *history.findings):
                is_surplus = version.receipt <= self._cutoff and version.digest not in verdict.needed.readings
                if version.media and is_surplus and lake.has(path := reading_path(name, version.digest)):
                    lake.delete(path)
                    self.removed_more = True
            objects.update(each.object_id for each in verdict.expired.values() if each.object_id)
            if any(each.media for each in verdict.expired.values()) and len(verdict.needed.readings) < 2:
                delete_kept(bucket, name)
        naming: dict[str | None, list[Version]] = defaultdict(list)
        for version in self._ledger.versions.of_objects(objects):
            naming[version.object_id].append(version)
        for versions in naming.values():
            expired = all(each.key.id in verdicts and each.digest in verdicts[each.key.id].expired for each in versions)
            if expired and (media := versions[0].media) and is_ours(bucket, versions):
                bucket.delete(media.key)
                # Or the scan would miss it.
                self._ledger.objects.note(media.disk, {media.key: None})

    def _clear_idle_generations(self, ids: Sequence[str]) -> None:
        """Nobody works a retired or held generation's marks, so its rows stay. The marks have them written again."""
        ledger, vectors = self._ledger, self._services.vectors
        with ledger.lock(LockName.VECTORS):
            marked, live = ledger.work.of_documents(ids), ledger.generations.live()
            for generation in ledger.generations.all():
                behind = [row.document for row in marked if row.target == generation.name]
                if not behind or (live and generation.name == live.name):
                    continue
                if vectors.exists(generation):
                    vectors.trim(generation, {each.key: 0 for each in ledger.documents.get(behind).values()})
                with ledger.write():
                    self.removed_more |= bool(ledger.passages.cuts(generation.name, behind))
                    ledger.passages.forget(behind, [generation.name])
                    ledger.work.doubt(generation.name, behind)

    def clear_events(self) -> int:
        if not self._events:
            return 0
        holding, copies = self._ledger.journal.segments_holding(self._events), StreamCopies(self._services)
        return sum(self._clear_segment(segment, receipts, copies) for segment, receipts in holding.items())

    def _clear_segment(self, segment: Segment, receipts: set[int], copies: StreamCopies) -> int:
        services, ledger, lake = self._services, self._ledger, self._services.lake
        mappings, limits = services.mappings.in_force(), Limits.of(services.settings)

        def read(raw: RawEvent) -> Event:
            return parse_event(raw, Limits() if raw.admitted else limits, mappings)

        raws = lake.read_segment(segment.path, segment.checksum)[1]
        due = (raw for raw in raws if raw.receipt in receipts)
        new = {raw.receipt: less for raw in due if (less := emptied(raw, read, self._events[raw.receipt])) is not raw}
        if not new:
            return 0
        # First, since only the events that are still whole lead to their copies.
        copies.erase(copies.sequences_of(new.values()))
        with ledger.lock(LockName.CAPTURE):
            events = understand(services, new.values())
            stated = ledger.journal.dispositions(new)
            replacement = lake.write_segment(segment.partition, [new.get(raw.receipt, raw) for raw in raws])
            with changing_segments(ledger, lake, replacement, [segment.path]):
                ledger.journal.replace_segments([segment.path], replacement)
                stating = (each for each in events if stated[each.raw.receipt] == Disposition.VERSION)
                ledger.versions.revise([version for each in stating for version in each.versions])
                self._leftovers.note({each.raw.receipt: each.reason for each in events})
        return len(new)
