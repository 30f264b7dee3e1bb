"""How far each NATS consumer has come, as the ledger knows it."""

import logging
from collections.abc import Collection
from typing import TYPE_CHECKING, Any, NamedTuple

from rag_ingest_dagster.domain.clock import SECOND, now, to_iso, to_micros
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.facts import Fact, Facts

if TYPE_CHECKING:
    from rag_ingest_dagster.sources.nats_consumers import Consumer, Start, Stream

Position = dict[str, Any]

CONSUMER_FACTS = Fact[Position]("consumer:", {})


class Unread(NamedTuple):
    """What waited in NATS at one moment."""

    at: int
    lags: dict[str, int]
    oldest: int | None = None

    @property
    def messages(self) -> int:
        return sum(self.lags.values())

    @property
    def seconds(self) -> int | None:
        """The longest wait, if it is known."""
        if self.oldest:
            return max(round((self.at - self.oldest) / SECOND), 0)
        return None if self.messages else 0


def consumers(ledger: Ledger) -> dict[str, Position]:
    """By `stream/consumer`, as of a few seconds ago: `lag`, and `expired` since the beginning."""
    return ledger.facts.under(CONSUMER_FACTS)


def starts(setting: str, positions: dict[str, Position]) -> "Start":
    """A consumer that has to be created again must not pass over what was published while there was none."""

    def start(stream: "Stream", durable: str) -> str:
        if not (known := positions.get(f"{stream.name}/{durable}")):
            return setting
        word = setting.strip().lower()
        if word in ("new", "now") and "since" in known:
            return to_iso(known["since"])
        relative = word in ("new", "now") or word.isdecimal()
        return "beginning" if relative and not _is_same(stream, known) else setting

    return start


def _is_same(stream: "Stream", known: Position, consumer_created: int | None = None) -> bool:
    """A stream that was deleted and created again starts its sequences again, so its name does not identify it.

    Nor does its creation time, which a restore or a restart can renew. But then it holds something older than itself.
    """
    # The first release kept the time only as part of the origin.
    created = known.get("created") or int(known["origin"].rpartition(":")[2])
    return stream.created == created or any(time < stream.created for time in (stream.oldest, consumer_created) if time)


def note_position(facts: Facts, consumer: "Consumer", captured: Collection[int]) -> Position:
    """`captured` are the sequences that were stored since the last time. Writes only if something has changed."""
    stream, info, began = consumer.stream, consumer.info, to_micros(consumer.info.created)
    known = facts.get(fact := CONSUMER_FACTS.of(consumer.name))
    same = bool(known) and _is_same(stream, known, began)
    was = known["next"] if same else 1
    if info.num_ack_pending:
        had = max(was - 1, info.ack_floor.stream_seq if info.ack_floor else 0)
    else:
        had = max(info.delivered.stream_seq if info.delivered else 0, 0 if info.num_pending else stream.last)
    position: Position = {"expired": 0, "since": began, **known} | {
        "origin": known["origin"] if same else f"nats:{stream.name}:{stream.created}",
        "created": stream.created,
        "next": max(had + 1, stream.first),
        "lag": consumer.lag,
    }
    if known and stream.retention == "limits":
        # NATS passes over expired messages in silence, so the gap is worked out from where we last were.
        left = range(was, stream.first)
        if gap := len(left) - sum(sequence in left for sequence in captured) + (0 if same else known["lag"]):
            log("messages_expired", logging.ERROR, stream=stream.name, messages=gap)
            position |= {"expired": position["expired"] + gap, "expired_at": now()}
    facts.set(fact, position)
    return position
