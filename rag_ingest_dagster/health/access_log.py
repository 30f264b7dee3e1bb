"""The access log as people read it: its own entries, and among them the events about channels, members and users.

Those are read from the lake when they are asked for, so an erasure leaves no second copy of them.
"""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import select

from rag_ingest_dagster.capture.reading import read_back
from rag_ingest_dagster.domain.clock import parse_time, to_iso
from rag_ingest_dagster.domain.events import Disposition, Event
from rag_ingest_dagster.domain.senders import actor_of
from rag_ingest_dagster.domain.users import RESTRICTIONS
from rag_ingest_dagster.health.tokens import describe_token, user_name
from rag_ingest_dagster.settings import Settings
from rag_ingest_dagster.sources.fields import Limits
from rag_ingest_dagster.sources.parsing import parse_event
from rag_ingest_dagster.stores.lake import Lake
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.schema import ABOUT_ACCESS, events

_MOST_NAMES = 20


def read_access_log(
    ledger: Ledger, lake: Lake, settings: Settings, limit: int, offset: int = 0
) -> list[dict[str, Any]]:
    """Newest first."""
    entries = {parse_time(each["time"]): each for each in ledger.access_log.newest(offset + limit)}
    # The concatenation keeps SQLite from choosing the index of dispositions, which holds nearly every event.
    query = select(events.c.receipt).where(ABOUT_ACCESS, events.c.disposition.concat("") == Disposition.VERSION)
    receipts = ledger.database.values(query.order_by(events.c.receipt.desc()).limit(offset + limit))
    # A receipt is the time of the event's capture.
    page = sorted([*((time, False) for time in entries), *((time, True) for time in receipts)], reverse=True)
    page = page[offset : offset + limit]
    captured = dict(_captured(ledger, lake, Limits.of(settings), [time for time, is_event in page if is_event]))
    tokens = {each.id: each for each in ledger.tokens.all()}
    found = []
    for entry in filter(None, ((captured if is_event else entries).get(time) for time, is_event in page)):
        if token := tokens.get(entry["details"].get("token_id")):
            about = describe_token(ledger, token)
            entry["details"] |= {name: about[name] for name in ("name", "user_id", "user_name", "sees") if about[name]}
        acting = tokens.get(entry["actor"].removeprefix("token:"))
        found.append(entry | {"actor_name": acting and acting.name})
    return found


def _captured(ledger: Ledger, lake: Lake, limits: Limits, receipts: list[int]) -> Iterator[tuple[int, dict[str, Any]]]:
    for raw in read_back(lake, ledger.journal, receipts):
        event = parse_event(raw, limits)
        entry = {"time": to_iso(raw.receipt), "actor": actor_of(raw.origin), "details": _details(ledger, event)}
        yield raw.receipt, entry | {"action": str(event.event_type).removeprefix("chat.")}


def _details(ledger: Ledger, event: Event) -> dict[str, Any]:
    team_id, said = str(event.team_id), dict[str, Any]()
    if change := event.change:
        names = [user_name(ledger, team_id, each) or each for each in change.users[:_MOST_NAMES]]
        said = {"channel_id": change.channel_id, "channel": ledger.channels.one(team_id, change.channel_id).name}
        said |= {"private": change.private, "user_ids": list(change.users) or None}
        said["users"] = names if names and names != list(change.users[:_MOST_NAMES]) else None
    elif user := event.user_change:
        said = {"user_id": user.user_id, "user_name": user_name(ledger, team_id, user.user_id)}
        # The address decides who signs in as this user, and only admins read this.
        said |= {fact: user.facts.get(fact) for fact in ("email", *RESTRICTIONS)}
    return {"team_id": team_id} | {name: value for name, value in said.items() if value is not None}
