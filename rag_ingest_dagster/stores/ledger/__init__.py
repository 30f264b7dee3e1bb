"""The ledger: what each document should now be, and what is still to do about it."""

from collections.abc import Mapping
from functools import cached_property, partial
from itertools import groupby
from typing import Any

from sqlalchemy import select

from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.domain.readers import Reader
from rag_ingest_dagster.domain.work import FOLD, WITHDRAW
from rag_ingest_dagster.locks import LockName
from rag_ingest_dagster.stores.lake import Lake
from rag_ingest_dagster.stores.ledger import schema
from rag_ingest_dagster.stores.ledger.access_log import AccessLog
from rag_ingest_dagster.stores.ledger.activity import Activity
from rag_ingest_dagster.stores.ledger.channels import Channels, Moved
from rag_ingest_dagster.stores.ledger.connections import Connections
from rag_ingest_dagster.stores.ledger.conversations import Conversations
from rag_ingest_dagster.stores.ledger.database import Database, batched
from rag_ingest_dagster.stores.ledger.dead_letters import DeadLetters
from rag_ingest_dagster.stores.ledger.documents import Documents, serving, with_id
from rag_ingest_dagster.stores.ledger.erasures import Erasures
from rag_ingest_dagster.stores.ledger.facts import Fact, Facts
from rag_ingest_dagster.stores.ledger.formats import bring_up_to_date
from rag_ingest_dagster.stores.ledger.generations import Generations
from rag_ingest_dagster.stores.ledger.health import Health
from rag_ingest_dagster.stores.ledger.journal import Journal
from rag_ingest_dagster.stores.ledger.leases import Leases
from rag_ingest_dagster.stores.ledger.objects import KnownObjects
from rag_ingest_dagster.stores.ledger.outbox import Outbox
from rag_ingest_dagster.stores.ledger.passages import Passages, VectorCache
from rag_ingest_dagster.stores.ledger.queues import Queues
from rag_ingest_dagster.stores.ledger.reach import Reach
from rag_ingest_dagster.stores.ledger.sessions import Sessions
from rag_ingest_dagster.stores.ledger.standing import REBUILDING, Standing
from rag_ingest_dagster.stores.ledger.tokens import Tokens
from rag_ingest_dagster.stores.ledger.users import Users
from rag_ingest_dagster.stores.ledger.versions import Versions, documents_of_channels
from rag_ingest_dagster.stores.ledger.work import Work

INSTALLATION = Fact[str | None]("installation")


class Ledger:
    """Calls to any of its parts join the transaction that `write()` or `snapshot()` has opened on this thread."""

    def __init__(self, url: str, lake: Lake | None = None) -> None:
        """`lake` gets a copy of the tokens, the connections and the access log."""
        self.database = database = Database(url)
        bring_up_to_date(database)
        self.write = database.write
        self.snapshot = database.snapshot
        self.lock = database.lock
        self.facts = Facts(database)
        self.journal = Journal(database)
        self.dead_letters = DeadLetters(database)
        self.erasures = Erasures(database)
        self.channels = Channels(database)
        self.sessions = Sessions(database)
        self.users = Users(database)
        self.versions = Versions(database, self.erasures, self.channels)
        self.documents = Documents(database)
        self.standing = Standing(database, self.versions, self.channels)
        self.conversations = Conversations(database)
        self.work = Work(database)
        self.queues = Queues(database, self.work, self.facts)
        self.activity = Activity(database)
        self.leases = Leases(database, self.work, self.activity)
        self.generations = Generations(database)
        self.passages = Passages(database)
        self.vector_cache = VectorCache(database)
        self.objects = KnownObjects(database)
        self.outbox = Outbox(database)
        self.health = Health(database)
        self.access_log = AccessLog(database, lake)
        self.tokens = Tokens(database, self.access_log, lake)
        self.connections = Connections(database, self.access_log, lake)
        if lake:
            lake.catalogue.lock = partial(database.lock, LockName.CATALOGUE)

    @cached_property
    def installation_id(self) -> str:
        return str(self.facts.get(INSTALLATION))

    def reach(self, reader: Reader) -> Reach:
        # The indexes go on answering, but half of a channel's events may say that a user is still in it.
        if reader.user_id is not None and self.facts.get(REBUILDING):
            raise TransientError("who is in which channel is not known until `rag-ingest rebuild` has read the lake")
        restrictions = () if reader.user_id is None else self.users.restrictions(reader.team_id, reader.user_id)
        return Reach(self.database, self.channels, self.standing, reader, restrictions)

    def relabel(self, condition: Any, lease: str | None, *, narrows: bool) -> None:
        """Marks documents whose channel has changed. What an index may hold too widely goes ahead of the queues."""
        self.work.doubt_all(FOLD, condition, lease)
        if narrows:
            self.work.mark(WITHDRAW, condition & serving(), lease)

    def relabel_channels(self, moved: Moved, lease: str | None) -> None:
        """Marks the documents of channels that have been closed, opened, deleted or created again."""
        narrowed, widened = [], []
        for place, (was, now) in moved.items():
            if (now.private and not was.private) or now.ended != was.ended:
                narrowed.append(place)
            elif (now.private, now.deleted) != (was.private, was.deleted):
                widened.append(place)
        for places, narrows in ((widened, False), (narrowed, True)):
            for team_id, theirs in groupby(sorted(places), key=lambda place: place.team_id):
                for some in batched((place.channel_id for place in theirs), 500):
                    self.relabel(with_id(documents_of_channels(team_id, some)), lease, narrows=narrows)
        if narrowed:
            self.channels.begin_relabelling(narrowed)

    def replace_with(self, other: "Ledger", facts: Mapping[str, Any]) -> None:
        """Takes the other's rows for all that follows from the lake, in one transaction."""
        kept = {schema.format_record, schema.facts, schema.vectors, schema.tokens, schema.leases, schema.activity}
        kept.add(schema.access_log)
        with self.write(), other.snapshot() as source:
            for table in set(schema.metadata.sorted_tables) - kept:
                self.database.change(table.delete())
                # PostgreSQL's sequence has to number its own rows.
                columns = [each for each in table.c if each is not table.autoincrement_column]
                query = select(*columns).order_by(*table.primary_key)
                for rows in source.execute(query).mappings().partitions(5000):
                    self.database.upsert(table, [dict(row) for row in rows], update=[])
            self.facts.put_stored(facts)

    def scrub(self) -> None:
        self.database.scrub(schema.metadata.sorted_tables)

    def close(self) -> None:
        self.database.engine.dispose()
