"""For an admin: tokens and the access log."""

from typing import Annotated, Any

from fastapi import APIRouter, Path
from pydantic import BaseModel, ConfigDict, Field

from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.searching.requests import Name, Names
from rag_ingest_dagster.stores.ledger.tokens import MAX_DAYS
from rag_ingest_dagster.web.errors import Refusal
from rag_ingest_dagster.web.routes.given import Admin, Limit, Offset, refusals

router = APIRouter(tags=["Access"])


class TokenRequest(BaseModel):
    # A misspelt `read_only` must not quietly give a token that writes.
    model_config = ConfigDict(extra="forbid")

    team_id: Name = Field(description="An admin's token is issued only on the command line.")
    visibilities: Names = Field([], description="Each one that it reaches. By default public.")
    read_only: bool = Field(False, strict=True)
    user_id: Name | None = Field(None, description="Fixes `as_user`, and makes the token read-only.")
    expires_days: float | None = Field(None, gt=0, le=MAX_DAYS, strict=True)


class TokenState(BaseModel):
    id: str
    admin: bool
    team_id: str | None
    visibilities: list[str]
    read_only: bool
    user_id: str | None
    created_at: str
    expires_at: str | None
    revoked_at: str | None


class IssuedToken(TokenState):
    token: str = Field(description="The secret, which is given this once.")


class AccessEntry(BaseModel):
    time: str
    actor: str = Field(description="`token:ID`, `cli:LOGIN`, `housekeeping`, `dev` or `python`.")
    action: str
    details: dict[str, Any]


@router.post("/tokens", status_code=201, responses=refusals(400, 413))
def issue_a_token(asked: TokenRequest, access: Admin) -> IssuedToken:
    """For an admin."""
    try:
        token, secret = access.services.ledger.tokens.issue(**asked.model_dump(), actor=access.actor)
    except SetupError as error:
        raise Refusal(422, f"visibilities: {error}", "visibilities") from None
    return IssuedToken(**token.to_json(), token=secret)


@router.get("/tokens")
def list_tokens(access: Admin) -> list[TokenState]:
    """For an admin: oldest first, revoked and expired ones too."""
    return [TokenState(**token.to_json()) for token in access.services.ledger.tokens.all()]


@router.delete("/tokens/{id:text}", responses=refusals(404))
def revoke_a_token(token_id: Annotated[Name, Path(alias="id")], access: Admin) -> TokenState:
    """For an admin. It holds from the token's next request on."""
    if not (token := access.services.ledger.tokens.revoke(token_id, access.actor)):
        raise Refusal(404, "id: there is no such token", "id")
    return TokenState(**token.to_json())


@router.get("/access-log")
def read_the_access_log(access: Admin, limit: Limit = 200, offset: Offset = 0) -> list[AccessEntry]:
    """For an admin: who changed access, erased, or looked after the index. Newest first."""
    return [AccessEntry(**entry) for entry in access.services.ledger.access_log.newest(limit, offset)]
