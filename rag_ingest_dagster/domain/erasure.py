"""Which events an erasure covers. Only hashes are kept of whom or what it was about."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from rag_ingest_dagster.domain.events import Event
from rag_ingest_dagster.domain.ids import fingerprint
from rag_ingest_dagster.domain.versions import Version


class Marker(NamedTuple):
    until: int
    """Covers the subject's events that happened, or were captured, up to this time."""
    visibility: str | None = None

    def joined(self, earlier: "Marker | None") -> "Marker":
        return Marker(max(self.until, earlier.until), self.visibility or earlier.visibility) if earlier else self


def team_subject(team_id: str) -> str:
    return fingerprint("team", team_id)


def user_subject(team_id: str, user_id: str) -> str:
    return fingerprint("user", team_id, user_id)


def document_subject(document_id: str) -> str:
    return fingerprint("document", document_id)


def event_subject(digest: str) -> str:
    return fingerprint("event", digest)


def object_subject(object_id: str, etag: str | None = None) -> str:
    """With an etag it is those very bytes, which a scan would otherwise find again as new."""
    return fingerprint("object", object_id, etag and etag.partition("/")[0])


def subjects_of(event: Event) -> list[str]:
    return _own_subjects(event) + [document_subject(version.key.id) for version in event.versions[1:]]


def _own_subjects(event: Event) -> list[str]:
    subjects = [event_subject(event.digest)]
    if event.team_id:
        subjects.append(team_subject(event.team_id))
    # A delete by an erased user stays: without it, another's deleted text would answer again.
    if event.team_id and event.user_id and not (event.versions and event.versions[0].effect == "delete"):
        subjects.append(user_subject(event.team_id, event.user_id))
    if event.key:
        subjects.append(document_subject(event.key.id))
    for version in event.versions:
        if version.via == "scan" and version.object_id:
            subjects += [object_subject(version.object_id), object_subject(version.object_id, version.etag)]
    return subjects


def surviving(event: Event, markers: Mapping[str, Marker]) -> Event | None:
    """The event without its erased attachments, or None if it is erased itself."""
    time = min(event.occurred_at, event.raw.receipt)

    def covers(subject: str) -> bool:
        return subject in markers and time <= markers[subject].until

    if any(map(covers, _own_subjects(event))):
        return None
    kept: list[Version] = [version for version in event.versions if not covers(document_subject(version.key.id))]
    return replace(event, versions=tuple(kept))
