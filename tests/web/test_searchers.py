"""The API's further processes. They have no fake embedder, so their queries' vectors come from the first."""

import signal
from contextlib import closing
from functools import partial

import pytest

from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.web import searchers as module
from rag_ingest_dagster.web.searchers import Searchers
from tests.support.events import TEAM, deleted, message
from tests.support.home import Home
from tests.web.client import Api, eventually, found, search


@pytest.fixture(scope="module")
def api(tmp_path_factory, milvus_uri):
    home = Home(tmp_path_factory.mktemp("home"), milvus_uri, api_workers=2, api_wait_seconds=60)
    with closing(home), closing(Searchers(home.services)) as home.services.searchers:
        home.ingest(*(message(f"m{number}", f"the pears of row {number} are ripe") for number in range(5)))
        yield Api(home)


@pytest.fixture
def made_here(api, monkeypatch):
    """Keeps the first process busy with one of the team's searches, and lists the others that it makes."""
    searchers, queries, real = api.home.services.searchers, [], module.search
    monkeypatch.setattr(module, "search", lambda *given, **how: queries.append(given[1]) or real(*given, **how))
    with searchers._place(TEAM, only_here=True):
        eventually(lambda: searchers._start_missing() or searchers._others[0].is_ready)
        yield queries


def other_process(api):
    return api.home.services.searchers._others[0].process


def test_another_process_gives_the_same_answer(api, made_here, monkeypatch):
    ask = partial(search, api.public, "ripe pears", context=1, explain=True)
    there = ask().json()
    assert there["matches"] and not made_here
    monkeypatch.setattr(api.home.services, "searchers", None)
    assert ask().json() == there


def test_a_delete_and_a_revocation_hold_there_at_once(api, made_here):
    client = api.client()
    assert "m4" in found(client, "pears")
    api.home.capture(deleted("message", "m4", at=5))
    assert "m4" not in found(client, "pears")
    api.tokens.revoke(api.tokens.id_of(client.headers["Authorization"].split()[1]), "test")
    assert search(client, "pears").status_code == 401
    assert not made_here


def test_its_searches_are_in_the_metrics(api, made_here):
    def counted():
        return api.app.state.metrics._registry.get_sample_value("rag_search_seconds_count", {"mode": "dense"}) or 0

    before = counted()
    assert found(api.public, "pears", mode="dense")
    assert counted() == before + 1 and not made_here


def test_a_request_that_it_refuses_gets_the_usual_answer(api, made_here):
    answer = search(api.public, "pears", top_k=1_000_000)
    assert (answer.status_code, answer.json()["field"]) == (422, "top_k")


def test_without_the_embedder_it_goes_by_keywords(api, made_here, monkeypatch):
    def away(_):
        raise TransientError("the endpoint is away")

    monkeypatch.setattr(api.home.embedder, "embed_queries", away)
    answer = search(api.public, "pears").json()
    assert answer["matches"] and "the endpoint is away" in answer["warnings"][0] and not made_here


def test_another_teams_first_search_goes_to_the_less_busy_process(api, made_here):
    searchers = api.home.services.searchers
    with searchers._place(TEAM, only_here=False), searchers._place(TEAM, only_here=False):
        assert search(api.client("another"), "plums").status_code == 200
    assert made_here == ["plums"]


def test_a_frozen_one_is_killed_and_a_dead_one_is_replaced(api, made_here, monkeypatch):
    frozen = other_process(api)
    frozen.send_signal(signal.SIGSTOP)
    with monkeypatch.context() as briefly:
        briefly.setattr(module, "_PATIENCE", 0.001)
        answer = search(api.public, "pears")
    assert answer.status_code == 503 and "a search process" in answer.text
    assert frozen.returncode == -signal.SIGKILL

    def answers_elsewhere():
        made_here.clear()
        assert "m0" in found(api.public, "pears")
        return not made_here

    assert not answers_elsewhere()
    eventually(answers_elsewhere)


def test_by_default_none_starts_for_searches_that_do_not_overlap(home):
    with closing(Searchers(home.services)) as home.services.searchers:
        assert search(Api(home).public, "pears").status_code == 200
        assert not any(each.process for each in home.services.searchers._others)
