"""Finds who sent a request: by one of our tokens, the provider's access token, or a session's cookie."""

import base64
import json
import secrets
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from anyio import CapacityLimiter, to_thread
from starlette.requests import HTTPConnection
from starlette.responses import Response

from rag_ingest_dagster.domain.clock import HOUR, now
from rag_ingest_dagster.domain.ids import fingerprint
from rag_ingest_dagster.settings import Settings
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.tokens import Token
from rag_ingest_dagster.web.errors import Refusal
from rag_ingest_dagster.web.signin.visitors import Account, Visitor, verified, visitor_with

if TYPE_CHECKING:
    from rag_ingest_dagster.web.signin.provider import Provider

METADATA_PATH = "/.well-known/oauth-protected-resource"
SCOPES = ["openid", "email"]
SESSION = "rag_session"
_AGENTS_PATHS = ("/mcp", "/mcp/")
_PROVIDER_THREADS = 8

T = TypeVar("T")


class Door:
    def __init__(self, ledger: Callable[[], Ledger], settings: Settings) -> None:
        """The ledger is opened only when it is needed, since the API starts without it."""
        self._ledger, self.settings = ledger, settings
        self.has_console = bool(settings.oidc_issuer and settings.oidc_client_id)
        own = [url := settings.public_url.rstrip("/"), f"{url}/", f"{url}/mcp"] if settings.public_url else []
        # Never from a request's `Host`, with which a token for another service would name its own audience.
        self.audiences = list(filter(None, [settings.oidc_audience, *own])) if settings.oidc_issuer else []

    @cached_property
    def provider(self) -> "Provider":
        # Its libraries are slow to import, and many installations never need them.
        from rag_ingest_dagster.web.signin.provider import Provider

        return Provider(self.settings)

    @cached_property
    def _provider_threads(self) -> CapacityLimiter:
        return CapacityLimiter(_PROVIDER_THREADS)

    async def aside(self, work: Callable[..., T], *arguments: Any) -> T:
        """For what waits on the provider. With threads of its own, a provider that hangs holds up no other caller."""
        return await to_thread.run_sync(work, *arguments, limiter=self._provider_threads)

    def url(self, request: HTTPConnection) -> str:
        return (self.settings.public_url or str(request.base_url)).rstrip("/")

    async def vouched_for(self, request: HTTPConnection) -> Account | None:
        """Whose access token the request has, if it has one of the provider's."""
        if not self.audiences or (secret := _bearer(request)).count(".") != 2:
            return None
        return await self.aside(self._account_of, request, secret)

    def _account_of(self, request: HTTPConnection, access_token: str) -> Account:
        from rag_ingest_dagster.web.signin.provider import Invalid

        try:
            account = verified(self.provider.check(access_token, self.audiences))
        except Invalid as error:
            raise self._unauthorized(request, f"the access token is refused: {error}") from None
        if not account:
            raise Refusal(403, "the provider gives no verified e-mail address for this access token", "Authorization")
        return account

    def caller(self, request: HTTPConnection, account: Account | None) -> Token | Visitor:
        """`account` is what `vouched_for` gave."""
        if account:
            # An agent acts on text that others wrote, so it reads as its user, and never with an admin's rights.
            visitor = self.visitor(account, may_be_admin=request["path"] not in _AGENTS_PATHS)
            if visitor.inactive:
                raise Refusal(403, "this user is not active in any team", "Authorization")
            return visitor
        if secret := _bearer(request):
            if token := self._ledger().tokens.find(secret):
                return token
            raise self._unauthorized(request, "the token is unknown, revoked or expired; `rag-ingest token` issues one")
        if request["path"] not in _AGENTS_PATHS and (signed_in := self.session(request)):
            return signed_in
        raise self._unauthorized(
            request, "send the header `Authorization: Bearer TOKEN`; `rag-ingest token` issues one"
        )

    def visitor(self, account: Account, *, may_be_admin: bool = True) -> Visitor:
        return visitor_with(self._ledger(), account, admin=may_be_admin and account.email in self.settings.oidc_admins)

    def session(self, request: HTTPConnection) -> Visitor | None:
        if not (cookie := self._session_cookie(request)) or not self._ledger().sessions.is_open(self._key(cookie)):
            return None
        visitor = self.visitor(Account(*json.loads(base64.urlsafe_b64decode(cookie + "=="))[1:]))
        return None if visitor.inactive else visitor

    def begin_session(self, request: HTTPConnection, response: Response, visitor: Visitor) -> None:
        """The cookie holds the name and the address, so that the ledger need not. Its hash there keeps them true."""
        content = json.dumps([secrets.token_urlsafe(32), *visitor.account], ensure_ascii=False)
        cookie, hours = base64.urlsafe_b64encode(content.encode()).decode().rstrip("="), self.settings.session_hours
        sessions = self._ledger().sessions
        if earlier := self.cookie(request, SESSION):
            sessions.end(self._key(earlier))
        # No team's event may end an admin's session.
        sessions.begin(self._key(cookie), None if visitor.admin else visitor.account.email, now() + int(hours * HOUR))
        self.set_cookie(request, response, SESSION, cookie, int(hours * 3600))

    def end_session(self, request: HTTPConnection, response: Response) -> None:
        if cookie := self._session_cookie(request):
            self._ledger().sessions.end(self._key(cookie))
            self.set_cookie(request, response, SESSION, "", 0)

    def cookie(self, request: HTTPConnection, name: str) -> str | None:
        return request.cookies.get(self._prefix(request) + name)

    def set_cookie(self, request: HTTPConnection, response: Response, name: str, value: str, seconds: int) -> None:
        prefix = self._prefix(request)
        response.set_cookie(prefix + name, value, seconds, secure=bool(prefix), httponly=True, samesite="lax")

    def _prefix(self, request: HTTPConnection) -> str:
        """A browser lets no other host of the company's domain set a cookie of such a name."""
        return "__Host-" if self.url(request).startswith("https:") else ""

    def _key(self, cookie: str) -> str:
        """Another provider or client ends every session."""
        return fingerprint(self.settings.oidc_issuer, self.settings.oidc_client_id, cookie)

    def _session_cookie(self, request: HTTPConnection) -> str | None:
        """Refuses what another site made the browser send. `SameSite` alone would admit the company's other hosts."""
        if not self.has_console or not (cookie := self.cookie(request, SESSION)):
            return None
        site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
        ours = site in ("same-origin", "none") if site else origin in (None, "/".join(self.url(request).split("/")[:3]))
        if not ours:
            raise Refusal(403, "a session counts only in requests from the console's own pages", "Origin")
        return cookie

    def _unauthorized(self, request: HTTPConnection, detail: str) -> Refusal:
        """With the challenge of RFC 9728, from which an agent's host learns where to sign its user in."""
        challenge = "Bearer"
        if self.audiences:
            metadata = self.url(request) + METADATA_PATH + ("/mcp" if request["path"] in _AGENTS_PATHS else "")
            challenge += f' resource_metadata={json.dumps(metadata)}, scope="{" ".join(SCOPES)}"'
            challenge += ', error="invalid_token"' if _bearer(request) else ""
        return Refusal(401, detail, "Authorization", {"WWW-Authenticate": challenge})


def _bearer(request: HTTPConnection) -> str:
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""
