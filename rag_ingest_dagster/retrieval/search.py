"""Search over one generation: by meaning, by words or by both, and on request onward through the graph."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.generations import Generation
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.domain.visibility import clean_visibility
from rag_ingest_dagster.embedding.protocol import Embedder, Vectors
from rag_ingest_dagster.retrieval.matches import Match, telling_stems, to_match
from rag_ingest_dagster.retrieval.ranking import FUSION_DEPTH, Fetch, capped, fuse, gather
from rag_ingest_dagster.settings import Settings
from rag_ingest_dagster.stores.graph.protocol import GraphStore
from rag_ingest_dagster.stores.vectors.protocol import Hit, VectorStore

MODES = ("hybrid", "dense", "keyword")

_GRAPH_SEEDS = 3
_GRAPH_NEIGHBOURS = 50
_PLACES_PER_GRAPH_MATCH = 3


def search(
    query: str,
    where: SearchFilter,
    *,
    generation: Generation,
    embedder: Embedder,
    vectors: VectorStore,
    settings: Settings,
    top_k: int = 10,
    mode: str = "hybrid",
    graph: GraphStore | None = None,
) -> list[Match]:
    """At most `top_k` matches, best first. With `graph`, the last third may come from related documents."""
    check_request(query, top_k, mode, settings)
    _check_filter(where, settings)
    if (mode != "keyword" or graph is not None) and embedder.info.identity != generation.model.identity:
        raise SetupError(f"the index was built with {generation.model.name}, and cannot be searched with another model")
    where = replace(where, visibilities=tuple(map(clean_visibility, where.visibilities)))
    searcher = _Searcher(query, mode, generation, embedder, vectors, settings)
    hits = searcher.rank(where, top_k, settings.search_chunks_per_document)
    related: list[Hit] = []
    if graph is not None and hits:
        hits, related = _expand(hits, where, top_k, searcher, graph)
    wanted = telling_stems(query)
    return [to_match(hit, wanted, "search") for hit in hits] + [to_match(hit, wanted, "graph") for hit in related]


@dataclass(frozen=True)
class _Searcher:
    query: str
    mode: str
    generation: Generation
    embedder: Embedder
    vectors: VectorStore
    settings: Settings

    def rank(self, where: SearchFilter, top_k: int, per_document: int) -> list[Hit]:
        def dense(limit: int, without: Sequence[str]) -> list[Hit]:
            return self.vectors.search_dense(self.generation, self._embedded[0], where, limit, without)

        def keyword(limit: int, without: Sequence[str]) -> list[Hit]:
            return self.vectors.search_keyword(self.generation, self.query, where, limit, without)

        def best(fetch: Fetch) -> list[Hit]:
            depth = max(2 * top_k, FUSION_DEPTH if self.mode == "hybrid" else 0)
            return gather(fetch, depth=depth, needed=top_k, per_document=per_document)

        if self.mode == "hybrid":
            hits = fuse(best(dense), best(keyword), self.settings.search_dense_weight)
        else:
            hits = best(dense if self.mode == "dense" else keyword)
        return capped(hits, per_document)[:top_k]

    @cached_property
    def _embedded(self) -> Vectors:
        return self.embedder.embed_queries([self.query])


def _expand(
    hits: list[Hit], where: SearchFilter, top_k: int, searcher: _Searcher, graph: GraphStore
) -> tuple[list[Hit], list[Hit]]:
    """The direct hits that keep their places, and after them the best chunk of each of some related documents."""
    safe = hits[: top_k - top_k // _PLACES_PER_GRAPH_MATCH]
    places = min(top_k - len(safe), max(top_k // _PLACES_PER_GRAPH_MATCH, 1))
    if not places:
        return hits, []
    shown = list(dict.fromkeys(hit.chunk.key for hit in safe))
    neighbours = graph.related(shown[:_GRAPH_SEEDS], where.visibilities, _GRAPH_NEIGHBOURS + len(shown))
    ids = {key.id for key, _ in neighbours} - {key.id for key in shown}
    if where.document_ids:
        ids &= set(where.document_ids)
    if not ids:
        return hits, []
    # The graph only proposes: Milvus applies the whole filter again. A neighbour need share no word with the query.
    by_meaning = replace(searcher, mode="dense") if searcher.mode == "keyword" else searcher
    related = by_meaning.rank(replace(where, document_ids=tuple(sorted(ids))), places, per_document=1)
    taken = {hit.chunk.key for hit in related}
    direct = [hit for hit in hits if hit.chunk.key not in taken][: top_k - len(related)]
    # Scores from a search among neighbours have a scale of their own, and must not seem to beat a direct hit.
    return direct, [Hit(hit.chunk, min(hit.score, direct[-1].score)) for hit in related]


def check_request(query: str, top_k: int, mode: str, settings: Settings) -> None:
    if _size("query", query) > settings.max_query_bytes:
        raise SetupError(f"query is longer than {settings.max_query_bytes} bytes (RAG_MAX_QUERY_BYTES)")
    if not query.strip():
        raise SetupError("query is empty")
    if mode not in MODES:
        raise SetupError(f"mode must be one of {', '.join(MODES)}")
    if isinstance(top_k, bool) or not isinstance(top_k, int) or not 1 <= top_k <= settings.max_top_k:
        raise SetupError(f"top_k must be a whole number from 1 to {settings.max_top_k} (RAG_MAX_TOP_K)")


def _check_filter(where: SearchFilter, settings: Settings) -> None:
    if len(where.tags) > settings.max_tags:
        raise SetupError(f"tags has more than {settings.max_tags} values (RAG_MAX_TAGS)")
    for field, value in vars(where).items():
        for text in value if isinstance(value, tuple) else (value,):
            if isinstance(text, str):
                _size(field, text)


def _size(field: str, text: str) -> int:
    try:
        return len(text.encode())
    except UnicodeEncodeError:
        raise SetupError(f"{field} is not valid Unicode") from None
