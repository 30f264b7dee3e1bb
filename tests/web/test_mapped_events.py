"""A team's token is held to its reach by what a mapping makes of its event."""

import time

from rag_ingest_dagster.health.explain import explain
from rag_ingest_dagster.upkeep.erase import erase
from tests.support.events import TEAM, channel
from tests.support.mappings import apply, assert_as_rebuilt, in_the_lake, task
from tests.web.client import found

ELSEWHERE = "- {types: [note.saved], doc_type: note, id: id, text: text, team_id: org, visibility: access}"


def test_a_token_posts_and_reads_mapped_documents_only_within_its_reach(api):
    home = api.home
    apply(home, "work")
    apply(home, ELSEWHERE)
    home.ingest(task("created", 1, title="Salaries", visibility="team"), channel("created", "c1", private=True))
    note = {"type": "note.saved", "id": 1, "text": "Pears", "org": "orchard"}
    refused = [
        (task("updated", 1, at=1, visibility="public"), 403),
        (task("deleted", 1, at=1), 403),
        (task("created", 2, title="Let me in", channel_id="c1"), 403),
        (note | {"org": "another"}, 403),
        (note | {"org": "another", "team_id": "orchard"}, 422),
        (note | {"access": "team"}, 403),
        (note | {"id": None}, 422),
    ]
    before = api.captured
    for body, status in refused:
        assert api.public.post("/ingest/one", json=body).status_code == status, body
    assert api.public.post("/ingest/batch", json=[body for body, _ in refused]).status_code == 202
    assert api.captured == before
    for body in (note, task("created", 3, title="Pick pears")):
        assert api.public.post("/ingest/one", json=body).json()["outcome"] == "accepted"
    home.settle()
    assert found(api.public, "pears salaries") == {"note:1", "task:3"}
    assert found(api.public, "pears", filters={"doc_type": ["task"], "metadata": {"status": "open"}}) == {"task:3"}
    assert api.public.delete("/documents/task:3").is_success
    home.settle()
    assert found(api.public, "pears") == {"note:1"}


def post(client, *events):
    outcomes = client.post("/ingest/batch", json=events).json()["outcomes"]
    return {each["outcome"] for each in outcomes}


def stored(home):
    home.settle()
    return {each.source_id: (each.text, each.visibility) for each in home.chunks()}


def test_a_later_mapping_holds_an_event_to_what_its_token_reached(api):
    home, wide = api.home, api.client(TEAM, "public", "team")
    home.ingest(channel("created", "board", private=True), task("created", 1, title="Salaries", visibility="team"))
    home.ingest(
        task("created", 2, title="Sale", channel_id="board"), *(channel("created", c) for c in ("hall", "lobby"))
    )
    beyond = [
        task("updated", 1, at=1, visibility="public"),
        task("updated", 1, at=-1, description="Planted"),
        task("deleted", 1, at=2),
        task("created", 3, title="Labelled", visibility="team"),
        task("created", 4, title="Intruder", channel_id="board"),
    ]
    within = [
        task("updated", 2, at=1, channel_id="hall"),
        task("created", 5, title="Open at first"),
        task("created", 6, title="In the lobby", channel_id="lobby"),
        task("created", 7, title="Gone", channel_id="lobby"),
        task("deleted", 7, at=1),
    ]
    assert post(api.public, *beyond, *within) == post(wide, task("updated", 5, at=1, visibility="team")) == {"ignored"}
    assert post(api.client(TEAM, "team"), task("created", 8, title="Unlabelled")) == {"ignored"}
    assert post(api.admin, task("created", 9, title="Trusted", visibility="legal")) == {"ignored"}

    assert sorted(each.key.source_id[-1] for each in apply(home, "work").beyond_reach) == list("111348")
    expected = {
        "task:1": ("Salaries", "team"),
        "task:2": ("Sale", "channel-members"),
        "task:5": ("Open at first", "team"),
        "task:6": ("In the lobby", "public"),
        "task:9": ("Trusted", "legal"),
    }
    assert stored(home) == expected
    [told] = explain(home.services, "task:1", TEAM)["documents"]
    assert [each["outcome"] for each in told["events"]] == ["refused", "indexed", "refused", "refused"]
    assert [each["outcome"] for each in explain(home.services, "task:3", TEAM)["events"]] == ["refused"]

    # What the token did while the channel was open still holds.
    home.ingest(channel("updated", "lobby", at=5, private=True))
    expected["task:6"] = "In the lobby", "channel-members"
    assert stored(home) == expected
    assert_as_rebuilt(home)
    erase(home.services, TEAM, channel_id="board")
    assert "Intruder" not in in_the_lake(home)


def test_a_changed_mapping_checks_its_events_again(api):
    home = api.home
    apply(home, ELSEWHERE)
    notes = [{"id": 1, "other": "meadow"}, {"id": 2, "when": time.time() + 3600}, {"id": 3}]
    notes = [{"type": "note.saved", "text": "Pears", "org": TEAM, "other": TEAM} | each for each in notes]
    assert post(api.public, *notes) == {"accepted"}
    apply(home, ELSEWHERE.replace("team_id: org", "team_id: other, time: when"))
    assert (stored(home), home.chunks("meadow")) == ({"note:3": ("Pears", "public")}, [])
