"""One connection to NATS and its readers, for code that is not asynchronous.

They run on a thread of their own. So the server's pings are answered while the caller works, and a signal's
exception is raised in the caller, and not in a task that would swallow it.
"""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from typing import Any, Self, TypeVar

from anyio.from_thread import start_blocking_portal
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.errors import ConnectionClosedError
from nats.js.errors import NotFoundError

from rag_ingest_dagster.sources.nats_consumers import Start, open_consumers
from rag_ingest_dagster.sources.nats_link import NATS_ERRORS, NatsLink, explained
from rag_ingest_dagster.sources.nats_reader import Reader

_RELEASE_SECONDS = 2

T = TypeVar("T")


class Session:
    """`reading` is the installation's id and where its consumers start. Without it the session only publishes."""

    def __init__(self, link: NatsLink, reading: tuple[str, Start] | None = None) -> None:
        self.readers: list[Reader] = []
        self._link = link
        with ExitStack() as stack:
            self._portal = stack.enter_context(start_blocking_portal(name="nats"))
            # Otherwise closing would wait for a call that a signal has interrupted.
            stack.callback(self._portal.call, self._portal.stop, True)
            self._client = stack.enter_context(self._portal.wrap_async_context_manager(self._open(reading)))
            self._stack = stack.pop_all()

    @asynccontextmanager
    async def _open(self, reading: tuple[str, Start] | None) -> AsyncIterator[Client]:
        async with self._link.connect() as client:
            if reading:
                self.readers = [Reader(client, each) for each in await open_consumers(self._link, client, *reading)]
            yield client
            with suppress(*NATS_ERRORS):
                await asyncio.wait_for(asyncio.gather(*map(Reader.release, self.readers)), _RELEASE_SECONDS)

    def close(self) -> None:
        self._stack.close()

    def wait(self, seconds: float) -> bool:
        """Whether a message is held by then. With no time to wait, the server is asked what it has now."""
        return self._call(self._wait, seconds)

    def take(self, most: int, ahead: int = 0) -> list[list[Msg]]:
        """Each reader's messages."""
        return self._call(lambda: asyncio.gather(*(reader.take(most, ahead) for reader in self.readers)))

    def acknowledge(self, taken: Sequence[Sequence[Msg]]) -> int:
        """Gives how many messages waited behind these."""
        pairs = [(reader, messages) for reader, messages in zip(self.readers, taken, strict=True) if messages]
        return sum(self._call(lambda: asyncio.gather(*(reader.acknowledge(messages) for reader, messages in pairs))))

    def refresh(self) -> Self:
        self._call(lambda: asyncio.gather(*map(Reader.refresh, self.readers)))
        return self

    def publish(self, messages: Sequence[tuple[str, dict[str, Any], str]]) -> None:
        """Subjects, bodies and ids. Where a stream takes the subject, this waits until it has the message."""
        self._call(self._publish, messages)

    def _call(self, function: Callable[..., Awaitable[T]], *arguments: Any) -> T:
        async def call() -> T:
            if self._client.is_closed:
                raise ConnectionClosedError
            return await function(*arguments)

        running = self._portal.start_task_soon(call)
        try:
            return running.result()
        except NATS_ERRORS as error:
            raise explained(error) from None
        finally:
            running.cancel()

    async def _wait(self, seconds: float) -> bool:
        if not seconds:
            # A reader that is obstructed would hold the others up, so it is asked and not waited for.
            asked = [(each.listen(wait=bool(each.obstacle)), each.obstacle) for each in self.readers if not each.held]
            await asyncio.gather(*(asking for asking, obstacle in asked if not obstacle))
        clock = asyncio.get_running_loop().time
        deadline = clock() + seconds
        while seconds and (left := deadline - clock()) > 0:
            listening = [reader.listen(wait=True) for reader in self.readers if not reader.held]
            if len(listening) < len(self.readers):
                break
            await asyncio.wait(listening, timeout=left, return_when=asyncio.FIRST_COMPLETED)
        return any(reader.held for reader in self.readers)

    async def _publish(self, messages: Sequence[tuple[str, dict[str, Any], str]]) -> None:
        jetstream, kept = self._link.jetstream(self._client), set()
        for subject in {subject for subject, _, _ in messages}:
            with suppress(NotFoundError):
                await jetstream.find_stream_name_by_subject(subject)
                kept.add(subject)
        sending = [
            (jetstream if subject in kept else self._client).publish(
                subject, json.dumps(body, ensure_ascii=False).encode(), headers={"Nats-Msg-Id": identity}
            )
            for subject, body, identity in messages
        ]
        await asyncio.gather(*sending)
        await self._client.flush()
