"""`/channels` and `/messages`. Whatever an outsider must not read has `secret` in it."""

import pytest

from tests.support.events import TEAM, channel, deleted, edit, message, paragraphs
from tests.support.home import Home
from tests.web.client import Api

DAY = 86_400
OPS = [f"o{number}" for number in range(12)]
REPLIES = [f"r{number}" for number in range(7)]


@pytest.fixture(scope="module")
def api(tmp_path_factory, milvus_uri):
    home = Home(tmp_path_factory.mktemp("home"), milvus_uri)
    home.ingest(
        channel("created", "c1", name="ops"),
        channel("created", "c2", name="press"),
        channel("created", "c9", name="secret-board", private=True),
        channel("member.added", "c9", user_id="ada"),
        # Four at a time share a second, and o9 must come before o10.
        *(message(name, f"remark {name}", channel_id="c1", at=number // 4 * DAY) for number, name in enumerate(OPS)),
        message("secret-aside", "a secret aside", channel_id="c1", at=DAY + 1, visibility="internal"),
        message("opener", "who has the key?", channel_id="c2"),
        *(message(name, "I do", channel_id="c2", thread_id="opener", at=1 + at) for at, name in enumerate(REPLIES)),
        message("long", paragraphs(3), channel_id="c2", at=50),
        message("secret-plan", "a secret plan", channel_id="c9"),
        message("secret-reply", "a secret reply", channel_id="c9", thread_id="opener", at=3),
    )
    yield Api(home)
    home.close()


def page(client, **asked):
    response = client.get("/messages", params=asked)
    assert response.status_code == 200, response.text
    return response.json()


def ids(found):
    return [each["source_id"] for each in found["messages"]]


def pages(client, way="next", **asked):
    found = [page(client, **asked)]
    while cursor := found[-1][way]:
        found.append(page(client, **asked, cursor=cursor))
    return [ids(each) for each in found]


def test_channels_are_those_that_the_caller_may_read(api):
    def listed(client, **asked):
        return {each["name"]: each["messages"] for each in client.get("/channels", params=asked).json()["channels"]}

    assert listed(api.public) == listed(api.client(user_id="bo")) == {"ops": 12, "press": 9}
    assert listed(api.client(user_id="ada")) == listed(api.admin, team_id=TEAM, as_user="ada")
    assert listed(api.client(user_id="ada")) == {"ops": 12, "press": 9, "secret-board": 2}
    assert listed(api.admin, team_id=TEAM)["ops"] == 13


def test_the_pages_of_a_channel_join_up_in_both_directions(api):
    assert pages(api.public, channel="#ops", limit=5) == [OPS[:5], OPS[5:10], OPS[10:]]
    assert pages(api.public, channel="c1", limit=6) == [OPS[:6], OPS[6:]]
    assert pages(api.public, "previous", channel="ops", limit=5, latest=True) == [OPS[7:], OPS[2:7], OPS[:2]]
    first = page(api.public, channel="ops", limit=5)
    second = page(api.public, channel="ops", limit=5, cursor=first["next"])
    assert first["previous"] is None
    assert page(api.public, channel="ops", limit=5, cursor=second["previous"]) == first
    assert first["messages"][0]["channel_name"] == "ops"


def test_a_day_and_the_page_around_a_message(api):
    assert pages(api.public, channel="ops", since="2026-03-03", until="2026-03-03", limit=3) == [OPS[4:7], OPS[7:8]]
    assert pages(api.public, around="o6", limit=5) == [OPS[4:9], OPS[9:]]
    assert pages(api.public, "previous", around="o6", limit=5) == [OPS[4:9], OPS[:4]]
    assert pages(api.public, "previous", around="o1", limit=5) == [OPS[:5]]


def test_a_thread_is_read_from_any_of_its_messages(api):
    for name in ("opener", "r4"):
        assert pages(api.public, thread=name, limit=5) == [["opener", *REPLIES[:4]], REPLIES[4:]]
    assert "secret-reply" in ids(page(api.client(user_id="ada"), thread="opener"))


def test_a_long_message_comes_whole(api):
    (found,) = page(api.public, channel="press", latest=True, limit=1)["messages"]
    assert found["snippet"].split() == paragraphs(3).split()


def test_what_is_hidden_looks_like_what_does_not_exist(api):
    assert "secret" not in str(page(api.public))
    assert "secret-aside" in ids(page(api.admin, team_id=TEAM, channel="ops"))
    for field, hidden in (("channel", "secret-board"), ("thread", "secret-plan"), ("around", "secret-aside")):
        one, other = (api.public.get("/messages", params={field: name}) for name in (hidden, "nothing"))
        assert (one.status_code, one.json()) == (404, other.json())
        assert one.json()["field"] == field


@pytest.mark.parametrize("wrong", [{"cursor": "x"}, {"cursor": "é"}, {"since": "soon"}, {"limit": 501}])
def test_a_wrong_parameter_is_named(api, wrong):
    response = api.public.get("/messages", params=wrong)
    assert (response.status_code, response.json()["field"]) == (422, *wrong)


def test_a_removal_holds_from_its_capture_and_ends_no_page_early(home):
    api = Api(home)
    home.ingest(*(message(name, f"remark {name}", at=at) for at, name in enumerate(OPS)))
    cursor = page(api.public, limit=2)["next"]
    home.capture(
        *(deleted("message", name, at=99) for name in OPS[1:8]), edit("o8", "secret", visibility="internal", at=99)
    )
    assert pages(api.public, limit=2) == [["o0", "o9"], ["o10", "o11"]]
    assert ids(page(api.public, limit=2, cursor=cursor)) == ["o9", "o10"]
