"""Captures those of a service's messages and deletes that the ledger does not already have."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from rag_ingest_dagster.capture.absent import last_missed, versions_of
from rag_ingest_dagster.capture.understanding import understand
from rag_ingest_dagster.capture.uploads import upload_key
from rag_ingest_dagster.connections.session import Problem, Session, raws_of
from rag_ingest_dagster.domain.clock import now
from rag_ingest_dagster.domain.erasure import object_subject
from rag_ingest_dagster.domain.errors import TerminalError
from rag_ingest_dagster.domain.ids import DocumentKey, fingerprint
from rag_ingest_dagster.domain.media import DEFAULT_DISK, SkipReason, object_id
from rag_ingest_dagster.domain.records import changed
from rag_ingest_dagster.domain.versions import Version
from rag_ingest_dagster.sources.exports import events
from rag_ingest_dagster.sources.exports.events import Body
from rag_ingest_dagster.sources.exports.records import Attachment, Deletion, Entry, Message, Unreadable


def _digest(body: Body) -> str:
    return fingerprint(body["event_type"], body)


def _problem(source_id: str, status: str, reason: str, note: str | None = None) -> Problem:
    return {"source_id": source_id, "status": status, "reason": reason, "note": note}


def take(session: Session, entries: Sequence[Entry], read_at: int | None) -> set[str]:
    """`read_at` is when a page was asked for; the stream has none.

    Gives the channels in which something unknown was deleted. That may have been an edit, which is then undone.
    """
    changes = [each for each in entries if isinstance(each, Message | Deletion)]
    known = versions_of(session.ledger, session.team_id, {each.id for each in changes})
    deleted = {each.id for each in changes if isinstance(each, Deletion)}
    problems = [_problem(each.where, "Failed", each.reason) for each in entries if isinstance(each, Unreadable)]
    bodies, doubted = list[Body](), set[str]()
    for entry in changes:
        versions = known.get(entry.id, [])
        if isinstance(entry, Message):
            if entry.id not in deleted and _may_count(entry, versions, read_at):
                bodies += _news(session.team_id, entry, _files(session, entry, versions, problems), versions)
        elif versions and versions[-1].effect != "delete":
            bodies.append(events.of_deletion(session.team_id, entry, max(entry.time, versions[-1].occurred_at)))
        elif not versions and (entry.exact or read_at is None):
            # A page that is under way may still bring the message.
            bodies.append(events.of_deletion(session.team_id, entry, entry.time))
            doubted.add(entry.channel_id)
    session.capture(bodies, problems)
    return doubted


def delete_file(session: Session, file_id: str) -> None:
    """The stream also tells of files that the team never had."""
    if stated_at := session.ledger.versions.newest_time(DocumentKey(session.team_id, "media", file_id).id, None):
        session.capture([events.of_file_deletion(session.team_id, file_id, max(now(), stated_at))])


def _said_at(message: Message) -> int:
    return message.edited_at or message.sent_at


def _may_count(message: Message, versions: Sequence[Version], read_at: int | None) -> bool:
    """A page that was read after the ledger's last word outranks it, whatever its dates. So an edit can be undone."""
    if not versions:
        return bool(message.text or message.files)
    newest = versions[-1]
    is_fresher = read_at is not None and read_at > max(each.receipt for each in versions)
    if newest.effect == "delete":
        return is_fresher and last_missed(versions) is not None
    if read_at is None:
        return _said_at(message) >= newest.shown_at
    return is_fresher or _said_at(message) > newest.shown_at


def _news(team_id: str, message: Message, files: list[Body] | None, versions: Sequence[Version]) -> list[Body]:
    """The events of an import, unless those would be duplicates or too old to change what the ledger has."""

    def told(time: int | None, repeat: int) -> list[Body]:
        dated = message if time is None else replace(message, edited_at=time, shown_at=_said_at(message))
        bodies = events.of_message(team_id, dated, files)
        return [body | {"event_id": f"{message.id}#{repeat}"} for body in bodies] if repeat else bodies

    if not versions:
        return told(None, 0)
    newest, digests = versions[-1], {each.digest for each in versions}
    standing = None if newest.dated is None else newest.occurred_at
    if any(_digest(told(standing, repeat)[-1]) == newest.digest for repeat in range(len(versions))):
        return []
    is_in_time = _said_at(message) >= newest.occurred_at + (newest.effect == "delete")
    tries = (told(None if is_in_time else newest.occurred_at + 1, repeat) for repeat in range(len(versions) + 1))
    bodies = next(each for each in tries if _digest(each[-1]) not in digests and _creates(each[0], versions))
    return [body for body in bodies if _digest(body) not in digests]


def _creates(creation: Body, versions: Sequence[Version]) -> bool:
    """Whether it will be the newest creation, which names the author."""
    return _digest(creation) not in [each.digest for each in versions if each.effect == "create"][:-1]


def _files(
    session: Session, message: Message, versions: Sequence[Version], problems: list[Problem]
) -> list[Body] | None:
    """Those that are in the bucket by now."""
    listed_before = any(each.lists_attachments for each in versions)
    if not message.files:
        return [] if listed_before or message.lost_a_file else None
    ledger, team_id = session.ledger, session.team_id
    attached = ledger.versions.attached_to([DocumentKey(team_id, "message", message.id).id])
    held, kept = {each.media.key for each in attached if each.media}, []
    for file in message.files:
        # As an import names it, so that neither copies what the other has.
        key = upload_key(DocumentKey(team_id, "media", file.id), f"imported-{file.size or 0}", file.name)
        said = {"file_id": file.id, "storage_key": key, "name": file.name, "mime": file.mime or None, "size": file.size}
        if key in held:
            kept.append(said)
        elif not _is_erased(session, message, said):
            problem = session.ask(_download, session, file, key)
            problems.append(problem) if problem else kept.append(said)
    return kept or ([] if listed_before or message.lost_a_file else None)


def _is_erased(session: Session, message: Message, file: dict[str, Any]) -> bool:
    """Bytes go into the bucket before their event. Those that were erased or have expired must not come back so."""
    ledger = session.ledger
    if not ledger.erasures.any():
        return False
    if ledger.erasures.markers([object_subject(object_id(DEFAULT_DISK, file["storage_key"]))]):
        return True
    raws = [changed(raw, receipt=now()) for raw in raws_of(events.of_message(session.team_id, message, [file]))]
    return not any(event.versions[1:] for event in understand(session.services, raws))


def _download(session: Session, file: Attachment, key: str) -> Problem | None:
    settings, bucket = session.services.settings, session.services.buckets.default
    limit = settings.max_file_bytes
    too_large = _problem(file.id, "Skipped", SkipReason.TOO_LARGE, f"over {limit} bytes (RAG_MAX_FILE_BYTES)")
    if (file.size or 0) > limit:
        return too_large
    if bucket.head(key):
        return None
    with tempfile.TemporaryFile(dir=settings.home) as copy:
        try:
            for piece in session.chat.download(file):
                session.wait(0)
                if copy.tell() + len(piece) > limit:
                    return too_large
                copy.write(piece)
        except TerminalError as error:
            return _problem(file.id, "Skipped", str(error))
        copy.seek(0)
        bucket.put(key, copy)
    return None
