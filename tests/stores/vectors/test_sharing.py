"""Searches that run at once share requests, and each still gets its own answer."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.stores.vectors import calls
from tests.support.milvus import make_chunk

WORDS = ["pear", "plum", "quince", "fig", "absent"]
TEAMS = ["orchard", "vineyard"]


def held_until_all_ask(index, monkeypatch, callers):
    """Gives the list that each request's queries go into."""
    requests, search = [], calls.search

    def held(session, collection, column, queries, *rest):
        requests.append(queries)
        while sum(map(len, requests)) + len(index.store._searches._waiting) < callers:
            time.sleep(0.005)
        return search(session, collection, column, queries, *rest)

    monkeypatch.setattr(calls, "search", held)
    return requests


@pytest.mark.timeout(60)
def test_each_caller_gets_what_it_would_get_alone(index, monkeypatch):
    index.write(
        *(
            make_chunk(f"{word}{n}", f"{word} " * n + "jam", team_id=team)
            for team in TEAMS
            for word in WORDS[:4]
            for n in (1, 2)
        )
    )

    def ask(question):
        team, word, by_meaning = question
        query = index.embedder.embed_queries([word])[0] if by_meaning else word
        search = index.store.search_dense if by_meaning else index.store.search_keyword
        return [(hit.chunk, round(hit.score, 4)) for hit in search(index.generation, query, SearchFilter(team), 2)]

    questions = [(team, word, False) for team in TEAMS for word in WORDS]
    questions += [("orchard", word, True) for word in WORDS[:4]]
    alone = list(map(ask, questions))
    requests = held_until_all_ask(index, monkeypatch, len(questions))
    with ThreadPoolExecutor(len(questions)) as callers:
        assert list(callers.map(ask, questions)) == alone
    assert sorted(map(len, requests)) == [1, 1, 1, 3, 4, 4]


@pytest.mark.timeout(60)
def test_a_bad_query_fails_alone(milvus_index, monkeypatch):
    index, good = milvus_index, milvus_index.embedder.embed_queries(["pear"])[0]
    index.write(make_chunk("d", "pear"))
    requests = held_until_all_ask(index, monkeypatch, 4)
    with ThreadPoolExecutor(4) as callers:

        def ask(vector):
            return callers.submit(index.store.search_dense, index.generation, vector, SearchFilter("orchard"), 1)

        answers = [ask(good)]
        while not requests:
            time.sleep(0.005)
        bad = ask(good[:5])
        answers += [ask(good), ask(good)]
    assert [len(answer.result()) for answer in answers] == [1, 1, 1]
    assert isinstance(bad.exception(), TransientError)
