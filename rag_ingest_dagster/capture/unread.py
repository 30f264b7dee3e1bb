"""What waits in NATS, asked of NATS itself, so that it is known while nothing reads the streams too."""

import json
from contextlib import suppress

import nats.errors
from nats.aio.client import Client

from rag_ingest_dagster.capture.positions import Unread, consumers, starts
from rag_ingest_dagster.domain.clock import now, parse_time, to_micros
from rag_ingest_dagster.sources.nats_consumers import Consumer, open_consumers
from rag_ingest_dagster.sources.nats_link import NatsLink
from rag_ingest_dagster.stores.ledger import Ledger


async def our_consumers(ledger: Ledger, nats: NatsLink, client: Client) -> list[Consumer]:
    start = starts(nats.settings.nats_start, consumers(ledger))
    return await open_consumers(nats, client, ledger.installation_id, start)


def ask_unread(ledger: Ledger, nats: NatsLink) -> Unread:
    async def ask(client: Client) -> Unread:
        found = await our_consumers(ledger, nats, client)
        times = [await _waits_since(each) for each in found if each.lag]
        return Unread(now(), {each.name: each.lag for each in found}, min(filter(None, times), default=None))

    return nats.ask(ask)


async def _waits_since(consumer: Consumer) -> int | None:
    """A message that is older than its consumer has waited for us only since that was created."""
    info = consumer.info
    had = info.ack_floor if info.num_ack_pending else info.delivered
    request = {"seq": (had.stream_seq if had else 0) + 1, "next_by_subj": info.config.filter_subject or ">"}
    subject = f"{consumer.link.api}.STREAM.MSG.GET.{consumer.stream.name}"
    # A user may be allowed to consume, and not to fetch single messages.
    with suppress(nats.errors.TimeoutError):
        answer = json.loads((await consumer.client.request(subject, json.dumps(request).encode(), timeout=2)).data)
        if "message" in answer:
            return max(parse_time(answer["message"]["time"]), to_micros(info.created))
    return None
