"""Who a user is, and what a guest and an inactive user read."""

import json
import random

import pytest

from rag_ingest_dagster.capture.files import capture_file
from rag_ingest_dagster.capture.segments import capture
from rag_ingest_dagster.domain.clock import now
from rag_ingest_dagster.domain.events import RawEvent
from rag_ingest_dagster.domain.senders import origin_of
from rag_ingest_dagster.health.explain import explain
from rag_ingest_dagster.sources.event_types import EVENT_TYPES
from rag_ingest_dagster.sources.nats_link import EMBEDDED_SUBJECTS, overlap
from rag_ingest_dagster.sources.user_events import USER_TYPES
from rag_ingest_dagster.upkeep.erase import erase
from tests.capture.test_upgrading import BOTH_WAYS, earlier_release
from tests.support.events import TEAM, channel, doc, message, user
from tests.support.traces import files_holding
from tests.support.upgrades import rebuilt
from tests.web.client import found, search
from tests.web.everything import giving, through_the_api, tool

MEMBERS = "channel-members"
ALL = {"yard", "shed", "board", "wiki"}
PLACES = [
    *(channel("created", name, name=name, private=name == "board") for name in ("yard", "shed", "board")),
    *(channel("member.added", name, user_id="ada") for name in ("yard", "board")),
    *(message(name, f"pear {name}word, said Halvard Moe", channel_id=name) for name in ("yard", "shed", "board")),
    doc("wiki", "pear wikiword, said Halvard Moe"),
]


def read(home, user_id="ada"):
    return set(home.search("pear", as_user=user_id))


def test_a_guest_reads_only_their_channels_and_an_inactive_user_nothing_by_any_way(api):
    api.home.ingest(*PLACES)
    own = api.client(user_id="ada")

    def given():
        answers = through_the_api(own, sorted(ALL))
        words = {name for name in ALL if giving(answers, f"{name}word")}
        assert {each["source_id"] for each in own.get("/documents").json()} == words
        assert sum(own.get("/summary").json()["statuses"].values()) == len(words)
        assert found(api.admin, "pear", team_id=TEAM, as_user="ada") == words
        return words

    assert given() == ALL
    api.home.capture(user("ada", guest=True, at=1))
    assert given() == {"yard", "board"}
    assert "No channel that you can read" in search(own, "pear in:#shed").json()["warnings"][0]
    api.home.capture(user("ada", active=False, at=2))
    assert (given(), read(api.home, "bo")) == (set(), ALL - {"board"})
    api.home.capture(user("ada", active=True, guest=False, at=3) | {"event_type": "chat.user.updated"})
    assert given() == ALL


def test_each_fact_goes_to_its_latest_statement_in_any_order(home):
    def events(name):
        return [
            user(name, name="kiwi", full_name="Rowan Ashdown", email="old@orchard.test", active=False),
            user(name, email=f"{name}@Orchard.test", active=True, at=1),
            user(name, name="plum", full_name=7, guest=False, at=2),
            user(name, guest="yes", at=2),
        ]

    for seed in range(6):
        name = f"u{seed}"
        for each in random.Random(seed).sample(events(name), 4):
            home.capture(each)
        assert home.ledger.users.restrictions(TEAM, name) == {"guest"}
        assert home.ledger.users.with_email(f"{name.upper()}@orchard.test") == [(TEAM, name)]
    assert {each.name for each in home.ledger.users.called(TEAM, ["plum"])} == {"plum"}
    assert (home.ledger.users.with_email("old@orchard.test"), home.ledger.users.called(TEAM, ["kiwi"])) == ([], [])
    assert all(any(overlap(name, each) for each in EMBEDDED_SUBJECTS) for name in USER_TYPES)


def test_it_needs_a_token_with_channel_members_and_no_answer_has_the_address(api):
    sent = user("ada", name="kiwi", email="ada@orchard.test") | {"event_id": "e1"}
    platform = api.client(TEAM, "public", MEMBERS)
    assert [each.post("/ingest/one", json=sent).status_code for each in (api.public, platform)] == [403, 202]
    assert platform.post("/ingest/one", json=user(None, active=False) | {"user_id": "ada"}).status_code == 422
    api.home.ingest(message("m", "pear", user_id="ada"))
    answers = through_the_api(platform, ["m", "ada", "e1"])
    assert (bool(giving(answers, "pear")), giving(answers, "orchard.test")) == (True, set())
    assert [each["outcome"] for each in explain(api.home.services, "e1", TEAM)["events"]] == ["version"]


def test_a_full_name_finds_someone_who_writes_under_a_nickname(home):
    home.ingest(
        user("u1", name="kiwi", full_name="Rowan Ashdown"),
        user("u2", name="zed", full_name="Олена Гайова"),
        message("rowan", "I would put our spare budget into a second cold room", user_id="u1", author_name="kiwi"),
        message(
            "olena",
            "I would put our spare budget into some new ladders",
            user_id="u2",
            author_name="zed",
            channel_id="c",
        ),
        *(message(f"m{n}", "budget", user_id="u3", author_name="mo", channel_id=f"c{n}") for n in range(3)),
    )
    for query, first in [
        ("Rowan Ashdown budget", "rowan"),
        ("rowan ashdown budget", "rowan"),
        ("Rowan Ashdown", "rowan"),
        ("budget Олени Гайової", "olena"),
        ('budget from:"Олена Гайова"', "olena"),
        ("budget from:@ashdown", "rowan"),
    ]:
        assert home.search(query)[0] == first, query
    assert home.search("budget")[0].startswith("m")


def test_an_erasure_takes_the_names_and_widens_nothing_also_after_a_rebuild(home):
    home.ingest(
        *PLACES,
        user("ada", full_name="Quillon Vetch", email="quillon@orchard.test", guest=True),
        user("bo", active=False) | {"user_id": "ada"},
    )
    erase(home.services, TEAM, before=now())
    home.ingest(doc("new", "pear", at=None))
    assert (read(home), read(home, "bo"), read(home, "cy")) == (set(), set(), {"new"})
    erase(home.services, TEAM, user_id="ada")
    assert not files_holding(home, "quillon")
    for _ in range(2):
        assert (read(home), read(home, "bo"), home.ledger.users.ids(TEAM)) == (set(), set(), ["bo"])
        home = rebuilt(home)
    home.capture(user("ada", guest=False, at=None))
    assert read(home) == {"new"}


@BOTH_WAYS
def test_events_that_an_earlier_release_ignored_hold_unless_a_narrow_token_sent_them(home, upgraded):
    narrow = origin_of({"team_id": TEAM, "visibilities": ["public"], "closed_channels": [], "checked_by": None})
    with earlier_release(home, ignoring=USER_TYPES):
        home.ingest(*PLACES, user("ada", guest=True))
        capture(home.services, [RawEvent(json.dumps(user("ada", guest=False, at=1)).encode(), narrow, 0, now())])
        assert ("user.updated" in EVENT_TYPES, read(home)) == (False, ALL)
    assert read(upgraded(home)) == {"yard", "board"}


@pytest.mark.parametrize(("options", "count"), [({}, 1), ({"context": 1}, 2), ({"group": False}, 2)])
def test_an_agent_gets_groups_by_default_and_has_every_option(api, options, count):
    api.home.ingest(
        message("q", "who has the pear ladder?", channel_id="c", user_id="ada"),
        message("a", "I have the ladder", channel_id="c", user_id="bo", thread_id="q", at=60),
    )
    asked = {"query": "pear ladder yesterday", "asked_at": "2026-03-02T23:00:00-05:00", "explain": True, **options}
    missed = tool(api.public, "search", **asked)["structuredContent"]
    page = tool(api.public, "search", **asked | {"asked_at": "2026-03-03T01:00:00+02:00"})["structuredContent"]
    assert (len(page["matches"]), page["matches"][0]["features"]["named_time"]["value"]) == (count, 1)
    assert "from 2026-03-01" in missed["warnings"][0]
    assert search(api.public, "pear", asked_at="soon").status_code == 422


def test_a_repeated_file_shuts_a_user_out_again_and_never_lets_one_in(home, tmp_path):
    lines = [user("ada", active=False, at=None), user("bo", active=True, at=None)]
    (path := tmp_path / "users.jsonl").write_text("\n".join(map(json.dumps, lines)))
    capture_file(home.services, path)
    home.capture(user("ada", active=True, at=None), user("bo", active=False, at=None))
    capture_file(home.services, path)
    assert [home.ledger.users.restrictions(TEAM, name) for name in ("ada", "bo")] == [{"active"}] * 2
