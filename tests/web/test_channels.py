"""Channels, members and the tokens that stand for people."""

import shutil
from functools import partial

import pytest

from rag_ingest_dagster.domain.clock import DAY, now
from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.domain.events import Disposition
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.domain.work import Queue
from rag_ingest_dagster.engine.batch import Share
from rag_ingest_dagster.health.explain import explain
from rag_ingest_dagster.health.status import status
from rag_ingest_dagster.searching.options import RequestError
from rag_ingest_dagster.sources.event_types import EVENT_TYPES
from rag_ingest_dagster.stores.ledger import REBUILDING
from rag_ingest_dagster.upkeep.operations import rebuild
from tests.support.events import TEAM, channel, doc, edit, message, uploaded
from tests.support.letters import list_dead_letters
from tests.web.client import found, search, upload

MEMBERS = "channel-members"
BOARD = [channel("created", "board", name="Board", private=True), channel("member.added", "board", user_id="ada")]


def labels(home, team=TEAM):
    return {chunk.source_id: chunk.visibility for chunk in home.chunks(team)}


def test_a_channel_goes_private_and_is_deleted_ahead_of_the_backlog_with_no_embedder(home, monkeypatch):
    home.put(f"{TEAM}/a.txt", "pear notes")
    home.put(f"{TEAM}/b.txt", "pear list")
    attachments = [{"file_id": "by-key", "storage_key": f"{TEAM}/a.txt"}, "by-id"]
    home.ingest(
        message("m", "pear", channel_id="c", attachments=attachments),
        uploaded("by-id", f"{TEAM}/b.txt"),
        message("edited", "pear", channel_id="c"),
        doc("moved", "pear", channel_id="other"),
        message("kept", "pear", channel_id="other"),
        *(channel("created", name) for name in ("c", "other")),
    )

    def away(*_):
        raise TransientError("the embedder is away")

    monkeypatch.setattr(home.embedder, "embed_documents", away)
    with pytest.raises(TransientError):
        home.ingest(edit("edited", "a ripe pear", at=1))
    home.capture(channel("updated", "c", private=True), doc("moved", "new pear", channel_id="c", at=1))
    assert (set(home.search("pear")) - {"moved"}, set(labels(home).values())) == ({"kept"}, {"public"})
    assert status(home.services)["relabelling"] == 4
    home.runner.work(Share(queue=Queue.REMOVALS))
    assert labels(home) == dict.fromkeys(["m", "by-key", "by-id", "edited", "moved"], MEMBERS) | {"kept": "public"}
    keys = [chunk.key for chunk in home.chunks()]
    assert {key.source_id: each.visibility for key, each in home.services.graph.read(keys).items()} == labels(home)
    assert status(home.services)["relabelling"] == 0
    home.capture(channel("deleted", "c", at=2))
    assert home.search("pear", visibilities=("public", MEMBERS)) == ["kept"]
    home.runner.work(Share(queue=Queue.REMOVALS))
    assert labels(home) == {"kept": "public"}


def test_members_come_and_go_with_no_work_and_a_user_may_be_in_5000_channels(home):
    home.ingest(*BOARD, message("m", "pear", channel_id="board"), message("far", "pear", channel_id="c4999"))
    many = [f"c{number}" for number in range(5000)]
    home.ingest(*(channel("created", name, private=True) for name in many))
    home.capture(*(channel("member.added", name, user_ids=["bo"]) for name in many))
    home.capture(channel("member.removed", "board", user_id="ada") | {"user_id": "bo"})
    assert home.pending == 0
    for named in (("public",), ("public", "internal")):
        assert [home.search("pear", as_user=user, visibilities=named) for user in ("ada", "bo")] == [[], ["far"]]
    with pytest.raises(RequestError, match="as_user"):
        home.search("pear", as_user=" ")
    home.ledger.facts.set(REBUILDING, True)
    with pytest.raises(TransientError, match="rebuild"):
        home.search("pear", as_user="bo")


def test_what_is_unclear_is_narrower_or_a_dead_letter(home):
    home.ingest(
        *(message(name, "pear", channel_id=name) for name in ("yes", "tie", "untimed")),
        channel("updated", "yes", private="yes", name=["x"]) | {"event_id": "e"},
        channel("member.added", "yes", user_ids=["ada", {}, 7]),
        channel("updated", "tie", private=True),
        channel("updated", "tie", private=False),
        channel("updated", "untimed", private=True, at=None),
        channel("updated", "untimed", private=False, at=None),
        channel("member.removed", "yes", at=1) | {"user_id": "ada"},
        channel("deleted", None),
    )
    assert labels(home) == {"yes": MEMBERS, "tie": MEMBERS, "untimed": "public"}
    assert [set(home.search("pear", as_user=user)) for user in ("ada", 7)] == [{"yes", "untimed"}] * 2
    assert (
        "taken as private: wrong type: private must be true or false"
        in explain(home.services, "e")["events"][0]["reason"]
    )
    reasons = [each["reason"] for each in list_dead_letters(home.ledger)]
    assert reasons == ["missing user_id or user_ids in the payload", "missing channel_id"]


def test_unknown_channels_can_be_private_and_stay_so_for_a_process_without_the_setting(home):
    home.ingest(
        message("unknown", "pear", channel_id="c"),
        message("internal", "pear", channel_id="c", visibility="internal"),
        message("open", "pear", channel_id="described"),
        doc("nowhere", "pear"),
        channel("created", "described"),
        channel("member.added", "c", user_id="ada"),
    )
    home = home.reopened(unknown_channels="private")
    assert set(home.search("pear")) == {"open", "nowhere"}
    home = home.reopened(unknown_channels=None)
    home.ingest(message("later", "pear", channel_id="c2"))
    assert labels(home)["unknown"] == labels(home)["later"] == MEMBERS
    answers = [set(home.search("pear", as_user=user, visibilities=("public", "internal"))) for user in ("bo", "ada")]
    assert answers == [{"open", "nowhere"}, {"open", "nowhere", "unknown", "internal"}]
    home.close()


def test_a_store_that_knows_nothing_of_channels_drops_no_restriction(home, monkeypatch):
    crowd = [message(f"m{number}", "pear", channel_id="theirs") for number in range(120)]
    home.ingest(*BOARD, channel("created", "theirs", private=True), *crowd)
    home.ingest(message("mine", "a pear among many other words", channel_id="board"))

    def first_release(search, generation, query, where, *more):
        return search(generation, query, SearchFilter(where.team_id, where.visibilities), *more)

    for name in ("search_dense", "search_keyword"):
        monkeypatch.setattr(home.services.vectors, name, partial(first_release, getattr(home.services.vectors, name)))
    assert home.search("pear", as_user="ada") == ["mine"]


def test_events_that_the_first_release_ignored_take_effect_on_a_rerun(home, monkeypatch):
    with monkeypatch.context() as patched:
        for name in ("channel.created", "channel.member.added"):
            patched.delitem(EVENT_TYPES, name)
        assert home.capture(*BOARD, message("m", "pear", channel_id="board")).counts[Disposition.IGNORED] == 2
        home.settle()
    assert labels(home) == {"m": "public"}
    home.run(rerun=True)
    assert (labels(home), home.search("pear", as_user="ada")) == ({"m": MEMBERS}, ["m"])


def test_a_team_token_cannot_open_a_channel_to_itself(api):
    home = api.home
    home.ingest(*BOARD, message("m", "pear", channel_id="board"), doc("d", "x", channel_id="c", visibility="internal"))
    before = api.captured
    refused = [
        channel("updated", "board", private=False, at=1),
        channel("member.added", "board", user_id="bo"),
        channel("member.added", "c", user_id="bo"),
        channel("deleted", "board", at=1),
        channel("deleted", "c", at=1),
        edit("m", "pear", channel_id="c", at=1),
        message("new", "pear", channel_id="board"),
    ]
    assert {api.public.post("/ingest/one", json=each).status_code for each in refused} == {403}
    assert upload(api.public, "a.txt", "pear", channel_id="board").status_code == 403
    assert api.client(TEAM, MEMBERS).post("/ingest/one", json=channel("updated", "c", private=True)).status_code == 403
    assert api.captured == before
    answer = search(api.public, "pear", as_user="ada").json()
    assert (answer["matches"], "channel-members" in answer["warnings"][0]) == ([], True)
    assert api.public.get("/chunks/m", params={"as_user": "ada"}).status_code == 404
    assert api.public.get("/documents", params={"as_user": "ada", "visibility": MEMBERS}).status_code == 403
    assert api.public.post("/ingest/one", json=channel("created", "new", private=False)).status_code == 202
    platform = api.client(TEAM, "public", MEMBERS)
    assert (found(platform, "pear", as_user="ada"), found(platform, "pear", as_user="bo")) == ({"m"}, set())
    assert upload(platform, "a.txt", "plum", channel_id="board").status_code == 202
    assert platform.post("/ingest/one", json=refused[0]).status_code == 202
    home.settle()
    assert found(api.public, "pear plum") == {"m", "a.txt"}


@pytest.mark.parametrize("action", ["created", "updated"])
def test_a_team_token_cannot_keep_a_channel_open_by_saying_so_last(api, action):
    home, platform = api.home, api.client(TEAM, "public", MEMBERS)
    for client, name in ((api.public, "narrow"), (platform, "wide")):
        stays_open = channel(action, name, name="Open", private=False, at=2) | {"event_id": f"e-{name}"}
        assert client.post("/ingest/one", json=stays_open).status_code == 202
        home.ingest(channel("updated", name, private=True, at=1), message(name, "pear", channel_id=name))
    assert found(api.public, "pear") == {"wide"}
    assert home.services.ledger.channels.one(TEAM, "narrow").name == "Open"
    assert "left out: private" in explain(home.services, "e-narrow")["events"][0]["reason"]
    home = home.reopened(rebuilding=True)
    shutil.rmtree(home.settings.home / "ledger")
    rebuild(home.runner)
    assert labels(home) == {"narrow": MEMBERS, "wide": "public"}


def test_tokens_that_are_read_only_bound_or_expiring_and_the_log_of_them(api, monkeypatch):
    api.home.ingest(*BOARD, message("m", "pear", channel_id="board"), doc("d", "pear"))

    def issued(**fields):
        token = api.admin.post("/tokens", json={"team_id": TEAM, **fields}).json()
        client = api.client()
        client.headers["Authorization"] = f"Bearer {token['token']}"
        return token, client

    (_, reading), (token, ada), (_, brief) = issued(read_only=True), issued(user_id="ada"), issued(expires_days=1)
    # Searching, asking and giving a thumb are for readers.
    writing = [(method, path) for method, path in api.operations() if method != "GET" and not path.startswith("/rag/")]
    for client in (reading, ada):
        answers = {client.request(method, path.format(id="d", team_id=TEAM)).text for method, path in writing}
        assert answers == {'{"detail":"this token is read-only","field":null}'}
    assert [found(client, "pear") for client in (reading, ada, brief)] == [{"d"}, {"d", "m"}, {"d"}]
    assert found(ada, "pear", as_user="ada", filters={"visibility": ["public", MEMBERS]}) == {"d", "m"}
    assert search(ada, "pear", as_user="bo").status_code == ada.get("/documents?as_user=bo").status_code == 403
    assert api.admin.get("/status?as_user=ada").status_code == api.admin.get("/summary?as_user=").status_code == 422
    for wrong in ({"readonly": True}, {"team_id": None}, {"expires_days": 0}, {"visibilities": ["a\nb"]}):
        assert api.admin.post("/tokens", json={"team_id": TEAM, **wrong}).status_code == 422
    assert api.admin.delete(f"/tokens/{token['id']}").json()["revoked_at"]
    assert (ada.get("/me").status_code, api.admin.delete("/tokens/none").status_code) == (401, 404)
    listed, log = api.admin.get("/tokens"), api.admin.get("/access-log")
    assert token["id"] in listed.text and token["token"] not in listed.text + log.text
    actor = f"token:{listed.json()[0]['id']}"
    about = [(each["actor"], each["action"]) for each in log.json() if each["details"].get("token_id") == token["id"]]
    assert about == [(actor, "token.revoked"), (actor, "token.issued")]
    monkeypatch.setattr("rag_ingest_dagster.stores.ledger.tokens.now", lambda: now() + DAY)
    assert (brief.get("/me").status_code, reading.get("/me").status_code) == (401, 200)
