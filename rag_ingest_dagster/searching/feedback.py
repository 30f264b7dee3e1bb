"""Thumbs on results and answers. Each is one file of the lake, with its query; nothing is stored without a thumb.

A query is a user's text. The markers of erasure and retention decide which thumbs stand, in a restored backup too.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from rag_ingest_dagster.domain import erasure
from rag_ingest_dagster.domain.clock import now, to_datetime
from rag_ingest_dagster.domain.documents import Document
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.ids import KINDS, DocumentKey, Kind, fingerprint
from rag_ingest_dagster.domain.text import storable
from rag_ingest_dagster.locks import LockName
from rag_ingest_dagster.searching.evaluation import Asked, LabelledSet, load_beir
from rag_ingest_dagster.searching.messages import UnknownError
from rag_ingest_dagster.searching.options import AskedAt, check_query
from rag_ingest_dagster.searching.requests import Name, Names
from rag_ingest_dagster.settings import Settings
from rag_ingest_dagster.stores.lake import Lake, is_draft
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.reach import Reach

FEEDBACK = "feedback"
"""Its folder in the lake, and its name as a labelled set."""


class FeedbackRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    team_id: Name | None = Field(None, description="By default the token's team.")
    as_user: Name | None = Field(None, description="Whose thumb it is.")
    query: str = Field(description="The search's query, or the answer's `query`.")
    source_id: Annotated[Names, Field(max_length=200)] = Field(description="A result's id, or an answer's citations'.")
    kind: Kind | None = Field(None, description="Needed where documents of several kinds have this id.")
    useful: bool
    asked_at: AskedAt | None = Field(None, description="As the search was given it.")


@dataclass(frozen=True)
class Thumb:
    team_id: str
    user_id: str | None
    query: str
    useful: bool
    sources: list[tuple[Kind, str, str | None]]
    """Each one's kind, id and channel."""
    given_at: int
    asked_at: str

    @property
    def keys(self) -> list[DocumentKey]:
        return [DocumentKey(self.team_id, kind, source_id) for kind, source_id, _ in self.sources]

    @property
    def subjects(self) -> set[str]:
        """It goes with its team, its user and its time, and with any of its documents or their channels."""
        team, places = self.team_id, {None, *(channel_id for *_, channel_id in self.sources)}
        return {
            erasure.team_subject(team),
            *([erasure.user_subject(team, self.user_id)] if self.user_id else []),
            *(erasure.scope_subject(team, place, user) for place in places for user in (None, self.user_id)),
            *(erasure.expiry_subject(team, place) for place in places),
            *(erasure.document_subject(key.id) for key in self.keys),
        }


def give_thumb(ledger: Ledger, lake: Lake, settings: Settings, reach: Reach, asked: FeedbackRequest, by: str) -> None:
    """It replaces the same giver's on the same query and sources. `by` tells givers apart that are no users."""
    check_query(asked.query, settings)
    team_id, user_id, query = reach.reader.team_id, reach.reader.user_id, " ".join(storable(asked.query).split())
    keys = [
        DocumentKey(team_id, kind, name) for name in asked.source_id for kind in KINDS if asked.kind in (None, kind)
    ]
    # So that an erasure's markers come either before the check or after the thumb's time.
    with ledger.lock(LockName.CAPTURE):
        states = reach.readable(_states(ledger, keys))
        if {each.key.source_id for each in states} != set(asked.source_id):
            raise UnknownError("source_id names no document that you can read")
        sources = sorted((each.key.kind, each.key.source_id, each.channel_id) for each in states)
        asked_at = (asked.asked_at or to_datetime(now())).isoformat()
        thumb = Thumb(team_id, user_id, query, asked.useful, sources, now(), asked_at)
        name = fingerprint(user_id, None if user_id else by, query.casefold(), [each[:2] for each in sources])
        lake.put(f"{_folder(team_id)}/{name}.json", asdict(thumb))


def _states(ledger: Ledger, keys: Sequence[DocumentKey]) -> list[Document]:
    return [record.state for record in ledger.documents.get({key.id for key in keys}).values() if record.state]


def _folder(team_id: str) -> str:
    return f"{FEEDBACK}/{fingerprint(team_id)}"


def _standing(ledger: Ledger, lake: Lake, path: str) -> Thumb | None:
    if is_draft(path) or not (record := lake.get_sound(path)):
        return None
    thumb = Thumb(**record)
    return (
        None
        if any(thumb.given_at <= each.until for each in ledger.erasures.markers(thumb.subjects).values())
        else thumb
    )


def thumbs_of(ledger: Ledger, lake: Lake, team_id: str) -> list[Thumb]:
    return [thumb for path in lake.paths(_folder(team_id)) if (thumb := _standing(ledger, lake, path))]


def remove_erased_thumbs(ledger: Ledger, lake: Lake) -> int:
    """Also drafts and damaged files, of which nobody can tell whose they are. Gives the number removed."""
    removed = 0
    with ledger.lock(LockName.ERASE):
        for path in [path for path in lake.paths(FEEDBACK) if not _standing(ledger, lake, path)]:
            # The thumb may have been given again since.
            with ledger.lock(LockName.CAPTURE):
                if not _standing(ledger, lake, path):
                    lake.delete(path)
                    removed += 1
    return removed


def labelled_set(ledger: Ledger, lake: Lake, name: Path | str, team_id: str, split: str = "test") -> LabelledSet:
    """That of a folder in BEIR's layout, or for the name `feedback` the team's thumbs."""
    if str(name) != FEEDBACK or Path(name).is_dir():
        return load_beir(name, split)
    thumbs = sorted(thumbs_of(ledger, lake, team_id), key=lambda each: each.given_at)
    found = ledger.standing.of(_states(ledger, [key for thumb in thumbs for key in thumb.keys]))
    labels = {each.key: each.visibility for each in found}
    asked: dict[str, Thumb] = {}
    votes: dict[str, Counter[DocumentKey]] = defaultdict(Counter)
    for thumb in thumbs:
        asked.setdefault(query := thumb.query.casefold(), thumb)
        votes[query].update({key: 1 if thumb.useful else -1 for key in thumb.keys if key in labels})
    useful = {query: list(+counted) for query, counted in votes.items() if +counted}
    if not useful:
        raise SetupError(f"nobody in the team {team_id} has marked a result as useful, so there is nothing to score")
    return LabelledSet(
        None,
        {query: asked[query].query for query in useful},
        {query: {key.source_id: 1 for key in keys} for query, keys in useful.items()},
        asked={
            asked[query].query: Asked(asked[query].asked_at, frozenset(labels[key] for key in keys))
            for query, keys in useful.items()
        },
        disliked=[each.query for query, each in asked.items() if query not in useful and not each.useful],
    )
