"""An export's records as ordinary events.

No event holds anything of the import itself, such as its time or a path. So the same record is always the same
event, which capture knows as a duplicate, and an erasure as one that it covers.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from rag_ingest_dagster.domain.clock import to_iso
from rag_ingest_dagster.sources.exports.records import Conversation, Deletion, Message, User

Body = dict[str, Any]

MISSED_BY = "export"
"""The kind of actor that deletes a message which an export lacks."""


def _event(event_type: str, team_id: str, time: int, **payload: Any) -> Body:
    given = {name: value for name, value in payload.items() if value is not None}
    return {"event_type": event_type, "team_id": team_id, "occurred_at": to_iso(time), "payload": given}


def description(team_id: str, conversation: Conversation) -> Body:
    """Not `channel.created`, which would bring back a channel that was deleted."""
    said = {"channel_id": conversation.id, "name": conversation.name, "private": conversation.private}
    return _event("channel.updated", team_id, conversation.as_of, **said)


def of_channel_deletion(team_id: str, channel_id: str, time: int) -> Body:
    return _event("channel.deleted", team_id, time, channel_id=channel_id)


def of_user(team_id: str, user: User) -> Body:
    return _event("user.updated", team_id, user.as_of, user_id=user.id, **user.facts)


def membership(event_type: str, team_id: str, channel_id: str, times: Mapping[str, int]) -> Iterator[Body]:
    users = defaultdict(list)
    for user_id in sorted(times):
        users[times[user_id]].append(user_id)
    for time, user_ids in users.items():
        yield _event(event_type, team_id, time, channel_id=channel_id, user_ids=user_ids)


def of_message(team_id: str, message: Message, attachments: Collection[Body] | None) -> list[Body]:
    """An edited one is sent and then edited, which keeps its date, and lets it outrank an older export's text."""
    said: Body = {
        "message_id": message.id,
        "channel_id": message.channel_id,
        "text": message.text,
        "author_name": message.author_name or None,
        "thread_id": message.thread_id,
        "reply_to": message.reply_to,
        "url": message.url,
        "metadata": message.metadata or None,
        "attachments": attachments,
    }
    actor = {"actor": {"id": message.author_id, "kind": "agent" if message.by_bot else "user"}}
    bodies = [_event("message.created", team_id, message.sent_at, **said)]
    if message.edited_at is not None:
        said["shown_at"] = message.shown_at
        said["attachments"] = attachments and [each | {"shown_at": message.sent_at} for each in attachments]
        bodies.append(_event("message.updated", team_id, message.edited_at, **said))
    return [body | (actor if message.author_id else {}) for body in bodies]


def of_deletion(team_id: str, deletion: Deletion, time: int) -> Body:
    body = _event("message.deleted", team_id, time, message_id=deletion.id, channel_id=deletion.channel_id)
    return body | ({"actor": {"kind": MISSED_BY}} if deletion.missed else {})


def of_file_deletion(team_id: str, file_id: str, time: int) -> Body:
    return _event("file.deleted", team_id, time, file_id=file_id)
