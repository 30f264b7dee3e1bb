"""Pulls one durable consumer's messages. The requests are our own, because the library's cannot bound the bytes."""

import asyncio
import json
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from typing import Any

from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription

from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.events import RawEvent
from rag_ingest_dagster.settings import MIB
from rag_ingest_dagster.sources.nats_consumers import Consumer

_PULL_BYTES = 16 * MIB
_PULL_MESSAGES = 4000
_NANOSECONDS = 10**9
# A process that freezes takes at most one message with it, and only within this time.
_LISTEN_SECONDS = 1
# Runs out only if another process has taken what was waiting.
_TAKE_SECONDS = 0.1
_SILENCE_SECONDS = 1
_ACKNOWLEDGE_SECONDS = 3
# The statuses of nats-server's consumer.go that end a request and are nobody's fault.
_ENDINGS = ("404", "408", "409 Batch Completed", "409 Message Size Exceeds MaxBytes", "409 Leadership Change")
_LIMITS = {
    "409 Exceeded MaxRequestBatch": "batch",
    "409 Exceeded MaxRequestMaxBytes": "max_bytes",
    "409 Exceeded MaxRequestExpires": "expires",
}


def _delivery(message: Msg) -> list[str]:
    """Deliveries, stream sequence, consumer sequence, nanoseconds, and how many wait behind it.

    `Msg.metadata` gives the same at several times the cost. The longer form has a domain and an account first.
    """
    tokens = message.reply.split(".")
    return tokens[4:] if len(tokens) == 9 else tokens[6:11]


def raw_event(message: Msg, stream: str, origin: str) -> RawEvent:
    _, sequence, _, nanoseconds, _ = _delivery(message)
    stored_at = int(nanoseconds) // 1000
    # A stream that is created again reuses its sequences, but not at the same times.
    place = f"{stream} {sequence} {stored_at}"
    return RawEvent(message.data, origin, int(sequence), stored_at, message.subject, place=place)


class Reader:
    """Holds each message from its arrival until it is acknowledged or released."""

    def __init__(self, client: Client, consumer: Consumer) -> None:
        self.consumer = consumer
        self.held: list[Msg] = []
        self.obstacle: str | None = None
        """Why the server delivers nothing, though messages may wait."""
        self._client = client
        self._inbox, self._numbers = client.new_inbox(), count()
        self._subscription: Subscription | None = None
        self._limits: dict[str, int] = {}
        self._listening: asyncio.Task[None] | None = None
        self._reply, self._missing, self._status = "", 0, ""
        self._ended = asyncio.Event()
        self._look_for_obstacle()

    @property
    def _refused(self) -> bool:
        return bool(self._status) and not self._status.startswith(_ENDINGS)

    def listen(self, *, wait: bool) -> asyncio.Task[None]:
        """Asks for one message. A request that waits stays open across calls, so frequent calls cost nothing."""
        if not (wait and self._listening) or self._listening.done():
            self._stop_listening()
            self._listening = asyncio.create_task(self._listen(wait))
        return self._listening

    def _stop_listening(self) -> None:
        """Raises what the last request raised while nobody waited for it."""
        listening, self._listening = self._listening, None
        if listening and not listening.cancel():
            listening.result()

    async def _listen(self, wait: bool) -> None:
        await self._ask(batch=1, **{"expires": _LISTEN_SECONDS * _NANOSECONDS} if wait else {"no_wait": True})
        if wait and self._refused:
            # A refusal comes at once, and so would the next.
            await asyncio.sleep(_LISTEN_SECONDS)

    async def take(self, most: int, ahead: int = 0) -> list[Msg]:
        """What has arrived, and what waits behind it. It holds up to `ahead`, so that a later one can be put first."""
        # Past its bound on unacknowledged messages, the server neither delivers nor answers.
        if (bound := self.consumer.info.config.max_ack_pending or 0) > 0:
            # The other half is for whoever takes over, should this process die.
            most, ahead = min(most, bound), min(ahead, bound // 2)
        wanted = max(most, ahead)
        if most < len(self.held) < wanted:
            # What these say of the messages behind them is old.
            self._stop_listening()
            await self._ask(batch=1, no_wait=True)
        while 0 < (had := len(self.held)) < wanted:
            deliveries, *_, behind = _delivery(self.held[-1])
            room = _PULL_BYTES - sum(len(message.data) for message in self.held)
            # Messages that are due to be delivered again are not counted among those behind.
            if room <= 0 or (behind, deliveries) == ("0", "1"):
                break
            self._stop_listening()
            batch = min(wanted - had, _PULL_MESSAGES)
            await self._ask(batch=batch, max_bytes=room, no_wait=True, expires=int(_TAKE_SECONDS * _NANOSECONDS))
            if len(self.held) == had:
                break
        if len(self.held) > most:
            # One that is held for long is delivered again.
            self.held = list({_delivery(message)[1]: message for message in self.held}.values())
        return self.held[:most]

    async def acknowledge(self, taken: Sequence[Msg]) -> int:
        """Gives how many waited behind them."""
        behind, gone = int(_delivery(self.held[-1])[-1]), set(map(id, taken))
        self.held = [message for message in self.held if id(message) not in gone]
        for message in taken[:-1]:
            await self._client.publish(message.reply)
        try:
            # The server takes them in order, so its answer to the last one vouches for all.
            await taken[-1].ack_sync(_ACKNOWLEDGE_SECONDS)
        finally:
            self._check_permissions()
        return len(self.held) + behind

    async def release(self) -> None:
        """Hands back what is held, so that the next reader need not wait for its redelivery."""
        if self._listening and not self._listening.cancel():
            self._listening.exception()
        if self._subscription and self._client.is_connected:
            await self._subscription.drain()
            for message in self.held:
                await message.nak()

    async def refresh(self) -> None:
        await self.consumer.refresh()
        self._look_for_obstacle()

    def _look_for_obstacle(self) -> None:
        """A consumer that is paused or full looks empty to a pull, and only its own record tells the difference."""
        info, unserved = self.consumer.info, self._status in ("", "408 Request Timeout") and self._missing > 0
        reason = None
        if self._refused:
            reason = self._status
        elif info.paused:
            reason = "it is paused"
        elif unserved and info.num_pending and 0 < (info.config.max_ack_pending or 0) <= (info.num_ack_pending or 0):
            reason = f"all {info.num_ack_pending} messages that max_ack_pending allows are unacknowledged"
        self.obstacle = reason and f"NATS delivers nothing to the consumer {info.name} on {info.stream_name}: {reason}"

    async def _ask(self, **request: Any) -> None:
        request |= {name: min(limit, request[name]) for name, limit in self._limits.items() if name in request}
        status = await self._request(request)
        refusal, _, limit = status.partition(" of ")
        if (name := _LIMITS.get(refusal)) and request[name] > 1:
            # The limit on time comes as Go writes a duration.
            self._limits[name] = int(limit) if limit.isdecimal() else request[name] // 2
            await self._ask(**request)
        elif self._missing > 0 and not status.startswith(_ENDINGS):
            self._check_permissions()
            # This raises if the consumer or the server is gone.
            await self.refresh()

    async def _request(self, request: dict[str, Any]) -> str:
        """Gives the status that ended it: none if it was filled, or if the server stayed silent."""
        if not self._subscription:
            subject = f"{self._inbox}.*"
            self._subscription = await self._client.subscribe(subject, cb=self._receive, pending_bytes_limit=512 * MIB)
        # A status can come after its request was filled. A subject for each request keeps it from ending the next.
        self._reply, self._missing, self._status = f"{self._inbox}.{next(self._numbers)}", request["batch"], ""
        self._ended.clear()
        await self._client.publish(self.consumer.pull_subject, json.dumps(request).encode(), self._reply)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._ended.wait(), request.get("expires", 0) / _NANOSECONDS + _SILENCE_SECONDS)
        return self._status

    async def _receive(self, message: Msg) -> None:
        if message.reply:
            self.held.append(message)
            self.obstacle = None
            self._missing -= 1
            if not self._missing:
                self._ended.set()
        elif message.subject == self._reply and message.headers:
            self._status = f"{message.headers.get('Status')} {message.headers.get('Description', '')}".strip()
            self._ended.set()

    def _check_permissions(self) -> None:
        """The server tells the connection, and not the request, that it may not publish somewhere."""
        complaint = str(self._client.last_error)
        if "permissions violation" in complaint and '"$js.' in complaint:
            action = "acknowledge" if '"$js.ack.' in complaint else "pull"
            raise SetupError(f"NATS does not let this user {action}; allow it to publish to $JS.>")
