"""Whatever the order of message, channel and member events, every route gives each user just what a model allows."""

import random
import re
from collections import Counter
from pathlib import Path

import pytest
from pymilvus import MilvusClient

from rag_ingest_dagster.upkeep.audit import audit
from rag_ingest_dagster.upkeep.operations import reindex, rollback
from tests.indexing.test_any_order import failing, restart
from tests.support.events import channel, deleted, edit, message
from tests.web.client import Api, at, search

CHANNELS, USERS = ["c1", "c2", "c3"], ["ada", "bo"]
PICKERS = {f"m{n}": f"Anna {name}" for n, name in enumerate(["Berg", "Holt", "Lund", "Moss", "Rask", "Vik"], 1)}
BOTH = ["public", "internal"]


def history(chance):
    """A message's events have times of their own. Those of channels and members often tie, with any other."""
    steps, times = [], iter(chance.sample(range(40), 30))
    for name in ("m1", "m2", "m3", "m4", "m5", "m6"):
        created, edited, gone = sorted(next(times) for _ in range(3))
        labels = {
            "channel": chance.choice([*CHANNELS, *CHANNELS, None]),
            "label": chance.choice([None, "internal"]),
        }
        steps.append({"do": "created", "id": name, "at": created, "file": chance.random() < 0.3, **labels})
        if chance.random() < 0.3:
            steps.append({"do": "edited", "id": name, "at": edited, "channel": chance.choice([*CHANNELS, None])})
        if chance.random() < 0.1:
            steps.append({"do": "removed", "id": name, "at": gone})
    for place in CHANNELS:
        for do in chance.choices(["opened", *["closed"] * 3, "made", "renamed"], k=chance.randrange(5)):
            steps.append({"do": do, "place": place, "at": chance.randrange(0, 40, 8)})
        if chance.random() < 0.3:
            steps += [{"do": do, "place": place, "at": chance.randrange(0, 24, 8)} for do in ("ended", "made")]
        for do in chance.choices(["added", "added", "added", "left"], k=chance.randrange(1, 4)):
            users = chance.sample(USERS, chance.choice([1, 1, 1, 2]))
            steps.append({"do": do, "place": place, "at": chance.randrange(0, 40, 8), "users": users})
    return steps


def as_event(step, team):
    do, common = step["do"], {"at": step["at"], "team": team}
    if "id" in step:
        name, where = step["id"], {"channel_id": step["channel"]} if step.get("channel") else {}
        if do == "created":
            files = [{"file_id": f"{name}f", "storage_key": f"{team}/{PICKERS[name]}.txt"}] if step["file"] else []
            said = {"visibility": step["label"], "attachments": files, "tags": ["fruit"], "thread_id": "t"}
            return message(name, text_of(name), **common, **where, **said)
        return edit(name, text_of(name), **common, **where) if do == "edited" else deleted("message", name, **common)
    action, said = {
        "opened": ("updated", {"private": False}),
        "closed": ("updated", {"private": True}),
        "renamed": ("updated", {"name": f"name {step['at']}"}),
        "made": ("created", {}),
        "ended": ("deleted", {}),
        "added": ("member.added", {"user_ids": step.get("users")}),
        "left": ("member.removed", {"user_ids": step.get("users")}),
    }[do]
    return channel(action, step["place"], **common, **said)


def text_of(name):
    """One name that all share, and one of the message's own and its file's."""
    return f"pears were picked by Olena Kovalenko and by {PICKERS[name[:2]]}"


class Model:
    """The design, restated with none of the product's code."""

    def __init__(self, steps):
        self.steps = steps

    def last(self, place, do, user=None):
        about = (s for s in self.steps if s.get("place") == place and s["do"] == do)
        return max((s["at"] for s in about if user is None or user in s["users"]), default=-1)

    def name(self, place):
        return f"name {time}" if (time := self.last(place, "renamed")) >= 0 else None

    def is_private(self, place):
        describing = {step["place"] for step in self.steps if step["do"] in ("opened", "closed", "made")}
        if place not in describing:
            return bool(describing)
        return self.last(place, "closed") >= max(self.last(place, "opened"), 0)

    def is_deleted(self, place):
        return self.last(place, "ended") >= max(self.last(place, "made"), 0)

    def is_member(self, place, user):
        return self.last(place, "added", user) > max(self.last(place, "left", user), self.last(place, "ended"))

    def documents(self):
        """By id, each one's channel and stored visibility."""
        found = {}
        for first in (step for step in self.steps if step["do"] == "created"):
            own = sorted((step for step in self.steps if step.get("id") == first["id"]), key=lambda step: step["at"])
            place = next((step["channel"] for step in reversed(own) if step.get("channel")), None)
            ended = self.last(place, "ended") if place else -1
            if own[-1]["do"] != "removed" and own[-1]["at"] > ended and not (place and self.is_deleted(place)):
                label = first["label"] or ("channel-members" if place and self.is_private(place) else "public")
                found[first["id"]] = place, label
                if first["file"] and first["at"] > ended:
                    found[f"{first['id']}f"] = place, label
        return found

    def may_read(self, user, named, place, label):
        if user and place and self.is_private(place):
            return self.is_member(place, user) and label in (*named, "channel-members")
        return label in named

    def readable(self, user, named):
        return {name for name, labels in self.documents().items() if self.may_read(user, named, *labels)}


def shown(client, **fields):
    response = search(client, **{"query": "pears", "top_k": 50, "context": 3, "expand": True, **fields})
    assert response.status_code == 200, response.text
    return [each for match in response.json()["matches"] for each in (match, *match["before"], *match["after"])]


def check_while_work_is_pending(api, team, model, chance):
    """A channel's and a member's events hold as soon as they are captured, whatever the indexes still have."""
    user, named = chance.choice([*USERS, None]), chance.choice([["public"], BOTH])
    for match in shown(api.admin, team_id=team, as_user=user, filters={"visibility": named}):
        if place := match["channel_id"]:
            assert not model.is_deleted(place)
            assert match["visibility"] != "public" or not model.is_private(place)
            assert model.may_read(user, named, place, match["visibility"])


def check_routes(api, team, model, client, asked, allowed, chance):
    def ids(route, **more):
        return client.get(route, params={"team_id": team, **asked, **more})

    body = {"team_id": team, "as_user": asked.get("as_user"), "filters": {"visibility": asked.get("visibility")}}
    matches = shown(client, **body)
    assert {match["source_id"] for match in matches} == allowed
    assert all(match["channel_name"] == model.name(match["channel_id"]) for match in matches)
    assert {each["source_id"] for each in ids("/documents", status="Indexed").json()} == allowed
    assert ids("/summary").json()["statuses"]["Indexed"] == len(allowed)
    counted = Counter(name for each in allowed for name in ("Olena Kovalenko", PICKERS[each[:2]]))
    assert {each["name"]: each["documents"] for each in ids("/entities").json()} == counted
    shared = ids(at("entities", "Olena Kovalenko")).json()
    assert {each["source_id"] for side in ("about", "referring") for each in shared.get(side, ())} == allowed
    # Only one message and its file have this word, so the graph has to lead to the rest.
    for first in sorted(allowed)[:1]:
        led = shown(client, **body, query=PICKERS[first[:2]].split()[1], mode="keyword", context=0)
        assert {each["source_id"] for match in led for each in (match, *(match["path"] or ()))} <= allowed
        assert len(allowed) < 3 or any(match["path"] for match in led)
    living = model.documents()
    for name in chance.sample(sorted(living), min(3, len(living))):
        route = chance.choice(["documents", "chunks", "neighbours", *(["originals"] * 3 if "f" in name else [])])
        response = ids(at(route, name))
        assert response.status_code == (200 if name in allowed else 404), (route, name)
        if route == "neighbours" and name in allowed:
            assert {each["id"] for each in response.json() if each["kind"]} <= allowed


def check_at_rest(api, team, model, chance):
    home = api.home
    assert {chunk.source_id: (chunk.channel_id, chunk.visibility) for chunk in home.chunks(team)} == model.documents()
    reader = MilvusClient(home.settings.milvus_uri.get_secret_value())
    where = f'team_id == "{team}" and visibility == "public"'
    rows = reader.query(home.settings.milvus_alias, where, ["source_id"], consistency_level="Strong")
    assert {row["source_id"] for row in rows} == model.readable(None, ["public"])
    for subgraph in home.services.graph.read([chunk.key for chunk in home.chunks(team)]).values():
        assert (subgraph.channel_id, subgraph.visibility) == model.documents()[subgraph.key.source_id]
        assert subgraph.channel_name == model.name(subgraph.channel_id)
    check_routes(api, team, model, api.client(team), {}, model.readable(None, ["public"]), chance)
    manual = {}
    for code in re.findall(r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/milvus.md").read_text(), re.S)[
        :2
    ]:
        exec(code, manual)
    for user in USERS:
        where = manual["for_user"](team, [place for place in CHANNELS if model.is_member(place, user)])
        rows = reader.query(home.settings.milvus_alias, where, ["source_id"], consistency_level="Strong")
        assert {row["source_id"] for row in rows} == model.readable(user, ["public"])
        bound = api.client(team, user_id=user)
        check_routes(api, team, model, bound, {}, model.readable(user, ["public"]), chance)
        asked = {"as_user": user, "visibility": BOTH}
        check_routes(api, team, model, api.admin, asked, model.readable(user, BOTH), chance)


@pytest.mark.parametrize(("seed", "teams"), [(19, 2), pytest.param(10, 10, marks=pytest.mark.slow)])
def test_every_route_gives_what_the_model_allows(home, seed, teams):
    chance, api = random.Random(seed), Api(home)
    histories = {f"team{number}": history(chance) for number in range(teams)}
    waiting = [(team, step) for team, steps in histories.items() for step in steps + chance.choices(steps, k=4)]
    chance.shuffle(waiting)
    for team, step in waiting:
        if step.get("file"):
            home.put(f"{team}/{PICKERS[step['id']]}.txt", text_of(step["id"]))
    captured, changes = {team: [] for team in histories}, {len(waiting) // 3: rollback, 2 * len(waiting) // 3: reindex}
    while waiting:
        size = chance.randint(1, 4 * teams)
        batch, waiting, acknowledged = waiting[:size], waiting[size:], False
        with failing(home, chance.randrange(90), after=chance.random() < 0.5):
            home.capture(*(as_event(step, team) for team, step in batch))
            acknowledged = True
            if chance.random() < 0.6:
                home.run()
        restart(home)
        if not acknowledged:
            # It may have been entered all the same, so it is sent again at once.
            home.capture(*(as_event(step, team) for team, step in batch))
        for team, step in batch:
            captured[team].append(step)
        check_while_work_is_pending(api, batch[0][0], Model(captured[batch[0][0]]), chance)
        if changes and len(waiting) < max(changes):
            operation = changes.pop(max(changes))
            assert operation(home.runner, **({"force": True} if operation is reindex else {})).swapped
    home.settle()
    models = {team: Model(steps) for team, steps in histories.items()}
    for team, model in models.items():
        check_at_rest(api, team, model, chance)
    assert not audit(home.services.ledger, home.services.lake, home.services.vectors, home.services.graph).total
    views = [[model.readable(user, BOTH) for user in (*USERS, None)] for model in models.values()]
    assert any(ada != bo for ada, bo, _ in views) and any(nobody - ada for ada, _, nobody in views)
