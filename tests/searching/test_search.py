import json
from dataclasses import replace
from types import SimpleNamespace
from typing import get_args

import numpy as np
import pytest

from rag_ingest_dagster.domain.conversations import Around
from rag_ingest_dagster.domain.documents import Document
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.graph import Edge, Node, Subgraph
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.searching.candidates import Finder
from rag_ingest_dagster.searching.conversation import Talks
from rag_ingest_dagster.searching.matches import SNIPPET_CHARACTERS, telling_stems, to_match
from rag_ingest_dagster.searching.options import Mode, check_request, checked_filter
from rag_ingest_dagster.searching.query import Query
from rag_ingest_dagster.searching.ranking import Ranking
from rag_ingest_dagster.searching.search import Search
from rag_ingest_dagster.searching.surroundings import Surroundings
from rag_ingest_dagster.stores.graph.ladybug import LadybugGraph
from rag_ingest_dagster.stores.ledger.conversations import line_of
from rag_ingest_dagster.stores.vectors.protocol import Hit
from tests.support.fakes import FakeEmbedder
from tests.support.milvus import make_chunk

MODES = get_args(Mode)
ORCHARD = SearchFilter("orchard")


@pytest.fixture
def ask(milvus_index, settings):
    """Searches the rows that a test has written, with no ledger beside them."""
    generation, store = milvus_index.generation, milvus_index.store
    alone = SimpleNamespace(
        around=lambda wanted: [Around(line_of(message, np.zeros(64))) for message, _ in wanted], chunks=lambda _: {}
    )

    def search(query, where=ORCHARD, top_k=10, mode="hybrid", settings=settings, embedder=None, around=None):
        options, where = (
            check_request(query, settings, {"top_k": top_k, "mode": mode, "expand": bool(around)}),
            checked_filter(where, settings),
        )
        finder = Finder(Query(query), generation, lambda: embedder or milvus_index.embedder, store)
        return Search(Ranking(finder, Talks(where, alone), options, settings), where, options, None, settings).page(
            around
        )

    return search


def ids(matches):
    return [match.source_id for match in matches]


def marked(text, query):
    match = to_match(Hit(make_chunk("d", text), 1.0), telling_stems(query), "search")
    return match.snippet, [match.snippet[start:end] for start, end in match.highlights]


@pytest.mark.parametrize("mode", MODES)
def test_a_match_cites_its_place(milvus_index, ask, mode):
    assert ask("pears", mode=mode) == []
    citation = {"title": "Storage", "section": "Cellar", "page": 4, "url": "https://example.org/d"}
    milvus_index.write(make_chunk("d", "Keep pears cold", 2, **citation), make_chunk("e", "Mend the fence"))
    best = json.loads(json.dumps(ask("pears", mode=mode)[0].to_json()))
    assert best.pop("score") > 0
    assert {name: value for name, value in best.items() if value is not None} == citation | {
        "source_id": "d",
        "source_type": "doc",
        "source_ref": "d#2",
        "snippet": "Keep pears cold",
        "kind": "doc",
        "visibility": "public",
        "created_at": "2026-03-02T09:15:00+00:00",
        "highlights": [[5, 10]],
        "via": "search",
        "tags": [],
        "metadata": {},
        "before": [],
        "after": [],
    }


def test_long_documents_leave_room_for_others(milvus_index, ask, make_settings):
    books = [make_chunk(book, "pear pear", number) for book in ("book", "tome") for number in range(250)]
    milvus_index.write(*books, *(make_chunk(f"note{number}", "a pear and a fence") for number in range(9)))
    for mode in MODES:
        found = ids(ask("pear", mode=mode))
        assert (len(found), found.count("book"), found.count("tome")) == (10, 3, 3)
    assert len(set(ids(ask("pear", top_k=200, settings=make_settings(search_chunks_per_document=1))))) == 11


def test_a_fresh_message_is_found_by_its_rare_word_among_common_ones(milvus_index, ask):
    milvus_index.write(*(make_chunk(f"old{n}", "where is the key" if n % 2 else "a fence") for n in range(300)))
    milvus_index.write(make_chunk("fresh", "secateurs", kind="message"))
    assert ids(ask("the secateurs", mode="keyword"))[0] == "fresh"


def test_a_confidential_chunk_is_found_by_meaning_without_text_and_only_on_request(milvus_index, ask):
    milvus_index.write(
        make_chunk("secret", "salary review", visibility="confidential", title="Salaries"),
        make_chunk("foreign", "salary review", team_id="vineyard"),
        make_chunk("open", "mend a fence"),
    )
    cleared = replace(ORCHARD, visibilities=("public", " Confidential"))
    assert ids(ask("salary review")) == ["open"]
    assert ask("salary review", cleared, mode="keyword") == []
    best = ask("salary review", cleared)[0]
    assert (best.source_id, best.snippet, best.title, best.highlights) == ("secret", "", None, ())


def test_the_graph_adds_neighbours_under_the_same_filter(milvus_index, ask, tmp_path):
    linked = [
        make_chunk("hit", "pear harvest", project_id="p"),
        make_chunk("neighbour", "ladders", project_id="p"),
        make_chunk("elsewhere", "baskets", project_id="q"),
        make_chunk("narrowed", "crates", project_id="p", visibility="private"),
        make_chunk("foreign", "barrels", project_id="p", team_id="vineyard"),
    ]
    milvus_index.write(*linked, make_chunk("unlinked", "fences", project_id="p"))
    graph = LadybugGraph(tmp_path / "graph", "i")
    # The graph lags behind, and still calls every document public.
    graph.write(
        [
            Subgraph(c.key, "public", None, frozenset({Edge(Node("Doc", c.source_id), "MENTIONS", Node("Topic", "t"))}))
            for c in linked
        ]
    )

    # So does the ledger.
    states = {
        c.key.id: SimpleNamespace(
            state=Document(
                key=c.key, digest="", receipt=0, source_type="doc", created_at=0, visibility="public", topics=("t",)
            )
        )
        for c in linked
    }
    ledger = SimpleNamespace(get=lambda names: {name: states[name] for name in names if name in states})
    around = Surroundings("orchard", ("public",), graph, ledger)

    def expanded(**conditions):
        matches = ask("pear", replace(ORCHARD, **conditions), mode="keyword", around=around)
        assert [match.score for match in matches] == sorted((match.score for match in matches), reverse=True)
        return {match.source_id: match.via for match in matches}

    assert ids(ask("pear", mode="keyword")) == ["hit"]
    assert expanded() == {"hit": "search", "neighbour": "graph", "elsewhere": "graph"}
    assert expanded(project_id="p") == {"hit": "search", "neighbour": "graph"}
    assert expanded(document_ids=(linked[0].key.id,)) == {"hit": "search"}
    assert ids(ask("pear", top_k=1, around=around)) == ["hit"]


@pytest.mark.parametrize(
    ("query", "options", "message"),
    [
        (" \n", {}, "query is empty"),
        ("ї" * 4097, {}, "RAG_MAX_QUERY_BYTES"),
        ("\ud800", {}, "query is not valid"),
        ("pear", {"mode": "fuzzy"}, "mode is wrong"),
        ("pear", {"top_k": 0}, "top_k"),
        ("pear", {"top_k": 2.5}, "top_k"),
        ("pear", {"top_k": 201}, "RAG_MAX_TOP_K"),
        ("pear", {"where": replace(ORCHARD, tags=("\ud800",))}, "tags is not valid"),
        ("pear", {"where": replace(ORCHARD, tags=("t",) * 257)}, "RAG_MAX_TAGS"),
        ("pear", {"embedder": FakeEmbedder("other")}, "another model"),
    ],
    ids=range(10),
)
def test_a_bad_request_names_its_field(ask, query, options, message):
    with pytest.raises(SetupError, match=message):
        ask(query, **options)


def test_the_largest_request_is_answered(milvus_index, ask):
    milvus_index.write(make_chunk("d", "pear", tags=["255"]))
    where = replace(ORCHARD, tags=tuple(map(str, range(256))))
    assert ids(ask(('pear" or \\ \x00' + "ї " * 3000)[:5465], where, top_k=200)) == ["d"]


def test_among_a_few_chunks_a_hair_of_meaning_does_not_outvote_an_exact_word(milvus_index, ask):
    asked = milvus_index.embedder.embed_queries(["secateurs"])[0]
    aside = np.roll(asked, 1)
    vectors = np.array([cosine * asked + (1 - cosine**2) ** 0.5 * aside for cosine in (0.61, 0.60)], dtype=np.float32)
    chunks = [make_chunk("near", "shears for pruning trees"), make_chunk("exact", "secateurs for pruning trees")]
    milvus_index.store.upsert(milvus_index.generation, chunks, vectors)
    assert (ids(ask("secateurs", mode="dense")), ids(ask("secateurs"))) == (["near", "exact"], ["exact", "near"])


@pytest.mark.parametrize(
    ("text", "query", "words"),
    [
        ("🍎 Яблука у льосі", "де зберігати яблуко у нас", ["Яблука"]),
        ("El ÁRBOL de la API", "el arbol de API", ["ÁRBOL", "API"]),
        ("<b>a fig</b>", "fig", ["fig"]),
        ("我们的红苹果很甜", "红苹果", ["红苹果"]),
    ],
)
def test_highlights_mark_the_querys_words(text, query, words):
    assert marked(text, query) == (text, words)


def test_a_long_chunk_is_cut_around_most_of_the_query():
    snippet, words = marked("pear " + "filler " * 900 + "pear cellar " + "filler " * 900, "pear cellar")
    assert words == ["pear", "cellar"]
    assert snippet.startswith("…filler ") and snippet.endswith(" filler…")
    assert len(snippet) <= SNIPPET_CHARACTERS + 2
