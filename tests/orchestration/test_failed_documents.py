"""A run in which a document fails is green, so it has to say which, and why."""

import logging

import dagster as dg

from rag_ingest_dagster.domain.errors import TerminalError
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
    assert rows(made) == [{"team_id": TEAM, "kind": "media", "source_id": "lost", "reason": view["reason"]}]
    (warning,) = [each.user_message for each in logs if each.level == logging.WARNING]
    assert warning == f"Failed documents:\nmedia 'lost' of team 'orchard': {view['reason']}"
    assert "secret" not in dg.serialize_value(list(logs))


def test_a_run_that_hosts_a_worker_names_them(home, monkeypatch):
    def refusing(_):
        raise TerminalError("the model refuses it")

    monkeypatch.setattr(home.embedder, "embed_documents", refusing)
    home.capture(message("m1", "secret", at=None))
    logs = home.instance.all_logs(home.execute("replay").run_id)
    reported, *_ = rows(each.asset_materialization for each in logs if each.asset_materialization)
    assert reported == {"team_id": TEAM, "kind": "message", "source_id": "m1", "reason": "the model refuses it"}
    assert "message 'm1' of team 'orchard': the model refuses it" in "".join(each.user_message for each in logs)
