"""Several writers in Neo4j at once, each with documents of its own and no lock around the store."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from rag_ingest_dagster.stores.graph.neo4j_transaction import Neo4jTransaction
from tests.stores.graph.subgraphs import assert_holds, subgraph

pytestmark = pytest.mark.services

OLD, NEW = (subgraph(name, Topic=["pears"], User=["u"], File=["f"]) for name in ("old", "new"))
FILE = subgraph("f", "media", title="Plan")


def interrupt(monkeypatch, step, other_write):
    """Has another writer commit just before the next transaction's step."""
    original, pending = getattr(Neo4jTransaction, step), [other_write]

    def interrupted(self, *arguments):
        if pending:
            pending.pop()()
        return original(self, *arguments)

    monkeypatch.setattr(Neo4jTransaction, step, interrupted)


@pytest.mark.parametrize(
    ("before", "ours", "step", "theirs"),
    [
        pytest.param([], ([NEW], []), "create", ([OLD], []), id="both make a neighbour"),
        pytest.param([OLD], ([NEW], []), "link", ([], [OLD]), id="a neighbour goes before it is linked to"),
        pytest.param([OLD], ([], [OLD]), "lock", ([NEW], []), id="a neighbour is linked to before it goes"),
        pytest.param([OLD], ([FILE], []), "lock", ([], [OLD]), id="an attachment goes before it is a document"),
        pytest.param([OLD], ([], [OLD]), "lock", ([FILE], []), id="an attachment is a document before it goes"),
    ],
)
def test_a_write_in_the_middle_of_another(on_neo4j, monkeypatch, before, ours, step, theirs):
    graph, other = on_neo4j.new(), on_neo4j.again()
    graph.write([subgraph("anchor", team="other"), *before])
    interrupt(monkeypatch, step, lambda: other.write(theirs[0], [each.key for each in theirs[1]]))
    graph.write(ours[0], [each.key for each in ours[1]])
    assert_holds(graph, {subgraph("anchor", team="other"), *before, *ours[0], *theirs[0]} - {*ours[1], *theirs[1]})


def meet_before(monkeypatch, step):
    """Two writers go into the step together, unless a lock keeps one of them back."""
    original, meeting = getattr(Neo4jTransaction, step), threading.Barrier(2, timeout=1)

    def together(self, *arguments):
        with suppress(threading.BrokenBarrierError):
            meeting.wait()
        return original(self, *arguments)

    monkeypatch.setattr(Neo4jTransaction, step, together)


@pytest.mark.parametrize(
    ("before", "written", "removed"),
    [
        pytest.param([OLD, NEW], [], [OLD, NEW], id="the last two edges go"),
        pytest.param([OLD], [NEW], [OLD], id="the last edge goes as another comes"),
    ],
)
def test_two_writes_that_end_together(on_neo4j, monkeypatch, before, written, removed):
    graph = on_neo4j.new()
    graph.write(before)
    meet_before(monkeypatch, "drop")
    writes = [([each], []) for each in written] + [([], [each.key]) for each in removed]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda write: on_neo4j.again().write(*write), writes))
    assert_holds(graph, written)


def test_a_writer_does_not_wait_for_another_that_adds_to_the_same_team(on_neo4j, monkeypatch):
    graph, other, third = on_neo4j.new(), on_neo4j.again(), subgraph("third", Topic=["pears"])
    graph.write([OLD])
    with ThreadPoolExecutor(1) as pool:
        interrupt(monkeypatch, "drop", lambda: pool.submit(other.write, [third]).result(timeout=60))
        graph.write([NEW])
    assert_holds(graph, [OLD, NEW, third])


def test_writers_that_keep_making_and_dropping_the_same_neighbours(on_neo4j):
    graph = on_neo4j.new()

    def churn(name):
        store, chance, held = on_neo4j.again(), random.Random(name), {}
        for _ in range(25):
            shared = {label: chance.sample("abcd", chance.randint(0, 2)) for label in ("Topic", "User", "File")}
            version = subgraph(name, chance.choice(["message", "media"]), **shared)
            removed = [key for key in held if chance.random() < 0.6]
            written = [version] if chance.random() < 0.7 else []
            store.write(written, removed)
            held = {key: held[key] for key in held if key not in removed} | {each.key: each for each in written}
            assert store.read(list(held)) == held
        return held.values()

    with ThreadPoolExecutor(4) as pool:
        assert_holds(graph, [each for held in list(pool.map(churn, "abcd")) for each in held])
