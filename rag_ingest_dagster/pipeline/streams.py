"""One sensor tick's traffic with NATS: captures what waits in the streams, and publishes waiting outcomes."""

import asyncio
import json
import logging
import time
from collections import Counter
from collections.abc import Callable

from nats.aio.client import Client
from nats.js.api import RetentionPolicy
from nats.js.errors import NotFoundError

from rag_ingest_dagster.domain.clock import now
from rag_ingest_dagster.domain.errors import IngestError
from rag_ingest_dagster.local.servers import running_url
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.pipeline.capture import SEGMENT_EVENTS, capture
from rag_ingest_dagster.pipeline.health import CONSUMER_FACTS
from rag_ingest_dagster.pipeline.services import Services
from rag_ingest_dagster.sources.nats_reader import Consumer, open_consumers

_POLL_SECONDS = 0.5
_OUTCOMES_PER_FLUSH = 1000


def tail_streams(
    services: Services, seconds: float, linger: float = 0, worth_ending: Callable[[], bool] = lambda: True
) -> Counter[str]:
    """Captures for at most `seconds`. With nothing to capture it stays for `linger`, or until it is `worth_ending`."""
    return asyncio.run(_tail(services, seconds, linger, worth_ending))


async def _tail(services: Services, seconds: float, linger: float, worth_ending: Callable[[], bool]) -> Counter[str]:
    counts: Counter[str] = Counter()
    started = time.monotonic()
    streams = services.nats.streams
    async with services.nats.connect() as client:
        consumers = await open_consumers(client, streams, services.settings, services.installation_id)
        for consumer in consumers:
            _note_expired(services, consumer)
        while time.monotonic() - started < seconds:
            pulled = [await _capture_waiting(services, consumer, counts) for consumer in consumers]
            sent = await _publish_outcomes(services, client)
            # A pull that stopped short may have met its bound on bytes, so only an empty one is the end.
            if sum(pulled) > 1 or sent == _OUTCOMES_PER_FLUSH:
                continue
            if time.monotonic() - started >= linger or worth_ending():
                break
            await asyncio.sleep(_POLL_SECONDS)
        for consumer in consumers:
            await consumer.refresh()
            _note_position(services, consumer)
    return counts


def uncaptured(services: Services) -> int:
    """How many messages wait in the streams at this moment."""

    async def ask() -> int:
        async with services.nats.connect() as client:
            consumers = await open_consumers(client, services.nats.streams, services.settings, services.installation_id)
            return sum(consumer.lag for consumer in consumers)

    return asyncio.run(ask())


def publish_outcomes(services: Services) -> None:
    """For a process with no sensor. It starts no server, and what it cannot send stays in the outbox."""

    async def publish() -> None:
        async with services.nats.connect() as client:
            while await _publish_outcomes(services, client):
                pass

    if services.settings.nats_url or running_url(services.settings, "nats"):
        try:
            asyncio.run(publish())
        except IngestError as error:
            log("outcomes_kept", logging.WARNING, reason=str(error))


async def _capture_waiting(services: Services, consumer: Consumer, counts: Counter[str]) -> int:
    if messages := await consumer.pull(SEGMENT_EVENTS):
        counts += capture(services, map(consumer.raw, messages)).counts
        await consumer.acknowledge(messages)
    return len(messages)


async def _publish_outcomes(services: Services, client: Client) -> int:
    if not (rows := services.ledger.outbox.oldest(_OUTCOMES_PER_FLUSH)):
        return 0
    jetstream, kept = client.jetstream(), set()
    for subject in {row.subject for row in rows}:
        try:
            await jetstream.find_stream_name_by_subject(subject)
            kept.add(subject)
        except NotFoundError:
            continue
    # The id lets a stream drop the repeats that follow a crash between publishing and recording it.
    sending = [
        (jetstream if row.subject in kept else client).publish(
            row.subject,
            json.dumps(row.body, ensure_ascii=False).encode(),
            headers={"Nats-Msg-Id": f"{services.installation_id}-{row.created_at}-{row.id}"},
        )
        for row in rows
    ]
    await asyncio.gather(*sending)
    await client.flush()
    services.ledger.outbox.sent([row.id for row in rows])
    return len(rows)


def _fact(consumer: Consumer) -> str:
    return f"{CONSUMER_FACTS}{consumer.info.stream_name}/{consumer.info.name}"


def _note_expired(services: Services, consumer: Consumer) -> None:
    """NATS passes over expired messages in silence, so the gap is worked out from where we last were."""
    known = services.ledger.facts.get(_fact(consumer), {})
    if "next" not in known or consumer.stream.config.retention != RetentionPolicy.LIMITS:
        return
    same_stream = known["origin"] == consumer.origin
    first = consumer.stream.state.first_seq
    gap = max(first - known["next"], 0) if same_stream else known["lag"] + max(first - 1, 0)
    if gap:
        log("messages_expired", logging.ERROR, stream=consumer.info.stream_name, messages=gap)
        moved = {"origin": consumer.origin, "next": first, "expired": known["expired"] + gap, "expired_at": now()}
        services.ledger.facts.set(_fact(consumer), known | moved)


def _note_position(services: Services, consumer: Consumer) -> None:
    info, known = consumer.info, services.ledger.facts.get(_fact(consumer), {})
    # Acknowledgements reach the server's books a moment late, so what was delivered counts as had.
    had = info.delivered.stream_seq if info.delivered else 0
    if not info.num_pending:
        had = max(had, consumer.stream.state.last_seq)
    position = {"expired": 0, **known, "origin": consumer.origin, "next": had + 1, "lag": consumer.lag}
    services.ledger.facts.set(_fact(consumer), position)
