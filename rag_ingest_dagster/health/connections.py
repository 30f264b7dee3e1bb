"""How each connection stands, read from the ledger alone."""

from typing import Any

from rag_ingest_dagster.connections.pulling import PULL_SECONDS
from rag_ingest_dagster.domain.channels import some_names
from rag_ingest_dagster.domain.clock import SECOND, now, to_iso
from rag_ingest_dagster.domain.connections import Connection, Standing
from rag_ingest_dagster.domain.health import Finding, State, spoken
from rag_ingest_dagster.settings import Settings
from rag_ingest_dagster.stores.ledger import Ledger

# The live run notes every ten seconds or so that it is well.
_HEARD_SECONDS = 60


def _state(standing: Standing, *, listened: bool, behind: bool) -> str:
    if standing.problems:
        return "revoked" if standing.revoked else "failing"
    if behind:
        return "reading"
    if listened and (standing.polls or now() - standing.heard_at < _HEARD_SECONDS * SECOND):
        return "polling" if standing.polls else "live"
    return "idle" if standing.pulled_at or standing.heard_at else "new"


def _view(ledger: Ledger, connection: Connection) -> dict[str, Any]:
    standing, followed = ledger.connections.standing(connection.id), ledger.connections.channels(connection.id)
    channels = {name: each for name, each in sorted(followed.items()) if not each.part_of}
    read = [each for each in channels.values() if each.has_history]
    listened = any(each.expires_at > now() for each in ledger.leases.of_purpose(f"listen:{connection.id}"))
    current_at = max(standing.pulled_at, standing.heard_at)
    times = {"members_at": standing.members_at, "compared_at": min((each.compared_at for each in read), default=0)}
    return {
        "connection": connection.id,
        "kind": connection.kind,
        "team_id": connection.team_id,
        "state": _state(standing, listened=listened, behind=any(each.is_behind for each in read)),
        "account": connection.account_name,
        "url": connection.url,
        "token_env": connection.token_env,
        "app_token_env": connection.app_token_env,
        "lag_seconds": round((now() - current_at) / SECOND) if current_at else None,
        "problem": " ".join(dict.fromkeys(standing.problems.values())) or None,
        **{name: to_iso(time) if time else None for name, time in times.items()},
        "channels": len(read),
        "channels_behind": sum(each.is_behind for each in read),
        "unreadable": [
            {"channel_id": name, "name": each.name, "reason": each.unreadable, "closed": each.is_closed}
            for name, each in channels.items()
            if each.unreadable
        ],
    }


def list_connections(ledger: Ledger, team_id: str | None = None) -> list[dict[str, Any]]:
    with ledger.snapshot():
        return [_view(ledger, each) for each in ledger.connections.all(team_id)]


def connections_finding(ledger: Ledger, settings: Settings) -> Finding:
    """A channel that it was never let into is a choice, and no trouble."""
    name, views = "connections", list_connections(ledger)
    if not views:
        return Finding(name, State.OK, "there is none; `rag-ingest connect` adds one")
    lag = max(each["lag_seconds"] or 0 for each in views)
    if failing := [each for each in views if each["problem"]]:
        since = min(ledger.connections.standing(each["connection"]).failing_since for each in failing)
        lasting = now() - since > settings.alert_backlog_seconds * SECOND
        state = State.FAILED if lasting or any(each["state"] == "revoked" for each in failing) else State.WARNING
        summary = some_names([f"{each['connection']} of {each['team_id']}: {each['problem']}" for each in failing])
        return Finding(name, state, summary, "`rag-ingest pull` tries again", lag)
    if closed := [
        each["name"] or each["channel_id"] for view in views for each in view["unreadable"] if each["closed"]
    ]:
        summary = f"channels that can no longer be read are closed: {some_names(closed)}"
        remedy = "`rag-ingest connections` says why; let the account in again, or `rag-ingest erase --channel` them"
        return Finding(name, State.WARNING, summary, remedy, lag)
    if lag > settings.alert_backlog_seconds + PULL_SECONDS:
        remedy = "start `rag-ingest dev` or the deployment, or run `rag-ingest pull`"
        return Finding(name, State.WARNING, f"one has not been caught up for {spoken(lag)}", remedy, lag)
    return Finding(
        name, State.OK, some_names([f"{each['connection']} is {each['state']}" for each in views]), value=lag
    )


def about_channels(ledger: Ledger, team_id: str | None, names: set[str]) -> list[str]:
    """For `explain`: which connection reads each of these channels, and why it may lack a message."""
    notes = []
    for connection in ledger.connections.all(team_id):
        problem = " ".join(ledger.connections.standing(connection.id).problems.values())
        for channel_id in sorted(names):
            if channel := ledger.connections.channel(connection.id, channel_id):
                closed = "has closed" if channel.is_closed else "cannot read"
                said = f"{closed} {channel_id}: {channel.unreadable}" if channel.unreadable else f"reads {channel_id}"
                said += ", and has not yet all of its history" if channel.is_behind else ""
                said += f", but fails: {problem}" if problem and not channel.unreadable else ""
                notes.append(f"The connection {connection.id} {said}.")
    return notes
