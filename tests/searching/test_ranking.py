"""What the score is made of, conversations that no thread states, groups, and reversals."""

import math

import pytest

from rag_ingest_dagster.searching.search import NOTHING_FITS
from tests.searching.test_conversations import QUESTION, decoys, said
from tests.support.events import doc, paragraphs

DAY = 86_400


def groups(team, query, **given):
    return [
        [each.source_ref if each.kind == "doc" else each.source_id for each in (*match.before, match, *match.after)]
        for match in team.ask(query, group=True, **given)
    ]


def test_a_score_is_the_sum_of_its_features(team):
    team.ingest(said("q", QUESTION, 1, by="ada"), said("a", "4471", 2), doc("d", "The gate B-12 is green."))
    for options in ({}, {"rerank": True}, {"recency_days": 3}, {"expand": True, "mode": "keyword"}):
        found = team.ask("code of gate B-12", explain=True, **options)
        odds = [math.exp(sum(each.contribution for each in match.features.values())) for match in found]
        assert [match.score for match in found] == pytest.approx([each / (1 + each) for each in odds])
    assert team.ask(QUESTION)[0].to_json()["features"] is None
    assert team.ask(QUESTION, explain=True, source_id="q")[0].to_json()["features"]["words"]["value"] == pytest.approx(
        1
    )


def test_nonsense_scores_low_and_the_page_says_so(team):
    team.ingest(doc("thanks", "Thanks all."), doc("press", "The cider press is washed on Mondays."))
    fitting, nonsense = team.ask("when is the cider press washed"), team.ask("xylo quorbit")
    assert (fitting[0].source_id, fitting.warnings, nonsense.warnings) == ("press", [], [NOTHING_FITS])
    assert fitting[0].score > 0.8 and max(match.score for match in nonsense) < 0.3
    assert nonsense[0].source_id != "thanks"


def busy_channel():
    turns = [
        ("ada", "how do I reset the label printer?"),
        ("cy", "is the van free on Friday?"),
        ("di", "cy: yes, after lunch"),
        ("cy", "di: great, booking the van"),
        ("ed", "who left the cold room open?"),
        ("di", "ed: not me"),
        ("ed", "di: somebody did"),
        ("bo", "ada: hold the feed button for ten seconds"),
        ("ada", "bo: that worked"),
    ]
    return [said(f"t{number}", text, number * 30, by=by) for number, (by, text) in enumerate(turns)]


def test_an_answer_is_found_behind_other_talks(team):
    team.ingest(*decoys(), *busy_channel())
    assert team.ids("how do I reset the label printer?", top_k=2) == ["t0", "t7"]
    assert team.around("t0", 2) == ([], ["t7", "t8"])


def test_a_group_is_one_conversation_in_order_and_nothing_is_repeated(team):
    thread = [said(f"r{number}", f"printer step {number}", 900 + number, thread_id="root") for number in range(40)]
    team.ingest(*busy_channel(), said("root", "printer notes", 800, by="fay", channel_id="other"), *thread)
    whole = groups(team, "reset the label printer", top_k=50)
    assert {"t0", "t7", "t8"} <= set(whole[0]) and not {"t2", "t3", "t5"} & set(whole[0])
    assert whole[0] == sorted(whole[0])
    shown = [name for group in whole for name in group]
    assert len(shown) == len(set(shown))
    assert [len(group) for group in whole if any(name.startswith("r") for name in group)] == [11]
    assert [
        group
        for offset in range(len(whole))
        for group in groups(team, "reset the label printer", top_k=1, offset=offset)
    ] == whole


def test_adjoining_passages_are_one_group(team):
    first, second, third, fourth = paragraphs(4).split("\n\n")
    team.ingest(doc("d", "\n\n".join([f"{first} quince", f"{second} quince", third, f"{fourth} quince"])))
    assert sorted(groups(team, "quince", mode="keyword")) == [["d#0", "d#1"], ["d#3"]]


@pytest.mark.parametrize(
    ("decision", "reversal", "query"),
    [
        ("we will use Postgres for billing", "scrap that, it goes on DynamoDB", "which database for billing"),
        ("la feria será en Gijón", "al final vamos a Oviedo", "dónde es la feria"),
        ("інвентаризація у п'ятницю", "відбій, робимо в понеділок", "коли інвентаризація"),
    ],
)
def test_a_reversal_in_other_words_stands_beside_what_it_reverses(team, decision, reversal, query):
    rivals = [
        said(f"x{number}", f"{query.split()[-1]} {'note ' * 9}{number}", 0, channel_id=f"x{number}")
        for number in range(12)
    ]
    between = [said(f"n{number}", f"noise{number}", 100 + number, by="cy") for number in range(5)]
    team.ingest(*rivals, said("old", decision, 9, by="ada"), *between, said("new", reversal, DAY, by="ada"))
    for options in ({}, {"rerank": True}):
        found = team.ids(query, top_k=30, **options)
        assert found.index("new") <= found.index("old") + 1, options


def test_its_authors_remark_of_a_week_later_takes_nothing_back(team):
    team.ingest(said("limit", "the stock limit is 60", 1), said("other", "from now on standup is at ten", 8 * DAY))
    assert [each.source_id for each in team.ask("stock limit", explain=True) if "takes_it_back" in each.features] == []


def test_a_long_ukrainian_word_is_found_in_a_case_that_the_dictionary_lacks(team):
    team.ingest(doc("count", "Робимо інвентаризацію у березні."), doc("other", "Обід о першій."))
    assert [team.ids(word, mode="keyword") for word in ("інвентаризація", "інвентаризації")] == [["count"]] * 2
