"""From the hits of one or two searches to one ranked list."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from rag_ingest_dagster.stores.vectors.protocol import Hit

# Scores are scaled over this many hits of each search, so that a small `top_k` does not change the ranking.
FUSION_DEPTH = 100
_LEAST_COSINE_SPAN = 0.2
_JUST_BELOW = 0.999

Fetch = Callable[[int, Sequence[str]], list[Hit]]
"""Takes a limit and the ids of documents to pass over."""


def best_first(hits: Iterable[Hit]) -> list[Hit]:
    return sorted(hits, key=lambda hit: (-hit.score, hit.chunk.chunk_id))


def gather(fetch: Fetch, *, depth: int, needed: int, per_document: int) -> list[Hit]:
    """The best `depth` hits, and then more, past the documents that crowd them, until `needed` survive the cap."""
    hits: dict[str, Hit] = {}
    crowding: list[str] = []
    while True:
        page = fetch(depth, crowding)
        fresh = [hit for hit in page if hit.chunk.chunk_id not in hits]
        hits |= {hit.chunk.chunk_id: hit for hit in _held_below(fresh, hits.values())}
        counts = Counter(hit.chunk.key for hit in hits.values())
        usable = sum(min(count, per_document) for count in counts.values())
        if len(page) < depth or usable >= needed or not fresh:
            return best_first(hits.values())
        crowding = [key.id for key, count in counts.items() if count >= per_document]


def _held_below(later: list[Hit], earlier: Iterable[Hit]) -> list[Hit]:
    """A word gets rarer once documents full of it are passed over, so BM25 may score worse hits higher."""
    floor = min((hit.score for hit in earlier), default=0.0)
    top = max((hit.score for hit in later), default=0.0)
    if not 0 < floor < top:
        return later
    return [Hit(hit.chunk, hit.score * floor / top * _JUST_BELOW) for hit in later]


def fuse(dense: Sequence[Hit], keyword: Sequence[Hit], dense_weight: float) -> list[Hit]:
    """Adds up scores scaled to 0..1. Ranks would let a keyword search that found nothing real outvote the vectors."""
    scores: dict[str, float] = {}
    # BM25 has a true zero, no shared word. Cosines crowd into a band whose place depends on the model.
    floor = min((hit.score for hit in dense), default=0.0)
    if 0 < len(dense) < FUSION_DEPTH:
        # Among a few chunks, a hair's difference would be stretched to the whole scale and outvote an exact word.
        floor = min(floor, max(hit.score for hit in dense) - _LEAST_COSINE_SPAN)
    for hits, zero in ((dense, floor), (keyword, 0.0)):
        span = max((hit.score for hit in hits), default=zero) - zero
        for hit in hits:
            weight = _for_messages(dense_weight) if hit.chunk.kind == "message" else dense_weight
            if weight := weight if hits is dense else 1 - weight:
                scaled = (hit.score - zero) / span if span > 0 else 1.0
                scores[hit.chunk.chunk_id] = scores.get(hit.chunk.chunk_id, 0.0) + weight * scaled
    chunks = {hit.chunk.chunk_id: hit.chunk for hit in (*dense, *keyword)}
    return best_first(Hit(chunks[chunk_id], score) for chunk_id, score in scores.items())


def _for_messages(dense_weight: float) -> float:
    """A few casual words make a poorer vector than a paragraph does. 0.6 becomes 0.48, and 0 and 1 stay."""
    return dense_weight * (1 + dense_weight) / 2
