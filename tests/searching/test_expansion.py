"""Searches are by keyword, so that whatever else is found came through the graph."""

import pytest

from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.searching.surroundings import HUB_SIZE, Surroundings
from rag_ingest_dagster.upkeep.audit import audit
from tests.support.events import deleted, doc, edit, event, message, uploaded


def paths(team, query, **given):
    found = team.ask(query, mode="keyword", expand=True, **given)
    assert [each.score for each in found] == sorted((each.score for each in found), reverse=True)
    assert all((each.via == "graph") == bool(each.path) for each in found)
    return {
        each.source_id: each.path and [(step.source_id, step.way, step.through) for step in each.path] for each in found
    }


def test_names_lead_two_hops_and_no_further(team):
    team.ingest(
        message("hit", "the labels are printed by Kestrel"),
        doc("one", "It is kept by Priya Raman.", title="Kestrel"),
        doc("two", "She works from Leeds.", title="Priya Raman"),
        doc("three", "A city.", title="Leeds"),
    )
    first = ("hit", "name", "Kestrel")
    assert paths(team, "labels") == {"hit": None, "one": [first], "two": [first, ("one", "name", "Priya Raman")]}
    assert set(paths(team, "labels", kind="message")) == {"hit"}


def test_what_a_relevant_match_leads_to_stays_whatever_its_own_relevance(team):
    team.ingest(
        message("hit", "the labels are printed by Kestrel"),
        doc("page", "It is kept by Priya.", title="Kestrel"),
        message("weak", "Marlin has labels", channel_id="other"),
        doc("astray", "A server.", title="Marlin"),
    )
    assert paths(team, "printed labels", min_relevance=0.9) == {"hit": None, "page": [("hit", "name", "Kestrel")]}
    assert paths(team, "torn labels", min_relevance=0.9) == {}


def test_a_declined_name_a_code_and_a_title_in_lower_case_lead_on(team):
    team.ingest(
        message("uk", "саджанці доручили Олені"),
        message("leave", "Олена у відпустці"),
        message("bug", "checkout freezes, see shop-311"),
        message("fix", "SHOP-311 is done"),
        message("twin", "SHOP-312 is done"),
        message("down", "portal is down, big marlin has no disk"),
        doc("server", "In the basement.", title="Big Marlin"),
    )
    assert paths(team, "саджанці") == {"uk": None, "leave": [("uk", "name", "Олена")]}
    assert paths(team, "checkout") == {"bug": None, "fix": [("bug", "name", "SHOP-311")]}
    assert paths(team, "portal") == {"down": None, "server": [("down", "name", "Big Marlin")]}


def test_a_name_in_lower_case_leads_and_is_led_to(team):
    team.ingest(doc("page", "Ask for a topic.", title="Kafka"), message("down", "kafka fell over at night"))
    assert paths(team, "topic") == {"page": None, "down": [("page", "name", "kafka")]}
    assert paths(team, "night") == {"down": None, "page": [("down", "name", "Kafka")]}


def test_a_mention_leads_to_the_best_of_what_that_user_wrote_however_much_it_is(team):
    weller, baker = {"user_id": "u1", "author_name": "tw"}, {"user_id": "u2", "author_name": "Tom Baker"}
    team.ingest(
        event("user.updated") | {"payload": {"user_id": "u1", "full_name": "Tom Weller"}},
        message("hit", "for the quince ask @Tom Weller", channel_id="a"),
        message("vague", "for the medlar ask Tom", channel_id="b"),
        *(message(f"w{n}", f"note {n}", at=n, channel_id="c", **weller) for n in range(HUB_SIZE + 1)),
        message("staff", "quince", visibility="staff", **weller),
        message("other", "a note", channel_id="d", **baker),
    )
    led = paths(team, "quince")
    assert (led.pop("hit"), {name[0] for name in led}) == (None, {"w"})
    assert list(led.values()) == [[("hit", "name", "Tom Weller")]] * 3
    assert paths(team, "medlar") == {"vague": None}


@pytest.mark.parametrize("order", [1, -1])
def test_links_and_replies_lead_both_ways_whichever_end_came_first(team, order):
    sources = [
        doc("a/start.md", "quince: [x](../b/page.html), [y](by-id), http://www.example.org/u/"),
        message("reply", "yes", reply_to="asks"),
    ]
    targets = [
        doc("b/page.md", "one"),
        doc("by-id", "two"),
        doc("web", "three", url="https://example.org/u#top"),
        message("asks", "medlar?"),
    ]
    for events in (sources, targets)[::order]:
        team.ingest(*events)
    assert paths(team, "quince") == {
        "a/start.md": None,
        "b/page.md": [("a/start.md", "link", "b/page.html")],
        "by-id": [("a/start.md", "link", "by-id")],
        "web": [("a/start.md", "link", "https://example.org/u")],
    }
    for query, source_id in (("one", "b/page.md"), ("two", "by-id"), ("three", "web")):
        assert paths(team, query)["a/start.md"][0][:2] == (source_id, "link")
    assert paths(team, "medlar") == {"asks": None, "reply": [("asks", "reply", "asks")]}
    assert paths(team, "yes") == {"reply": None, "asks": [("reply", "reply", "asks")]}


def test_what_is_reached_is_ranked_among_the_hits_and_pages_agree(team):
    weak = [doc(f"weak{number}", f"labels {'and more words ' * 5}{number}") for number in range(14)]
    team.ingest(doc("hit", "printed labels: ask Priya Raman"), doc("page", "Room 4.", title="Priya Raman"), *weak)
    whole = list(paths(team, "printed labels", top_k=20))
    assert (whole[:2], len(whole)) == (["hit", "page"], 16)
    assert [
        name for offset in range(0, 18, 3) for name in paths(team, "printed labels", top_k=3, offset=offset)
    ] == whole
    reranked = {
        each.source_id: each for each in team.ask("printed labels", mode="keyword", expand=True, rerank=True, top_k=20)
    }
    assert reranked["page"].path and reranked["page"].relevance is not None


def test_a_name_that_very_many_share_leads_nowhere(team):
    team.ingest(message("hit", "quince for Acme"), *(message(f"m{n}", f"more for Acme {n}") for n in range(HUB_SIZE)))
    assert paths(team, "quince") == {"hit": None}


def test_no_path_passes_through_what_the_caller_may_not_read(team):
    team.ingest(
        event("channel.created", channel_id="closed", private=True),
        message("hit", "quince, says Kestrel, with Osprey and Heron"),
        doc("staff", "Ask Ada Quince-Reed.", title="Kestrel", visibility="staff"),
        doc("private", "Ask Bo Lind.", title="Osprey", channel_id="closed"),
        doc("secret", "Ask Cy Moor.", title="Heron", visibility="confidential"),
        doc("ada", "one", title="Ada Quince-Reed"),
        doc("bo", "two", title="Bo Lind"),
        doc("cy", "three", title="Cy Moor"),
    )
    assert set(paths(team, "says")) == {"hit"}
    assert set(paths(team, "says", visibility=["public", "staff", "confidential"])) == {"hit", "staff", "ada"}
    members = {"visibility": ["public", "channel-members"]}
    assert set(paths(team, "says", **members)) == {"hit", "private", "bo"}
    assert set(paths(team, "says", as_user="outsider", **members)) == {"hit"}


def test_names_and_links_go_with_an_edit_a_label_or_a_delete(team):
    def ends():
        return {far for _, _, far in team.home.edges(team.id) if far[0] in ("Entity", "Link")}

    team.home.put(f"{team.id}/a.html", '<p>For Di Lamb, see <a href="https://example.org/d">this</a>.</p>')
    page = uploaded("f", f"{team.id}/a.html")
    team.ingest(message("a", "ask Ada"), message("b", "ask Bo at https://example.org/b"), doc("c", "ask Cy"), page)
    links = {("Link", "https://example.org/b"), ("Link", "https://example.org/d")}
    assert ends() == {("Entity", name) for name in ("ada", "bo", "cy", "di lamb")} | links
    team.ingest(edit("a", "ask Eve", at=1), deleted("doc", "c", at=1), deleted("file", "f", at=1))
    team.ingest(edit("b", "ask Bo at https://example.org/b", at=1, visibility="confidential"))
    assert ends() == {("Entity", "eve")}


def test_a_plugin_finds_the_names_and_sees_no_confidential_text(make_home):
    def glossary(text):
        assert "secret" not in text
        return [term for term in ("big press",) if term in text.lower()]

    home = make_home({"entities": glossary})
    secret = doc("s", "secret", visibility="confidential")
    home.ingest(message("m", "Ada says the big press leaks"), doc("d", "Use a spanner.", title="The big press"), secret)
    assert {(near[1], relation, far[1]) for near, relation, far in home.edges() if far[0] == "Entity"} == {
        ("m", "REFERS_TO", "big press"),
        ("d", "ABOUT", "big press"),
    }
    assert (home.search("leaks", mode="keyword", expand=True), home.statuses()["s"][0]) == (["m", "d"], "Indexed")
    assert not audit(home.services.ledger, home.services.lake, home.services.vectors, home.services.graph).total


def related(team, kind, source_id, visibility="public"):
    services, key = team.home.services, DocumentKey(team.id, kind, source_id)
    around = Surroundings(team.id, [visibility], services.graph, services.ledger.documents)
    return [each.source_id for each in around.related(services.ledger.documents.get([key.id])[key.id].state)]


def test_what_shares_something_rare_is_the_closest_among_what_may_be_read(team):
    shared = {"channel_id": "yard", "user_id": "ada"}
    team.home.put(f"{team.id}/f.txt", "pears")
    team.ingest(
        message("seed", "pears", tags=["rare", "common", "usual"], project_id="p", attachments=["f"], **shared),
        doc("tagged", "pears", tags=["rare"]),
        message("twice", "pears", attachments=["f"], project_id="p"),
        message("bystander", "pears", **shared),
        *(message(f"crowd{number}", "pears", tags=["common", "usual"]) for number in range(7)),
        *(message(f"hidden{number}", "pears", tags=["rare"], visibility="staff") for number in range(9)),
        uploaded("f", f"{team.id}/f.txt"),
    )
    assert related(team, "message", "seed") == ["twice", "tagged", *(f"crowd{number}" for number in range(7))]
    assert related(team, "message", "seed", "staff") == [f"hidden{number}" for number in range(9)]
    assert related(team, "media", "f") == ["seed", "twice"]


def test_a_few_of_a_hub_are_related_after_all_else(team, monkeypatch):
    monkeypatch.setattr("rag_ingest_dagster.searching.surroundings.HUB_SIZE", 3)
    pair = (message(name, "pears", tags=["chat", "rare"]) for name in ("seed", "twin"))
    team.ingest(*pair, *(message(f"m{number}", "pears", tags=["chat"]) for number in range(18)))
    first, *rest = related(team, "message", "seed")
    assert (first, 4 <= len(rest) <= 6) == ("twin", True)
