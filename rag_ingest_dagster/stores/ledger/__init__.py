"""The ledger: what each document should now be, and what is still to do about it."""

from rag_ingest_dagster.stores.ledger import schema
from rag_ingest_dagster.stores.ledger.database import Database
from rag_ingest_dagster.stores.ledger.documents import Documents
from rag_ingest_dagster.stores.ledger.erasures import Erasures
from rag_ingest_dagster.stores.ledger.facts import Facts
from rag_ingest_dagster.stores.ledger.formats import bring_up_to_date
from rag_ingest_dagster.stores.ledger.generations import Generations
from rag_ingest_dagster.stores.ledger.journal import Journal
from rag_ingest_dagster.stores.ledger.leases import Leases
from rag_ingest_dagster.stores.ledger.objects import KnownObjects
from rag_ingest_dagster.stores.ledger.outbox import Activity, Outbox
from rag_ingest_dagster.stores.ledger.passages import Passages, VectorCache
from rag_ingest_dagster.stores.ledger.versions import Versions
from rag_ingest_dagster.stores.ledger.work import Work


class Ledger:
    """Calls to any of its parts join the transaction that `write()` or `snapshot()` has opened on this thread."""

    def __init__(self, url: str) -> None:
        self.database = database = Database(url)
        bring_up_to_date(database)
        self.write = database.write
        self.snapshot = database.snapshot
        self.lock = database.lock
        self.facts = Facts(database)
        self.journal = Journal(database)
        self.erasures = Erasures(database)
        self.versions = Versions(database, self.erasures)
        self.documents = Documents(database)
        self.work = Work(database)
        self.leases = Leases(database, self.work)
        self.generations = Generations(database)
        self.passages = Passages(database)
        self.vector_cache = VectorCache(database)
        self.objects = KnownObjects(database)
        self.outbox = Outbox(database)
        self.activity = Activity(database)

    def forget_what_the_lake_holds(self) -> None:
        kept = {schema.format_record, schema.facts, schema.vectors, schema.tokens, schema.leases, schema.activity}
        with self.write():
            for table in set(schema.metadata.sorted_tables) - kept:
                self.database.change(table.delete())

    def scrub(self) -> None:
        self.database.scrub(schema.metadata.sorted_tables)

    def close(self) -> None:
        self.database.engine.dispose()
