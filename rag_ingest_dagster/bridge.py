"""Ingests an application's uploads from within that application's own process."""

import asyncio
import inspect
import json
import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Any, TypeVar

from rag_ingest_dagster.capture.hints import finding
from rag_ingest_dagster.capture.segments import Captured, originate
from rag_ingest_dagster.capture.streams import publish_outcomes
from rag_ingest_dagster.capture.uploads import delete_document
from rag_ingest_dagster.domain.documents import Status
from rag_ingest_dagster.domain.errors import ResolveRequiredError, SetupError, TerminalError
from rag_ingest_dagster.domain.ids import DEFAULT_TEAM, DocumentKey
from rag_ingest_dagster.domain.media import DEFAULT_DISK, Ingested, MediaRef, Resolver, Skipped, passed_over
from rag_ingest_dagster.engine.leases import leased
from rag_ingest_dagster.engine.worker import Worker
from rag_ingest_dagster.health.listing import describe_documents
from rag_ingest_dagster.indexing.steps.sequence import STEPS
from rag_ingest_dagster.indexing.storage import live_generation
from rag_ingest_dagster.installation.parts import Parts
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.settings import Settings, load_settings
from rag_ingest_dagster.sources.envelope import Envelope
from rag_ingest_dagster.sources.event_types import upload_of
from rag_ingest_dagster.sources.fields import Limits
from rag_ingest_dagster.sources.own_events import SEEN, OwnEvent, media_named, upload_resolved

if TYPE_CHECKING:
    from nats.aio.client import Client
    from nats.aio.msg import Msg
    from nats.aio.subscription import Subscription

    from rag_ingest_dagster.stores.vectors.protocol import VectorStore
    from rag_ingest_dagster.text.extraction.registry import Extractor

T = TypeVar("T")

_UPLOAD_SUBJECT = "upload.complete"


class MediaIngestion:
    """Each call captures an event and indexes it, under a lease that keeps the sensors off."""

    def __init__(
        self,
        *,
        content_types: Sequence[str] | None = None,
        max_bytes: int | None = None,
        chunk: int | Callable[[str], Sequence[str]] | None = None,
        extractor: "Extractor | None" = None,
        embedder: Any = None,
        store: "VectorStore | None" = None,
        resolve: Resolver | None = None,
        settings: Settings | None = None,
        entities: Callable[[str], Sequence[str]] | None = None,
    ) -> None:
        parts = Parts(
            content_types=content_types,
            max_bytes=max_bytes,
            chunk=chunk,
            extractor=extractor,
            embedder=embedder,
            store=store,
            resolve=resolve,
            entities=entities,
        )
        self._services = Services(settings or load_settings(), parts)
        self._in_flight: set[asyncio.Future[Any]] = set()
        self._turn = asyncio.Lock()
        self._changing = asyncio.Lock()
        self._connection = AsyncExitStack()
        self._listening: tuple[Client, Subscription] | None = None

    @property
    def subscribed(self) -> bool:
        return self._listening is not None

    async def ingest_media(self, ref: MediaRef, *, visibility: str | None = None) -> Ingested | Skipped:
        """Raises `TerminalError`, with the reason, for a file that ends Failed."""
        return await self._ingesting(media_named(ref, visibility=visibility))

    async def remove_media(self, id: str, tenant_ref: str | None = None) -> None:
        """Without `tenant_ref` it is the default team's file, or else that of the one team that has this id."""
        await self._to_the_end(lambda: self._remove(str(id), tenant_ref))

    async def handle_upload_complete(self, payload: Any) -> Ingested | Skipped | None:
        resolve = self._services.parts.resolve
        if resolve is None or not isinstance(payload, Mapping):
            return None
        try:
            upload = upload_of(Envelope(dict(payload), Limits.of(self._services.settings)))
        except TerminalError as error:
            log("upload_ignored", logging.WARNING, reason=str(error))
            return None
        ref = resolve(upload.payload)
        named = upload_resolved(upload, await ref if inspect.isawaitable(ref) else ref)
        return await self._ingesting(named) if named else None

    async def subscribe(self) -> None:
        """Handles each `upload.complete` that is published from now until `unsubscribe()`."""
        if self._services.parts.resolve is None:
            raise ResolveRequiredError("subscribe() needs a `resolve` function that turns an upload into a MediaRef")
        async with self._changing:
            if not self._listening:
                client = await self._connection.enter_async_context(self._services.nats.connect(lasting=True))
                # A queue group, so that an application's several processes share the uploads.
                group = self._services.settings.nats_durable
                subscription = await client.subscribe(_UPLOAD_SUBJECT, queue=group, cb=self._on_message)
                await client.flush()
                self._listening = client, subscription

    async def unsubscribe(self) -> None:
        """Uploads that have already arrived are still handled; `settle()` waits for them."""
        async with self._changing:
            await self._take_delivery()
            self._listening = None
            await self._connection.aclose()

    async def settle(self) -> None:
        """Waits until nothing is being ingested or removed."""
        await self._take_delivery()
        while self._in_flight:
            await asyncio.wait(self._in_flight)

    async def close(self) -> None:
        await self.unsubscribe()
        await self.settle()
        self._services.close()

    async def _take_delivery(self) -> None:
        if self._listening and self._listening[0].is_connected:
            client, subscription = self._listening
            # Twice, since the library may send the ping ahead of what it has buffered.
            await client.flush()
            await client.flush()
            while subscription.pending_msgs:
                await asyncio.sleep(0.01)

    async def _on_message(self, message: "Msg") -> None:
        async def handle() -> None:
            try:
                await self.handle_upload_complete(json.loads(message.data))
            except Exception as error:
                log("upload_failed", logging.ERROR, error=error)

        self._tracked(handle())

    def _tracked(self, work: Awaitable[T]) -> "asyncio.Future[T]":
        task = asyncio.ensure_future(work)
        self._in_flight.add(task)
        task.add_done_callback(self._in_flight.discard)
        return task

    async def _to_the_end(self, work: Callable[[], T]) -> T:
        """A thread cannot be cancelled, so the work keeps its turn, and `settle()` waits, after its caller gives up."""

        async def in_turn() -> T:
            async with self._turn:
                return await asyncio.to_thread(work)

        return await asyncio.shield(self._tracked(in_turn()))

    def _run(self, capture: Callable[[str], Captured]) -> None:
        services = self._services
        with leased(services.ledger, services.settings, "bridge") as lease:
            captured = capture(lease.id)
            if captured.dead_letters:
                raise TerminalError(str(captured.dead_letters[0].reason))
            Worker(services, STEPS).finish(lease.id, captured.subjects)
        publish_outcomes(services.ledger, services.nats, services.settings)

    async def _ingesting(self, named: OwnEvent) -> Ingested | Skipped:
        return await self._to_the_end(lambda: self._ingest(named))

    def _ingest(self, named: OwnEvent) -> Ingested | Skipped:
        services, disk, key = self._services, named.payload["disk"], named.payload["key"]
        live = live_generation(services)
        if services.parts.embedder is not None and services.wanted_model != live.model.name:
            raise SetupError(
                f"this home's index was built with {live.model.name}; your embedder needs its own RAG_HOME"
            )
        events = [named]
        if (
            services.buckets.scan_visibility
            and services.buckets.canonical(disk) == DEFAULT_DISK
            and not passed_over(key)
        ):
            # Found here, the object is nothing new to the scan, whose run would read it without this caller's parts.
            events += [found for found in [finding(services.buckets, DEFAULT_DISK, key)] if found.type == SEEN]

        def views() -> list[dict[str, Any]]:
            records = services.ledger.documents.get([named.key.id] if named.key else [])
            return describe_documents(services.ledger, list(records.values()))

        answered = any(view["chunks"] for view in views())
        self._run(lambda lease: originate(services, events, lease))
        for view in views():
            if view["status"] == Status.FAILED:
                raise TerminalError(view["reason"])
            return Skipped(view["reason"], answered) if view["status"] == Status.SKIPPED else Ingested(view["chunks"])
        return Ingested(0)

    def _remove(self, media_id: str, tenant_ref: str | None) -> None:
        team = str(tenant_ref or DEFAULT_TEAM)
        if tenant_ref is None:
            records = self._services.ledger.documents.named(media_id)
            teams = {record.key.team_id for record in records if record.key.kind == "media" and record.listed}
            if len(teams) > 1 and team not in teams:
                raise SetupError("several teams have a file with this id; give tenant_ref")
            team = teams.pop() if len(teams) == 1 else team
        self._run(lambda lease: delete_document(self._services, DocumentKey(team, "media", media_id), lease))
