"""Events that say who a user is. As with a channel's, a flaw that need not stop one is only noted."""

from typing import Any

from rag_ingest_dagster.domain.errors import TerminalError
from rag_ingest_dagster.domain.events import USER_EVENT_TYPES, Disposition, Event
from rag_ingest_dagster.domain.records import changed
from rag_ingest_dagster.domain.senders import may_open_channels
from rag_ingest_dagster.domain.users import NAMES, RESTRICTIONS, UserChange
from rag_ingest_dagster.domain.visibility import CHANNEL_MEMBERS
from rag_ingest_dagster.sources.details import display_name
from rag_ingest_dagster.sources.envelope import Envelope
from rag_ingest_dagster.sources.fields import Fields, wrong_type


def _facts(payload: Fields, notes: list[str]) -> dict[str, Any]:
    """A field that is left out, or null, keeps its value. An empty name or address takes it away."""
    facts: dict[str, Any] = {}
    for name in (name for name in NAMES if payload.values.get(name) is not None):
        try:
            said = display_name(payload, name) or ""
            facts[name] = said.lower() if name == "email" else said
        except TerminalError as error:
            notes.append(f"left out: {error}")
    for name, narrow in RESTRICTIONS.items():
        if (value := payload.values.get(name)) is not None:
            facts[name] = value if isinstance(value, bool) else narrow
            if not isinstance(value, bool):
                notes.append(f"taken as {str(narrow).lower()}: {wrong_type(name, value, 'true or false')}")
    return facts


def _user(event: Event, envelope: Envelope) -> Event:
    if not (team_id := envelope.team_id()):
        raise TerminalError("missing team_id")
    payload, raw, notes = envelope.payload, event.raw, list[str]()
    # From the payload alone: a `user_id` elsewhere is of whoever made the change.
    if not (user_id := payload.as_id("user_id", payload.values.get("user_id"))):
        raise TerminalError("missing user_id in the payload")
    event = changed(event, team_id=team_id, user_id=user_id, people=(*event.people, user_id), key=None, channel_id=None)
    if not may_open_channels(raw.origin):
        # An earlier release took this type from any token, since it had no effect.
        return changed(event, reason=f"only a token with {CHANNEL_MEMBERS} can say who a user is")
    place = None if event.timed else (raw.arrived_at, raw.position, raw.receipt)
    change = UserChange(team_id, user_id, event.occurred_at, place, event.ahead, _facts(payload, notes))
    return changed(event, disposition=Disposition.VERSION, reason="; ".join(notes) or None, user_change=change)


USER_TYPES = dict.fromkeys(USER_EVENT_TYPES, _user)
