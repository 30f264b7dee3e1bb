"""The connections. Each is in the lake as `connections/ID.json`, with its channels; the cursors are the ledger's."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import select

from rag_ingest_dagster.domain.connections import Connection, Followed, Standing
from rag_ingest_dagster.domain.documents import Status
from rag_ingest_dagster.domain.errors import IngestError
from rag_ingest_dagster.stores.lake import Lake
from rag_ingest_dagster.stores.ledger.access_log import AccessLog
from rag_ingest_dagster.stores.ledger.database import Database, batched
from rag_ingest_dagster.stores.ledger.facts import Fact, Facts
from rag_ingest_dagster.stores.ledger.schema import documents, facts, users, versions, work

FOLDER = "connections"

_CONNECTION = Fact[Connection]("connection:", None, lambda stored: stored and Connection(**stored), vars)
_STANDING = Fact[Standing]("connection_standing:", {}, lambda stored: Standing(**stored), vars)
_FOLLOWED = Fact[Followed]("connection_channel:", None, lambda stored: stored and Followed(**stored), vars)


class RemovedError(IngestError):
    """Ends the work on a connection that is no longer on record."""


def _channels_of(connection_id: str) -> Fact[Followed]:
    return _FOLLOWED.of(f"{connection_id}:")


def _lasting(channel: Followed | None) -> dict[str, Any] | None:
    return {"part_of": channel.part_of, "was_readable": channel.was_readable} if channel else None


class Connections:
    def __init__(self, database: Database, log: AccessLog, lake: Lake | None) -> None:
        self._db, self._facts, self._log, self._lake = database, Facts(database), log, lake

    def all(self, team_id: str | None = None) -> list[Connection]:
        found = self._facts.under(_CONNECTION)
        return [found[name] for name in sorted(found) if team_id in (None, found[name].team_id)]

    def require(self, connection_id: str) -> Connection:
        if not (found := self._facts.get(_CONNECTION.of(connection_id))):
            raise RemovedError(f"the connection {connection_id} has been removed")
        return found

    def add(self, connection: Connection, actor: str) -> None:
        """One that is there already keeps its channels and cursors."""
        with self._db.write():
            self._facts.put(_CONNECTION.of(connection.id), connection)
            self.note(connection.id, problems={}, revoked=False, failing_since=0, tried_at=0)
            self._store(connection.id)
            self._log.add(actor, "connection.added", connection=connection.id, team_id=connection.team_id)

    def remove(self, connection: Connection, actor: str) -> None:
        assert self._lake
        with self._db.write():
            self._facts.remove(_CONNECTION.of(connection.id))
            self._facts.remove(_STANDING.of(connection.id))
            self._forget(_channels_of(connection.id))
            self._lake.delete(f"{FOLDER}/{connection.id}.json")
            self._log.add(actor, "connection.removed", connection=connection.id, team_id=connection.team_id)

    def standing(self, connection_id: str) -> Standing:
        return self._facts.get(_STANDING.of(connection_id))

    def note(self, connection_id: str, **changes: Any) -> None:
        with self._db.write():
            self.require(connection_id)
            self._facts.set(_STANDING.of(connection_id), replace(self.standing(connection_id), **changes))

    def channels(self, connection_id: str) -> dict[str, Followed]:
        return self._facts.under(_channels_of(connection_id))

    def channel(self, connection_id: str, channel_id: str) -> Followed | None:
        return self._facts.get(_channels_of(connection_id).of(channel_id))

    def follow(self, connection_id: str, changes: Mapping[str, Mapping[str, Any] | None]) -> None:
        """Changes those fields of each channel, or with None forgets it."""
        with self._db.write():
            self.require(connection_id)
            outdated = False
            for channel_id, fields in changes.items():
                fact = _channels_of(connection_id).of(channel_id)
                was = self._facts.get(fact)
                new = None if fields is None else replace(was or Followed(), **fields)
                if new != was:
                    self._facts.put(fact, new) if new else self._facts.remove(fact)
                    outdated |= _lasting(new) != _lasting(was)
            if outdated:
                self._store(connection_id)

    def advance(self, connection_id: str, channel_id: str, **cursor: Any) -> None:
        with self._db.write():
            if self.channel(connection_id, channel_id):
                self.follow(connection_id, {channel_id: cursor})

    def erase(self, team_id: str, channel_id: str | None, actor: str) -> None:
        """An erased team's connections go, or they would fill it again."""
        for connection in self.all(team_id):
            self.follow(connection.id, {channel_id: None}) if channel_id else self.remove(connection, actor)

    def _store(self, connection_id: str) -> None:
        assert self._lake
        channels = {name: _lasting(each) for name, each in self.channels(connection_id).items()}
        self._lake.put(f"{FOLDER}/{connection_id}.json", vars(self.require(connection_id)) | {"channels": channels})

    def _forget(self, family: Fact[Any]) -> None:
        self._db.change(facts.delete().where(facts.c.name.startswith(family.name, autoescape=True)))

    def read_lake(self) -> None:
        """Takes the lake's connections, with no cursors: one might lie beyond what the lake holds."""
        assert self._lake
        with self._db.write():
            for family in (_CONNECTION, _STANDING, _FOLLOWED):
                self._forget(family)
            for record in self._lake.records(FOLDER):
                channels = _channels_of(record["id"])
                stored = {channels.of(name).name: each for name, each in record.pop("channels").items()}
                self._facts.put_stored(stored | {_CONNECTION.of(record["id"]).name: record})

    def guests(self, team_id: str) -> set[str]:
        return set(self._db.values(select(users.c.user_id).where(users.c.team_id == team_id, users.c.guest)))

    def waiting(self, team_ids: Collection[str], targets: Sequence[str]) -> set[str]:
        """The teams' messages, and files of channels, that have work left."""
        of_chat = (documents.c.kind == "message") | documents.c.channel_id.is_not(None)
        query = select(work.c.document).join_from(work, documents, work.c.document == documents.c.id)
        return set(self._db.values(query.where(work.c.target.in_(targets), work.c.team_id.in_(team_ids), of_chat)))

    def messages_in(self, team_id: str, channel_ids: list[str]) -> Iterator[list[str]]:
        """In batches, the source ids of those not known to be deleted. One may come twice."""
        query = select(documents.c.source_id).join_from(versions, documents, versions.c.document == documents.c.id)
        query = query.where(
            versions.c.team_id == team_id,
            versions.c.channel_id.is_not(None),
            documents.c.kind == "message",
            documents.c.outcome.is_distinct_from(Status.DELETED.value),
        ).execution_options(yield_per=2000)
        for some in batched(channel_ids):
            with self._db.snapshot() as connection:
                yield from connection.execute(query.where(versions.c.channel_id.in_(some))).scalars().partitions()
