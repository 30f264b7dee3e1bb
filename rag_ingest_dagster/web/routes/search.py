"""Search."""

from fastapi import APIRouter, Request

from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.domain.visibility import PUBLIC
from rag_ingest_dagster.pipeline.searching import search
from rag_ingest_dagster.retrieval.search import check_request
from rag_ingest_dagster.web.errors import Refusal
from rag_ingest_dagster.web.routes.given import Caller, refusals
from rag_ingest_dagster.web.shapes import Filters, Match, Matches, SearchRequest

router = APIRouter(tags=["Search"])


@router.post("/rag/search_docs", responses=refusals(400, 413))
def search_documents(asked: SearchRequest, access: Caller, request: Request) -> Matches:
    """Gives a team's best chunks. Non-public ones come only where `filters.visibility` names their visibility."""
    settings, filters = access.services.settings, asked.filters or Filters.model_validate({})
    where = SearchFilter(
        access.team(asked.team_id),
        tuple(filters.visibility or [PUBLIC]),
        source_types=tuple(filters.doc_type),
        tags=tuple(filters.tags),
        **filters.model_dump(exclude={"visibility", "doc_type", "tags"}),
    )
    access.require_visibilities(where.visibilities, "filters.visibility")
    if len(where.tags) > settings.max_tags:
        raise Refusal(422, f"filters.tags has more than {settings.max_tags} values (RAG_MAX_TAGS)", "filters.tags")
    try:
        check_request(asked.query, asked.top_k, asked.mode, settings)
    except SetupError as error:
        # Each of its messages begins with the field's name.
        raise Refusal(422, str(error), str(error).split()[0]) from None
    with request.app.state.metrics.search_seconds.labels(asked.mode).time():
        found = search(access.services, asked.query, where, top_k=asked.top_k, mode=asked.mode, expand=asked.expand)
    return Matches(matches=[Match(**match.to_json()) for match in found])
