"""Finds or creates our durable pull consumers on the event streams."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from nats.aio.client import Client
from nats.js import JetStreamContext
from nats.js.api import AckPolicy, ConsumerConfig, ConsumerInfo, DeliverPolicy, RetentionPolicy, StreamInfo
from nats.js.errors import APIError, BadRequestError, NotFoundError

from rag_ingest_dagster.domain.clock import parse_time, to_datetime, to_micros
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.sources.nats_link import NatsLink, overlap

# A process that dies leaves its messages unacknowledged for this long.
_ACK_WAIT_SECONDS = 20
_MAX_ACK_PENDING = 100_000
_ACK_PENDING_OVER_LIMIT = 10121


@dataclass(frozen=True)
class Stream:
    name: str
    subjects: list[str]
    retention: RetentionPolicy | None
    first: int
    last: int
    created: int
    oldest: int | None
    """The time of the oldest message that it holds, or else of the last that it held."""


Start = Callable[[Stream, str], str]
"""Where the consumer of this name starts if it has to be created, in the words of `RAG_NATS_START`."""


@dataclass
class Consumer:
    link: NatsLink
    client: Client
    stream: Stream
    info: ConsumerInfo

    @property
    def name(self) -> str:
        return f"{self.stream.name}/{self.info.name}"

    @property
    def pull_subject(self) -> str:
        return f"{self.link.api}.CONSUMER.MSG.NEXT.{self.stream.name}.{self.info.name}"

    @property
    def lag(self) -> int:
        return (self.info.num_pending or 0) + (self.info.num_ack_pending or 0)

    async def refresh(self) -> None:
        """The stream first: a consumer that has nothing pending afterwards has had all that the stream then held."""
        stream = await _stream(self.link, self.client, self.stream.name)
        info = await _consumer_info(self.link.jetstream(self.client), stream.name, self.info.name)
        self.stream, self.info = stream, info


async def open_consumers(link: NatsLink, client: Client, installation_id: str, start: Start) -> list[Consumer]:
    """One for each stream and subject: before NATS 2.10 a consumer filters on one subject only."""
    settings, consumers, placed = link.settings, [], set()
    for name in link.streams:
        stream = await _stream(link, client, name)
        if stream.retention == RetentionPolicy.WORK_QUEUE and not settings.nats_subjects:
            raise SetupError(
                f"{name} is a work queue, where reading a message destroys it; name ours in RAG_NATS_SUBJECTS"
            )
        subjects = [each for each in settings.nats_subjects if any(overlap(each, other) for other in stream.subjects)]
        placed.update(subjects)
        for subject in subjects if settings.nats_subjects else [""]:
            spelled = subject.replace(".", "_").replace("*", "any").replace(">", "all")
            durable = settings.nats_durable + (f"-{spelled}" if len(subjects) > 1 else "")
            config = ConsumerConfig(
                durable_name=durable,
                description=f"rag-ingest installation {installation_id}",
                **_start(start(stream, durable)),
                filter_subject=subject or None,
                ack_policy=AckPolicy.EXPLICIT,
                ack_wait=min(_ACK_WAIT_SECONDS, settings.lease_seconds),
                max_ack_pending=_MAX_ACK_PENDING,
            )
            consumers.append(Consumer(link, client, stream, await _consumer(link, client, name, config)))
    if unplaced := [subject for subject in settings.nats_subjects if subject not in placed]:
        raise SetupError(f"no stream in RAG_NATS_STREAMS takes {', '.join(unplaced)}; check RAG_NATS_SUBJECTS")
    return consumers


async def unread_subjects(link: NatsLink, client: Client, subjects: Sequence[str]) -> list[str]:
    """Those of them that would not reach our consumers."""
    taken = [each for name in link.streams for each in (await _stream(link, client, name)).subjects]
    gates = taken, link.settings.nats_subjects or [">"]
    return [name for name in subjects if not all(any(overlap(name, each) for each in gate) for gate in gates)]


async def _stream(link: NatsLink, client: Client, name: str) -> Stream:
    """Asked directly, because the library leaves out the messages' times."""
    missing = SetupError(f"NATS has no stream {name!r}; check RAG_NATS_STREAMS")
    if any(character in ".*>" or character.isspace() for character in name):
        raise missing
    answer = json.loads((await client.request(f"{link.api}.STREAM.INFO.{name}", timeout=5)).data)
    if error := answer.get("error"):
        raise missing if error["code"] == 404 else APIError.from_error(error)
    # A time that is not set comes as the year 1 or 1970.
    times = [time for key in ("first_ts", "last_ts") if (time := parse_time(answer["state"][key])) > 0]
    info = StreamInfo.from_response(answer)
    # A mirror or a sourced stream lists no subjects of its own.
    subjects, created = info.config.subjects or [">"], to_micros(info.created) if info.created else 0
    state = info.state
    return Stream(
        name, subjects, info.config.retention, state.first_seq, state.last_seq, created, min(times, default=None)
    )


async def _consumer(link: NatsLink, client: Client, stream: str, config: ConsumerConfig) -> ConsumerInfo:
    jetstream, durable = link.jetstream(client), str(config.durable_name)
    try:
        info = await _consumer_info(jetstream, stream, durable)
    except NotFoundError:
        try:
            return await jetstream.add_consumer(stream, config)
        except BadRequestError as error:
            limit = str(error.description).rpartition(" ")[2]
            if error.err_code == _ACK_PENDING_OVER_LIMIT and limit.isdecimal() and int(limit) != config.max_ack_pending:
                return await _consumer(link, client, stream, config.evolve(max_ack_pending=int(limit)))
            raise SetupError(f"NATS refuses a consumer on {stream}: {error.description}") from None
    if info.config.description != config.description:
        raise SetupError(f"the consumer {durable} on {stream} is not this installation's; set RAG_NATS_DURABLE")
    if (info.config.filter_subject or None) != config.filter_subject:
        raise SetupError(f"the consumer {durable} on {stream} reads other subjects; set a new RAG_NATS_DURABLE")
    return info


def _start(setting: str) -> dict[str, Any]:
    word = setting.strip().lower()
    if word in ("beginning", "all"):
        return {"deliver_policy": DeliverPolicy.ALL}
    if word in ("new", "now"):
        return {"deliver_policy": DeliverPolicy.NEW}
    if word.isdecimal():
        return {"deliver_policy": DeliverPolicy.BY_START_SEQUENCE, "opt_start_seq": max(1, int(word))}
    try:
        return {"deliver_policy": DeliverPolicy.BY_START_TIME, "opt_start_time": to_datetime(parse_time(word))}
    except ValueError:
        raise SetupError("RAG_NATS_START must be beginning, new, a stream sequence or an ISO 8601 time") from None


async def _consumer_info(jetstream: JetStreamContext, stream: str, durable: str) -> ConsumerInfo:
    try:
        return await jetstream.consumer_info(stream, durable)
    except TypeError:
        # While it is deleting a consumer, NATS 2.9 answers with neither an error nor any field.
        raise NotFoundError(code=404, err_code=10014, description="consumer not found") from None
