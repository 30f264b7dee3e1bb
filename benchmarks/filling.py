"""Grows an embedded home by copying its first messages inside each store, ten times as fast as an ingest.

A copy has its own ids, time and vector, and its original's text. Only the lake does not get it.
"""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

import ladybug

from benchmarks.free import random_vectors
from rag_ingest_dagster.domain.conversations import turn
from rag_ingest_dagster.domain.documents import Document
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.domain.records import changed
from rag_ingest_dagster.indexing.storage import live_generation
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.stores.graph.ladybug_file import LIMITS
from rag_ingest_dagster.stores.graph.schema import OUTGOING, property_names
from rag_ingest_dagster.stores.ledger import schema
from rag_ingest_dagster.stores.ledger.hashes import packed
from rag_ingest_dagster.stores.ledger.tallies import recount

# Each copy is this many microseconds older than the one before.
_STEP = 10**9
# The table `twin` has a row for each copy. Its id serves for every hash that must be new.
_OF_DOCUMENT = "t.document = twin.original"
_COPIED = {
    schema.events: (_OF_DOCUMENT, {"receipt": "t.receipt - age", "digest": "twin.id", "document": "twin.id"}),
    schema.versions: (_OF_DOCUMENT, {"digest": "twin.id", "document": "twin.id", "occurred_at": "t.occurred_at - age"}),
    schema.documents: (
        "t.id = twin.original",
        {
            **{name: f"twin.{name}" for name in ("id", "source_id", "turn")},
            "position": "t.position - age",
            "state": "json_set(t.state, '$.key[2]', twin.source_id, '$.created_at', twin.created_at)",
        },
    ),
    schema.cuts: (_OF_DOCUMENT, {"document": "twin.id"}),
    schema.passages: (_OF_DOCUMENT, {"document": "twin.id", "text_hash": "twin.id"}),
    schema.vectors: ("t.text_hash = twin.text_hash", {"text_hash": "twin.id"}),
}
_EDGES = (("BELONGS_TO", "MicroDAO"), ("BELONGS_TO", "Channel"), ("MENTIONS", "Topic"), ("AUTHORED", "User"))


class Filler:
    def __init__(self, services: Services) -> None:
        """The home's messages, each of one passage, are the originals."""
        self._services, self._generation = services, live_generation(services)
        self._states, self._passages = list[Document](), list[Any]()
        for page in services.ledger.documents.pages():
            passages = services.ledger.passages.of_documents(self._generation.name, [each.key.id for each in page])
            self._states += [each.state for each in page]
            self._passages += [passages[each.key.id][0] for each in page]
        self._copies = 0

    def grow_to(self, size: int) -> None:
        copies = range(self._copies + 1, size // len(self._states))
        self._copies += len(copies)
        services, home = self._services, self._services.settings.home
        vectors = services.vectors
        services.graph.close()
        services.ledger.close()
        with ThreadPoolExecutor(1) as beside:
            others = beside.submit(self._copy_in_files, home, self._twins(copies), copies)
            for copy in copies:
                chunks = [
                    _twin(state, copy).chunk(0, each) for state, each in zip(self._states, self._passages, strict=True)
                ]
                vectors.upsert(self._generation, chunks, random_vectors(len(chunks), self._generation.model.dimension))
            others.result()
        vectors.finish(self._generation)
        recount(services.ledger.database)

    def _twins(self, copies: range) -> sqlite3.Connection:
        """Made here, since SQLite takes the interpreter for each row that Python gives it."""
        ledger = sqlite3.connect(self._services.settings.home / "ledger/ledger.db", check_same_thread=False)
        ledger.executescript(
            "PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF; PRAGMA cache_size=-1000000;"
            "CREATE TEMP TABLE twin (id, original, source_id, created_at, turn, age, text_hash)"
        )
        twins = ((_twin(state, copy), state.key.id, copy * _STEP) for copy in copies for state in self._states)
        ledger.executemany(
            "INSERT INTO twin SELECT ?1, ?2, ?3, ?4, ?5, ?6, text_hash FROM rag_passages WHERE document = ?2",
            (
                (
                    packed(each.key.id),
                    packed(original),
                    each.key.source_id,
                    each.created_at,
                    turn(each.sent_at, each.key.source_id),
                    age,
                )
                for each, original, age in twins
            ),
        )
        return ledger

    def _copy_in_files(self, home: Path, ledger: sqlite3.Connection, copies: range) -> None:
        with closing(ledger), ledger:
            for table, (joined, new) in _COPIED.items():
                names = table.c.keys()
                values = ", ".join(new.get(name, f"t.{name}") for name in names)
                ledger.execute(
                    f"INSERT INTO {table.name} ({', '.join(names)}) "
                    f"SELECT {values} FROM twin CROSS JOIN {table.name} AS t WHERE {joined}"
                )
        graph = ladybug.Database(home / "graph/graph.lbug", **LIMITS | {"buffer_pool_size": 4 << 30})
        with closing(graph), closing(ladybug.Connection(graph)) as connection:
            self._copy_in_graph(connection, copies)
            connection.execute("CHECKPOINT")

    def _copy_in_graph(self, graph: ladybug.Connection, copies: range) -> None:
        each = f"WHERE offset(id(n)) < {len(self._states)} UNWIND range({copies.start}, {copies.stop - 1}) AS number"
        key = "concat(n.rag_key, CAST(number AS STRING)) AS twin"

        def transfer(query: str, table: str, options: str = "") -> None:
            found: Any = graph.execute(query)
            graph.execute(f"COPY `{table}` FROM $rows {options}", {"rows": found.get_as_arrow(100_000)})

        others = ", ".join(f"n.{name}" for name in property_names("Message")[1:])
        transfer(f"MATCH (n:Message) {each} RETURN {key}, {others}", "Message")
        for relation, label in _EDGES:
            outgoing = relation in OUTGOING
            ends = (key, "m.rag_key AS far")[:: 1 if outgoing else -1]
            start, end = ("Message", label)[:: 1 if outgoing else -1]
            query = f"MATCH (n:Message)-[:{relation}]-(m:{label}) {each} RETURN {', '.join(ends)}"
            transfer(query, relation, f"(from='{start}', to='{end}')")


def _twin(state: Document, copy: int) -> Document:
    key = DocumentKey(state.key.team_id, "message", f"{state.key.source_id}-{copy}")
    return changed(state, key=key, created_at=state.created_at - copy * _STEP)
