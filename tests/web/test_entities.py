import pytest

from rag_ingest_dagster.searching import entities
from tests.support.events import TEAM, doc, event, message
from tests.web.client import at


@pytest.fixture(scope="module")
def api(shared_api):
    shared_api.home.ingest(
        event("channel.created", channel_id="closed", private=True),
        doc("page", "Працює у Львові. Див. [план](plan).", title="Олена"),
        doc("plan", "nothing yet"),
        message("m1", "говорив з Оленою у Львові", at=1, author_name="Тарас"),
        message("m2", "запитай в Олени про AC/DC-12", at=2, reply_to="m1"),
        message("m3", "so it is", at=2, reply_to="staff"),
        message("staff", "Олена переходить у Hidden Works", at=3, visibility="staff"),
        message("private", "Олена і Closed Works", at=4, channel_id="closed"),
        message("secret", "Олена і Secret Works", at=5, visibility="confidential"),
        message("signed", "we use grafana and kafka", user_id="u1", author_name="Ivo Marsh"),
        message("again", "kafka is slow", user_id="u2", author_name="Uma Reed"),
        message("closed", "not for all", user_id="u1", author_name="Ivo Marsh", channel_id="closed"),
        message("namesake", "nor this", user_id="u3", author_name="Ivo Stone", visibility="staff"),
        message("theirs", "Олена і Foreign Works", team="vineyard"),
    )
    return shared_api


def listed(client, **params):
    return {each["name"]: each["documents"] for each in client.get("/entities", params=params).json()}


def test_a_name_gives_its_documents_and_companions_in_any_of_its_forms(api):
    found = api.public.get(at("entities", "оленою")).json()
    assert (found["name"], found["documents"], found["more"]) == ("Олена", 3, False)
    assert [[each["source_id"] for each in found[part]] for part in ("about", "referring")] == [["page"], ["m2", "m1"]]
    assert found["related"][0] == {"name": "Львові", "documents": 2, "more": False}
    assert "Works" not in str(found)


def test_lists_and_counts_are_of_what_the_caller_may_read(api):
    assert listed(api.public, q="ОЛЕ") == {"Олена": 3}
    assert next(iter(listed(api.public))) == "Олена"
    assert listed(api.public, q="works") == {}
    assert listed(api.client(TEAM, "public", "staff"), q="works") == {"Hidden Works": 1}
    assert listed(api.admin, q="works", team_id=TEAM) == {"Hidden Works": 1, "Closed Works": 1}
    members = api.client(TEAM, "public", "channel-members")
    assert listed(members, q="works") == {"Closed Works": 1}
    assert listed(members, q="works", as_user="outsider", visibility=["public", "channel-members"]) == {}
    hidden, absent = (api.public.get(at("entities", name)) for name in ("Hidden Works", "No Works"))
    assert (hidden.status_code, hidden.json()) == (404, absent.json())


def test_a_users_name_gives_what_they_wrote_and_a_hidden_namesake_changes_nothing(api):
    def written(client, name, **params):
        return sorted(each["source_id"] for each in client.get(at("entities", name), params=params).json()["written"])

    assert written(api.public, "Ivo Marsh") == written(api.public, "ivo") == ["signed"]
    assert written(api.admin, "Ivo Marsh", team_id=TEAM) == ["closed", "signed"]
    assert api.public.get(at("entities", "Ivo Stone")).status_code == 404
    assert api.admin.get(at("entities", "Ivo"), params={"team_id": TEAM}).status_code == 404


def test_a_name_in_lower_case_is_listed_once_two_documents_have_it(api):
    assert (listed(api.public)["kafka"], "grafana" in listed(api.public)) == (2, False)
    assert listed(api.public, q="graf") == {"grafana": 1}


def test_counting_stops_and_says_so(api, monkeypatch):
    monkeypatch.setattr(entities, "COUNTED", 1)
    found = api.public.get(at("entities", "Львів")).json()
    assert (found["documents"], found["more"]) == (1, True)


@pytest.mark.parametrize("text", ["'}) RETURN 1 //", "%", "\0", "x" * 5000, "🍐"])
def test_odd_text_finds_nothing(api, text):
    assert (listed(api.public, q=text), api.public.get(at("entities", text)).status_code) == ({}, 404)


def test_a_documents_neighbours_include_its_names_links_and_what_it_answers(api):
    def ends(name):
        found = api.public.get(at("neighbours", name)).json()
        return {(each["relation"], each["title"] or each["id"]) for each in found if each["relation"] != "BELONGS_TO"}

    assert ends("page") >= {("ABOUT", "Олена"), ("REFERS_TO", "Львові"), ("LINKS_TO", "plan")}
    assert ends("plan") == {("LINKED_FROM", "Олена")}
    assert ("REPLIES_TO", "m1") in ends("m2")
    assert ends("m3") == set()
