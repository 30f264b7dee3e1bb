"""Lets other teams' events overtake one team's flood in a stream."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from rag_ingest_dagster.domain.errors import TerminalError
from rag_ingest_dagster.sources.envelope import Envelope
from rag_ingest_dagster.sources.event_types import EVENT_TYPES
from rag_ingest_dagster.sources.fields import Limits
from rag_ingest_dagster.sources.mappings.rules import Mappings
from rag_ingest_dagster.sources.parsing import decoded, event_type_of

_FAMILIES_OF_ONE_TEAM = ("message", "doc", "channel", "user")


class Sender(NamedTuple):
    team_id: str | None
    """None where only a mapping can tell, so that it may be any team's. Empty where it is nobody's."""
    may_overtake: bool = False


def sender_of(data: bytes, subject: str, mappings: Mappings) -> Sender:
    """What may claim an object keeps its place, since the first claim on one wins."""
    try:
        body = decoded(data)
        if mappings.rule_for(event_type := event_type_of(body, subject)):
            return Sender(None)
        envelope = Envelope(body, Limits())
        family = (event_type or "").removeprefix("chat.").partition(".")[0]
        claims = envelope.payload.values.get("attachments") or family not in _FAMILIES_OF_ONE_TEAM
        team_id = envelope.team_id() or ""
        return Sender(team_id, bool(team_id) and not (claims and event_type in EVENT_TYPES))
    except (TerminalError, RecursionError):
        return Sender("")


def overtaking(senders: Sequence[Sender], room: int) -> list[int]:
    """The places of the events to capture first: an equal share for every team but the one with the most.

    No event passes an earlier one of its own team, which may have closed its channel.
    """
    waiting = Counter(each.team_id for each in senders)
    share = max(room // len(waiting), 1)
    stopped = {waiting.most_common(1)[0][0]}
    taken, places = defaultdict[str, int](int), list[int]()
    for place, (team_id, may_overtake) in enumerate(senders):
        if team_id is None or len(places) == room:
            break
        if team_id in stopped:
            continue
        if may_overtake and taken[team_id] < share:
            taken[team_id] += 1
            places.append(place)
        else:
            stopped.add(team_id)
    return places
