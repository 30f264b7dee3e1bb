"""Mapped events give the same stores in any order, whenever their mapping is applied or changed."""

import itertools
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.indexing.test_any_order import failing, restart
from tests.support.events import event
from tests.support.home import Home
from tests.support.mappings import apply

MAPPING = """
- &whole
  types: [TEAM.replaced]
  doc_type: job
  id: payload.ID
  title: payload.title
  text: payload.text
  tags: payload.tags
  metadata: {status: payload.status, due: payload.due}
- {<<: *whole, types: [TEAM.changed], partial: true}
- {types: [TEAM.deleted], doc_type: job, id: payload.ID, delete: true}
"""
VALUES = {
    "title": ["Press", "Barn", ""],
    "text": ["It leaks.", "It is mended.", ""],
    "tags": [["red"], ["red", "ripe"], []],
    "status": ["open", "done"],
    "due": [1, 2],
    "user_id": ["ada", "bo"],
    "visibility": ["public", "team", "confidential"],
}
_teams = (f"team{number}" for number in itertools.count())


@st.composite
def histories(draw):
    steps = []
    for time in range(draw(st.integers(2, 9))):
        step = {"action": draw(st.sampled_from(["changed"] * 4 + ["replaced", "deleted"])), "time": time}
        step |= {name: draw(st.sampled_from("aab")) for name in ("id", "other")}
        if step["action"] == "deleted":
            step["time"] = draw(st.integers(0, 9))
        else:
            step |= {name: draw(st.sampled_from(values)) for name, values in VALUES.items() if draw(st.booleans())}
        steps.append(step)
    return steps


def as_event(step, team):
    fields = {name: value for name, value in step.items() if name not in ("action", "time")}
    return event(f"{team}.{step['action']}", at=step["time"], team=team, **fields)


def model(steps, team):
    """Plays the events in the order of their times, with none of the product's code."""
    jobs, visibilities = {}, {}
    for step in sorted(steps, key=lambda step: (step["time"], step["action"] == "deleted")):
        name = f"job:{step['id']}"
        visibilities[name] = step.get("visibility", visibilities.get(name, "public"))
        before = jobs.pop(name, {})
        if step["action"] != "deleted":
            jobs[name] = (before if step["action"] == "changed" else {}) | step
    chunks, edges = set(), set()
    for name, job in jobs.items():
        node, secret = ("Doc", name), visibilities[name] == "confidential"
        metadata = {key: job[key] for key in ("due", "status") if key in job}
        said = job.get("title") or None, job.get("text") or job.get("title"), job.get("tags", []), metadata
        if said[1]:
            chunks.add(
                json.dumps([name, visibilities[name], job.get("user_id"), *((None, "", [], {}) if secret else said)])
            )
        edges.add((node, "BELONGS_TO", ("MicroDAO", team)))
        edges |= {(("User", job["user_id"]), "AUTHORED", node)} if "user_id" in job else set()
        edges |= {(node, "MENTIONS", ("Topic", tag)) for tag in job.get("tags", []) if not secret}
    return chunks, edges


@pytest.fixture(scope="module")
def shared_home(tmp_path_factory, milvus_uri):
    home = Home(tmp_path_factory.mktemp("mapped-in-any-order"), milvus_uri)
    yield home
    home.close()


@settings(max_examples=20, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(steps=histories(), chance=st.randoms(use_true_random=True))
def test_both_stores_equal_the_model(shared_home, steps, chance):
    home, team = shared_home, next(_teams)
    waiting = [as_event(step, team) for step in steps + chance.choices(steps, k=chance.randrange(4))]
    chance.shuffle(waiting)
    # A first mapping takes the id from another field, so that the second moves events between documents.
    places = sorted(chance.choices(range(len(waiting) + 1), k=2), reverse=True)
    for place, field in zip(places, ["id", "other"][: chance.randint(1, 2)], strict=False):
        waiting.insert(place, MAPPING.replace("TEAM", team).replace("ID", field))
    while waiting:
        with failing(home, chance.randrange(60), after=chance.random() < 0.5):
            if isinstance(waiting[0], str):
                apply(home, waiting[0])
                del waiting[0]
            else:
                batch = list(itertools.takewhile(lambda each: isinstance(each, dict), waiting[: chance.randint(1, 4)]))
                home.capture(*batch)
                del waiting[: len(batch)]
            if chance.random() < 0.7:
                home.run()
        restart(home)
    home.settle()
    stored = {
        json.dumps([each.source_id, each.visibility, each.user_id, each.title, each.text, each.tags, each.metadata])
        for each in home.chunks(team)
    }
    named = {edge for edge in home.edges(team) if edge[2][0] != "Entity"}
    assert (stored, named) == model(steps, team)
