"""Compares Milvus and the graph with the ledger, by content, a page at a time.

A page is first compared with no lock. What differs is compared again under the store's writer lock, where a document
with no mark cannot be in flight, so only real damage is reported.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from rag_ingest_dagster.domain.chunks import IngestChunk
from rag_ingest_dagster.domain.generations import Generation
from rag_ingest_dagster.domain.ids import DocumentKey, sha256
from rag_ingest_dagster.domain.work import GRAPH
from rag_ingest_dagster.pipeline.generations import VECTORS_LOCK
from rag_ingest_dagster.pipeline.index import GRAPH_LOCK
from rag_ingest_dagster.pipeline.services import Services
from rag_ingest_dagster.stores.ledger.database import batched
from rag_ingest_dagster.stores.ledger.documents import in_partitions, serving
from rag_ingest_dagster.stores.vectors.protocol import RowName, StoredChunk

Fault = Literal["missing", "stale", "orphaned"]
FAULTS: tuple[Fault, ...] = ("missing", "stale", "orphaned")

_NAMED_FINDINGS = 200
_PAGE_DOCUMENTS = 200
# The same text may have been embedded again, on other hardware, since its row was written.
_LEAST_COSINE = 0.97


class Finding(NamedTuple):
    store: Literal["milvus", "graph"]
    fault: Fault
    key: DocumentKey | None
    detail: str
    chunk_id: str | None = None

    def to_json(self) -> dict[str, Any]:
        names = {name: getattr(self.key, name, None) for name in ("team_id", "kind", "source_id")}
        return {"store": self.store, "fault": self.fault, **names, "detail": self.detail}


@dataclass
class Audit:
    """Counts chunks in Milvus, and documents or stray parts in the graph."""

    counts: Counter[Fault] = field(default_factory=Counter)
    findings: list[Finding] = field(default_factory=list)
    """The first few."""

    @property
    def total(self) -> int:
        return self.counts.total()

    def add(self, findings: Iterable[Finding]) -> None:
        for finding in findings:
            self.counts[finding.fault] += 1
            if len(self.findings) < _NAMED_FINDINGS:
                self.findings.append(finding)

    def summary(self) -> str:
        return ", ".join(f"{self.counts[fault]} {fault}" for fault in FAULTS)


def audit(services: Services, repair_lease: str | None = None) -> Audit:
    """With a lease it also deletes what is orphaned, and marks the rest for that lease to write again."""
    report = Audit()
    for generation in services.ledger.generations.maintained():
        audit_vectors(services, generation, report, repair_lease)
    return audit_graph(services, report, repair_lease)


def _serving_pages(services: Services, partitions: Sequence[str] | None) -> Iterator[list[str]]:
    chosen = [] if partitions is None else [in_partitions(partitions)]
    for page in services.ledger.documents.pages(serving(), *chosen, size=_PAGE_DOCUMENTS):
        yield [record.key.id for record in page]


def _settled(services: Services, target: str, ids: Iterable[str]) -> list[str]:
    wanted = list(ids)
    marked = {row.document for row in services.ledger.work.of_documents(wanted) if row.target == target}
    return [name for name in wanted if name not in marked]


def _documents_in(findings: Iterable[Finding]) -> set[str]:
    return {finding.key.id for finding in findings if finding.key}


def audit_vectors(
    services: Services,
    generation: Generation,
    report: Audit,
    repair_lease: str | None = None,
    partitions: Sequence[str] | None = None,
) -> Audit:
    """Rows that belong to no document are looked for only in an audit of all partitions."""
    ledger, altered = services.ledger, set[str | None]()
    for ids in _serving_pages(services, partitions):
        if suspects := _documents_in(compare_chunks(services, generation, ids)):
            with ledger.lock(VECTORS_LOCK):
                findings = list(compare_chunks(services, generation, suspects))
            report.add(findings)
            # A row whose ids were altered also looks like nobody's, and is one fault all the same.
            altered.update(finding.chunk_id for finding in findings if finding.fault == "stale")
            if repair_lease:
                ledger.work.mark_each(generation.name, _documents_in(findings), repair_lease, in_bulk=True)
    whole = partitions is None and services.vectors.exists(generation)
    for page in services.vectors.names(generation) if whole else ():
        if strangers := _unexpected(services, generation, [row for row in page if row.chunk_id not in altered]):
            with ledger.lock(VECTORS_LOCK):
                present = services.vectors.present(generation, [chunk.chunk_id for chunk in strangers])
                orphans = _unexpected(services, generation, [chunk for chunk in strangers if chunk.chunk_id in present])
                if repair_lease and orphans:
                    services.vectors.delete(generation, [chunk.chunk_id for chunk in orphans])
            report.add(
                Finding("milvus", "orphaned", each.key, f"row {each.chunk_id}", each.chunk_id) for each in orphans
            )
    return report


def compare_chunks(services: Services, generation: Generation, document_ids: Iterable[str]) -> Iterator[Finding]:
    ledger = services.ledger
    with ledger.snapshot():
        ids = _settled(services, generation.name, document_ids)
        records, passages = ledger.documents.get(ids), ledger.passages.of_documents(generation.name, ids)
        cuts = ledger.passages.cuts(generation.name, ids)
    expected = (
        record.state.chunk(place, passage)
        for name, record in records.items()
        for place, passage in passages.get(name, {}).items()
        if record.state
    )
    for name, record in records.items():
        if record.state and record.state.content and name not in cuts:
            yield Finding("milvus", "missing", record.key, "it was never chunked")
    exists = services.vectors.exists(generation)
    for chunks in batched(expected, 1000):
        rows = services.vectors.fetch(generation, [chunk.chunk_id for chunk in chunks]) if exists else []
        stored = {row.chunk.chunk_id: row for row in rows}
        vectors = ledger.vector_cache.get(generation.model.identity, {sha256(chunk.text) for chunk in chunks})
        for chunk in chunks:
            place = f"chunk {chunk.chunk_index}"
            if not (row := stored.get(chunk.chunk_id)):
                yield Finding("milvus", "missing", chunk.key, place, chunk.chunk_id)
            elif differing := _differences(chunk.as_stored(), vectors.get(sha256(chunk.text)), row):
                yield Finding(
                    "milvus", "stale", chunk.key, f"{place} differs in {', '.join(differing)}", chunk.chunk_id
                )


def _differences(chunk: IngestChunk, vector: Any, row: StoredChunk) -> list[str]:
    names = [name for name, value in vars(chunk).items() if getattr(row.chunk, name) != value]
    if vector is not None and (
        row.vector is None or not _LEAST_COSINE <= float(row.vector @ vector) <= 2 - _LEAST_COSINE
    ):
        names.append("embedding")
    return names or ([] if row.intact else ["a derived column"])


def _unexpected(services: Services, generation: Generation, rows: Sequence[RowName]) -> list[RowName]:
    with services.ledger.snapshot():
        settled = set(_settled(services, generation.name, {row.key.id for row in rows}))
        cuts = services.ledger.passages.cuts(generation.name, settled)

    def expected(row: RowName) -> bool:
        key = row.key
        if row.chunk_id != key.chunk_id(row.chunk_index):
            return False
        return key.id not in settled or (key.id in cuts and 0 <= row.chunk_index < cuts[key.id].chunks)

    return [row for row in rows if not expected(row)]


def audit_graph(
    services: Services, report: Audit, repair_lease: str | None = None, partitions: Sequence[str] | None = None
) -> Audit:
    ledger, graph = services.ledger, services.graph
    for ids in _serving_pages(services, partitions):
        if suspects := _documents_in(compare_subgraphs(services, ids)):
            with ledger.lock(GRAPH_LOCK):
                findings = list(compare_subgraphs(services, suspects))
            report.add(findings)
            if repair_lease:
                ledger.work.mark_each(GRAPH, _documents_in(findings), repair_lease, in_bulk=True)
    if partitions is not None:
        return report
    for keys in graph.documents():
        if strangers := _unknown(services, keys):
            with ledger.lock(GRAPH_LOCK):
                orphans = _unknown(services, list(graph.read(strangers)))
                if repair_lease and orphans:
                    graph.write([], orphans)
            report.add(Finding("graph", "orphaned", key, "a node of no living document") for key in orphans)
    if next(graph.strays(), None):
        with ledger.lock(GRAPH_LOCK):
            report.add(Finding("graph", "orphaned", None, stray) for stray in graph.strays(remove=bool(repair_lease)))
    return report


def compare_subgraphs(services: Services, document_ids: Iterable[str]) -> Iterator[Finding]:
    with services.ledger.snapshot():
        records = services.ledger.documents.get(_settled(services, GRAPH, document_ids))
    expected = [record.state.subgraph() for record in records.values() if record.state]
    stored = services.graph.read([subgraph.key for subgraph in expected])
    for subgraph in expected:
        if not (found := stored.get(subgraph.key)):
            yield Finding("graph", "missing", subgraph.key, "its node")
        elif found != subgraph:
            lacking, surplus = len(subgraph.edges - found.edges), len(found.edges - subgraph.edges)
            detail = f"{lacking} edges lacking, {surplus} too many" if lacking or surplus else "its node differs"
            yield Finding("graph", "stale", subgraph.key, detail)


def _unknown(services: Services, keys: Sequence[DocumentKey]) -> list[DocumentKey]:
    with services.ledger.snapshot():
        settled = _settled(services, GRAPH, [key.id for key in keys])
        records = services.ledger.documents.get(settled)
    dead = {name for name in settled if name not in records or not records[name].state}
    return [key for key in keys if key.id in dead]
