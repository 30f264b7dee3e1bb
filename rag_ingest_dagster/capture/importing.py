"""Captures a chat product's export: first who may read each conversation, then its messages, a wave at a time."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from rag_ingest_dagster.capture.segments import Captured, capture, understand
from rag_ingest_dagster.capture.uploads import upload_key
from rag_ingest_dagster.domain.clock import now
from rag_ingest_dagster.domain.errors import IngestError, TerminalError
from rag_ingest_dagster.domain.events import RawEvent
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.domain.media import SkipReason
from rag_ingest_dagster.domain.records import changed
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.sources.exports import events
from rag_ingest_dagster.sources.exports.archive import UnreadableFileError
from rag_ingest_dagster.sources.exports.events import Body
from rag_ingest_dagster.sources.exports.records import (
    Attachment,
    Conversation,
    Deletion,
    Entry,
    Export,
    LeftOut,
    Message,
    Unreadable,
)
from rag_ingest_dagster.sources.fields import Limits

WAVE = 10_000
"""Entries that are captured, and then indexed, before the next are read. Memory depends on this alone."""

_ORIGIN = "import"
_ANOTHER_ACCOUNT = (
    "the team already has another account's chat with this person, under the same id; import this account into a "
    "team of its own"
)


class Importer:
    def __init__(self, services: Services, export: Export, team_id: str, lease: str) -> None:
        self._services, self._export, self._team_id, self._lease = services, export, team_id, lease
        # One time of arrival leaves the events' places to break ties, as in a file of events.
        self._arrived_at, self._position = now(), 0
        self._refused: set[str] = set()
        self._problems: list[dict[str, Any]] = []
        self.counts: Counter[str] = Counter()
        self.left_out: Counter[str] = Counter()

    def waves(self) -> Iterator[tuple[Captured, list[dict[str, Any]]]]:
        """What each captured, and the problems that are no event's. There is at least one."""
        captured = self._capture_channels()
        entries = self._export.entries()
        while True:
            before = self.counts["entries"]
            capture(self._services, self._raws(self._bodies(islice(entries, WAVE))), self._lease, captured)
            yield captured, self._problems
            if self.counts["entries"] - before < WAVE:
                return
            captured, self._problems = Captured(), []

    def _raws(self, bodies: Iterable[Body]) -> Iterator[RawEvent]:
        for body in bodies:
            self._position += 1
            yield RawEvent(_encoded(body), _ORIGIN, self._position, self._arrived_at)

    def _report(self, source_id: str, status: str, reason: str, note: str | None = None) -> None:
        self._problems.append({"source_id": source_id, "status": status, "reason": reason, "note": note})

    def _capture_channels(self) -> Captured:
        """No message is captured unless this has worked, so none is ever stored as more open than it is."""
        conversations = sorted(self._export.conversations, key=lambda each: each.as_of)
        members = self._services.ledger.channels.members_of(self._team_id, {each.id for each in conversations})
        bodies: list[Body] = []
        for conversation in conversations:
            known = members.setdefault(conversation.id, set())
            if conversation.other_person:
                theirs, ours = (
                    set(each).difference(conversation.other_person) for each in (known, conversation.joined)
                )
                if theirs and ours and theirs.isdisjoint(ours):
                    self._refused.add(conversation.id)
                    self._report(conversation.id, "Failed", _ANOTHER_ACCOUNT)
                known.update(ours)
        for conversation in (each for each in conversations if each.id not in self._refused):
            bodies.append(events.description(self._team_id, conversation))
            bodies += self._membership(conversation, members[conversation.id]) if conversation.private else ()
        captured = capture(self._services, self._raws(bodies), self._lease)
        if captured.dead_letters:
            raise IngestError(
                f"a channel's event was refused, so no message is taken: {captured.dead_letters[0].reason}"
            )
        taken = {each.id: each.private for each in conversations if each.id not in self._refused}
        self.counts.update(channels=len(taken), private_channels=sum(taken.values()))
        return captured

    def _membership(self, conversation: Conversation, known: set[str]) -> Iterator[Body]:
        joined, left = conversation.joined, dict(conversation.left)
        if conversation.lists_everyone:
            left |= dict.fromkeys(known.difference(joined), conversation.as_of)
            # A newer export has left these out, but could not remove those of whom it had never heard.
            if self._services.ledger.channels.described_since(self._team_id, conversation.id, conversation.as_of):
                joined = {}
        yield from events.membership("channel.member.added", self._team_id, conversation.id, joined)
        yield from events.membership("channel.member.removed", self._team_id, conversation.id, left)

    def _bodies(self, entries: Iterable[Entry]) -> Iterator[Body]:
        for entry in entries:
            self.counts["entries"] += 1
            if isinstance(entry, LeftOut):
                self.left_out[entry.why] += 1
            elif isinstance(entry, Unreadable):
                self._report(entry.where, "Failed", entry.reason)
            elif entry.channel_id in self._refused:
                continue
            elif isinstance(entry, Deletion):
                self.counts["deletions"] += 1
                key = DocumentKey(self._team_id, "message", entry.id)
                after = 0 if entry.exact else self._services.ledger.versions.newest_time(key.id, None)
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
        return bool(was_changed and self._services.ledger.versions.newest_time(key.id, None))

    def _message(self, message: Message) -> list[Body]:
        """With no file to list it lists none, so an export made without files leaves an earlier one's in place."""
        files = {file: self._attachment(file) for file in message.files if self._fits(file)}
        bodies = events.of_message(self._team_id, message, [*files.values()] if files or message.lost_a_file else None)
        if not files:
            return bodies
        wanted = self._new_files(bodies)
        copied = [
            file for file, said in files.items() if file.id not in wanted or self._copy(file, said["storage_key"])
        ]
        self.counts["files"] += len(copied)
        return events.of_message(self._team_id, message, [files[file] for file in copied] or None)

    def _fits(self, file: Attachment) -> bool:
        limit = self._services.settings.max_file_bytes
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
        services = self._services
        raws = [RawEvent(_encoded(body), _ORIGIN, 0, self._arrived_at) for body in bodies]
        numbered = [changed(raw, receipt=now() + place) for place, raw in enumerate(raws)]
        surviving = understand(services, numbered, Limits.of(services.settings))
        known = services.ledger.journal.originals({event.digest for event in surviving})
        had = {row.digest for row in known if row.disposition != "dead-letter"}
        return {each.key.source_id for event in surviving if event.digest not in had for each in event.versions[1:]}

    def _copy(self, file: Attachment, key: str) -> bool:
        bucket = self._services.buckets.default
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
