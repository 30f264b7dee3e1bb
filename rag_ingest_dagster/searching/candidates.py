"""A chunk on its way to a place on the page, and the searches that find such chunks."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from rag_ingest_dagster.domain.chunks import IngestChunk, said_at
from rag_ingest_dagster.domain.clock import to_micros
from rag_ingest_dagster.domain.conversations import Line, author_of
from rag_ingest_dagster.domain.deadlines import waiting_for
from rag_ingest_dagster.domain.errors import IngestError, SetupError
from rag_ingest_dagster.domain.generations import Generation
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.domain.records import cached
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.embedding.protocol import Embedder, Vectors
from rag_ingest_dagster.searching.corrections import correct
from rag_ingest_dagster.searching.matches import Feature, Step
from rag_ingest_dagster.searching.query import Query
from rag_ingest_dagster.searching.wording import Terms, terms_of
from rag_ingest_dagster.stores.vectors.protocol import Hit, VectorReader
from rag_ingest_dagster.text.keywords import with_kin

# A query's cosine with these is what "unrelated" comes to, which differs from model to model.
_UNRELATED = (
    "The violin was tuned before the concert.",
    "Glaciers carve valleys over thousands of years.",
    "La sopa lleva ajo y laurel.",
    "Потяг прибуває на третю колію.",
    *("ok, thanks", "see you later then", "vale, de acuerdo", "добре, дякую"),
)
_unrelated_by_model: dict[str, Vectors] = {}

Place = tuple[str, str, int]
"""Within one team: a kind, a source id and a chunk's index."""


@dataclass(eq=False)
class Candidate:
    place: Place
    text: str
    said_at: int
    author: str | None
    author_name: str | None
    source: IngestChunk | Line
    """A line, if only a conversation led to it."""
    is_message: bool
    """Or a voice note."""
    cosine: float | None = None
    bm25: float = 0.0
    features: Mapping[str, Feature] = field(default_factory=dict)
    logit: float = 0.0
    """The sum of its features' contributions."""
    question: "Candidate | None" = None
    """The matching message that it most likely comes of, and `tie` is how likely."""
    tie: float = 0.0
    relevance: float | None = None
    path: tuple[Step, ...] | None = None

    @classmethod
    def of_chunk(cls, chunk: IngestChunk) -> "Candidate":
        place = chunk.kind, chunk.source_id, chunk.chunk_index
        said = chunk.text, to_micros(said_at(chunk)), author_of(chunk), chunk.author_name
        return cls(place, *said, chunk, chunk.message_id is not None)

    @classmethod
    def of_line(cls, line: Line) -> "Candidate":
        return cls(line.place, line.text, line.sent_at, line.author, line.author_name, line, True)

    @cached
    def chunk(self) -> IngestChunk:
        return self.source.chunk() if isinstance(self.source, Line) else self.source

    @cached
    def wording(self) -> Terms:
        """Of its text, and of what it stands under."""
        own, chunk = terms_of(self.text), self.source
        if isinstance(chunk, Line) or not (about := [*filter(None, (chunk.title, chunk.section, chunk.file_name))]):
            return own
        return Terms(*(frozenset[str]().union(*each) for each in zip(own, *map(terms_of, about), strict=True)))

    @property
    def terms(self) -> frozenset[str]:
        return self.wording.every

    @property
    def matching(self) -> float:
        """How well its own text matches, by meaning and by words."""
        return self.features["meaning"].value + self.features["words"].value

    def add(self, name: str, value: float, contribution: float) -> None:
        """Adds to what that feature has contributed so far."""
        so_far = self.features[name].contribution if name in self.features else 0.0
        self.features = {**self.features, name: Feature(value, so_far + contribution)}
        self.logit += contribution


def best_first(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Of equal ones, the newer."""
    return sorted(candidates, key=lambda each: (-each.logit, -each.said_at, each.place))


def first_of_each_document(candidates: Iterable[Candidate], most: int | None = None) -> dict[DocumentKey, Candidate]:
    first: dict[DocumentKey, Candidate] = {}
    for each in candidates:
        first.setdefault(each.chunk.key, each)
        if len(first) == most:
            break
    return first


class Meaning(NamedTuple):
    vector: Vectors
    unrelated: float


class Finder:
    """Asks the index by meaning and by keyword."""

    def __init__(
        self, query: Query, generation: Generation, embedder: Callable[[], Embedder], vectors: VectorReader
    ) -> None:
        self.query = query
        self._generation, self._embedder, self._vectors = generation, embedder, vectors
        self.meaning: Meaning | None = None
        self.embedder_error: IngestError | None = None
        """Why there was no search by meaning."""
        self._corrected: set[tuple[str, ...]] = set()
        """The phrases under which the query's spelling has been checked."""

    def _embed(self, *, needed: bool) -> None:
        model = self._generation.model
        try:
            with waiting_for("the embedder"):
                if (embedder := self._embedder()).info.identity == model.identity:
                    others = () if model.identity in _unrelated_by_model else _UNRELATED
                    vector, *rest = embedder.embed_queries([self.query.subject, *others])
                    if rest:
                        _unrelated_by_model[model.identity] = np.mean(rest, axis=0)
                    self.meaning = Meaning(vector, float(_unrelated_by_model[model.identity] @ vector))
        except IngestError as error:
            if needed:
                raise
            self.embedder_error = error
        if not (self.meaning or self.embedder_error):
            raise SetupError(f"the index was built with {model.name}, and cannot be searched with another model")

    def find(self, where: SearchFilter, mode: str, depth: int, needed: int, cap: int) -> tuple[list[Candidate], bool]:
        """The best `depth` of each search, with at least `needed` of at most `cap` from a document.

        Also says whether a deeper search could find more.
        """
        gather, vectors = partial(_gather, depth=depth, needed=needed, cap=cap), self._vectors
        keyword, dense = [], []
        if mode != "dense":
            search, widened = partial(vectors.search_keyword, self._generation), with_kin if mode == "hybrid" else str
            keyword = gather(partial(search, widened(self.query.keywords), where))
            if where.phrases not in self._corrected:
                self._corrected.add(where.phrases)
                if correct(self.query, keyword, lambda words, limit: search(words, where, limit, ())):
                    keyword = gather(partial(search, widened(self.query.keywords), where))
        if mode != "keyword" and not (self.meaning or self.embedder_error):
            if mode == "hybrid":
                self.query.find_authors([hit.chunk for hit in keyword])
            self._embed(needed=mode == "dense")
        if mode != "keyword" and self.meaning:
            dense = gather(partial(vectors.search_dense, self._generation, self.meaning.vector, where))
        deeper = max(len(dense), len(keyword)) >= depth
        if deeper and not where.document_ids:
            keyword, dense = self._with_what_is_named(keyword, dense, where, depth)
        chunks = {hit.chunk.chunk_id: hit.chunk for hit in (*dense, *keyword)}
        found = {name: Candidate.of_chunk(chunk.as_stored()) for name, chunk in chunks.items()}
        for hit in dense:
            found[hit.chunk.chunk_id].cosine = hit.score
        for hit in keyword:
            found[hit.chunk.chunk_id].bm25 = hit.score
        kept = [each for each in found.values() if not where.phrases or self.query.has_phrases(each.chunk)]
        # A store gives equal hits in any order.
        return sorted(kept, key=lambda each: each.place), deeper

    def _with_what_is_named(
        self, keyword: list[Hit], dense: list[Hit], where: SearchFilter, depth: int
    ) -> tuple[list[Hit], list[Hit]]:
        """Adds the best of each named time or person, whom the rest of a large index would crowd out."""
        query, vectors, generation, few = self.query, self._vectors, self._generation, depth // 3
        scopes = [replace(where, since=each.since, until=each.until) for each in query.scopes]
        if query.author_ids and where.user_id is None:
            scopes = [*scopes, replace(scopes[0] if scopes else where, user_id=tuple(sorted(query.author_ids)))]
        if len(keyword) >= depth:
            searches = [(query.keywords, each) for each in scopes]
            if query.with_times != query.text and not all(each.is_relative for each in query.periods):
                searches.append((query.with_times, where))
            more = [hit for words, each in searches for hit in vectors.search_keyword(generation, words, each, few)]
            # Among other rows, or with other words, BM25 is on another scale.
            last = min(hit.score for hit in keyword)
            keyword = [*(Hit(hit.chunk, min(hit.score, last)) for hit in more), *keyword]
        if self.meaning and len(dense) >= depth:
            vector = self.meaning.vector
            dense = [*(hit for each in scopes for hit in vectors.search_dense(generation, vector, each, few)), *dense]
        return keyword, dense


def _gather(fetch: Callable[[int, Sequence[str]], list[Hit]], *, depth: int, needed: int, cap: int) -> list[Hit]:
    """Searches again past the documents that crowd the hits."""
    hits: dict[str, Hit] = {}
    crowding: list[str] = []
    while True:
        page = fetch(depth, crowding)
        # A word gets rarer once documents full of it are passed over, so BM25 may score worse hits higher.
        floor = min((hit.score for hit in hits.values()), default=np.inf)
        fresh = [hit for hit in page if hit.chunk.chunk_id not in hits]
        scale = min(floor / fresh[0].score, 1) if fresh and floor > 0 < fresh[0].score else 1
        hits |= {hit.chunk.chunk_id: hit if scale == 1 else Hit(hit.chunk, hit.score * scale) for hit in fresh}
        counts = Counter(hit.chunk.key for hit in hits.values())
        if len(page) < depth or sum(min(count, cap) for count in counts.values()) >= needed or not fresh:
            return list(hits.values())
        crowding = [key.id for key, count in counts.items() if count >= cap]
