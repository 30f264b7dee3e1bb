"""The chunks of the documents that have an event in some partitions, as the ledger now has them."""

from collections.abc import Iterator, Sequence
from typing import Any

from rag_ingest_dagster.domain.ids import sha256
from rag_ingest_dagster.domain.readers import Reader
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.documents import with_id
from rag_ingest_dagster.stores.ledger.versions import documents_in_partitions


def partition_rows(
    ledger: Ledger, partitions: Sequence[str], visibilities: tuple[str, ...], team_id: str | None, with_vectors: bool
) -> Iterator[dict[str, Any]]:
    """`with_vectors` gives each its `embedding`, and leaves out those that still wait for the embedder."""
    if not (live := ledger.generations.live()):
        return
    for listed in ledger.documents.pages(with_id(documents_in_partitions(partitions))):
        ids = [record.key.id for record in listed if team_id in (None, record.key.team_id)]
        # One snapshot, or new text could be given under the labels of the old.
        with ledger.snapshot():
            records, cuts = ledger.documents.get(ids), ledger.passages.cuts(live.name, ids)
            passages = ledger.passages.of_documents(live.name, ids)
        cut = {
            chunk.chunk_id: (chunk, sha256(passage.embedded))
            for name, record in records.items()
            if (state := record.state) and name in cuts and cuts[name].basis == state.basis
            for place, passage in passages.get(name, {}).items()
            for chunk in [state.chunk(place, passage)]
        }
        hashes = {text_hash for _, text_hash in cut.values()}
        vectors = ledger.vector_cache.get(live.model.identity, hashes) if with_vectors else {}
        for team in sorted({chunk.team_id for chunk, _ in cut.values()}):
            theirs = [chunk for chunk, _ in cut.values() if chunk.team_id == team]
            for chunk in ledger.reach(Reader(team, visibilities)).readable(theirs):
                if not with_vectors:
                    yield vars(chunk.as_stored())
                elif (vector := vectors.get(cut[chunk.chunk_id][1])) is not None:
                    yield vars(chunk.as_stored()) | {"embedding": vector}
