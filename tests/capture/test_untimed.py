"""Events with no id and no time."""

import json

import pytest

from rag_ingest_dagster.capture.files import capture_file
from rag_ingest_dagster.upkeep.erase import erase
from tests.support.events import TEAM, channel, deleted, doc, message
from tests.support.upgrades import rebuilt

A, B, GONE = doc("d", "a", at=None), doc("d", "b", at=None), deleted("doc", "d", at=None)
PUBLIC, PRIVATE = (doc("d", "a", at=None, visibility=label) for label in ("public", "private"))


def from_file(home, path, *events):
    path.write_text("".join(json.dumps(each) + "\n" for each in events))
    counts = capture_file(home.services, path).counts
    home.settle()
    return +counts


def stored(home):
    return [(chunk.text, chunk.visibility) for chunk in home.chunks()]


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([A, GONE, B, GONE], []),
        ([A, GONE, A], [("a", "public")]),
        ([A, B, A], [("a", "public")]),
        ([PUBLIC, PRIVATE, PUBLIC, PRIVATE], [("a", "private")]),
    ],
)
def test_the_last_one_counts_in_one_file_and_in_a_file_written_anew_for_each(home, tmp_path, events, expected):
    from_file(home, tmp_path / "all", *events)
    assert stored(home) == expected
    home.ingest(doc("d", "other", at=None))
    for each in events:
        from_file(home, tmp_path / "one", each)
    assert stored(home) == expected


def test_the_same_file_again_brings_nothing_back_even_after_it_grew(home, tmp_path):
    from_file(home, tmp_path / "log", A)
    home.ingest(GONE)
    assert from_file(home, tmp_path / "log", A) == {"duplicate": 1}
    assert from_file(home, tmp_path / "log", A, doc("e", "new", at=None)) == {"duplicate": 1, "version": 1}
    assert home.texts() == {"e": ["new"]}


def test_erased_text_stays_out_wherever_it_is_sent_again_and_a_delete_does_not(home):
    home.ingest(A, GONE)
    erase(home.services, TEAM, source_id="d")
    assert home.capture(A).counts["erased"] == 1
    home.ingest(B)
    assert home.texts() == {"d": ["b"]}
    home.ingest(GONE)
    assert home.texts() == {}


def test_a_file_whose_last_word_is_a_removal_removes_again(home, tmp_path):
    def untimed(action, name, **said):
        return channel(action, name, at=None, **said)

    for name, private in (("left", True), ("back", True), ("closed", False), ("ended", False)):
        home.ingest(channel("created", name, private=private), message(name, "pear", channel_id=name))
    removals = [
        untimed("member.removed", "left", user_ids=["ada", "bo"]) | {"event_id": "e"},
        untimed("member.added", "left", user_id="bo"),
        untimed("member.removed", "back", user_id="ada"),
        untimed("member.added", "back", user_id="ada"),
        untimed("updated", "closed", private=True),
        untimed("deleted", "ended"),
        deleted("doc", "gone", at=None),
        doc("label", "old pear", at=None, visibility="internal"),
        doc("off", "old pear", at=None, indexed=False),
        doc("deleted since", "old pear", at=None, visibility="internal"),
    ]
    from_file(home, tmp_path / "log", *removals)
    assert from_file(home, tmp_path / "log", *removals) == {"duplicate": len(removals)}
    home.ingest(
        untimed("member.added", "left", user_id="ada"),
        untimed("updated", "closed", private=False),
        untimed("created", "ended"),
        message("ended", "pear", channel_id="ended", at=None),
        *(doc(name, "new pear", at=None, visibility="public", indexed=True) for name in ("gone", "label", "off")),
        deleted("doc", "deleted since", at=None),
    )
    assert len(home.search("pear", as_user="ada")) == 7
    from_file(home, tmp_path / "log", *removals)
    for again in (False, True):
        home = rebuilt(home) if again else home
        assert [home.search("pear", as_user=user) for user in ("ada", "bo")] == [["back"], ["left"]]
        assert [(c.text, c.visibility) for c in home.chunks() if c.kind == "doc"] == [("new pear", "internal")]
    home.ingest(untimed("member.removed", "back", user_id="ada"), doc("label", "pear", at=None, visibility="public"))
    assert home.search("pear", as_user="ada") == ["label"]
    from_file(home, tmp_path / "log", *removals)
    assert home.search("pear", as_user="ada") == []
