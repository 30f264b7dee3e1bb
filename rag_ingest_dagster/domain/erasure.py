"""Which events an erasure covers. Only hashes are kept of whom or what it was about."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from rag_ingest_dagster.domain.channels import ChannelChange
from rag_ingest_dagster.domain.connections import whole_of
from rag_ingest_dagster.domain.events import Event, content_digest
from rag_ingest_dagster.domain.ids import fingerprint


class Marker(NamedTuple):
    until: int
    """Covers the subject's events that happened, or were captured, up to this time."""
    visibility: str | None = None

    def joined(self, earlier: "Marker | None") -> "Marker":
        return Marker(max(self.until, earlier.until), self.visibility or earlier.visibility) if earlier else self


# Most events share these with their neighbours.
_shared = lru_cache(maxsize=4096)(fingerprint)


def team_subject(team_id: str) -> str:
    return _shared("team", team_id)


def user_subject(team_id: str, user_id: str) -> str:
    return _shared("user", team_id, user_id)


def restriction_subject(team_id: str, user_id: str) -> str:
    """Its marker's visibility lists the facts, such as `guest`, that narrowed what an erased user read."""
    return fingerprint("restriction", team_id, user_id)


def channel_subject(team_id: str, channel_id: str) -> str:
    """The events about a channel and its members. The marker has a visibility if the channel was private."""
    return _shared("channel", team_id, channel_id)


def member_subject(team_id: str, channel_id: str, user_id: str) -> str:
    return _shared("member", team_id, channel_id, user_id)


def scope_subject(team_id: str, channel_id: str | None, user_id: str | None) -> str:
    """What an erasure by channel or time would have taken, had it been there. None is any."""
    return _shared("scope", team_id, channel_id, user_id)


def expiry_subject(team_id: str, channel_id: str | None) -> str:
    """A channel's marker stands in place of its team's."""
    return _shared("expiry", team_id, channel_id and whole_of(channel_id))


def spared_subject(document_id: str, user_id: str) -> str:
    """An erased user's edits of another's document, which stay without that user's id and name."""
    return fingerprint("spared", document_id, user_id)


def document_subject(document_id: str) -> str:
    return fingerprint("document", document_id)


def event_subject(digest: str) -> str:
    return fingerprint("event", digest)


def object_subject(object_id: str, etag: str | None = None) -> str:
    """With an etag it is those very bytes, which a scan would otherwise find again as new."""
    return fingerprint("object", object_id, etag and etag.partition("/")[0])


def subjects_of(event: Event) -> list[str]:
    subjects = _own_subjects(event) + [document_subject(version.key.id) for version in event.versions[1:]]
    if not (team := event.team_id):
        return subjects
    subjects += [*_scopes(event), expiry_subject(team, None), expiry_subject(team, event.channel_id)]
    subjects += [channel_subject(team, event.channel_id)] if event.channel_id else []
    return subjects + [subject for user_id in event.people for subject in _person_subjects(event, user_id)]


def _deletes(event: Event) -> bool:
    return bool(event.versions) and event.versions[0].effect == "delete"


def _own_subjects(event: Event) -> list[str]:
    # Erased text stays out wherever it is sent again, but a second delete is news.
    subjects = [event_subject(event.digest if _deletes(event) else content_digest(event.digest))]
    if event.team_id:
        subjects.append(team_subject(event.team_id))
    if event.change:
        subjects.append(channel_subject(event.change.team_id, event.change.channel_id))
    if event.key:
        subjects.append(document_subject(event.key.id))
    for version in event.versions:
        if version.via == "scan" and version.object_id:
            subjects += [object_subject(version.object_id), object_subject(version.object_id, version.etag)]
    return subjects


def _scopes(event: Event) -> set[str]:
    team, places = event.team_id or "", {event.channel_id, event.channel_id and whole_of(event.channel_id), None}
    return {scope_subject(team, place, user) for place in places for user in (event.user_id, None)}


def _person_subjects(event: Event, user_id: str) -> list[str]:
    subjects = [user_subject(event.team_id or "", user_id)]
    if event.change and event.change.of_members:
        subjects.append(member_subject(event.change.team_id, event.change.channel_id, user_id))
    return subjects + ([spared_subject(event.key.id, user_id)] if event.key else [])


def _covers(markers: Mapping[str, Marker], subject: str, event: Event) -> bool:
    return subject in markers and min(event.occurred_at, event.raw.receipt) <= markers[subject].until


def erased_people(event: Event, markers: Mapping[str, Marker]) -> set[str]:
    """Those whom an event that survives must no longer name."""
    return {
        user_id
        for user_id in event.people
        if any(_covers(markers, subject, event) for subject in _person_subjects(event, user_id))
        # With no time of its own, it would be new whenever it was sent again.
        or (not event.timed and _is_spared(event, markers) and user_id == event.user_id)
    }


def _is_spared(event: Event, markers: Mapping[str, Marker]) -> bool:
    return bool(event.key and event.versions and spared_subject(event.key.id, event.user_id or "") in markers)


def is_too_old(event: Event, markers: Mapping[str, Marker], channel_id: str | None) -> bool:
    """By an erasure's scope or a retention rule. A stored version goes only with its whole document."""
    if (
        not event.team_id
        or event.change
        or event.user_change
        or _deletes(event)
        or (event.versions and event.raw.admitted)
    ):
        return False
    own = expiry_subject(event.team_id, channel_id)
    subjects = {*_scopes(event), own if own in markers else expiry_subject(event.team_id, None)}
    return any(_covers(markers, subject, event) for subject in subjects)


def surviving(event: Event, markers: Mapping[str, Marker]) -> Event | None:
    """The event without its erased attachments, or None if it is erased itself."""
    if any(_covers(markers, subject, event) for subject in _own_subjects(event)):
        return None
    team, change = event.team_id or "", event.change
    # A delete by an erased user stays: without it, another's deleted text would answer again.
    theirs = event.user_id and not _deletes(event) and _covers(markers, user_subject(team, event.user_id), event)
    if theirs and not _is_spared(event, markers):
        return None
    if change and change.users and erased_people(event, markers).issuperset(change.users):
        return None
    kept = tuple(each for each in event.versions if not _covers(markers, document_subject(each.key.id), event))
    erased = markers.get(channel_subject(team, event.channel_id)) if event.channel_id else None
    if erased and erased.visibility and event.channel_id:
        # Or the next message would find its channel unknown, and so open.
        event = replace(event, inherited=ChannelChange(team, event.channel_id, "update", erased.until, private=True))
    return replace(event, versions=kept)
