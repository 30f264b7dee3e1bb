"""For an admin: tokens and the access log."""

from typing import Annotated, Any

from fastapi import APIRouter, Path
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.health.access_log import read_access_log
from rag_ingest_dagster.health.tokens import NotAnIdError, describe_token, warnings_for
from rag_ingest_dagster.searching.requests import Name, Names
from rag_ingest_dagster.stores.ledger.tokens import MAX_DAYS, MAX_NAME_CHARACTERS, drafted
from rag_ingest_dagster.web.errors import Refusal
from rag_ingest_dagster.web.routes.given import Admin, Limit, Offset, refusals

router = APIRouter(tags=["Access"])


def _one_line(name: str) -> str:
    if not name.strip() or not name.isprintable():
        raise ValueError("it must be one line of text")
    return name


class TokenRequest(BaseModel):
    # A misspelt `read_only` must not quietly give a token that writes.
    model_config = ConfigDict(extra="forbid")

    name: Annotated[str, AfterValidator(_one_line)] | None = Field(
        None, max_length=MAX_NAME_CHARACTERS, description="Who or what it is for."
    )
    team_id: Name = Field(description="An admin's token is issued only on the command line.")
    visibilities: Names = Field([], description="Each one that it reaches. By default public.")
    read_only: bool = Field(False, strict=True)
    user_id: Name | None = Field(None, description="Fixes `as_user`, and makes the token read-only.")
    expires_days: float | None = Field(None, gt=0, le=MAX_DAYS, strict=True)


class TokenState(BaseModel):
    id: str
    name: str | None
    admin: bool
    team_id: str | None
    visibilities: list[str]
    read_only: bool
    user_id: str | None
    user_name: str | None
    sees: str = Field(description="What it reads, in words.")
    created_at: str
    expires_at: str | None
    revoked_at: str | None


class TokenCheck(BaseModel):
    sees: str
    warnings: list[str] = Field(description="What may be a slip, such as a team or a user of which nothing is known.")


class IssuedToken(TokenState, TokenCheck):
    token: str = Field(description="The secret, which is given this once.")


class AccessEntry(BaseModel):
    time: str
    actor: str = Field(description="Such as `token:ID`, `admin:ADDRESS`, `cli:LOGIN`, `nats` or `housekeeping`.")
    actor_name: str | None = Field(description="That token's name.")
    action: str
    details: dict[str, Any]


@router.post("/tokens/check", responses=refusals(400, 413))
def check_a_token_before_issuing_it(asked: TokenRequest, access: Admin) -> TokenCheck:
    """For an admin: what `POST /tokens` would refuse or warn of. It issues nothing."""
    ledger = access.services.ledger
    try:
        token = drafted(**asked.model_dump())
        return TokenCheck(sees=describe_token(ledger, token)["sees"], warnings=warnings_for(ledger, token))
    except SetupError as error:
        field = "user_id" if isinstance(error, NotAnIdError) else "visibilities"
        raise Refusal(422, f"{field}: {error}", field) from None


@router.post("/tokens", status_code=201, responses=refusals(400, 413))
def issue_a_token(asked: TokenRequest, access: Admin) -> IssuedToken:
    """For an admin."""
    ledger, checked = access.services.ledger, check_a_token_before_issuing_it(asked, access)
    token, secret = ledger.tokens.issue(**asked.model_dump(), actor=access.actor)
    return IssuedToken(**describe_token(ledger, token), warnings=checked.warnings, token=secret)


@router.get("/tokens")
def list_tokens(access: Admin) -> list[TokenState]:
    """For an admin: oldest first, revoked and expired ones too."""
    ledger = access.services.ledger
    return [TokenState(**describe_token(ledger, token)) for token in ledger.tokens.all()]


@router.delete("/tokens/{id:text}", responses=refusals(404))
def revoke_a_token(token_id: Annotated[Name, Path(alias="id")], access: Admin) -> TokenState:
    """For an admin. It holds from the token's next request on."""
    if not (token := access.services.ledger.tokens.revoke(token_id, access.actor)):
        raise Refusal(404, "id: there is no such token", "id")
    return TokenState(**describe_token(access.services.ledger, token))


@router.get("/access-log")
def read_the_access_log(access: Admin, limit: Limit = 200, offset: Offset = 0) -> list[AccessEntry]:
    """For an admin: who changed access, erased, or looked after the index. Newest first."""
    services = access.services
    entries = read_access_log(services.ledger, services.lake, services.settings, limit, offset)
    return [AccessEntry(**entry) for entry in entries]
