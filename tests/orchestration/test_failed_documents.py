"""A run in which a document fails is green, so it has to say which, and why."""

import logging
from types import SimpleNamespace

import dagster as dg

from rag_ingest_dagster.domain.errors import TerminalError
from rag_ingest_dagster.domain.work import Queue
from rag_ingest_dagster.engine.batch import Share
from rag_ingest_dagster.engine.loop import due_work
from rag_ingest_dagster.orchestration.live_run import _materializations
from rag_ingest_dagster.orchestration.live_threads import LiveWork
from tests.support.events import TEAM, message, uploaded


def rows(materializations):
    tables = [each.metadata["failed"] for each in materializations if "failed" in each.metadata]
    return [record.data for table in tables for record in table.records]


def test_an_ordinary_run_names_them(home):
    home.put(f"{TEAM}/good.txt", "pears")
    home.capture(uploaded("lost", f"{TEAM}/absent.txt", title="secret"), uploaded("good", f"{TEAM}/good.txt"))
    home.runner.work_off(due_work(home.ledger))
    view = home.documents()["lost"]
    logs = home.runner.instance.all_logs(view["run_id"])
    made = [each.asset_materialization for each in logs if each.asset_materialization]
    assert rows(made) == [{"team_id": TEAM, "kind": "media", "source_id": "lost", "reason": view["reason"]}]
    (warning,) = [each.user_message for each in logs if each.level == logging.WARNING]
    assert warning == f"Failed documents:\nmedia 'lost' of team 'orchard': {view['reason']}"
    assert "secret" not in dg.serialize_value(list(logs))


def test_the_live_run_names_them(home, monkeypatch, caplog):
    def refusing(_):
        raise TerminalError("the model refuses it")

    monkeypatch.setattr(home.embedder, "embed_documents", refusing)
    home.capture(message("m1", "secret", at=None))
    work = LiveWork(home.services, "run")
    context = SimpleNamespace(instance=home.runner.instance, log=logging.getLogger("live"))
    work._run(Share(queue=Queue.CHAT))
    reported = rows(_materializations(context, home.services, work))
    assert reported == [{"team_id": TEAM, "kind": "message", "source_id": "m1", "reason": "the model refuses it"}]
    assert "message 'm1' of team 'orchard': the model refuses it" in caplog.text
    assert not list(_materializations(context, home.services, work))
