import os
import random
import subprocess
import sys
import time

import pytest

from rag_ingest_dagster.domain.errors import SetupError, TransientError
from rag_ingest_dagster.locks import file_lock
from rag_ingest_dagster.stores.graph import ladybug_file, ladybug_transaction
from rag_ingest_dagster.stores.graph.ladybug import LadybugGraph
from tests.stores.graph.subgraphs import assert_holds, round_of_writes, subgraph

WRITER = """
import itertools, pathlib, sys
from rag_ingest_dagster.stores.graph import ladybug_file
from rag_ingest_dagster.stores.graph.ladybug import LadybugGraph
from tests.stores.graph.subgraphs import round_of_writes

# It never closes the file for time's sake, and takes a checkpoint every few writes.
ladybug_file.IDLE_SECONDS = ladybug_file.OPEN_SECONDS = 1e9
ladybug_file.LOG_BYTES = ladybug_file.LEFT_LOG_BYTES = int(sys.argv[3])
graph = LadybugGraph(pathlib.Path(sys.argv[1]), "installation")
for number in itertools.count(int(sys.argv[2])):
    graph.write(*round_of_writes(number))
    print(number, flush=True)
"""


@pytest.mark.parametrize("kills", [2, pytest.param(15, marks=pytest.mark.slow)])
def test_a_killed_writer_leaves_a_whole_write_or_none_of_it(tmp_path, request, kills):
    path, chance, number = tmp_path / "graph", random.Random(kills), 0
    graph = LadybugGraph(path, "installation")
    for _ in range(kills):
        command = [sys.executable, "-c", WRITER, path, str(number), "100000"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=request.config.rootpath) as writer:
            first = writer.stdout.readline()
            time.sleep(chance.uniform(0, 0.4))
            writer.kill()
            finished = int((first + writer.stdout.read()).split()[-1])
        before, (after, removed) = round_of_writes(finished)[0], round_of_writes(finished + 1)
        assert set(graph.read([each.key for each in before + after]).values()) in (set(before), set(after))
        graph.write(after, removed)
        assert_holds(graph, after)
        number = finished + 2


def test_a_writer_that_never_rests_lets_others_have_their_turn(tmp_path, request, monkeypatch):
    monkeypatch.setattr(ladybug_file, "LOCK_SECONDS", 30)
    graph, ours = LadybugGraph(tmp_path / "graph", "installation"), [subgraph(f"own{number}") for number in range(3)]
    command = [sys.executable, "-c", WRITER, tmp_path / "graph", "0", str(1 << 40)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=request.config.rootpath) as writer:
        try:
            for each in ours:
                assert writer.stdout.readline()
                graph.write([each])
        finally:
            writer.kill()
    assert set(graph.read([each.key for each in ours]).values()) == set(ours)


def is_free(path, seconds=0):
    with file_lock(path.with_suffix(".lock"), seconds) as lock:
        return lock is not None


def test_the_file_stays_open_between_writes_until_it_is_idle(tmp_path, monkeypatch):
    monkeypatch.setattr(ladybug_file, "IDLE_SECONDS", 1e9)
    LadybugGraph(tmp_path / "graph", "installation").write([subgraph("m")])
    assert not is_free(tmp_path / "graph")
    monkeypatch.setattr(ladybug_file, "IDLE_SECONDS", 0)
    assert is_free(tmp_path / "graph", 30)


@pytest.mark.parametrize("limit", ["IDLE_SECONDS", "OPEN_SECONDS"])
def test_the_file_stays_open_longer_where_closing_would_cost_a_checkpoint(tmp_path, monkeypatch, limit):
    times = {"IDLE_SECONDS": 1e9, "OPEN_SECONDS": 1e9, "_BEFORE_A_CHECKPOINT": 1e15, "LEFT_LOG_BYTES": 0}
    for name, value in times.items():
        monkeypatch.setattr(ladybug_file, name, value)
    LadybugGraph(tmp_path / "graph", "installation").write([subgraph("m")])
    monkeypatch.setattr(ladybug_file, limit, 1e-6)
    assert not is_free(tmp_path / "graph", 0.2)
    monkeypatch.setattr(ladybug_file, "LEFT_LOG_BYTES", 1 << 40)
    assert is_free(tmp_path / "graph", 30)


def test_a_forked_child_does_not_inherit_the_open_file(tmp_path):
    graph = LadybugGraph(tmp_path / "graph", "installation")
    graph.write([subgraph("parent")])
    if not (child := os.fork()):
        os._exit(0 if is_free(tmp_path / "graph") else 1)
    assert os.waitpid(child, 0)[1] == 0
    assert_holds(graph, [subgraph("parent")])


def test_a_process_that_froze_while_waiting_keeps_nobody_out(tmp_path):
    graph = LadybugGraph(tmp_path / "graph", "installation")
    with file_lock(tmp_path / "graph.next"):
        graph.write([subgraph("m")])
    assert_holds(graph, [subgraph("m")])


def test_the_log_stays_short_under_steady_writes(tmp_path, monkeypatch):
    for name in ("LOG_BYTES", "LEFT_LOG_BYTES"):
        monkeypatch.setattr(ladybug_file, name, 40_000)
    graph = LadybugGraph(tmp_path / "graph", "installation")
    for number in range(8):
        graph.write(*round_of_writes(number))
    assert_holds(graph, round_of_writes(7)[0])
    assert sum(log.stat().st_size for log in tmp_path.glob("graph.wal")) <= 40_000


def test_a_write_that_fails_midway_leaves_nothing(tmp_path, monkeypatch):
    graph = LadybugGraph(tmp_path / "graph", "installation")
    graph.write([subgraph("before")])
    with monkeypatch.context() as patched:
        patched.setattr(ladybug_transaction.LadybugTransaction, "link", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            graph.write([subgraph("failed")])
    graph.write([subgraph("after")])
    assert_holds(graph, [subgraph("before"), subgraph("after")])


def test_a_few_documents_among_many_are_found_by_key(tmp_path, monkeypatch):
    monkeypatch.setattr(ladybug_transaction, "ROWS_PER_LOOKUP", 0)
    graph = LadybugGraph(tmp_path / "graph", "installation")
    for number in range(2):
        graph.write(*round_of_writes(number))
    assert_holds(graph, round_of_writes(1)[0])


def test_a_log_that_ends_in_half_a_record_loses_only_that_write(tmp_path):
    graph, log = LadybugGraph(tmp_path / "graph", "installation"), tmp_path / "graph.wal"
    first, torn, later = (subgraph(name, Topic=[name]) for name in ("first", "torn", "later"))
    graph.write([first])
    graph.write([torn])
    graph.close()
    log.write_bytes(log.read_bytes()[:-100])
    graph.write([later])
    assert_holds(graph, [first, later])


def test_another_installations_file_is_refused(tmp_path):
    LadybugGraph(tmp_path / "graph", "first").write([subgraph("m")])
    with pytest.raises(SetupError, match="another installation"):
        LadybugGraph(tmp_path / "graph", "second").write([], [subgraph("m").key])
    assert_holds(LadybugGraph(tmp_path / "graph", "first"), [subgraph("m")])


def test_a_lock_that_is_not_let_go_is_transient(tmp_path, monkeypatch):
    monkeypatch.setattr(ladybug_file, "LOCK_SECONDS", 0.05)
    with file_lock(tmp_path / "graph.lock"), pytest.raises(TransientError, match="Another process"):
        LadybugGraph(tmp_path / "graph", "installation").ping()


def test_a_damaged_file_is_kept_and_the_error_says_how_to_rebuild(tmp_path):
    (tmp_path / "graph").write_bytes(b"not a database" * 1000)
    with pytest.raises(TransientError, match="audit --repair"):
        LadybugGraph(tmp_path / "graph", "installation").ping()
    assert (tmp_path / "graph").read_bytes() == b"not a database" * 1000


def test_a_lost_file_is_started_afresh_whatever_its_log_held(tmp_path):
    graph = LadybugGraph(tmp_path / "graph", "installation")
    for number in range(2):
        graph.write(*round_of_writes(number))
    graph.write([subgraph("logged")])
    assert (tmp_path / "graph.wal").stat().st_size > 0
    (tmp_path / "graph").unlink()
    graph.write([subgraph("m")])
    assert_holds(graph, [subgraph("m")])


def test_compacting_leaves_no_deleted_word_in_any_file_and_all_else_as_it_was(tmp_path):
    graph = LadybugGraph(tmp_path / "it's [here]" / "graph.lbug", "installation")
    kept = [
        subgraph("m", title="", Topic=["pear"], User=["u"], File=["f"], Message=["earlier"], Channel=["c"]),
        subgraph("f", "media", title='a "b",\nc', Entity=["ada"], Link=["example.org"]),
    ]
    gone = subgraph("d", "doc", title="Zanzibar and its spices", Topic=["pear", "zanzibar"])

    def holding():
        return [file for file in tmp_path.rglob("*") if file.is_file() and b"anzibar" in file.read_bytes()]

    graph.write([*kept, gone])
    graph.compact()
    graph.write([], [gone.key])
    assert holding()
    graph.compact()
    assert holding() == []
    assert_holds(graph, kept)
    graph.write([later := subgraph("later", Topic=["pear"])], [kept[0].key])
    graph.close()
    assert_holds(graph, [kept[1], later])
