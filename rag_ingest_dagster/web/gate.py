"""What every request passes before its body is read: the token and the size limit."""

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.settings import MIB
from rag_ingest_dagster.stores.ledger.tokens import Token
from rag_ingest_dagster.web.errors import Refusal, answer_to
from rag_ingest_dagster.web.metrics import Metrics

CONSOLE_FILES = "/console"
# Any path that is not named here needs a token, so a new route cannot be left open by oversight.
_OPEN_PATHS = frozenset({"/", "/docs", "/openapi.json", "/health"})
# A read-only token may use no other method than these, but on these paths. So a new route is closed to it, too.
_READING_METHODS = frozenset({"GET", "HEAD"})
_READING_PATHS = frozenset({"/rag/search_docs", "/mcp", "/mcp/"})
# Room for a form's other fields, or for a search's filters.
_ALLOWANCE_BYTES = MIB // 4
_BATCH_BYTES = 16 * MIB

# The one header that a route may give for itself.
_POLICY = "Content-Security-Policy"
_HEADERS = {
    _POLICY: (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def max_file_bytes(services: Services) -> int:
    return services.parts.max_bytes or services.settings.max_file_bytes


def too_large(field: str, limit: int, setting: str) -> Refusal:
    return Refusal(413, f"the {field} is over the limit of {limit} bytes ({setting})", field)


class Gate:
    def __init__(self, app: ASGIApp, services: Services, metrics: Metrics) -> None:
        self._app, self._services, self._metrics = app, services, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        answering = False

        async def send_with_headers(message: Message) -> None:
            nonlocal answering
            if message["type"] == "http.response.start":
                answering = True
                answered = MutableHeaders(scope=message)
                answered.update(_HEADERS | {_POLICY: answered.get(_POLICY, _HEADERS[_POLICY])})
                self._metrics.answers.labels(str(message["status"])).inc()
            await send(message)

        try:
            path, headers = scope["path"], Headers(scope=scope)
            if path not in _OPEN_PATHS and not path.startswith(f"{CONSOLE_FILES}/"):
                token = scope.setdefault("state", {})["token"] = await run_in_threadpool(self._token, headers)
                if token.read_only and scope["method"] not in _READING_METHODS and path not in _READING_PATHS:
                    raise Refusal(403, "this token is read-only")
            await self._app(scope, self._limited(path, headers, receive), send_with_headers)
        except Exception as error:
            # Not left to the server, which would log the error's message, and that may quote a document.
            answer = answer_to(error)
            if not answering:
                await answer(scope, receive, send_with_headers)

    def _token(self, headers: Headers) -> Token:
        scheme, _, secret = headers.get("authorization", "").partition(" ")
        given = scheme.lower() == "bearer" and secret.strip()
        if given and (token := self._services.ledger.tokens.find(secret.strip())):
            return token
        cause = "the token is unknown, revoked or expired" if given else "send the header `Authorization: Bearer TOKEN`"
        detail = f"{cause}; `rag-ingest token` issues one"
        raise Refusal(401, detail, "Authorization", {"WWW-Authenticate": "Bearer"})

    def _limited(self, path: str, headers: Headers, receive: Receive) -> Receive:
        room, refusal = self._limit(path)
        declared = headers.get("content-length", "")
        if declared.isdecimal() and float(declared) > room:
            raise refusal

        async def receive_counted() -> Message:
            nonlocal room
            message = await receive()
            room -= len(message.get("body", b""))
            if room < 0:
                raise refusal
            return message

        return receive_counted

    def _limit(self, path: str) -> tuple[int, Refusal]:
        settings = self._services.settings
        if path == "/documents":
            limit = max_file_bytes(self._services)
            return limit + _ALLOWANCE_BYTES, too_large("file", limit, "RAG_MAX_FILE_BYTES")
        if path == "/ingest/one":
            return settings.max_event_bytes, too_large("event", settings.max_event_bytes, "RAG_MAX_EVENT_BYTES")
        if path == "/ingest/batch":
            limit = max(_BATCH_BYTES, settings.max_event_bytes + _ALLOWANCE_BYTES)
            return limit, too_large("body", limit, "send the events in several batches")
        # JSON may spell one byte of the query with six.
        limit = 6 * settings.max_query_bytes + _ALLOWANCE_BYTES
        return limit, too_large("body", limit, "it follows from RAG_MAX_QUERY_BYTES")
