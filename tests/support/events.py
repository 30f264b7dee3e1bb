"""Builders of events in the first envelope. `at` is seconds after a fixed morning."""

from datetime import UTC, datetime, timedelta

MORNING = datetime(2026, 3, 2, 9, tzinfo=UTC)
TEAM = "orchard"
_TOP_LEVEL = ("event_id", "user_id", "agent_id", "channel_id")


def event(event_type, *, at=0, team=TEAM, **fields):
    top = {name: fields.pop(name) for name in _TOP_LEVEL if name in fields}
    time = {} if at is None else {"occurred_at": (MORNING + timedelta(seconds=at)).isoformat()}
    return {"event_type": event_type, "team_id": team, **time, **top, "payload": fields}


def message(message_id, text, **fields):
    return event("message.created", message_id=message_id, text=text, **fields)


def edit(message_id, text, **fields):
    return event("message.updated", message_id=message_id, text=text, **fields)


def doc(doc_id, text, **fields):
    return event("doc.upsert", doc_id=doc_id, text=text, **fields)


def uploaded(file_id, storage_key, **fields):
    return event("file.uploaded", file_id=file_id, storage_key=storage_key, **fields)


def deleted(family, source_id, **fields):
    return event(f"{family}.deleted", **{f"{family}_id": source_id}, **fields)


def paragraphs(count, word="pear"):
    """Text of `count` chunks at the default size, for the fake embedder's tokenizer."""
    return "\n\n".join(" ".join(f"{word}{number}w{place}" for place in range(150)) for number in range(count))


def channel(action, channel_id, **fields):
    """Its ids stand in the payload, where a member's must."""
    built = event(f"channel.{action}", **{name: fields.pop(name) for name in ("at", "team") if name in fields})
    return built | {"payload": {"channel_id": channel_id, **fields}}


def user(user_id, **fields):
    built = event("user.updated", **{name: fields.pop(name) for name in ("at", "team") if name in fields})
    return built | {"payload": {"user_id": user_id, **fields}}
