"""The ledger's last word on a row of an index, or on a folded state: whether it may answer now, and under which labels.

A document that is settled at the row's version has its answer in its own row of the ledger. Any other is judged from
its versions, by the fold's rules, so a removal holds from its capture and waits for no worker.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import select

from rag_ingest_dagster.domain.chunks import IngestChunk
from rag_ingest_dagster.domain.clock import to_micros
from rag_ingest_dagster.domain.documents import Document
from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.domain.fold import History, as_stated, resolve, timeline
from rag_ingest_dagster.domain.records import changed
from rag_ingest_dagster.domain.versions import Version
from rag_ingest_dagster.domain.visibility import CONFIDENTIAL, narrower
from rag_ingest_dagster.domain.work import FOLD, WITHDRAW
from rag_ingest_dagster.stores.ledger.channels import Channels
from rag_ingest_dagster.stores.ledger.database import Database, batched
from rag_ingest_dagster.stores.ledger.documents import Documents, Record, is_marked, with_id
from rag_ingest_dagster.stores.ledger.facts import Fact, PartWithFacts
from rag_ingest_dagster.stores.ledger.lists import is_listed
from rag_ingest_dagster.stores.ledger.schema import documents, work
from rag_ingest_dagster.stores.ledger.versions import Versions

Text = TypeVar("Text", IngestChunk, Document)

REBUILDING = Fact[bool]("rebuilding", False)
"""The fact that the ledger lacks what the lake holds, which may be removals: it is new, or an older copy."""
# With more removals waiting in one team, its lists leave them all out, rather than judge each.
_MOST_JUDGED = 1000

_BRIEFS = select(
    documents.c.id,
    documents.c.state["created_at"].as_string(),
    documents.c.visibility,
    documents.c.channel_id,
    is_marked([FOLD, WITHDRAW]),
).where(is_listed(documents.c.id, "ids"))
_WITHDRAWING = select(work.c.document).where(work.c.target == WITHDRAW)


class _Verdict(NamedTuple):
    answers: bool
    visibility: str
    channel_id: str | None


_UNKNOWN = _Verdict(False, CONFIDENTIAL, None)
_Written = tuple[str, int]
"""A document's id, and the time of the version that a row or a state was made from."""


def _written(text: IngestChunk | Document) -> _Written:
    return text.key.id, text.created_at if isinstance(text, Document) else to_micros(text.created_at)


class Standing(PartWithFacts):
    """Each call reads the ledger anew, a fixed number of times however many it is asked about."""

    def __init__(self, database: Database, versions: Versions, channels: Channels) -> None:
        super().__init__(database)
        self._documents, self._versions, self._channels = Documents(database), versions, channels

    def of(self, texts: Sequence[Text]) -> list[Text]:
        """Those that nothing has taken away, each under the labels that it is about to have."""
        return [text for text, verdict in self._judged(texts) if verdict.answers]

    def records(self, records: Iterable[Record]) -> list[Record]:
        """As they will be once the removals that wait are done."""
        records = list(records)
        judged = {each.key: (each, said) for each, said in self._judged([r.state for r in records if r.state])}

        def as_judged(record: Record) -> Record:
            state, verdict = judged[record.key]
            labels = {"visibility": state.visibility, "channel_id": state.channel_id}
            return changed(record, state=state if verdict.answers else None, **labels)

        return [as_judged(record) if record.state else record for record in records]

    def without(self, team_id: str, unfit: Callable[[Sequence[Record]], Iterable[Record]]) -> Any:
        """A condition on documents. Of those whose removal waits, it leaves out the ones that `unfit` picks."""
        waiting = _WITHDRAWING.where(work.c.team_id == team_id)
        ids = self._db.values(waiting.limit(_MOST_JUDGED + 1))
        if len(ids) > _MOST_JUDGED:
            return ~with_id(waiting)
        return ~with_id([each.key.id for each in unfit(self.records(self._documents.get(ids).values()))])

    def with_text(self, team_id: str) -> Any:
        """A condition on documents: no waiting removal takes away the title and tags that are stored."""
        return self.without(team_id, lambda found: [r for r in found if not r.state or r.visibility == CONFIDENTIAL])

    def _judged(self, texts: Sequence[Text]) -> list[tuple[Text, _Verdict]]:
        written = [_written(text) for text in texts]
        verdicts = self._verdicts(set(written))
        judged = [(text, verdicts.get(each, _UNKNOWN)) for text, each in zip(texts, written, strict=True)]
        moves = {
            (text.key.team_id, channel_id)
            for text, verdict in judged
            if text.channel_id != verdict.channel_id
            for channel_id in (text.channel_id, verdict.channel_id)
            if channel_id
        }
        private = {place for place, channel in self._channels.get(moves).items() if channel.private}
        return [(_within(text, verdict, private), verdict) for text, verdict in judged]

    def _verdicts(self, wanted: Collection[_Written]) -> dict[_Written, _Verdict]:
        """Has none for a document that the ledger does not know."""
        if bool(wanted) and self._facts.get(REBUILDING):
            raise TransientError("what may be read is not known until `rag-ingest rebuild` has read the lake")
        settled, known = {}, set()
        for rows in self._db.glance(_BRIEFS, [{"ids": batch} for batch in batched({name for name, _ in wanted})]):
            for name, time, visibility, channel_id, marked in rows:
                if time is not None and not marked:
                    settled[name, int(time)] = _Verdict(True, visibility, channel_id)
                if time is not None or marked:
                    known.add(name)
        if not (doubtful := [each for each in wanted if each not in settled and each[0] in known]):
            return settled
        ids = list({name for name, _ in doubtful})
        with self._db.snapshot():
            histories, records = self._versions.histories(ids), self._documents.get(ids)
        return settled | {
            (name, time): _from_versions(histories[name], time, records[name].state)
            for name, time in doubtful
            if name in records
        }


def _from_versions(history: History, time: int, state: Document | None) -> _Verdict:
    """The version of that time serves as if every newer one had failed, so each of those can only narrow it."""
    # A file that was written again with the same text keeps the time of the version before.
    digest = state.digest if state and state.created_at == time else None

    def is_it(version: Version, _: object = None) -> bool:
        return version.shown_at == time or version.digest == digest

    resolution = resolve(history, is_it)
    labels, channel_id = resolution.labels, resolution.labels.channel_id
    # Events with no time of their own share one, so text from before such a removal looks like text from after it.
    tied = any(
        each.shown_at == time and (each.effect == "delete" or each.indexed is False) for each in timeline(history)
    )
    if history.channels and history.channel(newest := as_stated(history).labels.channel_id).private:
        channel_id = newest
    # The fold has bounds beside the versions, such as a mapping that is being changed.
    visibility = narrower(labels.visibility, state.visibility) if state else labels.visibility
    return _Verdict(bool(resolution.serving and labels.indexed and not tied), visibility, channel_id)


def as_it_stands(state: Document, history: History) -> Document | None:
    """The same word on one state, from versions that the caller has read. None if it may not answer."""
    verdict = _from_versions(history, state.created_at, state)
    private = {(state.key.team_id, name) for name, channel in history.channels.items() if channel.private}
    return _within(state, verdict, private) if verdict.answers else None


def _within(text: Text, verdict: _Verdict, private: Collection[tuple[str, str | None]]) -> Text:
    """`private` has those channels that matter to a move."""
    visibility, channel_id = narrower(text.visibility, verdict.visibility), text.channel_id
    if channel_id != verdict.channel_id and (text.key.team_id, verdict.channel_id) in private:
        # Two private channels have no order, any more than two labels have.
        visibility = CONFIDENTIAL if (text.key.team_id, channel_id) in private else visibility
        channel_id = verdict.channel_id
    if (visibility, channel_id) == (text.visibility, text.channel_id):
        return text
    narrowed = changed(text, visibility=visibility, channel_id=channel_id)
    return narrowed.as_stored() if isinstance(narrowed, IngestChunk) else narrowed
