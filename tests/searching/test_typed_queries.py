"""Filters, times and names as people type them."""

import json
from contextlib import nullcontext
from datetime import datetime, timedelta

import pytest
from sqlalchemy import event as database_event
from typer.testing import CliRunner

from rag_ingest_dagster.cli.app import app
from rag_ingest_dagster.domain.clock import to_datetime
from rag_ingest_dagster.searching.dates import periods_in
from rag_ingest_dagster.searching.options import RequestError
from tests.searching.conftest import Team
from tests.support.events import channel, doc, message

DAY = 86_400
# A Wednesday. The events' morning is Monday 2 March.
ASKED = "2026-03-11T10:00:00+02:00"


def said(name, text, day, by="u1", place="c1", second=0):
    author = {"u1": "Ada Lovell", "u2": "Bo Marsh", "u3": "Олена Гай"}[by]
    return message(name, text, at=(day - 2) * DAY + second, user_id=by, author_name=author, channel_id=place)


@pytest.mark.parametrize(
    ("queries", "first", "last"),
    [
        (["x today", "x hoy", "x сьогодні", "x this morning", "x on Wednesday"], "03-11", "03-11"),
        (["x yesterday", "x de ayer", "x вчора", "yesterday's x", "x last night"], "03-10", "03-10"),
        (
            ["x the day before yesterday", "x anteayer", "x позавчора", "x two days ago", "x hace 2 días"],
            "03-09",
            "03-09",
        ),
        (["x on Monday", "x el lunes", "x у понеділок", "x last Monday", "x 2 дні тому"], "03-09", "03-09"),
        (["x last Wednesday", "x el miércoles pasado", "x минулої середи"], "03-04", "03-04"),
        (["x last week", "x la semana pasada", "x минулого тижня", "x на минулому тижні"], "03-02", "03-08"),
        (["x this month", "x este mes", "x цього місяця", "x in March", "x en marzo", "x у березні"], "03-01", "03-31"),
        (["x last month", "x el mes pasado", "x минулого місяця"], "02-01", "02-28"),
        (
            ["x on March 5", "x el 5 de marzo", "x 5 березня", "x on the 5th of March", "x on 2026-03-05"],
            "03-05",
            "03-05",
        ),
        (["x since Monday", "x desde el lunes", "x in the last 2 days", "x за останні 2 дні"], "03-09", "03-11"),
    ],
)
def test_a_time_is_read_in_three_languages_and_in_the_askers_zone(queries, first, last):
    start, end = (datetime.fromisoformat(f"2026-{day}T00:00+02:00") for day in (first, last))
    for query in queries:
        (period,) = periods_in(query, datetime.fromisoformat(ASKED))
        assert (to_datetime(period.since), to_datetime(period.until + 1)) == (start, end + timedelta(1)), query
        assert (period.is_when_said, (query[: period.words[0]] + query[period.words[1] :]).strip()) == (True, "x"), (
            query
        )


def test_some_words_of_time_do_not_say_when_a_thing_was_said():
    asked = datetime.fromisoformat(ASKED)
    for query in (
        *("the 5 June deadline", "el plazo del 5 de junio", "звіт до 5 червня", "Monday standup", "next Monday"),
        *("USA Today", "the last week of harvest", "el lunes que viene", "on 31 February", "on 0000-99-99"),
    ):
        assert not any(each.is_when_said for each in periods_in(query, asked)), query
    assert to_datetime(periods_in("on June 5", asked)[0].until).date().isoformat() == "2025-06-05"


@pytest.fixture(scope="module")
def office(shared_home):
    return Team(shared_home).ingest(
        channel("created", "c1", name="ops"),
        channel("created", "c2", name="Склад"),
        channel("created", "c3", name="board", private=True),
        channel("member.added", "c3", user_id="u1"),
        said("old", "pump broke", 3),
        said("first", "pump fixed", 10, by="u2"),
        said("second", "lunch is here", 10, second=60),
        said("late", "goodnight", 10, by="u2", second=14 * 3600),
        said("store", "pump arrived #urgent", 10, place="c2", by="u2"),
        said("secret", "pump sold", 10, place="c3", by="u3"),
        doc("manual", "pump built on 5 June 1950"),
    )


@pytest.mark.parametrize(
    ("query", "filters", "found"),
    [
        ("pump in:#ops", {}, {"old", "first"}),
        ("pump in #OPS?", {}, {"old", "first"}),
        ("pump en:#склад", {}, {"store"}),
        ("pump in:ops in:#Склад", {}, {"old", "first", "store"}),
        ("pump from:@ada", {}, {"old"}),
        ('pump from:"Bo Marsh" #ops', {}, {"first"}),
        ("pump від:@олена", {"as_user": "u1"}, {"secret"}),
        ("#urgent", {}, {"store"}),
        ("pump", {"channel_id": "ops"}, {"old", "first"}),
        ("pump", {"channel_id": ["#ops", "c2"], "user_id": "bo marsh"}, {"first", "store"}),
        ("pump", {"user_id": "Ada Lovell"}, {"old"}),
        ("pump", {"channel_id": "board", "as_user": "u1"}, {"secret"}),
        ("pump in:#ops", {"channel_id": "c2"}, set()),
    ],
)
def test_a_filter_is_typed_or_takes_a_name(office, query, filters, found):
    page = office.ask(query, mode="keyword", **filters)
    assert ({match.source_id for match in page}, page.warnings) == (found, [])


@pytest.mark.parametrize("who", [{}, {"as_user": "u2"}])
def test_what_an_outsider_may_not_know_is_as_unknown_as_what_does_not_exist(office, who):
    def told(name, query="pump", column=None):
        page = office.ask(query.format(name), mode="keyword", **who, **({column: name} if column else {}))
        return [match.source_id for match in page], [each.replace(name, "?") for each in page.warnings]

    for hidden, column, mark in (
        ("board", "channel_id", "in:#"),
        ("c3", "channel_id", "in:#"),
        ("Олена", "user_id", "from:@"),
    ):
        for how in ({"column": column}, {"query": f"pump {mark}{{}}"}):
            found, warnings = told(hidden, **how)
            assert (found, len(warnings), told("nowhere", **how)) == ([], 1, (found, warnings))
    assert told("board", "pump #{}") == told("nowhere", "pump #{}") != ([], [])


def test_filters_and_a_time_alone_give_that_stretch(office):
    for query in ("#ops yesterday", "what happened in #ops yesterday?", "qué pasó ayer en #ops", "#ops 10 March"):
        assert office.ids(query, asked_at=ASKED, min_relevance=0.1) == ["first", "second"], query
    assert office.ids("#ops yesterday", asked_at="2026-03-11T10:00:00Z") == ["first", "second", "late"]
    assert office.ids("#ops", top_k=2, offset=1) == ["second", "first"]
    assert set(office.ids("вчора", asked_at=ASKED)) == {"first", "second", "store"}
    page = office.ask("#ops yesterday", asked_at="2026-03-07T10:00:00Z")
    assert (list(page), page.warnings) == ([], ["No message that you can read is from 2026-03-06."])


def test_a_channel_s_name_may_have_several_words(team):
    names = ["Sales", "Sales Europe", "🍐 Monday meeting", "Склад (Київ)", "sales-asia", "Sales secrets"]
    team.ingest(
        *(channel("created", f"c{n}", name=name, private=n == 5) for n, name in enumerate(names)),
        *(said(f"m{n}", "pump asia secrets", 10, place=f"c{n}") for n in range(len(names))),
    )
    for query, found in {
        "pump #sales": "m0",
        "pump in #sales europe?": "m1",
        "in:Sales Europe pump": "m1",
        "pump #sales-europe": "m1",
        "pump #monday meeting": "m2",
        "#🍐 Monday meeting yesterday": "m2",
        "pump у:#склад (київ)": "m3",
        "#sales asia": "m0",
        "#sales secrets": "m0",
    }.items():
        assert team.ids(query, mode="keyword", asked_at=ASKED) == [found], query


def test_filters_and_times_are_not_searched_as_words_unless_nothing_was_said_then(office, monkeypatch):
    embedder, embedded = office.home.embedder, []
    embed = embedder.embed_queries
    monkeypatch.setattr(embedder, "embed_queries", lambda texts: embedded.append(texts[0]) or embed(texts))
    for query in ("pump in #ops last week", "built on 5 June 1950", 'pump "yesterday #ops"'):
        office.ask(query, asked_at=ASKED)
    assert embedded == ["pump", "built on 5 June 1950", 'pump "yesterday #ops"']
    with pytest.raises(RequestError, match="asked_at must be"):
        office.ask("pump", asked_at="soon")


def test_a_span_that_ends_before_it_begins_is_named(office):
    page = office.ask("pump", since="2026-03-09", until="2026-03-01")
    assert (list(page), page.warnings) == ([], ["`since` is later than `until`, so nothing can match."])
    assert office.ask("pump", since="2026-03-09", until="2026-03-09", mode="keyword").warnings == []


def test_a_plain_query_asks_the_ledger_for_no_name_and_no_time(office):
    engine, statements = office.home.ledger.database.engine, []

    def note(_connection, _cursor, statement, *_):
        statements.append(statement)

    database_event.listen(engine, "before_cursor_execute", note)
    assert office.ids("when was the pump fixed")
    database_event.remove(engine, "before_cursor_execute", note)
    assert statements
    assert not [each for each in statements if "rag_users" in each or "rag_tallies" in each]


def test_a_named_time_leads_among_many_better_matches_and_a_date_in_a_text_is_found(team):
    team.ingest(
        *(said(f"m{n}", "deploy failed, deadline missed", 2, place=f"p{n}", second=n) for n in range(70)),
        said("then", "so the nightly deploy of billing has stopped with some error once more", 10),
        said("chat", "lunch is here", 5, place="c2"),
        said("says", "remember, everyone, our tax return has its deadline on 5 March", -40, place="c3"),
    )
    for mode in ("hybrid", "keyword"):
        assert team.ids("deploy failed", mode=mode)[0] != "then"
        assert team.ids("deploy failed yesterday", asked_at=ASKED, mode=mode)[0] == "then"
    assert team.ask("deploy failed ayer", asked_at=ASKED, explain=True)[0].features["named_time"].value == 1
    assert team.ids("the 5 March deadline", asked_at=ASKED)[0] == "says"
    assert "says" in team.ids("deadline on March 5", asked_at=ASKED)[:2]


def test_the_commands_take_the_askers_time_and_score_groups(office, tmp_path, monkeypatch):
    def run(*arguments):
        options = "--team", office.id, "--asked-at", ASKED, "--json"
        return json.loads(CliRunner().invoke(app, [*arguments, *options], catch_exceptions=False).stdout)

    monkeypatch.setattr("rag_ingest_dagster.cli.searching.with_index", lambda: nullcontext(office.home.services))
    assert [each["source_id"] for each in run("search", "#ops yesterday")["matches"]] == ["first", "second"]
    (tmp_path / "qrels").mkdir()
    (tmp_path / "queries.jsonl").write_text('{"_id": "q", "text": "#ops yesterday"}')
    (tmp_path / "qrels/test.tsv").write_text("q\tfirst\t1\nq\tsecond\t1\n")
    assert [run("eval", str(tmp_path), "--k", "1", *flag)["recall_at_k"] for flag in ([], ["--group"])] == [0.5, 1]
