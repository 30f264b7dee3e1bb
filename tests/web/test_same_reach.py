"""In made-up workspaces, the routes and tools that read and answer reach what search does, and prompts no more."""

import json
import random
import re

import pytest

from tests.support.chat import chatting
from tests.support.events import channel, deleted, edit, message, user
from tests.web.client import search
from tests.web.everything import tool

USERS = ["ada", "bo", "guest", "gone"]
QUESTIONS = ["pear harvest?", "what happened on 2 March 2026?", "pear harvest in #name1 on 2 March 2026"]


def workspace(chance, team):
    """Events to index, and then removals that are only captured. Every text, author and name has a mark of its own."""
    private = {f"c{number}": number == 0 or chance.random() < 0.3 for number in range(4)}
    events = [channel("created", name, name=f"name{name[1]}", private=each) for name, each in private.items()]
    events += [channel("member.added", c, user_id=each) for c in private for each in USERS if chance.random() < 0.6]
    events += [user("guest", guest=True), user("gone", active=False)]
    for number in range(28):
        labels = {"channel_id": chance.choice(list(private)), "visibility": chance.choice([None] * 3 + ["internal"])}
        link = {chance.choice(["thread_id", "reply_to"]): f"m{chance.randrange(number)}"} if number % 3 else {}
        text = f"pear harvest mark{number}x" + "?" * (not link)
        events.append(message(f"m{number}", text, at=number, user_id=f"mark{number}x", **labels, **link))
    one, other = (f"m{number}" for number in chance.sample(range(28), 2))
    late = [deleted("message", one, at=99), edit(other, "pear harvest", visibility="restricted", at=99)]
    late += [channel("updated", "c3", private=True, at=99), channel("member.removed", "c0", user_id="bo", at=99)]
    return [[each | {"team_id": team} for each in some] for some in (events, late)]


def marks(value):
    return set(re.findall(r"mark\d+x", value if isinstance(value, str) else json.dumps(value)))


def searched(client, *visibilities):
    return search(client, "pear", top_k=200, filters={"visibility": visibilities}).json()["matches"]


def answers(client, labels):
    asked = [{"question": each, "filters": {"visibility": labels}} for each in QUESTIONS]
    responses = [client.post("/rag/ask", json=each) for each in asked]
    responses += [client.get("/experts", params={"q": "pear harvest", "limit": 50})]
    wide = {"max_characters": 100_000}
    results = [
        tool(client, "ask", question=QUESTIONS[0], **wide),
        tool(client, "find_experts", q="pear harvest", **wide),
    ]
    assert {each.status_code for each in responses} == {200}
    assert not any(each["isError"] for each in results)
    return [*(each.json() for each in responses), *results]


@pytest.mark.parametrize("seed", [0, *(pytest.param(each, marks=pytest.mark.slow) for each in (1, 2, 3))])
def test_nothing_reaches_farther_than_search(api, seed):
    team, services = f"team{seed}", api.home.services
    events, late = workspace(random.Random(seed), team)
    api.home.ingest(*events)
    api.home.capture(*late)
    public, reaches = marks(searched(api.client(team), "public")), []
    callers = [(["public"], None), (["public", "internal"], "ada"), *((["public"], each) for each in USERS[1:])]
    for labels, user_id in callers:
        client = api.client(team, *labels, user_id=user_id)
        found = searched(client, *labels)
        reaches.append(reach := marks(found))
        assert marks(client.get("/messages").json()) == reach
        assert marks(tool(client, "read_messages", max_characters=100_000)) == reach
        assert marks([client.get("/messages", params={"thread": f"m{n}"}).text for n in range(0, 28, 3)]) <= reach
        listed = client.get("/channels").json()["channels"]
        assert tool(client, "list_channels")["structuredContent"]["channels"] == listed
        places = [each["channel_id"] for each in found]
        assert {each["channel_id"]: each["messages"] for each in listed if each["messages"]} == {
            name: places.count(name) for name in places
        }
        with chatting(services) as chat:
            assert marks(answers(client, labels)) <= reach
        assert bool(reach & public) == bool(marks(chat.sent)) and marks(chat.sent) <= reach & public
        assert not re.search("#name[03]", chat.sent)
        with chatting(services, chat_non_public=True) as trusted:
            client.post("/rag/ask", json={"question": QUESTIONS[1], "filters": {"visibility": labels}})
        assert marks(trusted.sent) == reach
    assert reaches[1] > reaches[0] > reaches[-1] == set()


@pytest.mark.slow
def test_counts_experts_and_answers_are_as_if_the_hidden_had_never_been_written(api):
    events, _ = workspace(random.Random(7), "whole")
    api.home.ingest(*events)
    whole = api.client("whole")
    ids = {each["source_id"] for each in searched(whole, "public")}
    open_ones = {each["channel_id"] for each in whole.get("/channels").json()["channels"]}
    kept = [e for e in events if e["payload"].get("message_id") in ids or e["payload"].get("channel_id") in open_ones]
    api.home.ingest(*(each | {"team_id": "twin"} for each in kept))

    def seen(client):
        experts = client.get("/experts", params={"q": "pear harvest", "limit": 50}).json()["experts"]
        scores = {each["user_id"]: pytest.approx(each["score"], abs=0.002) for each in experts}
        return scores, client.get("/channels").json(), client.post("/rag/ask", json={"question": QUESTIONS[1]}).json()

    assert seen(whole) == seen(api.client("twin"))
    assert seen(whole)[0] and len(kept) < len(events)
