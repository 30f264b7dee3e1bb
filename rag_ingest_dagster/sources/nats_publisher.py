"""Publishes the lines of an events file as a producer would."""

import asyncio
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from nats.aio.client import Client
from nats.js.errors import APIError, NoStreamResponseError

from rag_ingest_dagster.domain.events import RawEvent
from rag_ingest_dagster.sources.event_types import NOTIFICATION
from rag_ingest_dagster.sources.nats_link import EMBEDDED_SUBJECTS, NatsLink, overlap
from rag_ingest_dagster.sources.parsing import UNTYPED_SUBJECT, event_type_of

_SUBJECT = re.compile(r"[\w-]{1,64}(\.[\w-]{1,64}){0,8}", re.ASCII)
_IN_FLIGHT = 200


@dataclass
class Published:
    count: int = 0
    refused: list[tuple[int, str]] = field(default_factory=list)
    """Line numbers, with the reasons."""


def _subject(event: RawEvent, taken: Sequence[str]) -> str:
    try:
        body = json.loads(event.body)
    except (ValueError, RecursionError):
        body = None
    subject = event_type_of(body) if isinstance(body, dict) else None
    if subject == NOTIFICATION:
        return "file.notification"
    if not subject or not _SUBJECT.fullmatch(subject):
        return UNTYPED_SUBJECT
    return subject if any(overlap(subject, each) for each in taken) else UNTYPED_SUBJECT


def publish(link: NatsLink, events: Iterable[RawEvent]) -> Published:
    published = Published()
    taken = [*EMBEDDED_SUBJECTS, *link.mapped_subjects()] if link.embedded else [">"]

    async def send_all(client: Client) -> None:
        jetstream = link.jetstream(client, timeout=30)

        async def send(event: RawEvent) -> None:
            subject = _subject(event, taken)
            try:
                await jetstream.publish(subject, event.body)
                published.count += 1
            except NoStreamResponseError:
                published.refused.append((event.position, f"no stream takes the subject {subject}"))
            except APIError as error:
                published.refused.append((event.position, f"NATS refused it: {error.description}"))

        window: list[RawEvent] = []
        for event in events:
            if len(event.body) > client.max_payload:
                published.refused.append((event.position, f"over NATS's max_payload of {client.max_payload} bytes"))
                continue
            window.append(event)
            if len(window) == _IN_FLIGHT or len(event.body) > 64 * 1024:
                await asyncio.gather(*map(send, window))
                window = []
        await asyncio.gather(*map(send, window))

    link.ask(send_all)
    return published
