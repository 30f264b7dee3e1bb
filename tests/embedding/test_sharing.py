import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event, current_thread

import numpy as np
import pytest

from rag_ingest_dagster.domain.errors import SuspectInputError, TerminalError, TransientError
from rag_ingest_dagster.embedding.sharing import SharedQueries


def until(condition):
    while not condition():
        time.sleep(0.001)


def crowd(queries, error=None):
    """Asks while both lanes are held. Gives the model's later calls, and each query's future."""
    calls, release = [], Event()

    def embed(texts):
        calls.append(sorted(texts))
        release.wait()
        if "bad" in texts:
            raise error
        return np.array([[len(text)] for text in texts])

    shared = SharedQueries(embed, lanes=2)
    with ThreadPoolExecutor(len(queries) + 2) as callers:
        for held in (1, 2):
            callers.submit(shared, ["held"])
            until(lambda held=held: len(calls) == held)
        answers = [callers.submit(shared, [query]) for query in queries]
        until(lambda: len(shared._waiting()) == len(queries))
        release.set()
    return calls[2:], answers


def test_a_lone_query_runs_at_once_on_its_own_thread():
    shared = SharedQueries(lambda _: current_thread(), lanes=2)
    assert [shared(["a"]), shared(["b"])] == [current_thread()] * 2


def test_queries_that_wait_share_calls_and_each_gets_its_own_vector():
    calls, answers = crowd(["x" * size for size in range(40)])
    assert list(map(len, calls)) == [32, 8]
    assert [answer.result().tolist() for answer in answers] == [[[size]] for size in range(40)]


@pytest.mark.parametrize("error", [TerminalError, SuspectInputError, TypeError])
def test_a_bad_query_fails_alone(error):
    _, (before, bad, after) = crowd(["a", "bad", "cc"], error)
    assert (before.result().item(), type(bad.exception()), after.result().item()) == (1, error, 2)


def test_an_outage_is_met_once_for_all():
    calls, answers = crowd(["a", "bad", "cc"], TransientError)
    assert (len(calls), {type(answer.exception()) for answer in answers}) == (1, {TransientError})
