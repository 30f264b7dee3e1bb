"""Holds a team's token to its reach where a mapping came, or changed, only after the token had posted the event.

The API could not know then which document the event would make. So the event keeps what its token reached, and is
judged against the versions that were captured before it. Both are in the lake, so a rebuild judges it in the same way.
"""

import json
from collections.abc import Callable

from rag_ingest_dagster.domain.clock import CLOCK_SKEW
from rag_ingest_dagster.domain.fold import History
from rag_ingest_dagster.domain.records import changed
from rag_ingest_dagster.domain.versions import Sender, Version
from rag_ingest_dagster.domain.visibility import CHANNEL_MEMBERS, PUBLIC

BEYOND_REACH = "posted before this mapping, by a token that may not write it; use a wider one and a new event_id"

_API = "api "


def origin_of(sender: Sender | str) -> str:
    """Of a token's reach, or of its actor alone."""
    return _API + (sender if isinstance(sender, str) else json.dumps(sender))


def actor_of(origin: str) -> str:
    """Who sent an event, as the access log names them: a token or an admin, or else the way that it came."""
    if sender := sender_of(origin):
        return sender.get("actor", _API.strip())
    return origin.removeprefix(_API) if origin.startswith(_API) else origin.partition(":")[0]


def sender_of(origin: str) -> Sender | None:
    return json.loads(origin.removeprefix(_API)) if origin.startswith(_API + "{") else None


def may_open_channels(origin: str) -> bool:
    """A token that cannot read a private channel could otherwise keep one open, by being the last to call it so."""
    sender = sender_of(origin)
    return sender is None or CHANNEL_MEMBERS in sender["visibilities"]


def within_reach(history: History) -> History:
    """Sets aside the versions that the API would have refused, had it known their mapping."""
    if not any(version.sender for version in history.versions):
        return history
    counted: list[Version] = []
    refused: list[Version] = []
    # Only these few of the versions so far decide the labels, which keeps a long history cheap.
    deciding: list[Version] = []
    for version in sorted(history.versions, key=lambda each: each.receipt):
        if version.sender and not _is_allowed(version, version.sender, deciding, history):
            refused.append(version)
            continue
        if version.sender and _leaves_private_channel(version, version.sender, deciding, history):
            # Not refused: the channel may have been open when it came, and then its edit or its delete must hold.
            version = changed(version, channel_id=None)
        counted.append(version)
        deciding = [each for says in _LABELLING if (each := _newest([*deciding, version], says))]
    return changed(history, versions=counted, beyond_reach=refused)


def _names_visibility(version: Version) -> bool:
    return version.visibility is not None


def _names_channel(version: Version) -> bool:
    return version.channel_id is not None


def _is_upsert(version: Version) -> bool:
    return version.effect != "delete"


_LABELLING = (_names_visibility, _names_channel, _is_upsert)


def _newest(versions: list[Version], says: Callable[[Version], bool]) -> Version | None:
    return max(filter(says, versions), key=lambda each: each.order, default=None)


def _channel_id(versions: list[Version]) -> str | None:
    return placing.channel_id if (placing := _newest(versions, _names_channel)) else None


def _is_allowed(version: Version, sender: Sender, earlier: list[Version], history: History) -> bool:
    def reaches(versions: list[Version]) -> bool:
        labelling = _newest(versions, _names_visibility)
        label = (labelling.visibility if labelling else history.erased_visibility) or PUBLIC
        return not {label, history.channel(_channel_id(versions)).stores(label)}.isdisjoint(sender["visibilities"])

    return (
        version.key.team_id == sender["team_id"]
        and (version.takes_away or (version.ahead or 0) <= CLOCK_SKEW)
        and version.visibility in (None, *sender["visibilities"])
        and version.channel_id not in sender["closed_channels"]
        # Of a document that has only unlabelled deletes there is nothing to hide, and a delete leaves nothing to label.
        and (not any(_is_upsert(each) or _names_visibility(each) for each in earlier) or reaches(earlier))
        and (not _is_upsert(version) or reaches([*earlier, version]))
    )


def _leaves_private_channel(version: Version, sender: Sender, earlier: list[Version], history: History) -> bool:
    place = _channel_id(earlier)
    moves = version.channel_id not in (None, place)
    return moves and bool(history.channel(place).private) and CHANNEL_MEMBERS not in sender["visibilities"]
