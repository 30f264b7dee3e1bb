"""Searches and exports read a generation together with its model, so that a swap cannot mix the two."""

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from typing import Any

from rag_ingest_dagster.domain.chunks import IngestChunk
from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.domain.generations import Generation
from rag_ingest_dagster.domain.graph import Edge
from rag_ingest_dagster.domain.readers import Reader
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.domain.text import storable
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.searching.candidates import Finder
from rag_ingest_dagster.searching.conversation import Talks
from rag_ingest_dagster.searching.evaluation import CUTOFF, LabelledSet, Scores, evaluate_set
from rag_ingest_dagster.searching.guard import GuardedConversations, GuardedVectors, with_channel_name
from rag_ingest_dagster.searching.matches import Matches
from rag_ingest_dagster.searching.options import RequestError, check_request, checked_filter
from rag_ingest_dagster.searching.plan import plan
from rag_ingest_dagster.searching.ranking import Ranking
from rag_ingest_dagster.searching.search import Search
from rag_ingest_dagster.searching.stretch import Stretch
from rag_ingest_dagster.searching.surroundings import Surroundings
from rag_ingest_dagster.stores.graph.protocol import GraphStore
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.authors import authors_called
from rag_ingest_dagster.stores.ledger.directory import Directory
from rag_ingest_dagster.stores.ledger.documents import of_team, serving
from rag_ingest_dagster.stores.vectors.protocol import VectorStore


def search(
    services: Services,
    query: str,
    where: SearchFilter,
    *,
    generation: Generation | None = None,
    as_user: str | int | None = None,
    may_join: bool = True,
    outsider: bool = False,
    **given: Any,
) -> Matches:
    """`given` are the fields of `Options`."""
    options = check_request(query, services.settings, given)
    where = checked_filter(where, services.settings)
    reach = services.ledger.reach(Reader(where.team_id, where.visibilities, _user_id(as_user), may_join, outsider))
    if not (generation := generation or services.ledger.generations.live()):
        return Matches()
    generation.require_searchable()
    ledger, settings, directory = services.ledger, services.settings, Directory(services.ledger.database, reach)
    asked = plan(query, reach.narrowed(where), options.asked_at or datetime.now(UTC), directory)
    if (where := asked.where).matches_nothing:
        return Matches(warnings=[*asked.warnings, *reach.warnings()])
    vectors, embedder = GuardedVectors(services.vector_reader, reach), partial(services.embedder, generation.model)
    rows = GuardedConversations(ledger.conversations, services.vector_reader, generation, reach)
    finder, talks = Finder(asked.query, generation, embedder, vectors), Talks(where, rows)
    if asked.is_stretch:
        options = options.model_copy(update={"rerank": False, "min_relevance": None, "expand": False})
        ranking: Ranking = Stretch(finder, talks, options, settings, rows, directory)
    else:
        ranking = Ranking(finder, talks, options, settings)
    reranker, around = services.reranker if options.reranks else None, None
    if options.expand:
        authors = partial(authors_called, ledger.database, where.team_id, reach)
        around = Surroundings(
            where.team_id, where.visibilities, services.graph, ledger.documents, reach.readable, authors
        )
    try:
        found = Search(ranking, where, options, reranker, settings).page(around)
    except TransientError:
        # Before the first write there is no collection, and nothing to find.
        if services.vectors.exists(generation) or services.ledger.passages.total(generation.name):
            raise
        return Matches()
    found.warnings[:] = [*asked.warnings, *found.warnings, *reach.warnings()]
    found[:] = [with_channel_name(match, reach) for match in found]
    return found


def _user_id(given: object) -> str | None:
    """An empty id is refused: taken for none, it would answer with more."""
    if given is not None and (
        type(given) not in (str, int) or not str(given).strip() or storable(str(given)) != str(given)
    ):
        raise RequestError("as_user must be a user's id")
    return None if given is None else str(given)


def score(
    services: Services,
    labelled: LabelledSet,
    where: SearchFilter,
    mode: str,
    generation: Generation | None = None,
    *,
    k: int = CUTOFF,
    **options: Any,
) -> Scores:
    settings = services.settings
    most = min(max(k, CUTOFF) * settings.search_chunks_per_document, settings.max_top_k)

    def run(query: str) -> Matches:
        asked = labelled.as_asked(query, where, options)
        found = search(services, query, top_k=most, mode=mode, generation=generation, **asked)
        if found.degraded:
            raise TransientError(f"the scores would be of another search than was asked for: {found.degraded}")
        return found

    return evaluate_set(labelled, run, k)


def export_chunks(ledger: Ledger, vectors: VectorStore, team_id: str) -> list[IngestChunk]:
    """The live generation's rows of every visibility, but for those that are taken away."""
    live, standing = ledger.generations.live(), ledger.standing
    if not live or not vectors.exists(live):
        return []
    pages = vectors.scan(live, team_id)
    chunks = [chunk for page in pages for chunk in standing.of([row.chunk for row in page])]
    return sorted(chunks, key=lambda chunk: (chunk.kind, chunk.source_id, chunk.chunk_index))


def export_edges(ledger: Ledger, graph: GraphStore, team_id: str) -> Iterator[dict[str, Any]]:
    """Those of the graph's edges that a document still has."""
    stored, standing = set(graph.edges(team_id)), set[Edge]()
    for page in ledger.documents.pages(of_team(team_id), serving()):
        for state in ledger.standing.of([record.state for record in page if record.state]):
            standing |= state.subgraph().edges
    for edge in sorted(stored & standing):
        yield {"from": list(edge.source), "type": edge.relation, "to": list(edge.target)}
