"""Hashes of what was erased, and the removal of its rows."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sqlalchemy import Row, delete, select, update

from rag_ingest_dagster.domain.clock import now
from rag_ingest_dagster.domain.erasure import Marker, document_subject
from rag_ingest_dagster.stores.ledger import schema
from rag_ingest_dagster.stores.ledger.database import LedgerPart, batched
from rag_ingest_dagster.stores.ledger.documents import RECORDS
from rag_ingest_dagster.stores.ledger.journal import unused
from rag_ingest_dagster.stores.ledger.schema import documents, erasing, erasures, events, versions
from rag_ingest_dagster.stores.ledger.tallies import counting

_ANY = select(erasures.c.subject).limit(1)
_BY_DOCUMENT = (
    *(versions, schema.named_files, schema.rejections),
    *(schema.cuts, schema.passages, schema.outbox, schema.work),
)


class Erasures(LedgerPart):
    def any(self) -> bool:
        return bool(self._db.rows(_ANY))

    def markers(self, subjects: Iterable[str]) -> dict[str, Marker]:
        rows = self._db.among(select(erasures), erasures.c.subject, subjects)
        return {row.subject: Marker(row.until, row.visibility) for row in rows}

    def add(self, markers: Mapping[str, Marker]) -> None:
        with self._db.write():
            known = self.markers(markers)
            merged = {subject: marker.joined(known.get(subject)) for subject, marker in markers.items()}
            self._db.upsert(erasures, [{"subject": subject, **marker._asdict()} for subject, marker in merged.items()])

    def visibilities(self, document_ids: Sequence[str]) -> dict[str, str | None]:
        subjects = {document_subject(document_id): document_id for document_id in document_ids} if self.any() else {}
        return {subjects[subject]: marker.visibility for subject, marker in self.markers(subjects).items()}

    def authored_by(self, team_id: str, user_id: str) -> list[str]:
        query = select(versions.c.document).where(versions.c.team_id == team_id, versions.c.author == user_id)
        return self._db.values(query.distinct())

    def ageless_events(self, team_id: str, user_id: str | None, document_ids: Sequence[str] | None) -> set[str]:
        """The digests of the events that a time alone would not keep out if they were sent again."""
        query = select(events.c.digest).where(~events.c.timed | (events.c.occurred_at > now()))
        of_team = query.where(events.c.team_id == team_id)
        if document_ids is None:
            return set(self._db.values(of_team))
        queries = [query.where(events.c.document.in_(batch)) for batch in batched(document_ids)]
        # What else the user said of documents and channels has to stay, and loses only the user's id.
        queries += [of_team.where(events.c.user_id == user_id, unused())] if user_id else []
        return {digest for each in queries for digest in self._db.values(each)}

    def begin(self, document_ids: Iterable[str], object_ids: Iterable[str]) -> None:
        """Leaves of each document only its key, which the indexes still need in order to delete it."""
        with self._db.write():
            for batch in batched(document_ids):
                self._db.upsert(erasing, [{"document": document_id} for document_id in batch], update=[])
                for table in _BY_DOCUMENT:
                    self._db.change(delete(table).where(table.c.document.in_(batch)))
                blank = dict.fromkeys(
                    ["state", "outcome", "reason", "detail", "unannounced", "conversation", "turn", "answers"]
                )
                with counting(self._db, batch):
                    self._db.change(update(documents).where(documents.c.id.in_(batch)).values(**blank, listed=False))
            self._db.change_among(delete(versions).where(~versions.c.claims), versions.c.object, object_ids)

    def unfinished(self, limit: int, after: str = "") -> Sequence[Row[Any]]:
        query = RECORDS.join(erasing, erasing.c.document == documents.c.id).where(erasing.c.document > after)
        return self._db.rows(query.order_by(erasing.c.document).limit(limit))

    def finish(self, document_ids: Sequence[str]) -> list[str]:
        """Gives those of the documents that newer events have brought back meanwhile."""
        with self._db.write():
            back = self._db.values(select(versions.c.document).where(versions.c.document.in_(document_ids)).distinct())
            gone = list(set(document_ids) - set(back))
            self._db.change(delete(schema.work).where(schema.work.c.document.in_(gone)))
            with counting(self._db, gone):
                self._db.change(delete(documents).where(documents.c.id.in_(gone)))
            self._db.change(delete(erasing).where(erasing.c.document.in_(document_ids)))
        return back
