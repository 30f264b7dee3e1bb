import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event, current_thread

import numpy as np
import pytest

from rag_ingest_dagster.domain.deadlines import Errand, on_errand
from rag_ingest_dagster.domain.errors import SuspectInputError, TerminalError, TransientError
from rag_ingest_dagster.domain.sharing import SharedCalls
from rag_ingest_dagster.embedding import prepared


def until(condition):
    while not condition():
        time.sleep(0.001)


def crowd(monkeypatch, queries, error=None):
    """Asks while both lanes are held. Gives the model's later calls, and each query's future."""
    calls, release = [], Event()

    def embed(texts):
        calls.append(sorted(texts))
        release.wait()
        if "bad" in texts:
            raise error
        return np.array([[len(text)] for text in texts])

    made = []
    monkeypatch.setattr(prepared, "SharedCalls", lambda *given: made.append(SharedCalls(*given)) or made[0])
    shared = prepared.shared(embed, lanes=2)
    with ThreadPoolExecutor(len(queries) + 2) as callers:
        for held in (1, 2):
            callers.submit(shared, ["held"])
            until(lambda held=held: len(calls) == held)
        answers = [callers.submit(shared, [query]) for query in queries]
        until(lambda: len(made[0]._waiting) == len(queries))
        release.set()
    return calls[2:], answers


def test_a_lone_query_runs_at_once_on_its_own_thread():
    shared = prepared.shared(lambda _: np.array([[current_thread()]]), lanes=2)
    assert [shared(["a"]).item(), shared(["b"]).item()] == [current_thread()] * 2


def test_queries_that_wait_share_calls_and_each_gets_its_own_vector(monkeypatch):
    calls, answers = crowd(monkeypatch, ["x" * size for size in range(40)])
    assert sorted(map(len, calls)) == [8, 32]
    assert [answer.result().tolist() for answer in answers] == [[[size]] for size in range(40)]


@pytest.mark.parametrize("error", [TerminalError, SuspectInputError, TypeError])
def test_a_bad_query_fails_alone(monkeypatch, error):
    _, (before, bad, after) = crowd(monkeypatch, ["a", "bad", "cc"], error)
    assert (before.result().item(), type(bad.exception()), after.result().item()) == (1, error, 2)


def test_an_outage_is_met_once_for_all(monkeypatch):
    calls, answers = crowd(monkeypatch, ["a", "bad", "cc"], TransientError)
    assert (len(calls), {type(answer.exception()) for answer in answers}) == (1, {TransientError})


def test_a_request_gives_up_on_a_call_that_hangs_and_leaves_nothing_behind():
    shared, sent, release = SharedCalls("the embedder"), [], Event()

    def send(queries):
        sent.append(queries)
        release.wait()
        return queries

    with ThreadPoolExecutor(1) as callers:
        callers.submit(shared, None, "held", send, 8)
        until(lambda: sent)
        with on_errand(Errand(0.01)), pytest.raises(TransientError, match="gave up waiting for the embedder"):
            shared(None, "late", send, 8)
        release.set()
    assert (shared(None, "next", send, 8), sent) == ("next", [["held"], ["next"]])
