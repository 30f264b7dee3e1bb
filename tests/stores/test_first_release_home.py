"""A whole home as commit 8199bcb left it, with the default model, Milvus Lite, the graph and Dagster's history.

`chunks.json` and `edges.json` in it are that release's own exports. One captured event had not been indexed yet.
"""

import json
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from rag_ingest_dagster.capture.segments import capture
from rag_ingest_dagster.domain.events import sent_once
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.engine.worker import Worker
from rag_ingest_dagster.indexing.steps.sequence import STEPS
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.local.servers import stop_servers
from rag_ingest_dagster.orchestration.instance import open_instance
from rag_ingest_dagster.searching.guarded import export_chunks, search
from rag_ingest_dagster.upkeep.audit import audit
from rag_ingest_dagster.upkeep.operations import reindex, rollback
from tests.support.events import TEAM, deleted, doc, edit


@pytest.fixture
def services(settings):
    with tarfile.open(Path(__file__).with_name("formats") / "1" / "home.tar.xz") as home:
        # Python has the filter from 3.11.4 on, and Debian 12 has 3.11.2.
        home.extraction_filter = getattr(tarfile, "data_filter", None)
        home.extractall(settings.home)
    with closing(Services(settings)) as services:
        yield services
    stop_servers(settings)


def test_it_opens_answers_takes_events_and_gains_the_rest_by_a_reindex(services):
    home = services.settings.home

    def best(query):
        return search(services, query, SearchFilter(TEAM))[0].source_id

    def chunks():
        return {chunk.source_id: chunk for chunk in export_chunks(services, TEAM)}

    exported = json.loads((home / "chunks.json").read_text())
    found = {name: chunk.to_json() for name, chunk in chunks().items()}
    assert [{name: found[old["source_id"]][name] for name in old} for old in exported] == exported
    edges = {(*each["from"], each["type"], *each["to"]) for each in json.loads((home / "edges.json").read_text())}
    assert {(*each.source, each.relation, *each.target) for each in services.graph.edges(TEAM)} == edges
    assert (best("How cold should apples be kept?"), audit(services).total) == ("storage", 0)
    assert json.loads((home / "lake/installation.json").read_text())["format"] == 3

    # The delete equals one that the home already has, and the erased page is sent again.
    events = [deleted("doc", "untimed", at=None), doc("erased", "Again."), doc("ladder", "The ladder is in the barn.")]
    events.append(edit("answers", "Щосереди.", at=600))
    capture(services, [sent_once(json.dumps(each).encode(), "test") for each in events])
    runner = Worker(services, STEPS)
    with open_instance(services.settings) as instance:
        assert len(instance.get_runs()) == 4
        with runner.working("test") as lease:
            runner.finish(lease, everything=True)
        assert set(chunks()) == {"storage", "asks", "answers", "secret", "poda.txt", "waiting", "ladder"}
        assert (best("Where is the ladder?"), chunks()["answers"].text, audit(services).total) == (
            "ladder",
            "Щосереди.",
            0,
        )

        def subjects():
            return {(each.source.id, each.target.id) for each in services.graph.edges(TEAM) if each.relation == "ABOUT"}

        assert not subjects()
        assert reindex(runner).swapped
        assert "storage" in dict(subjects())
        assert (("Message", "answers"), "REPLIES_TO", ("Message", "asks")) in set(services.graph.edges(TEAM))
        assert (chunks()["asks"].author_name, chunks()["answers"].reply_to, audit(services).total) == (
            "Gardener",
            "asks",
            0,
        )
        assert rollback(runner).swapped
        assert (best("Where is the ladder?"), audit(services).total) == ("ladder", 0)
