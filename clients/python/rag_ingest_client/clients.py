"""The plain and the async client."""

import asyncio
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from typing import Any, Generic, Self, TypeVar, Unpack

import httpx

from rag_ingest_client._calls import Calls, Event, File, UploadOptions
from rag_ingest_client._retries import Retries, Steps
from rag_ingest_client.results import (
    Answer,
    Channel,
    Document,
    DocumentState,
    Expert,
    Kind,
    Matches,
    Messages,
    Outcomes,
)

T = TypeVar("T")
Http = TypeVar("Http", httpx.Client, httpx.AsyncClient)


class _Connected(Generic[Http]):
    _http_type: type[Http]

    def __init__(
        self,
        url: str,
        token: str,
        *,
        team_id: str | None = None,
        timeout: float | httpx.Timeout | None = 120,
        retries: int = 4,
        max_wait: float = 60,
        **httpx_options: Any,
    ) -> None:
        """`team_id` is for an admin's token. `httpx_options` are those of `httpx.Client`, such as `verify`."""
        if not url.lower().startswith(("http://", "https://")):
            raise ValueError("the URL must begin with http:// or https://")
        # Checked here, since httpx would quote a bad header in its error.
        if not ((token := (token or "").strip()) and token.isascii() and token.isprintable()):
            raise ValueError("the token is empty or damaged; `rag-ingest token` issues one")
        if retries < 0 or not max_wait >= 0:
            raise ValueError("retries and max_wait must not be negative")
        self._calls = Calls(Retries(retries, max_wait), team_id)
        self._http: Http = self._http_type(base_url=url, timeout=timeout, **httpx_options)
        self._http.headers["Authorization"] = f"Bearer {token}"


class Client(_Connected[httpx.Client]):
    """Keeps its connections until it is closed. Threads may share one."""

    _http_type = httpx.Client

    def search(
        self, query: str, team_id: str | None = None, *, filters: Mapping[str, Any] | None = None, **options: Any
    ) -> Matches:
        """Takes the API's options, such as `top_k`. A filter may stand in `filters`, or be an argument of its own."""
        return self._run(self._calls.search(query, team_id, filters, options))

    def ask(
        self, question: str, team_id: str | None = None, *, filters: Mapping[str, Any] | None = None, **options: Any
    ) -> Answer:
        """Takes `history`, `as_user` and `asked_at`, and filters as `search` does."""
        return self._run(self._calls.ask(question, team_id, filters, options))

    def feedback(
        self, query: str, source_id: str | Sequence[str], useful: bool, team_id: str | None = None, **options: Any
    ) -> None:
        """A thumb on a result, or on an answer's citations. Takes `as_user`, `kind` and `asked_at`."""
        thumb = {"query": query, "source_id": source_id, "useful": useful, **options}
        return self._run(self._calls.feedback(team_id, thumb))

    def list_channels(self, team_id: str | None = None, **who: Any) -> list[Channel]:
        """This and the next three take `as_user`, and with it `visibility`."""
        return self._run(self._calls.list_channels(team_id, who))

    def read_messages(self, team_id: str | None = None, **asked: Any) -> Messages:
        """One page, by `channel`, `thread`, `since`, `until`, `cursor`, `limit`, `latest` and `around`."""
        return self._run(self._calls.read_messages(team_id, asked))

    def find_experts(self, q: str, team_id: str | None = None, *, limit: int = 5, **who: Any) -> list[Expert]:
        """Those who have answered on a subject, best first."""
        return self._run(self._calls.find_experts(team_id, {"q": q, "limit": limit, **who}))

    def read_document(
        self, source_id: str, team_id: str | None = None, *, kind: Kind | None = None, **who: Any
    ) -> Document:
        """Its whole text, however long."""
        return self._run(self._calls.read_document(source_id, team_id, {"kind": kind, **who}))

    def ingest(self, events: Event | Iterable[Event]) -> Outcomes:
        """Sends any number of events, in batches. One that is refused raises nothing: see `Outcomes.refused`."""
        return self._run(self._calls.ingest(events))

    def upload(self, file: File, **options: Unpack[UploadOptions]) -> DocumentState:
        """Takes a path, bytes, or a binary file from its start. The `id` is by default the file's name."""
        return self._run(self._calls.upload(file, options))

    def delete(self, source_id: str, team_id: str | None = None, *, kind: Kind | None = None) -> DocumentState:
        """`kind` is needed where a message, a doc and a file share the id."""
        return self._run(self._calls.delete(source_id, team_id, kind))

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self, steps: Steps[T]) -> T:
        answer: object = None
        with closing(steps):
            while True:
                try:
                    step = steps.send(answer)
                    if isinstance(step, dict):
                        answer = self._exchange(step)
                    else:
                        time.sleep(step)
                except StopIteration as end:
                    return end.value

    def _exchange(self, request: dict[str, Any]) -> httpx.Response | httpx.RequestError:
        try:
            return self._http.request(**request)
        except httpx.RequestError as error:
            return error


class AsyncClient(_Connected[httpx.AsyncClient]):
    """As `Client`, for one asyncio event loop."""

    _http_type = httpx.AsyncClient

    async def search(
        self, query: str, team_id: str | None = None, *, filters: Mapping[str, Any] | None = None, **options: Any
    ) -> Matches:
        return await self._run(self._calls.search(query, team_id, filters, options))

    async def ask(
        self, question: str, team_id: str | None = None, *, filters: Mapping[str, Any] | None = None, **options: Any
    ) -> Answer:
        return await self._run(self._calls.ask(question, team_id, filters, options))

    async def feedback(
        self, query: str, source_id: str | Sequence[str], useful: bool, team_id: str | None = None, **options: Any
    ) -> None:
        thumb = {"query": query, "source_id": source_id, "useful": useful, **options}
        return await self._run(self._calls.feedback(team_id, thumb))

    async def list_channels(self, team_id: str | None = None, **who: Any) -> list[Channel]:
        return await self._run(self._calls.list_channels(team_id, who))

    async def read_messages(self, team_id: str | None = None, **asked: Any) -> Messages:
        return await self._run(self._calls.read_messages(team_id, asked))

    async def find_experts(self, q: str, team_id: str | None = None, *, limit: int = 5, **who: Any) -> list[Expert]:
        return await self._run(self._calls.find_experts(team_id, {"q": q, "limit": limit, **who}))

    async def read_document(
        self, source_id: str, team_id: str | None = None, *, kind: Kind | None = None, **who: Any
    ) -> Document:
        return await self._run(self._calls.read_document(source_id, team_id, {"kind": kind, **who}))

    async def ingest(self, events: Event | Iterable[Event]) -> Outcomes:
        return await self._run(self._calls.ingest(events))

    async def upload(self, file: File, **options: Unpack[UploadOptions]) -> DocumentState:
        return await self._run(self._calls.upload(file, options))

    async def delete(self, source_id: str, team_id: str | None = None, *, kind: Kind | None = None) -> DocumentState:
        return await self._run(self._calls.delete(source_id, team_id, kind))

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def _run(self, steps: Steps[T]) -> T:
        answer: object = None
        with closing(steps):
            while True:
                try:
                    step = steps.send(answer)
                    if isinstance(step, dict):
                        answer = await self._exchange(step)
                    else:
                        await asyncio.sleep(step)
                except StopIteration as end:
                    return end.value

    async def _exchange(self, request: dict[str, Any]) -> httpx.Response | httpx.RequestError:
        try:
            return await self._http.request(**request)
        except httpx.RequestError as error:
            return error
