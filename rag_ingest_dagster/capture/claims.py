"""Keeps an event from claiming an object that is another team's."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from rag_ingest_dagster.domain.events import Event
from rag_ingest_dagster.domain.media import stays_inside
from rag_ingest_dagster.domain.versions import Version
from rag_ingest_dagster.stores.buckets import Buckets
from rag_ingest_dagster.stores.ledger import Ledger

# One wording for both causes, and no team's name, since the claimant may be shown it.
_NOT_YOURS = "the storage key belongs to another team; put the object in this team's folder"


def with_refusals(ledger: Ledger, buckets: Buckets, events: Sequence[Event]) -> list[Event]:
    if not any(version.media for event in events for version in event.versions):
        return list(events)
    events = [
        replace(event, versions=tuple(_on_its_disk(buckets, each) for each in event.versions)) for event in events
    ]
    undecided = {v.object_id for event in events if event.raw.refusals is None for v in event.versions if v.claims}
    owners = _Owners(ledger, ledger.versions.of_objects(filter(None, undecided)))
    return [owners.settle(event) for event in events]


def _on_its_disk(buckets: Buckets, version: Version) -> Version:
    if not version.media:
        return version
    return replace(version, media=replace(version.media, disk=buckets.canonical(version.media.disk)))


class _Owners:
    def __init__(self, ledger: Ledger, known: Sequence[Version]) -> None:
        self._documents = ledger.documents
        self._naming: dict[str | None, list[Version]] = defaultdict(list)
        self._new_teams: set[str] = set()
        for version in known:
            self._naming[version.object_id].append(version)

    def settle(self, event: Event) -> Event:
        claims = [version for version in event.versions if version.claims]
        if claims and event.raw.refusals is None:
            refusals = {claim.key.id: refusal for claim in claims if (refusal := self._refusal(claim))}
            event = replace(event, raw=replace(event.raw, refusals=json.dumps(refusals)))
        refusals = json.loads(event.raw.refusals or "{}")
        versions = tuple(replace(version, refusal=refusals.get(version.key.id)) for version in event.versions)
        for version in versions:
            self._new_teams.add(version.key.team_id)
            if version.object_id:
                self._naming[version.object_id].append(version)
        return replace(event, versions=versions)

    def _refusal(self, claim: Version) -> str | None:
        key = claim.media.key if claim.media else ""
        if not stays_inside(key):
            return "the storage key leads out of its bucket; give a relative key with no empty, . or .. part"
        team, others = claim.key.team_id, self._naming[claim.object_id]
        if any(other.claims and other.key.team_id == team for other in others):
            return None
        if any(other.key.team_id != team for other in others):
            return _NOT_YOURS
        # An object in another team's folder is theirs even before a scan has seen it.
        folder, slash, _ = key.partition("/")
        foreign = slash and folder != team and (folder in self._new_teams or self._documents.has_team(folder))
        return _NOT_YOURS if foreign else None
