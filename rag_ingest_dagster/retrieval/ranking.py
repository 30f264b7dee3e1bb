"""From the hits of one or two searches to one ranked list."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.stores.vectors.protocol import Hit

Fetch = Callable[[int, Sequence[str]], list[Hit]]
"""Takes a limit and the ids of documents to pass over."""


def best_first(hits: Iterable[Hit]) -> list[Hit]:
    return sorted(hits, key=lambda hit: (-hit.score, hit.chunk.chunk_id))


def capped(hits: Iterable[Hit], per_document: int) -> list[Hit]:
    seen: Counter[DocumentKey] = Counter()
    kept = []
    for hit in hits:
        seen[hit.chunk.key] += 1
        if seen[hit.chunk.key] <= per_document:
            kept.append(hit)
    return kept


def gather(fetch: Fetch, *, depth: int, needed: int, per_document: int) -> list[Hit]:
    """The best `depth` hits, and then more, past the documents that crowd them, until `needed` survive the cap."""
    hits: dict[str, Hit] = {}
    crowding: list[str] = []
    while True:
        page = fetch(depth, crowding)
        known = len(hits)
        hits |= {hit.chunk.chunk_id: hit for hit in page}
        counts = Counter(hit.chunk.key for hit in hits.values())
        usable = sum(min(count, per_document) for count in counts.values())
        if len(page) < depth or usable >= needed or len(hits) == known:
            return best_first(hits.values())
        crowding = [key.id for key, count in counts.items() if count >= per_document]


def fuse(dense: Sequence[Hit], keyword: Sequence[Hit], dense_weight: float) -> list[Hit]:
    """Adds up scores scaled to 0..1. Ranks would let a keyword search that found nothing real outvote the vectors."""
    scores: dict[str, float] = {}
    # BM25 has a true zero, no shared word. Cosines crowd into a band whose place depends on the model.
    floor = min((hit.score for hit in dense), default=0.0)
    for hits, zero, weight in ((dense, floor, dense_weight), (keyword, 0.0, 1 - dense_weight)):
        span = max((hit.score for hit in hits), default=zero) - zero
        for hit in hits if weight else ():
            scaled = (hit.score - zero) / span if span > 0 else 1.0
            scores[hit.chunk.chunk_id] = scores.get(hit.chunk.chunk_id, 0.0) + weight * scaled
    chunks = {hit.chunk.chunk_id: hit.chunk for hit in (*dense, *keyword)}
    return best_first(Hit(chunks[chunk_id], score) for chunk_id, score in scores.items())
