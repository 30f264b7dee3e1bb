import random
import subprocess
import sys
import time

import pytest
from filelock import FileLock

from rag_ingest_dagster.domain.errors import SetupError, TransientError
from rag_ingest_dagster.stores.graph import ladybug
from rag_ingest_dagster.stores.graph.ladybug import LadybugGraph
from tests.stores.graph.subgraphs import assert_holds, round_of_writes, subgraph

WRITER = """
import itertools, pathlib, sys
from rag_ingest_dagster.stores.graph.ladybug import LadybugGraph
from tests.stores.graph.subgraphs import round_of_writes

graph = LadybugGraph(pathlib.Path(sys.argv[1]), "installation")
for number in itertools.count(int(sys.argv[2])):
    graph.write(*round_of_writes(number))
    print(number, flush=True)
"""


@pytest.mark.parametrize("kills", [2, pytest.param(15, marks=pytest.mark.services)])
def test_a_killed_writer_leaves_a_whole_write_or_none_of_it(tmp_path, request, kills):
    path, chance, number = tmp_path / "graph", random.Random(kills), 0
    graph = LadybugGraph(path, "installation")
    for _ in range(kills):
        command = [sys.executable, "-c", WRITER, path, str(number)]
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


def test_a_few_documents_among_many_are_found_by_key(tmp_path, monkeypatch):
    monkeypatch.setattr(ladybug, "ROWS_PER_LOOKUP", 0)
    graph = LadybugGraph(tmp_path / "graph", "installation")
    for number in range(2):
        graph.write(*round_of_writes(number))
    assert_holds(graph, round_of_writes(1)[0])


def test_a_log_that_ends_in_half_a_record_loses_only_that_write(tmp_path):
    graph, log = LadybugGraph(tmp_path / "graph", "installation"), tmp_path / "graph.wal"
    first, torn, later = (subgraph(name, Topic=[name]) for name in ("first", "torn", "later"))
    graph.write([first])
    graph.write([torn])
    log.write_bytes(log.read_bytes()[:-100])
    graph.write([later])
    assert_holds(graph, [first, later])


def test_another_installations_file_is_refused(tmp_path):
    LadybugGraph(tmp_path / "graph", "first").write([subgraph("m")])
    with pytest.raises(SetupError, match="another installation"):
        LadybugGraph(tmp_path / "graph", "second").write([], [subgraph("m").key])
    assert_holds(LadybugGraph(tmp_path / "graph", "first"), [subgraph("m")])


def test_a_lock_that_is_not_let_go_is_transient(tmp_path, monkeypatch):
    monkeypatch.setattr(ladybug, "LOCK_SECONDS", 0.05)
    with FileLock(tmp_path / "graph.lock"), pytest.raises(TransientError, match="Another process"):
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
