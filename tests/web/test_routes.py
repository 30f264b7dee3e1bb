import json
import re
from pathlib import Path

import pytest
import yaml
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

import rag_ingest_dagster.web
from rag_ingest_dagster.capture.positions import CONSUMER_FACTS
from rag_ingest_dagster.capture.segments import capture
from rag_ingest_dagster.cli.development import dev_link
from rag_ingest_dagster.domain.clock import HOUR, SECOND, now
from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.domain.events import RawEvent
from rag_ingest_dagster.engine.ticks import record_tick
from rag_ingest_dagster.stores.ledger.facts import Fact
from tests.support.events import TEAM, doc, event, message
from tests.web.client import Api, at, found, search, upload

AWKWARD = ['a" or team_id != "', "a' || '1'=='1", "a\\", "a/b/../c?d#e%", "line\nbreak", "end", "end\n", "%", "я🍎"]


def test_an_event_is_durable_and_then_searchable(api):
    sent = doc("d1", "🍎 apples keep in the cold", title="Storage", event_id="e1")
    response = api.public.post("/ingest/one", json=sent)
    assert (response.status_code, response.json()) == (202, {"outcome": "accepted", "event_id": "e1"})
    assert api.public.post("/ingest/one", json=sent).json()["outcome"] == "duplicate"
    assert api.public.post("/ingest/one", json=event("user.joined")).json()["outcome"] == "ignored"
    api.home.settle()
    [match] = search(api.public, "apples", team_id=TEAM).json()["matches"]
    assert (match["source_ref"], match["title"], match["highlights"]) == ("d1#0", "Storage", [[2, 8]])
    explained = api.public.get("/documents/d1").json()
    assert (explained["verdict"], [each["outcome"] for each in explained["events"]]) == (
        "Searchable",
        ["indexed", "duplicate"],
    )


def test_each_filter_reaches_the_search(api):
    api.home.ingest(
        doc("wiki", "apples", doc_type="wiki", tags=["a"], project_id=7),
        message("chat", "apples", channel_id="c", at=60),
    )
    upload(api.public, "file.txt", "apples", collection="books", tags=["b", "c"])
    api.home.settle()
    for filters, expected in [
        ({"doc_type": ["wiki", "media"]}, {"wiki", "file.txt"}),
        ({"tags": "c"}, {"file.txt"}),
        ({"project_id": 7}, {"wiki"}),
        ({"channel_id": "c"}, {"chat"}),
        ({"collection": "books"}, {"file.txt"}),
        ({"since": "2026-03-02T09:00:30", "until": "2026-03-03"}, {"chat"}),
        ({"doc_type": "file"}, {"file.txt"}),
        ({"channel_id": ["c", "d"], "kind": "message", "source_id": "chat", "metadata": {}}, {"chat"}),
        ({"owner_type": "user"}, set()),
        ({"owner_id": "u"}, set()),
        ({"tags": None, "since": None}, {"wiki", "chat", "file.txt"}),
    ]:
        assert found(api.public, "apples", filters=filters) == expected, filters


def test_a_page_has_its_messages_in_context_with_warnings(api):
    sent = {"channel_id": "c", "user_id": "u", "author_name": "Ada", "metadata": {"row": 4}}
    api.home.ingest(message("q", "which pears?", **sent), message("a", "Conference", at=9, channel_id="c"))
    asked = {"top_k": 1, "mode": "keyword", "context": 1, "agent_id": "x", "tags": ["y"]}
    page = search(api.public, "pears conference", **asked, filters={"metadata": {"row": 4}}).json()
    (match,) = page["matches"]
    assert ({name: match[name] for name in sent}, match["after"][0]["snippet"]) == (sent, "Conference")
    assert (page["more"], [each.split("`")[1] for each in page["warnings"]]) == (False, ["agent_id", "tags"])
    assert [search(api.public, "pears", top_k=1, offset=offset).json()["more"] for offset in (0, 1)] == [True, False]


def test_an_upload_is_listed_at_once_and_can_be_retried_and_deleted(api):
    assert upload(api.public, "notes.txt", "quince jelly").status_code == 202
    assert [(each["source_id"], each["status"]) for each in api.public.get("/documents").json()] == [
        ("notes.txt", "Pending")
    ]
    api.home.settle()
    assert [each["text"] for each in api.public.get("/chunks/notes.txt").json()["chunks"]] == ["quince jelly"]
    assert api.public.post("/retry/notes.txt").json()["status"] == "Pending"
    api.home.settle()
    assert api.public.delete("/documents/notes.txt").status_code == 202
    api.home.settle()
    assert found(api.public, "quince") == set()
    assert [each["source_id"] for each in api.public.get("/documents?status=Deleted").json()] == ["notes.txt"]


def test_quotes_and_operators_stay_text(api):
    api.home.ingest(
        *(doc(name, f"apples {number}", tags=[f"<{name}>"]) for number, name in enumerate(AWKWARD)),
        *(doc(f"of-{number}", "apples", team=name) for number, name in enumerate(AWKWARD)),
    )
    for number, name in enumerate(AWKWARD):
        assert found(api.public, f"apples {name}", filters={"tags": [f"<{name}>"]}) == {name}
        assert found(api.public, "apples", filters={"project_id": name}) == set()
        assert found(api.client(name), "apples", team_id=name, expand=True) == {f"of-{number}"}
        assert api.public.get(at("chunks", name)).json()["chunks"][0]["text"] == f"apples {number}"
        assert api.client(name).post(at("ingest/reindex", name)).json()["team_id"] == name
    assert api.public.delete(at("documents", "end\n")).json()["source_id"] == "end\n"


def test_an_id_of_several_kinds_needs_its_kind(api):
    api.home.ingest(doc("1", "a doc"), message("1", "a message"))
    refused = api.public.delete("/documents/1")
    assert (refused.status_code, refused.json()["field"]) == (409, "kind")
    assert api.public.delete("/documents/1?kind=doc").status_code == 202
    api.home.settle()
    assert api.home.texts() == {"1": ["a message"]}
    assert api.public.get("/documents/1").json()["kind"] == "message"


FILE = {"files": {"file": ("a.txt", b"text")}}
JSON = {"headers": {"Content-Type": "application/json"}}


@pytest.mark.parametrize(
    ("path", "how", "named"),
    [
        ("/rag/search_docs", {"json": {}}, "query"),
        ("/rag/search_docs", {"json": {"query": " "}}, "query"),
        ("/rag/search_docs", {"json": {"query": "x" * 9000}}, "RAG_MAX_QUERY_BYTES"),
        ("/rag/search_docs", {"content": rb'{"query": "\ud800"}', **JSON}, "query"),
        ("/rag/search_docs", {"content": rb'{"query": "x", "filters": {"\ud800": 1}}', **JSON}, "filters"),
        ("/rag/search_docs", {"content": b"{", **JSON}, "body"),
        ("/rag/search_docs", {"content": b"[" * 100_000, **JSON}, "body"),
        ("/rag/search_docs", {"json": {"query": "x", "top_k": 201}}, "RAG_MAX_TOP_K"),
        ("/rag/search_docs", {"json": {"query": "x", "min_relevance": 2}}, "min_relevance"),
        ("/rag/search_docs", {"json": {"query": "x", "filters": {"metadata": {"a": {}}}}}, "filters.metadata"),
        ("/rag/search_docs", {"json": {"query": "x", "mode": "psychic"}}, "mode"),
        ("/rag/search_docs", {"json": {"query": "x", "filters": {"tag": ["a"]}}}, "filters.tag"),
        ("/rag/search_docs", {"json": {"query": "x", "filters": {"tags": ["a"] * 257}}}, "RAG_MAX_TAGS"),
        ("/rag/search_docs", {"json": {"query": "x", "filters": {"since": "soon"}}}, "filters.since"),
        ("/ingest/one", {"content": b"{"}, "broken JSON"),
        ("/ingest/one", {"json": event("doc.upsert", text="x")}, "doc_id"),
        ("/ingest/one", {"json": doc("d", ["x"])}, "text"),
        ("/ingest/one", {"json": doc("d", "x") | {"occurred_at": "soon"}}, "occurred_at"),
        ("/documents", {"data": {"id": "a"}}, "file"),
        ("/documents", {**FILE, "data": {"id": "x" * 600}}, "RAG_MAX_ID_BYTES"),
        ("/documents", {**FILE, "data": {"project_id": "x" * 600}}, "project_id"),
        ("/documents", {**FILE, "data": {"visiblity": "internal"}}, "visiblity"),
        ("/documents", {**FILE, "params": {"visibility": "internal"}}, "visibility"),
    ],
)
def test_a_malformed_request_names_its_field_and_stores_nothing(shared_api, path, how, named):
    response = shared_api.public.post(path, **how)
    assert response.status_code in (400, 422)
    assert named in response.json()["detail"]
    assert not shared_api.captured


@pytest.mark.parametrize(
    ("path", "content_type", "setting"),
    [
        ("/ingest/one", "application/json", "RAG_MAX_EVENT_BYTES"),
        ("/rag/search_docs", "application/json", "RAG_MAX_QUERY_BYTES"),
        ("/documents", "multipart/form-data; boundary=b", "RAG_MAX_FILE_BYTES"),
    ],
)
@pytest.mark.parametrize("declared", [True, False])
def test_an_oversized_body_is_refused_unread(make_home, path, content_type, setting, declared):
    api = Api(make_home(max_event_bytes=1000, max_file_bytes=1000))
    pieces = []

    async def receive():
        start = b"" if pieces else b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
        pieces.append(start + b"x" * 100_000)
        return {"type": "http.request", "body": pieces[-1], "more_body": len(pieces) < 100}

    # The test client would hand over a body in one piece.
    async def fed_in_pieces(scope, _, send):
        await api.app(scope, receive, send)

    client = TestClient(fed_in_pieces, headers=api.public.headers)
    body = b"x" * 1_000_000 if declared else iter([b""])
    response = client.post(path, content=body, headers={"Content-Type": content_type})
    assert response.status_code == 413
    assert setting in response.json()["detail"]
    assert len(pieces) == 0 if declared else 1 <= len(pieces) <= 4


def test_the_file_limit_is_exact(make_home):
    api = Api(make_home(max_file_bytes=1000))
    assert [upload(api.public, "a.txt", "x" * size).status_code for size in (1000, 1001)] == [202, 413]


def test_a_store_that_is_down_is_a_503_and_health_names_it(api, monkeypatch):
    api.home.ingest(doc("d1", "apples"))

    def away(_):
        raise TransientError("Milvus does not answer")

    monkeypatch.setattr(api.home.services.vectors._connection, "run", away)
    response = search(api.public, "apples")
    assert (response.status_code, response.json()["detail"]) == (503, "Milvus does not answer")
    health = api.anonymous.get("/health")
    assert (health.status_code, health.json()["down"]) == (503, ["milvus"])
    assert api.public.post("/ingest/one", json=doc("d2", "pears")).status_code == 202


def test_an_unexpected_error_shows_and_logs_no_text(api, monkeypatch):
    def choke(_, query, *__, **___):
        raise ValueError(query)

    monkeypatch.setattr("rag_ingest_dagster.web.searching.search", choke)
    response = search(api.public, "private words")
    logged = api.home.settings.log_file.read_text()
    assert response.status_code == 500
    assert "ValueError" in logged
    assert "private" not in response.text + logged


def test_only_a_sensor_that_has_stopped_is_down(api):
    assert api.anonymous.get("/health").status_code == 200
    record_tick(api.home.services.ledger.facts, "bucket", None)
    assert api.anonymous.get("/health").json()["parts"]["bucket_sensor"] == "ok"
    api.home.ledger.facts.set(Fact("sensor:nats"), [now() - HOUR, None])
    health = api.anonymous.get("/health")
    assert (health.status_code, health.json()["down"]) == (503, ["nats_sensor"])


def test_metrics_hold_all_that_the_alert_rules_ask_about(api):
    api.home.ingest(doc("d1", "apples"), b"broken")
    api.home.capture(doc("d2", "pears"))
    record_tick(api.home.services.ledger.facts, "nats", None)
    api.home.ledger.facts.set(CONSUMER_FACTS.of("EVENTS/worker"), {"lag": 7, "expired": 2})
    found(api.public, "apples")
    families = list(text_string_to_metric_families(api.admin.get("/metrics").text))
    values = {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}
    assert values["rag_consumer_lag", "EVENTS/worker"] == 7
    assert values["rag_documents", "Indexed"] == values["rag_documents", "Pending"] == 1
    assert values["rag_backlog_documents",] == values["rag_dead_letters",] == 1
    assert values["rag_search_seconds_count", "hybrid"] == 1
    assert values["rag_backlog_age_seconds",] > 0
    [group] = yaml.safe_load((Path(__file__).parents[2] / "deploy" / "alerts.yml").read_text())["groups"]
    asked = {name for rule in group["rules"] for name in re.findall(r"rag_\w+", rule["expr"])}
    assert len(asked) >= 8
    # A figure that is not known yet has a family and no sample.
    assert asked <= {name for name, *_ in values} | {family.name for family in families}


@pytest.mark.parametrize(("hours", "step", "points"), [(1, 1, 60), (24, 15, 96), (168, 120, 84)])
def test_activity_is_an_unbroken_series(api, hours, step, points):
    api.home.ledger.activity.add(finished=5, backlog=9)
    series = api.admin.get("/activity", params={"hours": hours}).json()
    assert (series["step_minutes"], len(series["points"])) == (step, points)
    assert sum(each["finished"] for each in series["points"]) == 5
    assert {each["backlog"] for each in series["points"]} <= {0, 9}
    assert max(each["backlog"] for each in series["points"]) == 9


def test_dead_letters_are_retried_under_todays_limits(make_home):
    home = make_home(max_tags=1)
    home.ingest(doc("d1", "apples", tags=["a", "b"]))
    api = Api(home.reopened(max_tags=2))
    assert ["RAG_MAX_TAGS" in each["reason"] for each in api.admin.get("/dead-letters").json()] == [True]
    assert api.admin.post("/dead-letters/retry").status_code == 202
    api.home.settle()
    assert (api.admin.get("/dead-letters").json(), found(api.public, "apples")) == ([], {"d1"})
    api.home.close()


def test_a_new_dev_link_ends_the_last_and_no_token_is_stored(api):
    links = [dev_link(api.home.services.ledger, "http://127.0.0.1:1") for _ in range(2)]
    secrets = [link.removeprefix("http://127.0.0.1:1/#token=") for link in links]
    codes = [api.anonymous.get("/status", headers={"Authorization": f"Bearer {each}"}).status_code for each in secrets]
    assert codes == [401, 200]
    stored = b"".join(path.read_bytes() for path in api.home.settings.home.rglob("*") if path.is_file())
    assert api.tokens.find(secrets[1]).id.encode() in stored
    assert secrets[1][-40:].encode() not in stored


def test_the_pages_name_no_other_host_and_allow_none(shared_api):
    files = sorted((Path(rag_ingest_dagster.web.__file__).parent / "console").iterdir())
    for path in ["/", "/docs", *(f"/console/{file.name}" for file in files)]:
        response = shared_api.anonymous.get(path)
        assert response.status_code == 200
        assert set(re.findall(r"https?://[\w./]+", response.text)) <= {"http://www.w3.org/2000/svg"}
        assert response.headers["Content-Security-Policy"].startswith("default-src 'none'; script-src 'self';")


def test_the_time_from_publish_to_searchable_is_counted_once_for_each_document(api):
    published = [("late", now() - 100 * SECOND), ("later", now() - 1000 * SECOND)]
    raws = [RawEvent(json.dumps(doc(name, "text")).encode(), "test", 0, time) for name, time in published]
    for _ in range(2):
        capture(api.home.services, raws)
        api.home.settle()
    families = text_string_to_metric_families(api.admin.get("/metrics").text)
    (samples,) = [family.samples for family in families if family.name == "rag_freshness_seconds"]
    buckets = {each.labels["le"]: each.value for each in samples if each.name.endswith("bucket")}
    assert [buckets[bound] for bound in ("60", "300", "3600", "+Inf")] == [0, 1, 2, 2]
    shown = api.admin.get("/activity").json()["freshness"]
    assert {each["seconds"]: each["documents"] for each in shown if each["documents"]} == {300: 1, 3600: 1}
