"""Every statement about every document, and how documents bear on each other."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import Column, Select, bindparam, delete, func, select, update

from rag_ingest_dagster.domain.fold import History
from rag_ingest_dagster.domain.versions import Version
from rag_ingest_dagster.stores.ledger.database import Database, batched
from rag_ingest_dagster.stores.ledger.erasures import Erasures
from rag_ingest_dagster.stores.ledger.schema import rejections, versions


class Versions:
    def __init__(self, database: Database, erasures: Erasures) -> None:
        self._db = database
        self._erasures = erasures

    def add(self, placed: Sequence[tuple[Version, str]]) -> None:
        """Each version comes with its partition."""
        keyed = [
            {"document": version.key.id, "digest": version.digest, "partition": partition, **_columns(version)}
            for version, partition in placed
        ]
        self._db.upsert(versions, keyed, update=[])

    def revise(self, known: Sequence[Version]) -> None:
        same = (versions.c.document == bindparam("of")) & (versions.c.digest == bindparam("event"))
        rows = [{"of": version.key.id, "event": version.digest, **_columns(version)} for version in known]
        self._db.change(update(versions).where(same), rows)

    def _where(self, column: Column[Any], values: Iterable[str]) -> list[Version]:
        return [
            Version.from_json(body)
            for batch in batched(values)
            for body in self._db.values(select(versions.c.body).where(column.in_(batch)))
        ]

    def of_documents(self, document_ids: Iterable[str]) -> list[Version]:
        return self._where(versions.c.document, document_ids)

    def of_objects(self, object_ids: Iterable[str]) -> list[Version]:
        return self._where(versions.c.object, object_ids)

    def attached_to(self, message_ids: Iterable[str]) -> list[Version]:
        return self._where(versions.c.parent, message_ids)

    def histories(self, document_ids: Sequence[str]) -> dict[str, History]:
        if not document_ids:
            return {}
        own: dict[str, list[Version]] = {document_id: [] for document_id in document_ids}
        on_object: dict[str | None, list[Version]] = defaultdict(list)
        messages: dict[str | None, list[Version]] = defaultdict(list)
        with self._db.snapshot():
            found = self.of_documents(document_ids)
            for version in self.of_objects({version.object_id for version in found if version.object_id}):
                on_object[version.object_id].append(version)
            parents = self.histories(list({version.parent for version in found if version.parent}))
            erased = self._erasures.visibilities(document_ids)
            shared = [naming for naming in on_object.values() if len({each.key for each in naming if each.claims}) > 1]
            for version in self.of_documents({each.parent for naming in shared for each in naming if each.parent}):
                messages[version.key.id].append(version)
        for version in found:
            own[version.key.id].append(version)
        return {
            document_id: replace(
                _history(stated, on_object, parents, messages), erased_visibility=erased.get(document_id)
            )
            for document_id, stated in own.items()
        }

    def newest_time(self, document_id: str, object_id: str | None) -> int:
        conditions = [versions.c.document == document_id] + ([versions.c.object == object_id] if object_id else [])
        return max(self._db.value(select(func.max(versions.c.occurred_at)).where(each)) or 0 for each in conditions)

    def rejections(self, document_ids: Sequence[str]) -> dict[tuple[str, str], str]:
        rows = self._db.rows(select(rejections).where(rejections.c.document.in_(document_ids)))
        return {(row.document, row.digest): row.reason for row in rows}

    def reject(self, document_id: str, digest: str, reason: str) -> None:
        self._db.upsert(rejections, [{"document": document_id, "digest": digest, "reason": reason}])

    def pardon(self, document_ids: Sequence[str]) -> None:
        self._db.change(delete(rejections).where(rejections.c.document.in_(document_ids)))


def _columns(version: Version) -> dict[str, Any]:
    return {
        "occurred_at": version.occurred_at,
        "team_id": version.key.team_id,
        "claims": version.claims,
        "author": version.user_id if version.effect != "delete" else None,
        "object": version.object_id,
        "parent": version.parent,
        "body": version.to_json(),
    }


def _history(
    stated: list[Version],
    on_object: dict[str | None, list[Version]],
    parents: dict[str, History],
    messages: dict[str | None, list[Version]],
) -> History:
    claimed = {version.object_id for version in stated if version.claims}
    scanned = {version.object_id for version in stated if version.via == "scan" and version.object_id}
    others = [each for name in claimed for each in on_object[name] if each.claims and each.key != stated[0].key]
    return History(
        versions=stated,
        findings=[version for name in claimed for version in on_object[name] if version.via == "scan"],
        other_claims=others + [version for name in {each.parent for each in others} for version in messages[name]],
        parents={version.parent: parents[version.parent] for version in stated if version.parent},
        claimed_objects=frozenset(name for name in scanned if any(version.claims for version in on_object[name])),
    )


def documents_in_partitions(keys: Sequence[str]) -> Select[Any]:
    return select(versions.c.document).where(versions.c.partition.in_(keys))


def documents_in_span(team_id: str | None, since: int | None, until: int | None) -> Select[Any]:
    query = select(versions.c.document)
    if team_id is not None:
        query = query.where(versions.c.team_id == team_id)
    if since is not None:
        query = query.where(versions.c.occurred_at >= since)
    if until is not None:
        query = query.where(versions.c.occurred_at <= until)
    return query
