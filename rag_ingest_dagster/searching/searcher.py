"""The first stage: from a query to its candidates, best first, for as long as the caller reads on."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from rag_ingest_dagster.domain.chunks import IngestChunk
from rag_ingest_dagster.domain.deadlines import give_way, waiting_for
from rag_ingest_dagster.domain.errors import IngestError, SetupError
from rag_ingest_dagster.domain.generations import Generation
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.embedding.protocol import Embedder, Vectors
from rag_ingest_dagster.searching.candidates import (
    Candidate,
    aged,
    best_first,
    first_of_each_document,
    held_below,
    only_asks,
)
from rag_ingest_dagster.searching.conversation import Neighbours
from rag_ingest_dagster.searching.options import Options
from rag_ingest_dagster.searching.query import Query
from rag_ingest_dagster.searching.ranking import FUSION_DEPTH, fuse, gather
from rag_ingest_dagster.settings import Settings
from rag_ingest_dagster.stores.vectors.protocol import Hit, VectorReader

# Each round's hits and their order depend on the query alone, so no result depends on how many are asked for.
_ROUNDS = ((FUSION_DEPTH, 11), (400, 201), (1600, 1201))
"""How many hits each search gives, and how many of them must be left by the cap on a document's chunks."""
# What is left of a message's score if the query names another author or time, or if the message only asks.
_OTHER_AUTHOR = 0.7
_OTHER_TIME = 0.7
_ONLY_ASKS = 0.8


class Searcher:
    def __init__(
        self,
        query: Query,
        options: Options,
        generation: Generation,
        embedder: Callable[[], Embedder],
        vectors: VectorReader,
        settings: Settings,
    ) -> None:
        self.query, self.options = query, options
        self._generation, self._embedder, self._vectors, self._settings = generation, embedder, vectors, settings
        self.embedder_error: IngestError | None = None
        """Why there was no search by meaning."""

    @cached_property
    def _vector(self) -> Vectors | None:
        try:
            with waiting_for("the embedder"):
                embedder = self._embedder()
                same = embedder.info.identity == self._generation.model.identity
                vector = embedder.embed_queries([self.query.subject])[0] if same else None
        except IngestError as error:
            if self.options.mode == "dense":
                raise
            self.embedder_error = error
            return None
        if not same:
            name = self._generation.model.name
            raise SetupError(f"the index was built with {name}, and cannot be searched with another model")
        return vector

    def _dense(self, where: SearchFilter, depth: int, needed: int, cap: int) -> list[Hit]:
        def fetch(limit: int, without: Sequence[str]) -> list[Hit]:
            vector = self._vector
            return [] if vector is None else self._vectors.search_dense(self._generation, vector, where, limit, without)

        return gather(fetch, depth=depth, needed=needed, per_document=cap)

    def _keyword(self, where: SearchFilter, depth: int, needed: int, cap: int) -> list[Hit]:
        def fetch(limit: int, without: Sequence[str]) -> list[Hit]:
            return self._vectors.search_keyword(self._generation, self.query.text, where, limit, without)

        return gather(fetch, depth=depth, needed=needed, per_document=cap)

    def _hits(self, where: SearchFilter, mode: str, depth: int, needed: int, cap: int) -> tuple[list[Hit], bool]:
        """Also says whether a deeper search could find more."""
        keyword = self._keyword(where, depth, needed, cap) if mode != "dense" else []
        if mode == "hybrid" and "_vector" not in vars(self):
            self.query.find_authors([hit.chunk for hit in keyword])
        dense = self._dense(where, depth, needed, cap) if mode != "keyword" else []
        weight = 0.0 if self.embedder_error else self._settings.search_dense_weight
        hits = fuse(dense, keyword, weight) if mode == "hybrid" else dense or keyword
        return hits, max(len(dense), len(keyword)) >= depth

    def candidates(self, where: SearchFilter, neighbours: Neighbours) -> Iterator[Candidate]:
        mode, cap = self.options.mode, self._settings.search_chunks_per_document
        seen: set[str] = set()
        taken: Counter[DocumentKey] = Counter()
        floor = None
        for number, (depth, needed) in enumerate(_ROUNDS):
            hits, deeper = self._hits(where, mode, depth, needed, cap)
            found = self._with_phrases([Candidate(hit.chunk, hit.score) for hit in hits], where)
            found = self._exact_first([each for each in found if each.chunk.chunk_id not in seen])
            if mode == "hybrid" and not number:
                found = self._in_conversation(found, where, neighbours)
            if self.options.recency_days:
                found = aged(found, self.options.recency_days, self.query)
            for each in held_below(best_first(found), floor):
                seen.add(each.chunk.chunk_id)
                taken[each.chunk.key] += 1
                if taken[each.chunk.key] <= cap:
                    floor = each.score
                    yield each
            if not deeper:
                return

    def nearest(self, where: SearchFilter, count: int) -> list[Candidate]:
        """The best chunk of each of some documents, which need share no word with the query."""
        mode = "dense" if self.options.mode == "keyword" else self.options.mode
        hits, _ = self._hits(where, mode, FUSION_DEPTH, count, 1)
        found = self._with_phrases([Candidate(hit.chunk, hit.score) for hit in hits], where)
        return list(first_of_each_document(found).values())[:count]

    def _with_phrases(self, found: list[Candidate], where: SearchFilter) -> list[Candidate]:
        return [each for each in found if self.query.has_phrases(each.chunk)] if where.phrases else found

    def _exact_first(self, found: list[Candidate]) -> list[Candidate]:
        """A near twin of a code has nearly the same vector and words, so only reading the text tells them apart."""
        if self.options.mode == "dense":
            return found
        exactness = []
        for each in found:
            give_way()
            exactness.append(self.query.exactness(each.chunk))
        if not (most := max(exactness, default=0.0)):
            return found
        top = found[0].score
        scale = 1 / (1 + most) if self.options.mode == "hybrid" else 1.0
        return best_first(
            replace(each, score=(each.score + exact * top) * scale, exactness=exact)
            for each, exact in zip(found, exactness, strict=True)
        )

    def _in_conversation(self, found: list[Candidate], where: SearchFilter, neighbours: Neighbours) -> list[Candidate]:
        """A message lends by how well it matches, whoever wrote it: the one who is asked about may be who answers."""
        query = self.query
        if query.periods:
            found = best_first(_demoted(found, query.names_time, _OTHER_TIME))
        found = self._with_phrases(neighbours.lend(found), where)
        found = _demoted(found, query.names_author, _OTHER_AUTHOR)
        return _demoted(found, lambda chunk: not only_asks(chunk) or chunk.text == query.text, _ONLY_ASKS)


def _demoted(found: list[Candidate], fits: Callable[[IngestChunk], bool], share: float) -> list[Candidate]:
    """If some of the messages fit, the others keep only a share of their score."""
    fitting = {each.chunk.chunk_id: fits(each.chunk) for each in found if each.chunk.kind == "message"}
    if not any(fitting.values()):
        return found
    return [
        each if each.exactness or fitting.get(each.chunk.chunk_id, True) else replace(each, score=each.score * share)
        for each in found
    ]
