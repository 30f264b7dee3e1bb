"""Reads a request's body within its size limit, its deadline, and the memory that all bodies share."""

import asyncio
import time
from contextlib import AsyncExitStack

from starlette.datastructures import Headers
from starlette.types import Message, Receive

from rag_ingest_dagster.domain.deadlines import Errand
from rag_ingest_dagster.settings import Settings
from rag_ingest_dagster.web.errors import Refusal
from rag_ingest_dagster.web.turns import Lane

_SMALL_BYTES = 64 * 1024
_LEAST_BYTES_A_SECOND = 32 * 1024
_TEAMS = 4


class Budget:
    """Small bodies have a part of their own, so that no search or delete waits behind batches and uploads."""

    def __init__(self, settings: Settings) -> None:
        self.seconds, queue = settings.api_body_seconds, settings.api_team_queue
        small = settings.api_body_bytes // 4
        large = settings.api_body_bytes - small
        self.small = Lane("bodies", small // _TEAMS, small, 4 * queue)
        self.large = Lane("large bodies", large // _TEAMS, large, queue // 4)


class Body:
    def __init__(self, receive: Receive, headers: Headers, limit: int, too_large: Refusal, budget: Budget) -> None:
        self._receive, self._limit, self._too_large, self._budget = receive, limit, too_large, budget
        declared = headers.get("content-length", "")
        if declared.isdecimal() and float(declared) > limit:
            raise too_large
        self._declared = int(float(declared)) if declared.isdecimal() else None
        self._size, self._spent, self._complete = 0, 0.0, False
        self._unread: list[Message] = []

    async def reserve(self, held: AsyncExitStack, team: str, errand: Errand) -> None:
        """Waits, with the body unread, until there is room for all of it."""
        size = self._limit if self._declared is None else self._declared
        lane = self._budget.small if size <= _SMALL_BYTES else self._budget.large
        await held.enter_async_context(lane.turn(team, errand, size))

    async def read(self, held: AsyncExitStack, team: str, errand: Errand) -> bytes:
        """Gives all of it, as `receive` then does again. So a slow sender holds memory, but no place in a lane."""
        # Not a list of pieces: a sender may make each a single byte.
        gathered = bytearray()
        if self._declared is None:
            # Most bodies of unknown length turn out to be small.
            await held.enter_async_context(self._budget.small.turn(team, errand, _SMALL_BYTES))
            while not self._complete and self._size <= _SMALL_BYTES:
                gathered += await self._piece()
        if self._declared is not None or self._size > _SMALL_BYTES:
            await self.reserve(held, team, errand)
        while not self._complete:
            gathered += await self._piece()
        whole = bytes(gathered)
        self._unread.append({"type": "http.request", "body": whole})
        return whole

    async def receive(self) -> Message:
        if self._unread:
            return self._unread.pop()
        if self._complete:
            return await self._receive()
        return {"type": "http.request", "body": await self._piece(), "more_body": not self._complete}

    async def _piece(self) -> bytes:
        """It may pause for the budget's seconds, and may lag that much behind the least speed."""
        seconds, started = self._budget.seconds, time.monotonic()
        try:
            async with asyncio.timeout(seconds - max(self._spent - self._size / _LEAST_BYTES_A_SECOND, 0)):
                message = await self._receive()
        except TimeoutError:
            detail = "the body came too slowly (RAG_API_BODY_SECONDS); nothing was stored"
            raise Refusal(408, detail, "body", {"Connection": "close"}) from None
        if message["type"] == "http.disconnect":
            raise Refusal(400, "the body was cut short", "body")
        piece: bytes = message.get("body", b"")
        self._size, self._spent = self._size + len(piece), self._spent + time.monotonic() - started
        self._complete = not message.get("more_body")
        if self._size > self._limit:
            raise self._too_large
        return piece
