"""No token learns of, or changes, what is not its own. Whatever must stay hidden has `secret` in it."""

import re
import time

import pytest

from tests.support.events import TEAM, deleted, doc, edit, event, message, uploaded
from tests.web.client import Api, at, found, search, upload

OTHER = "meadow"
HIDDEN = ["secret-doc", "secret-message", "secret-file", "secret-failed", "secret-pending", "secret-theirs"]
VISIBLE = ["guide", "note", "leaflet", "twin"]
FOR_ADMINS = {"/metrics", "/status", "/activity", "/generations", "/dead-letters", "/dead-letters/retry"}
FOR_ADMINS |= {"/explain/{id}", "/tokens", "/tokens/{id}", "/tokens/check", "/access-log"}
FOR_ADMINS |= {"/dead-letters/{id}", "/dead-letters/dismiss", "/dead-letters/outcomes", "/dead-letter-causes"}
CHANGES = {f"/operations/{name}" for name in ("reindex", "promote", "rollback", "discard")}
FOR_ADMINS |= CHANGES | {"/operations", "/operations/audit", "/operations/repair", "/connections"}


@pytest.fixture(scope="module")
def api(shared_api):
    home, shared = shared_api.home, {"tags": ["cider"], "project_id": "press"}
    home.put(f"{TEAM}/accounts.txt", "cider secret accounts")
    home.put(f"{TEAM}/leaflet.txt", "cider leaflet")
    home.put("secret-team/plan.txt", "cider secret plan")
    leaflet = {"file_id": "leaflet", "storage_key": f"{TEAM}/leaflet.txt"}
    home.ingest(
        doc("guide", "how to press cider", title="Guide", **shared),
        doc("twin", "perry from pears", **shared),
        message("twin", "secret twin", visibility="internal", **shared),
        message("note", "cider is ready", attachments=["secret-file", "leaflet"], **shared),
        uploaded("leaflet", leaflet["storage_key"], visibility="public"),
        doc("secret-doc", "secret cider #secrettopic", title="secret title", visibility="internal", **shared),
        message(
            "secret-message", "secret cider", visibility="confidential", attachments=[leaflet], event_id="secret-event"
        ),
        uploaded("secret-file", f"{TEAM}/accounts.txt", visibility="internal", title="secret accounts", **shared),
        uploaded("secret-failed", f"{TEAM}/absent.txt", visibility="internal"),
        doc("secret-theirs", "secret cider of another team", team="secret-team", title="secret", **shared),
        doc("guide", "secret guide of another team", team="secret-team", **shared),
        event("doc.upsert", event_id="secret-letter", text="secret, and no id"),
    )
    home.capture(doc("secret-pending", "secret cider to come", visibility="internal"))
    return shared_api


def requests_to(method, path, team):
    """What a curious caller would send to the route. A route that takes a body must be added here."""
    named = {"team_id": team} if team else {}
    if (method, path) == ("POST", "/rag/search_docs"):
        for mode in ("hybrid", "dense", "keyword"):
            for filters in ({}, {"visibility": ["public", "internal", "confidential"]}, {"tags": ["cider"]}):
                asked = {"query": "press cider", "mode": mode, "expand": True, "top_k": 30, "filters": filters}
                yield path, {"json": asked | named}
    elif path == "/rag/ask":
        for filters in ({}, {"visibility": ["public", "internal", "confidential"]}):
            yield path, {"json": {"question": "cider", "filters": filters} | named}
    elif path == "/rag/feedback":
        for name in HIDDEN:
            yield path, {"json": {"query": "cider", "source_id": name, "useful": True} | named}
    elif path == "/experts":
        yield path, {"params": {"q": "cider"} | named}
    elif path == "/ingest/one":
        yield path, {"json": doc("secret-doc", "overwritten", team=team or TEAM)}
    elif path == "/ingest/batch":
        yield path, {"json": [doc("secret-doc", "overwritten", team=team or TEAM)]}
    elif (method, path) == ("POST", "/documents"):
        yield path, {"files": {"file": ("secret-file", b"overwritten")}, "data": named}
    elif path == "/uploads/check":
        for name in HIDDEN + VISIBLE:
            yield path, {"json": {"id": name} | named}
    elif path == "/uploads/plan":
        yield path, {"json": {"ids": HIDDEN + VISIBLE} | named}
    elif path == "/dead-letters/outcomes":
        yield path, {"json": {"waiting": HIDDEN}}
    elif method == "POST" and path.startswith("/tokens"):
        yield path, {"json": {"team_id": team or TEAM, "visibilities": ["internal"]}}
    elif "{name}" in path:
        for name in ("Guide", "secret title", "secret accounts"):
            yield path.format(name=name), {"params": named}
    elif "{id}" in path:
        for name in HIDDEN + (VISIBLE if method == "GET" else []):
            yield path.format(id=name), {"params": named}
    else:
        yield path.format(team_id=team or TEAM), {"params": named}


def answers(api, client, team):
    for method, path in api.operations():
        for url, how in requests_to(method, path, team):
            yield path, client.request(method, url, **how)


def test_only_pages_are_left_out_of_the_routes_that_are_tested(api):
    unlisted = {route.path for route in api.app.routes if hasattr(route, "path")} - set(api.app.openapi()["paths"])
    assert unlisted == {"/", "/docs", "/openapi.json", "/console"}
    with_body = {
        path for method, path in api.operations() if "requestBody" in api.app.openapi()["paths"][path][method.lower()]
    }
    assert with_body - CHANGES == {
        "/rag/search_docs",
        "/rag/ask",
        "/rag/feedback",
        "/ingest/one",
        "/ingest/batch",
        "/documents",
        "/uploads/check",
        "/uploads/plan",
        "/tokens",
        "/tokens/check",
        "/dead-letters/outcomes",
    }


def test_an_admin_does_get_what_the_others_must_not(api):
    readings = [
        (path, api.admin.request(method, url, **how).text)
        for method, path in api.operations()
        if method == "GET" or "search" in path
        for url, how in requests_to(method, path, TEAM)
    ]
    telling = {path for path, text in readings if "secret" in text}
    assert telling >= {"/rag/search_docs", "/documents", "/documents/{id}", "/chunks/{id}", "/neighbours/{id}", "/me"}
    assert telling >= {"/entities", "/entities/{name}"}


@pytest.mark.parametrize("header", [None, "Bearer", "Bearer rag_wrong", "Basic cmFnOnJhZw==", "revoked"])
def test_without_a_good_token_only_health_answers(api, header):
    client = api.client(None)
    if header == "revoked":
        api.tokens.revoke(api.tokens.all()[-1].id)
    elif header:
        client.headers["Authorization"] = header
    else:
        del client.headers["Authorization"]
    for path, response in answers(api, client, TEAM):
        assert response.status_code == (200 if path == "/health" else 401), path
        assert not re.search(r"secret|orchard|\d", response.text), path


def test_another_teams_token_is_refused_everywhere(api):
    client, before = api.client(OTHER, "public", "internal", "confidential"), api.captured
    for path, response in answers(api, client, TEAM):
        status = response.json()["outcomes"][0]["status"] if path == "/ingest/batch" else response.status_code
        assert status == (200 if path in ("/health", "/me") else 403), path
        assert not re.search("secret|orchard|cider", response.text), path
    assert api.captured == before


def test_another_teams_token_finds_nothing_in_its_own_team(api):
    client = api.client(OTHER, "public", "internal", "confidential")
    assert found(client, "cider", expand=True, filters={"visibility": ["public", "internal"]}) == set()
    assert client.get("/documents").json() == []
    assert set(client.get("/summary").json()["statuses"].values()) == {0}
    assert {client.get(at("documents", name)).status_code for name in HIDDEN + VISIBLE} == {404}


@pytest.mark.parametrize("team", [None, TEAM])
def test_a_public_token_learns_nothing_hidden_from_any_route(api, team):
    before, pending = api.captured, api.home.pending
    for path, response in answers(api, api.public, team):
        assert response.status_code == 403 if path in FOR_ADMINS else response.status_code < 500, path
        assert not re.search("secret|internal|accounts", response.text), path
    assert (api.captured, api.home.pending) == (before, pending)


def test_a_hidden_document_answers_like_one_that_does_not_exist(api):
    for method, path in api.operations():
        if "{id}" in path:
            responses = [api.public.request(method, path.format(id=name)) for name in ["absent", *HIDDEN]]
            assert len({(each.status_code, each.text) for each in responses}) == 1, path


def test_counts_are_of_visible_documents_alone(api):
    assert {each["source_id"] for each in api.public.get("/documents").json()} == set(VISIBLE)
    counts = api.public.get("/summary").json()["statuses"]
    assert {status: count for status, count in counts.items() if count} == {"Indexed": len(VISIBLE)}
    assert "edges" not in api.public.get("/documents/note").json()["stores"]["graph"]
    assert api.public.get("/documents/twin").json()["kind"] == "doc"
    assert api.admin.get("/documents/twin", params={"team_id": TEAM}).status_code == 409


def test_the_graph_leads_to_visible_documents_alone(api):
    matches = search(api.public, "how press", mode="keyword", expand=True, top_k=30).json()["matches"]
    assert {each["source_id"] for each in matches if each["via"] == "graph"} == {"note", "twin", "leaflet"}
    documents = {(each["id"], each["relation"]) for each in api.public.get("/neighbours/note").json() if each["kind"]}
    assert documents == {("leaflet", "ATTACHED_TO"), ("guide", "RELATED"), ("twin", "RELATED")}


def test_a_visibility_that_the_token_has_must_still_be_named(api):
    client = api.client(TEAM, "public", "internal")
    assert "secret-doc" not in found(client, "secret cider")
    assert "secret-doc" in found(client, "secret cider", filters={"visibility": " Internal"})
    assert search(client, "secret", filters={"visibility": "confidential"}).status_code == 403


def announced(key, **fields):
    return event("upload.complete", **{"id": "new", "disk": "default", "key": key, **fields})


FORBIDDEN = {
    "another team": doc("new", "text", team="secret-team"),
    "another team's bad event": event("doc.upsert", team="secret-team"),
    "another team's unknown type": event("user.joined", team="secret-team"),
    "no team": {"event_type": "user.joined"},
    "a visibility it lacks": doc("new", "text", visibility="internal"),
    "a mode it lacks": {"type": "chat.message.created", "meta": {"team_id": TEAM}}
    | {"payload": {"message_id": "new", "text_plain": "text", "mode": "confidential"}},
    "an edit that would be confidential": edit("new", "text"),
    "overwrite": doc("secret-doc", "text", at=9),
    "relabel": doc("secret-doc", "text", at=9, visibility="public"),
    "relabel before it is indexed": doc("secret-pending", "text", at=9, visibility="public"),
    "delete": deleted("doc", "secret-doc", at=9),
    "overwrite by attaching": message("new", "text", attachments=[{"id": "secret-file", "storage_key": f"{TEAM}/x"}]),
    "claim a hidden object": uploaded("new", f"{TEAM}/accounts.txt", visibility="public"),
    "attach a hidden object": message("new", "text", attachments=[{"storage_key": f"{TEAM}/accounts.txt"}]),
    "announce a hidden object": announced(f"{TEAM}/accounts.txt"),
    "announce over a hidden file": announced(f"{TEAM}/x", id="secret-file"),
    "announce for another tenant": announced(f"{TEAM}/x", tenant_ref="secret-team"),
    "announce for no team": {"event_type": "upload.complete", "id": "new", "disk": "default", "key": f"{TEAM}/x"},
    "another team's object": uploaded("new", "secret-team/plan.txt"),
    "a key that climbs out": uploaded("new", f"{TEAM}/../secret-team/plan.txt"),
    "a notification": {"team_id": TEAM, "Records": [{"s3": {"bucket": {"name": "b"}, "object": {"key": "k"}}}]},
}


@pytest.mark.parametrize("name", FORBIDDEN)
def test_a_forbidden_event_is_refused_before_it_is_stored(api, name):
    before = api.captured
    response = api.public.post("/ingest/one", json=FORBIDDEN[name])
    assert (response.status_code, api.captured) == (403, before)
    assert "secret" not in response.text


def test_a_teams_token_cannot_outrank_what_producers_are_yet_to_say(api):
    ahead = doc("new", "text", visibility="public") | {"occurred_at": time.time() + 3600}
    response = api.public.post("/ingest/one", json=ahead)
    assert (response.status_code, "occurred_at" in response.text) == (403, True)


def test_what_a_token_may_write(make_home):
    api = Api(make_home())
    for name in "abc":
        api.home.put(f"{TEAM}/{name}.txt", f"file {name}")
    api.home.scan()
    allowed = [
        deleted("doc", "back", at=1),
        doc("back", "written after its delete", at=2),
        deleted("message", "late", at=1),
        message("late", "created after its delete arrived", at=2),
        edit("late", "edited", at=3),
        uploaded("a", f"{TEAM}/a.txt"),
        message("with-file", "text", attachments=[{"file_id": "b", "storage_key": f"{TEAM}/b.txt"}]),
        announced(f"{TEAM}/c.txt"),
    ]
    assert [api.public.post("/ingest/one", json=each).status_code for each in allowed] == [202] * len(allowed)
    api.home.settle()
    assert set(api.home.texts()) == {"back", "a", "with-file", "b", "new"}

    internal = api.client(TEAM, "internal")
    assert upload(internal, "x.txt", "would be public").status_code == 403
    assert upload(internal, "x.txt", "first", visibility="internal").status_code == 202
    assert upload(internal, "x.txt", "second").status_code == 202
    api.home.settle()
    assert [(each.text, each.visibility) for each in api.home.chunks() if each.source_id == "x.txt"] == [
        ("second", "internal")
    ]


def test_a_scanned_object_keeps_the_buckets_visibility_from_a_public_token(make_home):
    api = Api(make_home(bucket_visibility="internal"))
    api.home.put(f"{TEAM}/a.txt", "secret")
    claim = uploaded("a", f"{TEAM}/a.txt", visibility="public")
    assert api.public.post("/ingest/one", json=claim).status_code == 403
    api.home.scan()
    assert api.public.post("/ingest/one", json=claim).status_code == 403
