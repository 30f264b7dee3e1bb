"""A run in which a document fails is green, so it has to say which, and why."""

import logging

import dagster as dg

from rag_ingest_dagster.domain.errors import TerminalError
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.health.explain import explain
from tests.support.events import TEAM, message, uploaded


def rows(materializations):
    tables = [each.metadata["failed"] for each in materializations if "failed" in each.metadata]
    return [record.data for table in tables for record in table.records]


def test_an_ordinary_run_names_them(home):
    home.put(f"{TEAM}/good.txt", "pears")
    home.capture(uploaded("lost", f"{TEAM}/absent.txt", title="secret"), uploaded("good", f"{TEAM}/good.txt"))
    for request in home.tick("bucket_sensor"):
        home.launch(request)
    view = home.documents()["lost"]
    logs = home.instance.all_logs(view["run_id"])
    made = [each.asset_materialization for each in logs if each.asset_materialization]
    shown = DocumentKey(TEAM, "media", "lost").id
    assert rows(made) == [{"team_id": TEAM, "kind": "media", "source_id": shown, "reason": view["reason"]}]
    assert [each["source_id"] for each in explain(home.services, shown)["documents"]] == ["lost"]
    (warning,) = [each.user_message for each in logs if each.level == logging.WARNING]
    assert warning == f"Failed documents:\nmedia '{shown}' of team 'orchard': {view['reason']}"
    assert "secret" not in dg.serialize_value(list(logs))


def test_no_file_s_name_reaches_dagster(home):
    home.put(f"{TEAM}/layoffs.txt", "pears")
    home.capture(uploaded("merger.txt", f"{TEAM}/merger.txt"), uploaded("layoffs.txt", f"{TEAM}/layoffs.txt"))
    home.execute("replay")
    home.services.vectors.delete(home.ledger.generations.live(), [chunk.chunk_id for chunk in home.chunks()])
    home.execute("audit")
    shown = dg.serialize_value([log for run in home.instance.get_runs() for log in home.instance.all_logs(run.run_id)])
    assert all(f'"{name}"' in shown for name in ("preview", "failed", "findings"))
    assert ("layoffs" in shown, "merger" in shown) == (False, False)


def test_a_run_that_hosts_a_worker_names_them(home, monkeypatch):
    def refusing(_):
        raise TerminalError("the model refuses it")

    monkeypatch.setattr(home.embedder, "embed_documents", refusing)
    home.capture(message("m1", "secret", at=None))
    logs = home.instance.all_logs(home.execute("replay").run_id)
    reported, *_ = rows(each.asset_materialization for each in logs if each.asset_materialization)
    assert reported == {"team_id": TEAM, "kind": "message", "source_id": "m1", "reason": "the model refuses it"}
    assert "message 'm1' of team 'orchard': the model refuses it" in "".join(each.user_message for each in logs)
