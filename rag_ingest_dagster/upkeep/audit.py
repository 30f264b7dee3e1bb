"""Checks the lake's files, and compares Milvus and the graph with the ledger, by content, a page at a time.

A page is first compared with no lock. What differs is compared again under the store's writer lock, where a document
with no mark cannot be in flight, so only real damage is reported. That goes into the record of health too.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal, NamedTuple

from rag_ingest_dagster.domain.chunks import IngestChunk
from rag_ingest_dagster.domain.clock import now
from rag_ingest_dagster.domain.generations import Generation
from rag_ingest_dagster.domain.ids import DocumentKey, sha256
from rag_ingest_dagster.domain.records import changed
from rag_ingest_dagster.domain.work import GRAPH
from rag_ingest_dagster.indexing.steps.graph import subgraphs_of
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.locks import LockName
from rag_ingest_dagster.stores.ledger.database import batched
from rag_ingest_dagster.stores.ledger.documents import has_work, in_channel, in_partitions, of_team, serving
from rag_ingest_dagster.stores.vectors.protocol import RowName, StoredChunk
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


@dataclass
class Audit:
    """Counts chunks in Milvus, and documents or stray parts in the graph."""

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


def audit(services: Services, repair_lease: str | None = None, report: Audit | None = None) -> Audit:
    """With a lease it also deletes what is orphaned, and marks the rest for that lease to write again."""
    report = audit_lake(services, report or Audit())
    for generation in services.ledger.generations.maintained():
        audit_vectors(services, generation, report, repair_lease)
    return audit_graph(services, report, repair_lease)


def audit_lake(services: Services, report: Audit) -> Audit:
    """No repair mends these: only a backup has the file."""
    lost = sorted(check_lake(services.ledger, services.lake).items())
    report.add(
        Finding("lake", "missing" if fault == "missing" else "stale", None, f"{path} is {fault}")
        for path, fault in lost
    )
    return report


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


def by_document(findings: Iterable[Finding]) -> dict[str, Counter[Fault]]:
    counts: dict[str, Counter[Fault]] = defaultdict(Counter)
    for finding in findings:
        if finding.key:
            counts[finding.key.id][finding.fault] += 1
    return counts


def audit_vectors(
    services: Services,
    generation: Generation,
    report: Audit,
    repair_lease: str | None = None,
    partitions: Sequence[str] | None = None,
) -> Audit:
    """Rows that belong to no document are looked for only in an audit of all partitions."""
    ledger, altered = services.ledger, set[str | None]()
    started_at, orphaned = now(), report.counts["orphaned"]
    for ids in _serving_pages(services, partitions):
        findings = []
        if suspects := _documents_in(compare_chunks(services, generation, ids)):
            with ledger.lock(LockName.VECTORS):
                findings = list(compare_chunks(services, generation, suspects))
            report.add(findings)
            # A row whose ids were altered also looks like nobody's, and is one fault all the same.
            altered.update(finding.chunk_id for finding in findings if finding.fault == "stale")
            if repair_lease:
                ledger.work.mark_each(generation.name, _documents_in(findings), repair_lease, in_bulk=True)
        ledger.health.note_damage(generation.name, ids, by_document(findings))
        report.on_page(len(ids))
    whole = partitions is None and services.vectors.exists(generation)
    for page in services.vectors.names(generation) if whole else ():
        if strangers := _unexpected(services, generation, [row for row in page if row.chunk_id not in altered]):
            with ledger.lock(LockName.VECTORS):
                present = services.vectors.present(generation, [chunk.chunk_id for chunk in strangers])
                orphans = _unexpected(services, generation, [chunk for chunk in strangers if chunk.chunk_id in present])
                if repair_lease and orphans:
                    services.vectors.delete(generation, [chunk.chunk_id for chunk in orphans])
            report.add(
                Finding("milvus", "orphaned", each.key, f"row {each.chunk_id}", each.chunk_id) for each in orphans
            )
    if partitions is None:
        ledger.health.note_audit(generation.name, started_at, report.counts["orphaned"] - orphaned)
    return report


def compare_chunks(
    services: Services, generation: Generation, document_ids: Iterable[str], places: range | None = None
) -> Iterator[Finding]:
    if not generation.searchable:
        # Its rows lack columns, and answer nobody. The generation that replaces it is audited before it does.
        return
    ledger = services.ledger
    with ledger.snapshot():
        ids = _settled(services, generation.name, document_ids)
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
    exists = services.vectors.exists(generation)
    for chunks in batched(expected, 1000):
        rows = services.vectors.fetch(generation, [chunk.chunk_id for chunk, _ in chunks]) if exists else []
        stored = {row.chunk.chunk_id: row for row in rows}
        vectors = ledger.vector_cache.get(generation.model.identity, {text_hash for _, text_hash in chunks})
        for chunk, text_hash in chunks:
            place = f"chunk {chunk.chunk_index}"
            if not (row := stored.get(chunk.chunk_id)):
                yield Finding("milvus", "missing", chunk.key, place, chunk.chunk_id)
            elif differing := _differences(chunk, vectors.get(text_hash), row):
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
    started_at, orphaned = now(), report.counts["orphaned"]
    for ids in _serving_pages(services, partitions):
        findings = []
        if suspects := _documents_in(compare_subgraphs(services, ids)):
            with ledger.lock(LockName.GRAPH):
                findings = list(compare_subgraphs(services, suspects))
            report.add(findings)
            if repair_lease:
                ledger.work.mark_each(GRAPH, _documents_in(findings), repair_lease, in_bulk=True)
        ledger.health.note_damage(GRAPH, ids, by_document(findings))
        report.on_page(len(ids))
    if partitions is not None:
        return report
    for keys in graph.documents():
        if strangers := _unknown(services, keys):
            with ledger.lock(LockName.GRAPH):
                orphans = _unknown(services, list(graph.read(strangers)))
                if repair_lease and orphans:
                    graph.write([], orphans)
            report.add(Finding("graph", "orphaned", key, "a node of no living document") for key in orphans)
    if next(graph.strays(), None):
        with ledger.lock(LockName.GRAPH):
            report.add(Finding("graph", "orphaned", None, stray) for stray in graph.strays(remove=bool(repair_lease)))
    ledger.health.note_audit(GRAPH, started_at, report.counts["orphaned"] - orphaned)
    return report


def compare_subgraphs(services: Services, document_ids: Iterable[str]) -> Iterator[Finding]:
    with services.ledger.snapshot():
        records = services.ledger.documents.get(_settled(services, GRAPH, document_ids))
    expected = subgraphs_of(services.ledger, [record.state for record in records.values() if record.state])
    stored = services.graph.read([subgraph.key for subgraph in expected])

    @cache
    def awaits_its_name(team_id: str, channel_id: str) -> bool:
        """A channel's new name is written with any one of its documents, so the others have no mark."""
        return bool(services.ledger.documents.some_ids(of_team(team_id), in_channel(channel_id), has_work([GRAPH])))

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


def _unknown(services: Services, keys: Sequence[DocumentKey]) -> list[DocumentKey]:
    with services.ledger.snapshot():
        settled = _settled(services, GRAPH, [key.id for key in keys])
        records = services.ledger.documents.get(settled)
    dead = {name for name in settled if name not in records or not records[name].state}
    return [key for key in keys if key.id in dead]
