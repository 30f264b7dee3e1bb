"""An open connection: its credentials, its requests, and its way to capture."""

import json
import os
import re
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from typing import Any, ParamSpec, TypeVar
from urllib.parse import urlsplit

from pydantic_settings import DotEnvSettingsSource

from rag_ingest_dagster.capture.segments import Captured, capture
from rag_ingest_dagster.domain.clock import now
from rag_ingest_dagster.domain.connections import Connection, Followed
from rag_ingest_dagster.domain.errors import IngestError, SetupError, TransientError
from rag_ingest_dagster.domain.events import CONNECTION_ORIGIN, RawEvent
from rag_ingest_dagster.domain.ids import fingerprint
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.settings import Settings
from rag_ingest_dagster.sources.connections.kinds import open_chat
from rag_ingest_dagster.sources.connections.protocol import Account, Chat, Link, RevokedError
from rag_ingest_dagster.sources.exports.events import Body
from rag_ingest_dagster.stores.ledger import Ledger

T = TypeVar("T")
P = ParamSpec("P")

Problem = dict[str, Any]
"""As the commands list it."""

RETRY_PAUSES: Sequence[float] = (1, 2)
_LONGEST_WAIT_SECONDS = 900
_PATIENCE_SECONDS = 30


class StoppedError(IngestError):
    """Whoever hosts the connection is ending."""


def _given(name: str, file_first: bool) -> str:
    """Read anew each time, so that a new token in .env needs no restart."""
    inherited, written = os.environ.get(name), DotEnvSettingsSource(Settings).env_vars.get(name.lower())
    return ((written or inherited if file_first else inherited or written) or "").strip()


def _secret(name: str, file_first: bool) -> str:
    if not (value := _given(name, file_first)):
        # Somebody may have given the token itself.
        named = f"the variable {name}" if name.isupper() else "the variable of that name"
        raise SetupError(f"{named} is not set; put the token in it, in the environment or .env of every process")
    if not re.fullmatch("[!-~]+", value):
        raise SetupError(f"the variable {name} holds a space or a sign that no token has; copy the token again")
    return value


def _open(connection: Connection, wait: Callable[[float], None], file_first: bool = False) -> Chat:
    app_token = _secret(connection.app_token_env, file_first) if connection.app_token_env else None
    return open_chat(connection.kind, Link(connection.url, _secret(connection.token_env, file_first), app_token, wait))


def _account_of(connection: Connection) -> Account:
    """For somebody who waits at a terminal."""
    waited = 0.0

    def wait(seconds: float) -> None:
        nonlocal waited
        if (waited := waited + max(seconds, 1)) > _PATIENCE_SECONDS:
            raise TransientError("the service limits the rate of requests just now; try again in a minute")
        threading.Event().wait(seconds)

    with closing(_open(connection, wait)) as chat:
        return chat.check()


def _same_account(connection: Connection, account: Account) -> None:
    if account.id != connection.account_id:
        raise SetupError(
            f"{connection.token_env} is for {account.name}, and the connection for {connection.account_name}; "
            "give each connection a variable of its own"
        )


def check(connection: Connection) -> None:
    """Tries its credentials, and changes nothing."""
    _same_account(connection, _account_of(connection))


def _address(url: str) -> str:
    try:
        parts = urlsplit(url.strip())
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not re.search(r"[@?#]", url):
            return parts.geturl().rstrip("/")
    except ValueError:
        pass
    raise SetupError("--url must be an address such as https://matrix.example.org, with no password or query")


def connect(
    ledger: Ledger, kind: str, team_id: str, url: str | None, token_env: str, app_token_env: str | None, actor: str
) -> Connection:
    """Checks the credentials, and records the connection. For the same account again, it takes the new variables."""
    if not all(re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) for name in (token_env, app_token_env or "_")):
        raise SetupError("give the name of the variable that holds the token, such as RAG_SLACK_TOKEN, not the token")
    draft = Connection("", kind, team_id, url and _address(url), token_env, app_token_env)
    account = _account_of(draft)
    name = f"{kind}-{fingerprint(team_id, account.id)[:8]}"
    connection = replace(draft, id=name, account_id=account.id, account_name=account.name)
    ledger.connections.add(connection, actor)
    return connection


def raws_of(bodies: Iterable[Body]) -> list[RawEvent]:
    arrived_at = now()
    encoded = (json.dumps(body, ensure_ascii=False).encode(errors="replace") for body in bodies)
    return [RawEvent(body, CONNECTION_ORIGIN, place, arrived_at) for place, body in enumerate(encoded, start=1)]


class Session:
    def __init__(
        self,
        services: Services,
        connection: Connection,
        stop: threading.Event,
        on_captured: Callable[[Captured, Sequence[Problem]], None],
    ) -> None:
        self.services, self.connection, self.stop = services, connection, stop
        self.ledger, self.records, self.team_id = services.ledger, services.ledger.connections, connection.team_id
        self._on_captured, self._file_first = on_captured, False

    @cached_property
    def chat(self) -> Chat:
        return _open(self.connection, self.wait, self._file_first)

    def check(self) -> None:
        """Raises `RevokedError` if the service refuses the credentials."""
        try:
            account = self.ask(self.chat.check)
        except RevokedError:
            # Dagster and pymilvus copy .env into the environment at their start, where an old token hides a new one.
            names = filter(None, (self.connection.token_env, self.connection.app_token_env))
            if all(_given(name, True) == _given(name, self._file_first) for name in names):
                raise
            self.close()
            self._file_first = True
            account = self.ask(self.chat.check)
        _same_account(self.connection, account)

    def close(self) -> None:
        if chat := vars(self).pop("chat", None):
            chat.close()

    def wait(self, seconds: float) -> None:
        if self.stop.wait(min(seconds, _LONGEST_WAIT_SECONDS)):
            raise StoppedError("the connection was stopped")

    def ask(self, request: Callable[P, T], *arguments: P.args, **options: P.kwargs) -> T:
        """Tries again after a short outage."""
        for pause in RETRY_PAUSES:
            self.wait(0)
            try:
                return request(*arguments, **options)
            except TransientError:
                self.wait(pause)
        return request(*arguments, **options)

    def channels(self) -> dict[str, Followed]:
        return self.records.channels(self.connection.id)

    def channel(self, channel_id: str) -> Followed | None:
        return self.records.channel(self.connection.id, channel_id)

    def is_open(self, channel_id: str) -> bool:
        return bool((channel := self.channel(channel_id)) and not channel.unreadable)

    def with_parts(self, channel_id: str) -> list[str]:
        return [channel_id, *(name for name, each in self.channels().items() if each.part_of == channel_id)]

    def capture(self, bodies: Sequence[Body], problems: Sequence[Problem] = ()) -> Captured:
        self.records.require(self.connection.id)
        captured = capture(self.services, raws_of(bodies))
        if bodies or problems:
            self._on_captured(captured, problems)
        return captured

    def note(self, **changes: Any) -> None:
        self.records.note(self.connection.id, **changes)

    def note_outcome(self, source: str, error: IngestError | None) -> None:
        """Of the `pull` or the `stream`."""
        with self.ledger.write():
            was = self.records.standing(self.connection.id)
            # Credentials that work for the one work for the other.
            kept = {name: each for name, each in was.problems.items() if name != source and (error or not was.revoked)}
            problems = kept | ({source: str(error)} if error else {})
            revoked = isinstance(error, RevokedError) or bool(error and was.revoked)
            self.note(problems=problems, revoked=revoked, failing_since=(was.failing_since or now()) if problems else 0)
