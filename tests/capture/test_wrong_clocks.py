"""No date, however wrong, defeats a removal."""

import time

import pytest

from rag_ingest_dagster.domain.clock import now, to_micros
from tests.support.events import TEAM, channel, deleted, doc, edit, message
from tests.support.letters import list_dead_letters
from tests.support.upgrades import rebuilt
from tests.web.client import Api

HOUR, DAY = 3600, 86_400
WRONG_DATES = [time.time() + 2 * DAY, "9999-12-31T23:59:59Z", 1e30, "at dawn", {}, 0, "0001-01-01T00:00:00Z"]


def dated(event, seconds):
    """By a clock that is so many seconds fast."""
    return event | {"occurred_at": time.time() + seconds}


def cases(name):
    """Of each kind of removal: what stands before, the event that it undoes, and the removal."""

    def place(kind, **said):
        return [channel("created", name + kind, **said), message(name + kind, "pear", channel_id=name + kind)]

    return [
        ([], doc(f"{name}doc", "pear"), deleted("doc", f"{name}doc")),
        ([message(f"{name}m", "pear")], edit(f"{name}m", "pear"), deleted("message", f"{name}m")),
        ([], doc(f"{name}label", "pear", visibility="public"), doc(f"{name}label", "pear", visibility="internal")),
        ([], doc(f"{name}off", "pear", indexed=True), doc(f"{name}off", "pear", indexed=False)),
        (place("p"), channel("updated", f"{name}p", private=False), channel("updated", f"{name}p", private=True)),
        (place("d"), channel("created", f"{name}d"), channel("deleted", f"{name}d")),
        (
            place("u", private=True),
            channel("member.added", f"{name}u", user_id="ada"),
            channel("member.removed", f"{name}u", user_id="ada"),
        ),
    ]


def read(home):
    return set(home.search("pear", as_user="ada", top_k=100))


def test_a_removal_outranks_what_was_dated_ahead_before_it_even_by_a_slow_clock(home):
    clocks = [(23 * HOUR, 0), (23 * HOUR, -120), (30, -1)]
    every = [(*case, fast, slow) for fast, slow in clocks for case in cases(f"{fast}{slow}")]
    home.ingest(*(event for before, ahead, _, fast, _ in every for event in (*before, dated(ahead, fast))))
    assert len(read(home)) == len(every)
    assert max(to_micros(chunk.created_at) for chunk in home.chunks()) <= now()
    home.ingest(*(dated(removal, slow) for _, _, removal, _, slow in every))
    together = [(*before, dated(ahead, 23 * HOUR), dated(removal, 0)) for before, ahead, removal in cases("one")]
    home.ingest(*(event for events in together for event in events))
    assert read(home) == read(rebuilt(home)) == set()


def test_an_old_removal_undoes_nothing_that_came_between(home):
    home.ingest(doc("d", "pear", at=10), dated(doc("d", "ripe pear"), HOUR), dated(doc("near", "pear"), 5))
    home.ingest(deleted("doc", "d", at=5), deleted("doc", "near", at=5))
    assert home.texts() == {"d": ["ripe pear"], "near": ["pear"]}


def test_no_removal_is_refused_for_its_date_or_outranks_what_comes_after_it(home):
    every = [(*case, date) for number, date in enumerate(WRONG_DATES) for case in cases(str(number))]
    home.ingest(*(event for before, standing, _, _ in every for event in (*before, standing)))
    assert len(read(home)) == len(every)
    home.ingest(*(removal | {"occurred_at": date} for _, _, removal, date in every))
    assert (read(home), list_dead_letters(home.services.ledger)) == (set(), [])
    home.ingest(dated(doc("0doc", "pear"), 0), dated(channel("member.added", "0u", user_id="ada"), 0))
    assert read(home) == read(rebuilt(home)) == {"0doc", "0u"}


@pytest.mark.parametrize("step", [1, -1], ids=["in order", "overtaking"])
def test_a_delete_that_is_dated_before_its_message_follows_it_and_its_edits(home, step):
    for each in [message("m", "pear"), edit("m", "pears", at=30), deleted("message", "m", at=-120)][::step]:
        home.ingest(each)
    home.ingest(message("again", "pear"), deleted("message", "again", at=1), message("again", "pear", at=2))
    assert home.texts() == {"again": ["pear"]}


def test_a_removal_is_no_dead_letter_for_a_field_that_it_does_not_need(make_home):
    home = make_home(max_event_bytes=1000, max_event_depth=4)
    flaws = [{"note": "x" * 1500}, {"note": [[[[[1]]]]]}, {"tags": 7, "metadata": 7, "name": [], "visibility": 7}]
    every = [
        (*case, flaw) for n, flaw in enumerate(flaws) for case in cases(str(n)) if "text" not in case[2]["payload"]
    ]
    home.ingest(*(event for before, standing, _, _ in every for event in (*before, standing)))
    home.ingest(*(dated(removal, 0) | {"payload": removal["payload"] | flaw} for _, _, removal, flaw in every))
    assert (read(home), list_dead_letters(home.services.ledger)) == (set(), [])


def test_a_teams_token_may_date_a_removal_ahead(home):
    home.ingest(*(event for before, standing, _ in cases("") for event in (*before, standing)))
    platform = Api(home).client(TEAM, "public", "internal", "channel-members")
    answers = {platform.post("/ingest/one", json=dated(removal, 2 * DAY)).status_code for *_, removal in cases("")}
    home.settle()
    assert (answers, read(home)) == ({202}, set())
