"""Takes the events of one request. Each is judged as if it had been sent alone, after those before it."""

import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import repeat

from rag_ingest_dagster.capture.claims import with_refusals
from rag_ingest_dagster.capture.rehearsal import rehearsal
from rag_ingest_dagster.capture.segments import Captured, capture
from rag_ingest_dagster.domain.clock import now
from rag_ingest_dagster.domain.events import Disposition, Event, RawEvent
from rag_ingest_dagster.domain.ids import fingerprint
from rag_ingest_dagster.domain.senders import origin_of
from rag_ingest_dagster.domain.visibility import CHANNEL_MEMBERS
from rag_ingest_dagster.locks import LockName
from rag_ingest_dagster.sources.event_types import EVENT_TYPES
from rag_ingest_dagster.sources.fields import Limits
from rag_ingest_dagster.sources.mappings.rules import Mappings
from rag_ingest_dagster.sources.parsing import parse_event
from rag_ingest_dagster.web.access import Access
from rag_ingest_dagster.web.errors import Refusal
from rag_ingest_dagster.web.gate import too_large

_ORIGIN = "api"
# A rehearsal keeps other writers waiting. After so many rounds, what has been judged is captured, and they get a turn.
_MOST_ROUNDS = 25
_OUTCOMES = {Disposition.DUPLICATE: "duplicate", Disposition.IGNORED: "ignored"}


@dataclass
class Taken:
    event: Event
    outcome: str = "erased"
    """Capture tells of every event but one that was erased."""
    refusal: Refusal | None = None


@dataclass
class _Outcomes(Captured):
    taken: Sequence[Taken] = field(default_factory=list)

    def add(self, events: Iterable[Event]) -> None:
        for event in events:
            self.taken[event.raw.position].outcome = _OUTCOMES.get(event.disposition, "accepted")


def take_events(access: Access, bodies: Sequence[bytes], idempotency_key: str | None) -> list[Taken]:
    """One that is refused, or would be a dead letter, is not stored."""
    services, limits = access.services, Limits.of(access.services.settings)
    request = fingerprint(access.token.team_id, idempotency_key) if idempotency_key else uuid.uuid4().hex
    taken: list[Taken] = []

    def parsed(position: int, mappings: Mappings) -> Taken:
        # Never two at one time, so that messages with no time of their own keep their order in a conversation.
        arrived_at = max(now(), taken[-1].event.raw.arrived_at + 1 if taken else 0)
        raw = RawEvent(bodies[position], _ORIGIN, position, arrived_at, place=f"{request} {position}")
        taken.append(Taken(parse_event(raw, limits, mappings)))
        return taken[-1]

    while (start := len(taken)) < len(bodies):
        # Under the lock, so that no other event relabels a document between the check and the capture.
        with services.ledger.lock(LockName.CAPTURE):
            mappings = services.mappings.in_force()
            waiting = map(parsed, range(start, len(bodies)), repeat(mappings))
            _judge(access, [list(waiting)] if access.token.admin else _rounds(waiting))
            raws = [_to_store(access, each.event, mappings) for each in taken[start:] if not each.refusal]
            capture(services, raws, into=_Outcomes(taken=taken))
    return taken


def _to_store(access: Access, event: Event, mappings: Mappings) -> RawEvent:
    """It keeps what its token reaches if what comes later can give it another effect than was checked.

    A mapping may make another document of it, and an older event may make the channel private that it calls open.
    """
    calls_open = event.change is not None and event.change.private is False
    if access.token.admin or (event.event_type in EVENT_TYPES and not calls_open):
        return replace(event.raw, origin=origin_of(access.actor)) if event.change or event.user_change else event.raw
    rule = mappings.rule_for(event.event_type)
    return replace(event.raw, origin=origin_of(access.as_sender(event, rule.fingerprint if rule else None)))


def _judge(access: Access, rounds: Sequence[Sequence[Taken]]) -> None:
    allowed = _allowed(access, rounds[0])
    if rounds[1:]:
        with rehearsal(access.services) as enter:
            for later in rounds[1:]:
                enter(allowed)
                allowed = _allowed(access, later)


def _allowed(access: Access, taken: Sequence[Taken]) -> list[Event]:
    """Notes the refusal of each other one."""
    allowed, known = [], set()
    # Of events that are alike the newest decides the labels, so the rest are spared reading the document's history.
    for each in sorted(taken, key=lambda each: each.event.occurred_at, reverse=True):
        try:
            event, likeness = _acceptable(access, each.event), _likeness(each.event)
            if likeness is None or likeness not in known:
                access.check_event(event)
        except Refusal as refusal:
            each.outcome, each.refusal = "refused", refusal
        else:
            allowed.append(event)
            known.add(likeness)
    return allowed


def _acceptable(access: Access, event: Event) -> Event:
    if len(event.raw.body) > (limit := access.services.settings.max_event_bytes):
        raise too_large("event", limit, "RAG_MAX_EVENT_BYTES")
    if event.team_id:
        access.team(event.team_id)
    if event.disposition == Disposition.DEAD_LETTER:
        raise Refusal(422, str(event.reason))
    if event.change and event.change.private is False and not access.sees(CHANNEL_MEMBERS):
        # As capture will read it, or the rest of the batch would be judged as if it had described the channel.
        event = replace(event, change=replace(event.change, private=None))
    return with_refusals(access.services.ledger, access.services.buckets, [event])[0]


def _likeness(event: Event) -> tuple[object, ...] | None:
    """Equal for two events that say the same of who may read one document, such as a row of edits."""
    if len(event.versions) != 1 or (version := event.versions[0]).media:
        return None
    return version.key, version.effect, version.visibility, version.channel_id, version.named_files


def _rounds(taken: Iterable[Taken]) -> list[list[Taken]]:
    """An event is in a later round than each one before it that bears on whether it is allowed."""
    rounds: list[list[Taken]] = [[]]
    latest: dict[object, tuple[int, object]] = {}
    floor = 0
    for each in taken:
        event, likeness = each.event, _likeness(each.event)
        subjects: list[object] = [version.key for version in event.versions]
        subjects += [version.media.key for version in event.versions if version.media]
        subjects += [replace(v.key, kind="media", source_id=name) for v in event.versions for name in v.named_files]
        earlier = (latest[subject] for subject in subjects if subject in latest)
        number = max([floor, *(place + (likeness is None or other != likeness) for place, other in earlier)])
        if event.change and not event.change.of_members:
            # What a channel is bears on documents that do not name it, such as its messages' files.
            number = len(rounds) if rounds[-1] else 0
            floor = number + 1
        latest |= dict.fromkeys(subjects, (number, likeness))
        if number == len(rounds):
            rounds.append([])
        rounds[number].append(each)
        if len(rounds) == _MOST_ROUNDS:
            break
    return rounds
