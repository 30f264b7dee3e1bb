"""The graph in a user's Neo4j, where we are a guest: connecting, our own constraints, and what its errors mean."""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import neo4j
from more_itertools import chunked
from neo4j import exceptions

from rag_ingest_dagster.domain.deadlines import waiting_for
from rag_ingest_dagster.domain.errors import IngestError, SetupError, TransientError
from rag_ingest_dagster.domain.graph import Label
from rag_ingest_dagster.stores.graph.neo4j_transaction import CollisionError, Neo4jTransaction, spellings_of
from rag_ingest_dagster.stores.graph.protocol import PAGE_SIZE, GraphStore, T
from rag_ingest_dagster.stores.graph.schema import FORMAT, NEIGHBOURS, OUTGOING, check_format

CONNECT_SECONDS = 5
WRITE_ATTEMPTS = 12
# How long a process that keeps writing goes without a look at the database's constraints.
SCHEMA_SECONDS = 60
_COLLISIONS = ("DeadlockDetected", "ConstraintValidationFailed", "EntityNotFound", "Transaction.Outdated")

_SCHEMA = [
    "CREATE CONSTRAINT rag_ingest_installation IF NOT EXISTS FOR (n:RagInstallation) REQUIRE n.id IS UNIQUE",
    "CREATE CONSTRAINT rag_ingest_key IF NOT EXISTS FOR (n:RagIngest) REQUIRE n.rag_key IS UNIQUE",
    "CREATE INDEX rag_ingest_team IF NOT EXISTS FOR (n:RagIngest) ON (n.team_id)",
]
_READ_MARKER = "MATCH (m:RagInstallation {id: $installation}) RETURN m.format"
_RAISE_FORMAT = f"MATCH (m:RagInstallation {{id: $installation}}) WHERE m.format < {FORMAT} SET m.format = {FORMAT}"
# Setting a property locks the marker until the transaction ends, so the writers that have collided take turns.
_LOCK_MARKER = f"""
MERGE (m:RagInstallation {{id: $installation}}) ON CREATE SET m.format = {FORMAT}
SET m.writing = true REMOVE m.writing RETURN m.format
"""
# A scan of our nodes reaches every other edge of ours through its owner.
_OWNERLESS_EDGES = """
MATCH (a)-[e {rag_installation: $installation}]->(b)
WITH e, CASE WHEN type(e) IN $outgoing THEN a WHEN type(e) IN $relations THEN b END AS owner
WHERE coalesce(owner.rag_installation, '') <> $installation
RETURN elementId(e)
"""


class Neo4jGraph(GraphStore):
    """Connects on first use. Only a collision of writers is retried here, since the step that called is retried."""

    def __init__(
        self, uri: str, *, user: str, password: str | None, database: str | None, installation_id: str
    ) -> None:
        super().__init__(installation_id)
        self._database = database
        self._spellings: dict[Label, str] = {}
        self._schema_trusted_until = 0.0
        try:
            _check_uri(uri)
            self._driver = neo4j.GraphDatabase.driver(
                uri,
                auth=None if password is None else (user, password),
                connection_timeout=CONNECT_SECONDS,
                connection_acquisition_timeout=CONNECT_SECONDS,
                # A pooled connection does not survive the server's restart.
                liveness_check_timeout=0,
                notifications_min_severity="OFF",
                telemetry_disabled=True,
            )
        except (exceptions.ConfigurationError, ValueError):
            raise SetupError(
                "RAG_NEO4J_URI must look like bolt://host:7687 or neo4j+s://host; "
                "correct it, and put the user and password in RAG_NEO4J_USER and RAG_NEO4J_PASSWORD"
            ) from None

    def compact(self) -> None:
        """Neo4j has no such call. It reuses the room of deleted records, and prunes its logs, by itself."""

    def close(self) -> None:
        self._driver.close()

    def strays(self, *, remove: bool = False) -> Iterator[str]:
        self.ping()
        for handles in self._stream(_OWNERLESS_EDGES, outgoing=list(OUTGOING), relations=list(NEIGHBOURS)):
            if remove:
                self._transact(partial(Neo4jTransaction.delete_edges, handles=handles), write=True)
            yield from (f"edge {handle} is part of no document" for handle in handles)
        yield from super().strays(remove=remove)

    def _transact(self, work: Callable[[Neo4jTransaction], T], *, write: bool = False) -> T:
        with waiting_for("Neo4j"), self._session() as session:
            for attempt in range(WRITE_ATTEMPTS):
                # What looked like a collision may have been a constraint that the user has just added.
                if write and (attempt == 2 or time.monotonic() > self._schema_trusted_until):
                    self._create_schema(session)
                try:
                    return self._attempt(session, work, write=write, collided=write and attempt > 0)
                except CollisionError:
                    pass
                except exceptions.Neo4jError as error:
                    if attempt == WRITE_ATTEMPTS - 1 or not (error.code or "").endswith(_COLLISIONS):
                        raise
                time.sleep(random.uniform(0, 0.02 * attempt))
        raise TransientError("Neo4j's nodes kept changing under a write; check that nothing else deletes ours")

    def _attempt(
        self, session: neo4j.Session, work: Callable[[Neo4jTransaction], T], *, write: bool, collided: bool
    ) -> T:
        with session.begin_transaction() as opened:
            transaction = Neo4jTransaction(opened, self._installation_id, self._spellings)
            marker = transaction.run(_LOCK_MARKER if collided else _READ_MARKER)
            if write and not marker:
                marker = transaction.run(_LOCK_MARKER)
            for (version,) in marker:
                check_format(version)
            return work(transaction)

    def _create_schema(self, session: neo4j.Session) -> None:
        for version in session.run(_READ_MARKER, installation=self._installation_id).value():
            check_format(version)
            if version < FORMAT:
                # An earlier release would take the new edges for damage, and remove them.
                session.run(_RAISE_FORMAT, installation=self._installation_id).consume()
        for statement in _SCHEMA:
            try:
                session.run(statement).consume()
            except exceptions.ClientError as error:
                # IF NOT EXISTS does not cover another process creating it at the same moment.
                if not (error.code or "").endswith("AlreadyExists"):
                    raise
        self._spellings = spellings_of(session)
        self._schema_trusted_until = time.monotonic() + SCHEMA_SECONDS

    def _scan(self, *, documents_only: bool, team_id: str | None = None) -> Iterator[list[Any]]:
        self.ping()
        # A node may have lost our label, so a full scan has to look at every node in the database.
        pattern = "(n:RagIngest) WHERE n.visibility IS NOT NULL AND" if documents_only else "(n) WHERE"
        in_team = "" if team_id is None else "AND n.team_id = $team"
        query = f"MATCH {pattern} n.rag_installation = $installation {in_team} RETURN elementId(n)"
        yield from self._stream(query, team=team_id)

    def _stream(self, query: str, **parameters: Any) -> Iterator[list[Any]]:
        with self._session() as session:
            records = session.run(query, parameters, installation=self._installation_id)
            yield from chunked((record[0] for record in records), PAGE_SIZE)

    @contextmanager
    def _session(self) -> Iterator[neo4j.Session]:
        try:
            # Reads keep the default write mode too: in a cluster that takes them to the leader, which has every write.
            with self._driver.session(database=self._database, fetch_size=PAGE_SIZE) as session:
                yield session
        except exceptions.Neo4jError as error:
            # The server's messages quote values, and the driver's quote addresses, so neither is passed on.
            raise _explained(error) from None
        except (exceptions.DriverError, OSError) as error:
            raise TransientError(
                f"Neo4j cannot be reached ({type(error).__name__}); check that it is running at RAG_NEO4J_URI"
            ) from None


def _check_uri(uri: str) -> None:
    """The driver would take the browser's HTTP address, and would report a bad port as a server that is away."""
    parts = urlsplit(uri)
    if not parts.scheme.startswith(("bolt", "neo4j")) or not parts.hostname or parts.port == 0:
        raise ValueError("Not a Bolt address.")


def _explained(error: exceptions.Neo4jError) -> IngestError:
    code = error.code or ""
    if code.endswith("Security.Forbidden"):
        return SetupError("Neo4j does not let RAG_NEO4J_USER do this; allow it to write and to add constraints")
    if ".Security." in code and not error.is_retryable():
        return SetupError(f"Neo4j refused the login ({code}); check RAG_NEO4J_USER and RAG_NEO4J_PASSWORD")
    if code.endswith("DatabaseNotFound"):
        return SetupError("Neo4j has no such database; check RAG_NEO4J_DATABASE")
    if code.endswith("ConstraintCreationFailed"):
        return SetupError("Neo4j cannot make `rag_key` unique: two RagIngest nodes share one; delete the copy")
    return TransientError(f"Neo4j could not finish the request ({code}); its own log has the details")
