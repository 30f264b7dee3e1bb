"""How long each team and channel keeps its documents. The rules are in the lake, so a rebuild has them too."""

from typing import Any

from rag_ingest_dagster.domain.clock import DAY, now
from rag_ingest_dagster.domain.connections import whole_of
from rag_ingest_dagster.domain.erasure import Marker, expiry_subject
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.locks import LockName
from rag_ingest_dagster.searching.feedback import remove_erased_thumbs
from rag_ingest_dagster.stores.lake import Lake, erasure_path
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.access_log import PYTHON, Action
from rag_ingest_dagster.upkeep.erase import expire
from rag_ingest_dagster.upkeep.selection import Selection, for_each_part

MAX_DAYS = 36_500

_RULES = "retention.json"
_EXPIRY = erasure_path("0-expiry")

Rules = dict[tuple[str, str | None], int | None]
"""Days, by team and channel. None is a rule that was removed."""


def _read(lake: Lake) -> Rules:
    return {(each["team_id"], each["channel_id"]): each["days"] for each in lake.get(_RULES) or ()}


def _listed(rules: Rules) -> list[dict[str, Any]]:
    places = sorted(rules, key=lambda place: (place[0], place[1] or ""))
    return [{"team_id": team, "channel_id": channel, "days": rules[team, channel]} for team, channel in places]


def list_rules(lake: Lake) -> list[dict[str, Any]]:
    return [rule for rule in _listed(_read(lake)) if rule["days"]]


def set_rule(
    ledger: Ledger, lake: Lake, team_id: str, channel_id: str | None, days: int | None, actor: str = PYTHON
) -> None:
    """With no days it removes the rule. A channel's rule stands in place of its team's, be it shorter or longer."""
    Selection(team_id, channel_id=channel_id)
    if channel_id and whole_of(channel_id) != channel_id:
        raise SetupError(f"that is a part of the room {whole_of(channel_id)}; give the rule to the room")
    if days is not None and not 1 <= days <= MAX_DAYS:
        raise SetupError(f"--days must be from 1 to {MAX_DAYS}")
    with ledger.lock(LockName.CAPTURE):
        rules = _read(lake)
        if rules.get((team_id, channel_id)) == days:
            return
        with ledger.write():
            action: Action = "retention.set" if days else "retention.removed"
            ledger.access_log.add(actor, action, team_id=team_id, channel_id=channel_id, days=days)
            lake.put(_RULES, _listed(rules | {(team_id, channel_id): days}))


def apply_rules(services: Services) -> int:
    """Gives the number of documents that expired."""
    ledger, lake = services.ledger, services.lake
    with ledger.lock(LockName.CAPTURE):
        rules, moment = _read(lake), now()
        # A channel whose rule was removed still has a marker, which has to keep up with its team's.
        kept = {place: days or rules.get((place[0], None)) for place, days in rules.items()}
        ends = {place: moment - days * DAY for place, days in kept.items() if days}
        if not ends:
            return 0
        # First, so that nothing which has expired comes in behind the pass.
        markers = {subject: Marker(*marker) for subject, marker in (lake.get(_EXPIRY) or {}).items()}
        for place, end in ends.items():
            markers[expiry_subject(*place)] = Marker(end - 1).joined(markers.get(expiry_subject(*place)))
        lake.put(_EXPIRY, markers)
        ledger.erasures.add(markers)
    ruled = [place for place in ends if rules[place]]
    apart = [(team, part) for team, own in ruled if own for part in ledger.channels.with_parts(team, own)]
    selections = [
        Selection(
            team_id,
            channel_id=channel_id,
            before=ends[team_id, channel_id],
            except_channels=frozenset(own for team, own in apart if team == team_id and not channel_id),
        )
        for team_id, channel_id in ruled
    ]
    remove_erased_thumbs(ledger, lake)
    return expire(services, [part for each in selections for part in for_each_part(ledger, each)])
