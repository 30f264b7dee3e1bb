"""The chunks of the documents that have an event in some partitions, as the ledger now has them."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from rag_ingest_dagster.domain.chunks import IngestChunk
from rag_ingest_dagster.domain.generations import Generation
from rag_ingest_dagster.domain.ids import sha256
from rag_ingest_dagster.domain.readers import Reader
from rag_ingest_dagster.domain.text import Passage
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.documents import with_id
from rag_ingest_dagster.stores.ledger.versions import documents_in_partitions


def partition_chunks(
    ledger: Ledger, partitions: Sequence[str], visibilities: tuple[str, ...], team_id: str | None
) -> Iterator[IngestChunk]:
    if live := ledger.generations.live():
        for page in _pages(ledger, live, partitions, visibilities, team_id):
            yield from (chunk for chunk, _ in page)


def embedded_chunks(
    ledger: Ledger, partitions: Sequence[str], visibilities: tuple[str, ...], team_id: str | None
) -> Iterator[tuple[IngestChunk, NDArray[np.float32]]]:
    """Leaves out those that still wait for the embedder."""
    if live := ledger.generations.live():
        for page in _pages(ledger, live, partitions, visibilities, team_id):
            keyed = [(chunk, sha256(passage.embedded)) for chunk, passage in page]
            vectors = ledger.vector_cache.get(live.model.identity, {key for _, key in keyed})
            yield from ((chunk, vectors[key]) for chunk, key in keyed if key in vectors)


def _pages(
    ledger: Ledger, live: Generation, partitions: Sequence[str], visibilities: tuple[str, ...], team_id: str | None
) -> Iterator[list[tuple[IngestChunk, Passage]]]:
    for listed in ledger.documents.pages(with_id(documents_in_partitions(partitions))):
        ids = [record.key.id for record in listed if team_id in (None, record.key.team_id)]
        # One snapshot, or new text could be given under the labels of the old.
        with ledger.snapshot():
            records, cuts = ledger.documents.get(ids), ledger.passages.cuts(live.name, ids)
            passages = ledger.passages.of_documents(live.name, ids)
        cut = {
            chunk.chunk_id: (chunk, passage)
            for name, record in records.items()
            if (state := record.state) and name in cuts and cuts[name].basis == state.basis
            for place, passage in passages.get(name, {}).items()
            for chunk in [state.chunk(place, passage)]
        }
        for team in sorted({chunk.team_id for chunk, _ in cut.values()}):
            theirs = [chunk for chunk, _ in cut.values() if chunk.team_id == team]
            readable = ledger.reach(Reader(team, visibilities)).readable(theirs)
            yield [(chunk.as_stored(), cut[chunk.chunk_id][1]) for chunk in readable]
