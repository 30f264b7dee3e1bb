"""What a rule makes of an event."""

from typing import Any

from rag_ingest_dagster.domain.chunks import cut_citation
from rag_ingest_dagster.domain.errors import TerminalError
from rag_ingest_dagster.domain.events import Content, Event
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.domain.labels import listed
from rag_ingest_dagster.domain.partial import CONTENT_FIELDS
from rag_ingest_dagster.domain.records import changed
from rag_ingest_dagster.domain.senders import sender_of
from rag_ingest_dagster.domain.visibility import clean_visibility
from rag_ingest_dagster.sources.details import Details
from rag_ingest_dagster.sources.envelope import Envelope
from rag_ingest_dagster.sources.event_types import stating, version_of
from rag_ingest_dagster.sources.fields import Fields, Limits, if_readable
from rag_ingest_dagster.sources.mappings.rules import Mappings, Rule

# What the stores take. It alone holds for an event that was ignored at its capture, and so admitted.
_CEILING = Limits(id_bytes=1024, tags=1024)
_DETAILS = ("author_name", "thread_id", "reply_to")


class MappedEvent:
    """Each part is read when it is asked for, so that an event with one bad part can still name its owner."""

    def __init__(self, rule: Rule, body: dict[str, Any], limits: Limits) -> None:
        self._rule, self._body = rule, body
        self._limits = Limits(id_bytes=min(limits.id_bytes, _CEILING.id_bytes), tags=min(limits.tags, _CEILING.tags))
        # A user's own `payload` may be anything.
        usual = body if isinstance(body.get("payload"), dict) else body | {"payload": None}
        self._envelope = Envelope(usual, self._limits)

    def _value(self, name: str) -> Any:
        return expression.of(self._body) if (expression := self._rule.expressions.get(name)) else None

    def _id(self, name: str) -> str | None:
        return Fields({}, self._limits).as_id(name, self._value(name))

    def _place(self, name: str) -> str | None:
        return self._id(name) or self._envelope.first(name)

    def team_id(self) -> str | None:
        """A team's token is checked against the envelope, where the event may have come before its mapping."""
        mapped, named = self._id("team_id"), self._envelope.team_id()
        if mapped and named and mapped != named:
            raise TerminalError("team_id is given twice, with different values: the mapping's and the envelope's")
        return mapped or named

    def key(self) -> DocumentKey:
        if not (team_id := self.team_id()):
            raise TerminalError("missing team_id")
        if not (name := self._id("id")):
            raise TerminalError(f"missing id: the mapping looks for it at {self._rule.expressions['id'].source}")
        source_id = f"{self._rule.doc_type}:{name}"
        Fields({}, self._limits).as_id("id", source_id)
        return DocumentKey(team_id, "doc", source_id)

    def time(self) -> int | None:
        time = Fields({"time": self._value("time")}, self._limits).time("time")
        return self._envelope.time() if time is None else time

    def _user_id(self) -> str | None:
        return self._id("user_id") or self._envelope.author("user")

    def _visibility(self) -> str | None:
        fields = Fields({"visibility": self._value("visibility")}, self._limits)
        label = fields.as_id("visibility", clean_visibility(fields.text("visibility") or ""))
        return label or self._envelope.visibility()

    def _details(self) -> Details:
        payload, keyed = self._envelope.payload.values, self._rule.metadata
        values = {name: payload.get(name) for name in (*_DETAILS, "reply_to_message_id")}
        values |= {name: value for name in _DETAILS if (value := self._value(name)) is not None}
        values["metadata"] = {key: each.of(self._body) for key, each in keyed.items()} or self._value("metadata")
        # Whoever acted lends their name only to what they wrote.
        actor = self._envelope.acting_author
        if (user_id := self._id("user_id")) and str(actor.get("id")) != user_id:
            actor = {}
        return Details(Fields(values, self._limits), actor)

    def _labels(self, details: Details) -> dict[str, Any]:
        return {
            "visibility": self._visibility(),
            "indexed": self._envelope.payload.flag("indexed"),
            "channel_id": self._place("channel_id"),
            "project_id": self._place("project_id"),
            "user_id": self._user_id(),
            "agent_id": self._envelope.author("agent"),
            **details.values,
        }

    def _said(self) -> Fields:
        values = {name: self._value(name) for name in CONTENT_FIELDS}
        if values["url"] is None and isinstance(url := self._envelope.payload.values.get("url"), str):
            values["url"] = url
        if values["tags"] is not None:
            values["tags"] = [tag for tag in listed(values["tags"]) if tag is not None]
        return Fields({name: value for name, value in values.items() if value is not None}, self._limits)

    def content(self) -> Content:
        return self._content(self._said())

    def _content(self, said: Fields) -> Content:
        title, url = cut_citation(said.text("title")), cut_citation(said.text("url"))
        return Content(said.text("text") or "", self._rule.doc_type, None, title, url, said.tags())

    def identified(self, event: Event) -> Event:
        """Whose it is and when it happened, as far as that can be told even if it is a dead letter."""
        read: dict[str, Any] = {
            "team_id": if_readable(self.team_id),
            "key": if_readable(self.key),
            "user_id": if_readable(self._user_id),
            "channel_id": if_readable(self._place, "channel_id"),
            "occurred_at": if_readable(self.time),
        }
        found = {name: value for name, value in read.items() if value is not None or name == "key"}
        people = tuple(dict.fromkeys(filter(None, (found.get("user_id"), *event.people))))
        return changed(event, **found, people=people, timed=event.timed or "occurred_at" in found)

    def stated(self, event: Event, mappings: Mappings) -> Event:
        key, sender, edition = self.key(), sender_of(event.raw.origin), mappings.edition
        if sender and sender["checked_by"] == self._rule.fingerprint:
            sender = None
        if self._rule.delete:
            # A flaw in a field that a delete does not need must not leave the text answering.
            labels = if_readable(lambda: self._labels(self._details())) or {}
            return stating(event, version_of(event, key, "delete", mapping=edition, sender=sender, **labels))
        said, details = self._said(), self._details()
        version = version_of(event, key, "create", mapping=edition, sender=sender, **self._labels(details))
        if self._rule.partial:
            version = changed(version, effect="update", partial=True, says=tuple(said.values))
        # An event that is only being judged has no receipt yet.
        if mappings.awaits_creation(event.event_type) and not 0 < event.raw.receipt <= mappings.upgraded_at:
            version = changed(version, awaits_creation=True)
        noted = changed(event, reason=f"left out: {'; '.join(details.notes)}" if details.notes else None)
        return stating(noted, version, content=self._content(said))
