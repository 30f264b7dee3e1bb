"""The routes behind the console's finding, choices, replacing and downloads. Each test has a team of its own."""

import unicodedata
from urllib.parse import unquote

import pytest

from tests.support.events import channel, doc, message, uploaded
from tests.support.home import Home
from tests.web.client import Api, at, found, upload

TITLES = {
    "a": "Їжак і ЯБЛУКО",
    "b": "ґанок",
    "c": "Єнот 100%",
    "d": "Árbol",
    "e": "zorro_gris",
    "f": "Ñandú",
    "g": "banana\\split",
    "h": "Гриб п’ятий",
    "i": "Nube 1000 zorro-gris",
    "j": "Иволга",
}
DECOMPOSED = unicodedata.normalize("NFD", "Юрій.txt")


@pytest.fixture(scope="module", params=["sqlite", pytest.param("postgresql", marks=pytest.mark.services)])
def shelf(request, shared_api, tmp_path_factory, milvus_uri):
    api = shared_api
    if request.param == "postgresql":
        url = request.getfixturevalue("postgres_server").new_database()
        api = Api(Home(tmp_path_factory.mktemp("home"), milvus_uri, ledger_url=url))
        request.addfinalizer(api.home.close)
    team = {"team": "shelf"}
    api.home.ingest(
        *(doc(name, "text", title=title, tags=["Фрукти"], **team) for name, title in TITLES.items()),
        doc(DECOMPOSED, "text", doc_type="wiki", tags=["Фрукти", 'a,"b"'], **team),
        doc("k1", "text", title="Aaa layoffs", doc_type="plan", tags=["staff"], visibility="internal", **team),
        doc("k2", "text", title="Aaa merger", tags=["merger"], visibility="confidential", **team),
        doc("k3", "text", title="Aaa layoffs", tags=["theirs"], team="other"),
        channel("created", "c", name="board", private=True, **team),
        message("k4", "text", channel_id="c", **team),
    )
    return api


def listed(client, **params):
    return [each["source_id"] for each in client.get("/documents", params=params).raise_for_status().json()]


def test_a_part_of_an_id_or_title_finds_in_any_case_and_is_text(shelf):
    client = shelf.client("shelf")
    for part, wanted in [
        ("яблуко", ["a"]),
        (" їЖАК ", ["a"]),
        ("ҐАН", ["b"]),
        ("ÁRB", ["d"]),
        ("ñANDU", ["f"]),
        ("П'ЯТ", ["h"]),
        ("ЮРІЙ.TXT", [DECOMPOSED]),
        ("100%", ["c"]),
        ("%", ["c"]),
        ("o_g", ["e"]),
        ("\\", ["g"]),
        ("/", []),
        ("' OR 1=1 --", []),
    ]:
        assert listed(client, q=part) == wanted, part
    assert sum(client.get("/summary?q=zorro").json()["statuses"].values()) == 2
    assert sorted(listed(client, source_id=["a", "b", "k1"])) == ["a", "b"]


def test_names_are_in_the_order_of_their_alphabets(shelf):
    client, wanted = shelf.client("shelf"), [*"dgifehbcja", DECOMPOSED]
    assert listed(client, sort="name") == wanted
    assert listed(client, sort="-name") == wanted[::-1]
    assert listed(client, sort="name", limit=3, offset=2) == wanted[2:5]
    assert listed(client, sort="oldest") == listed(client)[::-1] == [*TITLES, DECOMPOSED]
    assert client.get("/documents?sort=size").json()["field"] == "sort"


def test_a_title_that_is_withheld_neither_matches_nor_orders(shelf):
    assert listed(shelf.client("shelf"), q="aaa") == []
    assert not any(shelf.client("shelf").get("/summary?q=aaa").json()["statuses"].values())
    for client in (shelf.admin, shelf.client("shelf", "internal", "confidential")):
        assert listed(client, q="aaa", team_id="shelf") == ["k1"]
    assert listed(shelf.client("shelf", "public", "confidential"), sort="name")[:3] == ["d", "g", "k2"]


def test_choices_are_of_what_the_caller_may_read(shelf):
    def choices(client):
        given = client.get("/choices?team_id=shelf").json()
        return {label: {each["name"] or each["value"]: each["documents"] for each in given[label]} for label in given}

    tags = {"Фрукти": 11, 'a,"b"': 1, "wiki": 1}
    public = {"doc_type": {"doc": 10, "wiki": 1}, "tags": tags, "collection": {}, "channel_id": {}}
    assert choices(shelf.client("shelf")) == public
    every = choices(shelf.admin)
    # A document's own type is one of its tags, as "chat" is one of a message's.
    assert (every["tags"], every["channel_id"]) == (tags | {"staff": 1, "plan": 1, "chat": 1}, {"board": 1})
    assert set(every["doc_type"]) == {"doc", "wiki", "plan", "message"}


def check(client, **asked):
    return client.post("/uploads/check", json=asked).raise_for_status().json()


def test_a_replacement_keeps_labels_if_asked_and_a_check_foretells_it(shared_api):
    home, client = shared_api.home, shared_api.client("keepers", "public", "staff")
    assert check(client) == check(client, id="a.txt") == {"visibility": "public", "earlier": None}
    upload(client, "a.txt", "one", title="Rota", tags=["x"], collection="old", visibility="staff")
    earlier = {"deleted": False, "visibility": "staff", "title": "Rota", "tags": ["x"], "collection": "old"}
    assert check(client, id="a.txt") == {"visibility": "staff", "earlier": earlier}
    assert shared_api.client("keepers").post("/uploads/check", json={"id": "a.txt"}).status_code == 403

    upload(client, "a.txt", "two", collection="new", keep_labels="true")
    home.settle()
    assert [(c.text, c.title, c.tags, c.collection) for c in home.chunks("keepers")] == [("two", "Rota", ["x"], "new")]
    upload(client, "a.txt", "three")
    home.settle()
    assert [(c.title, c.tags, c.collection, c.visibility) for c in home.chunks("keepers")] == [
        ("a.txt", [], None, "staff")
    ]

    upload(client, "a.txt", "four", title="Gone")
    client.delete("/documents/a.txt")
    foretold = check(client, id="a.txt")
    assert (foretold["visibility"], foretold["earlier"]["deleted"]) == ("staff", True)
    assert check(client, id="a.txt", visibility="public")["visibility"] == "public"
    upload(client, "a.txt", "five", keep_labels="true")
    home.settle()
    assert [(c.title, c.visibility) for c in home.chunks("keepers")] == [("a.txt", "staff")]


def test_an_upload_into_a_private_channel_never_shows_as_public(shared_api):
    shared_api.home.ingest(channel("created", "c", private=True, team="board"))
    client = shared_api.client("board", "public", "channel-members")
    assert check(client, id="a.txt", channel_id="c")["visibility"] == "channel-members"
    states = [upload(client, "a.txt", "minutes", channel_id="c").json(), *client.get("/documents").json()]
    assert [(each["status"], each["visibility"]) for each in states] == [("Pending", "channel-members")] * 2


@pytest.mark.parametrize(
    ("fields", "saved_as"),
    [
        ({}, "page.html"),
        ({"id": "docs/Звіт.html", "title": "A sentence"}, "Звіт.html"),
        ({"id": "7", "title": 'a"; b=\r\nSet-Cookie: ../c\u202e'}, 'a"; b=__Set-Cookie: .._c_.html'),
    ],
)
def test_an_original_is_a_download_that_cannot_run(shared_api, fields, saved_as):
    client, page = shared_api.client("savers"), "<script>alert(1)</script><p>Quince</p>"
    name = upload(client, "page.html", page, **fields).json()["source_id"]
    shared_api.home.settle()
    response = client.get(at("originals", name))
    assert response.text == page
    assert response.headers["Content-Type"] == "application/octet-stream"
    assert response.headers["X-Content-Type-Options"] == "nosniff"
    assert response.headers["Content-Security-Policy"].startswith("sandbox; default-src 'none'")
    kind, plain, exact = response.headers["Content-Disposition"].split("; ")
    assert (kind, plain.count('"'), unquote(exact)) == ("attachment", 2, f"filename*=UTF-8''{saved_as}")
    assert client.get(at("documents", name)).json()["original"] == saved_as


def test_an_original_goes_only_to_who_may_read_its_text(shared_api):
    home, team = shared_api.home, {"team": "vault"}
    labels = {
        "open": {},
        "staff": {"visibility": "staff"},
        "sealed": {"visibility": "confidential"},
        "board": {"channel_id": "c"},
        "unindexed": {"indexed": False},
    }
    for name in labels:
        home.put(f"vault/{name}.txt", "medlar")
    home.ingest(
        channel("created", "c", private=True, **team),
        channel("member.added", "c", user_id="ada", **team),
        *(uploaded(name, f"vault/{name}.txt", **given, **team) for name, given in labels.items()),
    )

    def given(client):
        return {name for name in labels if client.get(f"/originals/{name}?team_id=vault").status_code == 200}

    public = shared_api.client("vault")
    assert given(public) == found(public, "medlar") == {"open"}
    assert given(shared_api.client("vault", user_id="ada")) == {"open", "board"}
    assert given(shared_api.client("vault", user_id="bob")) == {"open"}
    assert given(shared_api.client("vault", "staff", "confidential")) == {"staff"}
    assert given(shared_api.admin) == {"open", "staff", "board"}
    assert given(shared_api.client("other", "public", "staff")) == given(shared_api.anonymous) == set()
    home.capture(uploaded("open", "vault/open.txt", visibility="staff", at=5, **team))
    assert given(public) == set()
