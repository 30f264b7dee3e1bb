"""Durable pull consumers on the event streams."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription
from nats.errors import TimeoutError as NatsTimeoutError
from nats.js.api import AckPolicy, ConsumerConfig, ConsumerInfo, DeliverPolicy, RetentionPolicy, StreamInfo
from nats.js.errors import BadRequestError, NotFoundError

from rag_ingest_dagster.domain.clock import parse_time, to_datetime, to_micros
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.events import RawEvent
from rag_ingest_dagster.settings import MIB, Settings

# A tick that dies leaves its messages unacknowledged for this long.
_ACK_WAIT_SECONDS = 20
_MAX_ACK_PENDING = 20_000
_PULL_BYTES = 16 * MIB


@dataclass
class Consumer:
    client: Client
    stream: StreamInfo
    info: ConsumerInfo
    inbox: Subscription

    @property
    def origin(self) -> str:
        """A stream that was created again starts its sequences again, so its name alone does not identify it."""
        created = to_micros(self.stream.created) if self.stream.created else 0
        return f"nats:{self.stream.config.name}:{created}"

    @property
    def lag(self) -> int:
        return (self.info.num_pending or 0) + (self.info.num_ack_pending or 0)

    async def pull(self, count: int) -> list[Msg]:
        """What is waiting now. The request is our own, because the library's cannot bound the bytes."""
        request = {"batch": count, "max_bytes": max(_PULL_BYTES, self.client.max_payload + MIB), "no_wait": True}
        subject = f"$JS.API.CONSUMER.MSG.NEXT.{self.stream.config.name}.{self.info.name}"
        await self.client.publish(subject, json.dumps(request).encode(), self.inbox.subject)
        messages: list[Msg] = []
        while len(messages) < count:
            try:
                message = await self.inbox.next_msg(timeout=1)
            except NatsTimeoutError:
                break
            if not message.reply:
                break
            messages.append(message)
        return messages

    def raw(self, message: Msg) -> RawEvent:
        metadata = message.metadata
        return RawEvent(
            message.data, self.origin, metadata.sequence.stream, to_micros(metadata.timestamp), message.subject
        )

    async def acknowledge(self, messages: Sequence[Msg]) -> None:
        for message in messages:
            await message.ack()
        await self.client.flush()

    async def refresh(self) -> None:
        self.info = await self.client.jetstream().consumer_info(self.info.stream_name, self.info.name)


async def open_consumers(
    client: Client, streams: Sequence[str], settings: Settings, installation_id: str
) -> list[Consumer]:
    """One for each stream and subject: before NATS 2.10 a consumer filters on one subject only."""
    consumers, placed = [], set()
    for name in streams:
        try:
            stream = await client.jetstream().stream_info(name)
        except (NotFoundError, ValueError):
            raise SetupError(f"NATS has no stream {name!r}; check RAG_NATS_STREAMS") from None
        if stream.config.retention == RetentionPolicy.WORK_QUEUE and not settings.nats_subjects:
            raise SetupError(
                f"{name} is a work queue, where reading a message destroys it; name ours in RAG_NATS_SUBJECTS"
            )
        # A mirror or a sourced stream lists no subjects of its own.
        taken = stream.config.subjects or [">"]
        subjects = [each for each in settings.nats_subjects if any(overlap(each, other) for other in taken)]
        placed.update(subjects)
        for subject in subjects if settings.nats_subjects else [""]:
            spelled = subject.replace(".", "_").replace("*", "any").replace(">", "all")
            durable = settings.nats_durable + (f"-{spelled}" if len(subjects) > 1 else "")
            info = await _consumer(client, name, durable, subject, settings, installation_id)
            inbox = await client.subscribe(client.new_inbox(), pending_bytes_limit=512 * MIB)
            consumers.append(Consumer(client, stream, info, inbox))
    if unplaced := [subject for subject in settings.nats_subjects if subject not in placed]:
        raise SetupError(f"no stream in RAG_NATS_STREAMS takes {', '.join(unplaced)}; check RAG_NATS_SUBJECTS")
    return consumers


def overlap(first: str, second: str) -> bool:
    left, right = first.split("."), second.split(".")
    for one, other in zip(left, right, strict=False):
        if ">" in (one, other):
            return True
        if one != other and "*" not in (one, other):
            return False
    return len(left) == len(right)


async def _consumer(
    client: Client, stream: str, durable: str, subject: str, settings: Settings, installation_id: str
) -> ConsumerInfo:
    jetstream, mark = client.jetstream(), f"rag-ingest installation {installation_id}"
    try:
        info = await jetstream.consumer_info(stream, durable)
    except NotFoundError:
        policy, sequence, time = _start(settings.nats_start)
        config = ConsumerConfig(
            durable_name=durable,
            description=mark,
            deliver_policy=policy,
            opt_start_seq=sequence,
            opt_start_time=time,
            filter_subject=subject or None,
            ack_policy=AckPolicy.EXPLICIT,
            ack_wait=min(_ACK_WAIT_SECONDS, settings.lease_seconds),
            max_ack_pending=_MAX_ACK_PENDING,
        )
        try:
            return await jetstream.add_consumer(stream, config)
        except BadRequestError as error:
            raise SetupError(f"NATS refuses a consumer on {stream}: {error.description}") from None
    if info.config.description != mark:
        raise SetupError(f"the consumer {durable} on {stream} is not this installation's; set RAG_NATS_DURABLE")
    if (info.config.filter_subject or "") != subject:
        raise SetupError(f"the consumer {durable} on {stream} reads other subjects; set a new RAG_NATS_DURABLE")
    return info


def _start(setting: str) -> tuple[DeliverPolicy, int | None, datetime | None]:
    word = setting.strip().lower()
    if word in ("beginning", "all"):
        return DeliverPolicy.ALL, None, None
    if word in ("new", "now"):
        return DeliverPolicy.NEW, None, None
    if word.isdecimal():
        return DeliverPolicy.BY_START_SEQUENCE, max(1, int(word)), None
    try:
        return DeliverPolicy.BY_START_TIME, None, to_datetime(parse_time(word))
    except ValueError:
        raise SetupError("RAG_NATS_START must be beginning, new, a stream sequence or an ISO 8601 time") from None
