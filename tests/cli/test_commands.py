"""The command line, as a user runs it: the real model, and the embedded servers started on first use."""

import json
import os
import socket
import sqlite3
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
from typer.testing import CliRunner

import rag_ingest_dagster
from rag_ingest_dagster.cli.app import app
from tests.support.events import channel, doc
from tests.support.files import docx_bytes, encrypted_pdf

SAMPLE = Path(rag_ingest_dagster.__file__).parent / "sample" / "events.jsonl"
WORKSPACE = Path(__file__).parents[2] / "benchmarks" / "workspace"


class Shell:
    def __init__(self, folder):
        self.folder = folder
        self.environment = {"RAG_HOME": str(folder / "home")}

    def run(self, *arguments, **environment):
        with pytest.MonkeyPatch.context() as patched:
            patched.chdir(self.folder)
            return CliRunner().invoke(
                app, list(map(str, arguments)), env=self.environment | environment, catch_exceptions=False
            )

    def json(self, *arguments, exit_code=0, **environment):
        result = self.run(*arguments, "--json", **environment)
        assert result.exit_code == exit_code, result.output
        return json.loads(result.stdout)

    def events(self, *events):
        file = self.folder / "events.jsonl"
        file.write_bytes(
            b"\r\n".join(each if isinstance(each, bytes) else json.dumps(each).encode() for each in events)
        )
        return file


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    shell = Shell(tmp_path_factory.mktemp("shell"))
    command = [sys.executable, "-m", "rag_ingest_dagster", "ingest", "--events", SAMPLE, "--json"]
    try:
        shell.first = json.loads(subprocess.check_output(command, env=os.environ | shell.environment, cwd=shell.folder))
        yield shell
    finally:
        shell.run("stop")


def test_ingest_reports_its_counts_and_a_replay_does_nothing(shell):
    names = ["events", "duplicates", "dead_letters", "chunks_written", "chunks_embedded"]
    assert ([shell.first[name] for name in names], shell.first["tokens_embedded"] > 100) == ([7, 0, 0, 7, 7], True)
    again = shell.json("ingest", "--events", SAMPLE)
    assert [again[name] for name in names] == [7, 7, 0, 0, 0]


@pytest.mark.parametrize(
    ("query", "mode", "best"),
    [
        ("¿Cuándo se podan los árboles?", "hybrid", "poda"),
        ("How often should young trees be watered?", "dense", "polyv"),
        ("tractor", "keyword", "m3"),
    ],
)
def test_search_in_each_mode(shell, query, mode, best):
    (match,) = shell.json("search", query, "--team", "orchard", "--mode", mode, "--top-k", 1)["matches"]
    assert (match["source_id"], match["source_ref"]) == (best, f"{best}#0")
    assert shell.json("search", query, "--team", "another")["matches"] == []


def test_a_confidential_message_is_found_only_when_asked_for_and_has_no_text(shell):
    asked = ["search", "the buyer's price", "--team", "orchard"]
    assert "m4" not in [match["source_id"] for match in shell.json(*asked)["matches"]]
    (match,) = shell.json(*asked, "--visibility", "Confidential")["matches"]
    assert (match["source_id"], match["snippet"]) == ("m4", "")


def test_status_documents_explain_and_export_agree(shell):
    status = json.loads(shell.run("--json", "status").stdout)
    assert (status["endpoints"]["dagster"], status["pending"], status["bucket"]) == (
        None,
        0,
        str(shell.folder / "home/bucket"),
    )
    assert (status["endpoints"]["milvus"][:11], "granite" in status["generation"]["model"]) == (
        "http://rag:",
        True,
    )
    documents = shell.json("documents", "--team", "orchard")
    assert {(each["status"], each["stage"], each["percent"]) for each in documents} == {("Indexed", "Ready", 100)}
    assert sum(each["chunks"] for each in documents) == len(shell.json("export", "--team", "orchard")) == 7
    assert {"from": ["Message", "m1"], "type": "MENTIONS", "to": ["Topic", "storage"]} in shell.json(
        "export", "--team", "orchard", "--graph"
    )
    assert "m1 of team orchard: Searchable" in shell.run("explain", "sample-4").stdout
    assert shell.run("explain", "unknown").exit_code == 1


def test_a_folder_with_bad_files_indexes_the_good_ones_and_exits_1(shell):
    folder = shell.folder / "files"
    (folder / "deep").mkdir(parents=True)
    files = {"deep/a.docx": docx_bytes(["minutes"]), "locked.pdf": encrypted_pdf(), "empty.txt": b"", ".hidden": b"x"}
    for name, data in files.items():
        (folder / name).write_bytes(data)
    result = shell.json("ingest", folder, "--team", "files", "--visibility", "team", exit_code=1)
    assert [(each["source_id"], each["reason"]) for each in result["problems"]] == [
        ("locked.pdf", "encrypted"),
        ("empty.txt", "empty-text"),
    ]
    assert [(each["source_id"], each["visibility"]) for each in shell.json("export", "--team", "files")] == [
        ("deep/a.docx", "team")
    ]
    assert shell.json("ingest", folder, "--team", "files", exit_code=1)["duplicates"] == 3
    assert shell.json("scan")["changed"] == 0
    planned = shell.json("erase", "--team", "files", "--before", "2200-01-01", "--dry-run")
    assert (planned["documents"], planned["would_erase"][0]["source_id"]) == (3, "deep/a.docx")
    assert shell.json("erase", "--team", "files", "--yes", "--delete-objects") == {"documents": 3}


def test_a_user_s_search_the_warning_about_edited_pages_and_the_rules(shell):
    team = {"team": "club", "channel_id": "c"}
    page = [doc("page", "pear", user_id="bo", **team), doc("page", "pears", user_id="ada", at=1, **team)]
    board = [
        channel("created", "c", private=True, team="club"),
        channel("member.added", "c", user_id="ada", team="club"),
    ]
    shell.json("ingest", "--events", shell.events(*page, *board))
    asked = ["search", "pears", "--team", "club", "--mode", "keyword", "--as-user"]
    assert [len(shell.json(*asked, user)["matches"]) for user in ("ada", "bo")] == [1, 0]
    erasing = ["erase", "--team", "club", "--user", "ada"]
    for shown in (shell.run(*erasing, "--dry-run").stdout, shell.run(*erasing).stderr):
        assert "1 document that the user only edited; --created-only spares" in shown
    assert shell.json(*erasing, "--created-only", "--yes") == {"documents": 0}
    assert [each["user_id"] for each in shell.json("export", "--team", "club")] == [None]
    rule = ["retention", "--team", "club", "--channel", "c"]
    assert shell.json(*rule, "--days", 7) == [{"team_id": "club", "channel_id": "c", "days": 7}]
    assert (shell.run(*rule, "--days", 0).exit_code, shell.json(*rule, "--off")) == (2, [])
    logged = shell.json("access-log", "--limit", 3)
    assert [each["action"] for each in logged] == ["retention.removed", "retention.set", "erased"]
    assert logged[0]["actor"].startswith("cli:")


def test_a_dead_letter_exits_1_and_users_text_is_printed_as_text(shell):
    name = "[red]\x1b[2J"
    result = shell.run("ingest", "--events", shell.events(b"{broken", b"", doc(name, "text", team="odd")))
    assert (result.exit_code, "line 1" in result.stdout) == (1, True)
    again = shell.json("ingest", "--events", shell.folder / "events.jsonl", exit_code=1)
    assert (again["duplicates"], again["dead_letters"], again["problems"][0]["line"]) == (2, 0, 1)
    (letter,) = shell.json("dead-letters", "--retry", exit_code=1)
    assert shell.run("dead-letters", "--show", letter["id"]).stdout == "{broken\n"
    assert "[red]\\x1b[2J" in shell.run("documents", "--team", "odd").stdout


def test_chat_is_scored_and_searched_with_the_real_models(shell):
    scores = shell.json("eval", WORKSPACE, "--team", "chat", "--load", "--k", 5)
    assert (scores["answered_at_k"] >= 0.8, scores["queries"], scores["unanswerable"]) == (True, 39, 19)
    asked = ["--team", "chat", "--min-relevance", 0.1, "--context", 1, "--until", "2026-03-04", "--channel", "ops"]
    printed = shell.run("search", "wifi password in the barn", *asked).stdout
    assert ("Alder, #ops, 2026-03-03" in printed, "\n   russet-2026" in printed, "| Rowan: " in printed) == (1, 1, 1)
    assert shell.json("search", "Who composed The Magic Flute?", *asked) == {
        "matches": [],
        "warnings": [],
        "more": False,
    }
    assert shell.run("search", "x", "--team", "chat", "--metadata", "row").exit_code == 2
    shell.json("erase", "--team", "chat", "--yes")


def test_eval_reindex_promote_rollback_and_audit(shell):
    folder = shell.folder / "set"
    (folder / "qrels").mkdir(parents=True)
    (folder / "corpus.jsonl").write_text(
        '{"_id": "a", "text": "Bees make honey."}\n{"_id": "b", "text": "Ships cross seas."}'
    )
    (folder / "queries.jsonl").write_text('{"_id": "q", "text": "¿Quién hace la miel?"}')
    (folder / "qrels/test.tsv").write_text("query-id\tcorpus-id\tscore\nq\ta\t1\n")
    assert shell.json("eval", folder, "--team", "set", "--load") == {"ndcg_at_10": 1, "recall_at_10": 1, "queries": 1}
    old = shell.json("status")["generation"]["name"]
    ready = shell.json("reindex", "--no-swap", "--gate", folder, "--team", "set")
    assert (ready["swapped"], shell.json("promote")["generation"]) == (False, ready["generation"])
    assert shell.json("rollback")["generation"] == old != ready["generation"]
    assert [shell.json("audit")[name] for name in ("missing", "stale", "orphaned", "repaired")] == [0] * 4


def test_a_plugin_reaches_the_command_and_its_extraction_child(shell):
    (shell.folder / "shouting.py").write_text(
        "from rag_ingest_dagster import default_extractor\n"
        "def read(data): return data.decode().upper()\n"
        "def parts(): default_extractor().register('text/x-shout', read, extensions=['shout'])\n"
    )
    (shell.folder / "a.shout").write_text("quiet")
    shell.json("ingest", "a.shout", "--team", "plugin", RAG_PLUGIN="shouting:parts")
    assert [each["text"] for each in shell.json("export", "--team", "plugin")] == ["QUIET"]


@pytest.mark.parametrize(
    ("arguments", "environment", "cause"),
    [
        (["ingest"], {}, "--events"),
        (["ingest", "."], {}, "need --team"),
        (["ingest", "--events", "absent", "--team", "t"], {}, "do not apply to events"),
        (["ingest", "absent", "--team", "t"], {}, "does not exist"),
        (["ingest", SAMPLE, "--team", "../up"], {}, "plain folder name"),
        (["ingest", "--events", "absent"], {}, "cannot read"),
        (["search", "x" * 9000, "--team", "t"], {}, "RAG_MAX_QUERY_BYTES"),
        (["search", "x", "--team", "t", "--top-k", 201], {}, "RAG_MAX_TOP_K"),
        (["erase", "--team", "orchard"], {}, "--yes"),
        (["erase", "--team", "orchard", "--user", "", "--yes"], {}, "must not be empty"),
        (["status"], {"RAG_CHUNK_TOKENS": "many"}, "RAG_CHUNK_TOKENS"),
        (["status"], {"RAG_AUDIT_CRON": "daily"}, "RAG_AUDIT_CRON"),
        (["status"], {"RAG_PLUGIN": "absent:parts"}, "RAG_PLUGIN"),
        (["status"], {"RAG_LAKE_URL": "another-lake"}, "is empty, and the ledger is not"),
        (["dev", "--sample"], {"RAG_NEO4J_URI": "bolt://127.0.0.1:1"}, "no external service"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_usage_and_settings_exit_2_with_the_cause(shell, arguments, environment, cause):
    assert cause in shell.json(*arguments, exit_code=2, **environment)["error"]


def test_publish_leaves_events_waiting_and_stop_ends_the_servers(shell):
    assert shell.json("publish", shell.events(doc("d", "text")))["published"] == 1
    assert shell.json("status")["pending"] == 1
    assert shell.json("stop") == {"stopped": ["milvus", "nats"]}
    report = shell.json("status")
    assert set(report["endpoints"].values()) == {None}
    assert "not running" in next(each["summary"] for each in report["health"] if each["name"] == "milvus")
    assert len(shell.json("export", "--team", "orchard")) == 7


def test_a_library_s_error_on_a_full_disk_is_one_line_with_that_cause(shell, monkeypatch):
    def failing(*_):
        raise sqlite3.OperationalError("disk I/O error")

    monkeypatch.setattr("rag_ingest_dagster.orchestration.history.housekeeping", failing)
    with pytest.raises(sqlite3.OperationalError):
        shell.run("housekeeping")
    monkeypatch.setattr("rag_ingest_dagster.health.disk._FULL_BYTES", 2**60)
    assert "is full" in shell.json("housekeeping", exit_code=1)["error"]


def test_the_version_is_the_installed_one(shell):
    assert shell.run("--version").stdout.split() == ["rag-ingest", version("rag-ingest")]


def test_a_search_says_when_the_team_has_no_documents(shell):
    assert "has no documents" in shell.run("search", "invoice", "--team", "nobody").stderr
    unmatched = shell.run("search", "invoice", "--team", "orchard", "--tag", "no-such-tag")
    assert (unmatched.exit_code, "has no documents" in unmatched.stderr) == (0, False)


def test_status_names_an_external_service_that_is_away(shell):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        uri = f"bolt://127.0.0.1:{closed.getsockname()[1]}"
        result = shell.run("status", RAG_NEO4J_URI=uri)
    assert (result.exit_code, f"{uri} cannot be used" in result.stdout) == (0, True)


def test_read_skipped_takes_up_what_status_counts(shell):
    (shell.folder / "late.md").write_text("Medlars ripen late.")
    shell.json("ingest", "late.md", "--team", "latecomers", RAG_CONTENT_TYPES="application/pdf")
    assert "1 skipped file can be read now; run `rag-ingest read-skipped`" in shell.run("status").output
    assert shell.json("read-skipped") == {"files": 1, "indexed": 1, "skipped": 0, "failed": 0}
    assert shell.json("status")["readable_now"] == 0


def test_dev_names_the_driver_that_an_instance_on_postgres_needs(tmp_path):
    storage = {"postgres": {"postgres_url": "postgresql+psycopg://me:hunter2@database.invalid/dagster"}}
    (tmp_path / "dagster.yaml").write_text(json.dumps({"storage": storage}))
    environment = os.environ | {"RAG_HOME": str(tmp_path / "home"), "RAG_DAGSTER_HOME": str(tmp_path)}

    dev = subprocess.run(
        [sys.executable, "-m", "rag_ingest_dagster", "dev"],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )

    assert dev.returncode == 2
    assert "`postgresql+psycopg2`" in dev.stderr and "hunter2" not in dev.stderr
    assert not (tmp_path / "home" / "logs" / "code.log").exists()
