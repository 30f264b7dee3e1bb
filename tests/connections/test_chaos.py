"""Random changes in a service, while its connection is killed, cut off and rate-limited.

A world has the methods of `tests.support.matrix.MatrixWorld` that are used here, and a fixture of its kind's name.
"""

import itertools
import random
import threading
from contextlib import ExitStack

import pytest

from rag_ingest_dagster.connections import session
from rag_ingest_dagster.health.channels import list_channels
from rag_ingest_dagster.stores.ledger.connections import Connections
from tests.connections.conftest import Connected
from tests.support.events import TEAM

KINDS = [pytest.param("matrix", marks=pytest.mark.services), pytest.param("slack", marks=pytest.mark.slow)]
CHANGES = 70


class People:
    """They do only what the service allows."""

    def __init__(self, world, chance):
        self.world, self.chance, self.numbers = world, chance, itertools.count()
        self.users = [world.add_user(name) for name in ("Ada", "Bo", "Cy", "Dee")]
        self.members, self.said = {}, {}
        for private in (False, True):
            self.add_channel(private)

    def add_channel(self, private):
        members = self.chance.sample(self.users, 2)
        self.members[self.world.add_channel(f"room-{next(self.numbers)}", private, members)] = members

    def act(self):
        world, chance, text = self.world, self.chance, f"pears {next(self.numbers)}"
        channel = chance.choice(list(self.members))
        members, user = self.members[channel], chance.choice(self.users)
        old = chance.choice([name for name, each in self.said.items() if each[0] == channel] or [None])
        kinds = {
            "post": 6,
            "reply": 3,
            "file": 1,
            "edit": 4,
            "delete": 3,
            "member": 3,
            "rename": 1,
            "close": 1,
            "new": 0.4,
        }
        match chance.choices(list(kinds), list(kinds.values()))[0]:
            case "edit" if old and self.said[old][1] in members:
                world.edit(channel, old, text)
            case "delete" if old:
                world.delete(channel, old)
                del self.said[old]
            case "member" if user not in members:
                world.join(channel, user)
                members.append(user)
            case "member" if len(members) > 1:
                world.leave(channel, user)
                members.remove(user)
            case "rename":
                world.rename(channel, f"room-{next(self.numbers)}")
            case "close":
                world.set_private(channel, chance.random() < 0.5)
            case "new":
                self.add_channel(chance.random() < 0.5)
            case kind:
                author, thread = (
                    chance.choice(members),
                    old if kind == "reply" and old and not self.said[old][2] else None,
                )
                file = ("notes.txt", f"{text} in a file".encode()) if kind == "file" else None
                self.said[world.post(channel, author, text, thread=thread, file=file)] = channel, author, thread


class SlackPeople(People):
    """They also become guests, are deactivated, take new names, and delete files."""

    def act(self):
        super().act()
        world, chance = self.world, self.chance
        user, draw = chance.choice(self.users), chance.random()
        if draw < 0.15:
            flag = chance.choice(["is_restricted", "is_restricted", "deleted"])
            world.change_user(user, **{flag: not world.users[user][flag]})
        elif draw < 0.2:
            world.change_user(user, profile={"display_name": chance.choice(["Ada", "Kiwi"]), "real_name": "Ada Pomar"})
        elif draw < 0.25:
            for name, (channel, *_) in self.said.items():
                files = world.messages[channel][name.partition(":")[2]].get("files", ())
                if files and files[0]["id"] in world.files and chance.random() < 0.5:
                    world.delete_files(channel, name, tells_message=chance.random() < 0.5)


class KilledError(Exception):
    pass


class Killer:
    """Ends a pull or a stream just before or after a capture, or before a cursor moves."""

    def __init__(self, monkeypatch):
        self.steps_left, self.kills, self._lock = None, 0, threading.Lock()
        for owner, name in ((session, "capture"), (Connections, "follow")):
            monkeypatch.setattr(owner, name, self._around(getattr(owner, name)))

    def _around(self, function):
        def call(*arguments):
            self._step()
            result = function(*arguments)
            self._step()
            return result

        return call

    def _step(self):
        with self._lock:
            if self.steps_left is not None:
                self.steps_left -= 1
                if self.steps_left < 0:
                    self.steps_left, self.kills = None, self.kills + 1
                    raise KilledError


def everything(connected, users):
    ledger = connected.home.ledger
    return {
        "rows": connected.home.chunks(),
        "edges": connected.home.edges(),
        "channels": list_channels(ledger, TEAM),
        "read": {user: connected.read_by(user, "pears") for user in users},
    }


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("kind", KINDS)
def test_after_pull_all_the_index_is_that_of_a_fresh_installation(kind, seed, request, make_home, monkeypatch):
    world, chance = request.getfixturevalue(kind), random.Random(seed)
    monkeypatch.setattr("rag_ingest_dagster.sources.connections.matrix.PAGE_EVENTS", 4)
    monkeypatch.setattr("rag_ingest_dagster.sources.connections.slack.THREADS_IN_A_PAGE", 2)
    people = (SlackPeople if kind == "slack" else People)(world, chance)
    disturbed, killer = Connected(make_home(), world).connect(), Killer(monkeypatch)
    with ExitStack() as live:
        for step in range(CHANGES):
            people.act()
            if step % 3:
                continue
            world.cut_off(chance.random() < 0.25)
            match chance.choice(["listen", "listen", "stop", "limit", "kill", "pull"]):
                case "listen":
                    live.enter_context(disturbed.listening())
                case "stop":
                    live.close()
                case "limit":
                    world.rate_limit(3)
                case action:
                    killer.steps_left = chance.randrange(12) if action == "kill" else None
                    disturbed.run("pull", *["--all"] * (chance.random() < 0.3), exit_code=None)
    world.cut_off(False)
    killer.steps_left = None
    disturbed.pull("--all")
    fresh = Connected(make_home(), world).connect()
    fresh.pull()
    assert everything(disturbed, people.users) == everything(fresh, people.users)
    assert {each.source_id for each in fresh.home.chunks() if each.kind == "message"} == people.said.keys()
    assert killer.kills
    assert disturbed.pull("--all")["events"] == 0
