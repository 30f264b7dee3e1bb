"""What every request passes: its token, the limits on its body, its team's turn, and the deadline on its waits."""

import asyncio
import json
from contextlib import AsyncExitStack

from anyio import to_thread
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rag_ingest_dagster.domain.deadlines import Errand, gave_up_on, on_errand
from rag_ingest_dagster.installation.parts import Parts
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.settings import MIB, Settings
from rag_ingest_dagster.web.bodies import Body, Budget
from rag_ingest_dagster.web.errors import Refusal, answer_to
from rag_ingest_dagster.web.lanes import UPLOAD_PATH, Lanes, team_named_in
from rag_ingest_dagster.web.metrics import Metrics
from rag_ingest_dagster.web.signin.door import METADATA_PATH, Door
from rag_ingest_dagster.web.signin.visitors import Visitor
from rag_ingest_dagster.web.turns import GivingWay

CONSOLE_FILES = "/console"
# Any path that is not named here needs a token, so a new route cannot be left open by oversight.
_OPEN_PATHS = frozenset({"/", "/docs", "/openapi.json", METADATA_PATH, f"{METADATA_PATH}/mcp"})
_OPEN_PATHS |= {"/auth/sign-in", "/auth/callback"}
_SESSION_PATHS = frozenset({"/auth/session", "/auth/sign-out"})
# A read-only token may use no other method than these, but on these paths. So a new route is closed to it, too.
_READING_METHODS = frozenset({"GET", "HEAD"})
_READING_PATHS = frozenset({"/rag/search_docs", "/rag/ask", "/rag/feedback", "/mcp", "/mcp/"})
# Room for a form's other fields, or for a search's filters.
_ALLOWANCE_BYTES = MIB // 4
_BATCH_BYTES = 16 * MIB
# For the console's files, beside a thread for each place in a lane.
_SPARE_THREADS = 16
# A wait's own timeout comes first, since that frees the thread, and may leave a way to answer without the store.
_OVERDUE_TIMES = 1.5

# The one header that a route may give for itself.
_POLICY = "Content-Security-Policy"
_HEADERS = {
    _POLICY: (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "media-src 'self' blob:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def max_file_bytes(parts: Parts, settings: Settings) -> int:
    return parts.max_bytes or settings.max_file_bytes


def too_large(field: str, limit: int, setting: str) -> Refusal:
    return Refusal(413, f"the {field} is over the limit of {limit} bytes ({setting})", field)


def _team_asked_for(body: bytes) -> str | None:
    """By a request or a tool's call. If the route reads it otherwise, it refuses the token as another team's."""
    try:
        given = json.loads(body)
        return str(given.get("team_id") or given["params"]["arguments"]["team_id"])
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        return None


class _Answer:
    """The one answer that a request gets: its route's, or a refusal that came first."""

    def __init__(self, scope: Scope, receive: Receive, send: Send, metrics: Metrics, seconds: float) -> None:
        self._scope, self._receive, self._send, self._metrics, self._seconds = scope, receive, send, metrics, seconds
        self.begun = self._refused = False

    async def send(self, message: Message) -> None:
        if not self._refused:
            await self._with_headers(message)

    async def refuse(self, error: Exception) -> None:
        # Not left to the server, which would log the error's message, and that may quote a document.
        answer = answer_to(error)
        if not self.begun:
            self._refused = True
            await answer(self._scope, self._receive, self._with_headers)

    async def refuse_when_overdue(self, errand: Errand) -> None:
        """For a wait that no timeout ends, as on a frozen PostgreSQL. Its thread keeps its place in the lane."""
        while not (awaited := errand.overdue(_OVERDUE_TIMES)):
            await asyncio.sleep(errand.seconds / 10)
        await self.refuse(gave_up_on(awaited))

    async def _with_headers(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.begun = True
            answered = MutableHeaders(scope=message)
            answered.update(_HEADERS | {_POLICY: answered.get(_POLICY, _HEADERS[_POLICY])})
            self._metrics.answers.labels(str(message["status"])).inc()
        try:
            async with asyncio.timeout(self._seconds):
                await self._send(message)
        except TimeoutError:
            raise Refusal(408, "the answer was not read (RAG_API_BODY_SECONDS)") from None


class Gate:
    def __init__(self, app: ASGIApp, services: Services, metrics: Metrics, door: Door) -> None:
        self._app, self._services, self._metrics, self._door = app, services, metrics, door
        self.lanes, self.budget = Lanes(services.settings), Budget(services.settings)
        self._threads = sum(lane.total for lane in self.lanes.all) + _SPARE_THREADS

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        to_thread.current_default_thread_limiter().total_tokens = self._threads
        errand = Errand(self._services.settings.api_wait_seconds)
        answer = _Answer(scope, receive, send, self._metrics, self.budget.seconds)
        watch = asyncio.create_task(answer.refuse_when_overdue(errand))
        try:
            with on_errand(errand):
                async with AsyncExitStack() as held:
                    receive = await self._admit(scope, receive, errand, held)
                    if not answer.begun:
                        await self._app(scope, receive, answer.send)
        except Exception as error:
            await answer.refuse(error)
        finally:
            watch.cancel()

    async def _admit(self, scope: Scope, receive: Receive, errand: Errand, held: AsyncExitStack) -> Receive:
        """Returns in the request's turn. What it has taken for that is in `held`."""
        method, path, request, lanes = scope["method"], scope["path"], HTTPConnection(scope), self.lanes
        if path == "/health" or path in _SESSION_PATHS:
            await held.enter_async_context((lanes.health if path == "/health" else lanes.tokens).turn("", errand))
            return receive
        if path in _OPEN_PATHS or path.startswith(f"{CONSOLE_FILES}/"):
            return receive
        account, named = await self._door.vouched_for(request), request.query_params.get("team_id", "")
        async with lanes.tokens.turn("", errand):
            caller = await run_in_threadpool(self._door.caller, request, account)
        token, visitor = (caller.token(named), caller) if isinstance(caller, Visitor) else (caller, None)
        if visitor and not (visitor.admin or visitor.users or path == "/me"):
            raise Refusal(403, str(visitor.notice))
        if token.read_only and method not in _READING_METHODS and path not in _READING_PATHS:
            raise Refusal(403, "this token is read-only")
        team = token.team_id or named
        body, content = Body(receive, request.headers, *self._limit(path), self.budget), b""
        if (method, path) == ("POST", UPLOAD_PATH):
            # Its route writes it to a temporary file as it comes.
            await body.reserve(held, team, errand)
        elif method not in (*_READING_METHODS, "DELETE"):
            content = await body.read(held, team, errand)
        if visitor and not (named or visitor.admin) and len(visitor.users) > 1:
            token = visitor.token(_team_asked_for(content))
            team = str(token.team_id)
        request.state.token, request.state.visitor = token, visitor
        team, lane = team or team_named_in(content), lanes.taken_by(method, path, content)
        await held.enter_async_context(lane.turn(team, errand))
        if lane in lanes.giving_way:
            errand.give_way = GivingWay(lanes.compared, lane, team)
        return body.receive

    def _limit(self, path: str) -> tuple[int, Refusal]:
        settings = self._services.settings
        if path == UPLOAD_PATH:
            limit = max_file_bytes(self._services.parts, settings)
            return limit + _ALLOWANCE_BYTES, too_large("file", limit, "RAG_MAX_FILE_BYTES")
        if path == "/ingest/one":
            return settings.max_event_bytes, too_large("event", settings.max_event_bytes, "RAG_MAX_EVENT_BYTES")
        if path == "/ingest/batch":
            limit = max(_BATCH_BYTES, settings.max_event_bytes + _ALLOWANCE_BYTES)
            return limit, too_large("body", limit, "send the events in several batches")
        # JSON may spell one byte of the query with six.
        limit = 6 * settings.max_query_bytes + _ALLOWANCE_BYTES
        return limit, too_large("body", limit, "it follows from RAG_MAX_QUERY_BYTES")
