"""The names in a team's documents."""

from collections.abc import Sequence
from typing import Annotated

from fastapi import APIRouter, Path, Query

from rag_ingest_dagster.domain.clock import to_iso
from rag_ingest_dagster.domain.documents import Document
from rag_ingest_dagster.domain.visibility import CONFIDENTIAL
from rag_ingest_dagster.searching.entities import entities, entity
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.web import views
from rag_ingest_dagster.web.errors import Refusal
from rag_ingest_dagster.web.routes.given import Limit, Reading, TeamQuery, refusals
from rag_ingest_dagster.web.shapes import EntityDetails, EntityDocument, EntityName

router = APIRouter(tags=["Names"])

_EXCERPT_CHARACTERS = 140


@router.get("/entities")
def find_names(
    access: Reading,
    team_id: TeamQuery = None,
    q: Annotated[str, Query(description="A part of the name, in any case or form.")] = "",
    limit: Annotated[int, Query(ge=1, le=100)] = 30,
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
    )


def _shown(ledger: Ledger, documents: Sequence[Document]) -> list[EntityDocument]:
    openings = _openings(ledger, [each for each in documents if not each.title and each.visibility != CONFIDENTIAL])
    channels = ledger.channels.names({(each.key.team_id, each.channel_id) for each in documents if each.channel_id})
    return [
        EntityDocument(
            source_id=each.key.source_id,
            kind=each.key.kind,
            title=each.title,
            excerpt=openings.get(each.key.id),
            author_name=each.author_name,
            channel_name=channels.get((each.key.team_id, each.channel_id)),
            visibility=each.visibility,
            sent_at=to_iso(each.sent_at),
        )
        for each in documents
    ]


def _openings(ledger: Ledger, documents: Sequence[Document]) -> dict[str, str]:
    with ledger.snapshot():
        if not (live := ledger.generations.live()):
            return {}
        cuts = ledger.passages.cuts(live.name, (each.key.id for each in documents))
        # Passages of an earlier version may have had a narrower label than the document has now.
        current = [each.key.id for each in documents if (cut := cuts.get(each.key.id)) and cut.basis == each.basis]
        firsts = ledger.passages.of_documents(live.name, current, range(1))
    texts = {name: " ".join(passages[0].text.split()) for name, passages in firsts.items()}
    return {name: text[:_EXCERPT_CHARACTERS] + "…" * (len(text) > _EXCERPT_CHARACTERS) for name, text in texts.items()}
