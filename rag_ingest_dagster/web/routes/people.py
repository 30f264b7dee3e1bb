"""The people whom a caller may know of, and whether the caller may still read what it was given."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from rag_ingest_dagster.domain.ids import KINDS, DocumentKey, fingerprint
from rag_ingest_dagster.domain.users import name_words
from rag_ingest_dagster.domain.visibility import CONFIDENTIAL
from rag_ingest_dagster.searching.requests import Name
from rag_ingest_dagster.stores.ledger.directory import Directory
from rag_ingest_dagster.stores.ledger.roster import Listed, roster
from rag_ingest_dagster.web.errors import Refusal
from rag_ingest_dagster.web.routes.given import Limit, Offset, Reading, TeamQuery, refusals
from rag_ingest_dagster.web.searching import reach_of

router = APIRouter(tags=["Conversations"])

_Ids = Annotated[list[Name] | None, Query(max_length=500, description="Repeat it for each id.")]


class Person(BaseModel):
    user_id: str
    name: str | None
    documents: int = Field(description="How many of theirs the caller may read, messages included.")


class People(BaseModel):
    people: list[Person] = Field(description="In the order of their names.")
    total: int


class Readable(BaseModel):
    readable: dict[str, list[str]] = Field(
        description="By `message`, `doc`, `media` and `channel`, those that still are."
    )
    reach: str = Field(description="Changes when the caller joins or leaves a private channel, or is restricted.")


@router.get("/people", responses=refusals(404))
def list_people(
    access: Reading,
    team_id: TeamQuery = None,
    q: Annotated[str, Query(max_length=1024, description="Beginnings of the words of a name.")] = "",
    channel: Annotated[Name | None, Query(description="Give the members of the channel of this id or name.")] = None,
    user_id: _Ids = None,
    limit: Limit = 100,
    offset: Offset = 0,
) -> People:
    """Those who wrote something that the caller may read, or a channel's members."""
    database, reach = access.services.ledger.database, reach_of(access, team_id)
    if channel and not (ids := Directory(database, reach).channels([channel])[channel]):
        raise Refusal(404, "channel is not the id or name of one that you can read", "channel")
    beginnings = set(name_words(q))

    def fits(person: Listed) -> bool:
        words = name_words(" ".join([person.name or person.user_id, *person.other_names]))
        named = all(any(word.startswith(each) for word in words) for each in beginnings)
        return person.user_id in user_id if user_id else named or person.user_id == q

    found = filter(fits, roster(database, reach, min(ids) if channel else None))
    ordered = sorted(found, key=lambda each: (name_words(each.name or each.user_id), each.user_id))
    return People(people=[Person(**each._asdict()) for each in ordered[offset : offset + limit]], total=len(ordered))


@router.get("/readable")
def check_what_is_shown(
    access: Reading,
    team_id: TeamQuery = None,
    message: _Ids = None,
    doc: _Ids = None,
    media: _Ids = None,
    channel: _Ids = None,
) -> Readable:
    """Which of these the caller may read now. An open page asks, so that it drops text that was taken away."""
    ledger, reach, team = access.services.ledger, reach_of(access, team_id), access.team(team_id)
    given = {"message": message, "doc": doc, "media": media}
    records = ledger.documents.get(DocumentKey(team, kind, name).id for kind in KINDS for name in given[kind] or ())
    states = access.readable(team, [each.state for each in records.values() if each.state])
    keys = sorted(each.key for each in states if each.visibility != CONFIDENTIAL)
    readable: dict[str, list[str]] = {kind: [key.source_id for key in keys if key.kind == kind] for kind in KINDS}
    known, opened = reach.channels(channel or ()), reach.open_among(channel or ())
    readable["channel"] = [name for name in channel or () if name in opened and not known[name].deleted]
    restrictions = ledger.users.restrictions(team, access.user_id) if access.user_id else ()
    return Readable(readable=readable, reach=fingerprint(sorted(reach.joined), sorted(restrictions)))
