"""No team, and no caller without a token, can use up what all share."""

import asyncio
import json
import threading
from collections import Counter
from contextlib import AsyncExitStack

import pytest

from rag_ingest_client import Client
from rag_ingest_dagster.domain.deadlines import Errand
from rag_ingest_dagster.settings import MIB, load_settings
from rag_ingest_dagster.web import turns
from rag_ingest_dagster.web.lanes import Lanes
from rag_ingest_dagster.web.routes import ingest
from tests.support.events import TEAM, deleted, doc
from tests.web.client import eventually, found, search, upload
from tests.web.crowd import status_on

COSTLIEST = {"query": "slow " * 1600, "top_k": 200, "context": 20, "expand": True}
FORM = "multipart/form-data; boundary=b"


def tool_call(**arguments):
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "search", "arguments": arguments}}


def hold_slow_queries(crowd, monkeypatch):
    embed = crowd.home.embedder.embed_queries

    def held(texts):
        assert "slow" not in texts[0] or crowd.released.wait(60)
        return embed(texts)

    monkeypatch.setattr(crowd.home.embedder, "embed_queries", held)


def in_flight(lane, team):
    return tuple(counts[team] for counts in lane.in_flight())


def is_served(crowd, client):
    assert found(client, "apples") == {"a"}
    assert client.delete("/documents/b").status_code == 202
    assert client.post("/ingest/one", json=deleted("doc", "c")).status_code == 202
    assert crowd.nobody.get("/health").status_code == 200


@pytest.fixture
def crowd(make_crowd):
    crowd = make_crowd(api_wait_seconds=120)
    crowd.home.ingest(doc("a", "apples"), doc("x", "slow", team="flood"))
    crowd.home.capture(doc("b", "pears", visibility="public"))
    return crowd


@pytest.mark.parametrize(
    ("path", "body"), [("/rag/search_docs", COSTLIEST), ("/mcp", tool_call(**COSTLIEST))], ids=["search", "mcp"]
)
def test_sixty_costly_searches_hold_up_no_other_team(crowd, monkeypatch, path, body):
    hold_slow_queries(crowd, monkeypatch)
    flood, accept = crowd.team("flood"), {"Accept": "application/json, text/event-stream"}
    sent = crowd.at_once(60, lambda: flood.post(path, json=body, headers=accept))
    eventually(lambda: sum(each.done() for each in sent) == 27)
    assert in_flight(crowd.gate.lanes.costly, "flood") == (1, 32)
    is_served(crowd, crowd.team(TEAM))
    assert found(flood, "plain") == {"x"}
    crowd.released.set()
    answers = Counter((each.result().status_code, each.result().headers.get("Retry-After")) for each in sent)
    assert answers == {(200, None): 33, (429, "2"): 27}


def test_sixty_large_batches_hold_up_no_other_team_and_no_removal(crowd, monkeypatch):
    split = ingest.split_batch
    monkeypatch.setattr(ingest, "split_batch", lambda body: crowd.released.wait(120) and split(body))
    flood, batch = crowd.team("flood"), json.dumps([doc("big", "words", team="flood")]) + " " * 300_000
    sent = crowd.at_once(60, lambda: flood.post("/ingest/batch", content=batch))
    eventually(lambda: in_flight(crowd.gate.lanes.bulk, "flood") == (1, 59))
    is_served(crowd, crowd.team(TEAM))
    assert flood.post("/ingest/one", json=deleted("doc", "x", team="flood", at=1)).status_code == 202
    crowd.released.set()
    assert {each.result().status_code for each in sent} == {202}


def test_a_burst_waits_and_the_client_comes_back_when_it_is_told_to(make_crowd, monkeypatch):
    crowd = make_crowd(api_wait_seconds=120, api_team_requests=1, api_team_queue=2)
    crowd.home.ingest(doc("a", "apples"))
    hold_slow_queries(crowd, monkeypatch)
    team, statuses = crowd.team(TEAM), []
    sent = crowd.at_once(3, lambda: search(team, "slow"))
    eventually(lambda: in_flight(crowd.gate.lanes.searches, TEAM) == (1, 2))
    hooks = {"response": [lambda answer: (statuses.append(answer.status_code), crowd.released.set())]}
    with Client(crowd.url, team.headers["Authorization"].split()[1], event_hooks=hooks) as client:
        assert [match.source_id for match in client.search("apples")] == ["a"]
    assert (statuses[0], {each.result().status_code for each in sent}) == (429, {200})


def test_the_teams_behind_one_admin_token_take_turns_too(crowd, monkeypatch):
    hold_slow_queries(crowd, monkeypatch)
    admin = crowd.team(None)
    crowd.at_once(10, lambda: search(admin, "slow", team_id="flood"))
    eventually(lambda: in_flight(crowd.gate.lanes.searches, "flood") == (8, 2))
    assert found(admin, "apples", team_id=TEAM) == {"a"}


def test_teams_take_turns_and_a_request_that_gives_up_leaves_no_trace():
    lane, order = turns.Lane("tries", share=1, total=1, queue=5), []

    async def take(team, seconds=60):
        async with lane.turn(team, Errand(seconds)):
            order.append(team)
            await asyncio.sleep(0)

    async def run():
        async with lane.turn("a", Errand(60)):
            waiting = [asyncio.create_task(take(team)) for team in "aaabbc"]
            with pytest.raises(turns.Refusal, match="429"):
                await take("d", 0.001)
        await asyncio.gather(*waiting)

    asyncio.run(run())
    assert ("".join(order), lane.in_flight()) == ("abcaba", ({}, {}))


@pytest.mark.parametrize(
    ("options", "lane"),
    [
        ({"top_k": 50, "context": 3}, "searches"),
        ({"top_k": "200", "context": 20.0}, "costly"),
        ({"offset": 1000}, "costly"),
        ({"min_relevance": 0}, "costly"),
        ({"query": "word " * 500}, "costly"),
    ],
)
def test_a_costly_search_is_known_however_it_is_spelt(options, lane):
    lanes = Lanes(load_settings(_env_file=None))
    for path, body in (("/rag/search_docs", options), ("/mcp/", tool_call(**options))):
        assert lanes.taken_by("POST", path, json.dumps(body).encode("utf-16")) is getattr(lanes, lane)


def test_a_costly_search_pauses_for_a_light_team_but_not_for_ever(monkeypatch):
    lanes, pauses, sleep = Lanes(load_settings(_env_file=None)), Counter(), turns.time.sleep
    monkeypatch.setattr(turns.time, "sleep", lambda seconds: (pauses.update([threading.get_ident()]), sleep(seconds)))

    async def pauses_of(team, *running):
        pauses.clear()
        async with AsyncExitStack() as held:
            for lane, name in running:
                await held.enter_async_context(lane.turn(name, Errand(60)))
            turns.GivingWay(lanes.compared, running[0][0], team)()
        return bool(pauses[threading.get_ident()])

    heavy, light = (lanes.costly, "heavy"), (lanes.searches, "light")
    assert asyncio.run(pauses_of("heavy", heavy, light))
    assert not asyncio.run(pauses_of("heavy", heavy, (lanes.searches, "heavy")))
    assert not asyncio.run(pauses_of("heavy", heavy, (lanes.costly, "as heavy")))
    assert not asyncio.run(pauses_of("light", light, heavy))


def test_a_hundred_unfinished_bodies_get_a_quarter_of_the_memory_and_strangers_none(crowd):
    flood, large = crowd.team("flood"), crowd.gate.budget.large
    strangers = [crowd.unfinished(crowd.nobody, "/ingest/batch", 16 * MIB) for _ in range(20)]
    assert ({status_on(each) for each in strangers}, large.in_flight()) == ({401}, ({}, {}))
    for count, (path, kind) in ((3, ("/ingest/batch", "text/plain")), (67, ("/documents", FORM))):
        while sum(in_flight(large, "flood")) < count:
            before = sum(in_flight(large, "flood"))
            crowd.unfinished(flood, path, 16 * MIB, b"--b\r\n", kind)
            while sum(in_flight(large, "flood")) == before:
                threading.Event().wait(0.002)
    refused = [crowd.unfinished(flood, "/ingest/batch", 16 * MIB) for _ in range(32)]
    refused.append(crowd.unfinished(flood, "/mcp", None, b" " * 70_000))
    assert ({status_on(each) for each in refused}, in_flight(large, "flood")) == ({429}, (3, 64))
    team = crowd.team(TEAM)
    is_served(crowd, team)
    assert upload(team, "big.txt", "words " * 100_000).status_code == 202
    assert flood.post("/ingest/one", json=deleted("doc", "x", team="flood", at=1)).status_code == 202


def test_a_body_that_stalls_is_refused_and_gives_its_room_back(make_crowd):
    crowd = make_crowd(api_body_seconds=0.3)
    team, before = crowd.team(TEAM), crowd.captured
    paths = ("/ingest/one", "/ingest/batch", "/rag/search_docs", "/mcp")
    stalled = [crowd.unfinished(team, path, declared, b"{") for path in paths for declared in (100_000, None)]
    stalled.append(crowd.unfinished(team, "/documents", MIB, b"--b\r\n", FORM))
    assert ({status_on(each) for each in stalled}, crowd.captured) == ({408}, before)
    lanes = (crowd.gate.budget.small, crowd.gate.budget.large, crowd.gate.lanes.uploads)
    eventually(lambda: all(lane.in_flight() == ({}, {}) for lane in lanes))


def test_a_body_that_trickles_is_refused_too(make_crowd):
    crowd = make_crowd(api_body_seconds=0.3)
    connection = crowd.unfinished(crowd.team(TEAM), "/ingest/batch", MIB)
    connection.settimeout(0.02)
    for _ in range(3000):
        try:
            assert status_on(connection) == 408
            return
        except TimeoutError:
            connection.sendall(b" ")
    raise AssertionError("it was never refused")
