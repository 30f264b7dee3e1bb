"""`rag-ingest mapping`, on a home with the fake embedder."""

import json
from contextlib import closing

import pytest
import yaml
from typer.testing import CliRunner

from rag_ingest_dagster.capture.streams import Streams, take_subjects
from rag_ingest_dagster.cli.app import app
from rag_ingest_dagster.domain.events import RawEvent
from rag_ingest_dagster.local.servers import ensure_nats
from rag_ingest_dagster.sources.nats_publisher import publish
from tests.support.events import event, message
from tests.support.home import StrictServices
from tests.support.jetstream import on_nats, sent, stream
from tests.support.mappings import TICKETS, task, ticket
from tests.web.client import Api


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tickets.yaml").write_text(TICKETS)

    def run(*arguments, exit_code=0, on=None):
        if on:
            monkeypatch.setattr("rag_ingest_dagster.cli.mapping.opened", lambda: closing(StrictServices(on.settings)))
        result = CliRunner().invoke(app, arguments, env={"RAG_HOME": str(tmp_path / "unused")}, catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return json.loads(result.stdout) if "--json" in arguments else result.output

    return run


def test_try_shows_each_event_and_the_documents_and_stores_nothing(command, tmp_path):
    samples = [
        ticket("changed", 7, at=1, status="closed"),
        ticket("opened", 7, subject="Leak", body="It drips.", status="open"),
        ticket("opened", None),
        ticket("removed", 8),
        message("m1", "Hello"),
        event("invoice.paid"),
    ]
    (tmp_path / "events.jsonl").write_text("\n".join(map(json.dumps, samples)))
    arguments = "mapping", "try", "tickets.yaml", "--events", "events.jsonl"
    trial = command("--json", *arguments, exit_code=1)
    outcomes = ["partial", "partial", "dead-letter", "delete", "built-in", "ignored"]
    assert [each["outcome"] for each in trial["events"]] == outcomes
    assert "title" not in trial["events"][0]
    merged, gone = trial["documents"]
    assert (merged["source_id"], merged["text"], merged["metadata"]) == ("ticket:7", "It drips.", {"status": "closed"})
    assert (gone["source_id"], gone["deleted"]) == ("ticket:8", True)
    assert trial["warnings"] == ["tags of ticket finds nothing at payload.ticket.labels in any of these events"]
    assert "line 3: ticket.opened -> dead-letter\n  reason: missing id" in command(*arguments, exit_code=1)
    assert not (tmp_path / "unused").exists()


def test_apply_show_and_remove_while_a_reader_of_the_embedded_stream_runs(command, home, tmp_path):
    def captured(*events):
        on_nats(ensure_nats(home.settings), *map(sent, events))
        return reader.pull(30)

    (tmp_path / "wrong.yaml").write_text(TICKETS.replace("tags:", "tag:"))
    assert "wrong.yaml, line 6: 'tag' is not a field" in command("mapping", "apply", "wrong.yaml", exit_code=2, on=home)
    assert command("mapping", "show", "--json") == []
    with Streams(home.services) as reader:
        early = json.dumps(task("created", 1, title="Mend the press")).encode()
        assert publish(home.services.nats, [RawEvent(early, "file", 1, 0)]).count == 1
        assert reader.pull(30) == {"ignored": 1}
        applied = command("mapping", "apply", "work", "--json")
        assert (applied["events"], applied["chunks_written"], applied["warnings"]) == (1, 1, [])
        assert home.texts() == {"task:1": ["Mend the press"]}
        assert captured(task("completed", 1, at=1)) == {"version": 1}
        home.settle()
        assert [each.metadata for each in home.chunks()] == [{"status": "completed"}]

        assert "Mapped ticket." in command("mapping", "apply", "tickets.yaml")
        shown = command("mapping", "show")
        assert yaml.safe_load(shown)[-2:] == yaml.safe_load(TICKETS)
        (tmp_path / "shown.yaml").write_text(shown)
        assert command("mapping", "apply", "shown.yaml", "--json")["events"] == 0

        assert (command("mapping", "remove", "task", "--json")["removed"], home.texts()) == (1, {})
        assert captured(task("updated", 1, at=2)) == {"ignored": 1}
    actions = [entry["action"] for entry in home.ledger.access_log.newest(9)]
    assert actions == ["mapping.removed", "mapping.applied", "mapping.applied"]

    Api(home).public.post("/ingest/one", json=task("created", 2, title="Salaries", visibility="team"))
    applied = command("mapping", "apply", "work", "--json", exit_code=1)
    told = [(each["source_id"], each["status"]) for each in applied["problems"]]
    assert (applied["refused"], told) == (1, [("task:2", "Refused")])


def test_your_own_stream_is_not_altered_and_what_it_would_not_bring_is_named(make_home, any_nats):
    with any_nats() as server:
        on_nats(server.url, stream("APP", "message.>", "task.*"))
        home = make_home(nats_url=server.url, nats_streams=["APP"], nats_subjects=["message.>", "task.created"])
        (warning,) = take_subjects(
            home.services.nats, home.settings, ["task.created", "task.updated", "meeting.created"]
        )
        assert warning.startswith("events published as task.updated, meeting.created are not read")
        assert on_nats(server.url, lambda js: js.stream_info("APP")).config.subjects == ["message.>", "task.*"]
