"""Whole homes as commits 8199bcb (format 1) and 6110dc2 (format 2) left them, with the default model and every store.

`chunks.json` and `edges.json` in each are that release's own exports. In the first, one event had not been indexed yet.
"""

import json
import os
import signal
import subprocess
import sys
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from rag_ingest_dagster import querying
from rag_ingest_dagster.capture.segments import capture
from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.domain.events import sent_once
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.domain.work import Queue
from rag_ingest_dagster.engine.worker import Worker
from rag_ingest_dagster.indexing.steps.sequence import STEPS
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.local.servers import stop_servers
from rag_ingest_dagster.orchestration.instance import open_instance
from rag_ingest_dagster.searching.guarded import export_chunks, search
from rag_ingest_dagster.upkeep.audit import audit
from rag_ingest_dagster.upkeep.operations import perform_requests
from tests.support.events import TEAM, deleted, doc, edit

pytestmark = pytest.mark.slow

_KILLED_AT = """
import os, signal, sys
from unittest.mock import patch
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.settings import load_settings
from rag_ingest_dagster.upkeep.migration import migrate_alone

with patch(sys.argv[1], side_effect=lambda *_: os.kill(os.getpid(), signal.SIGKILL)):
    migrate_alone(Services(load_settings(_env_file=None)))
"""


@pytest.fixture
def unpack(settings):
    with closing(Services(settings)) as services:

        def unpacked(number):
            with tarfile.open(Path(__file__).with_name("formats") / str(number) / "home.tar.xz") as home:
                # Python has the filter from 3.11.4 on, and Debian 12 has 3.11.2.
                home.extraction_filter = getattr(tarfile, "data_filter", None)
                home.extractall(settings.home)
            return services

        yield unpacked
    stop_servers(settings)


def saved(services, name):
    return json.loads((services.settings.home / name).read_text())


def chunks(services):
    return {chunk.source_id: chunk for chunk in export_chunks(services.ledger, services.vectors, TEAM)}


def found(services, query, **options):
    return [match.source_id for match in search(services, query, SearchFilter(TEAM), **options)]


def assert_as_it_was_left(services, no_longer_names=frozenset()):
    exported, now = saved(services, "chunks.json"), chunks(services)
    assert [{name: now[old["source_id"]].to_json()[name] for name in old} for old in exported] == exported
    edges = {(*each["from"], each["type"], *each["to"]) for each in saved(services, "edges.json")}
    kept = {edge for edge in edges if edge[-1] not in no_longer_names}
    assert {(*each.source, each.relation, *each.target) for each in services.graph.edges(TEAM)} == kept
    assert saved(services, "lake/installation.json")["format"] == 3


def send(services, *events):
    capture(services, [sent_once(json.dumps(each).encode(), "test") for each in events])


def test_the_first_format_takes_events_and_removals_and_a_search_from_python_upgrades_it(unpack):
    services = unpack(1)
    assert_as_it_was_left(services)
    with open_instance(services.settings) as instance:
        assert len(instance.get_runs()) == 4
    with pytest.raises(TransientError, match="upgrading"):
        found(services, "apples")

    # The first delete equals one that the home already has, and the erased page is sent again.
    send(services, deleted("doc", "untimed", at=None), doc("erased", "Again."), deleted("message", "secret", at=600))
    send(services, doc("ladder", "The ladder is in the barn."), edit("answers", "Щосереди.", at=600))
    old, worker = services.ledger.generations.live(), Worker(services, STEPS)
    worker.drain([Queue.REMOVALS])
    assert {row.key.source_id for page in services.vectors.names(old) for row in page} == {
        *("storage", "asks", "answers", "poda.txt")
    }

    assert querying.search("apples", TEAM, settings=services.settings)[0].source_id == "storage"
    worker.drain()
    now, edges = chunks(services), set(services.graph.edges(TEAM))
    assert set(now) == {"storage", "asks", "answers", "poda.txt", "waiting", "ladder"}
    assert (now["asks"].author_name, now["answers"].reply_to, now["answers"].text) == ("Gardener", "asks", "Щосереди.")
    assert (("Message", "answers"), "REPLIES_TO", ("Message", "asks")) in edges
    assert "storage" in {each.source.id for each in edges if each.relation == "ABOUT"}
    assert (
        found(services, "Where is the ladder?")[0],
        audit(services.ledger, services.lake, services.vectors, services.graph).total,
    ) == ("ladder", 0)


def test_the_second_format_answers_before_and_after_a_migration_that_embeds_nothing(unpack):
    services = unpack(2)

    def assert_whole(**changes):
        assert_as_it_was_left(services, **changes)
        assert set(chunks(services)) == {"storage", "asks", "answers", "sale", "tractor", "secret", "poda"}
        assert [found(services, "north field", as_user=user)[0] == "sale" for user in ("ada", "bo")] == [True, False]
        assert (
            found(services, "tyre", mode="keyword"),
            audit(services.ledger, services.lake, services.vectors, services.graph).total,
        ) == (["tractor"], 0)

    assert_whole()
    perform_requests(worker := Worker(services, STEPS))
    assert not services.ledger.generations.live().outdated
    written = services.ledger.passages.total(services.ledger.generations.live().name)
    assert (written, worker.counts["chunk_embeddings.chunks_embedded"]) == (7, 0)
    # The migration finds names anew, and "every Tuesday" only has a capital because it opens its sentence.
    assert_whole(no_longer_names={"щовівторк"})
    send(services, doc("erased", "Again."))
    worker.drain()
    assert "erased" not in chunks(services)


@pytest.mark.parametrize("number", [1, 2])
def test_a_migration_that_is_killed_while_it_fills_and_while_it_swaps_ends_whole(unpack, number):
    services = unpack(number)
    environment = os.environ | {"RAG_HOME": str(services.settings.home), "RAG_LEASE_SECONDS": "5"}

    def run(*arguments):
        return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)

    # With the ledger's rows rewritten; after the first chunks are; and with the alias moved, but not yet the ledger.
    for call in (
        "stores.ledger.formats.recount",
        "stores.vectors.milvus.MilvusStore.trim",
        "indexing.generations.swap.record_live",
    ):
        killed = run("-c", _KILLED_AT, f"rag_ingest_dagster.{call}")
        assert killed.returncode == -signal.SIGKILL, killed.stderr
    assert services.ledger.generations.live().outdated

    (services.settings.home / "new.jsonl").write_text(json.dumps(doc("ladder", "The ladder is in the barn.")))
    command = {1: ["search", "apples", "--team", TEAM], 2: ["ingest", "--events", services.settings.home / "new.jsonl"]}
    finished = run("-m", "rag_ingest_dagster", *command[number])
    assert finished.returncode == 0, finished.stderr
    assert not services.ledger.generations.live().outdated
    assert {each["source_id"] for each in saved(services, "chunks.json")} <= set(chunks(services))
    assert (
        found(services, "How cold should apples be kept?")[0],
        audit(services.ledger, services.lake, services.vectors, services.graph).total,
    ) == ("storage", 0)
