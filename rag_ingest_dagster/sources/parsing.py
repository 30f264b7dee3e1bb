"""From an event's bytes to its meaning. Nothing here raises: what cannot be understood is a dead letter."""

import hashlib
import json
from codecs import BOM_UTF8
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from rag_ingest_dagster.domain.clock import DAY, to_datetime
from rag_ingest_dagster.domain.dating import counted_time
from rag_ingest_dagster.domain.errors import TerminalError
from rag_ingest_dagster.domain.events import OWN_ORIGIN, Content, Disposition, Event, RawEvent, placed_digest
from rag_ingest_dagster.domain.ids import DocumentKey, fingerprint
from rag_ingest_dagster.domain.records import made
from rag_ingest_dagster.domain.text import storable
from rag_ingest_dagster.sources.envelope import Envelope
from rag_ingest_dagster.sources.event_types import EVENT_TYPES, ID_FIELDS, NOTIFICATION, REMOVING_TYPES, content_of
from rag_ingest_dagster.sources.fields import Fields, Limits, if_readable
from rag_ingest_dagster.sources.mappings.reading import MappedEvent
from rag_ingest_dagster.sources.mappings.rules import NO_MAPPINGS, Mappings
from rag_ingest_dagster.sources.own_events import read_own

# For publishing a line whose own type is no subject of the stream. It has to arrive, to be recorded as what it is.
UNTYPED_SUBJECT = "message.untyped"
# An oversized event is still decoded up to this many times the limit, since an erasure must find its owner.
_OWNER_SEARCH_FACTOR = 4
_OWNER_LIMITS = Limits(id_bytes=1024)
_MAX_NAME_CHARACTERS = 512


def parse_event(raw: RawEvent, limits: Limits, mappings: Mappings = NO_MAPPINGS) -> Event:
    try:
        _check_size(raw, limits, _OWNER_SEARCH_FACTOR)
        body = decoded(raw.body)
        event = _identify(raw, body)
    except (TerminalError, RecursionError) as error:
        reason = str(error) if isinstance(error, TerminalError) else _too_deep(limits)
        return Event(raw, hashlib.sha256(raw.body).hexdigest(), Disposition.DEAD_LETTER, raw.arrived_at, reason=reason)
    rule = mappings.rule_for(event.event_type)
    if rule:
        event = MappedEvent(rule, body, _OWNER_LIMITS).identified(event)
    event = _dated(event)
    try:
        if rule:
            mapped = MappedEvent(rule, body, limits)
            interpret, time, removes = partial(mapped.stated, mappings=mappings), mapped.time, rule.delete
        else:
            envelope = Envelope(body, limits)
            interpret, time = partial(_interpret, envelope=envelope), envelope.time
            removes = event.event_type in REMOVING_TYPES
        if not (excess := _flaw(_check_size, raw, limits) or _flaw(_check_depth, raw, body, limits)):
            checks_time = rule or (event.event_type in EVENT_TYPES and raw.origin != OWN_ORIGIN)
            return _read(event, interpret, _flaw(_check_time, raw, time) if checks_time else None)
        if not removes:
            raise excess
        return _read(event, interpret, excess)
    except TerminalError as error:
        return replace(event, disposition=Disposition.DEAD_LETTER, reason=str(error))


def _dated(event: Event) -> Event:
    raw, stated = event.raw, event.occurred_at
    # An event that is only being checked has no receipt yet.
    captured_at = raw.receipt or raw.arrived_at
    if (ahead := stated - min(raw.arrived_at, captured_at)) <= 0:
        return event
    time = counted_time(stated, raw.arrived_at, captured_at)
    return replace(event, occurred_at=time, timed=event.timed and time == stated, ahead=ahead if event.timed else None)


def _flaw(check: Callable[..., None], *arguments: Any) -> TerminalError | None:
    try:
        check(*arguments)
    except TerminalError as error:
        return error
    return None


def _read(event: Event, interpret: Callable[[Event], Event], flaw: TerminalError | None) -> Event:
    """The flaw refuses any event but a removal, which as a dead letter would leave text answering."""
    try:
        read = interpret(event)
    except (TerminalError, RecursionError):
        if flaw:
            raise flaw from None
        raise
    if flaw and not read.takes_away:
        raise flaw
    if read.timed and read.occurred_at <= 0 and read.takes_away and _is_unset_time(read):
        read = interpret(_dated(replace(event, occurred_at=event.raw.arrived_at, timed=False)))
    return replace(read, reason="; ".join(filter(None, [read.reason, f"taken as a removal: {flaw}"]))) if flaw else read


def _is_unset_time(event: Event) -> bool:
    """Of one dated 1970 or before. A text may be that old, so there only the zeros of programming languages count."""
    return event.content is None or event.occurred_at == 0 or to_datetime(event.occurred_at).year == 1


def read_content(raw: RawEvent, key: DocumentKey, mappings: Mappings = NO_MAPPINGS) -> Content:
    """Of an event that is known to be that document's version, by those mappings. It spares working out all else."""
    body = decoded(raw.body)
    if mappings.rules and (rule := mappings.rule_for(_name(event_type_of(body, raw.subject)))):
        return MappedEvent(rule, body, Limits()).content()
    return content_of(key, Fields(body, Limits()).section("payload"))


def event_type_of(body: dict[str, Any], subject: str | None = None) -> str | None:
    """The envelope's own word, unless only the subject is a type that we handle."""
    if isinstance(body.get("Records"), list):
        return NOTIFICATION
    named = [body.get("event_type"), body.get("type"), None if subject == UNTYPED_SUBJECT else subject]
    names = [name.strip().lower() for name in named if isinstance(name, str) and name.strip()]
    return next((name for name in names if name in EVENT_TYPES), names[0] if names else None)


def decoded(data: bytes) -> dict[str, Any]:
    try:
        body = json.loads(data.removeprefix(BOM_UTF8).decode())
    except UnicodeDecodeError as error:
        raise TerminalError(f"not UTF-8: byte {error.start} cannot be decoded") from None
    except json.JSONDecodeError as error:
        raise TerminalError(f"broken JSON: {error.msg.removesuffix(' at')} at character {error.pos}") from None
    except ValueError:
        raise TerminalError("broken JSON: a number has too many digits") from None
    if not isinstance(body, dict):
        raise TerminalError("wrong type: an event must be a JSON object")
    return body


def _check_size(raw: RawEvent, limits: Limits, factor: int = 1) -> None:
    if len(raw.body) > limits.event_bytes * factor and raw.origin != OWN_ORIGIN:
        raise TerminalError(
            f"too large: {len(raw.body)} bytes are over the limit of {limits.event_bytes} (RAG_MAX_EVENT_BYTES)"
        )


def _too_deep(limits: Limits) -> str:
    return f"nested too deep: over the limit of {limits.depth} levels (RAG_MAX_EVENT_DEPTH)"


def _check_depth(raw: RawEvent, body: dict[str, Any], limits: Limits) -> None:
    if raw.body.count(b"{") + raw.body.count(b"[") <= limits.depth:
        return
    level: list[Any] = [body]
    for _ in range(int(limits.depth)):
        children = (child for node in level for child in (node.values() if isinstance(node, dict) else node))
        level = [child for child in children if isinstance(child, dict | list)]
    if level:
        raise TerminalError(_too_deep(limits))


def _name(value: object) -> str | None:
    return storable(str(value))[:_MAX_NAME_CHARACTERS] if isinstance(value, str | int) else None


def _identify(raw: RawEvent, body: dict[str, Any]) -> Event:
    """Whose event this is and when it happened, as far as that can be told even of a bad or unknown one."""
    envelope = Envelope(body, _OWNER_LIMITS)
    event_type = event_type_of(body, raw.subject)
    team_id = if_readable(envelope.team_id)
    time = if_readable(envelope.time)
    family = (event_type or "").removeprefix("chat.").partition(".")[0]
    key = None
    for kind, field in [ID_FIELDS[family]] if family in ID_FIELDS else ID_FIELDS.values():
        if team_id and not key and (source_id := if_readable(envelope.first, field)):
            key = DocumentKey(team_id, kind, source_id)
    digest, event_id = fingerprint(event_type, body), _name(body.get("event_id"))
    user_id = if_readable(envelope.author, "user")
    # Whoever changed a user or a channel's members may stand beside the payload, which names the member.
    others = if_readable(envelope.anywhere, "user_id") or [] if family in ("channel", "user") else []
    return made(
        Event,
        raw=raw,
        digest=raw.digest
        or (placed_digest(digest, raw.place) if raw.place and time is None and not event_id else digest),
        disposition=Disposition.IGNORED,
        occurred_at=raw.arrived_at if time is None else time,
        timed=time is not None,
        event_type=_name(event_type),
        event_id=event_id,
        team_id=team_id,
        user_id=user_id,
        people=tuple(filter(None, (user_id, if_readable(envelope.actor_id), *others))),
        channel_id=if_readable(envelope.first, "channel_id"),
        key=key,
    )


def _interpret(event: Event, envelope: Envelope) -> Event:
    if event.event_type is None:
        raise TerminalError("missing event_type")
    if event.raw.origin == OWN_ORIGIN:
        return read_own(event, envelope)
    if event.event_type not in EVENT_TYPES:
        return replace(event, reason="not an event type that is indexed")
    return EVENT_TYPES[event.event_type](event, envelope)


def _check_time(raw: RawEvent, read: Callable[[], int | None]) -> None:
    if (time := read()) is not None and time > max(raw.receipt, raw.arrived_at) + DAY:
        raise TerminalError("the event's time is more than a day in the future")
