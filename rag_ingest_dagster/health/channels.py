"""Lists a team's channels, and tells of those that are private only for want of a description."""

from typing import Any

from rag_ingest_dagster.domain.channels import HOW_TO_DESCRIBE, some_names
from rag_ingest_dagster.domain.health import Finding, State
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.reach import Reach


def list_channels(ledger: Ledger, team_id: str, reach: Reach | None = None) -> list[dict[str, Any]]:
    """Those that the caller may read, with the number of messages that it may. No reach is an admin's."""
    with ledger.snapshot():
        channels = ledger.channels.of_team(team_id)
        if reach:
            channels = {name: channels[name] for name in reach.open_among(channels)}
        members = ledger.channels.count_members(team_id)
        kept = ledger.standing.without(team_id, lambda records: [each for each in records if not each.state])
        messages = ledger.channels.count_messages(team_id, kept, *([reach.condition] if reach else []))
    return [
        {
            "channel_id": name,
            "name": each.name,
            "private": each.private,
            "described": each.described,
            "members": members.get(name, 0),
            "messages": messages.get(name, 0),
        }
        for name, each in sorted(channels.items())
    ]


def undescribed_channels(ledger: Ledger) -> Finding:
    if not (hidden := ledger.channels.hidden()):
        return Finding("undescribed_channels", State.OK, "none is private for want of a description", value=0)
    named = some_names([f"{channel_id} of {team_id}" for team_id, channel_id in hidden])
    summary = f"channels that no event has described are private: {named}"
    remedy = f"{HOW_TO_DESCRIBE}; `rag-ingest channels` lists them all"
    return Finding("undescribed_channels", State.WARNING, summary, remedy, len(hidden))
