"""What a route can ask to be given."""

from typing import Annotated, Any

from fastapi import Depends, Path, Query, Request
from fastapi.security import HTTPBearer
from starlette.convertors import PathConvertor, register_url_convertor

from rag_ingest_dagster.domain.ids import Kind
from rag_ingest_dagster.stores.ledger.documents import Record
from rag_ingest_dagster.web.access import Access
from rag_ingest_dagster.web.shapes import Name, Problem
from rag_ingest_dagster.web.worker import Worker


class _AnyText(PathConvertor):
    """The stock `path` stops at a newline, and would take an id that ends in one for the id without it."""

    regex = "(?s:.+)"


register_url_convertor("text", _AnyText())

_MEANINGS = {
    400: "The body cannot be read.",
    401: "There is no token, or it is unknown or revoked.",
    403: "The token does not reach this team, visibility or route.",
    404: "There is no such thing that this token may know of.",
    409: "Documents of several kinds have this id.",
    413: "The body is over its limit.",
    422: "A field is wrong.",
    503: "A store is down; try again.",
}


def refusals(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": Problem, "description": _MEANINGS[status]} for status in statuses}


# The gate has checked the token. The scheme is named here for the OpenAPI document.
async def _access(request: Request, _: Annotated[object, Depends(HTTPBearer(auto_error=False))]) -> Access:
    return Access(request.app.state.services, request.state.token)


Caller = Annotated[Access, Depends(_access)]
TeamQuery = Annotated[Name | None, Query(description="By default the token's team.")]


async def _admin(access: Caller) -> Access:
    access.require_admin()
    return access


async def _worker(request: Request) -> Worker:
    return request.app.state.worker


def _document(
    access: Caller,
    source_id: Annotated[Name, Path(alias="id", description="The source id, percent-encoded.")],
    team_id: TeamQuery = None,
    kind: Annotated[Kind | None, Query(description="Needed where documents of several kinds have this id.")] = None,
) -> Record:
    return access.document(source_id, team_id, kind)


Admin = Annotated[Access, Depends(_admin)]
Background = Annotated[Worker, Depends(_worker)]
NamedDocument = Annotated[Record, Depends(_document)]
