"""Carries out again the removals that a repeated file ends with.

A line with no time would otherwise count only from its first capture. What it takes away is said anew, by an event
that can do nothing else, and only where something has undone it.
"""

import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from rag_ingest_dagster.domain.events import Disposition, Event, RawEvent, sent_once
from rag_ingest_dagster.domain.fold import as_stated
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.domain.records import changed
from rag_ingest_dagster.domain.users import RESTRICTIONS
from rag_ingest_dagster.domain.visibility import PUBLIC, narrower
from rag_ingest_dagster.sources.own_events import OwnEvent, document_deleted, document_narrowed
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.channels import Place
from rag_ingest_dagster.stores.ledger.database import batched


class _Fact(NamedTuple):
    subject: DocumentKey | Place | str
    """Of a user it is their team."""
    name: str
    user_id: str | None = None


def _statements(event: Event) -> Iterator[tuple[_Fact, Any, bool]]:
    """Each fact that the event states, its value, and whether that takes something away."""
    if change := event.change:
        place = Place(change.team_id, change.channel_id)
        yield from ((_Fact(place, "member", each), None, change.effect == "leave") for each in change.users)
        if change.effect in ("create", "delete"):
            yield _Fact(place, "deleted"), None, change.effect == "delete"
        if change.private is not None:
            yield _Fact(place, "private"), None, change.private
    if user := event.user_change:
        yield from ((_Fact(user.team_id, fact, user.user_id), None, user.narrows(fact)) for fact in user.facts)
    for version in event.versions[:1]:
        yield _Fact(version.key, "deleted"), None, version.effect == "delete"
        if version.visibility:
            yield _Fact(version.key, "visibility"), version.visibility, version.visibility != PUBLIC
        if version.indexed is not None:
            yield _Fact(version.key, "indexed"), False, not version.indexed


class LastWords:
    """Of one file, the facts on which its last word is a repeated removal with no time."""

    def __init__(self) -> None:
        self._said: dict[_Fact, Any] = {}

    def add(self, events: Iterable[Event]) -> None:
        for event in events:
            repeats = event.disposition == Disposition.DUPLICATE and not event.timed
            for fact, value, takes_away in _statements(event):
                if repeats and takes_away:
                    self._said[fact] = value
                else:
                    self._said.pop(fact, None)

    def of_access(self, ledger: Ledger) -> Iterator[RawEvent]:
        facts = [(fact.subject, fact) for fact in self._said if isinstance(fact.subject, Place)]
        channels = ledger.channels.get({place for place, _ in facts})
        members = {
            team_id: ledger.channels.members_of(team_id, [name for team, name in channels if team == team_id])
            for team_id in {team_id for team_id, _ in channels}
        }
        for place, fact in facts:
            if fact.name == "member" and fact.user_id in members[place.team_id][place.channel_id]:
                yield _channel_event("member.removed", place, user_id=fact.user_id)
            elif fact.name == "private" and not channels[place].private:
                yield _channel_event("updated", place, private=True)
            elif fact.name == "deleted" and not channels[place].deleted:
                yield _channel_event("deleted", place)
        for team_id, name, user_id in self._said:
            if isinstance(team_id, str) and name not in ledger.users.restrictions(team_id, str(user_id)):
                yield _event("user.updated", team_id, {"user_id": user_id, name: RESTRICTIONS[name]})

    def of_documents(self, ledger: Ledger) -> Iterator[OwnEvent]:
        for keys in batched(sorted({fact.subject for fact in self._said if isinstance(fact.subject, DocumentKey)})):
            histories = ledger.versions.histories([key.id for key in keys])
            for key in keys:
                now, labels = as_stated(histories[key.id]), dict[str, Any]()
                if _Fact(key, "deleted") in self._said and not now.deleted:
                    yield document_deleted(key)
                    continue
                # Without what its channel makes of it, which is no other label than the file's.
                standing = as_stated(changed(histories[key.id], channels={})).labels.visibility
                if (label := narrower(standing, self._said.get(_Fact(key, "visibility"), PUBLIC))) != standing:
                    labels["visibility"] = label
                if now.labels.indexed and _Fact(key, "indexed") in self._said:
                    labels["indexed"] = False
                if labels:
                    yield document_narrowed(key, **labels)


def _channel_event(action: str, place: Place, **said: Any) -> RawEvent:
    return _event(f"channel.{action}", place.team_id, {"channel_id": place.channel_id, **said})


def _event(event_type: str, team_id: str, payload: dict[str, Any]) -> RawEvent:
    body = {"event_type": event_type, "team_id": team_id, "payload": payload}
    return sent_once(json.dumps(body).encode(), "file")
