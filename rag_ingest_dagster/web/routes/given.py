"""What a route can ask to be given."""

from dataclasses import replace
from typing import Annotated, Any

from fastapi import Depends, Path, Query, Request
from fastapi.security import HTTPBearer
from pydantic import AfterValidator
from starlette.convertors import PathConvertor, register_url_convertor

from rag_ingest_dagster.domain.ids import Kind
from rag_ingest_dagster.domain.text import storable
from rag_ingest_dagster.engine.worker import Worker
from rag_ingest_dagster.searching.requests import Name, Visibility
from rag_ingest_dagster.stores.ledger.documents import Record
from rag_ingest_dagster.web.access import Access
from rag_ingest_dagster.web.errors import Refusal
from rag_ingest_dagster.web.shapes import Problem


class _AnyText(PathConvertor):
    """The stock `path` stops at a newline, and would take an id that ends in one for the id without it."""

    regex = "(?s:.+)"


register_url_convertor("text", _AnyText())

_MEANINGS = {
    400: "The body cannot be read.",
    401: "There is no token, or it is unknown, revoked or expired.",
    403: "The token does not reach this team, visibility or route, or it is read-only.",
    404: "There is no such thing that this token may know of.",
    409: "Documents of several kinds have this id.",
    413: "The body is over its limit.",
    422: "A field is wrong.",
    429: "The team has too much under way. Send it again after `Retry-After`.",
    503: "A store is down, or does not answer in time; try again.",
}


def refusals(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": Problem, "description": _MEANINGS[status]} for status in statuses}


# The gate has checked the token. The scheme is named here for the OpenAPI document.
async def _access(request: Request, _: Annotated[object, Depends(HTTPBearer(auto_error=False))]) -> Access:
    token = request.state.token
    access = Access(request.app.state.services, token, token.user_id, visitor=request.state.visitor)
    # Read here, so that no route can drop it and answer with more.
    named = set(request.query_params.getlist("as_user"))
    if len(named) > 1 or not all(each.strip() and storable(each) == each for each in named):
        raise Refusal(422, "as_user: give one user's id", "as_user")
    return access.for_user(next(iter(named), None))


Caller = Annotated[Access, Depends(_access)]


async def _naming(
    access: Caller,
    _: Annotated[Name | None, Query(alias="as_user", description="Answer with what this user may read.")] = None,
    visibility: Annotated[
        list[Visibility] | None, Query(description="With `as_user`, those that count. By default public.")
    ] = None,
) -> Access:
    access.require_visibilities(visibility or ())
    return replace(access, named=tuple(visibility or ()))


Naming = Annotated[Access, Depends(_naming)]


async def _reading(access: Naming) -> Access:
    if access.named and access.user_id is None:
        raise Refusal(422, "visibility: it needs as_user", "visibility")
    return access


Reading = Annotated[Access, Depends(_reading)]
Limit = Annotated[int, Query(ge=1, le=1000)]
Offset = Annotated[int, Query(ge=0, lt=2**31)]
NamePart = Annotated[
    str,
    Query(max_length=1024, description="Parts of the id or title, in any order, whatever their case and accents."),
    AfterValidator(lambda part: storable(part).strip()),
]
Kinds = Annotated[list[Kind] | None, Query(description="Only these. Repeat it.")]
TeamQuery = Annotated[Name | None, Query(description="By default the token's team.")]


async def _admin(access: Caller) -> Access:
    access.require_admin()
    if access.user_id is not None:
        raise Refusal(
            422, "as_user: this route tells of the whole installation, and cannot answer for a user", "as_user"
        )
    return access


async def _worker(request: Request) -> Worker:
    return request.app.state.worker


async def _body(request: Request) -> bytes:
    """The gate has read it, and has refused one that was cut short."""
    return await request.body()


def _document(
    access: Reading,
    source_id: Annotated[Name, Path(alias="id", description="The source id, percent-encoded.")],
    team_id: TeamQuery = None,
    kind: Annotated[Kind | None, Query(description="Needed where documents of several kinds have this id.")] = None,
) -> Record:
    return access.document(source_id, team_id, kind)


RawBody = Annotated[bytes, Depends(_body)]
Admin = Annotated[Access, Depends(_admin)]
Background = Annotated[Worker, Depends(_worker)]
NamedDocument = Annotated[Record, Depends(_document)]
