"""Reads and overwrites messages of the embedded streams. A purge would leave their bytes in the server's files."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from more_itertools import chunked
from nats.aio.client import Client
from nats.js.errors import APIError, NotFoundError

_IN_FLIGHT = 100
_SECONDS = 60


async def held_sequences(client: Client, stream: str) -> list[int]:
    answer = await client.request(f"$JS.API.STREAM.INFO.{stream}", b'{"deleted_details": true}', timeout=_SECONDS)
    state = json.loads(answer.data)["state"]
    deleted = set(state.get("deleted", ()))
    return [each for each in range(max(state["first_seq"], 1), state["last_seq"] + 1) if each not in deleted]


async def erase_messages(client: Client, stream: str, sequences: Sequence[int]) -> None:
    await _for_each(sequences, partial(_erase, client, stream))


async def erase_matching(client: Client, stream: str, matches: Callable[[bytes], bool]) -> None:
    async def look(sequence: int) -> None:
        with suppress(NotFoundError):
            if matches((await client.jetstream(timeout=_SECONDS).get_msg(stream, sequence)).data or b""):
                await _erase(client, stream, sequence)

    await _for_each(await held_sequences(client, stream), look)


async def _erase(client: Client, stream: str, sequence: int) -> None:
    try:
        await client.jetstream(timeout=_SECONDS).delete_msg(stream, sequence)
    except APIError as error:
        # It is gone already. The code for that is also the code for a disk that fails.
        if not any(words in str(error.description) for words in ("not found", "no message found")):
            raise


async def _for_each(sequences: Sequence[int], act: Callable[[int], Awaitable[Any]]) -> None:
    for some in chunked(sequences, _IN_FLIGHT):
        await asyncio.gather(*map(act, some))
