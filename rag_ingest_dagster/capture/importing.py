"""Captures a chat product's export: first who may read each conversation, then its messages, a wave at a time."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from rag_ingest_dagster.capture.absent import after_absence, missing_messages, remember_spans, versions_of
from rag_ingest_dagster.capture.import_access import AccessPlanner
from rag_ingest_dagster.capture.segments import Captured, capture
from rag_ingest_dagster.capture.stores import CaptureStores
from rag_ingest_dagster.capture.understanding import understand
from rag_ingest_dagster.capture.uploads import upload_key
from rag_ingest_dagster.domain.clock import now
from rag_ingest_dagster.domain.erasure import object_subject
from rag_ingest_dagster.domain.errors import IngestError, TerminalError
from rag_ingest_dagster.domain.events import IMPORT_ORIGIN, RawEvent
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.domain.media import DEFAULT_DISK, SkipReason, object_id
from rag_ingest_dagster.domain.records import changed
from rag_ingest_dagster.sources.exports import events
from rag_ingest_dagster.sources.exports.archive import UnreadableFileError
from rag_ingest_dagster.sources.exports.events import Body
from rag_ingest_dagster.sources.exports.records import (
    Attachment,
    Deletion,
    Entry,
    Export,
    LeftOut,
    Message,
    Unreadable,
)
from rag_ingest_dagster.stores.ledger.database import batched

WAVE = 10_000
"""Entries that are captured, and then indexed, before the next are read. Memory depends on this alone."""

_KIND = re.compile(r"[a-z]+ [a-z0-9_.]{1,40}")
_NAMED_KINDS = 20
_UNREAD = "The export holds parts that this release cannot read, or only some of: {}."
_ANOTHER_ACCOUNT = (
    "the team already has a chat with this person, under the same id, that may be another account's; import this "
    "account into a team of its own, or export dates that overlap those imported before"
)


class Importer:
    def __init__(
        self,
        stores: CaptureStores,
        export: Export,
        team_id: str,
        lease: str,
        *,
        public: bool = False,
        confirm_deletes: bool = False,
    ) -> None:
        self._stores, self._export, self._team_id, self._lease = stores, export, team_id, lease
        self._public, self._confirmed = public, confirm_deletes
        # One time of arrival leaves the events' places to break ties, as in a file of events.
        self._arrived_at, self._position = now(), 0
        self._refused: set[str] = set()
        self._problems: list[dict[str, Any]] = []
        self.counts: Counter[str] = Counter()
        self.left_out: Counter[str] = Counter()
        self.notes = list(export.notes)
        self._unread = export.unread.copy()

    def waves(self) -> Iterator[tuple[Captured, list[dict[str, Any]]]]:
        """What each captured, and the problems that are no event's. There is at least one."""
        ledger, conversations = self._stores.ledger, self._export.conversations
        missing, held = missing_messages(ledger, self._team_id, self._export, confirmed=self._confirmed)
        captured = self._capture_channels()
        self.notes += [held] if held else []
        entries = chain(missing, self._after_absences())
        while True:
            before = self.counts["entries"]
            capture(self._stores, self._raws(self._bodies(islice(entries, WAVE))), self._lease, captured)
            yield captured, self._problems
            if self.counts["entries"] - before < WAVE:
                remember_spans(ledger, self._team_id, conversations)
                kinds = ", ".join(f"{kind} ({count:,})" for kind, count in self._unread.most_common())
                self.notes += [_UNREAD.format(kinds)] if kinds else []
                return
            captured, self._problems = Captured(), []

    def _after_absences(self) -> Iterator[Entry]:
        as_of = {each.id: each.as_of for each in self._export.conversations if each.shown}
        for batch in batched(self._export.entries()):
            ids = (each.id for each in batch if isinstance(each, Message | Deletion) and each.channel_id in as_of)
            known = versions_of(self._stores.ledger, self._team_id, ids)
            for entry in batch:
                if isinstance(entry, Message | Deletion) and entry.id in known:
                    yield after_absence(entry, known[entry.id], as_of[entry.channel_id])
                else:
                    yield entry

    def _raws(self, bodies: Iterable[Body]) -> Iterator[RawEvent]:
        for body in bodies:
            self._position += 1
            yield RawEvent(_encoded(body), IMPORT_ORIGIN, self._position, self._arrived_at)

    def _report(self, source_id: str, status: str, reason: str, note: str | None = None) -> None:
        self._problems.append({"source_id": source_id, "status": status, "reason": reason, "note": note})

    def _capture_channels(self) -> Captured:
        """No message is captured unless this has worked, so none is ever stored as more open than it is."""
        ledger = self._stores.ledger
        access = AccessPlanner(ledger, self._export, self._team_id, public=self._public).plan()
        captured = capture(self._stores, self._raws(access.bodies), self._lease)
        if captured.dead_letters:
            raise IngestError(
                f"the event of a channel or user was refused, so no message is taken: {captured.dead_letters[0].reason}"
            )
        with ledger.write():
            for fact, value in access.facts.items():
                ledger.facts.set(fact, value)
        self._refused = access.refused
        for channel_id in sorted(access.refused):
            self._report(channel_id, "Failed", _ANOTHER_ACCOUNT)
        self.notes += access.notes
        self.counts.update(channels=len(access.private), private_channels=sum(access.private.values()))
        return captured

    def _bodies(self, entries: Iterable[Entry]) -> Iterator[Body]:
        for entry in entries:
            self.counts["entries"] += 1
            for kind in entry.unread if isinstance(entry, Message | LeftOut) else ():
                # An app names its own blocks, and a note must hold no text.
                is_named = _KIND.fullmatch(kind) and (kind in self._unread or len(self._unread) < _NAMED_KINDS)
                self._unread[kind if is_named else "other"] += 1
            if isinstance(entry, LeftOut):
                self.left_out[entry.why] += 1
            elif isinstance(entry, Unreadable):
                self._report(entry.where, "Failed", entry.reason)
            elif entry.channel_id in self._refused:
                continue
            elif isinstance(entry, Deletion):
                self.counts["deletions"] += 1
                key = DocumentKey(self._team_id, "message", entry.id)
                after = 0 if entry.exact else self._stores.ledger.versions.newest_time(key.id, None)
                yield events.of_deletion(self._team_id, entry, max(entry.time, after))
            else:
                self.counts["absent_files"] += entry.absent_files
                if entry.text or entry.files or self._was_emptied(entry):
                    self.counts["messages"] += 1
                    yield from self._message(entry)
                else:
                    self.left_out["empty"] += 1

    def _was_emptied(self, message: Message) -> bool:
        """Such as a photo whose caption an earlier export still had."""
        key = DocumentKey(self._team_id, "message", message.id)
        was_changed = message.edited_at or message.lost_a_file
        return bool(was_changed and self._stores.ledger.versions.newest_time(key.id, None))

    def _message(self, message: Message) -> list[Body]:
        """With no file to list it lists none, so an export made without files leaves an earlier one's in place."""
        files = {file: self._attachment(file) for file in message.files if self._fits(file)}
        files = {file: said for file, said in files.items() if not self._was_erased(said["storage_key"])}
        bodies = events.of_message(self._team_id, message, [*files.values()] if files or message.lost_a_file else None)
        if not files:
            return bodies
        wanted = self._new_files(bodies)
        copied = [
            file for file, said in files.items() if file.id not in wanted or self._copy(file, said["storage_key"])
        ]
        self.counts["files"] += len(copied)
        return events.of_message(self._team_id, message, [files[file] for file in copied] or None)

    def _was_erased(self, key: str) -> bool:
        """Its key stands for its bytes. They stay out even where a message shares them anew."""
        return bool(self._stores.ledger.erasures.markers([object_subject(object_id(DEFAULT_DISK, key))]))

    def _fits(self, file: Attachment) -> bool:
        limit = self._stores.settings.max_file_bytes
        if too_large := self._export.archive.sizes[file.path] > limit:
            self._report(file.id, "Skipped", SkipReason.TOO_LARGE, f"over {limit} bytes (RAG_MAX_FILE_BYTES)")
        return not too_large

    def _attachment(self, file: Attachment) -> Body:
        """Among the uploads, where no scan can give it other labels than its message's, and an erasure deletes it."""
        size = self._export.archive.sizes[file.path]
        key = upload_key(DocumentKey(self._team_id, "media", file.id), f"imported-{size}", file.name)
        return {"file_id": file.id, "storage_key": key, "name": file.name, "mime": file.mime or None, "size": size}

    def _new_files(self, bodies: list[Body]) -> set[str]:
        """Bytes go into the bucket before their event. Those that were erased or deleted must not come back so."""
        stores = self._stores
        raws = [RawEvent(_encoded(body), IMPORT_ORIGIN, 0, self._arrived_at) for body in bodies]
        numbered = [changed(raw, receipt=now() + place) for place, raw in enumerate(raws)]
        surviving = understand(stores, numbered)
        known = stores.ledger.journal.originals({event.digest for event in surviving})
        had = {row.digest for row in known if row.disposition != "dead-letter"}
        return {each.key.source_id for event in surviving if event.digest not in had for each in event.versions[1:]}

    def _copy(self, file: Attachment, key: str) -> bool:
        bucket = self._stores.buckets.default
        try:
            if not bucket.head(key):
                with self._export.archive.open(file.path) as source:
                    bucket.put(key, source)  # type: ignore[arg-type]
        except (UnreadableFileError, TerminalError) as error:
            self._report(file.id, "Failed", str(error))
            return False
        return True


def _encoded(body: Body) -> bytes:
    return json.dumps(body, ensure_ascii=False).encode(errors="replace")
