"""Events about channels and their members.

A dead letter would leave a channel open or a member in, so a flaw that need not stop the event is only noted.
"""

from functools import partial
from typing import Any

from rag_ingest_dagster.domain.channels import ChannelChange, ChannelEffect
from rag_ingest_dagster.domain.errors import TerminalError
from rag_ingest_dagster.domain.events import CHANNEL_EFFECTS, Disposition, Event
from rag_ingest_dagster.domain.labels import listed
from rag_ingest_dagster.domain.records import changed
from rag_ingest_dagster.domain.senders import may_open_channels
from rag_ingest_dagster.domain.visibility import CHANNEL_MEMBERS
from rag_ingest_dagster.sources.details import display_name
from rag_ingest_dagster.sources.envelope import Envelope
from rag_ingest_dagster.sources.fields import Fields, wrong_type


def _description(payload: Fields, notes: list[str]) -> dict[str, Any]:
    name, private = None, payload.values.get("private")
    try:
        name = display_name(payload, "name")
    except TerminalError as error:
        notes.append(f"left out: {error}")
    if private is not None and not isinstance(private, bool):
        notes.append(f"taken as private: {wrong_type('private', private, 'true or false')}")
        private = True
    return {"name": name, "private": private}


def _members(payload: Fields, notes: list[str]) -> dict[str, Any]:
    """From the payload alone: a `user_id` elsewhere is of whoever made the change."""
    users, flaws = [], set()
    for name in ("user_id", "user_ids"):
        for value in listed(payload.values.get(name)):
            try:
                users.append(payload.as_id(name, value))
            except TerminalError as error:
                flaws.add(str(error))
    if not any(users) and (flaws or payload.values.get("user_ids") != []):
        raise TerminalError(min(flaws, default="missing user_id or user_ids in the payload"))
    notes += [f"left out: {flaw}" for flaw in sorted(flaws)]
    return {"users": tuple(dict.fromkeys(filter(None, users)))}


def _channel(effect: ChannelEffect, event: Event, envelope: Envelope) -> Event:
    if not (team_id := envelope.team_id()):
        raise TerminalError("missing team_id")
    if not (named := envelope.anywhere("channel_id")):
        raise TerminalError("missing channel_id")
    notes: list[str] = []
    read = _members if effect in ("join", "leave") else _description
    said = {} if effect == "delete" else read(envelope.payload, notes)
    raw = event.raw
    if said.get("private") is False and not may_open_channels(raw.origin):
        notes.append(f"left out: private, since only a token with {CHANNEL_MEMBERS} can open a channel")
        said["private"] = None
    place = None if event.timed else (raw.arrived_at, raw.position, raw.receipt)
    change = ChannelChange(team_id, named[0], effect, event.occurred_at, place, event.ahead, **said)
    return changed(
        event,
        disposition=Disposition.VERSION,
        team_id=team_id,
        # It is nobody's own: erasing whoever sent it must not open the channel, or let a member back in.
        user_id=None,
        people=(*event.people, *change.users),
        key=None,
        reason="; ".join(notes) or None,
        change=change,
    )


CHANNEL_TYPES = {name: partial(_channel, effect) for name, effect in CHANNEL_EFFECTS.items()}
