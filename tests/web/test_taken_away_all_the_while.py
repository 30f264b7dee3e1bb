"""Seeded histories of writes, removals, outages and operations, with every way of asking tried after each step."""

import itertools
import random
from contextlib import closing, nullcontext, suppress
from unittest.mock import patch

import pytest

from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.upkeep import operations
from rag_ingest_dagster.upkeep.erase import erase
from tests.support.events import TEAM, channel, deleted, doc, edit, message, uploaded
from tests.support.home import STEPS, Home
from tests.web.client import found
from tests.web.everything import giving, operators_calls, public_calls, through_the_api

FAMILIES = {"d": "doc", "m": "message", "f": "file"}
REMOVALS = ["delete", "unindex", "seal", "narrow", "move", "close channel", "delete channel"]


def ending(killed):
    return pytest.raises(KeyboardInterrupt) if killed else nullcontext()


class Story:
    """Each version has a word of its own, so a word that was taken away must never be given again."""

    def __init__(self, api, seed):
        self.api, self.home, self.chance = api, api.home, random.Random(seed)
        self.clock, self.names = itertools.count(1), itertools.count()
        self.open, self.words, self.gone, self.hidden, self.last = {}, {}, set(), set(), []
        self.home.capture(channel("created", "board", private=True))

    def say(self, name, first=False, **labels):
        at = next(self.clock)
        word = "Zq" + "".join("bcdfghjklm"[int(digit)] for digit in f"{at:03}") + "a"
        text, labels = f"A pear from Halvard Moe to {word} Quist.", labels | {"at": at}
        self.words.setdefault(name, set()).add(word)
        if name[0] == "m":
            self.home.capture((message if first else edit)(name, text, **labels))
        elif name[0] == "d":
            self.home.capture(doc(name, text, title=word, tags=[word], **labels))
        else:
            self.home.put(key := f"{TEAM}/{at}.txt", text)
            self.home.capture(uploaded(name, key, title=word, **labels))

    def write(self):
        """A new document, an edit, or a deleted one again."""
        name = self.chance.choice([*self.open, *(kind + str(next(self.names)) for kind in FAMILIES)])
        if first := name not in self.open:
            self.open[name] = self.chance.choice([*self.open.values(), f"room-{name}"])
            self.home.capture(channel("created", self.open[name]))
        self.say(name, first or name not in self.words, channel_id=self.open[name])

    def remove(self, how=None):
        while not (written := [name for name in self.open if name in self.words]):
            self.write()
        how, name = how or self.chance.choice(REMOVALS), self.chance.choice(written)
        room, at = self.open[name], next(self.clock)
        names = [each for each in written if self.open[each] == room] if "channel" in how else [name]
        match how:
            case "delete":
                self.home.capture(deleted(FAMILIES[name[0]], name, at=at))
            case "erase":
                erase(self.home.services, TEAM, source_id=name)
            case "close channel":
                self.home.capture(channel("updated", room, private=True, at=at))
            case "delete channel":
                self.home.capture(channel("deleted", room, at=at))
            case _:
                labels = {"unindex": ("indexed", False), "move": ("channel_id", "board")}
                labels |= {"seal": ("visibility", "confidential"), "narrow": ("visibility", "internal")}
                self.say(name, **dict([labels[how]]))
        taken = self.hidden if how in ("narrow", "move", "close channel") else self.gone
        taken.update(*map(self.words.pop, names))
        if how != "delete":
            self.open = {
                n: at for n, at in self.open.items() if n not in names and ("channel" not in how or at != room)
            }
        self.last = names

    def work(self):
        """A worker that dies after some of its steps, or finds a service away."""
        services, steps = self.home.services, STEPS[: self.chance.randint(2, len(STEPS))]
        away = [(services, "embedder"), (services.vectors, "trim"), (services.graph, "write")]
        with patch.object(*self.chance.choice(away), side_effect=TransientError("away")), suppress(TransientError):
            self.home.run(*steps)

    def operate(self, operation, *, killed=False, **options):
        """A removal arrives in the middle of it."""
        stages = set()

        def meanwhile(stage, *_):
            if not stages:
                stages.add(stage)
                self.remove()
                self.check()
                if killed:
                    raise KeyboardInterrupt

        with patch.object(self.home.runner, "on_progress", meanwhile), ending(killed):
            operation(self.home.runner, **options)
        assert stages

    def check(self):
        services = self.home.services
        public = through_the_api(self.api.public, self.last) | public_calls(services)
        admins = through_the_api(self.api.admin, self.last) | operators_calls(services, self.last)
        leaks = {word: giving(public, word) for word in self.gone | self.hidden}
        leaks |= {word: leaks[word] | giving(admins, word) for word in self.gone}
        assert {word: ways for word, ways in leaks.items() if ways} == {}

    def check_what_stands(self):
        self.home.settle()
        self.check()
        assert found(self.api.public, "pear", top_k=100) == self.words.keys() & self.open.keys()


@pytest.mark.parametrize("seed", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_no_way_of_asking_gives_what_a_captured_removal_took_away(api, seed):
    story = Story(api, seed)
    interludes = [
        lambda: story.operate(operations.reindex, model="fake-32", force=True),
        lambda: story.operate(operations.rollback),
        lambda: story.operate(operations.rebuild, killed=seed % 2),
        lambda: story.remove("erase"),
    ]
    for interlude in interludes:
        for _ in range(4):
            story.write()
        api.home.settle()
        for _ in range(2):
            story.remove()
            story.chance.choice([story.write, story.work])()
        story.check()
        story.work()
        interlude()
    story.check()
    story.check_what_stands()


@pytest.mark.parametrize("killed_at", [None, "Reading the lake", "Indexing"])
def test_a_delete_that_another_process_captures_during_a_rebuild_never_answers(home, killed_at):
    home.ingest(doc("gone", "pear"), doc("kept", "pear"))
    options, answers = dict(home.options), []
    other = Home(options.pop("home"), options.pop("milvus_uri"), **options)

    def meanwhile(stage, *_):
        if not answers:
            other.capture(deleted("doc", "gone", at=1))
        answers.append(other.search("pear"))
        if stage == killed_at:
            raise KeyboardInterrupt

    with closing(other.services):
        with (
            patch.object(home.runner, "on_progress", meanwhile),
            ending(killed_at),
        ):
            operations.rebuild(home.runner)
        assert {*map(tuple, answers), tuple(other.search("pear"))} == {("kept",)}
    home.settle()
    assert home.search("pear") == ["kept"]
