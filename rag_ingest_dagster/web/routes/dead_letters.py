"""For an admin: refused events and Failed documents."""

from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Path, Query
from pydantic import AfterValidator, BaseModel, Field

from rag_ingest_dagster.domain.ids import Kind
from rag_ingest_dagster.domain.text import storable
from rag_ingest_dagster.health import dead_letters as reports
from rag_ingest_dagster.searching.requests import Name
from rag_ingest_dagster.stores.ledger.dead_letters import Letter
from rag_ingest_dagster.upkeep import dead_letters as handling
from rag_ingest_dagster.web.errors import Refusal
from rag_ingest_dagster.web.routes.given import Admin, Background, Offset, refusals

router = APIRouter()

LetterKind = Kind | Literal["event"]
OfTeam = Annotated[Name | None, Query(description="Needed where Failed documents of several teams have this id.")]
OfKind = Annotated[LetterKind | None, Query(description="Needed where dead letters of several kinds have this id.")]
Cause = Annotated[
    Annotated[str, AfterValidator(storable)] | None, Query(description="Only those with this cause, spelt as listed.")
]
Dismissed = Annotated[bool, Query(description="The dismissed ones, in place of the rest.")]


class DeadLetter(BaseModel):
    id: str = Field(description="An event's receipt, or a Failed document's source id.")
    reason: str | None
    cause: str = Field(description="The reason without its sizes and positions.")
    kind: LetterKind
    team_id: str | None
    event_id: str | None
    event_type: str | None
    captured_at: str
    dismissed: bool


class OpenedLetter(DeadLetter):
    size: int = Field(description="Of the event, in bytes. For a Failed document it is its newest event.")
    line: int | None = Field(description="Of the fault, if one place is at fault.")
    column: int | None
    before: str = Field(description="The event's text before the fault. A byte that is not UTF-8 is spelt `\\xff`.")
    fault: str
    after: str
    left_out_before: int = Field(description="Characters. Each of the three parts has 10,000 at most.")
    left_out_after: int


class CauseCount(BaseModel):
    cause: str
    count: int


class Handled(BaseModel):
    count: int


class Outcomes(BaseModel):
    failed: int = Field(description="How many have failed again.")
    waiting: list[str] = Field(description="The documents that are yet to be tried, for `/dead-letters/outcomes`.")


class Retried(Handled, Outcomes):
    pass


class Awaited(BaseModel):
    waiting: list[Name] = Field(max_length=1000, description="As a retry gave them.")


def _chosen(
    access: Admin,
    name: Annotated[Name | None, Query(alias="id", description="Only this one.")] = None,
    team_id: OfTeam = None,
    kind: OfKind = None,
    cause: Cause = None,
    dismissed: Dismissed = False,
) -> list[Letter] | None:
    """None where the request narrows nothing."""
    if name is not None and cause is not None:
        raise Refusal(422, "cause: give an id or a cause, not both", "cause")
    if name is not None:
        return [reports.find_letter(access.services.ledger, name, team_id, kind)]
    if team_id or kind:
        raise Refusal(422, "id: team_id and kind only tell apart the dead letters of one id", "id")
    if cause is None and not dismissed:
        return None
    return reports.newest_letters(access.services.ledger, cause, dismissed=dismissed)


Chosen = Annotated[list[Letter] | None, Depends(_chosen)]


@router.get("/dead-letters")
def list_dead_letters(
    access: Admin,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 200,
    offset: Offset = 0,
    cause: Cause = None,
    dismissed: Dismissed = False,
) -> list[DeadLetter]:
    """For an admin: events that could not be understood, and Failed documents. Newest first."""
    letters = reports.newest_letters(access.services.ledger, cause, dismissed=dismissed, limit=limit, offset=offset)
    return [DeadLetter(**reports.describe_letter(letter)) for letter in letters]


@router.get("/dead-letter-causes")
def count_dead_letters_by_cause(access: Admin, dismissed: Dismissed = False) -> list[CauseCount]:
    """For an admin: the commonest first."""
    return [CauseCount(**group) for group in reports.count_causes(access.services.ledger, dismissed=dismissed)]


@router.get("/dead-letters/{id:text}", responses=refusals(404, 409))
def read_a_dead_letter(
    access: Admin, name: Annotated[Name, Path(alias="id")], team_id: OfTeam = None, kind: OfKind = None
) -> OpenedLetter:
    """For an admin: its bytes as text, parted at the fault. The access log records the reading."""
    letter = reports.find_letter(access.services.ledger, name, team_id, kind)
    body = reports.read_bytes(access.services.ledger, access.services.lake, letter, access.actor)
    return OpenedLetter(**reports.describe_letter(letter), **reports.excerpt(letter, body))


@router.post("/dead-letters/retry", status_code=202, responses=refusals(404, 409))
def retry_dead_letters(access: Admin, chosen: Chosen, worker: Background) -> Retried:
    """For an admin: reads one, a group, or all that are not dismissed again, with today's code and limits."""
    letters = reports.newest_letters(access.services.ledger) if chosen is None else chosen
    handling.retry(access.services, letters, access.actor)
    worker.wake()
    ledger, documents = access.services.ledger, [each.document for each in letters if each.document]
    failed, waiting = reports.outcomes(ledger, documents)
    return Retried(count=len(letters), failed=failed + reports.count_refused_again(ledger, letters), waiting=waiting)


@router.post("/dead-letters/outcomes", responses=refusals(400, 413))
def tell_how_a_retry_went(access: Admin, asked: Awaited) -> Outcomes:
    """For an admin: of the documents that a retry left waiting. It changes nothing."""
    failed, waiting = reports.outcomes(access.services.ledger, asked.waiting)
    return Outcomes(failed=failed, waiting=waiting)


@router.post("/dead-letters/dismiss", responses=refusals(404, 409))
def dismiss_dead_letters(
    access: Admin, chosen: Chosen, everything: Annotated[bool, Query(alias="all", description="Every one.")] = False
) -> Handled:
    """For an admin: sets one or a group aside. Their bytes stay in the lake, and a retry brings them back."""
    if everything != (chosen is None):
        raise Refusal(422, "id: give one of id, cause and all=true", "id")
    letters = reports.newest_letters(access.services.ledger) if chosen is None else chosen
    return Handled(count=handling.dismiss(access.services.ledger, access.services.lake, letters, access.actor))
