"""The names in a team's documents."""

from collections.abc import Sequence
from typing import Annotated

from fastapi import APIRouter, Path, Query

from rag_ingest_dagster.domain.documents import Document
from rag_ingest_dagster.searching.entities import entities, entity
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.web import views
from rag_ingest_dagster.web.briefs import in_brief
from rag_ingest_dagster.web.errors import Refusal
from rag_ingest_dagster.web.routes.given import Limit, Reading, TeamQuery, refusals
from rag_ingest_dagster.web.shapes import EntityDetails, EntityDocument, EntityName

router = APIRouter(tags=["Names"])


@router.get("/entities")
def find_names(
    access: Reading,
    team_id: TeamQuery = None,
    q: Annotated[str, Query(description="A part of the name, in any case or form.")] = "",
    limit: Annotated[int, Query(ge=1, le=500)] = 30,
) -> list[EntityName]:
    """The commonest first. Only documents that the token reaches count."""
    found = entities(views.surroundings(access, access.team(team_id)), q, limit)
    return [EntityName(name=each.name, documents=len(each.documents), more=each.more) for each in found]


@router.get("/entities/{name:text}", responses=refusals(404))
def look_at_a_name(
    access: Reading,
    name: Annotated[str, Path(description="In any case or form, percent-encoded.")],
    team_id: TeamQuery = None,
    limit: Limit = 50,
) -> EntityDetails:
    """The documents about it, referring to it and by its user, newest first, and the names that occur with it."""
    if not (found := entity(views.surroundings(access, access.team(team_id)), name)):
        raise Refusal(404, "name: no document has this name", "name")
    return EntityDetails(
        name=found.name,
        documents=len(found.documents),
        more=found.more,
        about=_shown(access.services.ledger, found.about[:limit]),
        referring=_shown(access.services.ledger, found.referring[:limit]),
        written=_shown(access.services.ledger, found.written[:limit]),
        related=[EntityName(name=other, documents=count, more=found.more) for other, count in found.companions(limit)],
        visibilities=sorted({each.visibility for each in (*found.documents, *found.written)}),
    )


def _shown(ledger: Ledger, documents: Sequence[Document]) -> list[EntityDocument]:
    return [EntityDocument(**each) for each in in_brief(ledger, documents)]
