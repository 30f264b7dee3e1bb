"""The routes behind the pages for staff: people, messages in lists, uploads in bulk, and what may still be shown."""

import unicodedata

import pytest

from tests.support.events import channel, deleted, doc, message, user
from tests.support.files import pdf_bytes
from tests.web.client import found, upload

TEAM = {"team": "staff"}


@pytest.fixture(scope="module")
def api(shared_api):
    def said(name, text, place, author, **more):
        return message(name, text, channel_id=place, user_id=author, **more, **TEAM)

    shared_api.home.ingest(
        channel("created", "open", name="press", private=False, **TEAM),
        channel("created", "shut", name="board", private=True, **TEAM),
        channel("member.added", "shut", user_ids=["u1", "u3", "u4"], **TEAM),
        user("u1", name="ada", full_name="Áda Lovell", email="ada@example.org", **TEAM),
        user("u4", name="Quiet Dee", **TEAM),
        said("late", "The press is clean.", "open", "u1", at=9, author_name="Ada"),
        said("early", "Is the press clean?", "open", "u1", at=1, author_name="Ada"),
        said("other", "Thanks.", "open", "u2", author_name="Bo"),
        said("secret", "We are selling.", "shut", "u3", author_name="Cy"),
        said("sealed", "Wages rise.", "open", "u2", author_name="Bo", visibility="confidential"),
        doc("page", "Plums.", title="Plums", **TEAM),
    )
    return shared_api


def people(client, **params):
    answer = client.get("/people", params={"team_id": "staff", **params})
    assert "example.org" not in answer.text
    return [(each["user_id"], each["name"]) for each in answer.raise_for_status().json()["people"]]


def listed(client, **params):
    return {each["source_id"]: each for each in client.get("/documents", params={"team_id": "staff", **params}).json()}


def test_people_are_the_authors_and_members_that_the_caller_may_know(api):
    member, outsider = (api.client("staff", user_id=each) for each in ("u1", "u2"))
    ada, bo, cy = ("u1", "Áda Lovell"), ("u2", "Bo"), ("u3", "Cy")
    assert people(outsider) == [ada, bo]
    assert people(member) == people(api.admin) == [ada, bo, cy]
    assert people(member, q="lov ADA") == people(member, user_id="u1") == [ada]
    assert people(outsider, q="cy") == people(outsider, user_id="u3") == []
    assert people(member, limit=1, offset=1) == [bo]
    assert member.get("/people?limit=1").json()["total"] == 3
    assert people(member, channel="shut") == [ada, cy, ("u4", "Quiet Dee")]
    hidden, absent = (outsider.get("/people", params={"channel": each}) for each in ("shut", "nowhere"))
    assert (hidden.status_code, hidden.text) == (404, absent.text)


def test_a_listed_message_has_its_words_author_and_channel_unless_it_is_confidential(api):
    rows = listed(api.admin)
    told = ("excerpt", "author_name", "channel_name")
    assert [rows["late"][name] for name in told] == ["The press is clean.", "Ada", "press"]
    assert [rows["sealed"][name] for name in told] == [None, None, "press"]
    assert api.admin.get("/documents/late?team_id=staff").json()["author_name"] == "Ada"
    assert list(listed(api.admin, kind=["doc", "media"])) == ["page"]
    assert api.admin.get("/summary?team_id=staff&kind=doc").json()["statuses"]["Indexed"] == 1
    assert list(listed(api.admin, user_id="u1", sort="written")) == ["late", "early"]
    assert listed(api.client("staff"), user_id="u3") == {}


def test_an_open_page_learns_what_it_may_no_longer_show(shared_api):
    home, team = shared_api.home, {"team": "leavers"}
    home.ingest(
        channel("created", "c", private=True, **team),
        channel("member.added", "c", user_id="ada", **team),
        message("m", "minutes", channel_id="c", **team),
        *(doc(name, "text", **team) for name in "abc"),
    )
    client, shown = shared_api.client("leavers", "public", "confidential", user_id="ada"), {"doc": [*"abc", "never"]}

    def ask():
        return client.get("/readable", params=shown | {"message": "m", "channel": "c"}).json()

    before = ask()
    assert before["readable"] == {"message": ["m"], "doc": ["a", "b", "c"], "media": [], "channel": ["c"]}
    home.capture(deleted("doc", "a", at=1, **team), doc("b", "text", at=1, visibility="confidential", **team))
    assert (ask()["readable"]["doc"], ask()["reach"]) == (["c"], before["reach"])
    assert listed(client, team_id="leavers")["a"]["excerpt"] is None
    home.capture(channel("member.removed", "c", user_id="ada", at=1, **team))
    assert ask()["readable"] == {"message": [], "doc": ["c"], "media": [], "channel": []}
    assert ask()["reach"] != before["reach"]


def test_a_file_is_found_by_its_words_in_any_order_and_without_accents(shared_api):
    titles = {
        "b": "Q3 Budget (final) v2.txt",
        "r": "Résumé",
        "n": unicodedata.normalize("NFD", "Café Łódź"),
        "x": "Final",
    }
    shared_api.home.ingest(*(doc(name, "text", title=title, team="finders") for name, title in titles.items()))
    client = shared_api.client("finders")
    for typed, wanted in {
        "budget final": "b",
        "FINAL  q3": "b",
        "resume": "r",
        "lodz cafe": "n",
        "fínal v2": "b",
    }.items():
        assert list(listed(client, team_id="finders", q=typed)) == [wanted], typed
    assert listed(client, team_id="finders", q="budget resume") == {}


@pytest.mark.parametrize(
    ("name", "data"),
    [("a.txt", b""), ("a.txt", b" \n\n "), ("a.pdf", pdf_bytes([""])), ("a.exe", b"MZ\x90\0" + bytes(200))],
    ids=["empty", "blank", "no text", "unsupported"],
)
def test_a_file_that_gives_no_text_does_not_replace_one_that_does(shared_api, name, data):
    client = shared_api.client(f"keeps{len(data)}")
    upload(client, "a.txt", "medlar")
    before = shared_api.captured
    refused = client.post("/documents", files={"file": (name, data)}, data={"id": "a.txt"})
    assert (refused.status_code, refused.json()["field"], shared_api.captured) == (422, "file", before)
    assert client.post("/documents", files={"file": (name, data)}, data={"id": "new"}).status_code == 202
    shared_api.home.settle()
    assert found(client, "medlar") == {"a.txt"}
    assert client.post("/documents", files={"file": (name, data)}, data={"id": "new"}).status_code == 202


def test_many_uploads_are_checked_at_once_with_their_namesakes_in_folders(shared_api):
    home, client = shared_api.home, shared_api.client("planners", "public", "staff")
    for key in ("guides/press.md", "old/press.md", "guides/express.md"):
        home.put(f"planners/{key}", "text")
    home.scan()
    upload(client, "rota.txt", "text", title="Rota", visibility="staff")
    upload(client, "hr/press.md", "text", visibility="staff")
    client.delete("/documents/old%2Fpress.md")
    home.settle()

    def plan(client):
        return client.post("/uploads/plan", json={"ids": ["new.txt", "rota.txt", "press.md"]}).json()["files"]

    new, rota, press = plan(client)
    assert new == {"visibility": "public", "earlier": None, "namesakes": [], "refusal": None}
    assert (rota["visibility"], rota["earlier"]["title"]) == ("staff", "Rota")
    assert press["namesakes"] == ["guides/press.md", "hr/press.md"]
    _, rota, press = plan(shared_api.client("planners"))
    assert (bool(rota["refusal"]), rota["earlier"], press["namesakes"]) == (True, None, ["guides/press.md"])
