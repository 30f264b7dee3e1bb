"""Checks the lake's files, and compares Milvus and the graph with the ledger, by content, a page at a time.

A page is first compared with no lock. What differs is compared again under the store's writer lock, where a document
with no mark cannot be in flight, so only real damage is reported. That goes into the record of health too.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, Literal, NamedTuple

from rag_ingest_dagster.domain.chunks import IngestChunk
from rag_ingest_dagster.domain.clock import now
from rag_ingest_dagster.domain.generations import Generation
from rag_ingest_dagster.domain.ids import DocumentKey, sha256
from rag_ingest_dagster.domain.records import changed
from rag_ingest_dagster.domain.work import GRAPH
from rag_ingest_dagster.indexing.steps.graph import subgraphs_of
from rag_ingest_dagster.locks import LockName
from rag_ingest_dagster.stores.graph.protocol import GraphStore
from rag_ingest_dagster.stores.lake import Lake
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.database import batched
from rag_ingest_dagster.stores.ledger.documents import has_work, in_channels, in_partitions, of_team, serving
from rag_ingest_dagster.stores.vectors.protocol import RowName, StoredChunk, VectorStore
from rag_ingest_dagster.upkeep.lake_check import check_lake

Fault = Literal["missing", "stale", "orphaned"]
FAULTS: tuple[Fault, ...] = ("missing", "stale", "orphaned")

_NAMED_FINDINGS = 200
_PAGE_DOCUMENTS = 200
# The same text may have been embedded again, on other hardware, since its row was written.
_LEAST_COSINE = 0.97


class Finding(NamedTuple):
    store: Literal["lake", "milvus", "graph"]
    fault: Fault
    key: DocumentKey | None
    detail: str
    chunk_id: str | None = None

    def to_json(self) -> dict[str, Any]:
        names = {name: getattr(self.key, name, None) for name in ("team_id", "kind", "source_id")}
        return {"store": self.store, "fault": self.fault, **names, "detail": self.detail}


class Index(NamedTuple):
    target: str
    lock: LockName
    compare: Callable[..., Iterator[Finding]]
    """Takes documents' ids."""


@dataclass
class Audit:
    """Counts chunks in Milvus, and documents or stray parts in the graph."""

    repair_lease: str | None = None
    """With one it also deletes what is orphaned, and marks the rest for that lease to write again."""
    partitions: Sequence[str] = ()
    """By default all. Only then is the lake checked, and anything looked for that belongs to no document."""
    counts: Counter[Fault] = field(default_factory=Counter)
    findings: list[Finding] = field(default_factory=list)
    """The first few."""
    on_page: Callable[[int], None] = field(default=lambda _: None, compare=False, repr=False)
    """Is given the number of documents in each page that has been compared."""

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


def audit(ledger: Ledger, lake: Lake, vectors: VectorStore, graph: GraphStore, report: Audit | None = None) -> Audit:
    report = audit_lake(ledger, lake, report or Audit())
    for generation in ledger.generations.maintained():
        audit_vectors(ledger, vectors, generation, report)
    return audit_graph(ledger, graph, report)


def audit_lake(ledger: Ledger, lake: Lake, report: Audit) -> Audit:
    """No repair mends these: only a backup has the file."""
    for path, fault in [] if report.partitions else sorted(check_lake(ledger, lake).items()):
        report.add([Finding("lake", "missing" if fault == "missing" else "stale", None, f"{path} is {fault}")])
    return report


def _audit_pages(ledger: Ledger, index: Index, report: Audit) -> set[str | None]:
    """Compares the documents that answer. Gives the ids of the rows that it found stale."""
    chosen, stale = [in_partitions(report.partitions)] if report.partitions else [], set[str | None]()
    for page in ledger.documents.pages(serving(), *chosen, size=_PAGE_DOCUMENTS):
        ids, findings = [record.key.id for record in page], []
        if suspects := by_document(index.compare(ids)):
            with ledger.lock(index.lock):
                findings = list(index.compare(suspects))
            report.add(findings)
            stale.update(finding.chunk_id for finding in findings if finding.fault == "stale")
            if report.repair_lease:
                ledger.work.mark_each(index.target, by_document(findings), report.repair_lease, in_bulk=True)
        ledger.health.note_damage(index.target, ids, by_document(findings))
        report.on_page(len(ids))
    return stale


def unmarked(ledger: Ledger, ids: Iterable[str], *targets: str) -> list[str]:
    """Those of the documents that have no work for these."""
    marked = ledger.work.marked(wanted := list(ids), *targets)
    return [name for name in wanted if name not in marked]


def by_document(findings: Iterable[Finding]) -> dict[str, Counter[Fault]]:
    counts: dict[str, Counter[Fault]] = defaultdict(Counter)
    for finding in findings:
        if finding.key:
            counts[finding.key.id][finding.fault] += 1
    return counts


def audit_vectors(ledger: Ledger, vectors: VectorStore, generation: Generation, report: Audit) -> Audit:
    started_at, orphaned = now(), report.counts["orphaned"]
    index = Index(generation.name, LockName.VECTORS, partial(compare_chunks, ledger, vectors, generation))
    # A row whose ids were altered also looks like nobody's, and is one fault all the same.
    altered = _audit_pages(ledger, index, report)
    if report.partitions:
        return report
    for page in vectors.names(generation) if vectors.exists(generation) else ():
        if strangers := _unexpected(ledger, generation, [row for row in page if row.chunk_id not in altered]):
            with ledger.lock(LockName.VECTORS):
                present = vectors.present(generation, [chunk.chunk_id for chunk in strangers])
                orphans = _unexpected(ledger, generation, [chunk for chunk in strangers if chunk.chunk_id in present])
                if report.repair_lease and orphans:
                    vectors.delete(generation, [chunk.chunk_id for chunk in orphans])
            report.add(
                Finding("milvus", "orphaned", each.key, f"row {each.chunk_id}", each.chunk_id) for each in orphans
            )
    ledger.health.note_audit(generation.name, started_at, report.counts["orphaned"] - orphaned)
    return report


def compare_chunks(
    ledger: Ledger, vectors: VectorStore, generation: Generation, documents: Iterable[str], places: range | None = None
) -> Iterator[Finding]:
    if not generation.searchable:
        # Its rows lack columns, and answer nobody. The generation that replaces it is audited before it does.
        return
    with ledger.snapshot():
        ids = unmarked(ledger, documents, generation.name)
        records, passages = ledger.documents.get(ids), ledger.passages.of_documents(generation.name, ids, places)
        cuts = ledger.passages.cuts(generation.name, ids)
    expected = (
        (record.state.chunk(place, passage).as_stored(), sha256(passage.embedded))
        for name, record in records.items()
        for place, passage in passages.get(name, {}).items()
        if record.state
    )
    for name, record in records.items():
        if record.state and record.state.content and name not in cuts:
            yield Finding("milvus", "missing", record.key, "it was never chunked")
    exists = vectors.exists(generation)
    for chunks in batched(expected, 1000):
        rows = vectors.fetch(generation, [chunk.chunk_id for chunk, _ in chunks]) if exists else []
        stored = {row.chunk.chunk_id: row for row in rows}
        cached = ledger.vector_cache.get(generation.model.identity, {text_hash for _, text_hash in chunks})
        for chunk, text_hash in chunks:
            place = f"chunk {chunk.chunk_index}"
            if not (row := stored.get(chunk.chunk_id)):
                yield Finding("milvus", "missing", chunk.key, place, chunk.chunk_id)
            elif differing := ", ".join(_differences(chunk, cached.get(text_hash), row)):
                yield Finding("milvus", "stale", chunk.key, f"{place} differs in {differing}", chunk.chunk_id)


def _differences(chunk: IngestChunk, vector: Any, row: StoredChunk) -> list[str]:
    names = [name for name, value in vars(chunk).items() if getattr(row.chunk, name) != value]
    if vector is not None and (
        row.vector is None or not _LEAST_COSINE <= float(row.vector @ vector) <= 2 - _LEAST_COSINE
    ):
        names.append("embedding")
    return names or ([] if row.intact else ["a derived column"])


def _unexpected(ledger: Ledger, generation: Generation, rows: Sequence[RowName]) -> list[RowName]:
    with ledger.snapshot():
        settled = set(unmarked(ledger, {row.key.id for row in rows}, generation.name))
        cuts = ledger.passages.cuts(generation.name, settled)

    def expected(row: RowName) -> bool:
        key = row.key
        if row.chunk_id != key.chunk_id(row.chunk_index):
            return False
        return key.id not in settled or (key.id in cuts and 0 <= row.chunk_index < cuts[key.id].chunks)

    return [row for row in rows if not expected(row)]


def audit_graph(ledger: Ledger, graph: GraphStore, report: Audit) -> Audit:
    started_at, orphaned = now(), report.counts["orphaned"]
    index = Index(GRAPH, LockName.GRAPH, partial(compare_subgraphs, ledger, graph))
    _audit_pages(ledger, index, report)
    if report.partitions:
        return report
    for keys in graph.documents():
        if strangers := _unknown(ledger, keys):
            with ledger.lock(LockName.GRAPH):
                orphans = _unknown(ledger, list(graph.read(strangers)))
                if report.repair_lease and orphans:
                    graph.write([], orphans)
            report.add(Finding("graph", "orphaned", key, "a node of no living document") for key in orphans)
    if next(graph.strays(), None):
        with ledger.lock(LockName.GRAPH):
            strays = graph.strays(remove=bool(report.repair_lease))
            report.add(Finding("graph", "orphaned", None, stray) for stray in strays)
    ledger.health.note_audit(GRAPH, started_at, report.counts["orphaned"] - orphaned)
    return report


def compare_subgraphs(ledger: Ledger, graph: GraphStore, document_ids: Iterable[str]) -> Iterator[Finding]:
    with ledger.snapshot():
        records = ledger.documents.get(unmarked(ledger, document_ids, GRAPH))
    expected = subgraphs_of(ledger, [record.state for record in records.values() if record.state])
    stored = graph.read([subgraph.key for subgraph in expected])

    @cache
    def awaits_its_name(team_id: str, channel_id: str) -> bool:
        """A channel's new name is written with any one of its documents, so the others have no mark."""
        return bool(ledger.documents.some_ids(of_team(team_id), in_channels([channel_id]), has_work([GRAPH])))

    for subgraph in expected:
        if not (found := stored.get(subgraph.key)):
            yield Finding("graph", "missing", subgraph.key, "its node")
        elif found != subgraph:
            if changed(found, channel_name=subgraph.channel_name) == subgraph and awaits_its_name(
                subgraph.key.team_id, str(records[subgraph.key.id].channel_id)
            ):
                continue
            lacking, surplus = len(subgraph.edges - found.edges), len(found.edges - subgraph.edges)
            detail = f"{lacking} edges lacking, {surplus} too many" if lacking or surplus else "its node differs"
            yield Finding("graph", "stale", subgraph.key, detail)


def _unknown(ledger: Ledger, keys: Sequence[DocumentKey]) -> list[DocumentKey]:
    with ledger.snapshot():
        settled = unmarked(ledger, [key.id for key in keys], GRAPH)
        records = ledger.documents.get(settled)
    dead = {name for name in settled if name not in records or not records[name].state}
    return [key for key in keys if key.id in dead]
