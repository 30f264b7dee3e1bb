"""The fifth step: brings the graph to match the ledger, for the marked documents."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

from rag_ingest_dagster.domain.documents import Document
from rag_ingest_dagster.domain.graph import Subgraph
from rag_ingest_dagster.domain.records import changed
from rag_ingest_dagster.domain.work import GRAPH
from rag_ingest_dagster.engine.batch import Batch
from rag_ingest_dagster.engine.rejection import halving, reject
from rag_ingest_dagster.engine.writing import Turn, write_pages
from rag_ingest_dagster.locks import LockName
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.documents import Record
from rag_ingest_dagster.stores.ledger.work import Task


def index_graph(batch: Batch) -> Counter[str]:
    counts = Counter(documents=0, documents_removed=0, edges_written=0)
    batch.take_again(GRAPH)
    write_pages(batch, GRAPH, LockName.GRAPH, partial(_write_graph, batch, counts))
    return counts


def subgraphs_of(ledger: Ledger, states: Sequence[Document]) -> list[Subgraph]:
    """A channel's name is no part of any document's state, so that a new one rewrites none of them."""
    names = ledger.channels.names({(each.key.team_id, each.channel_id) for each in states if each.channel_id})
    return [changed(each.subgraph(), channel_name=names.get((each.key.team_id, each.channel_id))) for each in states]


def _write_graph(batch: Batch, counts: Counter[str], tasks: Sequence[Task], _turn: int) -> Turn:
    records = batch.services.ledger.documents.get(task.document for task in tasks)

    def write(some: Sequence[Record]) -> None:
        subgraphs = subgraphs_of(batch.services.ledger, [record.state for record in some if record.state])
        removed = [record.key for record in some if not record.state]
        batch.services.graph.write(subgraphs, removed)
        edges = sum(len(subgraph.edges) for subgraph in subgraphs)
        counts.update(documents=len(subgraphs), documents_removed=len(removed), edges_written=edges)

    refused = set()
    for record, error in halving(list(records.values()), write) if records else ():
        refused.add(record.key.id)
        if record.state:
            reject(batch, record.state, error)
    return Turn([task for task in tasks if task.document not in refused])
