"""A question finds its answer, and a match its neighbours, within what the caller may read."""

import random
from dataclasses import replace

import pytest
from sqlalchemy import event as database_event

from rag_ingest_dagster.domain.conversations import Size
from rag_ingest_dagster.domain.documents import Document, Status
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.domain.work import Queue
from rag_ingest_dagster.indexing.steps.normalize.step import normalize
from rag_ingest_dagster.searching.query import Query
from rag_ingest_dagster.stores.ledger.documents import Placement, Record
from tests.searching.conftest import Team
from tests.support.events import deleted, doc, edit, message, paragraphs
from tests.support.home import Home
from tests.support.milvus import make_chunk

QUESTION = "what is the gate code?"


def said(name, text, at, by="bo", channel_id="c", **more):
    return message(name, text, at=at, user_id=by, author_name=by.title(), channel_id=channel_id, **more)


def decoys():
    """Each is a better match than an answer that shares no word with the question."""
    return [said(f"d{number}", f"the filler{number}", 0, channel_id=f"d{number}") for number in range(12)]


def chatter(start, count):
    return [said(f"n{at}", f"noise{at}", at, by="cy") for at in range(start, start + count)]


@pytest.mark.parametrize(
    "answer",
    [
        [said("a", "4471", 101)],
        [*chatter(101, 2), said("a", "4471", 110)],
        [*(said(f"r{at}", f"no{at}", at, reply_to="n1") for at in (101, 102, 103, 104)), said("a", "4471", 110)],
        [*chatter(101, 9), said("a", "4471", 90_000, reply_to="q")],
        [*chatter(101, 9), said("a", "4471", 90_000, thread_id="q")],
    ],
    ids=["next", "among other talk", "among other replies", "by reply_to", "in its thread"],
)
def test_a_question_finds_its_answer(team, answer):
    team.ingest(*decoys(), *chatter(1, 1), said("q", QUESTION, 100, by="ada"), *answer)
    assert "a" in team.ids(QUESTION, top_k=5)
    assert "a" not in team.ids(QUESTION, mode="keyword")


def test_context_follows_the_conversation_and_an_edit_moves_nothing(team):
    team.ingest(
        *(said(f"m{number}", "text", 0) for number in (8, 9, 10)),
        said("root", "text", 10, thread_id="root"),
        said("t1", "text", 20, thread_id="root"),
        said("late", "text", 25, reply_to="m8"),
        said("t2", "text", 30, thread_id="root"),
        said("elsewhere", "text", 5, channel_id="other"),
        message("joined", "text", at=5, channel_id="c") | {"actor": {"kind": "system"}},
        edit("m9", "changed", at=99),
        doc("d", paragraphs(4)),
    )
    assert team.around("m9", 2) == (["m8"], ["m10", "root"])
    assert team.around("root", 2) == (["m9", "m10"], ["t1", "t2"])
    assert team.around("t2", 5) == (["root", "t1"], [])
    assert team.around("late", 2) == (["m8", "root"], [])
    assert team.around("m8", 2) == ([], ["m9", "late"])
    (match,) = team.ask("pear1w7", mode="keyword", context=2)
    assert [each.source_ref for each in (*match.before, match, *match.after)] == ["d#0", "d#1", "d#2", "d#3"]


def test_a_missing_or_deleted_parent_and_a_cycle_are_ordinary(team):
    team.ingest(
        said("a", "ping?", 1, reply_to="b"),
        said("b", "pong?", 2, reply_to="a"),
        said("self", "echo?", 3, reply_to="self", thread_id="self"),
        said("early", "yes", 5, reply_to="parent", channel_id="x"),
    )
    assert sorted(team.ids("ping", rerank=True, context=3)) == ["a", "b", "early", "self"]
    assert (team.around("a", 3), team.around("early", 3)) == (([], ["b", "self"]), ([], []))
    team.ingest(said("parent", "quokka?", 4, channel_id="y"))
    assert team.around("early", 3) == (["parent"], [])
    team.ingest(deleted("message", "parent", at=9))
    team.reranker.read.clear()
    found = team.ask("quokka yes", rerank=True, context=3)
    assert "quokka" not in repr((found, team.reranker.read, team.home.chunks(team.id)))


@pytest.mark.parametrize("milvus", ["embedded", "2.6"])
@pytest.mark.parametrize("seed", range(2))
def test_what_the_caller_cannot_read_changes_nothing_that_it_gets(request, tmp_path, milvus_uris, milvus, seed):
    """A server weighs words by the whole collection, so there the two teams share what the hidden rows add to that."""
    home = Home(tmp_path, milvus_uris[milvus], embed_model="fake-512")
    request.addfinalizer(home.close)
    chance, words = random.Random(seed), ["gate", "code", "pear", "cold?", "monday", "yes", "who?"]
    events = [
        said(
            f"m{number}",
            " ".join([*chance.sample(words, 2), *(f"w{number}x{each}" for each in range(number))]),
            number,
            by=chance.choice(["ada", "bo"]),
            thread_id=chance.choice([None, None, "m1", "m2"]),
            reply_to=chance.choice([None, f"m{chance.randrange(24)}"]),
            visibility=chance.choice(["public", "public", "team", "confidential"]),
        )
        for number in range(24)
    ]
    public = [each for each in events if each["payload"]["visibility"] == "public"]
    chance.shuffle(events)
    whole, bare = Team(home).ingest(*events[:12]).ingest(*events[12:]), Team(home).ingest(*public)
    for options in ({"top_k": 3}, {"top_k": len(public)}, {"rerank": True}, {"min_relevance": 0.3}):
        got, wanted = (each.ask("gate code cold", context=2, **options) for each in (whole, bare))
        assert (got.more, got.warnings) == (wanted.more, wanted.warnings)
        assert [each.score for each in got] == pytest.approx([each.score for each in wanted], abs=1e-4)
        # Both come of sums in single precision.
        assert [each.relevance for each in got] == pytest.approx([each.relevance for each in wanted], abs=1e-5)
        rest = [[replace(each, score=0, relevance=None) for each in page] for page in (got, wanted)]
        assert rest[0] == rest[1]


def test_the_order_of_events_changes_no_neighbour(new_team):
    events = [
        *(
            said(f"m{n}", "text", n // 2, thread_id=[None, "m0"][n % 3 == 1], reply_to=f"m{n * 5 % 9}")
            for n in range(9)
        ),
        edit("m2", "moved", at=20, thread_id="m0"),
        edit("m3", "edited", at=21),
        deleted("message", "m5", at=22),
    ]

    def contexts(*batches):
        team = new_team()
        for batch in batches:
            team.ingest(*batch)
        return {match.source_id: (match.before, match.after) for match in team.ask("x", context=2)}

    assert contexts(events) == contexts(events[:8:-1], events[8:3:-1], events[::-2], events)


def test_a_named_date_favours_what_was_said_around_it(team):
    team.ingest(
        *(said(name, "we picked pears", day * 86_400) for name, day in (("march", 2), ("may", 70), ("june", 110)))
    )
    for query, first in [
        ("pears picked", "june"),
        ("pears on 3 March, 2026", "march"),
        ("pears 2026-03-04", "march"),
        ("pears en mayo de 2026", "may"),
        ("pears у травні", "may"),
        ("may we pick pears", "june"),
        ("pears in March 1999, on 0000-99-99", "june"),
    ]:
        assert team.ids(query)[0] == first, query


def test_a_neighbour_must_be_readable_in_the_ledger_and_in_the_index(team):
    team.ingest(said("q", QUESTION, 1), said("widened", "x", 2, visibility="team"), said("narrowed", "y", 3))
    changes = edit("widened", "x", at=9, visibility="public"), edit("narrowed", "y", at=9, visibility="team")
    team.home.capture(*(each | {"team_id": team.id} for each in changes))
    team.home.run(normalize)
    assert (team.around("q", 2), "widened" in team.ids(QUESTION)) == (([], []), False)
    team.home.settle()
    assert team.around("q", 2) == ([], ["widened"])


def test_a_borrower_passes_the_filters_and_a_named_author_counts(team):
    team.ingest(said("q", QUESTION, 1, by="ada", tags=["gate"]), said("a", "4471", 2))
    assert team.ids(QUESTION, tags="gate") == team.ids(QUESTION, user_id="ada") == team.ids('"gate code"') == ["q"]
    team.ingest(said("o", "яблука", 5, by="олена", channel_id="x"), said("t", "яблука", 6, by="тарас", channel_id="y"))
    assert (team.ids("яблука Олени")[0], team.ids("яблука Тарасові")[0]) == ("o", "t")


@pytest.mark.parametrize(
    ("query", "authors", "subject"),
    [
        ("What is Ada's pear called?", {"Ada Byron"}, "What is pear called?"),
        ("what did byron say of pears", {"Ada Byron"}, "what did say of pears"),
        ("Who is Ada?", {"Ada Byron"}, "Who is Ada?"),
        ("when will we deploy", set(), "when will we deploy"),
    ],
)
def test_an_authors_name_is_not_embedded_and_a_common_word_is_no_name(query, authors, subject):
    asked = Query(query)
    names = ("Ada Byron", "Will", "Deploy Bot")
    asked.find_authors([make_chunk("m", "we deploy today", kind="message", author_name=name) for name in names])
    assert (asked.authors, asked.subject) == (authors, subject)


def test_a_look_up_in_a_long_thread_reads_only_its_ends(home):
    keys = [DocumentKey("t", "message", str(number)) for number in range(3000)]
    common = {"digest": "", "receipt": 0, "source_type": "message", "content": "x", "thread_id": "root"}
    home.ledger.documents.place(Placement(key, "p", Queue.CHAT, 0, 0) for key in keys)
    states = (Document(key=key, created_at=number, **common) for number, key in enumerate(keys))
    home.ledger.documents.save([Record(state.key, state, Status.INDEXED, visibility="public") for state in states])
    steps = []
    database_event.listen(
        home.ledger.database.engine, "checkout", lambda raw, *_: raw.set_progress_handler(lambda: steps.append(1), 100)
    )
    last, opener = (make_chunk(name, "", team_id="t", kind="message", thread_id="root") for name in ("z", "root"))
    late, first = home.ledger.conversations.around([(last, Size(2, 2)), (opener, Size(2, 2))], ["public"])
    assert [*late["before"], *first["thread"]] == [keys[number].id for number in (2999, 2998, 0, 1)]
    assert len(steps) < 30
