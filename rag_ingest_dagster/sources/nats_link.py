"""Connections to NATS, embedded or the user's."""

import asyncio
import re
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

import nats
from nats.aio.client import Client
from nats.js import JetStreamContext
from nats.js.api import StreamConfig
from nats.js.errors import NotFoundError

from rag_ingest_dagster.domain.errors import SetupError, TransientError
from rag_ingest_dagster.settings import Settings, revealed

EMBEDDED_STREAM = "EVENTS"
EMBEDDED_SUBJECTS = ["message.>", "chat.>", "channel.>", "user.updated", "doc.>", "file.>", "upload.>"]
NATS_ERRORS = (nats.errors.Error, OSError, TimeoutError)
_WEEK_SECONDS = 7 * 24 * 3600
# The server's own subjects begin with $ or _.
_SUBJECT = re.compile(r"(?![$_])[^\s.*>]+(\.[^\s.*>]+)*")

T = TypeVar("T")


class NatsLink:
    def __init__(
        self, settings: Settings, start_embedded: Callable[[], str], mapped_types: Callable[[], list[str]] = list
    ) -> None:
        self.settings = settings
        self.embedded = settings.nats_url is None
        self._start_embedded = start_embedded
        self._mapped_types = mapped_types

    def mapped_subjects(self) -> list[str]:
        """A mapped type that is no subject can still come over HTTP, from a file, or under another subject."""
        return [name for name in self._mapped_types() if _SUBJECT.fullmatch(name)]

    @property
    def streams(self) -> list[str]:
        if self.embedded:
            return [EMBEDDED_STREAM]
        if not self.settings.nats_streams:
            raise SetupError("RAG_NATS_URL is set, so RAG_NATS_STREAMS must name the existing streams to read")
        return self.settings.nats_streams

    @property
    def api(self) -> str:
        """The prefix of JetStream's subjects. With no domain they reach the server that we connect to."""
        domain = None if self.embedded else self.settings.nats_domain
        return f"$JS.{domain}.API" if domain else "$JS.API"

    def jetstream(self, client: Client, timeout: float = 5) -> JetStreamContext:
        return client.jetstream(prefix=self.api, timeout=timeout)

    @asynccontextmanager
    async def connect(self, *, lasting: bool = False) -> AsyncIterator[Client]:
        """Whatever NATS raises inside becomes one of our errors, none of which quotes the URL."""
        complaints: list[Exception] = []

        async def note(error: Exception) -> None:
            complaints[:] = [error]

        url = revealed(self.settings.nats_url) or await asyncio.to_thread(self._start_embedded)
        client = Client()
        try:
            await client.connect([part.strip() for part in url.split(",")], error_cb=note, **self._options())
            if lasting:
                # Only now: the first attempt should fail quickly, and later ones go on for ever.
                client.options.update(allow_reconnect=True, max_reconnect_attempts=-1, reconnect_time_wait=1)
            if self.embedded:
                await create_streams(client, self.mapped_subjects())
            yield client
        except NATS_ERRORS as error:
            raise explained(complaints[-1] if complaints else error) from None
        finally:
            with suppress(nats.errors.Error, OSError, AssertionError):
                await client.close()

    def ask(self, action: Callable[[Client], Awaitable[T]]) -> T:
        """Runs the action on a connection of its own, for code that is not asynchronous."""

        async def connected() -> T:
            async with self.connect() as client:
                return await action(client)

        return asyncio.run(connected())

    def _options(self) -> dict[str, Any]:
        settings = self.settings
        options: dict[str, Any] = {
            "name": "rag-ingest",
            "connect_timeout": 3,
            "allow_reconnect": False,
            "max_reconnect_attempts": 1,
            "reconnect_time_wait": 0.1,
        }
        if self.embedded:
            return options
        options |= {"user": settings.nats_user, "password": revealed(settings.nats_password)}
        options["token"] = revealed(settings.nats_token)
        if settings.nats_credentials:
            if not settings.nats_credentials.is_file():
                raise SetupError("RAG_NATS_CREDENTIALS names no file")
            options["user_credentials"] = str(settings.nats_credentials)
        if settings.nats_tls_ca or settings.nats_tls_cert:
            try:
                options["tls"] = ssl.create_default_context(cafile=settings.nats_tls_ca)
                if settings.nats_tls_cert:
                    options["tls"].load_cert_chain(settings.nats_tls_cert, settings.nats_tls_key)
            except OSError as error:
                raise SetupError(f"the RAG_NATS_TLS_* files cannot be loaded: {error.strerror}") from None
        return options


async def create_streams(client: Client, mapped_subjects: Sequence[str] = ()) -> None:
    streams = client.jetstream()
    # NATS refuses a stream whose subjects overlap.
    more = [name for name in mapped_subjects if not any(overlap(name, each) for each in EMBEDDED_SUBJECTS)]
    for config in (
        StreamConfig(name=EMBEDDED_STREAM, subjects=[*EMBEDDED_SUBJECTS, *more]),
        StreamConfig(name="OUTCOMES", subjects=["rag.>"], max_age=_WEEK_SECONDS),
    ):
        try:
            found = (await streams.stream_info(str(config.name))).config
        except NotFoundError:
            await streams.add_stream(config)
            continue
        # An earlier release created it with fewer subjects, or a mapping has been applied since.
        if lacking := [each for each in config.subjects or () if each not in (found.subjects or ())]:
            await streams.update_stream(found.evolve(subjects=[*(found.subjects or ()), *lacking]))


def overlap(first: str, second: str) -> bool:
    left, right = first.split("."), second.split(".")
    for one, other in zip(left, right, strict=False):
        if ">" in (one, other):
            return True
        if one != other and "*" not in (one, other):
            return False
    return len(left) == len(right)


def explained(error: Exception) -> Exception:
    if "authorization" in str(error).lower() or "permissions violation" in str(error).lower():
        return SetupError(
            "NATS refuses these credentials; check RAG_NATS_USER and RAG_NATS_PASSWORD, RAG_NATS_TOKEN or "
            "RAG_NATS_CREDENTIALS, and that they may use JetStream"
        )
    if isinstance(error, ssl.SSLError):
        return SetupError(f"TLS to NATS failed ({error.reason}); check RAG_NATS_TLS_CA and RAG_NATS_TLS_CERT")
    if isinstance(error, nats.errors.NoRespondersError):
        return TransientError("JetStream does not answer; check that it is enabled, and RAG_NATS_DOMAIN")
    description = getattr(error, "description", None) or type(error).__name__
    return TransientError(f"NATS cannot be used ({description})")
