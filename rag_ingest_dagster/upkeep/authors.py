"""Takes an erased user's id and name off the documents that stay, in every generation. It needs no model."""

from dataclasses import replace

import numpy as np

from rag_ingest_dagster.domain.documents import Document
from rag_ingest_dagster.domain.fold import History, resolve
from rag_ingest_dagster.domain.generations import Generation
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.domain.labels import AUTHOR
from rag_ingest_dagster.domain.work import FOLD
from rag_ingest_dagster.indexing.steps.graph import subgraphs_of
from rag_ingest_dagster.indexing.storage import rows_to_rewrite
from rag_ingest_dagster.locks import LockName
from rag_ingest_dagster.stores.graph.protocol import GraphStore
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.database import batched
from rag_ingest_dagster.stores.ledger.facts import Fact
from rag_ingest_dagster.stores.vectors.protocol import VectorStore

REDACTED = Fact[list[str]]("redacted_documents", [])
"""The fact that lists the documents whose versions have lost a user that the indexes may still name."""


def rewrite_authors(ledger: Ledger, vectors: VectorStore, graph: GraphStore) -> None:
    for ids in batched(ledger.facts.get(REDACTED), 500):
        with ledger.lock(LockName.VECTORS), ledger.lock(LockName.GRAPH):
            with ledger.write():
                records, histories = ledger.documents.get(ids), ledger.versions.histories(ids)
                states = {name: _with_its_author(r.state, histories[name]) for name, r in records.items() if r.state}
                ledger.documents.save([replace(records[name], state=state) for name, state in states.items()])
                # A fold that is under way began from the old versions.
                ledger.work.doubt(FOLD, list(ledger.work.marked(ids, FOLD)))
            for generation in filter(vectors.exists, ledger.generations.all()):
                _rewrite_rows(vectors, generation, {state.key: state for state in states.values()})
            graph.write(subgraphs_of(ledger, list(states.values())))
    ledger.facts.set(REDACTED, None)


def _with_its_author(state: Document, history: History) -> Document:
    labels = resolve(history, lambda version, _: version.digest == state.digest).labels
    return replace(state, **{name: getattr(labels, name) for name in AUTHOR})


def _rewrite_rows(vectors: VectorStore, generation: Generation, states: dict[DocumentKey, Document]) -> None:
    authors = {key: {name: getattr(state, name) for name in AUTHOR} for key, state in states.items()}
    for rows in rows_to_rewrite(vectors, generation, list(states)):
        chunks = [replace(row.chunk, **authors.get(row.chunk.key, {})).as_stored() for row in rows]
        vectors.upsert(generation, chunks, np.array([row.vector for row in rows]))
