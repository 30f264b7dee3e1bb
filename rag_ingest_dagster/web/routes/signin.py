"""What a browser or an agent's host needs before it is signed in. None of these is in the OpenAPI document."""

import logging
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import RedirectResponse

from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.domain.ids import fingerprint
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.web.errors import Refusal
from rag_ingest_dagster.web.signin.door import METADATA_PATH, SCOPES, Door
from rag_ingest_dagster.web.signin.visitors import verified

router = APIRouter(include_in_schema=False)

_CALLBACK = "/auth/callback"
_ATTEMPT_SECONDS = 900


async def _door(request: Request) -> Door:
    return request.app.state.door


TheDoor = Annotated[Door, Depends(_door)]


async def _console_door(door: TheDoor) -> Door:
    if not door.has_console:
        raise Refusal(404, "signing in needs RAG_OIDC_ISSUER and RAG_OIDC_CLIENT_ID")
    return door


ConsoleDoor = Annotated[Door, Depends(_console_door)]


def _attempt_cookie(state: str) -> str:
    """One for each attempt, since several tabs may be at the provider at once."""
    return f"rag_attempt_{fingerprint(state)[:12]}"


def _failed(door: Door, request: Request, why: str) -> Response:
    """The console has a sentence for each word."""
    log("sign_in_failed", logging.WARNING, why=why)
    return RedirectResponse(f"{door.url(request)}/#not-signed-in={why}", 303)


@router.get("/auth/session")
def tell_how_to_sign_in(door: TheDoor, request: Request) -> dict[str, bool]:
    return {"provider": door.has_console, "signed_in": door.session(request) is not None}


@router.get("/auth/sign-in")
async def go_to_the_provider(door: ConsoleDoor, request: Request, moved: bool = False) -> Response:
    url = door.url(request)
    # The attempt's cookie has to be set by the host that the provider sends the browser back to.
    if not moved and request.headers.get("host") != url.split("/")[2]:
        return RedirectResponse(f"{url}/auth/sign-in?moved=true", 303)

    def begin() -> Response:
        from rag_ingest_dagster.web.signin.provider import Attempt

        attempt = Attempt.new()
        response = RedirectResponse(door.provider.authorization_url(attempt, url + _CALLBACK), 303)
        door.set_cookie(request, response, _attempt_cookie(attempt.state), ".".join(attempt), _ATTEMPT_SECONDS)
        return response

    try:
        return await door.aside(begin)
    except TransientError:
        return _failed(door, request, "provider")


@router.get(_CALLBACK)
async def come_back_from_the_provider(door: ConsoleDoor, request: Request, state: str = "", code: str = "") -> Response:
    kept = (door.cookie(request, _attempt_cookie(state)) or "").split(".")

    def finish() -> Response:
        from rag_ingest_dagster.web.signin.provider import Attempt

        if not code:
            return _failed(door, request, "denied")
        if len(kept) != len(Attempt._fields) or kept[0] != state:
            return _failed(door, request, "expired")
        if not (account := verified(door.provider.redeem(code, Attempt(*kept), door.url(request) + _CALLBACK))):
            return _failed(door, request, "unverified")
        if (visitor := door.visitor(account)).inactive:
            return _failed(door, request, "inactive")
        response = RedirectResponse(f"{door.url(request)}/#signed-in=yes", 303)
        door.begin_session(request, response, visitor)
        return response

    try:
        response = await door.aside(finish)
    except TransientError:
        response = _failed(door, request, "provider")
    door.set_cookie(request, response, _attempt_cookie(state), "", 0)
    return response


@router.post("/auth/sign-out", status_code=204)
def sign_out(door: TheDoor, request: Request, response: Response) -> None:
    door.end_session(request, response)


@router.get(METADATA_PATH)
@router.get(f"{METADATA_PATH}/mcp")
async def describe_the_resource(door: TheDoor, request: Request) -> dict[str, Any]:
    """RFC 9728."""
    if not door.audiences:
        raise Refusal(404, "access tokens need RAG_OIDC_ISSUER, and RAG_PUBLIC_URL or RAG_OIDC_AUDIENCE")
    return {
        "resource": door.url(request) + request["path"].removeprefix(METADATA_PATH),
        "resource_name": "rag-ingest",
        "authorization_servers": [door.settings.oidc_issuer],
        "scopes_supported": SCOPES,
        "bearer_methods_supported": ["header"],
    }
