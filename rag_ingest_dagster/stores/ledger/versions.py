"""Every statement about every document, and how documents bear on each other."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from itertools import chain
from typing import Any

from sqlalchemy import Column, CompoundSelect, Select, bindparam, delete, func, select, union, update

from rag_ingest_dagster.domain.channels import Channel
from rag_ingest_dagster.domain.dating import in_true_order
from rag_ingest_dagster.domain.defaults import Defaults
from rag_ingest_dagster.domain.fold import History
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.domain.losses import Loss
from rag_ingest_dagster.domain.records import changed
from rag_ingest_dagster.domain.senders import within_reach
from rag_ingest_dagster.domain.versions import Version
from rag_ingest_dagster.domain.visibility import CONFIDENTIAL, PUBLIC
from rag_ingest_dagster.stores.ledger.channels import Channels
from rag_ingest_dagster.stores.ledger.database import Database
from rag_ingest_dagster.stores.ledger.erasures import Erasures
from rag_ingest_dagster.stores.ledger.facts import Fact, Facts
from rag_ingest_dagster.stores.ledger.schema import named_files, rejections, versions

LOSSES = Fact[list[Loss]](
    "losses", [], lambda stored: [Loss(**each) for each in stored], lambda losses: list(map(asdict, losses))
)
_IN_COLUMNS = ("digest", "occurred_at", "channel_id")
_WHOLE = select(versions.c.body, *(versions.c[name] for name in _IN_COLUMNS))


class Versions:
    def __init__(self, database: Database, erasures: Erasures, channels: Channels) -> None:
        self._db = database
        self._channels = channels
        self._erasures = erasures

    def add(self, placed: Sequence[tuple[Version, str]]) -> None:
        """Each version comes with its partition."""
        keyed = [
            {"document": version.key.id, "digest": version.digest, "partition": partition, **_columns(version)}
            for version, partition in placed
        ]
        self._db.upsert(versions, keyed, update=[])
        self._note_what_they_name([version for version, _ in placed])

    def _note_what_they_name(self, stated: Sequence[Version]) -> None:
        self._channels.note({(each.key.team_id, each.channel_id) for each in stated if each.channel_id})
        pairs = {(each.key.id, file) for each in stated for file in _named_files(each)}
        self._db.upsert(named_files, [{"document": message, "file": file} for message, file in pairs], update=[])

    def revise(self, known: Sequence[Version]) -> None:
        same = (versions.c.document == bindparam("of")) & (versions.c.digest == bindparam("event"))
        rows = [{"of": version.key.id, "event": version.digest, **_columns(version)} for version in known]
        self._db.change(update(versions).where(same), rows)
        self._note_what_they_name(known)

    def _where(self, column: Column[Any], values: Iterable[str]) -> list[Version]:
        return [
            Version.from_json({"digest": digest, "occurred_at": time, "channel_id": channel_id} | body)
            for body, digest, time, channel_id in self._db.among(_WHOLE, column, values)
        ]

    def of_documents(self, document_ids: Iterable[str]) -> list[Version]:
        return self._where(versions.c.document, document_ids)

    def of_objects(self, object_ids: Iterable[str]) -> list[Version]:
        return self._where(versions.c.object, object_ids)

    def attached_to(self, message_ids: Iterable[str]) -> list[Version]:
        return self._where(versions.c.parent, message_ids)

    def files_named_by(self, message_ids: Iterable[str]) -> set[str]:
        return {file for (file,) in self._db.among(select(named_files.c.file), named_files.c.document, message_ids)}

    def _naming(self, file_ids: Iterable[str]) -> dict[str, list[History]]:
        rows = self._db.among(select(named_files), named_files.c.file, file_ids)
        messages, found = self.histories(list({row.document for row in rows})), defaultdict(list)
        for row in rows:
            found[row.file].append(messages[row.document])
        return found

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
            losses = Facts(self._db).get(LOSSES)
            erased = self._erasures.visibilities(document_ids)
            shared = [naming for naming in on_object.values() if len({each.key for each in naming if each.claims}) > 1]
            for version in self.of_documents({each.parent for naming in shared for each in naming if each.parent}):
                messages[version.key.id].append(version)
            naming = self._naming({version.key.id for version in found if version.key.kind == "media"})
            # Only files have any use for them.
            defaults = self._channels.defaults if any(each.key.kind == "media" for each in found) else Defaults()
            related = [*parents.values(), *chain.from_iterable(naming.values())]
            stating = chain(found, *on_object.values(), *messages.values(), *(each.versions for each in related))
            known = self._channels.get({(each.key.team_id, each.channel_id) for each in stating if each.channel_id})
        restricting: dict[str | None, dict[str, Channel]] = defaultdict(dict)
        for (team_id, channel_id), channel in known.items():
            if channel.restricts:
                restricting[team_id][channel_id] = channel
        for version in found:
            own[version.key.id].append(version)
        whole = {
            document_id: changed(
                _history(stated, on_object, parents, messages),
                erased_visibility=erased.get(document_id),
                at_most=CONFIDENTIAL if any(loss.closes(stated) for loss in losses) else PUBLIC,
                naming=naming.get(document_id, ()),
                defaults=defaults,
                channels=restricting[stated[0].key.team_id if stated else None],
            )
            for document_id, stated in own.items()
        }
        return {document_id: _in_true_order(within_reach(history)) for document_id, history in whole.items()}

    def newest_time(self, document_id: str, object_id: str | None) -> int:
        conditions = [versions.c.document == document_id] + ([versions.c.object == object_id] if object_id else [])
        return max(self._db.value(select(func.max(versions.c.occurred_at)).where(each)) or 0 for each in conditions)

    def rejections(self, document_ids: Sequence[str]) -> dict[tuple[str, str], str]:
        rows = self._db.among(select(rejections), rejections.c.document, document_ids)
        return {(row.document, row.digest): row.reason for row in rows}

    def reject(self, document_id: str, digest: str, reason: str) -> None:
        self._db.upsert(rejections, [{"document": document_id, "digest": digest, "reason": reason}])

    def pardon(self, document_ids: Sequence[str]) -> None:
        self._db.change(delete(rejections).where(rejections.c.document.in_(document_ids)))


def _in_true_order(history: History) -> History:
    ordered = in_true_order(history.versions)
    return history if ordered is history.versions else changed(history, versions=ordered)


def _named_files(version: Version) -> list[str]:
    return [DocumentKey(version.key.team_id, "media", name).id for name in version.named_files]


def _columns(version: Version) -> dict[str, Any]:
    return {
        "occurred_at": version.occurred_at,
        "team_id": version.key.team_id,
        "claims": version.claims,
        "author": version.user_id if version.effect != "delete" else None,
        "object": version.object_id,
        "parent": version.parent,
        "channel_id": version.channel_id,
        "body": {name: value for name, value in version.to_json().items() if name not in _IN_COLUMNS},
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


def documents_of_channels(team_id: str, channel_ids: Sequence[str]) -> CompoundSelect[Any]:
    """All that these channels may bear on: with their messages' files, and what shares those bytes."""
    place = versions.c.channel_id.is_not(None), versions.c.channel_id.in_(channel_ids), versions.c.team_id == team_id
    own = select(versions.c.document).where(*place).correlate(None)
    files, sharing = versions.alias(), versions.alias()
    objects = union(
        select(files.c.object).where(files.c.parent.in_(own)),
        select(versions.c.object).where(*place, versions.c.claims).correlate(None),
    )
    return union(
        own,
        select(files.c.document).where(files.c.parent.in_(own)),
        select(sharing.c.document).where(sharing.c.object.in_(objects)),
        select(named_files.c.file).where(named_files.c.document.in_(own)),
    )


def documents_in_span(team_id: str | None, since: int | None, until: int | None) -> Select[Any]:
    query = select(versions.c.document)
    if team_id is not None:
        query = query.where(versions.c.team_id == team_id)
    if since is not None:
        query = query.where(versions.c.occurred_at >= since)
    if until is not None:
        query = query.where(versions.c.occurred_at <= until)
    return query
