"""Search."""

from fastapi import APIRouter, Request

from rag_ingest_dagster.domain.text import storable
from rag_ingest_dagster.searching.requests import Filters, SearchRequest
from rag_ingest_dagster.web.routes.given import Caller, refusals
from rag_ingest_dagster.web.searching import search_as
from rag_ingest_dagster.web.shapes import Matches

router = APIRouter(tags=["Search"])

_NAMED_FIELDS = 20
_FIELD_CHARACTERS = 100


@router.post("/rag/search_docs", responses=refusals(400, 413))
def search_documents(asked: SearchRequest, access: Caller, request: Request) -> Matches:
    """Gives a team's best chunks. Non-public ones come only where `filters.visibility` names their visibility."""
    found = search_as(access, asked, request.app.state.metrics)
    found.warnings[:0] = map(_unknown, list(asked.model_extra or ())[:_NAMED_FIELDS])
    return Matches.model_validate(found.to_json())


def _unknown(name: str) -> str:
    advice = "; as a filter it belongs in `filters`" if name in Filters.model_fields else ""
    return f"The field `{storable(name[:_FIELD_CHARACTERS])}` is unknown and has no effect{advice}."
